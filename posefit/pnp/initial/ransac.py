"""A pose among wrong matches: P3P on random triples, each new best optimised on its own inliers.

With no threshold, a pose is scored a contrario.
"""

import math
from typing import Any

import numpy as np

from posefit.geometry.rotation import Quaternion, matrix_from_quaternion, quaternion_at
from posefit.geometry.vectors import ZERO, Vector, cofactors, dot, plus, plus_outer, times, trace, vector_at
from posefit.inference.thresholds import FEWEST_FOR_POSE
from posefit.pnp.initial import sqpnp
from posefit.pnp.initial.a_contrario import (
    BINS,
    WIDEST_CHANCE,
    RandomMatches,
    Score,
    draw_index,
    fill_log_factorials,
    log_false_alarms,
    score_at_best_radius,
    trials_for_a_clean_sample,
)
from posefit.pnp.initial.p3p import solve_p3p
from posefit.pnp.initial.rays import (
    CLOUD,
    INDEX,
    POINT,
    RAY,
    RAY_ROWS,
    WEIGHT,
    column,
    fill_rays,
    write_start,
)
from posefit.pnp.kernels.layout import RANSAC
from posefit.runtime.arrays import Floats, Ints, Mask, Struct
from posefit.runtime.compiled import formula, kernel, on_stack, routine, sweep

_SEARCH = np.dtype(
    [
        ("cloud", CLOUD),
        ("area", "f8"),  # the solid angle over which the rays are spread
        ("reach", "f8"),  # the squared radius: the user's, or the widest that is tried
        ("reach_is_given", "?"),
        ("wanted", "i8"),
        ("fewest", "i8"),  # a pose with fewer points within the widest radius is not worth scoring
        ("histogram", "i8", (BINS,)),
        ("triangle", "f8", (5, 7)),
    ],
    align=True,
)


@kernel
def ransac_pose(
    configs: Any,
    points: Floats,
    pixels: Floats,
    threshold: float,
    wanted: int,
    seed: int,
    attempts: Any,
    rejected: Mask,
) -> tuple[float, float]:
    """Write the best pose to `attempts[0, 0]`, and mark in `rejected` the points that disagree with it.

    Those already `rejected` take no part. `threshold` is an angle, or 0 to choose one. There are enough trials
    to find a consensus of `wanted` points, or the best so far if that is larger.

    Returns log NFA; and the RMS angle by which any projective camera misses all the points, over the radius: it is
    small where the fault is the model's, not the matches'.
    """
    search, rays = on_stack(_SEARCH), np.empty((RAY_ROWS, len(points)))
    cloud = search.cloud
    fill_rays(cloud, rays, configs[0].lens, points, pixels, rejected, 1.0)
    count = cloud.count
    if count < FEWEST_FOR_POSE:
        return math.inf, math.inf
    errors, log_factorial = np.empty(count), np.empty(count + 1)
    fill_log_factorials(log_factorial)
    search.area, search.reach_is_given = _solid_angle(rays, count), threshold > 0.0
    search.reach = threshold * threshold if threshold > 0.0 else WIDEST_CHANCE * search.area / math.pi
    search.wanted, search.fewest = min(wanted, count), FEWEST_FOR_POSE
    projective = math.inf
    if not wanted:
        sqpnp.fill_form(cloud, rays)
        projective = sqpnp.solve_linear(cloud, 12) / count

    null = RandomMatches(log_factorial, 3, 4, math.pi / search.area, 2)  # a triple has up to four poses
    q, c, (_, reach, within) = _search(search, rays, errors, errors.view(np.int64), null, seed)
    if within < FEWEST_FOR_POSE:
        return math.inf, math.inf
    write_start(attempts[0, 0], cloud, RANSAC, q, c, configs[0].lens)
    _fill_errors(rays, count, q, c, errors, reach)
    for i in range(len(points)):
        rejected[i] = True
    for i in range(count):
        rejected[int(rays[INDEX, i])] = not errors[i] < reach
    return log_false_alarms(null, within, reach), math.sqrt(projective / reach)


