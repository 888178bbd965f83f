"""A frame's pose as a `Problem` of the solver."""

import math
from typing import Any, NamedTuple

from posefit.geometry.lenses import models
from posefit.geometry.rotation import quaternion_at, rotated, store_quaternion
from posefit.geometry.vectors import dot, plus, store_vector, vector_at
from posefit.pnp.kernels import parameters, reprojection
from posefit.pnp.kernels.layout import BLOCK, HEADING, PIXEL, POINT, POSE_VALUES, QX, ROLL
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import formula, routine
from posefit.solver import dense
from posefit.solver.iteration import Rules, iterate
from posefit.solver.losses import SQUARED

TOLERANCE = 1e-10
"""A fit has converged when a full step would gain under this share of its cost."""
LEAST_PIVOT = 1e-7
"""A column is dependent when less than this share of its scale is left after those before it."""


class PoseProblem(NamedTuple):
    config: Struct
    work: Struct
    observations: Floats  # (OBSERVATION_ROWS, n)
    history: Any  # ITERATION records, filled as far as they reach

    def trial_cost(self) -> float:
        config, work, observations = self.config, self.work, self.observations
        width, by_qr = 6 + config.term_count, config.term_count > 0
        while True:  # the normal equations first; again by QR if they lose too many digits
            for j in range(width + 1):
                for k in range(width + 1):
                    work.trial_factor[j, k] = 0.0
            work.trial_squares = losses = 0.0
            for first in range(0, work.count, BLOCK):
                count = min(BLOCK, work.count - first)
                squares, loss = fill_block(config, work, work.trial, observations, first, count)
                work.trial_squares += squares
                losses += loss
                if by_qr:
                    fold_into_factor(work, count, width)
                else:
                    reprojection.add_normal_equations(work, count)
            if (
                by_qr
                or not losses < math.inf
                or dense.cholesky(work.trial_factor, width, dense.WELL_CONDITIONED)
            ):
                break
            by_qr = True
        if config.prior_count:
            losses += _prior_squares(config, work)
        return 0.5 * losses

    def accept_trial(self, index: int, cost: float, damping: float) -> float:
        config, work = self.config, self.work
        copy_state(work.now, work.trial)
        work.squares = work.trial_squares
        if config.any_held or config.prior_count or config.term_count:
            _reduce_to_free_directions(config, work)
        else:
            work.size = 6
            rotation_scale, translation_scale = column_scales(work)
            for j in range(6):
                work.scale[j], work.basis_value[j] = rotation_scale if j < 3 else translation_scale, QX + j
                for k in range(7):
                    work.factor[j, k] = work.trial_factor[j, k]
        work.rank, gain = dense.judge_rank(work, work.size, LEAST_PIVOT)
        if index < len(self.history):
            _record(self.history[index], work, cost, damping)
        return gain

    def plan_step(self, damping: float) -> float:
        config, work = self.config, self.work
        predicted = dense.solve_step(work, work.size, work.rank, damping, config.step_kind)
        step_over_columns(config, work)
        take_step(config, work)
        return predicted


@routine
def take_step(config: Struct, work: Struct) -> None:
    """Put `work.trial` one `work.step`, which is over the columns, on from `work.now`."""
    step, now, trial = work.step, work.now, work.trial
    store_quaternion(trial.q, rotated(quaternion_at(now.q), vector_at(step, 0)))
    store_vector(trial.c, 0, plus(vector_at(now.c, 0), 1.0, vector_at(step, 3)))
    for k in range(config.term_count):
        models.step_term(now.lens, config.fitted_terms[k], step[6 + k], trial.lens)
    if config.term_count and not min(trial.lens[models.FX], trial.lens[models.FY]) > 0.0:
        trial.c[0] = math.nan
    if config.any_held:
        parameters.hold(config, trial, vector_at(work.centre, 0))


@formula
def refine(problem: PoseProblem, max_iterations: int, tolerance: float) -> tuple[int, int, float]:
    """Iterate from `work.trial`, which must have the held values. The end is in `work.now`."""
    lens = problem.work.trial.lens
    rounding = 1e-14 * (lens[models.FX] + abs(lens[models.CX]) + abs(lens[models.CY]))
    rules = Rules(
        max_iterations, problem.config.first_damping, tolerance, problem.work.count * rounding * rounding
    )
    return iterate(problem, rules)


@formula
def centre_points(work: Struct, observations: Floats, total: int) -> None:
    """Move `total` points so that the mean of those in use is at the origin."""
    for row in range(3):
        mean = 0.0
        for i in range(work.count):
            mean += observations[POINT + row, i]
        work.centre[row] = mean = mean / work.count
        for i in range(total):
            observations[POINT + row, i] -= mean


@formula
def store_observation(observations: Floats, at: int, points: Floats, pixels: Floats, i: int) -> None:
    observations[POINT, at], observations[POINT + 1, at] = points[i, 0], points[i, 1]
    observations[POINT + 2, at] = points[i, 2]
    observations[PIXEL, at], observations[PIXEL + 1, at] = pixels[i, 0], pixels[i, 1]


