"""The entries of a result."""

import math
from typing import Any

Number = float | Any
"""A float, or None where it is unknown or unbounded. A type checker asks for no test of that before each use."""

_PLAIN = {str, int, bool}


class Record(dict[str, Any]):
    """A JSON object whose keys are attributes too: `entry["rms_px"]` is `entry.rms_px`.

    One that holds a transform, as `qw` to `tz`, gives it as its `pose`.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            if name == "pose" and "qw" in self:
                from posefit.geometry.pose import SEVEN, Pose

                return Pose(*(self[key] for key in SEVEN))
            raise AttributeError(f"no {name!r} here, only {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(str, self), *["pose"] * ("qw" in self)]


class Entry(Record):
    """A `Record` whose keys are declared, so that a type checker refuses any other attribute."""

    __slots__ = ()
    __getattr__: None  # type: ignore[assignment, misc]  # an annotation alone: the method stays


def strict(value: Any) -> Any:
    """As strict JSON, with a `Record` for each object."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        record = Record(value)
        for key, item in value.items():  # most are plain, and a long video has very many
            if not (math.isfinite(item) if type(item) is float else type(item) in _PLAIN):
                record[key] = strict(item)
        return record
    return [strict(item) for item in value] if isinstance(value, list | tuple) else value
