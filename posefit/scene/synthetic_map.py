"""A generated room with markers on its walls, and cameras in it. The floor is z = 0, with a corner at the origin."""

import math
from collections.abc import Mapping

import numpy as np

from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.rig import size_of
from posefit.runtime.arrays import Floats
from posefit.scene.boards import TAG_CORNERS

_LEAST_SIDE = 12.0  # px, below which no detector reads a marker
_MOST_TILT = math.radians(72)


def room_markers(
    rng: np.random.Generator, count: int, size: tuple[float, float] = (5.0, 4.0), share: float = 1.0
) -> dict[int, Pose]:
    """Each one's `world_from_marker`, evenly along this `share` of the walls, at random heights."""
    corners = np.array([[0, 0], [size[0], 0], size, [0, size[1]], [0, 0]])
    ends = np.cumsum([0, *size, *size])
    markers = {}
    for marker, along in enumerate((np.arange(count) + 0.5) / count * share * ends[-1]):
        x, y = (np.interp(along, ends, axis) for axis in corners.T)
        facing = math.pi / 2 * int(ends.searchsorted(along))
        markers[marker] = Pose.from_opencv([0, 0, facing], [x, y, rng.uniform(0.5, 1.7)])
    return markers


def room_cameras(rng: np.random.Generator, count: int, size: tuple[float, float] = (5.0, 4.0)) -> list[Pose]:
    """Hand-held, from all over the room's middle, and looking all around."""
    cameras = []
    for heading in np.arange(count) * 360 / count:
        x, y = rng.uniform(0.25, 0.75, 2) * size
        z = rng.uniform(0.8, 1.6)
        pitch, roll = rng.normal(0, 6, 2)
        cameras.append(Pose.from_place(x, y, z, heading, pitch, roll))
    return cameras


def seen_markers(
    markers: Mapping[int, Pose], side: float, camera: Camera, cam_from_world: Pose
) -> dict[int, Floats]:
    """The exact corners (4, 2) of each marker that a detector could read, clockwise from its top left."""
    seen = {}
    for marker, world_from_marker in markers.items():
        pose = cam_from_world @ world_from_marker
        pixels, eye = camera.project(pose.apply(side * TAG_CORNERS)), pose.position
        is_inside = ((pixels > 0) & (pixels < np.subtract(size_of(camera), 1))).all()
        is_facing = eye[0] > math.cos(_MOST_TILT) * np.linalg.norm(eye)
        if is_inside and is_facing and np.ptp(pixels, axis=0).max() > _LEAST_SIDE:
            seen[marker] = pixels
    return seen
