"""Choosing the lens model by its error on views that were held out.

OpenCV's models are nested, so one linearisation with all their terms predicts the error of each, and only the winner is
fitted. The wide families are fitted where the board or the image reaches far off axis, or the usual terms fail.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.held_out import errors_with, held_out_rms
from posefit.adjustment.jackknife import variance_ratio, viewpoint_count
from posefit.adjustment.views import finest_noise
from posefit.geometry.lenses import models
from posefit.geometry.lenses.models import MODELS, PERSPECTIVE
from posefit.inference.thresholds import (
    CLOSE_CONTENDER,
    FEWEST_FOLDS,
    MODEL_TIE,
    MODEL_TIE_IN_VARIANCES,
    NARROW_GAIN,
    PERSPECTIVE_FIELD,
    WIDE_ANGLE,
    WIDE_GAIN,
)
from posefit.solver.options import Options
from posefit.tasks.calibration.board_shape import with_board_of
from posefit.tasks.calibration.builder import CalibrationBuilder
from posefit.tasks.calibration.initial_guess import FirstFit, first_lens, fit_afresh, is_sound
from posefit.tasks.calibration.maps import diagonal_of, grid_pixels, grid_shape
from posefit.tasks.calibration.monotonic import folds_inside, made_monotonic
from posefit.tasks.calibration.spline import fit_spline

_TOLERANCE = 1e-5
_OPTIONS = Options(max_iterations=30)
_USUAL_SIZE = len(MODELS["opencv5"].slots)


class Candidate(NamedTuple):
    name: str
    rms: float
    held_out: float  # NaN with too few views
    error: float  # by which it is ranked
    fit: Adjustment | None = None  # None where the errors are predicted from another model's fit
    folds: bool = False  # it has no rays, or wrong ones, in some lit part of the image

    @property
    def is_perspective(self) -> bool:
        return MODELS[self.name].family == PERSPECTIVE

    @property
    def size(self) -> int:
        return len(MODELS[self.name].slots)


def first_fit(builder: CalibrationBuilder, options: Options) -> FirstFit:
    """A fit good enough to reject outliers and to start the other models from."""
    names = builder.candidates
    if len(names) == 1:
        problem = builder.problem_for(names[0])
        if builder.asks_for_spline:  # until there are knots, further terms stand in for them
            problem = problem.freeing([(0, "k2"), (0, "k3")])
        return fit_afresh(builder, builder.views, problem, options)
    narrow = [name for name in names if MODELS[name].family == PERSPECTIVE]
    plain = Options(outliers=options.outliers)
    fits = list[FirstFit]()
    for name in _most_usual(narrow) + [name for name in names if name not in narrow][:1]:
        if not (fits and is_sound(builder, fits[0].fit) and not is_seen_far_off_axis(fits[0].fit)):
            fits.append(fit_afresh(builder, builder.views, builder.problem_for(name), plain))
    return min(
        fits, key=lambda each: each.fit.cost / len(each.fit.views.pixels) * (1 if each is fits[0] else 1.5)
    )


def _most_usual(narrow: list[str]) -> list[str]:
    return [name for name in narrow if len(MODELS[name].slots) <= _USUAL_SIZE][-1:] or narrow[:1]


def is_seen_far_off_axis(fit: Adjustment, camera: int = 0) -> bool:
    return _widest_angle(fit, camera) > WIDE_ANGLE


def _widest_angle(fit: Adjustment, camera: int = 0) -> float:
    """Of the observations, if the lens were equidistant."""
    lens, pixels = fit.state.lenses[camera], fit.views.pixels
    if len(fit.state.lenses) > 1:
        pixels = pixels[fit.views.camera[fit.views.view_idx] == camera]
    offsets = pixels - lens[models.CX : models.CY + 1]
    return float(
        math.sqrt(np.vecdot(offsets, offsets).max(initial=0.0)) * (1 + lens[models.XI]) / lens[models.FX]
    )


def choose(
    builder: CalibrationBuilder, names: Sequence[str], base: Adjustment
) -> tuple[Adjustment, list[Candidate]]:
    """The best model's fit, from the poses and the board of `base`; and all that were compared."""
    found, is_wide = dict[str, Candidate](), is_seen_far_off_axis(base)
    narrow = [name for name in names if MODELS[name].family == PERSPECTIVE]
    wide = [name for name in names if name not in narrow]
    # Further terms would only follow each view's own errors.
    if viewpoint_count(base) < FEWEST_FOLDS and not is_wide:
        narrow = [name for name in narrow if len(MODELS[name].slots) <= _USUAL_SIZE] or narrow
    nearest = base if MODELS[base.problem.cameras[0].model].family == PERSPECTIVE else None
    if narrow and not nearest and (usual := _fitted(builder, _most_usual(narrow)[0], base)):
        nearest = usual.fit
    if narrow and nearest:
        found |= _predicted(builder, _up_to_next(narrow, _USUAL_SIZE), nearest)
    simple = min((each.error for each in found.values() if each.size <= _USUAL_SIZE), default=math.inf)
    do_usual_terms_suffice = found and simple <= WIDE_GAIN * min(each.error for each in found.values())
    if is_wide or not do_usual_terms_suffice or _is_extrapolated_far(builder, base):
        found |= {name: each for name in wide if (each := _fitted(builder, name, base))}
        found |= _past_their_field(builder, found)
    tie, tried = _tie(base), set[str]()
    while found:
        winner = _best(list(found.values()), base, is_wide, tie)
        if winner.fit or not nearest:
            return winner.fit or base, [found[name] for name in names if name in found]
        tried.add(winner.name)
        if not (fitted := _fitted(builder, found.pop(winner.name).name, nearest)):
            continue
        found[winner.name] = fitted._replace(folds=fitted.folds or winner.folds)
        larger = [
            name for name in _up_to_next(narrow, fitted.size) if name not in found and name not in tried
        ]
        if fitted.fit and larger and _best(list(found.values()), base, is_wide, tie).fit is fitted.fit:
            nearest = fitted.fit
            found |= _predicted(builder, larger, nearest)
    return base, []


