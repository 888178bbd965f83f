"""Standard deviations for a flat target that may be face on, where the cost is far from quadratic.

Foreshortening grows with the square of the tilt. Noise makes a target seem tilted, and so fixed better than it is.
So each value takes the larger deviation that it has at the least tilt within the 95% region. It is at most twice
its own, since a square's secant down to 0 has half the slope of its tangent.
"""

import math

import numpy as np

from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at
from posefit.geometry.vectors import (
    ZERO,
    Vector,
    cross,
    dot,
    inverse_with_ridge,
    plus,
    plus_identity,
    plus_outer,
    scaled,
    times,
    trace,
    unit,
    vector_at,
)
from posefit.inference.thresholds import LENGTH_95, ROTATION_THAT_MATTERS
from posefit.pnp.kernels import parameters, uncertainty
from posefit.pnp.kernels.layout import POSE_VALUES
from posefit.pnp.kernels.problem import TOLERANCE, PoseProblem, copy_state, refine, take_step
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import formula, routine

ROOM = np.dtype([("covariance_factor", "f8", (POSE_VALUES, 6))], align=True)

_RIDGE = 1e-6  # of the tilt's variance: frozen angles leave it singular


@routine
def widen_std(
    problem: PoseProblem,
    minimum: Struct,
    normal: Vector,
    summary: Struct,
    formal_factor: Floats,
    room: Struct,
) -> None:
    """For a fit with no lens terms, straight after `judge`. It leaves `work.now` at the `minimum`."""
    config, work, size = problem.config, problem.work, problem.work.size
    if not _plan_step(work, times(matrix_from_quaternion(quaternion_at(minimum.q)), normal), summary.noise):
        return
    take_step(config, work)
    if refine(problem, 0, TOLERANCE)[2] < math.inf and work.rank == size:
        uncertainty.fill_directions(config, work)
        parameters.describe(config, work, work.now)
        uncertainty.fill_covariance_factor(config, work, room.covariance_factor)
        for value in range(POSE_VALUES):
            here = uncertainty.unit_std(formal_factor, value)
            there = uncertainty.unit_std(room.covariance_factor, value)
            summary.std[value] = max(summary.std[value], summary.noise * min(there, 2.0 * here))
    copy_state(work.now, minimum)


@formula
def _plan_step(work: Struct, normal: Vector, noise: float) -> bool:
    """`work.step`: the cheapest that turns the `normal` to the line of sight, cut short at the region's edge.

    False where the tilt is so sure that the cost is as good as quadratic.
    """
    covariance, sight = (ZERO, ZERO, ZERO), unit(vector_at(work.now.c, 0))
    for j in range(work.size):
        rotation = vector_at(work.damped[j], 0)
        tilt = plus(rotation, -dot(rotation, normal), normal)
        covariance = plus_outer(covariance, tilt, tilt)
    if not noise * math.sqrt(trace(covariance)) > ROTATION_THAT_MATTERS:
        return False
    to_face_on = scaled(math.copysign(1.0, dot(normal, sight)), cross(normal, sight))
    pull = times(inverse_with_ridge(plus_identity(covariance, _RIDGE * trace(covariance))), to_face_on)
    share = LENGTH_95 * noise / max(math.sqrt(abs(dot(pull, times(covariance, pull)))), LENGTH_95 * noise)
    for k in range(6):
        work.step[k] = 0.0
        for j in range(work.size):
            work.step[k] += share * dot(vector_at(work.damped[j], 0), pull) * work.damped[j, k]
    return True
