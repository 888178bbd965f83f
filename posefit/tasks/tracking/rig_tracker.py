"""Tracking with a known rig as the camera. Each frame is fitted and judged on its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from posefit.detection.detection import Detection
from posefit.detection.following import Follower
from posefit.detection.markers import with_lens_bows
from posefit.detection.order import nearest_ordering
from posefit.errors import InputError
from posefit.geometry.pose import POSE_NAMES, Pose
from posefit.geometry.rig import Rig
from posefit.inference.findings import WarningEntry, warning_entries
from posefit.runtime.arrays import Floats
from posefit.scene.boards import Board
from posefit.scene.circles import centroid_offsets
from posefit.scene.entries import RobotEntry
from posefit.scene.names import is_lens_name
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene, SceneCamera
from posefit.scene.writer import result_of
from posefit.tasks.rig.frame_pose import FoundPose
from posefit.tasks.rig.pose import estimate_of, find_poses
from posefit.tasks.tracking.frames import detection_in

_NAME = "0"


class RigFit:
    """A rig's pose, which is its first camera's, with what a `PoseFit` says of its verdict and uncertainty."""

    robot: RobotEntry | None = None

    def __init__(self, scene: Scene, found: FoundPose) -> None:
        self.found, self._estimate = found, estimate_of(scene, {_NAME: found})
        (frame,) = self._estimate.frames()
        self.pose, self.verdict, self.rms_px = frame.pose, frame.verdict, frame.rms_px
        self.alternatives, self.inlier_count = frame.alternatives, int(found.kept.sum())
        self.std = dict(zip(POSE_NAMES, frame.std, strict=True))

    @cached_property
    def warnings(self) -> list[WarningEntry]:
        return warning_entries(self._estimate.findings())

    def covariance_of(self, *names: str) -> Floats:
        tangents, covariance = self._estimate.fit.now.tangents, self._estimate.covariance
        assert covariance.frames is not None
        along = tangents.jacobians[0, [POSE_NAMES.index(name) for name in names]] @ tangents.bases[0].T
        matrix = covariance.noise**2 * along @ covariance.frames[0] @ along.T
        np.fill_diagonal(matrix, [self.std[name] ** 2 for name in names])
        return np.asarray(matrix)

    def to_result(self) -> Result:
        return result_of(self._estimate)

    def __repr__(self) -> str:
        return f"RigFit(verdict={self.verdict!r}, rms_px={self.rms_px:.4g}, pose={self.pose})"


@dataclass(frozen=True, eq=False)
class RigSighting:
    detections: Sequence[Detection | None]  # each camera's
    fit: RigFit


class RigTracker:
    def __init__(self, rig: Rig, board: Board, start: Pose | Mapping[str, float], **settings: Any) -> None:
        """`settings` are fields of its `scene`."""
        if unplaced := [name for name, pose in zip(rig.names, rig.poses, strict=True) if not pose]:
            fix = "Calibrate the rig, or track one camera of it."
            raise InputError("camera", f"does not say where {unplaced[0]} is in the rig. {fix}")
        if rig.in_metres and not board.has_unit:
            raise InputError(
                "board", "has no size, and the rig is in metres. Add one, as in chessboard:9x6:25mm."
            )
        if lens_names := [name for name in settings["priors"] if is_lens_name(name)]:
            raise InputError("priors", f"{lens_names[0]} is of a lens, and a rig's are held. Leave it out.")
        cameras = tuple(map(SceneCamera, rig.cameras, rig.names, rig.poses))
        self.scene = Scene(cameras, board.names, np.array(board.points), (), edges=board.edges, **settings)
        self._rig = rig
        self._board = board
        self._start = start.to_dict() if isinstance(start, Pose) else start
        self._followers = [Follower(board, True, partial(self.projected, k)) for k in range(len(cameras))]
        self._last: Pose | None = None  # the latest good one
        self._is_fresh = False  # whether that is the last frame's

    def projected(self, camera: int) -> Floats | None:
        """All the board's points in the last frame, if its pose was good."""
        return self._pixels(camera, self._last) if self._last and self._is_fresh else None

    def _pose_of(self, camera: int, rig_from_world: Pose) -> Pose:
        return (self._rig.poses[camera] or Pose()) @ rig_from_world

    def _pixels(self, camera: int, rig_from_world: Pose) -> Floats:
        return self._rig.cameras[camera].project(
            self._pose_of(camera, rig_from_world).apply(self.scene.points)
        )

    def sighting(self, frames: Any) -> RigSighting | None:
        seen = [self._detected(camera, each) for camera, each in enumerate(self._by_camera(frames))]
        found = self._found(seen)
        if found and any(each and each.radius for each in seen):
            found = self._found([each and self._centred(k, each, found.pose) for k, each in enumerate(seen)])
        fit = RigFit(self.scene, found) if found else None
        self._is_fresh = bool(fit and fit.verdict == "good")
        self._last = fit.pose if fit and self._is_fresh else self._last
        return RigSighting(seen, fit) if fit else None

    def _by_camera(self, frames: Any) -> Sequence[Any]:
        names = self._rig.names
        if frames is None or (isinstance(frames, Mapping) and frames.keys() <= set(names)):
            return [(frames or {}).get(name) for name in names]
        if not isinstance(frames, list | tuple) or len(frames) != len(names):
            fix = f"Give a list, or a mapping from their names: {', '.join(names)}."
            raise InputError("frame", f"is not an image for each of the rig's cameras. {fix}")
        return frames

    def _detected(self, camera: int, frame: Any) -> Detection | None:
        lens = self._rig.cameras[camera]
        if not (seen := detection_in(frame, lens, self._followers[camera])):
            return None
        if self._last and self._board.has_ambiguous_orientation:
            pixels = self._pixels(camera, self._last)
            seen = nearest_ordering(self._board, seen, pixels) if np.isfinite(pixels).all() else seen
        return with_lens_bows(seen, self._board, lens)

    def _centred(self, camera: int, seen: Detection, pose: Pose) -> Detection:
        offsets = centroid_offsets(
            seen.points, seen.radius, self._rig.cameras[camera], self._pose_of(camera, pose)
        )
        return replace(seen, pixels=seen.pixels - offsets)

    def _found(self, detections: Iterable[Detection | None]) -> FoundPose | None:
        photos = tuple(
            Frame(_NAME, seen.ids, seen.pixels, start=self._start, camera_idx=camera)
            for camera, seen in enumerate(detections)
            if seen
        )
        return find_poses(replace(self.scene, frames=photos))[0].get(_NAME)
