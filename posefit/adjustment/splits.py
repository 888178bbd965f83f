"""Score tests of whether some frames need values of their own for shared parameters, as after a zoom or a knock.

Real frames always differ a little, so a split counts only where it explains much of the residuals.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.jackknife import reduced_shares
from posefit.adjustment.views import finest_noise
from posefit.inference.assumptions import is_significant
from posefit.inference.thresholds import EXPLAINED
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.solver.cholesky import PivotedCholesky
from posefit.solver.options import Options

FEWEST_FRAMES = 3
"""On each side of a split that gives them several values of their own."""
_MOST_GROUPS = 400


class Split(NamedTuple):
    candidate: int
    decrease: float  # in the squared residuals
    share: float  # that decrease, over all of them
    change: Floats  # of the columns, from the other frames' values to the chosen ones'


def has_uneven_views(fit: Adjustment) -> bool:
    """Whether some view stands out, as one side of a split would. If not, the tests are spared."""
    last = fit.history[-1]
    return bool((last.losses * last.counts.sum() > (1 + EXPLAINED) * last.losses.sum() * last.counts).any())


class SplitTests:
    """Over groups of frames. The knots and the local blocks are taken as held, which spares the largest matrices."""

    def __init__(self, fit: Adjustment, group: Ints | None = None) -> None:
        """By default each frame is a group, or in a long video each run of them."""
        count = len(fit.state.frames)
        self.group = group = np.arange(count) * min(count, _MOST_GROUPS) // count if group is None else group
        if fit.problem.has_local_columns:
            fit = Adjustment(
                fit.views, replace(fit.problem, local=(), residuals=()), fit.state, Options()
            ).begun()
        self._shares, self._sizes = reduced_shares(fit, group), np.bincount(group, fit.frame_counts > 0)
        whole = self._shares.sum(axis=0)
        self._inverse = PivotedCholesky.of(whole[:-1, :-1], fit.reduction.system.kept.diagonal()[:-1]).inverse
        step = np.append(self._inverse @ whole[:-1, -1], -1.0)
        self._gradients = -self._shares[:, :-1] @ step
        self._squares = max(float(step @ whole @ step), finest_noise(fit.state) ** 2 * len(fit.views.pixels))
        self._dof = fit.noise().dof

    def own_changes(self, direction: Floats) -> Floats:
        """(G,): each group's own step along a direction in the shared columns."""
        return np.asarray(
            self._gradients @ direction / (self._shares[:, :-1, :-1] @ direction @ direction + 1e-300)
        )

    def best(self, chosen: Mask, directions: Floats, fewest: int) -> Split | None:
        """Of the candidates `chosen` (T, G), which may differ along `directions` (m, K). None if none counts.

        Each side must have at least `fewest` frames.
        """
        weights, size = chosen.astype(float), len(directions)
        coupling = np.tensordot(weights, directions @ self._shares[:, :-1, :-1], 1)  # (T, m, K)
        own, gradient = coupling @ directions.T, weights @ self._gradients @ directions.T
        information = own - coupling @ self._inverse @ coupling.mT + (1e-9 * own + 1e-100) * np.eye(size)
        changes = np.linalg.solve(information, gradient[..., None])[..., 0]
        is_large = np.minimum(weights @ self._sizes, (1 - weights) @ self._sizes) >= fewest
        decreases = np.vecdot(changes, gradient) * is_large
        best = int(decreases.argmax())
        counts = decreases[best] > EXPLAINED * self._squares and is_significant(
            decreases[best], size, self._squares, self._dof
        )
        return (
            Split(best, decreases[best], decreases[best] / self._squares, changes[best]) if counts else None
        )
