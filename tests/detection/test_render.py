import cv2
import pytest

from posefit import Camera, Pose
from posefit.detection.render import render_board


def test_a_pixel_holds_the_share_of_it_that_is_inked():
    camera = Camera(size=(200, 200), f=200, cx=100.2, cy=100)
    image = render_board("chessboard:3x3", camera, Pose(tz=10))
    # Row 110 passes from white to black at u = 100.2, which leaves 0.7 of pixel 100 white.
    assert image[110, 99:102].tolist() == [225, pytest.approx(25 + 0.7 * 200, abs=1), 25]


def test_opencv_finds_the_corners_where_they_are_said_to_be(photograph):
    image, truth = photograph("chessboard:9x6")
    theirs = cv2.findChessboardCorners(image, (9, 6))[1].reshape(-1, 2)
    assert abs((theirs - truth.pixels).mean(axis=0)).max() < 0.03


def test_noise_light_and_the_back_of_a_board(camera):
    behind = Pose(qw=0, qx=1, tz=20)
    assert (render_board("chessboard:9x6", camera, behind) == 120).all()
    assert render_board("chessboard:9x6", camera, behind, noise=3).std() == pytest.approx(3, rel=0.02)
    lit = render_board("chessboard:9x6", camera, behind, uneven_light=0.5)
    assert (lit.min(), lit.max()) == (60, 120)
