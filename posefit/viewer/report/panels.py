"""The report's panels of words and numbers."""

from posefit.geometry.pose import PLACE, SEVEN
from posefit.viewer.look import VERDICTS
from posefit.viewer.page import Panel
from posefit.viewer.parameters import Parameter, lens_parameters, parameters_at
from posefit.viewer.shot import Shot, Story


def verdict(story: Story, shots: list[Shot]) -> Panel:
    return Panel("verdict", "", {"story": story, "result": story.result})


def frames(story: Story, shots: list[Shot]) -> Panel | None:
    count = len(story.result.scene.frames)
    if count == 1:
        return None
    rows = [
        {
            "name": shot.name,
            "verdict": VERDICTS[shot.answer.verdict].title,
            "rms": shot.rms_px,
            "observations": len(shot.observed),
            "outliers": int((~shot.inliers).sum()),
        }
        for shot in shots
    ]
    return Panel("frames", "Frames", {"shown": len(shots), "count": count}, rows)


def rivals(story: Story, shots: list[Shot]) -> Panel | None:
    return Panel("rivals", "Rival poses") if any(shot.rivals for shot in shots) else None


def parameters(story: Story, shots: list[Shot]) -> Panel:
    of_camera = {shot.camera_entry.name: shot for shot in shots}
    lenses = [
        {"title": _lens_title(shot), "parameters": lens_parameters(shot)} for shot in of_camera.values()
    ]
    data = {
        "lenses": lenses,
        "lensIdx": [list(of_camera).index(shot.camera_entry.name) for shot in shots],
        "frames": [_pose_tables(shot) for shot in shots],
    }
    return Panel("parameters", "Parameters", {"origin": story.result.scene.origin}, data)


def _lens_title(shot: Shot) -> str:
    camera = shot.camera
    name = f"{shot.camera_entry.name}: " if len(shot.story.result.cameras) > 1 else ""
    size = f", {camera.size[0]} × {camera.size[1]}" if camera.size else ""
    return f"{name}{camera.model}{size}"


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
