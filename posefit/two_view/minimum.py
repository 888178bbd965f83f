"""A model refined on its inliers, which are chosen anew from the noise that the fit shows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posefit.inference.criteria import noise_bound
from posefit.inference.noise import Noise
from posefit.inference.thresholds import FINEST_NOISE, HIGH_LEVERAGE, LOSS_SCALES, OUTLIER_CHANCE, Z_99
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.solver import dense
from posefit.solver.iteration import Rules, first_damping, iteration_limit
from posefit.solver.losses import LOSSES, loss_and_weight
from posefit.solver.options import Options
from posefit.two_view.epipolar import squared_errors
from posefit.two_view.matches import A, B, Matches
from posefit.two_view.refine import POSE_DOF, linearised, refine

_MOST_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Minimum:
    matches: Matches
    model: Floats
    used: Ints
    weights: Floats  # of those
    sigma: float  # by which the focal lengths' priors were weighed
    squared_radius: float  # that an inlier's error is within
    stop: int
    steps: int

    @cached_property
    def errors(self) -> Floats:
        """Squared, of all the matches."""
        return squared_errors(self.matches.rays, self.model)

    @cached_property
    def columns(self) -> Floats:
        """[J | −r]ᵀ"""
        rays = self.matches.rays.take(self.used, axis=1)
        return linearised(rays, self.weights, self.matches.focal_priors, self.sigma, self.model)

    @cached_property
    def noise(self) -> Noise:
        residuals = self.columns[-1, : len(self.used)]
        return Noise.from_squares(float(residuals @ residuals), len(self.used) - POSE_DOF)

    @property
    def cautious_noise(self) -> Noise:
        """A few matches can be picked to agree far better than their noise, so a pixel's noise counts as two more."""
        return Noise(self.matches.pixel, 2.0).pooled_with(self.noise)

    @cached_property
    def formal_factor(self) -> Floats:
        return inverse_factor(self.columns[:-1])

    @cached_property
    def covariance_factor(self) -> Floats:
        """L, with LLᵀ the covariance of a step under unit noise.

        J depends on the noisy pixels, so JᵀJ holds a share N that is noise passing for parallax. The covariance
        is the sandwich H⁻¹ JᵀJ H⁻¹, with H = JᵀJ − N.
        """
        rays, changes = self.matches.rays.take(self.used, axis=1), []
        for ray, derivative in (A, A + 3), (A, A + 6), (B, B + 3), (B, B + 6):
            moved = rays.copy()
            moved[ray : ray + 3] += self.sigma * rays[derivative : derivative + 3]
            columns = linearised(moved, self.weights, self.matches.focal_priors, self.sigma, self.model)
            changes.append(self.formal_factor.T @ (columns - self.columns)[:-1])
        shares, directions = np.linalg.eigh(sum(change @ change.T for change in changes))
        return np.asarray(self.formal_factor @ directions / (1.0 - shares).clip(1e-6))

    @property
    def leverages(self) -> Floats:
        whitened = self.formal_factor.T @ self.columns[:-1, : len(self.used)]
        return np.asarray((whitened * whitened).sum(axis=0))

    @property
    def inliers(self) -> Mask:
        return self.errors < self.squared_radius

    @property
    def chance(self) -> float:
        """That a random match is an inlier."""
        return min(self.matches.unit_chance * math.sqrt(self.squared_radius), 1.0)


def inverse_factor(columns: Floats) -> Floats:
    """L with LLᵀ = (JᵀJ)⁻¹, from Jᵀ. A direction that is unobservable gets a vast variance."""
    values, vectors = np.linalg.eigh(columns @ columns.T)
    return np.asarray(vectors / np.sqrt(values.clip(1e-15 * values[-1] + 1e-300)))


def find_minimum(matches: Matches, model: Floats, squared_radius: float, options: Options) -> Minimum:
    """`squared_radius` picks the first inliers."""
    finest = FINEST_NOISE * matches.pixel
    rules = Rules(iteration_limit(options), first_damping(options), 1e-8, 1e-16 * finest**2 * matches.size)
    errors, sigma = squared_errors(matches.rays, model), max(math.sqrt(squared_radius) / 2.5, finest)
    squared_radius = _stated_radius(options) ** 2 or max(squared_radius, finest**2)
    is_trusted, leverages, minimum = np.ones(matches.size, dtype=bool), np.zeros(matches.size), None
    for _ in range(_MOST_ROUNDS):
        used = np.flatnonzero((errors < squared_radius) & is_trusted)
        if len(used) < POSE_DOF:
            used = np.sort(np.argsort(errors)[:POSE_DOF])
        weights = _weights(errors[used], sigma, options)
        if minimum and np.array_equal(used, minimum.used) and abs(weights - minimum.weights).max() < 0.01:
            break
        rays, kind = matches.rays.take(used, axis=1), dense.step_kind(options)
        model, stop, steps = refine(rays, weights, matches.focal_priors, sigma, model, rules, kind)
        minimum = Minimum(matches, model, used, weights, sigma, squared_radius, stop, steps)
        errors, sigma = minimum.errors, max(finest, minimum.noise.sigma)
        squared_radius = (_stated_radius(options) or _inlier_radius(minimum)) ** 2
        leverages[used] = np.maximum(leverages[used], minimum.leverages)
        is_trusted[:] = True
        is_trusted[_may_agree_by_chance(minimum, leverages)] = False
    assert minimum is not None
    return replace(minimum, squared_radius=squared_radius)


def _stated_radius(options: Options) -> float:
    return math.inf if options.outliers == "keep" else options.max_error or 0.0


def _weights(errors: Floats, sigma: float, options: Options) -> Floats:
    if options.loss == "squared":
        return np.ones(len(errors))
    loss, scale = LOSSES[options.loss], options.max_error or LOSS_SCALES[options.loss] * sigma
    return np.array([loss_and_weight(loss, scale, error)[1] for error in errors.tolist()])


def _inlier_radius(minimum: Minimum) -> float:
    """Where the normal density of the inliers' errors falls to the even density of the outliers'."""
    matches, count = minimum.matches, int(np.count_nonzero(minimum.inliers))
    noise = minimum.cautious_noise
    sigma = noise_bound(noise.sigma, noise.dof, matches.pixel) / Z_99
    outliers = (matches.size - count + OUTLIER_CHANCE) * matches.unit_chance
    odds = count * math.sqrt(2 / math.pi) / (sigma * outliers)
    return sigma * max(math.sqrt(2 * math.log(max(odds, 1.0))), Z_99)


def _may_agree_by_chance(minimum: Minimum, leverages: Floats) -> Ints:
    """A wrong match that happens to lie on its epipolar line has a vast parallax, and so bends the fit to itself.

    These are the inliers of highest leverage, up to the count that chance could supply, and two that can place the
    epipole. `leverages` has each match's highest so far.
    """
    inliers = minimum.inliers
    expected = 0.5 * minimum.chance * np.count_nonzero(~inliers)  # half would be behind a camera
    high = np.flatnonzero(inliers & (leverages > HIGH_LEVERAGE * POSE_DOF / len(minimum.used)))
    return high[np.argsort(-leverages[high])[: 2 + int(expected + 3 * math.sqrt(expected))]]
