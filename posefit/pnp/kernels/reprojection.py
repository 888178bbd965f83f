"""Residuals and Jacobian columns of a frame's observations, a block of points at a time.

In `work.columns`, point i of a block has its u in row i and its v in row BLOCK + i. With fixed offsets
and unsigned indices, the loops over points compile to vector instructions.
"""

import math
from typing import Any

import numpy as np

from posefit.geometry.lenses import models, projection
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at
from posefit.geometry.vectors import Vector, cross, plus, times, vector_at
from posefit.pnp.kernels.layout import BLOCK, PIXEL, POINT, WHITENING
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import formula, routine, sweep
from posefit.solver.losses import loss_and_weight

RESIDUAL = 6
"""The residuals' column, until lens terms are put before it."""


@formula
def point_at(observations: Floats, index: int) -> Vector:
    i = np.uint64(index)
    return observations[POINT, i], observations[POINT + 1, i], observations[POINT + 2, i]


@sweep
def fill_columns(work: Struct, state: Struct, observations: Floats, first: int, count: int) -> None:
    """The pose's six columns and the residuals.

    A point that cannot be seen gets an infinite residual, so that no step gains by losing it.
    """
    rotation, translation = matrix_from_quaternion(quaternion_at(state.q)), vector_at(state.c, 0)
    view = rotation, translation, models.terms_of(state.lens)
    complexity = models.complexity_of(state.lens)
    if complexity == models.PLAIN:
        for i in range(count):
            _fill_point(work, view, observations, first, i, models.PLAIN)
    elif complexity == models.EXTENDED:
        for i in range(count):
            _fill_point(work, view, observations, first, i, models.EXTENDED)
    elif complexity == models.WIDE:
        for i in range(count):
            _fill_point(work, view, observations, first, i, models.WIDE)
    else:
        for i in range(count):
            _fill_point(work, view, observations, first, i, models.SPLINED)


@formula
def _fill_point(work: Struct, view: Any, observations: Floats, first: int, i: int, complexity: int) -> None:
    rotation, translation, lens = view
    rotated = times(rotation, point_at(observations, first + i))
    u, v, u_by_point, v_by_point, seen = projection.project_point(
        lens, plus(rotated, 1.0, translation), complexity
    )
    at = np.uint64(first + i)
    _store_row(work, i, rotated, u_by_point, observations[PIXEL, at] - (u if seen else math.inf))
    _store_row(work, BLOCK + i, rotated, v_by_point, observations[PIXEL + 1, at] - v)


@formula
def _store_row(work: Struct, index: int, rotated: Vector, by_point: Vector, residual: float) -> None:
    columns, row = work.columns, np.uint64(index)
    columns[0, row], columns[1, row], columns[2, row] = cross(rotated, by_point)
    columns[3, row], columns[4, row], columns[5, row] = by_point
    columns[RESIDUAL, row] = residual


@routine
def insert_lens_columns(
    config: Struct, work: Struct, state: Struct, observations: Floats, first: int, count: int
) -> None:
    rotation, lens = matrix_from_quaternion(quaternion_at(state.q)), models.terms_of(state.lens)
    columns, last, complexity = work.columns, RESIDUAL + config.term_count, models.complexity_of(state.lens)
    for i in range(count):
        point = plus(times(rotation, point_at(observations, first + i)), 1.0, vector_at(state.c, 0))
        columns[last, i], columns[last, BLOCK + i] = columns[RESIDUAL, i], columns[RESIDUAL, BLOCK + i]
        for k in range(config.term_count):
            jacobian = projection.pixel_by_term(lens, point, config.fitted_terms[k], complexity)
            columns[RESIDUAL + k, i], columns[RESIDUAL + k, BLOCK + i] = jacobian


@sweep
def residual_squares(work: Struct, count: int) -> float:
    columns, total = work.columns, 0.0
    for i in range(count):
        du, dv = columns[RESIDUAL, i], columns[RESIDUAL, BLOCK + i]
        total += du * du + dv * dv
    return total


@routine
def weigh_columns(config: Struct, work: Struct, observations: Floats, first: int, count: int) -> float:
    """Whiten each point's rows, and weigh them for the loss. Returns the sum of the losses."""
    columns, last, total = work.columns, RESIDUAL + config.term_count, 0.0
    for i in range(count):
        uu, vu, vv = 1.0, 0.0, 1.0
        if work.whitened:
            uu, vu, vv = vector_at(observations[:, first + i], WHITENING)
        du, dv = uu * columns[last, i], vu * columns[last, i] + vv * columns[last, BLOCK + i]
        loss, weight = loss_and_weight(config.loss, config.loss_scale, du * du + dv * dv)
        total += loss
        work.weights[0, i], work.weights[1, i], work.weights[2, i] = weight * uu, weight * vu, weight * vv
        for j in range(last + 1):
            columns[j, BLOCK + i] = weight * (vu * columns[j, i] + vv * columns[j, BLOCK + i])
            columns[j, i] *= weight * uu
    return total


@sweep
def add_normal_equations(work: Struct, count: int) -> None:
    """Add the block's share of [J | r]ᵀ[J | r] to `work.trial_factor`, in tiles that fit the registers."""
    _add_tile(work, count, 0, 0)
    _add_tile(work, count, 0, 3)
    _add_tile(work, count, 3, 3)


@formula
def _add_tile(work: Struct, count: int, top: int, left: int) -> None:
    zero = (0.0, 0.0, 0.0)
    sums = (zero, zero, zero, zero)
    for i in range(count):
        sums = add_products(work, BLOCK + i, top, left, add_products(work, i, top, left, sums))
    (aa, ba, ca), (ab, bb, cb), (ac, bc, cc), (ar, br, cr) = sums
    normal = work.trial_factor
    add_three(normal[top], left, (aa, ab, ac))
    if top == left:  # what is left out here is never computed
        add_three(normal[top + 1], left, (0.0, bb, bc))
        normal[top + 2, left + 2] += cc
        add_three(normal[:, RESIDUAL], top, (ar, br, cr))
    else:
        add_three(normal[top + 1], left, (ba, bb, bc))
        add_three(normal[top + 2], left, (ca, cb, cc))


@formula
def add_products(work: Struct, index: int, top: int, left: int, sums: Any) -> Any:
    columns, row = work.columns, np.uint64(index)
    a, b, one, two = np.uint64(top), np.uint64(left), np.uint64(1), np.uint64(2)
    three = columns[a, row], columns[a + one, row], columns[a + two, row]
    return (
        plus(sums[0], columns[b, row], three),
        plus(sums[1], columns[b + one, row], three),
        plus(sums[2], columns[b + two, row], three),
        plus(sums[3], columns[RESIDUAL, row], three),
    )


@formula
def add_three(array: Any, first: int, v: Vector) -> None:
    array[first] += v[0]
    array[first + 1] += v[1]
    array[first + 2] += v[2]
