"""How large a coded board's markers are for their spacing, as measured against its refined corners."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from posefit.detection.codes import marker_cells
from posefit.detection.detection import Detection
from posefit.detection.images import Grey
from posefit.detection.lattice import in_spacings, predict, squared_distances
from posefit.detection.markers import Markers, refined_marker
from posefit.runtime.arrays import Floats
from posefit.scene.boards import Board

_MARKERS_MEASURED = 6  # in each image
_RUN = 6  # corners along a line


class Measurement(NamedTuple):
    value: float
    tolerance: float

    @classmethod
    def of(cls, samples: Floats, least_tolerance: float) -> "Measurement":
        """The median, within three of its standard errors: for a Gaussian, each is 1.86 MAD / √n."""
        median = float(np.median(samples))
        error = 1.86 * float(np.median(abs(samples - median))) / math.sqrt(len(samples))
        return cls(median, max(3 * error, least_tolerance))

    @property
    def rounded(self) -> float:
        """To the roundest number within the tolerance, since boards are drawn with round numbers."""
        options = (round(self.value * parts) / parts for parts in (20, 100, 1000))
        return next((each for each in options if abs(each - self.value) <= self.tolerance), self.value)


def marker_sides(image: Grey, board: Board, seen: Detection, markers: Markers, inverted: bool) -> Floats:
    """Of a ChArUco board's markers among the corners that were seen, in squares."""
    board_xy, sides = seen.points[:, :2] / board.spacing, list[float]()
    centres = markers.corners.mean(axis=1)
    scale = np.linalg.norm(markers.corners[:, 0] - centres, axis=1).mean()
    centres_xy = np.floor(predict(seen.pixels / scale, board_xy, centres / scale)[0]) + 0.5
    corners_beside = (squared_distances(centres_xy, board_xy) < 1).sum(axis=1)
    is_measurable = (corners_beside == 4) & (markers.ids < len(board.marker_ids))
    for i in np.flatnonzero(is_measurable)[:_MARKERS_MEASURED]:
        ink = marker_cells(board, int(markers.ids[i]))
        if refined := refined_marker(image, markers.corners[i], ink, inverted):
            axes = predict(board_xy, seen.pixels, centres_xy[[i]])[1]
            diagonals = in_spacings(refined[0][2:] - refined[0][:2], axes)
            sides.append(float(abs(diagonals).mean()))
    return np.array(sides)


def tag_gaps(board: Board, seen: Detection) -> Floats:
    """An AprilGrid's gap divided by its tag's side, from each run of corners along a line.

    The image of a line is smooth under any lens, so its highest divided difference vanishes, if the corners are
    put where they are on the board. A wrong gap moves every other one.
    """
    grid = np.full((2 * board.rows, 2 * board.columns), np.nan, complex)
    grid.flat[seen.ids] = seen.pixels @ [1, 1j]
    length = min(_RUN, max(grid.shape))
    lines = [each for each in (grid, grid.T) if each.shape[1] >= length > 2]
    runs = [sliding_window_view(each, length, axis=1)[:, ::2].reshape(-1, length) for each in lines]
    pixels = np.concatenate([np.empty((0, length)), *runs])
    pixels = pixels[np.isfinite(pixels).all(axis=1)]
    tags, is_far_side = np.divmod(np.arange(length), 2)
    sides = np.full((len(pixels), 1), board.marker_side / board.spacing)
    for _ in range(4):  # Newton's method
        x = tags + is_far_side * sides
        weights = 1 / (x[:, :, None] - x[:, None] + np.eye(length)).prod(axis=2)
        slopes = (pixels[:, -1] - pixels[:, 0]) / x[:, -1]
        shifts = ((weights * pixels).sum(axis=1) / (slopes * (weights * is_far_side).sum(axis=1))).real
        sides = (sides + shifts[:, None]).clip(0.3, 0.99)
    return np.asarray(1 / sides[:, 0] - 1)
