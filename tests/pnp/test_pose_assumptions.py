"""What a pose's fit assumes: each fault is named or covered, and sound fits are not blamed."""

import re
from functools import partial

import numpy as np
import pytest

import posefit
from benchmarks import pose_assumptions as generators
from benchmarks.pose_assumptions import FAULTS, SOUND, deviations, shares, wide_view
from benchmarks.scenes import EVERY_MODEL
from posefit import Pose, Tracker, fit_pose, fit_poses, load, solve
from posefit.detection.detection import Detection
from posefit.scene.boards import parse_board
from posefit.scene.synthetic import CAMERA, perturbed, random_view, view_of


def codes(fit):
    return [warning.code for warning in fit.warnings]


@pytest.mark.parametrize(
    ("name", "finding", "least"),
    [
        ("focal length 3% off, 50 points", "focal", 0.97),
        ("focal length 3% off, small target", "focal", 0.75),
        ("focal length 10% off, small target", "focal", 0.97),
        ("principal point 40 px off", "principal_point", 0.95),
        ("k1 0.1 off", "distortion", 0.97),
        ("half follow a motion of 3°", "ambiguous", 0.85),
        ("half follow a motion of 40°", "ambiguous", 0.97),
        ("half of a deep scene moves 2°", "ambiguous", 0.9),
        ("10°, and a third are wild", "ambiguous", 0.95),
        ("10°, with max_error", "ambiguous", 0.97),
        ("a quarter follow 10°", "good", 0.97),
        ("repeated structure", "ambiguous", 0.97),
        ("four points, three times each", "ambiguous", 0.7),
        ("one of 2 tags moved 5 cm", "good", 0.5),
        ("one of 3 tags moved 5 cm", "marker_moved", 0.8),
        ("one of 8 tags moved 2 cm", "marker_moved", 0.9),
        ("one of 4 tags moved 50 cm", "marker_moved", 0.95),
        ("two of 8 tags moved 5 cm", "marker_moved", 0.95),
    ],
)
def test_a_fault_is_seldom_good_yet_wrong(name, finding, least):
    found = shares(FAULTS[name], 100)
    assert found["wrong"] <= 0.03
    assert found[finding] >= least


@pytest.mark.parametrize("wavelength", [300, 700])
def test_deviations_cover_smooth_errors_with_no_warning(wavelength):
    found = shares(FAULTS[f"waves {wavelength} px long"], 100)
    assert found.pop("wrong") <= 0.1
    assert found == {"good": 1}


@pytest.mark.parametrize("name", SOUND)
def test_sound_poses_stay_good(name):
    assert shares(SOUND[name], 100)["good"] >= 0.99


@pytest.mark.parametrize(("model", "zoom"), [("opencv5", 1.004), ("fisheye", 1.01)])
@pytest.mark.parametrize(
    "keywords",
    [{}, {"sigma": np.linspace(0.3, 0.6, 300)}, {"loss": "huber"}],
    ids=["plain", "sigmas", "huber"],
)
def test_a_slight_shift_is_covered_by_its_own_size(rng, model, zoom, keywords):
    """The one step of the score test agrees with a whole fit of the freed term."""
    camera = EVERY_MODEL[model]
    view = random_view(rng, 300, camera, distance=2.5)
    wrong, pixels = camera.replace(fx=zoom * camera.fx, fy=zoom * camera.fy), view.noisy(rng, 0.1)
    fit, freed = (fit_pose(view.points, pixels, wrong, free=free, **keywords) for free in ((), ["f"]))
    assert fit.verdict == "good" and set(codes(fit)) <= {"outside_image"}
    assert fit.std["tz"] == pytest.approx(abs(freed.pose.tz - fit.pose.tz), rel=0.1)


def test_the_jackknife_agrees_with_refits_without_each_marker(rng):
    centres = wide_view(rng, 9)
    points = (centres.points[:, None] + rng.uniform(-0.1, 0.1, (9, 4, 3))).reshape(-1, 3)
    pixels = view_of(points, CAMERA, centres.pose).noisy(rng, 0.05) + rng.normal(0, 1, (9, 2)).repeat(
        4, axis=0
    )
    markers = np.arange(9).repeat(4)
    fit = fit_pose(points, pixels, CAMERA, markers=markers, outliers="keep")
    refits = [
        posefit.refine_pose(points[markers != k], pixels[markers != k], CAMERA, fit.pose) for k in range(9)
    ]
    shifts = np.array([pose.position for pose in refits]) - fit.pose.position
    student = 2.306 / 1.96
    expected = student * np.sqrt(8 / 9 * (shifts**2).sum(axis=0))
    np.testing.assert_allclose([fit.std[name] for name in "xyz"], expected, rtol=0.03)


def test_a_wrong_focal_length_is_named_with_the_value_that_fits(rng):
    fit = generators.wrong_lens(rng, focal=0.03, make_view=wide_view)[0]
    assert float(re.search(r"Try f = ([\d.]+) in place of", fit.warnings[0].message)[1]) == pytest.approx(
        800, abs=2
    )


