"""A lens from no guess: pose each view under a likely focal length, correct that length, and fit.

Where that ends badly, other lengths are tried. This needs nothing of the lens but its rays, so it serves
every model, and targets that are not flat.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from posefit.adjustment.estimate import start_entry
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.initial_poses import propose_poses
from posefit.adjustment.outliers import plausible_at_start
from posefit.adjustment.problem import Problem
from posefit.adjustment.views import IDENTITY, State, Views
from posefit.geometry.lenses import models
from posefit.geometry.lenses.models import FIELD, FX, FY, LINEAR
from posefit.geometry.transforms import about_centres
from posefit.inference.thresholds import (
    CERTAIN_Z,
    EXPLAINED,
    FOCAL_LADDER,
    MOST_ROUNDS,
    MOST_ZOOM,
    ROUGH,
    SAME_START,
)
from posefit.record import Record
from posefit.runtime.arrays import Floats, Ints
from posefit.solver.iteration import ITERATION_LIMIT
from posefit.solver.options import Options
from posefit.tasks.calibration.builder import CalibrationBuilder

_DIRECT, _QUICK = 4, 10  # steps to settle
_SLIGHT = 0.25  # of the focal length: the fit itself makes a smaller zoom


class FirstFit(NamedTuple):
    fit: Adjustment
    starts: list[Record]  # those that were refined on the way


def first_lens(problem: Problem, focal: float | None = None) -> Floats:
    """The problem's camera as a start, with `focal` as its magnification at the centre if it has none."""
    (camera,), (terms,) = problem.cameras, problem.terms
    lens = camera.lens.copy()
    if focal is not None:
        for name, value in models.SPHERE_INITIAL_GUESSES.get(camera.model, {}).items():
            if name in terms and not lens[camera.slots[name]]:
                lens[camera.slots[name]] = value
        lens[[FX, FY]] = focal * (1 + lens[models.XI])
    if set(terms) - {"f", *LINEAR}:
        lens[FIELD] = models.UNCHECKED
    return lens


def _posed(
    builder: CalibrationBuilder, views: Views, problem: Problem, lens: Floats, options: Options
) -> Adjustment:
    """A fit at its start: each view at its own pose under `lens`. It has no history if a point is out of sight."""
    seen, centres = views.counts.nonzero()[0], problem.frames.centres
    poses = IDENTITY.repeat(len(centres), axis=0)
    for wide in False, True:
        poses[seen] = _own_poses(builder, views, problem, lens, seen, wide)
        fit = Adjustment(views, problem, State(poses, IDENTITY, lens[None], builder.points), options).begun()
        if fit.history:
            break
    return fit


def _own_poses(
    builder: CalibrationBuilder, views: Views, problem: Problem, lens: Floats, which: Ints, wide: bool = False
) -> Floats:
    sevens = propose_poses(views, builder.points, problem.cameras[0], lens, which, wide)
    return about_centres(sevens, problem.frames.centres[which])


def _first_start(builder: CalibrationBuilder, views: Views, problem: Problem, options: Options) -> Adjustment:
    """At the likeliest focal length, and without wild observations if outliers are to go."""
    (camera,) = problem.cameras
    lens = first_lens(problem, _ladder(problem)[0] * builder.diagonal if camera.focal == "unknown" else None)
    fit = _posed(builder, views, problem, lens, options)
    for _ in range(MOST_ROUNDS if options.outliers == "auto" else 0):
        if not fit.history or (plausible := plausible_at_start(fit)) is None:
            break
        fit = _posed(builder, fit.views.keeping(plausible), problem, lens, options)
    return fit


def _ladder(problem: Problem) -> tuple[float, ...]:
    """A wide family is for lenses that put about twice the field on the same sensor."""
    is_perspective = problem.cameras[0].lens[models.FAMILY] == models.PERSPECTIVE
    return tuple(rung if is_perspective else rung / 2 for rung in FOCAL_LADDER)


def _refocused(fit: Adjustment) -> Floats | None:
    """The lens after a step in the focal length and k1 alone, which is sound even far from the answer.

    None if the focal length is near enough already, or if these views say too little of it.
    """
    (terms,), lens = fit.problem.terms, np.array(fit.state.lenses[0])
    basis = np.array([[term in ("f", "fx", "fy"), term == "k1", 0.0] for term in terms] + [[0, 0, 1]])
    (ff, fk, fr), (_, kk, kr), _ = (basis.T @ fit.reduction.reduced @ basis).tolist()
    bend_by_focal, bend = (fk / kk, kr / kk) if kk > 0 else (0.0, 0.0)
    curvature, gradient = ff - fk * bend_by_focal, fr - fk * bend
    if not curvature > 0 or gradient * gradient < curvature * (CERTAIN_Z * fit.history[0].rms) ** 2:
        return None
    step = gradient / curvature
    if abs(share := step / lens[FX]) < _SLIGHT:
        return None
    # A long lens shows in the fading of perspective, which is linear in 1 / f.
    zoom = 1 / max(1 - share, 1 / MOST_ZOOM) if share > 0 else max(math.exp(share), 1 / MOST_ZOOM)
    lens[[FX, FY]] *= zoom
    # A short lens bends so much that its poses need k1.
    if zoom < 1 and lens[models.FAMILY] == models.PERSPECTIVE:
        lens[models.K1] = (lens[models.K1] + bend - bend_by_focal * step) * (zoom * zoom if kk > 0 else 1)
    return lens


