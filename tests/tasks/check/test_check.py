import math
from dataclasses import replace

import numpy as np
import pytest

import posefit
from posefit import Camera, InputError, Pose, Rig
from posefit.scene.board_views import board_poses, noisy_views
from posefit.scene.boards import parse_board

BOARD = "chessboard:9x6:25mm"
POINTS = np.array(parse_board(BOARD).points)
LENS = Camera("opencv4", (640, 480), fx=520, fy=521, cx=326, cy=234, k1=-0.26, k2=0.08)
PAIR = Rig(("left", "right"), (LENS, LENS), (Pose(), Pose.from_opencv([0, 0.1, 0], [-0.06, 0, 0])), True)


def zoomed(camera, factor):
    return camera.replace(fx=factor * camera.fx, fy=factor * camera.fy)


def rotated(rig, degrees, axis=1):
    rotation = Pose.from_opencv(np.eye(3)[axis] * math.radians(degrees), [0, 0, 0])
    return replace(rig, poses=(Pose(), rotation @ rig.poses[1]))


def photos(rng, count=6, sigma=0.1, points=POINTS, tilt=45):
    return noisy_views(rng, LENS, points, board_poses(rng, LENS, POINTS, count, tilt), sigma)


def pairs(rng, margin=30, sigma=0.1):
    poses = board_poses(rng, LENS, POINTS, 6, margin=margin)
    return {
        name: noisy_views(rng, LENS, POINTS, [mount @ pose for pose in poses], sigma)
        for name, mount in zip(PAIR.names, PAIR.poses, strict=True)
    }


@pytest.mark.parametrize("sigma", [0, 0.1])
def test_a_zoom_is_measured_in_pixels(rng, sigma):
    seen = photos(rng, sigma=sigma)
    assert posefit.check(seen, LENS, BOARD).verdict == "good"
    result = posefit.check(seen, zoomed(LENS, 1.02), BOARD)
    assert (result.verdict, result.warnings[0].code) == ("poor_fit", "lens_changed")
    found, radius = result.check.cameras[0], np.sqrt(np.sum((seen - (326, 234)) ** 2, axis=-1).mean())
    assert found.focal_change == pytest.approx(-0.0196, abs=0.003)
    assert found.lens.change_px == pytest.approx(0.02 * radius, rel=0.2)
    assert posefit.check(seen, zoomed(LENS, 1.02), BOARD, tolerance=5).verdict == "good"


def test_the_bounds_hold_the_truth_and_a_sound_lens_never_fails(rng):
    results = [posefit.check(photos(rng, 4, sigma=0.4), LENS, POINTS) for _ in range(20)]
    assert "poor_fit" not in {result.verdict for result in results}
    changes = [result.check.cameras[0].lens for result in results]
    assert 0.4 < np.mean([(each.change_px / each.std_px) ** 2 for each in changes]) < 1.6


def test_a_bent_board_is_no_change(rng):
    bent = POINTS + np.outer((POINTS[:, 0] - POINTS[:, 0].mean()) ** 2, [0, 0, 0.2])
    assert posefit.check(photos(rng, points=bent), LENS, BOARD).verdict == "good"


def test_distortion_that_the_model_lacks_is_a_change(rng):
    pinhole = Camera("pinhole", LENS.size, fx=520, fy=521, cx=326, cy=234)
    assert posefit.check(photos(rng), pinhole, BOARD).warnings[0].code == "lens_changed"


@pytest.mark.parametrize("weak", [{"count": 1}, {"tilt": 1}, {"count": 3, "sigma": 1.0, "tilt": 20}])
def test_weak_photos_cannot_tell(rng, weak):
    assert posefit.check(photos(rng, **weak), zoomed(LENS, 1.02), BOARD).verdict == "undetermined"


def test_a_rotated_camera_is_named(rng):
    seen = pairs(rng)
    assert posefit.check(seen, PAIR, BOARD).verdict == "good"
    result = posefit.check(seen, rotated(PAIR, 0.3), BOARD)
    assert [each.code for each in result.warnings] == ["camera_moved"]
    assert result.check.cameras[1].rotation == pytest.approx(0.3, abs=0.03)


def test_a_roll_counts_over_the_whole_image(rng):
    seen = pairs(rng, margin=90)
    assert posefit.check(seen, rotated(PAIR, 0.1, axis=2), BOARD).verdict == "good"
    result = posefit.check(seen, rotated(PAIR, 0.3, axis=2), BOARD)
    found = result.check.cameras[1]
    assert found.in_rig.change_px < found.tolerance_px
    assert [each.code for each in result.warnings] == ["camera_moved"]
    radii = np.linalg.norm(np.indices(LENS.size).T - (319.5, 239.5), axis=-1)
    assert found.roll.change_px == pytest.approx(math.radians(0.3) * np.sqrt(np.mean(radii**2)), rel=0.15)


def test_the_baseline_counts_only_with_units(rng):
    seen, longer = pairs(rng), PAIR.scaled_to_metres(1.05)
    result = posefit.check(seen, longer, BOARD)
    assert result.verdict == "poor_fit"
    assert result.check.cameras[1].baseline_change == pytest.approx(1 / 1.05 - 1, abs=0.005)
    assert posefit.check(seen, longer, "chessboard:9x6").verdict == "good"
    assert posefit.check(seen, rotated(PAIR, 0.3), "chessboard:9x6").verdict == "poor_fit"


def test_bad_input_is_named(rng):
    seen = photos(rng)
    for arguments, message in [
        ((seen, LENS), "which board"),
        ((seen, PAIR, BOARD), "none for right"),
        (({"middle": seen}, PAIR, BOARD), "not a camera of this rig"),
        ((seen, Camera(size=(640, 480)), BOARD), "no focal length"),
        ((seen, LENS, BOARD, -1), "tolerance"),
    ]:
        with pytest.raises(InputError, match=message):
            posefit.check(*arguments)


def test_a_real_rig_on_photos_that_it_did_not_use(shared_data):
    files = {side: sorted(shared_data.glob(f"photos-opencv-stereo/{side}*.jpg")) for side in PAIR.names}
    used = {side: [posefit.detect(path, BOARD).pixels for path in own[1::2]] for side, own in files.items()}
    rig = posefit.calibrate_rig(POINTS, used, dict.fromkeys(files, (640, 480))).rig
    new, left = {side: own[::2] for side, own in files.items()}, rig.cameras[0]
    assert posefit.check(new, rig, BOARD).verdict == posefit.check(new["left"], left, BOARD).verdict == "good"
    assert posefit.check(new["left"], zoomed(left, 1.02), BOARD).verdict == "poor_fit"
    assert posefit.check(new, rotated(rig, 0.3), BOARD).verdict == "poor_fit"


def test_a_principal_point_that_would_rotate_every_pose_fails(rng):
    camera = Camera("pinhole", (640, 480), f=900)
    seen = noisy_views(rng, camera, POINTS, board_poses(rng, camera, POINTS, 12), 0.05)
    assert posefit.check(seen, camera.replace(cx=camera.cx + 5), BOARD).verdict == "good"
    result = posefit.check(seen, camera.replace(cx=camera.cx + 25), BOARD)
    assert result.verdict == "poor_fit" and "rotate every pose by 1." in result.warnings[0].message
    few = posefit.check(seen[:5], camera.replace(cx=camera.cx + 25), BOARD)
    assert few.verdict == "undetermined" and "6 poses" in few.warnings[0].message
