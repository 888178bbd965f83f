"""Score tests of a pose's suspects, and a jackknife over its groups. See `inference/assumptions.py`.

Both free some more columns S, by one Gauss-Newton step. With the fit's directions D, J D is orthonormal, so the
Cholesky factor of [J D | S | r] begins with the identity. A lens term's columns span all the points. A marker's
position has the translation's columns on that marker alone; and to free every column on a group is to leave it out.
"""

import math
from typing import NamedTuple

import numpy as np

from posefit.geometry.lenses.models import FY
from posefit.geometry.vectors import dot, vector_at
from posefit.inference.assumptions import (
    errors_are_shared,
    level_of_doubt,
    log_chance,
    rough_chance,
    shift_matters,
)
from posefit.inference.noise import widened
from posefit.inference.thresholds import (
    BLAME_CHANCE,
    DECISIVE_ODDS,
    FEWEST_GROUPS,
    FINEST_NOISE,
    MARKER_PLACEMENT,
    SHIFT_THAT_MATTERS,
    SIGNIFICANT_CHANCE,
    STATED_DOF,
    Z_99,
)
from posefit.pnp.kernels import judging, parameters
from posefit.pnp.kernels.layout import (
    FIRST_MARKER,
    FOCAL_LENGTH,
    FROZEN,
    INTRINSICS,
    MOST_COLUMNS,
    MOST_VALUES,
    NO_SUSPECT,
    POSE_VALUES,
    SCORES,
)
from posefit.pnp.kernels.problem import PoseProblem
from posefit.pnp.kernels.suspects import COLUMNS_OF, SUSPECT_COLUMNS
from posefit.runtime.arrays import Floats, Ints, Struct
from posefit.runtime.compiled import formula, routine, sweep
from posefit.solver.dense import WELL_CONDITIONED, back_substitute

_RESIDUAL = 2 * MOST_COLUMNS  # the factor's last column
_SIGNIFICANT, _DECISIVE = math.log(SIGNIFICANT_CHANCE), math.log(DECISIVE_ODDS)
_TRANSLATION = 0b111000  # a bit for each column
_POWER_ROUNDS, _MOST_ROUNDS, _STILL_SPLITTING = 4, 10, 1.05

ROOM = np.dtype(
    [
        ("factor", "f8", (_RESIDUAL, _RESIDUAL + 1)),
        ("size", "i8"),
        (
            "freed",
            "i8",
            (_RESIDUAL,),
        ),  # the normal equations' column for each of the factor's, past the directions
        ("solved", "f8", (_RESIDUAL,)),
        ("shift", "f8", (MOST_COLUMNS + SUSPECT_COLUMNS,)),
        ("lens_prior", "f8"),  # the weight of one on each suspect of the lens
        ("variance", "f8", (MOST_VALUES,)),
    ],
    align=True,
)


class Tests(NamedTuple):
    problem: PoseProblem  # with its directions and values, and of full rank
    summary: Struct
    room: Struct
    normals: Floats  # from `fill_normals`
    log_chances: Floats  # for each suspect


