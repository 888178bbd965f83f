"""Scenes for experiments that name none."""

from typing import Annotated, Any, Literal

import numpy as np

from posefit.experiments.settings import Length
from posefit.formats.yaml_file import ANY_CASE, Section
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.scene.scene import Frame, Scene, SceneCamera

_CORNERS = np.array([[-1.0, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])


class Generated(Section):
    """Random points in a cube or a square, or a square marker's corners, seen at a tilt of 30°."""

    shape: Annotated[Literal["cloud", "plane", "marker"], ANY_CASE] = "cloud"
    size: Length = 2.0  # the side
    camera: Any = None

    def scene(self, camera: Camera, count: int | None, seed: int) -> Scene:
        """More points add to those of a smaller count."""
        points = _CORNERS
        if self.shape != "marker":
            points = np.random.default_rng(seed).uniform(-1, 1, (count or 20, 3))
            points[:, 2] *= self.shape == "cloud"
        target_from_world = Pose.from_opencv([0, 0, np.radians(20)], np.zeros(3))
        pose = Pose.from_opencv([np.radians(150), 0, 0], [0, 0, 2.5 * self.size]) @ target_from_world
        frame = Frame("0", np.zeros(0, np.int64), np.zeros((0, 2)), start=pose.to_dict())
        return Scene(
            (SceneCamera(camera),), tuple(map(str, range(len(points)))), points * self.size / 2, (frame,)
        )
