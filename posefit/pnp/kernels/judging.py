"""The verdict on a frame's best minimum. `docs/trust.md` explains each rule."""

import math
from typing import Any

from posefit.geometry.lenses import models
from posefit.geometry.rotation import half_angle_cosine, quaternion_at
from posefit.geometry.vectors import dot, plus, vector_at
from posefit.inference.criteria import (
    denies_stated_noise,
    estimated_margin,
    is_too_wide,
    most_click_noise,
    noise_bound,
    pixel_size,
    stated_margin,
)
from posefit.inference.distributions import pair_quantile
from posefit.inference.findings import AMBIGUOUS, GOOD, NOT_CONVERGED, POOR_FIT, UNDETERMINED
from posefit.inference.noise import sigma_from_squares, widened
from posefit.inference.thresholds import CERTAIN_Z, COARSE, FINEST_NOISE, OUTLIER_CHANCE, VERY_COARSE, Z_99
from posefit.pnp.kernels import parameters, uncertainty
from posefit.pnp.kernels.layout import HEADING, PITCH, PIXEL, POSE_VALUES, ROLL
from posefit.pnp.kernels.problem import PoseProblem
from posefit.runtime.arrays import Floats, Ints, Struct
from posefit.runtime.compiled import formula, routine
from posefit.solver.iteration import CONVERGED
from posefit.solver.losses import SQUARED

_SAME_ROTATION = math.cos(math.radians(0.5) / 2)
_SAME_DISTANCE = 0.01  # as a share of it
_TESTABLE_DOF = 5.0  # more than five points give
_VERTICAL_ROUNDING = 1e-7  # degrees


@routine
def judge(
    problem: PoseProblem,
    source_row: Ints,
    total: int,
    attempts: Any,
    summary: Struct,
    covariance_factor: Floats,
    squared_residuals: Floats,
) -> None:
    """`problem` must be linearised at `attempts[summary.chosen]`."""
    config, work, best = problem.config, problem.work, attempts[summary.chosen]
    parameters.describe(config, work, work.now)
    kurtosis = estimate_noise(problem, source_row, total, summary, squared_residuals)
    summary.unobservable = uncertainty.fill_covariance_factor(config, work, covariance_factor)
    summary.rank_lost = work.size - work.rank
    measure_image(problem, summary)
    _fill_std(config, summary, covariance_factor)

    width = _widest_interval(config, work, summary)
    has_alternatives = summary.rank_lost == 0 and _mark_alternatives(config, work, attempts, summary)
    summary.verdict = AMBIGUOUS if has_alternatives else GOOD
    # Where second solutions explain a wide interval, they are the better account, unless the pose is all but free.
    # With a lens to fit, they are mostly stopping places along one flat valley.
    if summary.rank_lost or is_too_wide(width, has_alternatives and not config.term_count):
        summary.verdict = UNDETERMINED
    if _fits_poorly(config, summary):
        summary.verdict = POOR_FIT
    # Where a direction is unobservable, the iteration can drift along it for ever.
    is_drifting = summary.verdict == UNDETERMINED and not config.limit_is_users
    if best.stop != CONVERGED and not is_drifting:
        summary.verdict = NOT_CONVERGED
    summary.is_doubtful = summary.verdict <= POOR_FIT or _may_hide_outliers(config, summary, kurtosis)


@formula
def is_stated(config: Struct) -> bool:
    return bool(config.noise_is_known and not config.noise_is_estimated)


@routine
def estimate_noise(
    problem: PoseProblem, source_row: Ints, total: int, summary: Struct, squared_residuals: Floats
) -> float:
    """Fill the directions, `squared_residuals`, and the summary's account of them. Returns their kurtosis."""
    config, work = problem.config, problem.work
    uncertainty.fill_directions(config, work)
    leverage, summary.worst, kurtosis = uncertainty.fill_squared_residuals(
        problem, source_row, total, squared_residuals
    )
    summary.dof = 2.0 * work.count - (leverage if config.prior_count else work.rank)
    # A robust loss forgives the wild points, and so must the estimated σ.
    squares, most = 0.0, math.inf if config.loss == SQUARED else 3.0 * config.loss_scale * config.loss_scale
    for i in range(work.count):
        squares += min(squared_residuals[uncertainty.WEIGHTED, source_row[i]], most)
    summary.estimated_sigma = sigma_from_squares(squares, summary.dof)
    return kurtosis


@routine
def pixel_moments(observations: Floats, count: int) -> tuple[float, float, float, float, float]:
    """The mean u and v of the first `count` pixels, and their covariance: uu, uv, vv."""
    mean_u = mean_v = uu = uv = vv = 0.0
    for i in range(count):
        mean_u, mean_v = mean_u + observations[PIXEL, i] / count, mean_v + observations[PIXEL + 1, i] / count
    for i in range(count):
        u, v = observations[PIXEL, i] - mean_u, observations[PIXEL + 1, i] - mean_v
        uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
    return mean_u, mean_v, uu / count, uv / count, vv / count


@formula
def image_diagonal(config: Struct, lens: Floats, radius: float) -> float:
    """The camera's; or a guess from the principal point, and from the RMS `radius` of the pixels."""
    centre = math.sqrt(lens[models.CX] * lens[models.CX] + lens[models.CY] * lens[models.CY])
    return config.image_diagonal or max(2.0 * centre if centre > 0.0 else lens[models.FX], 3.0 * radius)


