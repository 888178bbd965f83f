"""How far a finished bundle can be trusted. `docs/reference/bundles.md` explains each rule."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from posefit.adjustment.covariance import MOST_INVERTED
from posefit.adjustment.rules import excess_noise
from posefit.errors import listed
from posefit.geometry.pose import SEVEN
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.noise import median
from posefit.inference.thresholds import BAD_VIEW, DETECTOR_NOISE_PX, MOST_REJECTED
from posefit.pnp.api import fit_pose
from posefit.runtime.arrays import Mask
from posefit.tasks.bundle import survey_report
from posefit.tasks.bundle.alignment import LOOKING_UP

if TYPE_CHECKING:
    from posefit.tasks.bundle.estimate import BundleEstimate

_FEWEST_FOR_CONSENSUS = 8  # a pose meets any three matches, and a few more by chance


def _may_be_mirrored(estimate: "BundleEstimate") -> bool:
    return bool(estimate.control and estimate.control.may_be_mirrored)


def _frame_names(estimate: "BundleEstimate", which: Mask) -> list[str]:
    return [estimate.builder.frame_names[frame] for frame in np.flatnonzero(which).tolist()]


def convergence_and_fit(estimate: "BundleEstimate") -> Iterator[Finding]:
    """The residuals of a fit that has not converged say nothing yet."""
    if not estimate.fit.has_converged:
        fix = (
            LOOKING_UP
            if _may_be_mirrored(estimate)
            else "Raise max_iterations, or give a better initial guess."
        )
        yield fault("not_converged", f"The fit did not converge. {fix}")
        return
    for rule in excess_noise, _rejected_observations, _poor_frames, survey_report.faults:
        yield from rule(estimate)


def _rejected_observations(estimate: "BundleEstimate") -> Iterator[Finding]:
    if np.count_nonzero(estimate.kept) < (1 - MOST_REJECTED) * np.count_nonzero(
        estimate.usable | estimate.hidden
    ):
        cause = "A third of the observations are outliers or behind their cameras."
        yield fault("poor_fit", f"{cause} Check the matches and the initial guess.")


def _poor_frames(estimate: "BundleEstimate") -> Iterator[Finding]:
    fit, counts = estimate.fit, estimate.fit.frame_counts
    squares = np.bincount(fit.views.frame, fit.history[-1].squares, len(counts)) / np.maximum(counts, 1)
    limit = max(BAD_VIEW**2 * median(squares[counts > 0]), DETECTOR_NOISE_PX**2)
    if names := _frame_names(estimate, squares > limit):
        message = f"These frames fit far worse than the rest: {listed(names)}. Check their matches."
        yield fault("poor_fit", message, set(names))


def second_poses(estimate: "BundleEstimate") -> Iterator[Finding]:
    """Matches to repeated structure agree on a pose of their own, and may outnumber the right ones."""
    views, fit, names = estimate.builder.views, estimate.fit, []
    lost = views.keeping(estimate.usable & ~estimate.kept & estimate.is_point_fitted[views.point_idx])
    enough = np.maximum(MOST_REJECTED * fit.views.counts, _FEWEST_FOR_CONSENSUS)
    for view in np.flatnonzero((lost.counts >= enough) & (fit.views.counts > 0)):
        rows, camera = slice(*lost.first[view : view + 2]), fit.cameras()[views.camera[view]]
        points, limit = fit.state.points[lost.point_idx[rows]], BAD_VIEW * estimate.rms_px
        pose = fit_pose(points, lost.pixels[rows], camera, uncertainty=False).pose
        misses = np.linalg.norm(camera.project(pose.apply(points)) - lost.pixels[rows], axis=1)
        if np.count_nonzero(misses < limit) >= enough[view]:
            names.append(estimate.builder.frame_names[views.frame[view]])
    if names:
        cause = f"In these frames, many rejected matches agree on a second pose: {listed(names)}."
        yield fault("ambiguous", f"{cause} They may see repeated structure. Check their matches.", set(names))


def unobservable(estimate: "BundleEstimate") -> Iterator[Finding]:
    covariance, builder, problem = estimate.covariance, estimate.builder, estimate.fit.problem
    if frames := np.flatnonzero(covariance.unobservable_frames).tolist():
        frozen = {frame: dict(own.frozen) for frame, own in builder.frame_constraints.items()}
        names = _frame_names(estimate, covariance.unobservable_frames)
        parameters = [
            f"frame.{name}.{each}"
            for frame, name in zip(frames, names, strict=True)
            for each in SEVEN
            if each not in frozen.get(frame, ())
        ]
        cause = f"The data do not determine these frames' poses: {listed(names)}."
        fix = "They see too few points, or share too few with the rest. Add matches, or leave them out."
        if estimate.given.survey and len(frames) == np.count_nonzero(estimate.fit.frame_counts):
            fix = "The survey is too coarse for its extent. Check its coordinates and its sigmas, or spread it wider."
        yield fault("undetermined", f"{cause} {fix}", set(names), parameters)
    if columns := np.flatnonzero(covariance.unobservable_columns[: problem.camera_size]).tolist():
        names = [estimate.qualified(*problem.column_names[column]) for column in columns]
        message = f"The data do not determine: {listed(names)}. Freeze these, or add other views."
        yield fault("undetermined", message, parameters=names)
    if covariance.unobservable_points.sum() > estimate.is_point_fitted.sum() / 2:
        message = (
            "Most points have no parallax, so their distances are unobservable. Add views from other places."
        )
        yield fault("undetermined", message)


def world_frame(estimate: "BundleEstimate") -> Iterator[Finding]:
    scene = estimate.given
    if (
        scene.survey or ("points" not in scene.free and len(estimate.known.point_idx))
    ) and estimate.gauge.dof:
        message = "The known points do not fix the world's frame. Give at least three that are not on a line."
        yield fault("undetermined", message)
    if scene.distances and estimate.gauge.dof == 7:
        message = "No distance joins two points of the fit, so nothing fixes its scale. Mark each end in two images."
        yield fault("undetermined", message)
    if _may_be_mirrored(estimate):
        fix = "If they truly do, give their positions, or control at other heights."
        yield fault("ambiguous", f"{LOOKING_UP} {fix}")


def no_parallax(estimate: "BundleEstimate") -> Iterator[Finding]:
    if names := [
        estimate.given.point_names[row] for row in np.flatnonzero(estimate.covariance.unobservable_points)
    ]:
        cause = f"The distance of {len(names):,} of the points is unobservable, with no parallax: {listed(names)}."
        message = f"{cause} Use only their directions, or add photos from further apart."
        yield Finding("good", "no_parallax", message, (), [f"point.{name}" for name in names])


def uncertainty_left_out(estimate: "BundleEstimate") -> Iterator[Finding]:
    if estimate.given.options.uncertainty and estimate.covariance.points is None:
        message = "The points' uncertainties are left out: the bundle has too many images."
        if estimate.covariance.frames is None:
            limit = f"the bundle has more than {MOST_INVERTED:,} parameters of poses and lenses"
            message = f"The uncertainties of poses, lenses and points are left out: {limit}."
        yield warning("uncertainty_left_out", f"{message} To have them, adjust a part of the images.")
