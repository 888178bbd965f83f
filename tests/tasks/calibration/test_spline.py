import math

import numpy as np
import pytest

import posefit
from benchmarks.splines import POINTS, SIZE, WIDE, calibrated, errors_over_image, rippled, views_of
from posefit import InputError, Pose
from posefit.adjustment.knots import pixel_by_knots
from posefit.formats.result_file import save_result
from posefit.tasks.calibration.maps import projection_jacobian


@pytest.fixture(scope="module")
def ripples():
    truth = rippled(rng := np.random.default_rng(0))
    pixels, poses = views_of(rng, truth, 50)
    return truth, pixels, poses, calibrated(pixels)


def test_auto_follows_ripples_with_a_spline(ripples):
    truth, _, _, result = ripples
    error, stated = errors_over_image(result, truth)
    assert (result.verdict, result.camera.model) == ("good", "spline")
    assert np.nanmedian(error) < 0.1 and np.nanmean(error < 2 * stated) > 0.9 and np.nanmedian(stated) < 0.3
    assert result.rms_px == pytest.approx(0.15 * math.sqrt(2), rel=0.1)


def test_auto_keeps_a_formula_for_a_smooth_lens_and_for_few_views(ripples):
    assert calibrated(views_of(np.random.default_rng(1), WIDE, 50)[0]).camera.model != "spline"
    assert calibrated(ripples[1][:25]).camera.model != "spline"
    assert calibrated(ripples[1], freeze=["k3"]).camera.model != "spline"


@pytest.mark.parametrize("focal", [600, 6000])
def test_a_named_spline_follows_a_plain_lens_from_few_views(focal):
    truth = posefit.Camera(size=SIZE, f=focal, k1=-0.1, k2=0.03)
    result = calibrated(views_of(np.random.default_rng(2), truth, 15)[0], model="spline", knots=(9, 7))
    error, stated = errors_over_image(result, truth)
    assert result.verdict == "good" and result.camera.spline.knots.shape == (7, 9, 2)
    assert abs(result.camera.fx - focal) < 3 * result.cameras[0].std.fx < 0.02 * focal
    assert np.nanmean(error < 2 * stated) > 0.9


def test_a_spline_from_three_views_is_undetermined(ripples):
    assert calibrated(ripples[1][:3], model="spline").verdict == "undetermined"


def test_a_spline_follows_a_circular_fisheye_without_folding():
    truth = posefit.Camera("fisheye", SIZE, f=380, k1=-0.02)
    result = calibrated(views_of(np.random.default_rng(5), truth, 20)[0], model="spline")
    assert result.verdict == "good" and result.rms_px < 0.22
    assert "lens_folds" not in [each.code for each in result.warnings]


def test_a_result_with_a_spline_is_saved_whole(ripples, tmp_path):
    result = ripples[-1]
    loaded = posefit.load_result(save_result(result, tmp_path))
    assert loaded.camera == result.camera and loaded.camera.spline


def test_a_spline_serves_for_poses_and_points(ripples):
    truth, pixels, poses, _ = ripples
    wrong = pixels[0].copy()
    wrong[:20] = wrong[19::-1]
    fit = posefit.fit_pose(POINTS, wrong, truth)
    assert fit.verdict == "good" and fit.pose.angle_to(poses[0]) < 0.2
    second = Pose.from_opencv([0, 0.05, 0], [-0.03, 0, 0])
    rig = posefit.Rig.from_poses(["a", "b"], [truth, truth], [Pose(), second])
    in_rig = poses[0].apply(POINTS)
    found = posefit.triangulate([truth.project(in_rig), truth.project(second.apply(in_rig))], rig)
    np.testing.assert_allclose(found.points, in_rig, atol=1e-7)


def test_a_rig_fits_the_knots_of_each_camera():
    rng, second = np.random.default_rng(3), Pose.from_opencv([0, 0.03, 0], [-0.02, 0, 0])
    cameras = rippled(rng), rippled(rng)
    left, poses = views_of(rng, cameras[0], 40)
    right = rng.normal([cameras[1].project((second @ pose).apply(POINTS)) for pose in poses], 0.15)
    right[((right < 0) | (right > SIZE)).any(axis=-1)] = np.nan
    result = posefit.calibrate_rig(POINTS, [list(left), list(right)], [SIZE, SIZE], model="spline")
    assert result.verdict == "good" and result.rms_px < 0.22
    (baseline,) = result.calibration.rig.baselines
    assert abs(baseline.length - 0.02) < 3 * baseline.std < 2e-4
    assert all(
        posefit.compare(*pair).median_px < 0.15 for pair in zip(cameras, result.rig.cameras, strict=True)
    )


@pytest.fixture(scope="module")
def moving():
    return views_of(np.random.default_rng(4), WIDE, 40, pupil=0.003)[0]


def test_auto_finds_a_moving_pupil_and_gives_the_lens_for_far_points(moving):
    result = calibrated(moving)
    assert posefit.compare(WIDE, result.camera).median_px < 0.1 and result.rms_px < 0.22
    assert 0.003 < result.calibration.cameras[0].entrance_pupil.travel < 0.007
    assert [each.code for each in result.warnings] == ["moving_pupil"]


def test_a_formula_allows_for_a_moving_pupil_or_is_exact_at_a_working_distance(moving):
    error, stated = errors_over_image(calibrated(moving, model="unified"), WIDE)
    assert np.nanmedian(error) > 0.5 and np.nanmean(error < 2 * stated) > 0.9
    near = calibrated(moving, model="unified", working_distance=0.5)
    rays = WIDE.unproject(np.random.default_rng(0).uniform(0.1, 0.9, (200, 2)) * SIZE)
    points = 0.5 * rays + [0, 0, 0.003] * np.arccos(rays[:, 2:]) ** 2
    assert posefit.fit_pose(points, WIDE.project(rays), near.camera).rms_px < 0.1 and not near.warnings
    assert posefit.fit_pose(points, WIDE.project(rays), WIDE).rms_px > 0.3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "spline", "knots": (3, 8)}, "at least 4"),
        ({"model": "spline", "knots": (60, 40)}, "too many"),
        ({"model": "fisheye", "knots": (8, 8)}, "no part of the fisheye"),
        ({"working_distance": -1}, "working_distance"),
    ],
)
def test_wrong_requests_are_refused(moving, options, words):
    with pytest.raises(InputError, match=words):
        calibrated(moving, **options)


def test_the_knots_jacobian_is_that_of_finite_differences():
    rng = np.random.default_rng(6)
    camera = rippled(rng).replace(skew=3.0)
    rays, change = (
        camera.unproject(rng.uniform(0, SIZE, (50, 2))),
        rng.normal(0, 1e-6, camera.spline.knots.size),
    )
    rows, zeros = 0.5 * projection_jacobian(camera, (), rays), np.zeros(len(rays), np.int64)
    columns, values = pixel_by_knots(camera.lens[None], zeros[:1], zeros, rays, rows)
    moved = camera.with_spline(camera.spline.with_knots(camera.spline.knots.ravel() + change))
    expected = 0.5 * (moved.project(rays) - camera.project(rays))
    np.testing.assert_allclose(np.vecdot(values, change[columns][:, None]), expected, atol=1e-10)


def test_knots_ask_for_a_spline(moving):
    assert calibrated(moving[:8], knots=(6, 5)).camera.spline.knots.shape == (5, 6, 2)


def test_a_size_that_most_pixels_lie_outside_is_named(moving):
    result = posefit.calibrate([POINTS] * 12, list(moving[:12]), (640, 360))
    assert result.verdict == "poor_fit" and "outside the 640×360 image" in result.warnings[0].message
