"""The verdict on a model's fit. `docs/least-squares.md` explains each rule."""

import math

import numpy as np
from scipy.special import stdtrit

from posefit.inference.criteria import denies_stated_noise
from posefit.inference.thresholds import DECISIVE_ODDS, OUTLIER_CHANCE
from posefit.regression.differences import CentralDifferences
from posefit.regression.inputs import norm
from posefit.regression.problem import Run
from posefit.runtime.arrays import Floats, Mask
from posefit.solver.iteration import CONVERGED
from posefit.solver.losses import SQUARED

WRONG_SIGN_PROBABILITY = 0.15
"""How likely a value of x0 is taken to have the wrong sign."""


def needs_restart(run: Run) -> bool:
    """Whether another initial guess might reach a lower cost. A good fit may still meet this test."""
    return (
        run.stop != CONVERGED
        or run.rank < len(run.x)
        or exceeds_sigma(run)
        or run.dof < 2 * run.rank
        or (
            run.cost > run.cost_resolution
            and (unexplained_fraction(run) > 0.3 or autocorrelation_z(run) > 1.5)
        )
        or bool(run.unbounded.any())
    )


def has_same_cost(run: Run, lowest: Run) -> bool:
    return run.cost <= lowest.cost * (1.0 + 1e-7) + lowest.cost_resolution


def exceeds_sigma(run: Run) -> bool:
    """Whether the residuals are significantly larger than the stated noise."""
    efficiency = 1.0 if run.objective.loss == SQUARED else 0.37  # of the median, as a measure of noise
    return run.model.has_sigma and denies_stated_noise(
        math.sqrt(run.estimated_variance), 1.0, efficiency * run.dof
    )


def has_systematic_residuals(run: Run) -> bool:
    """Whether the residuals are large against the variation of y, and are not white noise."""
    if run.cost <= run.cost_resolution:
        return False
    fraction, count = unexplained_fraction(run), np.count_nonzero(run.objective.used)
    is_correlated = autocorrelation_z(run) > max(2.5, 0.5 * math.sqrt(count))
    return (fraction > 0.1 and is_correlated) or (fraction > 2.0 and not run.model.has_sigma)


def autocorrelation_z(run: Run) -> float:
    """The residuals' lag-1 autocorrelation, as a z-score under white noise.

    Neighbours are taken along y's longest axis, and in the order of the fitted values: the higher counts.
    """
    model, weighted = run.model, run.residuals * run.weights
    along = weighted
    if len(model.shape) > 1:
        along = np.moveaxis(weighted.reshape(model.shape), int(np.argmax(model.shape)), -1).ravel()
    # Where y is constant, f itself returns residuals, and sorting by them would correlate them.
    by_value = weighted[np.argsort(run.values * model.sigma, kind="stable")] if model.y_varies else along
    products = max(float(line[1:].dot(line[:-1])) for line in (along, by_value))
    return products / float(weighted.dot(weighted) + 1e-300) * math.sqrt(np.count_nonzero(run.weights))


def unexplained_fraction(run: Run) -> float:
    """sqrt(1 − R²): the residuals' norm over that of the best constant's. 0 where y is constant."""
    if not run.model.y_varies:
        return 0.0
    weights, y = run.weights / run.model.sigma, run.model.y * run.model.sigma
    squared_weights = weights * weights + 1e-300
    total = norm((y - y.dot(squared_weights) / squared_weights.sum()) * weights)
    return norm(run.residuals * run.weights) / total if total > 1e-12 * norm(y * weights) else 0.0


def second_solutions(best: Run, runs: list[Run]) -> list[Run]:
    """Other minima that explain the data about as well.

    A symmetric solution, such as two terms swapped, predicts the same values and does not count. With no
    degrees of freedom every root predicts the same values, so there each root counts.
    """
    found = [best]
    for run in sorted(runs, key=lambda run: run.cost):
        is_minimum = run.stop == CONVERGED and run.rank == best.rank == len(run.x)  # and no plateau or valley
        if is_minimum and _is_plausible(run, best) and all(_differ(run, other) for other in found):
            found.append(run)
    return found[1:]


