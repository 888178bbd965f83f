"""`fit_relative_pose`, and what it gives back."""

import math
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import InputError, positive_number
from posefit.geometry.camera import Camera
from posefit.geometry.pose import SEVEN, Pose
from posefit.geometry.rotation import product, quaternion_at
from posefit.geometry.vectors import frame_about, vector_at
from posefit.inference.findings import Finding, Verdict, WarningEntry, verdict_of, warning_entries
from posefit.runtime.arrays import Floats, Mask, as_rows
from posefit.runtime.precompile import warm_up
from posefit.scene import inputs
from posefit.scene.arguments import Sigma
from posefit.scene.constraints import NOMINAL_FOCAL_SIGMA
from posefit.solver.options import Options, SolverOptions
from posefit.two_view import rules
from posefit.two_view.assumptions import check_assumptions
from posefit.two_view.chance import has_consensus
from posefit.two_view.epipolar import FOCAL_A, TRANSLATION, median_parallax, pose_of, squared_errors
from posefit.two_view.matches import Matches, as_matches, independent
from posefit.two_view.minimum import Minimum, find_minimum
from posefit.two_view.parallax import PureRotation, explaining_rotation
from posefit.two_view.ransac import SAMPLE_SIZE, find_consensus
from posefit.two_view.refine import POSE_DOF
from posefit.two_view.second_solutions import find_minima


@dataclass(frozen=True, eq=False, repr=False)
class RelativePoseFit:
    """A relative pose with its verdict and uncertainty. Use the pose only if `verdict` is "good"."""

    pose: Pose  # b_from_a, with a unit baseline
    inliers: Mask
    findings: list[Finding]
    rms_px: float = math.nan  # of the inliers' distances from agreeing with the pose
    sigma_px: float = math.nan  # the noise of each coordinate, as stated or as the residuals show it
    parallax: float = math.nan  # the median angle between an inlier's two rays, in degrees
    covariance: Floats = field(default_factory=lambda: np.diag(np.full(7, math.inf)))  # of qw to tz
    alternatives: list[Pose] = field(default_factory=list)  # that suit the matches about as well

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @property
    def warnings(self) -> list[WarningEntry]:
        return warning_entries(self.findings)

    @property
    def undetermined(self) -> list[str]:
        return [name for name in SEVEN if any(name in finding.parameters for finding in self.findings)]

    @property
    def inlier_count(self) -> int:
        return int(np.count_nonzero(self.inliers))

    @property
    def std(self) -> dict[str, float]:
        """By name: infinite where the matches set no bound."""
        return dict(zip(SEVEN, np.sqrt(self.covariance.diagonal()).tolist(), strict=True))

    def __repr__(self) -> str:
        return f"RelativePoseFit(verdict={self.verdict!r}, rms_px={self.rms_px:.4g}, pose={self.pose})"


@documented
def fit_relative_pose(
    pixels_a: ArrayLike,
    pixels_b: ArrayLike,
    camera_a: Camera,
    camera_b: Camera,
    sigma: Sigma = None,
    **options: Unpack[SolverOptions],
) -> RelativePoseFit:
    """The pose between two photos, from matches of which many may be wrong.

    It gives a fit whose `pose` is b_from_a with a unit baseline, with `verdict`, `std`, `inliers` and `warnings`.

    Args:
        pixels_a, pixels_b: The matched pixels in each photo, (n, 2).
        camera_a, camera_b: Each photo's `Camera`, with a focal length.
    """
    settings, stated = Options().updated(options), None if sigma is None else positive_number("sigma", sigma)
    every = _read_matches(pixels_a, pixels_b, camera_a, camera_b)
    warm_up("two_view")
    matches = every.subset(independent(every))
    consensus = find_consensus(matches, settings.seed) if matches.size > SAMPLE_SIZE else None
    if consensus is None:
        finding = rules.no_consensus(matches.size, matches.size if matches.size <= SAMPLE_SIZE else 0)
        return RelativePoseFit(Pose(tx=1.0), np.zeros(every.size, dtype=bool), [finding])
    first = find_minimum(matches, consensus.model, consensus.squared_radius, settings)
    if not has_consensus(first):
        return _described(every, first, [rules.no_consensus(matches.size, int(first.inliers.sum()))], stated)
    fit = _judged(every, first, stated, settings)
    return fit if settings.uncertainty else replace(fit, covariance=np.full((7, 7), math.nan))


