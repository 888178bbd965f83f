"""From photos, a video, a table or arrays to a map's frames."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from posefit.detection.detection import Detection
from posefit.detection.sources import Progress
from posefit.errors import InputError
from posefit.formats.marker_table import MarkerRows, checked_rows, is_marker_table, read_marker_table
from posefit.geometry.camera import Camera
from posefit.runtime.arrays import as_floats
from posefit.scene.boards import APRILTAG_FAMILIES, Board
from posefit.scene.scene import Frame
from posefit.tasks.marker_map.graph import key_frames

_FRAMES_OF_A_LINK = 20  # a video keeps so many for each pair of markers


class Found(NamedTuple):
    frames: tuple[Frame, ...]
    skipped: tuple[tuple[str, str], ...] = ()
    size: tuple[int, int] | None = None  # of the images
    is_foreign: bool = False  # whether another program found the corners


def frames_from(
    source: Any, board: Board, camera: Camera | None, progress: Progress | None, backdrops: Path | None
) -> Found:
    if not isinstance(source, Iterable | PathLike) or isinstance(source, Mapping):
        raise InputError(
            "images", "are neither paths nor a list. Give photos, a video, a table, or a list of detections."
        )
    items: list[Any] = [source] if isinstance(source, str | PathLike) else list(source)
    if all(isinstance(each, str | PathLike) for each in items):
        if len(items) == 1 and is_marker_table(Path(items[0])):
            return _from_rows(read_marker_table(Path(items[0]), board), board)
        return _from_files(items, board, camera, progress, backdrops)
    if all(each is None or isinstance(each, Mapping) for each in items):
        items = [
            [frame, marker, *as_floats(f"images[{frame}][{marker}]", corners).ravel()]
            for frame, seen in enumerate(items)
            for marker, corners in (seen or {}).items()
        ]
    elif any(isinstance(each, Detection) or np.ndim(each) > 1 for each in items):
        return _from_images(items, board, camera)
    return _from_rows(_given_rows(items, board), board)


def _given_rows(rows: Sequence[Any], board: Board) -> MarkerRows:
    if not rows or any(np.ndim(row) != 1 or len(row) != 10 for row in rows):
        raise InputError(
            "images", "give each detection a frame, a marker's id and four corners: u0, v0, ..., u3, v3."
        )
    names = [f"{row[0]:.15g}" if isinstance(row[0], float) else str(row[0]) for row in rows]
    index_of = {name: index for index, name in enumerate(dict.fromkeys(names))}
    numbers = as_floats("images", [row[1:] for row in rows])
    return checked_rows(
        list(index_of),
        np.array([index_of[name] for name in names]),
        numbers,
        board,
        lambda row, column, why: InputError(
            f"images: frame {names[row]}, marker {numbers[row, 0]:g}: {column}", why
        ),
    )


def _from_rows(rows: MarkerRows, board: Board) -> Found:
    """A marker that a frame shows twice is left out of it: either could be the map's."""
    keys = rows.frame_idx * len(board.marker_ids) + rows.ids
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    skipped = tuple(
        (f"marker {rows.ids[row]} in frame {rows.frame_names[rows.frame_idx[row]]}", "it shows twice")
        for row in first[counts > 1]
    )
    order = first[counts == 1]
    # As AprilTag prints them.
    corners = np.roll(rows.corners, 2 * (board.dictionary in APRILTAG_FAMILIES), axis=1)
    frames = tuple(
        Frame(name, np.add.outer(4 * rows.ids[own], np.arange(4)).ravel(), corners[own].reshape(-1, 2))
        for name, own in zip(
            rows.frame_names,
            np.split(order, rows.frame_idx[order].searchsorted(np.arange(1, len(rows.frame_names)))),
            strict=True,
        )
        if len(own)
    )
    return Found(frames, skipped, is_foreign=True)


def _from_images(items: Sequence[Any], board: Board, camera: Camera | None) -> Found:
    from posefit.detection.finding import detect  # a table is spared OpenCV

    frames, skipped, size = [], [], None
    for index, item in enumerate(items):
        seen = item
        if not (item is None or isinstance(item, Detection)):
            seen, size = detect(item, board), (np.shape(item)[1], np.shape(item)[0])
        if seen is None:
            skipped.append((f"frame {index}", "it shows no marker"))
        elif seen.ids.max() >= len(board.points) or not np.array_equal(seen.points, board.points[seen.ids]):
            raise InputError(
                f"images[{index}]", f"is not a detection of {board.text}. Detect the same markers."
            )
        else:
            frames.append(Frame(str(index), seen.ids, _straightened(seen, board, camera).pixels))
    return Found(tuple(frames), tuple(skipped), size)


def _from_files(
    paths: Sequence[Any],
    board: Board,
    camera: Camera | None,
    progress: Progress | None,
    backdrops: Path | None,
) -> Found:
    from posefit.detection import scenes
    from posefit.detection.batch import detect_all

    batch = detect_all(paths, board, most_frames=None, progress=progress)
    is_key = key_frames(
        [view.detection.ids[::4] // 4 for view in batch.views if view.detection], _FRAMES_OF_A_LINK
    )
    is_key |= [view.time is None for view in batch.views]
    views = [
        view.with_detection(_straightened(view.detection, board, camera))
        for view in compress(batch.views, is_key)
        if view.detection
    ]
    frames, skipped = tuple(scenes.frames_of(views)), batch.skipped
    if repeats := len(is_key) - len(views):
        skipped += ((f"{repeats:,} frames of video", "enough others show the same markers"),)
    return Found(
        scenes.with_backdrops(frames, views, backdrops) if backdrops else frames, skipped, batch.size
    )


def _straightened(seen: Detection, board: Board, camera: Camera | None) -> Detection:
    from posefit.detection.markers import with_lens_bows

    return with_lens_bows(seen, board, camera) if camera and camera.focal == "known" else seen
