"""The normal equations of a fit at its answer, with the columns of its suspects, for each group of observations.

The groups are the markers of a map, or else nine regions of the image. The columns are the fit's own, then
`SUSPECT_COLUMNS` more, then the residuals.
"""

import math

from posefit.geometry.lenses import models
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at
from posefit.geometry.vectors import ZERO, Vector, dot, plus, plus_outer, times, trace, vector_at
from posefit.inference.assumptions import region_of
from posefit.inference.thresholds import FEWEST_FOR_REGIONS, REGIONS
from posefit.pnp.initial.rays import flattest_direction
from posefit.pnp.kernels.judging import pixel_moments
from posefit.pnp.kernels.layout import BLOCK, PIXEL
from posefit.pnp.kernels.problem import PoseProblem, fill_block
from posefit.pnp.kernels.reprojection import point_at
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import formula, routine, sweep
from posefit.runtime.lanes import LANES, add_four, axpby, load_four, load_one
from posefit.solver.losses import SQUARED

SUSPECT_COLUMNS = 7
"""The focal length, fy alone, cx, cy, a radial distortion, the image's scale, and the points' thickness.
Each changes by a share of itself or of the focal length."""
COLUMNS_OF = (0, 0b0000001, 0b0010000, 0b0001100, 0b0011111, 0b0100000, 0b1000000)
"""For each suspect before `FROZEN`, a bit for each of those columns that it frees."""

Shape = tuple[Vector, float]
"""The points' thinnest direction, and their RMS thickness over their RMS radius."""


@routine
def fill_normals(
    problem: PoseProblem, source_row: Ints, markers: Ints, rows: Floats, normals: Floats
) -> Shape:
    """`normals[0]` gets all the points, and `normals[1 + k]` group k, as upper triangles."""
    config, work, observations = problem.config, problem.work, problem.observations
    moments = (ZERO, ZERO, ZERO)
    for i in range(work.count):
        moments = plus_outer(moments, point_at(observations, i), point_at(observations, i))
    across = flattest_direction(moments, trace(moments))[0]
    of_pixels = pixel_moments(observations, work.count)

    size = normals.shape[1] * normals.shape[2]
    _clear(normals)
    for first in range(0, work.count, BLOCK):
        count = min(BLOCK, work.count - first)
        fill_block(config, work, work.now, observations, first, count)
        _fill_rows(problem, across, first, count, rows)
        for i in range(count):
            group = 0
            if len(normals) > 1:
                at = first + i
                group = 1 + (
                    markers[source_row[at]] if len(markers) else _region(observations, at, of_pixels)
                )
            _add_point(rows, i, normals, group * size)
    for group in range(1, len(normals)):
        for at in range(0, size, LANES):
            add_four(normals, at, load_four(normals, group * size + at))
    return across, math.sqrt(abs(dot(across, times(moments, across))) / trace(moments))


@formula
def group_count(markers: Ints, count: int) -> int:
    most = REGIONS if count >= FEWEST_FOR_REGIONS and not len(markers) else 0
    for i in range(len(markers)):
        most = max(most, markers[i] + 1)
    return most


@sweep
def _clear(normals: Floats) -> None:
    for group in range(len(normals)):
        for j in range(normals.shape[1]):
            for k in range(normals.shape[2]):
                normals[group, j, k] = 0.0


@formula
def _region(observations: Floats, i: int, of_pixels: tuple[float, float, float, float, float]) -> int:
    mean_u, mean_v, uu, uv, vv = of_pixels
    return int(region_of(observations[PIXEL, i] - mean_u, observations[PIXEL + 1, i] - mean_v, uu, uv, vv))


@routine
def _fill_rows(problem: PoseProblem, across: Vector, first: int, count: int, rows: Floats) -> None:
    """Rows 2 i and 2 i + 1 become those of the block's point i."""
    config, work, observations = problem.config, problem.work, problem.observations
    columns, width, lens = work.columns, 6 + config.term_count, work.now.lens
    across_in_cam = times(matrix_from_quaternion(quaternion_at(work.now.q)), across)
    cx, cy, focal = lens[models.CX], lens[models.CY], lens[models.FX]
    for i in range(count):
        uu, vu, vv = 1.0, 0.0, 1.0
        if work.whitened or config.loss != SQUARED:
            uu, vu, vv = work.weights[0, i], work.weights[1, i], work.weights[2, i]
        # The expected pixel: columns made from the observed one would share the residuals' noise.
        du = columns[width, i] / uu
        x = observations[PIXEL, first + i] - du - cx
        y = observations[PIXEL + 1, first + i] - (columns[width, BLOCK + i] - vu * du) / vv - cy
        height = dot(across, point_at(observations, first + i))
        for side in range(2):
            row, at = rows[2 * i + side], BLOCK * side + i
            by_u, by_v = (vu, vv) if side else (uu, 0.0)
            for k in range(width):
                row[k] = columns[k, at]
            row[width] = radial = by_u * x + by_v * y
            row[width + 1], row[width + 2], row[width + 3] = by_v * y, by_u * focal, by_v * focal
            row[width + 4] = radial * (x * x + y * y) / (focal * focal)
            row[width + 5] = radial + by_u * (cx + 0.5) + by_v * (cy + 0.5)
            row[width + 6] = height * dot(vector_at(row, 3), across_in_cam)
            row[width + SUSPECT_COLUMNS] = columns[width, at]


@formula
def _add_point(rows: Floats, i: int, normals: Floats, offset: int) -> None:
    width = rows.shape[1]
    u, v = 2 * i * width, (2 * i + 1) * width
    for k in range(0, width, LANES):
        of_u, of_v = load_four(rows, u + k), load_four(rows, v + k)
        for j in range(k + LANES):
            add_four(
                normals,
                offset + j * width + k,
                axpby(load_one(rows, u + j), of_u, load_one(rows, v + j), of_v),
            )


@formula
def marker_side(problem: PoseProblem, source_row: Ints, markers: Ints) -> float:
    """The mean distance from one corner of a marker to the next."""
    total, count = 0.0, 0
    for i in range(1, problem.work.count if len(markers) else 0):
        if markers[source_row[i]] == markers[source_row[i - 1]]:
            side = plus(point_at(problem.observations, i), -1.0, point_at(problem.observations, i - 1))
            total, count = total + math.sqrt(dot(side, side)), count + 1
    return total / count if count else math.inf
