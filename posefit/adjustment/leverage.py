"""The hat matrix J (JᵀJ)⁻¹ Jᵀ of some of an adjustment's rows: how far the fit follows each of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from posefit.adjustment.covariance import MOST_INVERTED
from posefit.adjustment.eliminate_points import PointElimination
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.residuals import Rows
from posefit.runtime.arrays import Floats
from posefit.solver.sparse_schur import SparseReduction

_RIDGES = 1e-14, 1e-11, 1e-8  # of the columns' scales: the first that makes a system with a gauge positive


class Leverage:
    def __init__(self, fit: Adjustment) -> None:
        self._fit, self._factor = fit, None
        if isinstance(fit.elimination, PointElimination):
            self._reduction = reduction = SparseReduction(system := fit.elimination.system)
            if system.structure.pattern and np.prod(system.structure.band[0].shape) <= 2 * MOST_INVERTED**2:
                factors = (reduction.factored(ridge * system.scales) for ridge in _RIDGES)
                self._factor = next((factor for factor in factors if factor.is_positive), None)

    def hat(self, parts: Sequence[Rows]) -> Floats:
        """(m, m), over all these rows. 0 where the bundle is too large to factor."""
        problem = self._fit.problem
        jacobian = problem.noise * _stacked(parts, problem.first_eliminated + self._fit.state.points.size)
        if not problem.eliminates_points:
            reduction = self._fit.reduction
            by_frames = jacobian[:, : problem.first_shared].toarray().reshape(jacobian.shape[0], -1, 6)
            whitened = np.einsum("mfi,fij->mfj", by_frames, reduction.roots).reshape(len(by_frames), -1)
            reduced = jacobian[:, problem.first_shared : problem.first_eliminated].toarray()
            reduced -= whitened @ reduction.whitened[..., :-1].reshape(problem.first_shared, -1)
            return np.asarray(whitened @ whitened.T + reduced @ reduction.factor.solve(reduced).T)
        hat = np.zeros((jacobian.shape[0],) * 2)
        if not self._factor:
            return hat
        system, inverses = self._reduction.system, self._reduction.inverses
        reduced = jacobian[:, : problem.first_eliminated].toarray()
        by_points = jacobian[:, problem.first_eliminated :]
        for row in np.flatnonzero(np.diff(by_points.indptr)):
            steps = np.einsum("pij,pj->pi", inverses, by_points[[row]].toarray().reshape(-1, 3))
            reduced[row] -= system.gathered(self._reduction.pulls(steps))
            hat[row] = by_points @ steps.ravel()
        reduced *= system.is_kept
        return np.asarray(hat + reduced @ np.transpose([self._factor.solve(row) for row in reduced]))


def _stacked(parts: Sequence[Rows], size: int) -> Any:
    from scipy.sparse import csr_array, vstack  # slow to import

    def sparse(rows: Rows) -> Any:
        row, k = np.nonzero(rows.columns >= 0)
        return csr_array((rows.jacobian[row, k], (row, rows.columns[row, k])), (len(rows.columns), size))

    return vstack([sparse(rows) for rows in parts], format="csr")
