"""The blocks of parameters that frames share. Each has a name, a count of columns and a retraction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from posefit.adjustment.views import State, Views
from posefit.geometry.camera import Camera
from posefit.geometry.lenses import models
from posefit.geometry.pose import SEVEN
from posefit.geometry.rotation import quaternion_at, rotated, store_quaternion
from posefit.geometry.vectors import dot, matrix_at, plus, store_vector, times, vector_at
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.runtime.compiled import kernel, routine

POSE_COLUMNS = SEVEN[1:]
"""A rotation about the x axis is called qx, and so on."""

_ANY_TERM = models.MODELS["opencv14"].slots | {"f": models.FOCAL}


class Block(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def stepped(self, state: State, step: Floats) -> State: ...


class LocalJacobian(NamedTuple):
    columns: Ints  # (N, m): the few of a block's columns that each observation touches; −1 for none
    values: Floats  # (N, 2, m), weighted


class LocalBlock(Block, Protocol):
    """A block of which each observation touches only a few columns. The kernels need not know it."""

    def jacobian(self, views: Views, rows: Floats, target_from_cam: Floats) -> LocalJacobian:
        """From the observations' `Linearisation.rows` and the views' rotations."""


def _numbered(is_free: Mask) -> Ints:
    """Each free entry's count of those before it; −1 for the rest."""
    return np.where(is_free, is_free.cumsum().reshape(is_free.shape) - 1, -1)


@dataclass(frozen=True, eq=False)
class Poses:
    """The cameras' extrinsics or the targets' poses, each free or held as a whole."""

    name: str  # the field of `State`
    is_free: Sequence[bool] = (False,)

    @cached_property
    def size(self) -> int:
        return 6 * sum(self.is_free)

    @cached_property
    def columns(self) -> Ints:
        """(n, 6)"""
        return _numbered(np.array(self.is_free)[:, None].repeat(6, axis=1))

    def stepped(self, state: State, step: Floats) -> State:
        return state._replace(**{self.name: _step_poses(getattr(state, self.name), self.columns, step)})  # type: ignore[arg-type]


@kernel
def _step_poses(poses: Floats, columns: Ints, step: Floats) -> Floats:
    moved = poses.copy()
    for i, first in enumerate(columns[:, 0]):
        if first >= 0:
            store_quaternion(moved[i], rotated(quaternion_at(poses[i]), vector_at(step[first:], 0)))
            store_vector(moved[i], 4, plus(vector_at(poses[i], 4), 1.0, vector_at(step[first:], 3)))
    return moved


@dataclass(frozen=True, eq=False)
class Intrinsics:
    cameras: Sequence[Camera]  # for their models and sizes; a state has their values
    terms: Sequence[tuple[str, ...]]  # each camera's fitted ones; "f" is fx and fy as one
    name = "intrinsics"

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.terms))

    @cached_property
    def slots(self) -> Ints:
        """(C, K): the slot of each fitted term in the lens array. A camera with fewer than K repeats slot 0."""
        width, rows = max(map(len, self.terms)), []
        for camera, terms in zip(self.cameras, self.terms, strict=True):
            slots = _ANY_TERM | camera.slots
            rows.append([slots[term] for term in terms] + [0] * (width - len(terms)))
        return np.array(rows, dtype=np.int64)

    @cached_property
    def columns(self) -> Ints:
        """(C, K)"""
        return _numbered(np.arange(self.slots.shape[1]) < np.array([[len(terms)] for terms in self.terms]))

    def stepped(self, state: State, step: Floats) -> State:
        return state._replace(lenses=_step_lenses(state.lenses, self.slots, self.columns, step))


_FOCAL_POWERS = (2.0, 4.0, 1.0, 1.0, 6.0, 2.0, 4.0, 6.0)  # of k1 k2 p1 p2 k3 k4 k5 k6


@kernel
def _step_lenses(lenses: Floats, slots: Ints, columns: Ints, step: Floats) -> Floats:
    stepped = lenses.copy()
    for camera, lens in enumerate(stepped):
        for k, column in enumerate(columns[camera]):
            if column >= 0:
                models.step_term(lens, slots[camera, k], step[column], lens)
        _follow_focal_length(lenses[camera], slots[camera], lens)
    return stepped


@routine
def _follow_focal_length(before: Floats, slots: Ints, lens: Floats) -> None:
    """The same distortion in pixels takes k1 ∝ f², k2 ∝ f⁴ and so on.

    That curve agrees with the straight step to first order, and spares a wide lens hundreds of iterations.
    """
    zoom = lens[models.FX] / before[models.FX]
    for slot in slots:
        if models.K1 <= slot <= models.K6 and lens[models.FAMILY] == models.PERSPECTIVE and zoom > 0.0:
            power = _FOCAL_POWERS[slot - models.K1]
            lens[slot] = (lens[slot] - power * before[slot] * (zoom - 1.0)) * zoom**power


@dataclass(frozen=True, eq=False)
class Shape:
    """A local block that moves each point along a few directions."""

    name: str
    directions: Floats  # (P, m, 3): each point's, as rows
    columns: Ints  # (P, m): which parameter moves it along each; −1 for none

    @classmethod
    def of_coordinates(cls, name: str, moves: Mask) -> Self:
        """With a parameter for each coordinate that `moves`, (P, 3)."""
        return cls(name, np.tile(np.eye(3), (len(moves), 1, 1)), _numbered(moves))

    @cached_property
    def size(self) -> int:
        return int(self.columns.max()) + 1

    def by_direction(self, values: Floats | Mask) -> Floats:
        """(P, m), from one for each parameter; 0 where there is none."""
        return np.append(values, 0.0)[self.columns]

    def stepped(self, state: State, step: Floats) -> State:
        points = state.points + (self.by_direction(step)[:, None] @ self.directions)[:, 0]
        values = {**state.values, self.name: state.values.get(self.name, 0.0) + step}
        return state._replace(points=points, values=values)

    def jacobian(self, views: Views, rows: Floats, target_from_cam: Floats) -> LocalJacobian:
        values = _by_directions(views.first, views.point_idx, rows, target_from_cam, self.directions)
        return LocalJacobian(self.columns.take(views.point_idx, axis=0), values)


@kernel
def _by_directions(
    first: Ints, point_idx: Ints, rows: Floats, rotations: Floats, directions: Floats
) -> Floats:
    """A point moves its pixel as the view's translation does."""
    jacobian = np.empty((len(rows), 2, directions.shape[1]))
    for view, rotation in enumerate(rotations):
        target_from_cam = matrix_at(rotation)
        for i in range(first[view], first[view + 1]):
            du = times(target_from_cam, vector_at(rows[i, 0], 3))
            dv = times(target_from_cam, vector_at(rows[i, 1], 3))
            for k in range(directions.shape[1]):
                along = vector_at(directions[np.uint64(point_idx[i]), k], 0)
                jacobian[i, 0, k], jacobian[i, 1, k] = dot(du, along), dot(dv, along)
    return jacobian
