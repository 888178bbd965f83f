"""COLMAP's cameras.txt and cameras.bin, and the rigs.txt beside them. Its first pixel's centre is (0.5, 0.5)."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from posefit.errors import InputError, finite_number
from posefit.formats.camera_files.common import Files, Format
from posefit.formats.camera_files.source import Source
from posefit.formats.text import read_text, shortened
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig, size_of

MODELS = ("pinhole", "radial", "opencv4", "opencv5", "opencv8", "fisheye")
PIXEL_OFFSET = 0.5

_KINDS = {  # COLMAP's name → its id, posefit's model, and the parameters; in rising size within a family
    "SIMPLE_PINHOLE": (0, "pinhole", "f cx cy"),
    "PINHOLE": (1, "pinhole", "fx fy cx cy"),
    "SIMPLE_RADIAL": (2, "radial", "f cx cy k1"),
    "RADIAL": (3, "radial", "f cx cy k1 k2"),
    "OPENCV": (4, "opencv4", "fx fy cx cy k1 k2 p1 p2"),
    "FULL_OPENCV": (6, "opencv8", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    "OPENCV_FISHEYE": (5, "fisheye", "fx fy cx cy k1 k2 k3 k4"),
    "SIMPLE_RADIAL_FISHEYE": (8, "fisheye", "f cx cy k1"),
    "RADIAL_FISHEYE": (9, "fisheye", "f cx cy k1 k2"),
    "SIMPLE_FISHEYE": (14, "fisheye", "f cx cy"),
    "FISHEYE": (15, "fisheye", "fx fy cx cy"),
}
_KIND_OF_ID = {number: kind for kind, (number, _, _) in _KINDS.items()}
_COUNT, _HEAD = struct.Struct("<Q"), struct.Struct("<IiQQ")
_CAMERA_LINE = re.compile(r"^[ \t]*\d+[ \t]+[A-Z_]+[ \t]+\d+[ \t]+\d+\b|^# Camera list", re.MULTILINE)


def parameter_names(kind: str) -> list[str]:
    """posefit's names for the parameters of a COLMAP model, in order."""
    if kind not in _KINDS:
        problem = f"posefit has no lens like it. Use one of {', '.join(_KINDS)}."
        raise InputError(shortened(kind), problem)
    return _KINDS[kind][2].split()


def from_colmap(kind: str, size: Sequence[float], parameters: Sequence[float]) -> Camera:
    names = parameter_names(kind)
    if len(parameters) != len(names):
        raise InputError(kind, f"has {len(parameters)} parameters. Give {len(names)}: {' '.join(names)}.")
    terms = dict(zip(names, parameters, strict=True))
    return Camera(
        lens_model(_KINDS[kind][1]),
        size,
        **terms | {name: terms[name] - PIXEL_OFFSET for name in ("cx", "cy")},
    )


def to_colmap(camera: Camera, kind: str | None = None) -> tuple[str, list[float]]:
    """COLMAP's model and its parameters. Without a `kind`, it is the smallest that holds the camera."""
    held = (name for name in ([kind] if kind else _KINDS) if _holds(name, camera))
    if (chosen := next(held, None)) is None:
        raise InputError(
            "camera", f"{kind or 'COLMAP'} cannot hold its terms. Refit it with posefit convert."
        )
    names = parameter_names(chosen)
    return chosen, [getattr(camera, name) + PIXEL_OFFSET * (name in ("cx", "cy")) for name in names]


def _holds(kind: str, camera: Camera) -> bool:
    names = parameter_names(kind)
    if "f" in names and camera.fx == camera.fy:
        names += ["fx", "fy"]
    is_same_family = (_KINDS[kind][1] == "fisheye") == (
        camera.model == "fisheye"
    ) and "xi" not in camera.names
    return is_same_family and all(name in names for name, value in camera.terms.items() if value)


def recognises(source: Source) -> bool:
    return _is_binary(source.data) or _CAMERA_LINE.search(source.text) is not None


def read(source: Source) -> Rig:
    if _is_binary(source.data):
        return _read_binary(source.path, source.data)
    return _read_text(source.path, source.text)


def read_folder(folder: Source) -> Rig | None:
    paths = filter(Path.is_file, (folder.path / "cameras.bin", folder.path / "cameras.txt"))
    return next((_with_poses(read(Source(path)), folder.path) for path in paths), None)


def _is_binary(head: bytes) -> bool:
    """It opens with a count of 8 bytes, whose upper half is 0. No encoding of text has that."""
    return len(head) >= _COUNT.size and not any(head[4:8])


def _read_text(path: Path, text: str) -> Rig:
    cameras: dict[str, Camera] = {}
    for place, words in _rows(path, text):
        with _placing(place):
            if len(words) < 4:
                raise InputError(
                    "the camera", "is cut short. Give its id, model, width, height and parameters."
                )
            if words[0] in cameras:
                raise InputError(f"camera {shortened(words[0])}", "is given twice. Keep one of the two.")
            numbers = [finite_number(shortened(words[1]), shortened(word)) for word in words[2:]]
            cameras[words[0]] = from_colmap(words[1], numbers[:2], numbers[2:])
    return _rig(path, cameras)