def start_of_spline(builder: CalibrationBuilder, polynomial: Adjustment) -> Adjustment:
    """Far off axis no polynomial in the stereographic plane follows a fisheye, or extrapolates it."""
    if (
        builder.scene.camera.focal != "unknown"
        or builder.speaks_of_distortion
        or not is_seen_far_off_axis(polynomial)
    ):
        return polynomial
    fisheye = _refit(builder, "fisheye", polynomial)
    return fisheye if fisheye.cost < CLOSE_CONTENDER * polynomial.cost else polynomial


def spline_candidate(builder: CalibrationBuilder, base: Adjustment) -> Candidate | None:
    if not (fit := fit_spline(builder, base, _OPTIONS)).history:
        return None
    held_out, folds = held_out_rms(fit), folds_inside(fit.state.lenses[0], builder.box)
    return Candidate("spline", fit.history[-1].rms, held_out, held_out, fit, folds)


def _up_to_next(nested: list[str], size: int) -> list[str]:
    """A model past the usual ones is tried only while the one that it extends leads."""
    return nested[: sum(len(MODELS[name].slots) <= size for name in nested) + 1]


def _predicted(builder: CalibrationBuilder, names: Sequence[str], fit: Adjustment) -> dict[str, Candidate]:
    """Each of these nested models, by one step from `fit` in which the terms that it lacks go to 0."""
    largest = max([fit.problem.cameras[0].model, *names], key=lambda name: len(MODELS[name].slots))
    problem = with_board_of(builder.problem_for(largest), fit.problem)
    extended = Adjustment(fit.views, problem, fit.state, _OPTIONS).begun()
    terms, values = problem.terms[0], fit.state.lenses[0, problem.intrinsics.slots[0]].tolist()
    steps = [
        {k: -values[k] for k, term in enumerate(terms) if term != "f" and term not in MODELS[name].slots}
        for name in names
    ]
    return {
        name: Candidate(name, rms, held_out, _error(fit, rms, held_out, len(terms) - len(held)))
        for name, held, (rms, held_out) in zip(names, steps, errors_with(extended, steps), strict=True)
    }


def _fitted(builder: CalibrationBuilder, name: str, base: Adjustment) -> Candidate | None:
    fit = base if name == base.problem.cameras[0].model else _refit(builder, name, base)
    if not fit.history:
        return None
    fit = made_monotonic(fit, {0: builder.box}, _OPTIONS).after(fit)
    rms, folds = fit.history[-1].rms, folds_inside(fit.state.lenses[0], builder.box)
    held_out = held_out_rms(fit)
    return Candidate(name, rms, held_out, _error(fit, rms, held_out, fit.problem.camera_size), fit, folds)


