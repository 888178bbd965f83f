"""The thirteen values by which users name a pose: their Jacobian, and how some of them are held.

Freezing is a projection and a basis. `hold` puts a state on the set where the frozen values are as
written; `fill_basis` gives the directions along that set. No other kernel knows of freezing.
"""

import math
from typing import Any

from posefit.geometry import rotation
from posefit.geometry.lenses.models import FOCAL, FX
from posefit.geometry.rotation import Quaternion, matrix_from_quaternion, quaternion_at, store_quaternion
from posefit.geometry.vectors import (
    ZERO,
    Matrix,
    Vector,
    axis,
    cross,
    dot,
    plus,
    plus_outer,
    scaled,
    store_vector,
    times,
    transposed,
    unit,
    vector_at,
)
from posefit.inference.thresholds import MOST_ROUNDS
from posefit.pnp.kernels.layout import (
    HEADING,
    HELD_ANGLES,
    HELD_QUATERNION,
    PITCH,
    POSE_VALUES,
    QX,
    ROLL,
    TX,
    X,
)
from posefit.runtime.arrays import Struct
from posefit.runtime.compiled import formula, routine

RADIAN = 180.0 / math.pi
STEEPEST_PITCH = 100.0
"""With heading or roll held, pitch may pass the vertical this far. Further on they would be reversed."""
_FAR_ORIGIN = 25.0  # in squared distances of the points
_SETTLED_ROTATION = 1e-13


@formula
def write_seven(seven: Any, state: Struct, centre: Vector) -> None:
    q = quaternion_at(state.q)
    store_quaternion(seven, q)
    store_vector(seven, TX, plus(vector_at(state.c, 0), -1.0, times(matrix_from_quaternion(q), centre)))


@formula
def read_seven(state: Struct, seven: Any, centre: Vector) -> None:
    q = rotation.normalised(quaternion_at(seven))
    store_quaternion(state.q, q)
    store_vector(state.c, 0, plus(vector_at(seven, TX), 1.0, times(matrix_from_quaternion(q), centre)))


@routine
def describe(config: Struct, work: Struct, state: Struct) -> None:
    """Fill `work.values` and `work.jacobian`. Held values are the very ones written."""
    values, jacobian, centre, c = work.values, work.jacobian, vector_at(work.centre, 0), vector_at(state.c, 0)
    q = quaternion_at(state.q)
    matrix = matrix_from_quaternion(q)
    write_seven(values, state, centre)
    store_vector(values, X, plus(centre, -1.0, times(transposed(matrix), c)))
    store_vector(values, HEADING, _angles(config, matrix))
    for k in range(POSE_VALUES):
        if config.held[k]:
            values[k] = config.held_at[k]
    for k in range(config.term_count):
        values[POSE_VALUES + k] = state.lens[lens_slot(config.fitted_terms[k])]

    by_angle = _angle_jacobian(config, matrix, vector_at(values, HEADING))
    for k in range(3):
        normal = transposed(matrix)[k]
        _store_six(jacobian[TX + k], cross(axis(k), times(matrix, centre)), axis(k))
        _store_six(jacobian[X + k], cross(c, normal), scaled(-1.0, normal))
        _store_six(jacobian[HEADING + k], by_angle[k], (0.0, 0.0, 0.0))
        half_rotvec = scaled(0.5, axis(k))
        change = rotation.product((0.0, half_rotvec[0], half_rotvec[1], half_rotvec[2]), q)
        for part in range(4):
            jacobian[part, k], jacobian[part, 3 + k] = change[part], 0.0


@routine
def _angle_jacobian(config: Struct, matrix: Matrix, angles: Vector) -> Matrix:
    """That of heading, pitch and roll by a rotation."""
    sine, cosine, roll = matrix[2][2], math.cos(angles[1] / RADIAN), angles[2] / RADIAN
    by_heading = scaled(RADIAN / max(cosine * cosine, 1e-24), (matrix[0][2], matrix[1][2], 0.0))
    by_pitch = (-RADIAN * math.cos(roll), RADIAN * math.sin(roll), 0.0)
    if config.held[ROLL] or config.held[HEADING]:  # the same along what is free, but sound at the vertical
        by_heading = scaled(0.0 if config.held[HEADING] else RADIAN, transposed(matrix)[2])
    return by_heading, by_pitch, plus((0.0, 0.0, -RADIAN), sine, by_heading)


