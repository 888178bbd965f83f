"""A map from no guess.

Each view gives its marker's position well, and its rotation as one of two mirror images. Along the strongest tree of
links, a pair of markers takes the relative rotation that most of its frames allow. Then all rotations are averaged,
each view voting with its nearer image, which closes the loops; and the positions follow linearly.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.adjustment.fit import adjust
from posefit.adjustment.frames import Frames
from posefit.adjustment.initial_poses import propose_poses
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import linearise
from posefit.adjustment.views import IDENTITY, State, Views
from posefit.geometry.transforms import (
    compose,
    mirror_transforms,
    nearest_rotations,
    pose_rows,
    rotation_matrices,
)
from posefit.inference.noise import Noise
from posefit.inference.thresholds import FINEST_NOISE, ROUGH
from posefit.runtime.arrays import Floats, Ints
from posefit.solver.options import Options
from posefit.tasks.marker_map.graph import by_frame_and_marker, spanning_tree

_USUAL_ANGLE = np.radians(6.0)  # by which a view's rotation errs
_USUAL_MISS = 0.05  # likewise its position, as a share of the distance
_MOST_EVIDENCE = 4.0  # of one view, in log odds: real errors have long tails
_MOST_VOTERS = 12
_ROUNDS = 6


class OwnPoses(NamedTuple):
    """Of each view on its own."""

    cam_from_marker: Floats  # (V, 2, 7): the two mirror poses
    penalties: Floats  # (V, 2): how much less likely each is than the better
    weights: Floats  # (V,): small for a small marker, or for corners that no square explains


def normals_of(markers: Floats) -> Floats:
    """Of markers with these poses (n, 7)."""
    return rotation_matrices(markers)[..., 0]


def apparent_sides(views: Views) -> Floats:
    """(V,), in pixels, where each view has its four corners."""
    return np.asarray(np.sqrt(2 * views.pixels.reshape(-1, 4, 2).var(axis=1).sum(axis=1)))


def own_poses(views: Views, problem: Problem, lens: Floats, square: Floats) -> OwnPoses:
    """`square` is any marker's corners."""
    count, alike = len(views.chain), replace(views, point_idx=views.point_idx % 4)
    proposed = propose_poses(alike, square, problem.cameras[0], lens, np.arange(count))
    proposed[~proposed[:, :4].any(axis=1)] = 1, 0, 0, 0, 0, 0, -1  # out of sight
    second = compose(mirror_transforms(proposed[:, 4:], normals_of(proposed), np.zeros(3)), proposed)
    chain = np.column_stack([np.arange(count), np.zeros((count, 2), np.int64)])
    alone = Problem(
        Frames.about(np.zeros((count, 3))), problem.extrinsics, problem.with_terms([()]).intrinsics
    )
    poses, squares = zip(
        *(
            _refined(replace(alike, chain=chain), alone, State(each, IDENTITY, lens[None], square))
            for each in (proposed, second)
        ),
        strict=True,
    )
    least = np.minimum(*squares)
    # A view has 2 degrees of freedom.
    variance = max(Noise.from_median(np.sqrt(least)).sigma, FINEST_NOISE) ** 2
    penalties = np.minimum((np.column_stack(squares) - least[:, None]) / (2 * variance), _MOST_EVIDENCE)
    return OwnPoses(
        np.stack(poses, axis=1), penalties, apparent_sides(views) / (1 + least / (20 * variance)) + 1e-9
    )


def _refined(views: Views, problem: Problem, start: State) -> tuple[Floats, Floats]:
    """Each view's pose, and its squared residuals."""
    in_sight = linearise(views, problem, start, residuals_only=True).squares < 1e12
    fit = adjust(views.keeping(in_sight[views.view_idx]), problem, start, Options(max_iterations=4), ROUGH)
    return fit.state.frames, np.where(in_sight, fit.linearised.squares, 1e12)


