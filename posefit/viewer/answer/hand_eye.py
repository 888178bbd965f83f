"""The answer of a hand-eye calibration."""

import math

from posefit.scene.result import Result, pose_of
from posefit.scene.robot import EYE_IN_HAND, TRANSFORMS
from posefit.viewer.answer.parts import Answer, Quantity, Table, Values
from posefit.viewer.answer.quantities import fitted_lenses, root_sum_square
from posefit.viewer.theme import pixels_text


def hand_eye(result: Result) -> Answer:
    found, is_in_hand = result.hand_eye, result.hand_eye.setup == EYE_IN_HAND
    where = "rides on the flange" if is_in_hand else "is fixed, and the board rides on the flange"
    used = sum(not station.rejected for station in found.stations)
    error = f"The error is {pixels_text(result.rms_px)} at the {used} stations used"
    if found.held_out_rms_px is not None:
        error += f", and {pixels_text(found.held_out_rms_px)} held out"
    stations = [
        [
            Quantity("station", station.frame),
            Quantity(
                "median error", station.median_px, unit="px", state="rejected" * station.rejected, form=".3g"
            ),
        ]
        for station in sorted(found.stations, key=lambda each: (not each.rejected, -(each.median_px or 0)))
    ]
    names = TRANSFORMS[found.setup]
    return Answer(
        f"{found.setup.capitalize()}: the camera {where}.",
        [
            *(_transform(result, name) for name in names),
            f"The poses were read as {found.robot_format}.",
            f"{error}.",
        ],
        f"Give the robot {names[0]}, the pose of the camera's optical frame.",
        [
            "a_from_b is the pose of b in a. Its standard deviations include the robot's own error.",
            fitted_lenses(result, with_held=True),
            Table("The stations, worst first", stations),
        ],
    )


def _transform(result: Result, name: str) -> Values:
    entry, (unit, factor) = result.hand_eye[name], ("mm", 1e3) if result.hand_eye.in_metres else ("", 1.0)
    has_stds = any(std is not None for std in entry.std.values())  # none, if they were not asked for
    position = []
    for axis in "xyz":
        value, std = entry[f"t{axis}"], entry.std[f"t{axis}"]
        is_undetermined = f"{name}.t{axis}" in result.undetermined or (has_stds and std is None)
        shown = None if is_undetermined and not std else factor * value
        position.append(Quantity(axis, shown, std and factor * std, unit, "undetermined" * is_undetermined))
    rvec = pose_of(entry).to_opencv()[0]
    rotation = [
        Quantity(f"rvec {axis}", math.degrees(rvec[k]), unit="°", form=".3f") for k, axis in enumerate("xyz")
    ]
    std = root_sum_square(entry.std[key] for key in ("rx", "ry", "rz"))
    rotation.append(Quantity("angle", math.degrees(math.hypot(*rvec)), std, "°"))
    return Values(
        name,
        [position, rotation, [Quantity(key, entry[key], form=".6f") for key in ("qx", "qy", "qz", "qw")]],
    )