@routine
def measure_image(problem: PoseProblem, summary: Struct) -> None:
    _, _, uu, _, vv = pixel_moments(problem.observations, problem.work.count)
    radius = math.sqrt(uu + vv)
    diagonal = image_diagonal(problem.config, problem.work.now.lens, radius)
    summary.pixel, summary.most_noise = pixel_size(diagonal), most_click_noise(diagonal, radius)


@formula
def _fill_std(config: Struct, summary: Struct, covariance_factor: Floats) -> None:
    summary.noise = config.noise
    if not config.noise_is_known:
        summary.noise = widened(summary.estimated_sigma, summary.dof)
    for value in range(POSE_VALUES + config.term_count):
        for_unit_noise = uncertainty.unit_std(covariance_factor, value)
        std = summary.noise * for_unit_noise if for_unit_noise > 0.0 else 0.0
        summary.std[value] = math.inf if summary.unobservable >> value & 1 else std
    # Within its own uncertainty of the vertical, a camera has no heading or roll apart from the other.
    is_vertical = 90.0 - abs(summary.values[PITCH]) < 2.0 * summary.std[PITCH] + _VERTICAL_ROUNDING
    if is_vertical and not (config.held[HEADING] or config.held[ROLL]):
        summary.std[HEADING] = summary.std[ROLL] = math.inf


@formula
def _widest_interval(config: Struct, work: Struct, summary: Struct) -> float:
    """The reach of the pose's 99% interval, in radians; the widest direction goes to `summary.weakest`."""
    total, largest, weakest = 0.0, -1.0, 0
    for j in range(work.size):
        size = uncertainty.relative_size(config, work, work.damped[j], summary.weakest)
        total += size
        if j == work.rank or (j < work.rank and size > largest):
            largest, weakest = size, j
    uncertainty.relative_size(config, work, work.damped[weakest], summary.weakest)
    if config.noise_is_known:
        return float(Z_99 * config.noise * math.sqrt(total))
    return noise_bound(summary.estimated_sigma, summary.dof, summary.pixel) * math.sqrt(total)


@formula
def _is_same_minimum(a: Struct, b: Struct) -> bool:
    gap, c = plus(vector_at(a.c, 0), -1.0, vector_at(b.c, 0)), vector_at(a.c, 0)
    return half_angle_cosine(quaternion_at(a.q), quaternion_at(b.q)) > _SAME_ROTATION and dot(
        gap, gap
    ) <= _SAME_DISTANCE**2 * dot(c, c)


@formula
def _alternative_cost(config: Struct, summary: Struct) -> float:
    """The cost below which another minimum explains the data about as well."""
    margin = stated_margin(config.noise) if config.noise_is_known else 0.0
    if not is_stated(config):
        margin = max(
            margin, estimated_margin(summary.cost, summary.estimated_sigma, summary.dof, summary.pixel)
        )
    return float(summary.cost + margin)


@formula
def _mark_alternatives(config: Struct, work: Struct, attempts: Any, summary: Struct) -> bool:
    limit, found = _alternative_cost(config, summary), False
    for k in range(len(attempts)):
        is_alternative = attempts[k].cost < limit and not _is_same_minimum(attempts[k].end, work.now)
        # An attempt that was cut short is no minimum, but it still counts where it beats the answer.
        is_alternative &= attempts[k].stop == CONVERGED or attempts[k].cost < summary.cost
        for earlier in range(k):
            is_alternative &= not (
                attempts[earlier].is_alternative and _is_same_minimum(attempts[earlier].end, attempts[k].end)
            )
        attempts[k].is_alternative = is_alternative
        found |= is_alternative
    return found


@formula
def _fits_poorly(config: Struct, summary: Struct) -> bool:
    if config.noise_is_estimated and config.noise > 2.0 * summary.most_noise:
        return True
    if is_stated(config):
        return denies_stated_noise(summary.estimated_sigma, config.noise, summary.dof)
    return bool((summary.estimated_sigma if summary.dof > 0.5 else summary.rms) > summary.most_noise)


@formula
def _may_hide_outliers(config: Struct, summary: Struct, kurtosis: float) -> bool:
    """One point stands out, or the residuals' tail is long; or they are coarse, and too few to test."""
    chance, dof, finest = OUTLIER_CHANCE / summary.count, summary.dof - 2.0, FINEST_NOISE * summary.pixel
    others = summary.dof * summary.estimated_sigma * summary.estimated_sigma - summary.worst
    stands_out = dof > 1.0 and summary.worst > pair_quantile(chance, dof) * max(others / dof, finest * finest)
    if config.noise_is_known:
        stands_out |= summary.worst > -2.0 * math.log(chance) * config.noise * config.noise
    excess = (kurtosis - 2.0) * math.sqrt(summary.count) / 2.0  # in its standard deviations, for normal noise
    if is_coarse(config, summary):
        return bool(stands_out or excess > CERTAIN_Z / 2.0 or summary.dof < _TESTABLE_DOF)
    return bool(stands_out or (excess > CERTAIN_Z and summary.estimated_sigma > finest))


@formula
def is_coarse(config: Struct, summary: Struct) -> bool:
    """With four or five points, some mistake often fits by chance, so it takes more to go looking."""
    limit = VERY_COARSE if summary.dof < _TESTABLE_DOF else COARSE
    return bool(summary.estimated_sigma > limit * (config.noise if is_stated(config) else summary.pixel))
