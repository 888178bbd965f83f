"""nerfstudio's transforms.json. Its first pixel's centre is (0.5, 0.5), and a camera has y up and z back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from posefit.errors import InputError
from posefit.formats.camera_files import common
from posefit.formats.camera_files.colmap import PIXEL_OFFSET
from posefit.formats.camera_files.common import Files, Format
from posefit.formats.camera_files.source import Source
from posefit.formats.text import shortened
from posefit.formats.yaml_file import Number, YamlFile
from posefit.formats.yaml_values import Key
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.pose import Pose
from posefit.geometry.rig import CAMERA_NAME, Rig, size_of

MODELS = ("pinhole", "radial", "opencv4", "opencv5", "fisheye")
FILE_NAME = "transforms.json"
_PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
_FISHEYE = "OPENCV_FISHEYE"
_DISTORTION = ("k1", "k2", "k3", "k4", "p1", "p2")  # k4 multiplies r⁸, as only a fisheye's does here


class View(NamedTuple):
    file_path: str
    camera: Camera
    cam_from_world: Pose


def recognises(source: Source) -> bool:
    return source.has("fl_x") or (source.has("frames") and '"fl_x"' in source.text)


def read(source: Source) -> Rig:
    """Each distinct camera of its frames."""
    file = source.document
    frames = range(len(file.read(list[dict[str, object]] | None, "frames") or []))
    cameras = list(dict.fromkeys(_camera(file, ("frames", index)) for index in frames)) or [_camera(file, ())]
    names = [f"cam{index}" for index in range(len(cameras))] if cameras[1:] else [CAMERA_NAME]
    rig = Rig.from_poses(names, cameras, [None] * len(cameras))
    return rig.noting("The frames' poses are not read.") if frames else rig


def _camera(file: YamlFile, frame: tuple[Key, ...]) -> Camera:
    """A key at the top wins over the frame's, as in nerfstudio."""
    stated = file.read(str | None, "camera_model") or (_FISHEYE if file.at("is_fisheye") else "OPENCV")
    if stated not in (*_PERSPECTIVE, _FISHEYE):
        raise file.error(
            f"posefit has no lens like {shortened(stated)}. Use OPENCV or {_FISHEYE}.", "camera_model"
        )
    fx, fy, cx, cy, *size = (
        file.read(Number, *(() if key in file.content else frame), key)
        for key in ("fl_x", "fl_y", "cx", "cy", "w", "h")
    )
    holder = () if file.content.keys() & {*_DISTORTION, "distortion_params"} else frame
    if file.at(*holder, "distortion_params") is None:
        values = [file.read(Number | None, *holder, key) for key in _DISTORTION]
    else:
        values = common.numbers_at(file, *holder, "distortion_params", counts=(6,)).tolist()
    model = "fisheye" if stated == _FISHEYE else "opencv5"
    distortion = {key: value for key, value in zip(_DISTORTION, values, strict=True) if value}
    if others := sorted(distortion.keys() - set(common.distortion_names(model))):
        raise file.error(
            f"is not 0, and posefit's {model} lens has no such term. Calibrate without it.",
            *holder,
            others[0],
        )
    with file.placing(*frame):
        return Camera(
            lens_model(model), size, fx=fx, fy=fy, cx=cx - PIXEL_OFFSET, cy=cy - PIXEL_OFFSET, **distortion
        )


def write(rig: Rig, path: Path) -> Files:
    """One camera has no frames. A rig has one for each camera, with an image named after it."""
    if len(rig.names) == 1:
        return Files({path: transforms_text(rig.cameras, [])})
    views = [
        View(f"images/{name}.png", rig.cameras[index], common.needed_pose(rig, index, "nerfstudio"))
        for index, name in enumerate(common.file_names(rig.names))
    ]
    note = f"Each camera is a frame, whose image is to be {views[0].file_path} and so on."
    return Files({path: transforms_text(rig.cameras, views)}, [note])


def transforms_text(cameras: Sequence[Camera], views: Sequence[View], **others: Any) -> str:
    """The intrinsics stand at the top where the cameras are all one, and otherwise in each frame."""
    if len({camera.model == "fisheye" for camera in cameras}) > 1:
        problem = "nerfstudio cannot mix fisheyes with other lenses. Convert with --model fisheye."
        raise InputError("cameras", problem)
    is_shared = len(set(cameras)) == 1
    frames = [
        {
            "file_path": view.file_path,
            "transform_matrix": _world_from_cam(view.cam_from_world),
            **({} if is_shared else _intrinsics(view.camera)),
        }
        for view in views
    ]
    content = {"camera_model": _FISHEYE if cameras[0].model == "fisheye" else "OPENCV"}
    shared = _intrinsics(cameras[0]) if is_shared else {}
    return json.dumps({**content, **shared, **others, "frames": frames}, indent=2) + "\n"


def _intrinsics(camera: Camera) -> dict[str, float]:
    width, height = size_of(camera)
    names = common.distortion_names("fisheye" if camera.model == "fisheye" else "opencv5")
    centre = {"cx": camera.cx + PIXEL_OFFSET, "cy": camera.cy + PIXEL_OFFSET}
    distortion = {name: getattr(camera, name) for name in names}
    return {"w": width, "h": height, "fl_x": camera.fx, "fl_y": camera.fy, **centre, **distortion}


def _world_from_cam(cam_from_world: Pose) -> list[list[float]]:
    rotation = cam_from_world.rotation_matrix.T * [1, -1, -1]
    return [*np.column_stack([rotation, cam_from_world.position]).tolist(), [0.0, 0.0, 0.0, 1.0]]


FORMAT = Format(
    "nerfstudio", recognises, read, write=write, models=MODELS, file_name=FILE_NAME, has_world=True
)
