import numpy as np
import pytest

import posefit
from tests.cli.real_data.sets import assert_lens, runs


@runs("zhang")
def test_zhangs_corners_give_the_published_camera(fit, folder):
    result = fit("run", folder / "calibrate.yaml")
    camera = result.camera
    assert (result.verdict, round(result.rms_px, 6)) == ("good", 0.336434)
    assert [camera.fx, camera.fy, camera.cx, camera.cy] == pytest.approx(
        [832.5, 832.53, 303.959, 206.585], abs=0.01
    )
    assert camera.skew == pytest.approx(0.204494, abs=0.001)
    assert [camera.k1, camera.k2] == pytest.approx([-0.228601, 0.190353], abs=1e-4)


@runs("photos-udacity")
def test_photos_of_two_sizes(fit, folder):
    result = fit("calibrate", folder, "--board", "chessboard:9x6")
    assert result.verdict == "good" and len(result.poses) >= 16 and result.rms_px < 1.096
    assert sum("1281x721" in entry.reason for entry in result.skipped) == 2
    assert_lens(result.camera, 1157.1, 1151.2, 670.4, 387.9, within=0.03)  # that lens fits only to 1.1 px


@runs("photos-boofcv-fisheye")
def test_photos_through_a_circular_fisheye(fit, folder):
    result = fit("calibrate", folder, "--board", "chessboard:4x6")
    assert (result.verdict, len(result.poses)) == ("good", 26)
    assert result.camera.model in ("fisheye", "unified", "double_sphere")
    assert_lens(result.camera, 398.775 / (1 + 1.13313), 398.769 / (1 + 1.13313), 319.179, 319.717)


@runs("photos-boofcv-circles-symmetric")
def test_photos_of_circles(fit, folder):
    result = fit("calibrate", folder, "--board", "circles:10x8:25mm")
    assert (result.verdict, len(result.poses)) == ("good", 6) and result.rms_px < 0.479


@runs("photos-aprilgrid-highres")
def test_large_photos_of_an_aprilgrid(fit, folder):
    """The set states neither a lens nor the tags' size. OpenCV finds 36, 36 and 20 tags."""
    result = fit("calibrate", folder, "--board", "aprilgrid:6x6:88mm:0.3")
    assert sorted(result.camera.size) == [3072, 4080]
    assert np.all(np.array([len(frame.point_idx) for frame in result.scene.frames]) >= [144, 144, 80])


@runs("handeye-to-hand-charuco")
def test_photos_of_a_charuco_board_on_a_robot(fit, folder):
    result = fit("calibrate", folder / "photos", "--board", "charuco:5x7:36.195mm:18.256mm:6x6_250")
    assert result.verdict == "good" and len(result.poses) >= 15 and result.rms_px < 0.523
    assert_lens(result.camera, 1361.31, 1361.80, 775.82, 621.20)


@runs("corners-mrcal-fisheye")
def test_corners_through_a_very_wide_lens(fit, folder):
    result = fit(
        "calibrate", folder / "corners.vnl", "--size", "6016x4016", "--board", "chessboard:10x10:77mm"
    )
    assert (result.verdict, len(result.poses)) == ("good", 186)
    assert result.camera.model == "spline" and result.calibration.held_out_rms_px < 0.9 * 0.518  # a formula's
    reference = posefit.Camera.load(folder / "opencv8.cameramodel")
    assert_lens(result.camera, reference.fx, reference.fy, reference.cx, reference.cy)


@runs("reported")
def test_corners_through_a_circular_fisheye(fit, folder):
    result = fit("run", folder / "circular-fisheye/scene.yaml")
    assert len(result.poses) == 16
    assert (result.verdict, result.camera.model) == ("good", "fisheye")
    left = result.camera.project([-np.sin(np.radians(88)), 0, np.cos(np.radians(88))])
    assert 281 <= result.camera.cx - left[0] <= 284
    rays = [result.camera.unproject(frame.pixels) for frame in result.scene.frames]
    assert np.degrees(np.arccos(np.concatenate(rays)[:, 2].min())) == pytest.approx(76, abs=1)
