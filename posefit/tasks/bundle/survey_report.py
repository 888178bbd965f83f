"""How a bundle compares with its survey and its distances: its part of the result, and what it finds."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from posefit.adjustment.distances import Scaling, distance_entries, unused_distances
from posefit.adjustment.reprojection import residuals_of
from posefit.errors import listed
from posefit.inference.assumptions import shift_matters
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.thresholds import CERTAIN_Z, CLICK_NOISE, MOST_REJECTED, Z_95
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.tasks.bundle.alignment import LOOKING_UP
from posefit.tasks.bundle.control import DISTANCE, POINT, POSITION, Control

if TYPE_CHECKING:
    from posefit.tasks.bundle.estimate import BundleEstimate

_KINDS = "control points", "positions", "distances"
_SIGMAS = "--control-sigma", "--position-sigma, or their accuracies", "their sigma"


def section(estimate: "BundleEstimate") -> dict[str, Any] | None:
    if not (estimate.given.survey and (control := estimate.control)):
        return None
    survey, georeference, marks = control.survey, estimate.given.georeference, _marks(estimate, estimate.kept)
    is_point, is_position = control.kinds == POINT, control.kinds == POSITION
    roles = np.select(
        [control.is_rejected[is_point], marks == 0, survey.is_check],
        ["set_aside", "unused", "check"],
        "control",
    )
    errors = control.errors()[is_point]
    position_errors = control.errors()[is_position]
    std = _point_std(estimate)
    if georeference:
        errors = georeference.errors_from_world(errors, survey.coordinates)
        position_errors = georeference.errors_from_world(position_errors, survey.positions)
        std = georeference.std_from_world(std)
    points = zip(
        _names(estimate, is_point), roles.tolist(), marks.tolist(), errors.tolist(), std.tolist(), strict=True
    )
    positions = zip(
        survey.frames, control.is_used[is_position].tolist(), position_errors.tolist(), strict=True
    )
    return {
        "crs": georeference.system.name if georeference else None,
        "horizontal_unit": georeference.system.horizontal_unit if georeference else "metre",
        "vertical_unit": georeference.system.vertical_unit if georeference else "metre",
        "mark_sigma_px": control.mark_noise if len(marks) else None,
        "control_sigma": None if math.isnan(control.control_noise) else control.control_noise / control.scale,
        "points": [dict(zip(("point", "role", "marks", "error", "std"), row, strict=True)) for row in points],
        "check_rms": _rms(errors[roles == "check"]),
        "positions": [dict(zip(("frame", "used", "error"), row, strict=True)) for row in positions],
        "position_rms": _rms(position_errors[control.is_used[is_position]]),
    }


def distances(estimate: "BundleEstimate") -> list[dict[str, Any]]:
    if not (control := estimate.control):
        return []
    own, points = control.kinds == DISTANCE, estimate.fit.state.points / control.scale
    scaling = Scaling((control.is_used | control.is_rejected)[own], control.is_used[own], 0.0)
    return list(distance_entries(estimate.given.point_names, points, control.distances, scaling))


def faults(estimate: "BundleEstimate") -> Iterator[Finding]:
    if control := estimate.control:
        for rule in (
            _denied_sigmas,
            _unusable_marks,
            _missed_checks,
            _misplaced_photos,
            _photos_denied_by_marks,
        ):
            yield from rule(estimate, control)


def _denied_sigmas(estimate: "BundleEstimate", control: Control) -> Iterator[Finding]:
    for kind, noise in control.noises.items():
        fix = LOOKING_UP if control.may_be_mirrored else "Check them and their unit, or give"
        if names := _names(estimate, control.is_doubted & (control.kinds == kind)):
            cause = f"These {_KINDS[kind]} disagree, and are too few to tell which is wrong: {listed(names)}."
            yield fault("poor_fit", f"{cause} {fix} more.")
        elif noise.excess > CERTAIN_Z and (kind != POINT or control.is_sigma_stated):
            cause = f"The {_KINDS[kind]} miss the model by {noise.excess:.0f} standard deviations."
            yield fault("poor_fit", f"{cause} {fix} {noise.sigma / control.scale:.2g} as {_SIGMAS[kind]}.")
    if control.offset and control.offset > CERTAIN_Z * np.median(control.survey.position_sigma):
        cause = (
            f"The positions are all {control.offset / control.scale:.3g} m from where the control puts them."
        )
        yield fault("poor_fit", f"{cause} Check that both are on one datum, or leave the positions out.")


def _unusable_marks(estimate: "BundleEstimate", control: Control) -> Iterator[Finding]:
    is_control = ~control.survey.is_check
    marked = np.count_nonzero(is_control & (_marks(estimate, control.is_mark) > 0))
    used = np.count_nonzero((control.is_used | control.is_rejected)[control.kinds == POINT])
    fix = "Check the marks' images, and that they were clicked at the model's size."
    if is_control.any() and used < max(1, (1 - MOST_REJECTED) * marked):
        yield fault(
            "poor_fit", f"Only {used} of the {is_control.sum()} control points have usable marks. {fix}"
        )
    elif is_control.size and control.mark_noise > CLICK_NOISE * math.hypot(
        *np.ptp(estimate.builder.views.pixels, axis=0)
    ):
        yield fault("poor_fit", f"The marks disagree by {control.mark_noise:.0f} px. {fix}")


def _missed_checks(estimate: "BundleEstimate", control: Control) -> Iterator[Finding]:
    is_point, std, is_off = control.kinds == POINT, _point_std(estimate), control.is_check.copy()
    variance = control.sigma[is_point] ** 2
    noise = control.noises.get(POINT)
    if noise and not (control.is_sigma_stated and variance.any()):
        # Check points are as noisy as the control, whose variance is itself uncertain by √(2 / dof).
        variance = np.maximum(noise.for_intervals**2, Z_95 * math.sqrt(2 / max(noise.dof, 2)) * std**2)
    is_off[is_point] &= (control.errors()[is_point] ** 2 > CERTAIN_Z**2 * (std**2 + variance)).any(axis=1)
    if names := _names(estimate, is_off):
        cause = f"These check points miss by far more than their uncertainty: {listed(names)}."
        fix = "Either their coordinates are off, or the model is bent: add control near them, or --free distortion."
        yield Finding("poor_fit", "check_points", f"{cause} {fix}")


def _misplaced_photos(estimate: "BundleEstimate", control: Control) -> Iterator[Finding]:
    """No data tell a wrong position from a wrongly matched photo, unless the miss is too slight for the latter."""
    is_rejected = control.is_rejected & (control.kinds == POSITION)
    if misses := dict(zip(_names(estimate, is_rejected), control.misses()[is_rejected], strict=True)):
        named = listed([f"{name} by {miss / control.scale:.3g} m" for name, miss in misses.items()])
        cause = f"Positions rejected, as their photos miss them: {named}."
        fix = "Delete each wrong position, or else the photo, which may be matched to repeated structure."
        far = {name for name, miss in misses.items() if shift_matters(miss / control.viewing_distance, 0.0)}
        yield Finding("poor_fit" if far else "good", "positions_set_aside", f"{cause} {fix}", far)


def _photos_denied_by_marks(estimate: "BundleEstimate", control: Control) -> Iterator[Finding]:
    """Where all of a photo's matches are to repeated structure, only its marks show it, by all missing one way."""
    views, fit, names = estimate.builder.views, estimate.fit, []
    is_checked = control.is_mark & estimate.is_point_fitted[views.point_idx]
    marks, agreeing = views.keeping(is_checked), views.keeping(is_checked & estimate.kept)
    for view in np.flatnonzero((marks.counts > 1) & (agreeing.counts == 0) & (fit.views.counts > 0)):
        misses = residuals_of(marks.keeping(marks.view_idx == view), fit.problem, fit.state)
        common = np.linalg.norm(misses.mean(axis=0))  # the misses of exchanged marks cancel
        if shift_matters(float(common) / fit.cameras()[views.camera[view]].fx, 0.0):
            names.append(estimate.builder.frame_names[views.frame[view]])
    if names:
        cause = f"All the marks in these frames miss their points: {listed(names)}."
        fix = "Click them again, or else delete the photo, which may be matched to repeated structure."
        yield fault("ambiguous", f"{cause} {fix}", set(names))