@routine
def _search(
    search: Struct, rays: Floats, errors: Floats, bits: Ints, null: RandomMatches, seed: int
) -> tuple[Quaternion, Vector, Score]:
    count, state = search.cloud.count, np.uint64(seed)
    best_q, best_c, best = (1.0, 0.0, 0.0, 0.0), ZERO, (math.inf, 0.0, 0)
    best_minimal, trial, needed = math.inf, 0, _trials_needed(search, 0)
    while trial < needed:
        trial += 1
        state, triple = _draw_triple(state, count)
        for found in range(solve_p3p(rays, triple, search.triangle, False)):
            q, c = quaternion_at(search.triangle[found]), vector_at(search.triangle[found], 4)
            score = _score(search, rays, errors, bits, null, q, c)
            if not score[0] < best_minimal:
                continue
            best_minimal = score[0]
            while True:  # for as long as the consensus grows
                if score[0] < best[0]:
                    best_q, best_c, best = q, c, score
                if score[2] <= FEWEST_FOR_POSE or score[2] < search.wanted // 8:
                    break
                before = score
                q, c = _optimise_locally(search.cloud, rays, errors, q, c, score[1])
                score = _score(search, rays, errors, bits, null, q, c)
                if not (score[0] < before[0] and score[2] > 1.05 * before[2]):
                    break
            if score[0] < best[0]:
                best_q, best_c, best = q, c, score
            needed, search.fewest = _trials_needed(search, best[2]), max(FEWEST_FOR_POSE, best[2] // 3)
    return best_q, best_c, best


@formula
def _trials_needed(search: Struct, best: int) -> float:
    count, within = search.cloud.count, max(best, search.wanted)
    # A wide radius may hide a closer consensus.
    least = 0.0 if search.wanted else 10.0 if search.reach_is_given else 20.0
    return max(least, trials_for_a_clean_sample(within, count, 3))


@formula
def _draw_triple(state: Any, count: int) -> tuple[Any, tuple[int, int, int]]:
    """Three different indices."""
    first = second = third = 0
    for left in range(count, count - 3, -1):
        state, index = draw_index(state, left)
        first, second, third = second, third, index
    second += second >= first
    third += third >= min(first, second)
    third += third >= max(first, second)
    return state, (first, second, third)


@formula
def _solid_angle(rays: Floats, count: int) -> float:
    """That of an evenly filled rectangle with the rays' second moments."""
    moments = (ZERO, ZERO, ZERO)
    for i in range(count):
        moments = plus_outer(moments, column(rays, RAY, i), column(rays, RAY, i))
    minors = cofactors(moments)
    width = trace(minors) / (count * count)  # about the sum of the two variances
    area = 12.0 * math.sqrt(max(dot(moments[0], minors[0]), 0.0) / count) / count
    return max(area, 0.3 * width)


@sweep
def _fill_errors(
    rays: Floats, count: int, q: Quaternion, c: Vector, errors: Floats, reach: float
) -> tuple[float, int]:
    """Each point's squared sine from its ray. Returns their sum, each capped at `reach`, and the count within."""
    rotation, total, within = matrix_from_quaternion(q), 0.0, 0
    for i in range(count):
        point = plus(times(rotation, column(rays, POINT, i)), 1.0, c)
        depth = dot(point, column(rays, RAY, i))
        error = 1.0 - depth * abs(depth) / dot(point, point)
        errors[i] = error
        total += error if error < reach else reach
        within += error < reach
    return total, within


@routine
def _score(
    search: Struct, rays: Floats, errors: Floats, bits: Ints, null: RandomMatches, q: Quaternion, c: Vector
) -> Score:
    count, histogram = search.cloud.count, search.histogram
    total, within = _fill_errors(rays, count, q, c, errors, search.reach)
    if search.reach_is_given:
        return total, search.reach, within
    if within < search.fewest:
        return math.inf, search.reach, within
    return score_at_best_radius(null, bits, search.reach, histogram)


@formula
def _optimise_locally(
    cloud: Struct, rays: Floats, errors: Floats, q: Quaternion, c: Vector, reach: float
) -> tuple[Quaternion, Vector]:
    """The best pose for the points near their rays, weighted so that distances count as angles."""
    rotation = matrix_from_quaternion(q)
    for i in range(cloud.count):
        point = plus(times(rotation, column(rays, POINT, i)), 1.0, c)
        rays[WEIGHT, i] = (errors[i] < 2.0 * reach) / dot(point, point)
    sqpnp.fill_form(cloud, rays)
    q = sqpnp.polish(cloud, q)
    return q, sqpnp.best_translation(cloud, q)
