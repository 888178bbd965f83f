"""The findings that decide a relative pose's verdict."""

import math
from collections.abc import Iterator

import numpy as np

from posefit.inference.assumptions import shift_matters
from posefit.inference.criteria import denies_stated_noise, is_too_wide, most_click_noise, noise_bound
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.thresholds import Z_99
from posefit.solver.iteration import CONVERGED, stop_reason
from posefit.two_view.minimum import Minimum
from posefit.two_view.refine import POSE_DOF
from posefit.two_view.second_solutions import angle_between

ROTATION, TRANSLATION = ("qw", "qx", "qy", "qz"), ("tx", "ty", "tz")
_FEW_MATCHES = 12


def no_consensus(count: int, inliers: int) -> Finding:
    if inliers == count < _FEW_MATCHES:
        message = f"{count} distinct matches are too few to tell a relative pose from chance. Add matches."
        return fault("undetermined", message, parameters=ROTATION + TRANSLATION)
    return fault(
        "poor_fit",
        f"No relative pose suits more of the {count:,} distinct matches than chance would. Check that the photos "
        "overlap, and that both lists of pixels are in the same order.",
    )


def no_parallax(is_lens_wrong: bool) -> Finding:
    proviso = ", if a focal length or the distortion is a little wrong" * is_lens_wrong
    return fault(
        "undetermined",
        f"A pure rotation explains the matches{proviso}, so the translation has no direction. The rotation given "
        "is that one. Move the camera between the photos, or include nearer things.",
        parameters=TRANSLATION,
    )


def of_the_fit(best: Minimum, stated_sigma: float | None) -> Iterator[Finding]:
    """On convergence, noise and outliers."""
    matches, noise = best.matches, best.noise
    if best.stop != CONVERGED:
        yield fault(
            "not_converged", f"{stop_reason(best.stop, best.steps)} Try the default method and limit."
        )
    if stated_sigma and denies_stated_noise(noise.sigma, stated_sigma, noise.dof):
        yield fault(
            "poor_fit",
            f"The matches are off by {noise.sigma:.3g} px, where sigma is {stated_sigma:.3g} px. "
            "Check the cameras, or raise sigma.",
        )
    elif not stated_sigma and noise.sigma > most_click_noise(matches.diagonal, 1.0 / matches.unit_chance):
        yield fault(
            "poor_fit",
            f"The matches are off by {noise.sigma:.3g} px, which is too much for noise. Check the matches and "
            "the cameras, or state sigma.",
        )
    if rejected := np.count_nonzero(~best.inliers):
        yield warning("outliers", f"{rejected:,} of {matches.size:,} distinct matches were rejected.")


def of_the_geometry(minima: list[Minimum], stated_sigma: float | None) -> Iterator[Finding]:
    """On the width of the interval, and on second solutions."""
    best, *others = minima
    bound = Z_99 * stated_sigma if stated_sigma else noise_bound(*best.noise[:2], best.matches.pixel)
    factor = bound * best.covariance_factor
    reaches = {ROTATION: np.linalg.norm(factor[:3], 2), TRANSLATION: np.linalg.norm(factor[3:POSE_DOF], 2)}
    if wide := [
        name for names, reach in reaches.items() if is_too_wide(float(reach), bool(others)) for name in names
    ]:
        yield fault(
            "undetermined",
            f"The matches leave the {'rotation' if ROTATION[0] in wide else 'direction of the translation'} "
            f"uncertain by {min(math.degrees(max(reaches.values())), 180):.0f}°. Add matches that are spread over "
            "the image and in depth, or move the camera further.",
            parameters=wide,
        )
    if others:
        yield fault(
            "ambiguous",
            f"Another relative pose, {math.degrees(angle_between(best.model, others[0].model)):.0f}° away, suits "
            "the matches as well, as happens when they lie on one plane. Add matches off that plane, or a third photo.",
        )


def of_the_lenses(rotation: float, direction: float) -> Iterator[Finding]:
    """The angles are those by which freeing what the matches deny would change the pose."""
    if shift_matters(direction, rotation):
        yield fault(
            "poor_fit",
            "The matches show that a focal length, a principal point or the distortion is wrong, by enough to "
            f"change the relative pose by {math.degrees(max(rotation, direction)):.1f}°. Check that the cameras are "
            "those of these photos, at this size.",
        )
