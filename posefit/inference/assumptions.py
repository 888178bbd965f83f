"""Tests of what a formal covariance assumes: that what was held is exact, and that errors are independent.

A *suspect* is a group of parameters that a fit held. With their Jacobian columns at the answer, one Gauss-Newton step
gives the fall in the squared residuals, which is a score test, and the shift that freeing them would cause in the
answer. A jackknife leaves out one group of observations at a time, by one such step.
"""

import math
from typing import Any

import numpy as np

from posefit.inference.distributions import f_score, log_beta_tail, variance_ratio_quantile
from posefit.inference.noise import widened
from posefit.inference.thresholds import (
    CERTAIN_Z,
    LENS_TAIL,
    MEASUREMENT_OUTLIER_CHANCE,
    MOST_WIDENED,
    ROTATION_THAT_MATTERS,
    SHIFT_THAT_MATTERS,
    SIGNIFICANT_CHANCE,
    SIGNIFICANT_Z,
    UNUSUAL_Z,
)
from posefit.runtime.arrays import Floats
from posefit.runtime.compiled import formula


@formula
def log_chance(decrease: float, count: float, variance: float, dof: float) -> float:
    """That `count` idle parameters lower the squares by `decrease`, where the noise's `variance` has `dof`."""
    if not (count > 0.5 and dof > 0.5):
        return 0.0
    return log_beta_tail(dof * variance / (dof * variance + decrease), 0.5 * dof, 0.5 * count)


@formula
def is_significant(decrease: float, count: float, squares: float, dof: float) -> bool:
    """The F test for `count` more parameters, which lower the `squares` of a fit with `dof` by `decrease`."""
    left = max(squares - decrease, 1e-12 * squares + 1e-300) / max(dof - count, 0.5)
    return log_chance(decrease, count, left, dof - count) < math.log(SIGNIFICANT_CHANCE)


@formula
def rough_chance(decrease: float, count: float, variance: float, dof: float) -> float:
    """As `log_chance`, without the log, for a chance that need not be small."""
    return 0.5 * math.erfc(f_score(decrease / (count * variance), count, dof) / math.sqrt(2.0))


@formula
def level_of_doubt(absorbed: float, left: float, sharing: int) -> float:
    """The level for the test of an intrinsic: the prior chance of an error that is both harmful and hidden.

    Its column is for a change by one focal length, and unit noise. The fit has `absorbed` some of that column's
    squares, and `left` the rest. An error over CERTAIN_Z / √absorbed makes the answer wrong, and one under
    SIGNIFICANT_Z / √left passes the usual test. So the finer a fit claims to be, the less evidence it takes.
    The `sharing` tests together widen no more sound fits than coverage allows.
    """
    between = LENS_TAIL * (math.sqrt(absorbed) / CERTAIN_Z - math.sqrt(left) / SIGNIFICANT_Z)
    return min(max(between, SIGNIFICANT_CHANCE), 1.0 - math.pow(1.0 - MOST_WIDENED, 1.0 / sharing))


@formula
def shift_matters(relative: float, rotation: float) -> bool:
    """`relative` is a share of the distance or of the focal length, and `rotation` is in radians."""
    return math.fabs(relative) > SHIFT_THAT_MATTERS or rotation > ROTATION_THAT_MATTERS


@formula
def errors_are_shared(variance_ratio: float, dof: float) -> bool:
    """Whether a jackknife's variance, which has `dof`, exceeds the formal one by more than chance."""
    return variance_ratio > variance_ratio_quantile(UNUSUAL_Z, dof)


@formula
def region_of(u: Any, v: Any, uu: float, uv: float, vv: float) -> Any:
    """The cell of a 3×3 grid for centred pixels with this covariance, or for one of them.

    The grid is sheared to follow them. Half a deviation each way holds about a third.
    """
    shear = uv / uu if uu > 0.0 else 0.0
    across, reach_u, reach_v = v - shear * u, 0.5 * math.sqrt(uu), 0.5 * math.sqrt(abs(vv - shear * uv))
    return 1 * (u > -reach_u) + 1 * (u > reach_u) + 3 * (across > -reach_v) + 3 * (across > reach_v)


def jackknife_excess(steps: Floats, least: float) -> Floats:
    """A factor of what a jackknife adds to a unit covariance, from each group's step, (groups, columns).

    Each direction takes its own variance, or the `least` where so few groups make that smaller.
    """
    centred = widened(1.0, len(steps) - 1) * (steps - steps.mean(axis=0))
    variances, axes = np.linalg.eigh(centred.T @ centred * (1 - 1 / len(steps)))
    return np.asarray(axes * np.sqrt(np.maximum(variances, least) - 1))


def stands_out(squares: float, count: int, dof: float, among: int) -> bool:
    """The F test for the worst `among` so many studentised residuals, of `count` values, whose noise has `dof`."""
    from scipy.special import chdtrc, fdtrc  # exact with few degrees of freedom, but slow to import

    if not (count and dof):
        return False
    chance = chdtrc(count, squares) if math.isinf(dof) else fdtrc(count, dof, squares / count)
    return bool(among * chance < MEASUREMENT_OUTLIER_CHANCE)
