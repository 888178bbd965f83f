"""A summary's verdict, and its notes on what was rejected, unused or held."""

import math

import typer

from posefit.cli.summary.cells import (
    short,
)
from posefit.cli.terminal import paragraph
from posefit.errors import listed
from posefit.record import Record
from posefit.scene.result import Result
from posefit.viewer import calibration_text
from posefit.viewer.result_view import ResultView

_MOST_NAMES = 8
_ALWAYS_SHOWN = ("board_recognised", "board_contradicted", "offsets_found")


def verdict_text(result: Result | Record, most_lines: float = math.inf) -> str:
    """To fit `most_lines`, whole warnings go from the end, but never the first."""
    verdict = typer.style(result.verdict, fg="green" if result.verdict == "good" else "red", bold=True)
    heading = f"Verdict: {verdict}, rms {short(result.rms_px)} px"
    shown = [each for n, each in enumerate(result.warnings) if n < _MOST_NAMES or each.code in _ALWAYS_SHOWN]
    while True:
        more = len(result.warnings) - len(shown)
        bullets = [each.message for each in shown] + [f"and {more:,} more in result.json"] * bool(more)
        text = "\n".join([heading, *(paragraph(each, bullet="  - ") for each in bullets)])
        optional = [each for each in shown[1:] if each.code not in _ALWAYS_SHOWN]
        if text.count("\n") < most_lines or not optional:
            return text
        shown.remove(optional[-1])


def notes_text(result: Result) -> str:
    notes = []
    if "calibration" in result.document:
        notes += _board_and_coverage(result)
    if result.outliers:
        names = [_observation_name(result, entry) for entry in result.outliers]
        notes.append(f"Outliers rejected, {len(names):,} of {observation_count(result):,}: {listed(names)}.")
    if result.skipped:
        notes.append(unused_text(result))
    if result.frozen and len(result.poses) > 1:  # a single pose's table marks them
        notes.append(f"Frozen: {listed(result.frozen)}.")
    if result.exact:
        notes.append(f"Taken as exact: {'; '.join(result.exact)}.")
    return "\n".join(map(paragraph, notes))


def unused_text(result: Result, most: int = 6) -> str:
    unused = ResultView(result).unused
    reasons = [f"{listed(inputs, most)} ({reason})" for reason, inputs in unused.items()]
    return f"Not used: {listed(reasons, most)}."


def _observation_name(result: Result, entry: Record) -> str:
    if len(result.scene.frames) > len(result.poses):  # a rig's photos share their frames' names
        return f"point {entry.point} in {entry.camera}/{entry.frame}"
    return f"point {entry.point} in {entry.frame}" if len(result.poses) > 1 else str(entry.point)


def _board_and_coverage(result: Result) -> list[str]:
    shape = {"flat": "as given", "warp": "fitted as bent", "free": "fitted corner by corner"}
    coverage = [calibration_text.coverage_text(result, each) for each in result.calibration.cameras]
    return [f"The board is {shape[result.calibration.board_shape]}.", *coverage]


def observation_count(result: Result) -> int:
    return ResultView(result).counts["observation"]
