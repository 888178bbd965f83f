"""The inequalities behind verdicts, on scalars, so that kernels and Python share them."""

import math

from posefit.inference.distributions import student_quantile, variance_ratio_quantile
from posefit.inference.thresholds import (
    CLICK_NOISE,
    CLICK_NOISE_OF_TARGET,
    DECISIVE_ODDS,
    DETECTOR_NOISE,
    DETECTOR_NOISE_PX,
    EXCESS_NOISE,
    FINEST_NOISE,
    SIGNIFICANT_Z,
    VERY_COARSE,
    WIDEST_INTERVAL,
    WIDEST_WITH_SECOND_SOLUTION,
    Z_99,
)
from posefit.runtime.compiled import formula


@formula
def pixel_size(diagonal: float) -> float:
    """What counts as a pixel: 1, unless the coordinates are normalised."""
    return min(1.0, diagonal / 500.0)


@formula
def most_click_noise(diagonal: float, radius: float) -> float:
    """The most noise that a person's clicks could have, on a target of this RMS radius in the image."""
    least = max(DETECTOR_NOISE * diagonal, VERY_COARSE * pixel_size(diagonal))
    return min(CLICK_NOISE * diagonal, max(CLICK_NOISE_OF_TARGET * radius, least))


def most_detector_noise(diagonal: float) -> float:
    return max(DETECTOR_NOISE_PX, DETECTOR_NOISE * diagonal)


@formula
def denies_stated_noise(estimated: float, stated: float, dof: float) -> bool:
    """Whether the residuals exceed a stated sigma by much, and by more than chance."""
    by_chance = variance_ratio_quantile(SIGNIFICANT_Z, max(dof, 1.0))
    return estimated * estimated > max(by_chance, EXCESS_NOISE * EXCESS_NOISE) * stated * stated


@formula
def noise_bound(estimated: float, dof: float, pixel: float) -> float:
    """An estimated sigma times the quantile of a 99% interval. With no redundancy, the noise is taken as a pixel."""
    if not dof > 0.5:
        return Z_99 * pixel
    sigma = max(estimated, FINEST_NOISE * pixel)
    plausible = Z_99 * max(EXCESS_NOISE * sigma, 2.0 * pixel)  # few points excuse no more than this
    return min(sigma * student_quantile(Z_99, dof), plausible)


@formula
def stated_margin(sigma: float) -> float:
    """By how much a minimum's cost must exceed the best, at a known noise, for the data to rule it out."""
    return math.log(DECISIVE_ODDS) * sigma * sigma


@formula
def estimated_margin(cost: float, estimated: float, dof: float, pixel: float) -> float:
    """Likewise over all plausible sizes of noise, where the odds are (cost ratio)^(dof / 2)."""
    if not dof > 0.5:
        return stated_margin(pixel)
    margin = max(cost * math.expm1(2.0 * math.log(DECISIVE_ODDS) / dof), stated_margin(FINEST_NOISE * pixel))
    return min(margin, stated_margin(2.0 * max(estimated, pixel)))


@formula
def is_too_wide(interval: float, has_second_solution: bool) -> bool:
    """`interval` is the reach of a pose's 99% interval, in radians."""
    return not interval < WIDEST_INTERVAL * (WIDEST_WITH_SECOND_SOLUTION if has_second_solution else 1.0)
