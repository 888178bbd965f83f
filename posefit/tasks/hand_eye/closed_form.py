"""The two fixed transforms in closed form, from each station's own pose of the target.

With C = cam_from_target and F = mount_from_holder, they are the A and Y of A C = F Y. The rotations come from Shah's
method (2013), which needs rotations about two axes, or from Li's (2010), which uses the translations too and so copes
with one axis or none. Each is solved for many subsets of the stations at once, so that wrong stations cannot decide it.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posefit.geometry.transforms import (
    compose,
    inverted,
    nearest_rotations,
    pose_rows,
    rotation_matrices,
    transform_points,
)
from posefit.inference.thresholds import BAD_VIEW, MOST_BOARD_SCALE, MOST_REJECTED
from posefit.runtime.arrays import Floats, Ints, Mask

_SUBSETS, _SUBSET_SIZE = 24, 4  # with a third of the stations wrong, one is clean 99 times in 100
_MOST_ANCHORS = 12
_FINEST_MISS = 1e-3  # a share of the distance


class InitialGuess(NamedTuple):
    cam_from_mount: Floats  # (7,)
    holder_from_target: Floats  # (7,)
    symmetry: Ints  # (n,): from which end each station read the board
    is_inlier: Mask  # (n,)
    miss: float  # the stations' geometric mean, as a share of the distance


class Stations:
    """The target's poses, in each of the ways that its symmetries allow."""

    def __init__(self, cam_from_target: Floats, points: Floats, symmetries: Floats, seed: int) -> None:
        count, self._centre = len(cam_from_target), points.mean(axis=0)
        readings = compose(cam_from_target[:, None], inverted(symmetries))
        self._rotations = rotation_matrices(readings.reshape(-1, 7)).reshape(count, -1, 3, 3)  # (n, S, 3, 3)
        centres = transform_points(cam_from_target, self._centre[None])[:, 0]
        self.distance = float(np.median(np.linalg.norm(centres, axis=1)))
        self._centres = centres / self.distance  # lengths are in this unit, so that they weigh as angles do
        self._radius = math.sqrt(points.var(axis=0).sum()) / self.distance
        self._anchors = np.unique(np.linspace(0, count - 1, _MOST_ANCHORS).round().astype(int))
        self._subsets = np.ones((1, count))
        if count > _SUBSET_SIZE + 1:
            ranks = np.random.default_rng(seed).random((_SUBSETS, count)).argsort(axis=1)
            self._subsets = np.vstack([self._subsets, ranks < _SUBSET_SIZE])

    @cached_property
    def _angles(self) -> Floats:
        """(anchors, S, n, S)"""
        return _angles_between(self._rotations[self._anchors], self._rotations)

    def _angle_errors(self, robot: Floats) -> Floats:
        """The camera rotates between two stations by the angle that the robot does, however it is mounted."""
        rotations = rotation_matrices(robot)
        return np.asarray(
            np.abs(self._angles - _angles_between(rotations[self._anchors], rotations)[:, None, :, None])
        )

    def angle_error(self, robot: Floats) -> float:
        """A quick test of a convention, in radians: the most of the share of pairs in which both stations are sound."""
        errors = self._angle_errors(robot)[:, 0].min(axis=2)
        errors = np.sort(errors, axis=None)[len(errors) :]  # an anchor agrees with itself
        return float(errors[int((1 - MOST_REJECTED) ** 2 * len(errors))])

    def _symmetry_by_angles(self, robot: Floats) -> Ints:
        """From each anchor in turn, then by the vote of all. The choice that agrees best is taken."""
        errors, anchors = self._angle_errors(robot), np.arange(len(self._anchors))
        choices = errors[:, 0].argmin(axis=2)  # (anchors, n)
        votes = np.sqrt(errors[anchors, choices[:, self._anchors]]).sum(axis=1)  # (anchors, n, S)
        return np.asarray(votes[votes.min(axis=2).sum(axis=1).argmin()].argmin(axis=1))

    def solve(self, mount_from_holder: Floats) -> InitialGuess:
        robot = np.dstack([rotation_matrices(mount_from_holder), mount_from_holder[:, 4:] / self.distance])
        symmetry = self._symmetry_by_angles(mount_from_holder)
        weights = self._subsets
        each = np.arange(len(robot))
        for _ in range(2):
            mount, holder, misses = self._solutions(robot, self._rotations[each, symmetry], weights)
            ignored = int(MOST_REJECTED * len(each) * (len(self._subsets) > 1))
            typical = np.sort(misses, axis=1)[:, -1 - ignored]
            best = typical.argmin()
            expected = mount[best, :3, :3].T @ robot[:, :3, :3] @ holder[best, :3, :3]
            symmetry = np.einsum("nsij,nij->ns", self._rotations, expected).argmax(axis=1)
            is_inlier = misses[best] < BAD_VIEW * max(typical[best], _FINEST_MISS)
            weights = is_inlier[None].astype(float)
        mount, holder = mount[best], holder[best]
        mount[:3, 3] *= self.distance
        holder[:3, 3] = self.distance * holder[:3, 3] - holder[:3, :3] @ self._centre
        miss = math.exp(np.log(misses[best] + _FINEST_MISS).mean())
        mount, holder = pose_rows(np.array([mount, holder])[:, :3, :3], np.array([mount, holder])[:, :3, 3])
        return InitialGuess(inverted(mount), holder, symmetry, is_inlier, miss)

    def _solutions(self, robot: Floats, rotations: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row of `weights` and each method: A and Y, as [R | t], and each station's miss."""
        robot_rotations, identity = robot[:, :3, :3], np.broadcast_to(np.eye(3), rotations.shape)
        by_offsets = np.concatenate([identity, -robot_rotations], axis=2)  # (n, 3, 6), by t_A and t_Y
        both = (
            _by_shah(robot_rotations, rotations, weights),
            self._by_li(robot, rotations, by_offsets, weights),
        )
        mount, weights = nearest_rotations(np.concatenate(both)), np.tile(weights, (2, 1))
        implied = robot_rotations.mT @ mount[:, None] @ rotations  # (k, n, 3, 3): each station's R_Y
        holder = nearest_rotations(np.einsum("kn,knij->kij", weights, implied))

        # t_A − R_F t_Y = t_F − s R_A t_C, for the robot's part and the camera's apart.
        seen = self._centres @ mount.mT
        sides = np.stack([np.broadcast_to(robot[:, :3, 3], seen.shape), seen], axis=3)
        offsets = _least_squares(by_offsets, sides, weights)
        moved, seen = np.moveaxis(sides - by_offsets @ offsets[:, None], 3, 0)
        scale = np.vecdot(weights, np.vecdot(moved, seen)) / (
            np.vecdot(weights, np.vecdot(seen, seen)) + 1e-12
        )
        scale = scale.clip(1 / MOST_BOARD_SCALE, MOST_BOARD_SCALE)[:, None, None]
        angles = np.linalg.norm(implied - holder[:, None], axis=(2, 3)) / math.sqrt(2)
        misses = np.hypot(np.linalg.norm(moved / scale - seen, axis=2), self._radius * angles)
        translations = offsets[..., 0] - offsets[..., 1]  # the fit starts with the board as stated
        return np.dstack([mount, translations[:, :3]]), np.dstack([holder, translations[:, 3:]]), misses

    def _by_li(self, robot: Floats, rotations: Floats, by_offsets: Floats, weights: Floats) -> Floats:
        """Linear in the entries of R_A and R_Y, and in t_A and t_Y."""
        count, identity = len(robot), np.eye(3)
        rows, sides = np.zeros((count, 12, 24)), np.zeros((1, count, 12, 1))
        rows[:, :9, :9] = np.einsum("ia,nbj->nijab", identity, rotations).reshape(-1, 9, 9)
        rows[:, :9, 9:18] = -np.einsum("nia,bj->nijab", robot[:, :3, :3], identity).reshape(-1, 9, 9)
        rows[:, 9:, :9] = np.einsum("ia,nb->niab", identity, self._centres).reshape(-1, 3, 9)
        rows[:, 9:, 18:], sides[0, :, 9:, 0] = by_offsets, robot[:, :3, 3]
        return _least_squares(rows, sides, weights)[:, :9].reshape(-1, 3, 3)


def _by_shah(robot_rotations: Floats, rotations: Floats, weights: Floats) -> Floats:
    """vec(R_A) is the first singular vector of Σ R_F ⊗ R_C."""
    products = np.einsum("nac,nbd->nabcd", robot_rotations, rotations).reshape(-1, 81)
    mount = np.linalg.svd((weights @ products).reshape(-1, 9, 9))[0][..., 0].reshape(-1, 3, 3)
    return np.asarray(mount * np.copysign(1, np.linalg.det(mount))[:, None, None])


def _least_squares(rows: Floats, sides: Floats, weights: Floats) -> Floats:
    """(k, m, r), from each station's rows (n, j, m) and sides (k, n, j, r). What is unobservable is 0."""
    normals = np.tensordot(weights, rows.mT @ rows, 1) + 1e-5 * np.eye(rows.shape[2])
    return np.asarray(np.linalg.solve(normals, (weights[..., None, None] * (rows.mT @ sides)).sum(axis=1)))


def _angles_between(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.arccos(((np.tensordot(first, second, ([-2, -1], [-2, -1])) - 1) / 2).clip(-1, 1)))
