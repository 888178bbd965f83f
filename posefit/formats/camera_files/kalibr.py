"""Kalibr's camera chain, in which each camera's pose is from the one before it."""

import re
from pathlib import Path

import numpy as np

from posefit.errors import InputError
from posefit.formats.camera_files import common
from posefit.formats.camera_files.common import FOCAL_AND_CENTRE, Files, Format, numbers_at
from posefit.formats.camera_files.source import Source
from posefit.formats.camera_files.yaml_text import yaml_text
from posefit.formats.yaml_file import Number, YamlFile
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.nearest_lens import is_in_range
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig, size_of

_RADTAN = ("k1", "k2", "p1", "p2")
_INTRINSICS = {
    "pinhole": FOCAL_AND_CENTRE,
    "omni": ("xi", *FOCAL_AND_CENTRE),
    "ds": ("xi", "alpha", *FOCAL_AND_CENTRE),
}
_COEFFICIENTS = {"none": (), "radtan": _RADTAN, "equidistant": ("k1", "k2", "k3", "k4")}
_WRITTEN_AS = {
    "pinhole": ("pinhole", "radtan"),  # Kalibr's tools have no camera for pinhole with none
    "radial": ("pinhole", "radtan"),
    "opencv4": ("pinhole", "radtan"),
    "fisheye": ("pinhole", "equidistant"),
    "unified": ("omni", "radtan"),
    "double_sphere": ("ds", "none"),
}
_READ_AS = {kinds: model for model, kinds in _WRITTEN_AS.items()}
_READ_AS |= {("pinhole", "none"): "pinhole", ("omni", "none"): "unified"}
MODELS = tuple(_WRITTEN_AS)


def recognises(source: Source) -> bool:
    return bool(_camera_names(source.document))


def _camera_names(file: YamlFile) -> list[str]:
    names = [key for key in file.content if re.fullmatch(r"cam[0-9]{1,4}", key)]
    return sorted(names, key=lambda name: int(name[3:]))


def read(source: Source) -> Rig:
    file = source.document
    names = _camera_names(file)
    cameras = [_camera(file, name) for name in names]
    from_imu = [_cam_from_imu(file, name) for name in names]
    poses: list[Pose | None] = [from_imu[0] or Pose()]
    for index, name in enumerate(names[1:], 1):
        step, previous = _pose(file, name, "T_cn_cnm1"), poses[-1]
        is_next = int(name[3:]) == int(names[index - 1][3:]) + 1
        poses.append(step @ previous if step and previous and is_next else from_imu[0] and from_imu[index])
    rig = Rig.from_poses(names, cameras, poses, in_metres=True)
    if any(file.read(Number | None, name, "line_delay") for name in names):
        rig = rig.noting("The rolling shutter's line_delay is not read.")
    return rig.noting("The IMU's pose and time shift are not read.") if any(from_imu) else rig


def _camera(file: YamlFile, name: str) -> Camera:
    file.read(dict[str, object], name)
    projection = file.read(str, name, "camera_model").lower()
    distortion = (file.read(str | None, name, "distortion_model") or "none").lower()
    distortion = "radtan" if distortion == "plumb_bob" else distortion  # ROS's name, which TagSLAM writes
    if (projection, distortion) not in _READ_AS:
        known = ", ".join("-".join(kinds) for kinds in _READ_AS)
        problem = f"posefit has no lens like {projection}-{distortion}. Calibrate with one of {known}."
        raise file.error(problem, name, "camera_model")
    terms: dict[str, float] = {}
    for key, names in (
        ("intrinsics", _INTRINSICS[projection]),
        ("distortion_coeffs", _COEFFICIENTS[distortion]),
    ):
        if names or file.at(name, key):
            terms |= zip(names, numbers_at(file, name, key, counts=(len(names),)), strict=True)
    size = numbers_at(file, name, "resolution", counts=(2,)).tolist()
    with file.placing(name):
        return Camera(lens_model(_READ_AS[projection, distortion]), size, **terms)


def _cam_from_imu(file: YamlFile, name: str) -> Pose | None:
    imu_from_cam = _pose(file, name, "T_imu_cam")  # as OpenVINS writes it
    return imu_from_cam.inverse() if imu_from_cam else _pose(file, name, "T_cam_imu")


def _pose(file: YamlFile, *keys: str) -> Pose | None:
    if file.at(*keys) is None:
        return None
    matrix = numbers_at(file, *keys, counts=(16,)).reshape(4, 4)
    if matrix[3].tolist() != [0, 0, 0, 1]:
        raise file.error("does not end in the row 0, 0, 0, 1. Give the transform row by row.", *keys)
    with file.placing(*keys):
        return common.pose_from(matrix[:3, :3], matrix[:3, 3])


def write(rig: Rig, path: Path) -> Files:
    chain = {f"cam{index}": _entry(rig, index) for index in range(len(rig.cameras))}
    renamed = ", ".join(f"{old} is {new}" for old, new in zip(rig.names, chain, strict=True) if old != new)
    notes = [f"Kalibr numbers its cameras: {renamed}."] if renamed and len(chain) > 1 else []
    return Files({path: yaml_text(chain)}, notes)


def _entry(rig: Rig, index: int) -> dict[str, object]:
    camera = rig.cameras[index]
    if not is_in_range(camera):
        problem = "Kalibr needs a unified lens's xi to be 0 or more, and alpha to be from 0 to below 1."
        raise InputError(rig.names[index], f"{problem} Convert with --model fisheye or --model opencv4.")
    projection, distortion = _WRITTEN_AS[camera.model]
    entry: dict[str, object] = {
        "camera_model": projection,
        "intrinsics": common.values_of(camera, _INTRINSICS[projection]),
        "distortion_model": distortion,
        "distortion_coeffs": common.values_of(camera, _COEFFICIENTS[distortion]),
        "resolution": size_of(camera),
        "rostopic": f"/cam{index}/image_raw",
        "cam_overlaps": [other for other in (index - 1, index + 1) if 0 <= other < len(rig.cameras)],
    }
    if index:
        pose, previous = rig.poses[index], rig.poses[index - 1]
        if pose is None or previous is None:
            problem = (
                "has no pose, which a Kalibr chain needs. Calibrate the rig, or pick a camera as FILE:NAME."
            )
            raise InputError(rig.names[index], problem)
        step = pose @ previous.inverse()
        rows = np.column_stack([step.rotation_matrix, step.translation]).tolist()
        entry["T_cn_cnm1"] = [*rows, [0.0, 0.0, 0.0, 1.0]]
    return entry


FORMAT = Format(
    "Kalibr", recognises, read, write=write, models=MODELS, file_name="camera-kalibr.yaml", means_metres=True
)
