"""Each view's residuals and normal equations, over its own columns: rotation, translation, intrinsics, residual."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from posefit.adjustment.pose_chain import chain_of, view_centre, view_pose
from posefit.adjustment.problem import Problem
from posefit.adjustment.views import CAMERA, FRAME, TARGET, State, Views
from posefit.geometry.lenses import models, projection
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at, store_quaternion
from posefit.geometry.vectors import ZERO, plus, store_vector, times, vector_at
from posefit.pnp.kernels import reprojection
from posefit.pnp.kernels.layout import BLOCK, MOST_COLUMNS, OBSERVATION_ROWS, PIXEL, POINT, WHITENING, WORK
from posefit.pnp.kernels.problem import copy_lens
from posefit.pnp.kernels.reprojection import RESIDUAL
from posefit.runtime.arrays import Floats, Ints, Struct
from posefit.runtime.compiled import formula, kernel, on_stack, routine, sweep
from posefit.runtime.threads import parallel_for
from posefit.solver.losses import SQUARED

_CHUNK = 4_000  # observations for one thread at a time

_SCRATCH = np.dtype(
    [("by_slot", "f8", (models.LENS_SIZE, 2 * BLOCK)), ("sums", "f8", (MOST_COLUMNS + 4, MOST_COLUMNS + 4))],
    align=True,
)


class Linearisation(NamedTuple):
    """With w = 6 + K + 1 columns, K being the most terms that any lens has free."""

    squares: Floats  # (V,): Σ du² + dv², unweighted
    losses: Floats  # (V,)
    normals: Floats  # (V, w, w): [J | r]ᵀ[J | r], weighted
    rows: Floats  # (N, 2, w): [J | r], weighted
    residuals: Floats  # (N, 2), unweighted


def linearise(
    views: Views,
    problem: Problem,
    state: State,
    with_rows: bool = False,
    residuals_only: bool = False,
    room: Floats | None = None,
) -> Linearisation:
    """Parts not asked for are empty. With `room`, the rows are written there."""
    count, total, width = len(views.chain), len(views.pixels), 7 + problem.intrinsics.slots.shape[1]
    result = Linearisation(
        np.empty(count),
        np.empty(count),
        np.empty((0 if residuals_only else count, width, width)),
        np.empty((total if with_rows else 0, 2, width)) if room is None else room,
        np.empty((total if residuals_only else 0, 2)),
    )

    observed = views.chain, views.first, views.point_idx, views.pixels, views.weights
    arguments: Any = (
        problem.configs,
        *observed,
        *state.chain,
        problem.frames.centres,
        state.lenses,
        state.points,
        *result,
    )

    if total <= 3 * _CHUNK:  # waking a thread would cost more than it saves
        _linearise(0, count, *arguments)
    else:
        edges = [*np.searchsorted(views.first, range(0, total, _CHUNK)).tolist(), count]
        parallel_for(lambda span: _linearise(*span, *arguments), list(itertools.pairwise(edges)))
    return result


def residuals_of(views: Views, problem: Problem, state: State) -> Floats:
    """(N, 2), unweighted; not finite where the point cannot be seen."""
    return linearise(views, problem, state, residuals_only=True).residuals


def residual_lengths(views: Views, problem: Problem, state: State) -> Floats:
    """(N,), each over its observation's relative noise; infinite where the point cannot be seen."""
    residuals = residuals_of(views, problem, state)
    lengths = np.fmin(np.sqrt(np.einsum("ij,ij->i", residuals, residuals)), math.inf)  # NaN becomes infinite
    return np.asarray(lengths * views.weights if len(views.weights) else lengths)


