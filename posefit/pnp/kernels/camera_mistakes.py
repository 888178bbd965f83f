"""Whether a mirrored, zoomed or resized camera would fit far better, in which case `mistakes.py` names the slip.

Such a camera is too far off for a score test. But it is quickly fitted, from the pose in which it sees the points'
centre, and their extent about it, as the given camera does.
"""

import math
from typing import NamedTuple

from posefit.geometry.lenses import models, projection
from posefit.geometry.lenses.models import CX, CY, FX, FY
from posefit.geometry.rotation import product, quaternion_at, quaternion_from_matrix, store_quaternion
from posefit.geometry.vectors import Vector, cross, dot, scaled, store_vector, unit, vector_at
from posefit.inference.assumptions import is_significant
from posefit.inference.thresholds import MISTAKE_GAIN, MOST_ZOOM, RAY_TOLERANCE, THIN
from posefit.pnp.kernels.layout import PIXEL
from posefit.pnp.kernels.problem import TOLERANCE, PoseProblem, copy_state, refine
from posefit.pnp.kernels.suspects import Shape
from posefit.runtime.arrays import Floats, Struct
from posefit.runtime.compiled import formula, routine

USUAL_RESIZINGS = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2.0, 3.0, 4.0)
_SWAPPED, _MIRRORED, _ZOOMED = -3, -2, -1  # the trials before those
_LEAST_SHARE = 0.3  # of the squares, that a slip's own columns explain to first order
_MARGIN = 1.5  # on the cost, for a fit that is cut short


class Clues(NamedTuple):
    """What the score tests say. Each share is of the squares, and each change is relative."""

    lens_share: float
    size_share: float
    size_change: float
    focal_share: float
    focal_change: float


@routine
def may_be_a_slip(problem: PoseProblem, minimum: Struct, summary: Struct, shape: Shape, clues: Clues) -> bool:
    """The problem's linearisation is lost."""
    work, given, lowest = problem.work, minimum.lens, math.inf
    for trial in range(_SWAPPED, len(USUAL_RESIZINGS)):
        size = USUAL_RESIZINGS[trial] if trial >= 0 else 1.0
        zoom, share = size, clues.size_share * ((size - 1.0) * clues.size_change > 0.0)
        if trial == _ZOOMED:  # perspective is linear in 1 / f
            zoom, share = 1.0 / max(1.0 - clues.focal_change, 1.0 / MOST_ZOOM), clues.focal_share
        elif trial < 0:
            zoom, share = 1.0, clues.lens_share
        for flipped in range((1 + (shape[1] < THIN)) * (share > _LEAST_SHARE)):
            copy_state(work.trial, minimum)
            lens, swap = work.trial.lens, int(trial == _SWAPPED)
            lens[FX] = zoom * given[FX + swap]
            lens[FY] = (-zoom if trial <= _MIRRORED else zoom) * given[FY - swap]
            lens[CX], lens[CY] = size * (given[CX + swap] + 0.5) - 0.5, size * (given[CY - swap] + 0.5) - 0.5
            _match_view(minimum, work.trial)
            if flipped:
                _flip(work.trial, shape[0])
            cost = refine(problem, 1 + (shape[1] < THIN), TOLERANCE)[2]
            for j in range(work.rank):  # what one more step would gain
                cost -= 0.5 * work.factor[j, work.size] * work.factor[j, work.size]
            lowest = min(lowest, max(cost, 0.0))
    share = lowest / (_MARGIN * summary.cost)
    return share * MISTAKE_GAIN * MISTAKE_GAIN < 1.0 and is_significant(1.0 - share, 1.0, 1.0, summary.dof)


@formula
def _flip(state: Struct, normal: Vector) -> None:
    """To a plane's mirror pose: a half turn about its normal, and one about the line of sight."""
    x, y, z = unit(vector_at(state.c, 0))
    turned = product(quaternion_at(state.q), (0.0, normal[0], normal[1], normal[2]))
    store_quaternion(state.q, product((0.0, x, y, z), turned))


@formula
def is_in_corner(problem: PoseProblem, lens: Floats) -> bool:
    """All the pixels lie above and left of the principal point, as do those of an image of half the size."""
    inside = min(lens[CX], lens[CY]) > 0.0
    for i in range(problem.work.count):
        inside &= problem.observations[PIXEL, i] < lens[CX] and problem.observations[PIXEL + 1, i] < lens[CY]
    return bool(inside)


@formula
def _match_view(given: Struct, trial: Struct) -> None:
    """Give `trial`, with its own lens, the pose whose affine camera at the points' centre is nearest to the given."""
    u, v, scale, image_from_cam = _affine_camera(given.lens, vector_at(given.c, 0))
    ray = projection.unproject_pixel(
        models.terms_of(trial.lens), u, v, models.complexity_of(trial.lens), RAY_TOLERANCE
    )
    _, _, unit_scale, (w, x, y, z) = _affine_camera(trial.lens, ray)
    store_quaternion(trial.q, product((w, -x, -y, -z), product(image_from_cam, quaternion_at(given.q))))
    store_vector(trial.c, 0, scaled(unit_scale / scale, ray))


@routine
def _affine_camera(
    lens: Floats, point: Vector
) -> tuple[float, float, float, tuple[float, float, float, float]]:
    """The point's pixel; the pixels to a unit there; and the rotation whose first rows run along u and v."""
    u, v, by_u, by_v, _ = projection.project_point(models.terms_of(lens), point, models.complexity_of(lens))
    normal = cross(by_u, by_v)
    axes = unit(by_u), cross(unit(normal), unit(by_u)), unit(normal)
    return u, v, math.pow(dot(normal, normal), 0.25), quaternion_from_matrix(axes)