def test_one_view_of_a_flat_target_only_widens_the_deviations():
    found = shares(FAULTS["focal length 5% off, flat target"], 100)
    assert found["good"] == 1 and found["wrong"] <= 0.03


@pytest.mark.parametrize(
    ("name", "most"), [("the same, small target", 0.05), ("the same, with a prior on f", 0.0)]
)
def test_a_focal_error_too_slight_to_deny_is_covered(name, most):
    assert shares(SOUND[name], 200)["wrong"] <= most


@pytest.mark.parametrize(("count", "most_widened"), [(12, 0.1), (50, 0.16), (2000, 0.65)])
def test_an_exact_lens_is_doubted_only_as_far_as_coverage_allows(count, most_widened):
    covered, widened = generators.with_an_exact_lens({"count": count}, 400)
    assert 0.93 < covered.mean() < 0.98 and 0 < widened < most_widened


def test_heights_in_another_unit_are_named(rng):
    view = random_view(rng, 100, thickness=0.3, tilt=50)
    assert codes(fit_pose(view.points * [1, 1, 1.4], view.noisy(rng, 0.5), CAMERA))[0] == "points_stretched"


@pytest.mark.parametrize("degrees", [3, 30])
def test_both_poses_of_two_motions_are_given_and_a_prior_chooses(rng, degrees):
    view = random_view(rng, 100)
    other = view_of(
        view.points, CAMERA, Pose.from_opencv([0, 0, np.radians(degrees)], [0.1, 0, 0]) @ view.pose
    )
    pixels = rng.normal(np.where(np.arange(100)[:, None] < 55, view.pixels, other.pixels), 0.3)
    fit = fit_pose(view.points, pixels, CAMERA)
    (second,) = fit.alternatives
    assert fit.verdict == "ambiguous" and "observations agree with this pose" in fit.warnings[0].message
    assert max(fit.pose.angle_to(view.pose), second.angle_to(other.pose)) < 0.3 and second.rms_px < 0.6
    priors = {name: (getattr(other.pose, name), 0.2) for name in ("heading", "pitch", "roll")}
    chosen = fit_pose(view.points, pixels, CAMERA, priors=priors)
    assert (chosen.verdict, chosen.pose.angle_to(other.pose) < 0.3) == ("good", True)


@pytest.mark.parametrize("copy", [partial(np.tile, reps=(30, 1)), partial(np.repeat, repeats=3, axis=0)])
def test_near_copies_count_as_one_and_are_all_inliers(rng, copy):
    view = random_view(rng, 9)
    pixels = view.noisy(rng, 0.5)
    pixels[0] += 80
    once, copies = fit_pose(view.points, pixels, CAMERA), rng.normal(copy(pixels), 0.02)
    fit = fit_pose(copy(view.points), copies, CAMERA)
    assert fit.std == pytest.approx(once.std, rel=0.05)
    assert fit.inliers.tolist() == copy(once.inliers[:, None]).ravel().tolist()
    assert fit.rms_px == pytest.approx(np.sqrt(2 * np.mean(fit.residuals[fit.inliers] ** 2)))
    many = fit_poses(copy(view.points), [copies], CAMERA)
    assert (many.inlier_counts[0], many.std["z"][0]) == (fit.inlier_count, fit.std["z"])


def test_copies_of_wrong_matches_make_no_consensus(rng):
    for _ in range(5):
        points, pixels = random_view(rng, 30).points, rng.uniform(0, 700, (30, 2))
        assert fit_pose(np.tile(points, (3, 1)), np.tile(pixels, (3, 1)), CAMERA).verdict != "good"


def test_a_moved_tag_is_named_and_rejected_whole(rng):
    messages = []
    for _ in range(10):
        fit, truth = generators.moved_tag(rng, 6, 0.05)
        assert (fit.verdict, fit.inliers.tolist()) == ("good", [False] * 4 + [True] * 20)
        messages += [warning.message[:21] for warning in fit.warnings]
        assert deviations(fit, truth) < 5 and np.isfinite(fit.residuals).all()
    # One that has moved along the line of sight hardly looks it.
    assert set(messages) == {"Marker 0 is not where"} and len(messages) >= 9


