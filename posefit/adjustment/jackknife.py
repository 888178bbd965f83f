"""Leaving out one fold of frames at a time: the folds, and covariances where errors are shared.

Each refit is one Gauss-Newton step from the whole fit, which is exact to first order. A fold is a run of neighbours,
since those of a video are not independent. A run of frames from one viewpoint, as in a burst, is never split.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from posefit.adjustment.covariance import Widening
from posefit.adjustment.eliminate_frames import FrameElimination
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.reprojection import linearise
from posefit.geometry.rotation import half_angle_cosine, quaternion_at
from posefit.geometry.vectors import dot, plus, vector_at
from posefit.inference.assumptions import errors_are_shared, jackknife_excess
from posefit.inference.thresholds import FEWEST_FOLDS, FEWEST_GROUPS, FEWEST_TO_CHECK
from posefit.runtime import lapack
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import kernel
from posefit.solver.options import Options

MOST_FOLDS = 10
_REGIONS = 4  # across and down a view
_NEW_VIEWPOINT = 0.03  # in radians, or as a share of the distance
_SAME_ROTATION = math.cos(_NEW_VIEWPOINT / 2)
_CACHED = 1 << 18  # floats that are worked on at once
_STAYS = 0.05  # of the whole's information, in every refit: what one fold alone determines then stays put


@kernel
def number_viewpoints(poses: Floats) -> Ints:
    """(F,), counted from 0: a new one begins once the frames have rotated or moved far enough."""
    numbers, first = np.zeros(len(poses), np.int64), 0
    for i in range(1, len(poses)):
        c = vector_at(poses[first], 4)
        offset = plus(vector_at(poses[i], 4), -1.0, c)
        is_near = dot(offset, offset) < _NEW_VIEWPOINT**2 * dot(c, c)
        if not (
            is_near
            and half_angle_cosine(quaternion_at(poses[i]), quaternion_at(poses[first])) > _SAME_ROTATION
        ):
            first = i
        numbers[i] = numbers[i - 1] + (first == i)
    return numbers


def viewpoint_count(fit: Adjustment) -> int:
    return int(number_viewpoints(fit.state.frames)[-1]) + 1


def folds_of(fit: Adjustment, most: int = MOST_FOLDS) -> Ints:
    """(F,): each frame's fold. In a bundle every photo is a viewpoint, since its errors are its own."""
    # A robot's stations: each has an error of its own, and a refit costs little.
    if fit.problem.frames.are_held:
        is_used = fit.frame_counts > 0
        return np.asarray(number_viewpoints(fit.state.frames[is_used])[np.maximum(is_used.cumsum() - 1, 0)])
    viewpoints = (
        np.arange(len(fit.state.frames)) if fit.problem.known else number_viewpoints(fit.state.frames)
    )
    total = int(viewpoints[-1]) + 1
    return viewpoints * min(most, total) // total


def unchecked_repeats(folds: Ints) -> float:
    """The frames for each viewpoint, where those are too few to show what a repeat is worth: it counts for nothing."""
    return len(folds) / (int(folds[-1]) + 1) if folds[-1] + 1 < FEWEST_FOLDS else 1.0


def reduced_shares(fit: Adjustment, group: Ints) -> Floats:
    """Each group's part of the reduced system: its frames' squared error, as a form in the shared parameters."""
    assert isinstance(fit.elimination, FrameElimination)
    shares = fit.elimination.shares(group, int(group.max()) + 1)[2]
    _subtract_frames(fit.reduction.whitened, group, shares)
    return shares


@kernel
def _subtract_frames(whitened: Floats, group: Ints, shares: Floats) -> None:
    first, size = 0, shares.shape[1]
    for end in range(1, len(group) + 1):
        if end == len(group) or group[end] != group[first]:
            rows, share = whitened[first:end], shares[group[first]]
            lapack.dsyrk(
                (lapack.LOWER, lapack.PLAIN, size, 6 * (end - first), -1.0, rows, size, 1.0, share, size)
            )
            first = end
    for share in shares:
        for j in range(size):
            for k in range(j):
                share[j, k] = share[k, j]


class _Refits(NamedTuple):
    steps: Floats  # (G, p), of the wanted columns
    informations: Floats  # (G, p, p), for unit noise


