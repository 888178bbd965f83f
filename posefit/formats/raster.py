"""Images that are changed and written again: in the sensor's layout, at their own depth, with their alpha."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag

from posefit.formats.photo import photo_info, read_photo

_WRITTEN_AS_THEY_ARE = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".pgm", ".ppm")
_QUALITY = 95
_QUARTER_TURNS = {1: 0, 2: 0, 3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}
_MIRRORED = (2, 4, 5, 7)
"""For each EXIF orientation: a mirroring left to right, then anticlockwise turns, set the image upright."""


class Raster(NamedTuple):
    pixels: NDArray[Any]  # grey, BGR or BGRA
    orientation: int

    @property
    def size(self) -> tuple[int, ...]:
        return self.pixels.shape[1::-1]

    def upright(self) -> "Raster":
        pixels = np.fliplr(self.pixels) if self.orientation in _MIRRORED else self.pixels
        return Raster(np.rot90(pixels, _QUARTER_TURNS[self.orientation]), 1)


def read_raster(path: Path) -> Raster:
    orientation = photo_info(path).orientation
    # OpenCV's TIFF reader turns some images itself, and it reads no HEIC.
    if orientation == 1 or path.suffix.lower() in (".jpg", ".jpeg", ".png"):
        pixels = cv2.imdecode(np.fromfile(path, dtype=np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is not None:
            return Raster(pixels, orientation)
    pixels = np.rot90(read_photo(path)[..., ::-1], -_QUARTER_TURNS[orientation])
    return Raster(np.fliplr(pixels) if orientation in _MIRRORED else pixels, orientation)


def written_name(path: Path) -> str:
    """The name of a changed copy: the same, unless its format is one that is not written."""
    return path.name if path.suffix.lower() in _WRITTEN_AS_THEY_ARE else f"{path.name}.png"


def write_raster(raster: Raster, path: Path) -> None:
    """Of the EXIF tags, only the orientation is kept: those of the lens no longer hold."""
    pixels, suffix = raster.pixels, path.suffix.lower()
    if pixels.dtype != np.uint8:
        path.write_bytes(cv2.imencode(suffix, pixels)[1].tobytes())
        return
    exif = Image.Exif()
    if raster.orientation != 1:
        exif[Tag.Orientation] = raster.orientation
    image = Image.fromarray(pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.ndim == 3 else pixels)
    quality: dict[str, Any] = {} if suffix in (".tif", ".tiff") else {"quality": _QUALITY}
    image.save(path, exif=exif, compress_level=2, **quality)
