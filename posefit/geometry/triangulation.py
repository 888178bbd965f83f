"""Points from their pixels in posed views: the point nearest to its rays, then Gauss-Newton in the pixels.

A point's *track* is its observations. One whose weight is 0 is not used. Noise can make a distant point's rays
diverge. It then has no position, and its residuals are those of a point at infinity.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from posefit.geometry.lenses.models import LENS_SIZE, complexity_of, terms_of
from posefit.geometry.lenses.projection import project_point, unproject_pixel
from posefit.geometry.vectors import (
    ZERO,
    Matrix,
    Vector,
    dot,
    inverse_with_ridge,
    matrix_at,
    plus,
    plus_identity,
    plus_outer,
    scaled,
    store_vector,
    times,
    trace,
    transposed,
    unit,
    vector_at,
)
from posefit.inference.distributions import variance_ratio_quantile
from posefit.inference.noise import Noise, median
from posefit.inference.thresholds import AMPLE_DOF, BLAME_Z, FINEST_NOISE
from posefit.runtime.arrays import Floats, Ints, Mask, Struct, blank
from posefit.runtime.compiled import formula, kernel, routine, sweep
from posefit.runtime.threads import over_chunks

VIEW = np.dtype([("world_from_cam", "f8", (3, 4)), ("lens", "f8", (LENS_SIZE,))], align=True)
OBSERVATION = np.dtype(
    [("view_idx", "i8"), ("pixel", "f8", (2,)), ("weight", "f8"), ("ray", "f8", (3,))], align=True
)
POINT = np.dtype(
    [
        ("position", "f8", (3,)),  # NaN with fewer than two observations, or if their rays do not meet ahead
        ("covariance", "f8", (3, 3)),  # for a noise of 1
        ("distance", "f8"),  # to the nearest camera
        ("relative_std", "f8"),  # over that distance, for a noise of 1
        ("count", "i8"),  # of the observations used
        ("squares", "f8"),  # of their residuals
        ("sigma", "f8"),  # the noise for which those are the median
        ("least_sigma", "f8"),  # the least noise that could leave them
        ("is_converged", "?"),
    ],
    align=True,
)
_FROM_RAYS, _FROM_POSITION, _WITHOUT_WORST = range(3)
_NOWHERE = (math.nan, math.nan, math.nan)
_NO_MATRIX = (_NOWHERE, _NOWHERE, _NOWHERE)
_MOST_STEPS, _POINTS_PER_THREAD = 40, 2048
_RAY_TOLERANCE = 1e-3  # in focal lengths; Newton's last step squares it
_TOLERANCE = 1e-4  # of the squares. A step that gains less is a hundredth of a sigma, and is taken untried
_LONG_TRACK = 32  # past this, leaving out each observation in turn costs too much


class Tracks:
    """Fits each point p to `observations[first[p] : first[p + 1]]`. From `initial`, it takes just one step."""

    def __init__(self, views: Any, observations: Any, first: Ints, initial: Floats | None = None) -> None:
        self.views, self.observations, self.first = views, observations, first
        self.points = blank(POINT, len(first) - 1)
        if initial is not None:
            self.points["position"] = initial
        self._fit(np.arange(len(self.points)), _FROM_RAYS if initial is None else _FROM_POSITION)

    def _fit(self, which: Ints, how: int) -> None:
        arrays = self.views, self.observations, self.first, self.points
        over_chunks(
            lambda low, high: _fit_points(*arrays, which[low:high], how), len(which), _POINTS_PER_THREAD
        )

    def noise(self) -> Noise:
        """From the median point, so that nearly half may be wrong."""
        is_fitted = self.points["distance"] < math.inf
        sigmas = self.points["sigma"][is_fitted]
        dof = 2 * int(self.points["count"].dot(is_fitted)) - 3 * len(sigmas)
        return Noise(median(sigmas), dof) if dof else Noise(1.0, 1)

    def misses(self, noise: float) -> Mask:
        """Which points' rays miss each other by more than this noise explains."""
        return np.asarray(~(self.points["least_sigma"] <= noise))

    def reject_outliers(self, most_noise: Callable[[], float]) -> None:
        """Each point that misses loses its worst observation, for as long as it has three."""
        while len(which := (self.misses(most_noise()) & (self.points["count"] > 2)).nonzero()[0]):
            self._fit(which, _WITHOUT_WORST)