def _read_binary(path: Path, data: bytes) -> Rig:
    cameras: dict[str, Camera] = {}
    try:
        with io.BytesIO(data) as stream, _placing(str(path)):
            for _ in range(_COUNT.unpack(stream.read(_COUNT.size))[0]):
                number, model_id, *size = _HEAD.unpack(stream.read(_HEAD.size))
                kind = _KIND_OF_ID.get(model_id, f"COLMAP's model {model_id}")
                layout = struct.Struct(f"<{len(parameter_names(kind))}d")
                cameras[str(number)] = from_colmap(kind, size, layout.unpack(stream.read(layout.size)))
    except struct.error:
        raise InputError(str(path), "is cut short, or is not COLMAP's cameras.bin. Copy it again.") from None
    return _rig(path, cameras)


def _rig(path: Path, cameras: dict[str, Camera]) -> Rig:
    if not cameras:
        raise InputError(str(path), "lists no camera. Check that it is the right file.")
    return Rig.from_poses(list(cameras), list(cameras.values()), [None] * len(cameras))


def _with_poses(rig: Rig, folder: Path) -> Rig:
    """With the poses of the rig in rigs.txt that the first camera is part of."""
    if (folder / "rigs.bin").exists() and len(rig.names) > 1:
        return rig.noting("Poses in rigs.bin are not read. For those, convert the model to text.")
    path = folder / "rigs.txt"
    for place, words in _rows(path, read_text(path) if path.exists() else ""):
        with _placing(place):
            poses = _sensor_poses(words)
        if rig.names[0] in poses:
            return Rig.from_poses(rig.names, rig.cameras, [poses.get(name) for name in rig.names])
    return rig


def _sensor_poses(words: list[str]) -> dict[str, Pose]:
    """The row is: id, count, the reference's type and id; then for each other, type, id, has_pose, [pose]."""
    poses = {words[3]: Pose()} if len(words) > 3 and words[2] == "CAMERA" else {}
    rest = iter(words[4:])
    for kind, number, has_pose in zip(rest, rest, rest, strict=False):
        numbers = [finite_number("pose", next(rest, "")) for _ in range(7 if has_pose == "1" else 0)]
        if numbers and kind == "CAMERA":
            poses[number] = Pose(*numbers)
    return poses


def _rows(path: Path, text: str) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            yield f"{path}, line {number}", words


@contextmanager
def _placing(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(place, str(error)) from None


def write(rig: Rig, path: Path) -> Files:
    """A file of cameras; or, to a folder, a model with the rig but no images."""
    are_ids = all(re.fullmatch(r"0|[1-9][0-9]{0,8}", name) for name in rig.names)
    ids = [int(name) if are_ids else number for number, name in enumerate(rig.names, 1)]
    if path.is_dir() or (len(ids) > 1 and not path.suffix and not path.exists()):
        return _empty_model(rig, ids, path)
    notes = ["The poses are left out, since they belong in rigs.txt. For that, write to a folder."]
    content = binary_cameras(rig, ids) if path.suffix.lower() == ".bin" else _text(rig, ids)
    return Files({path: content}, notes if rig.has_lengths else [])


def _text(rig: Rig, ids: list[int]) -> str:
    lines = [
        "# Camera list with one line of data per camera:",
        "#   CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]",
    ]
    for number, camera in zip(ids, rig.cameras, strict=True):
        kind, parameters = to_colmap(camera)
        lines.append(" ".join(map(str, [number, kind, *size_of(camera), *parameters])))
    return "\n".join(lines) + "\n"


def binary_cameras(rig: Rig, ids: list[int]) -> bytes:
    parts = [_COUNT.pack(len(ids))]
    for number, camera in zip(ids, rig.cameras, strict=True):
        kind, parameters = to_colmap(camera)
        parts.append(_HEAD.pack(number, _KINDS[kind][0], *size_of(camera)))
        parts.append(struct.pack(f"<{len(parameters)}d", *parameters))
    return b"".join(parts)


def _empty_model(rig: Rig, ids: list[int], folder: Path) -> Files:
    empty = [folder / name for name in ("frames.txt", "images.txt", "points3D.txt")]
    for path in [*empty, folder / "cameras.bin"]:
        if path.exists() and path.stat().st_size:
            raise InputError(str(folder), f"holds a model already ({path.name}). Choose an empty folder.")
    posed = [(number, pose) for number, pose in zip(ids[1:], rig.poses[1:], strict=True) if pose]
    sensors = "".join(
        f" CAMERA {number} 1 {' '.join(map(str, (pose @ Pose()).seven))}" for number, pose in posed
    )
    rigs = f"1 {len(posed) + 1} CAMERA {ids[0]}{sensors}\n"
    return Files(
        {folder / "cameras.txt": _text(rig, ids), folder / "rigs.txt": rigs} | dict.fromkeys(empty, "")
    )


FORMAT = Format("COLMAP", recognises, read, read_folder, write, MODELS, "cameras.txt")
