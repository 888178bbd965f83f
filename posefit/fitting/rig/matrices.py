"""Many poses at once, as 4×4 matrices."""

import math

import numpy as np
from scipy.linalg.lapack import dgesvd

from posefit.engine.arrays import Floats
from posefit.fitting.joint.starts import rotation_matrices
from posefit.geometry.pose import Pose
from posefit.geometry.rotation import quaternion_from_matrix
from posefit.geometry.vectors import cross, dot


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
    quaternions = np.array([quaternion_from_matrix(rows) for rows in matrices[:, :3, :3].tolist()])
    return np.column_stack([quaternions * np.copysign(1, quaternions[:, :1]), matrices[:, :3, 3]])


def inverted(matrices: Floats) -> Floats:
    inverse = np.zeros(matrices.shape)
    inverse[..., :3, :3], inverse[..., 3, 3] = matrices[..., :3, :3].mT, 1
    inverse[..., :3, 3:] = -inverse[..., :3, :3] @ matrices[..., :3, 3:]
    return inverse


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
