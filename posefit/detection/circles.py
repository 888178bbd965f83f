"""Grids of circles, and the correction that turns a blob's centroid into the image of its centre."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from posefit.detection.centroids import trace_centroids
from posefit.detection.detection import Detection
from posefit.detection.images import Grey, Level, levels
from posefit.detection.lattice import (
    in_spacings,
    leave_one_out_errors,
    predict,
    signed_area,
    squared_distances,
)
from posefit.detection.order import downwardness, right_handed
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Floats
from posefit.scene.boards import Board
from posefit.scene.circles import centroid_offsets

_ALIKE = 0.25  # radii that differ by under this share
_MOST_MARKED = 5  # circles that are printed larger, to mark the origin or the axes


def find_circles(image: Grey, board: Board, thorough: bool) -> Detection | None:
    sizes = levels(image, 500)
    for level in [*sizes, *(level.inverted() for level in sizes)]:
        for lenient in (True, False) if thorough and level.side < 2000 else (True,):
            blobs = find_blobs(level, lenient)
            if found := grid_among(blobs, image, board, level.is_inverted, 4 if thorough else 2):
                return found
    return None


def follow_circles(image: Grey, board: Board, expected: Floats) -> Detection | None:
    """The grid whose circles cover `expected`. One that has slipped by a row lacks its last circles."""
    grids = (_if_of_a_size(board, *_traced(image, board, expected, inverted)) for inverted in (False, True))
    return next(filter(None, grids), None)


def grid_among(blobs: Floats, image: Grey, board: Board, inverted: bool, attempts: int) -> Detection | None:
    checked = (_verified(image, board, grid, blobs, inverted) for grid in _proposals(blobs, board, attempts))
    return next(filter(None, checked), None)


def find_blobs(level: Level, lenient: bool = True) -> Floats:
    """The centres of dark, elliptic blobs, (m, 2). OpenCV's defaults miss more, but take in less clutter."""
    settings, image = cv2.SimpleBlobDetector.Params(), level.image
    if lenient:
        settings.minArea, settings.maxArea = 12, image.size / 20
        settings.minThreshold, settings.maxThreshold = 10, 250
        settings.minDistBetweenBlobs, settings.minInertiaRatio, settings.minConvexity = 4, 0.05, 0.9
        image = np.asarray(cv2.normalize(image, image.copy(), 0, 255, cv2.NORM_MINMAX), dtype=np.uint8)
    return level.to_full(
        np.array([blob.pt for blob in cv2.SimpleBlobDetector.create(settings).detect(image)])
    )


def _proposals(blobs: Floats, board: Board, attempts: int) -> Iterator[Floats]:
    if len(blobs) < len(board.points):
        return
    kind = cv2.CALIB_CB_ASYMMETRIC_GRID if board.kind == "acircles" else cv2.CALIB_CB_SYMMETRIC_GRID
    # OpenCV's tolerances are in pixels, and suit circles about 30 apart.
    nearest = np.sqrt(np.partition(squared_distances(blobs, blobs), 1, axis=1)[:, 1])
    scale = 30 / max(float(np.median(nearest)), 1.0)
    plain = (
        [(kind, scale), (kind, scale / 2), (kind, 1.0)] if len(blobs) < 4 * len(board.points) + 200 else []
    )
    for flags, factor in [(kind | cv2.CALIB_CB_CLUSTERING, scale), *plain][:attempts]:
        candidates = (blobs * factor).astype(np.float32).reshape(-1, 1, 2)
        cv2.setRNGSeed(0)
        try:  # with no detector, OpenCV takes the candidates in place of an image
            found, centres = cv2.findCirclesGrid(  # type: ignore[call-overload]
                candidates, (board.columns, board.rows), flags, None, cv2.CirclesGridFinderParameters()
            )
        except cv2.error:  # it asserts, rather than fails, on some clutter
            continue
        if not found:
            continue
        grid = centres.reshape(board.rows, board.columns, 2).astype(float) / factor
        if board.kind == "circles" or board.rows % 2:
            yield right_handed(grid).reshape(-1, 2)
        else:  # with an even count of rows, OpenCV may swap each pair of them
            swapped = grid[np.arange(board.rows) ^ 1]
            yield from (each.reshape(-1, 2) for each in (grid, swapped))


def _verified(image: Grey, board: Board, centres: Floats, blobs: Floats, inverted: bool) -> Detection | None:
    """The grid, if each circle lies where its neighbours say, all are of a size, and no more follow.

    A larger circle at a corner is the first.
    """
    board_xy = board.points[:, :2] / _pitch(board)
    if not leave_one_out_errors(board_xy, centres).max() < 0.4 or _continues(board_xy, centres, blobs):
        return None
    pixels, radii = _traced(image, board, centres, inverted)
    if not (seen := _if_of_a_size(board, pixels, radii)):
        return None
    is_marked = radii > (1 + _ALIKE) * np.median(radii)
    order = max(
        [seen.ids, *board.symmetries],
        key=lambda order: (is_marked[order[0]], downwardness(pixels[order].reshape(board.rows, -1, 2))),
    )
    return replace(seen, pixels=pixels[order])


def _pitch(board: Board) -> float:
    """The distance between nearest circles."""
    return board.spacing * (math.sqrt(2) if board.kind == "acircles" else 1)


def _traced(image: Grey, board: Board, centres: Floats, inverted: bool) -> tuple[Floats, Floats]:
    """The centroids of the circles about these rough centres, and their radii in pitches."""
    board_xy = board.points[:, :2] / _pitch(board)
    tangents = predict(board_xy, centres, board_xy)[1]
    pixels, areas = trace_centroids(image, centres, tangents, inverted)
    return pixels, np.sqrt(areas / abs(signed_area(tangents)) / np.pi)


def _if_of_a_size(board: Board, pixels: Floats, radii: Floats) -> Detection | None:
    """A few circles may be larger, as marks, so long as they stay clear of their neighbours."""
    radius = float(np.median(radii))
    marks = radii[~(abs(radii - radius) < _ALIKE * radius)]
    if len(marks) > min(_MOST_MARKED, len(radii) // 9) or not ((radius < marks) & (marks < 0.55)).all():
        return None
    return Detection.of(board, np.arange(len(pixels)), pixels, radius * _pitch(board))


def _continues(board_xy: Floats, centres: Floats, blobs: Floats) -> bool:
    """Whether blobs carry the grid on beyond one of its sides."""
    middle = len(board_xy) // 2
    steps = (board_xy - board_xy[middle])[squared_distances(board_xy, board_xy)[middle] < 1.01]
    beyond = np.unique((board_xy[:, None] + np.concatenate([steps, -steps])).reshape(-1, 2).round(6), axis=0)
    for side in (*(beyond < board_xy.min(axis=0) - 0.1).T, *(beyond > board_xy.max(axis=0) + 0.1).T):
        expected, tangents = predict(board_xy, centres, beyond[side])
        nearest = blobs[squared_distances(expected, blobs).argmin(axis=1)]
        if (abs(in_spacings(nearest - expected, tangents)).max(axis=1) < 0.15).mean() > 0.5:
            return True
    return False


def true_centres(seen: Detection, camera: Camera, cam_from_board: Pose) -> Floats:
    """`seen.pixels`, moved from each circle's centroid to the image of its centre.

    Perspective and distortion set the two apart, by up to a pixel or more. A rough fit is enough to
    work out by how much. Corners come back as they are, and so do circles that the camera cannot see.
    """
    if not seen.radius:
        return seen.pixels
    return seen.pixels - centroid_offsets(seen.points, seen.radius, camera, cam_from_board)
