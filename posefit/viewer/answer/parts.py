"""`Answer`: what a job found, as the terminal and the page both show it."""

from collections.abc import Sequence
from typing import NamedTuple

from posefit.viewer.theme import decimals_for

_ROUNDING = 1e-9  # a standard deviation below this is rounding error
ROUGH = "two digits"
"""The form of a value that is itself an uncertainty."""


class Quantity(NamedTuple):
    label: str
    value: float | str | None  # text is shown as it is
    std: float | None = None
    unit: str = ""
    state: str = ""  # "held", a key of `theme.STATES`, or empty
    form: str = ""  # the value's format, where its standard deviation is not to round it
    std_unit: str = ""  # where it is not the value's

    @property
    def value_text(self) -> str:
        if self.value is None or isinstance(self.value, str):
            return "-" if self.value is None else self.value
        if self.form == ROUGH:
            return two_digits(self.value)
        if self.form or self.state == "frozen" or self.std == 0:
            return format(self.value, (self.form or ".10g").replace(".", "z."))
        if isinstance(self.value, int):
            return f"{self.value:,}"
        if self.std is None or self.std < _ROUNDING:
            return f"{self.value:z.{3 if abs(self.value) >= 1000 else 5}f}"
        return f"{self.value:z.{decimals_for(self.std)}f}"

    @property
    def std_text(self) -> str:
        """Empty where there is none to give."""
        return f"± {two_digits(self.std)}" if self.std else ""

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    @property
    def with_units(self) -> tuple[str, str]:
        """The value and its standard deviation. A unit that both have follows the last."""
        if not self.std_text:
            return _in_unit(self.value_text, "" if self.value is None else self.unit), ""
        value = _in_unit(self.value_text, self.unit if self.std_unit else "")
        return value, _in_unit(self.std_text, self.std_unit or self.unit)

    def __str__(self) -> str:
        return " ".join(filter(None, self.with_units))


def two_digits(size: float) -> str:
    """A standard deviation, or another size that needs no more."""
    if size < _ROUNDING:
        return f"<{_ROUNDING:.0e}" if size else "0"
    return f"{size:.{decimals_for(size)}f}" if size < 1e7 else f"{size:.1e}"


def _in_unit(number: str, unit: str) -> str:
    return f"{number}{unit}" if unit in ("", "°", "%") else f"{number} {unit}"


class Values(NamedTuple):
    """The quantities of one thing, such as a pose or a lens."""

    title: str
    columns: Sequence[Sequence[Quantity]]


class Table(NamedTuple):
    """The same quantities of several things. Where there is no room for all the rows, the first are shown."""

    title: str
    rows: Sequence[Sequence[Quantity]]


Block = Values | Table | str
"""Text is a paragraph. An empty block is left out."""


class Answer(NamedTuple):
    headline: str
    blocks: Sequence[Block]
    next_step: str  # if the verdict is good. Any other verdict's warnings say what to do
    details: Sequence[Block] = ()  # for `--verbose`, and further down the page


def filled(blocks: Sequence[Block]) -> list[Block]:
    return [block for block in blocks if (block if isinstance(block, str) else block[1])]


def in_columns(quantities: Sequence[Quantity], count: int) -> list[Sequence[Quantity]]:
    height = max(-(-len(quantities) // count), 1)
    return [quantities[first : first + height] for first in range(0, len(quantities), height)]
