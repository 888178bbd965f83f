"""From what the user typed to files, and from a video to its frames."""

import glob
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from posefit.errors import InputError
from posefit.formats.photo import photo_info
from posefit.formats.text import checked_size

Progress = Callable[[int, int | None], None]
"""Takes how many photos and frames are done, and how many there are, if that is known."""

Inputs = str | PathLike[str] | Iterable[str | PathLike[str]]

_PHOTOS = re.compile(r"\.(jpe?g|jfif|png|tiff?|webp|bmp|gif|p[bgpn]m|jp2|avif|hei[cf])", re.IGNORECASE)
_VIDEOS = re.compile(r"\.(mp4|m4v|mov|avi|mkv|webm|mj?pe?g|wmv|flv|m?ts|m2ts|3gp|ogv|h26[45])", re.IGNORECASE)


def is_video(path: Path) -> bool:
    return bool(_VIDEOS.fullmatch(path.suffix))


def files_of(inputs: Inputs) -> list[Path]:
    """The files that paths, folders and patterns name, each once. `2.jpg` comes before `10.jpg`."""
    entries = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    if not entries:
        raise InputError("images", "none were given. Name photos, a folder or a video.")
    files: dict[Path, Path] = {}
    for path in itertools.chain.from_iterable(_expanded(Path(entry).expanduser()) for entry in entries):
        files.setdefault(path.resolve(), path)
    return sorted(files.values(), key=natural_order)


def _expanded(path: Path) -> list[Path]:
    if path.is_dir():
        return _in_folder(path)
    if path.exists() or not re.search(r"[*?[]", str(path)):
        checked_size(path)
        return [path]
    matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (the pattern may be absolute)
    if not (files := [match for match in matches if match.is_file()]):
        raise InputError(str(path), "matches no file. Check the folder, and the case of the suffix.")
    return files


def _in_folder(folder: Path) -> list[Path]:
    """Its photos, or else its one video. Several videos are likely to come from several cameras."""
    files = [path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir()]
    if photos := [path for path in files if _PHOTOS.fullmatch(path.suffix)]:
        return photos
    videos = [path for path in files if is_video(path)]
    if len(videos) > 1:
        raise InputError(str(folder), f"holds {len(videos)} videos and no photos. Name the video to use.")
    if not videos:
        raise InputError(str(folder), "holds no photos or video. Name the folder that they lie directly in.")
    return videos


def natural_order(path: Path) -> list[tuple[int, str]]:
    parts = re.split(r"(\d+)", str(path))
    return [(int(part) if odd % 2 else -1, part) for odd, part in enumerate(parts)]


def video_frames(
    path: Path, only: Collection[int] | None = None
) -> Iterator[tuple[int, float, NDArray[Any]]]:
    """Each frame's index, its time in seconds, and its BGR picture in the sensor's own layout."""
    with _captured(path) as video:
        for index in itertools.count() if only is None else range(max(only) + 1):
            if only is not None and index not in only and video.grab():
                continue
            decoded, picture = video.read()
            if not decoded and index == 0:
                raise InputError(str(path), "is not a video that can be read. Convert it to MP4 (H.264).")
            if not decoded:
                return
            rate, stamp = video.get(cv2.CAP_PROP_FPS), video.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield index, (stamp if stamp > 0 or rate <= 0 else index / rate), picture


def upright_layout(path: Path) -> tuple[tuple[int, int], int]:
    """A photo's or a video's size as a viewer shows it, and the EXIF orientation that sets it upright."""
    if not is_video(path):
        info = photo_info(path)
        return info.size, info.orientation
    with _captured(path) as video:
        width, height = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
        degrees = round(video.get(cv2.CAP_PROP_ORIENTATION_META)) % 360  # clockwise
    return (height, width) if degrees % 180 == 90 else (width, height), {90: 6, 180: 3, 270: 8}.get(
        degrees, 1
    )


def frame_count(path: Path) -> int | None:
    """As the video's header states it; a bare stream has none."""
    with _captured(path) as video:
        count = video.get(cv2.CAP_PROP_FRAME_COUNT)
    return int(count) if 0 < count < 1e9 else None


def frame_rate(path: Path) -> float:
    with _captured(path) as video:
        return video.get(cv2.CAP_PROP_FPS) or 25.0


@contextmanager
def _captured(path: Path) -> Iterator[cv2.VideoCapture]:
    video = cv2.VideoCapture(str(path.resolve()))  # absolute, so that no name is taken for a URL
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
    try:
        yield video
    finally:
        video.release()
