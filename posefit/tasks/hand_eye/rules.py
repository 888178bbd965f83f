"""A hand-eye calibration's rules. `docs/reference/hand-eye.md` explains each."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from posefit.adjustment.jackknife import folds_of
from posefit.adjustment.splits import SplitTests
from posefit.geometry.lenses.models import FX
from posefit.geometry.pose import SEVEN
from posefit.inference.assumptions import is_significant
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.thresholds import (
    FEWEST_GROUPS,
    KNOCK_EXPLAINS,
    LEAST_TILT,
    MOST_REJECTED,
    MOST_ROBOT_ERROR,
    WIDEST_EXTRINSICS,
    Z_99,
)
from posefit.runtime.arrays import Floats
from posefit.scene.robot import DIRECTIONS, TRANSFORMS
from posefit.tasks.hand_eye.board_scale import is_plausible
from posefit.tasks.rig.rules import rotated_views

if TYPE_CHECKING:
    from posefit.tasks.hand_eye.estimate import HandEyeEstimate

_HARMLESS = ("undetermined", "good")  # verdicts on the photos alone
_CHECK_POSES = (
    "Check that each photo has its own pose, of one tool frame in one base frame, that the robot was at rest, "
    "that neither the camera nor the board moved on its mount, and the board's size."
)


def faults_of_the_photos(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    """An undetermined lens is a fault only as far as it makes the answer uncertain."""
    yield from (each for each in estimate.alone.faults if each.verdict not in _HARMLESS)


def disagreement(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    """The robot's own error is no fault until it is a share of the distance that matters."""
    rejected = np.count_nonzero(~estimate.is_used)
    if estimate.rms_px > MOST_ROBOT_ERROR * estimate.fit.state.lenses[0, FX]:
        cause = f"The robot's poses miss the photos by {estimate.rms_px:.3g} px, however they are read."
    elif rejected > MOST_REJECTED * len(estimate.is_used):
        cause = f"The photo and the pose disagree at {rejected} of the {len(estimate.is_used)} stations."
    elif not is_plausible(estimate.board_scale):
        cause = f"The board would be {estimate.board_scale:.4g} times its stated size, so a unit is wrong."
    else:
        return
    yield fault("poor_fit", f"{cause} {_CHECK_POSES}")


