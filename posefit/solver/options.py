"""Solver options: the same names under `solver:`, as keywords and as flags."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Annotated, Any, Literal, Self, TypedDict, get_args, get_origin

from posefit.documented import choices_of
from posefit.errors import InputError, positive_number, suggestion

Outliers = Annotated[
    Literal["auto", "keep"],
    'Whether wrong matches are found and rejected ("auto", the default), or not ("keep").',
]


class SolverOptions(TypedDict, total=False):
    """Each option's type and help, as a keyword and as a flag. `Options` has the defaults."""

    method: Annotated[
        Literal["auto", "gauss-newton", "levenberg-marquardt", "gradient-descent"],
        'How steps are chosen: "auto" (the default), "gauss-newton", "levenberg-marquardt" or "gradient-descent".',
    ]
    rank_loss: Annotated[
        Literal["drop", "min-norm"],
        'Where the Jacobian loses rank, "drop" the dependent columns (the default), or take the "min-norm" step.',
    ]
    outliers: Outliers
    max_error: Annotated[float | None, "An inlier threshold in pixels; by default none is needed."]
    loss: Annotated[
        Literal["squared", "huber", "cauchy"],
        'The loss function: "squared" (the default), "huber" or "cauchy".',
    ]
    restarts: Annotated[
        int | Literal["auto"], 'How many other initial guesses to try: "auto" (the default), or a count.'
    ]
    board_shape: Annotated[
        Literal["auto", "flat", "warp", "free"],
        'How a board may differ from its print in a calibration: "auto" (the default), "flat", "warp" or "free".',
    ]
    uncertainty: Annotated[bool, "Whether standard deviations are computed; by default they are."]
    max_iterations: Annotated[
        int | None, "The most iterations from one initial guess; by default the method's own."
    ]
    seed: Annotated[int, "The seed of RANSAC and other sampling; by default 0."]


OPTION_NAMES = tuple(SolverOptions.__annotations__)
CHOICES = {
    name: choices_of(kind)
    for name, kind in SolverOptions.__annotations__.items()
    if get_origin(get_args(kind)[0]) is Literal
}
MOST_ITERATIONS = 1_000_000


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    rank_loss: str = "drop"
    outliers: str = "auto"
    max_error: float | None = None
    loss: str = "squared"
    restarts: int | str = "auto"
    board_shape: str = "auto"
    uncertainty: bool = True
    max_iterations: int | None = None  # None: the method's own limit
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                raise InputError(name, f"{value!r} is not a choice. {suggestion(value, choices)}")
        if self.max_error is not None:
            object.__setattr__(self, "max_error", positive_number("max_error", self.max_error))
            if self.outliers == "keep" and self.loss == "squared":
                raise InputError("max_error", "has no effect with outliers: keep. Remove one of the two.")
        if self.restarts != "auto":
            _check_count("restarts", self.restarts, 10_000)
        if self.max_iterations is not None:
            _check_count("max_iterations", self.max_iterations, MOST_ITERATIONS)
        _check_count("seed", self.seed, 2**63 - 1)
        if self.uncertainty not in (True, False):
            raise InputError("uncertainty", f"{self.uncertainty!r} is not a choice. Use true or false.")

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes` applied; unknown names are errors."""
        for name in changes:
            if name not in OPTION_NAMES:
                raise InputError(name, f"is not a solver option. {suggestion(name, OPTION_NAMES)}")
        return replace(self, **changes) if changes else self


def _check_count(name: str, value: object, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) <= most:
        raise InputError(name, f"{value!r} is not a count. Give a whole number from 0 to {most:,}.")
