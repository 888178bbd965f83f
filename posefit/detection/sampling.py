"""Reading an image between its pixels, for kernels."""

import math

from posefit.detection.images import Grey
from posefit.engine.arrays import Floats
from posefit.engine.compiled import formula, routine

PROFILE = 33
"""The most samples in a profile across an edge."""


@formula
def is_finite(value: float) -> bool:
    """Numba's own test takes x − x, which the compiler may reorder into 0 where x is a sum."""
    return abs(value) < math.inf


@formula
def room_at(image: Grey, u: float, v: float) -> float:
    """The distance to the outermost pixel centres; `grey_at` needs it above 0."""
    if not is_finite(u + v):
        return -1.0
    return float(min(u, v, image.shape[1] - 1 - u, image.shape[0] - 1 - v)) - 1e-6


@formula
def grey_at(image: Grey, u: float, v: float) -> float:
    column, row = int(u), int(v)
    right, down = u - column, v - row
    upper = (1 - right) * image[row, column] + right * image[row, column + 1]
    lower = (1 - right) * image[row + 1, column] + right * image[row + 1, column + 1]
    return float(upper + down * (lower - upper))


@routine
def bell(weights: Floats, width: float, half_span: float, levelled: float) -> tuple[int, float]:
    """Write a Gaussian over ±half_span, less `levelled` times its mean; return its (count, step).

    The two end samples serve only for slopes, and take no part in the mean.
    """
    half = min(max(math.ceil(half_span / 0.8), 4), PROFILE // 2)
    count, step = 2 * half + 1, half_span / half
    total = 0.0
    for j in range(1, count - 1):
        weights[j] = math.exp(-0.5 * ((j - half) * step / width) ** 2)
        total += weights[j]
    for j in range(1, count - 1):
        weights[j] -= levelled * total / (count - 2)
    return count, step
