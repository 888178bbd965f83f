"""Reading a camera file."""

import os
from pathlib import Path

from posefit.errors import InputError
from posefit.formats.camera_files import native
from posefit.formats.yaml_file import YamlFile
from posefit.geometry.camera import Camera
from posefit.scene.rig import Rig


def read_cameras(path: str | os.PathLike[str]) -> Rig:
    return native.read(YamlFile(Path(path)))


def read_camera(path: str | os.PathLike[str]) -> Camera:
    """The camera of a file that holds one."""
    rig = read_cameras(path)
    if len(rig.names) > 1:
        raise InputError(str(path), f"holds {len(rig.names)} cameras. Give a file with one.")
    return rig.cameras[0]
