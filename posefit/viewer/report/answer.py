"""The report's opening, with the verdict and the answer, and the panel with the answer's details."""

from posefit.viewer.answer import answer_of
from posefit.viewer.answer.parts import filled
from posefit.viewer.frame_view import FrameView
from posefit.viewer.page import Panel
from posefit.viewer.result_view import ResultView


def verdict(result_view: ResultView, frame_views: list[FrameView]) -> Panel:
    result, answer = result_view.result, answer_of(result_view.result)
    if answer.headline == result_view.verdict.meaning:  # as a check's is
        answer = answer._replace(headline="")
    return Panel("verdict", "", {"result_view": result_view, "result": result, "answer": answer})


def more(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    """A pose's details are its parameters, which have their own panel."""
    details = [] if result_view.job == "pose" else filled(answer_of(result_view.result).details)
    return Panel("more", "In detail", {"details": details}) if details else None
