"""Calibration from corners, against known truth, OpenCV and published values."""

import pickle
import re
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest

import posefit
from benchmarks.calibration import BOARD, SIZE, USUAL, coverage_by_term, face_on_verdicts, views_of
from posefit import Camera, InputError
from posefit.geometry.pose import SEVEN
from posefit.scene.board_views import board_poses, noisy_views
from posefit.tasks.calibration import initial_guess

PLAIN = {"outliers": "keep", "board_shape": "flat"}
LENSES = {
    "wide": USUAL.replace(fx=450, fy=450, k1=-0.28),
    "long": Camera("radial", SIZE, f=4000, k1=0.2),
    "rational": Camera("opencv8", SIZE, f=520, k1=0.8, k2=0.1, k4=1.15, k5=0.3, k6=0.01),
    "fisheye": Camera("fisheye", (1000, 1000), f=260, k1=-0.02),
    "unified": Camera("unified", (1280, 960), f=400, xi=1.05, k1=-0.02, p1=0.01),
    "double_sphere": Camera("double_sphere", SIZE, f=320, xi=-0.18, alpha=0.59),
}


def calibrate(pixels, model="opencv5", size=SIZE, **keywords):
    return posefit.calibrate([BOARD] * len(pixels), pixels, size, model, **keywords)


def views(seed=0, count=12, camera=USUAL, **keywords):
    return views_of(np.random.default_rng(seed), camera, count, **keywords)


def codes(result):
    return [warning.code for warning in result.warnings]


def test_omnidirectional_corners(shared_data):
    file = cv2.FileStorage(
        str(shared_data / "corners-opencv-omnidir/omni_calib_data.xml"), cv2.FILE_STORAGE_READ
    )
    nodes = file.getNode("objectPoints"), file.getNode("imagePoints")
    points, pixels = ([node.at(index).mat() for index in range(node.size())] for node in nodes)
    assert posefit.calibrate(points, pixels, (1280, 960), "unified", **PLAIN).rms_px < 0.82
    assert posefit.calibrate(points, pixels, (1280, 960)).camera.model in (
        "fisheye",
        "unified",
        "double_sphere",
    )


def test_minimum_and_deviations_are_opencvs():
    pixels = views(count=30).astype(np.float32)
    result = calibrate(pixels, "opencv4", **PLAIN)
    points = [np.float32(BOARD)] * len(pixels)
    rms, matrix, dist, rvecs, tvecs, std, pose_std, _ = cv2.calibrateCameraExtended(
        points, list(pixels), SIZE, None, None, flags=cv2.CALIB_FIX_K3
    )
    assert result.rms_px == pytest.approx(rms, rel=1e-6)
    assert result.camera.to_opencv()[0] == pytest.approx(matrix, abs=0.01)
    assert result.camera.to_opencv()[1] == pytest.approx(dist.ravel()[:4], abs=1e-4)
    names = ["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"]
    assert [result.cameras[0].std[name] for name in names] == pytest.approx(std.ravel()[:8], rel=0.01)
    assert result.pose.angle_to(posefit.Pose.from_opencv(rvecs[0], tvecs[0])) < 1e-3
    assert [result.poses[0].std[name] for name in ("tx", "ty", "tz")] == pytest.approx(
        pose_std.ravel()[3:6], rel=0.01
    )


@pytest.mark.parametrize("name", LENSES)
def test_each_lens_is_found_from_no_guess(name):
    truth = LENSES[name]
    for model in (truth.model, "auto"):
        result = calibrate(views(1, camera=truth), model, truth.size)
        assert result.verdict == "good"
        assert result.rms_px < 1.06 * 0.2 * np.sqrt(2)
        assert result.camera.fx / (1 + result.camera.xi) == pytest.approx(truth.fx / (1 + truth.xi), rel=0.02)
        assert "lens_folds" not in codes(result)


@pytest.mark.parametrize(
    "truth", [Camera("pinhole", SIZE, f=900), Camera("radial", SIZE, f=900, k1=-0.2, k2=0.05)]
)
@pytest.mark.parametrize("sigma", [0, 0.2])
def test_auto_prefers_the_simplest_model_that_fits(truth, sigma):
    result = calibrate(views(2, camera=truth, sigma=sigma), "auto")
    assert (result.camera.model, result.calibration.board_shape, result.outliers) == (truth.model, "flat", [])


