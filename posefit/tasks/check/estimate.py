"""A check's rules, and its section of the result."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from posefit.adjustment.estimate import JointEstimate, Rule
from posefit.adjustment.jackknife import viewpoint_count
from posefit.geometry.camera import diagonal_of_image
from posefit.geometry.rig import Rig
from posefit.geometry.undistortion import focal_lengths_on_axis
from posefit.inference.findings import Finding, fault
from posefit.inference.thresholds import (
    CHECK_TOLERANCE,
    FEWEST_GROUPS,
    FEWEST_TO_CHECK,
    MARGIN_OF_FEWEST,
    ROTATION_THAT_MATTERS,
)
from posefit.tasks.calibration.estimate import CalibrationEstimate
from posefit.tasks.check.change import Change, changes
from posefit.tasks.rig.rules import disagreeing_cameras

_ADD_PHOTOS = "Add photos with the board close up and tilted by 30° to 45°, in different directions."


def changed(estimate: "CheckEstimate") -> Iterator[Finding]:
    for index, (each, tolerance) in enumerate(zip(estimate.changes, estimate.tolerances, strict=True)):
        entry, focal = estimate.entry(index), focal_lengths_on_axis(estimate.stored.cameras[index])[0]
        if estimate.shows(each.lens, tolerance):
            cause = (
                f"The lens differs from the stored one by {_amount(each.lens, tolerance)}: its focal length by "
                f"{entry['focal_change']:+.2%}, and its principal point by {entry['principal_point_px']:.1f} px."
            )
            message = f"{cause} Lock the zoom and the focus, and calibrate again."
            yield Finding("poor_fit", "lens_changed", estimate.refit.about(index, message))
        elif estimate.shows(each.axis, ROTATION_THAT_MATTERS * focal):
            cause = (
                f"The principal point is {entry['principal_point_px']:.1f} px from the stored one, which would "
                f"rotate every pose by {math.degrees(each.axis.change_px / focal):.1f}°."
            )
            # With fewer viewpoints the jackknife cannot show which terms a view's shared errors move.
            if viewpoint_count(estimate.fit) < FEWEST_GROUPS:
                message = (
                    f"{cause} It takes {FEWEST_GROUPS} poses of the board to be sure of that. {_ADD_PHOTOS}"
                )
                yield fault("undetermined", estimate.refit.about(index, message))
            else:
                message = f"{cause} Check that this is the same camera and lens, and calibrate again."
                yield Finding("poor_fit", "lens_changed", estimate.refit.about(index, message))
        elif moves := [one for one in (each.in_rig, each.roll) if one and estimate.shows(one, tolerance)]:
            names, stretch = estimate.stored.names, entry["baseline_change"]
            cause = (
                f"{names[index]} has moved against {names[0]} by {_amount(moves[0], tolerance)}, "
                f"as a rotation of {each.rotation:.2g}° would move it."
            )
            if stretch is not None:
                cause += f" Their baseline is {stretch:+.2%} off, if the board's size is as stated."
            yield Finding("poor_fit", "camera_moved", f"{cause} Mount them firmly, and calibrate again.")


def _amount(change: Change, tolerance: float) -> str:
    return f"{change.change_px:.2f} ± {change.std_px:.2f} px, where {tolerance:.3g} is tolerated"


def unsound_refit(estimate: "CheckEstimate") -> Iterator[Finding]:
    """A calibration must fix the whole lens, but a check only what it compares. Unsynchronised photos deny nothing."""
    for rule in estimate.refit.rules:
        for finding in rule(estimate.refit):
            if rule is disagreeing_cameras:
                yield fault("undetermined", finding.message)
            elif finding.verdict != "undetermined":
                yield finding


def too_uncertain(estimate: "CheckEstimate") -> Iterator[Finding]:
    for index, (each, tolerance) in enumerate(zip(estimate.changes, estimate.tolerances, strict=True)):
        parts = [part for part in (each.lens, each.in_rig, each.roll) if part]
        if any(estimate.shows(part, tolerance) for part in parts):
            continue
        unclear = [
            part.most_px
            for part in parts
            if not (part.most_px < part.ruled_out_px and part.least_px <= tolerance)
        ]
        if estimate.refit.lenses[index].are_boards_parallel:
            cause = "The board faces one way in every view, so these photos cannot show the focal length."
        elif unclear:
            most = max(unclear)
            cause = f"These photos neither show a change of over {tolerance:.3g} px, nor rule out one of {most:.3g} px."
        else:
            continue
        yield fault("undetermined", estimate.refit.about(index, f"{cause} {_ADD_PHOTOS}"))


class CheckEstimate(JointEstimate):
    """The cameras as refitted to the new photos, judged by their distance from the stored ones."""

    rules: ClassVar[Sequence[Rule]] = (changed, unsound_refit, too_uncertain)

    def __init__(self, refit: CalibrationEstimate, stored: Rig, tolerance: float | None) -> None:
        super().__init__(refit.builder, refit.fit, refit.kept, refit.starts())
        self.refit, self.stored, self.covariance = refit, stored, refit.covariance
        self.has_scale = stored.in_metres and self.given.in_metres
        self.tolerances = [
            tolerance or CHECK_TOLERANCE * diagonal_of_image(camera) for camera in stored.cameras
        ]
        self.margin = MARGIN_OF_FEWEST if viewpoint_count(self.fit) == FEWEST_TO_CHECK else 1.0
        self.changes = list(changes(refit, stored, self.tolerances, self.has_scale))

    @cached_property
    def faults(self) -> list[Finding]:
        if viewpoint_count(self.fit) < FEWEST_TO_CHECK:
            cause = f"A check needs the board in {FEWEST_TO_CHECK} different poses or more."
            return [fault("undetermined", f"{cause} {_ADD_PHOTOS}")]
        return super().faults

    def shows(self, change: Change, tolerance: float) -> bool:
        """Whether the photos show that the change exceeds the tolerance."""
        return change.least_px > self.margin * tolerance

    def why_unused(self, view: int) -> str:
        return self.refit.why_unused(view)

    def exact(self) -> list[str]:
        if len(self.changes) == 1:
            return self.refit.exact()
        size = "the rig's size, since it or the board has no unit"
        return self.refit.exact() + [size] * (not self.has_scale)

    def entry(self, index: int) -> dict[str, Any]:
        lens, _, in_rig, roll, rotation = self.changes[index]
        now = self.fit.cameras()[index]
        then = self.stored.cameras[index]
        entry = {
            "name": self.stored.names[index],
            "tolerance_px": self.tolerances[index],
            "lens": lens._asdict(),
            "focal_change": float(focal_lengths_on_axis(now).sum() / focal_lengths_on_axis(then).sum()) - 1,
            "principal_point_px": math.hypot(now.cx - then.cx, now.cy - then.cy),
        }
        if in_rig and roll and (pose := self.stored.poses[index]):
            length, stored = math.hypot(*self.fit.state.extrinsics[index, 4:]), math.hypot(*pose.translation)
            stretch = length / stored - 1 if self.has_scale and stored else None
            entry |= {
                "in_rig": in_rig._asdict(),
                "roll": roll._asdict(),
                "rotation": rotation,
                "baseline_change": stretch,
            }
        return entry

    def sections(self) -> dict[str, Callable[[], Any]]:
        return {"check": lambda: {"cameras": list(map(self.entry, range(len(self.changes))))}}
