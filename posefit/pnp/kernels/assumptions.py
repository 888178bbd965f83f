"""Score tests of a pose's suspects, and a jackknife over its groups. See `inference/assumptions.py`."""

import math

from posefit.geometry.lenses.models import FY
from posefit.inference.assumptions import (
    errors_are_shared,
    level_of_doubt,
    log_chance,
    rough_chance,
    shift_matters,
)
from posefit.inference.noise import widened
from posefit.inference.thresholds import (
    BLAME_CHANCE,
    DECISIVE_ODDS,
    FEWEST_GROUPS,
    MARKER_PLACEMENT,
    SHIFT_THAT_MATTERS,
    SIGNIFICANT_CHANCE,
    Z_99,
)
from posefit.pnp.kernels import judging, parameters
from posefit.pnp.kernels.layout import (
    FIRST_MARKER,
    FOCAL_LENGTH,
    FROZEN,
    INTRINSICS,
    NO_SUSPECT,
)
from posefit.pnp.kernels.score_tests import (
    LAST,
    TRANSLATION,
    Tests,
    add_shift,
    explained_share,
    fill_added_variance,
    fill_shift,
    free_columns,
    free_suspect,
    noise_left,
    size_of_shift,
    widen,
)
from posefit.pnp.kernels.suspects import SUSPECT_COLUMNS
from posefit.runtime.compiled import formula, routine

_SIGNIFICANT, _DECISIVE = math.log(SIGNIFICANT_CHANCE), math.log(DECISIVE_ODDS)


@routine
def check_assumptions(tests: Tests, is_flat: bool, marker_side: float) -> bool:
    """Widen `summary.std` to cover what the residuals deny, and note what that is. True if groups share errors."""
    work, summary, room = tests.problem.work, tests.summary, tests.room
    for j in range(work.rank):
        room.factor[j, LAST] = work.factor[j, work.size]
        for k in range(j, work.rank):
            room.factor[j, k] = 1.0 if j == k else 0.0
    # On a flat target a slight bend explains as much as a lens does, so there the lens is believed, nearly.
    room.lens_prior, best = is_flat * (summary.noise / SHIFT_THAT_MATTERS) ** 2, NO_SUSPECT
    for suspect in range(len(tests.log_chances)):
        tests.log_chances[suspect] = _log_chance(tests, suspect)
        best = suspect if tests.log_chances[suspect] < tests.log_chances[best] else best

    groups, ratio = _group_count(tests), _shared_errors(tests, noise_left(tests, 0.0, 0)[0])
    if ratio > 1.0:
        widen(tests, widened(math.sqrt((groups - 1) / groups), groups - 1.0))
    if not (is_flat and ratio > 1.0):  # or else the lens must stand out from a bend, below
        _cover_focal_length(tests, ratio)
    # Few markers cannot check each other, so each keeps what the data leave of a prior on its position.
    for suspect in range(FIRST_MARKER, len(tests.log_chances) if groups < FEWEST_GROUPS else 0):
        weight = summary.noise / (MARKER_PLACEMENT * marker_side)
        free_columns(tests, 1 + suspect - FIRST_MARKER, TRANSLATION, weight * weight)
        fill_added_variance(tests, summary.noise * summary.noise, False)
        widen(tests, 1.0)
    if tests.log_chances[best] < _SIGNIFICANT:
        _judge_suspect(tests, best, is_flat)
    room.lens_prior = 0.0
    return ratio > 1.0


@formula
def _cover_focal_length(tests: Tests, ratio: float) -> None:
    """A small or flat target trades it for distance, so an error too slight to be denied can still matter.

    `ratio` is that of `_shared_errors`.
    """
    config, rank, factor = tests.problem.config, tests.problem.work.rank, tests.room.factor
    for k in range(config.term_count):
        if parameters.lens_slot(config.fitted_terms[k]) <= FY:
            return
    decrease, column = free_suspect(tests, FOCAL_LENGTH), 6 + config.term_count
    variance, dof = noise_left(tests, decrease, 1)
    if tests.room.size == rank or not dof > 0.5:
        return
    left = factor[rank, rank] * factor[rank, rank]
    absorbed = max(tests.normals[0, column, column] + tests.room.lens_prior - left, 0.0)
    noise = variance
    if ratio > 1.0:
        noise, dof = ratio * noise_left(tests, 0.0, 0)[0], 2.0 * _group_count(tests)
    if rough_chance(decrease, 1.0, noise, dof) < level_of_doubt(absorbed / noise, left / noise, 1):
        _cover_shift(tests, variance, True)


@formula
def _judge_suspect(tests: Tests, best: int, is_flat: bool) -> None:
    summary, is_certain = tests.summary, tests.log_chances[best] < math.log(BLAME_CHANCE)
    if best < FROZEN and tests.log_chances[FOCAL_LENGTH] < _plausible_limit(tests, best):
        best = FOCAL_LENGTH  # by far the most common fault
    explains_most = explained_share(tests, best)[0] > 0.5
    # All the intrinsics together explain some of any smooth error.
    may_blame = is_certain and (best >= FROZEN or not is_flat) and (explains_most or best != INTRINSICS)
    summary.may_be_mistake = explains_most and (may_blame or judging.is_coarse(tests.problem.config, summary))
    inflation = _inflation(tests, best) if best < FIRST_MARKER else 1.0
    if inflation < math.inf:
        matters, other = _cover_shifts(tests, best, inflation)
        if is_flat and best < FROZEN:  # a plane shows two intrinsics, so others can stand in for this one
            _cover_focal_length(tests, inflation)
        if may_blame:
            summary.denied[0], summary.denied[1], summary.shift_matters = best, other, matters
    summary.is_doubtful |= (
        summary.may_be_mistake or summary.shift_matters or summary.denied[0] >= FIRST_MARKER
    )


