"""Finding a board in one image, or in each of a sequence."""

from collections.abc import Callable

from posefit.detection.chessboard import find_chessboard, follow_chessboard
from posefit.detection.circles import find_circles
from posefit.detection.coded import find_coded_board
from posefit.detection.detection import Detection
from posefit.detection.images import Grey, ImageOrPath, as_grey
from posefit.detection.lattice import predict
from posefit.detection.markers import find_markers
from posefit.detection.order import nearest_reading
from posefit.engine.arrays import Floats
from posefit.scene.boards import Board, parse_board

_FINDERS = {
    "chessboard": find_chessboard,
    "circles": find_circles,
    "acircles": find_circles,
    "charuco": find_coded_board,
    "aprilgrid": find_coded_board,
    "aruco": find_markers,
    "apriltag": find_markers,
    "tags": find_markers,
}


def detect(image: ImageOrPath, board: str | Board) -> Detection | None:
    """The board's points in an image or a photo's file; None where it is not seen.

    A file is read in the sensor's own layout, as calibration needs: its EXIF rotation is not applied.
    """
    parsed = parse_board(board)
    return search(as_grey(image), parsed)


def search(image: Grey, board: Board, thorough: bool = True) -> Detection | None:
    """A search that is not `thorough` leaves out the slowest last resorts."""
    return _FINDERS[board.kind](image, board, thorough)


def search_frame(image: Grey, board: Board, index: int) -> Detection | None:
    """A video may lack the board for minutes, so only every so often is the search a thorough one."""
    return search(image, board, thorough=index % 25 == 0)


class Follower:
    """Finds a board in successive frames. A chessboard is first sought where its motion has taken it.

    A board that looks the same turned keeps the end that it was first read from.
    """

    def __init__(self, board: str | Board) -> None:
        self.board = parse_board(board)
        self._frames = 0
        self._last: Floats | None = None  # the pixels at the latest sighting
        self._motion: Floats | float | None = None  # into the last frame; None if the board was not in it

    def update(self, image: ImageOrPath) -> Detection | None:
        grey = as_grey(image)
        return self.advance(grey, lambda: search_frame(grey, self.board, self._frames))

    def advance(self, image: Grey, searched: Callable[[], Detection | None]) -> Detection | None:
        """As `update`, for a caller that may have searched this frame already."""
        if self._last is not None and self._motion is not None and self.board.kind == "chessboard":
            seen = follow_chessboard(image, self.board, self._last + self._motion) or search(
                image, self.board
            )
        else:
            seen = searched()
        self._frames += 1
        if seen is None or self.board.dictionary:
            self._motion = None
            return seen
        if self._last is not None and self.board.looks_the_same_turned:
            seen = nearest_reading(self.board, seen, self._last)
        pixels = _every_pixel(self.board, seen)
        self._motion = 0.0 if self._motion is None or self._last is None else pixels - self._last
        self._last = pixels
        return seen


def _every_pixel(board: Board, seen: Detection) -> Floats:
    """Where all of a flat board's points lie, the spoilt ones too."""
    if len(seen.ids) == len(board.points):
        return seen.pixels.copy()
    places = board.points[:, :2] / board.spacing
    return predict(places[seen.ids], seen.pixels, places)[0]
