"""`Problem`: an adjustment's blocks and residuals, and the one table of its columns.

The columns are six for each frame, then those of the shared blocks, then three for each eliminated point. Arrays
that cover the shared columns alone count from 0.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from posefit.adjustment.blocks import POSE_COLUMNS, Block, Intrinsics, LocalBlock, Poses, Shape
from posefit.adjustment.frames import Frames
from posefit.adjustment.knots import Knots
from posefit.adjustment.residuals import Residual
from posefit.geometry.camera import Camera
from posefit.pnp.kernels.layout import CONFIG
from posefit.runtime.arrays import Ints, Mask, blank
from posefit.scene.names import KnownPoints
from posefit.solver.losses import LOSSES

KEPT_POINTS = "points"
"""The name of the `Shape` that holds those of a bundle's points that are not eliminated."""
_ONE_HELD_TARGET = Poses("targets")


@dataclass(frozen=True, eq=False)
class Problem:
    frames: Frames
    extrinsics: Poses
    intrinsics: Intrinsics
    targets: Poses = _ONE_HELD_TARGET
    point_target: Ints | None = None  # (P,), where there are several targets
    local: tuple[LocalBlock, ...] = ()
    residuals: tuple[Residual, ...] = ()
    known: KnownPoints | None = None  # only in a bundle, whose other points are free
    eliminates_points: bool = False  # or else the frames
    noise: float = 1.0  # in pixels; it weighs the residuals against the observations
    loss: str = "squared"
    loss_scale: float = 0.0

    @property
    def cameras(self) -> Sequence[Camera]:
        return self.intrinsics.cameras

    @property
    def terms(self) -> Sequence[tuple[str, ...]]:
        return self.intrinsics.terms

    def with_terms(self, terms: Sequence[tuple[str, ...]]) -> Self:
        """With these intrinsics free in each camera."""
        return replace(self, intrinsics=Intrinsics(self.cameras, terms))

    def freeing(self, terms: Iterable[tuple[int, str]]) -> Self:
        """With further intrinsics free, each by its camera. They need not be terms of its model."""
        own = list(self.terms)
        for index, term in terms:
            own[index] += (term,)
        return self.with_terms(own)

    def adding(self, *residuals: Residual, blocks: Sequence[LocalBlock] = ()) -> Self:
        return replace(self, residuals=(*self.residuals, *residuals), local=(*self.local, *blocks))

    def without_local_columns(self) -> Self:
        """With the knots and the local blocks held, and so without their priors."""
        if not self.has_local_columns:
            return self
        residuals = tuple(each for each in self.residuals if not each.is_on_local_columns)
        return replace(self, local=(), residuals=residuals)

    def keeping_points(self, is_kept: Mask) -> Self:
        """A bundle in which the free coordinates of these points are shared columns."""
        assert self.known is not None
        moves = is_kept[:, None].repeat(3, axis=1)
        moves[self.known.point_idx] &= self.known.sigma > 0
        others = tuple(block for block in self.local if block.name != KEPT_POINTS)
        return replace(
            self, local=(*others, Shape.of_coordinates(KEPT_POINTS, moves)) if moves.any() else others
        )

    @cached_property
    def kept_points(self) -> Shape | None:
        return next(
            (each for each in self.local if isinstance(each, Shape) and each.name == KEPT_POINTS), None
        )

    @cached_property
    def knots(self) -> Knots | None:
        return next((each for each in self.residuals if isinstance(each, Knots)), None)

    @property
    def has_local_columns(self) -> bool:
        return bool(self.local or self.knots)

    @cached_property
    def blocks(self) -> list[Block]:
        """The shared ones that have columns."""
        blocks: list[Block | None] = [self.extrinsics, self.intrinsics, self.targets, self.knots, *self.local]
        return [block for block in blocks if block and block.size]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each block's shared columns."""
        spans, first = {}, 0
        for block in self.blocks:
            spans[block.name], first = slice(first, first + block.size), first + block.size
        return spans

    @cached_property
    def shared_size(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def camera_size(self) -> int:
        """The count of the first shared columns, which are the extrinsics and intrinsics."""
        return self.extrinsics.size + self.intrinsics.size

    @property
    def answer_size(self) -> int:
        """Likewise with the targets' poses and the knots, which leaves out only the local blocks."""
        return self.camera_size + self.targets.size + (self.knots.size if self.knots else 0)

    @property
    def first_shared(self) -> int:
        return 6 * len(self.frames.centres)

    @property
    def first_eliminated(self) -> int:
        return self.first_shared + self.shared_size

    def shared_columns(self, block: Block, own: Ints) -> Ints:
        """From a block's own numbering. −1 stays."""
        first = self.spans[block.name].start if block.size else 0
        return np.where(own < 0, -1, own + first) if first else own

    @cached_property
    def view_columns(self) -> tuple[Ints, Ints, Ints]:
        """The shared columns of each camera's extrinsics, each target's pose and each camera's intrinsics."""
        extrinsics, targets, intrinsics = (
            self.shared_columns(block, block.columns)
            for block in (self.extrinsics, self.targets, self.intrinsics)
        )
        return extrinsics, targets, intrinsics

    def lens_columns(self, camera: int) -> Ints:
        return self.view_columns[2][camera, : len(self.terms[camera])]

    def knot_columns(self, camera: int) -> Ints:
        if not (self.knots and camera in self.knots.spans):
            return np.zeros(0, np.int64)
        return self.shared_columns(self.knots, np.array(self.knots.spans[camera]))

    def point_columns(self, point_idx: Ints) -> Ints:
        """(n, 3), among all columns."""
        columns = np.full((len(point_idx), 3), -1)
        if self.eliminates_points:
            columns = self.first_eliminated + 3 * point_idx[:, None] + np.arange(3)
        if kept := self.kept_points:
            shared = self.shared_columns(kept, kept.columns[point_idx])
            columns[(shared >= 0).any(axis=1)] = -1
            columns = np.where(shared >= 0, self.first_shared + shared, columns)
        return columns

    @cached_property
    def column_names(self) -> list[tuple[int, str]]:
        """The camera and the name of each of the first `camera_size` shared columns."""
        moving = np.flatnonzero(self.extrinsics.is_free).tolist()
        return [
            *((camera, name) for camera in moving for name in POSE_COLUMNS),
            *((camera, name) for camera, terms in enumerate(self.terms) for name in terms),
        ]

    @cached_property
    def configs(self) -> Any:
        """A CONFIG record for each camera, for its fitted terms and the loss."""
        slots = self.intrinsics.slots
        configs = blank(CONFIG, len(slots))
        configs["term_count"], configs["fitted_terms"][:, : slots.shape[1]] = slots.shape[1], slots
        configs["loss"], configs["loss_scale"] = LOSSES[self.loss], self.loss_scale
        return configs

    @property
    def squared(self) -> Self:
        """Without a robust loss."""
        return self if self.loss == "squared" else replace(self, loss="squared")