def moved_partway(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    """Whether the stations from some one on need a camera's or a board's pose of their own."""
    fit, folds = estimate.fit, folds_of(estimate.fit)
    count, squares = int(folds[-1]) + 1, float(fit.linearised.losses.sum())
    if count < FEWEST_GROUPS:
        return
    tests, directions = SplitTests(fit, folds), np.eye(fit.problem.answer_size)
    is_later = np.arange(count) >= np.arange(1, count)[:, None]
    splits = [
        (split, part)
        for part, columns in zip(("camera", "board"), fit.problem.view_columns, strict=False)
        if (split := tests.best(is_later, directions[columns[0]], 2))
    ]
    for split, part in sorted(splits, key=lambda each: each[0].decrease)[-1:]:
        if split.decrease > KNOCK_EXPLAINS * squares and is_significant(
            split.decrease, 6, squares, station_dof(count)
        ):
            station = estimate.builder.frame_names[int((folds > split.candidate).argmax())]
            cause = f"The {part} seems to have moved on its mount before station {station}."
            yield fault("poor_fit", f"{cause} Fasten it, and use only the stations from there on.")


def station_dof(count: int) -> int:
    """A station's error is shared by its points, so it counts only as the three values that its photo shows best."""
    return 3 * count - 12


def convergence(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    """Wrong poses and unobservable directions keep the iteration going, and are the better account."""
    is_explained = estimate.given.options.max_iterations is None and any(
        finding for rule in (disagreement, loose_transform) for finding in rule(estimate)
    )
    if not (estimate.fit.has_converged or is_explained):
        yield fault("not_converged", "The fit did not converge. Raise max_iterations.")


def loose_transform(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    name, _, rotation_std, std = estimate.transforms[0]
    widths = np.r_[[np.linalg.norm(rotation_std)] * 4, std[4:] / estimate.distance]
    if (is_loose := ~(widths < WIDEST_EXTRINSICS)).any():
        parameters = [f"{name}.{each}" for each in compress(SEVEN, is_loose)]
        yield fault("undetermined", _missing_motion(estimate, name.partition("_")[0]), (), parameters)
    elif (count := int(folds_of(estimate.fit)[-1]) + 1) < FEWEST_GROUPS:
        cause = (
            f"{count} distinct stations are too few to measure the robot's own error, and so the uncertainty."
        )
        yield fault("undetermined", f"{cause} Record {FEWEST_GROUPS} at the least, and better 15.")


def _missing_motion(estimate: "HandEyeEstimate", mount: str) -> str:
    axes = estimate.axes_rotated_less_than(math.radians(LEAST_TILT / 2))
    if len(axes) > 1:
        cause = f"The robot hardly rotates, so the camera's position in the {mount} frame is unobservable."
        return f"{cause} Add stations that are rotated by 20° or more, about two different axes."
    if len(axes):
        return (
            f"The robot rotates about one axis only, so the camera's position along it is unobservable: "
            f"{_direction_text(axes[-1])} in the {mount} frame. Add stations that are tilted by 20° or more about "
            "another axis. If the arm cannot tilt, as a SCARA cannot, measure that one distance."
        )
    fix = "Add stations that differ more, in rotation about two axes and in distance"
    lens = ", or give a calibrated camera" if estimate.is_lens_fitted else ""
    return f"The camera's pose is poorly fixed. {fix}{lens}."


def _direction_text(axis: Floats) -> str:
    main = int(np.abs(axis).argmax())
    numbers = "({:z.2f}, {:z.2f}, {:z.2f})".format(*axis * np.sign(axis[main]))
    return f"{'xyz'[main]}, {numbers}," if abs(axis[main]) > 0.999 else numbers


def answers_differ(best: "HandEyeEstimate", other: "HandEyeEstimate") -> bool:
    """By more than the uncertainty already admits."""
    (name, pose, rotation_std, std), (other_name, other_pose, _, _) = best.transforms[0], other.transforms[0]
    gaps = np.r_[math.radians(pose.angle_to(other_pose)), np.abs(pose.translation - other_pose.translation)]
    return name != other_name or bool(
        (gaps > Z_99 * np.r_[np.linalg.norm(rotation_std), std[4:]] + 1e-6).any()
    )


def second_solutions(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    if others := estimate.second_solutions:
        names = [
            f"{each.setup} with {each.robot_format}{', out of order by one' * bool(each.reading.offset)}"
            for each in (other.hypothesis for other in others)
        ]
        cause = (
            f"Other readings of the poses fit about as well, and give other answers: {'; '.join(names[:3])}."
        )
        yield fault(
            "ambiguous", f"{cause} State the set-up and the robot's format, or add stations that differ more."
        )


def how_poses_were_read(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    (reading, setup, direction), is_sound = estimate.hypothesis, estimate.verdict != "poor_fit"
    if reading.offset and is_sound:
        which = "after" if reading.offset > 0 else "before"
        cause = (
            f"Photos and poses are out of order by one: each photo was paired with the pose {which} its own."
        )
        yield warning("pose_offset", f"{cause} Check how they are recorded.")
    if direction != DIRECTIONS[0] and is_sound:
        other = next(each for each in TRANSFORMS if each != setup)
        cause = f"The poses were taken as {direction}. If they are {DIRECTIONS[0]}, the set-up is {other}."
        yield warning("inverted_poses", cause)


def board_size(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    if estimate.fit.problem.local and estimate.verdict != "poor_fit":
        cause = f"By the robot's motion, the board is {estimate.board_scale:.4f} times its stated size."
        yield warning("board_scale", f"{cause} That size was used. Measure the board.")


def of_the_photos(estimate: "HandEyeEstimate") -> Iterator[Finding]:
    for verdict, code, message, *_ in estimate.alone.findings():
        if verdict in _HARMLESS:
            yield warning(code.replace("undetermined", "weak_lens"), message)
    yield from rotated_views(estimate.given, estimate.is_rotated & estimate.is_used)


RULES = (convergence, faults_of_the_photos, moved_partway, disagreement, loose_transform, second_solutions)
WARNINGS = (how_poses_were_read, board_size, of_the_photos)
