"""Sparse elimination: a Schur system whose blocks are the points. It keeps the frames' and the shared columns.

Each view is one of the system's runs. So is each further row: a run with no observations and one column.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from posefit.adjustment.elimination import Elimination, Evaluation, Marginal, Rank, Step
from posefit.adjustment.pose_chain import chain_of, fill_view_map, view_geometry
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import Linearisation, linearise
from posefit.adjustment.residuals import Rows
from posefit.adjustment.views import CAMERA, FRAME, TARGET, State, Views
from posefit.geometry.vectors import dot, matrix_at, plus, store_vector, times, vector_at
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import kernel
from posefit.solver.sparse_kernels import Tracks, entry_at
from posefit.solver.sparse_map import ColumnMap
from posefit.solver.sparse_schur import BlockPriors, Factor, SparseReduction, SparseSchurSystem
from posefit.solver.sparse_structure import Groups, Structure

_MOST_OUTWARD = 0.8  # of a point's inverse distance, that one step may take away
_NEAR = 1e-4  # of the cost: the next step's gain, if gains go on shrinking as they last did
_SLIGHT_GAIN = 1e-5  # of the cost: a step ends the fit if it gains less, and moves nothing by half its std
_MARGINAL_DAMPING = 1e-9  # it keeps the gauge's steps finite


class _FurtherRows(NamedTuple):
    """Rows over the kept columns. Each adds sign · [J | r]ᵀ[J | r] to the normal equations."""

    counts: Ints  # (m,): of each row's entries
    columns: Ints
    values: Floats
    residuals: Floats  # (m,)
    signs: Floats  # (m,)


class PointElimination(Elimination):
    """A reduced system is dear, so only those of the steps are made."""

    def __init__(self, views: Views, problem: Problem) -> None:
        super().__init__(views, problem)
        self._width = 6 + problem.intrinsics.slots.shape[1]
        room = np.empty((len(views.pixels) + 1, 2, self._width + 1))
        self._rows, room[-1] = room[:-1], 0.0
        self._structure: Structure | None = None
        self._system: SparseSchurSystem | None = None
        self._factor: Factor | None = None
        self._predictions = (0.0, 0.0)  # of the last two steps
        self._cost = 0.0  # of the last
        self._gain = math.inf

    def linearise(self, state: State) -> Linearisation:
        self._system = None
        return linearise(self.views, self.problem, state, room=self._rows)

    @property
    def system(self) -> SparseSchurSystem:
        """To halve the memory, each trial overwrites the rows; after one that failed, they are made again."""
        if self._system is None:
            self._system = self._assembled(self._at._replace(linearised=self.linearise(self._at.state)))
        return self._system

    def assemble(self, at: Evaluation) -> Rank:
        self._at, first_shared = at, self.problem.first_shared
        self._system = system = self._assembled(at)
        is_dropped = ~system.is_kept
        in_frames = is_dropped[:first_shared].reshape(-1, 6) & (at.tangents.names >= 0)
        dropped_columns = is_dropped[first_shared:].nonzero()[0].tolist()
        return Rank(
            system.block_rank + system.kept_rank, dropped_columns, in_frames, system.dropped_in_blocks
        )

    def step(self, damping: float, cost: float) -> Step:
        """Near the minimum the reduced system hardly changes, so a factor then serves a second step."""
        system, (before, last), points = self.system, self._predictions, self._at.state.points
        is_near = cost < self._cost and last * last < _NEAR * cost * before
        factor = self._factor if is_near else None
        self._factor = None  # its memory is free for the next
        step = SparseReduction(system, factor.damping if factor else damping).step(factor)
        self._predictions, self._cost, self._gain = (last, step.predicted), cost, step.most_gain
        self._factor = None if factor else step.factor
        stepped, structure, first_shared = np.empty(points.shape), system.structure, self.problem.first_shared
        structure.over_blocks(
            _step_points, structure.tracks, self._positions, points, step.blocks, system.block_scales, stepped
        )
        return Step(
            step.kept[:first_shared].reshape(-1, 6), step.kept[first_shared:], stepped, step.predicted
        )

    def remaining_decrease(self, cost: float, sigma: float) -> float:
        """The last step's prediction stands in for it."""
        return (
            0.0 if self._gain < _SLIGHT_GAIN * cost and self._gain < sigma**2 / 8 else min(self._gain, cost)
        )

    def marginal(self, columns: Ints) -> Marginal | None:
        system, first_shared = self.system, self.problem.first_shared
        if not system.structure.is_factored:
            return None
        step = SparseReduction(system, _MARGINAL_DAMPING).step()
        if not step.factor:
            return None
        rows = np.append(first_shared + columns, np.arange(first_shared))
        units = np.zeros((len(columns), len(step.kept)))
        units[np.arange(len(columns)), first_shared + columns] = system.is_kept[first_shared + columns]
        return Marginal(
            step.kept[rows], np.column_stack([step.factor.cholesky.solve(unit)[rows] for unit in units])
        )

    def _assembled(self, at: Evaluation) -> SparseSchurSystem:
        views, problem, normals = self.views, self.problem, at.linearised.normals
        poses: Any = views.chain, *at.state.chain, problem.frames.centres
        rotations, self._positions = view_geometry(*poses)
        bases: Any = at.tangents.bases, rotations, *problem.view_columns
        to_runs = _map_views(*poses, *bases)
        further = [_on_kept_columns(rows, problem.first_eliminated) for rows in at.rows]
        if problem.local:
            further += self._local_rows(at, rotations, to_runs)
        if further:
            joined = _FurtherRows(*map(np.concatenate, zip(*further, strict=True)))
            normals, rotations, to_runs = _with_further_runs(normals, rotations, to_runs, joined)
        if self._structure is None:
            first = np.concatenate([views.first, views.first[-1:].repeat(len(normals) - len(views.chain))])
            groups = _groups(views, problem, len(normals))
            self._structure = Structure(first, views.point_idx, len(at.state.points), self._width, groups)
        return SparseSchurSystem(
            self._structure, self._rows, normals, rotations, to_runs, self._on_points(at)
        )

    def _on_points(self, at: Evaluation) -> BlockPriors | None:
        """The rows on eliminated points, and the coordinates that are held or kept."""
        known, kept, first = self.problem.known, self.problem.kept_points, self.problem.first_eliminated
        assert known is not None
        if not (len(known.point_idx) or kept):
            return None
        held = (3 * known.point_idx[:, None] + np.arange(3))[known.sigma == 0]
        held = np.append(held, np.flatnonzero(kept.columns >= 0)) if kept else held
        parts = [(held, np.full(len(held), math.inf), np.zeros(len(held)))]
        for columns, jacobian, residuals in at.rows:
            row, k = np.nonzero(columns >= first)
            parts.append((columns[row, k] - first, jacobian[row, k] ** 2, jacobian[row, k] * residuals[row]))
        return BlockPriors(*map(np.concatenate, zip(*parts, strict=True)))

    def _local_rows(self, at: Evaluation, rotations: Floats, to_runs: ColumnMap) -> list[_FurtherRows]:
        """Each observation that has local columns is added with them, and taken away without."""
        from scipy.sparse import csr_array  # slow to import

        (columns, values), width, size = self.local_jacobian(at), self._width, self.problem.first_eliminated
        which = np.flatnonzero((columns >= 0).any(axis=1))
        rows, view_idx = at.linearised.rows[which], self.views.view_idx[which]
        rows[..., 3:6] = rows[..., 3:6] @ rotations[view_idx].mT

        def sparse(columns: Ints, values: Floats, size: int) -> Any:
            """A row for each u and v, from (n, m) and (n, 2, m)."""
            first = columns.shape[1] * np.arange(2 * len(columns) + 1)
            return csr_array(
                (values.ravel(), columns.repeat(2, axis=0).ravel(), first), (2 * len(columns), size)
            )

        by_runs = sparse(width * view_idx[:, None] + np.arange(width), rows[..., :-1], len(to_runs.first) - 1)
        without = by_runs @ csr_array(
            (to_runs.values, to_runs.columns, to_runs.first), (by_runs.shape[1], size)
        )
        own = (
            self.problem.first_shared + np.maximum(columns[which], 0),
            values[which] * (columns[which, None] >= 0),
        )
        residuals = rows[..., -1].ravel()
        return [
            _FurtherRows(
                np.diff(each.indptr), each.indices, each.data, residuals, np.full(len(residuals), sign)
            )
            for each, sign in ((without + sparse(*own, size), 1.0), (without, -1.0))
        ]


