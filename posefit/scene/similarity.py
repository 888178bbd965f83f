"""`Similarity`: the turn, shift and change of scale that takes a model to the world."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from posefit.engine.arrays import Floats
from posefit.geometry.pose import Pose
from posefit.geometry.rotation import quaternion_from_matrix
from posefit.scene.result import Result, pose_of


@dataclass(frozen=True)
class Similarity:
    """x_world = R (scale · x_model) + t"""

    scale: float = 1.0
    rigid: Pose = field(default_factory=Pose)

    @classmethod
    def between(cls, in_model: Floats, in_world: Floats, weights: Floats) -> Self:
        """The one with the least weighted squares of distances in the world (Umeyama's solution)."""
        middles = [np.average(points, axis=0, weights=weights) for points in (in_model, in_world)]
        model, world = in_model - middles[0], in_world - middles[1]
        left, spreads, right = np.linalg.svd((world.T * weights) @ model)
        signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
        rotation, scale = left * signs @ right, float(spreads @ signs / (weights @ (model**2).sum(axis=1)))
        shift = middles[1] - scale * rotation @ middles[0]
        return cls(scale, Pose(*quaternion_from_matrix(rotation.tolist()), *shift))

    @classmethod
    def robustly_between(cls, in_model: Floats, in_world: Floats, weights: Floats, rounds: int) -> Self:
        """Reweighted as by Cauchy's loss, so that a few wrong pairs do not decide it."""
        moved = cls.between(in_model, in_world, weights)
        for _ in range(rounds):
            misses = np.linalg.norm(moved.points(in_model) - in_world, axis=1)
            moved = cls.between(
                in_model, in_world, weights / (1 + (misses / (2 * np.median(misses) + 1e-9)) ** 2)
            )
        return moved

    @classmethod
    def of(cls, result: Result) -> Self:
        """What a bundle's input was moved by before it was fitted."""
        entry = result.bundle.alignment
        return cls(entry.scale, pose_of(entry)) if entry else cls()

    def points(self, in_model: Floats) -> Floats:
        return self.rigid.apply(self.scale * in_model)

    def pose(self, cam_from_model: Pose) -> Pose:
        """`cam_from_world`, in the world's unit."""
        return (
            Pose(*cam_from_model.seven[:4], *self.scale * cam_from_model.translation) @ self.rigid.inverse()
        )