@routine
def check_assumptions(tests: Tests, is_flat: bool, marker_side: float) -> bool:
    """Widen `summary.std` to cover what the residuals deny, and note what that is. True if groups share errors."""
    work, summary, room = tests.problem.work, tests.summary, tests.room
    for j in range(work.rank):
        room.factor[j, _RESIDUAL] = work.factor[j, work.size]
        for k in range(j, work.rank):
            room.factor[j, k] = 1.0 if j == k else 0.0
    # On a flat target a slight bend explains as much as a lens does, so there the lens is believed, nearly.
    room.lens_prior, best = is_flat * (summary.noise / SHIFT_THAT_MATTERS) ** 2, NO_SUSPECT
    for suspect in range(len(tests.log_chances)):
        tests.log_chances[suspect] = _log_chance(tests, suspect)
        best = suspect if tests.log_chances[suspect] < tests.log_chances[best] else best

    groups, ratio = _group_count(tests), _shared_errors(tests, _noise_left(tests, 0.0, 0)[0])
    if ratio > 1.0:
        _widen(tests, widened(math.sqrt((groups - 1) / groups), groups - 1.0))
    if not (is_flat and ratio > 1.0):  # or else the lens must stand out from a bend, below
        _cover_focal_length(tests, ratio)
    # Few markers cannot check each other, so each keeps what the data leave of a prior on its position.
    for suspect in range(FIRST_MARKER, len(tests.log_chances) if groups < FEWEST_GROUPS else 0):
        weight = summary.noise / (MARKER_PLACEMENT * marker_side)
        _free_columns(tests, 1 + suspect - FIRST_MARKER, _TRANSLATION, weight * weight)
        _fill_added_variance(tests, summary.noise * summary.noise, False)
        _widen(tests, 1.0)
    if tests.log_chances[best] < _SIGNIFICANT:
        _judge_suspect(tests, best, is_flat)
    room.lens_prior = 0.0
    return ratio > 1.0


@formula
def _cover_focal_length(tests: Tests, ratio: float) -> None:
    """A small or flat target trades it for distance, so an error too slight to be denied can still matter.

    `ratio` is that of `_shared_errors`.
    """
    config, rank, factor = tests.problem.config, tests.problem.work.rank, tests.room.factor
    for k in range(config.term_count):
        if parameters.lens_slot(config.fitted_terms[k]) <= FY:
            return
    decrease, column = _free(tests, FOCAL_LENGTH), 6 + config.term_count
    variance, dof = _noise_left(tests, decrease, 1)
    if tests.room.size == rank or not dof > 0.5:
        return
    left = factor[rank, rank] * factor[rank, rank]
    absorbed = max(tests.normals[0, column, column] + tests.room.lens_prior - left, 0.0)
    noise = variance
    if ratio > 1.0:
        noise, dof = ratio * _noise_left(tests, 0.0, 0)[0], 2.0 * _group_count(tests)
    if rough_chance(decrease, 1.0, noise, dof) < level_of_doubt(absorbed / noise, left / noise, 1):
        _cover_shift(tests, variance, True)


@formula
def _judge_suspect(tests: Tests, best: int, is_flat: bool) -> None:
    summary, is_certain = tests.summary, tests.log_chances[best] < math.log(BLAME_CHANCE)
    if best < FROZEN and tests.log_chances[FOCAL_LENGTH] < _plausible_limit(tests, best):
        best = FOCAL_LENGTH  # by far the most common fault
    explains_most = explained_share(tests, best)[0] > 0.5
    # All the intrinsics together explain some of any smooth error.
    may_blame = is_certain and (best >= FROZEN or not is_flat) and (explains_most or best != INTRINSICS)
    summary.may_be_mistake = explains_most and (may_blame or judging.is_coarse(tests.problem.config, summary))
    inflation = _inflation(tests, best) if best < FIRST_MARKER else 1.0
    if inflation < math.inf:
        matters, other = _cover_shifts(tests, best, inflation)
        if is_flat and best < FROZEN:  # a plane shows two intrinsics, so others can stand in for this one
            _cover_focal_length(tests, inflation)
        if may_blame:
            summary.denied[0], summary.denied[1], summary.shift_matters = best, other, matters
    summary.is_doubtful |= (
        summary.may_be_mistake or summary.shift_matters or summary.denied[0] >= FIRST_MARKER
    )


@routine
def explained_share(tests: Tests, suspect: int) -> tuple[float, float]:
    """Of the squares; and the change in the suspect's last column."""
    summary, factor = tests.summary, tests.room.factor
    share = _free(tests, suspect) / (summary.dof * summary.estimated_sigma * summary.estimated_sigma)
    last = tests.room.size - 1
    return share, factor[last, _RESIDUAL] / factor[last, last]