@routine
def describe_tipped(config: Struct, work: Struct, state: Struct) -> None:
    """Replace the described angles by those of the tipped camera, which are smooth through the vertical."""
    tip = quaternion_at(config.tipped_from_cam)
    matrix = matrix_from_quaternion(rotation.product(tip, quaternion_at(state.q)))
    angles = _angles(config, matrix)
    store_vector(work.values, HEADING, angles)
    by_angle = _angle_jacobian(config, matrix, angles)
    cam_from_tipped = transposed(matrix_from_quaternion(tip))
    for k in range(3):
        store_vector(work.jacobian[HEADING + k], 0, times(cam_from_tipped, by_angle[k]))


@formula
def lens_slot(term: int) -> int:
    """Where a fitted term's value is in the lens: the focal length's is fx."""
    return FX if term == FOCAL else term


@formula
def _store_six(row: Any, rotvec: Vector, translation: Vector) -> None:
    row[0], row[1], row[2] = rotvec
    row[3], row[4], row[5] = translation


@routine
def derivative_along(work: Struct, value: int, direction: Any) -> float:
    """The change of a value along a direction, which is given over the columns."""
    if value >= POSE_VALUES:
        return float(direction[value - POSE_VALUES + 6])
    return dot(vector_at(work.jacobian[value], 0), vector_at(direction, 0)) + dot(
        vector_at(work.jacobian[value], 3), vector_at(direction, 3)
    )


@routine
def _angles(config: Struct, matrix: Matrix) -> Vector:
    """Heading, pitch and roll. Given a held heading or roll, the others are smooth through the vertical."""
    heading, pitch, roll = rotation.angles_from_matrix(matrix)
    right, down, forward = matrix
    if config.held[HEADING] or config.held[ROLL]:
        roll = config.held_at[ROLL]
        level = plus(scaled(math.cos(roll / RADIAN), right), -math.sin(roll / RADIAN), down)
        heading = math.atan2(-level[1], level[0]) * RADIAN
        heading = config.held_at[HEADING] if config.held[HEADING] else heading + 360.0 * (heading < 0.0)
        level = (math.cos(heading / RADIAN), -math.sin(heading / RADIAN), 0.0)
        if not config.held[ROLL]:
            roll = math.atan2(-dot(level, down), dot(level, right)) * RADIAN
        pitch = math.atan2(forward[2], cross(level, forward)[2]) * RADIAN
        pitch = min(max(pitch, -STEEPEST_PITCH), STEEPEST_PITCH)
    return heading, config.held_at[PITCH] if config.held[PITCH] else pitch, roll


@routine
def hold_rotation(config: Struct, q: Quaternion) -> Quaternion:
    """A rotation near q that has the held values."""
    if config.rotation_chart == HELD_ANGLES:
        held = rotation.quaternion_from_matrix(
            rotation.matrix_from_angles(_angles(config, matrix_from_quaternion(q)))
        )
        agreement = held[0] * q[0] + held[1] * q[1] + held[2] * q[2] + held[3] * q[3]
        return rotation.product((math.copysign(1.0, agreement), 0.0, 0.0, 0.0), held)
    if config.rotation_chart != HELD_QUATERNION:
        return q
    agreement, free_length, offset = 0.0, 0.0, 1e-100  # the offset gives a free part of 0 a direction
    for k in range(4):
        if config.held[k]:
            agreement += q[k] * config.held_at[k]
        else:
            free_length += (q[k] + offset) * (q[k] + offset)
    stretch = config.free_radius / math.sqrt(free_length) * (-1.0 if agreement < 0.0 else 1.0)
    return (
        config.held_at[0] if config.held[0] else stretch * (q[0] + offset),
        config.held_at[1] if config.held[1] else stretch * (q[1] + offset),
        config.held_at[2] if config.held[2] else stretch * (q[2] + offset),
        config.held_at[3] if config.held[3] else stretch * (q[3] + offset),
    )


@routine
def translation_condition(
    config: Struct, q: Quaternion, centre: Vector, k: int
) -> tuple[bool, Vector, float]:
    """Whether axis k of the translation or position is held. If so, c must meet: normal · c = target."""
    matrix = matrix_from_quaternion(q)
    if config.position_held:
        return config.held[X + k] != 0, transposed(matrix)[k], centre[k] - config.held_at[X + k]
    return config.held[TX + k] != 0, axis(k), config.held_at[TX + k] + dot(matrix[k], centre)