def _on_kept_columns(rows: Rows, size: int) -> _FurtherRows:
    is_kept = (rows.columns >= 0) & (rows.columns < size)
    counts = is_kept.sum(axis=1)
    residuals = rows.residuals[counts > 0]
    return _FurtherRows(
        counts[counts > 0], rows.columns[is_kept], rows.jacobian[is_kept], residuals, np.ones(len(residuals))
    )


def _with_further_runs(
    normals: Floats, rotations: Floats, to_runs: ColumnMap, rows: _FurtherRows
) -> tuple[Floats, Floats, ColumnMap]:
    """A row's Jacobian is the map to its run's one column."""
    count, width = len(rows.counts), normals.shape[1] - 1
    more = np.zeros((count, width + 1, width + 1))
    more[:, 0, 0], more[:, 0, -1], more[:, -1, 0] = rows.signs, *[rows.signs * rows.residuals] * 2
    longer = ColumnMap(
        np.append(to_runs.first, to_runs.first[-1] + rows.counts.cumsum().repeat(width)),
        np.append(to_runs.columns, rows.columns),
        np.append(to_runs.values, rows.values),
    )
    return np.vstack([normals, more]), np.vstack([rotations, np.tile(np.eye(3), (count, 1, 1))]), longer


def _groups(views: Views, problem: Problem, runs: int) -> Groups:
    """A frame's group takes in a camera that is its alone. Other blocks are grouped in threes."""
    frames, (extrinsics, _, intrinsics) = len(problem.frames.centres), problem.view_columns
    columns = np.hstack([extrinsics, intrinsics])
    is_free, camera_group = columns >= 0, np.arange(frames, frames + len(columns))
    is_sole = (np.bincount(views.camera)[views.camera] == 1) & (np.bincount(views.frame)[views.frame] == 1)
    camera_group[views.camera[is_sole]] = views.frame[is_sole]
    camera_slot = is_free.cumsum(axis=1) - 1 + 6 * (camera_group < frames)[:, None]
    group, slot = np.divmod(np.arange(problem.first_eliminated), 6)
    own = problem.first_shared + columns[is_free]
    group[own], slot[own] = camera_group[is_free.nonzero()[0]], camera_slot[is_free]
    if rest := problem.shared_size - problem.camera_size:
        group[-rest:], slot[-rest:] = np.divmod(3 * (frames + len(columns)) + np.arange(rest), 3)
    # A further row links no two frames.
    return Groups(group, slot, np.append(views.frame, views.frame[:1].repeat(runs - len(views.chain))))


