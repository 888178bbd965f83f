"""What freeing some more columns S would do to a pose, by one Gauss-Newton step; and its covariance widened by that.

With the fit's directions D, J D is orthonormal, so the
Cholesky factor of [J D | S | r] begins with the identity. A lens term's columns span all the points. A marker's
position has the translation's columns on that marker alone; and to free every column on a group is to leave it out.
"""

import math
from typing import NamedTuple

import numpy as np

from posefit.geometry.vectors import dot, vector_at
from posefit.inference.thresholds import (
    FINEST_NOISE,
    STATED_DOF,
)
from posefit.pnp.kernels import judging, parameters
from posefit.pnp.kernels.layout import (
    FIRST_MARKER,
    FROZEN,
    MOST_COLUMNS,
    MOST_VALUES,
    POSE_VALUES,
)
from posefit.pnp.kernels.problem import PoseProblem
from posefit.pnp.kernels.suspects import COLUMNS_OF, SUSPECT_COLUMNS
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import routine
from posefit.solver.dense import WELL_CONDITIONED, back_substitute

LAST = 2 * MOST_COLUMNS  # the factor's last column, which is the residual's
TRANSLATION = 0b111000  # a bit for each column

ROOM = np.dtype(
    [
        ("factor", "f8", (LAST, LAST + 1)),
        ("size", "i8"),
        ("freed", "i8", (LAST,)),  # the normal equations' column for each, past the directions
        ("overlap", "f8", (MOST_COLUMNS, MOST_COLUMNS)),  # of the directions with those of a second motion
        ("solved", "f8", (LAST,)),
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
def free_suspect(tests: Tests, suspect: int) -> float:
    config = tests.problem.config
    group, bits = 0, (TRANSLATION | 0b111) * config.any_held
    if suspect >= FIRST_MARKER:
        group, bits = 1 + suspect - FIRST_MARKER, TRANSLATION
    elif suspect < FROZEN:
        bits = COLUMNS_OF[suspect] << (6 + config.term_count)
    return free_columns(tests, group, bits, tests.room.lens_prior * (suspect < FROZEN))


@routine
def free_columns(tests: Tests, group: int, bits: int, prior: float) -> float:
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
            pivot, gradient = pivot - entry * entry, gradient - entry * factor[j, LAST]
        if pivot > WELL_CONDITIONED * WELL_CONDITIONED * normal[column, column]:
            factor[size, size], room.freed[size] = math.sqrt(pivot), column
            factor[size, LAST] = gradient / factor[size, size]
            decrease += gradient * gradient / pivot
            size += 1
    room.size = size
    return decrease


@routine
def fill_shift(tests: Tests, column: int, is_everywhere: bool) -> None:
    """`room.shift`: the step for `LAST`, or the direction that a freed column adds, for unit noise."""
    work, room = tests.problem.work, tests.room
    count = min(column, room.size)
    back_substitute(room, room.factor, count, column)
    scale = 1.0
    if column < room.size:
        room.solved[column], scale, count = -1.0, 1.0 / room.factor[column, column], count + 1
    combine_directions(tests, scale)
    for j in range(work.rank, count if is_everywhere else 0):
        room.shift[room.freed[j]] += scale * room.solved[j]


@routine
def combine_directions(tests: Tests, scale: float) -> None:
    work, room, width = tests.problem.work, tests.room, 6 + tests.problem.config.term_count
    for k in range(width + SUSPECT_COLUMNS):
        total = 0.0
        for j in range(work.rank if k < width else 0):
            total += room.solved[j] * work.damped[j, k]
        room.shift[k] = scale * total


@routine
def size_of_shift(tests: Tests) -> tuple[float, float]:
    """As a share of the distance or of the focal length, and as an angle."""
    shift, c = tests.room.shift, vector_at(tests.problem.work.now.c, 0)
    rotation = vector_at(shift, 0)
    translation = vector_at(shift, 3)
    focal = shift[6 + tests.problem.config.term_count]
    return max(math.sqrt(dot(translation, translation) / dot(c, c)), abs(focal)), math.sqrt(
        dot(rotation, rotation)
    )


@routine
def fill_added_variance(tests: Tests, variance: float, is_everywhere: bool) -> tuple[float, float]:
    """`room.variance`: what the freed columns add to each value's. Returns that deviation of `size_of_shift`."""
    relative_variance = rotation_variance = 0.0
    tests.room.variance[:] = 0.0
    for column in range(tests.problem.work.rank, tests.room.size):
        fill_shift(tests, column, is_everywhere)
        add_shift(tests, variance)
        relative, rotation = size_of_shift(tests)
        relative_variance += variance * relative * relative
        rotation_variance += variance * rotation * rotation
    return math.sqrt(relative_variance), math.sqrt(rotation_variance)


@routine
def widen(tests: Tests, factor: float) -> None:
    for value in range(POSE_VALUES + tests.problem.config.term_count):
        tests.summary.std[value] = max(
            tests.summary.std[value], factor * math.sqrt(tests.room.variance[value])
        )


@routine
def add_shift(tests: Tests, weight: float) -> None:
    config, room = tests.problem.config, tests.room
    for value in range(POSE_VALUES + config.term_count):
        change = (
            0.0 if config.held[value] else parameters.derivative_along(tests.problem.work, value, room.shift)
        )
        room.variance[value] += weight * change * change


@routine
def noise_left(tests: Tests, decrease: float, count: int) -> tuple[float, float]:
    """The noise's variance once `count` more columns have lowered the squares, and its degrees of freedom."""
    config, last = tests.problem.config, 6 + tests.problem.config.term_count + SUSPECT_COLUMNS
    least = config.noise if judging.is_stated(config) else FINEST_NOISE * tests.summary.pixel
    dof = tests.summary.dof - count
    variance = (tests.normals[0, last, last] - decrease) / dof if dof > 0.5 else 0.0
    return max(variance, least * least), STATED_DOF if judging.is_stated(config) else dof


@routine
def explained_share(tests: Tests, suspect: int) -> tuple[float, float]:
    """Of the squares; and the change in the suspect's last column."""
    summary, factor = tests.summary, tests.room.factor
    share = free_suspect(tests, suspect) / (summary.dof * summary.estimated_sigma * summary.estimated_sigma)
    last = tests.room.size - 1
    return share, factor[last, LAST] / factor[last, last]
