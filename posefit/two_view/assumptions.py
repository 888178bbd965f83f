"""Score tests of the cameras, and a jackknife over regions of the first photo. See `inference/assumptions.py`.

Both work on columns that are whitened by the formal covariance, so that the fit's own are orthonormal.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from posefit.geometry.vectors import plus, scaled, times, transposed
from posefit.inference.assumptions import (
    errors_are_shared,
    jackknife_excess,
    level_of_doubt,
    log_chance,
    region_of,
    rough_chance,
)
from posefit.inference.thresholds import (
    DECISIVE_ODDS,
    EXPLAINED,
    FEWEST_FOR_REGIONS,
    FEWEST_GROUPS,
    INTRINSICS_SIGMAS,
    REGIONS,
    SIGNIFICANT_CHANCE,
    Z_99,
)
from posefit.pnp.initial.rays import column
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.compiled import kernel
from posefit.two_view.epipolar import fundamental_of, sampson_terms
from posefit.two_view.matches import A, B
from posefit.two_view.minimum import Minimum, inverse_factor
from posefit.two_view.refine import POSE_DOF

_PRIORS = np.array(
    [INTRINSICS_SIGMAS[name] for name in ("focal", "k1", "principal_point", "principal_point")]
)
_FOCAL, _DISTORTION, _PRINCIPAL_POINT, _ALL = slice(0, 1), slice(1, 2), slice(2, 4), slice(0, 4)
_SIGNIFICANT = math.log(SIGNIFICANT_CHANCE)


class Checked(NamedTuple):
    widening: Floats  # (POSE_DOF, k): a factor of what the covariance of a step gains
    rotation: float  # by which freeing a denied suspect would turn the pose; or 0
    direction: float  # likewise, of the translation


class _Jackknife(NamedTuple):
    ratio: float  # of its variance to the formal one; 1 unless that is larger by more than chance
    dof: float
    steps: Floats  # (groups, columns), whitened, for unit noise


class _Freed(NamedTuple):
    """The fit with some suspects free, by one step."""

    which: slice
    columns: Floats  # (k, m): what the suspects add to the fit's own, whitened likewise
    scores: Floats  # (k,): the step along each
    followers: Floats  # (POSE_DOF, k): the change in the pose along each

    @property
    def shift(self) -> Floats:
        return self.followers @ self.scores

    def widening(self, variance: float) -> Floats:
        return np.column_stack([self.shift, math.sqrt(variance) * self.followers])

    def sure_angles(self, variance: float) -> list[float]:
        """The shift in the rotation and in the direction; 0 for one that is within its own 99% interval."""
        parts = slice(0, 3), slice(3, POSE_DOF)
        sizes = ((np.linalg.norm(self.shift[part]), np.linalg.norm(self.followers[part])) for part in parts)
        return [float(size * (size > Z_99 * math.sqrt(variance) * std)) for size, std in sizes]


class _Tests:
    def __init__(self, best: Minimum) -> None:
        self.best, self.regions, self.suspects = best, _regions(best), _lens_columns(best)
        self.own, self.residuals = best.formal_factor.T @ best.columns[:-1], best.columns[-1]
        self.variance, self.dof = max(best.noise.sigma, best.sigma) ** 2, best.noise.dof
        self.shared = _jackknife(self.own, self.residuals / math.sqrt(self.variance), self.regions, self.dof)

    def free(self, which: slice, cameras: Mask | slice = slice(None)) -> _Freed:
        """Priors keep what two photos cannot show, such as the focal length in a translation, from straying."""
        suspects = self.suspects[which, cameras]
        weights = np.repeat(self.best.sigma / _PRIORS[which], suspects.shape[1])
        absorbed = (suspects := suspects.reshape(len(weights), -1)) @ self.own.T
        rest = suspects - absorbed @ self.own
        factor = inverse_factor(np.hstack([rest, np.diag(weights)]))
        columns, followers = factor.T @ rest, -self.best.formal_factor[:POSE_DOF] @ absorbed.T @ factor
        return _Freed(which, columns, columns @ self.residuals, followers)

    def decrease(self, freed: _Freed) -> float:
        """A wrong lens shows in many matches. The one that gains most is left out, since it may agree by chance."""
        explained = freed.scores @ freed.columns
        gains = explained * (2 * self.residuals - explained)
        return float(gains.sum() - gains.max())

    def denied(self) -> tuple[list[_Freed], float]:
        """The suspects that explain the residuals about as well as any, the likeliest first; and the noise's variance.

        They must stand out from the errors that regions still share once all are free.
        """
        whole = self.free(_ALL)
        decrease, dof = self.decrease(whole), self.dof - len(whole.scores)
        variance = (self.variance * self.dof - decrease) / max(dof, 0.5)
        if not log_chance(decrease, 1, variance, dof) < _SIGNIFICANT:  # or else none can be
            return [], variance
        left = (self.residuals - whole.scores @ whole.columns) / math.sqrt(variance)
        ratio, dof, _ = _jackknife(np.vstack([self.own, whole.columns]), left, self.regions, dof)
        every = [*map(self.free, (_FOCAL, _DISTORTION, _PRINCIPAL_POINT)), whole]
        chances = [log_chance(self.decrease(each), len(each.scores), ratio * variance, dof) for each in every]
        limit = min(min(chances) + math.log(DECISIVE_ODDS), _SIGNIFICANT - math.log(len(every)))
        plausible = [every[k] for k in np.argsort(chances) if chances[k] < limit]
        return [each for each in plausible if each is not whole] or plausible, ratio * variance

    def may_blame(self, denied: _Freed) -> bool:
        """The principal point explains some of any smooth error."""
        is_usual = denied.which in (_FOCAL, _DISTORTION)
        return is_usual or self.decrease(denied) > EXPLAINED * self.variance * self.dof

    def doubted(self) -> Iterator[_Freed]:
        """The stated focal lengths and the principal points, where an error too slight to be denied would matter."""
        cameras, noise, dof = self.suspects.shape[1], self.shared.ratio * self.variance, self.shared.dof
        is_stated = (self.best.matches.focal_priors.sum(axis=0) == 0)[:cameras]
        for which, of_cameras in (_FOCAL, is_stated), (_PRINCIPAL_POINT, np.ones(cameras, bool)):
            if not of_cameras.any():
                continue
            freed, columns = self.free(which, of_cameras), self.suspects[which, of_cameras]
            absorbed = float(np.square(columns @ self.own.T).sum())
            left = max(float(np.vdot(columns, columns)) - absorbed, 0.0)
            chance = rough_chance(float(freed.scores @ freed.scores), len(freed.scores), noise, dof)
            if chance < level_of_doubt(absorbed / noise, left / noise, 2):
                yield freed


def check_assumptions(best: Minimum) -> Checked:
    tests, factors = _Tests(best), [np.zeros((POSE_DOF, 0))]
    if tests.shared.ratio > 1:
        excess = jackknife_excess(tests.shared.steps, tests.shared.ratio)
        factors.append(math.sqrt(tests.variance) * best.formal_factor[:POSE_DOF] @ excess)
    denied, variance = tests.denied()
    factors += [each.widening(variance) for each in denied]
    covered = [each.which for each in denied]
    factors += [each.widening(tests.variance) for each in tests.doubted() if each.which not in covered]
    blamed = next(filter(tests.may_blame, denied), None)
    return Checked(np.hstack(factors), *(blamed.sure_angles(variance) if blamed else (0.0, 0.0)))


def _lens_columns(best: Minimum) -> Floats:
    """(suspects, cameras, m), with nothing in the priors' rows."""
    columns = np.zeros((len(_PRIORS), 2, best.columns.shape[1]))
    _fill_lens_columns(best.matches.rays.take(best.used, axis=1), best.weights, best.model, columns)
    return columns.sum(axis=1, keepdims=True) if best.matches.is_one_camera else columns


