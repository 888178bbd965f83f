"""A bundle from start to result."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from posefit.adjustment.covariance import MOST_INVERTED
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.gauge import Gauge
from posefit.adjustment.outliers import InlierFit, robust_noise
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.track_outliers import supported
from posefit.adjustment.triangulation import refitted_points, triangulate
from posefit.adjustment.views import State, Views, finest_noise
from posefit.errors import InputError
from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import blas_on_one_thread
from posefit.scene.result import Result
from posefit.scene.scene import Scene
from posefit.scene.writer import result_of
from posefit.solver.sparse_structure import MOST_FACTORED
from posefit.tasks.bundle.builder import BundleBuilder, in_world, transformed
from posefit.tasks.bundle.control import Control
from posefit.tasks.bundle.drift import undoing_drift
from posefit.tasks.bundle.estimate import BundleEstimate
from posefit.tasks.bundle.initial_guess import initial_state
from posefit.tasks.bundle.map_coordinates import in_own_world
from posefit.tasks.bundle.stages import OutOfSightError, Stages

_TOO_FEW_FOR_THREADS = 64  # columns, below which OpenBLAS keeps to one thread by itself
# For these its threads pay. In a step's factor they gain little, and lose much on busy cores.
_WORTH_THREADS = range(MOST_FACTORED + 1, MOST_INVERTED)
_NEARLY = 30.0  # times the RMS


def adjust_bundle(scene: Scene, estimate_type: Callable[..., BundleEstimate] = BundleEstimate) -> Result:
    builder = BundleBuilder(scene)
    if builder.is_in_world:
        builder.scene = in_own_world(builder.scene)
    warm_up("bundle")
    columns = min(6 * len(builder.frame_names), scene.points.size)
    columns += sum(len(builder.names.of_lens(index).fitted_terms) for index in range(len(scene.cameras)))
    with (
        nullcontext() if columns < _TOO_FEW_FOR_THREADS or columns in _WORTH_THREADS else blas_on_one_thread()
    ):
        estimate = _adjusted(builder, estimate_type)
        result = result_of(estimate)
    if estimate.fit.problem.eliminates_points:
        estimate.fit.release()
    return result


def _adjusted(builder: BundleBuilder, estimate_type: Callable[..., BundleEstimate]) -> BundleEstimate:
    scene = builder.scene
    views = builder.views
    stages = Stages(builder.scene.options)
    initial = initial_state(builder)
    placed = _placed(views, initial)
    problem, start = builder.problem_at(views.keeping(placed), initial, builder.known, builder.sigma or 1.0)
    # Weighed as against a pixel, priors would drag a fine start away.
    if problem.residuals and not builder.sigma:
        at_start = robust_noise(residual_lengths(views.keeping(placed), problem, start), start)
        problem = replace(problem, noise=min(at_start, 1.0))
    hidden = np.zeros_like(placed)
    try:
        usable, (fit, among_usable) = _first_fit(builder, stages, placed, problem, start)
    except OutOfSightError:
        hidden = placed & ~np.isfinite(residual_lengths(views, problem, start))
        usable, (fit, among_usable) = _first_fit(builder, stages, placed & ~hidden, problem, start)
    kept, control, alignment = usable.copy(), None, None
    if len(fit.views.pixels) < len(among_usable):
        kept[usable] = among_usable

    if not scene.survey:
        fit = _finished(builder, stages, fit, initial, start)
    if scene.survey or scene.distances:
        control = Control(builder, fit, usable, kept, _noise(builder, fit))
        control.run(stages)
        fit, kept, usable, alignment = control.fit, control.kept, control.usable, control.alignment

    fit.history = stages.history
    estimate = estimate_type(builder, fit, kept, usable, hidden)
    estimate.control, estimate.alignment = control, alignment
    if len(stages.history) > 1 and (kept != usable).any():
        given = alignment.points(scene.points) if alignment else scene.points
        estimate.placed_points = _with_strays_placed(views, fit, usable, given)
    return estimate


def _placed(views: Views, initial: State) -> Mask:
    """The observations whose frame and point have a start. The other frames get a pose that is never used."""
    if not math.isnan(initial.frames.sum() + initial.points.sum()):
        return np.ones(len(views.pixels), bool)
    is_posed = ~np.isnan(initial.frames[:, 0])
    initial.frames[~is_posed] = Pose().seven
    placed: Mask = is_posed[views.frame][views.view_idx] & ~np.isnan(initial.points[views.point_idx, 0])
    if not placed.any():
        raise InputError(
            "poses", "a bundle needs a start. Give rough poses, or four points that two frames see."
        )
    return placed


def _first_fit(
    builder: BundleBuilder, stages: Stages, seen: Mask, problem: Problem, start: State
) -> tuple[Mask, InlierFit]:
    """Those of the observations `seen` that are usable, and their fit."""
    usable = supported(builder.views, builder.known, len(start.points), seen)
    if not usable.any():
        fix = (
            "Check that the poses are cam_from_world, with z forward, and that the names of the points agree."
        )
        raise InputError(
            "observations", f"no point is seen by two cameras that have it in front of them. {fix}"
        )
    return usable, stages.without_outliers(builder.views.keeping(usable), problem, start)


def _finished(
    builder: BundleBuilder, stages: Stages, fit: Adjustment, initial: State, start: State
) -> Adjustment:
    """With its priors weighed against the noise that it showed, and in the frame of the start."""
    options = builder.scene.options
    if fit.problem.residuals:
        stages.note = "priors weighted anew"
        for _ in range(0 if builder.sigma else 2):  # the priors' weight and the noise depend on each other
            fit = stages.refitted(fit.views, replace(fit.problem, noise=_noise(builder, fit)), fit.state)
    elif fit.has_converged and (options.outliers, options.loss) == ("auto", "squared"):
        fit = stages.undone_if_needless(fit, start)
    if not fit.has_converged or len(stages.history) == 1 or Gauge(fit).dof < 7:
        return fit
    end = in_world(fit)
    if not (back := undoing_drift(fit.views, initial, end)):
        return fit
    moved = transformed(end, back)
    is_unseen = np.bincount(fit.views.point_idx, minlength=len(end.points)) == 0
    moved.points[is_unseen] = end.points[is_unseen]  # they have not drifted
    problem, state = builder.problem_at(fit.views, moved, builder.known, fit.problem.noise)
    return stages.restated(
        fit, replace(problem, loss=fit.problem.loss, loss_scale=fit.problem.loss_scale), state
    )


def _with_strays_placed(views: Views, fit: Adjustment, usable: Mask, given: Floats) -> Floats:
    """A point that lost all its observations is triangulated from them if they nearly agree, or else put back."""
    problem, points = fit.problem, fit.state.points
    assert problem.known is not None
    is_stray = np.bincount(fit.views.point_idx, minlength=len(points)) == 0
    is_stray[problem.known.point_idx] = False
    strays = views.keeping(usable & is_stray[views.point_idx] & (fit.views.counts > 0)[views.view_idx])
    placed = triangulate(strays, fit.cameras(), fit.state, problem.frames.centres)
    placed, misses = refitted_points(strays, problem, fit.state._replace(points=placed))
    placed[strays.point_idx[~(misses <= _NEARLY * fit.history[-1].rms)]] = np.nan
    return np.where(is_stray[:, None], np.where(np.isnan(placed), given, placed), points)


def _noise(builder: BundleBuilder, fit: Adjustment) -> float:
    noise = builder.sigma or fit.sigma
    return 1.0 if math.isnan(noise) else max(noise, finest_noise(fit.state))
