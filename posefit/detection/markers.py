"""Square markers: their dictionaries, finding them, and the boards that are made of nothing else."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from posefit.detection.detection import Detection
from posefit.detection.images import Grey, Level, levels
from posefit.detection.outlines import refine_outline
from posefit.detection.small_markers import SMALL_CELL, fit_print
from posefit.engine.arrays import Floats, Ints, Mask
from posefit.scene.boards import APRILTAG_FAMILIES, Board

# Each family's tag 0, as AprilTag prints it: row by row, 1 for white.
_FIRST_TAGS = {"16h5": 0x231B, "25h9": 0x155CBF1, "36h10": 0x1CA92A687, "36h11": 0xD5D628584}
_MOST_ENLARGED = 1300  # px
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], dtype=np.float32)


class Markers(NamedTuple):
    ids: Ints  # (m,)
    corners: Floats  # (m, 4, 2), clockwise from the top left of `marker_cells`


@cache
def dictionary(name: str) -> cv2.aruco.Dictionary:
    """OpenCV holds AprilTags upside down. Some builds turn them upright; those are turned back."""
    prefix = "APRILTAG_" if name in APRILTAG_FAMILIES else "" if name[0].isdigit() else "ARUCO_"
    codes = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{prefix}{name.upper()}"))
    if int("".join(map(str, _bits(codes, 0).ravel())), 2) == _FIRST_TAGS.get(name):
        turned = (_bits(codes, marker)[::-1, ::-1].copy() for marker in range(len(codes.bytesList)))
        packed = np.concatenate([cv2.aruco.Dictionary.getByteListFromBits(bits) for bits in turned])
        return cv2.aruco.Dictionary(packed, codes.markerSize, codes.maxCorrectionBits)
    return codes


def _bits(codes: cv2.aruco.Dictionary, marker: int) -> Grey:
    return (codes.generateImageMarker(marker, codes.markerSize + 2)[1:-1, 1:-1] > 0).astype(np.uint8)


def border_cells(board: Board) -> int:
    return 2 if board.kind == "aprilgrid" else 1


def cells_per_side(board: Board) -> int:
    return dictionary(board.dictionary).markerSize + 2 * border_cells(board)


@lru_cache(maxsize=64)
def marker_cells(board: Board, marker: int) -> Mask:
    """Where the marker is black, with its border, in OpenCV's orientation."""
    return np.equal(np.pad(_bits(dictionary(board.dictionary), marker), border_cells(board)), 0)


def shows_print(image: Grey, cell_centres: Floats, ink: Mask, inverted: bool) -> bool:
    """Whether each of a marker's black cells is darker than every white one, at these pixels, (cells², 2)."""
    columns, rows = np.clip(cell_centres + 0.5, 0, np.subtract(image.shape[::-1], 1)).astype(int).T
    greys, is_dark = image[rows, columns], ink.ravel() ^ inverted
    return bool(greys[is_dark].max() < greys[~is_dark].min())


@cache
def cell_centres(cells: int) -> Floats:
    """(cells², 2), row by row, on a marker that reaches from 0 to 1."""
    return (np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) / cells


def read_markers(level: Level, name: str, border: int) -> Markers:
    """Every marker of a dictionary, with rough corners."""
    settings = cv2.aruco.DetectorParameters()
    settings.markerBorderBits = border
    settings.minDistanceToBorder = 1
    corners, ids, _ = cv2.aruco.ArucoDetector(dictionary(name), settings).detectMarkers(level.image)
    numbers = np.array([] if ids is None else ids, dtype=np.int64).ravel()
    return Markers(numbers, level.to_full(np.array(corners)).reshape(-1, 4, 2))


def own_markers(level: Level, board: Board) -> Markers:
    """The board's markers, by rising id. One that shows twice is left out: either could be the board's."""
    ids, corners = read_markers(level, board.dictionary, border_cells(board))
    unique, first, counts = np.unique(ids, return_index=True, return_counts=True)
    keep = (counts == 1) & np.isin(unique, board.marker_ids)
    return Markers(unique[keep], corners[first[keep]])


def find_markers(image: Grey, board: Board, thorough: bool) -> Detection | None:
    """One marker, or those of a map."""
    seen: dict[int, Floats] = {}
    for level in _searches(image, thorough):
        if seen and (level.is_inverted or level.scale < 1):
            break
        for marker, rough in zip(*own_markers(level, board), strict=True):
            if marker not in seen:
                corners = _refined(image, rough, marker_cells(board, int(marker)), level.is_inverted)
                if np.isfinite(corners).all():
                    seen[int(marker)] = corners
        if len(seen) == len(board.marker_ids):
            break
    rows = [row for row, marker in enumerate(board.marker_ids) if marker in seen]
    if not rows:
        return None
    pixels = np.array([seen[board.marker_ids[row]] for row in rows])
    if board.kind == "tags" and board.dictionary in APRILTAG_FAMILIES:
        pixels = np.roll(pixels, 2, axis=1)  # a map's tags stand as AprilTag prints them
    return Detection.of(board, np.add.outer(4 * np.array(rows), np.arange(4)).ravel(), pixels.reshape(-1, 2))


def follow_marker(image: Grey, board: Board, expected: Floats) -> Detection | None:
    """The one marker, if its corners lie within about half a cell of `expected`."""
    ink = marker_cells(board, board.marker_ids[0])
    for inverted in (False, True):
        corners = _refined(image, expected, ink, inverted)
        if np.isfinite(corners).all():
            image_from_print = cv2.getPerspectiveTransform(_UNIT_SQUARE, corners.astype(np.float32))
            centres = cv2.perspectiveTransform(cell_centres(len(ink))[None], image_from_print)[0]
            if shows_print(image, centres, ink, inverted):
                return Detection.of(board, np.arange(4), corners)
    return None


def _refined(image: Grey, rough: Floats, ink: Mask, inverted: bool) -> Floats:
    corners = refine_outline(image, rough, len(ink), inverted)
    side = cv2.arcLength(corners.astype(np.float32), closed=True) / 4
    return fit_print(image, corners, ink) if side < SMALL_CELL * len(ink) else corners


def _searches(image: Grey, thorough: bool) -> Iterator[Level]:
    """The full size first: a small copy of a marker may decode as another."""
    sizes = levels(image, 300 if thorough else 600)[::-1]
    yield from sizes
    if sizes and sizes[0].side <= _MOST_ENLARGED:  # for a marker of about two pixels to a cell
        yield Level(
            np.asarray(cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), np.uint8), 0.5
        )
    yield from (level.inverted() for level in sizes)
