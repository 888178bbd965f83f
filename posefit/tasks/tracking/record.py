"""A whole track's result, gathered in bounded memory: totals, and a sample of frames for the report."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from posefit.detection.scenes import with_backdrops
from posefit.detection.stream import View
from posefit.formats.long_result import LongResult
from posefit.geometry.pose import Pose
from posefit.inference.findings import VERDICTS
from posefit.pnp.estimate import PoseEstimate
from posefit.pnp.fit import PoseFit
from posefit.record import Record, strict
from posefit.runtime.thinning import Thinned
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene, SceneCamera
from posefit.scene.writer import result_of
from posefit.tasks.rig.pose import estimate_of
from posefit.tasks.tracking.rig_tracker import RigFit, RigSighting
from posefit.tasks.tracking.tracker import Sighting, Tracker

_PART = 64  # frames whose results are made at once
_WORST, _SPREAD, _PLOTTED = 8, 8, 1000
_FROM_THE_MOUNT = (
    " On the floor, z, pitch and roll come from --mount, whose pitch has the other sign. Check that."
)
_MOST_GAPS_NAMED = 6
_OF_LAST_GOOD = ("frame", "position", "heading", "pitch", "roll", "std")


class _Seen(NamedTuple):
    views: list[View]  # of the cameras that saw the target
    photos: tuple[Frame, ...]  # likewise
    fit: PoseFit | RigFit


class TrackRecord:
    def __init__(self, tracker: Tracker, scratch: Path) -> None:
        board = self._board = tracker.board
        self._scene = Scene(
            (SceneCamera(tracker.camera),), board.names, np.array(board.points), (), edges=board.edges
        )
        self._scene = replace(tracker.rig.scene if tracker.rig else self._scene, in_metres=board.has_unit)
        self._path, self._has_mount = Thinned[list[float]](_PLOTTED), bool(tracker.mount)
        self._robot: Record | None = None  # its last good pose
        self._last_good: Record | None = None  # the camera's
        self._largest_std: float | None = None  # of the good frames' positions
        self._file, self._scratch = LongResult(scratch), scratch
        self.frames, self.verdicts = 0, Counter[str]()
        self._part: list[_Seen] = []
        self._worst: list[tuple[int, float, int, _Seen]] = []
        self._spread, self._plotted = Thinned[tuple[int, _Seen]](_SPREAD), Thinned[list[float]](_PLOTTED)
        self._gap: tuple[str, str, str] | None = None  # its first and last frame, and its reason
        self._gaps: list[str] = []
        self._gap_count, self._largest_turn, self._first = 0, 0.0, ""
        self._last: Pose | None = None
        self._totals: dict[str, Any] = {"verdict": VERDICTS[-1], "iterations": []}
        self._is_on_floor = bool(tracker.mount and tracker.mount.on_floor)
        self._warnings: dict[str, str] = {}  # the first of each code
        self._warned = Counter[str]()
        self._inliers, self._was_lost = 0, False
        self._counts = Counter[str]()
        self._unread = Counter[str]()  # a video's frames that have no picture, by the reason

    def add(self, views: Sequence[View | None], name: str, sighting: Sighting | RigSighting | None) -> None:
        """`views` has each camera's, or None where its video has ended."""
        self.frames += 1
        if sighting is None:
            view = next(filter(None, views))
            reason = view.problem or "too few of the target's points were found"
            if view.time is not None and view.size is None:
                self._unread[reason] += 1
            if self._gap and self._gap[2] != reason:
                self._close_gap()
            self._gap, self._last = (self._gap[0] if self._gap else name, name, reason), None
            self._plotted.add([self.frames - 1, *[math.nan] * 6])
            self._path.add([math.nan] * 5)
            return
        self._was_lost |= bool(self._gap and self._first)
        self._close_gap()
        fit, pose = sighting.fit, sighting.fit.pose
        photos = _photos_of(sighting, name)
        seen = _Seen(list(filter(None, (views[photo.camera_idx] for photo in photos))), photos, fit)
        is_good = int(fit.verdict == "good")
        self._path.add([*_from_above(fit), is_good])
        if fit.robot and fit.verdict == "good":
            self._robot = Record(fit.robot, frame=name)
        turn = pose.angle_to(self._last) if self._last else math.nan
        self._largest_turn, self._last, self._first = max(self._largest_turn, turn), pose, self._first or name
        self.verdicts[fit.verdict] += 1
        self._plotted.add([self.frames - 1, *pose.place[:3], turn, fit.rms_px, is_good])
        self._spread.add((self.frames, seen))
        heapq.heappush(self._worst, (-VERDICTS.index(fit.verdict), fit.rms_px, self.frames, seen))
        if len(self._worst) > _WORST:
            heapq.heappop(self._worst)
        self._part.append(seen)
        if len(self._part) > _PART + 1:  # two stay behind, since a lone frame's result names things otherwise
            self._take(self._part[:_PART])
            del self._part[:_PART]

    def _close_gap(self) -> None:
        if self._gap:
            first, last, reason = self._gap
            span = first if first == last else f"{first} to {last}"
            self._file.extend(
                "skipped", [{"input": f"frame{'s' * (first != last)} {span}", "reason": reason}]
            )
            self._gaps += [span] if len(self._gaps) < _MOST_GAPS_NAMED else []
            self._gap, self._gap_count = None, self._gap_count + 1

    def _result_of(self, seen: list[_Seen]) -> Result:
        scene = replace(self._scene, frames=tuple(photo for each in seen for photo in each.photos))
        found = {
            photos[0].name: fit.found._replace(photos=photos)
            for _, photos, fit in seen
            if isinstance(fit, RigFit)
        }
        fits = [each.fit for each in seen if isinstance(each.fit, PoseFit)]
        result = result_of(estimate_of(scene, found) if found else PoseEstimate(scene, fits))
        for entry, each in zip(result.poses if self._has_mount else (), seen, strict=False):
            entry["robot"] = strict(each.fit.robot)
        return result

    def _take(self, seen: list[_Seen]) -> Result:
        part, totals = self._result_of(seen), self._totals
        self._file.add(part)
        for entry in (entry for entry in part.poses if entry.verdict == "good"):
            self._last_good = Record({key: entry[key] for key in _OF_LAST_GOOD})
            if None not in (std := [entry.std[axis] for axis in "xyz"]):
                self._largest_std = max(self._largest_std or 0.0, math.hypot(*std))
        if VERDICTS.index(part.verdict) < VERDICTS.index(totals["verdict"]) or "stop_reason" not in totals:
            totals |= {"verdict": part.verdict, "stop_reason": part.stop_reason}
        for each in seen:
            for code, message in {warning.code: warning.message for warning in each.fit.warnings}.items():
                self._warnings.setdefault(code, f"Frame {each.photos[0].name}: {message}")
                self._warned[code] += 1
        count, so_far = sum(each.fit.inlier_count for each in seen), totals["iterations"]
        totals["iterations"] = [
            _pooled(old or (so_far[-1] if so_far else None), self._inliers, new or part.iterations[-1], count)
            for old, new in zip_longest(so_far, part.iterations)
        ]
        totals["cost"] = totals.get("cost", 0.0) + part.cost
        totals["rms_px"] = totals["iterations"][-1]["rms_px"]
        self._inliers += count
        self._counts.update(
            observation=sum(len(photo.pixels) for each in seen for photo in each.photos),
            outlier=len(part.outliers),
        )
        return part

    def finish(self, path: Path, input_warnings: Iterable[tuple[str, str]] = ()) -> Record:
        """Write result.json, and give its keys that speak of the whole track. Some frame must have had a pose."""
        self._close_gap()
        part, warnings = self._take(self._part), []
        for code in sorted(self._warnings, key=lambda code: (*VERDICTS, code).index(code)):
            more = f" Likewise in {self._warned[code] - 1:,} more." if self._warned[code] > 1 else ""
            more += _FROM_THE_MOUNT * (code == "frozen_wrong" and self._is_on_floor)
            warnings.append({"code": code, "message": self._warnings[code] + more})
        warnings += [{"code": code, "message": message} for code, message in input_warnings]
        if self._board.has_ambiguous_orientation:
            message = f"The board is symmetric: the first pose, in frame {self._first}, picked the end"
            after_gap = ", taking the nearer one after a gap" if self._was_lost else ""
            warnings.append(
                {"code": "symmetric_board", "message": f"{message}, and the rest keep it{after_gap}."}
            )
        if self._unread:
            causes = "; ".join(f"{count:,} because {reason}" for reason, count in self._unread.items())
            message = (
                f"Frames are missing: {causes}. The rest keep their numbers and times. Copy the video again."
            )
            warnings.append({"code": "missing_frames", "message": message})
        track = {
            "frames": self.frames,
            "verdicts": dict(self.verdicts.most_common()),
            "missing": self._unread.total(),
            "gaps": self._gap_count,
            "first_gaps": self._gaps,
            "largest_turn": self._largest_turn,
            "last_good": self._last_good,
            "largest_position_std": self._largest_std,
            "observations": self._counts["observation"],
            "outliers": self._counts["outlier"],
        }
        track |= {"robot": self._robot} if self._has_mount else {}
        track["plotted"] = self._plotted.items
        track |= {"path": self._path.items} if self._board.kind == "tags" else {}
        whole: Record = strict(self._totals | {"warnings": warnings, "track": track})
        whole["exact"] = [*part.exact, *["the mount"] * self._has_mount]
        self._file.write(path, part, whole)
        return whole

    def sample(self, whole: Record, with_photos: bool = True) -> Result:
        """The worst frames and some from all along, with their photos, under the verdict of the `whole`."""
        by_number = dict(self._spread.items) | {number: seen for *_, number, seen in self._worst}
        seen = [by_number[number] for number in sorted(by_number)]
        photos = [photo for each in seen for photo in each.photos]
        views = [view for each in seen for view in each.views]
        shown = iter(with_backdrops(photos, views, self._scratch) if with_photos else photos)
        result = self._result_of(
            [each._replace(photos=tuple(islice(shown, len(each.photos)))) for each in seen]
        )
        if isinstance(seen[0].fit, RigFit):  # the sample's frames refer to the iterations of its own fit
            whole = Record(whole, iterations=result.iterations)
        return Result(result.scene, Record(result.document | whole))


