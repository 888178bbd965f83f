"""What each job adds to a result, for type checkers. The job's page in `docs/` explains each key."""

from typing import Literal

from posefit.geometry.lenses.models import LensModel
from posefit.inference.findings import Verdict
from posefit.record import Entry, Number
from posefit.scene.entries import Angles, PhotoEntry, PoseStd, RobotEntry, Seven, Transform
from posefit.scene.robot import Setup


class ModelEntry(Entry):
    model: LensModel
    rms_px: Number
    held_out_rms_px: Number
    folds: bool
    why_not: str | None


class PupilEntry(Entry):
    travel: float
    working_distance: Number
    board_distance: float
    correction_rms_px: float


class CalibratedCamera(Entry):
    name: str
    models: list[ModelEntry]
    box: list[list[float]]
    coverage: float
    least_covered: str
    uncertainty_px: list[list[Number]]
    counts: list[list[int]]
    mean_residual_px: list[list[list[Number]]]
    pattern_rms_px: Number
    entrance_pupil: PupilEntry | None


class Baseline(Entry):
    cameras: list[str]
    length: float
    std: Number
    angle: float
    frames: int
    epipolar_rms_px: Number


class MeasuredBoard(Entry):
    size: float
    measured_size: float
    scatter: float
    rms_error: float
    frames: int


class RigSection(Entry):
    in_metres: bool
    baselines: list[Baseline]
    epipolar_rms_px: Number
    board: MeasuredBoard | None
    turned: list[PhotoEntry]
    out_of_step: list[PhotoEntry]


class CalibrationSection(Entry):
    held_out_rms_px: Number
    board_shape: Literal["flat", "warp", "free"]
    board_deviation: float
    cameras: list[CalibratedCamera]
    rig: RigSection


class ChangeEntry(Entry):
    change_px: Number
    std_px: Number
    least_px: Number
    most_px: Number
    ruled_out_px: Number


class CheckedCamera(Entry):
    name: str
    tolerance_px: float
    lens: ChangeEntry
    focal_change: float
    principal_point_px: float
    in_rig: ChangeEntry
    roll: ChangeEntry
    rotation: float
    baseline_change: Number


class CheckSection(Entry):
    cameras: list[CheckedCamera]


class HandEyeStd(Seven):
    rx: Number
    ry: Number
    rz: Number


class HandEyeTransform(Transform):
    std: HandEyeStd


class HandEyeSolution(Entry):
    setup: Setup
    flange_from_cam: HandEyeTransform
    base_from_target: HandEyeTransform
    base_from_cam: HandEyeTransform
    flange_from_target: HandEyeTransform
    robot_format: str
    pose_offset: int


class HandEyeAlternative(HandEyeSolution):
    rms_px: Number


class Station(Entry):
    frame: str
    median_px: Number
    rejected: bool


class HandEyeSection(HandEyeSolution):
    in_metres: bool
    board_scale: float
    board_scale_std: Number
    held_out_rms_px: Number
    stations: list[Station]
    alternatives: list[HandEyeAlternative]


class DistanceEntry(Entry):
    a: str
    b: str
    distance: float
    sigma: Number
    role: Literal["used", "rejected", "unused"]
    error: Number


class MarkerTransform(Transform):
    std: Seven


class MarkerEntry(Entry):
    id: int
    world_from_marker: MarkerTransform
    views: int
    rms_px: Number
    position_std: Number
    rotation_std: Number
    shift: Number
    offset: list[Number]
    rotation: Number
    moved: bool


class FieldSize(Entry):
    length: float
    width: float


class MapSection(Entry):
    markers: list[MarkerEntry]
    origin: int | None
    dictionary: str
    marker_size: float
    marker_size_std: Number
    stated_marker_size: float
    unplaced: list[int]
    distances: list[DistanceEntry]
    field: FieldSize


class LastGoodPose(Angles):
    frame: str
    position: list[float]
    std: PoseStd


class TrackSection(Entry):
    frames: int
    verdicts: dict[Verdict, int]
    missing: int
    gaps: int
    first_gaps: list[str]
    largest_turn: float
    observations: int
    outliers: int
    last_good: LastGoodPose | None
    largest_position_std: Number
    plotted: list[list[Number]]
    path: list[list[Number]]  # only on a map
    robot: RobotEntry | None


class SurveyPoint(Entry):
    point: str
    role: Literal["control", "check", "set_aside", "unused"]
    marks: int
    error: list[Number]
    std: list[Number]


class SurveyPosition(Entry):
    frame: str
    used: bool
    error: list[Number]


class SurveySection(Entry):
    crs: str | None
    horizontal_unit: str
    vertical_unit: str
    mark_sigma_px: Number
    control_sigma: Number
    points: list[SurveyPoint]
    check_rms: list[Number] | None
    positions: list[SurveyPosition]
    position_rms: list[Number] | None


class Alignment(Transform):
    scale: float


class BundleSection(Entry):
    observations: int
    sigma_px: Number
    eliminated: Literal["points", "frames"]
    fits_cameras: bool
    gauge: int
    alignment: Alignment | None
    survey: SurveySection | None
    distances: list[DistanceEntry]


class ReconstructionSection(Entry):
    photos: int
    registered: int
    points: int
    mean_track_length: float
    fitted_intrinsics: list[list[str]]


class LocatedPhoto(Entry):
    frame: str
    matches: int
    inliers: int


class LocationSection(Entry):
    photos: list[LocatedPhoto]
    # Only where the model is in a map's coordinates.
    horizontal_unit: str
    vertical_unit: str
