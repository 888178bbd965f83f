"""The rules that every joint task has."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from posefit.adjustment.estimate import JointEstimate
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.score_tests import Suspect, freed
from posefit.errors import listed
from posefit.inference.criteria import denies_stated_noise, most_detector_noise
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.thresholds import DETECTOR_NOISE_PX, ROUGH
from posefit.pnp.kernels.parameters import lens_slot
from posefit.solver.options import Options

_MOST_NAMED = 6


def excess_noise(estimate: JointEstimate) -> Iterator[Finding]:
    (sigma, dof, _), stated = estimate.estimated_noise, estimate.builder.sigma
    if stated:
        if denies_stated_noise(sigma, stated, dof):
            yield fault(
                "poor_fit", f"The residuals show a noise of {sigma:.3g} px, where sigma is {stated:.3g}."
            )
    elif sigma > DETECTOR_NOISE_PX and sigma > most_detector_noise(_largest_diagonal(estimate)):
        checks = "the matches, the lens model and the initial guess"
        if estimate.fit.problem.known is None:
            checks = "the board's description, that all photos have the same zoom, and the lens model"
        yield fault("poor_fit", f"The residuals are too large to be errors of measurement. Check {checks}.")


def _largest_diagonal(estimate: JointEstimate) -> float:
    """Without the images' sizes, that of the box around the pixels."""
    sizes = [camera.size for camera in estimate.fit.problem.cameras if camera.size]
    return max(math.hypot(*size) for size in sizes or [np.ptp(estimate.builder.views.pixels, axis=0)])


def held_wrong(estimate: JointEstimate, fix: str = "") -> Iterator[Finding]:
    """Names what the user held and the data deny, with the values that fit. By default the fix is to free it."""
    denied, is_certain = estimate.score_tests.doubted()
    if not denied:
        return
    fit = estimate.fit
    refit = adjust(fit.views, freed(fit.problem, denied), fit.state, Options(), ROUGH)
    names = listed(
        [estimate.qualified(each.camera, each.name) if each.terms else each.name for each in denied]
    )
    cause = f"The observations {'deny' if is_certain else 'cast doubt on'} what was held: {names}."
    fall = f"Freed, the RMS falls from {fit.history[-1].rms:.3g} to {refit.history[-1].rms:.3g} px"
    values = "; ".join(islice(_changes(estimate, refit, denied), _MOST_NAMED))
    message = f"{cause} {fall}{', with ' * bool(values)}{values}. {fix or ' '.join(_fixes(estimate, denied))}"
    yield Finding("poor_fit", "held_wrong", message) if is_certain else warning("lens_doubtful", message)


def _changes(estimate: JointEstimate, refit: Adjustment, denied: Sequence[Suspect]) -> Iterator[str]:
    for camera, term in ((each.camera, term) for each in denied for term in each.terms):
        slot = lens_slot(refit.problem.intrinsics.slots[camera, refit.problem.terms[camera].index(term)])
        fitted, held = refit.state.lenses[camera, slot], estimate.fit.state.lenses[camera, slot]
        yield f"{estimate.qualified(camera, term)} = {fitted:.5g}, not {held:.5g}"


def _fixes(estimate: JointEstimate, denied: Sequence[Suspect]) -> Iterator[str]:
    cameras = estimate.fit.problem.cameras
    own = [each for each in denied if each.terms and {*each.terms} <= {"f", *cameras[each.camera].slots}]
    if own:
        names = (estimate.qualified(each.camera, name) for each in own for name in each.name.split(","))
        yield f"Correct that, or fit it with --free {','.join(names)}."
    if any(each.terms and each not in own for each in denied):
        yield "Use a lens model that has those terms."
    yield from dict.fromkeys(each.fix for each in denied if each.fix)