def test_auto_keeps_small_terms_whose_absence_would_bias_the_centre():
    truth = USUAL.replace(p1=0.0004, p2=-0.0004)
    cameras = [calibrate(views(seed, camera=truth), "auto").cameras[0] for seed in range(20)]
    assert np.mean([abs(camera.cx - truth.cx) < 1.96 * camera.std.cx for camera in cameras]) >= 0.85


def test_a_model_that_lost_a_tie_still_widens_the_centres_interval():
    truth, hits = USUAL.replace(p1=0.00025, p2=-0.00025), {"auto": [], "radial": []}
    for seed in range(40):
        for model, found in hits.items():
            camera = calibrate(views(seed, camera=truth), model, **PLAIN).cameras[0]
            found += [
                abs(camera[name] - truth.terms[name]) < 1.96 * camera.std[name] for name in ("cx", "cy")
            ]
    assert np.mean(hits["radial"]) < 0.88 < np.mean(hits["auto"])


MISREADINGS = {
    "counted from the wrong corner": lambda rng, pixels: np.roll(pixels, 1, axis=0),
    "scrambled": lambda rng, pixels: rng.permutation(pixels),
    "by columns": lambda rng, pixels: pixels.reshape(6, 9, 2).transpose(1, 0, 2).reshape(54, 2),
    "two rows exchanged": lambda rng, pixels: pixels.reshape(6, 9, 2)[[0, 4, 2, 3, 1, 5]].reshape(54, 2),
}


@pytest.mark.parametrize("misreading", MISREADINGS)
@pytest.mark.parametrize("lens", [USUAL, LENSES["wide"]], ids=["usual", "wide"])
def test_a_misread_view_does_not_spoil_the_rest(misreading, lens):
    for seed in range(6):
        pixels = views(seed, camera=lens)
        pixels[3] = MISREADINGS[misreading](np.random.default_rng(seed), pixels[3])
        result = calibrate(pixels, "auto", board_shape="flat")
        assert (result.verdict, {each.frame for each in result.outliers}) == ("good", {"3"})
        assert result.rms_px < 0.32 and result.camera.fx == pytest.approx(lens.fx, abs=4)


@pytest.mark.parametrize("others", [2, 5])
def test_photos_from_two_zooms_are_named(others):
    pixels = np.concatenate([views(0, others, USUAL.replace(fx=880, fy=885.5)), views(1, 12 - others)])
    result = calibrate(pixels)
    named = {
        int(frame): int(change)
        for frame, change in re.findall(r"(\d+) \((.\d+)%", result.warnings[0].message)
    }
    assert result.verdict == "poor_fit" and named == pytest.approx(dict.fromkeys(range(others), 10), abs=2)


@pytest.mark.parametrize(("shift", "verdict"), [(0, "good"), (25, "poor_fit")])
def test_photos_from_two_cameras_are_told_by_their_names(shift, verdict):
    pixels = np.concatenate([views(0, 8, sigma=0.1), views(1, 8, USUAL.replace(cx=650 + shift), sigma=0.1)])
    scene = calibrate(pixels, **PLAIN).scene
    frames = [replace(frame, name=f"cam{k // 8}_{k % 8}.png") for k, frame in enumerate(scene.frames)]
    result = posefit.solve(replace(scene, frames=tuple(frames)))
    assert result.verdict == verdict
    assert not shift or "cam0_0.png, cam1_0.png" in result.warnings[0].message


def test_a_size_given_as_height_and_width_is_named():
    result = calibrate(views(), size=SIZE[::-1])
    assert result.verdict == "poor_fit" and "width and height" in result.warnings[0].message


def test_repeats_of_a_view_add_no_confidence():
    pixels = views(4, 3)
    once, repeated = (calibrate(each, "opencv4") for each in (pixels, pixels.repeat(5, axis=0)))
    assert repeated.calibration.board_shape == "flat"
    assert repeated.cameras[0].std.fx == pytest.approx(once.cameras[0].std.fx, rel=0.05)


