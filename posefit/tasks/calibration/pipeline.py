"""A calibration from start to result."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.adjustment.estimate import start_entry
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.held_out import held_out_rms
from posefit.adjustment.jackknife import viewpoint_count
from posefit.adjustment.outliers import InlierFit, reject_outliers, robust_fit
from posefit.adjustment.views import Views
from posefit.errors import InputError
from posefit.geometry.axes import axes_of
from posefit.inference.thresholds import (
    CLOSE_CONTENDER,
    FEWEST_FOR_POSE,
    FEWEST_FOR_SPLINE,
    SHAPE_GAIN,
)
from posefit.record import Record
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import blas_on_one_thread
from posefit.scene.names import subset
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene
from posefit.scene.writer import result_of
from posefit.solver.options import Options
from posefit.tasks.calibration import model_selection
from posefit.tasks.calibration.board_shape import with_best_shape
from posefit.tasks.calibration.builder import CalibrationBuilder
from posefit.tasks.calibration.estimate import CalibrationEstimate
from posefit.tasks.calibration.initial_guess import FirstFit
from posefit.tasks.calibration.lens_quality import Lens
from posefit.tasks.calibration.model_selection import Candidate
from posefit.tasks.calibration.monotonic import made_monotonic
from posefit.tasks.calibration.pupil import Pupil, with_moving_pupil
from posefit.tasks.calibration.spline import fit_spline, has_pattern

LENIENT = 3.0  # before the model is chosen, only wild observations go: the rest may be the model's fault


@blas_on_one_thread()
def calibrate_scene(scene: Scene) -> Result:
    return result_of(calibration_estimate(scene))


def calibration_estimate(scene: Scene) -> CalibrationEstimate:
    builder, fit, kept, starts, lens = fit_lens(CalibrationBuilder(without_thin_views(scene)))
    return CalibrationEstimate(builder, fit, kept, starts, [lens])


class LensFit(NamedTuple):
    builder: CalibrationBuilder  # with the observations corrected, if the entrance pupil moves
    fit: Adjustment
    kept: Mask  # of the observations
    starts: list[Record]
    lens: Lens


class _Choice(NamedTuple):
    builder: CalibrationBuilder
    fit: Adjustment
    candidates: list[Candidate]
    pupil: Pupil | None = None


def fit_lens(builder: CalibrationBuilder) -> LensFit:
    warm_up("calibration")
    options, distance = builder.scene.options, builder.scene.cameras[0].working_distance
    first, starts = _first_fit(builder)
    choice = _with_formula(builder, first)
    if distance and (corrected := with_moving_pupil(builder, choice.fit, distance)):
        builder, _, pupil = corrected
        first, starts = _first_fit(builder)
        choice = _with_formula(builder, first)._replace(pupil=pupil)
    builder, fit, candidates, moving = _with_spline(choice)
    if (model := first.problem.cameras[0].model) != fit.problem.cameras[0].model or fit.problem.knots:
        # The iterations that are shown are this model's.
        first, starts = (
            fit,
            [*(Record(each, chosen=False) for each in starts), start_entry(f"{model} fit", fit)],
        )
    if len(builder.candidates) > 1 and not fit.problem.knots:  # they were fitted only roughly
        fit = adjust(fit.views, fit.problem, fit.state, options)
    fit, kept = polished(builder, builder.views, fit, {0: builder.box})
    return LensFit(builder, fit.after(first), kept, starts, Lens(builder.box, candidates, moving))


def _first_fit(builder: CalibrationBuilder) -> FirstFit:
    first = model_selection.first_fit(builder, builder.scene.options)
    if not first.fit.history:
        raise InputError(
            "observations",
            "no lens and poses put all the points in sight. Check that each view's pixels are in its points' "
            "order, and try another model.",
        )
    return first


def _with_formula(builder: CalibrationBuilder, fit: Adjustment) -> _Choice:
    options = builder.scene.options
    if options.outliers == "auto":
        fit = reject_outliers(builder.views, fit, replace(options, max_error=None), LENIENT).fit
    if len(builder.candidates) > 1:
        return _Choice(builder, *_choose_lens_and_shape(builder, fit, options))
    return _Choice(builder, with_best_shape(fit, builder.sigma, options), [])


def _with_spline(choice: _Choice) -> _Choice:
    """In the formula's place, if it was asked for or does clearly better."""
    builder, options = choice.builder, choice.builder.scene.options
    if builder.asks_for_spline:
        formula = made_monotonic(choice.fit, {0: builder.box}, options)
        if not (fit := fit_spline(builder, formula, options)).history:
            raise InputError("model", "no spline puts all the points in sight. Try auto.")
        choice = choice._replace(fit=fit)
    elif builder.allows_spline and viewpoint_count(choice.fit) >= FEWEST_FOR_SPLINE:
        choice = _spline_if_better(choice)
    if (
        choice.fit.problem.knots and not choice.fit.problem.local
    ):  # the formula's misfit may have hidden the board's
        choice = choice._replace(fit=with_best_shape(choice.fit, builder.sigma, options))
    return choice


def _spline_if_better(choice: _Choice) -> _Choice:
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
    return _Choice(builder, spline.fit, [*candidates, spline], pupil)


def polished(
    builder: CalibrationBuilder, views: Views, fit: Adjustment, boxes: dict[int, Floats]
) -> InlierFit:
    """The last steps: outliers rejected, priors weighed by the real noise, the user's loss, and no folds."""
    options, kept = builder.scene.options, np.ones(len(views.pixels), dtype=bool)
    if options.outliers == "auto":
        fit, kept = reject_outliers(views, fit, options)
    if fit.problem.knots:  # it may have been fitted only roughly
        fit = fit.run(options)
    if builder.sigma is None and fit.problem.without_local_columns().residuals:
        fit = adjust(fit.views, replace(fit.problem, noise=max(fit.sigma, 1e-3)), fit.state, options)
    if options.loss != "squared":
        fit = robust_fit(fit.views, fit.problem, fit.state, options, options.loss)
    return InlierFit(made_monotonic(fit, boxes, options), kept)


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


def without_thin_views(scene: Scene) -> Scene:
    reasons = [_why_unusable(scene, frame) for frame in scene.frames]
    if not any(reasons):
        return scene
    kept = tuple(frame for frame, reason in zip(scene.frames, reasons, strict=True) if not reason)
    if not kept:
        raise InputError(
            "observations", f"no view can be used: in the first, {reasons[0]}. Give fuller views."
        )
    skipped = [
        (f"frame {name}", reason) for name, reason in zip(scene.photo_names, reasons, strict=True) if reason
    ]
    return subset(replace(scene, skipped=(*scene.skipped, *skipped)), kept)


def _why_unusable(scene: Scene, frame: Frame) -> str | None:
    count = len(frame.point_idx)
    if count < FEWEST_FOR_POSE:
        return f"it sees {count} points, and a calibration needs {FEWEST_FOR_POSE}"
    if count < 2 * math.sqrt(len(scene.points)) + 4:  # more than a row or two of a board are not a line
        _, across, along = axes_of(scene.points[frame.point_idx]).eigenvalues
        if across <= 1e-6 * along:
            return "its points lie on a line"
    return None
