"""The numbers of a row, against bounds and trials that are worked out here with OpenCV and SciPy."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import posefit
from posefit import Camera, Pose
from posefit.experiments.summary import error_columns
from posefit.scene.synthetic import random_view

CAMERA = Camera("opencv4", (1280, 720), fx=800, fy=800, k1=-0.2, k2=0.05)
VIEW = random_view(np.random.default_rng(3), 14, CAMERA, distance=6)
ROTATION = Rotation.from_matrix(VIEW.pose.rotation_matrix)
MARKER = {"shape": "marker", "size": 0.16}


def run(scene=None, **keys):
    truth = {"camera": CAMERA, "points": VIEW.points, "pose": VIEW.pose, **(scene or {})}
    return posefit.run_experiment({"scene": truth, "trials": 2, **keys})


def slopes(function, size, step=1e-6):
    return np.column_stack([(function(dx) - function(-dx)) / (2 * step) for dx in step * np.eye(size)])


def reference_bounds(sigma, held=(), priors=(), repeats=1, point_sigma=0, focal_sigma=0):
    """Over turn (3), position (3), zoom (1) and the points, by finite differences of OpenCV's projection."""
    size = 7 + VIEW.points.size

    def pose(x):
        turned = Rotation.from_rotvec(x[:3]) * ROTATION
        return turned.as_rotvec(), -turned.apply(VIEW.pose.position + x[3:6])

    def pixels(x):
        matrix, distortion = CAMERA.to_opencv()
        matrix[:2, :2] *= 1 + x[6]
        return cv2.projectPoints(VIEW.points + x[7:].reshape(-1, 3), *pose(x), matrix, distortion)[0].ravel()

    def slope_of(name):
        return slopes(lambda x: np.array([getattr(Pose.from_opencv(*pose(x)), name)]), size)

    rows = [np.tile(slopes(pixels, size), (repeats, 1)) / sigma]
    rows += [slope_of(name) / spread for name, spread in priors]
    fixed = [slope_of(name) for name in held]
    for columns, spread in (slice(6, 7), focal_sigma), (slice(7, None), point_sigma):
        (rows if spread else fixed).append(np.eye(size)[columns] / (spread or 1))
    fixed = np.vstack(fixed)
    free = np.linalg.svd(fixed)[2][len(fixed) :].T
    jacobian = np.vstack(rows) @ free
    variances = np.diag(free @ np.linalg.inv(jacobian.T @ jacobian) @ free.T)
    return np.sqrt(variances[3:6].sum()), np.degrees(np.sqrt(variances[:3].sum()))


