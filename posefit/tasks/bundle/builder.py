"""A bundle's scene, as the problem of an adjustment."""

from dataclasses import replace

import numpy as np

from posefit.adjustment.builder import ProblemBuilder, refuse_unfitted_spline
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.problem import Problem
from posefit.adjustment.residuals import PointPriors
from posefit.adjustment.views import State, Views
from posefit.geometry.rotation import product, quaternion_at
from posefit.geometry.similarity import Similarity
from posefit.geometry.transforms import about_centres, inverted
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.names import KnownPoints
from posefit.scene.scene import Scene

_MOST_KEPT_COORDINATES = 1500  # up to which the frames may be eliminated in place of the points
_MOST_COUPLING = 30e6  # numbers
_CENTRE_SAMPLE = 9


def in_world(fit: Adjustment) -> State:
    """The fit's state with each frame's pose about the world's origin, as the rest of this module takes it."""
    return fit.state._replace(frames=fit.rig_from_world)


def positions_of(state: State, frames: Ints) -> Floats:
    return inverted(state.frames[frames])[:, 4:]


def transformed(state: State, world_from_model: Similarity) -> State:
    scale = np.repeat([1.0, world_from_model.scale], [4, 3])
    model_from_world = world_from_model.rigid.inverse()
    translations = about_centres(state.frames * scale, model_from_world.translation)[:, 4:]
    rotations = product(quaternion_at(state.frames.T), quaternion_at(model_from_world.seven))
    frames, points = np.column_stack([*rotations, translations]), world_from_model.points(state.points)
    return state._replace(frames=frames, extrinsics=state.extrinsics * scale, points=points)


class BundleBuilder(ProblemBuilder):
    def __init__(self, scene: Scene) -> None:
        refuse_unfitted_spline(scene)
        super().__init__(scene)
        self.known = self.names.known_points()

    @property
    def is_in_world(self) -> bool:
        """Whether the scene itself says something of its poses or points."""
        return bool(self.frame_constraints or len(self.known.point_idx))

    def problem_at(
        self, views: Views, state: State, known: KnownPoints, noise: float
    ) -> tuple[Problem, State]:
        """From a state in the world."""
        problem = replace(self.problem(_centres(views, state)), known=known, noise=noise)
        if ((known.sigma > 0) & (known.sigma < np.inf)).any():
            problem = problem.adding(PointPriors(known))
        points = state.points
        if len(known.point_idx):
            points = points.copy()
            points[known.point_idx] = np.where(known.sigma == 0, known.coordinates, points[known.point_idx])
        start = state._replace(frames=about_centres(state.frames, problem.frames.centres), points=points)
        return with_elimination(problem, len(points)), start


def with_elimination(problem: Problem, points: int) -> Problem:
    """The points are eliminated, but for those that a residual links. In a long video of few, the frames are."""
    kept, frames, is_kept = 3 * points + problem.camera_size, problem.first_shared, np.zeros(points, bool)
    if kept <= _MOST_KEPT_COORDINATES and frames * kept <= _MOST_COUPLING and 3 * points < frames:
        return problem.keeping_points(~is_kept)
    for residual in problem.residuals:
        is_kept[residual.linked_points()] = True
    return replace(problem.keeping_points(is_kept) if is_kept.any() else problem, eliminates_points=True)


def _centres(views: Views, state: State) -> Floats:
    """A frame rotates about the median of some of its points, since others may be very far."""
    centres, full = np.zeros((len(state.frames), 3)), views.counts.nonzero()[0]
    rows = views.first[full, None] + views.counts[full, None] * np.arange(_CENTRE_SAMPLE) // _CENTRE_SAMPLE
    sample = state.points.take(views.point_idx.take(rows), axis=0)
    sample.sort(axis=1)
    centres[views.frame[full]] = sample[:, _CENTRE_SAMPLE // 2]
    return centres
