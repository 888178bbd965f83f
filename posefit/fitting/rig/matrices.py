"""Many poses at once, as 4×4 matrices."""

import numpy as np

from posefit.engine.arrays import Floats
from posefit.fitting.joint.starts import rotation_matrices
from posefit.geometry.pose import Pose
from posefit.geometry.rotation import quaternion_from_matrix


def as_matrices(sevens: Floats) -> Floats:
    """(n, 4, 4), from rows of a unit quaternion and a translation."""
    matrices = np.zeros((len(sevens), 4, 4))
    matrices[:, :3, :3], matrices[:, :3, 3], matrices[:, 3, 3] = rotation_matrices(sevens), sevens[:, 4:], 1
    return matrices


def as_matrix(pose: Pose) -> Floats:
    return np.vstack([np.column_stack([pose.rotation_matrix, pose.translation]), [0, 0, 0, 1]])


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
    source_centre, target_centre = source.mean(axis=0), target.mean(axis=0)
    left, _, right = np.linalg.svd((target - target_centre).T @ (source - source_centre))
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    matrix = np.eye(4)
    matrix[:3, :3] = left @ right
    matrix[:3, 3] = target_centre - matrix[:3, :3] @ source_centre
    return matrix
