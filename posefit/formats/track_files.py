"""A track as track.csv, with a row for every frame, and as a TUM trajectory. See `docs/reference/tracking.md`."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TextIO

from posefit.formats.table import csv_line
from posefit.geometry.pose import PLACE, SEVEN, Pose
from posefit.inference.findings import Verdict
from posefit.scene.entries import RobotEntry

GAP = "gap"
_NAMES = SEVEN + PLACE
_COLUMNS = ["frame", "time", "verdict", *_NAMES, *(f"std_{name}" for name in _NAMES), "rms_px", "points"]


class Fit(Protocol):
    """Of a camera or of a rig."""

    verdict: Verdict
    robot: RobotEntry | None

    @property
    def pose(self) -> Pose: ...

    @property
    def std(self) -> Mapping[str, float]: ...

    @property
    def rms_px(self) -> float: ...

    @property
    def inlier_count(self) -> int: ...


class TrackWriter:
    def __init__(self, table: TextIO, trajectory: TextIO, robot_names: Sequence[str] = ()) -> None:
        self._table, self._trajectory, self._robot_names = table, trajectory, robot_names
        self._columns = _COLUMNS + [f"{kind}robot_{name}" for kind in ("", "std_") for name in robot_names]
        table.write(csv_line(self._columns))
        trajectory.write(
            "# timestamp tx ty tz qx qy qz qw: the camera in the target's frame, for good frames\n"
        )

    def add(self, name: str, time: float, fit: Fit | None) -> None:
        if fit is None:
            self._table.write(csv_line([name, time, GAP, *[""] * (len(self._columns) - 3)]))
            return
        pose, std = fit.pose, [fit.std[name] for name in _NAMES]
        row = [name, time, fit.verdict, *pose.seven, *pose.place, *std, fit.rms_px, fit.inlier_count]
        if fit.robot:
            row += [values[name] for values in (fit.robot, fit.robot.std) for name in self._robot_names]
        self._table.write(csv_line(row))
        if fit.verdict == "good":  # the format has no place for a doubt
            qw, *rest = pose.inverse().seven
            self._trajectory.write(
                f"{time:.6f} {' '.join(f'{value:.10g}' for value in (*rest[3:], *rest[:3], qw))}\n"
            )


def read_track(path: Path) -> Iterator[tuple[str, Pose | None]]:
    """Each frame's verdict and pose, from a table that `TrackWriter` wrote."""
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            yield (
                row["verdict"],
                None if row["verdict"] == GAP else Pose(*(float(row[name]) for name in SEVEN)),
            )
