"""A summary's verdict, and its notes on what was rejected, unused or held."""

import typer

from posefit.cli.summary.iterations import short
from posefit.cli.terminal import paragraph
from posefit.errors import listed
from posefit.record import Record
from posefit.scene.result import Result
from posefit.viewer.paths import without_folders
from posefit.viewer.result_view import ResultView

_ALWAYS_SHOWN = ("board_recognised", "board_contradicted", "offsets_found")


def verdict_text(result: Result, most_warnings: int) -> str:
    verdict = typer.style(result.verdict, fg="green" if result.verdict == "good" else "red", bold=True)
    shown = [
        each for n, each in enumerate(result.warnings) if n < most_warnings or each.code in _ALWAYS_SHOWN
    ]
    more = len(result.warnings) - len(shown)
    bullets = [each.message for each in shown] + [f"and {more:,} more, which --verbose gives"] * bool(more)
    heading = f"Verdict: {verdict}, rms {short(result.rms_px)} px"
    return "\n".join([heading, *(paragraph(each, bullet="  - ") for each in bullets)])


def outliers_text(view: ResultView, most_names: int) -> str:
    """A track's result holds only a sample of its frames, so its outliers are only counted."""
    if not view.counts["outlier"]:
        return ""
    text = f"Outliers rejected, {view.counts['outlier']:,} of {view.counts['observation']:,}"
    if not most_names or view.job == "track":
        return f"{text}."
    return f"{text}: {listed([_observation_name(view.result, each) for each in view.result.outliers], most_names)}."


def _observation_name(result: Result, entry: Record) -> str:
    if len(result.scene.frames) > len(result.poses):  # a rig's photos share their frames' names
        return f"point {entry.point} in {entry.camera}/{entry.frame}"
    return f"point {entry.point} in {entry.frame}" if len(result.poses) > 1 else str(entry.point)


def unused_text(view: ResultView, most: int) -> str:
    reasons = [f"{listed(inputs, most)} ({reason})" for reason, inputs in view.unused.items()]
    return without_folders(f"Not used: {listed(reasons, most, '; ')}.") if reasons else ""


def frozen_text(view: ResultView) -> str:
    """A track's sample would name only some of its frames."""
    return f"Frozen: {listed(view.result.frozen)}." if view.frozen and view.job != "track" else ""


def exact_text(result: Result) -> str:
    return f"Taken as exact: {'; '.join(result.exact)}." if result.exact else ""
