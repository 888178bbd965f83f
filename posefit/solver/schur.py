"""Steps for a problem whose normal equations are a Schur system: many small blocks, tied by the rest.

    [ D   B ] [x]   [g]      D = diag(D₁ … D_E)
    [ Bᵀ  A ] [y] = [h]

With W Wᵀ = D⁻¹ and Z = Wᵀ B, the kept parameters solve (A − ZᵀZ) y = h − Zᵀ Wᵀ g, and each block
follows from them. The residual rides along as one more kept column, so g and h need no code of their own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from posefit.runtime import lapack
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.compiled import formula, kernel, routine, sweep
from posefit.solver.cholesky import LEAST_PIVOT, PivotedCholesky, factorise, solve_rows


class SchurSystem(NamedTuple):
    blocks: Floats  # D, (E, e, e)
    coupling: Floats  # [B | g], (E, e, K + 1)
    kept: Floats  # [A | h] and its transpose, (K + 1, K + 1); the corner is rᵀr
    block_scales: Floats  # (E, e): each column's natural length, squared; 0 where it is no parameter


@kernel
def block_roots(blocks: Floats, scales: Floats, damping: float) -> Floats:
    """W for each block of D + damping · diag(scales). A dropped column of the block leaves one of zeros."""
    roots = np.zeros(blocks.shape)
    for index in range(len(blocks)):
        fill_root(blocks[index], scales[index], damping, roots[index], blocks.shape[1], LEAST_PIVOT)
    return roots


@formula
def fill_root(
    block: Floats, scale: Floats, damping: float, root: Floats, size: int, least_pivot: float
) -> None:
    """Gram-Schmidt on the unit vectors, in the block's own inner product. It reads the upper triangle."""
    for j in range(size):
        for k in range(j):
            root[k, j] = 0.0
        pivot, root[j, j] = block[j, j] + damping * scale[j], 1.0
        for i in range(j):
            overlap = 0.0
            for k in range(i + 1):
                overlap += root[k, i] * block[k, j]
            pivot -= overlap * overlap
            for k in range(i + 1):
                root[k, j] -= overlap * root[k, i]
        is_kept = scale[j] > 0.0 and pivot > least_pivot * least_pivot * scale[j]
        shrink = 1.0 / math.sqrt(pivot) if is_kept else 0.0
        for k in range(j + 1):
            root[k, j] *= shrink


@sweep
def _whiten(root: Floats, coupling: Floats, whitened: Floats) -> None:
    """Z = Wᵀ B, into zeros."""
    for j in range(len(root)):
        for i in range(j + 1):
            for k in range(coupling.shape[1]):
                whitened[j, k] += root[i, j] * coupling[i, k]


@routine
def _follow(root: Floats, whitened: Floats, kept_step: Floats, step: Floats) -> float:
    """A block's step, W (Wᵀg − Z y), into zeros. Returns |Wᵀg|², twice what the block would gain alone."""
    gain = 0.0
    for j in range(len(root)):
        left = whitened[j, len(kept_step)]
        gain += left * left
        for k in range(len(kept_step)):
            left -= whitened[j, k] * kept_step[k]
        for i in range(j + 1):
            step[i] += root[i, j] * left
    return gain


@kernel
def _reduce(blocks: Floats, coupling: Floats, kept: Floats, block_scales: Floats, damping: float) -> Any:
    """What `Reduction` holds, in its order."""
    (count, side, width), size = coupling.shape, len(kept) - 1
    roots = block_roots(blocks, block_scales, damping)
    whitened = np.zeros(coupling.shape)
    reduced = kept.copy()
    for index in range(count):
        _whiten(roots[index], coupling[index], whitened[index])
    lapack.dsyrk(
        (lapack.LOWER, lapack.PLAIN, width, count * side, -1.0, whitened, width, 1.0, reduced, width)
    )
    scales = np.empty(size)
    for j in range(size):
        scales[j] = kept[j, j]
        for k in range(j + 1, width):
            reduced[k, j] = reduced[j, k]

    factor = factorise(reduced, scales, damping, LEAST_PIVOT)
    kept_step, gain, rank = solve_rows(factor, reduced[size:])[0], 0.0, factor[3]
    for j in range(size):
        gain += kept_step[j] * (reduced[size, j] + damping * scales[j] * kept_step[j])
    steps, is_dropped = np.zeros((count, side)), np.empty((count, side), np.bool_)
    for index in range(count):
        gain += _follow(roots[index], whitened[index], kept_step, steps[index])
        for j in range(side):
            gain += damping * block_scales[index, j] * steps[index, j] * steps[index, j]
            rank += roots[index, j, j] != 0.0
            is_dropped[index, j] = roots[index, j, j] == 0.0 and block_scales[index, j] > 0.0
    return factor, (roots, whitened, reduced), (kept_step, steps, 0.5 * gain), (rank, is_dropped)


class Reduction:
    """A Schur system with its blocks eliminated, and the step that it gives."""

    roots: Floats  # W, (E, e, e)
    whitened: Floats  # Z, (E, e, K + 1)
    reduced: Floats  # (K + 1, K + 1), undamped
    kept_step: Floats
    block_steps: Floats
    predicted: float  # the fall in cost
    rank: int
    dropped_in_blocks: Mask  # (E, e)

    def __init__(self, system: SchurSystem, damping: float = 0.0) -> None:
        factor, matrices, step, ranks = _reduce(*system, damping)
        self.system, self.factor = system, PivotedCholesky(factor)
        self.roots, self.whitened, self.reduced = matrices
        self.kept_step, self.block_steps, self.predicted = step
        self.rank, self.dropped_in_blocks = ranks

    def block_covariances(self, kept_covariance: Floats | None = None) -> Floats:
        """(E, e, e), for unit noise, with the kept parameters' uncertainty carried in."""
        followed = self.roots @ self.whitened[..., :-1]
        kept = self.factor.inverse if kept_covariance is None else kept_covariance
        # One product is far quicker than E.
        rows = followed.reshape(len(followed) * followed.shape[1], len(kept))
        return np.asarray(self.roots @ self.roots.mT + (rows @ kept).reshape(followed.shape) @ followed.mT)
