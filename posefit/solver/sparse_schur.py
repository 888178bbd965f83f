"""The elimination of `schur`, where the blocks are 3×3 and each touches only a few of the kept columns.

The products are made over each run's own columns, in tiles of one size (see `tracks`). A sparse map M then
takes the kept parameters to those columns: it is all that knows of sharing and freezing. The reduced
system is factored while it is small, and otherwise solved by conjugate gradients, preconditioned by its
diagonal blocks.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.runtime.lanes import aligned_zeros, padded
from posefit.runtime.threads import parallel_for
from posefit.solver import sparse_kernels as kernels
from posefit.solver import sparse_map
from posefit.solver.band import Band, BandFactor
from posefit.solver.cholesky import PivotedCholesky
from posefit.solver.schur import block_roots
from posefit.solver.sparse_kernels import Pattern
from posefit.solver.sparse_map import ColumnMap
from posefit.solver.sparse_structure import Structure, spans_of

_MOST_GRADIENT_STEPS = 500
_FORCING = 0.02
_BLOCK_DAMPING = 0.03  # of the kept columns': more would slow the far points, which step in inverse distance
_SLIGHT_DAMPING = 1e-6  # a step with no more than this counts as a full one
_NONE_DROPPED = np.zeros((0, 2), np.int64)


class BlockPriors(NamedTuple):
    """Each on one coordinate."""

    columns: Ints  # (m,): 3 · block + axis
    precisions: Floats  # (m,); infinite where the coordinate is held
    gradients: Floats  # (m,)


class SparseSchurSystem:
    """The normal equations at one point, with the columns dropped that their own blocks cannot fix."""

    def __init__(
        self,
        structure: Structure,
        rows: Floats,
        normals: Floats,
        rotations: Floats,
        to_runs: ColumnMap,
        priors: BlockPriors | None,
    ) -> None:
        """`rotations` (V, 3, 3) take each run's shared columns to its blocks'. `to_runs` gives the rotated ones.

        `rows` are rotated in place, and must be followed in memory by a spare row.
        """
        self.structure, self.rows, self.to_runs, width = structure, rows, to_runs, structure.width
        self.run_gradients = np.empty((structure.runs, width))
        self.half_normals = np.zeros((structure.runs, width, padded(width)))
        kernels.rotate_normals(normals, rotations, self.half_normals, self.run_gradients)
        self._sum_blocks(rotations, priors)

        own = self.in_groups(structure.diagonal, self.half_normals)
        roots = block_roots(own, own.diagonal(axis1=1, axis2=2).copy(), 0.0)
        self.is_kept: Mask = roots.take(structure.pivot_idx) > 0
        self.scales = own.take(structure.pivot_idx)
        self.kept_rank = int(np.count_nonzero(self.is_kept))
        if self.kept_rank < len(self.is_kept):
            self.scales[~self.is_kept] = 0.0
            self.to_runs = to_runs._replace(values=to_runs.values * self.is_kept[to_runs.columns])

    def _sum_blocks(self, rotations: Floats, priors: BlockPriors | None) -> None:
        structure, count = self.structure, len(self.structure.tracks.first) - 1
        self.blocks = np.empty((count, 3, 3))
        self.gradients = np.empty((count, 3))
        scales = np.empty((count, 3))
        structure.over_blocks(
            kernels.sum_blocks, structure.tracks, self.rows, rotations, self.blocks, self.gradients, scales
        )
        self.block_scales = scales
        if priors:
            self._add_priors(priors)
        is_dropped = np.zeros((count, 3), bool)
        structure.over_blocks(kernels.drop_dependent, self.blocks, scales, is_dropped)
        self.dropped_in_blocks = np.argwhere(is_dropped) if np.count_nonzero(is_dropped) else _NONE_DROPPED
        self.block_rank = int(np.count_nonzero(scales > 0))

    def _add_priors(self, priors: BlockPriors) -> None:
        is_held, (block, axis) = np.isinf(priors.precisions), np.divmod(priors.columns, 3)
        precisions = np.where(is_held, 0.0, priors.precisions)
        np.add.at(self.blocks, (block, axis, axis), precisions)
        np.add.at(self.gradients, (block, axis), priors.gradients)
        np.add.at(self.block_scales, (block, axis), precisions)
        self.block_scales[block[is_held], axis[is_held]] = 0.0

    def inverted(self, damping: float) -> tuple[Floats, Floats]:
        """D⁻¹ and D⁻¹ g"""
        parts = np.empty(self.blocks.shape), np.empty(self.gradients.shape)
        self.structure.over_blocks(
            kernels.invert_blocks, self.blocks, self.gradients, self.block_scales, damping, *parts
        )
        return parts

    def blocks_gain(self) -> float:
        """The fall in cost that the blocks predict with the kept parameters held."""
        return 0.5 * float(np.vdot(self.gradients, self.inverted(0.0)[1]))

    def expand(self, kept: Floats) -> Floats:
        """M y, as (V, w padded)."""
        runs, width = self.run_gradients.shape
        by_run = np.zeros((runs, padded(width)))
        sparse_map.expand(self.to_runs, width, kept, by_run)
        return by_run

    def gathered(self, by_run: Floats) -> Floats:
        """Mᵀ v"""
        kept = np.zeros(len(self.structure.group))
        sparse_map.gather(self.to_runs, self.structure.width, by_run, kept)
        return kept

    def in_groups(self, pattern: Pattern, tiles: Floats) -> Floats:
        """The upper triangles of the groups' diagonal blocks."""
        structure, sums = self.structure, np.zeros(self.structure.groups_shape)
        sparse_map.scatter_tiles(
            pattern, tiles, self.to_runs, structure.group, Band(structure.slot, 0, 0), sums
        )
        return sums

    def whole(self, pattern: Pattern, tiles: Floats, band: Band) -> Floats:
        """The upper triangle over all kept columns."""
        sums, one_group = np.zeros(band.shape), np.zeros(len(band.slot), np.int64)
        sparse_map.scatter_tiles(pattern, tiles, self.to_runs, one_group, band, sums[None])
        return sums


