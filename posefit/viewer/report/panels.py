"""The report's panels of words and numbers."""

from posefit.geometry.pose import PLACE, SEVEN
from posefit.viewer.look import VERDICTS
from posefit.viewer.page import Panel
from posefit.viewer.parameters import Parameter, lens_parameters, parameters_at
from posefit.viewer.shot import Shot, Story


def verdict(story: Story, shots: list[Shot]) -> Panel:
    return Panel("verdict", "", {"story": story, "result": story.result})


def frames(story: Story, shots: list[Shot]) -> Panel | None:
    if len(story.result.poses) == 1:
        return None
    rows = [
        {
            "name": shot.name,
            "verdict": VERDICTS[shot.answer.verdict].title,
            "rms": shot.answer.rms_px,
            "observations": len(shot.observed),
            "outliers": int((~shot.inliers).sum()),
        }
        for shot in shots
    ]
    return Panel("frames", "Frames", {"shown": len(shots), "count": len(story.result.poses)}, rows)


def rivals(story: Story, shots: list[Shot]) -> Panel | None:
    return Panel("rivals", "Rival poses") if any(shot.rivals for shot in shots) else None


def parameters(story: Story, shots: list[Shot]) -> Panel:
    result = story.result
    data = {"lens": lens_parameters(result), "frames": [_pose_tables(shot) for shot in shots]}
    return Panel("parameters", "Parameters", {"camera": result.camera, "origin": result.scene.origin}, data)


def _pose_tables(shot: Shot) -> dict[str, list[Parameter]]:
    rows = parameters_at(shot, len(shot.iterations) - 1)
    on_globe = [
        Parameter(name, form.format(shot.answer[name]), "", "")
        for name, form in {"lat": "{:z.7f}°", "lon": "{:z.7f}°", "height": "{:z.2f} m"}.items()
        if name in shot.answer
    ]
    return {
        "seven": [row for row in rows if row.name in SEVEN],
        "place": [row for row in rows if row.name in PLACE] + on_globe,
    }


def residuals(story: Story, shots: list[Shot]) -> Panel:
    return Panel("residuals", "Residuals")


def details(story: Story, shots: list[Shot]) -> Panel:
    return Panel("details", "How it was fitted", {"result": story.result})
