"""The errors that posefit raises, and the checks of input that every layer shares."""

import math
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """Bad input. `place` is the argument, key or file; `problem` gives the cause and the fix."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(place, problem)
        self.place = place
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


class FitError(RuntimeError):
    """A call that returns no verdict, such as `refine_pose`, could not find its answer."""


class OutputError(OSError):
    """Some outputs could not be written, though the rest were. Each of `failures` tells of one."""

    def __init__(self, *failures: str) -> None:
        super().__init__(" ".join(failures))
        self.failures = failures


def suggestion(word: object, known: Iterable[str]) -> str:
    """The mend for an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    nearest = get_close_matches(str(word).lower(), names, n=1, cutoff=0.7)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Use one of: {', '.join(names)}."


def check_keywords(given: Iterable[str], declared: type) -> None:
    """Against the `TypedDict` behind a call's `**options`."""
    for name in given:
        if name not in declared.__annotations__:
            raise InputError(
                name, f"is not an option of this call. {suggestion(name, declared.__annotations__)}"
            )


def listed(names: Sequence[str], most: int = 6, separator: str = ", ") -> str:
    """For a message: the first few, and a count of the rest."""
    return separator.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def finite_number(place: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number):
        raise InputError(place, f"{value!r} is not a finite number. Give a number, such as 1.5.")
    return number


def positive_number(place: str, value: Any) -> float:
    number = finite_number(place, value)
    if number <= 0:
        raise InputError(place, f"{number:g} is not positive. Give a number above 0.")
    return number
