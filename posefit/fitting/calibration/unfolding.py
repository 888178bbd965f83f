"""Keeping a fitted lens from folding back inside its image.

Past the last observation a polynomial is free to turn round, and then the image's corners have no rays.
Where a fit does that, it is fitted again with a penalty on each radius at which the distorted radius
grows too slowly. The penalty is nil for a sound lens, so it changes only what it must.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from posefit.engine.arrays import Floats
from posefit.engine.options import Options
from posefit.fitting.joint.problem import JointFit, adjust
from posefit.geometry.lenses import models
from posefit.geometry.lenses.brown import widest_field

_TOP, _BOTTOM = [models.K1, models.K2, models.K3, models.QUARTIC], [models.K4, models.K5, models.K6]
_LEAST_GROWTH = 0.15
_STIFFNESS = 300.0
_MARGIN = 1.02  # on the corners' radius, for the terms that are not radial


def _polynomials(lens: Floats, q: Floats) -> tuple[Floats, Floats, Floats]:
    """The radial gain's numerator and denominator, and the numerator of d(r · gain)/dr, at each q = r²."""
    powers = q[:, None] ** np.arange(1, 5)
    top, bottom = 1 + powers @ lens[_TOP], 1 + powers[:, :3] @ lens[_BOTTOM]
    growth = (1 + powers @ (lens[_TOP] * [3, 5, 7, 9])) * bottom - top * (
        powers[:, :3] @ (lens[_BOTTOM] * [2, 4, 6])
    )
    return top, bottom, growth


def _rim(lens: Floats) -> float:
    """The q past which the lens's family has no rays, whatever its distortion."""
    if lens[models.FAMILY] == models.EQUIDISTANT:
        return (0.95 * math.pi) ** 2
    return 1 / (lens[models.XI] ** 2 - 1) if lens[models.XI] > 1 else math.inf


def _corner_radius(lens: Floats, box: Floats) -> float:
    return _MARGIN * float(np.hypot(*np.abs((box - lens[[models.CX, models.CY]]) / lens[:2]).max(axis=0)))


def fold(lens: Floats, box: Floats) -> float | None:
    """The q at which the lens folds or meets a pole, if that is inside the image's `box`."""
    field = widest_field(lens)
    if field >= _rim(lens):
        return None
    q = np.array(
        [0.98 * field]
    )  # just short of it, so that a pole which nearly cancels does not count as reach
    top, bottom, _ = _polynomials(lens, q)
    return field if math.sqrt(q[0]) * top[0] / bottom[0] < _corner_radius(lens, box) else None


def _shortfalls(q: Floats, lens: Floats) -> Floats:
    _, bottom, growth = _polynomials(lens, q)
    return _STIFFNESS * np.concatenate([_LEAST_GROWTH * bottom**2 - growth, _LEAST_GROWTH - bottom])


def _penalty(q: Floats, lens: Floats) -> tuple[Floats, Floats]:
    shortfalls = _shortfalls(q, lens)
    is_short, slopes = shortfalls > 0, np.zeros((np.count_nonzero(shortfalls > 0), models.LENS_SIZE))
    for slot in (*_TOP, *_BOTTOM) if is_short.any() else ():
        nudge = np.eye(models.LENS_SIZE)[slot]  # they are quadratic in each term, so this difference is exact
        slopes[:, slot] = (_shortfalls(q, lens - nudge) - _shortfalls(q, lens + nudge))[is_short] / 2
    return shortfalls[is_short], slopes


def unfolded(fit: JointFit, boxes: dict[int, Floats], options: Options) -> JointFit:
    """`boxes` has the image of each camera whose lens is fitted. The result can still fold, as when it is held so."""
    model, reach = fit.model, dict[int, float]()
    for _ in range(12):
        lenses = fit.state.lenses
        folds = {
            camera: q
            for camera, box in boxes.items()
            if set(model.slots[camera]) & {*_TOP, *_BOTTOM} and (q := fold(lenses[camera], box))
        }
        if not folds:
            break
        for camera, q in folds.items():
            reach[camera] = min(1.3 * max(q, reach.get(camera, 0.0)), 1.01 * _rim(lenses[camera]))
        penalties = [(camera, partial(_penalty, np.linspace(0, q, 41)[1:])) for camera, q in reach.items()]
        penalised = replace(
            model,
            lens_priors=[*model.lens_priors, *penalties],
            noise=model.noise if model.lens_priors or model.shape else fit.scatter,
        )
        refitted = adjust(fit.views, penalised, fit.state, options, tolerance=1e-7)
        if not refitted.history:
            break
        fit = refitted
    return fit
