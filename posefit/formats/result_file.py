"""result.json: a result, and under `scene` all that viewing it needs. `docs/result.md` has the keys."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import to_json

from posefit.documented import documented
from posefit.errors import InputError
from posefit.formats.output.manifest import RESULT
from posefit.formats.text import read_text, write_atomically
from posefit.record import Record
from posefit.scene.geodesy import Origin
from posefit.scene.result import FORMAT, Result, camera_of, pose_of
from posefit.scene.scene import Frame, Scene, SceneCamera
from posefit.scene.tag_map import tag_map_json

FILE_NAME = RESULT
_BACKDROPS = "backdrops"
_LONG_LIST = 20
_LISTS = ("poses", "cameras", "points", "iterations", "starts", "frozen", "undetermined", "outliers")
on_one_line = json.JSONEncoder(allow_nan=False, check_circular=False).encode
_compactly = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode


def save_result(result: Result, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / FILE_NAME, result_json(result))
    return folder / FILE_NAME


@documented
def save_map(result: Result, path: str | os.PathLike[str]) -> Path:
    """Write a map of markers in WPILib's layout format, which the board "tags:FILE:..." then tracks.

    Args:
        result: What `map_markers` gave.
        path: The file to write.
    """
    if "map" not in result.document:
        raise InputError("result", "holds no map. Give one from posefit.map_markers.")
    poses = {marker.id: pose_of(marker.world_from_marker) for marker in result.map.markers}
    write_atomically(Path(path), tag_map_json(poses, **result.map.field))
    return Path(path)


def save_backdrops(scene: Scene, folder: Path) -> None:
    """A copy of each photo, so that the result can be viewed wherever its folder goes."""
    for photo, name in backdrop_names(scene).items():
        (folder / _BACKDROPS).mkdir(exist_ok=True)
        shutil.copyfile(photo, folder / name)


def result_json(result: Result) -> str:
    """The text of result.json."""
    keys = [f'  "{key}": {laid_out(value, "  ")}' for key, value in result.document.items()]
    keys.append(f"  {scene_opening(result.scene)}[{','.join(view_texts(result.scene))}]}}")
    return "{\n" + ",\n".join(keys) + "\n}\n"


@documented
def load_result(path: str | os.PathLike[str]) -> Result:
    """A saved `Result`. Its scene has the points, observations and photos, and the fitted cameras, but no settings.

    Args:
        path: A result.json, or its folder.
    """
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    document = _read_document(file)
    document.pop("files", None)
    try:
        result = Result(_loaded_scene(document.pop("scene"), document, file.parent), document)
        _check_whole(result)
    except (LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise InputError(str(file), f"is damaged ({cause}). Run the fit again to write it anew.") from None
    return result


def is_saved_result(path: Path) -> bool:
    """Whether `path` is for `load_result`. A scene may be JSON too, but has no verdict."""
    return path.is_dir() or (path.suffix.lower() == ".json" and '"verdict"' in read_text(path))


def laid_out(value: Any, indent: str) -> str:
    """JSON to read, yet quick to write: `json`'s own indenting is ten times slower."""
    parts = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    if not any(isinstance(part, dict) for part in parts):
        return on_one_line(value)
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{on_one_line(key)}: {laid_out(part, inner)}" for key, part in value.items()]
    else:
        lines = [on_one_line(part) if len(parts) > _LONG_LIST else laid_out(part, inner) for part in parts]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"


def backdrop_names(scene: Scene) -> dict[Path, str]:
    photos = dict.fromkeys(frame.image for frame in scene.frames if frame.image is not None)
    return {photo: f"{_BACKDROPS}/{number}{photo.suffix.lower()}" for number, photo in enumerate(photos)}


