"""Outliers in a joint fit: single observations, and whole views.

The noise is read from medians, and a robust fit goes first, so that wild points cannot mask each other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.adjustment.fit import TOLERANCE, Adjustment, adjust
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.track_outliers import explained, supported
from posefit.adjustment.views import State, Views, finest_noise
from posefit.inference.noise import Noise, run_medians
from posefit.inference.thresholds import (
    BAD_VIEW,
    FEWEST_FOR_POSE,
    LOSS_SCALES,
    MEDIAN_LENGTH,
    MOST_ROUNDS,
    ROUGH,
    UNUSUAL_CHANCE,
)
from posefit.runtime.arrays import Floats, Mask
from posefit.solver.options import Options

LEAST_KEPT = 1 / 3
"""The share of a view's observations below which the rest are not believed either."""
_SETTLED_SHARE = 5e-4  # of the observations: if fewer than this change sides, no further round is needed

Adjust = Callable[[Views, Problem, State, Options, float], Adjustment]
"""`adjust`, or what a caller has wrapped around it."""


class InlierFit(NamedTuple):
    fit: Adjustment
    kept: Mask  # (N,)


def robust_noise(lengths: Floats, state: State) -> float:
    return max(Noise.from_median(lengths).sigma, finest_noise(state))


def robust_fit(
    views: Views,
    problem: Problem,
    start: State,
    options: Options,
    loss: str = "cauchy",
    adjust: Adjust = adjust,
    tolerance: float = TOLERANCE,
) -> Adjustment:
    """A fit under a robust loss, whose scale is `max_error` or follows the noise down."""
    state, noise = start, math.inf
    for _ in range(MOST_ROUNDS):
        before, noise = noise, robust_noise(residual_lengths(views, problem, state), state)
        scale = options.max_error or LOSS_SCALES[loss] * noise
        is_settled = noise > 0.8 * before
        fit = adjust(
            views,
            replace(problem, loss=loss, loss_scale=scale),
            state,
            options,
            tolerance if is_settled else ROUGH,
        )
        state = fit.state
        if is_settled:
            break
    return fit


def inliers(views: Views, fit: Adjustment, max_error: float | None, leniency: float = 1.0) -> Mask:
    """Which observations the fit's noise explains. A view that is only blurred is judged by its own noise."""
    lengths = residual_lengths(views, fit.problem, fit.state)
    if max_error is not None:
        kept = lengths <= max_error
    else:
        # The fit has absorbed some of each residual.
        noise = robust_noise(lengths, fit.state) * math.sqrt(
            2 * len(fit.views.pixels) / max(fit.noise().dof, 1)
        )
        reach = leniency * math.sqrt(2 * math.log(len(lengths) / UNUSUAL_CHANCE))
        if not fit.problem.known and lengths.max() <= reach * noise:
            return np.ones(len(lengths), dtype=bool)
        own = run_medians(lengths, views.first) / MEDIAN_LENGTH
        is_bad = own > max(BAD_VIEW * leniency * noise, 1.0)
        limits = reach * np.maximum(noise, own)
        if fit.problem.known:
            kept = explained(views, fit, lengths, limits, reach / MEDIAN_LENGTH)
        else:
            kept = lengths <= limits[views.view_idx]
        kept &= ~is_bad[views.view_idx]
    left = np.bincount(views.view_idx, kept, len(views.frame))
    is_thin = (left < np.minimum(FEWEST_FOR_POSE, views.counts)) | (left < LEAST_KEPT * views.counts)
    kept = kept & ~is_thin[views.view_idx]
    return supported(views, fit.problem.known, len(fit.state.points), kept) if fit.problem.known else kept


def plausible_at_start(start: Adjustment) -> Mask | None:
    """Where each view has only a pose of its own, the observations that are not wild; None if all.

    A misread view can drag a plain fit so far that no outlier shows afterwards.
    """
    views = start.views
    is_seen = views.counts > 0
    errors = np.sort(start.linearised.losses[is_seen] / views.counts[is_seen])
    if not errors[-1] > BAD_VIEW**2 * errors[len(errors) // 2] + 1.0:
        return None
    lengths = residual_lengths(views, start.problem, start.state)
    limit = max(BAD_VIEW * MEDIAN_LENGTH * robust_noise(lengths, start.state), 1.0)
    own = run_medians(lengths, views.first)
    is_wild = lengths > np.maximum(limit, 2.5 * own)[views.view_idx]
    # A few wild points drag their view's pose, and so they go first.
    is_bad = (own > limit) & (np.bincount(views.view_idx, is_wild, len(own)) == 0)
    is_wild |= is_bad[views.view_idx]
    is_wild |= (np.bincount(views.view_idx, ~is_wild, len(own)) < FEWEST_FOR_POSE)[views.view_idx]
    return ~is_wild if is_wild.any() else None


def reject_outliers(views: Views, fit: Adjustment, options: Options, leniency: float = 1.0) -> InlierFit:
    """`fit` is a plain fit of all the views or of some of their observations."""
    kept = inliers(views, fit, options.max_error, leniency)
    if kept.all() and len(fit.views.pixels) == len(kept):
        return InlierFit(fit, kept)
    seen = np.isfinite(residual_lengths(views, fit.problem, fit.state))
    # Knots and a board's corners are many, and no outlier drags them far, so at first they are held.
    problem = fit.problem if fit.problem.known else fit.problem.without_local_columns()
    robust = robust_fit(views.keeping(seen), problem, fit.state, options, tolerance=ROUGH)
    if problem is not fit.problem:
        robust = refit_inliers(views, seen, problem, robust, options, leniency).fit
    return refit_inliers(views, seen, fit.problem, robust, options, leniency)


def refit_inliers(
    views: Views,
    seen: Mask,
    problem: Problem,
    fit: Adjustment,
    options: Options,
    leniency: float = 1.0,
    adjust: Adjust = adjust,
) -> InlierFit:
    """From a robust fit of the observations `seen`, fit `problem` to the inliers until they stay the same."""
    kept, is_rough = seen, problem.has_local_columns and not problem.known  # then each step costs much
    for round_ in range(MOST_ROUNDS):
        chosen = inliers(views, fit, options.max_error, leniency)
        if chosen.mean() < 0.5:  # then it is the model that fails, not the observations
            chosen = seen
        if round_ and np.mean(chosen != kept) <= max(_SETTLED_SHARE, is_rough * np.mean(~kept) / 10):
            break
        kept = chosen
        fit = adjust(views.keeping(kept), problem, fit.state, options, ROUGH if is_rough else TOLERANCE)
    return InlierFit(fit.run(options) if is_rough and fit.history else fit, kept)
