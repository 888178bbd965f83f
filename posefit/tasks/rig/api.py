"""The Python calls for rigs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import InputError, check_keywords, positive_number, suggestion
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig
from posefit.runtime.arrays import Floats, Ints, as_floats
from posefit.scene import inputs
from posefit.scene.arguments import FitOptions, ModelChoice, Points, Priors, Sigma, Start
from posefit.scene.constraints import read_start
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene, SceneCamera
from posefit.solver.options import Options, Outliers
from posefit.tasks.calibration.api import seen_pixels, unknown_camera
from posefit.tasks.rig.triangulation import Triangulation
from posefit.tasks.solve import solve

Views = Sequence[ArrayLike | None]


@documented
def calibrate_rig(
    points: ArrayLike,
    pixels: Mapping[str, Views] | Sequence[Views],
    cameras: Mapping[str, Camera | ArrayLike] | Sequence[Camera | ArrayLike],
    model: ModelChoice = "auto",
    priors: Priors = None,
    sigma: Sigma = None,
    **options: Unpack[FitOptions],
) -> Result:
    """The lenses and relative poses of cameras that saw one board, as a `Result`'s `rig`.

    Args:
        points: The board's points, (n, 3).
        pixels: `pixels[camera][frame]` is (n, 2), with NaN for an unseen point, or None where the board was not seen.
            It is a list, or a mapping from the cameras' names.
        cameras: Likewise for each, the images' (width, height), or a `Camera`, which is held if it has a focal length.
    """
    check_keywords(options, FitOptions)
    rows, views, lenses = inputs.read_points(points), _by_name("pixels", pixels), _by_name("cameras", cameras)
    if len(views) < 2 or views.keys() != lenses.keys():
        problem = f"are {', '.join(lenses) or 'none'}, but pixels has {', '.join(views) or 'none'}"
        raise InputError("cameras", f"{problem}. Give two or more cameras, the same in both.")
    named = [
        SceneCamera(lens, name) if isinstance(lens, Camera) else unknown_camera(lens, model, name)
        for name, lens in lenses.items()
    ]
    return solve(scene_of_views(named, rows, views, priors, sigma), **options)


def scene_of_views(
    cameras: list[SceneCamera],
    points: Floats,
    views: Mapping[str, Views],
    priors: Any = None,
    sigma: float | None = None,
) -> Scene:
    """`views[name][frame]` are the pixels of the `points`, or None."""
    if len({len(each) for each in views.values()}) > 1:
        raise InputError("pixels", "the cameras have unequal counts of frames. Give None for a missing view.")
    point_idx, names = np.arange(len(points)), [each.name for each in cameras]
    frames = [
        _frame(f"pixels[{name}][{frame}]", str(frame), index, point_idx, given)
        for frame, moment in enumerate(zip(*(views[name] for name in names), strict=True))
        for index, (name, given) in enumerate(zip(names, moment, strict=True))
        if given is not None
    ]
    return _scene(cameras, points, frames, priors, sigma)


@documented
def fit_rig_pose(
    points: Points,
    pixels: Mapping[str, ArrayLike | None] | Views,
    rig: Rig,
    start: Start = None,
    priors: Priors = None,
    sigma: Sigma = None,
    **options: Unpack[FitOptions],
) -> Result:
    """The pose of a known rig, which is its first camera's, as a `Result`'s `pose`.

    Args:
        pixels: For each camera, in a list or by name: (n, 2) with NaN for a point that it does not see, or None.
        rig: A `Rig` in which every camera has a pose.
    """
    check_keywords(options, FitOptions)
    rows, given = inputs.read_points(points), read_start(start)
    values = given.to_dict() if isinstance(given, Pose) else given
    frames = [
        replace(_frame(f"pixels[{name}]", "0", index, np.arange(len(rows)), seen), start=values)
        for index, (name, seen) in enumerate(zip(rig.names, _for_each_camera(pixels, rig.names), strict=True))
        if seen is not None
    ]
    cameras = list(map(SceneCamera, rig.cameras, rig.names, _extrinsics(rig)))
    return solve(_scene(cameras, rows, frames, priors, sigma), **options)


@documented
def triangulate(
    pixels: Mapping[str, ArrayLike | None] | Views,
    cameras: Rig | Sequence[Camera],
    poses: Pose | Sequence[Pose] | None = None,
    sigma: Mapping[str, ArrayLike | None] | ArrayLike | None = None,
    outliers: Outliers = "auto",
) -> Triangulation:
    """The `points` that known cameras saw, each with its `std`, `covariances`, `rms_px` and `verdicts`.

    Args:
        pixels: For each camera, in a list or by name: (n, 2) with NaN for a point that it does not see, or None.
        cameras: A `Rig`, or a list of `Camera`.
        poses: For a list, each camera's `cam_from_world`. For a rig, its first camera's; without that, the points are
            in that camera's frame.
        sigma: The pixel noise: one number, or for each camera a number or (n,). By default it is estimated.
    """
    if isinstance(cameras, Rig):
        if not isinstance(poses, Pose | None):
            raise InputError(
                "poses", "a rig has one pose, that of its first camera. Give a posefit.Pose, or none."
            )
        names, lenses, placed = cameras.names, cameras.cameras, _extrinsics(cameras)
        placed = [cam_from_rig @ poses for cam_from_rig in placed] if poses else placed
    else:
        placed = list(poses) if isinstance(poses, Sequence) else []
        if (
            len(placed) != len(cameras)
            or len(placed) < 2
            or not all(isinstance(each, Pose) for each in placed)
        ):
            raise InputError(
                "poses", "do not match the cameras. Give two or more, and a posefit.Pose for each."
            )
        names, lenses = tuple(map(str, range(len(placed)))), tuple(cameras)
    for camera in lenses:
        inputs.check_camera(camera)
    rejects_outliers = outliers == "auto" or Options(outliers=outliers).outliers != "keep"
    seen = _stacked(_for_each_camera(pixels, names))
    return Triangulation(lenses, placed, seen, _sigmas(sigma, names, seen), rejects_outliers)


def _sigmas(sigma: Any, names: Sequence[str], pixels: Floats) -> float | Floats | None:
    """An array is (cameras, n), with NaN where a point is unseen."""
    if not isinstance(sigma, Mapping | list | tuple) and not np.ndim(sigma):
        return None if sigma is None else positive_number("sigma", sigma)
    sigmas, is_seen = np.empty(pixels.shape[:2]), ~np.isnan(pixels).any(axis=2)
    for name, row, given in zip(names, sigmas, _for_each_camera(sigma, names, "sigma"), strict=True):
        own = as_floats("sigma", np.nan if given is None else given).ravel()
        if own.size not in (1, len(row)):
            raise InputError(
                f"sigma[{name}]", f"has {own.size} values for {len(row)} points. Give one, or one for each."
            )
        row[:] = own
    for camera, point in np.argwhere(is_seen & ~((sigmas > 0) & (sigmas < np.inf))):
        raise InputError(
            f"sigma[{names[camera]}][{point}]",
            "is not a positive number. Give one for each pixel that is seen.",
        )
    return np.where(is_seen, sigmas, np.nan) if is_seen.any() else None


def _by_name(place: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise InputError(
            place, "is not one entry for each camera. Give a list, or a mapping from their names."
        )
    return {
        str(name): each for name, each in (given.items() if isinstance(given, Mapping) else enumerate(given))
    }


def _for_each_camera(pixels: Any, names: Sequence[str], place: str = "pixels") -> list[Any]:
    if isinstance(pixels, list | tuple | np.ndarray) and len(pixels) == len(names):
        return list(pixels)
    by_name = _by_name(place, pixels)
    if isinstance(pixels, Mapping):
        for name in by_name:
            if name not in names:
                raise InputError(name, f"is not a camera of this rig. {suggestion(name, names)}")
        return [by_name.get(name) for name in names]
    if len(by_name) != len(names):
        problem = f"has {len(by_name)} entries for {len(names)} cameras"
        raise InputError(place, f"{problem}. Give one for each, with None for a camera that sees nothing.")
    return list(by_name.values())


def _extrinsics(rig: Rig) -> list[Pose]:
    if not isinstance(rig, Rig) or not rig.has_lengths or None in rig.poses:
        raise InputError(
            "rig", "lacks the cameras' poses. Give a calibration's result.rig, or Rig.load(path)."
        )
    return [pose for pose in rig.poses if pose]


def _stacked(views: list[Any]) -> Floats:
    arrays = [None if each is None else as_floats("pixels", each) for each in views]
    shapes = {(each.size, each.shape[-1:]) for each in arrays if each is not None}
    if len(shapes) != 1 or (shape := shapes.pop())[1] != (2,):
        raise InputError(
            "pixels", "are not (n, 2) with one n for every camera. Use NaN for a point that is not seen."
        )
    flat = [np.full(shape[0], np.nan) if each is None else each.ravel() for each in arrays]
    return np.array(flat).reshape(len(arrays), -1, 2)


def _frame(place: str, name: str, camera_idx: int, point_idx: Ints, pixels: ArrayLike) -> Frame:
    return Frame(name, *seen_pixels(place, point_idx, pixels), camera_idx=camera_idx)


def _scene(
    cameras: list[SceneCamera], points: Floats, frames: list[Frame], priors: Any, sigma: float | None
) -> Scene:
    frames = [frame for frame in frames if len(frame.pixels)]
    if not frames:
        raise InputError("pixels", "no camera sees any point. Give their pixels.")
    noise = None if sigma is None else positive_number("sigma", sigma)
    names = tuple(map(str, range(len(points))))
    return Scene(tuple(cameras), names, points, tuple(frames), priors=priors or {}, sigma=noise)
