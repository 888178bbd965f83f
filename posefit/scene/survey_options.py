"""What ties a bundle to the world, as keywords and as flags. It loads no NumPy, so `--help` stays instant."""

from collections.abc import Iterable
from os import PathLike
from typing import Annotated, TypedDict

FilePath = str | PathLike[str]


class SurveyOptions(TypedDict, total=False):
    control: Annotated[FilePath | None, "Control points and their marks: a gcp_list.txt."]
    positions: Annotated[FilePath | None, "The cameras' measured positions: a geo.txt."]
    distances: Annotated[FilePath | None, "Scale bars: a table of a,b,distance and, optionally, sigma."]
    check: Annotated[Iterable[str], "Control points to leave out, and report against."]
    control_sigma: Annotated[
        float | None, "How far control may be off. By default it is estimated; 0 holds it."
    ]
    position_sigma: Annotated[float, "How far positions with no accuracy may be off. By default 3."]
