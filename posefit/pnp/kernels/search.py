"""The kernel that refines each frame's starts, picks the best minimum and has it judged."""

import math
from typing import Any

import numpy as np

from posefit.geometry.vectors import vector_at
from posefit.inference.findings import GOOD, NOT_CONVERGED
from posefit.inference.thresholds import FLAT
from posefit.pnp.kernels import (
    assumptions,
    camera_mistakes,
    curvature,
    parameters,
    score_tests,
    screening,
    suspects,
)
from posefit.pnp.kernels.judging import is_coarse, judge
from posefit.pnp.kernels.layout import (
    BLOCK,
    FIRST_MARKER,
    FOCAL_LENGTH,
    IMAGE_SIZE,
    INTRINSICS,
    MIRROR,
    POSE_VALUES,
    SCORES,
    SUMMARY,
    UNUSED,
    WHITENING,
    WORK,
)
from posefit.pnp.kernels.problem import (
    TOLERANCE,
    PoseProblem,
    centre_points,
    copy_lens,
    copy_state,
    refine,
    store_observation,
)
from posefit.pnp.kernels.score_tests import explained_share
from posefit.pnp.kernels.second_motion import check_second_motion
from posefit.pnp.kernels.uncertainty import SIDE, fill_directions
from posefit.runtime.arrays import Floats, Ints, Mask, Struct
from posefit.runtime.compiled import formula, kernel, on_stack, routine
from posefit.runtime.lanes import LANES
from posefit.solver.iteration import CONVERGED, ITERATION_LIMIT
from posefit.solver.losses import SQUARED

_SAME_COST, _EXACT_FIT = 1e-7, 1e-18  # a share of the cost; a squared angle


@kernel
def search_minima(
    configs: Any,
    points: Floats,  # (n, 3)
    pixels: Floats,  # (frames, n, 2); NaN where unseen
    markers: Ints,  # (n,): each point's, counted from 0; or empty
    rejected: Mask,  # (n,), or empty
    max_error: float,  # unless negative, `rejected` is first chosen anew from the first start; 0: by the noise
    whitening: Floats,  # (frames, n, 3), or empty
    attempts: Any,  # (frames, k), with their starts
    summaries: Any,  # (frames,), all 0
    covariance_factor: Floats,  # (values, columns); this and the next two are left as the last frame's
    squared_residuals: Floats,  # (3, n)
    history: Any,  # the first attempt's iterations, as far as there is room
) -> None:
    config, work, count = configs[0], on_stack(WORK), len(points)
    observations, source_row = np.empty((SCORES + 6 + config.term_count, count)), np.empty(count, np.int64)
    problem = PoseProblem(config, work, observations, history)
    other = PoseProblem(configs[1], work, observations, history[:0])
    screen_room = on_stack(SUMMARY), np.empty((2, count)), np.empty(count, np.bool_)
    test_room, curvature_room = on_stack(score_tests.ROOM), on_stack(curvature.ROOM)
    width = (6 + config.term_count + suspects.SUSPECT_COLUMNS + LANES) // LANES * LANES
    groups = suspects.group_count(markers, count)
    rows, normals = np.zeros((2 * min(count, BLOCK), width)), np.empty((1 + groups, width, width))
    log_chances = np.empty(FIRST_MARKER + (groups if len(markers) else 0))
    work.whitened = len(whitening) > 0
    for frame in range(len(pixels)):
        total = _gather(problem, points, pixels[frame], rejected, whitening, frame, source_row)
        screen = screening.Screen(other, source_row[:total], screen_room[0], screen_room[1], screen_room[2])
        if max_error >= 0.0:
            _begin(other, attempts[frame, 0])
            screening.reject_outliers(screen, max_error, rejected)
            _gather(problem, points, pixels[frame], rejected, whitening, frame, source_row)
        tried_count = _refine_attempts(problem, other, attempts[frame])
        tried, summary = attempts[frame, :tried_count], summaries[frame]
        summary.count, summary.verdict, summary.is_doubtful = work.count, NOT_CONVERGED, True
        summary.cost = summary.rms = math.inf
        if not (tried_count and _choose(config, tried, summary)):
            continue
        if summary.chosen != tried_count - 1:
            copy_state(work.trial, tried[summary.chosen].end)
            refine(other, 0, TOLERANCE)
        judge(problem, source_row, total, tried, summary, covariance_factor, squared_residuals)
        minimum = tried[summary.chosen].end
        if summary.verdict != NOT_CONVERGED and not summary.rank_lost and summary.dof > 0.5:
            in_use = normals[: 1 + suspects.group_count(markers, work.count)]
            shape = suspects.fill_normals(other, source_row, markers, rows, in_use)
            tests = score_tests.Tests(other, summary, test_room, in_use, log_chances)
            _test_assumptions(tests, minimum, shape, source_row, markers, squared_residuals[SIDE])
            if summary.verdict == GOOD and not config.term_count:
                curvature.widen_std(other, minimum, shape[0], summary, covariance_factor, curvature_room)
        if not (summary.is_doubtful or len(rejected)) and is_coarse(config, summary):
            summary.is_doubtful = config.loss != SQUARED or screening.hides_outliers(screen)