def test_one_bad_corner_does_not_blame_its_marker(rng):
    view = wide_view(rng, 16)
    pixels = view.noisy(rng, 0.3)
    pixels[5] += 15
    fit = fit_pose(view.points, pixels, CAMERA, markers=np.arange(16) // 4)
    assert (fit.verdict, codes(fit), np.flatnonzero(~fit.inliers).tolist()) == ("good", [], [5])


@pytest.mark.parametrize(("noise", "keywords"), [(0.05, {}), (0.3, {"sigma": 0.3})])
def test_a_wrong_frozen_value_of_a_lone_marker_is_named(rng, noise, keywords):
    square = parse_board("apriltag:1:165mm:36h11").points
    for _ in range(10):
        truth = perturbed(rng, Pose.from_place(y=-1, z=0.7, pitch=-30), np.zeros(3), 10, 0.1)
        pixels = view_of(square, CAMERA, truth).noisy(rng, noise)
        start = {"z": truth.z, "pitch": truth.pitch + 4, "roll": truth.roll}
        assert codes(fit_pose(square, pixels, CAMERA, start, list(start), **keywords))[0] == "frozen_wrong"


def test_a_clean_marker_in_the_top_left_is_not_blamed(rng):
    square = parse_board("aruco:1:50mm:4x4_50").points
    for _ in range(500):
        truth = Pose.from_opencv(rng.normal([np.pi, 0, 0], 0.5), [-0.2, -0.11, 0.5])
        assert fit_pose(square, view_of(square, CAMERA, truth).noisy(rng, 0.3), CAMERA).verdict != "poor_fit"


def test_the_reported_marker_and_tag(shared_data):
    marker = solve(load(shared_data / "reported/marker-top-left.yaml"))
    assert (marker.verdict, marker.warnings, round(marker.rms_px, 2)) == ("good", [], 0.27)

    scene = load(shared_data / "reported/field-tag.yaml")
    pixels, known = scene.frames[0].pixels, {"z": 0.756, "pitch": 20, "roll": 0}
    frozen = fit_pose(scene.points, pixels, scene.camera, known, list(known))
    assert (frozen.verdict, codes(frozen)) == ("poor_fit", ["frozen_wrong"])
    board = parse_board("apriltag:1:165.1mm:36h11")
    tracked = Tracker(scene.camera, board).update(Detection.of(board, np.arange(4), pixels))
    assert (tracked.verdict, round(tracked.rms_px, 2)) == ("good", 0.08)


def test_real_photos_stay_good_under_their_own_calibration(shared_data):
    board = parse_board("chessboard:9x6")
    seen = [posefit.detect(path, board) for path in sorted(shared_data.glob("photos-udacity/*.jpg"))]
    views = [(each.points, each.pixels) for each in seen if each]
    camera = posefit.calibrate(*zip(*views, strict=True), (1280, 720)).camera
    fits = [fit_pose(*view, camera) for view in views]
    assert len(fits) >= 17 and {(fit.verdict, *codes(fit)) for fit in fits} == {("good",)}
    assert max(fit.std["tz"] / fit.pose.tz for fit in fits) < 0.05


def test_a_max_error_below_the_noise_makes_no_second_consensus(rng):
    for _ in range(20):
        view = random_view(rng, 100)
        assert fit_pose(view.points, view.noisy(rng, 3), CAMERA, max_error=2).verdict != "ambiguous"


@pytest.mark.parametrize("name", ["pnp-gcransac", "pnp-sqpnp"])
@pytest.mark.parametrize("options", [{"max_error": 2}, {"max_error": 12}, {"loss": "huber"}], ids=str)
def test_real_matches_stay_good(shared_data, name, options):
    assert solve(load(shared_data / name / "scene.yaml"), **options).verdict == "good"


def test_errors_that_a_markers_corners_share_do_not_make_it_moved(rng):
    for _ in range(30):
        view = generators.board_view(rng, 12)
        points = (view.points[:, None] + parse_board("aruco:1:300mm:4x4_50").points).reshape(-1, 3)
        pixels = view_of(points, CAMERA, view.pose).noisy(rng, 0.15)
        pixels[:4] += 0.5
        fit = fit_pose(points, pixels, CAMERA, markers=np.arange(48) // 4)
        assert fit.verdict == "good" and "marker_moved" not in codes(fit)


def test_real_tags_are_seldom_called_moved_under_their_own_map(shared_data):
    folder, square = shared_data / "markers-aviary", parse_board("apriltag:1:120mm:36h11").points
    names = "reference_map.csv", "sightings.csv"
    tags, seen = (np.loadtxt(folder / name, delimiter=",", skiprows=1) for name in names)
    corners = {tag[0]: Pose.from_opencv(tag[4:], tag[1:4]).apply(square) for tag in tags}
    camera, fits = posefit.Camera.load(folder / "cameras.yaml"), []
    for frame in np.unique(seen[:, 0]):
        rows = seen[seen[:, 0] == frame]
        points = np.vstack([corners[tag] for tag in rows[:, 1]])
        fits.append(fit_pose(points, rows[:, 2:].reshape(-1, 2), camera, markers=rows[:, 1].repeat(4)))
    assert {fit.verdict for fit in fits} == {"good"}
    assert np.mean(["marker_moved" in codes(fit) for fit in fits]) < 0.02


def test_pixels_that_are_not_square_are_named_where_the_focal_length_is_unknown():
    rng = np.random.default_rng(0)
    view = random_view(rng, 30)
    fit = fit_pose(view.points, view.noisy(rng, 0.1) * [1, 1.1], posefit.Camera(size=CAMERA.size))
    assert (fit.verdict, codes(fit)[0]) == ("poor_fit", "intrinsics")
    fx, fy = (
        float(re.search(rf"{name} = (\S+) in place of \d", fit.warnings[0].message)[1])
        for name in ("fx", "fy")
    )
    assert fy / fx == pytest.approx(1.1, abs=0.005)
