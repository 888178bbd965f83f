"""report.html. To add a panel, write a function like those in `PANELS`, and list it there."""

from collections.abc import Callable

from posefit.viewer.frame_view import FrameView
from posefit.viewer.page import Panel, render_page
from posefit.viewer.report import answer, panels
from posefit.viewer.report.bundle import bundle
from posefit.viewer.report.calibration import calibration
from posefit.viewer.report.marker_map import marker_map
from posefit.viewer.report.picture import frame_views_that_fit, picture
from posefit.viewer.report.space import space
from posefit.viewer.report.track import track
from posefit.viewer.result_view import ResultView

PANELS: list[Callable[[ResultView, list[FrameView]], Panel | None]] = [
    answer.verdict,
    panels.unused,
    marker_map,
    track,
    answer.more,
    bundle,
    picture,
    calibration,
    panels.frames,
    panels.alternatives,
    panels.parameters,
    panels.residuals,
    space,
    panels.details,
]
"""In the page's order. Each gets the frames that the page holds, and gives None if it has nothing to show."""


def report_html(result_view: ResultView) -> str:
    frame_views = frame_views_that_fit(result_view)
    order = PANELS
    if "reconstruction" in result_view.result.document:  # the model is the answer
        order = list(dict.fromkeys([answer.verdict, panels.unused, space, *PANELS]))
    return render_page(
        result_view.title,
        [panel for make in order if (panel := make(result_view, frame_views))],
        result_view.shared_folder,
    )
