"""The pictures and the page that a fit leaves behind."""

from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from posefit.formats.text import replacing, write_atomically
from posefit.scene.result import Result
from posefit.viewer.report import report_html
from posefit.viewer.sheet import contact_sheet
from posefit.viewer.shot import Shot, Story


def write_pictures(result: Result, folder: Path) -> list[Path]:
    """Write overlay.png and report.html to `folder`, and give their paths."""
    story = Story(result)
    overlay, report = folder / "overlay.png", folder / "report.html"
    save_figure(contact_sheet(Shot(story, story.frame_index(None))), overlay)
    write_atomically(report, report_html(story))
    return [overlay, report]


def save_figure(figure: Figure, path: Path) -> None:
    """As PNG or SVG, whatever the user's own Matplotlib settings for saving."""
    quickly: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if path.suffix.lower() == ".png" else {}
    with replacing(path) as draft, rc_context({"savefig.bbox": None, "savefig.transparent": False}):
        figure.savefig(draft, dpi="figure", facecolor=figure.get_facecolor(), **quickly)
