"""Residuals other than reprojection. They are few, so they are written in NumPy.

A residual gives its rows of [J | r]. Its cost, its place in either elimination, its degrees of freedom and what it
fixes of the gauge all follow from those.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from posefit.adjustment.blocks import Block
from posefit.adjustment.frames import TangentSpaces
from posefit.adjustment.views import State
from posefit.geometry.camera import Camera
from posefit.geometry.lenses import models
from posefit.geometry.pose import POSE_NAMES
from posefit.pnp.kernels.layout import HEADING, ROLL
from posefit.pnp.kernels.parameters import lens_slot
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.constraints import Prior
from posefit.scene.names import KnownPoints

if TYPE_CHECKING:
    from posefit.adjustment.problem import Problem


class Rows(NamedTuple):
    """Scalar residuals, in units of their sigma. A row may touch the columns of one frame at most."""

    columns: Ints  # (m, w), as `Problem` numbers them; −1 for none
    jacobian: Floats  # (m, w), of the predicted value
    residuals: Floats  # (m,): measured − predicted


class Residual:
    is_measurement: ClassVar[bool] = False
    """Whether it counts in the noise estimate. A prior that is wider than the truth would bias that low."""
    is_on_local_columns: ClassVar[bool] = False
    """Whether it concerns only knots or a local block, and so goes where those are held."""

    def linearise(self, problem: "Problem", state: State, tangents: TangentSpaces) -> Rows:
        raise NotImplementedError

    def linked_points(self) -> Ints:
        """The points that share a row with other parameters, and so cannot be eliminated."""
        return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class PosePriors(Residual):
    frame_idx: Ints  # (m,)
    value_idx: Ints  # (m,), into `POSE_NAMES`
    means: Floats
    sigmas: Floats

    @classmethod
    def of(cls, priors: Mapping[int, Sequence[Prior]]) -> Self:
        rows = [
            (frame, POSE_NAMES.index(name), *rest) for frame, own in priors.items() for name, *rest in own
        ]
        return cls(*map(np.array, zip(*rows, strict=True)))

    def linearise(self, problem: "Problem", state: State, tangents: TangentSpaces) -> Rows:
        which = self.frame_idx, self.value_idx
        residuals = self.means - tangents.values[which]
        is_periodic = (self.value_idx == HEADING) | (self.value_idx == ROLL)
        residuals[is_periodic] = (residuals[is_periodic] + 180) % 360 - 180
        jacobian = np.vecdot(tangents.bases[self.frame_idx], tangents.jacobians[which][:, None])
        columns = 6 * self.frame_idx[:, None] + np.arange(6)
        return Rows(columns, jacobian / self.sigmas[:, None], residuals / self.sigmas)


@dataclass(frozen=True, eq=False)
class LensPrior(Residual):
    camera: int
    function: Callable[[Floats], tuple[Floats, Floats]]
    """From a lens array to residuals (m,), and their Jacobian by its slots (m, LENS_SIZE)."""

    @classmethod
    def on_terms(cls, index: int, camera: Camera, priors: Sequence[Prior]) -> Self:
        slots = [camera.slots["fx" if prior.name == "f" else prior.name] for prior in priors]
        means, sigmas = np.array([prior[1:] for prior in priors]).T
        jacobian = np.eye(models.LENS_SIZE)[slots] / sigmas[:, None]
        return cls(index, lambda lens: ((means - lens[slots]) / sigmas, jacobian))

    def linearise(self, problem: "Problem", state: State, tangents: TangentSpaces) -> Rows:
        residuals, jacobian = self.function(state.lenses[self.camera])
        columns = problem.first_shared + problem.lens_columns(self.camera)
        slots = [lens_slot(slot) for slot in problem.intrinsics.slots[self.camera, : len(columns)].tolist()]
        return Rows(np.tile(columns, (len(residuals), 1)), jacobian.take(slots, axis=1), residuals)


@dataclass(frozen=True, eq=False)
class BlockPrior(Residual):
    """Sums over a local block's values, which should be 0."""

    block: str
    columns: Ints  # (m, w), of the block
    weights: Floats  # (m, w)
    is_on_local_columns = True

    @classmethod
    def on_each(cls, block: Block, sigma: float) -> Self:
        return cls(block.name, np.arange(block.size)[:, None], np.full((block.size, 1), 1 / sigma))

    def linearise(self, problem: "Problem", state: State, tangents: TangentSpaces) -> Rows:
        values = state.values.get(self.block)
        sums = (
            np.zeros(len(self.columns)) if values is None else np.vecdot(self.weights, values[self.columns])
        )
        return Rows(
            problem.first_shared + problem.spans[self.block].start + self.columns, self.weights, -sums
        )


@dataclass(frozen=True, eq=False)
class PointPriors(Residual):
    """On those coordinates of the known points that have a sigma."""

    known: KnownPoints
    is_measurement = True

    def linearise(self, problem: "Problem", state: State, tangents: TangentSpaces) -> Rows:
        point_idx, coordinates, sigma = self.known
        is_soft = (sigma > 0) & (sigma < np.inf)
        residuals = (coordinates - state.points[point_idx])[is_soft] / sigma[is_soft]
        return Rows(
            problem.point_columns(point_idx)[is_soft][:, None], 1 / sigma[is_soft][:, None], residuals
        )