@pytest.mark.parametrize("name", ["wide", "long", "fisheye", "unified"])
def test_the_start_is_near_the_focal_length(name):
    truth = LENSES[name]
    start = calibrate(views(5, camera=truth), truth.model, truth.size, max_iterations=0, **PLAIN).camera
    assert start.fx == pytest.approx(truth.fx, rel=0.3)


def test_a_model_that_cannot_follow_the_lens_is_not_good():
    result = calibrate(views(camera=LENSES["fisheye"]), "pinhole", (1000, 1000))
    assert result.verdict != "good"


def test_held_out_error_is_that_of_real_refits():
    pixels, squares = views(3, 8, sigma=0.5), 0.0
    for left_out in range(8):
        camera = calibrate(np.delete(pixels, left_out, axis=0), "radial", **PLAIN).camera
        squares += posefit.fit_pose(BOARD, pixels[left_out], camera, outliers="keep").rms_px ** 2
    result = calibrate(pixels, "radial", **PLAIN)
    gap = np.sqrt(squares / 8) - result.rms_px
    assert result.calibration.held_out_rms_px - result.rms_px == pytest.approx(gap, rel=0.1)


def test_fitted_lenses_reach_the_corners_of_the_image():
    corners, folded_by_opencv = [[0, 0], [1279, 0], [0, 719], [1279, 719]], 0
    middle = Camera("radial", (800, 450), f=800, k1=-0.22, k2=0.07)  # the board is seen only here
    for seed in range(8):
        pixels = views(seed, 8, middle) + np.array([240, 135])
        _, matrix, dist, *_ = cv2.calibrateCamera(
            [np.float32(BOARD)] * 8, list(np.float32(pixels)), SIZE, None, None
        )
        folded_by_opencv += np.isnan(Camera.from_opencv(matrix, dist).unproject(corners)).any()
        assert np.isfinite(calibrate(pixels, **PLAIN).camera.unproject(corners)).all()
    assert folded_by_opencv


@pytest.mark.parametrize("truth", [LENSES["rational"], Camera("pinhole", SIZE, f=1000)])
def test_a_rational_lens_has_no_pole_in_the_image(truth):
    diagonal = np.linspace([0, 0], [1279, 719], 2000)
    for seed in range(12):
        result = calibrate(views(seed, 15, truth), "opencv8", **PLAIN)
        assert (result.verdict, result.rms_px < 0.3) == ("good", True)
        assert np.isfinite(result.camera.unproject(diagonal)).all()


def test_a_view_on_its_mirror_pose_is_turned(monkeypatch):
    rng = np.random.default_rng(8)
    far = posefit.Pose.from_opencv([0.6, 0, 0], [-4, -2, 70])
    pixels = noisy_views(rng, USUAL, BOARD, [far, *board_poses(rng, USUAL, BOARD, 10)], 0.1)
    proposed = initial_guess.propose_poses

    def first_mirrored(*arguments):
        sevens = proposed(*arguments)
        if len(sevens) == len(pixels):
            sevens[0] = posefit.Pose.from_opencv([-0.6, 0, 0], [-4, -2, 72.8]).seven
        return sevens

    monkeypatch.setattr(initial_guess, "propose_poses", first_mirrored)
    result = calibrate(pixels, restarts=0, **PLAIN)
    assert posefit.Pose(**{name: result.poses[0].iterations[2][name] for name in SEVEN}).angle_to(far) > 45
    assert result.pose.angle_to(far) < 1


def test_intervals_cover_the_truth():
    assert 0.92 < np.mean(list(coverage_by_term(80).values())) < 0.98


