"""Standard deviations for a cost that is far from quadratic over the pose's own interval.

A flat target seen nearly face on is the usual case. Noise makes it seem tilted, and a tilted target fixes
its rotation better than it really is fixed. So where the rotation is plainly less sure at the edge of its 95%
interval, each value takes the larger deviation that it has there.
"""

import math

import numpy as np

from posefit.geometry.vectors import dot, vector_at
from posefit.inference.thresholds import ROTATION_THAT_MATTERS, Z_95
from posefit.pnp.kernels import parameters, uncertainty
from posefit.pnp.kernels.layout import POSE_VALUES
from posefit.pnp.kernels.problem import TOLERANCE, PoseProblem, copy_state, refine, take_step
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import formula, routine

ROOM = np.dtype([("directions", "f8", (6, 6)), ("covariance_factor", "f8", (POSE_VALUES, 6))], align=True)

_PLAINLY = 1.2  # times the rotation's variance


@routine
def widen_std(problem: PoseProblem, minimum: Struct, summary: Struct, room: Struct) -> None:
    """For a fit with no lens terms, straight after `judge`. It leaves `work.now` at the `minimum`."""
    config, work, size = problem.config, problem.work, problem.work.size
    variance = _rotation_variance(work)
    if not summary.noise * math.sqrt(variance) > ROTATION_THAT_MATTERS:  # else it is as good as quadratic
        return
    for j in range(size):
        for k in range(6):
            room.directions[j, k] = work.damped[j, k]
    for j in range(size):
        for side in range(2 if _rotation_square(room.directions[j]) > 0.1 * variance else 0):
            for k in range(6):
                work.step[k] = (Z_95 if side else -Z_95) * summary.noise * room.directions[j, k]
            take_step(config, work)
            if refine(problem, 0, TOLERANCE)[2] < math.inf and work.rank == size:
                uncertainty.fill_directions(config, work)
                if _rotation_variance(work) > _PLAINLY * variance:
                    _take_larger(config, work, summary, room.covariance_factor)
            copy_state(work.now, minimum)


@formula
def _rotation_square(direction: Floats) -> float:
    return dot(vector_at(direction, 0), vector_at(direction, 0))


@formula
def _rotation_variance(work: Struct) -> float:
    """For unit noise."""
    total = 0.0
    for j in range(work.size):
        total += _rotation_square(work.damped[j])
    return total


@formula
def _take_larger(config: Struct, work: Struct, summary: Struct, covariance_factor: Floats) -> None:
    parameters.describe(config, work, work.now)
    uncertainty.fill_covariance_factor(config, work, covariance_factor)
    for value in range(POSE_VALUES):
        summary.std[value] = max(
            summary.std[value], summary.noise * uncertainty.unit_std(covariance_factor, value)
        )
