"""Whether two photos were taken from one spot.

A relative pose cannot tell while the lens is a guess: the directions that a wide lens sees from one spot look just
like a ball that a long lens sees from several. So a pure rotation is fitted, with a lens of its own.
"""

from dataclasses import replace

import numpy as np

from posefit.adjustment.fit import adjust
from posefit.adjustment.frames import Frames
from posefit.adjustment.reprojection import residual_lengths
from posefit.geometry.camera import diagonal_of_image
from posefit.geometry.pose import Pose
from posefit.geometry.similarity import align_points
from posefit.inference.noise import median
from posefit.inference.thresholds import ROUGH
from posefit.scene.constraints import TRANSLATION, Constraints
from posefit.scene.scene import Scene
from posefit.tasks.reconstruction.mapper import ROUGH_OPTIONS, Mapper

_AT_ORIGIN = Constraints(tuple((name, 0.0) for name in TRANSLATION))
_MOST_POINTS = 200
_EXPLAINED = 1 / 3  # of the mapper's inlier threshold: the median residual that a rotation may leave
# With a long enough lens a rotation also explains a move along a flat scene.
# Times the diagonal, or the stated focal length.
_LONGEST_FOCAL = {
    "unknown": 4.0,
    "nominal": 1.3,
    "known": 1.3,
}


def is_from_one_spot(mapper: Mapper, scene: Scene, a: int, b: int) -> bool:
    """`mapper` has not begun, and `scene` has the cameras as given."""
    views, frames, origins = mapper.views, scene.frames, np.zeros((len(scene.frames), 3))
    shared = np.intersect1d(frames[a].point_idx, frames[b].point_idx, assume_unique=True)
    shared = shared[:: 1 + len(shared) // _MOST_POINTS]
    views = views.keeping(np.isin(views.view_idx, (a, b)) & np.isin(views.point_idx, shared))
    views = replace(views, point_idx=shared.searchsorted(views.point_idx))
    rays_a, rays_b = (
        np.nan_to_num(
            mapper.cameras[frames[k].camera_idx].unproject(views.pixels[views.view_idx == k]), nan=1.0
        )
        for k in (a, b)
    )
    rotation = align_points(np.vstack([rays_a, -rays_a]), np.vstack([rays_b, -rays_b]), with_scale=False)[1]
    start = mapper.state._replace(frames=mapper.state.frames.copy(), points=rays_a)
    start.frames[b] = Pose.from_matrix(np.column_stack([rotation, np.zeros(3)])).seven
    problem = replace(
        mapper.builder.problem(origins),
        frames=Frames.about(origins, {a: _AT_ORIGIN, b: _AT_ORIGIN}),
        known=mapper.builder.known,
        eliminates_points=True,
        loss="cauchy",
        loss_scale=mapper.max_error,
    )
    state = adjust(views, problem, start, ROUGH_OPTIONS, ROUGH).state
    given = scene.cameras[frames[a].camera_idx].camera
    longest = _LONGEST_FOCAL[given.focal] * (
        diagonal_of_image(given) if given.focal == "unknown" else given.fx
    )
    is_explained = median(residual_lengths(views, problem, state)) < _EXPLAINED * mapper.max_error
    return bool(is_explained and state.lenses[frames[a].camera_idx, 0] < longest)