@routine
def hold_by_rotating(config: Struct, q: Quaternion, c: Vector, centre: Vector) -> Quaternion:
    """`hold_rotation`; and if the world's origin is far off, the rotation that best meets a held translation.

    There t = c − R m has the long lever m. A slight rotation does what would take a translation of many distances,
    which would lose sight of the points. Each held coordinate is a measurement of that rotation, good to |c|.
    """
    q, slack = hold_rotation(config, q), dot(c, c) + 1e-20 * dot(centre, centre)
    is_held = config.held[TX] + config.held[TX + 1] + config.held[TX + 2] > 0
    for _ in range(MOST_ROUNDS if is_held and dot(centre, centre) > _FAR_ORIGIN * slack else 0):
        lever, rotvec, projector = times(matrix_from_quaternion(q), centre), ZERO, (ZERO, ZERO, ZERO)
        for k in range(3):  # what is left of a small rotation, once held, is free
            moved = hold_rotation(config, rotation.rotated(q, scaled(2e-8, axis(k))))
            free = scaled(1e8, rotation.product(moved, (q[0], -q[1], -q[2], -q[3]))[1:])
            projector = plus_outer(projector, free, free)
        for k in range(3):
            if config.held[TX + k]:
                gradient = cross(lever, axis(k))
                give = times(projector, gradient)
                miss = c[k] - config.held_at[TX + k] - lever[k] - dot(gradient, rotvec)
                gain = scaled(1.0 / (dot(gradient, give) + slack), give)
                rotvec, projector = plus(rotvec, miss, gain), plus_outer(projector, scaled(-1.0, gain), give)
        size = math.sqrt(dot(rotvec, rotvec))
        if not size > _SETTLED_ROTATION:
            break
        q = hold_rotation(config, rotation.rotated(q, scaled(min(1.0, 0.5 / size), rotvec)))
    return q


@routine
def hold(config: Struct, state: Struct, centre: Vector) -> None:
    c = vector_at(state.c, 0)
    q = hold_by_rotating(config, quaternion_at(state.q), c, centre)
    for k in range(3):
        is_held, normal, target = translation_condition(config, q, centre, k)
        if is_held:
            c = plus(c, target - dot(normal, c), normal)
    store_quaternion(state.q, q)
    store_vector(state.c, 0, c)


@routine
def fill_basis(config: Struct, work: Struct) -> None:
    """The free directions at `work.now`, which must have been described."""
    size, zero = 0, (0.0, 0.0, 0.0)
    first_coordinate = X if config.position_held else TX
    for j in range(6 + config.term_count):
        for k in range(6 + config.term_count):
            work.basis[j, k] = 0.0
    for k in range(4):
        is_free, rotvec, value = _free_rotation(config, work, k)
        if is_free:
            translation = zero  # what keeps each held coordinate still under this rotation
            for held in range(first_coordinate, first_coordinate + 3):
                if config.held[held]:
                    translation = plus(
                        translation,
                        -dot(vector_at(work.jacobian[held], 0), rotvec),
                        vector_at(work.jacobian[held], 3),
                    )
            _store_six(work.basis[size], rotvec, translation)
            work.basis_value[size] = value
            size += 1
    for value in range(first_coordinate, first_coordinate + 3):
        if not config.held[value]:
            _store_six(work.basis[size], zero, vector_at(work.jacobian[value], 3))
            work.basis_value[size] = value
            size += 1
    for k in range(config.term_count):
        work.basis[size, 6 + k], work.basis_value[size] = 1.0, POSE_VALUES + k
        size += 1
    work.size = size


@formula
def _free_rotation(config: Struct, work: Struct, k: int) -> tuple[bool, Vector, int]:
    """The k-th of four possible free rotations: whether it is one, its unit axis, and the value it is named for."""
    if config.rotation_chart == HELD_QUATERNION:
        # Part k moves, and the largest free part keeps the length. A part's gradient is the rotation that raises it.
        largest = -1
        for part in range(4):
            if not config.held[part] and (largest < 0 or abs(work.now.q[part]) > abs(work.now.q[largest])):
                largest = part
        if config.held[k] or k == largest or config.free_radius == 0.0:
            return False, axis(k), k
        ratio = work.now.q[k] / work.now.q[largest]
        return (
            True,
            unit(plus(vector_at(work.jacobian[k], 0), -ratio, vector_at(work.jacobian[largest], 0))),
            k,
        )
    if k == 3:
        return False, axis(k), k
    if config.rotation_chart == HELD_ANGLES:
        up = scaled(-1.0, vector_at(work.jacobian[X + 2], 3))
        axes = up, unit(vector_at(work.jacobian[PITCH], 0)), (0.0, 0.0, -1.0)
        return not config.held[HEADING + k], axes[k], HEADING + k
    return True, axis(k), QX + k
