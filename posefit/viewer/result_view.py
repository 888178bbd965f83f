"""`ResultView`: what the viewer shows of a result as a whole."""

from collections import Counter
from functools import cached_property

from posefit.errors import InputError, suggestion
from posefit.runtime.arrays import Floats
from posefit.scene.result import Result
from posefit.viewer.names import ShortNames
from posefit.viewer.paths import shared_folder, without_folders
from posefit.viewer.theme import ROLES, VERDICTS, check_answer, counted, rms_text

_SUBJECTS = {
    "check": "calibration",
    "hand_eye": "hand-eye transform",
    "map": "map",
    "track": "pose",
    "location": "pose",
    "reconstruction": "reconstruction",
    "bundle": "model",
    "calibration": "calibration",
    "pose": "pose",
}
"""What each job fits, by its key in the result. One that adds to another's keys comes before that."""


def job_of(result: Result) -> str:
    return next((job for job in _SUBJECTS if job in result.document), "pose")


def _meaning(result: Result) -> str:
    """Where each frame has its own verdict, it says how many have the worst."""
    job = job_of(result)
    if job == "check":
        return check_answer(result.verdict)
    meaning = VERDICTS[result.verdict].meaning.format(_SUBJECTS[job])
    if job == "track":  # the result may be only a sample of it
        count, total = result.track.verdicts.get(result.verdict, 0), result.track.frames
    else:
        count, total = sum(pose.verdict == result.verdict for pose in result.poses), len(result.poses)
    if _SUBJECTS[job] != "pose" or total == 1 or not count:
        return meaning
    return f"In {count:,} of {total:,} frames, {meaning[0].lower()}{meaning[1:]}"


class ResultView:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.job = job_of(result)
        self.title = result.scene.path.name if result.scene.path else self.job.replace("_", "-")
        self.is_bundle = "bundle" in result.document
        self.is_stepped = not (self.is_bundle or "map" in result.document)  # or frames keep one iteration
        self.is_calibrated_rig = "rig" in result.document.get("calibration", ())
        self.verdict = VERDICTS[result.verdict]._replace(meaning=_meaning(result))
        self.shared_folder = shared_folder([*result.scene.pose_idx, *(each.input for each in result.skipped)])
        self.advice = [without_folders(warning.message, self.shared_folder) for warning in result.warnings]
        self.frozen, self.undetermined = set(result.frozen), set(result.undetermined)

    @cached_property
    def points(self) -> Floats:
        """The scene's points, with the fitted ones at their fitted positions."""
        if self.is_bundle:  # its scene is as fitted, and its `points` may be in a map's coordinates
            return self.result.scene.points
        row_of = {name: row for row, name in enumerate(self.result.scene.point_names)}
        points = self.result.scene.points.copy()
        for fitted in self.result.points:
            points[row_of[fitted.point]] = fitted.x, fitted.y, fitted.z
        return points

    @cached_property
    def roles(self) -> dict[int, str]:
        """The rows of `points` that a survey measured, each with a key of `theme.ROLES`."""
        survey = self.result.bundle.survey if self.is_bundle else None
        role_of = {each.point: each.role for each in survey.points if each.role in ROLES} if survey else {}
        names = self.result.scene.point_names if role_of else ()
        return {row: role_of[name] for row, name in enumerate(names) if name in role_of}

    @cached_property
    def short_names(self) -> ShortNames:
        return ShortNames(without_folders(name, self.shared_folder) for name in self.result.scene.photo_names)

    @cached_property
    def frames_worst_first(self) -> list[int]:
        badness = list(VERDICTS).index
        scene = self.result.scene
        poses = [self.result.poses[scene.pose_idx[frame.name]] for frame in scene.frames]
        return sorted(range(len(poses)), key=lambda i: (-badness(poses[i].verdict), -(poses[i].rms_px or 0)))

    def frame_index(self, name: str | int | None) -> int:
        """The frame of that name, or else the worst."""
        if name is None:
            return self.frames_worst_first[0]
        scene = self.result.scene
        if str(name) in scene.pose_idx:
            return [frame.name for frame in scene.frames].index(str(name))
        return frame_index(scene.photo_names, str(name))

    @cached_property
    def rejected_photos(self) -> dict[str, int]:
        """The count of outliers in each photo that was rejected whole, and so is not in the result's scene."""
        scene = self.result.scene
        kept = {(scene.cameras[frame.camera_idx].name, frame.name) for frame in scene.frames}
        return Counter(
            f"{each.camera}/{each.frame}" if len(scene.frames) > len(scene.pose_idx) else each.frame
            for each in self.result.outliers
            if (each.camera, each.frame) not in kept
        )

    @cached_property
    def unused(self) -> dict[str, list[str]]:
        """The inputs that were not used, by their cause. A track's are its gaps, which its answer gives."""
        by_cause: dict[str, list[str]] = {}
        for entry in () if self.job == "track" else self.result.skipped:
            by_cause.setdefault(entry.reason, []).append(entry.input)
        return by_cause

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many there are, by noun."""
        result = self.result
        if track := result.document.get("track"):  # the result may be only a sample of it
            return {"frame": track.frames, "observation": track.observations, "outlier": track.outliers}
        counts = {"camera": len(result.cameras), "frame": len(result.poses)}
        counts = {noun: count for noun, count in counts.items() if count > 1}
        counts["observation"] = sum(len(frame.pixels) for frame in result.scene.frames)
        counts["observation"] += sum(self.rejected_photos.values())
        return counts | {"outlier": len(result.outliers), "iteration": max(len(result.iterations) - 1, 0)}

    def summary(self) -> str:
        """The fit's main figures in one line."""
        counts = [counted(count, noun) for noun, count in self.counts.items() if count]
        rms_px = self.result.rms_px
        return " · ".join(["no valid pose" if rms_px is None else rms_text(rms_px), *counts])


def frame_index(names: list[str], name: str) -> int:
    if name not in names:
        raise InputError("frame", f"there is no frame {name!r}. {suggestion(name, names[:20])}")
    return names.index(name)
