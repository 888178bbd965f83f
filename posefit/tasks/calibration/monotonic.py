"""Keeping a fitted lens's distortion monotonic, so that it does not fold back inside its image.

Past the last observation a polynomial is free to turn round, and then the image's corners have no rays.
Where a fit does that, it is fitted again with a pin: a radius, out by the corners, at which the distorted
radius must still be growing. There are no observations there, so the rest of the lens hardly moves.

A rational lens has more terms than the observations can fix, and may spend them on a pole that a zero nearly
cancels. Such a lens is first fitted again with no negative term in its divisor.
"""

import math
from functools import partial

import numpy as np

from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.residuals import LensPrior
from posefit.geometry.camera import project_with_jacobian
from posefit.geometry.lenses import models
from posefit.geometry.lenses.brown import widest_field
from posefit.geometry.lenses.spline import Spline
from posefit.inference.thresholds import LIT_ANGLE, ROUGH
from posefit.runtime.arrays import Floats
from posefit.solver.options import Options
from posefit.tasks.calibration.maps import grid_pixels, grid_shape

_TOP = np.array([models.K1, models.K2, models.K3, models.QUARTIC])  # the radial gain's numerator
_BOTTOM = np.array([models.K4, models.K5, models.K6])
_DIVISOR = {"k4", "k5", "k6"}
_RADIAL = {"k1", "k2", "k3", *_DIVISOR}
_POWERS = np.arange(1, 5)
_PINNED_GROWTH = 0.15
_STIFFNESS = 100.0  # 1 / the pins' sigma
_POSITIVE_STIFFNESS, _NEGATIVE_STIFFNESS = 0.1, 1000.0  # likewise, of the divisor's terms
_TOLERANCE = 1e-6
_MARGIN = 1.02  # on the corners' radius, for the terms that are not radial


def _gain_parts(lens: Floats, q: float) -> tuple[float, float]:
    powers = q**_POWERS
    return float(1 + powers @ lens[_TOP]), float(1 + powers[:3] @ lens[_BOTTOM])


def _rim(lens: Floats) -> float:
    """The q = r² past which a lens of this family needs no rays."""
    if lens[models.FAMILY] == models.EQUIDISTANT:
        return LIT_ANGLE**2
    return 1 / (lens[models.XI] ** 2 - 1) if lens[models.XI] > 1 else math.inf


def _shortfall(lens: Floats, q: float, box: Floats) -> float:
    """The radius of the image's furthest corner, over the distorted radius just inside q."""
    corner = np.abs((box - lens[[models.CX, models.CY]]) / lens[:2]).max(axis=0)
    inside = 0.98 * q  # so that a pole which nearly cancels does not count as reach
    top, bottom = _gain_parts(lens, inside)
    return _MARGIN * math.hypot(*corner) * bottom / (math.sqrt(inside) * top)


def fold(lens: Floats, box: Floats) -> float | None:
    """The q at which the lens folds or meets a pole, if that is inside the image's `box`."""
    field = widest_field(lens)
    return field if field < _rim(lens) and _shortfall(lens, field, box) > 1 else None


def folds_inside(lens: Floats, box: Floats) -> bool:
    """Whether a lens of any model folds inside the image. A spline can do so anywhere, and is searched."""
    if not lens[models.SPLINE]:
        return fold(lens, box) is not None
    plane = Spline.with_key(lens[models.SPLINE]).positions[[0, -1], [0, -1]]
    plane = grid_pixels(plane, grid_shape(plane, 5000))
    rays = np.column_stack([plane, 1 - np.vecdot(plane, plane) / 4])  # of any length
    rays = rays[rays[:, 2] > math.cos(LIT_ANGLE) * np.linalg.norm(rays, axis=1)]
    unchecked, checked = lens.copy(), lens.copy()
    unchecked[models.FIELD], checked[models.FIELD] = models.UNCHECKED, math.inf
    pixels, valid = (project_with_jacobian(each, rays)[0] for each in (unchecked, checked))
    return bool(np.isnan(valid[((pixels >= box[0]) & (pixels <= box[1])).all(axis=1)]).any())