@routine
def check_second_motion(tests: Tests, source_row: Ints, sides: Floats) -> None:
    """Whether the answer lies between two poses, each of which fits its own points, marked ±1 in `sides`.

    The suspect's columns are the fit's own, with each point's sign. Signs and step are found in turn.
    """
    work, room, summary = tests.problem.work, tests.room, tests.summary
    decrease = _split(work, room, tests.problem.observations)
    variance, dof = _noise_left(tests, decrease, work.rank)
    choices = (work.count - 1) * math.log(2.0)
    if not (
        decrease > choices * variance
        and log_chance(decrease, float(work.rank), variance, dof) + choices < _SIGNIFICANT
    ):
        return
    for i in range(work.count):
        sides[source_row[i]] = tests.problem.observations[SCORES - 1, i]
    _combine_directions(tests, 1.0)
    room.variance[:] = 0.0
    _add_shift(tests, 1.0)
    _widen(tests, 1.0)
    relative, rotation = _size_of_shift(tests)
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
    for round_ in range(_MOST_ROUNDS):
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
def _free(tests: Tests, suspect: int) -> float:
    config = tests.problem.config
    group, bits = 0, (_TRANSLATION | 0b111) * config.any_held
    if suspect >= FIRST_MARKER:
        group, bits = 1 + suspect - FIRST_MARKER, _TRANSLATION
    elif suspect < FROZEN:
        bits = COLUMNS_OF[suspect] << (6 + config.term_count)
    return _free_columns(tests, group, bits, tests.room.lens_prior * (suspect < FROZEN))


@routine
def _free_columns(tests: Tests, group: int, bits: int, prior: float) -> float:
    """Extend the factor by those of a group's columns that are independent. Returns the decrease in the squares.

    `prior` is the weight of one that holds each column at 0.
    """
    work, room, factor, normal = tests.problem.work, tests.room, tests.room.factor, tests.normals[group]
    width, size, decrease = 6 + tests.problem.config.term_count, work.rank, 0.0
    for column in range(width + SUSPECT_COLUMNS):
        if not bits >> column & 1:
            continue
        for k in range(width):
            room.solved[k] = normal[min(k, column), max(k, column)]
        pivot, gradient = normal[column, column] + prior, normal[column, width + SUSPECT_COLUMNS]
        for j in range(size):
            entry = 0.0
            if j < work.rank:
                for k in range(width):
                    entry += work.damped[j, k] * room.solved[k]
            else:
                for k in range(j):
                    entry -= factor[k, j] * factor[k, size]
                entry = (entry + normal[room.freed[j], column]) / factor[j, j]
            factor[j, size] = entry
            pivot, gradient = pivot - entry * entry, gradient - entry * factor[j, _RESIDUAL]
        if pivot > WELL_CONDITIONED * WELL_CONDITIONED * normal[column, column]:
            factor[size, size], room.freed[size] = math.sqrt(pivot), column
            factor[size, _RESIDUAL] = gradient / factor[size, size]
            decrease += gradient * gradient / pivot
            size += 1
    room.size = size
    return decrease


@routine
def _fill_shift(tests: Tests, column: int, is_everywhere: bool) -> None:
    """`room.shift`: the step for `_RESIDUAL`, or the direction that a freed column adds, for unit noise."""
    work, room = tests.problem.work, tests.room
    count = min(column, room.size)
    back_substitute(room, room.factor, count, column)
    scale = 1.0
    if column < room.size:
        room.solved[column], scale, count = -1.0, 1.0 / room.factor[column, column], count + 1
    _combine_directions(tests, scale)
    for j in range(work.rank, count if is_everywhere else 0):
        room.shift[room.freed[j]] += scale * room.solved[j]


@routine
def _combine_directions(tests: Tests, scale: float) -> None:
    work, room, width = tests.problem.work, tests.room, 6 + tests.problem.config.term_count
    for k in range(width + SUSPECT_COLUMNS):
        total = 0.0
        for j in range(work.rank if k < width else 0):
            total += room.solved[j] * work.damped[j, k]
        room.shift[k] = scale * total