def warnings(estimate: "BundleEstimate") -> Iterator[Finding]:
    if not (control := estimate.control):
        return
    scene, views, is_point = estimate.given, estimate.builder.views, control.kinds == POINT
    lost = np.flatnonzero(control.is_mark & ~estimate.kept)
    if marks := [
        f"{scene.point_names[views.point_idx[k]]} in {scene.photo_names[views.view_idx[k]]}" for k in lost
    ]:
        cause = f"Marks rejected, as no other mark agrees with them: {', '.join(marks)}."
        yield warning("marks_set_aside", f"{cause} Click them again.")
    misses = control.misses() / control.scale
    for name, miss in zip(_names(estimate, own := is_point & control.is_rejected), misses[own], strict=True):
        cause = f"it is {miss:.3g} m from where the images put it" if miss else "its one mark denies it"
        yield warning(
            "control_set_aside", f"Control point {name} is rejected: {cause}. Check its coordinates."
        )
    if names := _names(estimate, is_point & np.isnan(control.errors()[:, 0]) & ~control.is_rejected):
        cause = f"Too few usable marks, so not used: {', '.join(names)}."
        yield warning("control_unused", f"{cause} Mark each in two images or more.")
    if not control.is_sigma_stated and control.is_coarse(control.control_noise):
        noise = f"{control.control_noise / control.scale:.2g}"
        cause = f"The control is off by about {noise} m, so it places the model only roughly."
        yield warning(
            "coarse_control",
            f"{cause} Check its coordinates and units, or accept that with --control-sigma {noise}.",
        )
    yield from unused_distances(distances(estimate))


def _names(estimate: "BundleEstimate", which: Mask) -> list[str]:
    """Of these measurements."""
    control = estimate.control
    assert control
    names = estimate.given.point_names
    bars = (f"{names[a]} to {names[b]}" for a, b in control.distances.ends)
    every = [*(names[row] for row in control.survey.point_idx), *control.survey.frames, *bars]
    return [every[row] for row in np.flatnonzero(which)]


def _marks(estimate: "BundleEstimate", which: Mask) -> Ints:
    """How many of these observations each of the survey's points has."""
    assert estimate.control
    counts = np.bincount(estimate.builder.views.point_idx[which], minlength=len(estimate.placed_points))
    return counts[estimate.control.survey.point_idx]


def _point_std(estimate: "BundleEstimate") -> Floats:
    assert estimate.control
    rows, std = estimate.control.survey.point_idx, estimate.point_std()
    std = np.full((len(rows), 3), math.nan) if std is None else std[rows]
    return np.where(_marks(estimate, estimate.kept)[:, None] > 0, std, math.nan)


def _rms(errors: Floats) -> list[float] | None:
    """Along each axis, over the values that there are."""
    counts = np.isfinite(errors).sum(axis=0)
    rms = np.sqrt(np.nansum(errors**2, axis=0) / np.where(counts, counts, math.nan))
    return rms.tolist() if len(errors) else None