def most_noise_of(noise: Noise) -> float:
    """An upper confidence bound; no less than a pixel where there are few residuals."""
    least = FINEST_NOISE if noise.dof >= AMPLE_DOF else 1.0
    return max(noise.sigma * (1 + BLAME_Z / math.sqrt(noise.dof)), least)


@kernel
def _fit_points(views: Any, observations: Any, first: Ints, points: Any, which: Ints, how: int) -> None:
    for index in which:
        track, point = observations[first[index] : first[index + 1]], points[index]
        if how == _FROM_RAYS:
            _cast_rays(views, track)
        elif how == _WITHOUT_WORST:
            track[_worst(views, track, point)].weight = 0.0
        _fit_point(views, track, point, how != _FROM_POSITION)


@formula
def _cast_rays(views: Any, track: Any) -> None:
    for seen in track:
        view, u, v, ray = views[seen.view_idx], seen.pixel[0], seen.pixel[1], _NOWHERE
        if not (math.isnan(u) or math.isnan(v)):
            ray = unproject_pixel(terms_of(view.lens), u, v, complexity_of(view.lens), _RAY_TOLERANCE)
        store_vector(seen.ray, 0, times(matrix_at(view.world_from_cam), ray))
        seen.weight = 0.0 if math.isnan(ray[2]) else seen.weight


@formula
def _camera_position(views: Any, seen: Struct, origin: Vector) -> Vector:
    return plus(vector_at(views[seen.view_idx].world_from_cam[:, 3], 0), -1.0, origin)


@sweep
def _fit_point(views: Any, track: Any, point: Struct, from_rays: bool) -> Vector:
    """Fills `point`. Returns where the fit ended, even if a camera cannot see that."""
    point.count, point.is_converged = 0, False
    for seen in track:
        point.count += seen.weight > 0.0
    if point.count < 2:
        _store(point, _NOWHERE, math.nan, _NO_MATRIX, math.nan)
        return _NOWHERE
    origin = _camera_position(views, track[0], ZERO)  # so that map coordinates lose nothing
    given = plus(vector_at(point.position, 0), -1.0, origin)
    x = _nearest_to_rays(views, track, origin) if from_rays else given
    x, squares, covariance, nearest, point.is_converged = _descend(views, track, origin, x, 1.0, from_rays)
    if squares < math.inf:
        _store(point, plus(x, 1.0, origin), squares, covariance, nearest)
    else:
        squares = _descend(views, track, origin, _mean_ray(track), 0.0, True)[1] if from_rays else math.inf
        _store(point, _NOWHERE, squares if squares < math.inf else math.nan, _NO_MATRIX, math.nan)
    return plus(x, 1.0, origin)


@routine
def _descend(
    views: Any, track: Any, origin: Vector, x: Vector, parallax: float, to_the_end: bool
) -> tuple[Vector, float, Matrix, float, bool]:
    """x, its squares, covariance and distance, and whether it converged. With a `parallax` of 0, x is a direction."""
    squares, nearest, step, covariance = math.inf, math.nan, ZERO, _NO_MATRIX
    for _ in range(_MOST_STEPS + 1):
        trial_squares, hessian, gradient, distance = _linearise(
            views, track, origin, plus(x, 1.0, step), parallax
        )
        if trial_squares < squares:
            x, squares, nearest = plus(x, 1.0, step), trial_squares, distance
            # A direction's length is held.
            covariance = inverse_with_ridge(
                plus_outer(hessian, scaled((1.0 - parallax) * trace(hessian), x), x)
            )
            step = times(covariance, gradient)
            decrease = dot(step, gradient)
            if not to_the_end or decrease <= _TOLERANCE * squares + 1e-16:
                return plus(x, 1.0, step), max(squares - decrease, 0.0), covariance, nearest, True
        elif squares == math.inf:
            break
        else:
            step = scaled(0.5, step)
    return x, squares, covariance, nearest, False


