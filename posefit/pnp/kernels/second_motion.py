"""A score test for matches of which some follow another motion, too slight for RANSAC to tell."""

import math

from posefit.inference.assumptions import log_chance, shift_matters
from posefit.inference.thresholds import MOST_ROUNDS, SIGNIFICANT_CHANCE
from posefit.pnp.kernels.layout import BLOCK, SCORES
from posefit.pnp.kernels.problem import PoseProblem, fill_block
from posefit.pnp.kernels.score_tests import (
    Tests,
    add_shift,
    combine_directions,
    noise_left,
    size_of_shift,
    widen,
)
from posefit.runtime.arrays import Floats, Ints, Struct
from posefit.runtime.compiled import routine, sweep

_POWER_ROUNDS, _SIGN_ROUNDS, _STILL_SPLITTING = 4, 10, 1.05


@routine
def check_second_motion(tests: Tests, source_row: Ints, sides: Floats) -> None:
    """Whether the answer lies between two poses, each of which fits its own points, marked ±1 in `sides`.

    The suspect's columns are the fit's own, with each point's sign. Signs and step are found in turn.
    """
    work, room, summary = tests.problem.work, tests.room, tests.summary
    decrease = _split(work, room, tests.problem.observations)
    choices = (work.count - 1) * math.log(2.0)
    # Signs that follow noise alone gain 2/π of a variance for each point, and one for each column, which is less.
    if not decrease > (choices + work.rank) * noise_left(tests, 0.0, 0)[0]:
        return
    _fill_overlap(tests.problem, room)
    decrease = _joint_step(work, room)
    variance, dof = noise_left(tests, decrease, work.rank)
    if not log_chance(decrease, float(work.rank), variance, dof) + choices < math.log(SIGNIFICANT_CHANCE):
        return
    for i in range(work.count):
        sides[source_row[i]] = tests.problem.observations[SCORES - 1, i]
    combine_directions(tests, 1.0)
    room.variance[:] = 0.0
    add_shift(tests, 1.0)
    widen(tests, 1.0)
    relative, rotation = size_of_shift(tests)
    summary.has_two_motions = shift_matters(2.0 * relative, 2.0 * rotation)
    summary.is_doubtful |= summary.has_two_motions


@sweep
def _split(work: Struct, room: Struct, observations: Floats) -> float:
    """Returns the decrease. It leaves the step in `room.solved`, and the signs in the row before the scores.

    It begins as a power iteration, for the direction in which the points' scores vary most.
    """
    signs, step, decrease = observations[SCORES - 1], room.solved, 0.0
    for j in range(work.rank):
        step[j] = 1.0
    for round_ in range(_SIGN_ROUNDS):
        for i in range(work.count):
            signs[i] = 0.0
        for j in range(work.rank):
            scores, part = observations[SCORES + j], step[j]
            for i in range(work.count):
                signs[i] += part * scores[i]
        for i in range(work.count if round_ >= _POWER_ROUNDS else 0):
            signs[i] = math.copysign(1.0, signs[i])
        before, decrease = decrease, 0.0
        for j in range(work.rank):
            scores, part = observations[SCORES + j], 0.0
            for i in range(work.count):
                part += signs[i] * scores[i]
            step[j], decrease = part, decrease + part * part
        if round_ > _POWER_ROUNDS and not decrease > _STILL_SPLITTING * before:
            break
    return decrease


@routine
def _fill_overlap(problem: PoseProblem, room: Struct) -> None:
    """B = Σ sign · (J D)ᵀ (J D), which is 0 only where the two sides are alike in count and place."""
    config, work, observations = problem.config, problem.work, problem.observations
    room.overlap[:] = 0.0
    for first in range(0, work.count, BLOCK):
        count = min(BLOCK, work.count - first)
        fill_block(config, work, work.now, observations, first, count)
        for row in range(2 * count):
            i, along = row // 2, room.shift
            for j in range(work.rank):
                along[j] = 0.0
                for k in range(6 + config.term_count):
                    along[j] += work.damped[j, k] * work.columns[k, i + BLOCK * (row % 2)]
            for j in range(work.rank):
                for k in range(work.rank):
                    room.overlap[j, k] += observations[SCORES - 1, first + i] * along[j] * along[k]


@routine
def _joint_step(work: Struct, room: Struct) -> float:
    """With the pose following, the step is (I + B² + B⁴ + …) times that without. Returns the decrease."""
    term, following, decrease = room.shift, room.variance, 0.0
    for j in range(work.rank):
        term[j], decrease = room.solved[j], decrease + room.solved[j] * room.solved[j]
    for power in range(1, MOST_ROUNDS + 1):
        for j in range(work.rank):
            following[j] = 0.0
            for k in range(work.rank):
                following[j] += room.overlap[j, k] * term[k]
        for j in range(work.rank):
            term[j] = following[j]
            room.solved[j] += term[j] * (1 - power % 2)
            decrease += term[j] * term[j]
    return decrease
