"""Agisoft Metashape's calibration XML, alone or for each sensor in a file of exported cameras.

Its manual has u = w/2 + cx + x'(f + b1) + y'b2 and v = h/2 + cy + y'f, with the first pixel's centre at
(0.5, 0.5). Its p1 and p2 are OpenCV's p2 and p1, and its k4 multiplies r⁸.
"""

from pathlib import Path
from xml.etree.ElementTree import Element

from posefit.errors import InputError
from posefit.formats.camera_files import common
from posefit.formats.camera_files.common import Files, Format
from posefit.formats.camera_files.source import Source
from posefit.formats.camera_files.xml_text import xml_root
from posefit.formats.text import shortened
from posefit.formats.yaml_file import Number, YamlFile
from posefit.formats.yaml_values import Parsed
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.rig import Rig, size_of

MODELS = ("pinhole", "radial", "opencv4", "opencv5", "fisheye")
_DISTORTION = {  # Metashape's name → posefit's
    "opencv5": {"k1": "k1", "k2": "k2", "k3": "k3", "p1": "p2", "p2": "p1"},
    "fisheye": {"k1": "k1", "k2": "k2", "k3": "k3", "k4": "k4"},
}
_READ_AS = {"frame": "opencv5", "fisheye": "fisheye", "equidistant_fisheye": "fisheye"}
_TERMS = ("cx", "cy", "b1", "b2", "k1", "k2", "k3", "k4", "p1", "p2", "p3", "p4")  # 0 where left out
_KEYS = ("projection", "width", "height", "f", *_TERMS, "date")


def recognises(source: Source) -> bool:
    text = source.text
    return text.lstrip().startswith("<") and "<calibration" in text and "<opencv_storage" not in text


def read(source: Source) -> Rig:
    root = xml_root(source.path, source.text)
    if root.tag == "calibration":
        return Rig.of_one(_camera(source.path, root))
    # A sensor's adjusted calibration follows its initial one.
    found = [each[-1] for sensor in root.iter("sensor") if (each := sensor.findall("calibration"))]
    if not found:
        raise InputError(str(source.path), "has no calibrated sensor. Export it after aligning the photos.")
    names = [f"sensor{index}" for index in range(len(found))]
    cameras = [_camera(source.path, each) for each in found]
    return Rig.from_poses(names, cameras, [None] * len(found)).noting(
        "Only the sensors' intrinsics are read."
    )


def _camera(path: Path, calibration: Element) -> Camera:
    content = {child.tag: (child.text or "").strip() for child in calibration}
    if (resolution := calibration.find("resolution")) is not None:
        del content["resolution"]
        content |= resolution.attrib
    file = YamlFile(path, Parsed(content, {}))
    file.keys_at(known=_KEYS, part_of="a calibration of Metashape")
    projection = content.get("projection", calibration.get("type", "frame"))
    if (model := _READ_AS.get(projection)) is None:
        raise file.error(
            f"posefit has no lens like {shortened(projection)}. Use frame or fisheye.", "projection"
        )
    width, height, f = (file.read(Number, key) for key in ("width", "height", "f"))
    given = {key: file.read(Number | None, key) or 0.0 for key in _TERMS}
    terms = {
        "fx": f + given.pop("b1"),
        "fy": f,
        "skew": given.pop("b2"),
        "cx": given.pop("cx") + (width - 1) / 2,
        "cy": given.pop("cy") + (height - 1) / 2,
        **{ours: given.pop(theirs) for theirs, ours in _DISTORTION[model].items()},
    }
    if other := next((key for key, value in given.items() if value), None):
        raise file.error(
            f"is not 0, and posefit's {model} lens has no such term. Optimise the cameras without it.", other
        )
    with file.placing():
        return Camera(lens_model(model), (width, height), **terms)


def write(rig: Rig, path: Path) -> Files:
    return common.file_per_camera(rig, path, ".xml", _text)


def _text(camera: Camera) -> str:
    (width, height), is_fisheye = size_of(camera), camera.model == "fisheye"
    distortion = _DISTORTION["fisheye" if is_fisheye else "opencv5"]
    content = {
        "projection": "fisheye" if is_fisheye else "frame",
        "width": width,
        "height": height,
        "f": camera.fy,
        "cx": camera.cx - (width - 1) / 2,
        "cy": camera.cy - (height - 1) / 2,
        "b1": camera.fx - camera.fy,
        "b2": camera.skew,
        **{theirs: getattr(camera, ours) for theirs, ours in distortion.items()},
    }
    elements = "".join(f"  <{key}>{value}</{key}>\n" for key, value in content.items())
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<calibration>\n{elements}</calibration>\n'


FORMAT = Format(
    "Metashape",
    recognises,
    read,
    write=write,
    models=MODELS,
    file_name="camera-metashape.xml",
    has_file_per_camera=True,
    has_skew=True,
)
