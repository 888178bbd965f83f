"""Which observations to reject, given a consensus that is free of wild matches.

With `max_error`, that threshold decides. Without, the fit shrinks to the better half of the consensus, so that near
misses cannot mask each other, and grows back by every point that its own noise could explain. The observations in use
are always the first `work.count`.
"""

import math
from typing import NamedTuple

from posefit.inference.distributions import log_beta_tail, pair_quantile
from posefit.inference.thresholds import (
    EXCESS_NOISE,
    FINEST_NOISE,
    MOST_ROUNDS,
    OUTLIER_CHANCE,
    RANSAC_FALSE_ALARMS,
    ROUGH,
)
from posefit.pnp.kernels import judging
from posefit.pnp.kernels.layout import OBSERVATION_ROWS, WHITENING
from posefit.pnp.kernels.problem import PoseProblem, copy_state, refine
from posefit.pnp.kernels.uncertainty import STUDENTISED, WEIGHTED
from posefit.runtime.arrays import Floats, Ints, Mask, Struct
from posefit.runtime.compiled import formula, routine


class Screen(NamedTuple):
    problem: PoseProblem
    source_row: Ints  # for each observation of the frame
    summary: Struct  # of the last refit
    squared_residuals: Floats  # by source row, as is the next
    is_kept: Mask


@formula
def fewest_inliers(term_count: int, count: int, noise_is_known: bool) -> int:
    """Enough points for the fit to be checked: 4 more equations than unknowns.

    At a known noise 2 will do, where only one point goes. With more choices, some four agree by chance.
    """
    checked = (6 + term_count + 4 + 1) // 2
    return checked - 1 if noise_is_known and count <= checked else checked


@routine
def reject_outliers(screen: Screen, max_error: float, rejected: Mask) -> None:
    """From `work.now` and the consensus in use, which is all but the `rejected`. `max_error` may be 0."""
    config, work, source_row = screen.problem.config, screen.problem.work, screen.source_row
    fewest = fewest_inliers(config.term_count, len(source_row), judging.is_stated(config) or max_error > 0.0)
    cost, members = _refit(screen), work.count
    if not cost < math.inf:
        return
    judging.measure_image(screen.problem, screen.summary)
    if max_error == 0.0:
        _concentrate(screen, fewest, cost)
    rest = _grow(screen, fewest, max_error, rejected[:0])
    near_misses = 0
    for i in range(work.count, len(source_row)):
        near_misses += not rejected[source_row[i]]
    is_tested = near_misses > 0 and max_error == 0.0 and not _has_stated_noise(config) and rest < cost
    if is_tested and not _stand_apart(screen, rest / cost, members, near_misses, OUTLIER_CHANCE):
        _grow(screen, fewest, max_error, rejected)
    for i in range(len(source_row)):
        rejected[source_row[i]] = i >= work.count


@routine
def hides_outliers(screen: Screen) -> bool:
    """Whether near misses mask each other in a fit of all the points, at `work.now`. That fit is lost."""
    work, total = screen.problem.work, len(screen.source_row)
    fewest, cost = fewest_inliers(screen.problem.config.term_count, total, False), _refit(screen)
    core = _concentrate(screen, fewest, cost)
    if work.count == total or not _stand_apart(
        screen, core / cost, total, total - work.count, RANSAC_FALSE_ALARMS
    ):
        return False
    judging.measure_image(screen.problem, screen.summary)
    rest = _grow(screen, fewest, 0.0, screen.is_kept[:0])
    return work.count < total and _stand_apart(screen, rest / cost, total, total - work.count, OUTLIER_CHANCE)


@routine
def _refit(screen: Screen) -> float:
    problem, source_row = screen.problem, screen.source_row
    copy_state(problem.work.trial, problem.work.now)
    cost = refine(problem, MOST_ROUNDS, ROUGH)[2]
    if cost < math.inf:
        judging.estimate_noise(problem, source_row, len(source_row), screen.summary, screen.squared_residuals)
    screen.summary.cost = cost
    return cost


