"""What the iteration asks of a way to solve its steps: by eliminating the frames, or else the points."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from posefit.adjustment.blocks import Block, LocalJacobian
from posefit.adjustment.frames import TangentSpaces
from posefit.adjustment.pose_chain import points_in_cam, view_geometry
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import Linearisation
from posefit.adjustment.residuals import Rows
from posefit.adjustment.views import State, Views
from posefit.runtime.arrays import Floats, Ints, Mask


class Evaluation(NamedTuple):
    """Everything at one state. Rows are in pixels."""

    state: State
    tangents: TangentSpaces
    linearised: Linearisation
    rows: list[Rows]  # of each of the problem's residuals


class Rank(NamedTuple):
    rank: int
    dropped_columns: list[int]  # of the shared ones
    dropped_in_frames: Mask  # (F, 6)
    dropped_in_points: Ints | None = None  # rows of (point, axis), where points are eliminated


class Step(NamedTuple):
    frames: Floats  # (F, 6)
    shared: Floats
    points: Floats  # where they are after the step, as far as they are eliminated
    predicted_decrease: float


class Marginal(NamedTuple):
    """An undamped step and its covariance for unit noise, over p shared columns and then all the frames'."""

    step: Floats  # (p + 6 F,)
    covariance: Floats  # (p + 6 F, p)


class Elimination(ABC):
    def __init__(self, views: Views, problem: Problem) -> None:
        self.views, self.problem = views, problem

    @abstractmethod
    def linearise(self, state: State) -> Linearisation: ...

    @abstractmethod
    def assemble(self, at: Evaluation) -> Rank:
        """Make the normal equations, from which the next steps are taken."""

    @abstractmethod
    def step(self, damping: float, cost: float) -> Step: ...

    @abstractmethod
    def remaining_decrease(self, cost: float, sigma: float) -> float:
        """What an undamped step would gain. `sigma` is the estimated noise."""

    @abstractmethod
    def marginal(self, columns: Ints) -> Marginal | None:
        """For shared columns that the gauge does not move. None where the system is too large to factor."""

    def local_jacobian(self, at: Evaluation) -> LocalJacobian:
        """Of the knots and the local blocks, side by side, in the shared columns."""
        views, problem = self.views, self.problem
        rotations = view_geometry(views.chain, *at.state.chain, problem.frames.centres)[0]
        blocks: list[Block] = [*problem.local]
        parts = [block.jacobian(views, at.linearised.rows, rotations) for block in problem.local]
        if knots := problem.knots:
            in_cam = points_in_cam(views, at.state, problem.frames.centres)
            blocks = [knots, *blocks]
            parts = [knots.jacobian(views, at.state, in_cam, at.linearised.rows), *parts]
        columns = [
            problem.shared_columns(block, part.columns) for block, part in zip(blocks, parts, strict=True)
        ]
        if len(parts) == 1:
            return LocalJacobian(columns[0], parts[0].values)
        return LocalJacobian(
            np.concatenate(columns, axis=1), np.concatenate([part.values for part in parts], axis=2)
        )
