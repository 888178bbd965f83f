"""Each job's answer, described once. `cli/summary/` prints it, and `web/answer.html` puts it on the page."""

from collections.abc import Callable

from posefit.scene.result import Result
from posefit.viewer.answer import bundle, calibration, hand_eye, marker_map, pose
from posefit.viewer.answer.parts import Answer
from posefit.viewer.result_view import job_of

_ANSWERS: dict[str, Callable[[Result], Answer]] = {
    "pose": pose.pose,
    "location": pose.location,
    "track": pose.track,
    "calibration": calibration.calibration,
    "check": calibration.check,
    "hand_eye": hand_eye.hand_eye,
    "map": marker_map.marker_map,
    "bundle": bundle.bundle,
    "reconstruction": bundle.reconstruction,
}


def answer_of(result: Result) -> Answer:
    answer = _ANSWERS[job_of(result)](result)
    return answer if result.verdict == "good" else answer._replace(next_step="")
