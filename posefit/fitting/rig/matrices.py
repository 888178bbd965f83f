"""Many poses at once, as 4×4 matrices."""

import math

import numpy as np
from scipy.linalg.lapack import dgesvd

from posefit.engine.arrays import Floats, as_floats
from posefit.engine.compiled import formula, kernel
from posefit.fitting.joint.starts import rotation_matrices
from posefit.fitting.pose.parameters import store_quaternion
from posefit.geometry.pose import Pose
from posefit.geometry.rotation import product, quaternion_from_matrix
from posefit.geometry.vectors import Matrix, cross, dot, store_vector, transposed, vector_at


def as_matrices(sevens: Floats) -> Floats:
    """(n, 4, 4), from rows of a unit quaternion and a translation."""
    matrices = np.zeros((len(sevens), 4, 4))
    matrices[:, :3, :3], matrices[:, :3, 3], matrices[:, 3, 3] = rotation_matrices(sevens), sevens[:, 4:], 1
    return matrices


def as_matrix(pose: Pose) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = pose.rotation_matrix, pose.translation
    return matrix


def as_sevens(matrices: Floats) -> Floats:
    return _as_sevens(as_floats("poses", matrices))


@kernel
def _as_sevens(matrices: Floats) -> Floats:
    sevens = np.empty((len(matrices), 7))
    for i, matrix in enumerate(matrices):
        q = quaternion_from_matrix(rotation_of(matrix))
        store_quaternion(sevens[i], product((math.copysign(1.0, q[0]), 0.0, 0.0, 0.0), q))
        store_vector(sevens[i], 4, vector_at(matrix[:, 3], 0))
    return sevens


def inverted(matrices: Floats) -> Floats:
    return _inverted(as_floats("poses", matrices).reshape(-1, 4, 4)).reshape(matrices.shape)


@kernel
def _inverted(matrices: Floats) -> Floats:
    inverses = np.zeros(matrices.shape)
    for i, matrix in enumerate(matrices):
        for k, row in enumerate(transposed(rotation_of(matrix))):
            store_vector(inverses[i, k], 0, row)
            inverses[i, k, 3] = -dot(row, vector_at(matrix[:, 3], 0))
        inverses[i, 3, 3] = 1.0
    return inverses


@formula
def rotation_of(matrix: Floats) -> Matrix:
    return vector_at(matrix[0], 0), vector_at(matrix[1], 0), vector_at(matrix[2], 0)


def aligning(source: Floats, target: Floats) -> Floats:
    """The pose that takes points (n, 3) nearest to others (Kabsch)."""
    source_centre, target_centre = np.add.reduce(source) / len(source), np.add.reduce(target) / len(target)
    left, _, right, _ = dgesvd((target - target_centre).T @ (source - source_centre))
    x, y, z = (left @ right).tolist()
    left[:, 2] *= math.copysign(1, dot(x, cross(y, z)))
    matrix = np.eye(4)
    matrix[:3, :3] = left @ right
    matrix[:3, 3] = target_centre - matrix[:3, :3] @ source_centre
    return matrix
