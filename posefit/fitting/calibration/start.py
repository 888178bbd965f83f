"""A lens from no guess: pose each view under a likely focal length and fit; if that ends badly, try another.

That needs nothing of the lens but its rays, so it serves every model, and targets that are not flat.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from posefit.engine.arrays import Floats, Ints
from posefit.engine.iteration import CONVERGED, ITERATION_LIMIT
from posefit.engine.options import Options
from posefit.fitting.calibration.task import Task
from posefit.fitting.joint.model import Model
from posefit.fitting.joint.problem import JointFit, adjust
from posefit.fitting.joint.starts import LoneViews, about_centres
from posefit.fitting.joint.views import State, Views
from posefit.geometry.lenses import models
from posefit.geometry.lenses.models import FIELD, FX, FY, LINEAR

# Focal lengths at the image's centre, in diagonals, the likeliest first.
_LADDER, _WIDE_LADDER = (0.65, 2.0, 0.3, 6.0), (0.3, 0.65, 0.15, 2.0)
_DIRECT, _QUICK = 6, 14  # iterations
_SPHERE_STARTS = {"unified": {"xi": 1.0}, "double_sphere": {"xi": -0.2, "alpha": 0.6}}
_IDENTITY = np.array([[1.0, 0, 0, 0, 0, 0, 0]])
_SAME_POSE = math.cos(math.radians(4) / 2)


def first_lens(model: Model, focal: float | None = None) -> Floats:
    """The model's camera as a start, with `focal` as its magnification at the centre if it has none."""
    (camera,), (terms,) = model.cameras, model.terms
    lens = camera.lens.copy()
    if focal is not None:
        for name, value in _SPHERE_STARTS.get(camera.model, {}).items():
            if name in terms and not lens[camera.slots[name]]:
                lens[camera.slots[name]] = value
        lens[[FX, FY]] = focal * (1 + lens[models.XI])
    if set(terms) - {"f", *LINEAR}:
        lens[FIELD] = models.UNCHECKED
    return lens


def lens_starts(task: Task, model: Model) -> Iterable[Floats]:
    (camera,) = model.cameras
    if camera.focal != "unknown":
        return [first_lens(model)]
    ladder = _LADDER if camera.lens[models.FAMILY] == models.PERSPECTIVE else _WIDE_LADDER
    return (first_lens(model, rung * task.diagonal) for rung in ladder)


def fit_from(task: Task, views: Views, model: Model, lens: Floats, options: Options) -> JointFit:
    """Find each view's pose under `lens`, and fit. Then look for views that settled on their mirror pose."""
    seen = np.flatnonzero(views.counts)
    lone, centres = LoneViews(views, task.points, model.cameras[0], seen), model.charts.centres
    poses = np.repeat(_IDENTITY, len(centres), axis=0)
    poses[seen] = about_centres(lone.proposed(lens), centres[seen])
    start = State(poses, lens[None], task.points, np.zeros(0))
    fit = adjust(views, model, start, options, task.tolerance)
    if not fit.history:  # a rough pose can leave a point out of sight
        poses[seen] = about_centres(lone.fitted(lens)["values"][:, :7], centres[seen])
        fit = adjust(views, model, start, options, task.tolerance)
    if not fit.history or (fit.stop == ITERATION_LIMIT and options.max_iterations is not None):
        return fit
    return fit if task.frame_knowledge else _unmirrored(task, fit, seen, options)


def _unmirrored(task: Task, fit: JointFit, seen: Ints, options: Options) -> JointFit:
    """After a direct fit, only a view that fits worse than the rest can be mirrored; after a slow one, any can."""
    views, model, lens, doubtful = fit.views, fit.model, fit.state.lenses[0], seen
    if len(fit.history) <= _DIRECT:
        errors = fit.linearised.squares[seen] / views.counts[seen]
        doubtful = seen[errors > 1.5 * np.sort(errors)[len(seen) // 2]]
    if len(doubtful):
        proposed = LoneViews(views, task.points, model.cameras[0], doubtful).proposed(lens)
        doubtful = doubtful[
            np.abs(np.sum(proposed[:, :4] * fit.state.poses[doubtful, :4], axis=1)) < _SAME_POSE
        ]
    if not len(doubtful):
        return fit
    refitted, centres = (
        LoneViews(views, task.points, model.cameras[0], doubtful).fitted(lens),
        model.charts.centres,
    )
    is_better = 2 * refitted["cost"] < 0.99 * fit.linearised.squares[doubtful]
    if not is_better.any():
        return fit
    poses = fit.state.poses.copy()
    poses[doubtful[is_better]] = about_centres(
        refitted["values"][is_better, :7], centres[doubtful[is_better]]
    )
    return continued(fit, adjust(views, model, fit.state._replace(poses=poses), options))


def continued(first: JointFit, second: JointFit) -> JointFit:
    """`second`, which began where `first` ended, with the history of both."""
    if not second.history:
        return first
    second.history[:0] = first.history[:-1] if first.views is second.views else first.history
    return second


def fit_afresh(task: Task, views: Views, model: Model, options: Options) -> JointFit:
    """The fit from the likeliest start; where that ends badly, the best fit from all of them."""
    (camera,), (terms,) = model.cameras, model.terms
    basic = tuple(term for term in terms if not models.K4 <= camera.slots.get(term, 0) <= models.TAU_Y)
    if basic != terms and camera.focal == "unknown":  # the rational terms need a bent lens to start from
        first = fit_afresh(task, views, replace(model, terms=[basic]), options)
        return adjust(views, model, first.state, options, task.tolerance) if first.history else first
    fits = []
    for lens in lens_starts(task, model):
        fits.append(fit := fit_from(task, views, model, lens, options))
        # A start near the answer converges in a few steps. A slow one may have found a false minimum.
        is_sound = (
            fit.stop == CONVERGED and len(fit.history) < _QUICK and not fit.scatter > 0.001 * task.diagonal
        )
        is_confirmed = any(abs(earlier.cost / fit.cost - 1) < 1e-3 for earlier in fits[:-1] if fit.cost)
        is_cut_short = fit.stop == ITERATION_LIMIT and options.max_iterations is not None
        if is_sound or is_confirmed or is_cut_short or len(fits) - 1 == options.restarts:
            break
    return min(fits, key=lambda fit: fit.cost)
