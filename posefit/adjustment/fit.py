"""`Adjustment`: a `Problem` and its views under the solver's iteration."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posefit.adjustment.eliminate_frames import FrameElimination
from posefit.adjustment.eliminate_points import PointElimination
from posefit.adjustment.elimination import Evaluation, Rank
from posefit.adjustment.frames import TangentSpaces
from posefit.adjustment.knots import Knots
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import Linearisation
from posefit.adjustment.residuals import Rows
from posefit.adjustment.views import State, Views
from posefit.geometry.camera import Camera
from posefit.geometry.lenses import models
from posefit.geometry.transforms import about_centres
from posefit.inference.criteria import stated_margin
from posefit.inference.noise import Noise
from posefit.runtime.arrays import Floats, Ints
from posefit.solver.iteration import CONVERGED, CREEPING, Rules, first_damping, iterate, iteration_limit
from posefit.solver.options import Options
from posefit.solver.schur import Reduction

TOLERANCE = 1e-8
_PATIENCE, _CREEP = 10, 0.1  # iterations, and the fall in cost over them, in variances
_BUNDLE_DAMPING = 1e-4  # at the start
_BUNDLE_TOLERANCE = 1e-6
_GAUGE_DAMPING = 1e-10  # the least: it keeps a free bundle's steps out of the gauge
_MIN_NORM_DAMPING = 1e-11  # as the damping vanishes, the step over all columns becomes the pseudoinverse's
_NO_POINTS = np.zeros((0, 3))


class Iteration(NamedTuple):
    state: State  # without the points, where they are eliminated
    cost: float
    counts: Ints  # (V,)
    squares: Floats  # (V,)
    losses: Floats  # (V,)
    damping: float
    directions: Ints  # (F, 6): `TangentSpaces.names`
    rank: Rank
    stage: str = ""  # where a history joins several fits: the one that begins here

    @property
    def rms(self) -> float:
        return math.sqrt(self.squares.sum() / self.counts.sum())

    def rank_without(self, gauge: int) -> int:
        """Less the gauge's degrees of freedom. A dense factor has found some of them by itself."""
        found = len(self.rank.dropped_columns) if self.rank.dropped_in_points is None else 0
        return self.rank.rank - max(gauge - found, 0)


Watch = Callable[[Iteration], None]


