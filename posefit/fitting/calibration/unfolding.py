"""Keeping a fitted lens from folding back inside its image.

Past the last observation a polynomial is free to turn round, and then the image's corners have no rays.
Where a fit does that, it is fitted again with a penalty where the distorted radius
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

_TOP = np.array([models.K1, models.K2, models.K3, models.QUARTIC])
_BOTTOM = np.array([models.K4, models.K5, models.K6])
_POWERS = np.arange(1, 5)
_LEAST_GROWTH = 0.15
_STIFFNESS = 300.0
_MARGIN = 1.02  # on the corners' radius, for the terms that are not radial


def _gain(lens: Floats, q: float) -> float:
    powers = q**_POWERS
    return float((1 + powers @ lens[_TOP]) / (1 + powers[:3] @ lens[_BOTTOM]))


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
    q = 0.98 * field  # just short of it, so that a pole which nearly cancels does not count as reach
    return field if math.sqrt(q) * _gain(lens, q) < _corner_radius(lens, box) else None


def _penalty(powers: Floats, lens: Floats) -> tuple[Floats, Floats]:
    """Over the q whose `powers` are given: by how much the growth, and the denominator, fall short at worst."""
    top, top_rise = 1 + powers @ lens[_TOP], powers @ (2 * _POWERS * lens[_TOP])
    bottom, bottom_rise = 1 + powers[:, :3] @ lens[_BOTTOM], powers[:, :3] @ (2 * _POWERS[:3] * lens[_BOTTOM])
    # The growth d(r·gain)/dr, less the least that is allowed, times bottom².
    surplus = (top + top_rise - _LEAST_GROWTH * bottom) * bottom - top * bottom_rise
    slopes, i, j = np.zeros((2, models.LENS_SIZE)), surplus.argmin(), bottom.argmin()
    slopes[0, _TOP] = powers[i] * ((1 + 2 * _POWERS) * bottom[i] - bottom_rise[i])
    slopes[0, _BOTTOM] = powers[i, :3] * (
        top[i] * (1 - 2 * _POWERS[:3]) + top_rise[i] - 2 * _LEAST_GROWTH * bottom[i]
    )
    slopes[1, _BOTTOM] = powers[j, :3]
    shortfalls = np.array([-surplus[i], _LEAST_GROWTH - bottom[j]])
    return _STIFFNESS * shortfalls[shortfalls > 0], _STIFFNESS * slopes[shortfalls > 0]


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
            reach[camera] = min(1.4 * max(q, reach.get(camera, 0.0)), 1.01 * _rim(lenses[camera]))
        penalties = [
            (camera, partial(_penalty, (q * np.arange(1, 201)[:, None] / 200) ** _POWERS))
            for camera, q in reach.items()
        ]
        penalised = replace(
            model,
            lens_priors=[*model.lens_priors, *penalties],
            noise=model.noise if model.lens_priors or model.shape else fit.scatter,
        )
        refitted = adjust(fit.views, penalised, fit.state, options, tolerance=1e-6)
        if not refitted.history:
            break
        fit = refitted
    return fit
