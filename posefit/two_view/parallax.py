"""Whether the camera moved at all: the matches against the best pure rotation."""

import math
from typing import NamedTuple

import numpy as np

from posefit.geometry.rotation import Quaternion, matrix_from_quaternion, quaternion_at, rotated
from posefit.geometry.vectors import (
    Vector,
    cross,
    dot,
    frame_about,
    plus,
    scaled,
    store_vector,
    times,
    unit,
    vector_at,
)
from posefit.inference.distributions import f_score, pair_quantile
from posefit.inference.noise import median
from posefit.inference.thresholds import (
    FEWEST_FOR_LENS,
    OUTLIER_CHANCE,
    PARALLAX_VARIANCE_RATIO,
    SIGNIFICANT_Z,
    WRONG_LENS,
)
from posefit.pnp.initial.rays import column
from posefit.runtime.arrays import Floats
from posefit.runtime.compiled import formula, kernel
from posefit.two_view.chance import is_beyond_chance
from posefit.two_view.epipolar import stretched
from posefit.two_view.matches import A, B
from posefit.two_view.minimum import Minimum, inverse_factor

_MOST_STEPS = 8
_MOST_FITTED = 128


class PureRotation(NamedTuple):
    quaternion: Quaternion
    lens_changes: (
        Floats  # (3, 2): for a and b, the log of a factor on a ray's z, as a polynomial in its squared sine
    )
    covariance_factor: Floats  # of the rotation, under unit noise
    squared_radius: float  # that the 2-D error of a match that it explains is within

    def log_factors(self, rays: Floats) -> Floats:
        return np.asarray((self.lens_changes[:, :, None] * _lens_basis(rays)).sum(axis=0))

    def squared_errors(self, rays: Floats) -> Floats:
        residuals, _ = _linearise_rotation(rays, self.quaternion, np.exp(self.log_factors(rays)))
        return np.asarray(np.einsum("ij,ij->i", residuals, residuals))


def _lens_basis(rays: Floats) -> Floats:
    """(3, 2, n)"""
    squared_sines = 1.0 - rays[[A + 2, B + 2]] ** 2
    return np.array([np.ones_like(squared_sines), squared_sines, squared_sines**2])


def explaining_rotation(minimum: Minimum) -> tuple[PureRotation, bool] | None:
    """The pure rotation that explains the matches, if one does, and whether that takes a change to the lenses.

    Through a slightly wrong lens, a rotation looks just like a short move before a plane.
    """
    matches = minimum.matches
    rotation = _fit_rotation(minimum, quaternion_at(minimum.model), matches.focal_priors, terms=1)
    if not _has_parallax(minimum, rotation):
        return rotation, False
    if len(minimum.used) < FEWEST_FOR_LENS:
        return None
    priors = WRONG_LENS * (np.ones((1, 2)) if matches.is_one_camera else np.eye(2))
    rotation = _fit_rotation(minimum, rotation.quaternion, priors, terms=3)
    is_plausible = abs(rotation.log_factors(matches.rays[:, minimum.used])).max() < WRONG_LENS
    return (rotation, True) if is_plausible and not _has_parallax(minimum, rotation) else None


