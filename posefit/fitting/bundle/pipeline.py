"""A bundle from start to result."""

import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from posefit.engine.arrays import Floats, Mask
from posefit.engine.iteration import CONVERGED
from posefit.engine.options import Options
from posefit.engine.sparse_schur import MOST_FACTORED
from posefit.engine.threads import blas_on_one_thread
from posefit.errors import InputError
from posefit.fitting.bundle.control import Tying
from posefit.fitting.bundle.gauge import Gauge
from posefit.fitting.bundle.judging import Outcome
from posefit.fitting.bundle.results import bundle_result
from posefit.fitting.bundle.spread import MOST_INVERTED, noise_of
from posefit.fitting.bundle.stages import Stages
from posefit.fitting.bundle.starts import first_layout
from posefit.fitting.bundle.task import Layout, Task
from posefit.fitting.bundle.warm_up import warm_up
from posefit.fitting.joint.bundle_screening import supported
from posefit.fitting.joint.linearise import linearise
from posefit.fitting.joint.model import Model
from posefit.fitting.joint.problem import JointFit
from posefit.fitting.joint.triangulation import refitted_points, triangulate
from posefit.fitting.joint.views import State, Views
from posefit.geometry.pose import Pose
from posefit.scene.result import Result
from posefit.scene.scene import Scene
from posefit.scene.similarity import Similarity

# Columns, for which LAPACK's own threads pay. In a step's factor they gain little, and lose much on busy cores.
_WORTH_THREADS = range(MOST_FACTORED + 1, MOST_INVERTED)
_DRIFT_SAMPLE, _LEAST_DRIFT = 300, 1e-3  # points; a share of the bundle's size
_NEARLY = 30.0  # times the RMS
_FINEST_NOISE = 1e-3  # px: exact data are weighed against priors as if measured to this


def adjust_bundle(scene: Scene) -> Result:
    task = Task(scene)
    warm_up()
    columns = min(6 * len(task.frame_names), scene.points.size)
    columns += sum(len(lens.fitted_terms) for lens in task.lens_knowledge)
    with nullcontext() if columns in _WORTH_THREADS else blas_on_one_thread():
        return _adjusted(task)


def _adjusted(task: Task) -> Result:
    scene, stages = task.scene, Stages(task.scene.options)
    layout, views = first_layout(task), task.views
    is_posed = ~np.isnan(layout.sevens[:, 0])
    placed = np.ones(len(views.pixels), bool)
    if not is_posed.all() or np.isnan(layout.points).any():
        layout.sevens[~is_posed] = Pose().seven
        placed = is_posed[views.frame].repeat(views.counts) & ~np.isnan(layout.points[views.point_idx, 0])
    model, start = task.problem(_keeping(views, placed), layout, task.known, task.sigma or 1.0, {})
    in_sight = placed & _in_sight(views, model, start)
    usable = supported(views, model, in_sight)
    if not placed.any():
        raise InputError(
            "poses", "a bundle needs a start. Give rough poses, or four points that two frames see."
        )
    if not usable.any():
        mend = (
            "Check that the poses are cam_from_world, with z forward, and that the names of the points agree."
        )
        raise InputError(
            "observations", f"no point is seen by two cameras that have it in front of them. {mend}"
        )

    fit, among_usable = stages.screened(_keeping(views, usable), model, start)
    kept, control = usable.copy(), None
    kept[usable] = among_usable
    if scene.survey:
        tying = Tying(task, stages, fit, usable, kept, _noise(task, fit))
        tying.run()
        fit, kept, control, usable = tying.fit, tying.kept, tying.control, tying.control.usable
    elif task.sigma is None and _has_priors(task, model):
        for _ in range(2):  # the priors' weight and the noise depend on each other
            fit = stages.refitted(fit.views, replace(model, noise=_noise(task, fit)), fit.state)
    elif fit.stop == CONVERGED and not _has_priors(task, model) and _is_default_fit(scene.options):
        fit = stages.undone_if_needless(fit, start)
    has_moved = len(stages.history) > 1
    if has_moved and not scene.survey and fit.stop == CONVERGED and Gauge(fit).freedoms == 7:
        fit = _in_the_starts_frame(task, stages, fit, layout)
    outcome = Outcome(task, fit, stages.history, placed & ~in_sight, usable, kept, control)
    if has_moved and (kept != usable).any():
        given = control.alignment.points(scene.points) if control and control.alignment else scene.points
        outcome.state = outcome.state._replace(
            points=_with_strays_placed(views, fit, usable, given, outcome.rms)
        )
    return bundle_result(outcome)


def _in_the_starts_frame(task: Task, stages: Stages, fit: JointFit, start: Layout) -> JointFit:
    """No step moves along the gauge, but long ones add up to a drift. Cameras and points count alike in undoing it."""
    views, end = fit.views, Layout.of(fit)
    frames, rows = (
        views.frame[views.counts > 0],
        views.point_idx[:: len(views.point_idx) // _DRIFT_SAMPLE + 1],
    )
    after, before = (np.vstack([each.positions(frames), each.points[rows]]) for each in (end, start))
    reach = np.maximum(*(np.linalg.norm(each - np.median(each, axis=0), axis=1) for each in (after, before)))
    size = np.median(reach)
    shares = np.repeat([1 / len(frames), 1 / len(rows)], [len(frames), len(rows)])
    drift = Similarity.robustly_between(after, before, shares / (1 + (reach / (3 * size)) ** 4), rounds=2)
    if np.median(np.linalg.norm(drift.points(after) - after, axis=1)) < _LEAST_DRIFT * size:
        return fit
    model, state = task.problem(views, end.moved(drift), task.known, fit.model.noise, {})
    model = replace(model, loss=fit.model.loss, loss_scale=fit.model.loss_scale)
    return stages.restated(fit, model, state)


def _with_strays_placed(views: Views, fit: JointFit, usable: Mask, given: Floats, rms: float) -> Floats:
    """A point that lost all its observations is triangulated from them if they nearly agree, or else put back."""
    model, points = fit.model, fit.state.points
    assert model.known is not None
    is_stray = np.bincount(fit.views.point_idx, minlength=len(points)) == 0
    is_stray[model.known.point_idx] = False
    strays = views.keeping(usable & is_stray[views.point_idx] & (fit.views.counts > 0)[views.view_idx])
    placed = triangulate(strays, fit.cameras(), Layout.of(fit).sevens, len(points))
    placed, misses = refitted_points(strays, model, fit.state._replace(points=placed))
    placed[strays.point_idx[~(misses <= _NEARLY * rms)]] = np.nan
    return np.where(is_stray[:, None], np.where(np.isnan(placed), given, placed), points)


def _keeping(views: Views, kept: Mask) -> Views:
    return views if kept.all() else views.keeping(kept)


def _in_sight(views: Views, model: Model, state: State) -> Mask:
    residuals = linearise(views, state, model.charts.centres, model.setups, residuals_only=True).residuals
    return np.isfinite(residuals[:, 0])


def _is_default_fit(options: Options) -> bool:
    """`outliers: keep` asks for the minimum itself, however near the start."""
    return (options.outliers, options.loss) == ("auto", "squared")


def _has_priors(task: Task, model: Model) -> bool:
    return bool(model.lens_priors or task.known.sigma.any() or model.charts.setups["prior_count"].any())


def _noise(task: Task, fit: JointFit) -> float:
    noise = task.sigma or noise_of(fit, 0)
    return 1.0 if math.isnan(noise) else max(noise, _FINEST_NOISE)
