"""The views' normal equations as a sparse arrow whose blocks are the points.

The kept columns are six for each frame, then the cameras' (rig poses and lens terms). Each view is a run,
and so is each prior on a pose or a lens: one without rows.
"""

from collections.abc import Sequence

import numpy as np

from posefit.engine.arrays import Floats, Ints
from posefit.engine.compiled import kernel
from posefit.engine.sparse_schur import BlockPriors, ColumnMap, SparseArrow, Structure
from posefit.engine.tracks import Tracks
from posefit.fitting.joint.linearise import Linearisation
from posefit.fitting.joint.model import Model
from posefit.fitting.joint.poses import fill_view_map, view_pose
from posefit.fitting.joint.views import State, Views
from posefit.geometry.rotation import matrix_from_quaternion
from posefit.geometry.vectors import dot, plus, store_vector, times, transposed, vector_at

_MOST_OUTWARD = 0.8  # of a point's inverse distance, that one step may take away

Priors = Sequence[tuple[Ints, Floats]]
"""Each prior's kept columns, and its rows [J | r] over them."""


class PointElimination:
    def __init__(self, views: Views, model: Model, start: State, prior_count: int) -> None:
        self._views, self._model, self._width = views, model, 6 + model.slots.shape[1]
        frames = len(start.poses) - len(start.lenses)
        self.first_camera_column = 6 * frames
        cameras = np.where(model.camera_columns < 0, -1, model.camera_columns + 6 * frames)
        self._places = np.hstack([6 * views.frame[:, None] + np.arange(6), cameras[views.camera]])
        run_first = np.append(views.first, np.full(prior_count, views.first[-1]))
        groups = _groups(views, model, frames)
        self.structure = Structure(run_first, views.point_idx, len(start.points), self._width, *groups)
        self.rows = np.zeros((len(views.pixels) + 1, 2, self._width + 1))[:-1]

    def arrow(self, state: State, bases: Floats, linearised: Linearisation, priors: Priors) -> SparseArrow:
        views, model, width, runs = self._views, self._model, self._width, self.structure.runs
        count, size = self._places.shape
        maps, turns = np.zeros((runs, width, size)), np.zeros((runs, 3, 3)) + np.eye(3)
        self.positions = np.empty((count, 3))
        _fill_maps(
            views.frame,
            views.camera,
            state.poses,
            model.charts.centres,
            bases,
            len(state.lenses),
            maps,
            turns,
            self.positions,
        )
        maps[:count, 6:, 12:] = np.eye(width - 6)
        places, normals = np.full((runs, size), -1), np.zeros((runs, width + 1, width + 1))
        places[:count], normals[:count] = self._places, linearised.normals
        for run, (columns, rows) in enumerate(priors, count):
            used = [*range(len(columns)), width]
            places[run, : len(columns)], maps[run, :, :width] = columns, np.eye(width)
            normals[run][np.ix_(used, used)] = rows.T @ rows
        row, entry = np.divmod(np.flatnonzero((maps != 0) & (places >= 0)[:, None]), size)
        to_runs = ColumnMap(row, places[row // width, entry], maps.reshape(-1, size)[row, entry])
        assert model.known is not None
        known = BlockPriors(
            model.known.point_idx, model.known.precisions(model.noise), model.known.residuals(state)
        )
        return SparseArrow(self.structure, self.rows, normals, turns, to_runs, known)

    def stepped_points(self, points: Floats, steps: Floats, arrow: SparseArrow) -> Floats:
        stepped, tracks = np.empty(points.shape), self.structure.tracks
        self.structure.over_blocks(
            _step_points, tracks, self.positions, points, steps, arrow.block_scales, stepped
        )
        return stepped


def _groups(views: Views, model: Model, frames: int) -> tuple[Ints, Ints]:
    """Each kept column's group and slot. A frame's group takes in a lens that is its alone."""
    is_free = model.camera_columns >= 0
    camera_group = frames + np.arange(len(is_free))
    is_sole = (np.bincount(views.camera)[views.camera] == 1) & (np.bincount(views.frame)[views.frame] == 1)
    camera_group[views.camera[is_sole]] = views.frame[is_sole]
    camera_slot = np.cumsum(is_free, axis=1) - 1 + 6 * (camera_group < frames)[:, None]
    group = np.concatenate([np.repeat(np.arange(frames), 6), np.repeat(camera_group, is_free.sum(axis=1))])
    return group, np.concatenate([np.tile(np.arange(6), frames), camera_slot[is_free]])


@kernel
def _fill_maps(
    view_frame: Ints,
    view_camera: Ints,
    poses: Floats,
    centres: Floats,
    bases: Floats,
    camera_count: int,
    maps: Floats,
    turns: Floats,
    positions: Floats,
) -> None:
    """Each view's map, with its shift along the world's axes: those columns are then its points' too."""
    view_map = np.empty((12, 6))
    for view, frame in enumerate(view_frame):
        camera_pose = poses[len(poses) - camera_count + view_camera[view]]
        fill_view_map(view_map, poses[frame], bases[frame], camera_pose)
        q, shift = view_pose(poses[frame], camera_pose)
        world_from_cam = transposed(matrix_from_quaternion(q))
        store_vector(
            positions[view], 0, plus(vector_at(centres[frame], 0), -1.0, times(world_from_cam, shift))
        )
        for k in range(3):
            store_vector(turns[view, k], 0, world_from_cam[k])
            for j in range(12):
                maps[view, k, j] = view_map[j, k]
                maps[view, 3 + k, j] = dot(world_from_cam[k], vector_at(view_map[j], 3))


@kernel
def _step_points(
    low: int,
    high: int,
    tracks: Tracks,
    positions: Floats,
    points: Floats,
    steps: Floats,
    scales: Floats,
    stepped: Floats,
) -> None:
    """Step in inverse distance from the nearest camera, in which a far point's images move linearly."""
    for point in range(low, high):
        place, step = vector_at(points[point], 0), vector_at(steps[point], 0)
        ray, nearest = place, np.inf
        for k in range(tracks.first[point], tracks.first[point + 1]):
            other = plus(place, -1.0, vector_at(positions[tracks.entries[k, 1]], 0))
            if dot(other, other) < nearest:
                ray, nearest = other, dot(other, other)
        outward = dot(step, ray) / nearest
        if outward > _MOST_OUTWARD:
            step, outward = plus(step, _MOST_OUTWARD - outward, ray), _MOST_OUTWARD
        for k in range(3):
            stepped[point, k] = place[k] + (step[k] / (1.0 - outward) if scales[point, k] > 0.0 else 0.0)
