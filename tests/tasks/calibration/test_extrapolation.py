"""A lens that is wide in the image's corners, with the board seen only in the middle."""

import cv2
import numpy as np
import pytest

import posefit

SIZE, FOCAL = np.array([1280, 960]), 480.0
BOARD = (np.mgrid[:9, :7, :1].reshape(3, -1).T - [4, 3, 0]) * 0.025


def pixels_of(points, radius_of):
    off_axis = np.linalg.norm(points[:, :2], axis=1, keepdims=True)
    return SIZE / 2 + FOCAL * radius_of(np.arctan2(off_axis, points[:, 2:])) * points[:, :2] / off_axis


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("radius_of", "degrees"), [(np.positive, 70), (np.tan, 50)], ids=["fisheye", "pinhole"]
)
def test_the_lens_holds_past_the_last_corner(radius_of, degrees, seed):
    random, views = np.random.default_rng(seed), []
    while len(views) < 15:
        rotation = cv2.Rodrigues(random.uniform(-0.6, 0.6, 3))[0]
        pixels = pixels_of(
            BOARD @ rotation.T + random.uniform([-0.15, -0.1, 0.25], [0.15, 0.1, 0.45]), radius_of
        )
        if (np.abs(pixels / SIZE - 0.5) < 0.25).all():
            views.append(pixels + random.normal(0, 0.2, pixels.shape))
    camera = posefit.calibrate([BOARD] * len(views), views, tuple(SIZE)).camera
    ray = np.array([[np.sin(np.radians(degrees)), 0, np.cos(np.radians(degrees))]])
    assert np.linalg.norm(camera.project(ray) - pixels_of(ray, radius_of)) < 15
