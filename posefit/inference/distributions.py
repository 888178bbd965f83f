"""Quantiles, in closed forms that kernels can use."""

import math

from posefit.runtime.compiled import formula


def normal_quantile(chance: float) -> float:
    """The z that a normal variable exceeds with this chance, by Newton's method on the log of its tail."""
    z, before = math.sqrt(-2 * math.log(chance)), math.inf
    while z < before:  # the log is concave, so from above every step is down
        tail, density = math.erfc(z / math.sqrt(2)) / 2, math.exp(-z * z / 2) / math.sqrt(math.tau)
        z, before = z + math.log(tail / chance) * tail / density, z
    return z


@formula
def student_quantile(z: float, dof: float) -> float:
    """Student's t with the tail of the normal quantile z (Wallace's form; errs high, by 4% at dof = 2)."""
    stretched = z * (8.0 * dof + 3.0) / (8.0 * dof + 1.0)
    return math.sqrt(dof * math.expm1(stretched * stretched / dof))


@formula
def variance_ratio_quantile(z: float, dof: float) -> float:
    """χ² / dof with the tail of the normal quantile z (Wilson and Hilferty's form)."""
    variance = 2.0 / (9.0 * dof)
    root = 1.0 - variance + z * math.sqrt(variance)
    return root * root * root


@formula
def pair_quantile(chance: float, dof: float) -> float:
    """The |r|² / σ̂² that a 2-D normal residual exceeds with this chance, σ̂ having `dof`. Exact."""
    return dof * math.expm1(-2.0 * math.log(chance) / dof)


@formula
def f_score(ratio: float, numerator_dof: float, denominator_dof: float) -> float:
    """The normal deviate with the tail of this F ratio (Paulson's form). It errs low with few degrees of freedom."""
    top, bottom = 2.0 / (9.0 * numerator_dof), 2.0 / (9.0 * denominator_dof)
    root = math.pow(max(ratio, 0.0), 1.0 / 3.0)
    return ((1.0 - bottom) * root - (1.0 - top)) / math.sqrt(top + bottom * root * root)


@formula
def log_beta_tail(x: float, a: float, b: float) -> float:
    """log I_x(a, b), by its continued fraction (DLMF 8.17.22); or 0 where x is not in the lower tail.

    Pure noise with 2 (a + b) degrees of freedom leaves under the share x of its squares, once 2 b more parameters
    are fitted, with this chance. That is the F test.
    """
    if not 0.0 <= x < (a + 1.0) / (a + b + 2.0):
        return 0.0
    x, fraction = max(x, 1e-300), 1.0
    for m in range(8, 0, -1):
        fraction = 1.0 + m * (b - m) * x / ((a + 2 * m - 1.0) * (a + 2 * m) * fraction)
        fraction = 1.0 - (a + m - 1.0) * (a + b + m - 1.0) * x / (
            (a + 2 * m - 2.0) * (a + 2 * m - 1.0) * fraction
        )
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return a * math.log(x) + b * math.log1p(-x) - math.log(a * fraction) - log_beta