def scene_opening(scene: Scene) -> str:
    """The key `scene`, up to the list of its views. That and a closing brace are to follow."""
    file = scene.path.name if scene.path else None
    names = _compactly({"file": file, "in_metres": scene.in_metres, "point_names": scene.point_names})
    arrays = {"points": scene.points, "colours": scene.colours, "edges": scene.edges}
    lists = "".join(f',"{key}":{_flat(array)}' for key, array in arrays.items() if array is not None)
    return f'"scene": {names[:-1]}{lists},"views":'


def view_texts(scene: Scene) -> Iterator[str]:
    backdrops = backdrop_names(scene)
    for frame in scene.frames:
        camera, image = scene.cameras[frame.camera_idx].name, frame.image and backdrops[frame.image]
        names = _compactly({"frame": frame.name, "camera": camera, "image": image})
        yield f'{names[:-1]},"point_idx":{_flat(frame.point_idx)},"pixels":{_flat(frame.pixels)}}}'


def _flat(numbers: ArrayLike) -> str:
    """These are most of a large result, and pydantic writes them in a tenth of `json`'s time."""
    return to_json(np.ravel(numbers).tolist(), inf_nan_mode="null").decode()


def _read_document(file: Path) -> Record:
    text = read_text(file)
    try:
        document = json.loads(text, object_hook=Record)
    except json.JSONDecodeError as error:
        problem = f"is not whole JSON ({error.msg}). Give the result.json that a fit wrote, or its folder."
        raise InputError(f"{file}, line {error.lineno}", problem) from None
    except (ValueError, RecursionError):  # a number or a nesting past Python's limits
        document = None
    if not isinstance(document, Record) or not isinstance(document.get("format"), int):
        raise InputError(str(file), "is not a result. Give the result.json that a fit wrote, or its folder.")
    if document.format > FORMAT:
        raise InputError(str(file), f"has format {document.format}, from a later release. Upgrade posefit.")
    return document


def _loaded_scene(saved: Record, document: Record, folder: Path) -> Scene:
    cameras = tuple(SceneCamera(camera_of(entry), entry["name"]) for entry in document["cameras"])
    index_of = {camera.name: index for index, camera in enumerate(cameras)}
    return Scene(
        cameras=cameras,
        point_names=tuple(saved["point_names"]),
        points=np.array(saved["points"], dtype=np.float64).reshape(len(saved["point_names"]), 3),
        frames=tuple(_loaded_frame(view, index_of[view["camera"]], folder) for view in saved["views"]),
        edges=tuple(zip(saved["edges"][::2], saved["edges"][1::2], strict=True)),
        in_metres=saved.get("in_metres") is True,
        colours=np.array(saved["colours"], dtype=np.uint8).reshape(-1, 3) if saved.get("colours") else None,
        origin=Origin(**document.origin) if document.get("origin") else None,
        path=Path(saved["file"]) if saved["file"] else None,
    )


def _loaded_frame(view: Mapping[str, Any], camera_idx: int, folder: Path) -> Frame:
    # Only the folder's own photos are shown; a result.json that travelled alone has none.
    photo = folder / _BACKDROPS / Path(view["image"]).name if view["image"] else None
    return Frame(
        name=view["frame"],
        point_idx=np.array(view["point_idx"], dtype=np.int64),
        pixels=np.array(view["pixels"], dtype=np.float64).reshape(len(view["point_idx"]), 2),
        image=photo if photo and photo.is_file() else None,
        camera_idx=camera_idx,
    )


def _check_whole(result: Result) -> None:
    """Touch what a viewer will, so that damage is found here, where the file can be named."""
    for key in ("verdict", "stop_reason", "rms_px", "warnings", "skipped", *_LISTS):
        if key not in result.document:
            raise KeyError(key)
    rows = [np.ravel(result.scene.edges), *(frame.point_idx for frame in result.scene.frames)]
    if not np.isin(np.concatenate(rows), np.arange(len(result.scene.points))).all():
        raise ValueError("it refers to points that it does not hold")
    if [pose["frame"] for pose in result.poses] != list(result.scene.pose_idx):
        raise ValueError("its poses and its views differ")
    for pose in result.poses:
        pose_of(pose)
