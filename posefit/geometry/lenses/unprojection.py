"""The rays of many pixels.

A block of pixels takes full Newton steps side by side, on the vector units. The rare pixel whose step
would have to be shortened is left to `unproject_pixel`.
"""

import math

import numpy as np

from posefit.geometry.lenses.models import EXTENDED, PLAIN, SPLINED, Terms, complexity_of, terms_of
from posefit.geometry.lenses.projection import newton_step, pinhole_guess, ray_from_plane, unproject_pixel
from posefit.geometry.vectors import store_vector
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import formula, kernel, on_stack, sweep
from posefit.runtime.threads import over_chunks

_TOLERANCE = 1e-9  # in focal lengths; the last Newton step squares it
_MOST_FULL_STEPS = 8
_BLOCK_SIZE = 64
_BLOCK = np.dtype([(name, "f8", (_BLOCK_SIZE,)) for name in ("u", "v", "x", "y", "error", "allowed_error")])
_PIXELS_PER_THREAD = 16_384


def unproject(lens: Floats, pixels: Floats) -> Floats:
    """Unit rays (n, 3) for pixels (n, 2); NaN where there is none."""
    rays = np.empty((len(pixels), 3))
    over_chunks(
        lambda low, high: _unproject(lens, pixels[low:high], rays[low:high]), len(rays), _PIXELS_PER_THREAD
    )
    return rays


@kernel
def _unproject(lens: Floats, pixels: Floats, rays: Floats) -> None:
    terms, complexity, block = terms_of(lens), complexity_of(lens), on_stack(_BLOCK)
    for first in range(0, len(pixels), _BLOCK_SIZE):
        count = min(_BLOCK_SIZE, len(pixels) - first)
        for i in range(count):
            u, v = block.u[i], block.v[i] = pixels[first + i, 0], pixels[first + i, 1]
            block.x[i], block.y[i], block.allowed_error[i] = pinhole_guess(terms, u, v, _TOLERANCE)
            block.error[i] = math.inf
        for _ in range(_MOST_FULL_STEPS):
            if not _step_block(terms, complexity, block, count):
                break
        for i in range(count):
            if block.error[i] <= block.allowed_error[i]:
                ray = ray_from_plane(terms, block.x[i], block.y[i])
            elif math.isnan(block.u[i]):  # as callers mark a point that was not seen
                ray = math.nan, math.nan, math.nan
            else:
                ray = unproject_pixel(terms, block.u[i], block.v[i], complexity, _TOLERANCE)
            store_vector(rays[first + i], 0, ray)


@sweep
def _step_block(lens: Terms, complexity: int, block: Struct, count: int) -> int:
    """With the complexity a constant in each loop, the loop has no branches."""
    if complexity == PLAIN:
        return _step_pixels(lens, PLAIN, block, count)
    if complexity == SPLINED:
        return _step_pixels(lens, SPLINED, block, count)
    return _step_pixels(lens, EXTENDED, block, count)


@formula
def _step_pixels(lens: Terms, complexity: int, block: Struct, count: int) -> int:
    """Returns how many have yet to converge. The error of one that fails to descend becomes NaN, and stays so."""
    unconverged = 0
    for i in range(np.uint64(count)):
        dx, dy, error = newton_step(lens, block.u[i], block.v[i], block.x[i], block.y[i], complexity)
        allowed = block.allowed_error[i]
        block.error[i] = error if error < block.error[i] + allowed else math.nan
        block.x[i] += dx
        block.y[i] += dy
        unconverged += block.error[i] > allowed
    return unconverged
