"""`Stages`: the fits of one bundle, one after another, under one limit of iterations and in one history."""

import logging
import time
from dataclasses import replace

import numpy as np

from posefit.adjustment.eliminate_points import PointElimination
from posefit.adjustment.fit import Adjustment, Iteration, adjust
from posefit.adjustment.outliers import InlierFit, refit_inliers, robust_fit
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.views import State, Views
from posefit.errors import InputError
from posefit.inference.criteria import stated_margin
from posefit.inference.thresholds import ROUGH
from posefit.runtime.arrays import Mask
from posefit.solver.options import Options

_ROBUST_TOLERANCE = 1e-5  # reweighting converges only linearly
_REPORT_EVERY = 3.0  # seconds
_FEWEST_REPORTED = 100_000  # observations; a smaller bundle only waits for compiling


class OutOfSightError(InputError):
    """At a fit's start, some point is behind its camera or outside the lens's field."""


class Stages:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.history: list[Iteration] = []
        self.note = ""  # what the next stages fit besides the observations
        self._latest: Adjustment | None = None
        self._iterations, self._reported = 0, time.monotonic()

    def _report(self, step: Iteration) -> None:
        """Like the notice of compiling, this explains a wait: a quick fit says nothing."""
        self._iterations += step.damping > 0 or self.options.method == "gauss-newton"
        if time.monotonic() > self._reported + _REPORT_EVERY and step.counts.sum() > _FEWEST_REPORTED:
            self._reported = time.monotonic()
            logging.getLogger("posefit").warning("Iteration %d: rms %.4g px", self._iterations, step.rms)

    def adjust(
        self, views: Views, problem: Problem, start: State, options: Options, tolerance: float = 0.0
    ) -> Adjustment:
        """The fit before this one loses its large arrays."""
        if self._latest and self._latest.problem.eliminates_points:
            self._latest.release()
            self._latest = None
        if options.max_iterations is not None:
            options = replace(options, max_iterations=options.max_iterations - len(self.history[1:]))
        fit = adjust(views, problem, start, options, tolerance, self._report)
        if not fit.history:
            fix = "Check the frozen values and the held points against the rest."
            raise OutOfSightError(
                "observations", f"some points cannot be seen by the cameras that observe them. {fix}"
            )
        self._latest = fit
        # A stage begins where the last one ended: that is one entry, and the very first is the start's.
        is_start = len(self.history) == 1 and len(fit.history) > 1
        before, (first, *rest) = (
            (self.history, fit.history[1:]) if is_start else (self.history[:-1], fit.history)
        )
        self.history = [*before, first._replace(stage=self._title(views, problem)), *rest]
        return fit

    def _title(self, views: Views, problem: Problem) -> str:
        loss = f"{problem.loss.capitalize()} loss at {problem.loss_scale:.2g} px"
        title = (
            f"{'Least squares' if problem.loss == 'squared' else loss}, {len(views.pixels):,} observations"
        )
        return f"{title}, {self.note}" if self.note else title

    def restated(self, fit: Adjustment, problem: Problem, state: State) -> Adjustment:
        """The latest fit's answer in other terms, with no further step."""
        last = self.history[-1]
        moved = self.adjust(
            fit.views, problem, state, replace(self.options, max_iterations=len(self.history) - 1)
        )
        moved.stop = fit.stop
        self.history[-1] = self.history[-1]._replace(damping=last.damping, stage=last.stage)
        return moved

    def undone_if_needless(self, fit: Adjustment, start: State) -> Adjustment:
        """`start` in place of the latest fit, of plain least squares, if the data cannot tell the two apart.

        Then the fit would only trade one error of rounding or of stopping for another. The cameras are
        held to more than the points: no quantity of theirs may move by its standard deviation.
        """
        cost, variance = fit.history[-1].losses.sum() / 2, fit.sigma**2
        gain = np.sum(residual_lengths(fit.views, fit.problem, start) ** 2) / 2 - cost
        if not gain <= min(stated_margin(fit.sigma), ROUGH * cost):
            return fit
        unmoved = adjust(fit.views, fit.problem, start, replace(self.options, max_iterations=0))
        elimination = unmoved.elimination
        by_points = elimination.system.blocks_gain() if isinstance(elimination, PointElimination) else 0.0
        if gain - by_points > variance / 2:
            return fit
        unmoved.stop, self.history, self._latest = fit.stop, unmoved.history, unmoved
        return unmoved

    def without_outliers(self, views: Views, problem: Problem, start: State) -> InlierFit:
        """A fit that treats outliers as the options say."""
        kept: Mask = np.ones(len(views.pixels), dtype=bool)
        if self.options.outliers == "keep":
            return InlierFit(self.refitted(views, problem, start), kept)
        robust = robust_fit(views, problem, start, self.options, "cauchy", self.adjust, ROUGH)
        fit, kept = refit_inliers(views, kept, problem, robust, self.options, adjust=self.adjust)
        return InlierFit(
            fit if self.options.loss == "squared" else self.refitted(fit.views, problem, fit.state), kept
        )

    def refitted(self, views: Views, problem: Problem, start: State) -> Adjustment:
        """A fit of just these observations, under the options' loss."""
        if self.options.loss == "squared":
            return self.adjust(views, problem, start, self.options)
        return robust_fit(
            views, problem, start, self.options, self.options.loss, self.adjust, _ROBUST_TOLERANCE
        )