@formula
def _mean_ray(track: Any) -> Vector:
    total = ZERO
    for seen in track:
        if seen.weight > 0.0:
            total = plus(total, 1.0, vector_at(seen.ray, 0))
    return unit(total)


@formula
def _store(point: Struct, position: Vector, squares: float, covariance: Matrix, distance: float) -> None:
    dof = 2.0 * point.count - (3.0 if distance < math.inf or point.count < 2 else 2.0)
    point.squares, point.distance = squares, distance
    point.relative_std = math.sqrt(abs(trace(covariance))) / distance
    point.sigma = math.sqrt(squares / (dof * variance_ratio_quantile(0.0, dof)))
    point.least_sigma = math.sqrt(squares / (dof * variance_ratio_quantile(BLAME_Z, dof))) if dof > 0 else 0.0
    store_vector(point.position, 0, position)
    for k in range(3):
        store_vector(point.covariance[k], 0, covariance[k])


@formula
def _nearest_to_rays(views: Any, track: Any, origin: Vector) -> Vector:
    """Solves Σ (I − r rᵀ)(x − camera) = 0."""
    matrix, rhs = (ZERO, ZERO, ZERO), ZERO
    for seen in track:
        if seen.weight > 0.0:
            ray, camera = vector_at(seen.ray, 0), _camera_position(views, seen, origin)
            matrix = plus_outer(plus_identity(matrix, 1.0), scaled(-1.0, ray), ray)
            rhs = plus(plus(rhs, 1.0, camera), -dot(ray, camera), ray)
    return times(inverse_with_ridge(matrix), rhs)


@formula
def _linearise(
    views: Any, track: Any, origin: Vector, x: Vector, parallax: float
) -> tuple[float, Matrix, Vector, float]:
    """rᵀr, infinite if a camera cannot see x; JᵀJ; Jᵀr; and the distance to the nearest camera."""
    squares, hessian, gradient, nearest = 0.0, (ZERO, ZERO, ZERO), ZERO, math.inf
    for seen in track:
        if seen.weight > 0.0:
            lens, rotation = views[seen.view_idx].lens, matrix_at(views[seen.view_idx].world_from_cam)
            in_cam = times(transposed(rotation), plus(x, -parallax, _camera_position(views, seen, origin)))
            u, v, u_by_point, v_by_point, is_visible = project_point(
                terms_of(lens), in_cam, complexity_of(lens)
            )
            du, dv = seen.weight * (seen.pixel[0] - u), seen.weight * (seen.pixel[1] - v)
            by_u = scaled(seen.weight, times(rotation, u_by_point))
            by_v = scaled(seen.weight, times(rotation, v_by_point))
            squares += du * du + dv * dv if is_visible else math.inf
            hessian = plus_outer(plus_outer(hessian, by_u, by_u), by_v, by_v)
            gradient, nearest = plus(plus(gradient, du, by_u), dv, by_v), min(nearest, dot(in_cam, in_cam))
    return squares, hessian, gradient, math.sqrt(nearest)


@routine
def _worst(views: Any, track: Any, point: Struct) -> int:
    """The observation without which the point fits best; in a long track, the one whose ray misses most."""
    worst, least, is_long = -1, math.inf, point.count > _LONG_TRACK
    position = _fit_point(views, track, point, True) if is_long else ZERO
    for k in range(len(track)):
        weight = track[k].weight
        if weight > 0.0:
            if is_long:
                to_point = _camera_position(views, track[k], position)
                score = abs(dot(vector_at(track[k].ray, 0), unit(to_point)))
            else:
                track[k].weight = 0.0
                _fit_point(views, track, point, True)
                track[k].weight, score = weight, point.squares
            if score < least or worst < 0:
                worst, least = k, math.inf if math.isnan(score) else score
    return worst
