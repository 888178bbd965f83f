import numpy as np
import pytest

from posefit import Pose
from posefit.viewer.report.space import _upright


@pytest.mark.parametrize(
    ("step", "has_arbitrary_axes", "up"),
    [
        ((0, 0, -1), True, (0, 1, 0)),  # along a street
        ((0, 1, 0), True, (0, 0, 1)),  # a flight that looks down
        ((0, 0, -1), False, (0, 0, 1)),  # a descent, in a world whose z is up
    ],
)
def test_up_for_cameras_that_face_down_z(step, has_arbitrary_axes, up):
    poses = [Pose(0, 1, 0, 0) @ Pose(1, 0, 0, 0, *-k * np.array(step, float)) for k in range(5)]
    assert _upright(poses, has_arbitrary_axes)[2] == pytest.approx(up)
