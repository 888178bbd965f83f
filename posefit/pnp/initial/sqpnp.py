"""Poses that bring the points nearest to their rays, in the manner of SQPnP (Terzakis and Lourakis).

With y = (c, r₁, r₂, r₃), the translation and the rotation's columns, the squared distances of the
points from their rays sum to a quadratic form |U y|². `cloud.factor` holds the triangular U. Its first
three rows give the best c for any rotation; the other nine leave a form in the rotation alone, whose
minima over SO(3) cost the same to find for a million points as for four.
"""

import math

from posefit.geometry.rotation import Quaternion, matrix_from_quaternion, rotated
from posefit.geometry.vectors import (
    ZERO,
    Matrix,
    Vector,
    axis,
    cofactors,
    cross,
    dot,
    plus,
    plus_identity,
    plus_outer,
    scaled,
    store_vector,
    times,
    trace,
    transposed,
    vector_at,
)
from posefit.inference.thresholds import MOST_ROUNDS
from posefit.pnp.initial.rays import RAY, WEIGHT, column
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import formula, routine, sweep
from posefit.solver.dense import back_substitute, cholesky

SPARE = 12
"""The factor's last column, for a right-hand side."""
_SETTLED_STEP = 1e-7  # a squared angle; the refinement in pixels does the rest


@sweep
def _moments(rays: Floats, count: int, a: int, b: int) -> tuple[Vector, Vector, Vector]:
    """With w = weight · row a · row b: the diagonal and off-diagonal of Σ w v vᵀ, and Σ w v."""
    diagonal = off_diagonal = first = ZERO
    for i in range(count):
        x, y, z = column(rays, RAY, i)
        weight = rays[WEIGHT, i] * rays[a, i] * rays[b, i]
        diagonal = plus(diagonal, weight, (x * x, y * y, z * z))
        off_diagonal = plus(off_diagonal, weight, (x * y, x * z, y * z))
        first = plus(first, weight, (x, y, z))
    return diagonal, off_diagonal, first


@routine
def fill_form(cloud: Struct, rays: Floats) -> None:
    """Fill `cloud.factor`, and `cloud.depth`, whose product with y is the mean depth along the rays."""
    form, total = cloud.factor, 0.0
    for a in range(4):
        for b in range(a, 4):
            (xx, yy, zz), (xy, xz, yz), first = _moments(rays, cloud.count, a, b)
            if b == 0:
                total = xx + yy + zz
            if a == 0:
                store_vector(cloud.depth, 3 * b, scaled(1.0 / total, first))
            ridge = 1e-12 * total if a == b else 0.0  # on rotations this adds only a constant
            store_vector(form[3 * a], 3 * b, (yy + zz + ridge, -xy, -xz))
            store_vector(form[3 * a + 1], 3 * b, (-xy, xx + zz + ridge, -yz))
            store_vector(form[3 * a + 2], 3 * b, (-xz, -yz, xx + yy + ridge))
    for j in range(12):
        form[j, SPARE] = cloud.depth[j]
        for k in range(j):
            form[j, k] = 0.0
    cholesky(form, SPARE, 0.0)


@routine
def solve_linear(cloud: Struct, size: int) -> float:
    """`cloud.solved` ∝ the best y of unit mean depth, rotation or not. Returns its cost.

    A size of 12 gives a projective camera; 9, the homography of the cloud's plane.
    """
    back_substitute(cloud, cloud.factor, size, SPARE)
    total = 0.0
    for j in range(size):
        total += cloud.factor[j, SPARE] * cloud.factor[j, SPARE]
    return 1.0 / total


@formula
def _row_times(row: Floats, columns: Matrix) -> float:
    return (
        dot(vector_at(row, 3), columns[0])
        + dot(vector_at(row, 6), columns[1])
        + dot(vector_at(row, 9), columns[2])
    )


