import numpy as np
import pytest

from posefit import Pose
from posefit.viewer.report.space import _upright


@pytest.mark.parametrize(
    ("extent", "has_arbitrary_axes", "up"),
    [
        ((20, 8, 90), True, (0, 1, 0)),  # along a street
        ((30, 20, 12), True, (0, 1, 0)),  # facing a building
        ((90, 60, 8), True, (0, 0, 1)),  # a flight that looks down
        ((20, 8, 90), False, (0, 0, 1)),  # a shaft, in a world whose z is up
    ],
)
def test_up_for_cameras_that_face_down_z(extent, has_arbitrary_axes, up):
    assert _upright([Pose(0, 1, 0, 0)], np.array(extent), has_arbitrary_axes)[2] == pytest.approx(up)
