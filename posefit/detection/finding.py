"""Finding a board in one image."""

from posefit.detection.chessboard import find_chessboard
from posefit.detection.circles import find_circles
from posefit.detection.coded import find_coded_board
from posefit.detection.detection import Detection
from posefit.detection.images import Grey, ImageOrPath, as_grey
from posefit.detection.markers import find_markers
from posefit.documented import documented
from posefit.scene.arguments import BoardString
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


@documented
def detect(image: ImageOrPath, board: BoardString) -> Detection | None:
    """The board's points in an image, as a `Detection`; None where it is not seen.

    Args:
        image: An array as OpenCV holds it, or a photo's path. A file is read in the sensor's own layout, as calibration
            needs: its EXIF rotation is not applied.
    """
    parsed = parse_board(board, unmapped=True)
    return search(as_grey(image), parsed)


def search(image: Grey, board: Board, thorough: bool = True) -> Detection | None:
    """A search that is not `thorough` leaves out the slowest last resorts."""
    return _FINDERS[board.kind](image, board, thorough)
