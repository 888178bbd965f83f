"""Dense elimination: a Schur system whose blocks are the frames. It keeps the shared columns, then the residual."""

from typing import Any

import numpy as np

from posefit.adjustment.blocks import LocalJacobian
from posefit.adjustment.elimination import Elimination, Evaluation, Marginal, Rank, Step
from posefit.adjustment.pose_chain import chain_of, fill_view_map
from posefit.adjustment.reprojection import Linearisation, linearise
from posefit.adjustment.views import CAMERA, FRAME, TARGET, State
from posefit.geometry.vectors import ZERO, dot, vector_at
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.runtime.compiled import formula, kernel, routine, sweep
from posefit.solver.schur import Reduction, SchurSystem

_NO_LOCAL_COLUMNS = LocalJacobian(np.zeros((0, 0), np.int64), np.zeros((0, 2, 0)))


class FrameElimination(Elimination):
    reduction: Reduction  # undamped

    def linearise(self, state: State) -> Linearisation:
        return linearise(self.views, self.problem, state, with_rows=self.problem.has_local_columns)

    def assemble(self, at: Evaluation) -> Rank:
        self._at = at
        self._local = self.local_jacobian(at) if self.problem.has_local_columns else _NO_LOCAL_COLUMNS
        blocks, coupling, (kept,), scales = self.shares(np.zeros(len(at.state.frames), np.int64), 1)
        for rows in at.rows:
            _add_rows(*rows, blocks, coupling, kept)
        self.reduction = reduction = Reduction(SchurSystem(blocks, coupling, kept, scales))
        return Rank(reduction.rank, reduction.factor.dropped, reduction.dropped_in_blocks)

    def step(self, damping: float, cost: float) -> Step:
        reduction = Reduction(self.reduction.system, damping) if damping else self.reduction
        return Step(reduction.block_steps, reduction.kept_step, self._at.state.points, reduction.predicted)

    def remaining_decrease(self, cost: float, sigma: float) -> float:
        return self.reduction.predicted

    def marginal(self, columns: Ints) -> Marginal:
        reduction = self.reduction
        shared = reduction.factor.inverse[:, columns]
        frames = -reduction.roots @ (reduction.whitened[..., :-1] @ shared)
        step = np.append(reduction.kept_step[columns], reduction.block_steps)
        return Marginal(step, np.concatenate([shared[columns], frames.reshape(-1, len(columns))]))

    def shares(self, frame_group: Ints, groups: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The observations' part of the Schur system, with `kept` split by groups of frames."""
        views, problem, (state, tangents, linearised, _) = self.views, self.problem, self._at
        count, size = len(state.frames), problem.shared_size + 1
        sums: Any = (
            np.zeros((count, 6, 6)),
            np.zeros((count, 6, size)),
            np.zeros((groups, size, size)),
            np.zeros((count, 6)),
        )
        poses: Any = views.chain, *state.chain, problem.frames.centres, tangents.bases
        observed: Any = (
            views.first,
            linearised.normals,
            linearised.rows,
            *self._local,
            *problem.view_columns,
            frame_group,
            problem.camera_size + problem.targets.size,
        )
        _add_views(*poses, *observed, *sums)
        return sums  # type: ignore[no-any-return]


@kernel
def _add_views(
    chains: Ints,
    frames: Floats,
    extrinsics: Floats,
    targets: Floats,
    centres: Floats,
    bases: Floats,
    view_first: Ints,
    normals: Floats,
    rows: Floats,
    local_columns: Ints,  # this and the next are empty without local blocks
    local_jacobian: Floats,
    extrinsic_columns: Ints,
    target_columns: Ints,
    intrinsic_columns: Ints,
    frame_group: Ints,  # (F,): which of `kept` gets each frame's share
    first_local: int,
    blocks: Floats,  # this and the rest are zeros, to be filled
    coupling: Floats,
    kept: Floats,
    scales: Floats,
) -> None:
    width, most = normals.shape[1], normals.shape[1] + 12
    view_map, column, places = np.empty((18, 6)), np.empty(width), np.empty(most, np.int64)
    half, whole, mapped = np.empty((6, most)), np.empty((most, most)), np.empty(most)
    last_local = kept.shape[1] - 1 if len(local_columns) else first_local
    by_view, is_touched = np.zeros((last_local, width)), np.zeros(last_local, np.bool_)
    scratch = np.empty(local_columns.shape[1], np.uint64), np.empty(local_columns.shape[1])
    for view, row in enumerate(chains):
        frame, camera, target = row[FRAME], row[CAMERA], row[TARGET]
        fill_view_map(view_map, chain_of(row, frames, extrinsics, targets), bases[frame], centres[frame])
        # The directions of the transforms that are held are left out, from the last one on.
        moving = 18 if target_columns[target, 0] >= 0 else 12 if extrinsic_columns[camera, 0] >= 0 else 6
        size, sums = width - 6 + moving, kept[frame_group[frame]]
        for j in range(6):
            places[6 + j], places[12 + j] = extrinsic_columns[camera, j], target_columns[target, j]
        for j in range(moving, size):
            places[j] = intrinsic_columns[camera, j - moving] if j < size - 1 else len(sums) - 1
        for j in range(width):  # the rows of the intrinsics and the residual are finished by this
            _map_row(view_map, moving, normals[view, j], whole[moving - 6 + j] if j >= 6 else half[j])
        for j in range(moving):
            for k in range(width):
                column[k] = whole[moving - 6 + k, j] if k >= 6 else half[k, j]
            _map_row(view_map, moving, column, whole[j])
        _add_view(whole, places[:size], blocks[frame], coupling[frame], sums)
        _add_scales(normals[view], bases[frame], scales[frame])
        for i in range(view_first[view], view_first[view + 1] if len(local_columns) else 0):
            _add_local_rows(local_columns[i], local_jacobian[i], rows[i], scratch, by_view, is_touched, sums)
        for place in range(first_local, last_local):  # summed over the view before they are mapped
            if is_touched[place]:
                _map_row(view_map, moving, by_view[place], mapped)
                _add_local(place, mapped, places[:size], coupling[frame], sums)
                is_touched[place], by_view[place] = False, 0.0
    for sums in kept:
        _add_transpose(sums, first_local, last_local)


@routine
def _map_row(view_map: Floats, moving: int, row: Floats, mapped: Floats) -> None:
    """From the view's six columns to the `moving` ones of its chain. The rest stay as they are."""
    rotation, translation = vector_at(row, 0), vector_at(row, 3)
    for j in range(moving):
        mapped[j] = dot(vector_at(view_map[j], 0), rotation) + dot(vector_at(view_map[j], 3), translation)
    for j in range(6, len(row)):
        mapped[moving - 6 + j] = row[j]


@routine
def _add_view(whole: Floats, places: Ints, block: Floats, coupling: Floats, kept: Floats) -> None:
    for j in range(6):
        for k in range(6):
            block[j, k] += whole[j, k]
    for k in range(6, len(places)):
        if places[k] >= 0:
            for j in range(6):
                coupling[j, places[k]] += whole[j, k]
            for j in range(6, len(places)):
                if places[j] >= 0:
                    kept[places[j], places[k]] += whole[j, k]


@formula
def _add_scales(normal: Floats, basis: Floats, scales: Floats) -> None:
    """As for a lone pose, the rotations share one scale, and the translations another."""
    for j in range(6):
        if vector_at(basis[j], 0) != ZERO:
            scales[j] += 0.5 * (normal[0, 0] + normal[1, 1] + normal[2, 2])
        elif vector_at(basis[j], 3) != ZERO:
            scales[j] += 0.5 * (normal[3, 3] + normal[4, 4] + normal[5, 5])


@sweep
def _add_local_rows(
    columns: Ints,
    jacobian: Floats,
    rows: Floats,
    scratch: Any,
    by_view: Floats,
    is_touched: Mask,
    kept: Floats,
) -> None:
    """One observation's local columns: their products with the view's, and half of those with each other."""
    used, values = scratch
    for axis in range(2):
        count = 0
        for j in range(len(columns)):
            used[count], values[count] = columns[j], jacobian[axis, j]
            count += (columns[j] >= 0) & (jacobian[axis, j] != 0.0)
        for j in range(count):
            column, value = used[j], values[j]
            is_touched[column] = True
            for k in range(np.uint64(rows.shape[1])):
                by_view[column, k] += value * rows[axis, k]
            for k in range(np.uint64(j)):
                kept[column, used[k]] += value * values[k]
            kept[column, column] += 0.5 * value * value


@routine
def _add_transpose(kept: Floats, first: int, end: int) -> None:
    for j in range(first, end):
        for k in range(first, j + 1):
            kept[j, k] = kept[k, j] = kept[j, k] + kept[k, j]


@routine
def _add_local(column: int, mapped: Floats, places: Ints, coupling: Floats, kept: Floats) -> None:
    """One local column's products with its view's columns, which are `mapped`."""
    for j in range(len(places)):
        if j < 6:
            coupling[j, column] += mapped[j]
        elif places[j] >= 0:
            kept[places[j], column] += mapped[j]
            kept[column, places[j]] += mapped[j]


@kernel
def _add_rows(
    columns: Ints, jacobian: Floats, residuals: Floats, blocks: Floats, coupling: Floats, kept: Floats
) -> None:
    """A residual's `Rows`."""
    first_shared, width = 6 * len(blocks), columns.shape[1]
    last = first_shared + len(kept) - 1
    for i in range(len(residuals)):
        for j in range(width + 1):
            left, factor = (columns[i, j], jacobian[i, j]) if j < width else (last, residuals[i])
            for k in range(width + 1 if left >= 0 else 0):
                right, value = (columns[i, k], jacobian[i, k]) if k < width else (last, residuals[i])
                if left >= first_shared and right >= first_shared:
                    kept[left - first_shared, right - first_shared] += factor * value
                elif right >= first_shared:
                    coupling[left // 6, left % 6, right - first_shared] += factor * value
                elif left < first_shared and right >= 0:
                    blocks[left // 6, left % 6, right % 6] += factor * value
