"""A robot's poses, in each of the ways that they might be meant."""

from typing import Literal, NamedTuple, get_args

from posefit.runtime.arrays import Floats

Setup = Literal["eye-in-hand", "eye-to-hand"]
EYE_IN_HAND, EYE_TO_HAND = get_args(Setup)
TRANSFORMS = {
    EYE_IN_HAND: ("flange_from_cam", "base_from_target"),
    EYE_TO_HAND: ("base_from_cam", "flange_from_target"),
}
"""What each set-up fits: the camera on its mount, and the target on its own."""
DIRECTIONS = ("base_from_flange", "flange_from_base")


class RobotReading(NamedTuple):
    """The robot's numbers, under one convention."""

    poses: Floats  # (n, 7), one for each photo
    convention: tuple[str, ...] = ()  # the words of `--robot-format`, but for the direction
    offset: int = 0  # each photo has the pose this many places after its own
