"""How far a refitted camera's pixels are from a stored one's where the board was seen, and how surely."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from posefit.adjustment.estimate import JointEstimate
from posefit.geometry.camera import diagonal_of_image
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig
from posefit.geometry.transforms import pose_row, transform_points
from posefit.geometry.undistortion import focal_lengths_on_axis
from posefit.inference.distributions import variance_ratio_quantile
from posefit.inference.thresholds import (
    CHANGE_RULED_OUT,
    RIG_ROTATION_THAT_MATTERS,
    ROTATION_THAT_MATTERS,
    SHIFT_THAT_MATTERS,
    Z_95,
    Z_99,
)
from posefit.runtime.arrays import Floats
from posefit.tasks.calibration.maps import projection_jacobian

_MOST_POINTS = 2000  # for each camera
_MULTIPLIERS = np.geomspace(1e-8, 1e8, 1000)[:, None]


class Change(NamedTuple):
    """Each size is an RMS in pixels."""

    change_px: float
    std_px: float
    least_px: float  # that the photos show beyond chance
    most_px: float  # that they leave possible
    ruled_out_px: float  # the photos can tell only if `most_px` is below it

    @classmethod
    def of(cls, rows: Floats, root: Floats, tolerance: float, matters_px: float) -> "Change":
        """`rows` are [J | d], (2n, K + 1), and `root` is a square root of the K parameters' covariance."""
        rows = rows / math.sqrt(len(rows) / 2)
        axes, std, _ = np.linalg.svd(rows[:, :-1] @ root, full_matrices=False)
        parts, change = rows[:, -1] @ axes, float(np.linalg.norm(rows[:, -1]))
        total, ruled_out = math.hypot(*std), np.clip(matters_px, *np.multiply(CHANGE_RULED_OUT, tolerance))
        return cls(change, total, _least(parts, std, tolerance), change + Z_95 * total, float(ruled_out))


def _least(parts: Floats, std: Floats, tolerance: float) -> float:
    """The shortest vector in the confidence ellipsoid about independent `parts`, along Lagrange's multiplier.

    Beyond the widest, a direction is a degree of freedom only as far as it could reach the tolerance.
    """
    reach = (Z_99 * std[1:]) ** 2
    dof = 1 + float(np.sum(reach / (reach + tolerance**2)))
    shrunk = parts / (std**2 + _MULTIPLIERS * tolerance**2)
    is_inside = np.sum((shrunk * std) ** 2, axis=1) <= dof * variance_ratio_quantile(Z_99, dof)
    return float(np.linalg.norm(parts - shrunk[is_inside.argmax()] * std**2))


class CameraChange(NamedTuple):
    lens: Change  # less the rotation that a pose would absorb
    axis: Change  # that rotation alone, by which every pose would be off
    in_rig: Change | None = None  # with its extrinsics, relative to the first camera
    roll: Change | None = None  # the part of that about the optical axis, over the whole image
    rotation: float = 0.0  # in degrees: the one that best explains `in_rig`


def changes(
    refit: JointEstimate, stored: Rig, tolerances: list[float], has_scale: bool
) -> Iterator[CameraChange]:
    """Without `has_scale`, the rig's size is taken from the photos."""
    assert refit.covariance.shared is not None
    size = refit.fit.problem.camera_size
    variances, axes = np.linalg.eigh(refit.noise.for_intervals**2 * refit.covariance.shared[:size, :size])
    root, fitted = axes * np.sqrt(np.abs(variances)), refit.extrinsics_at(refit.fit.state)
    poses = [pose or Pose() for pose in stored.poses]
    scale = 1.0 if has_scale else _size(fitted) / _size(poses)
    of_first, of_scale = np.zeros((6, size + 1)), np.zeros(size + 1)
    if not has_scale:  # from the baselines alone: fitted to the pixels, it would hide a rotation
        for columns, pose in zip(refit.fit.problem.view_columns[0][1:], fitted[1:], strict=True):
            of_scale[columns[3:]] = pose.translation / _size(fitted) ** 2
    for index, (camera, pose, now) in enumerate(zip(stored.cameras, poses, fitted, strict=True)):
        problem, points = refit.fit.problem, _points_in_rig(refit, index)
        lens, pose = refit.fit.cameras()[index], Pose(*pose.seven[:4], *scale * pose.translation)
        pixels = lens.project(now.apply(points))
        jacobian = projection_jacobian(lens, problem.terms[index], points, pose_row(now))
        by_pose, rows = jacobian[..., :6].reshape(-1, 6), np.zeros((pixels.size, len(root) + 1))
        rows[:, problem.lens_columns(index)] = jacobian[..., 6:].reshape(pixels.size, -1)
        rows[:, -1] = _differences(pixels, camera.project(now.apply(points)))
        by_rotation = projection_jacobian(lens, (), now.apply(points)).reshape(-1, 6)[:, :3]
        rotations = np.linalg.lstsq(by_rotation, rows)[0]
        radius = math.sqrt(np.mean(np.sum((pixels - (lens.cx, lens.cy)) ** 2, axis=1)))
        tolerance, focal = tolerances[index], focal_lengths_on_axis(lens)[0]
        own = Change.of(rows - by_rotation @ rotations, root, tolerance, SHIFT_THAT_MATTERS * radius)
        axis = Change.of(by_rotation @ rotations, root, ROTATION_THAT_MATTERS * focal, math.inf)
        if not index:
            of_first[:] = np.linalg.lstsq(by_pose, rows)[0]
            yield CameraChange(own, axis)
            continue
        rows[:, problem.view_columns[0][index]] = by_pose
        rows[:, -1] = _differences(pixels, camera.project(pose.apply(points)))
        rows -= by_pose @ np.kron(np.eye(2), now.rotation_matrix) @ of_first  # a motion of the whole rig
        rows -= np.outer(by_pose[:, 3:] @ now.translation, of_scale)
        rotations, matters = np.linalg.lstsq(by_rotation, rows)[0], RIG_ROTATION_THAT_MATTERS
        in_rig = Change.of(rows, root, tolerance, matters * focal)
        # A roll hardly moves a board near the centre; but unlike a lens, it is known beyond where it was seen.
        lever = diagonal_of_image(camera) / math.sqrt(12)  # the RMS distance of all pixels from the centre
        roll = Change.of(np.outer([lever, 0], rotations[2]), root, tolerance, matters * lever)
        yield CameraChange(own, axis, in_rig, roll, math.degrees(np.linalg.norm(rotations[:, -1])))


def _size(extrinsics: list[Pose]) -> float:
    return float(np.linalg.norm([pose.translation for pose in extrinsics])) or 1.0


def _differences(pixels: Floats, stored: Floats) -> Floats:
    """A point that the stored camera cannot see at all is off by as much as the points are spread."""
    return np.nan_to_num(pixels - stored, nan=float(np.ptp(pixels, axis=0).max())).ravel()


def _points_in_rig(refit: JointEstimate, camera: int) -> Floats:
    """An even sample of those that the camera saw."""
    views, state = refit.fit.views, refit.fit.state
    rows = np.flatnonzero(views.camera[views.view_idx] == camera)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).astype(int)]
    poses = refit.fit.rig_from_world[views.frame[views.view_idx[rows]]]
    return np.asarray(transform_points(poses, state.points[views.point_idx[rows], None])[:, 0])
