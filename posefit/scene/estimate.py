"""`Estimate`: what any job found, before it is written as a `Result`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.inference.findings import Finding, Verdict
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.entries import LensEntry
from posefit.scene.scene import Scene


class Alternative(Pose):
    """A second solution, with its `rms_px` and, where lens terms were fitted, their values in `lens`."""

    __slots__ = ("lens", "rms_px")
    rms_px: float
    lens: LensEntry

    @property
    def pose(self) -> Pose:
        return self


class FrameEstimate(NamedTuple):
    name: str
    pose: Pose
    verdict: Verdict
    stop_reason: str
    rms_px: float
    sigma_px: float
    std: Iterable[float]  # of `POSE_NAMES`
    iterations: list[Any]
    alternatives: Sequence[Alternative] = ()


class CameraEstimate(NamedTuple):
    camera: Camera
    std: Mapping[str, float]  # of what was fitted; "f" stands for fx and fy
    extrinsics: Pose | None = None  # cam_from_rig
    details: Mapping[str, Any] = {}  # further keys of its entry


class PointEstimates(NamedTuple):
    point_idx: Ints  # (n,), into the given scene's points
    coordinates: Floats  # (n, 3)
    std: Floats | None = None  # (n, 3)


class Estimate(ABC):
    """The writer calls each method when its key is first read, since some keys have a million entries."""

    given: Scene
    verdict: Verdict
    stop_reason: str
    rms_px: float
    cost: float

    def fitted_scene(self) -> Scene:
        """The given scene, without what was skipped."""
        return self.given

    def skipped(self) -> Iterable[tuple[str, str]]:
        """Each input that was not used at all, and the reason."""
        return self.given.skipped

    def sections(self) -> Mapping[str, Callable[[], Any]]:
        """The keys that this job adds to the result."""
        return {}

    @abstractmethod
    def findings(self) -> Iterable[Finding]: ...

    @abstractmethod
    def frames(self) -> Iterable[FrameEstimate]: ...

    @abstractmethod
    def cameras(self) -> Iterable[CameraEstimate]: ...

    @abstractmethod
    def points(self) -> PointEstimates:
        """Those that were fitted."""

    @abstractmethod
    def outliers(self) -> Iterable[tuple[int, int]]:
        """Each rejected observation's photo and point, as indices into the given scene."""

    @abstractmethod
    def iterations(self) -> list[Any]: ...

    @abstractmethod
    def starts(self) -> list[Any]: ...

    @abstractmethod
    def frozen(self) -> list[str]: ...

    @abstractmethod
    def exact(self) -> list[str]:
        """What the fit took as exact, as phrases."""

    def undetermined(self) -> list[str]:
        return list(dict.fromkeys(name for finding in self.findings() for name in finding.parameters))
