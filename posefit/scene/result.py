"""`Result`: what a fit gives back. `docs/result.md` describes each key."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from posefit.engine.arrays import Mask
from posefit.engine.record import Record
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS
from posefit.geometry.pose import SEVEN, Pose
from posefit.scene.scene import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


class Result:
    """The content of result.json, with the scene that it came from. Each key is an attribute."""

    def __init__(self, scene: Scene, known: Record, whole: Callable[[], Record] | None = None) -> None:
        """`whole` makes the document on first use, where `known` is only its quickest part."""
        self.scene, self._known, self._whole = scene, known, whole

    @cached_property
    def document(self) -> Record:
        """Strict JSON, every object in it a `Record`. `poses` is in the order of `scene.frames`."""
        return self._whole() if self._whole else self._known

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.scene, self.document)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self.document))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "document":
            raise AttributeError(name)
        return self._known[name] if name in self._known else getattr(self.document, name)

    @cached_property
    def camera(self) -> Camera:
        """The camera, as fitted."""
        entry = self.cameras[0]
        return Camera(entry.model, entry.size, **{name: entry[name] for name in MODELS[entry.model].slots})

    @property
    def pose(self) -> Pose:
        """The first frame's pose."""
        return pose_of(self.document.poses[0])

    def camera_at(self, entry: Mapping[str, Any]) -> Camera:
        """The camera at an entry of `iterations` or `alternatives`."""
        return self.camera.replace(**entry["lens"]) if "lens" in entry else self.camera

    def inliers(self, frame_idx: int = 0) -> Mask:
        """Which of a frame's observations the fit used."""
        frame = self.scene.frames[frame_idx]
        return ~np.isin(frame.point_idx, self._outlier_rows.get(frame.name, []))

    @cached_property
    def _outlier_rows(self) -> dict[str, list[int]]:
        row_of = {name: row for row, name in enumerate(self.scene.point_names)}
        rows: dict[str, list[int]] = {}
        for outlier in self.document.outliers:
            rows.setdefault(outlier.frame, []).append(row_of[outlier.point])
        return rows

    def plot(self, frame: str | int | None = None) -> "Figure":
        """The answer over the photo, with its verdict and parameters. `frame` defaults to the worst."""
        from posefit.viewer.dashboard import plot

        return plot(self, frame)

    def _repr_html_(self) -> str:
        from posefit.viewer.notebook import summary_html

        return summary_html(self)

    def __repr__(self) -> str:
        return f"Result(verdict={self.verdict!r}, rms_px={self.rms_px}, frames={len(self.scene.frames)})"


def pose_of(entry: Mapping[str, Any]) -> Pose:
    """The pose in an entry of `poses`, `iterations` or `alternatives`."""
    return Pose(*(entry[name] for name in SEVEN))
