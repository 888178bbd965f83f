"""The Python call that calibrates a camera on a robot, or beside one, from arrays."""

from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import InputError, check_keywords
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.transforms import pose_row
from posefit.runtime.arrays import Floats
from posefit.scene.arguments import CalibrationOptions, ModelChoice, PixelsPerView, PointsPerView
from posefit.scene.result import Result
from posefit.scene.robot import RobotReading, Setup
from posefit.scene.scene import SceneCamera
from posefit.tasks.calibration.api import scene_of_views, unknown_camera
from posefit.tasks.hand_eye.hypotheses import arrangements
from posefit.tasks.hand_eye.pipeline import fit_hand_eye


@documented
def calibrate_hand_eye(
    points_per_view: PointsPerView,
    pixels_per_view: PixelsPerView,
    base_from_flange: Sequence[Pose | ArrayLike],
    camera: Camera | ArrayLike,
    setup: Setup | Literal["auto"] = "auto",
    model: ModelChoice = "auto",
    **options: Unpack[CalibrationOptions],
) -> Result:
    """Where a camera is on a robot's flange, or beside the robot, as a `Result`'s `hand_eye`.

    That has `flange_from_cam` and `base_from_target`, or else `base_from_cam` and `flange_from_target`.

    Args:
        base_from_flange: For each view, the robot's pose as a `Pose` or a 4×4 array, in the points' unit.
        camera: A `Camera`, which is held; or the images' (width, height), and then the intrinsics are fitted too.
        setup: "eye-in-hand" for a camera on the flange, "eye-to-hand" for one that stands still, or "auto".
    """
    check_keywords(options, CalibrationOptions)
    tried = arrangements(setup, None)
    entry = SceneCamera(camera) if isinstance(camera, Camera) else unknown_camera(camera, model)
    scene = scene_of_views(points_per_view, pixels_per_view, entry, **options)
    if not hasattr(base_from_flange, "__len__") or len(base_from_flange) != len(scene.frames):
        raise InputError(
            "base_from_flange", f"needs a pose for each of the {len(scene.frames)} views. Give a list."
        )
    poses = np.array([_pose_row(view, pose) for view, pose in enumerate(base_from_flange)])
    return fit_hand_eye(scene, [RobotReading(poses)], tried)


def _pose_row(view: int, pose: Pose | ArrayLike) -> Floats:
    try:
        return pose_row(pose if isinstance(pose, Pose) else Pose.from_matrix(pose))
    except InputError as error:
        raise InputError(f"base_from_flange[{view}]", error.problem) from None
