"""The entries that every result has, for type checkers. `docs/result.md` explains each key."""

from typing import TYPE_CHECKING

from posefit.geometry.intrinsics import Intrinsics
from posefit.geometry.lenses.models import LensModel
from posefit.geometry.pose import Pose
from posefit.inference.findings import Verdict
from posefit.record import Entry, Number


class Seven(Entry):
    qw: Number
    qx: Number
    qy: Number
    qz: Number
    tx: Number
    ty: Number
    tz: Number


class Transform(Seven):
    if TYPE_CHECKING:

        @property
        def pose(self) -> Pose: ...


class Coordinates(Entry):
    x: Number
    y: Number
    z: Number


class Angles(Entry):
    heading: Number
    pitch: Number
    roll: Number


class PoseStd(Seven, Coordinates, Angles): ...


class Placed(Transform, Angles):
    position: list[float]
    lat: float
    lon: float
    height: float


class LensEntry(Entry, Intrinsics): ...


class CameraStd(Seven, Coordinates, Intrinsics): ...


class SplineEntry(Entry):
    order: int
    field_of_view: float
    knots: list[list[list[float]]]


class CameraEntry(Entry, Intrinsics):
    name: str
    model: LensModel
    size: list[int] | None
    spline: SplineEntry
    std: CameraStd
    pose: Transform
    position: list[float]
    world: Placed
    rms_px: Number
    views: int


class CameraIteration(Entry):
    lens: LensEntry
    pose: Transform


class IterationEntry(Transform):
    cost: Number
    rms_px: Number
    rank: int
    dropped: list[str]
    damping: float
    lens: LensEntry
    stage: str
    step: int
    cameras: list[CameraIteration]


class AlternativeEntry(Placed):
    rms_px: Number
    lens: LensEntry


class RobotPlace(Coordinates):
    roll: Number
    pitch: Number
    yaw: Number


class RobotEntry(Transform, RobotPlace):
    std: RobotPlace
    frame: str


class FrameEntry(Placed):
    frame: str
    verdict: Verdict
    stop_reason: str
    rms_px: Number
    sigma_px: Number
    std: PoseStd
    alternatives: list[AlternativeEntry]
    iterations: list[IterationEntry]
    robot: RobotEntry


class PointEntry(Coordinates):
    point: str
    std: Coordinates


class StartEntry(Entry):
    source: str
    rms_px: Number
    chosen: bool
    frame: str
    iterations: list[IterationEntry]


class PhotoEntry(Entry):
    frame: str
    camera: str


class OutlierEntry(PhotoEntry):
    point: str


class SkippedEntry(Entry):
    input: str
    reason: str


class OriginEntry(Entry):
    lat: float
    lon: float