def _is_plausible(run: Run, best: Run) -> bool:
    """Whether the odds against it are under `DECISIVE_ODDS`. Each further sign that contradicts x0 raises them."""
    if has_same_cost(run, best):
        return True
    flipped = [int(np.count_nonzero(end.x * best.model.start < 0.0)) for end in (run, best)]
    limit = math.log(DECISIVE_ODDS) - max(flipped[0] - flipped[1], 0) * math.log(
        1.0 / WRONG_SIGN_PROBABILITY - 1.0
    )
    if best.model.has_sigma:
        return bool(run.cost - best.cost < limit)
    log_odds = 0.5 * best.dof * math.log(run.cost / (best.cost + best.cost_resolution))  # σ marginalised
    return bool(best.dof > 0 and log_odds < limit)


def _differ(run: Run, other: Run) -> bool:
    if not other.dof:
        return norm((run.x - other.x) * other.column_norms) ** 2 > 1e3 * other.cost_resolution
    return (
        norm((run.values - other.values) * other.weights) ** 2 > other.variance + 1e3 * other.cost_resolution
    )


def outlier_mask(run: Run) -> Mask:
    """Measurements whose externally studentised residual is significant, after Bonferroni's correction.

    With h its leverage, a residual's variance is σ²(1 − h) if it was used, and σ²(1 + h) if not. So high
    leverage neither makes an outlier of a good measurement, nor masks a bad one.
    """
    used = run.objective.used
    if run.dof < 2:
        return np.zeros(len(used), dtype=bool)
    leverage = np.square(run.covariance_factor[0].T @ run.jacobian_t).sum(axis=0)
    studentised_squared = run.residuals**2 / (
        np.maximum(1.0 + np.where(used, -leverage, leverage), 0.0) + 1e-6
    )
    dof = run.dof - used
    variance = np.maximum(2.0 * run.cost - studentised_squared * used, 0.0) / dof + run.cost_resolution
    tail_probability = OUTLIER_CHANCE / (2 * len(used))
    limit = variance * stdtrit([run.dof, run.dof - 1], tail_probability)[used.astype(int)] ** 2
    if run.model.has_sigma:  # the stated noise decides, unless the measurements clearly have more
        limit = np.where(
            variance > 2.25, limit, np.maximum(variance, 1.0) * stdtrit(math.inf, tail_probability) ** 2
        )
    return np.asarray(~(studentised_squared <= limit))


def noise_variance(run: Run) -> float:
    """What scales the covariance. Under a robust loss it is Huber's E[ψ²] / E[ψ′]², with ψ the loss's derivative."""
    objective, residuals = run.objective, run.residuals[run.objective.used]
    if objective.loss == SQUARED or not run.dof:
        return run.variance

    def psi(shift: float) -> Floats:
        return (residuals + shift) * objective.weigh(run.values - shift)[1][objective.used] ** 2

    step = 0.01 * objective.loss_scale
    mean_psi_derivative = float(np.mean(psi(step) - psi(-step))) / (2.0 * step)
    mean_weight = float(np.mean(run.weights[objective.used] ** 2))  # the factor holds the weights already
    return norm(psi(0.0)) ** 2 / run.dof * mean_weight / max(mean_psi_derivative, 0.05) ** 2


def wrong_jacobian_columns(run: Run) -> Mask:
    """The columns of the user's Jacobian that central differences contradict."""
    numeric, errors = CentralDifferences(run.model, run.x).jacobian_t(run.x, run.values)
    column_norms = np.linalg.norm(numeric, axis=1)
    discrepancies = np.linalg.norm(numeric - run.jacobian_t, axis=1)
    return np.asarray((column_norms > 0.0) & (discrepancies > (1e-3 + 100.0 * errors) * column_norms))
