"""The flags of `posefit calibrate` that describe a rig."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from posefit.cli.flags import by_name
from posefit.errors import InputError, suggestion

if TYPE_CHECKING:
    from posefit.geometry.camera import Camera


def _flag(metavar: str, purpose: str) -> object:
    return typer.Option(metavar=metavar, help=purpose, rich_help_panel="Rig")


Cameras = Annotated[
    list[str] | None, _flag("NAME=FILES", "A camera's photos, video or BAG:TOPIC: left='l*.jpg'.")
]
Lenses = Annotated[list[str] | None, _flag("NAME=FILE", "A camera's known intrinsics, which are held.")]
Offsets = Annotated[
    list[str] | None,
    _flag("NAME=N", "That camera's frame N goes with the others' frame 0. Or auto, for videos."),
]
Origin = Annotated[str | None, _flag("FRAME", "Put the world on that frame's board, z up.")]


class RigFlags(NamedTuple):
    """Each by the camera's name."""

    patterns: dict[str, str]
    lens_files: dict[str, Path]
    lenses: dict[str, "Camera"]
    offsets: dict[str, int]
    finds_offsets: bool  # those that are not given
    warnings: tuple[tuple[str, str], ...]  # (code, message), of all the lens files

    def lens_for(self, name: str, size: tuple[int, int]) -> "Camera | None":
        lens = self.lenses.get(name)
        return lens and lens_of_size(lens, self.lens_files[name], size, f"those of {name}")


def lens_of_size(lens: "Camera", file: Path, size: tuple[int, int], photos: str = "the photos") -> "Camera":

    if lens.size and lens.size != size:
        sizes = "is for images of {} x {}, but {} are {} x {}".format(*lens.size, photos, *size)
        raise InputError(str(file), f"{sizes}. Give a lens that was calibrated at this size.")
    return lens if lens.size else lens.with_size(size)


def read_rig_flags(
    cameras: list[str] | None, lenses: list[str] | None, offsets: list[str] | None, origin: str | None
) -> RigFlags:
    from posefit.formats.camera_files.reading import read_camera_and_warnings
    from posefit.tasks.rig.extrinsics import check_camera_count

    patterns = by_name("--camera", cameras, "left='l*.jpg'")
    files = {
        name: Path(path).expanduser() for name, path in by_name("--lens", lenses, "left=left.yaml").items()
    }
    if len(patterns) < 2 and (patterns or files or offsets or origin is not None):
        raise InputError(
            "--camera", "a rig needs two or more. For one camera, give its photos without a flag."
        )
    check_camera_count(len(patterns))
    _check_names("--lens", files, patterns)
    shifts = read_offsets(offsets, patterns)
    read = {name: read_camera_and_warnings(path, name) for name, path in files.items()}
    known = {name: camera for name, (camera, _) in read.items()}
    warnings = tuple(dict.fromkeys(warning for _, own in read.values() for warning in own))
    return RigFlags(patterns, files, known, shifts, "auto" in (offsets or []), warnings)


def read_offsets(offsets: list[str] | None, cameras: Collection[str]) -> dict[str, int]:
    texts = by_name("--offset", [each for each in offsets or [] if each != "auto"], "right=3")
    _check_names("--offset", texts, cameras)
    for name, text in texts.items():
        if not text.strip().lstrip("+-").isdecimal() or text.count("-") + text.count("+") > 1:
            raise InputError(
                "--offset", f"{text!r} is not a whole number of frames. Give one such as {name}=3."
            )
    return {name: int(text) for name, text in texts.items()}


def _check_names(flag: str, names: Iterable[str], cameras: Collection[str]) -> None:
    for name in names:
        if name not in cameras:
            raise InputError(flag, f"{name!r} is not a camera. {suggestion(name, cameras)}")