PRIORS = {"z": {"value": 99, "sigma": 0.004}, "roll": {"value": 0, "sigma": 0.05}}
CASES = {  # the scene's keys, the experiment's, the reference's
    "free": ({}, {}, {}),
    "four frozen": ({}, {"freeze": ["qx", "qy", "tx", "ty"]}, {"held": ["qx", "qy", "tx", "ty"]}),
    "place frozen": ({"freeze": ["z", "roll"]}, {}, {"held": ["z", "roll"]}),
    "repeats": ({}, {"repeats": 9}, {"repeats": 9}),
    "priors and repeats": (
        {"priors": PRIORS, "sigma": 1},
        {"repeats": 4},
        {"priors": [("z", 0.004), ("roll", 0.05)], "repeats": 4},
    ),
    "soft points and repeats": (
        {"point_sigma": 0.004, "sigma": 1},
        {"repeats": 4},
        {"point_sigma": 0.004, "repeats": 4},
    ),
    "fitted focal length": ({"free": ["f"]}, {}, {"focal_sigma": 1e6}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_bound_is_that_of_finite_differences_and_the_spread_meets_it(case):
    scene, keys, reference = CASES[case]
    is_quick = not (scene.keys() & {"priors", "point_sigma", "free"})
    (row,) = run(scene, noise={"sigma": 0.7}, trials=4000 if is_quick else 300, **keys)
    assert (row.position_bound, row.angle_bound) == pytest.approx(
        reference_bounds(0.7, **reference), rel=1e-5
    )
    for name in "position", "angle":
        assert row[f"{name}_spread"] == pytest.approx(row[f"{name}_bound"], rel=0.05 if is_quick else 0.12)
        assert row[f"{name}_bias"] < 0.15 * row[f"{name}_bound"]
    assert row.coverage == pytest.approx(0.95, abs=0.01 if is_quick else 0.03)
    assert row.good > 0.99 and row.flipped == row.good_but_wrong == 0


def test_an_error_of_the_lens_enters_the_bound_and_the_trials():
    (row,) = run(noise={"sigma": 0.7, "focal_sigma": 0.005}, trials=2000)
    assert (row.position_bound, row.angle_bound) == pytest.approx(
        reference_bounds(0.7, focal_sigma=0.005), rel=1e-5
    )
    assert row.position_rms == pytest.approx(row.position_bound, rel=0.05)
    assert row.position_rms > 1.5 * reference_bounds(0.7)[0] and row.coverage < 0.92  # the fit was not told


def test_the_errors_are_those_of_a_loop_over_opencv():
    rng, (matrix, distortion), shift = np.random.default_rng(0), CAMERA.to_opencv(), [3, -1]
    errors = []
    for _ in range(1500):
        _, rvec, tvec = cv2.solvePnP(VIEW.points, VIEW.noisy(rng, 1.0) + shift, matrix, distortion)
        turned = Rotation.from_rotvec(rvec.ravel())
        position = -turned.inv().apply(tvec.ravel())
        errors.append([position - VIEW.pose.position, (turned * ROTATION.inv()).as_rotvec(degrees=True)])
    (row,) = run(noise={"sigma": 1, "bias": shift}, trials=4000)
    rms = np.sqrt(np.mean(np.sum(np.square(errors), axis=2), axis=0))
    assert (row.position_rms, row.angle_rms) == pytest.approx(rms, rel=0.05)
    assert row.angle_bias == pytest.approx(np.linalg.norm(np.mean(errors, axis=0)[1]), rel=0.08)


def test_the_intervals_hold_the_true_figures_95_times_in_100():
    rng, scales, mean = np.random.default_rng(0), np.array([1, 0.3, 0.1]), np.array([0.5, 0, 0])
    spread = np.linalg.norm(scales)
    rows = [error_columns("e", rng.normal(mean, scales, (400, 3)), 1.0) for _ in range(1500)]
    for name, truth in {"spread": spread, "bias": 0.5, "rms": np.hypot(spread, 0.5)}.items():
        assert (
            0.93 < np.mean([row[f"e_{name}_low"] <= truth <= row[f"e_{name}_high"] for row in rows]) < 0.975
        )


def test_heavy_tails_have_the_stated_sigma_and_a_lower_bound():
    gaussian, heavy = run(sweep={"tails": [None, 5]}, solver={"outliers": "keep"}, trials=1500)
    assert heavy.position_rms == pytest.approx(gaussian.position_bound, rel=0.06)
    assert heavy.position_bound == pytest.approx(gaussian.position_bound * np.sqrt(0.6 * 8 / 6))


def test_outliers_are_a_share_of_the_points_and_a_solver_option_too():
    sweep = {"outliers": [0.25], "solver.outliers": ["auto", "keep"]}
    found, kept = run(sweep=sweep, trials=60)
    assert found.set_aside == pytest.approx(0.25, abs=0.02) and found.position_rms < 2 * found.position_bound
    assert kept.set_aside == kept.good == 0 and kept.position_rms > 20 * kept.position_bound
    assert list(run(sweep={"outliers": ["keep"]})["outliers"]) == ["keep"]


def test_flips_are_those_that_single_fits_show():
    camera, corners = (
        Camera(size=(1280, 720), f=800),
        0.08 * np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]),
    )
    truth, rng = Pose.from_opencv([np.radians(140), 0, 0], [0, 0, 4]), np.random.default_rng(0)
    pixels = camera.project(truth.apply(corners)) + rng.normal(0, 0.5, (1500, 4, 2))
    flips = np.mean([fit.pose.angle_to(truth) > 40 for fit in posefit.fit_poses(corners, pixels, camera)])
    near, far = posefit.run_experiment(
        {"generate": MARKER, "tilt": 40, "sweep": {"distance": [0.6, 4]}, "trials": 1500}
    )
    assert near.flipped == 0 and near.good > 0.99
    assert flips > 0.1 and far.flipped == pytest.approx(flips, abs=0.05) and far.good_but_wrong < 0.01


