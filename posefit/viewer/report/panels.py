"""The report's panels of text and tables."""

from posefit.geometry.pose import PLACE, SEVEN
from posefit.viewer.frame_view import FrameView
from posefit.viewer.page import Panel
from posefit.viewer.parameters import Parameter, intrinsic_parameters, parameters_at
from posefit.viewer.result_view import ResultView
from posefit.viewer.theme import VERDICTS


def unused(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    """By cause. Photos come before points, of which a bundle may leave out thousands."""
    causes = sorted(result_view.unused.items(), key=lambda cause: cause[1][0].startswith("point "))
    return Panel("unused", "Not used", {"causes": causes}) if causes else None


def frames(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    count = len(result_view.result.scene.frames)
    if count == 1 and not result_view.rejected_photos:
        return None
    rows = [
        {
            "name": frame_view.name,
            "verdict": VERDICTS[frame_view.answer.verdict].title,
            "rms": frame_view.rms_px,
            "observations": len(frame_view.observed),
            "outliers": int((~frame_view.inliers).sum()),
            "marks": len(frame_view.roles),
        }
        for frame_view in frame_views
    ]
    values = {
        "shown": len(frame_views),
        "count": count,
        "has_survey": bool(result_view.roles),
        "rejected": list(result_view.rejected_photos.items()),
    }
    return Panel("frames", "Frames", values, rows)


def alternatives(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    return (
        Panel("alternatives", "Alternative poses")
        if any(frame_view.alternatives for frame_view in frame_views)
        else None
    )


def parameters(result_view: ResultView, frame_views: list[FrameView]) -> Panel:
    of_camera = {frame_view.camera_entry.name: frame_view for frame_view in frame_views}
    lenses = [
        {"title": _lens_title(frame_view), "parameters": intrinsic_parameters(frame_view)}
        for frame_view in of_camera.values()
    ]
    data = {
        "lenses": lenses,
        "lensIdx": [list(of_camera).index(frame_view.camera_entry.name) for frame_view in frame_views],
        "frames": [_pose_tables(frame_view) for frame_view in frame_views],
    }
    is_rig = not all(frame_view.is_reference for frame_view in frame_views)
    return Panel(
        "parameters", "Parameters", {"origin": result_view.result.scene.origin, "is_rig": is_rig}, data
    )


def _lens_title(frame_view: FrameView) -> str:
    camera = frame_view.camera
    name = f"{frame_view.camera_entry.name}: " if len(frame_view.result_view.result.cameras) > 1 else ""
    size = f", {camera.size[0]} × {camera.size[1]}" if camera.size else ""
    return f"{name}{camera.model}{size}"


def _pose_tables(frame_view: FrameView) -> dict[str, list[Parameter]]:
    rows = parameters_at(frame_view, len(frame_view.iterations) - 1)
    answer = frame_view.own_entry(frame_view.answer)
    geodetic = [
        Parameter(name, form.format(answer[name]), "", "")
        for name, form in {"lat": "{:z.7f}°", "lon": "{:z.7f}°", "height": "{:z.2f} m"}.items()
        if name in answer
    ]
    return {
        "pose": [row for row in rows if row.name in SEVEN],
        "position": [row for row in rows if row.name in PLACE] + geodetic,
    }


def residuals(result_view: ResultView, frame_views: list[FrameView]) -> Panel:
    return Panel("residuals", "Residuals")


def details(result_view: ResultView, frame_views: list[FrameView]) -> Panel:
    return Panel("details", "How it was fitted", {"result": result_view.result})
