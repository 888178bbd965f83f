"""`Detection`: a board's points, and where one image shows them."""

from dataclasses import dataclass
from typing import Self

from posefit.documented import documented
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.boards import Board


@documented
@dataclass(frozen=True, eq=False)
class Detection:
    """The points of a board that one image shows, as `detect` gives them.

    Args:
        ids: Their rows among the board's points, (n,), ascending.
        points: Those points, (n, 3).
        pixels: Where they were seen, (n, 2).
        radius: That of a grid's circles as measured, in the points' unit; 0 for corners.
        sigmas: The pixels' noise relative to one another, (n,), where the detector states it.
        bows: How far the marker's side after each corner bends as it was fitted, (n,), in pixels.
    """

    ids: Ints
    points: Floats
    pixels: Floats
    radius: float = 0.0
    sigmas: Floats | None = None
    bows: Floats | None = None

    @classmethod
    def of(cls, board: Board, ids: Ints, pixels: Floats, radius: float = 0.0) -> Self:
        return cls(ids, board.points[ids], pixels, radius)
