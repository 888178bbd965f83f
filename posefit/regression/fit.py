"""`least_squares`, and the `ModelFit` that it gives back."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from posefit.documented import documented
from posefit.inference.findings import Finding, fault, verdict_of, warning, warning_entries
from posefit.record import Record
from posefit.regression import verdict
from posefit.regression.factors import with_unobservable
from posefit.regression.model import Function, Key, Model
from posefit.regression.problem import Objective, Run
from posefit.regression.restarts import best_of
from posefit.regression.robust import fit_with_loss
from posefit.runtime.arrays import Floats
from posefit.solver.iteration import CONVERGED, stop_reason
from posefit.solver.losses import SQUARED
from posefit.solver.options import Options, SolverOptions


@documented
def least_squares(
    f: Function,
    x0: Any,
    y: Any,
    jacobian: Function | None = None,
    freeze: Any = (),
    *,
    sigma: Any = None,
    **options: Unpack[SolverOptions],
) -> "ModelFit":
    """Find the x for which f(x) is nearest to y. It gives a fit with `x`, `std`, `covariance` and `verdict`.

    Args:
        f: The model. It gets x in the form of `x0`, and returns values in the shape of `y`.
        x0: The initial guess: a list of numbers, or a mapping from names.
        y: The measurements.
        jacobian: A function that gives ∂f/∂x, with a row for each value of y; by default central differences.
        freeze: Parameters to hold at their value in `x0`: indices, names, or a mask of booleans.
        sigma: The noise of y, one number or one for each value; by default it is estimated.
        outliers: "auto" finds and rejects wrong measurements. The default is "keep", unless `max_error` is given.
        max_error: An inlier threshold, in the unit of y.
    """
    defaults = Options(outliers="keep" if options.get("max_error") is None else "auto")
    solver = defaults.updated(options)
    with np.errstate(all="ignore"):  # trial steps may overflow, and are then rejected
        model = Model(f, x0, y, jacobian, freeze, sigma)
        runs = fit_with_loss(Objective(model, solver, np.ones(len(model.y), dtype=bool)))
        return ModelFit(runs)


class ModelFit:
    """Parameters with their verdict and uncertainty. Use `x` only if `verdict` is "good"."""

    def __init__(self, runs: list[Run]) -> None:
        run = best_of(runs)
        self._runs, self._run, model = runs, run, run.model
        self._is_unobservable = run.unbounded if run.stop == CONVERGED else run.covariance_factor[1]
        self._variance = verdict.noise_variance(run) if run.objective.options.uncertainty else math.nan

        self.x = model.as_given(run.x)
        self.cost, self.rms, self.rank = run.cost, run.history[-1].rms, run.rank
        self.stop_reason = stop_reason(run.stop, len(run.history) - 1)
        self.fitted = (run.values * model.sigma).reshape(model.shape)
        self.residuals = (run.residuals * model.sigma).reshape(model.shape)
        self.inliers = run.objective.used.reshape(model.shape)
        self.outliers: list[int] = np.flatnonzero(~run.objective.used).tolist()
        self.frozen = [key for index, key in enumerate(model.keys) if index not in model.free]
        self.undetermined = model.keys_of(np.flatnonzero(self._is_unobservable))
        self.alternatives = [self._end_of(solution) for solution in verdict.second_solutions(run, runs)]
        findings = [*self._faults(), *self._warnings()]
        self.verdict = verdict_of(findings)
        self.warnings = warning_entries(findings)
        self.evaluations = model.evaluations

    @cached_property
    def covariance(self) -> Floats:
        """In the order of x0: 0 where frozen, infinite where unobservable, NaN where the noise is unknown."""
        model, covariance_factor = self._run.model, self._run.covariance_factor[0]
        covariance = np.zeros((len(model.x0), len(model.x0)))
        with np.errstate(all="ignore"):
            among_free = self._variance * (covariance_factor @ covariance_factor.T)
        covariance[np.ix_(model.free, model.free)] = with_unobservable(among_free, self._is_unobservable)
        return covariance

    @cached_property
    def std(self) -> Any:
        """Standard deviations, in the form of x0."""
        model = self._run.model
        return model.as_given(np.sqrt(self.covariance.diagonal()[model.free]), frozen_value=0.0)

    @cached_property
    def iterations(self) -> list[Record]:
        """Of the chosen run. Entry 0 is its initial guess."""
        return self._history(self._run)

    @cached_property
    def starts(self) -> list[Record]:
        return [
            Record(
                source=run.source, chosen=run is self._run, **self._end_of(run), iterations=self._history(run)
            )
            for run in self._runs
        ]

    def __repr__(self) -> str:
        return f"<ModelFit {self.verdict}: x={self.x}, std={self.std}, rms={self.rms:.4g}>"

    def _end_of(self, run: Run) -> Record:
        return Record(x=run.model.as_given(run.x), cost=run.cost, rms=run.history[-1].rms)

    def _history(self, run: Run) -> list[Record]:
        model = run.model
        return [
            Record(entry._asdict(), x=model.as_given(entry.x), dropped=model.keys_of(entry.dropped))
            for entry in run.history
        ]

    def _listed(self, keys: list[Key]) -> str:
        return ", ".join(map(self._run.model.label, keys))

    def _faults(self) -> Iterator[Finding]:
        run, model = self._run, self._run.model
        if model.has_jacobian and (is_wrong := verdict.wrong_jacobian_columns(run)).any():
            names = self._listed(model.keys_of(np.flatnonzero(is_wrong)))
            message = (
                f"The Jacobian is not the derivative of f with respect to {names}. Fix it, or leave it out."
            )
            yield Finding("not_converged", "wrong_jacobian", message)
        if run.stop != CONVERGED:
            yield fault("not_converged", f"{self.stop_reason} Try a better initial guess.")
            return
        if verdict.exceeds_sigma(run):
            ratio = math.sqrt(run.estimated_variance)
            message = f"The residuals are {ratio:.3g} times sigma. Check sigma, the model and x0."
            yield Finding("poor_fit", "exceeds_sigma", message)
        elif verdict.has_systematic_residuals(run):
            message = (
                "The residuals are large and are not noise. Check the model, or try another initial guess."
            )
            yield Finding("poor_fit", "misses_shape", message)
        if self.undetermined:
            fix = "Freeze some of them, or add measurements that tell them apart."
            yield fault(
                "undetermined",
                f"The data do not determine: {self._listed(self.undetermined)}. {fix}",
            )
        if self.alternatives:
            message = "Other parameters explain the data about as well: see `alternatives`. Add measurements."
            yield fault("ambiguous", message)

    def _warnings(self) -> Iterator[Finding]:
        run = self._run
        if run.stop != CONVERGED:
            return
        if not run.dof:
            yield warning(
                "no_redundancy",
                "There are no degrees of freedom, so nothing checks the fit. Add measurements.",
            )
        if run.cost > run.cost_resolution and verdict.autocorrelation_z(run) > 3.5:
            message = "Neighbouring residuals are correlated, so the standard deviations may be too small."
            yield warning("correlated_residuals", message)
        is_plain = run.objective.loss == SQUARED and run.objective.options.outliers == "keep"
        if is_plain and (count := np.count_nonzero(verdict.outlier_mask(run))):
            message = f"Measurements that lie far from the rest: {count}. Try outliers='auto'."
            yield warning("possible_outliers", message)