@kernel
def _linearise(
    first_view: int,
    end_view: int,
    configs: Any,
    chains: Ints,
    view_first: Ints,
    point_idx: Ints,
    pixels: Floats,
    weights: Floats,
    frames: Floats,
    extrinsics: Floats,
    targets: Floats,
    centres: Floats,
    lenses: Floats,
    points: Floats,
    squares: Floats,
    losses: Floats,
    normals: Floats,
    rows: Floats,
    residuals: Floats,
) -> None:
    work, scratch, observations = on_stack(WORK), on_stack(_SCRATCH), np.zeros((OBSERVATION_ROWS, BLOCK))
    work.whitened, width, state = len(weights) > 0, normals.shape[1], work.now
    _clear(work.columns, len(work.columns), 2 * BLOCK)
    for view in range(first_view, end_view):
        chain, camera = chain_of(chains[view], frames, extrinsics, targets), chains[view, CAMERA]
        config, centre = configs[camera], view_centre(chain[TARGET], centres[chains[view, FRAME]])
        q, c = view_pose(chain)
        store_quaternion(state.q, q)
        store_vector(state.c, 0, c)
        copy_lens(state.lens, lenses[camera])
        _clear(scratch.sums, width + 2, width + 2)
        has_focal_length = min(state.lens[models.FX], state.lens[models.FY]) > 0.0
        squares[view], losses[view] = 0.0, 0.0 if has_focal_length else math.inf
        for first in range(view_first[view], view_first[view + 1], BLOCK):
            count = min(BLOCK, view_first[view + 1] - first)
            for i in range(count):
                for k in range(3):
                    observations[POINT + k, i] = points[point_idx[first + i], k] - centre[k]
                observations[PIXEL, i] = pixels[first + i, 0]
                observations[PIXEL + 1, i] = pixels[first + i, 1]
                if work.whitened:
                    observations[WHITENING, i] = observations[WHITENING + 2, i] = weights[first + i]
            reprojection.fill_columns(work, state, observations, 0, count)
            loss = reprojection.residual_squares(work, count)
            squares[view] += loss
            if len(residuals):
                for i in range(count):
                    residuals[first + i, 0] = work.columns[RESIDUAL, i]
                    residuals[first + i, 1] = work.columns[RESIDUAL, BLOCK + i]
                continue
            if config.term_count and state.lens[models.SPLINE] != 0.0:  # its terms share no arithmetic
                reprojection.insert_lens_columns(config, work, state, observations, 0, count)
            elif config.term_count:
                _insert_lens_columns(config, work, scratch, observations, count)
            if work.whitened or config.loss != SQUARED:
                loss = reprojection.weigh_columns(config, work, observations, 0, count)
            losses[view] += loss
            _add_products(work, scratch, count, width)
            if len(rows):
                _copy_rows(work, rows[first : first + count])
        for j in range(width if len(normals) else 0):
            for k in range(j, width):
                normals[view, j, k] = normals[view, k, j] = scratch.sums[j, k]


@routine
def _clear(array: Any, rows: int, columns: int) -> None:
    for j in range(rows):
        for k in range(columns):
            array[j, k] = 0.0


@routine
def _copy_rows(work: Struct, rows: Floats) -> None:
    for i in range(len(rows)):
        for j in range(rows.shape[2]):
            rows[i, 0, j], rows[i, 1, j] = work.columns[j, i], work.columns[j, BLOCK + i]


@sweep
def _insert_lens_columns(
    config: Struct, work: Struct, scratch: Struct, observations: Floats, count: int
) -> None:
    """The derivatives by all of a lens's terms share most of their arithmetic: make them all, then pick."""
    state, last, highest = work.now, RESIDUAL + config.term_count, 0
    view = matrix_from_quaternion(quaternion_at(state.q)), vector_at(state.c, 0), models.terms_of(state.lens)
    for k in range(config.term_count):
        highest = max(highest, config.fitted_terms[k] % models.FOCAL)
    complexity = models.complexity_of(state.lens)
    if complexity == models.PLAIN and highest < models.K4:
        for i in range(count):
            _store_derivatives(scratch, view, observations, i, models.PLAIN)
    elif complexity != models.WIDE:
        for i in range(count):
            _store_derivatives(scratch, view, observations, i, models.EXTENDED)
    else:
        for i in range(count):
            _store_derivatives(scratch, view, observations, i, models.WIDE)
    columns = work.columns
    for row in range(2 * BLOCK):
        columns[last, row] = columns[RESIDUAL, row]
    for k in range(config.term_count):
        slot = config.fitted_terms[k]
        for row in range(2 * BLOCK):
            columns[RESIDUAL + k, row] = scratch.by_slot[slot, row]


@formula
def _store_derivatives(scratch: Struct, view: Any, observations: Floats, i: int, complexity: int) -> None:
    rotation, translation, lens = view
    point = plus(times(rotation, reprojection.point_at(observations, i)), 1.0, translation)
    place = scratch, i, lens, point, complexity
    _store_five(place, models.FX)
    _store_five(place, models.K1)
    _store_one(place, models.FOCAL)
    if complexity == models.EXTENDED:
        _store_five(place, models.K4)
        _store_five(place, models.S2)
    if complexity == models.WIDE:
        _store_five(place, models.TAU_X)


@formula
def _store_five(place: Any, slot: int) -> None:
    """Written out, so that each slot is a constant and its branches fold away."""
    _store_one(place, slot)
    _store_one(place, slot + 1)
    _store_one(place, slot + 2)
    _store_one(place, slot + 3)
    _store_one(place, slot + 4)


@formula
def _store_one(place: Any, slot: int) -> None:
    scratch, i, lens, point, complexity = place
    du, dv = projection.pixel_by_term(lens, point, slot, complexity)
    scratch.by_slot[slot, np.uint64(i)], scratch.by_slot[slot, np.uint64(BLOCK + i)] = du, dv


@sweep
def _add_products(work: Struct, scratch: Struct, count: int, width: int) -> None:
    """Add the columns' products to the upper triangle of `scratch.sums`, three by three."""
    for top in range(0, width, 3):
        for left in range(top, width, 3):
            sums = (ZERO, ZERO, ZERO, ZERO)
            for i in range(count):
                sums = reprojection.add_products(work, i, left, top, sums)
                sums = reprojection.add_products(work, BLOCK + i, left, top, sums)
            for j in range(3):
                reprojection.add_three(scratch.sums[top + j], left, sums[j])
