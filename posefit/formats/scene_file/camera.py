"""A scene's `camera` or `cameras`, matched to its photos."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from posefit.errors import InputError
from posefit.formats.camera_keys import camera_at
from posefit.formats.scene_file.exif_orientation import SIDEWAYS, turned_upright
from posefit.formats.scene_file.source import SceneFile
from posefit.formats.yaml_file import Number, Pair
from posefit.formats.yaml_values import Key
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS
from posefit.geometry.lenses.spline import knot_counts
from posefit.geometry.rig import CAMERA_NAME
from posefit.scene.scene import Frame, SceneCamera

if TYPE_CHECKING:
    from posefit.formats.photo import PhotoInfo

_EXAMPLE = "{size: [1280, 720], f: 800}"
_UPSIDE_DOWN = 3


def read_camera_names(file: SceneFile) -> list[str]:
    file.refuse_both("camera", "cameras")
    if file.at("camera") is not None:
        return [CAMERA_NAME]
    if not file.at("cameras"):
        raise file.error(f"is missing. Add, for example, camera: {_EXAMPLE}", "camera")
    return list(file.read(dict[str, object], "cameras"))


def read_cameras(
    file: SceneFile, names: Sequence[str], frames: Sequence[Frame], sizes: Sequence[tuple[int, int]] = ()
) -> tuple[SceneCamera, ...]:
    """`sizes` are those of each camera's images, where the frames have no photo to tell it."""
    photos: list[list[Path]] = [[] for _ in names]
    for frame in frames:
        photos[frame.camera_idx] += [frame.image] if frame.image else []
    cameras = []
    for name, own, size in zip_longest(names, photos, sizes):
        keys = ("cameras", name) if file.at("cameras") else ("camera",)
        camera = read_camera(file, keys, own, size)
        choices, knots = _lens_choices(file, keys), None
        if isinstance(given := file.at(*keys), dict) and "knots" in given:
            counts = file.read(Pair[Number], *keys, "knots")
            with file.placing(*keys):
                knots = knot_counts(counts, "auto" if choices else camera.model)
        cameras.append(SceneCamera(camera, name, lens_choices=choices, knots=knots))
    return tuple(cameras)


def read_camera(
    file: SceneFile, keys: tuple[Key, ...], photos: Sequence[Path], size: tuple[int, int] | None = None
) -> Camera:
    """The camera for pixels in the upright photos."""
    infos = _photo_infos(file, photos)
    if not isinstance(file.at(*keys), str):
        camera = camera_at(
            file, keys, next((info.size for info in infos.values()), size), others=("pose", "knots")
        )
    elif file.at(*keys).lower() == "exif":
        camera = _from_exif(file, keys, infos)
    else:
        camera = _from_file(file, keys)
    with file.placing(*keys):
        matched = {_oriented_to_photo(camera, path, info): path for path, info in infos.items()}
    if len(matched) > 1:
        one, other, *_ = matched.values()
        problem = (
            f"{one.name} and {other.name} have different EXIF orientations. Fit them in separate scenes."
        )
        raise file.error(problem, "images")
    camera = next(iter(matched), camera)
    _warn_of_mismatch(file, camera, infos)
    return camera


def _lens_choices(file: SceneFile, keys: tuple[Key, ...]) -> tuple[str, ...]:
    """Every model, where the scene names none or `auto`."""
    given = file.at(*keys)
    return (
        tuple(MODELS) if isinstance(given, dict) and str(given.get("model", "auto")).lower() == "auto" else ()
    )


def _photo_infos(file: SceneFile, photos: Sequence[Path]) -> dict[Path, "PhotoInfo"]:
    if not photos:
        return {}
    from posefit.formats.photo import photo_info  # a scene without photos is spared the import

    with file.placing("image" if file.at("image") else "images"):
        return {path: photo_info(path) for path in dict.fromkeys(photos)}


def _from_file(file: SceneFile, keys: tuple[Key, ...]) -> Camera:
    """Under `cameras`, a rig's file gives the camera of the same name."""
    from posefit.formats.camera_files.reading import files_behind, read_camera_and_warnings

    path = file.resolve(file.at(*keys))
    with file.placing(*keys):
        camera, warnings = read_camera_and_warnings(path, str(keys[1]) if len(keys) > 1 else None)
    file.inputs += files_behind(path)
    file.warnings += [warning for warning in warnings if warning not in file.warnings]
    return camera


def _from_exif(file: SceneFile, keys: tuple[Key, ...], infos: dict[Path, "PhotoInfo"]) -> Camera:
    if not infos:
        raise file.error("exif needs a photo. Add image: and the photo's path.", *keys)
    first_path, first = next(iter(infos.items()))
    for path, info in infos.items():
        if info.focal_35mm is None:
            raise file.error(
                f"{path.name} has no 35 mm focal length in its EXIF tags, or was resized after they "
                "were written. Use the original photo, "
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


def _oriented_to_photo(camera: Camera, path: Path, info: "PhotoInfo") -> Camera:
    if camera.size == info.size or camera.size != info.size[::-1]:
        return camera
    if info.orientation not in SIDEWAYS:
        raise InputError(
            "size",
            f"is {_size_text(camera.size)}, but {path.name} is {_size_text(info.size)}, and no EXIF tag says "
            "which way it was rotated. Use the original photo, or give the camera's size and intrinsics "
            "for the photo as it is.",
        )
    return turned_upright(camera, info.orientation)


def _warn_of_mismatch(file: SceneFile, camera: Camera, infos: dict[Path, "PhotoInfo"]) -> None:
    for path, info in infos.items():
        if camera.size and camera.size != info.size:
            message = (
                f"The camera is for images of {_size_text(camera.size)}, but {path.name} is {_size_text(info.size)}. "
                "If the pixels were measured in this photo, give the camera for its size."
            )
            file.warnings.append(("photo_size", message))
            return
        if info.orientation == _UPSIDE_DOWN and camera.focal == "known":
            message = (
                f"{path.name} was shot upside down, and the intrinsics are taken as those of the upright "
                "photo. If they are from a calibration, use photos taken the same way up as its own."
            )
            file.warnings.append(("photo_upside_down", message))
            return


def _size_text(size: tuple[int, int]) -> str:
    return f"{size[0]} x {size[1]}"