def _judged(every: Matches, first: Minimum, stated: float | None, options: Options) -> RelativePoseFit:
    if found := explaining_rotation(first):
        return _pure_rotation(every, first, *found, stated)
    best, *others = minima = find_minima(first, options)
    widening, rotation, direction = check_assumptions(best)
    findings = [
        *rules.of_the_fit(best, stated),
        *rules.of_the_geometry(minima, stated),
        *rules.of_the_lenses(rotation, direction),
    ]
    factor = best.noise.unless_stated(stated).for_intervals * best.covariance_factor[:POSE_DOF]
    factor = np.column_stack([factor, widening])
    covariance, alternatives = _covariance(best.model, factor), [pose_of(other.model) for other in others]
    return replace(
        _described(every, best, findings, stated), covariance=covariance, alternatives=alternatives
    )


def _pure_rotation(
    every: Matches, minimum: Minimum, rotation: PureRotation, is_lens_wrong: bool, stated: float | None
) -> RelativePoseFit:
    faults = [each for each in rules.of_the_fit(minimum, stated) if each.verdict != "not_converged"]
    model = np.array([*rotation.quaternion, *minimum.model[TRANSLATION:]])
    noise = minimum.noise.unless_stated(stated)
    covariance = _covariance(
        model, noise.for_intervals * np.pad(rotation.covariance_factor, ((0, 2), (0, 0)))
    )
    covariance[TRANSLATION:, TRANSLATION:] = np.diag(np.full(3, math.inf))
    fit = _described(every, minimum, [*faults, rules.no_parallax(is_lens_wrong)], stated)
    inliers = rotation.squared_errors(every.rays) < rotation.squared_radius
    return replace(fit, pose=pose_of(model), inliers=inliers, parallax=0.0, covariance=covariance)


def _described(
    every: Matches, best: Minimum, findings: list[Finding], stated: float | None
) -> RelativePoseFit:
    errors = squared_errors(every.rays, best.model)
    inliers = errors < best.squared_radius
    rms = math.sqrt(errors[inliers].mean()) if inliers.any() else math.nan
    parallax = median_parallax(best.matches.rays.take(best.used, axis=1), best.model)
    return RelativePoseFit(pose_of(best.model), inliers, findings, rms, stated or best.noise.sigma, parallax)


def _covariance(model: Floats, step_factor: Floats) -> Floats:
    """Of the quaternion and the translation, from the factor of a step's."""
    q = quaternion_at(model * math.copysign(1.0, model[0]))
    by_step = np.zeros((7, POSE_DOF))
    by_step[:TRANSLATION, :3] = np.transpose([product(half, q) for half in 0.5 * np.eye(4)[1:]])
    by_step[TRANSLATION:FOCAL_A, 3:] = np.transpose(frame_about(vector_at(model, TRANSLATION))[:2])
    factor = by_step @ step_factor
    return np.asarray(factor @ factor.T)


def _read_matches(pixels_a: ArrayLike, pixels_b: ArrayLike, camera_a: Camera, camera_b: Camera) -> Matches:
    for name, camera in ("camera_a", camera_a), ("camera_b", camera_b):
        inputs.check_camera(camera, name)
        if camera.focal == "unknown":
            raise InputError(
                name,
                "has no focal length, and two photos seldom fix one. Give f or focal_35mm, or reconstruct from "
                "more photos.",
            )
    in_a = inputs.finite_copy("pixels_a", as_rows("pixels_a", pixels_a, 2))
    in_b = inputs.finite_copy("pixels_b", as_rows("pixels_b", pixels_b, 2))
    if len(in_a) != len(in_b):
        raise InputError(
            "pixels_b",
            f"has {len(in_b)} pixels, and pixels_a has {len(in_a)}. Give a row in each for each match.",
        )
    if len(in_a) < SAMPLE_SIZE:
        raise InputError(
            "pixels_a",
            f"a relative pose needs {SAMPLE_SIZE} matches, and more to check it, not {len(in_a)}. Add matches.",
        )
    return as_matches((in_a, in_b), (camera_a, camera_b), {"known": 0.0, "nominal": NOMINAL_FOCAL_SIGMA})
