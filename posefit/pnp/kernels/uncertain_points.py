"""Points that may be off, eliminated from a pose's fit.

A point's covariance Σ adds J Σ Jᵀ to its pixel's, J being the pixel's Jacobian by the point. Linearising again
at the adjusted points converges on the joint fit of pose and points.
"""

import math
from typing import Any

import numpy as np

from posefit.geometry.lenses import models, projection
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at
from posefit.geometry.vectors import ZERO, Vector, dot, plus, store_vector, times, transposed, vector_at
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.compiled import kernel, routine

Pair = tuple[float, float]


@kernel
def eliminate_points(
    lens: Floats,
    seven: Floats,
    given: Floats,  # (n, 3)
    point_sigma: Floats,  # (n, 3)
    pixels: Floats,
    pixel_sigma: Floats,  # (n,)
    used: Mask,
    points: Floats,  # as last adjusted
) -> tuple[Floats, Floats, Floats]:
    """The points adjusted to a pose; and for the fit there, pixels (n, 2) and their whitening (n, 3)."""
    adjusted, linear, whitening = np.empty(given.shape), np.empty(pixels.shape), np.empty(given.shape)
    for i in range(len(given)):
        known = (
            vector_at(given[i], 0),
            vector_at(point_sigma[i], 0),
            (pixels[i, 0], pixels[i, 1]),
            pixel_sigma[i],
        )
        correction = _linearise(lens, seven, known, vector_at(points[i], 0))[2]
        point = plus(known[0], 1.0, correction) if used[i] else known[0]
        (linear[i, 0], linear[i, 1]), rows, _ = _linearise(lens, seven, known, point)
        store_vector(adjusted[i], 0, point)
        store_vector(whitening[i], 0, rows)
    return adjusted, linear, whitening


@routine
def _linearise(lens: Floats, seven: Floats, known: Any, point: Vector) -> tuple[Pair, Vector, Vector]:
    """At `point`: the pixel moved as the point has been, its whitening, and the given point's likeliest correction."""
    given, (sx, sy, sz), (seen_u, seen_v), sigma = known
    rotation = matrix_from_quaternion(quaternion_at(seven))
    in_cam = plus(times(rotation, point), 1.0, vector_at(seven, 4))
    u, v, u_by_cam, v_by_cam, is_seen = projection.project_point(
        models.terms_of(lens), in_cam, models.complexity_of(lens)
    )
    if not is_seen:
        return (seen_u, seen_v), (1.0 / sigma, 0.0, 1.0 / sigma), ZERO
    a, b = times(transposed(rotation), u_by_cam), times(transposed(rotation), v_by_cam)
    moved = plus(point, -1.0, given)
    pixel = seen_u + dot(a, moved), seen_v + dot(b, moved)
    covariance_a = a[0] * sx * sx, a[1] * sy * sy, a[2] * sz * sz  # Σ Jᵀ
    covariance_b = b[0] * sx * sx, b[1] * sy * sy, b[2] * sz * sz
    # The whitening is the inverse of the covariance's Cholesky factor.
    uu = 1.0 / math.sqrt(dot(a, covariance_a) + sigma * sigma)
    lean = dot(a, covariance_b) * uu
    vv = 1.0 / math.sqrt((1.0 + 1e-10) * (dot(b, covariance_b) + sigma * sigma) - lean * lean)
    vu = -lean * uu * vv
    du, dv = uu * (pixel[0] - u), vu * (pixel[0] - u) + vv * (pixel[1] - v)
    return pixel, (uu, vu, vv), plus(plus(ZERO, uu * du + vu * dv, covariance_a), vv * dv, covariance_b)
