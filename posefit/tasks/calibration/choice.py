"""What a calibration fits, chosen in this order: a formula, the board's shape, and then perhaps a spline."""

import math
from dataclasses import replace
from typing import NamedTuple

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.held_out import held_out_rms
from posefit.adjustment.jackknife import viewpoint_count
from posefit.adjustment.outliers import reject_outliers
from posefit.errors import InputError
from posefit.inference.thresholds import CLOSE_CONTENDER, FEWEST_FOR_SPLINE, SHAPE_GAIN
from posefit.solver.options import Options
from posefit.tasks.calibration import model_selection
from posefit.tasks.calibration.board_shape import with_best_shape
from posefit.tasks.calibration.builder import CalibrationBuilder
from posefit.tasks.calibration.model_selection import Candidate
from posefit.tasks.calibration.monotonic import made_monotonic
from posefit.tasks.calibration.pupil import Pupil, with_moving_pupil
from posefit.tasks.calibration.spline import fit_spline, has_pattern

LENIENT = 3.0  # before the model is chosen, only wild observations go: the rest may be the model's fault


class Choice(NamedTuple):
    builder: CalibrationBuilder
    fit: Adjustment
    candidates: list[Candidate]
    pupil: Pupil | None = None


def with_formula(builder: CalibrationBuilder, fit: Adjustment) -> Choice:
    options = builder.scene.options
    if options.outliers == "auto":
        fit = reject_outliers(builder.views, fit, replace(options, max_error=None), LENIENT).fit
    if len(builder.candidates) > 1:
        return Choice(builder, *_choose_lens_and_shape(builder, fit, options))
    if builder.asks_for_spline:
        fit = model_selection.start_of_spline(builder, fit)
    return Choice(builder, with_best_shape(fit, builder.sigma, options), [])


def _choose_lens_and_shape(
    builder: CalibrationBuilder, base: Adjustment, options: Options
) -> tuple[Adjustment, list[Candidate]]:
    """A bent board flatters complex lenses, so once its shape is known the close contenders are tried again."""
    flat, candidates = model_selection.choose(builder, builder.candidates, base)
    shaped = with_best_shape(flat, builder.sigma, options)
    if shaped is flat or not candidates:
        return shaped, candidates
    most = CLOSE_CONTENDER * min(each.error for each in candidates if each.fit is flat)
    return model_selection.choose(builder, [each.name for each in candidates if each.error <= most], shaped)


def with_spline(choice: Choice) -> Choice:
    """In the formula's place, if it was asked for or does clearly better."""
    builder, options = choice.builder, choice.builder.scene.options
    if builder.asks_for_spline:
        formula = made_monotonic(choice.fit, {0: builder.box}, options)
        if not (fit := fit_spline(builder, formula, options)).history:
            raise InputError("model", "no spline puts all the points in sight. Try auto.")
        choice = choice._replace(fit=fit)
    elif builder.allows_spline and viewpoint_count(choice.fit) >= FEWEST_FOR_SPLINE:
        choice = _spline_if_better(choice)
    if choice.fit.problem.knots and not choice.fit.problem.local:
        # The formula's misfit may have hidden the board's.
        choice = choice._replace(fit=with_best_shape(choice.fit, builder.sigma, options))
    return choice


def _spline_if_better(choice: Choice) -> Choice:
    """`auto`'s last resort, for what no formula follows: a pattern over the image, or an entrance pupil that moves."""
    builder, fit, candidates, pupil = choice
    may_move = not builder.scene.cameras[0].working_distance and model_selection.is_seen_far_off_axis(fit)
    if may_move and (corrected := with_moving_pupil(builder, fit, math.inf)):
        builder, fit, pupil = corrected
        fit = made_monotonic(fit, {0: builder.box}, Options())
    elif not has_pattern(fit, builder.box):
        return choice
    if not ((spline := model_selection.spline_candidate(builder, fit)) and spline.fit):
        return choice
    if spline.folds or not spline.held_out < SHAPE_GAIN * held_out_rms(choice.fit):
        return choice._replace(candidates=[*candidates, spline])
    return Choice(builder, spline.fit, [*candidates, spline], pupil)