@formula
def _log_chance(tests: Tests, suspect: int) -> float:
    """The focal length has a test of its own. The other terms share one, and so do the markers."""
    decrease, count = free_suspect(tests, suspect), tests.room.size - tests.problem.work.rank
    variance, dof = noise_left(tests, decrease, count)
    may_be_outlier = suspect >= FIRST_MARKER or tests.summary.is_doubtful
    if not decrease > count * variance or (may_be_outlier and decrease < tests.summary.worst):
        return 0.0
    sharing = len(tests.log_chances) - FIRST_MARKER if suspect >= FIRST_MARKER else 1
    if FOCAL_LENGTH < suspect < FROZEN:
        sharing = FROZEN - FOCAL_LENGTH - 1
    return log_chance(decrease, float(count), variance, dof) + math.log(sharing)


@formula
def _group_count(tests: Tests) -> int:
    groups = 0
    for group in range(1, len(tests.normals)):
        groups += tests.normals[group, 3, 3] > 0.0
    return groups


@routine
def _shared_errors(tests: Tests, variance: float) -> float:
    """The jackknife's variance over that of pure noise; or 1, unless it is larger by more than chance.

    The values' squared shifts are summed in `room.variance`. Their size is bᵀ (I − H)⁻¹ b, for a group's gradient b
    and leverage H, and its mean is σ² trace H. Each group counts as one 2-D observation.
    """
    work, room, normals = tests.problem.work, tests.room, tests.normals
    width, groups = 6 + tests.problem.config.term_count, _group_count(tests)
    gradients, total, expected = 0.0, 0.0, variance * (2.0 * work.count - tests.summary.dof)
    for group in range(1, len(normals)):
        for j in range(work.rank):
            gradient = 0.0
            for k in range(width):
                gradient += work.damped[j, k] * normals[group, k, width + SUSPECT_COLUMNS]
            gradients += gradient * gradient
    if groups < FEWEST_GROUPS or gradients < expected:  # the second spares most fits the jackknife
        return 1.0
    room.variance[:] = 0.0
    for group in range(1, len(normals)):
        free_columns(tests, group, (1 << width) - 1, 0.0)
        fill_shift(tests, LAST, False)
        add_shift(tests, 1.0)
        for k in range(width):
            total -= room.shift[k] * normals[group, k, width + SUSPECT_COLUMNS]
    return total / expected if errors_are_shared(total / expected, 2.0 * groups) else 1.0


@formula
def _inflation(tests: Tests, suspect: int) -> float:
    """Of variances, by the errors that groups still share once the suspect is freed (after Rao and Scott).

    It is infinite where those errors could account for the suspect.
    """
    decrease, count = free_suspect(tests, suspect), tests.room.size - tests.problem.work.rank
    width, variance = 6 + tests.problem.config.term_count, noise_left(tests, decrease, count)[0]
    fill_shift(tests, LAST, True)
    for group in range(1, len(tests.normals)):
        normal = tests.normals[group]
        for j in range(width):
            for k in range(width + SUSPECT_COLUMNS):
                normal[j, width + SUSPECT_COLUMNS] -= normal[min(j, k), max(j, k)] * tests.room.shift[k]
    ratio = _shared_errors(tests, variance)
    chance = log_chance(decrease, float(count), ratio * variance, 2.0 * _group_count(tests))
    return ratio if ratio == 1.0 or chance < _SIGNIFICANT else math.inf


@formula
def _plausible_limit(tests: Tests, best: int) -> float:
    """The log chance below which a suspect is significant, and explains the residuals about as well as the `best`."""
    return float(min(tests.log_chances[best] + _DECISIVE, _SIGNIFICANT))


@routine
def _cover_shift(tests: Tests, variance: float, is_everywhere: bool) -> tuple[float, float]:
    """That of the freed columns, and what they add to the variance. Returns as `fill_added_variance`."""
    deviations = fill_added_variance(tests, variance, is_everywhere)
    fill_shift(tests, LAST, is_everywhere)
    add_shift(tests, 1.0)
    widen(tests, 1.0)
    return deviations


@formula
def _cover_shifts(tests: Tests, best: int, inflation: float) -> tuple[bool, int]:
    """Those of each plausible suspect. Returns whether one matters, beyond its own uncertainty; and the next best."""
    limit, matters, other = _plausible_limit(tests, best), False, NO_SUSPECT
    for suspect in range(len(tests.log_chances)):
        if not tests.log_chances[suspect] < limit:
            continue
        if suspect != best and tests.log_chances[suspect] < tests.log_chances[other]:
            other = suspect
        decrease = free_suspect(tests, suspect)
        variance = inflation * noise_left(tests, decrease, tests.room.size - tests.problem.work.rank)[0]
        relative_std, rotation_std = _cover_shift(tests, variance, suspect < FIRST_MARKER)
        relative, rotation = size_of_shift(tests)
        if suspect == best or suspect >= FIRST_MARKER:
            relative = relative * (relative > Z_99 * relative_std)
            rotation = rotation * (rotation > Z_99 * rotation_std)
            matters |= shift_matters(relative, rotation)
    return matters, other