def _photos_of(sighting: Sighting | RigSighting, name: str) -> tuple[Frame, ...]:
    if isinstance(sighting, RigSighting):
        return tuple(replace(photo, name=name) for photo in sighting.fit.found.photos)
    return (Frame(name, sighting.detection.ids, sighting.detection.pixels),)


def _from_above(fit: PoseFit | RigFit) -> list[float]:
    """x and y of the robot, or else of the camera, and of the direction in which it faces."""
    if robot := fit.robot:
        return [robot.x, robot.y, math.cos(math.radians(robot.yaw)), math.sin(math.radians(robot.yaw))]
    return [*fit.pose.place[:2], *fit.pose.rotation_matrix[2, :2].tolist()]


def _pooled(old: Record | None, old_count: int, new: Record, count: int) -> Record:
    """One entry of `iterations` over the frames of both."""
    old = old or Record(cost=0.0, rms_px=0.0, rank=0, dropped=[])
    squares = old_count * (old.rms_px or 0.0) ** 2 + count * (new.rms_px or 0.0) ** 2
    return Record(
        cost=(old.cost or 0.0) + (new.cost or 0.0),
        rms_px=math.sqrt(squares / (old_count + count)),
        rank=old.rank + new.rank,
        dropped=[*old.dropped, *new.dropped][:100],
        **({"cameras": new.cameras} if "cameras" in new else {}),  # a rig's frames refer to these
    )
