"""Photos as the sensor gave them: in its layout, at their own depth, and with their alpha."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag

from posefit.formats.photo import as_rgb, opened, orientation_of

_WRITTEN_AS_THEY_ARE = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".pgm", ".ppm")
_QUALITY = 95
_UPRIGHT_WHEN_READ = ("TIFF", "HEIF")  # their readers apply the orientation
_QUARTER_TURNS = {1: 0, 2: 0, 3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}
_MIRRORED = (2, 4, 5, 7)
"""For each EXIF orientation: a mirroring left to right, then anticlockwise turns, set the image upright."""


class Raster(NamedTuple):
    pixels: NDArray[Any]  # grey, RGB or RGBA
    orientation: int
    profile: bytes | None = None  # of its colours

    @property
    def size(self) -> tuple[int, ...]:
        return self.pixels.shape[1::-1]

    def upright(self) -> "Raster":
        pixels = np.fliplr(self.pixels) if self.orientation in _MIRRORED else self.pixels
        return self._replace(pixels=np.rot90(pixels, _QUARTER_TURNS[self.orientation]), orientation=1)


def read_raster(path: Path, grey: bool = False) -> Raster:
    """With `grey`, one channel, in which what is transparent is white."""
    with opened(path) as image:
        orientation, profile = orientation_of(image), image.info.get("icc_profile")
        pixels = _deep_colours(path, grey) if _has_deep_colours(image) else _decoded(image, grey)
        if image.format in _UPRIGHT_WHEN_READ:
            pixels = np.rot90(pixels, -_QUARTER_TURNS[orientation])
            pixels = np.fliplr(pixels) if orientation in _MIRRORED else pixels
        return Raster(pixels, orientation, profile if image.mode in ("L", "RGB", "RGBA") else None)


def _decoded(image: Image.Image, grey: bool) -> NDArray[Any]:
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image)
        fits = image.mode != "F" and levels.min() >= 0 and levels.max() < 2**16
        return levels.astype(np.uint16 if fits else np.float32)
    if grey:
        image.draft("L", None)
        return np.array((as_rgb(image) if image.has_transparency_data else image).convert("L"))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _has_deep_colours(image: Any) -> bool:
    """Pillow keeps only their top 8 bits, of which a 10- or 12-bit sensor fills two or four."""
    layout = image.tile[0].args if image.mode in ("RGB", "RGBA") and image.tile else ()
    if image.format == "PPM":
        return isinstance(layout, tuple) and layout[-1:] > (255,)  # its greatest level
    return image.format in ("PNG", "TIFF") and ";16" in str(layout)


def _deep_colours(path: Path, grey: bool) -> NDArray[Any]:
    pixels: Any = cv2.imdecode(np.fromfile(path, dtype=np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels are damaged")
    if not grey:
        return _red_for_blue(pixels)
    levels: NDArray[Any] = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    return np.where(pixels[..., 3], levels, levels.max()) if pixels.shape[2] == 4 else levels


def _red_for_blue(pixels: NDArray[Any]) -> NDArray[Any]:
    """To OpenCV's order of channels, or back."""
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def written_name(path: Path) -> str:
    """The name of a changed copy: the same, unless its format is one that is not written."""
    return path.name if path.suffix.lower() in _WRITTEN_AS_THEY_ARE else f"{path.name}.png"


def write_raster(raster: Raster, path: Path) -> None:
    """Of the EXIF tags, only the orientation is kept: those of the lens no longer hold."""
    pixels, suffix = raster.pixels, path.suffix.lower()
    if suffix in (".jpg", ".jpeg") and (pixels.dtype != np.uint8 or pixels.shape[2:] == (4,)):
        suffix = ".png"  # which is what the photo was, under a JPEG's name
    if pixels.dtype != np.uint8 and pixels.ndim == 3:  # Pillow has no mode for these
        path.write_bytes(cv2.imencode(suffix, _red_for_blue(pixels))[1].tobytes())
        return
    exif = Image.Exif()
    if raster.orientation != 1:
        exif[Tag.Orientation] = raster.orientation
    quality: dict[str, Any] = {} if suffix in (".tif", ".tiff") else {"quality": _QUALITY}
    kind = Image.registered_extensions()[suffix]
    Image.fromarray(pixels).save(
        path, kind, exif=exif, icc_profile=raster.profile, compress_level=2, **quality
    )