@routine
def _concentrate(screen: Screen, fewest: int, cost: float) -> float:
    """Fit the better half, by the C-steps of least trimmed squares. Returns its cost."""
    work, members = screen.problem.work, screen.problem.work.count
    work.count = min(members, max(fewest, (members + 4) // 2))
    for _ in range(3 if work.count < members else 0):
        _bring_forward(screen, members, work.count)
        before, cost = cost, _refit(screen)
        if not cost < (1.0 - ROUGH) * before:
            break
    return cost


@routine
def _grow(screen: Screen, fewest: int, max_error: float, outside: Mask) -> float:
    """Fit the points within the limit, until they stay the same. If given, only those `outside` may go."""
    config, work, source_row = screen.problem.config, screen.problem.work, screen.source_row
    for round_ in range(MOST_ROUNDS):
        limit = max_error * max_error if max_error > 0.0 else _studentised_limit(screen)
        squares = screen.squared_residuals[WEIGHTED if max_error > 0.0 else STUDENTISED]
        has_own_sigmas = max_error > 0.0 and work.whitened and not config.points_are_uncertain
        count, is_changed = 0, False
        for i in range(len(source_row)):
            row, weight = source_row[i], screen.problem.observations[WHITENING, i] if has_own_sigmas else 1.0
            is_kept = squares[row] <= limit * weight * weight or (len(outside) > 0 and not outside[row])
            is_kept |= i < work.count and 2 * round_ >= MOST_ROUNDS  # end any cycle
            screen.is_kept[row] = is_kept
            count += is_kept
            is_changed |= is_kept != (i < work.count)
        if not is_changed or count < fewest:
            break
        work.count = 0
        for i in range(len(source_row)):
            if screen.is_kept[source_row[i]]:
                _exchange(screen, i, work.count)
                work.count += 1
        _refit(screen)
    return float(screen.summary.cost)


@formula
def _has_stated_noise(config: Struct) -> bool:
    return bool(judging.is_stated(config) or config.points_are_uncertain)


@formula
def _studentised_limit(screen: Screen) -> float:
    config, summary, count = screen.problem.config, screen.summary, len(screen.source_row)
    if not summary.dof > 0.5:
        return math.inf
    sigma, chance = max(summary.estimated_sigma, FINEST_NOISE * summary.pixel), OUTLIER_CHANCE / count
    limit = pair_quantile(chance, summary.dof) * sigma * sigma
    if _has_stated_noise(config) and sigma <= EXCESS_NOISE * config.noise:  # then the stated noise decides
        sigma = max(sigma, config.noise)
        limit = -2.0 * math.log(chance) * sigma * sigma
    wrong = 0
    for i in range(count):
        wrong += screen.squared_residuals[STUDENTISED, screen.source_row[i]] > limit
    if wrong <= 3:
        return float(limit)
    # Among many wrong matches, stop where a point is as likely one of those, spread evenly over the picture;
    # but not within 3 σ, and further out while few points show σ.
    _, _, uu, uv, vv = judging.pixel_moments(screen.problem.observations, count)
    area = 12.0 * math.sqrt(max(uu * vv - uv * uv, 0.0))
    odds = (count - wrong) / wrong * area / (2.0 * math.pi * sigma * sigma)
    return float(min(limit, max(2.0 * math.log1p(odds), 9.0) * sigma * sigma * max(1.0, 16.0 / summary.dof)))


@routine
def _stand_apart(screen: Screen, share: float, total: int, left_out: int, chance: float) -> bool:
    """Whether the last refit, with this `share` of the cost, gains more than the luckiest such choice would."""
    log_choices = math.lgamma(total + 1.0) - math.lgamma(left_out + 1.0) - math.lgamma(total - left_out + 1.0)
    return log_beta_tail(share, 0.5 * screen.summary.dof, float(left_out)) + log_choices < math.log(chance)


@formula
def _exchange(screen: Screen, i: int, j: int) -> None:
    observations, source_row = screen.problem.observations, screen.source_row
    source_row[i], source_row[j] = source_row[j], source_row[i]
    for row in range(OBSERVATION_ROWS if screen.problem.work.whitened else WHITENING):
        observations[row, i], observations[row, j] = observations[row, j], observations[row, i]


@formula
def _bring_forward(screen: Screen, count: int, wanted: int) -> None:
    """Of the first `count`, move the `wanted` with the least studentised residuals to the front (Hoare)."""
    source_row, studentised = screen.source_row, screen.squared_residuals[STUDENTISED]
    low, high = 0, count - 1
    while low < high:
        pivot, i, j = studentised[source_row[wanted]], low, high
        while i <= j:
            while studentised[source_row[i]] < pivot:
                i += 1
            while pivot < studentised[source_row[j]]:
                j -= 1
            if i <= j:
                _exchange(screen, i, j)
                i, j = i + 1, j - 1
        low, high = i if j < wanted else low, j if wanted < i else high
