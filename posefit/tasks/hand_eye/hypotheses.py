"""Which reading of the robot's poses, and which set-up, are worth a fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posefit.errors import InputError, suggestion
from posefit.geometry.transforms import inverted
from posefit.runtime.arrays import Floats
from posefit.scene.robot import DIRECTIONS, EYE_IN_HAND, TRANSFORMS, RobotReading
from posefit.tasks.hand_eye.closed_form import InitialGuess, Stations

_FAR_WORSE = 3.0  # times the best error
_SMALL_ANGLE = math.radians(1.0)
_MOST_SOLVED, _MOST_FITTED = 200, 6


class Hypothesis(NamedTuple):
    reading: RobotReading
    setup: str
    direction: str

    @property
    def mount_from_holder(self) -> Floats:
        is_inverse = (self.setup == EYE_IN_HAND) == (self.direction == DIRECTIONS[0])
        return inverted(self.reading.poses) if is_inverse else self.reading.poses

    @property
    def robot_format(self) -> str:
        return ",".join([*self.reading.convention, self.direction])


def arrangements(setup: str, direction: str | None) -> list[tuple[str, str]]:
    """The set-ups and directions to try. Inverted poses fit exactly as the other set-up does, so never both."""
    if setup == "auto":
        return [(each, direction or DIRECTIONS[0]) for each in TRANSFORMS]
    if not isinstance(setup, str) or setup not in TRANSFORMS:
        raise InputError("setup", f"{setup!r} is not a set-up. {suggestion(setup, ['auto', *TRANSFORMS])}")
    return [(setup, each) for each in ([direction] if direction else DIRECTIONS)]


def contenders(
    stations: Stations, readings: Sequence[RobotReading], tried: Sequence[tuple[str, str]]
) -> list[tuple[Hypothesis, InitialGuess]]:
    """Those that the closed form cannot rule out, in the order given."""
    distinct: dict[bytes, RobotReading] = {}
    for reading in readings:
        distinct.setdefault((reading.poses.round(9) + 0.0).tobytes(), reading)
    readings = list(distinct.values())
    errors = [max(stations.angle_error(each.poses), _SMALL_ANGLE / _FAR_WORSE) for each in readings]
    hypotheses = [Hypothesis(readings[k], *each) for k in _best(errors, _MOST_SOLVED) for each in tried]
    guesses = [stations.solve(each.mount_from_holder) for each in hypotheses]
    return [(hypotheses[k], guesses[k]) for k in _best([each.miss for each in guesses], _MOST_FITTED)]


def _best(errors: Sequence[float], most: int) -> list[int]:
    # Rounding must not break a tie.
    order = np.argsort(np.array(errors, np.float32), kind="stable")[:most].tolist()
    return sorted(k for k in order if errors[k] <= _FAR_WORSE * errors[order[0]])
