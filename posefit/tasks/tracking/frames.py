"""From what a tracker is given for one camera to a detection."""

import numpy as np

from posefit.detection.detection import Detection
from posefit.detection.following import Follower
from posefit.detection.images import ImageOrPath, as_grey
from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.scene import inputs
from posefit.scene.inputs import check_size


def detection_in(
    frame: ImageOrPath | Detection | None, camera: Camera, follower: Follower
) -> Detection | None:
    if frame is None:
        return None
    if not isinstance(frame, Detection):
        grey = as_grey(frame)
        check_size(camera, (grey.shape[1], grey.shape[0]))
        return follower.update(grey)
    ids, board = np.asarray(frame.ids).ravel(), follower.board
    if ids.dtype.kind not in "iu" or ((ids < 0) | (ids >= len(board.points))).any():
        raise InputError("detection", f"its ids are not those of {board.text}. Detect the same board.")
    return Detection(
        ids, board.points[ids], inputs.read_pixels(frame.pixels, len(ids)), frame.radius, bows=frame.bows
    )
