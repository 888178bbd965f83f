"""The lens of another model that sends the same rays to the same pixels, or most nearly so.

No rotation of the camera is allowed for, so poses that were fitted with the one lens hold for the other.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from posefit.errors import InputError
from posefit.geometry.camera import Camera, project_with_jacobian
from posefit.geometry.lenses import models
from posefit.geometry.lenses.models import MODELS, lens_model
from posefit.geometry.nearest_spline import nearest_spline
from posefit.geometry.rig import size_of
from posefit.geometry.undistortion import focal_lengths_on_axis
from posefit.runtime.arrays import Floats
from posefit.solver.options import SolverOptions

_FITTED_CELLS, _CHECKED_CELLS = 24, 97  # along the longer side
_LEAST_IMPROVEMENT = 1.5
"""More terms, or another family, must lower the error by this factor."""
_NEGLIGIBLE_PX = 1e-3
_ITERATIONS, _OUTERMOST_RAYS = 60, 16


class Refit(NamedTuple):
    camera: Camera
    rms_px: float
    worst_px: float


def rays_over_image(camera: Camera, cells: int = _FITTED_CELLS) -> tuple[Floats, Floats]:
    """A grid of pixels from corner to corner, (rows, columns, 2), and their rays; NaN where there is none."""
    size = size_of(camera)
    counts = [max(8, round(cells * side / max(size))) + 1 for side in size]
    steps = [np.linspace(0, side - 1, count) for side, count in zip(size, counts, strict=True)]
    pixels = np.stack(np.meshgrid(*steps), axis=-1)
    return pixels, camera.unproject(pixels)


def same_lens(camera: Camera, choices: Collection[str]) -> Camera | None:
    """The camera in one of these models, if any holds every term of it that is not 0."""
    if camera.model in choices:
        return camera
    terms = {name: value for name, value in camera.terms.items() if value or name in models.LINEAR}
    for model in choices:
        if _is_same_family(model, camera) and terms.keys() <= MODELS[model].slots.keys():
            return Camera(lens_model(model), camera.size, **terms)
    return None


def nearest_lens(camera: Camera, choices: Collection[str], keeps_skew: bool = False) -> Refit | None:
    """The best of these models, with its error over the image. None where none reaches all the camera's rays."""
    fitted, checked = (_pixels_with_rays(camera, cells) for cells in (_FITTED_CELLS, _CHECKED_CELLS))
    if len(fitted[0]) < models.MOST_TERMS:
        raise InputError(
            "camera", "its distortion is non-monotonic in nearly all the image. Check its intrinsics."
        )
    refits: list[Refit] = []
    for model in sorted(
        (model for model in choices if model != "spline"),
        key=lambda model: (not _is_same_family(model, camera), len(MODELS[model].slots)),
    ):
        simpler = [refit.camera for refit in refits if _is_same_family(model, refit.camera)]
        initial = simpler[-1] if simpler else _initial_guess(camera, model, keeps_skew)
        if refit := _refit(Camera(lens_model(model), camera.size, **initial.terms), fitted, checked):
            refits.append(refit)
            if refit.rms_px < _NEGLIGIBLE_PX:
                break
    else:  # few programs take a spline, so it comes last
        if "spline" in choices:
            spline = nearest_spline(camera if keeps_skew else camera.replace(skew=0.0), *checked)
            refits += filter(None, [_measured(spline, *checked)])
    enough = _LEAST_IMPROVEMENT * min((refit.rms_px for refit in refits), default=0.0) + _NEGLIGIBLE_PX
    return next((refit for refit in refits if refit.rms_px <= enough), None)


def is_in_range(camera: Camera) -> bool:
    """Whether a sphere's terms are within their models' definitions, to which other programs hold them."""
    return camera.xi >= 0 if camera.model == "unified" else 0 <= camera.alpha < 1


def _is_same_family(model: str, camera: Camera) -> bool:
    return MODELS[model].family == MODELS[camera.model].family


def _pixels_with_rays(camera: Camera, cells: int) -> tuple[Floats, Floats]:
    pixels, rays = rays_over_image(camera, cells)
    has_ray = ~np.isnan(rays[..., 0])
    return pixels[has_ray], rays[has_ray]


def _initial_guess(camera: Camera, model: str, keeps_skew: bool) -> Camera:
    """Without distortion, and with the camera's scale at its axis."""
    sphere = models.SPHERE_INITIAL_GUESSES.get(model, {})
    fx, fy = focal_lengths_on_axis(camera) * (1 + sphere.get("xi", 0.0))
    skew = camera.skew * fx / camera.fx if keeps_skew else 0.0
    return Camera(
        lens_model(model), camera.size, fx=fx, fy=fy, cx=camera.cx, cy=camera.cy, skew=skew, **sphere
    )


def _refit(initial: Camera, fitted: tuple[Floats, Floats], checked: tuple[Floats, Floats]) -> Refit | None:
    """First unconstrained, which is quick; if the distortion ends non-monotonic, again with every ray kept valid."""
    if np.isnan(initial.project(checked[1])).any():
        return None
    outermost = np.argsort(checked[1][:, 2])[:_OUTERMOST_RAYS]  # where monotonicity fails first
    guarded = [np.vstack([some, many[outermost]]) for some, many in zip(fitted, checked, strict=True)]
    for unconstrained, (pixels, rays) in ((True, fitted), (False, guarded)):
        camera = _fit(initial, pixels, rays, unconstrained)
        if not is_in_range(camera):
            return None
        if refit := _measured(camera, *checked):
            return refit
    return None


def _measured(camera: Camera, pixels: Floats, rays: Floats) -> Refit | None:
    errors = np.linalg.norm(camera.project(rays) - pixels, axis=1)
    return (
        None if np.isnan(errors).any() else Refit(camera, math.sqrt(np.mean(errors**2)), float(errors.max()))
    )


def _fit(initial: Camera, pixels: Floats, rays: Floats, unconstrained: bool) -> Camera:
    from posefit.regression.fit import least_squares

    slots = [slot for name, slot in initial.slots.items() if name != "skew"]

    def lens_with(values: Floats) -> Floats:
        lens = initial.lens.copy()
        lens[slots], lens[models.FIELD] = values, models.UNCHECKED
        return lens

    def expected(values: Floats) -> Floats:
        camera = initial.with_lens(lens_with(values))  # this also refuses a focal length below 0
        return project_with_jacobian(lens_with(values), rays)[0] if unconstrained else camera.project(rays)

    options: SolverOptions = {
        "method": "levenberg-marquardt",
        "restarts": 0,
        "max_iterations": _ITERATIONS,
        "uncertainty": False,
    }
    fit = least_squares(expected, initial.lens[slots], pixels, **options)
    return initial.with_lens(lens_with(fit.x))
