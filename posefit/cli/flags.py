"""The flags that every fitting command shares."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from posefit.documented import explanation_of
from posefit.errors import InputError, finite_number
from posefit.solver.options import CHOICES, OPTION_NAMES, Options, SolverOptions

_NAMES_HELP = "Parameters or groups to {}, with commas between them."

Freeze = Annotated[list[str] | None, typer.Option(metavar="NAMES", help=_NAMES_HELP.format("hold"))]
Free = Annotated[list[str] | None, typer.Option(metavar="NAMES", help=_NAMES_HELP.format("fit as well"))]
InitialPose = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="An initial guess, or values to freeze: z=0.4,pitch=15."),
]
Sigma = Annotated[float | None, typer.Option(metavar="PX", help="The pixel noise, if it is known.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where to write. By default, a new numbered folder in posefit-out."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print result.json in place of the summary.")]
Topic = Annotated[
    str | None, typer.Option(metavar="NAME", help="The images' topic, in a ROS bag that has several.")
]
Verbose = Annotated[
    bool, typer.Option("--verbose", help="Print every row, the iterations and the notes too.")
]
NoReport = Annotated[bool, typer.Option("--no-report", help="Skip the pictures and the page.")]

_SOLVER_FLAGS = {bool: (bool, None), int: (int, "N"), int | None: (int, "N"), float | None: (float, "PX")}
"""The type and metavar of a flag, by its option's type. Any other is text."""


def names_in(flags: list[str] | None) -> list[str]:
    """`--freeze a,b --freeze c` is a, b and c."""
    return [name.strip() for flag in flags or [] for name in flag.split(",") if name.strip()]


def by_name(flag: str, entries: list[str] | None, example: str) -> dict[str, str]:
    """From entries of the form NAME=VALUE."""
    values: dict[str, str] = {}
    for entry in entries or []:
        name, _, value = entry.partition("=")
        if not name.strip() or not value:
            raise InputError(flag, f"{entry!r} is not a name and a value. Give one such as {example}.")
        if name.strip() in values:
            raise InputError(flag, f"{name!r} is given twice. Keep one of the two.")
        values[name.strip()] = value
    return values


def numbers_by_name(flag: str, entries: list[str] | None, example: str) -> dict[str, float]:
    """From entries such as z=0.4,pitch=15."""
    texts = by_name(flag, names_in(entries), example)
    return {name: finite_number(f"{flag} {name}", text) for name, text in texts.items()}


def with_solver_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each solver option. Those that were typed arrive as its `**solver`."""

    @wraps(command)
    def flagged(**arguments: Any) -> None:
        if (arguments["restarts"] or "").isdecimal():
            arguments["restarts"] = int(arguments["restarts"])
        untyped = [name for name in OPTION_NAMES if arguments[name] is None]
        command(**{name: value for name, value in arguments.items() if name not in untyped})

    *own, _ = inspect.signature(command).parameters.values()
    vars(flagged)["__signature__"] = inspect.Signature([*own, *map(_solver_flag, OPTION_NAMES)])
    return flagged


def with_flags(options: Options, solver: dict[str, Any]) -> Options:
    """`options` as the flags change them. An error names the flag."""
    try:
        return options.updated(solver)
    except InputError as error:
        place = f"--{error.place.replace('_', '-')}" if error.place in solver else error.place
        raise InputError(place, error.problem) from None


def _solver_flag(name: str) -> inspect.Parameter:
    declared = SolverOptions.__annotations__[name]
    kind, metavar = _SOLVER_FLAGS.get(get_args(declared)[0], (str, "NAME" if name in CHOICES else "N"))
    purpose = explanation_of(declared).replace('"', "")
    option = typer.Option(metavar=metavar, help=purpose, rich_help_panel="Solver")
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
