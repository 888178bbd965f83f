"""The flags that every fitting command shares."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import typer

from posefit.documented import explanation_of
from posefit.errors import InputError, finite_number
from posefit.solver.options import CHOICES, OPTION_NAMES, Options, SolverOptions

Command = Callable[..., None]
PICTURES = ("overlay.png", "report.html")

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
Topic = Annotated[
    str | None, typer.Option(metavar="NAME", help="The images' topic, in a ROS bag that has several.")
]
Verbose = Annotated[
    bool, typer.Option("--verbose", help="Print every row, the iterations and the notes too.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print result.json in place of the summary.")]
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


@contextmanager
def named_as_flags(*keywords: str) -> Iterator[None]:
    """An error about one of these Python keywords names its flag instead."""
    try:
        yield
    except InputError as error:
        place = f"--{error.place.replace('_', '-')}" if error.place in keywords else error.place
        raise InputError(place, error.problem) from None


@dataclass(frozen=True)
class FitFlags:
    """Those of every fitting command. One that is marked `with_fit_flags` gets them as its `flags`."""

    solver: Mapping[str, Any]  # the options that were typed
    out: Out = None
    as_json: AsJson = False
    no_report: NoReport = False
    verbose: Verbose = False

    @classmethod
    def of(cls, **flags: Any) -> Self:
        solver = {name: value for name in OPTION_NAMES if (value := flags.pop(name)) is not None}
        if solver.get("restarts", "").isdecimal():
            solver["restarts"] = int(solver["restarts"])
        return cls(solver, **flags)

    def options(self, given: Options | None = None) -> Options:
        """The `given` options, or the defaults, as the flags change them. An error names the flag."""
        with named_as_flags(*self.solver):
            return (given or Options()).updated(self.solver)

    @property
    def pictures(self) -> tuple[str, ...]:
        """The names of those that are to be written."""
        return () if self.no_report else PICTURES


def gathered_as(
    name: str, flags: Sequence[Parameter], gather: Callable[..., object]
) -> Callable[[Command], Command]:
    """A decorator that puts `flags` in the place of a command's parameter `name`, which gets `gather` of them."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def flagged(**arguments: Any) -> None:
            gathered = gather(**{flag.name: arguments.pop(flag.name) for flag in flags})
            command(**arguments, **{name: gathered})

        own = signature(command).parameters.values()
        every = chain.from_iterable(flags if each.name == name else [each] for each in own)
        vars(flagged)["__signature__"] = Signature([each.replace(kind=each.KEYWORD_ONLY) for each in every])
        return flagged

    return decorate


def flag_for(name: str, declared: Any, kind: Any, metavar: str | None, panel: str) -> Parameter:
    """The flag for a Python keyword, with the help of its `declared` type. It is None unless it is typed."""
    purpose = explanation_of(declared).replace('"', "")
    option = typer.Option(metavar=metavar, help=purpose, rich_help_panel=panel)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])


def _solver_flags() -> Iterator[Parameter]:
    for name, declared in SolverOptions.__annotations__.items():
        kind, metavar = _SOLVER_FLAGS.get(get_args(declared)[0], (str, "NAME" if name in CHOICES else "N"))
        yield flag_for(name, declared, kind, metavar, "Solver")


with_fit_flags = gathered_as(
    "flags", [*list(signature(FitFlags).parameters.values())[1:], *_solver_flags()], FitFlags.of
)
