"""The spline lens that sends the same rays to the same pixels as another lens."""

import math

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
from posefit.runtime.arrays import Floats

CORE_TERMS = tuple(models.MODELS["spline"].slots)[len(models.LINEAR) :]
_MARGIN = 1.02  # for the fit to move the image's edge
_SMOOTHING = 1e-3  # of the bending, beside a sample's weight: it decides only knots that no sample reaches


def nearest_spline(
    camera: Camera,
    pixels: Floats,
    rays: Floats,
    counts: tuple[int, int] | None = None,
    held: dict[str, float] | None = None,
) -> Camera:
    """Over `pixels` (n, 2), which have these `rays`, with `counts` of knots across and down.

    It has the camera's principal point, and its scale there. Its distortion terms take up what they can, but for
    those that are `held`, and the knots the rest.
    """
    plane, (fx, fy) = plane_of(rays), focal_lengths_on_axis(camera)
    linear = {"fx": fx, "fy": fy, "cx": camera.cx, "cy": camera.cy, "skew": camera.skew * fx / camera.fx}
    core = Camera("spline", camera.size, **linear, **(held or {}))
    y = (pixels[:, 1] - core.cy) / fy
    left = (
        np.column_stack([(pixels[:, 0] - core.cx - core.skew * y) / fx, y]) - plane - _distortion(core, plane)
    )
    if free := [name for name in CORE_TERMS if name not in (held or {})]:
        columns = np.stack([_by_term(core, plane, name) for name in free], axis=-1)
        values = np.linalg.lstsq(columns.reshape(-1, len(free)), left.ravel())[0]
        core, left = core.replace(**dict(zip(free, values, strict=True))), left - columns @ values
    return core.with_spline(_through(_grid_over(plane, counts), plane, left))


def in_knots_alone(camera: Camera) -> Spline:
    """A spline camera's grid with its distortion terms taken in, which a cubic grid does exactly."""
    if not (spline := camera.spline):
        raise InputError("camera", "has the spline model, but no knots. Calibrate it, or use another model.")
    if not any(getattr(camera, name) for name in CORE_TERMS):
        return spline
    if spline.order != 3:
        raise InputError("camera", "has distortion terms beside a quadratic spline. Set k1, p1 and p2 to 0.")
    # The knots of a cubic f are (1 − h²/6 ∂²/∂x²)(1 − h²/6 ∂²/∂y²) f, and second differences are exact for it.
    plane, steps = spline.positions.reshape(-1, 2), spline.spacing * np.vstack([np.eye(2), -np.eye(2)])
    at = _distortion(camera, plane)
    laplacian = sum(_distortion(camera, plane + step) - at for step in steps)
    return spline.with_knots(spline.knots.reshape(-1, 2) + at - laplacian / 6)


def _by_term(camera: Camera, plane: Floats, name: str) -> Floats:
    x, y = plane.T
    return np.column_stack(brown.distorted_by_term(models.terms_of(camera.lens), x, y, camera.slots[name]))


def _distortion(camera: Camera, plane: Floats) -> Floats:
    return np.asarray(sum(getattr(camera, name) * _by_term(camera, plane, name) for name in CORE_TERMS))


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
