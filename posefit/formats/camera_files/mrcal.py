"""mrcal's .cameramodel: a Python literal, one file for each camera."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from posefit.errors import InputError
from posefit.formats.camera_files import common
from posefit.formats.camera_files.common import FOCAL_AND_CENTRE, Files, Format, numbers_at
from posefit.formats.camera_files.source import Source, files_in
from posefit.formats.text import shortened
from posefit.formats.yaml_file import YamlFile
from posefit.formats.yaml_values import Parsed
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.lenses.spline import Spline
from posefit.geometry.nearest_spline import in_knots_alone
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig, size_of

MODELS = ("pinhole", "radial", "opencv4", "opencv5", "opencv8", "opencv12", "spline")
_READ_AS = {f"LENSMODEL_{model.upper()}": model for model in MODELS if model not in ("radial", "spline")}
_STEREOGRAPHIC = "LENSMODEL_STEREOGRAPHIC"
_SPLINED = "LENSMODEL_SPLINED_STEREOGRAPHIC_order={}_Nx={}_Ny={}_fov_x_deg={}"
_POSE_KEYS = ("rt_cam_ref", "extrinsics")  # from 2.5 on, and before
_MOST_CHARACTERS = 1_000_000
_INPUTS = re.compile(r"(?<='optimization_inputs':)\s*b'[^'\n]*'")


def recognises(source: Source) -> bool:
    """PhotonVision's files have a lensmodel too."""
    return all(re.search(rf"""['"]{key}['"]\s*:""", source.text) for key in ("lensmodel", "intrinsics"))


def read(source: Source) -> Rig:
    rig = _rig([_parsed(source.path, source.text)])
    if rig.rig_from_world:
        note = "The camera's pose is not read. For a rig, give the folder with all its models."
        return replace(rig, rig_from_world=None).noting(note)
    return rig


def read_folder(folder: Source) -> Rig | None:
    files = [_parsed(path, Source(path).text) for path in files_in(folder.path, ".cameramodel")]
    return _rig(files) if files else None


def _parsed(path: Path, text: str) -> YamlFile:
    text = _INPUTS.sub("None", text)  # the calibration's own data, which can be far larger than the rest
    if len(text) > _MOST_CHARACTERS:
        raise InputError(str(path), "is far longer than a camera model. Check that it is the right file.")
    try:
        content = ast.literal_eval(text.replace("\xa0", " "))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
        problem = "is not a valid mrcal model. Check its brackets, quotes, commas and numbers."
        raise InputError(f"{path}{line}", problem) from None
    file = YamlFile(path, Parsed(content, {}))
    file.read(dict[object, object])
    return file


def _rig(files: Sequence[YamlFile]) -> Rig:
    poses = [_pose(file) for file in files]
    names, cameras = [file.path.stem for file in files], [_camera(file) for file in files]
    return Rig.from_world_poses(names, cameras, poses, in_metres=True)


def _camera(file: YamlFile) -> Camera:
    stated = file.read(str, "lensmodel")
    if splined := re.fullmatch(_SPLINED.format(*[r"(\d{1,5})"] * 4), stated):
        return _splined_camera(file, *map(int, splined.groups()))
    if stated not in (*_READ_AS, _STEREOGRAPHIC):
        raise file.error(
            f"posefit has no lens like {shortened(stated)}. Refit it as LENSMODEL_OPENCV8 "
            "with mrcal-convert-lensmodel.",
            "lensmodel",
        )
    model = _READ_AS.get(stated, "pinhole")
    names = (*FOCAL_AND_CENTRE, *common.distortion_names(model))
    terms = dict(zip(names, numbers_at(file, "intrinsics", counts=(len(names),)).tolist(), strict=True))
    if stated == _STEREOGRAPHIC:  # 2 tan(θ/2) = 2 sin θ / (cos θ + 1)
        model, terms = "unified", terms | {"xi": 1.0, "fx": 2 * terms["fx"], "fy": 2 * terms["fy"]}
    size = numbers_at(file, "imagersize", counts=(2,)).tolist()
    with file.placing():
        return Camera(lens_model(model), size, **terms)


def _splined_camera(file: YamlFile, order: int, columns: int, rows: int, field_of_view: int) -> Camera:
    numbers = numbers_at(file, "intrinsics", counts=(len(FOCAL_AND_CENTRE) + 2 * columns * rows,))
    core, knots = np.split(numbers, [len(FOCAL_AND_CENTRE)])
    size = numbers_at(file, "imagersize", counts=(2,)).tolist()
    with file.placing("lensmodel"):
        spline = Spline(knots.reshape(rows, columns, 2), field_of_view, order)
    with file.placing():
        terms = dict(zip(FOCAL_AND_CENTRE, core.tolist(), strict=True))
        return Camera("spline", size, **terms).with_spline(spline)


def _pose(file: YamlFile) -> Pose | None:
    given = {tuple(numbers_at(file, key, counts=(6,))) for key in _POSE_KEYS if key in file.content}
    if len(given) > 1:
        raise file.error("differs from extrinsics, its older name. Keep one of the two.", "rt_cam_ref")
    return next((Pose.from_opencv(six[:3], six[3:]) for six in given), None)


def write(rig: Rig, path: Path) -> Files:
    if len(rig.cameras) == 1:
        return Files({path: _text(rig, 0)})
    return Files(
        {path / f"camera-{index}.cameramodel": _text(rig, index) for index in range(len(rig.cameras))}
    )


def _text(rig: Rig, index: int) -> str:
    camera, pose = rig.cameras[index], common.needed_pose(rig, index, "mrcal")
    lens_model, distortion = _lens_of(camera)
    rvec_and_translation = [float(value) for part in pose.to_opencv() for value in part]
    content = {
        "lensmodel": lens_model,
        "intrinsics": common.values_of(camera, FOCAL_AND_CENTRE) + distortion,
        **dict.fromkeys(_POSE_KEYS, rvec_and_translation),
        "imagersize": list(size_of(camera)),
    }
    lines = "".join(f"    {key!r}: {value!r},\n" for key, value in content.items())
    return f"# The camera {rig.names[index]!a}\n{{\n{lines}}}\n"


def _lens_of(camera: Camera) -> tuple[str, list[float]]:
    """Its name, and the intrinsics that follow the first four."""
    if camera.model != "spline":
        model = "opencv4" if camera.model == "radial" else camera.model
        return f"LENSMODEL_{model.upper()}", common.values_of(camera, common.distortion_names(model))
    spline = in_knots_alone(camera)
    if not spline.field_of_view.is_integer():
        raise InputError(
            "field_of_view", f"is {spline.field_of_view:g}, but mrcal's splines take only whole degrees."
        )
    rows, columns, _ = spline.knots.shape
    return _SPLINED.format(
        spline.order, columns, rows, int(spline.field_of_view)
    ), spline.knots.ravel().tolist()


FORMAT = Format(
    "mrcal",
    recognises,
    read,
    read_folder,
    write,
    MODELS,
    "camera.cameramodel",
    has_file_per_camera=True,
    has_world=True,
    means_metres=True,
)
