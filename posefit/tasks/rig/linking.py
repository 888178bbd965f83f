"""A rig's start, from each view's own pose.

Any frame that two cameras share gives their relative pose, once for each end that the board may have been
read from. The one that predicts the other shared frames best links the two, and the strongest links place
all the cameras. Then each frame takes its pose from the view that the others agree with.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posefit.adjustment.views import Views
from posefit.errors import InputError
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at, quaternion_from_matrix
from posefit.geometry.similarity import align_points
from posefit.geometry.transforms import compose, inverted, transform_points
from posefit.geometry.vectors import ZERO, dot, plus, store_vector, times, unit, vector_at
from posefit.inference.noise import median
from posefit.inference.thresholds import UNUSUAL_SYNC_ERROR
from posefit.runtime.arrays import Floats, Ints, Mask, as_floats
from posefit.runtime.compiled import kernel, routine
from posefit.tasks.rig.symmetry import Symmetries

AGREEING = 0.4
"""The most that a view may be missed by, over the board's apparent radius, and still count as agreeing."""

_PROBES = np.arange(6) * 0.6180339887 % 1  # which of a view's points stand for it
_MOST_PROPOSERS = 10
_COST_OF_SYMMETRY = 0.003  # where all else is equal, a board was read from the right end


class ViewPoses:
    """Each view's own pose, and how far another pose would miss what it saw."""

    def __init__(self, views: Views, points: Floats, cam_from_world: Floats, symmetries: Symmetries) -> None:
        self.views, self.cam_from_world, self.symmetries = views, cam_from_world, symmetries
        rows = views.first[:-1, None] + (views.counts[:, None] * _PROBES).astype(np.int64)
        probes = points.take(views.point_idx[rows], axis=0)
        self.probes = transform_points(symmetries.poses, probes[:, None])  # (V, S, k, 3)
        self.in_cam = transform_points(cam_from_world, probes)  # (V, k, 3)

    def misses(self, cam_from_world: Floats, which: Ints) -> Floats:
        """(..., n, S), for poses (..., n, 7) of the views `which`, under each symmetry of the board."""
        poses = as_floats("poses", cam_from_world).reshape(-1, len(which), 7)
        misses = _misses(poses, np.ascontiguousarray(which), self.probes, self.in_cam)
        return misses.reshape(*cam_from_world.shape[:-1], -1)


@kernel
def _misses(poses: Floats, which: Ints, probes: Floats, in_cam: Floats) -> Floats:
    """The RMS angle between where each pose puts a view's probes and where it saw them, over their own."""
    misses, rays = np.empty((len(poses), len(which), probes.shape[1])), np.empty((in_cam.shape[1], 3))
    for at, view in enumerate(which):
        scatter = _fill_rays(in_cam[view], rays) + 1e-24
        for tried in range(len(poses)):
            for symmetry in range(probes.shape[1]):
                misses[tried, at, symmetry] = math.sqrt(
                    _gaps(poses[tried, at], probes[view, symmetry], rays) / scatter
                )
    return misses


@routine
def _fill_rays(in_cam: Floats, rays: Floats) -> float:
    """Returns the sum of their squared distances from their mean."""
    total = ZERO
    for k in range(len(rays)):
        store_vector(rays[k], 0, unit(vector_at(in_cam[k], 0)))
        total = plus(total, 1.0, vector_at(rays[k], 0))
    return max(len(rays) - dot(total, total) / len(rays), 0.0)


@routine
def _gaps(pose: Floats, probes: Floats, rays: Floats) -> float:
    rotation, total = matrix_from_quaternion(quaternion_at(pose)), 0.0
    for k in range(len(rays)):
        moved = plus(times(rotation, vector_at(probes[k], 0)), 1.0, vector_at(pose, 4))
        gap = plus(vector_at(rays[k], 0), -1.0 / math.sqrt(dot(moved, moved) + 1e-300), moved)
        total += dot(gap, gap)
    return total


class Link(NamedTuple):
    strength: float  # about how many frames agree
    second_from_first: Floats
    is_ambiguous: bool  # the board's other end would do as well


