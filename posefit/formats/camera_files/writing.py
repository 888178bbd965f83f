"""Writing a camera file."""

import os
from pathlib import Path

from posefit.errors import InputError, suggestion
from posefit.formats.camera_files import native
from posefit.formats.text import write_atomically
from posefit.geometry.camera import Camera
from posefit.scene.rig import Rig

_FORMATS = {"posefit": native}


def models_of(format: str) -> tuple[str, ...]:
    """The lens models that a format holds as they are."""
    if format not in _FORMATS:
        raise InputError("format", f"{format!r} is not a camera format. {suggestion(format, _FORMATS)}")
    return tuple(_FORMATS[format].MODELS)


def write_cameras(rig: Rig, path: str | os.PathLike[str], format: str = "posefit") -> list[str]:
    """Gives notes on whatever the format could not hold as it is."""
    models_of(format)
    files, notes = native.write(rig, Path(path))
    for target, content in files.items():
        write_atomically(target, content)
    return notes


def write_camera(camera: Camera, path: str | os.PathLike[str], format: str = "posefit") -> list[str]:
    return write_cameras(Rig.of_one(camera), path, format)
