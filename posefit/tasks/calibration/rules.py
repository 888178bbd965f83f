"""The rules of a calibration's verdict and warnings. `docs/reference/calibration.md` explains each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from posefit.adjustment.jackknife import ratio_among_regions, viewpoint_count
from posefit.adjustment.views import finest_noise
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.thresholds import FEWEST_FOLDS, MOST_REJECTED
from posefit.tasks.calibration.mistakes import mixed_photos, wrong_size
from posefit.tasks.calibration.pupil import PupilTerms

if TYPE_CHECKING:
    from posefit.tasks.calibration.estimate import CalibrationEstimate


def convergence(estimate: "CalibrationEstimate") -> Iterator[Finding]:
    """Where a lens is undetermined, the iteration can drift along that direction for ever."""
    is_drifting = estimate.given.options.max_iterations is None and any(
        lens.is_undetermined for lens in estimate.lenses
    )
    if not (estimate.fit.has_converged or is_drifting):
        yield fault(
            "not_converged", "The fit did not converge. Raise max_iterations, or try a simpler model."
        )


def rejected_views(estimate: "CalibrationEstimate") -> Iterator[Finding]:
    counts = estimate.fit.views.counts
    if len(counts) - np.count_nonzero(counts) > MOST_REJECTED * len(counts):
        fix = "Check that each camera's photos have the same lens and zoom."
        yield fault("poor_fit", f"A third of the views do not fit the rest. {fix}")


def several_lenses(estimate: "CalibrationEstimate") -> Iterator[Finding]:
    if len(estimate.lenses) == 1:
        yield from (
            fault("poor_fit", cause) for cause in mixed_photos(estimate.fit, estimate.builder.frame_names)
        )


def lens_faults(estimate: "CalibrationEstimate") -> Iterator[Finding]:
    for index, lens in enumerate(estimate.lenses):
        causes = wrong_size(lens.camera.size, lens.pixels) if estimate.fit.problem.terms[index] else ()
        yield from (fault("poor_fit", estimate.about(index, cause)) for cause in causes)
        if lens.is_undetermined:
            names = [estimate.qualified(index, name) for name in lens.undetermined]
            yield fault("undetermined", estimate.about(index, lens.why_undetermined()), parameters=names)


def too_few_to_check(estimate: "CalibrationEstimate") -> Iterator[Finding]:
    """The part of a shared error that the lens absorbs shows only between views."""
    fit = estimate.fit
    is_unchecked = any(fit.problem.terms) and viewpoint_count(fit) < FEWEST_FOLDS and fit.has_converged
    if is_unchecked and fit.problem.knots:
        cause = (
            "A spline can follow each view's own errors, and so few viewpoints cannot show whether it has."
        )
        yield fault("undetermined", f"{cause} Add photos from other angles, or use auto.")
    elif is_unchecked and ratio_among_regions(fit, max(estimate.noise.sigma, finest_noise(fit.state))) > 1:
        cause = "Neighbouring points share their errors, and so few viewpoints cannot show how far that moves the lens."
        yield fault("undetermined", f"{cause} Add photos from other angles.")


def lens_warnings(estimate: "CalibrationEstimate") -> Iterator[Finding]:
    for index, lens in enumerate(estimate.lenses):
        if estimate.fit.problem.terms[index]:
            yield from (
                each._replace(message=estimate.about(index, each.message)) for each in lens.warnings()
            )


def moving_pupil(estimate: "CalibrationEstimate") -> Iterator[Finding]:
    """Unless the user has said how far away the lens will be used."""
    tests, unit = estimate.score_tests, " m" * estimate.given.in_metres
    for index, (entry, lens) in enumerate(zip(estimate.given.cameras, estimate.lenses, strict=True)):
        held = [
            each for each in tests.significant if isinstance(each.block, PupilTerms) and each.camera == index
        ]
        if (pupil := lens.pupil_entry) and not entry.working_distance:
            cause = (
                f"The entrance pupil moves by {pupil['travel']:.2g}{unit}, so the lens is exact only for far points. "
                f"At the board's distance it is off by {pupil['correction_rms_px']:.2g} px."
            )
            fix = (
                f"For near work, add --working-distance, such as {pupil['board_distance']:.2g}{unit.strip()}."
            )
        elif held and tests.explains_much(held):
            cause = "The entrance pupil moves, so this lens suits only points about as near as the board."
            fix = "For far scenes, add --working-distance inf."
        else:
            continue
        yield warning("moving_pupil", estimate.about(index, f"{cause} {fix}"))
