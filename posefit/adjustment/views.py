"""`Views`: the observations of an adjustment. `State`: the parameters that explain them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from posefit.geometry.lenses.spline import Spline
from posefit.inference.thresholds import FINEST_NOISE
from posefit.runtime.arrays import Floats, Ints, Mask

FRAME, CAMERA, TARGET = range(3)
IDENTITY = np.eye(1, 7)


@dataclass(frozen=True, eq=False)
class Views:
    """Observations in runs, one for each view. The views are in the order of their frames."""

    chain: Ints  # (V, 3): each view's frame, camera and target
    first: Ints  # (V + 1,): where each view's run begins
    point_idx: Ints  # (N,)
    pixels: Floats  # (N, 2)
    weights: Floats  # (N,): the typical noise over each observation's own; empty where all are alike

    @classmethod
    def of_one(cls, pixels: Floats) -> Self:
        """One view, of the first points in their order."""
        count = len(pixels)
        return cls(np.zeros((1, 3), np.int64), np.array([0, count]), np.arange(count), pixels, np.zeros(0))

    @property
    def frame(self) -> Ints:
        return self.chain[:, FRAME]

    @property
    def camera(self) -> Ints:
        return self.chain[:, CAMERA]

    @property
    def target(self) -> Ints:
        return self.chain[:, TARGET]

    @cached_property
    def counts(self) -> Ints:
        return self.first[1:] - self.first[:-1]

    @cached_property
    def view_idx(self) -> Ints:
        """(N,)"""
        return np.arange(len(self.chain)).repeat(self.counts)

    def split(self, point_target: Ints) -> tuple[Self, Ints]:
        """With a view for each run of one target's points; and the view that each came from."""
        targets = point_target[self.point_idx]
        first = np.union1d(self.first, np.flatnonzero(np.diff(targets)) + 1)
        source = self.view_idx[first[:-1]]
        chain = np.column_stack([self.chain[source, :TARGET], targets[first[:-1]]])
        return replace(self, chain=chain, first=first), source

    def keeping(self, kept: Mask) -> Self:
        """The same views, some perhaps empty, with only these observations."""
        rows = kept.nonzero()[0]
        if len(rows) == len(kept):
            return self
        weights = self.weights[rows] if len(self.weights) else self.weights
        observed = self.point_idx[rows], self.pixels.take(rows, axis=0), weights
        return type(self)(self.chain, rows.searchsorted(self.first), *observed)


class State(NamedTuple):
    """Its arrays are never changed: a step makes new ones. A pose is a quaternion and a translation."""

    frames: Floats  # (F, 7): rig_from_world about the frame's centre, x_rig = R (x_world − centre) + c
    extrinsics: Floats  # (C, 7): cam_from_rig
    lenses: Floats  # (C, LENS_SIZE)
    points: Floats  # (P, 3), each in its target's frame
    targets: Floats = IDENTITY  # (T, 7): world_from_target
    values: Mapping[str, Floats] = {}  # of each local block, by its name; 0 until it has moved
    splines: tuple[Spline, ...] = ()  # those that have moved, of which `lenses` has only the keys

    @property
    def chain(self) -> tuple[Floats, Floats, Floats]:
        return self.frames, self.extrinsics, self.targets


def finest_noise(state: State) -> float:
    """Exact data are judged as if measured to `FINEST_NOISE`, at a focal length of 1,000 pixels."""
    return FINEST_NOISE * float(min(state.lenses[:, 0].tolist())) / 1000