@formula
def _test_assumptions(
    tests: score_tests.Tests,
    minimum: Struct,
    shape: suspects.Shape,
    source_row: Ints,
    markers: Ints,
    sides: Floats,
) -> None:
    """The problem is left linearised at the `minimum`."""
    problem, summary = tests.problem, tests.summary
    is_flat, marker_side = shape[1] < FLAT, suspects.marker_side(problem, source_row, markers)
    are_shared = assumptions.check_assumptions(tests, is_flat, marker_side)
    if not (len(markers) or (is_flat and are_shared)):  # the parts of a bent board seem to move apart
        check_second_motion(tests, source_row, sides)
    is_in_corner = camera_mistakes.is_in_corner(problem, minimum.lens)
    is_noisy = is_coarse(problem.config, summary)
    if not (is_in_corner or is_noisy):
        return
    lens_share = explained_share(tests, INTRINSICS)[0] + explained_share(tests, MIRROR)[0]
    of_size = (lens_share, -1.0) if is_in_corner else explained_share(tests, IMAGE_SIZE)
    of_focal = explained_share(tests, FOCAL_LENGTH)
    clues = camera_mistakes.Clues(
        is_noisy * lens_share, of_size[0], of_size[1], is_noisy * of_focal[0], of_focal[1]
    )
    if camera_mistakes.may_be_a_slip(problem, minimum, summary, shape, clues):
        summary.may_be_mistake = summary.is_doubtful = True
    copy_state(problem.work.trial, minimum)
    refine(problem, 0, TOLERANCE)
    fill_directions(problem.config, problem.work)


@routine
def _gather(
    problem: PoseProblem,
    points: Floats,
    pixels: Floats,
    rejected: Mask,
    whitening: Floats,
    frame: int,
    source_row: Ints,
) -> int:
    """Fill the problem's observations: those in use, then those rejected. Returns how many in all."""
    work, observations, total = problem.work, problem.observations, 0
    for is_rejected in range(2 if len(rejected) else 1):
        for i in range(len(points)):
            if not math.isnan(pixels[i, 0]) and (len(rejected) == 0 or rejected[i] == is_rejected):
                store_observation(observations, total, points, pixels, i)
                for k in range(3 if work.whitened else 0):
                    observations[WHITENING + k, total] = whitening[frame, i, k]
                source_row[total] = i
                total += 1
        if not is_rejected:
            work.count = total
    centre_points(work, observations, total)
    return total


@routine
def _begin(problem: PoseProblem, attempt: Struct) -> None:
    config, work = problem.config, problem.work
    centre = vector_at(work.centre, 0)
    parameters.read_seven(work.trial, attempt.start, centre)
    copy_lens(work.trial.lens, attempt.start_lens)
    if config.any_held:
        parameters.hold(config, work.trial, centre)
    copy_state(work.now, work.trial)


@formula
def _refine_attempts(first: PoseProblem, other: PoseProblem, attempts: Any) -> int:
    """Returns how many are in use."""
    count = 0
    while count < len(attempts) and attempts[count].source != UNUSED:
        _refine_attempt(other if count else first, attempts[count])
        count += 1
    return count


@routine
def _refine_attempt(problem: PoseProblem, attempt: Struct) -> None:
    config, work = problem.config, problem.work
    _begin(problem, attempt)
    work.squares = math.inf
    attempt.stop, attempt.steps, attempt.cost = refine(problem, config.max_iterations, TOLERANCE)
    attempt.squares, attempt.is_alternative = work.squares, False
    copy_state(attempt.end, work.now)
    parameters.describe(config, work, work.now)
    for k in range(POSE_VALUES + config.term_count):
        attempt.values[k] = work.values[k]


@formula
def _choose(config: Struct, attempts: Any, summary: Struct) -> bool:
    """Take the lowest minimum; among equals the earliest, which is the user's. False if none is valid."""
    chosen, exact = 0, summary.count * _EXACT_FIT * attempts[0].end.lens[0] * attempts[0].end.lens[0]
    is_cut_short = config.limit_is_users and attempts[0].stop == ITERATION_LIMIT
    for k in range(1, 1 if is_cut_short else min(len(attempts), config.choosable)):
        best, other = attempts[chosen], attempts[k]
        is_equal = best.cost <= other.cost * (1.0 + _SAME_COST) + exact
        is_as_good = other.cost <= best.cost * (1.0 + _SAME_COST) + exact
        if not is_equal or (best.stop != CONVERGED and other.stop == CONVERGED and is_as_good):
            chosen = k
    best = attempts[chosen]
    summary.chosen, summary.cost, summary.rms = chosen, best.cost, math.sqrt(best.squares / summary.count)
    for k in range(POSE_VALUES + config.term_count):
        summary.values[k], summary.std[k] = best.values[k], math.nan
    return bool(best.cost < math.inf)
