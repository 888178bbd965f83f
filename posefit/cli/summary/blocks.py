"""An answer's blocks as text."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from posefit.cli.terminal import columns, paragraph, width
from posefit.viewer.answer.parts import Block, Quantity, Table, Values, filled, in_columns

MOST_LINES = 21  # and up to three more say what was written
ALL_ROWS = 200  # with --verbose
_MARKS = {"undetermined": "?"}  # in a table, where the word would not fit beside each of a row's values


def blocks_text(blocks: Sequence[Block], most_rows: int) -> str:
    """A blank line sets the first paragraph off from the figures above it."""
    lines, after_figures = [], False
    for block in filled(blocks):
        if isinstance(block, str):
            lines += [""] * after_figures + [paragraph(block)]
        else:
            lines += [paragraph(block.title)] * bool(block.title)
            lines.append(_values(block) if isinstance(block, Values) else _table(block, most_rows))
        after_figures = not isinstance(block, str)
    return "\n".join(lines)


def _fits(text: str) -> bool:
    return max(map(len, text.split("\n"))) <= width()


def _values(block: Values) -> str:
    """In fewer columns, if the terminal is too narrow for its own."""
    rows = [list(chain(*map(_labelled, row))) for row in zip_longest(*block.columns)]
    text = columns(rows, "<><" * len(block.columns))
    if len(block.columns) == 1 or _fits(text):
        return text
    return _values(Values("", in_columns(list(chain(*block.columns)), len(block.columns) - 1)))


def _labelled(quantity: Quantity | None) -> list[str]:
    if quantity is None:
        return [""] * 3
    value, std = quantity.with_units
    return [quantity.label, value, f"{std} {quantity.state}".strip()]


def _table(block: Table, most_rows: int) -> str:
    shown = block.rows if len(block.rows) <= most_rows + 1 else block.rows[:most_rows]
    rows = [[each.heading for each in shown[0]], *([*map(_cell, row)] for row in shown)]
    states = {each.state for row in shown for each in row}
    source = "--verbose" if most_rows < ALL_ROWS else "result.json"
    hidden = len(block.rows) - len(shown)
    notes = [f"and {hidden:,} more, which {source} gives"] if hidden else []
    notes += [f"{mark} is {state}" for state, mark in _MARKS.items() if state in states]
    alignments = "".join("<" if isinstance(each.value, str) else ">" for each in shown[0])
    close = [[cell.replace(" ± ", "±") for cell in row] for row in rows]
    layouts = columns(rows, alignments), columns(close, alignments), columns(close, alignments, gap=" ")
    text = next(filter(_fits, layouts), None) or _folded(rows, alignments)
    return text + f"\n  {'; '.join(notes)}" * bool(notes)


def _folded(rows: list[list[str]], alignments: str) -> str:
    """The columns that do not fit go under the others, after the first column again. A ± stays with its values."""

    def up_to(end: int) -> str:
        return columns([row[:end] for row in rows], alignments[:end])

    ends = [end for end in range(2, len(alignments) + 1) if _fits(up_to(end))]
    if not ends or ends[-1] == len(alignments):
        return columns(rows, alignments)
    end = max(ends, key=lambda end: (rows[0][end - 1].startswith("±"), end))
    rest = _folded([[row[0], *row[end:]] for row in rows], alignments[0] + alignments[end:])
    return f"{up_to(end)}\n{rest}"


def _cell(quantity: Quantity) -> str:
    mark = _MARKS.get(quantity.state) or f" {quantity.state}"
    return f"{quantity.value_text} {quantity.std_text}".rstrip() + mark.rstrip()
