"""The few lines that a command prints: its answer, and as much else as fits a terminal."""

from collections.abc import Iterable, Sequence
from itertools import chain

from posefit.cli.summary.blocks import ALL_ROWS, MOST_LINES, blocks_text
from posefit.cli.summary.findings import exact_text, frozen_text, outliers_text, unused_text, verdict_text
from posefit.cli.summary.iterations import iteration_table
from posefit.cli.terminal import paragraph, width
from posefit.scene.result import Result
from posefit.viewer.answer import answer_of
from posefit.viewer.answer.parts import Answer, Block, filled
from posefit.viewer.answer.quantities import frame_table
from posefit.viewer.result_view import ResultView

_MOST_WARNINGS, _FEW_ROWS, _POSE_ITERATIONS, _FEW_NAMES, _MANY_NAMES = 8, 4, 11, 2, 30
_BOARD_SHAPES = {"flat": "as given", "warp": "fitted as bent", "free": "fitted corner by corner"}


def summary(result: Result, verbose: bool = False) -> str:
    """To fit, these yield in turn: a long table's rows, notes, later warnings, and the last rows."""
    view, answer = ResultView(result), answer_of(result)
    if verbose:
        return _verbose(view, answer)
    is_pose = view.job == "pose"
    outliers, unused = outliers_text(view, _FEW_ROWS * is_pose), unused_text(view, _FEW_NAMES)
    if is_pose and len(result.poses) == 1:  # its iterations and warnings stay, whatever the room
        notes = [
            iteration_table(result, _POSE_ITERATIONS),
            blocks_text([outliers, unused, exact_text(result)], 0),
        ]
        sections = [blocks_text(answer.blocks, _FEW_ROWS), "\n".join(filter(None, notes))]
        return _in_order(result, answer, sections, verdict_text(result, _MOST_WARNINGS))

    def text(blocks: Sequence[Block], rows: int, warnings: int) -> str:
        return _in_order(result, answer, [blocks_text(blocks, rows)], verdict_text(result, warnings))

    whole = [*answer.blocks, outliers, unused, f"{exact_text(result)} --verbose gives the rest.".lstrip()]
    minor = [block for block in filled(answer.blocks) if isinstance(block, str)][1:]
    terse = [*(block for block in answer.blocks if block not in minor), unused]
    return _first_that_fits(
        chain(
            (text(whole, rows, _MOST_WARNINGS) for rows in range(MOST_LINES, _FEW_ROWS - 1, -1)),
            (text([*answer.blocks, *notes], _FEW_ROWS, _MOST_WARNINGS) for notes in ([unused], [])),
            (text(terse, _FEW_ROWS, warnings) for warnings in range(_MOST_WARNINGS, 0, -1)),
            (text(terse[:-1], rows, 1) for rows in range(_FEW_ROWS, 0, -1)),
        )
    )


def answer_text(answer: Answer) -> str:
    """For an answer that has no verdict."""
    return _first_that_fits(
        "\n".join([paragraph(answer.headline), blocks_text([*answer.blocks, _next(answer)], rows)])
        for rows in range(MOST_LINES, 0, -1)
    )


def _first_that_fits(texts: Iterable[str]) -> str:
    """Or else the last. The terminal wraps a table that is too wide for it."""
    for text in texts:
        if sum(-(-len(line) // width()) or 1 for line in text.split("\n")) <= MOST_LINES:
            break
    return text


def _next(answer: Answer) -> str:
    return answer.next_step and f"Next: {answer.next_step[0].lower()}{answer.next_step[1:]}"


def _in_order(result: Result, answer: Answer, sections: list[str], verdict: str) -> str:
    """A verdict that is not good comes before the figures."""
    if result.verdict == "good":
        sections = [*sections, f"{verdict}\n{paragraph(_next(answer))}"]
    else:
        sections = [verdict, *sections]
    return "\n".join(filter(None, [paragraph(answer.headline), "\n\n".join(filter(None, sections))]))


def _verbose(view: ResultView, answer: Answer) -> str:
    result = view.result
    details: list[Block] = [*answer.details]
    if len(result.poses) > 1 and view.job != "track":
        details.append(frame_table(result, "Each frame", with_rms=True))
    if "calibration" in result.document:
        details.append(f"The board is {_BOARD_SHAPES[result.calibration.board_shape]}.")
    details += [
        outliers_text(view, _MANY_NAMES),
        unused_text(view, _MANY_NAMES),
        frozen_text(view),
        exact_text(result),
    ]
    sections = [
        blocks_text(answer.blocks, ALL_ROWS),
        f"{paragraph(f'{view.title}: {view.summary()}')}\n{iteration_table(result, ALL_ROWS)}",
        blocks_text(details, ALL_ROWS),
    ]
    return _in_order(result, answer, sections, verdict_text(result, ALL_ROWS))
