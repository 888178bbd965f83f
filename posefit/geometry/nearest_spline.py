"""The spline lens that sends the same rays to the same pixels as another lens."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.linalg import solve

from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.geometry.lenses import brown, models
from posefit.geometry.lenses.spline import (
    USUAL_KNOTS,
    Spline,
    bending,
    degrees_across,
    normal_matrix,
    plane_of,
)
from posefit.geometry.undistortion import focal_lengths_on_axis
from posefit.inference.thresholds import MOST_ROUNDS
from posefit.runtime.arrays import Floats

_SLOTS = models.MODELS["spline"].slots
_DISTORTION = tuple(_SLOTS)[len(models.LINEAR) :]
_FITTED = ("fx", "fy", "cx", "cy", *_DISTORTION)
_NO_DISTORTION = models.terms_of(np.zeros(models.LENS_SIZE))
_MARGIN = 1.02  # for the fit to move the image's edge
_SMOOTHING = 1e-3  # of the bending, beside a sample's weight: it decides only knots that no sample reaches


def nearest_spline(
    camera: Camera,
    pixels: Floats,
    rays: Floats,
    counts: tuple[int, int] | None = None,
    held: Mapping[str, float] = {},
) -> Camera:
    """Over `pixels` (n, 2), which have these `rays`, with `counts` of knots across and down.

    Its terms take up what they can, but for those that are `held`, and the knots the rest.
    """
    plane, (fx, fy) = plane_of(rays), focal_lengths_on_axis(camera)
    terms = {"fx": fx, "fy": fy, "cx": camera.cx, "cy": camera.cy, "skew": camera.skew * fx / camera.fx}
    core, shares = Camera("spline", camera.size, **terms | dict(held)), _shares(_patterns(plane), pixels)
    for _ in range(MOST_ROUNDS):
        units = core.fx, core.fy, core.fx, core.fy, 1.0, 1.0, 1.0
        steps = zip(_FITTED, units, shares @ _left_over(core, plane, pixels).ravel(), strict=False)
        core = core.replace(
            **{name: core.terms[name] + unit * step for name, unit, step in steps if name not in held}
        )
    return core.with_spline(_through(_grid_over(plane, counts), plane, _left_over(core, plane, pixels)))


def gauge_of(spline: Spline, pixels: Floats, rays: Floats) -> Floats:
    """(10, knots): by how much, as an RMS over the image, the flattened knots imitate each term and each rotation.

    Where all ten are 0, the terms are those of the polynomial that fits the lens best, as `opencv5`'s would be.
    """
    plane = plane_of(rays)
    patterns, (knot_idx, weights) = _patterns(plane), spline.basis(plane)
    shares = _shares(patterns / np.sqrt(np.mean(patterns**2, axis=0)), pixels)[:-2]
    basis = np.zeros((len(plane), spline.knots.size // 2))
    np.put_along_axis(basis, knot_idx, weights, axis=1)
    return np.asarray((basis.T @ shares.reshape(len(shares), -1, 2)).reshape(len(shares), -1))


def _patterns(plane: Floats) -> Floats:
    """(2 n, 12): how the points move with each of `_FITTED`, with the rest of each rotation, and with k2 and k3."""
    (x, y), zero, q = plane.T, np.zeros(len(plane)), np.vecdot(plane, plane)[:, None]
    linear = (x, zero), (zero, y), (zero + 1, zero), (zero, zero + 1)
    rotations = (-y, x), (x * x - y * y, 2 * x * y), (2 * x * y, y * y - x * x)
    distortion = (_by_term(plane, name) for name in _DISTORTION)
    patterns = [
        *map(np.transpose, linear),
        *distortion,
        *map(np.transpose, rotations),
        plane * q**2,
        plane * q**3,
    ]
    return np.stack(patterns, axis=-1).reshape(-1, len(patterns))


def _shares(patterns: Floats, pixels: Floats) -> Floats:
    """Their least-squares fit within the image's inscribed ellipse, since its corners are seldom well observed."""
    offsets = 2 * (pixels - pixels.min(axis=0)) / np.ptp(pixels, axis=0) - 1
    return np.linalg.pinv(patterns * (np.vecdot(offsets, offsets) <= 1).repeat(2)[:, None])


def _left_over(core: Camera, plane: Floats, pixels: Floats) -> Floats:
    """The corrections that would take these points of the plane to these pixels."""
    y = (pixels[:, 1] - core.cy) / core.fy
    distorted = np.column_stack([(pixels[:, 0] - core.cx - core.skew * y) / core.fx, y])
    return np.asarray(distorted - plane - _distortion(core, plane))


def in_knots_alone(camera: Camera) -> Spline:
    """A spline camera's grid with its distortion terms taken in, which a cubic grid does exactly."""
    if not (spline := camera.spline):
        raise InputError("camera", "has the spline model, but no knots. Calibrate it, or use another model.")
    if not any(getattr(camera, name) for name in _DISTORTION):
        return spline
    if spline.order != 3:
        raise InputError("camera", "has distortion terms beside a quadratic spline. Set k1, p1 and p2 to 0.")
    # The knots of a cubic f are (1 − h²/6 ∂²/∂x²)(1 − h²/6 ∂²/∂y²) f, and second differences are exact for it.
    plane, steps = spline.positions.reshape(-1, 2), spline.spacing * np.vstack([np.eye(2), -np.eye(2)])
    at = _distortion(camera, plane)
    laplacian = sum(_distortion(camera, plane + step) - at for step in steps)
    return spline.with_knots(spline.knots.reshape(-1, 2) + at - laplacian / 6)


def _by_term(plane: Floats, name: str) -> Floats:
    x, y = plane.T
    return np.column_stack(brown.distorted_by_term(_NO_DISTORTION, x, y, _SLOTS[name]))


def _distortion(camera: Camera, plane: Floats) -> Floats:
    return np.asarray(sum(getattr(camera, name) * _by_term(plane, name) for name in _DISTORTION))


def _grid_over(plane: Floats, counts: tuple[int, int] | None) -> Spline:
    """Of zeros, with square cells, and whole ones wherever these points lie."""
    reach = _MARGIN * np.abs(plane).max(axis=0)
    cells = (
        np.subtract(counts, 3) if counts else np.ceil((USUAL_KNOTS - 3) * reach / reach.max() - 0.25).clip(1)
    )
    width = 2 * cells[0] * (reach / cells).max()
    shape = (*(cells[::-1] + 3).astype(int), 2)
    return Spline(np.zeros(shape), math.ceil(degrees_across(width)))  # mrcal takes only whole degrees


def _through(grid: Spline, plane: Floats, corrections: Floats) -> Spline:
    """By least squares."""
    count, (knot_idx, weights) = grid.knots.size // 2, grid.basis(plane)
    normal = normal_matrix(knot_idx, weights, count) + _SMOOTHING**2 * normal_matrix(*bending(grid), count)
    right = [
        np.bincount(knot_idx.ravel(), (weights * each[:, None]).ravel(), count) for each in corrections.T
    ]
    return grid.with_knots(solve(normal, np.transpose(right), assume_a="pos"))