def _dense_refits(fit: Adjustment, folds: Ints, columns: Ints) -> _Refits:
    """The other columns are eliminated, but for those that the whole fit dropped."""
    is_other = np.ones(fit.problem.shared_size, bool)
    is_other[columns] = is_other[fit.reduction.factor.dropped] = False
    order = np.concatenate([columns, [len(is_other)], is_other.nonzero()[0]])
    size, shares = len(columns), reduced_shares(fit, folds)
    forms = np.empty((len(shares), size, size + 1))
    for batch in np.array_split(np.arange(len(shares)), min(len(shares), 1 + shares.size // _CACHED)):
        rests = (fit.reduction.reduced - (1.0 - _STAYS) * shares[batch]).take(order, 1).take(order, 2)
        forms[batch], coupling = rests[:, :size, : size + 1], rests[:, size + 1 :, : size + 1]
        if coupling.size:
            forms[batch] -= coupling.mT[:, :size] @ np.linalg.solve(
                rests[:, size + 1 :, size + 1 :], coupling
            )
    return _Refits(
        np.asarray(np.linalg.solve(forms[..., :-1], forms[..., -1:])[..., 0], float), forms[..., :-1]
    )


def _sparse_refits(fit: Adjustment, folds: Ints, columns: Ints, formal: Floats) -> _Refits | None:
    """Points tie the folds together, so each needs a system of its own."""
    views, refits, size = fit.views, [], len(columns)
    for fold in range(int(folds[-1]) + 1):
        rest = views.keeping((folds[views.frame] != fold).repeat(views.counts))
        marginal = Adjustment(rest, fit.problem, fit.state, Options()).begun().elimination.marginal(columns)
        if not marginal:
            return None
        refits.append((marginal.step[:size], np.linalg.inv(marginal.covariance[:size] + 1e-9 * formal)))
    return _Refits(*map(np.array, zip(*refits, strict=True)))


class _Jackknife(NamedTuple):
    """Over columns that are whitened by the formal covariance, so that a variance of 1 adds nothing."""

    columns: Ints
    root: Floats  # of the formal covariance
    ratio: float  # of the variances, pooled over all directions
    steps: Floats | None = None  # (G, p), where there are enough folds for each direction to have its own
    # (p, p), of all folds together: the rest of the information is the priors'.
    leverage: Floats | None = None


def _jackknife(
    fit: Adjustment, columns: Ints, formal: Floats, sigma: float, step: Floats
) -> _Jackknife | None:
    """None unless it exceeds the `formal` covariance, which is for unit noise, by more than chance.

    With independent errors, a fold's step has the covariance σ² (C₋ − C), where C₋ is that without the fold. It is
    taken about the `step` of all folds together.
    """
    folds, is_fitted = folds_of(fit), formal.diagonal() > 0
    if not is_fitted.all():
        columns, formal, step = columns[is_fitted], formal[is_fitted][:, is_fitted], step[is_fitted]
    if not (len(columns) and sigma > 0):
        return None
    unit, count = np.eye(len(columns)), int(folds[-1]) + 1
    root = sigma * np.linalg.cholesky(formal * (1 + 1e-12 * unit))
    if (repeats := unchecked_repeats(folds)) > 1:
        return _Jackknife(columns, root, repeats)
    if count < FEWEST_TO_CHECK:
        ratio = 1.0 if fit.problem.known else ratio_among_regions(fit, sigma)
        return _Jackknife(columns, root, ratio) if ratio > 1 else None
    if fit.problem.eliminates_points:
        refits, weight = _sparse_refits(fit, folds, columns, formal), 1.0
    else:
        refits, weight = _dense_refits(fit, folds, columns), 1.0 - _STAYS
    if refits is None:
        return None
    steps, leverages = refits.steps - step, unit - formal @ refits.informations
    observed = float(np.vdot(steps, refits.informations @ steps[..., None])) / sigma**2
    total = float(np.einsum("gii->", leverages))
    ratio = observed / (weight * total)
    dof = total**2 / float(np.einsum("gij,gji->", leverages, leverages)) * (count - 1) / count
    if not (total > 0 and errors_are_shared(ratio, dof)):
        return None
    whitening = np.linalg.inv(root)
    leverage = whitening @ leverages.sum(axis=0) @ root / weight if fit.problem.knots else None
    return _Jackknife(columns, root, ratio, steps @ whitening.T if count >= FEWEST_GROUPS else None, leverage)


def ratio_among_regions(fit: Adjustment, sigma: float) -> float:
    """With too few views to leave one out: how much more the mean residuals of regions vary than chance gives."""
    views = fit.views
    residuals = linearise(views, fit.problem, fit.state, with_rows=True).rows[..., -1]
    region = views.view_idx * _REGIONS**2
    for own in (slice(*span) for span in pairwise(views.first.tolist()) if span[0] < span[1]):
        ranks = views.pixels[own].argsort(axis=0).argsort(axis=0)
        across, down = (_REGIONS * ranks // len(ranks)).T
        region[own] += across + _REGIONS * down
    counts = np.bincount(region)
    squares = sum(np.bincount(region, each) ** 2 for each in residuals.T) @ (1 / np.maximum(counts, 1))
    dof = fit.noise().dof - 2 * (len(region) - np.count_nonzero(counts))
    ratio = float(squares / (sigma**2 * max(dof, 1)))
    return ratio if dof >= FEWEST_GROUPS and errors_are_shared(ratio, dof) else 1.0


def variance_ratio(fit: Adjustment, columns: Ints, sigma: float) -> float:
    """By how much shared errors raise these columns' variances as a whole. The fit need not be at its minimum."""
    if not (len(columns) and (whole := fit.elimination.marginal(columns))):
        return 1.0
    jackknife = _jackknife(fit, columns, whole.covariance[: len(columns)], sigma, whole.step[: len(columns)])
    return jackknife.ratio if jackknife else 1.0


def shared_errors(fit: Adjustment, columns: Ints, formal: Floats, sigma: float) -> Widening | None:
    """Each direction takes its own jackknife variance, or the pooled one where so few folds make that smaller."""
    if not (jackknife := _jackknife(fit, columns, formal, sigma, np.zeros(len(columns)))):
        return None
    columns, root, ratio, steps, leverage = jackknife
    if leverage is not None:  # what only the knots' prior decides owes nothing to the observations' errors
        shares, axes = np.linalg.eigh(leverage)
        root = root @ (axes * np.sqrt(shares.clip(0.0, 1.0))) @ axes.T
    factor = root * math.sqrt(ratio - 1)
    if steps is not None:  # with a fold for each station, the pooled floor only overstates
        factor = root @ jackknife_excess(steps, 1.0 if fit.problem.frames.are_held else ratio)
    return Widening(columns, factor @ factor.T)
