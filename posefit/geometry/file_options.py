"""How a camera or a rig is saved, for type checkers and `help()`. The formats are in `formats/camera_files/`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from posefit.geometry.lenses.models import LensModel

FileFormat = Annotated[
    Literal[
        "posefit",
        "anipose",
        "colmap",
        "kalibr",
        "metashape",
        "mrcal",
        "nerfstudio",
        "opencv",
        "photonvision",
        "ros",
    ],
    "The file's format.",
]
RefitModel = Annotated[
    LensModel | None, "Refit to this lens first; by default, only if the format lacks the camera's."
]
RefitTolerance = Annotated[float, "A refit is refused if its RMS error passes so many pixels."]
Spare = Annotated[Collection[Path], "Files that must not be overwritten."]


class FileOptions(TypedDict, total=False):
    model: RefitModel
    tolerance: RefitTolerance
    spare: Spare
