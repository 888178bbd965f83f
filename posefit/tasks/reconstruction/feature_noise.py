"""How a feature's noise grows with its size."""

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.reprojection import residual_lengths
from posefit.inference.noise import run_medians
from posefit.inference.thresholds import FINEST_NOISE
from posefit.runtime.arrays import Floats

_MOST_CLASSES, _FEWEST_IN_CLASS = 12, 200


def noise_by_size(fit: Adjustment, fitted_sizes: Floats, sizes: Floats) -> Floats:
    """The noise at each of `sizes`, over the median. `fitted_sizes` are those of the fit's observations."""
    counts = np.bincount(fit.views.point_idx)[fit.views.point_idx]
    # A point has absorbed three of its coordinates, and so all but one direction of a pair's residuals.
    is_telling = counts > 2
    lengths = (residual_lengths(fit.views, fit.problem, fit.state) / np.sqrt(1 - 1.5 / counts))[is_telling]
    if (classes := min(_MOST_CLASSES, len(lengths) // _FEWEST_IN_CLASS)) < 2:
        return np.ones(len(sizes))
    order = np.argsort(fitted_sizes[is_telling])
    first = np.linspace(0, len(lengths), classes + 1).astype(np.int64)
    typical_sizes, typical_lengths = (
        run_medians(each[order], first) for each in (fitted_sizes[is_telling], lengths)
    )
    # noise² = a + b · size², fitted to the classes' medians by their relative errors
    squares = np.maximum(typical_lengths, FINEST_NOISE) ** 2
    a, b = np.linalg.lstsq(np.column_stack([1 / squares, typical_sizes**2 / squares]), np.ones(classes))[0]
    noise = np.sqrt(np.maximum(a + max(b, 0.0) * sizes**2, squares.min()))
    return np.asarray(noise / np.median(noise))
