"""`Rig`: named cameras, and where each sits relative to the first."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, Unpack

from posefit.documented import documented
from posefit.errors import InputError, check_keywords, positive_number, suggestion
from posefit.geometry.camera import Camera
from posefit.geometry.file_options import FileFormat, FileOptions
from posefit.geometry.pose import Pose
from posefit.inference.findings import Verdict

CAMERA_NAME = "camera"
"""What results call a camera that the user did not name."""


@documented
@dataclass(frozen=True)
class Rig:
    """Named cameras, and where each sits relative to the first. One camera is a rig of one.

    Args:
        names: A name for each camera.
        cameras: Each one's `Camera`.
        poses: Each one's `cam_from_rig`: the identity for the first, and None where it is unknown.
        in_metres: Whether the poses' unit is known to be that.
        std: Camera's name → parameter → standard deviation. Like the next three, it does not count in comparisons.
        rms_px: The reprojection error of the fit that gave these cameras.
        notes: What the rig's file held beyond this, or left in doubt.
        verdict: That of the fit, where it is known.
        rig_from_world: The first camera's pose in a world, where the rig stands still in one.
    """

    names: tuple[str, ...]
    cameras: tuple[Camera, ...]
    poses: tuple[Pose | None, ...]
    in_metres: bool = False
    std: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict, compare=False)
    rms_px: float | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)
    verdict: Verdict | None = field(default=None, compare=False)
    rig_from_world: Pose | None = None

    def __post_init__(self) -> None:
        if not 0 < len(set(self.names)) == len(self.names) == len(self.cameras) == len(self.poses):
            raise InputError("rig", "needs cameras, each with a name of its own and a pose or None.")
        if self.poses[0] != Pose():
            raise InputError("rig", "the first camera's pose is not the identity. Use Rig.from_poses.")

    @classmethod
    def of_one(cls, camera: Camera, name: str = CAMERA_NAME) -> Self:
        return cls((name,), (camera,), (Pose(),))

    @classmethod
    def from_poses(
        cls,
        names: Sequence[str],
        cameras: Sequence[Camera],
        cam_from_any: Sequence[Pose | None],
        in_metres: bool = False,
    ) -> Self:
        """From poses in any one frame, which are re-expressed in the first camera's.

        Args:
            names, cameras, in_metres: As for `Rig`.
            cam_from_any: Each camera's pose in that frame, or None.
        """
        first, *others = cam_from_any
        if first != Pose():
            others = [pose @ first.inverse() if first and pose else None for pose in others]
        return cls(tuple(names), tuple(cameras), (Pose(), *others), in_metres)

    @classmethod
    def from_world_poses(
        cls,
        names: Sequence[str],
        cameras: Sequence[Camera],
        cam_from_world: Sequence[Pose | None],
        in_metres: bool = False,
    ) -> Self:
        """Like `from_poses`, but the poses' frame is kept as the world, unless it is the first camera's."""
        rig, first = cls.from_poses(names, cameras, cam_from_world, in_metres), cam_from_world[0]
        return rig if first == Pose() else replace(rig, rig_from_world=first)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Rig":
        """From the camera file at `path`, or a folder of them, in any supported format."""
        from posefit.formats.camera_files import read_cameras

        return read_cameras(path)

    def save(
        self, path: str | os.PathLike[str], format: FileFormat = "posefit", **options: Unpack[FileOptions]
    ) -> list[str]:
        """Write a camera file at `path`. Gives notes on what the format could not hold as it is."""
        from posefit.formats.camera_files import write_cameras

        check_keywords(options, FileOptions)
        return write_cameras(self, path, format, **options)

    @property
    def has_lengths(self) -> bool:
        """Whether any camera is placed relative to the first."""
        return any(pose is not None for pose in self.poses[1:])

    def camera(self, name: str) -> Camera:
        """The camera of this `name`."""
        if name not in self.names:
            raise InputError(name, f"is not a camera of this rig. {suggestion(name, self.names)}")
        return self.cameras[self.names.index(name)]

    def sized(self, sizes: Sequence[Sequence[int]]) -> Self:
        """With a width and height for each camera that has none."""
        pairs = zip(self.cameras, sizes, strict=True)
        cameras = (camera if camera.size else camera.with_size(size) for camera, size in pairs)
        return replace(self, cameras=tuple(cameras))

    def scaled_to_metres(self, metres_per_unit: float) -> Self:
        """A copy whose lengths are times `metres_per_unit`. The poses' standard deviations are left out."""
        scale = positive_number("metres_per_unit", metres_per_unit)
        world, *poses = (
            pose and Pose(*pose.seven[:4], *scale * pose.translation)
            for pose in (self.rig_from_world, *self.poses)
        )
        std = {
            name: {term: value for term, value in values.items() if term in self.camera(name).names}
            for name, values in self.std.items()
        }
        return replace(self, poses=tuple(poses), rig_from_world=world, in_metres=True, std=std)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


def size_of(camera: Camera) -> tuple[int, int]:
    if camera.size is None:
        problem = "the image's size is unknown, and is needed here. Give it, as with --size 1280x720."
        raise InputError("size", problem)
    return camera.size