class Factor(NamedTuple):
    """Cholesky's, of a reduced system."""

    cholesky: BandFactor
    damping: float


class SparseStep(NamedTuple):
    kept: Floats
    blocks: Floats
    predicted: float  # the fall in cost
    most_gain: float  # a step under `_SLIGHT_DAMPING` would predict no more
    factor: Factor | None


class SparseReduction:
    """A sparse Schur system with its blocks eliminated."""

    def __init__(self, system: SparseSchurSystem, damping: float = 0.0) -> None:
        self.system, self._damping, structure = system, damping, system.structure
        self.inverses, self._own_steps = system.inverted(_BLOCK_DAMPING * damping)
        self._pattern = structure.pattern or structure.diagonal

    @cached_property
    def _tiles(self) -> Floats:
        system, structure, pattern = self.system, self.system.structure, self._pattern
        tiles = aligned_zeros(pattern.first[-1], *system.half_normals.shape[1:])
        tiles[pattern.first[:-1]] = system.half_normals
        structure.over_runs(
            kernels.subtract_pairs, structure.tracks, pattern, system.rows, self.inverses, tiles
        )
        tiles[..., structure.width :] = 0.0
        return tiles

    def step(self, factor: Factor | None = None) -> SparseStep:
        """With an earlier step's `factor`, the reduced system is not made."""
        system, structure, damping = self.system, self.system.structure, self._damping
        gradient = system.gathered(system.run_gradients)
        right = gradient - system.gathered(self.pulls(self._own_steps))
        is_small = len(right) and structure.is_factored
        if is_small and factor is None:
            cholesky = self.factored(damping * system.scales)
            factor = Factor(cholesky, damping) if cholesky.is_positive else None
        if factor is not None:
            kept = factor.cholesky.solve(right) * system.is_kept
        elif is_small:  # rounding has left the system indefinite
            kept = PivotedCholesky.of(self.matrix(), system.scales).solve(right)
        else:
            kept = self._by_gradients(right) if len(right) else right
        blocks = self.followed(kept)
        gain, length = kernels.correct_steps(self._own_steps, blocks, system.gradients, system.block_scales)
        held_back = 0.5 * damping * (_BLOCK_DAMPING * length + float(kept @ (system.scales * kept)))
        predicted = 0.5 * (gain + float(kept @ gradient)) + held_back
        return SparseStep(kept, blocks, predicted, predicted + held_back * damping / _SLIGHT_DAMPING, factor)

    def matrix(self) -> Floats:
        """The reduced system's upper triangle. It needs the structure to have a pattern."""
        matrix = self.system.whole(self._pattern, self._tiles, Band.dense(len(self.system.scales)))
        matrix.ravel()[:: len(matrix) + 1] += self._damping * self.system.scales
        return matrix

    def factored(self, diagonal: Floats) -> BandFactor:
        """Of the reduced system, with `diagonal` for the kept columns' damping, and 1 for each dropped one."""
        band, diagonal_idx = self.system.structure.band
        rows = self.system.whole(self._pattern, self._tiles, band)
        rows.ravel()[diagonal_idx] += diagonal + ~self.system.is_kept
        return BandFactor(band, rows)

    def group_roots(self) -> Floats:
        """W for each diagonal block of the reduced system."""
        system, structure = self.system, self.system.structure
        blocks = system.in_groups(self._pattern, self._tiles)
        scales = np.zeros(blocks.shape[:2])
        scales[structure.group, structure.slot] = system.scales
        return block_roots(blocks, scales, self._damping)

    def followed(self, kept: Floats) -> Floats:
        """D⁻¹ B y"""
        system, structure, followed = self.system, self.system.structure, np.empty(self._own_steps.shape)
        structure.over_blocks(
            kernels.back_substitute_blocks,
            structure.tracks,
            system.rows,
            self.inverses,
            system.expand(kept),
            followed,
        )
        return followed

    def block_covariances(self, kept_covariance: Floats, runs: int) -> Floats:
        """(E, 3, 3), for unit noise, with the kept parameters' uncertainty carried in. The first `runs` have rows."""
        from scipy.sparse import csr_array  # only uncertainties need it

        system, structure, size = self.system, self.system.structure, runs * self.system.structure.width
        first, columns, values = system.to_runs
        first = np.append(first[: size + 1], first[size])
        to_runs = csr_array(
            (values[: first[-1]], columns[: first[-1]], first), (size + 1, len(kept_covariance))
        )
        by_run = np.ascontiguousarray(to_runs @ (to_runs[:size] @ kept_covariance).T)
        carried = np.zeros(self.inverses.shape)
        structure.over_blocks(kernels.carry_covariance, structure.tracks, system.rows, by_run, carried)
        return np.asarray(self.inverses + self.inverses @ (carried + carried.mT) @ self.inverses)

    def pulls(self, block_steps: Floats) -> Floats:
        structure = self.system.structure
        pulls = np.zeros((structure.runs, padded(structure.width)))
        structure.over_runs(
            kernels.add_transposed_product, structure.tracks, self.system.rows, block_steps, pulls
        )
        return pulls

    def _times(self, kept: Floats) -> Floats:
        system, structure = self.system, self.system.structure
        by_run = system.expand(kept)
        if structure.pattern:
            product, tiles = np.zeros(by_run.shape), self._tiles
        else:
            product, tiles = -self.pulls(self.followed(kept)), system.half_normals
        parts = [
            (span, np.zeros(by_run.shape)) for span in spans_of(self._pattern.first, len(tiles) // 4 + 1)
        ]
        parallel_for(
            lambda part: kernels.multiply_tiles(*part[0], self._pattern, tiles, by_run, part[1]), parts
        )
        for _, part in parts:
            product += part
        return system.gathered(product) + self._damping * system.scales * kept

    def _by_gradients(self, right: Floats) -> Floats:
        """Stops once a step adds little to the model's fall (Nash and Sofer's rule)."""
        roots, places = self.group_roots(), (self.system.structure.group, self.system.structure.slot)
        inverses, in_groups = roots @ roots.mT, np.zeros(roots.shape[:2])
        step, direction, left = np.zeros(len(right)), np.zeros(len(right)), right.copy()
        fall, before = 0.0, 1.0
        for count in range(1, _MOST_GRADIENT_STEPS + 1):
            in_groups[places] = left
            eased = np.einsum("gij,gj->gi", inverses, in_groups)[places]
            agreement = np.sum(left * eased)
            direction = eased + agreement / before * direction
            product = self._times(direction)
            curvature, before = np.sum(direction * product), agreement
            if not curvature > 0:
                break
            step += agreement / curvature * direction
            left -= agreement / curvature * product
            fall += agreement**2 / curvature
            if count * agreement**2 / curvature < _FORCING * fall:
                break
        return step