@routine
def _size_of_shift(tests: Tests) -> tuple[float, float]:
    """As a share of the distance or of the focal length, and as an angle."""
    shift, c = tests.room.shift, vector_at(tests.problem.work.now.c, 0)
    rotation, translation, focal = (
        vector_at(shift, 0),
        vector_at(shift, 3),
        shift[6 + tests.problem.config.term_count],
    )
    return max(math.sqrt(dot(translation, translation) / dot(c, c)), abs(focal)), math.sqrt(
        dot(rotation, rotation)
    )


@routine
def _fill_added_variance(tests: Tests, variance: float, is_everywhere: bool) -> tuple[float, float]:
    """`room.variance`: what the freed columns add to each value's. Returns that deviation of `_size_of_shift`."""
    relative_variance = rotation_variance = 0.0
    tests.room.variance[:] = 0.0
    for column in range(tests.problem.work.rank, tests.room.size):
        _fill_shift(tests, column, is_everywhere)
        _add_shift(tests, variance)
        relative, rotation = _size_of_shift(tests)
        relative_variance += variance * relative * relative
        rotation_variance += variance * rotation * rotation
    return math.sqrt(relative_variance), math.sqrt(rotation_variance)


@routine
def _widen(tests: Tests, factor: float) -> None:
    for value in range(POSE_VALUES + tests.problem.config.term_count):
        tests.summary.std[value] = max(
            tests.summary.std[value], factor * math.sqrt(tests.room.variance[value])
        )


@routine
def _add_shift(tests: Tests, weight: float) -> None:
    config, room = tests.problem.config, tests.room
    for value in range(POSE_VALUES + config.term_count):
        change = (
            0.0 if config.held[value] else parameters.derivative_along(tests.problem.work, value, room.shift)
        )
        room.variance[value] += weight * change * change


@routine
def _noise_left(tests: Tests, decrease: float, count: int) -> tuple[float, float]:
    """The noise's variance once `count` more columns have lowered the squares, and its degrees of freedom."""
    config, last = tests.problem.config, 6 + tests.problem.config.term_count + SUSPECT_COLUMNS
    least = config.noise if judging.is_stated(config) else FINEST_NOISE * tests.summary.pixel
    dof = tests.summary.dof - count
    variance = (tests.normals[0, last, last] - decrease) / dof if dof > 0.5 else 0.0
    return max(variance, least * least), STATED_DOF if judging.is_stated(config) else dof


@formula
def _log_chance(tests: Tests, suspect: int) -> float:
    """The focal length has a test of its own. The other terms share one, and so do the markers."""
    decrease, count = _free(tests, suspect), tests.room.size - tests.problem.work.rank
    variance, dof = _noise_left(tests, decrease, count)
    may_be_outlier = suspect >= FIRST_MARKER or tests.summary.is_doubtful
    if not decrease > count * variance or (may_be_outlier and decrease < tests.summary.worst):
        return 0.0
    sharing = len(tests.log_chances) - FIRST_MARKER if suspect >= FIRST_MARKER else 1
    if FOCAL_LENGTH < suspect < FROZEN:
        sharing = FROZEN - FOCAL_LENGTH - 1
    return log_chance(decrease, float(count), variance, dof) + math.log(sharing)


@formula
def _group_count(tests: Tests) -> int:
    groups = 0
    for group in range(1, len(tests.normals)):
        groups += tests.normals[group, 3, 3] > 0.0
    return groups