def initial_map(views: Views, own: OwnPoses, root: int) -> tuple[Floats, Floats]:
    """`cam_from_world` (F, 7) and `world_from_marker` (M, 7). The frames must link all markers to the root."""
    shape = int(views.frame.max()) + 1, int(views.target.max()) + 1
    view_at = by_frame_and_marker(views, np.arange(1.0, len(views.chain) + 1), shape).astype(np.int64) - 1
    rotations = rotation_matrices(own.cam_from_marker.reshape(-1, 7)).reshape(-1, 2, 3, 3)
    weights = by_frame_and_marker(views, own.weights, shape)
    markers = np.tile(np.eye(3), (shape[1], 1, 1))
    for parent, child in spanning_tree(weights.T @ weights, root):
        shared = _strongest(weights[:, parent] * weights[:, child])
        a, b = view_at[shared, parent], view_at[shared, child]
        relative = rotations[a, :, None].mT @ rotations[b, None]
        penalties = own.penalties[a, :, None] + own.penalties[b, None]
        markers[child] = markers[parent] @ _consensus(relative.reshape(-1, 4, 3, 3), penalties.reshape(-1, 4))
    of_frames = [view_at[frame, _strongest(row)] for frame, row in enumerate(weights)]
    cameras = np.array(
        [_consensus(rotations[v] @ markers[views.target[v], None].mT, own.penalties[v]) for v in of_frames]
    )
    of_markers = [view_at[_strongest(column), marker] for marker, column in enumerate(weights.T)]
    markers = np.array(  # all of a marker's frames know more than those of one pair
        [_consensus(cameras[views.frame[v], None].mT @ rotations[v], own.penalties[v]) for v in of_markers]
    )

    for _ in range(_ROUNDS):
        misses = _misses(rotations, (cameras[views.frame] @ markers[views.target])[:, None])
        nearer = np.arange(len(misses)), (np.log1p(misses) + own.penalties).argmin(axis=1)
        cameras, markers = _averaged(
            views, rotations[nearer], own.weights / (1 + misses[nearer]), root, shape
        )
    offsets = np.vecdot(cameras[views.frame].mT, own.cam_from_marker[nearer][:, None, 4:])
    eyes, centres = _positions(views, offsets, own.weights / (1 + misses[nearer]), root, shape)
    return pose_rows(cameras, -np.vecdot(cameras, eyes[:, None])), pose_rows(markers, centres)


def _strongest(weights: Floats) -> Ints:
    candidates = weights.nonzero()[0]
    return candidates[np.argsort(-weights[candidates])[:_MOST_VOTERS]]


def _misses(a: Floats, b: Floats) -> Floats:
    """The squared angles between rotations, in usual ones: the trace of AᵀB is about 3 − angle²."""
    return np.asarray(np.maximum(3 - np.einsum("...ij,...ij->...", a, b), 0.0) / _USUAL_ANGLE**2)


def _consensus(rotations: Floats, penalties: Floats) -> Floats:
    """Of some voters' alternatives (n, k, 3, 3), the one that suits them best, each taking its nearest."""
    candidates = rotations.reshape(-1, 3, 3)
    costs = np.log1p(_misses(candidates[:, None, None], rotations)) + penalties
    return np.asarray(candidates[costs.min(axis=2).sum(axis=1).argmin()])


def _averaged(
    views: Views, cam_from_marker: Floats, weights: Floats, root: int, shape: tuple[int, int]
) -> tuple[Floats, Floats]:
    """The rotations with the least Σ weight |cam_from_world − cam_from_marker · marker_from_world|²."""
    table = by_frame_and_marker(views, weights, shape)
    coupling = np.zeros((shape[0], 3, shape[1], 3))
    coupling[views.frame, :, views.target] = weights[:, None, None] * cam_from_marker
    flat = coupling.reshape(3 * shape[0], -1)
    reduced = np.diag(table.sum(axis=0).repeat(3)) - flat.T @ (flat / table.sum(axis=1).repeat(3)[:, None])
    anchor, span = np.zeros((len(reduced), 3)), slice(3 * root, 3 * root + 3)
    anchor[span] = table[:, root].sum() * np.eye(3)
    reduced[span, span] += anchor[span]
    marker_from_world = nearest_rotations(np.linalg.solve(reduced, anchor).reshape(-1, 3, 3))
    marker_from_world = marker_from_world @ marker_from_world[root].T
    return nearest_rotations(
        (flat @ marker_from_world.reshape(-1, 3)).reshape(-1, 3, 3)
    ), marker_from_world.mT


def _positions(
    views: Views, offsets: Floats, weights: Floats, root: int, shape: tuple[int, int]
) -> tuple[Floats, Floats]:
    """Of the cameras and the markers, from each view's `offsets` between them, reweighted against wrong ones."""
    squares, misses = np.vecdot(offsets, offsets), np.zeros(len(offsets))
    for _ in range(_ROUNDS):
        shares = weights / (squares + misses / _USUAL_MISS**2)
        table, pulls = by_frame_and_marker(views, shares, shape), (shares[:, None] * offsets).T
        on_cameras, on_markers = (
            np.array([np.bincount(idx, each) for each in pulls]).T for idx in views.chain.T[::2]
        )
        totals = table.sum(axis=1, keepdims=True)
        reduced = np.diag(table.sum(axis=0)) - table.T @ (table / totals)
        reduced[root, root] += table[:, root].sum()
        centres = np.linalg.solve(reduced, on_markers - table.T @ (on_cameras / totals))
        eyes = (table @ centres - on_cameras) / totals
        misses = np.square(centres[views.target] - eyes[views.frame] - offsets).sum(axis=1)
    return eyes - centres[root], centres - centres[root]
