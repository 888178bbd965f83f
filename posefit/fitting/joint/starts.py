"""A pose for each view on its own, from which a joint fit can start."""

import math

import numpy as np

from posefit.engine.arrays import Floats, Ints, as_floats, copied
from posefit.engine.compiled import kernel
from posefit.engine.threads import on_all_cores
from posefit.fitting.job import NONE_ASIDE, attempts_from
from posefit.fitting.joint.views import Views
from posefit.fitting.pose.parameters import store_quaternion
from posefit.fitting.setups import plain_setups
from posefit.fitting.starts.proposal import propose_starts
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.brown import widest_field
from posefit.geometry.lenses.models import FIELD
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at
from posefit.geometry.vectors import plus, store_vector, times, vector_at

_CHUNK = 64


def propose_poses(
    views: Views, points: Floats, camera: Camera, lens: Floats, which: Ints, wide: bool = False
) -> Floats:
    """(n, 7): the best start for each of one camera's views `which`, unrefined; all 0 where there is none.

    A `wide` search is slower, but keeps every point in sight, and not just a sample.
    """
    setups = copied(plain_setups(camera))
    setups["lens"] = lens
    setups["lens"][:, FIELD] = widest_field(lens)

    def propose(first: int) -> Floats:
        seen, pixels = _side_by_side(
            views.first, views.point_idx, views.pixels, points, which[first : first + _CHUNK]
        )
        attempts = attempts_from(frames=len(pixels), room=1)
        propose_starts(setups, seen, pixels, NONE_ASIDE, attempts, 1, wide)
        return np.asarray(attempts["start"][:, 0])

    chunks = range(0, len(which), _CHUNK)
    return np.concatenate(list((on_all_cores if len(chunks) > 1 else map)(propose, chunks)))


@kernel
def _side_by_side(
    first: Ints, point_idx: Ints, pixels: Floats, points: Floats, which: Ints
) -> tuple[Floats, Floats]:
    """The points that any of the views `which` sees, and each view's pixels of them; NaN where unseen."""
    place, count = np.zeros(len(points), np.int64), 0  # from 1
    for view in which:
        for point in point_idx[first[view] : first[view + 1]]:
            if not place[point]:
                place[point] = count = count + 1
    seen, laid_out = np.empty((count, 3)), np.empty((len(which), count, 2))
    for row, view in enumerate(which):
        for column in range(count):
            laid_out[row, column, 0] = laid_out[row, column, 1] = math.nan
        for i in range(first[view], first[view + 1]):
            column = place[point_idx[i]] - 1
            store_vector(seen[column], 0, vector_at(points[point_idx[i]], 0))
            laid_out[row, column, 0], laid_out[row, column, 1] = pixels[i, 0], pixels[i, 1]
    return seen, laid_out


def rotation_matrices(poses: Floats) -> Floats:
    """(n, 3, 3), from rows that begin with a unit quaternion."""
    return _rotation_matrices(as_floats("poses", poses))


@kernel
def _rotation_matrices(poses: Floats) -> Floats:
    matrices = np.empty((len(poses), 3, 3))
    for i in range(len(poses)):
        for row, entries in enumerate(matrix_from_quaternion(quaternion_at(poses[i]))):
            store_vector(matrices[i, row], 0, entries)
    return matrices


def about_centres(sevens: Floats, centres: Floats) -> Floats:
    """(q, t) as (q, c), for which x_cam = R (x − centre) + c. With the centres negated, the reverse."""
    return _about_centres(as_floats("poses", sevens), as_floats("centres", centres).reshape(-1, 3))


@kernel
def _about_centres(sevens: Floats, centres: Floats) -> Floats:
    """One centre may serve all."""
    poses = np.empty((len(sevens), 7))
    for i in range(len(sevens)):
        q, centre = quaternion_at(sevens[i]), vector_at(centres[i % len(centres)], 0)
        store_quaternion(poses[i], q)
        store_vector(
            poses[i], 4, plus(vector_at(sevens[i], 4), 1.0, times(matrix_from_quaternion(q), centre))
        )
    return poses
