"""Verdicts and intervals against known truth, and against reported and published cases."""

import numpy as np
import pytest

from benchmarks import pose_trust
from posefit import Camera, fit_pose, load, solve
from posefit.scene.result import pose_of
from posefit.scene.synthetic import CAMERA, perturbed, random_view, view_of


def test_a_rough_start_converges_in_four_iterations():
    assert pose_trust.share_converged_in_four(500) >= 0.98


def test_hard_scenes_reach_the_best_minimum_and_are_not_called_good_when_wrong():
    shares = pose_trust.hard_scene_shares(200)
    assert shares["missed"] == 0
    assert shares["good yet 20° off"] <= 0.005
    assert shares["good"] > 0.15


def test_easy_scenes_are_good():
    assert pose_trust.share_of_easy_scenes_good(500) >= 0.99


@pytest.mark.parametrize(("count", "keywords"), [(6, {}), (20, {"sigma": 1.0})])
def test_intervals_cover_the_truth_at_no_cost_in_accuracy(count, keywords):
    shares, loss = pose_trust.coverage_and_loss(1500, count, **keywords)
    assert 0.93 <= min(shares.values()) <= max(shares.values()) <= 0.97
    assert loss <= 1.02


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_robust_loss_keeps_intervals_honest(loss):
    shares, _ = pose_trust.coverage_and_loss(300, 20, loss=loss)
    assert 0.92 <= np.mean(list(shares.values())) <= 0.98


@pytest.mark.parametrize(("distance", "tilt"), [(16, 0), (16, 5), (32, 5), (16, 25)])
def test_intervals_cover_a_marker_seen_nearly_face_on(distance, tilt):
    assert 0.93 < pose_trust.marker_coverage(2000, distance, tilt) < 0.99


def test_intervals_cover_a_position_from_uncertain_landmarks():
    assert pose_trust.landmark_coverage(50).mean() >= 0.9


@pytest.mark.parametrize("rank_loss", ["drop", "min-norm"])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_points_on_a_line_are_undetermined_in_any_unit(rng, unit, rank_loss):
    view = view_of(np.outer(np.arange(6), [0.2, 0.1, 0.1]), CAMERA, random_view(rng, 1).pose)
    fit = fit_pose(view.points * unit, view.noisy(rng, 0.5), CAMERA, rank_loss=rank_loss)
    assert (fit.verdict, fit.iterations[-1].rank) == ("undetermined", 5)
    assert "lie on a line: rotation about it" in fit.warnings[0].message
    assert set(fit.undetermined) >= {"x", "y", "z"}
    assert fit.std["x"] == np.inf


@pytest.mark.parametrize("unit", [1e-6, 1e3])
def test_units_and_normalised_coordinates_change_nothing(rng, unit):
    for wrong in range(3):
        view = random_view(rng, 15)
        pixels = view.noisy(rng, 0.7)
        pixels[:wrong] += 60
        plain = fit_pose(view.points, pixels, CAMERA)
        fit = fit_pose(
            view.points * unit, (pixels - [CAMERA.cx, CAMERA.cy]) / CAMERA.fx, Camera(f=1, cx=0, cy=0)
        )
        assert (fit.verdict, fit.inliers.tolist()) == ("good", plain.inliers.tolist())
        assert (fit.pose.tz / unit, fit.std["tz"] / unit) == pytest.approx((plain.pose.tz, plain.std["tz"]))


@pytest.mark.parametrize("spread", [0, 1e-4])
def test_three_clumps_of_points_are_as_ambiguous_as_three_points(rng, spread):
    for _ in range(30):
        view = random_view(rng, 3)
        view = view_of(rng.normal(np.tile(view.points, (6, 1)), spread), CAMERA, view.pose)
        fit = fit_pose(view.points, view.noisy(rng, 0.7), CAMERA)
        assert fit.verdict != "good" or fit.pose.angle_to(view.pose) < 10


def test_rows_given_twice_add_no_confidence(rng):
    for _ in range(30):
        view = random_view(rng, 5, distance=20, thickness=0, tilt=30)
        pixels = view.noisy(rng, 0.7)
        once = fit_pose(view.points, pixels, CAMERA)
        twice = fit_pose(np.tile(view.points, (2, 1)), np.tile(pixels, (2, 1)), CAMERA, outliers="keep")
        assert twice.std["tz"] == pytest.approx(once.std["tz"], rel=1e-3)
        assert twice.verdict != "good" or twice.pose.angle_to(view.pose) < 20


def test_residuals_beyond_the_stated_sigma_are_a_poor_fit(rng):
    view = random_view(rng, 20)
    pixels = view.noisy(rng, 4)
    assert "where sigma is 0.5" in fit_pose(view.points, pixels, CAMERA, sigma=0.5).warnings[0].message
    assert [warning.code for warning in fit_pose(view.points, pixels, CAMERA).warnings] == ["coarse"]
    assert fit_pose(view.points, view.noisy(rng, 30), CAMERA).verdict == "poor_fit"


@pytest.mark.parametrize("method", ["gauss-newton", "levenberg-marquardt", "gradient-descent"])
def test_each_method_reaches_the_minimum_unless_cut_short(rng, method):
    view = random_view(rng, 12)
    arguments = view.points, view.noisy(rng, 0.5), CAMERA
    start = perturbed(rng, view.pose, np.zeros(3), 30, 0.2)
    fit = fit_pose(*arguments, start, method=method, restarts=0)
    assert (fit.verdict, fit.rms_px) == ("good", pytest.approx(fit_pose(*arguments).rms_px))
    assert pose_of(fit.iterations[0]).angle_to(start) < 1e-9
    cut = fit_pose(*arguments, start, method=method, max_iterations=2)
    assert (cut.verdict, cut.iterations) == ("not_converged", fit.iterations[:3])


def test_a_start_in_the_mirror_minimum_is_left_only_if_restarts_allow(rng):
    view = random_view(rng, 12, distance=12, thickness=0, tilt=50)
    arguments = view.points, view.noisy(rng, 0.1), CAMERA
    mirror = fit_pose(*arguments, sigma=3).alternatives[0]
    assert fit_pose(*arguments, mirror, restarts=0).verdict == "ambiguous"
    for restarts in 1, "auto":
        fit = fit_pose(*arguments, mirror, restarts=restarts)
        assert (fit.verdict, fit.warnings[0].code, fit.pose.angle_to(view.pose) < 1) == (
            "good",
            "restarted",
            True,
        )
        assert fit.starts[0].iterations[-1].rms_px == pytest.approx(mirror.rms_px)


def test_coarse_real_matches_need_no_threshold(shared_data):
    scene = load(shared_data / "pnp-gcransac/scene.yaml")
    truth = np.loadtxt(shared_data / "pnp-gcransac/pose6dscene_gt.txt").reshape(3, 4)[:, :3]
    for seed in range(6):
        result = solve(scene, seed=seed)
        assert result.verdict == "good"
        assert np.trace(result.pose.rotation_matrix @ truth.T) > 1 + 2 * np.cos(np.radians(4))
