"""The picture and the page that a fit writes."""

from pathlib import Path

from posefit.formats.text import write_atomically
from posefit.viewer.calibration_sheet import calibration_sheet
from posefit.viewer.contact_sheet import contact_sheet
from posefit.viewer.frame_view import FrameView
from posefit.viewer.report import report_html
from posefit.viewer.result_view import ResultView
from posefit.viewer.saving import save_figure


def write_overlay(result_view: ResultView, path: Path) -> None:
    if result_view.job in ("calibration", "check", "hand_eye"):  # their views say more than their iterations
        save_figure(calibration_sheet(result_view), path)
    else:
        save_figure(contact_sheet(FrameView(result_view, result_view.frame_index(None))), path)


def write_report(result_view: ResultView, path: Path) -> None:
    write_atomically(path, report_html(result_view))
