"""The report's panel on a rig: its cameras, the distances between them, and the checks."""

from posefit.viewer.page import Panel
from posefit.viewer.parameters import estimate
from posefit.viewer.shot import Shot, Story


def rig(story: Story, shots: list[Shot]) -> Panel | None:
    result = story.result
    if not story.is_calibrated_rig:
        return None
    whole, unit = result.calibration.rig, " m" if result.calibration.rig.in_metres else ""
    cameras = [
        {
            **camera,
            "place": [
                estimate(value, camera.std[axis]) for axis, value in zip("xyz", camera.position, strict=True)
            ],
        }
        for camera in result.cameras
    ]
    pairs = [pair for pair in whole.baselines if pair.frames or len(cameras) < 6]
    baselines = [{**pair, "length": estimate(pair.length, pair.std)} for pair in pairs]
    values = {"rig": whole, "cameras": cameras, "baselines": baselines, "unit": unit}
    return Panel("rig", "Rig", values | {"world_frame": result.document.get("world_frame")})
