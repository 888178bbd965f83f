"""What `outliers` does differently in a bundle, whose points are free and whose features differ in size."""

import math

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.triangulation import refitted_points
from posefit.adjustment.views import Views
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.names import KnownPoints

_TAIL = 0.97  # the quantile at which the tail's length is read
_MOST_WIDENING = 3.0  # of a limit: for the tail, and again for a coarse feature
_FEWEST_FOR_OWN_NOISE = 4  # observations; in a shorter track, one wrong match moves the median


def explained(views: Views, fit: Adjustment, lengths: Floats, limits: Floats, reach: float) -> Mask:
    """Which residuals are noise. `limits` are each view's for normal noise: `reach` times a median length.

    Cutting the tail of real noise makes points worse, so a residual past its limit is judged with its track.
    """
    limits = (limits * _tail_weight(lengths, float(np.median(limits))))[views.view_idx]
    kept = lengths <= limits
    is_doubted = np.bincount(views.point_idx[~kept], minlength=len(fit.state.points)) > 0
    rows = is_doubted[views.point_idx] & np.isfinite(lengths)
    if rows.any():
        kept[rows] = _judged_in_tracks(views.keeping(rows), fit, lengths[rows], limits[rows], reach)
    return kept


def _judged_in_tracks(tracks: Views, fit: Adjustment, lengths: Floats, limits: Floats, reach: float) -> Mask:
    """A track may have a noise of its own. It stays whole if its point, fitted to all of it, is within that."""

    def of_track(values: Floats | Mask) -> Floats:
        return np.asarray(np.bincount(tracks.point_idx, values)[tracks.point_idx], float)

    widest = _MOST_WIDENING * limits
    limits = np.clip(reach * _medians_of_tracks(tracks.point_idx, lengths), limits, widest)
    kept = lengths <= limits
    whole, cut = (refitted_points(tracks, fit.problem, fit.state, used)[1] for used in (None, kept))
    # Without a wrong match, a point comes nearer to its track as a whole. If it does not, some of the
    # track only agree by chance, and the rest are not to blame unless they are far off.
    is_blameless = (of_track(kept) > 1) & (of_track(cut) >= of_track(whole))
    is_off = ~(whole <= np.where(is_blameless, widest, limits))
    return np.asarray(kept | (of_track(is_off) == 0))


def _tail_weight(lengths: Floats, limit: float) -> float:
    """How much further than normal noise the inliers' tail reaches. Features of many sizes make it long."""
    ordered, weight = np.sort(lengths), 1.0
    for _ in range(4):
        count = int(np.searchsorted(ordered, weight * limit))
        median, tail = ordered[count // 2], ordered[int(_TAIL * count)]
        weight = float(
            np.clip(tail / (median + 1e-100) / math.sqrt(-math.log2(1 - _TAIL)), 1.0, _MOST_WIDENING)
        )
    return weight


def _medians_of_tracks(point_idx: Ints, lengths: Floats) -> Floats:
    """(N,): a coarse feature is coarse in every image. 0 in a track too short to tell."""
    counts = np.bincount(point_idx)
    first, count = (counts.cumsum() - counts)[point_idx], counts[point_idx]
    medians = lengths[np.lexsort((lengths, point_idx))][first + (count - 1) // 2]
    return np.where(count >= _FEWEST_FOR_OWN_NOISE, with_absorbed(medians, count), 0.0)


def with_absorbed(lengths: Floats, counts: Ints) -> Floats:
    """Residuals' lengths, allowing for the three coordinates that a point absorbs of its track. 0 for a lone one."""
    return np.where(counts > 1, lengths * np.sqrt(2 * counts / np.abs(2 * counts - 3)), 0.0)


def supported(views: Views, known: KnownPoints, points: int, kept: Mask) -> Mask:
    """`kept`, without what is left of the free points that it sees only once. `points` is their count."""
    is_lone = np.bincount(views.point_idx if kept.all() else views.point_idx[kept], minlength=points) == 1
    is_lone[known.point_idx] = False
    return kept & ~is_lone[views.point_idx] if is_lone.any() else kept
