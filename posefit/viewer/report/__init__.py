"""report.html. To add a panel, write a function like those in `PANELS`, and list it there."""

from collections.abc import Callable

from posefit.viewer.page import Panel, render_page
from posefit.viewer.report import panels
from posefit.viewer.report.bundle import bundle
from posefit.viewer.report.calibration import calibration
from posefit.viewer.report.picture import picture, shots_that_fit
from posefit.viewer.report.rig import rig
from posefit.viewer.report.space import space
from posefit.viewer.report.track import track
from posefit.viewer.shot import Shot, Story

PANELS: list[Callable[[Story, list[Shot]], Panel | None]] = [
    panels.verdict,
    bundle,
    rig,
    track,
    picture,
    calibration,
    panels.frames,
    panels.rivals,
    panels.parameters,
    panels.residuals,
    space,
    panels.details,
]
"""In the page's order. Each gets the frames that the page holds, and gives None if it has nothing to show."""


def report_html(story: Story) -> str:
    shots = shots_that_fit(story)
    return render_page(story.title, [panel for make in PANELS if (panel := make(story, shots))])
