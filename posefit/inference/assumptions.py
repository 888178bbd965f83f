"""Tests of what a formal covariance assumes: that what was held is exact, and that errors are independent.

A *suspect* is a group of parameters that a fit held. With their Jacobian columns at the answer, one Gauss-Newton step
gives the fall in the squared residuals, which is a score test, and the shift that freeing them would cause in the
answer. A jackknife leaves out one group of observations at a time, by one such step.
"""

import math

from posefit.inference.distributions import log_beta_tail, variance_ratio_quantile
from posefit.inference.thresholds import (
    MEASUREMENT_OUTLIER_CHANCE,
    ROTATION_THAT_MATTERS,
    SHIFT_THAT_MATTERS,
    SIGNIFICANT_CHANCE,
    UNUSUAL_Z,
)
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
def shift_matters(relative: float, rotation: float) -> bool:
    """`relative` is a share of the distance or of the focal length, and `rotation` is in radians."""
    return math.fabs(relative) > SHIFT_THAT_MATTERS or rotation > ROTATION_THAT_MATTERS


@formula
def errors_are_shared(variance_ratio: float, dof: float) -> bool:
    """Whether a jackknife's variance, which has `dof`, exceeds the formal one by more than chance."""
    return variance_ratio > variance_ratio_quantile(UNUSUAL_Z, dof)


def stands_out(squares: float, count: int, dof: float, among: int) -> bool:
    """The F test for the worst `among` so many studentised residuals, of `count` values, whose noise has `dof`."""
    from scipy.special import chdtrc, fdtrc  # exact with few degrees of freedom, but slow to import

    if not (count and dof):
        return False
    chance = chdtrc(count, squares) if math.isinf(dof) else fdtrc(count, dof, squares / count)
    return bool(among * chance < MEASUREMENT_OUTLIER_CHANCE)