def test_distance_and_tilt_give_the_pose_that_would_be_typed():
    grid = [[x, y, 0] for x in (-1, 0, 1) for y in (-0.5, 0.5)]
    typed = {"points": grid, "pose": {"rvec": [np.radians(50), 0, 0], "tvec": [0, 0, 9]}}
    other = {"points": grid, "pose": {"rvec": [np.radians(10), 0, 0], "tvec": [0, 0, 4]}}
    assert run(other, distance=9, tilt=50)[0].position_bound == pytest.approx(run(typed)[0].position_bound)


def test_more_points_lower_the_bound_and_few_of_a_grid_are_no_line():
    grid = [[x / 4, y / 4, 0] for x in range(-4, 5) for y in range(-3, 4)]
    table = run({"points": grid}, tilt=30, sweep={"points": [4, 9, 63, 200]})
    assert list(table["seen"]) == [4, 9, 63, 200]
    assert np.isfinite(table["angle_bound"]).all() and (np.diff(table["angle_bound"]) < 0).all()


def test_points_outside_the_image_are_not_seen():
    near, far = run(sweep={"distance": [2, 6]})
    assert 3 < near.seen < far.seen == len(VIEW.points)


def test_no_noise_and_no_rank():
    (exact,) = run(noise={"sigma": 0})
    assert exact.position_bound == 0 and exact.position_rms < 1e-7 and exact.near_truth == 1
    (line,) = run(width=0, trials=10)
    assert line.angle_bound == np.inf and line.undetermined == 1


def test_each_trial_has_its_own_start():
    (row,) = run(start_error=30, solver={"restarts": 0, "max_iterations": 0}, trials=400)
    assert row.angle_rms == pytest.approx(30) and row.angle_bias < 5 and row.not_converged == 1
    table = run(sweep={"start_error": [1, 60]}, trials=50)
    assert table[0].iterations + 1 < table[1].iterations
    assert table[0].angle_rms == pytest.approx(table[1].angle_rms, rel=1e-4)  # the noise is the same


def test_map_coordinates_lose_nothing():
    origin = np.array([512_345.0, 6_695_578.0, 780.0])
    moved = {"points": VIEW.points + origin, "pose": VIEW.pose @ Pose(1, 0, 0, 0, *-origin)}
    (here,), (there,) = run(trials=200), run(moved, trials=200)
    for name in "position_rms", "position_bound", "angle_rms", "coverage":
        assert there[name] == pytest.approx(here[name], rel=1e-3)


def test_the_targets_error_is_that_of_opencvs_translation():
    """A marker's centre is its origin, so its place in the camera's frame is `tvec`."""
    corners = 0.05 * np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])
    pose, rng = Pose.from_opencv([2.5, 0, 0], [0.1, 0, 0.8]), np.random.default_rng(0)
    truth = {"points": corners, "pose": pose}
    (row,) = run(truth, noise={"sigma": 0.3}, trials=2000)
    pixels, start = rng.normal(CAMERA.project(pose.apply(corners)), 0.3, (2000, 4, 2)), pose.to_opencv
    errors = [
        cv2.solvePnP(corners, each, *CAMERA.to_opencv(), *start(), True)[2].ravel() - pose.translation
        for each in pixels
    ]
    expected = np.sqrt(3 * np.mean(np.square(errors)))
    assert (row.target_rms, row.target_bound) == pytest.approx((expected, expected), rel=0.06)
    assert row.position_rms > 2 * row.target_rms
