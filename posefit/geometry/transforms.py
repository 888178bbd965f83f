"""Many poses at once. An array of poses is (..., 7): a unit quaternion and a translation, as in `Pose.seven`."""

import math

import numpy as np

from posefit.geometry.pose import Pose
from posefit.geometry.rotation import (
    matrix_from_quaternion,
    normalised,
    product,
    quaternion_at,
    quaternion_from_matrix,
    store_quaternion,
)
from posefit.geometry.vectors import plus, store_vector, times, vector_at
from posefit.runtime.arrays import Floats, as_floats
from posefit.runtime.compiled import kernel

_CONJUGATE_ROTATION = np.array([1.0, -1, -1, -1, 0, 0, 0])
_NEGATED_TRANSLATION = np.array([0.0, 0, 0, 0, -1, -1, -1])


def pose_row(pose: Pose) -> Floats:
    """(7,), with the quaternion normalised and qw ≥ 0."""
    return compose(np.array(Pose().seven), np.array(pose.seven))


def compose(a_from_b: Floats, b_from_c: Floats) -> Floats:
    """`a_from_c`, with qw ≥ 0. The arrays broadcast."""
    left, right = np.empty((2, *np.broadcast(a_from_b, b_from_c).shape))
    left[...], right[...] = a_from_b, b_from_c
    return _compose(left.reshape(-1, 7), right.reshape(-1, 7)).reshape(left.shape)


@kernel
def _compose(left: Floats, right: Floats) -> Floats:
    poses = np.empty(left.shape)
    for i in range(len(poses)):
        a, b = quaternion_at(left[i]), quaternion_at(right[i])
        w, x, y, z = normalised(product(a, b))
        sign = math.copysign(1.0, w)
        store_quaternion(poses[i], (sign * w, sign * x, sign * y, sign * z))
        rotated = times(matrix_from_quaternion(a), vector_at(right[i], 4))
        store_vector(poses[i], 4, plus(rotated, 1.0, vector_at(left[i], 4)))
    return poses


def inverted(poses: Floats) -> Floats:
    """The inverse rotation, after the inverse translation."""
    return compose(poses * _CONJUGATE_ROTATION, poses * _NEGATED_TRANSLATION + np.eye(1, 7)[0])


def transform_points(poses: Floats, points: Floats) -> Floats:
    """Each pose's own points, (..., k, 3), transformed. The leading axes broadcast."""
    rotations = rotation_matrices(poses.reshape(-1, 7)).reshape(*poses.shape[:-1], 3, 3)
    return np.asarray(points @ rotations.mT + poses[..., None, 4:])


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


def about_centres(about_origin: Floats, centres: Floats) -> Floats:
    """(q, t) as (q, c), for which x_cam = R (x − centre) + c. With the centres negated, the reverse."""
    return _about_centres(as_floats("poses", about_origin), as_floats("centres", centres).reshape(-1, 3))


@kernel
def _about_centres(about_origin: Floats, centres: Floats) -> Floats:
    """One centre may serve all."""
    poses = np.empty((len(about_origin), 7))
    for i in range(len(about_origin)):
        q, centre = quaternion_at(about_origin[i]), vector_at(centres[i % len(centres)], 0)
        store_quaternion(poses[i], q)
        store_vector(
            poses[i], 4, plus(vector_at(about_origin[i], 4), 1.0, times(matrix_from_quaternion(q), centre))
        )
    return poses


def pose_rows(rotations: Floats, translations: Floats) -> Floats:
    """(n, 7), from matrices (n, 3, 3) and translations (n, 3)."""
    return np.column_stack([[quaternion_from_matrix(each) for each in rotations.tolist()], translations])


def nearest_rotations(matrices: Floats) -> Floats:
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.linalg.det(u @ vt)[:, None]
    return np.asarray(u @ vt)


def mirror_transforms(centres: Floats, normals: Floats, eyes: Floats) -> Floats:
    """(..., 7): the rotations about their centres that take flat patches to their mirror poses, for these eyes."""
    sights = (centres - eyes) / np.linalg.norm(centres - eyes, axis=-1, keepdims=True)
    poses = np.zeros((*sights.shape[:-1], 7))
    poses[..., 0], poses[..., 1:4] = np.vecdot(normals, sights), np.cross(normals, sights)
    poses[..., 4:] = centres - transform_points(poses, centres[..., None, :])[..., 0, :]
    return poses


def rotation_of_the_middle(first: Floats, second: Floats, pixels: Floats) -> Pose:
    """second_from_first, from the rays that each lens gives the inner quarter of these pixels."""
    radii = np.linalg.norm(pixels - pixels.mean(axis=0), axis=1)
    is_used = (radii <= np.quantile(radii, 0.25)) & ~np.isnan(first + second)[:, 0]
    if np.count_nonzero(is_used) < 3:
        return Pose()
    rotation = nearest_rotations((second[is_used].T @ first[is_used])[None])[0]
    return Pose.from_matrix(np.column_stack([rotation, np.zeros(3)]))
