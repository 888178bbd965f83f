"""Which of a flat target's two poses is the true one. `docs/reference/tracking.md` explains each rule.

A small flat target fits a pose and its mirror image about equally well. While the two stay far apart for the
target's speed, each can be followed from frame to frame: that is a *run*. The frames' weak votes add up along
it, and once they settle which branch is true, that holds for the whole run.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posefit.geometry.pose import Pose
from posefit.inference.noise import Noise
from posefit.inference.thresholds import CERTAIN_Z, Z_99
from posefit.runtime.arrays import Floats

SETTLING = 12.0
"""The log odds that settle a run. A video has thousands of frames, so they are far longer than a lone pose needs."""

_MOST_OF_A_VOTE = 4.0  # one blurred frame must not settle a run
_MEMORY = 0.95  # a detector's small biases never average out, so old votes fade
_BIAS = 0.1  # pixels
_WORST_NOISE = 1.0  # pixels; few residuals excuse no more than this, beyond twice the noise that they show
_FRESH = 1.0  # pixels; a target that has moved less repeats its errors
_ROOM = 4.0  # between the branches, in the target's steps
_FASTEST = 15.0  # degrees in a frame


def mirror_log_odds(pooled: Noise, gap: float, own_sigma: float) -> float:
    """For a pose whose cost is lower by `gap`, over all sizes of noise. A frame's own noise may raise the pooled."""
    if not pooled.dof:
        return 0.0
    variance = max(pooled.sigma, own_sigma) ** 2 + _BIAS**2
    return max(
        pooled.dof / 2 * math.log1p(2 * gap / (pooled.dof * variance)), gap / (_WORST_NOISE**2 + 4 * variance)
    )


class Minima(NamedTuple):
    """One frame's best pose and, if it has one, its second best."""

    poses: tuple[Pose, ...]
    log_odds: float  # for the first
    is_clear: bool  # the frame would be good on its own
    rotation_std: float  # the uncertainty of the rotation, in degrees
    pixels: Floats  # where all the target's points lie
    noise: float


@dataclass
class Run:
    votes: float = 0.0  # for branch 0
    is_settled: bool = False
    has_ended: bool = False

    @property
    def branch(self) -> int:
        return int(self.votes < 0)


class Mirror:
    def __init__(self) -> None:
        self.run = Run()
        self._branches: tuple[Pose, ...] = ()
        self._rotation_std = self._speed = math.inf
        self._voted_at: Floats | float = math.inf

    def advance(self, minima: Minima, frames_on: int) -> tuple[Run, int]:
        """The frame's run, and the branch of it that the frame's best pose lies on."""
        branch = self._follow(minima, frames_on)
        if branch is None:
            branch = self._begin_run()
        run, sign = self.run, 1 - 2 * branch
        is_decisive = minima.is_clear and minima.log_odds > SETTLING
        if is_decisive and run.is_settled and run.branch != branch:
            run.is_settled, branch, sign = False, self._begin_run(), 1
            run = self.run
        if is_decisive:
            run.votes, run.is_settled = sign * SETTLING, True
        elif np.sqrt(np.nanmean((minima.pixels - self._voted_at) ** 2)) > _FRESH + Z_99 * minima.noise:
            self._vote(sign * min(minima.log_odds, _MOST_OF_A_VOTE))
            self._voted_at = minima.pixels
        self._branches = minima.poses[:: sign if len(minima.poses) > 1 else 1]
        self._rotation_std = minima.rotation_std
        if len(minima.poses) == 1 and branch:  # the other branch has vanished, so the run goes on as branch 0
            self._begin_run()
            self.run.votes, self.run.is_settled, branch = -run.votes, run.is_settled, 0
        return self.run, branch

    def _begin_run(self) -> int:
        self.run.has_ended, self.run, self._voted_at = True, Run(), math.inf
        return 0

    def _vote(self, log_odds: float) -> None:
        run = self.run
        if not run.is_settled:
            run.votes = _MEMORY * run.votes + log_odds
            run.is_settled = abs(run.votes) > SETTLING
            return
        # Once settled, the votes do not fade. They can only be outvoted, which reopens the question.
        sign = 1 - 2 * run.branch
        lead = min(sign * (run.votes + log_odds), SETTLING)
        run.votes, run.is_settled = sign * lead, lead > 0

    def _follow(self, minima: Minima, frames_on: int) -> int | None:
        """None where the branches may have been swapped since the last frame."""
        if not self._branches:
            return None
        angles = {
            (i, j): before.angle_to(after)
            for i, before in enumerate(self._branches)
            for j, after in enumerate(minima.poses)
        }
        old, new = min(angles, key=angles.__getitem__)
        near, speed = angles[old, new], self._speed
        self._speed = near / frames_on if math.isinf(speed) else max(near / frames_on, 0.8 * speed)
        crossings = [angle for (i, j), angle in angles.items() if (i == old) != (j == new)]
        room = max(
            _ROOM * max(near, speed * frames_on), CERTAIN_Z * max(self._rotation_std, minima.rotation_std)
        )
        is_plain = near < _FASTEST and frames_on <= 4 and min(crossings, default=0.0) > room
        return old ^ new if is_plain else None
