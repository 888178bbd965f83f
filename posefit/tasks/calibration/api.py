"""The Python call that calibrates from arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import InputError, positive_number
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS, lens_model
from posefit.geometry.lenses.spline import knot_counts
from posefit.geometry.rig import CAMERA_NAME
from posefit.runtime.arrays import Floats, Ints, as_rows
from posefit.scene import inputs
from posefit.scene.arguments import Free, Freeze, ModelChoice, PixelsPerView, PointsPerView, Priors, Sigma
from posefit.scene.constraints import as_names
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene, SceneCamera
from posefit.solver.options import Options, SolverOptions
from posefit.tasks.calibration.pipeline import calibrate_scene


@documented
def calibrate(
    points_per_view: PointsPerView,
    pixels_per_view: PixelsPerView,
    size: ArrayLike,
    model: ModelChoice = "auto",
    freeze: Freeze = (),
    free: Free = (),
    priors: Priors = None,
    sigma: Sigma = None,
    knots: tuple[int, int] | None = None,
    working_distance: float | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Calibrate a camera from views of a board, as `cv2.calibrateCamera` does. It gives a `Result`.

    The lens is `result.camera`, its standard deviations are `result.cameras[0].std`, and the views' poses are
    `result.rvecs` and `result.tvecs`.

    Args:
        size: The images' (width, height).
        knots: A spline's counts of knots, across and down; by default 16 along the longer side.
        working_distance: Where the lens is to be exact if its entrance pupil moves: in the points' unit, or `inf`.
    """
    camera = unknown_camera(size, model, knots=knots, working_distance=working_distance)
    return calibrate_scene(
        scene_of_views(points_per_view, pixels_per_view, camera, freeze, free, priors, sigma, **options)
    )


def scene_of_views(
    points_per_view: Sequence[ArrayLike],
    pixels_per_view: Sequence[ArrayLike],
    camera: SceneCamera,
    /,
    freeze: Iterable[str] = (),
    free: Iterable[str] = (),
    priors: Mapping[str, Any] | None = None,
    sigma: float | None = None,
    **options: Any,
) -> Scene:
    if len(points_per_view) != len(pixels_per_view) or not len(pixels_per_view):
        problem = f"there are {len(pixels_per_view)} views of pixels and {len(points_per_view)} of points"
        raise InputError("pixels_per_view", f"{problem}. Give a list of each, with an entry for every photo.")
    points, rows_per_view = _shared_points(points_per_view)
    return Scene(
        cameras=(camera,),
        point_names=tuple(map(str, range(len(points)))),
        points=points,
        frames=tuple(map(_frame, range(len(rows_per_view)), rows_per_view, pixels_per_view)),
        freeze=tuple(as_names("freeze", freeze)),
        free=tuple(as_names("free", free)),
        priors=priors or {},
        sigma=None if sigma is None else positive_number("sigma", sigma),
        options=Options().updated(options),
    )


def unknown_camera(
    size: ArrayLike,
    model: str,
    name: str = CAMERA_NAME,
    choices: Iterable[str] = MODELS,
    knots: ArrayLike | None = None,
    working_distance: float | None = None,
) -> SceneCamera:
    """A camera to be calibrated. With the model "auto", it will be one of `choices`."""
    model = "spline" if model == "auto" and knots is not None else model
    camera = Camera(None if model == "auto" else lens_model(model), size)
    choices = tuple(each for each in MODELS if each in choices and model == "auto")
    if working_distance not in (None, math.inf):
        working_distance = positive_number("working_distance", working_distance)
    return SceneCamera(camera, name, None, choices, (), knot_counts(knots, model), working_distance)


def _shared_points(points_per_view: Sequence[ArrayLike]) -> tuple[Floats, list[Ints]]:
    """Each distinct point once, in order of first appearance, and each view's rows of them."""
    distinct: dict[bytes, Floats] = {}
    keys, previous = [], None
    for view, given in enumerate(points_per_view):
        if view == 0 or given is not previous:
            try:
                points = inputs.read_points(given)
            except InputError as error:
                raise InputError(f"points_per_view[{view}]", error.problem) from None
            key, previous = points.tobytes(), given
            distinct.setdefault(key, points)
        keys.append(key)
    stacked = np.concatenate(list(distinct.values()))
    if len(distinct) == 1:
        return stacked, [np.arange(len(stacked))] * len(keys)
    _, first, inverse = np.unique(stacked + 0.0, axis=0, return_index=True, return_inverse=True)
    rows = np.argsort(np.argsort(first))[inverse.ravel()]
    rows_of = dict(
        zip(distinct, np.split(rows, np.cumsum([len(each) for each in distinct.values()])[:-1]), strict=True)
    )
    return stacked[np.sort(first)], [rows_of[key] for key in keys]


def _frame(view: int, rows: Ints, given: ArrayLike) -> Frame:
    return Frame(str(view), *seen_pixels(f"pixels_per_view[{view}]", rows, given))


def seen_pixels(place: str, rows: Ints, given: ArrayLike) -> tuple[Ints, Floats]:
    """Those of the points' `rows` that were seen, and their pixels."""
    pixels = as_rows(place, given, 2).copy()
    if len(pixels) != len(rows):
        raise InputError(
            place, f"has {len(pixels)} pixels for {len(rows)} points. Give one for each, in their order."
        )
    if not np.vdot(pixels, pixels) < 1e100:
        if np.abs(np.nan_to_num(pixels)).max() > 1e40:
            raise InputError(place, "has an infinite pixel. Use NaN for a point that is not seen.")
        seen = ~np.isnan(pixels).any(axis=1)
        rows, pixels = rows[seen], pixels[seen]
    return rows, pixels
