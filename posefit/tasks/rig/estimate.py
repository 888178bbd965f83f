"""`RigEstimate`: a finished rig, and what it adds to a calibration's section of the result."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.estimate import JointEstimate, Rule
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.views import Views
from posefit.geometry.pose import Pose
from posefit.pnp.kernels.layout import X, Z
from posefit.record import Record
from posefit.runtime.arrays import Floats, Mask
from posefit.tasks.calibration.estimate import CalibrationEstimate
from posefit.tasks.calibration.lens_quality import Lens
from posefit.tasks.rig import checks
from posefit.tasks.rig.rules import (
    altered_views,
    disagreeing_cameras,
    doubtful_links,
    loose_extrinsics,
    moved_cameras,
)


class ViewChecks(NamedTuple):
    """What was found of the views on the way to the fit."""

    is_rotated: Mask  # (V,): read from the board's other end
    is_late: Mask  # (V,)
    doubtful_links: Sequence[tuple[int, int]]  # the board's other end would link these cameras as well
    with_late: Views  # the observations that fit their own camera
    own_noise: Floats  # (C,): each camera's, with a pose for each of its views


def held_in_rig(estimate: JointEstimate) -> list[str]:
    """Phrases for `exact`."""
    problem, names = estimate.fit.problem, [each.name for each in estimate.given.cameras]
    lenses = [name for name, terms in zip(names, problem.terms, strict=True) if not terms]
    poses = [name for name, is_free in zip(names, problem.extrinsics.is_free, strict=True) if not is_free][1:]
    return [f"the {what} of {', '.join(held)}" for what, held in (("lens", lenses), ("pose", poses)) if held]


class RigEstimate(CalibrationEstimate):
    rules: ClassVar[Sequence[Rule]] = (
        moved_cameras,
        disagreeing_cameras,
        *CalibrationEstimate.rules,
        loose_extrinsics,
        doubtful_links,
    )
    warnings: ClassVar[Sequence[Rule]] = (altered_views, *CalibrationEstimate.warnings)

    def __init__(
        self,
        builder: ProblemBuilder,
        fit: Adjustment,
        kept: Mask,
        starts: list[Record],
        lenses: Sequence[Lens],
        checks: ViewChecks,
    ) -> None:
        super().__init__(builder, fit, kept, starts, lenses)
        self.checks, self.names = checks, [each.name for each in builder.scene.cameras]

    def why_unused(self, view: int) -> str:
        return (
            "unsynchronised with the other cameras" if self.checks.is_late[view] else super().why_unused(view)
        )

    def exact(self) -> list[str]:
        return super().exact() + held_in_rig(self)

    @cached_property
    def _extrinsics(self) -> list[Pose]:
        return self.extrinsics_at(self.fit.state)

    def section(self) -> dict[str, Any]:
        scene, cameras, extrinsics = self.given, self.fit.cameras(), self._extrinsics
        places, pixels = checks.matched(self.fit.views, len(cameras), len(scene.points))
        is_seen, pairs, squares = ~np.isnan(pixels[..., 0]), [], []
        for a, b in itertools.combinations(range(len(cameras)), 2):
            both, b_from_a = is_seen[a] & is_seen[b], extrinsics[b] @ extrinsics[a].inverse()
            errors = checks.epipolar_errors(cameras[a], cameras[b], b_from_a, pixels[[a, b]][:, both])
            squares.append(errors[~np.isnan(errors)] ** 2)
            frames = len(np.unique(places[both, 0]))
            pairs.append(self._baseline(a, b) | {"frames": frames, "epipolar_rms_px": _rms(squares[-1])})
        photos = [{"frame": frame.name, "camera": self.names[frame.camera_idx]} for frame in scene.frames]
        rig = {
            "in_metres": scene.in_metres,
            "baselines": pairs,
            "epipolar_rms_px": _rms(np.concatenate(squares)),
            "board": checks.measured_board(cameras, extrinsics, scene.points, places, pixels),
            "turned": list(itertools.compress(photos, self.checks.is_rotated)),
            "out_of_step": list(itertools.compress(photos, self.checks.is_late)),
        }
        return super().section() | {"rig": rig}

    def _baseline(self, a: int, b: int) -> dict[str, Any]:
        gap = self._extrinsics[b].position - self._extrinsics[a].position
        length = float(np.linalg.norm(gap))
        jacobian = self.extrinsics_jacobian(b) - self.extrinsics_jacobian(a)
        return {
            "cameras": [self.names[a], self.names[b]],
            "length": length,
            "std": self.shown(self.covariance.std_of(gap @ jacobian[X : Z + 1] / (length or 1))),
            "angle": self._extrinsics[a].angle_to(self._extrinsics[b]),
        }


def _rms(squares: Floats) -> float:
    return math.sqrt(squares.mean()) if len(squares) else math.nan
