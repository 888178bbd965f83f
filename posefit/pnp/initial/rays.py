"""A frame's points and rays, in the form that every start works from."""

import math
from typing import Any

import numpy as np

from posefit.geometry.lenses import models, projection
from posefit.geometry.rotation import (
    Quaternion,
    matrix_from_quaternion,
    product,
    quaternion_at,
    quaternion_from_matrix,
    store_quaternion,
)
from posefit.geometry.vectors import (
    ZERO,
    Matrix,
    Vector,
    cofactors,
    dot,
    frame_about,
    plus,
    plus_identity,
    plus_outer,
    scaled,
    store_vector,
    times,
    trace,
    unit,
    vector_at,
)
from posefit.inference.thresholds import RAY_TOLERANCE
from posefit.runtime.arrays import Floats, Mask, Struct
from posefit.runtime.compiled import formula, routine

ONE, POINT, RAY, WEIGHT, INDEX, RAY_ROWS = 0, 1, 4, 7, 8, 9
"""Rows of `rays`: 1; the point in the cloud's frame; the unit ray; a weight; the row it came from."""

CLOUD = np.dtype(
    [
        ("count", "i8"),
        # The cloud's frame has its origin at the points' centre, z across their flattest
        # direction, and their RMS distance from the centre as its unit.
        ("centre", "f8", (3,)),
        ("radius", "f8"),
        ("breadth", "f8"),  # about (width / length)²: 0 for points on a line
        ("thickness", "f8"),  # the mean z²: 0 for points on a plane
        ("cloud_from_world", "f8", (4,)),
        # See sqpnp.py.
        ("factor", "f8", (13, 13)),
        ("depth", "f8", (12,)),
        ("solved", "f8", (12,)),
    ],
    align=True,
)


@formula
def column(rays: Floats, row: int, index: int) -> Vector:
    i = np.uint64(index)
    return rays[row, i], rays[row + 1, i], rays[row + 2, i]


@formula
def _store_column(rays: Floats, row: int, i: int, v: Vector) -> None:
    rays[row, i], rays[row + 1, i], rays[row + 2, i] = v


@routine
def fill_rays(
    cloud: Struct, rays: Floats, lens: Any, points: Floats, pixels: Floats, rejected: Mask, share: float
) -> None:
    """Gather about `share` of the observations that are seen, are not rejected, and have a ray."""
    terms, complexity, count, total = models.terms_of(lens), models.complexity_of(lens), 0, ZERO
    for i in range(len(points)):
        golden = i * 0.6180339887498949  # its fraction keeps no step with the rows of a grid
        if golden - int(golden) >= share or math.isnan(pixels[i, 0]) or (len(rejected) and rejected[i]):
            continue
        ray = projection.unproject_pixel(terms, pixels[i, 0], pixels[i, 1], complexity, RAY_TOLERANCE)
        if not math.isnan(ray[0]):
            point = points[i, 0], points[i, 1], points[i, 2]
            _store_column(rays, POINT, count, point)
            _store_column(rays, RAY, count, ray)
            rays[ONE, count], rays[WEIGHT, count], rays[INDEX, count] = 1.0, 1.0, i
            total = plus(total, 1.0, point)
            count += 1
    cloud.count = count
    store_vector(cloud.centre, 0, scaled(1.0 / count, total))
    _move_to_cloud_frame(cloud, rays)


@formula
def _move_to_cloud_frame(cloud: Struct, rays: Floats) -> None:
    centre, moments = vector_at(cloud.centre, 0), (ZERO, ZERO, ZERO)
    for i in range(cloud.count):
        offset = plus(column(rays, POINT, i), -1.0, centre)
        moments = plus_outer(moments, offset, offset)
    size = trace(moments) if trace(moments) > 0.0 else 1.0
    cloud.radius = math.sqrt(size / cloud.count)

    normal, cloud.breadth = flattest_direction(moments, size)
    cloud.thickness = dot(normal, times(moments, normal)) / size
    axes = frame_about(normal)
    store_quaternion(cloud.cloud_from_world, quaternion_from_matrix(axes))
    for i in range(cloud.count):
        offset = plus(column(rays, POINT, i), -1.0, centre)
        _store_column(rays, POINT, i, scaled(1.0 / cloud.radius, times(axes, offset)))


@routine
def write_start(attempt: Struct, cloud: Struct, source: int, q: Quaternion, c: Vector, lens: Any) -> None:
    """Make cam_from_cloud = (q, c) an attempt's start."""
    q = product(q, quaternion_at(cloud.cloud_from_world))
    rotated_centre = times(matrix_from_quaternion(q), vector_at(cloud.centre, 0))
    store_quaternion(attempt.start, product((math.copysign(1.0, q[0]), 0.0, 0.0, 0.0), q))
    store_vector(attempt.start, 4, plus(scaled(cloud.radius, c), -1.0, rotated_centre))
    for k in range(models.LENS_SIZE):
        attempt.start_lens[k] = lens[k]
    attempt.source = source


@routine
def flattest_direction(moments: Matrix, size: float) -> tuple[Vector, float]:
    """Of points with these second moments, whose trace is `size`; and their breadth."""
    # Inverse iteration, from a direction that is square to nothing in particular.
    inverse, normal = cofactors(plus_identity(moments, 1e-6 * size)), (0.48, 0.61, 0.63)
    for _ in range(4):
        normal = unit(times(inverse, scaled(1.0 / trace(inverse), times(inverse, normal))))
    return normal, trace(inverse) / (size * size)
