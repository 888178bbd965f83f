"""The score tests of a lens that is held, over views of known points."""

from collections.abc import Sequence

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.estimate import JointEstimate
from posefit.adjustment.fit import adjust
from posefit.adjustment.rules import held_wrong
from posefit.adjustment.score_tests import Suspect, held_intrinsics
from posefit.adjustment.views import IDENTITY, State
from posefit.geometry.pose import Pose
from posefit.geometry.transforms import about_centres
from posefit.inference.findings import Finding
from posefit.inference.thresholds import ROUGH
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import blas_on_one_thread
from posefit.scene.scene import Scene
from posefit.tasks.calibration.board_shape import warps_of


class _HeldLens(JointEstimate):
    def suspects(self) -> list[Suspect]:
        return [*held_intrinsics(self.fit, 0), *warps_of(self.fit.state.points)]

    def exact(self) -> list[str]:
        return ["the camera", "the points"]


@blas_on_one_thread()
def denial(scene: Scene, poses: Sequence[Pose]) -> Finding | None:
    """What the frames, at about these poses, say against the scene's lens. The target may be bent or misprinted."""
    warm_up("calibration")
    builder = ProblemBuilder(scene)
    centres = builder.mean_points()
    frames = about_centres(np.array([pose.seven for pose in poses]), centres)
    start = State(frames, IDENTITY, scene.camera.lens[None].copy(), np.array(scene.points))
    fit = adjust(builder.views, builder.problem(centres), start, scene.options, ROUGH)
    if not fit.has_converged:
        return None
    estimate = _HeldLens(builder, fit, np.ones(len(builder.views.pixels), dtype=bool), [])
    for finding in held_wrong(estimate, "Calibrate the camera again, at the zoom and size of these frames."):
        if finding.verdict != "good":
            return finding._replace(message=f"Over {len(poses)} viewpoints: {finding.message}")
    return None
