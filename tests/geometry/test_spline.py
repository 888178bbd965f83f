import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.interpolate import NdBSpline

import posefit
from posefit import Camera, InputError, Spline
from posefit.cli.convert import convert
from posefit.formats.scene_file.exif_orientation import SIDEWAYS, turned_upright, upright_pixels
from posefit.geometry.camera import project_with_jacobian
from posefit.geometry.nearest_lens import rays_over_image
from posefit.geometry.nearest_spline import in_knots_alone, nearest_spline

SIZE = 1000, 700


def camera_of(order=3, seed=0, **terms):
    knots = np.random.default_rng(seed).normal(0, 0.01, (7, 9, 2))
    return Camera("spline", SIZE, fx=500, fy=510, cx=495, cy=352, **terms).with_spline(
        Spline(knots, 120, order)
    )


def pixels_over_image():
    return np.random.default_rng(1).uniform(0, SIZE, (300, 2))


@pytest.mark.parametrize("order", [2, 3])
def test_the_grid_is_a_uniform_b_spline_on_the_stereographic_plane(order):
    camera, spacing = camera_of(order), 4 * np.tan(np.radians(30)) / (9 - order)
    plane = np.random.default_rng(2).uniform(-1, 1, (500, 2)) * (
        4 * spacing,
        3 * spacing,
    )  # past the last whole cell
    rays = np.column_stack([plane, 1 - np.sum(plane**2, axis=1) / 4])
    breaks = [(np.arange(count + order + 1) - (count + order) / 2) * spacing for count in (7, 9)]
    corrections = NdBSpline(tuple(breaks), camera.spline.knots.copy(), order)(plane[:, ::-1])
    np.testing.assert_allclose(
        camera.project(rays), (plane + corrections) * (500, 510) + (495, 352), atol=1e-9
    )


def test_past_the_outermost_knots_nothing_is_seen():
    assert np.isnan(camera_of().project([[3, 0, 0.1], [0, 1, 0.1]])).all()


def test_distortion_terms_go_into_a_cubic_grid_exactly():
    camera = camera_of(k1=0.03, p1=0.002, p2=-0.004)
    rays = camera.unproject(pixels_over_image())
    alone = camera_of().with_spline(in_knots_alone(camera))
    np.testing.assert_allclose(alone.project(rays), pixels_over_image(), atol=1e-8)


@pytest.mark.parametrize(("format", "name"), [("posefit", "camera.yaml"), ("mrcal", "camera.cameramodel")])
@pytest.mark.parametrize("terms", [{"order": 2}, {"k1": 0.03, "p2": 0.002}])
def test_files_hold_a_spline_whole(tmp_path, format, name, terms):
    camera = camera_of(**terms)
    assert camera.save(tmp_path / name, format) == []
    read = Camera.load(tmp_path / name)
    np.testing.assert_allclose(
        read.project(camera.unproject(pixels_over_image())), pixels_over_image(), atol=1e-8
    )
    assert format == "mrcal" or read == camera


def test_a_fisheye_becomes_a_spline_for_mrcal_and_a_spline_a_formula_for_opencv(tmp_path):
    fisheye = Camera("fisheye", SIZE, f=330, k1=0.02)
    (note,) = fisheye.save(tmp_path / "a.cameramodel", "mrcal")
    spline = Camera.load(tmp_path / "a.cameramodel")
    assert spline.model == "spline" and "Refitted" in note and posefit.compare(fisheye, spline).worst_px < 0.1
    spline.save(tmp_path / "b.yaml", "opencv")
    assert Camera.load(tmp_path / "b.yaml").fx == pytest.approx(330, abs=0.1)
    with pytest.raises(InputError, match="OpenCV has no spline"):
        spline.to_opencv()


@pytest.mark.parametrize("orientation", SIDEWAYS)
def test_a_spline_turns_with_its_photo(orientation):
    camera, (a, b) = camera_of(p1=0.002), SIDEWAYS[orientation]
    rays = camera.unproject(pixels_over_image())
    turned = turned_upright(camera, orientation).project(rays[:, [1, 0, 2]] * (a, b, 1))
    np.testing.assert_allclose(turned, upright_pixels(pixels_over_image(), SIZE, orientation), atol=1e-8)


def test_a_camera_keeps_its_spline_through_copies_and_in_another_process():
    camera = camera_of(seed=5)
    assert camera.replace(cx=1).spline == camera.with_size(None).spline == camera_of(seed=5).spline
    assert camera == camera_of(seed=5) != camera_of(seed=6)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).project([0.3, 0.2, 1])[0])"
    run = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(camera), capture_output=True, check=True
    )
    assert float(run.stdout) == pytest.approx(camera.project([0.3, 0.2, 1])[0], abs=1e-9)


def test_a_lens_array_that_outlives_its_spline_sees_nothing():
    lens = camera_of(seed=7).lens
    gc.collect()
    assert np.isnan(project_with_jacobian(lens, np.array([[0.0, 0, 1]]))[0]).all()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Spline(np.zeros((3, 9, 2)), 100), "at least 4 rows"),
        (lambda: Spline(np.full((5, 5, 2), np.nan), 100), "finite"),
        (lambda: Spline(np.zeros((5, 5, 2)), 400), "between 0 and 360"),
        (lambda: Spline(np.zeros((5, 5, 2)), 100, 4), "cubic"),
        (lambda: Camera("fisheye", SIZE, f=500).with_spline(camera_of().spline), "no part of the fisheye"),
        (lambda: Camera("spline", SIZE).with_spline(camera_of().spline), "focal length"),
    ],
)
def test_a_wrong_spline_is_refused(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_lenses_are_compared_whatever_rotation_their_knots_hold():
    """mrcal's splines may stand in for a rotation of some degrees."""
    plain, rotation = Camera("fisheye", SIZE, f=400), posefit.Pose.from_opencv([0.03, 0.06, 0.01], [0, 0, 0])
    pixels, rays = (each.reshape(-1, each.shape[-1]) for each in rays_over_image(plain, 60))
    comparison = posefit.compare(plain, nearest_spline(plain, pixels, rotation.apply(rays)))
    assert comparison.median_px < 0.05 and comparison.second_from_first.angle_to(rotation) < 0.01


def test_convert_writes_the_format_that_owns_the_suffix(tmp_path):
    camera_of().save(tmp_path / "camera.yaml")
    convert(tmp_path / "camera.yaml", tmp_path / "camera.cameramodel")
    assert "LENSMODEL_SPLINED" in (tmp_path / "camera.cameramodel").read_text()
