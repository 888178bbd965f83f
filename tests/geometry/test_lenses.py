import copy
import pickle

import cv2
import numpy as np
import pytest

from benchmarks.scenes import EVERY_MODEL
from posefit import Camera, InputError
from posefit.geometry.camera import project_with_jacobian
from posefit.scene.synthetic import random_directions

WIDE = ("fisheye", "unified", "double_sphere", "spline")


def points_seen_by(model, count=200):
    rng = np.random.default_rng(0)
    rays = random_directions(rng, 30 * count, 3)
    return rays[rays[:, 2] > (-0.3 if model in WIDE else 0.8)][:count] * rng.uniform(1, 9, (count, 1))


@pytest.mark.parametrize("model", [model for model in EVERY_MODEL if model not in WIDE])
def test_perspective_lenses_agree_with_opencv(model):
    camera, points = EVERY_MODEL[model], points_seen_by(model)
    expected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), *camera.to_opencv())[0][:, 0]
    expected[:, 0] += camera.skew * (expected[:, 1] - camera.cy) / camera.fy  # which OpenCV ignores
    np.testing.assert_allclose(camera.project(points), expected, atol=1e-9, rtol=0)


def test_fisheye_agrees_with_opencv():
    camera, points = EVERY_MODEL["fisheye"], points_seen_by("pinhole")
    expected, _ = cv2.fisheye.projectPoints(
        points[None], np.zeros(3), np.zeros(3), *camera.to_opencv(), alpha=camera.skew / camera.fx
    )
    np.testing.assert_allclose(camera.project(points), expected[0], atol=1e-9, rtol=0)


def test_unified_is_a_perspective_lens_behind_a_sphere():
    camera, points = EVERY_MODEL["unified"], points_seen_by("unified")
    behind = Camera("opencv4", **{name: value for name, value in camera.terms.items() if name != "xi"})
    shifted = points / np.linalg.norm(points, axis=1, keepdims=True) + [0, 0, camera.xi]
    np.testing.assert_allclose(camera.project(points), behind.project(shifted), atol=1e-9, rtol=0)


def test_double_sphere_follows_its_formula():
    camera, points = EVERY_MODEL["double_sphere"], points_seen_by("double_sphere")
    x, y, z = points.T
    z = z + camera.xi * np.linalg.norm(points, axis=1)
    depth = camera.alpha * np.sqrt(x * x + y * y + z * z) + (1 - camera.alpha) * z
    expected = [(camera.fx * x + camera.skew * y) / depth + camera.cx, camera.fy * y / depth + camera.cy]
    np.testing.assert_allclose(camera.project(points), np.transpose(expected), atol=1e-9, rtol=0)


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_unproject_inverts_project(model):
    camera, points = EVERY_MODEL[model], np.vstack([points_seen_by(model), [0, 0, 1], [1e-7, 0, 1]])
    rays = points / np.linalg.norm(points, axis=1, keepdims=True)
    assert np.abs(camera.unproject(camera.project(points)) - rays).max() < 1e-9


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_any_pixel_has_its_ray_or_none(model):
    camera, pixels = EVERY_MODEL[model], np.random.default_rng(1).uniform(-2000, 3000, (2000, 2))
    rays = camera.unproject(pixels)
    has_ray = ~np.isnan(rays).any(axis=1)
    assert has_ray.sum() > 20
    assert np.abs(camera.project(rays[has_ray]) - pixels[has_ray]).max() < 1e-9 * camera.fx


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_many_pixels_get_the_rays_that_each_gets_alone(model):
    camera, pixels = EVERY_MODEL[model], np.random.default_rng(2).uniform(-500, 2000, (40_001, 2))
    pixels[::7] = np.nan
    alone = [camera.unproject(pixel) for pixel in pixels[::100]]
    np.testing.assert_allclose(camera.unproject(pixels)[::100], alone, atol=1e-12, rtol=0)


def test_nothing_is_seen_past_the_fold_or_behind():
    camera = Camera(f=100, cx=0, cy=0, k1=-1 / 3)  # r − r³/3 peaks at r = 1, where it is 2/3
    seen = camera.project([[0.99, 0, 1], [1.01, 0, 1], [0, 0, -1]])
    assert np.isnan(seen[:, 0]).tolist() == [False, True, True]
    assert np.isnan(camera.unproject([[66, 0], [67, 0]])[:, 0]).tolist() == [False, True]


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_jacobians_by_the_point_match_differences(model):
    camera, points = EVERY_MODEL[model], np.vstack([points_seen_by(model), [0, 0, 2]])
    differences = [
        (camera.project(points + step) - camera.project(points - step)) / 2e-6 for step in 1e-6 * np.eye(3)
    ]
    jacobians = project_with_jacobian(camera.lens, points)[1]
    np.testing.assert_allclose(jacobians, np.stack(differences, axis=-1), atol=1e-5, rtol=1e-6)


def test_defaults_and_the_smallest_model():
    camera = Camera(size=(640, 480), f=500, k3=0.1)
    assert (camera.model, camera.cx, camera.cy, camera.k1) == ("opencv5", 319.5, 239.5, 0)
    assert Camera(size=(3600, 2400), focal_35mm=50).fx == pytest.approx(5000)


@pytest.mark.parametrize(
    "camera", [*EVERY_MODEL.values(), Camera(size=(640, 480))], ids=[*EVERY_MODEL, "unknown"]
)
def test_a_camera_survives_pickling_and_copying(camera):
    assert pickle.loads(pickle.dumps(camera)) == camera == copy.deepcopy(camera)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"f": 0}, "f: a focal length of 0"),
        ({"fx": 500}, "Give fx and fy"),
        ({"f": 500, "k1": np.nan}, "k1: nan is not a finite"),
        ({"f": 500, "model": "pinhole", "k1": 0.1}, "not a term of the pinhole"),
        ({"f": 500, "model": "fishey"}, "Did you mean 'fisheye'"),
    ],
)
def test_bad_cameras_are_refused(terms, message):
    with pytest.raises(InputError, match=message):
        Camera(size=(640, 480), **terms)
