"""A frame's parameters as text: value, standard deviation, and whether frozen or dropped."""

import math
from typing import NamedTuple

from posefit.geometry.pose import PLACE, SEVEN
from posefit.scene.result import pose_of
from posefit.viewer.shot import Shot

_ANGLES = PLACE[3:]


class Parameter(NamedTuple):
    name: str
    value: str
    std: str  # empty where there is none to give
    state: str  # a key of `look.STATES`, or empty


def parameters_at(shot: Shot, iteration: int) -> list[Parameter]:
    """The seven, the place and the fitted lens terms. Only the last iteration has standard deviations."""
    result, entry = shot.story.result, shot.iterations[iteration]
    is_last = iteration == len(shot.iterations) - 1
    pose = pose_of(entry)
    values = dict(zip(SEVEN + PLACE, pose.seven + pose.place, strict=True)) | shot.own_part(entry).get(
        "lens", {}
    )
    states = {"frozen": result.frozen, "dropped": entry.dropped}
    states |= {"undetermined": result.undetermined} if is_last else {}
    stds = {"f": shot.camera_entry.std.get("fx"), **shot.camera_entry.std, **shot.answer.std}
    return [
        _parameter(name, value, stds.get(name), _state(name, f"frame.{shot.answer.frame}.", states), is_last)
        for name, value in values.items()
    ]


def lens_parameters(shot: Shot) -> list[Parameter]:
    result, entry = shot.story.result, shot.camera_entry
    states = {"frozen": result.frozen, "undetermined": result.undetermined}
    return [
        _parameter(name, value, entry.std.get(name), _state(name, f"{entry.name}.", states), True)
        for name, value in shot.camera.terms.items()
    ]


def estimate(value: float, std: float | None) -> str:
    """A value, and its standard deviation if it has one."""
    shown = _parameter("", value, std, "", bool(std))
    return f"{shown.value} {shown.std}".strip()


def _state(name: str, prefix: str, states: dict[str, list[str]]) -> str:
    return next((state for state, names in states.items() if name in names or prefix + name in names), "")


def _parameter(name: str, value: float, std: float | None, state: str, with_std: bool) -> Parameter:
    unit = "°" if name in _ANGLES else ""
    if state == "frozen" or std == 0:
        return Parameter(name, _typeset(f"{value:.10g}") + unit, "held" if with_std else "", state)
    decimals = _decimals(value, std)
    spread = ""
    if with_std and std is not None:
        spread = f"± {std:.{decimals}f}{unit}" if std < 1e7 else f"± {std:.0e}{unit}"
    return Parameter(name, _typeset(f"{value:z.{decimals}f}") + unit, spread, state)


def _decimals(value: float, std: float | None) -> int:
    """Enough for two digits of the standard deviation, short of rounding noise."""
    if std is None or std < 1e-9 * max(abs(value), 1.0):
        return 3 if abs(value) >= 1000 else 5
    return min(max(1 - math.floor(math.log10(std)), 0), 9)


def _typeset(number: str) -> str:
    return number.replace("-", "−")
