"""A robot's own pose, from that of the camera on it.

Its axes are those of ROS and WPILib: x forward, y left, z up, and R = Rz(yaw) Ry(pitch) Rx(roll) in degrees.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from posefit.errors import InputError, finite_number, suggestion
from posefit.geometry.pose import SEVEN, Pose
from posefit.record import Record
from posefit.runtime.arrays import Floats
from posefit.scene.entries import RobotEntry

ROBOT_NAMES = ("x", "y", "z", "roll", "pitch", "yaw")
CAMERA_NAMES = (*SEVEN[:4], "x", "y", "z")
"""What a robot's uncertainty follows from."""

_BODY_FROM_OPTICAL = Pose(0.5, -0.5, 0.5, -0.5)
_HELD_ON_FLOOR = ("z", "pitch", "roll")


class Mount:
    """Where the camera is on the robot. With all angles 0 it looks forward, and a positive pitch looks down."""

    def __init__(self, values: Mapping[str, Any], on_floor: bool) -> None:
        if not isinstance(values, Mapping):
            raise InputError(
                "mount", "is not a mapping. Give one such as {'x': 0.3, 'z': 0.5, 'pitch': -15}."
            )
        for name in values.keys() - set(ROBOT_NAMES):
            raise InputError("mount", f"{name!r} is not a part of a mount. {suggestion(name, ROBOT_NAMES)}")
        x, y, z, *angles = (finite_number(f"mount {name}", values.get(name, 0.0)) for name in ROBOT_NAMES)
        roll, pitch, yaw = (Pose.from_opencv(rvec, np.zeros(3)) for rvec in np.diag(np.radians(angles)))
        self.robot_from_cam = Pose(tx=x, ty=y, tz=z) @ yaw @ pitch @ roll @ _BODY_FROM_OPTICAL
        self.on_floor = on_floor

    def held(self, start: Pose | Mapping[str, Any], freeze: Iterable[str]) -> tuple[Any, list[str]]:
        """The camera's start and frozen names, with what the floor adds. Driving changes only x, y and heading."""
        if not self.on_floor:
            return start, list(freeze)
        if isinstance(start, Pose) or not start.keys() <= {"x", "y", "heading"}:
            raise InputError(
                "on_floor", "gives the camera's z, pitch and roll. Give only x, y or heading beside it."
            )
        camera = self.robot_from_cam.inverse()
        return {**start, **{name: getattr(camera, name) for name in _HELD_ON_FLOOR}}, [
            *freeze,
            *_HELD_ON_FLOOR,
        ]

    def robot(self, cam_from_world: Pose, covariance: Floats) -> RobotEntry:
        """`ROBOT_NAMES` with their `std`, and the seven of `world_from_robot`. `covariance` is of `CAMERA_NAMES`."""
        pose = (self.robot_from_cam @ cam_from_world).inverse()
        (xx, _, _), (yx, _, _), (zx, zy, zz) = pose.rotation_matrix.tolist()
        angles = math.atan2(zy, zz), math.atan2(-zx, math.hypot(xx, yx)), math.atan2(yx, xx)
        values, std = np.append(pose.translation, np.degrees(angles)), np.full(6, covariance.diagonal().max())
        if std[0] < math.inf:
            jacobian = _jacobian(cam_from_world, pose, *angles[1:])
            std = np.sqrt(np.abs(np.vecdot(jacobian @ covariance, jacobian)))
        if self.on_floor:
            values[2:5] = std[2:5] = 0.0
        entry = Record(zip(ROBOT_NAMES, values.tolist(), strict=True), **pose.to_dict())
        return RobotEntry(entry, std=Record(zip(ROBOT_NAMES, std.tolist(), strict=True)))


def mount_of(values: Mapping[str, Any] | None, on_floor: bool) -> Mount | None:
    if on_floor and values is None:
        raise InputError("on_floor", "needs the camera's mount. Give at least its height z above the floor.")
    return None if values is None else Mount(values, on_floor)


def _jacobian(cam_from_world: Pose, world_from_robot: Pose, pitch: float, yaw: float) -> Floats:
    """(6, 7). A change dq of the camera's quaternion rotates it and the robot by ω = −2 vec(q* dq) in the world."""
    w, x, y, z = cam_from_world.seven[:4]
    by_quaternion = -2 * np.array([[-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])
    cos, sin, tan = math.cos(yaw), math.sin(yaw), math.tan(pitch)
    euler_rates = [
        [cos / math.cos(pitch), sin / math.cos(pitch), 0],
        [-sin, cos, 0],
        [cos * tan, sin * tan, 1],
    ]
    jacobian = np.eye(6, 7, 4)
    jacobian[:3, :4] = np.cross(by_quaternion.T, world_from_robot.translation - cam_from_world.position).T
    jacobian[3:, :4] = np.degrees(euler_rates @ by_quaternion)
    return jacobian
