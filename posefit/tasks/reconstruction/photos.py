"""The photos of a reconstruction: their names, their features, and which of them share a camera."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from posefit.detection.features import Features, extract_features
from posefit.detection.images import ImageOrPath
from posefit.detection.keyframes import keyframes
from posefit.detection.sources import Progress, files_of, is_video, upright_layout
from posefit.errors import InputError
from posefit.formats.photo import PhotoInfo, photo_info
from posefit.formats.raster import Raster, read_raster, write_raster, written_name
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model

Images = ImageOrPath | Iterable[ImageOrPath]
Stage = Callable[[str], AbstractContextManager[Progress | None]]
"""From a stage's title to what shows its progress."""


def silently(title: str) -> AbstractContextManager[None]:
    return nullcontext()


@dataclass(frozen=True, eq=False)
class Photo:
    name: str
    source: Any  # a path, or an array
    info: PhotoInfo | None = None
    shown: Path | None = None  # a file that a viewer shows in the sensor's layout, which the features are in
    features: Features = field(default_factory=Features.none)

    @property
    def camera_key(self) -> str:
        """Photos with the same key share their intrinsics."""
        return "{}x{} {}".format(*self.features.image_size, self.info.camera if self.info else "").strip()

    def unknown_camera(self, model: str) -> Camera:
        """With EXIF's focal length, if there is one."""
        focal = {"focal_35mm": self.info.focal_35mm} if self.info and self.info.focal_35mm else {}
        return Camera(lens_model(model), self.features.image_size, **focal)


def list_photos(images: Images, folder: Path | None = None, stage: Stage = silently) -> list[Photo]:
    """Each is named by its path below the folder that holds them all.

    A video's frames are written to `folder`, and so are copies of the photos that a viewer would rotate.
    """
    is_one = isinstance(images, str | os.PathLike) or (
        isinstance(images, np.ndarray) and _is_one_image(images)
    )
    if not (is_one or isinstance(images, Iterable)):
        raise InputError("images", "are not photos. Give paths, a folder, a video, or a list of arrays.")
    entries: list[Any] = [images] if is_one else list(images)  # type: ignore[arg-type]
    if not all(isinstance(entry, str | os.PathLike) for entry in entries):
        return [
            _in_file(os.fspath(entry), Path(entry), None)
            if isinstance(entry, str | os.PathLike)
            else Photo(str(k), entry)
            for k, entry in enumerate(entries)
        ]
    files, photos = files_of(entries), []
    root = os.path.commonpath([path.absolute().parent for path in files])
    for path in files:
        name = path.absolute().relative_to(root).as_posix()
        photos += _in_video(name, path, folder, stage) if is_video(path) else [_in_file(name, path, folder)]
    return photos


def _is_one_image(array: Any) -> bool:
    return bool(array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))


def _in_file(name: str, path: Path, folder: Path | None) -> Photo:
    with suppress(InputError):  # its features will say why it cannot be read
        info = photo_info(path)
        if info.orientation == 1 or not folder:
            return Photo(name, path, info, path if info.orientation == 1 else None)
        return Photo(name, path, info, _written(read_raster(path), folder / name))
    return Photo(name, path)


def _in_video(name: str, path: Path, folder: Path | None, stage: Stage) -> list[Photo]:
    photos, info = [], PhotoInfo(*upright_layout(path), None)
    with stage(f"Choosing frames of {name}") as progress:
        for view in keyframes(path, progress):
            own, picture = f"{name}_{view.index:06}.jpg", np.asarray(view.picture)
            shown = folder and _written(Raster(picture[..., ::-1], 1), folder / own)
            photos.append(Photo(own, shown or picture, info, shown))
    return photos


def _written(raster: Raster, path: Path) -> Path:
    """With no EXIF orientation."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_raster(raster._replace(orientation=1), path := path.with_name(written_name(path)))
    return path


def with_features(photos: Sequence[Photo], stage: Stage) -> list[Photo]:
    with stage("Finding features") as progress:
        found = extract_features([photo.source for photo in photos], progress)
    return [replace(photo, features=features) for photo, features in zip(photos, found, strict=True)]


def check_size(camera: Camera, photos: Sequence[Photo]) -> Camera:
    """`camera`, with the photos' size if it has none."""
    sizes = Counter(photo.features.image_size for photo in photos if not photo.features.problem)
    size = camera.size or max(sizes, key=sizes.__getitem__, default=None)
    if sizes and size not in sizes:
        found = "is for images of {}x{}, but the photos are {}x{}".format(*size or (), *next(iter(sizes)))
        raise InputError("camera", f"{found}. Give a camera that was calibrated at this size, or none.")
    return camera if camera.size else camera.with_size(size)
