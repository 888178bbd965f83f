"""What the factor at a minimum says: how far each value may be off, and how far each point is.

The factor R gives directions d₁ … d_size over the columns. The first `rank` are the columns of R⁻¹, so
the covariance for unit noise is Σ d dᵀ. The rest span the null space.
"""

import math

import numpy as np

from posefit.geometry.lenses import models
from posefit.geometry.vectors import dot, vector_at
from posefit.pnp.kernels import parameters
from posefit.pnp.kernels.layout import BLOCK, POSE_VALUES, SCORES
from posefit.pnp.kernels.problem import (
    PoseProblem,
    column_scales,
    column_square,
    fill_block,
    step_over_columns,
)
from posefit.runtime.arrays import Floats, Ints, Struct
from posefit.runtime.compiled import formula, routine, sweep
from posefit.solver.dense import back_substitute

WEIGHTED, STUDENTISED, SIDE = range(3)
"""Rows of `squared_residuals`: a point's weighted |r|²; that over its variance under a fit without it; and ±1 for
each of two motions."""
_MOVED = 1e-5  # a null direction moves a value if by this share of what any direction could


@routine
def fill_directions(config: Struct, work: Struct) -> None:
    """Row j of `work.damped` becomes direction j. A null direction has unit length in scaled columns."""
    for j in range(work.size):
        before = min(j, work.rank)
        back_substitute(work, work.factor, before, j)
        length = work.factor[j, j] if j < work.rank else work.scale[work.order[j]]
        for k in range(work.size):
            work.step[work.order[k]] = (-work.solved[k] if k < before else 1.0 if k == j else 0.0) / length
        step_over_columns(config, work)
        for k in range(6 + config.term_count):
            work.damped[j, k] = work.step[k]


@routine
def fill_covariance_factor(config: Struct, work: Struct, covariance_factor: Floats) -> int:
    """Fill L, with L Lᵀ the values' covariance for unit noise. Returns a bit for each unobservable value."""
    rotation_scale, translation_scale = column_scales(work)
    unobservable = 0
    for value in range(POSE_VALUES + config.term_count):
        if value < POSE_VALUES:
            by_rotation = vector_at(work.jacobian[value], 0)
            by_translation = vector_at(work.jacobian[value], 3)
            reach = (
                math.sqrt(dot(by_rotation, by_rotation)) / rotation_scale
                + math.sqrt(dot(by_translation, by_translation)) / translation_scale
            )
        else:
            reach = 1.0 / math.sqrt(column_square(work, value - POSE_VALUES + 6))
        for j in range(6 + config.term_count):
            is_moved = j < work.size and not config.held[value]
            derivative = parameters.derivative_along(work, value, work.damped[j]) if is_moved else 0.0
            covariance_factor[value, j] = derivative if j < work.rank else 0.0
            if j >= work.rank and abs(derivative) > _MOVED * reach:
                unobservable |= 1 << value
    return unobservable


@formula
def unit_std(covariance_factor: Floats, value: int) -> float:
    variance = 0.0
    for j in range(covariance_factor.shape[1]):
        variance += covariance_factor[value, j] * covariance_factor[value, j]
    return math.sqrt(variance)


@formula
def relative_size(config: Struct, work: Struct, direction: Floats, weakest: Floats) -> float:
    """Write a direction's rotation, its translation over the distance, and its share of the focal length.

    Returns one squared size for them, in which 1 rad counts as much as 1.5 distances or focal lengths.
    """
    rotation_scale, translation_scale = column_scales(work)
    c = vector_at(work.now.c, 0)
    # The second is the points' radius.
    distance = max(math.sqrt(dot(c, c)), rotation_scale / translation_scale)
    weakest[6] = 0.0
    for k in range(config.term_count):
        if parameters.lens_slot(config.fitted_terms[k]) <= models.FY:
            weakest[6] = direction[6 + k] / work.now.lens[models.FX]
    for k in range(3):
        weakest[k], weakest[3 + k] = direction[k], direction[3 + k] / distance
    rotvec, translation = vector_at(weakest, 0), vector_at(weakest, 3)
    return float(max(dot(rotvec, rotvec), max(dot(translation, translation), weakest[6] * weakest[6]) / 2.25))


@routine
def fill_squared_residuals(
    problem: PoseProblem, source_row: Ints, total: int, squared_residuals: Floats
) -> tuple[float, float, float]:
    """For `total` points. Returns, of those used: Σ leverage, the largest studentised square, and the kurtosis.

    With H a point's 2×2 leverage, its residual's covariance is I − H if it was used, and I + H if not. So a
    point far from the rest is not blamed for that alone, and one that drags the fit to itself cannot hide.
    """
    config, work = problem.config, problem.work
    last, leverage, worst, sum_of_two, sum_of_four = 6 + config.term_count, 0.0, 0.0, 1e-150, 0.0
    for first in range(0, total, BLOCK):
        count = min(BLOCK, total - first)
        fill_block(config, work, work.now, problem.observations, first, count)
        _fill_leverage(work, problem.observations[SCORES:], first, count, last)
        for i in range(count):
            is_used = first + i < work.count
            sign = -1.0 if is_used else 1.0
            uu = 1.000001 + sign * work.leverage[0, i]
            uv = sign * work.leverage[1, i]
            vv = 1.000001 + sign * work.leverage[2, i]
            du, dv = work.columns[last, i], work.columns[last, BLOCK + i]
            studentised = (vv * du * du - 2.0 * uv * du * dv + uu * dv * dv) / (uu * vv - uv * uv)
            is_seen = du * du + dv * dv < math.inf
            squared_residuals[WEIGHTED, source_row[first + i]] = du * du + dv * dv if is_seen else math.inf
            squared_residuals[STUDENTISED, source_row[first + i]] = studentised if is_seen else math.inf
            if is_used:
                leverage += work.leverage[0, i] + work.leverage[2, i]
                worst = max(worst, studentised)
                sum_of_two += studentised
                sum_of_four += studentised * studentised
    return leverage, worst, work.count * sum_of_four / (sum_of_two * sum_of_two)


@sweep
def _fill_leverage(work: Struct, scores: Floats, first: int, count: int, width: int) -> None:
    """Rows 0 to 2 of `work.leverage` become H_uu, H_uv and H_vv: Σ (J d)(J d)ᵀ over the directions."""
    sums, columns = work.leverage, work.columns
    for i in range(count):
        sums[0, i] = sums[1, i] = sums[2, i] = sums[3, i] = sums[4, i] = 0.0
    for j in range(work.rank):
        for k in range(width):
            part = work.damped[j, k]
            for i in range(count if part != 0.0 else 0):
                sums[3, i] += part * columns[k, i]
                sums[4, i] += part * columns[k, BLOCK + i]
        for i in range(count):
            u, v = sums[3, i], sums[4, i]
            sums[0, i], sums[1, i], sums[2, i] = sums[0, i] + u * u, sums[1, i] + u * v, sums[2, i] + v * v
            sums[3, i] = sums[4, i] = 0.0
            scores[j, np.uint64(first + i)] = u * columns[width, i] + v * columns[width, BLOCK + i]
