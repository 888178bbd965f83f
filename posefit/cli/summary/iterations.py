"""The table of iterations."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from posefit.cli.terminal import columns, paragraph, width
from posefit.errors import listed
from posefit.scene.result import Result
from posefit.viewer.theme import counted


def iteration_table(result: Result, most_rows: int) -> str:
    """Of too many, the first and the last are shown, and those at which a stage begins."""
    rows = [
        [
            str(number),
            *map(short, (entry.rms_px, entry.cost, entry.rank)),
            _dropped(entry.dropped),
            entry.get("stage", ""),
        ]
        for number, entry in enumerate(result.iterations)
    ]
    header = ["iteration", "rms px", "cost", "rank"]
    header += [name * any(row[k] for row in rows) for k, name in ((4, "dropped"), (5, "stage"))]
    if len(rows) > most_rows + 1:
        middle = slice(most_rows - most_rows // 3, -(most_rows // 3))
        rows[middle] = [row for row, _ in groupby(row if row[5] else ["..."] for row in rows[middle])]
    lines = columns([header, *rows], ">>>><<").split("\n")
    past_numbers = " " * (lines[0].index("rank") + len("rank  "))
    wrapped = (textwrap.fill(line, width(), subsequent_indent=past_numbers) for line in lines)
    return "\n".join([*wrapped, paragraph(result.stop_reason)])


def _dropped(names: Sequence[str]) -> str:
    """A bundle's points are only counted."""
    others = [name for name in names if not name.startswith("point.")]
    points = [counted(len(names) - len(others), "point")] if len(others) < len(names) else []
    return listed([*points, *others])


def short(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if 1e4 <= value < 1e9 else f"{value:.4g}"
