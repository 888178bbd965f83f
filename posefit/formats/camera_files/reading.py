"""Reading a camera file, whose format is told from its content."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from posefit.documented import documented
from posefit.errors import InputError
from posefit.formats.camera_files import opencv, ros
from posefit.formats.camera_files.common import Format
from posefit.formats.camera_files.source import Source
from posefit.formats.camera_files.table import FORMATS
from posefit.formats.text import shortened
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import LensModel, lens_model
from posefit.geometry.nearest_lens import same_lens
from posefit.geometry.rig import Rig

_MOST_NAMES_SHOWN = 8


@documented
def read_cameras(path: str | os.PathLike[str], from_model: LensModel | None = None) -> Rig:
    """The `Rig` in a camera file of any supported format. Its `notes` say what was not read.

    Args:
        path: A file, or a folder of one rig's files. `FILE:NAME` gives that camera alone.
        from_model: The lens model of a file that does not name it.
    """
    rig = read_quietly(Path(path), from_model)
    for _, message in _verdict_warnings(rig, Path(path)):
        logging.getLogger("posefit").warning(message)
    return rig


def _verdict_warnings(rig: Rig, path: Path) -> list[tuple[str, str]]:
    if rig.verdict is None or rig.verdict == "good":
        return []
    message = (
        f"{source_and_name(path)[0]} is from a fit whose verdict was {shortened(rig.verdict)}, so whatever "
        "relies on it may be wrong. See that fit's warnings, and calibrate again."
    )
    return [("camera_not_good", message)]


def read_quietly(path: Path, from_model: str | None = None) -> Rig:
    """`read_cameras`, with no warning about the file's verdict."""
    from_model = None if from_model is None else lens_model(from_model, "from_model")
    source, name = source_and_name(path)
    read = _read_folder if os.path.isdir(source) else _read_file  # noqa: PTH112 (never raises)
    rig = read(Source(source, from_model))
    if from_model:
        rig = replace(rig, cameras=tuple(_as_model(source, camera, from_model) for camera in rig.cameras))
    if name is None:
        return rig
    if name not in rig.names:
        raise InputError(str(source), f"has no camera {shortened(name)!r}. Use one of: {_listed(rig)}.")
    return replace(Rig.of_one(rig.camera(name), name), verdict=rig.verdict)


def read_camera(path: str | os.PathLike[str], name: str | None = None) -> Camera:
    """The file's only camera; or, where it has several, the one called `name`."""
    return read_camera_and_warnings(Path(path), name)[0]


def read_camera_and_warnings(path: Path, name: str | None = None) -> tuple[Camera, list[tuple[str, str]]]:
    """`read_camera`, and the (code, message) of what a result that relies on the camera must say."""
    rig, warnings = read_rig_and_warnings(path)
    return _chosen_camera(rig, path, name), warnings


def read_rig_and_warnings(path: Path) -> tuple[Rig, list[tuple[str, str]]]:
    rig = read_cameras(path)
    return rig, _verdict_warnings(rig, path)


def _chosen_camera(rig: Rig, path: Path, name: str | None) -> Camera:
    if len(rig.names) == 1:
        return rig.cameras[0]
    if name is None or name not in rig.names:
        example = f"{path.name}:{shortened(rig.names[0])}"
        raise InputError(
            str(path), f"holds {len(rig.names):,} cameras: {_listed(rig)}. Pick one, as in {example}"
        )
    return rig.camera(name)


def source_and_name(path: Path) -> tuple[Path, str | None]:
    """Splits `FILE:NAME`. A path that exists as it is has no name."""
    source, _, name = str(path).rpartition(":")
    return (Path(source), name) if os.path.lexists(source) and not os.path.lexists(path) else (path, None)


def files_behind(path: Path) -> list[Path]:
    """The files that reading `path` may open, so that no output takes their place."""
    source = source_and_name(path)[0]
    if source.is_dir():
        return [entry for entry in source.iterdir() if entry.is_file()]
    return [source, *filter(None, [opencv.intrinsics_beside(source)])]


def _listed(rig: Rig) -> str:
    more = ", ..." if len(rig.names) > _MOST_NAMES_SHOWN else ""
    return ", ".join(map(shortened, rig.names[:_MOST_NAMES_SHOWN])) + more


def _as_model(path: Path, camera: Camera, model: str) -> Camera:
    if (same := same_lens(camera, [model])) is None:
        problem = f"holds a lens of the model {camera.model}, not {model}. To refit it, use --model."
        raise InputError(str(path), problem)
    return same


def _read_file(source: Source) -> Rig:
    if not source.data.strip():
        raise InputError(
            str(source.path), "is empty. Check that it is the right file, and that it was saved."
        )
    for each in FORMATS:
        if each.recognises(source):
            return each.read(source)
    raise InputError(
        str(source.path),
        f"is an unknown kind of camera file. posefit reads those of {_titles(FORMATS)}. "
        "Or type the terms into a file, as in {size: [640, 480], fx: 530, fy: 530, cx: 320, cy: 240, k1: 0.05}.",
    )


def _read_folder(folder: Source) -> Rig:
    """A fit's results hold camera.yaml, whatever else is beside it. ROS's files can have that name too."""
    own = Source(folder.path / "camera.yaml", folder.model)
    if own.path.is_file() and not ros.recognises(own):
        return _read_file(own)
    for each in FORMATS:
        if each.read_folder and (rig := each.read_folder(folder)):
            return rig
    kinds = _titles(each for each in FORMATS if each.read_folder)
    raise InputError(
        str(folder.path), f"has no camera.yaml, and no files of {kinds}. Give the camera file itself."
    )


def _titles(formats: Iterable[Format]) -> str:
    return ", ".join(sorted({each.title for each in formats}, key=str.lower))
