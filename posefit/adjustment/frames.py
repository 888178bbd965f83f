"""`Frames`: the block of parameters that each frame has to itself, its `rig_from_world`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from posefit.adjustment.views import FRAME
from posefit.geometry.camera import Camera
from posefit.geometry.rotation import quaternion_at, rotated, store_quaternion
from posefit.geometry.vectors import ZERO, plus, scaled, store_vector, vector_at
from posefit.pnp.config import DEFAULTS, configs_for
from posefit.pnp.kernels import parameters
from posefit.pnp.kernels.layout import CONFIG, POSE_VALUES, QX, WORK
from posefit.runtime.arrays import Floats, Ints, Struct, blank
from posefit.runtime.compiled import kernel, on_stack, routine
from posefit.scene.constraints import Constraints

_ANY_LENS = Camera(f=1, cx=0, cy=0)
_ALL_FREE = blank(CONFIG, 1)


class TangentSpaces(NamedTuple):
    """How each of some poses may move from where it is."""

    bases: Floats  # (F, 6, 6): a row for each free direction, over rotation and translation; the rest are 0
    names: Ints  # (F, 6): the one of `POSE_NAMES` that each direction is named for; −1 for the rest
    values: Floats  # (F, 13): those of `POSE_NAMES`
    jacobians: Floats  # (F, 13, 6): of the values, by rotation and translation


@dataclass(frozen=True, eq=False)
class Frames:
    centres: Floats  # (F, 3): each rotates about its own, so that map coordinates lose no digits
    configs: Any  # CONFIG records, for their frozen values. The first has none
    config_idx: Ints  # (F,)
    are_held: bool = False  # all of them, wholly

    @classmethod
    def about(cls, centres: Floats, constraints: Mapping[int, Constraints] = {}) -> Self:
        frozen = {frame: each.frozen for frame, each in constraints.items() if each.frozen}
        configs = blank(CONFIG, 1 + len(frozen)) if frozen else _ALL_FREE
        config_idx = np.zeros(len(centres), np.int64)
        for index, (frame, values) in enumerate(frozen.items(), 1):
            configs[index] = configs_for(_ANY_LENS, Constraints(values), DEFAULTS, None)[0]
            config_idx[frame] = index
        return cls(centres, configs, config_idx)

    def stepped(self, poses: Floats, bases: Floats, steps: Floats) -> tuple[Floats, TangentSpaces]:
        """After `steps` (F, 6) along the free directions, and with the frozen values in place."""
        moved, *tangents = _step_frames(poses, self.centres, self.configs, self.config_idx, bases, steps)
        if self.are_held:
            tangents[0][:], tangents[1][:] = 0.0, -1
        return moved, TangentSpaces(*tangents)

    def at(self, poses: Floats) -> tuple[Floats, TangentSpaces]:
        return self.stepped(poses, np.zeros((len(poses), 6, 6)), np.zeros((len(poses), 6)))


@kernel
def _step_frames(
    poses: Floats, centres: Floats, configs: Any, config_idx: Ints, bases: Floats, steps: Floats
) -> Any:
    count, work = len(poses), on_stack(WORK)
    moved, new_bases, names = np.empty((count, 7)), np.zeros((count, 6, 6)), np.empty((count, 6), np.int64)
    values, jacobians = np.empty((count, POSE_VALUES)), np.empty((count, POSE_VALUES, 6))
    for i in range(count):
        config, state = configs[config_idx[i]], work.now
        rotation = translation = ZERO
        for j in range(6):
            rotation = plus(rotation, steps[i, j], vector_at(bases[i, j], 0))
            translation = plus(translation, steps[i, j], vector_at(bases[i, j], 3))
        store_quaternion(state.q, rotated(quaternion_at(poses[i]), rotation))
        store_vector(state.c, 0, plus(vector_at(poses[i], 4), 1.0, translation))
        store_vector(work.centre, 0, vector_at(centres[i], 0))
        if config.any_held:
            parameters.hold(config, state, vector_at(centres[i], 0))
        store_quaternion(moved[i], quaternion_at(state.q))
        store_vector(moved[i], 4, vector_at(state.c, 0))
        parameters.describe(config, work, state)
        for value in range(POSE_VALUES):
            values[i, value] = work.values[value]
            for k in range(6):
                jacobians[i, value, k] = work.jacobian[value, k]
        _fill_basis(config, work, new_bases[i], names[i])
    return moved, new_bases, names, values, jacobians


@routine
def _fill_basis(config: Struct, work: Struct, basis: Floats, names: Ints) -> None:
    """Into zeros."""
    if not config.any_held:
        for j in range(6):
            basis[j, j], names[j] = 1.0, QX + j
        return
    parameters.fill_basis(config, work)
    for j in range(6):
        names[j] = work.basis_value[j] if j < work.size else -1
        for k in range(6 if j < work.size else 0):
            basis[j, k] = work.basis[j, k]


@kernel
def mean_points(chains: Ints, first: Ints, point_idx: Ints, points: Floats, count: int) -> Floats:
    """(count, 3): the mean of the points that each frame sees."""
    centres, seen = np.zeros((count, 3)), np.zeros(count)
    for view in range(len(chains)):
        frame = chains[view, FRAME]
        for point in point_idx[first[view] : first[view + 1]]:
            store_vector(
                centres[frame], 0, plus(vector_at(centres[frame], 0), 1.0, vector_at(points[point], 0))
            )
            seen[frame] += 1.0
    for frame in range(count):
        store_vector(centres[frame], 0, scaled(1.0 / max(seen[frame], 1.0), vector_at(centres[frame], 0)))
    return centres
