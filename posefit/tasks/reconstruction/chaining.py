"""A photo's pose from its matches with a registered neighbour, where it sees few of the model's points.

Those few lie in a strip at its edge, and fix a pose poorly. The many matches fix all of it but the baseline's length.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from posefit.adjustment.views import State, Views
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Mask
from posefit.two_view.fit import fit_relative_pose

_MANY_MORE = 2  # times the points that the photo sees


def chained_poses(
    views: Views, state: State, cameras: Sequence[Camera], is_registered: Mask, photo: int
) -> Iterator[Pose]:
    """One for each relative pose; none unless a neighbour shares many more tracks than there are points to see."""
    own, is_seen = slice(*views.first[photo : photo + 2]), np.zeros(len(state.points), bool)
    is_seen[views.point_idx[own]] = True
    shared = np.diff(np.flatnonzero(is_seen[views.point_idx]).searchsorted(views.first)) * is_registered
    points, neighbour = state.points[views.point_idx[own]], int(shared.argmax())
    if shared[neighbour] < _MANY_MORE * np.count_nonzero(is_placed := ~np.isnan(points[:, 0])):
        return
    other, camera = slice(*views.first[neighbour : neighbour + 2]), cameras[views.camera[photo]]
    _, in_other, in_own = np.intersect1d(views.point_idx[other], views.point_idx[own], return_indices=True)
    pixels = views.pixels[other][in_other], views.pixels[own][in_own]
    fit = fit_relative_pose(*pixels, cameras[views.camera[neighbour]], camera)
    rays = np.nan_to_num(camera.unproject(views.pixels[own][is_placed]), nan=1.0)
    for relative in [fit.pose, *fit.alternatives[:1]] if fit.parallax else ():
        rotated = Pose(*relative.seven[:4]) @ Pose(*state.frames[neighbour])
        # Each point lies on its ray: ray × (rotated point + length · translation) = 0.
        misses = np.cross(rays, rotated.apply(points[is_placed]))
        per_length = np.cross(rays, relative.translation)
        length = -np.median(np.vecdot(misses, per_length) / (np.vecdot(per_length, per_length) + 1e-12))
        if length > 0:
            yield Pose(1, 0, 0, 0, *length * relative.translation) @ rotated