@kernel
def _map_views(
    chains: Ints,
    frames: Floats,
    extrinsics: Floats,
    targets: Floats,
    centres: Floats,
    bases: Floats,
    rotations: Floats,
    extrinsic_columns: Ints,
    target_columns: Ints,
    intrinsic_columns: Ints,
) -> ColumnMap:
    """The map to the views' columns. A view's translation is along its target's axes, like its points' columns."""
    count, width, first_shared = len(chains), 6 + intrinsic_columns.shape[1], 6 * len(frames)
    first, room = np.zeros(count * width + 1, np.int64), count * (6 * 18 + width - 6)
    columns, values, used = np.zeros(room, np.int64), np.empty(room), 0
    view_map, places = np.empty((18, 6)), np.empty(12 + width, np.int64)
    for view, row in enumerate(chains):
        frame, camera, rotation = row[FRAME], row[CAMERA], matrix_at(rotations[view])
        fill_view_map(view_map, chain_of(row, frames, extrinsics, targets), bases[frame], centres[frame])
        for j in range(18):
            store_vector(view_map[j], 3, times(rotation, vector_at(view_map[j], 3)))
        for j in range(6):
            places[j] = 6 * frame + j
            places[6 + j], places[12 + j] = extrinsic_columns[camera, j], target_columns[row[TARGET], j]
        for j in range(width - 6):
            places[18 + j] = intrinsic_columns[camera, j]
        for k in range(width):
            # The pose follows the eighteen directions of its chain; an intrinsic, only itself.
            for j in range(18) if k < 6 else range(12 + k, 13 + k):
                value = view_map[j, k] if k < 6 else 1.0
                if value != 0.0 and places[j] >= 0:
                    columns[used], values[used] = places[j] + (first_shared if j >= 6 else 0), value
                    used += 1
            first[view * width + k + 1] = used
    return ColumnMap(first, columns[:used], values[:used])


@kernel
def _step_points(
    low: int,
    high: int,
    tracks: Tracks,
    positions: Floats,
    points: Floats,
    steps: Floats,
    scales: Floats,
    stepped: Floats,
) -> None:
    """Step in inverse distance from the nearest camera, in which a far point's images move linearly."""
    for point in range(low, high):
        position, step = vector_at(points[point], 0), vector_at(steps[point], 0)
        view, nearest = 0, np.inf
        for k in range(tracks.first[point], tracks.first[point + 1]):
            other = entry_at(tracks, k)[1]
            ray = plus(position, -1.0, vector_at(positions[np.uint64(other)], 0))
            view, nearest = other if dot(ray, ray) < nearest else view, min(nearest, dot(ray, ray))
        ray = plus(position, -1.0, vector_at(positions[np.uint64(view)], 0))
        outward = dot(step, ray) / nearest
        if outward > _MOST_OUTWARD:
            step, outward = plus(step, _MOST_OUTWARD - outward, ray), _MOST_OUTWARD
        stretch = 1.0 / (1.0 - outward)
        for k in range(3):
            stepped[point, k] = position[k] + (stretch * step[k] if scales[point, k] > 0.0 else 0.0)