def _fit_rotation(minimum: Minimum, quaternion: Quaternion, priors: Floats, terms: int) -> PureRotation:
    """By Gauss-Newton, on the inliers that it explains or else on their better half.

    `priors` are as `Matches.focal_priors`, for each of the first `terms` of the lenses' change.
    """
    rays = minimum.matches.rays.take(minimum.used[:: 1 + len(minimum.used) // _MOST_FITTED], axis=1)
    noise, basis, changed = minimum.cautious_noise, _lens_basis(rays)[:terms], (priors > 0).astype(float)
    squared_radius = noise.sigma**2 * pair_quantile(OUTLIER_CHANCE, max(noise.dof, 8.0))
    stiffness = np.tile(noise.sigma / priors.max(axis=1, initial=0.0), terms)
    prior_rows = np.hstack([np.zeros((len(stiffness), 3)), np.diag(stiffness)])
    values = np.zeros((terms, len(priors)))
    for _ in range(_MOST_STEPS):
        factors = np.exp(np.einsum("tc,tcn->cn", values @ changed, basis))
        residuals, jacobians = _linearise_rotation(rays, quaternion, factors)
        errors = np.einsum("ij,ij->i", residuals, residuals)
        kept = errors <= max(squared_radius, 4 * median(errors))
        by_lens = (jacobians[:, :, None, 3:] * basis.transpose(2, 0, 1)[:, None]) @ changed.T
        jacobian = np.concatenate([jacobians[..., :3], by_lens.reshape(len(errors), 2, -1)], axis=2)[kept]
        columns = np.vstack([jacobian.reshape(-1, prior_rows.shape[1]), prior_rows]).T
        factor = inverse_factor(columns)
        gradient = factor.T @ (
            columns @ np.concatenate([residuals[kept].ravel(), stiffness * values.ravel()])
        )
        step = -factor @ gradient
        step /= max(1.0, 2 * abs(step).max())
        quaternion, values = rotated(quaternion, vector_at(step, 0)), values + step[3:].reshape(values.shape)
        unexplained = max(errors[kept].sum() - squared_radius * len(errors), 0.0)
        if gradient @ gradient < noise.sigma**2 + 0.6 * unexplained:  # converged, or bound to fail
            break
    lens_changes = np.vstack([values @ changed, np.zeros((3 - terms, 2))])
    return PureRotation(quaternion, lens_changes, factor[:3], squared_radius)


def _has_parallax(minimum: Minimum, rotation: PureRotation) -> bool:
    """Whether the matches that stand out from the rotation show a translation, or else all together do."""
    errors = rotation.squared_errors(minimum.matches.rays)
    inliers = minimum.inliers
    noise = minimum.cautious_noise
    stands_out = errors > rotation.squared_radius
    # One that is a little off, in any direction, is near its epipolar line more often than a random one.
    sines = np.sqrt(np.minimum(minimum.squared_radius / errors[stands_out], 1.0))
    chance = float(np.maximum(np.arcsin(sines) / math.pi, minimum.chance).sum()) / max(len(sines), 1)
    agreeing = int(np.count_nonzero(stands_out & inliers))
    if is_beyond_chance(agreeing, len(sines), chance, 2):
        return True
    # Among outliers, all that stand out may agree by chance. Otherwise only the two that place the epipole may.
    rest = np.sort(errors[inliers])[
        : np.count_nonzero(inliers) - (min(agreeing, 2) if inliers.all() else agreeing)
    ]
    if not len(rest):
        return False
    along_over_across = float(rest.mean()) / noise.sigma**2 - 1  # variances, about the epipolar lines
    return f_score(along_over_across / PARALLAX_VARIANCE_RATIO, len(rest), noise.dof) > SIGNIFICANT_Z


@kernel
def _linearise_rotation(rays: Floats, quaternion: Quaternion, factors: Floats) -> tuple[Floats, Floats]:
    """R a − b in pixels, (n, 2), and its Jacobian by the rotation and the logs of `factors` on z, (n, 2, 5)."""
    residuals, jacobians = np.empty((rays.shape[1], 2)), np.empty((rays.shape[1], 2, 5))
    rotation = matrix_from_quaternion(quaternion)
    for i in range(len(residuals)):
        own_a, a_u, a_v = _unit_ray(rays, A, i, factors[0, i])
        b, b_u, b_v = _unit_ray(rays, B, i, factors[1, i])
        a = times(rotation, own_a)
        moves = times(rotation, a_u), times(rotation, a_v), b_u, b_v
        a_by_focal = scaled(own_a[2], plus(times(rotation, (0.0, 0.0, 1.0)), -own_a[2], a))
        b_by_focal = scaled(b[2], plus((0.0, 0.0, 1.0), -b[2], b))
        for k, direction in enumerate(_whitened_tangents(unit(plus(a, 1.0, b)), moves)):
            residuals[i, k] = dot(direction, plus(a, -1.0, b))
            store_vector(jacobians[i, k], 0, cross(a, direction))
            jacobians[i, k, 3], jacobians[i, k, 4] = dot(direction, a_by_focal), -dot(direction, b_by_focal)
    return residuals, jacobians


@formula
def _unit_ray(rays: Floats, first: int, i: int, focal: float) -> tuple[Vector, Vector, Vector]:
    """With its derivatives by the pixel, after the change of focal length."""
    ray = stretched(column(rays, first, i), focal)
    factor = 1.0 / math.sqrt(dot(ray, ray))
    by_u, by_v = stretched(column(rays, first + 3, i), focal), stretched(column(rays, first + 6, i), focal)
    return scaled(factor, ray), scaled(factor, by_u), scaled(factor, by_v)


@formula
def _whitened_tangents(ray: Vector, moves: tuple[Vector, Vector, Vector, Vector]) -> tuple[Vector, Vector]:
    """Two directions across the ray, along which the sum of `moves` by unit noise has unit covariance."""
    first, second, _ = frame_about(ray)
    xx = xy = yy = 0.0
    for move in moves:
        x, y = dot(first, move), dot(second, move)
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
    rest = plus(second, -xy / xx, first)
    return scaled(1.0 / math.sqrt(xx), first), scaled(1.0 / math.sqrt(yy - xy * xy / xx), rest)