@kernel
def _fill_lens_columns(rays: Floats, weights: Floats, model: Floats, columns: Floats) -> None:
    """The focal length and a radial distortion both scale a ray's z. The principal point adds z to x or y.

    The rays are first moved to meet: columns made from the observed ones would share the residuals' noise.
    """
    fundamental = fundamental_of(model)
    for i in range(len(weights)):
        constraint, squares, a_move, b_move = sampson_terms(rays, i, fundamental)
        a = plus(column(rays, A, i), -constraint / squares, a_move)
        b = plus(column(rays, B, i), -constraint / squares, b_move)
        sides = (a, times(transposed(fundamental), b)), (b, times(fundamental, a))
        for camera, (ray, line) in enumerate(sides):
            by_ray = scaled(weights[i] / math.sqrt(squares), line)
            columns[0, camera, i] = by_ray[2] * ray[2]
            columns[1, camera, i] = by_ray[2] * ray[2] * (1.0 - ray[2] * ray[2])
            columns[2, camera, i], columns[3, camera, i] = by_ray[0] * ray[2], by_ray[1] * ray[2]


def _regions(best: Minimum) -> Floats:
    """(groups, m): 1 where a column of `best.columns` is in the group."""
    if len(best.used) < FEWEST_FOR_REGIONS:
        return np.zeros((0, best.columns.shape[1]))
    across = best.matches.rays[A : A + 2].take(best.used, axis=1)
    across = across - across.mean(axis=1, keepdims=True)
    (xx, xy), (_, yy) = (across @ across.T / len(best.used)).tolist()
    regions = np.zeros((REGIONS, best.columns.shape[1]))
    regions[region_of(across[0], across[1], xx, xy, yy), np.arange(len(best.used))] = 1.0
    return regions[regions.any(axis=1)]


def _jackknife(columns: Floats, residuals: Floats, regions: Floats, dof: float) -> _Jackknife:
    """For unit noise, which has `dof`.

    A group with the gradient b and the leverage H leaves the step (I − H)⁻¹ b. Its size bᵀ (I − H)⁻¹ b has the mean
    trace H.
    """
    count, size = len(regions), len(columns)
    if count < FEWEST_GROUPS:
        return _Jackknife(1.0, dof, np.zeros((0, size)))
    gradients, leverages = regions @ (columns * residuals).T, (regions[:, None] * columns) @ columns.T
    rests = (1 + 1e-9) * np.eye(size) - leverages
    steps = np.asarray(np.linalg.solve(rests, gradients[..., None])[..., 0], float)
    total = float(np.einsum("gii->", leverages))
    ratio = float(np.vdot(steps, gradients)) / total
    own_dof = total**2 / float(np.vdot(leverages, leverages)) * (count - 1) / count
    return (
        _Jackknife(ratio, own_dof, steps)
        if errors_are_shared(ratio, own_dof)
        else _Jackknife(1.0, dof, steps)
    )