@formula
def copy_lens(target: Any, source: Any) -> None:
    for k in range(models.LENS_SIZE):
        target[k] = source[k]


@routine
def copy_state(target: Struct, source: Struct) -> None:
    store_quaternion(target.q, quaternion_at(source.q))
    store_vector(target.c, 0, vector_at(source.c, 0))
    copy_lens(target.lens, source.lens)


@formula
def fill_block(
    config: Struct, work: Struct, state: Struct, observations: Floats, first: int, count: int
) -> tuple[float, float]:
    """Fill `work.columns` with weighted rows. Returns the plain sum of squares, and that of the losses."""
    reprojection.fill_columns(work, state, observations, first, count)
    squares = reprojection.residual_squares(work, count)
    if config.term_count:
        reprojection.insert_lens_columns(config, work, state, observations, first, count)
    if work.whitened or config.loss != SQUARED:
        return squares, reprojection.weigh_columns(config, work, observations, first, count)
    return squares, squares


@routine
def step_over_columns(config: Struct, work: Struct) -> None:
    """Turn `work.step` from one over the free directions into one over the columns."""
    if config.any_held:
        for j in range(work.size):
            work.solved[j] = work.step[j]
        for k in range(6 + config.term_count):
            work.step[k] = 0.0
            for j in range(work.size):
                work.step[k] += work.basis[j, k] * work.solved[j]


@formula
def fold_into_factor(work: Struct, count: int, width: int) -> None:
    """Update `work.trial_factor` by a block's rows."""
    for j in range(width + 1):
        for i in range(count):
            work.columns[j, count + i] = work.columns[j, BLOCK + i]
    dense.write_as_rows(work, 2 * count, work.trial_factor, width, width)
    dense.orthogonalise(work, 2 * count + width, width, work.trial_factor, 0.0)


@formula
def column_square(work: Struct, k: int) -> float:
    total = 1e-200
    for j in range(k + 1):
        total += work.trial_factor[j, k] * work.trial_factor[j, k]
    return total


@routine
def column_scales(work: Struct) -> tuple[float, float]:
    """One scale for rotation and one for translation: against its own, a column of rounding errors is full."""
    rotvec = translation = 0.0
    for k in range(3):
        rotvec = max(rotvec, column_square(work, k))
        translation = max(translation, column_square(work, 3 + k))
    distance = dot(vector_at(work.now.c, 0), vector_at(work.now.c, 0))
    return math.sqrt(max(rotvec, 1e-12 * translation * distance)), math.sqrt(translation)


@formula
def _prior_residual(config: Struct, work: Struct, value: int) -> float:
    residual = config.prior_at[value] - work.values[value]
    if value == HEADING or value == ROLL:  # noqa: SIM109 (a tuple is slower to compile)
        residual -= 360.0 * math.floor(residual / 360.0 + 0.5)
    return float(residual * config.noise / config.prior_sigma[value])


@formula
def _prior_squares(config: Struct, work: Struct) -> float:
    parameters.describe(config, work, work.trial)
    if config.is_tipped:
        parameters.describe_tipped(config, work, work.trial)
    total = 0.0
    for value in range(POSE_VALUES + config.term_count):
        if config.prior_sigma[value] > 0.0:
            residual = _prior_residual(config, work, value)
            total += residual * residual
    return total


@routine
def _reduce_to_free_directions(config: Struct, work: Struct) -> None:
    """`work.factor` = the factor of the observations' factor and the priors' rows, each times the basis."""
    parameters.describe(config, work, work.now)
    parameters.fill_basis(config, work)
    if config.is_tipped:
        parameters.describe_tipped(config, work, work.now)
    width, size, columns = 6 + config.term_count, work.size, work.columns
    rotation_scale, translation_scale = column_scales(work)
    for j in range(size):
        value, direction = work.basis_value[j], work.basis[j]
        if value >= POSE_VALUES:
            work.scale[j] = math.sqrt(column_square(work, value - POSE_VALUES + 6))
        else:
            work.scale[j] = rotation_scale if value < 4 or value >= HEADING else translation_scale
        for row in range(width):
            columns[j, row] = 0.0
            for k in range(row, width):
                columns[j, row] += work.trial_factor[row, k] * direction[k]
    for row in range(width):
        columns[size, row] = work.trial_factor[row, width]
    rows = width
    for value in range(POSE_VALUES + config.term_count):
        if config.prior_sigma[value] > 0.0:
            weight = config.noise / config.prior_sigma[value]
            for j in range(size):
                columns[j, rows] = weight * parameters.derivative_along(work, value, work.basis[j])
            columns[size, rows] = _prior_residual(config, work, value)
            rows += 1
    dense.orthogonalise(work, rows, size, work.factor, 0.0)


@formula
def _record(entry: Struct, work: Struct, cost: float, damping: float) -> None:
    entry.cost, entry.squares, entry.damping = cost, work.squares, damping
    entry.rank, entry.dropped = work.rank, 0
    for j in range(work.rank, work.size):
        entry.dropped |= 1 << work.basis_value[work.order[j]]
    parameters.write_seven(entry.seven, work.now, vector_at(work.centre, 0))
    copy_lens(entry.lens, work.now.lens)
