"""One frame's pose of a known rig, from all that its cameras saw.

Initial guesses come from each view's own minima. Where no view has enough points for that, they come from random
rotations, each with the translation that best puts the points on their rays. The verdict has a lone pose's criteria.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.covariance import covariance_of
from posefit.adjustment.estimate import start_entry
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.gauge import Gauge
from posefit.adjustment.outliers import LEAST_KEPT, robust_fit
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.views import State
from posefit.geometry.camera import diagonal_of_image
from posefit.geometry.pose import Pose
from posefit.geometry.transforms import about_centres, compose, inverted, rotation_matrices
from posefit.inference.criteria import (
    denies_stated_noise,
    estimated_margin,
    is_too_wide,
    most_click_noise,
    noise_bound,
    pixel_size,
    stated_margin,
)
from posefit.inference.distributions import student_quantile
from posefit.inference.findings import Finding, Verdict, fault
from posefit.inference.noise import Noise, sigma_from_squares
from posefit.inference.thresholds import (
    COARSE,
    FEWEST_FOR_POSE,
    FINEST_NOISE,
    PLAIN_MISTAKE_GAIN,
    ROTATION_THAT_MATTERS,
    SAME_START,
    UNUSUAL_CHANCE,
    Z_99,
)
from posefit.pnp.pipeline import fit_frame
from posefit.pnp.problem import PnpProblem
from posefit.record import Record
from posefit.runtime.arrays import Floats, Mask
from posefit.scene.constraints import Constraints, read_start
from posefit.scene.entries import LensEntry
from posefit.scene.estimate import Alternative
from posefit.scene.scene import Frame, Scene
from posefit.solver.options import Options
from posefit.tasks.rig.symmetry import Symmetries

_ROTATIONS, _MOST_RANDOM = 400, 16
_FULL_VIEW = 6  # points, from which a view's own pose is a sure start
FEWEST_OBSERVATIONS = 3
_ADVICE = {
    "not_converged": "The fit did not converge. Raise max_iterations.",
    "poor_fit": "The cameras do not agree on a pose. Check the matches, the rig's calibration and any frozen values.",
    "undetermined": "The observations do not determine the rig's pose. Add points, farther apart.",
    "ambiguous": "Another pose of the rig may fit as well. Add points, or freeze what is known.",
}


class KnownRigBuilder(ProblemBuilder):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.held = self.problem(self.mean_points())
        self.extrinsics = np.array([(each.pose or Pose()).seven for each in scene.cameras])
        self.extrinsics[:, :4] /= np.linalg.norm(self.extrinsics[:, :4], axis=1, keepdims=True)

    def state_at(self, rig_from_world: Floats) -> State:
        frames = rig_from_world.reshape(-1, 7).copy()
        lenses = np.array([each.lens for each in self.held.cameras])
        frames[:, :4] /= np.linalg.norm(frames[:, :4], axis=1, keepdims=True)
        return State(
            about_centres(frames, self.held.frames.centres), self.extrinsics, lenses, self.scene.points
        )

    def lengths_at(self, rig_from_world: Floats) -> Floats:
        return residual_lengths(self.views, self.held, self.state_at(rig_from_world))


def _pose(fit: Adjustment) -> Pose:
    return Pose(*fit.rig_from_world[0])


class FramePose:
    """One frame's photos, fitted and judged. `fits` are the minima that were found, the best first."""

    def __init__(self, scene: Scene, symmetries: Symmetries) -> None:
        self.builder, self._options = KnownRigBuilder(scene), scene.options
        self.is_rotated = [False] * len(scene.frames)
        self.kept = np.ones(len(self.builder.views.pixels), dtype=bool)
        diagonals = [diagonal_of_image(scene.cameras[photo.camera_idx].camera) for photo in scene.frames]
        radii = [math.sqrt(photo.pixels.var(axis=0).sum()) for photo in scene.frames]
        self._pixel = pixel_size(max(diagonals))
        self._most_noise = max(map(most_click_noise, diagonals, radii))
        starts = sorted(
            self._starts(), key=lambda start: np.log1p(np.minimum(self.builder.lengths_at(start), 1e6)).sum()
        )
        self.fits = self._minima(starts)
        if not self._is_clean():
            self._rotate_views(starts[0], symmetries)
            if self._options.outliers == "auto" and len(self.kept) >= _FULL_VIEW:
                self.kept = self._inliers(starts[0])
            self.fits = self._minima(starts)
        self._is_out_of_sight = not self.fits
        if self._is_out_of_sight:  # some points are, from any start; the rest show how poor the fit is
            self.kept = np.isfinite(self.builder.lengths_at(starts[0]))
            self.fits = self._minima(starts[:1]) if self.kept.any() else []

    def _is_clean(self) -> bool:
        """Whether the plain fit of all the observations is too close to hide a wrong one, or a rotated view."""
        if not self.fits or len(self.kept) < 2 * _FULL_VIEW:
            return False
        is_close = self.fits[0].sigma < COARSE * (self.builder.sigma or self._pixel)
        return is_close and bool(self._within_noise(self.fits[0]).all())

    def _minima(self, starts: list[Floats]) -> list[Adjustment]:
        builder, views = self.builder, self.builder.views.keeping(self.kept)
        fits = (
            adjust(views, builder.held, builder.state_at(start), self._options) for start in _distinct(starts)
        )
        return sorted((fit for fit in fits if fit.history), key=lambda fit: fit.cost)

    def _starts(self) -> list[Floats]:
        scene, rig_from_cam, found = self.builder.scene, inverted(self.builder.extrinsics), []
        for photo in scene.frames:
            if len(photo.pixels) >= FEWEST_OBSERVATIONS:
                camera, points = scene.cameras[photo.camera_idx].camera, scene.points[photo.point_idx]
                attempts = fit_frame(
                    PnpProblem(camera, Constraints(), Options(), points, photo.pixels, {})
                ).attempts
                minima = attempts["values"][np.isfinite(attempts["cost"]) & (attempts["source"] > 0), :7]
                found += list(compose(rig_from_cam[photo.camera_idx], minima))
        starts = list(found)
        if isinstance(given := read_start(scene.frames[0].start), Pose):
            starts.append(np.array(given.seven))
        if not found or self.builder.views.counts.max() < _FULL_VIEW:
            starts += list(self._from_random_rotations(rig_from_cam))
        return starts

    def _from_random_rotations(self, rig_from_cam: Floats) -> Floats:
        scene, views, centre = self.builder.scene, self.builder.views, self.builder.held.frames.centres[0]
        rig_from_cam = rig_from_cam[views.camera[views.view_idx]]
        in_cam = [scene.cameras[photo.camera_idx].camera.unproject(photo.pixels) for photo in scene.frames]
        rays = np.einsum("nij,nj->ni", rotation_matrices(rig_from_cam), np.nan_to_num(np.concatenate(in_cam)))
        across = np.eye(3) - rays[:, :, None] * rays[:, None]
        quaternions = np.random.default_rng(self._options.seed).normal(size=(_ROTATIONS, 4))
        quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
        rotated = (scene.points[views.point_idx] - centre) @ rotation_matrices(quaternions).mT
        offsets = rotated - rig_from_cam[:, 4:]
        translations = -np.einsum("nij,rnj->ri", across, offsets) @ np.linalg.pinv(across.sum(axis=0))
        offsets += translations[:, None]
        nearness = np.sum(offsets * rays, axis=2) / (np.linalg.norm(offsets, axis=2) + 1e-300)
        best = np.argsort(-nearness.sum(axis=1))[:_MOST_RANDOM]
        return about_centres(np.column_stack([quaternions, translations])[best], -centre)

    def _rotate_views(self, start: Floats, symmetries: Symmetries) -> None:
        """A view that misses the pose of the others, but meets it when rotated, was read from another end."""
        scene, photos = self.builder.scene, []
        for index, photo in enumerate(scene.frames):
            own = scene.cameras[photo.camera_idx]
            pose = (own.pose or Pose()) @ Pose(*start)
            readings = [symmetries.applied(photo, each) for each in range(len(symmetries.rows))]
            gaps = [
                own.camera.project(pose.apply(scene.points[each.point_idx])) - photo.pixels
                for each in readings
            ]
            misses = np.nan_to_num(np.median(np.linalg.norm(gaps, axis=2), axis=1), nan=math.inf)
            self.is_rotated[index] = len(photo.pixels) >= FEWEST_FOR_POSE and bool(
                PLAIN_MISTAKE_GAIN * misses.min() < misses[0]
            )
            photos.append(readings[int(misses.argmin())] if self.is_rotated[index] else photo)
        if any(self.is_rotated):
            self.builder = KnownRigBuilder(replace(scene, frames=tuple(photos)))

    def _inliers(self, start: Floats) -> Mask:
        builder = self.builder
        if not (in_sight := np.isfinite(builder.lengths_at(start))).any():
            return self.kept
        fit = robust_fit(
            builder.views.keeping(in_sight), builder.held, builder.state_at(start), self._options
        )
        kept = self._within_noise(fit) if fit.history else self.kept
        return kept if kept.sum() >= max(_FULL_VIEW - 1, len(kept) / 2) else self.kept

    def _within_noise(self, fit: Adjustment) -> Mask:
        lengths, stated = residual_lengths(self.builder.views, fit.problem, fit.state), self.builder.sigma
        noise = stated or min(
            max(Noise.from_median(lengths).sigma, FINEST_NOISE * self._pixel), self._most_noise
        )
        reach = student_quantile(
            math.sqrt(2 * math.log(len(lengths) / UNUSUAL_CHANCE)), max(len(lengths) - 3, 1)
        )
        return lengths <= (self._options.max_error or max(noise * reach, 0 if stated else self._pixel))

    @cached_property
    def second_solutions(self) -> list[Adjustment]:
        best, stated = self.fits[0], self.builder.sigma
        margin = (
            stated_margin(stated) if stated else estimated_margin(best.cost, *best.noise()[:2], self._pixel)
        )
        minima = [best]
        for fit in self.fits[1:]:
            is_new = all(
                _pose(fit).angle_to(_pose(other)) > math.degrees(ROTATION_THAT_MATTERS) for other in minima
            )
            minima += [fit] if is_new and fit.has_converged and fit.cost < best.cost + margin else []
        return minima[1:]

    def findings(self) -> list[Finding]:
        fit, stated, dof = self.fits[0], self.builder.sigma, self.fits[0].noise().dof
        basis, covariance = fit.now.tangents.bases[0], covariance_of(fit, Gauge(fit), 1.0)
        assert covariance.frames is not None
        variances = np.diag(basis.T @ covariance.frames[0] @ basis)
        distance = np.linalg.norm(fit.state.points[fit.views.point_idx] - _pose(fit).position, axis=1).mean()
        bound = Z_99 * stated if stated else noise_bound(fit.sigma, dof, self._pixel)
        interval = bound * math.sqrt(variances[:3].sum() + variances[3:].sum() / distance**2)
        with_priors = sigma_from_squares(2 * fit.cost, max(dof, 1))
        is_noisy = denies_stated_noise(with_priors, stated, dof) if stated else with_priors > self._most_noise
        applies: dict[Verdict, object] = {
            "not_converged": not fit.has_converged,
            "poor_fit": is_noisy or self._has_lost_a_camera or self._is_out_of_sight,
            "undetermined": covariance.unobservable_frames[0]
            or is_too_wide(interval, bool(self.second_solutions)),
            # Several poses can meet so few observations exactly.
            "ambiguous": self.second_solutions or dof < 1,
        }
        return [fault(verdict, _ADVICE[verdict]) for verdict in applies if applies[verdict]][:1]

    @property
    def _has_lost_a_camera(self) -> bool:
        """If one of two full views is rejected, there is no telling which was right."""
        before, after = self.builder.views.counts, self.fits[0].views.counts
        is_lost = (before >= _FULL_VIEW) & (after < LEAST_KEPT * before)
        return bool(is_lost.any() and np.count_nonzero(after[~is_lost]) < 2)


def _distinct(starts: Sequence[Floats]) -> list[Floats]:
    least, kept = math.cos(SAME_START / 2), list[Floats]()
    for start in starts:
        kept += [start] if all(abs(start[:4] @ other[:4]) < least for other in kept) else []
    return kept


class FoundPose(NamedTuple):
    """What is kept of a `FramePose`."""

    photos: tuple[Frame, ...]
    is_rotated: list[bool]
    kept: Mask
    pose: Pose
    findings: list[Finding]
    alternatives: list[Alternative]
    starts: list[Record]

    @classmethod
    def of(cls, frame: FramePose) -> "FoundPose":
        fits, alternatives = frame.fits, [Alternative(*_pose(fit).seven) for fit in frame.second_solutions]
        for alternative, fit in zip(alternatives, frame.second_solutions, strict=True):
            alternative.rms_px, alternative.lens = fit.history[-1].rms, LensEntry()
        starts = [start_entry("views", fit, fit is fits[0]) for fit in fits]
        photos, findings = frame.builder.scene.frames, frame.findings()
        return cls(photos, frame.is_rotated, frame.kept, _pose(fits[0]), findings, alternatives, starts)
