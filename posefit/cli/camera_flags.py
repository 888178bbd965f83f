"""What the commands on camera files share."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posefit.cli.terminal import paragraph
from posefit.errors import InputError

if TYPE_CHECKING:
    from posefit.geometry.rig import Rig

Size = Annotated[str | None, typer.Option(metavar="WxH", help="The image's size, where the file lacks it.")]


def read_size(size: str, flag: str = "--size", example: str = "1280x720") -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*[x×X,]\s*([0-9]{1,9})\s*", size)):
        raise InputError(flag, f"{size!r} is not a size. Give the width and height, as in {example}.")
    return int(match[1]), int(match[2])


def read_cameras_with_size(path: Path, size: str | None, from_model: str | None = None) -> "Rig":
    from posefit.formats.camera_files import read_cameras
    from posefit.geometry.lenses.models import lens_model

    rig = read_cameras(path, None if from_model is None else lens_model(from_model, "from_model"))
    if size is None:
        return rig
    sides = read_size(size)
    if any(camera.size not in (None, sides) for camera in rig.cameras):
        raise InputError("--size", f"differs from the size in {path}, and does not rescale. Leave it out.")
    return rig.sized([sides] * len(rig.cameras))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(paragraph(note))
