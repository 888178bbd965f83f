"""A scene's `camera` or `cameras`, matched to its photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from posefit.errors import InputError, suggestion
from posefit.formats.scene_file.source import SceneFile
from posefit.formats.scene_file.turning import SIDEWAYS, turned_upright
from posefit.formats.yaml_file import Key, Number, Pair
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS, TERMS
from posefit.scene.scene import CAMERA_NAME

if TYPE_CHECKING:
    from posefit.formats.photo import PhotoInfo

_KEYS = ("model", "size", "f", "focal_35mm", *TERMS)
_EXAMPLE = "{size: [1280, 720], f: 800}"
_UPSIDE_DOWN = 3


def read_camera(file: SceneFile, photos: Sequence[Path]) -> tuple[str, Camera]:
    """The camera's name, and the camera for pixels in the upright photos."""
    keys = _keys_of_camera(file)
    infos = _photo_infos(file, photos)
    if isinstance(file.at(*keys), str):
        camera = _from_exif(file, keys, infos)
    else:
        camera = _from_mapping(file, keys, next((info.size for info in infos.values()), None))
    with file.placing(*keys):
        matched = {_matched(camera, path, info): path for path, info in infos.items()}
    if len(matched) > 1:
        one, other, *_ = matched.values()
        problem = f"{one.name} and {other.name} are turned differently. Fit them in separate scenes."
        raise file.error(problem, "images")
    camera = next(iter(matched), camera)
    _warn_of_mismatch(file, camera, infos)
    return str(keys[1]) if len(keys) > 1 else CAMERA_NAME, camera


def read_lens_choices(file: SceneFile) -> tuple[str, ...]:
    """Every model, where the scene names none or `auto`."""
    given = file.at(*_keys_of_camera(file))
    return (
        tuple(MODELS) if isinstance(given, dict) and str(given.get("model", "auto")).lower() == "auto" else ()
    )


def _keys_of_camera(file: SceneFile) -> tuple[Key, ...]:
    file.refuse_both("camera", "cameras")
    if file.at("cameras") is None:
        if file.at("camera") is None:
            raise file.error(f"is missing. Add, for example, camera: {_EXAMPLE}", "camera")
        return ("camera",)
    names = list(file.read(dict[str, object], "cameras"))
    if len(names) != 1:
        problem = f"there are {len(names)}, but rigs are not supported. Give one camera in each scene."
        raise file.error(problem, "cameras")
    return "cameras", names[0]


def _photo_infos(file: SceneFile, photos: Sequence[Path]) -> dict[Path, "PhotoInfo"]:
    if not photos:
        return {}
    from posefit.formats.photo import photo_info  # a scene without photos is spared the import

    with file.placing("image" if file.at("image") else "images"):
        return {path: photo_info(path) for path in dict.fromkeys(photos)}


def _from_mapping(file: SceneFile, keys: tuple[Key, ...], photo_size: tuple[int, int] | None) -> Camera:
    given = file.read(dict[str, object], *keys)
    for name in given:
        if name == "pose":
            raise file.error(
                "belongs to a rig, which is not supported. Give the scene's own pose.", *keys, name
            )
        if name not in _KEYS:
            raise file.error(f"is not part of a camera. {suggestion(name, _KEYS)}", *keys, name)
    model = file.read(str, *keys, "model").lower() if "model" in given else None
    size = file.read(Pair[Number], *keys, "size") if "size" in given else photo_size
    terms = {name: file.read(Number, *keys, name) for name in given if name not in ("model", "size")}
    with file.placing(*keys):
        return Camera(None if model == "auto" else model, size, **terms)


def _from_exif(file: SceneFile, keys: tuple[Key, ...], infos: dict[Path, "PhotoInfo"]) -> Camera:
    if file.at(*keys).lower() != "exif":
        problem = f"camera files are not supported. Give exif, or the camera's terms, as in {_EXAMPLE}."
        raise file.error(problem, *keys)
    if not infos:
        raise file.error("exif needs a photo. Add image: and the photo's path.", *keys)
    first_path, first = next(iter(infos.items()))
    for path, info in infos.items():
        if info.focal_35mm is None:
            raise file.error(
                f"{path.name} has no 35 mm focal length in its EXIF tags. Use the original photo, "
                "or give {focal_35mm: 26} with the lens's own figure, or {} to have the focal length fitted.",
                *keys,
            )
        if (info.size, info.focal_35mm) != (first.size, first.focal_35mm):
            problem = (
                f"{first_path.name} and {path.name} differ in size or zoom. Fit them in separate scenes."
            )
            raise file.error(problem, *keys)
    assert first.focal_35mm is not None
    return Camera(size=first.size, focal_35mm=first.focal_35mm)


def _matched(camera: Camera, path: Path, info: "PhotoInfo") -> Camera:
    if camera.size == info.size or camera.size != info.size[::-1]:
        return camera
    if info.orientation not in SIDEWAYS:
        raise InputError(
            "size",
            f"is {_by(camera.size)}, but {path.name} is {_by(info.size)}, and no EXIF tag says which way it "
            "was turned. Use the original photo, or give the camera's size and terms for the photo as it is.",
        )
    return turned_upright(camera, info.orientation)


def _warn_of_mismatch(file: SceneFile, camera: Camera, infos: dict[Path, "PhotoInfo"]) -> None:
    for path, info in infos.items():
        if camera.size and camera.size != info.size:
            message = (
                f"The camera is for images of {_by(camera.size)}, but {path.name} is {_by(info.size)}. "
                "If the pixels were measured in this photo, give the camera for its size."
            )
            file.warnings.append(("photo_size", message))
            return
        if info.orientation == _UPSIDE_DOWN and camera.focal == "known":
            message = (
                f"{path.name} was shot upside down, and the camera's terms are taken as those of the upright "
                "photo. If they are from a calibration, use photos taken the same way up as its own."
            )
            file.warnings.append(("photo_upside_down", message))
            return


def _by(size: tuple[int, int]) -> str:
    return f"{size[0]} x {size[1]}"