def _starts(builder: CalibrationBuilder, first: Adjustment, options: Options) -> Iterator[Adjustment]:
    """The first, with its focal length brought near the answer; then other lengths, the nearest to that first."""
    views, problem, fit = first.views, first.problem, first
    if problem.cameras[0].focal != "unknown":
        yield first
        return
    for _ in range(MOST_ROUNDS):
        if not fit.history or (lens := _refocused(fit)) is None:
            break
        fit = _posed(builder, views, problem, lens, options)
    ladder = _ladder(problem)
    found = ladder[0] * fit.state.lenses[0, FX] / first.state.lenses[0, FX]
    yield fit
    for rung in sorted(ladder[fit is first :], key=lambda rung: abs(math.log(rung / found))):
        yield _posed(builder, views, problem, first_lens(problem, rung * builder.diagonal), options)


def _steps_to_settle(fit: Adjustment) -> int:
    """After these, the steps were only among terms that the views hardly tell apart."""
    return sum(step.cost > 1.05 * fit.cost for step in fit.history)


def _unmirrored(builder: CalibrationBuilder, fit: Adjustment, options: Options) -> Adjustment:
    """After a direct fit, only a view that fits worse than the rest can be mirrored; after a slow one, any can."""
    doubtful = seen = fit.views.counts.nonzero()[0]
    if _steps_to_settle(fit) <= _DIRECT:
        errors = fit.linearised.squares[seen] / fit.views.counts[seen]
        doubtful = seen[errors > (1 + EXPLAINED) * np.sort(errors)[len(seen) // 2]]
    if not len(doubtful) or not (other := _posed_otherwise(builder, fit, doubtful)):
        return fit
    is_better = (other.views.counts > 0) & (other.linearised.losses < (1 - ROUGH) * fit.linearised.losses)
    if not len(better := is_better.nonzero()[0]):
        return fit
    poses = fit.state.frames.copy()
    poses[better] = other.state.frames[better]
    return adjust(fit.views, fit.problem, fit.state._replace(frames=poses), options).after(fit)


def _posed_otherwise(builder: CalibrationBuilder, fit: Adjustment, which: Ints) -> Adjustment | None:
    """Under the fitted lens, a fit of those of the views whose best start is not the pose that they have."""
    views, problem, poses = fit.views, fit.problem, fit.state.frames.copy()
    proposed = _own_poses(builder, views, problem, fit.state.lenses[0], which)
    differs = proposed[:, :4].any(axis=1) & (
        np.abs(np.vecdot(proposed[:, :4], poses[which, :4])) < math.cos(SAME_START / 2)
    )
    if not len(moved := which[differs]):
        return None
    poses[moved] = proposed[differs]
    views, problem = views.keeping(np.isin(views.view_idx, moved)), problem.with_terms([()])
    other = adjust(views, problem, fit.state._replace(frames=poses), Options(), ROUGH)
    return other if other.history else None


def fit_afresh(builder: CalibrationBuilder, views: Views, problem: Problem, options: Options) -> FirstFit:
    """The fit from the likeliest start; where that ends badly, the best fit from all of them.

    It may be of only some of the observations, if outliers are to go.
    """
    (camera,), (terms,) = problem.cameras, problem.terms
    basic = tuple(term for term in terms if not models.K4 <= camera.slots.get(term, 0) <= models.TAU_Y)
    if basic != terms and camera.focal == "unknown":  # the rational terms need a bent lens to start from
        first, starts = fit_afresh(builder, views, problem.with_terms([basic]), options)
        fit = (
            adjust(first.views, problem, first.state, options, builder.tolerance) if first.history else first
        )
        return FirstFit(fit, starts)
    fits = list[Adjustment]()
    for start in _starts(builder, _first_start(builder, views, problem, options), options):
        fit = start.run(options, builder.tolerance)
        is_cut_short = fit.stop == ITERATION_LIMIT and options.max_iterations is not None
        if fit.history and not (is_cut_short or builder.frame_constraints):
            fit = _unmirrored(builder, fit, options)
        is_confirmed = fit.cost > 0 and any(abs(earlier.cost / fit.cost - 1) < ROUGH for earlier in fits)
        fits.append(fit)
        if is_sound(builder, fit) or is_confirmed or is_cut_short or len(fits) - 1 == options.restarts:
            break
    best = min(fits, key=lambda fit: fit.cost)
    source = "focal ladder" if camera.focal == "unknown" else "given"
    starts = [start_entry(source, fit, fit is best) for fit in fits if fit.history]
    return FirstFit(_with_all_posed(builder, views, best, options), starts)


def _with_all_posed(
    builder: CalibrationBuilder, views: Views, fit: Adjustment, options: Options
) -> Adjustment:
    """Views that were left out at the start get a pose under the fitted lens, so that they can be judged again."""
    lost = ((views.counts > 0) & (fit.views.counts == 0)).nonzero()[0]
    if not (fit.history and len(lost)):
        return fit
    poses, found = fit.state.frames.copy(), _own_poses(builder, views, fit.problem, fit.state.lenses[0], lost)
    poses[lost] = np.where(found[:, :4].any(axis=1, keepdims=True), found, poses[lost])
    return adjust(fit.views, fit.problem, fit.state._replace(frames=poses), options, builder.tolerance).after(
        fit
    )


def is_sound(builder: CalibrationBuilder, fit: Adjustment) -> bool:
    """A start near the answer settles in a few steps. A slow one may have found a false minimum."""
    return fit.has_converged and _steps_to_settle(fit) <= _QUICK and not fit.sigma > 0.001 * builder.diagonal
