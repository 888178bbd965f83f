"""`Result`: what a fit gives back. `docs/result.md` describes each key."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from posefit.documented import documented
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS
from posefit.geometry.lenses.spline import Spline
from posefit.geometry.pose import SEVEN, Pose
from posefit.geometry.rig import Rig
from posefit.geometry.similarity import Similarity
from posefit.inference.findings import Verdict, WarningEntry
from posefit.record import Number, Record
from posefit.runtime.arrays import Floats, Mask
from posefit.scene import entries, sections
from posefit.scene.scene import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


@documented
class Result:
    """What a fit found: the content of result.json, with the `scene` that it came from.

    Check `verdict` first; unless it is "good", `warnings` say why, and what to do. `rms_px` is the reprojection error.
    `poses` has an entry for each frame, and `cameras` one for each camera, both with their `std`. A job adds its own
    section: `calibration`, `check`, `hand_eye`, `map`, `track`, `bundle`, `reconstruction` or `location`.
    Each key is an attribute, at every level, and `dir` lists them: `result.poses[0].std.tz`.
    """

    format: int
    verdict: Verdict
    stop_reason: str
    rms_px: Number
    cost: Number
    poses: list[entries.FrameEntry]
    cameras: list[entries.CameraEntry]
    points: list[entries.PointEntry]
    iterations: list[entries.IterationEntry]
    starts: list[entries.StartEntry]
    frozen: list[str]
    undetermined: list[str]
    outliers: list[entries.OutlierEntry]
    skipped: list[entries.SkippedEntry]
    warnings: list[WarningEntry]
    exact: list[str]
    # Only some results have these.
    origin: entries.OriginEntry
    world_frame: str
    calibration: sections.CalibrationSection
    check: sections.CheckSection
    hand_eye: sections.HandEyeSection
    map: sections.MapSection
    track: sections.TrackSection
    bundle: sections.BundleSection
    reconstruction: sections.ReconstructionSection
    location: sections.LocationSection

    def __init__(
        self, scene: Scene, known: Record, makers: Mapping[str, Callable[[], Any]] | None = None
    ) -> None:
        """`makers` give the keys that are not `known`, each on its first use."""
        self.scene, self._known, self._makers = scene, known, makers or {}

    @cached_property
    def document(self) -> Record:
        """Strict JSON, every object in it a `Record`. `poses` is in the order of `scene.pose_idx`."""
        if self._makers:
            self._known, self._makers = Record({key: getattr(self, key) for key in self._makers}), {}
        return self._known

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.scene, self.document)

    def to_dict(self) -> dict[str, Any]:
        """A copy of all the keys, as strict JSON."""
        return copy.deepcopy(dict(self.document))

    def _value_of(self, name: str) -> Any:
        if name.startswith("_") or name == "document":
            raise AttributeError(name)
        if name not in self._known and (make := self._makers.get(name)):
            self._known[name] = make()
        return self._known[name] if name in self._known else getattr(self.document, name)

    if not TYPE_CHECKING:  # which would let any name pass
        __getattr__ = _value_of

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *self._known, *self._makers})

    @cached_property
    def camera(self) -> Camera:
        """The first camera, as fitted."""
        return camera_of(self.cameras[0])

    @cached_property
    def rig(self) -> Rig:
        """All the cameras as fitted, each with its `cam_from_rig` where the fit has one."""
        return Rig(
            tuple(entry.name for entry in self.cameras),
            tuple(map(camera_of, self.cameras)),
            (Pose(), *(pose_of(entry.pose) if "pose" in entry else None for entry in self.cameras[1:])),
            in_metres=self.scene.in_metres,
            std={entry.name: entry.std for entry in self.cameras},
            rms_px=self.rms_px,
            rig_from_world=pose_of(self.cameras[0].world) if "world" in self.cameras[0] else None,
            verdict=self.verdict,
        )

    @property
    def pose(self) -> Pose:
        """The first frame's pose."""
        return pose_of(self.poses[0])

    @cached_property
    def cam_from_world(self) -> dict[str, Pose]:
        """Each fitted frame's pose, by its name."""
        return {entry.frame: pose_of(entry) for entry in self.poses}

    @property
    def rvecs(self) -> list[Floats]:
        """The rotation of each entry of `poses`, as `cv2.calibrateCamera` gives them."""
        return [pose.to_opencv()[0] for pose in self.cam_from_world.values()]

    @property
    def tvecs(self) -> list[Floats]:
        """Likewise, their translations."""
        return [pose.to_opencv()[1] for pose in self.cam_from_world.values()]

    def inliers(self, frame_idx: int = 0) -> Mask:
        """Which observations of the photo at `frame_idx` in `scene.frames` the fit used."""
        frame = self.scene.frames[frame_idx]
        photo = frame.name, self.scene.cameras[frame.camera_idx].name
        return ~np.isin(frame.point_idx, self._outlier_rows.get(photo, []))

    @cached_property
    def _outlier_rows(self) -> dict[tuple[str, str], list[int]]:
        row_of = {name: row for row, name in enumerate(self.scene.point_names)}
        rows: dict[tuple[str, str], list[int]] = {}
        for outlier in self.outliers:
            rows.setdefault((outlier.frame, outlier.camera), []).append(row_of[outlier.point])
        return rows

    def plot(self, frame: str | int | None = None) -> "Figure":
        """The answer over the photo, with its verdict and parameters. `frame` defaults to the worst."""
        from posefit.viewer.dashboard import plot

        return plot(self, frame)

    def _repr_html_(self) -> str:
        from posefit.viewer.notebook import summary_html

        return summary_html(self)

    def __repr__(self) -> str:
        return f"Result(verdict={self.verdict!r}, rms_px={self.rms_px}, frames={len(self.scene.pose_idx)})"


def camera_of(entry: Mapping[str, Any]) -> Camera:
    """The camera in an entry of `cameras`."""
    names = MODELS[entry["model"]].slots
    spline = Spline(**entry["spline"]) if "spline" in entry else None
    return Camera(entry["model"], entry["size"], **{name: entry[name] for name in names}).with_spline(spline)


def pose_of(entry: Mapping[str, Any]) -> Pose:
    """The pose in an entry of `poses`, `iterations` or `alternatives`."""
    return Pose(*(entry[name] for name in SEVEN))


def alignment_of(result: Result) -> Similarity:
    """What a bundle's input was moved by before it was fitted."""
    entry = result.bundle.alignment
    return Similarity(entry.scale, pose_of(entry)) if entry else Similarity()


def position_of(entry: Mapping[str, Any]) -> list[float]:
    """An entry's `position`, which in a survey is in the map's coordinates and not the pose's."""
    position = entry.get("position")
    return list(position if position and None not in position else pose_of(entry).place[:3])