def _refit(builder: CalibrationBuilder, name: str, base: Adjustment) -> Adjustment:
    problem, old = with_board_of(builder.problem_for(name), base.problem), base.state.lenses[0]
    lens = first_lens(problem, old[models.FX] / (1 + old[models.XI]))
    shared = [slot for slot in problem.intrinsics.slots[0] if slot != models.FOCAL]
    if lens[models.FAMILY] != old[models.FAMILY]:
        shared = [slot for slot in shared if slot in (models.CX, models.CY)]
    for kept in (shared, shared[:2]):  # without its higher terms, a lens may fold before the last observation
        start = lens.copy()
        start[kept] = old[kept]
        fit = adjust(base.views, problem, base.state._replace(lenses=start[None]), _OPTIONS, _TOLERANCE)
        if fit.history:
            break
    return fit


def _error(fit: Adjustment, rms: float, held_out: float, terms: int) -> float:
    """With too few views for held-out errors, each term is penalised as by the Bayesian information criterion."""
    if (viewpoints := viewpoint_count(fit)) >= FEWEST_FOLDS:
        return held_out
    count = 2 * len(fit.views.pixels) * viewpoints / len(fit.state.frames)
    return float(rms * count ** (terms / count / 2))


def _is_extrapolated_far(builder: CalibrationBuilder, fit: Adjustment) -> bool:
    """Whether the image's corners may lie so far past the board that the family decides what they see."""
    lens, corner = fit.state.lenses[0], diagonal_of(builder.box) / 2
    angle, seen = corner * (1 + lens[models.XI]) / lens[models.FX], _widest_angle(fit)
    return bool(angle > PERSPECTIVE_FIELD or angle > max(WIDE_ANGLE, CLOSE_CONTENDER * seen))


def _past_their_field(builder: CalibrationBuilder, found: dict[str, Candidate]) -> dict[str, Candidate]:
    """The perspective models, marked, if a wide one that fits as well has rays in the image that they cannot have."""
    most = CLOSE_CONTENDER * min(each.error for each in found.values()) if found else 0.0
    close = (each for each in found.values() if each.fit and each.error <= most)
    wide = min(close, key=lambda each: each.size, default=None)  # the simplest extrapolates best
    if not (wide and wide.fit):
        return {}
    rays = wide.fit.cameras()[0].unproject(grid_pixels(builder.box, grid_shape(builder.box, 300)))
    if not (rays[:, 2] < math.cos(PERSPECTIVE_FIELD)).any():
        return {}
    return {name: each._replace(folds=True) for name, each in found.items() if each.is_perspective}


def _tie(fit: Adjustment) -> float:
    if not fit.sigma > 0:
        return MODEL_TIE
    variances = MODEL_TIE_IN_VARIANCES * variance_ratio(fit, np.arange(fit.problem.camera_size), fit.sigma)
    # The sum holds 2 N variances, under a root.
    return min(MODEL_TIE, variances / (4 * len(fit.views.pixels)))


def why_not_chosen(loser: Candidate, winner: Candidate) -> str:
    """`_best`'s reason, in words."""
    if loser.folds and not winner.folds:
        return "it has no rays, or wrong ones, in part of the image"
    if loser.error > winner.error:
        if loser.error == loser.held_out:
            return "its held-out error is larger"
        return "too few viewpoints to hold out, and the Bayesian information criterion ranks it lower"
    if loser.name == "spline":
        return "its gain is too small to leave a formula, which most tools take"
    if loser.is_perspective or (loser.size > winner.size and not winner.is_perspective):
        return "it has more terms, and its gain could be chance"
    return "its gain is too small to leave OpenCV's usual lenses, which most tools take"


def _best(candidates: list[Candidate], base: Adjustment, is_wide: bool, tie: float) -> Candidate:
    """Most tools take only OpenCV's lenses, so another family must do plainly better."""
    sound = [each for each in candidates if not each.folds] or candidates
    usual_rms = min((each.rms for each in sound if each.is_perspective), default=math.inf)

    def score(each: Candidate) -> float:
        if each.is_perspective or is_wide:
            return each.error * (1.0 if each.is_perspective else WIDE_GAIN)
        # With few views, held-out errors differ by chance. A real gain shows in the fitted views too.
        return each.error * NARROW_GAIN if WIDE_GAIN * each.rms < usual_rms else math.inf

    limit = (1 + tie) * min(map(score, sound)) + finest_noise(base.state) / 10
    return min((each for each in sound if score(each) <= limit), key=lambda each: (each.size, score(each)))