def _growth_pin(q: float, lens: Floats) -> tuple[Floats, Floats]:
    powers, (top, bottom) = q**_POWERS, _gain_parts(lens, q)
    top_rise, bottom_rise = 2 * _POWERS * powers @ lens[_TOP], (2 * _POWERS * powers)[:3] @ lens[_BOTTOM]
    growth = (top + top_rise - top * bottom_rise / bottom) / bottom  # d(r · gain)/dr
    jacobian = np.zeros((1, models.LENS_SIZE))
    jacobian[0, _TOP] = powers * (1 + 2 * _POWERS - bottom_rise / bottom) / bottom
    jacobian[0, _BOTTOM] = (
        powers[:3] * (top * (bottom_rise / bottom - 2 * _POWERS[:3]) / bottom - growth) / bottom
    )
    return np.array([_STIFFNESS * (_PINNED_GROWTH - growth)]), _STIFFNESS * jacobian


def _positive_divisor(lens: Floats) -> tuple[Floats, Floats]:
    """A prior under which k4, k5 and k6 are moderate, and not negative."""
    weights = np.where(lens[_BOTTOM] < 0, _NEGATIVE_STIFFNESS, _POSITIVE_STIFFNESS)
    return -weights * lens[_BOTTOM], weights[:, None] * np.eye(models.LENS_SIZE)[_BOTTOM]


def _without_pole(fit: Adjustment, cameras: list[int], options: Options) -> Adjustment:
    """Those cameras' rational lenses, fitted afresh. A pole cannot be stepped out across the observations."""
    problem, lenses = fit.problem, fit.state.lenses.copy()
    plain = list(problem.terms)
    for camera in cameras:
        plain[camera] = tuple(term for term in problem.terms[camera] if term not in _DIVISOR)
        lenses[camera, [slot for slot in problem.intrinsics.slots[camera] if slot in (*_TOP, *_BOTTOM)]] = 0.0
    first = adjust(fit.views, problem.with_terms(plain), fit.state._replace(lenses=lenses), options, ROUGH)
    priors = (LensPrior(camera, _positive_divisor) for camera in cameras)
    return adjust(fit.views, problem.adding(*priors), first.state, options, _TOLERANCE)


def _repinned(pins: dict[str, float], lens: Floats, q: float, box: Floats) -> dict[str, float]:
    """Each kind of pin and its q, for a lens that folds at `q` in spite of `pins`."""
    if q < pins.get("edge", 0.0):
        return pins | {"dip": (q + pins["edge"]) / 2}
    return pins | {"edge": min(1.1 * q * min(_shortfall(lens, q, box), 1.5) ** 2, _rim(lens))}


def made_monotonic(fit: Adjustment, boxes: dict[int, Floats], options: Options) -> Adjustment:
    """`boxes` has the image of each camera whose lens is fitted.

    Where the observations themselves call for the fold, the model is at fault, and the fit stays as it is.
    """
    terms = fit.problem.terms
    pins: dict[int, dict[str, float]] = {
        c: {} for c in boxes if _RADIAL.intersection(terms[c]) and not fit.state.lenses[c, models.SPLINE]
    }

    def folds_of(fit: Adjustment) -> dict[int, float]:
        return {camera: q for camera in pins if (q := fold(fit.state.lenses[camera], boxes[camera]))}

    if not (folds := folds_of(fit)):
        return fit
    rational = [camera for camera in folds if np.isin(fit.problem.intrinsics.slots[camera], _BOTTOM).any()]
    pinned = _without_pole(fit, rational, options) if rational else fit
    problem = pinned.problem
    for _ in range(8):
        if not pinned.history:
            break
        if not (folds := folds_of(pinned)):
            return fit if pinned.sigma > 1.25 * fit.sigma else pinned
        for camera, q in folds.items():
            pins[camera] = _repinned(pins[camera], pinned.state.lenses[camera], q, boxes[camera])
        priors = [
            LensPrior(camera, partial(_growth_pin, q)) for camera, own in pins.items() for q in own.values()
        ]
        pinned = adjust(fit.views, problem.adding(*priors), pinned.state, options, _TOLERANCE)
    return fit