class Adjustment:
    """Made by `adjust`. Afterwards `now` and `elimination` are those of the last iteration."""

    stop: int
    now: Evaluation

    def __init__(
        self, views: Views, problem: Problem, start: State, options: Options, watch: Watch | None = None
    ) -> None:
        self.views, self.problem, self._watch = views, problem, watch
        self.elimination = (PointElimination if problem.eliminates_points else FrameElimination)(
            views, problem
        )
        self.history: list[Iteration] = []
        self._least_damping = (
            _GAUGE_DAMPING if problem.known else _MIN_NORM_DAMPING * (options.rank_loss == "min-norm")
        )
        frames, tangents = problem.frames.at(start.frames)
        self.state = start._replace(frames=frames)
        self._trial: tuple[State, TangentSpaces] | None = self.state, tangents
        self._is_creeping = False

    @property
    def linearised(self) -> Linearisation:
        return self.now.linearised

    @property
    def reduction(self) -> Reduction:
        """Where the frames are eliminated."""
        assert isinstance(self.elimination, FrameElimination)
        return self.elimination.reduction

    @property
    def cost(self) -> float:
        return self.history[-1].cost if self.history else math.inf

    @property
    def has_converged(self) -> bool:
        return self.stop in (CONVERGED, CREEPING)

    def noise(self, gauge: int = 0) -> Noise:
        """What the residuals show. `gauge` is the count of the gauge's degrees of freedom."""
        squares, count = float(np.add.reduce(self.history[-1].losses)), 2 * len(self.views.pixels)
        for residual, rows in zip(self.problem.residuals, self.now.rows, strict=True):
            if residual.is_measurement:
                squares += float(rows.residuals @ rows.residuals)
                # The knots' prior has several rows for each knot, but is worth one measurement of it.
                count += residual.size if isinstance(residual, Knots) else len(rows.residuals)
        return Noise.from_squares(squares, count - self.history[-1].rank_without(gauge))

    @property
    def sigma(self) -> float:
        return self.noise().sigma

    @cached_property
    def frame_counts(self) -> Floats:
        """(F,): of each frame's observations."""
        return np.asarray(np.bincount(self.views.frame, self.views.counts, len(self.state.frames)), float)

    @property
    def rig_from_world(self) -> Floats:
        """(F, 7): the frames' poses, about the origin."""
        return about_centres(self.state.frames, -self.problem.frames.centres)

    def cameras(self) -> list[Camera]:
        """As fitted."""
        return [
            camera.with_lens(lens)
            for camera, lens in zip(self.problem.cameras, self.state.lenses, strict=True)
        ]

    def release(self) -> None:
        """Free the large arrays. The state and the history can still be used."""
        empty = np.zeros(0)
        self.now = self._tried = self.now._replace(linearised=self.linearised._replace(rows=empty))
        del self.elimination

    def run(self, options: Options, tolerance: float = TOLERANCE) -> "Adjustment":
        """Iterate. If `stop` is then INVALID_START, there is no history."""
        damping = first_damping(options)
        if self.problem.known:
            damping = 0.0 if options.method == "gauss-newton" else _BUNDLE_DAMPING
            tolerance = max(tolerance, _BUNDLE_TOLERANCE)
        rounding = len(self.views.pixels) * (1e-13 * self.state.lenses[:, : models.CY + 1].max()) ** 2
        stop = iterate(self, Rules(iteration_limit(options), damping, tolerance, rounding))[0]
        self.stop = CREEPING if self._is_creeping else stop
        return self

    def begun(self) -> "Adjustment":
        """With iteration 0 alone, to look at before `run`. There is none if the start is invalid."""
        if (cost := self.trial_cost()) < math.inf:
            self.accept_trial(0, cost, 0.0)
        return self

    def after(self, earlier: "Adjustment") -> "Adjustment":
        """This fit, which began where `earlier` ended, with the history of both."""
        if self is earlier or not self.history:
            return earlier
        self.history[:0] = earlier.history[:-1] if earlier.views is self.views else earlier.history
        return self

    def trial_cost(self) -> float:
        if self._trial is None:
            return self.cost
        problem, (state, tangents) = self.problem, self._trial
        linearised = self.elimination.linearise(state)
        total, all_rows = float(np.add.reduce(linearised.losses)), []
        for residual in problem.residuals:
            columns, jacobian, residuals = residual.linearise(problem, state, tangents)
            all_rows.append(rows := Rows(columns, problem.noise * jacobian, problem.noise * residuals))
            total += float(rows.residuals @ rows.residuals)
        self._tried = Evaluation(state, tangents, linearised, all_rows)
        return 0.5 * total

    def accept_trial(self, index: int, cost: float, damping: float) -> float:
        if self._trial is not None:
            self.now, self.state, self._trial = self._tried, self._tried.state, None
            state = self.state._replace(points=_NO_POINTS) if self.problem.eliminates_points else self.state
            sums = self.views.counts, self.linearised.squares, self.linearised.losses
            rank = self.elimination.assemble(self.now)
            self.history.append(Iteration(state, cost, *sums, damping, self.now.tangents.names, rank))
            if self._watch:
                self._watch(self.history[-1])
        is_late = len(self.history) > _PATIENCE + 1
        sigma = self.sigma if is_late or self.problem.eliminates_points else math.nan
        remaining = self.elimination.remaining_decrease(cost, sigma)
        # Along a curved valley of redundant terms, steps keep predicting more than they can gain.
        is_slow = is_late and self.history[-_PATIENCE].cost - cost < _CREEP * sigma**2
        self._is_creeping = is_slow and 0.0 < remaining < stated_margin(sigma)
        return 0.0 if self._is_creeping else remaining

    def plan_step(self, damping: float) -> float:
        problem, step = self.problem, self.elimination.step(max(damping, self._least_damping), self.cost)
        frames, tangents = problem.frames.stepped(self.state.frames, self.now.tangents.bases, step.frames)
        state = self.state._replace(frames=frames, points=step.points)
        for block in problem.blocks:
            state = block.stepped(state, step.shared[problem.spans[block.name]])
        self._trial = state, tangents
        return step.predicted_decrease


def adjust(
    views: Views,
    problem: Problem,
    start: State,
    options: Options,
    tolerance: float = TOLERANCE,
    watch: Watch | None = None,
) -> Adjustment:
    return Adjustment(views, problem, start, options, watch).run(options, tolerance)