def _link(view_poses: ViewPoses, first: Ints, second: Ints) -> Link:
    """From two cameras' views of the same frames."""
    count, first_from_world = len(first), view_poses.cam_from_world[first]
    tried = np.arange(0, count, -(-count // _MOST_PROPOSERS))
    ends = compose(view_poses.cam_from_world[second[tried], None], inverted(view_poses.symmetries.poses))
    proposals = compose(ends, inverted(first_from_world[tried])[:, None])  # (tried, S, 7)
    misses = view_poses.misses(compose(proposals[:, :, None], first_from_world), second)
    costs = misses + _COST_OF_SYMMETRY * (np.arange(misses.shape[3]) > 0)
    scores = np.minimum(costs.min(axis=3), AGREEING).mean(axis=2)
    frame, symmetry = divmod(int(scores.argmin()), scores.shape[1])
    is_ambiguous = (
        int(np.count_nonzero(scores[frame] < 1.25 * scores[frame, symmetry] + 3 * _COST_OF_SYMMETRY)) > 1
    )

    misses = misses[frame, symmetry]
    least = misses.min(axis=1)
    agree = (least <= min(AGREEING, UNUSUAL_SYNC_ERROR * median(least))).nonzero()[0]
    probes = view_poses.probes[second[agree], misses[agree].argmin(axis=1)]
    in_first, in_second = transform_points(first_from_world[agree], probes), view_poses.in_cam[second[agree]]
    _, rotation, translation = align_points(
        in_first.reshape(-1, 3), in_second.reshape(-1, 3), with_scale=False
    )
    pose = np.array([*quaternion_from_matrix(rotation.tolist()), *translation])
    return Link(float(len(agree) - least[agree].sum() / AGREEING), pose, is_ambiguous)


def view_table(views: Views, cameras: int) -> Ints:
    """(F, C): each view that has observations; −1 elsewhere."""
    table = np.full((views.frame[-1] + 1, cameras), -1)
    table[views.frame, views.camera] = np.where(views.counts > 0, np.arange(len(views.frame)), -1)
    return table


def check_connected(table: Ints, is_placed: Mask, names: Sequence[str]) -> None:
    """Cameras whose poses are known are tied to each other already."""
    is_seen = table >= 0
    reaches = is_seen.T @ is_seen | (is_placed[:, None] & is_placed)
    for _ in range((len(names) - 2).bit_length()):  # each squaring doubles the longest chain
        reaches = reaches @ reaches
    if not reaches.all():
        groups = dict.fromkeys(", ".join(itertools.compress(names, row)) for row in reaches)
        raise InputError(
            "cameras",
            f"they fall into groups that share no view of the board: {' | '.join(groups)}. Add frames in "
            "which cameras of two groups see it at once, or check that the frames are numbered alike.",
        )


def place_cameras(
    view_poses: ViewPoses, table: Ints, known: dict[int, Floats]
) -> tuple[Floats, list[tuple[int, int]]]:
    """Every `cam_from_rig` (C, 7), and the ambiguous links that it rests on. The cameras must be connected."""
    placed, links, doubtful = dict(known), {}, []
    for a, b in itertools.combinations(range(table.shape[1]), 2):
        shared = table[(table[:, a] >= 0) & (table[:, b] >= 0)]
        if len(shared) and not (a in known and b in known):
            links[a, b] = _link(view_poses, shared[:, a], shared[:, b])
    while len(placed) < table.shape[1]:
        reaching = [pair for pair in links if (pair[0] in placed) != (pair[1] in placed)]
        a, b = max(reaching, key=lambda pair: (not links[pair].is_ambiguous, links[pair].strength))
        _, b_from_a, is_ambiguous = links[a, b]
        placed |= (
            {b: compose(b_from_a, placed[a])} if a in placed else {a: compose(inverted(b_from_a), placed[b])}
        )
        doubtful += [(a, b)] if is_ambiguous else []
    return np.array([placed[camera] for camera in range(len(placed))]), doubtful


class Placing(NamedTuple):
    rig_from_world: Floats  # (F, 7)
    symmetry: Ints  # (V,)
    miss: Floats  # (V,): by the frame's pose; NaN for the view that gave it, and for those not in the table


def place_frames(view_poses: ViewPoses, table: Ints, cam_from_rig: Floats) -> Placing:
    """Of views that read the board from different ends, the majority stands; in a tie, the first camera."""
    views, count = view_poses.views, len(view_poses.views.frame)
    proposals = compose(inverted(cam_from_rig)[views.camera], view_poses.cam_from_world)
    frame, a, b = np.nonzero((table[:, :, None] >= 0) & (table[:, None, :] >= 0))
    giver, taker = table[frame, a], table[frame, b]
    misses = view_poses.misses(compose(cam_from_rig[b], proposals[giver]), taker)
    least = misses.min(axis=1)
    symmetry = np.where(least < AGREEING, misses.argmin(axis=1), 0)
    discord = np.bincount(giver, np.minimum(least, AGREEING), count)
    source = table[np.arange(len(table)), np.where(table >= 0, discord[table], np.inf).argmin(axis=1)]
    is_taken = giver == source[frame]
    symmetry_of, miss = np.zeros(count, dtype=np.int64), np.full(count, np.nan)
    symmetry_of[taker[is_taken]], miss[taker[is_taken]] = symmetry[is_taken], least[is_taken]
    miss[source[source >= 0]] = np.nan
    rig_from_world, rows = proposals[source], view_poses.symmetries.rows

    for frame_idx in set(views.frame[symmetry_of > 0].tolist()):
        own = table[frame_idx][table[frame_idx] >= 0]
        usual = max(symmetry_of[own].tolist(), key=symmetry_of[own].tolist().count)
        rig_from_world[frame_idx] = compose(rig_from_world[frame_idx], view_poses.symmetries.poses[usual])
        undone = np.argsort(rows[usual])[rows[symmetry_of[own]]]
        symmetry_of[own] = (undone[:, None] == rows).all(axis=2).argmax(axis=1)
    return Placing(rig_from_world, symmetry_of, miss)
