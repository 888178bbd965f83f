"""Text for the terminal."""

import logging
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_WIDEST = 100


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name from a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def width() -> int:
    return min(max(shutil.get_terminal_size((_WIDEST, 0)).columns, 40), _WIDEST)


def paragraph(text: str, bullet: str = "") -> str:
    indent = " " * (len(bullet) or 2)
    return textwrap.fill(
        printable(text),
        width(),
        initial_indent=bullet,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def columns(rows: Sequence[Sequence[str]], alignments: str, gap: str = "  ") -> str:
    """A table, with `<` or `>` for each column. No cell is ever cut to fit, since most are numbers."""
    cells = [[printable(cell) for cell in row] + [""] * (len(alignments) - len(row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return "\n".join(("  " + gap.join(map(format, row, specs))).rstrip() for row in cells)


class _OnceEach(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            print(printable(message), file=sys.stderr)


@contextmanager
def logging_to_terminal() -> Iterator[None]:
    """Show the library's warnings on standard error, each once: a command may read one file several times."""
    logger, handler = logging.getLogger("posefit"), _OnceEach()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function that shows so many done, of so many if that is known. Only a terminal gets the bar."""
    if not sys.stderr.isatty():
        print(f"{title} ...", file=sys.stderr)
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    shown = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*shown, console=Console(stderr=True), refresh_per_second=4, transient=True) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