def test_the_uncertainty_map_matches_the_spread_of_refits():
    rng = np.random.default_rng(4)
    poses = board_poses(rng, USUAL, BOARD, 10)
    results = [calibrate(noisy_views(rng, USUAL, BOARD, poses, 0.3), "opencv4", **PLAIN) for _ in range(60)]
    spread = np.array(results[0].calibration.cameras[0].uncertainty_px)
    row, column = len(spread) // 4, spread.shape[1] // 6
    pixel = (np.array([column, row]) + 0.5) / spread.shape[::-1] * np.subtract(SIZE, 1)
    rays = USUAL.unproject(
        np.vstack([pixel, np.concatenate([frame.pixels for frame in results[0].scene.frames])])
    )
    errors = []
    for result in results:
        start = posefit.Pose()
        turn = posefit.refine_pose(
            rays[1:], USUAL.project(rays[1:]), result.camera, start, freeze=["translation"]
        )
        errors.append(result.camera.project(turn.apply(rays[0]))[0] - pixel)
    assert np.sqrt(2 * np.mean(np.square(errors))) == pytest.approx(spread[row, column], rel=0.3)


def test_face_on_views_are_undetermined():
    assert set(face_on_verdicts(4)) == {"undetermined"}
    result = calibrate(views(tilt=0))
    assert "fx" in result.undetermined and "tilted" in result.warnings[0].message


def test_repeated_views_are_not_taken_for_new_evidence():
    once = views(5, 10)
    deviations = [
        calibrate(pixels, **PLAIN).cameras[0].std.fx for pixels in (once, np.repeat(once, 16, axis=0))
    ]
    assert deviations[1] > 0.5 * deviations[0]  # as independent views, they would give a quarter


def test_wrong_corners_and_a_wrong_view_are_set_aside():
    rng, pixels = np.random.default_rng(6), views(6, 14)
    clean = calibrate(pixels[:-1], board_shape="flat").camera
    wrong = [(view, int(rng.integers(54))) for view in range(8)]
    for (view, corner), size in zip(wrong, [3, 3, 5, 5, 20, 20, 80, 200], strict=True):
        pixels[view, corner, 0] += size
    pixels[-1] += rng.normal(0, 6, pixels[-1].shape)
    result = calibrate(pixels)
    assert result.verdict == "good"
    assert {(int(each.frame), int(each.point)) for each in result.outliers if each.frame != "13"} == set(
        wrong
    )
    assert [entry.input for entry in result.skipped] == ["frame 13"]
    assert result.camera.fx == pytest.approx(clean.fx, abs=0.5)


@pytest.mark.parametrize("shape", ["warp", "free"])
def test_a_bent_or_misprinted_board_is_recovered(shape):
    real = BOARD.copy()
    if shape == "warp":
        real[:, 2] = 0.005 * (BOARD[:, 0] - 4) ** 2
    else:
        real += np.random.default_rng(7).normal(0, 0.01, BOARD.shape)
    pixels = views(7, 16, points=real, sigma=0.1)
    result = calibrate(pixels)
    assert result.calibration.board_shape == shape
    assert calibrate(pixels, board_shape=shape).rms_px == pytest.approx(result.rms_px, rel=0.01)
    assert result.rms_px < 0.15 < calibrate(pixels, **PLAIN).rms_px / 1.5
    fitted = np.array([[point.x, point.y, point.z] for point in result.points])
    gaps = [np.linalg.norm(points[:, None] - points, axis=2) for points in (fitted, real)]
    assert np.abs(gaps[0] - gaps[1] * gaps[0].sum() / gaps[1].sum()).max() < 0.006
    assert abs(result.camera.fx - USUAL.fx) < 3 * result.cameras[0].std.fx


def test_a_board_of_many_points_is_tried_for_warp_in_little_memory():
    board = np.array([[x, y, 0.0] for y in range(30) for x in range(40)])
    bowed = board + np.outer((board[:, 0] / 20 - 1) ** 2, [0, 0, 0.2])
    pixels = views(9, 8, points=bowed)
    calibrate(views(), "radial")  # compiling takes memory too
    tracemalloc.start()
    result = posefit.calibrate([board] * 8, pixels, SIZE, "opencv4")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.calibration.board_shape == "warp" and peak < 20e6


