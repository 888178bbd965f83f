"""Views that were not taken at the same moment as the rest of their frame.

Such a view fits well on its own, but as a whole it lies beside where the frame's pose puts it. Its *sync error* is
the RMS distance by which a pose of its own would move its points.
"""

import math

import numpy as np

from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.outliers import robust_fit
from posefit.adjustment.reprojection import linearise
from posefit.adjustment.views import Views
from posefit.inference.distributions import variance_ratio_quantile
from posefit.inference.thresholds import (
    CERTAIN_Z,
    HARMLESS_SYNC_ERROR,
    MOST_ROUNDS,
    ROUGH,
    UNUSUAL_SYNC_ERROR,
)
from posefit.runtime.arrays import Floats, Mask
from posefit.solver.options import Options
from posefit.solver.schur import block_roots

_BY_CHANCE = 6 * variance_ratio_quantile(CERTAIN_Z, 6)  # χ², for the six values of a view's own pose


def sync_errors(fit: Adjustment) -> Floats:
    """(V,), in pixels; NaN for a view that is empty, or alone in its frame."""
    views, problem, normals = fit.views, fit.problem, fit.linearised.normals
    if problem.loss != "squared":
        normals = linearise(views, problem.squared, fit.state).normals
    hessians = normals[:, :6, :6].copy()
    moves = normals[:, -1:, :6] @ block_roots(hessians, hessians.diagonal(0, 1, 2).copy(), 0.0)
    counts = np.where(shared(views, views.counts > 0), views.counts, math.nan)
    return np.asarray(np.sqrt(np.vecdot(moves, moves)[:, 0] / counts))


def shared(views: Views, is_used: Mask) -> Mask:
    """Which of the used views have another in their frame."""
    return np.asarray(is_used & (np.bincount(views.frame, is_used)[views.frame] > 1))


def usual(values: Floats) -> float:
    """The median of those that are not NaN; 0 if there are none."""
    known = np.sort(values[~np.isnan(values)])
    return float(known[len(known) // 2]) if len(known) else 0.0


def with_their_partners(views: Views, is_late: Mask) -> Mask:
    """Where only one view of a frame would be left, there is no telling which was late, and it goes too."""
    is_left = (views.counts > 0) & ~is_late
    has_lost = np.bincount(views.frame, is_late)[views.frame] > 0
    return np.asarray(is_late | (is_left & has_lost & ~shared(views, is_left)))


def _excess(fit: Adjustment, noise: Floats, share: float = 1.0) -> Floats:
    """Each view's sync error over the most that it may be; 0 where it has none."""
    each, views = sync_errors(fit), fit.views
    by_chance = noise[views.camera] * np.sqrt(_BY_CHANCE / np.maximum(views.counts, 1))
    return np.fmax(
        each / np.maximum(share * max(UNUSUAL_SYNC_ERROR * usual(each), HARMLESS_SYNC_ERROR), by_chance), 0.0
    )


def without_unsynchronised(fit: Adjustment, noise: Floats, options: Options) -> tuple[Adjustment, Mask]:
    """The fit without the views that are unsynchronised, and which those are. `noise` is each camera's own."""
    views, problem = fit.views, fit.problem
    is_late = np.zeros(len(views.frame), dtype=bool)
    for _ in range(MOST_ROUNDS):
        # Least squares spreads one view's sync error over the rest, so suspicion comes easily and a robust fit decides.
        if _excess(fit, noise, 0.5).max() <= 1:
            break
        robust = robust_fit(fit.views, problem, fit.state, options, tolerance=ROUGH)
        excess = _excess(robust, noise)
        worst = np.zeros(len(fit.state.frames))
        np.maximum.at(worst, views.frame, excess)
        found = (excess > 1) & (excess == worst[views.frame])
        if not found.any():
            break
        is_late |= with_their_partners(fit.views, found)
        fit = adjust(views.keeping(~is_late[views.view_idx]), problem, robust.state, options)
    return fit, is_late
