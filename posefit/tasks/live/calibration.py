"""`LiveCalibration`: which frames are kept, and when there are enough."""

import math
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posefit.detection.detection import Detection
from posefit.detection.following import Follower
from posefit.detection.images import as_grey
from posefit.detection.selection import blur_within, outline_of
from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS
from posefit.inference.thresholds import CHECK_TOLERANCE, FEWEST_GROUPS, FEWEST_TO_CHECK
from posefit.runtime.arrays import Floats
from posefit.runtime.threads import blas_on_one_thread
from posefit.scene.boards import Board
from posefit.scene.scene import Frame, Scene
from posefit.tasks.calibration.api import unknown_camera
from posefit.tasks.calibration.pipeline import calibration_estimate
from posefit.tasks.live.guidance import Suggestion, box_of, suggestions

MOST_VIEWS = 60
COVERED_SHARE = 0.9
"""The uncertainty is that which this share of the image stays within."""
_STILL, _NEW = 0.004, 0.04  # of the image's diagonal: the move since the last frame, and from each kept view
_BLURRED = 1.25  # times the blur of the sharper of the recent frames
_FEWEST_POINTS = 8


class LiveCalibration:
    """Give `update` each frame, until `is_done`. It keeps no pictures."""

    def __init__(
        self, board: Board, size: tuple[int, int], model: str = "auto", goal_px: float | None = None
    ) -> None:
        self.board, self.size, self._diagonal = board, size, math.hypot(*size)
        self.goal_px, self.uncertainty_px = goal_px or CHECK_TOLERANCE * self._diagonal, math.inf
        self.kept: list[Detection] = []
        self.seen: Detection | None = None
        self.remark = ""  # on the last frame
        self.camera = Camera("opencv4", size, f=0.8 * max(size))  # a usual one, until the views give better
        # A spline would take seconds for each view, so only the final fit may be one.
        unknown = unknown_camera(size, model.replace("spline", "auto"), choices=MODELS.keys() - {"spline"})
        self._unknown, self._follower = unknown, Follower(board, quick=False)
        self._blurs = deque[float](maxlen=100)
        self.suggestion = self._next_suggestion()

    @property
    def has_reached_goal(self) -> bool:
        """Fewer views could not show the errors that they share."""
        return self.uncertainty_px <= self.goal_px and len(self.kept) >= FEWEST_GROUPS

    @property
    def is_done(self) -> bool:
        return self.has_reached_goal or len(self.kept) >= MOST_VIEWS

    def update(self, picture: NDArray[Any]) -> bool:
        """Whether this frame is kept."""
        grey, before = as_grey(picture), self.seen
        self.seen = self._follower.update(grey) if grey.shape[::-1] == self.size else None
        if self.seen is None or len(self.seen.ids) < min(_FEWEST_POINTS, len(self.board.points)):
            self.remark = "The board is not seen."
            return False
        self._blurs.append(blur_within(grey, self.seen.pixels))
        if before is None or _movement(before, self.seen) > _STILL * self._diagonal:
            self.remark = "Hold it still once it is there."
        elif not self._is_new(outline_of(self.seen.points, self.seen.pixels)):
            self.remark = "This view is kept: move on."
        elif self._blurs[-1] > _BLURRED * np.percentile(self._blurs, 25):
            self.remark = "The board is blurred."
        else:
            self.remark = "This view is kept: move on."
            self.add(self.seen)
            return True
        return False

    @blas_on_one_thread()
    def add(self, seen: Detection) -> None:
        self.kept.append(seen)
        if len(self.kept) >= FEWEST_TO_CHECK:
            self._refit()
        self.suggestion = None if self.is_done else self._next_suggestion()

    def _refit(self) -> None:
        frames = tuple(Frame(str(k), each.ids, each.pixels, each.sigmas) for k, each in enumerate(self.kept))
        scene = Scene(
            (self._unknown,), self.board.names, np.array(self.board.points), frames, sigmas_are_relative=True
        )
        self.uncertainty_px = math.inf
        try:
            estimate = calibration_estimate(scene)
        except InputError:  # the next views may fix it, and the final fit reports it otherwise
            return
        if estimate.verdict == "good":
            lens = estimate.lenses[0]
            self.camera = lens.camera
            self.uncertainty_px = float(np.quantile(lens.lit_uncertainty, COVERED_SHARE))

    def _next_suggestion(self) -> Suggestion | None:
        """With room to spare, so that a view near it counts as new."""
        ranked, corners = suggestions(self.camera, self.board, self.kept), box_of(self.board)
        return next((each for each in ranked if self._is_new(outline_of(corners, each.outline), 1.5)), None)

    def _is_new(self, outline: Floats, margin: float = 1.0) -> bool:
        """By the farthest that a corner lies from all those of a kept view, whichever end the board was read from."""
        for seen in self.kept:
            gaps = outline.reshape(4, 1, 2) - outline_of(seen.points, seen.pixels).reshape(4, 2)
            if np.linalg.norm(gaps, axis=2).min(axis=1).max() < margin * _NEW * self._diagonal:
                return False
        return True


def _movement(before: Detection, now: Detection) -> float:
    _, rows, own = np.intersect1d(before.ids, now.ids, return_indices=True)
    return (
        float(np.linalg.norm(before.pixels[rows] - now.pixels[own], axis=1).mean()) if len(rows) else math.inf
    )