@routine
def _shared_errors(tests: Tests, variance: float) -> float:
    """The jackknife's variance over that of pure noise; or 1, unless it is larger by more than chance.

    The values' squared shifts are summed in `room.variance`. Their size is bᵀ (I − H)⁻¹ b, for a group's gradient b
    and leverage H, and its mean is σ² trace H. Each group counts as one 2-D observation.
    """
    work, room, normals = tests.problem.work, tests.room, tests.normals
    width, groups = 6 + tests.problem.config.term_count, _group_count(tests)
    gradients, total, expected = 0.0, 0.0, variance * (2.0 * work.count - tests.summary.dof)
    for group in range(1, len(normals)):
        for j in range(work.rank):
            gradient = 0.0
            for k in range(width):
                gradient += work.damped[j, k] * normals[group, k, width + SUSPECT_COLUMNS]
            gradients += gradient * gradient
    if groups < FEWEST_GROUPS or gradients < expected:  # the second spares most fits the jackknife
        return 1.0
    room.variance[:] = 0.0
    for group in range(1, len(normals)):
        _free_columns(tests, group, (1 << width) - 1, 0.0)
        _fill_shift(tests, _RESIDUAL, False)
        _add_shift(tests, 1.0)
        for k in range(width):
            total -= room.shift[k] * normals[group, k, width + SUSPECT_COLUMNS]
    return total / expected if errors_are_shared(total / expected, 2.0 * groups) else 1.0


@formula
def _inflation(tests: Tests, suspect: int) -> float:
    """Of variances, by the errors that groups still share once the suspect is freed (after Rao and Scott).

    It is infinite where those errors could account for the suspect.
    """
    decrease, count = _free(tests, suspect), tests.room.size - tests.problem.work.rank
    width, variance = 6 + tests.problem.config.term_count, _noise_left(tests, decrease, count)[0]
    _fill_shift(tests, _RESIDUAL, True)
    for group in range(1, len(tests.normals)):
        normal = tests.normals[group]
        for j in range(width):
            for k in range(width + SUSPECT_COLUMNS):
                normal[j, width + SUSPECT_COLUMNS] -= normal[min(j, k), max(j, k)] * tests.room.shift[k]
    ratio = _shared_errors(tests, variance)
    chance = log_chance(decrease, float(count), ratio * variance, 2.0 * _group_count(tests))
    return ratio if ratio == 1.0 or chance < _SIGNIFICANT else math.inf


@formula
def _plausible_limit(tests: Tests, best: int) -> float:
    """The log chance below which a suspect is significant, and explains the residuals about as well as the `best`."""
    return float(min(tests.log_chances[best] + _DECISIVE, _SIGNIFICANT))


@routine
def _cover_shift(tests: Tests, variance: float, is_everywhere: bool) -> tuple[float, float]:
    """That of the freed columns, and what they add to the variance. Returns as `_fill_added_variance`."""
    deviations = _fill_added_variance(tests, variance, is_everywhere)
    _fill_shift(tests, _RESIDUAL, is_everywhere)
    _add_shift(tests, 1.0)
    _widen(tests, 1.0)
    return deviations


@formula
def _cover_shifts(tests: Tests, best: int, inflation: float) -> tuple[bool, int]:
    """Those of each plausible suspect. Returns whether one matters, beyond its own uncertainty; and the next best."""
    limit, matters, other = _plausible_limit(tests, best), False, NO_SUSPECT
    for suspect in range(len(tests.log_chances)):
        if not tests.log_chances[suspect] < limit:
            continue
        if suspect != best and tests.log_chances[suspect] < tests.log_chances[other]:
            other = suspect
        decrease = _free(tests, suspect)
        variance = inflation * _noise_left(tests, decrease, tests.room.size - tests.problem.work.rank)[0]
        relative_std, rotation_std = _cover_shift(tests, variance, suspect < FIRST_MARKER)
        relative, rotation = _size_of_shift(tests)
        if suspect == best or suspect >= FIRST_MARKER:
            relative, rotation = (
                relative * (relative > Z_99 * relative_std),
                rotation * (rotation > Z_99 * rotation_std),
            )
            matters |= shift_matters(relative, rotation)
    return matters, other
