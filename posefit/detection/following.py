"""Finding a board in each frame of a sequence. It is first sought where its motion has taken it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from posefit.detection.chessboard import follow_chessboard
from posefit.detection.circles import follow_circles
from posefit.detection.coded import NEIGHBOUR_DISTANCE, follow_coded_board
from posefit.detection.detection import Detection
from posefit.detection.finding import search
from posefit.detection.images import Grey
from posefit.detection.lattice import predict, squared_distances
from posefit.detection.map_following import MapFollower
from posefit.detection.markers import follow_marker
from posefit.detection.order import nearest_ordering
from posefit.runtime.arrays import Floats
from posefit.scene.boards import Board

Projected = Callable[[], Floats | None]
"""Gives all the board's points in the last frame, from its pose; None unless that is sure."""
_Follow = Callable[[Grey, Board, Floats], Detection | None]

_QUICK: dict[str, _Follow] = {
    "chessboard": follow_chessboard,
    "circles": follow_circles,
    "acircles": follow_circles,
    "charuco": follow_coded_board,
    "aprilgrid": follow_coded_board,
    "aruco": follow_marker,
    "apriltag": follow_marker,
}
_EXACT: dict[str, _Follow] = {"chessboard": partial(follow_chessboard, polished=True)}
_NOW_AND_THEN = 25  # frames
_LEAST_KEPT = 0.7  # of the last frame's points; with fewer, a search may do better


def search_frame(image: Grey, board: Board, index: int) -> Detection | None:
    """A video may lack the board for minutes, so only now and then is the search a thorough one."""
    return search(image, board, thorough=index % _NOW_AND_THEN == 0)


class Follower:
    """A board that looks the same when rotated keeps the end that it was first read from.

    One that is `quick` takes fewer samples of each corner, and may see a new corner a frame late.
    That suits a pose; a calibration needs all that there is.

    A map's markers come into view anywhere, so a map is followed only where they can be `projected`.
    """

    def __init__(self, board: Board, quick: bool, projected: Projected = lambda: None) -> None:
        self.board, self._projected = board, projected
        self._follow = (_QUICK if quick else _EXACT).get(board.kind)
        if quick and board.kind == "tags" and not board.is_unmapped:
            self._follow = MapFollower(board)
        self._frames = 0
        self._last: Floats | None = None  # the pixels at the latest sighting
        self._expected: Floats | None = None  # in the next frame; None if the board was not in the last
        self._motion = np.zeros(2)  # the mean one, of a map
        self._count = 0  # of the points in the last frame

    def update(self, image: Grey, searched: Callable[[], Detection | None] | None = None) -> Detection | None:
        """`searched` stands for `search_frame`, for a caller that may have searched this frame already."""
        seen = self._followed(image)
        if not seen:
            seen = searched() if searched else search_frame(image, self.board, self._frames)
            if not seen and self._expected is not None:  # it was in the last frame, so search thoroughly
                seen = search(image, self.board)
            if seen and self._last is not None and self.board.has_ambiguous_orientation:
                seen = nearest_ordering(self.board, seen, self._last)
        elif self._may_show_more(seen) and (found := search(image, self.board, thorough=False)):
            seen = max(seen, found, key=lambda each: len(each.ids))
        self._frames += 1
        self._remember(seen)
        return seen

    def _followed(self, image: Grey) -> Detection | None:
        if not self._follow or self._expected is None:
            return None
        expected = self._expected
        if self.board.kind == "tags" and np.isnan(expected).any():
            if (projected := self._projected()) is None:
                return None
            expected = np.where(np.isnan(expected), projected + self._motion, expected)
        return self._follow(image, self.board, expected)

    def _may_show_more(self, seen: Detection) -> bool:
        """Following reaches only the corners beside known ones, and not those beyond an arm, say."""
        if not self.board.dictionary or len(seen.ids) == len(self.board.points):
            return False
        return len(seen.ids) < _LEAST_KEPT * self._count or (
            self.board.kind != "tags" and self._frames % _NOW_AND_THEN == 0
        )

    def _remember(self, seen: Detection | None) -> None:
        if seen is None or (self.board.dictionary and not self._follow):
            self._expected = None
            return
        pixels, before = _known_pixels(self.board, seen), None if self._expected is None else self._last
        self._expected = pixels if before is None else pixels + _filled(pixels - before)
        if self.board.kind == "tags":
            self._motion = (self._expected - pixels)[seen.ids].mean(axis=0)
        self._last, self._count = pixels, len(seen.ids)


def _known_pixels(board: Board, seen: Detection) -> Floats:
    """Where a flat board's points lie, the rejected ones too. On a coded board, NaN far from those seen."""
    if len(seen.ids) == len(board.points):
        return seen.pixels.copy()
    board_xy, pixels = board.points[:, :2] / board.spacing, np.full((len(board.points), 2), np.nan)
    pixels[seen.ids] = seen.pixels
    if board.kind == "tags":
        return pixels
    wanted = np.flatnonzero(np.isnan(pixels[:, 0]))
    if board.dictionary:
        to_nearest = squared_distances(board_xy[wanted], board_xy[seen.ids]).min(axis=1)
        wanted = wanted[to_nearest < NEIGHBOUR_DISTANCE**2]
    pixels[wanted] = predict(board_xy[seen.ids], seen.pixels, board_xy[wanted])[0]
    return pixels


def _filled(motions: Floats) -> Floats:
    """A point whose motion is unknown takes the mean of the others'."""
    is_unknown = np.isnan(motions[:, 0])
    if is_unknown.any():
        motions[is_unknown] = 0.0 if is_unknown.all() else motions[~is_unknown].mean(axis=0)
    return motions
