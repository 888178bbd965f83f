"""A hand-eye calibration: each station alone, a closed form for each hypothesis, then the reprojection error."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from posefit.adjustment.blocks import Poses
from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.outliers import InlierFit, refit_inliers, robust_fit
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.views import State, Views
from posefit.errors import InputError
from posefit.inference.thresholds import DECISIVE_ODDS, ROUGH
from posefit.runtime.arrays import Mask
from posefit.runtime.threads import blas_on_one_thread
from posefit.scene.result import Result
from posefit.scene.robot import RobotReading
from posefit.scene.scene import Scene
from posefit.scene.writer import result_of
from posefit.solver.options import Options
from posefit.tasks.calibration.builder import CalibrationBuilder
from posefit.tasks.calibration.estimate import CalibrationEstimate
from posefit.tasks.calibration.pipeline import fit_lens, without_thin_views
from posefit.tasks.hand_eye.board_scale import is_plausible, with_scale_if_denied
from posefit.tasks.hand_eye.closed_form import InitialGuess, Stations
from posefit.tasks.hand_eye.estimate import HandEyeEstimate
from posefit.tasks.hand_eye.hypotheses import Hypothesis, contenders
from posefit.tasks.hand_eye.rules import station_dof
from posefit.tasks.rig.symmetry import Symmetries, symmetries_of

FEWEST_STATIONS, MOST_STATIONS = 3, 2000


@blas_on_one_thread()
def fit_hand_eye(scene: Scene, readings: Sequence[RobotReading], tried: Sequence[tuple[str, str]]) -> Result:
    """Each reading has a pose for each of the scene's frames. `tried` has the set-ups and directions."""
    _check_count(len(scene.frames))
    if named := [name for name in (*scene.freeze, *scene.free, *scene.priors) if name.startswith("frame.")]:
        raise InputError(named[0], "a station's pose is the robot's. Name only intrinsics.")
    builder, fit, kept, starts, lens = fit_lens(CalibrationBuilder(without_thin_views(scene)))
    alone, is_used = CalibrationEstimate(builder, fit, kept, starts, [lens]), fit.views.counts > 0
    _check_count(int(is_used.sum()))
    rows = [scene.pose_idx[name] for name in compress(builder.frame_names, is_used)]
    readings = [each._replace(poses=each.poses[rows]) for each in readings]

    symmetries = symmetries_of(scene.points)
    if scene.ends_are_known:
        symmetries = Symmetries(symmetries.rows[:1], symmetries.poses[:1])
    cam_from_target = fit.rig_from_world[is_used]
    stations = Stations(cam_from_target, scene.points, symmetries.poses, scene.options.seed)
    fits = [_fit(alone, symmetries, *each) for each in contenders(stations, readings, tried)]
    if not (estimates := [each for each in fits if each]):
        cause = "no placing of the camera on or beside the robot keeps the board in sight."
        raise InputError("robot", f"{cause} Check that these are the flange's poses for these photos.")
    return result_of(_chosen(estimates, len(rows)))


def _chosen(estimates: list[HandEyeEstimate], count: int) -> HandEyeEstimate:
    """They come in the order of their prior odds, which decide where the fits differ little."""
    estimates = [each for each in estimates if is_plausible(each.board_scale)] or estimates
    least = min(each.log_error for each in estimates)
    margin = 2 * math.log(DECISIVE_ODDS) / max(station_dof(count), 1e-9)
    close = [each for each in estimates if each.log_error < least + margin]
    best = next(each for each in close if each.log_error < least + 1)
    best.runners_up = [each for each in close if each is not best]
    return best


def _check_count(count: int) -> None:
    if count < FEWEST_STATIONS:
        problem = f"only {count} can be used, and a hand-eye calibration needs {FEWEST_STATIONS}. Record 10 or more."
        raise InputError("stations", problem)
    if count > MOST_STATIONS:
        raise InputError("stations", f"there are {count:,}, past the limit of {MOST_STATIONS:,}. Give fewer.")


def _fit(
    alone: CalibrationEstimate, symmetries: Symmetries, hypothesis: Hypothesis, guess: InitialGuess
) -> HandEyeEstimate | None:
    """None if the board is out of sight at the initial guess."""
    scene, options, is_used = alone.given, alone.given.options, alone.fit.views.counts > 0
    photos = map(symmetries.applied, compress(scene.frames, is_used), guess.symmetry.tolist())
    builder = ProblemBuilder(replace(scene, frames=tuple(photos), skipped=tuple(alone.skipped())))
    is_sound = alone.kept[is_used[alone.builder.views.view_idx]]
    views = builder.views.keeping(is_sound)

    problem = builder.problem(np.zeros((len(views.frame), 3)), alone.fit.problem.cameras, [True])
    problem = replace(
        problem.with_terms([()]),
        residuals=(),
        frames=replace(problem.frames, are_held=True),
        targets=Poses("targets", [True]),
    )
    # A bent board keeps the shape that the photos gave it, unless its ends were mixed up.
    points = scene.points if guess.symmetry.any() else alone.fit.state.points
    start = State(
        hypothesis.mount_from_holder,
        guess.cam_from_mount[None],
        alone.fit.state.lenses,
        points,
        guess.holder_from_target[None],
    )
    is_trusted = np.isfinite(residual_lengths(views, problem, start))
    if options.outliers == "auto":
        is_trusted &= guess.is_inlier[views.view_idx]
    if not is_trusted.any():
        return None
    first = adjust(views.keeping(is_trusted), problem, start, options)
    fit, kept = _without_wrong_stations(views, is_trusted, first, options)
    if scaled := with_scale_if_denied(fit):
        fit, kept = _without_wrong_stations(
            views, kept, adjust(fit.views, scaled, fit.state, options), options
        )
    if options.loss != "squared":
        fit = robust_fit(fit.views, fit.problem, fit.state, options, options.loss)
    is_sound[is_sound.copy()] = kept
    return HandEyeEstimate(builder, fit.after(first), is_sound, alone, hypothesis, guess.symmetry > 0)


def _without_wrong_stations(views: Views, kept: Mask, fit: Adjustment, options: Options) -> InlierFit:
    if options.outliers != "auto":
        return InlierFit(fit, kept)
    robust = robust_fit(fit.views, fit.problem, fit.state, options, tolerance=ROUGH)
    return refit_inliers(views, kept, fit.problem, robust, options)
