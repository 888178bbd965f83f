"""A survey's marks: the clicks on its points, which have a noise and mistakes of their own."""

from dataclasses import replace

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.track_outliers import with_absorbed
from posefit.adjustment.triangulation import triangulate
from posefit.adjustment.views import Views
from posefit.inference.noise import Noise, sigma_from_squares
from posefit.inference.thresholds import WILD_MARK
from posefit.runtime.arrays import Floats, Mask

_USUAL_NOISE = 1.0  # px, where too few marks repeat to tell
_FEWEST_FOR_NOISE = 6


def checked_marks(
    views: Views, fit: Adjustment, is_mark: Mask, noise: float, rejects: bool
) -> tuple[Mask, Floats, float]:
    """The marks that agree with their point's others; the points where they meet; and their noise, at least `noise`."""
    views, kept = replace(views, weights=np.zeros(0)), is_mark.copy()
    while True:
        points, lengths = _triangulated(views.keeping(kept), fit)
        point_idx = views.point_idx[kept]
        repeated = lengths[np.bincount(point_idx)[point_idx] > 1]
        is_enough = len(repeated) >= _FEWEST_FOR_NOISE
        sigma = max(Noise.from_median(repeated).sigma if is_enough else _USUAL_NOISE, noise)
        is_wild = lengths > (WILD_MARK * max(sigma, _USUAL_NOISE / 2) if rejects else np.finfo(float).max)
        if not is_wild.any():  # then the mean square is the surer estimate
            sigma = sigma_from_squares(float(repeated @ repeated), 2 * len(repeated)) if is_enough else sigma
            return kept, points, max(sigma, noise)
        for point in np.unique(point_idx[is_wild]):
            rows = np.flatnonzero(kept & (views.point_idx == point))
            own, each = views.keeping(kept & (views.point_idx == point)), np.arange(len(rows))
            rests = [np.sum(_triangulated(own.keeping(each != k), fit)[1] ** 2) for k in each]
            kept[rows[np.argmin(rests)] if len(rows) > 2 else rows] = False  # of two, neither can be trusted


def _triangulated(marks: Views, fit: Adjustment) -> tuple[Floats, Floats]:
    """With the residuals' lengths, allowing for the three coordinates that each point absorbs. 0 for a lone mark."""
    points = triangulate(marks, fit.cameras(), fit.state, fit.problem.frames.centres)
    counts = np.bincount(marks.point_idx)[marks.point_idx]
    lengths = residual_lengths(marks, fit.problem, fit.state._replace(points=points))
    return points, with_absorbed(lengths, counts)
