"""A calibration from start to result."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.adjustment.estimate import start_entry
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.outliers import InlierFit, reject_outliers, robust_fit
from posefit.adjustment.views import Views, finest_noise
from posefit.errors import InputError
from posefit.geometry.axes import axes_of
from posefit.inference.thresholds import FEWEST_FOR_POSE
from posefit.record import Record
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import blas_on_one_thread
from posefit.scene.names import subset
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene
from posefit.scene.writer import result_of
from posefit.tasks.calibration import model_selection
from posefit.tasks.calibration.builder import CalibrationBuilder
from posefit.tasks.calibration.choice import with_formula, with_spline
from posefit.tasks.calibration.estimate import CalibrationEstimate
from posefit.tasks.calibration.initial_guess import FirstFit
from posefit.tasks.calibration.lens_quality import Lens
from posefit.tasks.calibration.monotonic import made_monotonic
from posefit.tasks.calibration.pupil import with_moving_pupil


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


def fit_lens(builder: CalibrationBuilder) -> LensFit:
    warm_up("calibration")
    first, starts = _first_fit(builder)
    choice, distance = with_formula(builder, first), builder.scene.cameras[0].working_distance
    if distance and (corrected := with_moving_pupil(builder, choice.fit, distance)):
        first, starts = _first_fit(corrected.builder)
        choice = with_formula(corrected.builder, first)._replace(pupil=corrected.pupil)
    builder, fit, candidates, pupil = with_spline(choice)
    if (model := first.problem.cameras[0].model) != fit.problem.cameras[0].model or fit.problem.knots:
        starts = [*(Record(each, chosen=False) for each in starts), start_entry(f"{model} fit", fit)]
        first = fit  # the iterations that are shown are this model's
    if len(builder.candidates) > 1 and not fit.problem.knots:  # they were fitted only roughly
        fit = adjust(fit.views, fit.problem, fit.state, builder.scene.options)
    fit, kept = polished(builder, builder.views, fit, {0: builder.box})
    return LensFit(builder, fit.after(first), kept, starts, Lens(builder.box, candidates, pupil))


def _first_fit(builder: CalibrationBuilder) -> FirstFit:
    first = model_selection.first_fit(builder, builder.scene.options)
    if not first.fit.history:
        raise InputError(
            "observations",
            "no lens and poses put all the points in sight. Check that each view's pixels are in its points' "
            "order, and try another model.",
        )
    return first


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
        fit = adjust(
            fit.views, replace(fit.problem, noise=max(fit.sigma, finest_noise(fit.state))), fit.state, options
        )
    if options.loss != "squared":
        fit = robust_fit(fit.views, fit.problem, fit.state, options, options.loss)
    return InlierFit(made_monotonic(fit, boxes, options), kept)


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
