"""Points from the rays of posed views."""

from collections.abc import Sequence

import numpy as np

from posefit.engine.arrays import Floats, Ints, Mask
from posefit.fitting.joint.starts import rotation_matrices
from posefit.fitting.joint.views import Views
from posefit.geometry.camera import Camera

_ROUNDS = 5
_FAR = 30.0  # times the typical distance: where a point starts if its rays do not meet ahead


def view_frames(views: Views, sevens: Floats, camera_count: int) -> tuple[Floats, Floats]:
    """Each view's rotation `cam_from_world` and its position. `sevens` are the frames', then the cameras'."""
    frames, mounts = sevens[views.frame], sevens[len(sevens) - camera_count + views.camera]
    mount_turns = rotation_matrices(mounts)
    rotations = mount_turns @ rotation_matrices(frames)
    shifts = np.einsum("vij,vj->vi", mount_turns, frames[:, 4:]) + mounts[:, 4:]
    return rotations, -np.einsum("vji,vj->vi", rotations, shifts)


def triangulate(views: Views, cameras: Sequence[Camera], sevens: Floats, count: int) -> Floats:
    """(count, 3); NaN for a point with fewer than two rays. A wild ray among several counts for little."""
    rotations, positions = view_frames(views, sevens, len(cameras))
    rays = np.empty((len(views.pixels), 3))
    for view in np.flatnonzero(views.counts):
        run = slice(*views.first[view : view + 2])
        rays[run] = cameras[views.camera[view]].unproject(views.pixels[run]) @ rotations[view]
    usable = np.isfinite(rays[:, 0])
    usable &= np.bincount(views.point_idx[usable], minlength=count)[views.point_idx] > 1
    points = np.full((count, 3), np.nan)
    if usable.any():
        found, point_idx = np.unique(views.point_idx[usable], return_inverse=True)
        points[found] = _meeting_points(point_idx, positions[views.view_idx[usable]], rays[usable])
    return points


def _sums(point_idx: Ints, values: Floats) -> Floats:
    return np.column_stack([np.bincount(point_idx, column) for column in values.T])


def _meeting_points(point_idx: Ints, origins: Floats, rays: Floats) -> Floats:
    """Least squares of the angles to the rays, reweighted as by Cauchy's loss."""
    middles = _sums(point_idx, origins) / np.bincount(point_idx)[:, None]
    origins, weights = origins - middles[point_idx], np.ones((len(rays), 1))
    across = origins - rays * np.einsum("ni,ni->n", origins, rays)[:, None]
    for _ in range(_ROUNDS):
        along = np.stack([_sums(point_idx, weights * rays * rays[:, [k]]) for k in range(3)], axis=1)
        normals = _sums(point_idx, weights)[..., None] * (1 + 1e-12) * np.eye(3) - along
        points = np.linalg.solve(normals, _sums(point_idx, weights * across)[..., None])[..., 0]
        offsets = points[point_idx] - origins
        distances = np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-100
        misses = np.linalg.norm(offsets / distances - rays, axis=1, keepdims=True)
        nearness = np.minimum((np.median(distances) / distances) ** 2, 1e6) + 1e-6
        weights = nearness / (1 + (misses / (3 * np.median(misses) + 1e-9)) ** 2)
    is_behind: Mask = np.bincount(point_idx, misses[:, 0] > 1.0) >= np.bincount(point_idx) / 2
    ahead = _sums(point_idx, rays) / np.bincount(point_idx)[:, None]
    typical = float(np.median(distances))
    points[is_behind] = ahead[is_behind] * _FAR * (typical if typical > 1e-50 else 1.0)
    return points + middles
