"""The pictures and the page that a fit leaves behind."""

from pathlib import Path

from posefit.formats.text import write_atomically
from posefit.scene.result import Result
from posefit.viewer.report import report_html
from posefit.viewer.saving import save_figure
from posefit.viewer.sheet import contact_sheet
from posefit.viewer.shot import Shot, Story


def write_pictures(result: Result, folder: Path) -> list[Path]:
    """Write overlay.png and report.html to `folder`, and give their paths."""
    story = Story(result)
    overlay, report = folder / "overlay.png", folder / "report.html"
    save_figure(contact_sheet(Shot(story, story.frame_index(None))), overlay)
    write_atomically(report, report_html(story))
    return [overlay, report]
