"""The features of many photos, on all cores. Each photo's are saved as soon as they are found.

An entry is named by the photo's content, OpenCV's version and the source that reads and detects, so it cannot
go stale. A folder that cannot be written, or a damaged entry, only costs time.
"""

import contextlib
import hashlib
import io
import threading
from collections.abc import Iterable, Sized
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from platformdirs import user_cache_path

from posefit.detection import images
from posefit.detection.features import sift
from posefit.detection.features.sift import Features, find_features
from posefit.detection.images import ImageOrPath
from posefit.detection.sources import Progress
from posefit.errors import InputError
from posefit.formats import heif, photo, raster
from posefit.runtime.cache import evict, read_entry, write_entry
from posefit.runtime.threads import parallel_map

CACHE_SIZE_LIMIT = 2**30  # bytes: about 1,700 photos
# SIFT takes half a gigabyte for a large photo. On more cores than this, OpenCV's own threads fill the rest.
_PHOTOS_AT_ONCE = threading.BoundedSemaphore(4)
_parsing = threading.Lock()
_ARRAYS = ("pixels", "sizes", "colours", "descriptors", "image_size")


def extract_features(
    paths_or_images: Iterable[ImageOrPath], progress: Progress | None = None
) -> list[Features]:
    """In order. Arrays are grey or BGR. A file that cannot be read has no features, and a `problem`."""
    total = len(paths_or_images) if isinstance(paths_or_images, Sized) else None
    found = []
    try:
        for features in parallel_map(_in_turn, paths_or_images):
            found.append(features)
            if progress:
                progress(len(found), total)
    finally:
        with contextlib.suppress(OSError):
            evict(_folder(), CACHE_SIZE_LIMIT)
    return found


def _in_turn(source: ImageOrPath) -> Features:
    with _PHOTOS_AT_ONCE:
        return _features_of(source)


def _features_of(source: ImageOrPath) -> Features:
    if not isinstance(source, str | PathLike):
        image = np.ascontiguousarray(images.checked_image(source))
        entry = _entry(hashlib.sha256(image.data).digest() + repr((image.shape, image.dtype)).encode())
        return _load(entry) or _saved(entry, find_features(image))
    path = Path(source)
    try:
        with photo.opened(path), path.open("rb") as file:
            entry = _entry(hashlib.file_digest(file, "sha256").digest())
        return _load(entry) or _saved(entry, _in_photo(path))
    except InputError as error:
        return Features.none(problem=error.problem)


def _in_photo(path: Path) -> Features:
    pixels = raster.read_raster(path).pixels
    return find_features(pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))


def _folder() -> Path:
    return user_cache_path("posefit", appauthor=False) / "features"


@cache
def _detector() -> bytes:
    sources = [Path(str(module.__file__)).read_bytes() for module in (sift, images, heif, photo, raster)]
    return hashlib.sha256(b"".join([cv2.getVersionString().encode(), *sources])).digest()


def _entry(content_digest: bytes) -> Path:
    return _folder() / hashlib.sha256(_detector() + content_digest).hexdigest()[:32]


def _load(entry: Path) -> Features | None:
    if not (payload := read_entry(entry)):
        return None
    stream = io.BytesIO(payload)
    with _parsing:  # NumPy reads a header with `ast`, which in Python 3.11 fails if two threads meet there
        features = Features(**{name: np.load(stream) for name in _ARRAYS})
    width, height = map(int, features.image_size)
    return replace(features, image_size=(width, height))


def _saved(entry: Path, features: Features) -> Features:
    stream = io.BytesIO()
    for name in _ARRAYS:
        np.save(stream, getattr(features, name))
    with contextlib.suppress(OSError):
        write_entry(entry, stream.getvalue())
    return features
