"""Whether a photo's matches with the model tell its pose from the mirror pose.

A small flat patch, such as a poster, fits both. `fit_pose` takes the points as exact, so it reads their errors in depth
as relief, and can be sure of the wrong one. Every photo that was registered on that one would be folded with it.
"""

import numpy as np

from posefit.errors import FitError
from posefit.geometry.axes import axes_of
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.transforms import mirror_transforms
from posefit.inference.thresholds import FEWEST_MATCHES
from posefit.pnp.api import refine_pose
from posefit.runtime.arrays import Floats

_SAME_POSE = 15.0  # degrees: nearer than this, an adjustment finds its way from one to the other
_DECIDING = 4  # inliers: fewer could agree with a wrong pose by chance
_REACHES = (4.0, 1.0)  # in inlier thresholds: the mirror pose gathers inliers of its own
_FEW = 3 * FEWEST_MATCHES


def may_be_mirrored(points: Floats, pixels: Floats, camera: Camera, pose: Pose, max_error: float) -> bool:
    def errors(pose: Pose) -> Floats:
        """In inlier thresholds."""
        return np.asarray(np.hypot(*(pixels - camera.project(pose.apply(points))).T) / max_error)

    own = errors(pose)
    inliers = np.flatnonzero(own < 1)
    squares = np.sum((pixels - np.median(pixels[inliers], axis=0)) ** 2, axis=1)
    # Perspective is about radius² / focal. Where the threshold hides it, a few points do not even show their plane.
    beyond = own[squares / camera.fx > max_error]
    if len(inliers) < _FEW and np.count_nonzero(beyond < 1) < max(_DECIDING, len(beyond) / 2):
        return True
    # Without strays, which would tilt the plane.
    patch = inliers[squares[inliers] <= np.quantile(squares[inliers], 2 / 3)]
    axes = axes_of(points[patch])
    start = pose @ Pose(*mirror_transforms(axes.centre, axes.normal, np.array(pose.position)))
    try:
        mirror = refine_pose(points[patch], pixels[patch], camera, start)
        for reach in _REACHES:
            if (is_near := errors(mirror) < reach).sum() > _DECIDING:
                mirror = refine_pose(points[is_near], pixels[is_near], camera, mirror)
    except FitError:
        return False
    lead = np.sum(np.fmin(errors(mirror), 1) ** 2 - np.fmin(own, 1) ** 2)  # an outlier costs 1
    return mirror.angle_to(pose) > _SAME_POSE and bool(lead < _DECIDING)
