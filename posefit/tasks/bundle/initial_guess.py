"""A bundle's initial guess. What the scene does not give is found in turns: poses from points, points from poses."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from posefit.adjustment.triangulation import triangulate
from posefit.adjustment.views import State
from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.geometry.lenses import models
from posefit.geometry.pose import SEVEN, Pose
from posefit.inference.thresholds import FEWEST_FOR_POSE
from posefit.runtime.arrays import Floats, Mask
from posefit.scene.constraints import read_start
from posefit.scene.result import pose_of
from posefit.scene.scene import Scene, SceneCamera
from posefit.solver.options import Options
from posefit.tasks.bundle.builder import BundleBuilder
from posefit.tasks.solve import solve

_IDENTITY, _SEVEN_NAMES = Pose(), set(SEVEN)


def initial_state(builder: BundleBuilder) -> State:
    """In the world. A frame or a point that cannot be placed is NaN. A survey's points are left for later."""
    scene, cameras = builder.scene, [entry.camera for entry in builder.scene.cameras]
    frames = np.array([_seven(photo.start) for photo in scene.first_photos])
    state = State(frames, np.array(_extrinsics(builder)), np.zeros(0), scene.points.copy())
    if any(camera.focal == "unknown" for camera in cameras) or math.isnan(frames.sum() + state.points.sum()):
        _fill_in(builder, cameras, state)
    lenses = np.array([camera.lens for camera in cameras])
    for index in range(len(cameras)):
        if not set(builder.names.of_lens(index).fitted_terms) <= {"f", *models.LINEAR}:
            lenses[index, models.FIELD] = np.inf  # the start's fold says nothing of the answer's
    return state._replace(lenses=lenses)


def _fill_in(builder: BundleBuilder, cameras: list[Camera], state: State) -> None:
    """In place."""
    scene, views, frames, points = builder.scene, builder.views, state.frames, state.points
    is_wanted = np.isnan(points[:, 0])
    if is_wanted.all() and np.isnan(frames[:, 0]).all():
        frames[0] = _IDENTITY.seven  # nothing names a world, but a rig can place points from one frame
    if scene.survey:
        is_wanted[scene.survey.point_idx] = False
    while True:
        has_grown = _pose_more(builder, cameras, frames, points)
        is_posed = ~np.isnan(frames[views.frame, 0])
        if is_wanted.any() and all(camera.focal != "unknown" for camera in cameras):
            usable = views.keeping(is_wanted[views.point_idx] & is_posed[views.view_idx])
            before = np.isnan(points).sum()
            points[is_wanted] = triangulate(usable, cameras, state, np.zeros((len(frames), 3)))[is_wanted]
            has_grown |= np.isnan(points).sum() < before
        if is_posed.all() or not has_grown:
            break
    if unknown := [
        entry.name for entry, lens in zip(scene.cameras, cameras, strict=True) if lens.focal == "unknown"
    ]:
        fix = "Give a rough one, and add free: [focal]."
        raise InputError(
            "camera", f"{unknown[0]} has no focal length, and sees too few given points to find it. {fix}"
        )


def _seven(start: Mapping[str, float]) -> tuple[float, ...]:
    """NaN unless the start is whole."""
    if start.keys() == _SEVEN_NAMES:
        return _normalised(*map(start.__getitem__, SEVEN))
    pose = read_start(start)
    return _normalised(*pose.seven) if isinstance(pose, Pose) else (math.nan,) * 7


def _normalised(w: float, x: float, y: float, z: float, *translation: float) -> tuple[float, ...]:
    length = math.hypot(w, x, y, z) or math.nan
    return w / length, x / length, y / length, z / length, *translation


def _extrinsics(builder: BundleBuilder) -> list[tuple[float, ...]]:
    """A camera without a pose is its frames' first, so it may not come second in any."""
    views, cameras = builder.views, builder.scene.cameras
    for index in set(views.camera[1:][views.frame[1:] == views.frame[:-1]].tolist()):
        if index and cameras[index].pose is None:
            fix = "Give it one, if only roughly, and add free: [rig] to refine it."
            raise InputError(
                "cameras", f"{cameras[index].name} shares frames with another but has no pose. {fix}"
            )
    return [_normalised(*(entry.pose or _IDENTITY).seven) for entry in cameras]


def _pose_more(builder: BundleBuilder, cameras: list[Camera], frames: Floats, points: Floats) -> bool:
    """Fit, camera by camera, the frames that lack a pose and the lenses that lack a focal length."""
    views, has_grown = builder.views, False
    lacks = (
        np.isnan(frames[views.frame, 0])
        | np.array([lens.focal == "unknown" for lens in cameras])[views.camera]
    )
    if not lacks.any():
        return False
    is_placed = ~np.isnan(points[:, 0])
    counts = np.bincount(views.view_idx, is_placed[views.point_idx], len(lacks))
    # Those that see most go first: their points then help the rest.
    chosen = lacks & (counts >= max(FEWEST_FOR_POSE, min(counts[lacks].max() / 2, 20)))
    for index in np.unique(views.camera[chosen]).tolist():
        result = solve(_lone_scene(builder, cameras[index], chosen & (views.camera == index), points))
        if cameras[index].focal == "unknown":
            cameras[index], has_grown = result.camera, True
        rig_from_cam = (builder.scene.cameras[index].pose or _IDENTITY).inverse()
        for entry in result.poses:
            seven = frames[builder.scene.pose_idx[entry.frame]]
            if np.isnan(seven[0]) and all(entry[name] is not None for name in SEVEN):
                seven[:], has_grown = (rig_from_cam @ pose_of(entry)).seven, True
    return has_grown


def _lone_scene(builder: BundleBuilder, camera: Camera, chosen: Mask, points: Floats) -> Scene:
    photos, is_placed = [], ~np.isnan(points[:, 0])
    for view in np.flatnonzero(chosen):
        photo = builder.scene.frames[view]
        seen = is_placed[photo.point_idx]
        start = {} if builder.scene.cameras[photo.camera_idx].pose else photo.start
        photos.append(
            replace(
                photo,
                point_idx=photo.point_idx[seen],
                pixels=photo.pixels[seen],
                sigma=None,
                start=start,
                camera_idx=0,
            )
        )
    held = camera if camera.focal == "unknown" else camera.with_lens(camera.lens)
    options = Options(seed=builder.scene.options.seed, board_shape="flat", uncertainty=False)
    return Scene(
        (SceneCamera(held),), builder.scene.point_names, np.nan_to_num(points), tuple(photos), options=options
    )
