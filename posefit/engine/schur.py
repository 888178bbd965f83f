"""Steps for a problem whose normal equations are an arrow: many small blocks, tied by the rest.

    [ D   B ] [x]   [g]      D = diag(D₁ … D_E)
    [ Bᵀ  A ] [y] = [h]

With W Wᵀ = D⁻¹ and Z = Wᵀ B, the kept parameters solve (A − ZᵀZ) y = h − Zᵀ Wᵀ g, and each block
follows from them. The residual rides along as one more kept column, so g and h need no code of their own.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from posefit.engine.arrays import Floats, Mask
from posefit.engine.compiled import formula, kernel

LEAST_PIVOT = 1e-6
"""A column is dependent when less than this share of its scale is left after those before it.
Normal equations can resolve no less."""


class Arrow(NamedTuple):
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


class PivotedCholesky:
    """A symmetric matrix, factored without its dependent columns. `scales` are their squared lengths."""

    def __init__(self, matrix: Floats, scales: Floats, least_pivot: float = LEAST_PIVOT) -> None:
        self._shrink = 1 / np.sqrt(scales + 1e-300)
        scaled = matrix * self._shrink * self._shrink[:, None]
        self._factor, self._order, self.rank = scaled, np.zeros(0, dtype=np.int64), 0
        if len(matrix):
            self._factor, order, self.rank, _ = lapack.dpstrf(scaled, tol=least_pivot**2)
            self._order = order - 1

    @property
    def dropped(self) -> list[int]:
        return sorted(self._order[self.rank :].tolist())

    def solve(self, right: Floats) -> Floats:
        """For one right-hand side or a matrix of them; 0 in the dropped rows."""
        kept, solution = self._order[: self.rank], np.zeros(right.shape)
        if self.rank:
            shrink = self._shrink[kept] if right.ndim == 1 else self._shrink[kept, None]
            solution[kept] = (
                shrink * lapack.dpotrs(self._factor[: self.rank, : self.rank], shrink * right[kept])[0]
            )
        return solution

    @cached_property
    def inverse(self) -> Floats:
        return self.solve(np.eye(len(self._order)))

    @cached_property
    def null_space(self) -> Floats:
        """(K, K − rank): the directions that change nothing, each of about unit scaled length."""
        rank, size = self.rank, len(self._order)
        directions = np.zeros((size, size - rank))
        directions[self._order[rank:]] = np.eye(size - rank)
        if 0 < rank < size:
            directions[self._order[:rank]] = -lapack.dtrtrs(
                self._factor[:rank, :rank], self._factor[:rank, rank:]
            )[0]
        return np.asarray(directions * self._shrink[:, None])

    @property
    def open(self) -> Mask:
        """Which parameters move along the null space, dropped or not."""
        return np.asarray((np.abs(self.null_space) > 1e-4 * self._shrink[:, None]).any(axis=1))


@kernel
def _follow(roots: Floats, whitened: Floats, kept_step: Floats) -> tuple[Floats, float]:
    """Each block's step, W (Wᵀg − Z y); and |Wᵀg|², which is twice what the blocks would gain alone."""
    steps, gain = np.zeros(roots.shape[:2]), 0.0
    for index in range(len(roots)):
        for j in range(roots.shape[1]):
            left = whitened[index, j, len(kept_step)]
            gain += left * left
            for k in range(len(kept_step)):
                left -= whitened[index, j, k] * kept_step[k]
            for i in range(j + 1):
                steps[index, i] += roots[index, i, j] * left
    return steps, gain


class Reduction:
    """An arrow with its blocks eliminated, and the step that it gives."""

    def __init__(self, arrow: Arrow, damping: float = 0.0) -> None:
        self.arrow, size = arrow, len(arrow.kept) - 1
        self.roots = block_roots(arrow.blocks, arrow.block_scales, damping)
        self.whitened = self.roots.mT @ arrow.coupling  # Z
        rows = self.whitened.reshape(-1, size + 1)
        self.reduced = arrow.kept - rows.T @ rows
        scales = arrow.kept.diagonal()[:size]
        matrix = (
            self.reduced[:size, :size] + np.diag(damping * scales) if damping else self.reduced[:size, :size]
        )
        self.factor = PivotedCholesky(matrix, scales)

        self.kept_step = self.factor.solve(self.reduced[:size, size])
        self.block_steps, gain = _follow(self.roots, self.whitened, self.kept_step)
        gain += float(self.kept_step @ self.reduced[:size, size])
        if damping:
            gain += damping * float(
                scales @ self.kept_step**2 + np.vdot(arrow.block_scales, self.block_steps**2)
            )
        self.promised = 0.5 * float(gain)

    @property
    def dropped_in_blocks(self) -> Mask:
        """(E, e)"""
        return np.asarray((self.roots.diagonal(axis1=1, axis2=2) == 0) & (self.arrow.block_scales > 0))

    @property
    def rank(self) -> int:
        return self.factor.rank + int(np.count_nonzero(self.roots.diagonal(axis1=1, axis2=2)))

    def block_covariances(self, kept_covariance: Floats | None = None) -> Floats:
        """(E, e, e), for unit noise, with the kept parameters' uncertainty carried in."""
        followed = self.roots @ self.whitened[..., :-1]
        kept = self.factor.inverse if kept_covariance is None else kept_covariance
        return np.asarray(self.roots @ self.roots.mT + followed @ kept @ followed.mT)
