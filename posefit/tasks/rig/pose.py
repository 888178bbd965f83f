"""A known rig as one camera: the poses of all its frames, as a result."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.estimate import JointEstimate
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.outliers import robust_fit
from posefit.errors import InputError
from posefit.inference.findings import Finding, merged_over_frames
from posefit.runtime.arrays import Mask
from posefit.runtime.precompile import warm_up
from posefit.scene.estimate import FrameEstimate
from posefit.scene.names import subset
from posefit.scene.result import Result
from posefit.scene.scene import Scene
from posefit.scene.writer import result_of
from posefit.tasks.rig.estimate import held_in_rig
from posefit.tasks.rig.frame_pose import FEWEST_OBSERVATIONS, FoundPose, FramePose, KnownRigBuilder
from posefit.tasks.rig.rules import rotated_views
from posefit.tasks.rig.symmetry import symmetries_of


def _of_each_frame(estimate: "_Estimate") -> list[Finding]:
    by_frame = [(name, each.findings) for name, each in estimate.found.items()]
    return merged_over_frames(by_frame) if len(by_frame) > 1 else by_frame[0][1]


def _rotated(estimate: "_Estimate") -> Iterator[Finding]:
    return rotated_views(
        estimate.given, np.concatenate([each.is_rotated for each in estimate.found.values()])
    )


class _Estimate(JointEstimate):
    rules, warnings = (_of_each_frame,), (_rotated,)

    def __init__(
        self, builder: ProblemBuilder, fit: Adjustment, kept: Mask, found: dict[str, FoundPose]
    ) -> None:
        starts = [
            start | {"frame": name} if len(found) > 1 else start
            for name, each in found.items()
            for start in each.starts
        ]
        super().__init__(builder, fit, kept, starts)
        self.found = found

    def frames(self) -> Iterator[FrameEstimate]:
        return (
            frame._replace(alternatives=self.found[frame.name].alternatives) for frame in super().frames()
        )

    def exact(self) -> list[str]:
        return ["the points", *held_in_rig(self)]


def locate_rig(scene: Scene) -> Result:
    found, skipped = find_poses(scene)
    if not found:
        raise InputError(
            "observations", f"no frame gives a pose: {skipped[-1][1]}. Add points, or check the matches."
        )
    return result_of(estimate_of(replace(scene, skipped=tuple(skipped)), found))


def find_poses(scene: Scene) -> tuple[dict[str, FoundPose], list[tuple[str, str]]]:
    """By the frames' names; and what was skipped."""
    warm_up("pose")
    warm_up("calibration")
    symmetries, found, skipped = symmetries_of(scene.points), dict[str, FoundPose](), list(scene.skipped)
    for name, photos in groupby((each for each in scene.frames if len(each.pixels)), lambda each: each.name):
        own = subset(scene, photos)
        if (count := sum(len(photo.pixels) for photo in own.frames)) < FEWEST_OBSERVATIONS:
            skipped.append((f"frame {name}", f"it has {count} observations, of {FEWEST_OBSERVATIONS}"))
        elif (frame := FramePose(own, symmetries)).fits:
            found[name] = FoundPose.of(frame)
        else:
            skipped.append((f"frame {name}", "no pose puts all its points in sight"))
    return found, skipped


def estimate_of(scene: Scene, found: dict[str, FoundPose]) -> JointEstimate:
    builder = KnownRigBuilder(subset(scene, (each for one in found.values() for each in one.photos)))
    kept = np.concatenate([each.kept for each in found.values()])
    start = builder.state_at(np.array([each.pose.seven for each in found.values()]))
    fit = adjust(builder.views.keeping(kept), builder.held, start, scene.options)
    if scene.options.loss != "squared":
        fit = robust_fit(fit.views, fit.problem, fit.state, scene.options, scene.options.loss)
    return _Estimate(builder, fit, kept, found)