@routine
def best_translation(cloud: Struct, q: Quaternion) -> Vector:
    columns, factor = transposed(matrix_from_quaternion(q)), cloud.factor
    z = -_row_times(factor[2], columns) / factor[2, 2]
    y = -(_row_times(factor[1], columns) + factor[1, 2] * z) / factor[1, 1]
    return -(_row_times(factor[0], columns) + factor[0, 1] * y + factor[0, 2] * z) / factor[0, 0], y, z


@routine
def angular_cost(cloud: Struct, q: Quaternion, c: Vector) -> float:
    """About the sum of squared angles between points and rays; negative for a pose that faces away."""
    columns, total = transposed(matrix_from_quaternion(q)), 0.0
    for j in range(12):
        distance = dot(vector_at(cloud.factor[j], 0), c) + _row_times(cloud.factor[j], columns)
        total += distance * distance
    depth = dot(vector_at(cloud.depth, 0), c) + _row_times(cloud.depth, columns)
    return total / (depth * abs(depth))


@formula
def _expand(cloud: Struct, q: Quaternion) -> tuple[float, Vector, Matrix, Matrix]:
    """The form at q; then half its gradient by a rotation, half its Hessian, and that without curvature."""
    columns = transposed(matrix_from_quaternion(q))
    cost, gradient, gauss, pull = 0.0, ZERO, (ZERO, ZERO, ZERO), (ZERO, ZERO, ZERO)
    for j in range(3, 12):
        row = cloud.factor[j]
        parts = vector_at(row, 3), vector_at(row, 6), vector_at(row, 9)
        distance = _row_times(row, columns)
        gradient_row = plus(cross(columns[0], parts[0]), 1.0, cross(columns[1], parts[1]))
        gradient_row = plus(gradient_row, 1.0, cross(columns[2], parts[2]))
        cost += distance * distance
        gradient = plus(gradient, distance, gradient_row)
        gauss = plus_outer(gauss, gradient_row, gradient_row)
        pull = (
            plus(pull[0], distance, parts[0]),
            plus(pull[1], distance, parts[1]),
            plus(pull[2], distance, parts[2]),
        )
    hessian = plus_identity(gauss, -cost)
    for k in range(3):
        half = scaled(0.5, pull[k])
        hessian = plus_outer(plus_outer(hessian, half, columns[k]), columns[k], half)
    return cost, gradient, hessian, gauss


@routine
def polish(cloud: Struct, q: Quaternion) -> Quaternion:
    """The form's minimum over rotations that lies downhill of q, by sequential quadratic steps."""
    lowest, rotvec = math.inf, ZERO
    for _ in range(MOST_ROUNDS):
        trial = rotated(q, rotvec)
        cost, gradient, hessian, gauss = _expand(cloud, trial)
        if cost < lowest:
            q, lowest, inverse = trial, cost, cofactors(hessian)
            if not (hessian[0][0] > 0.0 and inverse[2][2] > 0.0 and dot(hessian[0], inverse[0]) > 0.0):
                hessian = plus_identity(gauss, 1e-7 * trace(gauss))
                inverse = cofactors(hessian)
            rotvec = scaled(-1.0 / dot(hessian[0], inverse[0]), times(inverse, gradient))
            rotvec = scaled(1.0 / max(1.0, math.sqrt(dot(rotvec, rotvec))), rotvec)
        else:
            rotvec = scaled(0.3, rotvec)
        if not dot(rotvec, rotvec) > _SETTLED_STEP:
            break
    return q


@formula
def translation_covariance(cloud: Struct) -> Matrix:
    """The inverse of the form's block for c: how freely c moves in each direction."""
    covariance = (ZERO, ZERO, ZERO)
    for k in range(3):
        back_substitute(cloud, cloud.factor, k, k)
        above = cloud.solved[0] if k > 0 else 0.0, cloud.solved[1] if k > 1 else 0.0, 0.0
        root = scaled(1.0 / cloud.factor[k, k], plus(axis(k), -1.0, above))
        covariance = plus_outer(covariance, root, root)
    return covariance