def test_frozen_terms_square_pixels_and_priors():
    result = calibrate(views(), freeze=["k3", "principal_point"], free=["f"])
    camera, std = result.camera, result.cameras[0].std
    assert (camera.k3, camera.cx, camera.cy, std.k3, std.cx) == (0, 639.5, 359.5, 0, 0)
    assert camera.fx == camera.fy and result.frozen == ["cx", "cy", "k3"]

    free = calibrate(views(), sigma=0.2, **PLAIN).cameras[0]
    prior = {"value": free.cx + 2 * free.std.cx, "sigma": free.std.cx}
    pulled = calibrate(views(), sigma=0.2, priors={"cx": prior}, **PLAIN).cameras[0]
    assert pulled.cx - free.cx == pytest.approx(free.std.cx, rel=0.05)
    assert pulled.std.cx == pytest.approx(free.std.cx / np.sqrt(2), rel=0.05)


def test_partial_views_in_any_order_and_thin_ones():
    rng, pixels = np.random.default_rng(8), views(8, sigma=0)
    rows = [rng.permutation(54)[:30] for _ in range(10)] + [np.arange(9), np.arange(3)]
    seen = [view[each] for view, each in zip(pixels, rows, strict=True)]
    seen[0][:5] = np.nan
    result = posefit.calibrate([BOARD[each, :2] for each in rows], seen, SIZE, "opencv5")
    assert result.camera.terms == pytest.approx(USUAL.terms, abs=1e-5)
    assert [entry.reason.split()[-1] for entry in result.skipped] == ["line", "4"]


def test_the_result_is_whole_once_pickled_or_saved(tmp_path):
    from posefit.formats.result_file import save_result

    result = calibrate(views(count=5))
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert posefit.load_result(save_result(result, tmp_path)).to_dict() == result.to_dict()
    assert result.iterations[0].rms_px > 2 * result.iterations[-1].rms_px == 2 * result.rms_px


def test_the_users_limit_is_not_convergence():
    assert calibrate(views(), max_iterations=1, **PLAIN).verdict == "not_converged"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pixels_per_view": views(count=2)}, "2 views of pixels and 3 of points"),
        ({"pixels_per_view": views(count=3)[:, :50]}, r"pixels_per_view\[0\]: has 50 pixels for 54"),
        ({"model": "fisheyes"}, "Did you mean 'fisheye'"),
        ({"freeze": ["fx"]}, "no value to hold"),
        ({"freeze": ["kk1"]}, "Did you mean 'k1'"),
        ({"size": (1280,)}, "width and height"),
        ({"size": None}, "size"),
        ({"board_shape": "bent"}, "not a choice"),
    ],
)
def test_bad_input(change, words):
    arguments = {
        "points_per_view": [BOARD] * 3,
        "pixels_per_view": views(count=3),
        "size": SIZE,
        "model": "radial",
    }
    with pytest.raises(InputError, match=words):
        posefit.calibrate(**arguments | change)


def test_a_fit_that_only_creeps_stops_and_says_so():
    rng = np.random.default_rng(0)
    sets = (views_of(rng, USUAL, 12) for _ in range(4))
    results = [posefit.calibrate([BOARD] * 12, pixels, SIZE, "opencv14") for pixels in sets]
    creeping = [result for result in results if "creeps" in result.stop_reason]
    assert creeping and all(result.verdict != "not_converged" for result in creeping)


def test_rvecs_and_tvecs_project_as_opencvs_do(rng):
    pixels = views_of(rng, USUAL, 6, sigma=0)
    result = posefit.calibrate([BOARD] * 6, pixels, SIZE, "opencv5")
    for seen, rvec, tvec in zip(pixels, result.rvecs, result.tvecs, strict=True):
        expected = cv2.projectPoints(BOARD.astype(float), rvec, tvec, *result.camera.to_opencv())[0]
        assert expected[:, 0] == pytest.approx(seen, abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_several_misread_views_do_not_spoil_a_long_lens(seed):
    rng, truth = np.random.default_rng(seed), USUAL.replace(fx=4000, fy=4000, k1=0.2, k2=0)
    pixels = views_of(rng, truth, 12)
    pixels[0], pixels[1, :9] = rng.permutation(pixels[0]), pixels[1, 8::-1]
    pixels[2:5, 7] += rng.normal(0, 40, (3, 2))
    result = calibrate(pixels)
    assert result.verdict == "good"
    assert result.camera.fx == pytest.approx(truth.fx, rel=0.02)
