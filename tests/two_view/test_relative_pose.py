import math

import numpy as np
import pytest

import posefit
from benchmarks.two_view_scenes import CAMERA, angles_off, generated, outcomes, pairs_of_model, two_views
from posefit.two_view.verification import verify_pairs


def fitted(a, b, camera=CAMERA, **options):
    return posefit.fit_relative_pose(a, b, camera, camera, **options)


def fits(rng, scenes, camera=CAMERA, **case):
    for _ in range(scenes):
        a, b, truth = two_views(rng, **{"count": 300} | case)
        yield fitted(a, b, camera), truth


@pytest.mark.parametrize("motion", [None, (1, 0, 0), (0, 0, 1), (0, 0, -1)], ids=str)
def test_exact_matches_give_the_exact_pose(rng, motion):
    for fit, truth in fits(rng, 3, noise=0.0, motion=motion):
        assert fit.verdict == "good" and fit.inliers.all()
        np.testing.assert_allclose(fit.pose.seven, truth.seven, atol=1e-7)


def test_wrong_matches_are_rejected_with_no_threshold(rng):
    for noise in 0.1, 2.0:
        a, b, truth = two_views(rng, 600, noise=noise, wrong=0.6)
        fit = fitted(a, b)
        assert fit.verdict == "good" and max(angles_off(fit.pose, truth)) < noise
        assert fit.inliers[360:].mean() > 0.97 and fit.inliers[:360].mean() < 0.04
        assert fit.sigma_px == pytest.approx(noise, rel=0.15)
        assert [warning.code for warning in fit.warnings] == ["outliers"]


def test_two_different_lenses(rng):
    cameras = posefit.Camera("fisheye", (800, 800), f=380), posefit.Camera(size=(1600, 1200), f=900, k1=-0.05)
    a, b, truth = two_views(rng, cameras=cameras, wrong=0.2)
    fit = posefit.fit_relative_pose(a, b, *cameras)
    assert fit.verdict == "good" and max(angles_off(fit.pose, truth)) < 0.5


def test_it_is_as_accurate_as_poselib(rng):
    pytest.importorskip("poselib")
    from benchmarks.two_view import poselib_pose

    errors = []
    for _ in range(40):
        a, b, truth = two_views(rng, wrong=0.3)
        errors.append([angles_off(pose, truth) for pose in (fitted(a, b).pose, poselib_pose(a, b))])
    ours, theirs = np.mean(errors, axis=0)
    assert (ours < theirs).all()


@pytest.mark.parametrize("case", [{"count": 12}, {"wrong": 0.4}, {"baseline": 0.1, "wrong": 0.3}], ids=str)
def test_intervals_cover_the_truth(rng, case):
    scores = [
        np.subtract(fit.pose.seven, truth.seven)[1:] / list(fit.std.values())[1:]
        for fit, truth in fits(rng, 80, **case)
        if fit.verdict == "good"
    ]
    assert len(scores) > 75 and 0.9 < np.mean(np.abs(scores) < 1.96) < 0.99


@pytest.mark.parametrize("case", [{}, {"noise": 0.0}, {"wrong": 0.5}, {"count": 15}], ids=str)
def test_a_pure_rotation_is_undetermined_in_translation(rng, case):
    for fit, truth in fits(rng, 15, baseline=0.0, **case):
        assert fit.verdict == "undetermined" and fit.undetermined == ["tx", "ty", "tz"]
        assert angles_off(fit.pose, truth)[0] < 0.1
        assert fit.std["tx"] == math.inf and fit.std["qx"] < 1e-3


@pytest.mark.parametrize("lens", [{"f": 880}, {"f": 800, "k1": 0.05}, {"focal_35mm": 28.5}], ids=str)
def test_a_wrong_lens_does_not_turn_a_rotation_into_a_translation(rng, lens):
    camera = posefit.Camera(size=CAMERA.size, **lens)
    assert {fit.verdict for fit, _ in fits(rng, 20, camera, baseline=0.0)} == {"undetermined"}


def test_a_photo_against_itself_has_no_translation(rng):
    a, _, _ = two_views(rng)
    fit = fitted(a, a)
    assert fit.verdict == "undetermined" and fit.pose.qw == pytest.approx(1.0) and fit.inliers.all()


@pytest.mark.parametrize("wrong", [0.0, 0.5])
def test_a_plane_with_two_solutions_is_ambiguous(rng, wrong):
    found = list(fits(rng, 15, flat=1.0, motion=(0.3, 0.1, -1), wrong=wrong))
    verdicts = [fit.verdict for fit, _ in found]
    assert "good" not in verdicts and verdicts.count("ambiguous") > 10  # twins that merge are undetermined
    for fit, truth in found:
        assert min(max(angles_off(pose, truth)) for pose in (fit.pose, *fit.alternatives)) < 5


def test_twins_that_nearly_merge_are_not_taken_for_one_sharp_solution(rng):
    for fit, truth in fits(rng, 60, flat=1.0, motion=(0.3, 0.1, -1)):
        assert fit.verdict != "good" or max(angles_off(fit.pose, truth)) < 2


@pytest.mark.parametrize(
    "case", [{"flat": 1.0, "motion": (1, 0, 0)}, {"flat": 0.9, "motion": (0.3, 0.1, -1)}], ids=str
)
def test_a_plane_is_good_where_its_twin_is_behind_the_camera_or_misses_other_points(rng, case):
    for fit, truth in fits(rng, 15, **case):
        assert fit.verdict == "good" and max(angles_off(fit.pose, truth)) < 2


def test_a_few_near_points_fix_the_translation_before_a_distant_background(rng):
    for _ in range(10):
        a, b, truth = two_views(rng, 300)
        rotation = posefit.Pose(*truth.seven[:4])
        b[30:] = CAMERA.project(rotation.apply(CAMERA.unproject(a[30:]))) + rng.normal(0, 0.7, (270, 2))
        fit = fitted(a, b)
        assert fit.verdict == "good" and max(angles_off(fit.pose, truth)) < 1.5


@pytest.mark.parametrize("count", [5, 6, 8, 15, 50, 400])
def test_random_matches_are_never_good(rng, count):
    for _ in range(10 if count < 50 else 2):
        assert fitted(*rng.uniform(0, 768, (2, count, 2))).verdict in ("poor_fit", "undetermined")


def test_repeated_or_bunched_random_matches_are_no_evidence(rng):
    a, b = rng.uniform(0, 768, (2, 12, 2))
    repeated = np.repeat(a, 10, axis=0), np.repeat(b, 10, axis=0)
    bunched = [each + rng.normal(0, 0.5, each.shape) for each in repeated]
    to_one_pixel = rng.uniform(0, 768, (100, 2)), np.vstack([b, np.tile(b[0], (88, 1))])
    on_a_line = [np.outer(rng.uniform(0, 700, 60), (1, 0.5)) for _ in range(2)]
    for pixels in repeated, bunched, to_one_pixel, on_a_line, (np.ones((9, 2)), np.ones((9, 2))):
        assert fitted(*pixels).verdict != "good"


@pytest.mark.parametrize("axis", [0, 1])
def test_matches_on_a_line_through_the_principal_point_are_good_only_if_right(rng, axis):
    points = rng.uniform((-2, -2, 5), (2, 2, 10), (100, 3))
    points[:, axis] = 0
    a, b = CAMERA.project(points), CAMERA.project(points - (0.5, 0.3, 0.1))
    fit, truth = fitted(a, b), posefit.Pose(1, 0, 0, 0, *np.divide((-0.5, -0.3, -0.1), math.sqrt(0.35)))
    assert fit.verdict != "good" or max(angles_off(fit.pose, truth)) < 1


def test_a_wrong_lens_that_shifts_the_pose_is_a_poor_fit(rng):
    for fit, truth in fits(rng, 20, posefit.Camera(size=CAMERA.size, f=800, k1=0.3)):
        scores = np.subtract(fit.pose.seven, truth.seven)[1:] / list(fit.std.values())[1:]
        assert fit.verdict == "poor_fit" or (max(angles_off(fit.pose, truth)) < 1.5 and abs(scores).max() < 3)


@pytest.mark.parametrize(
    ("case", "most_wrong"),
    [
        ({"focal": 0.1}, 3),
        ({"focal": 0.01}, 3),
        ({"waves": 400}, 3),
        ({"terms": {"cx": 560, "cy": 383.5}}, 8),
    ],
    ids=str,
)
def test_a_wrong_lens_or_smooth_errors_are_named_or_covered(case, most_wrong):
    verdicts, wrong, _ = outcomes(generated(100, **case))
    assert wrong <= most_wrong and (verdicts["poor_fit"] > 50) == (
        case.get("focal") == 0.1 or "terms" in case
    )


def test_many_fine_matches_under_an_exact_lens_stay_good_and_covered():
    verdicts, _, coverage = outcomes(generated(100, count=1500, noise=0.1))
    assert verdicts == {"good": 100} and 0.93 < coverage < 0.98


@pytest.mark.parametrize("wrong_one", [0, 1])
def test_one_wrong_camera_of_two_is_named_or_covered(rng, wrong_one):
    cameras = [CAMERA, posefit.Camera(size=(1600, 1200), f=1100)]
    stated = [each.replace(f=each.fx * (1.05 if k == wrong_one else 1)) for k, each in enumerate(cameras)]
    scenes = (two_views(rng, 300, cameras=cameras) for _ in range(40))
    assert outcomes((posefit.fit_relative_pose(a, b, *stated), truth) for a, b, truth in scenes)[1] <= 2


def test_real_pairs_stay_good_and_cover_the_bundles_poses(shared_data):
    pairs = pairs_of_model(shared_data / "colmap-lund-door-txt")
    verdicts, wrong, coverage = outcomes((fitted(a, b, camera), pose) for a, b, pose, camera in pairs)
    assert verdicts == {"good": 66} and wrong <= 3 and coverage > 0.93


def test_a_nominal_focal_length_is_fitted(rng):
    nominal = posefit.Camera(size=CAMERA.size, focal_35mm=28.5)  # 5% too long
    for fit, truth in fits(rng, 10, nominal):
        assert fit.verdict == "good"
        assert (
            abs(np.subtract(fit.pose.seven, truth.seven))[1:] < 4 * np.array([*fit.std.values()])[1:]
        ).all()


def test_options(rng):
    a, b, truth = two_views(rng, wrong=0.2)
    assert fitted(a, b, max_error=0.5).inlier_count == pytest.approx(0.68 * 400, rel=0.1)
    assert fitted(a, b, outliers="keep").verdict != "good"
    assert fitted(a, b, sigma=0.1).verdict == "poor_fit"
    assert fitted(a, b, max_iterations=0).verdict == "not_converged"
    assert math.isnan(fitted(a, b, uncertainty=False).std["tx"])
    assert fitted(a, b).pose.seven == fitted(a, b).pose.seven
    for options in {"loss": "cauchy"}, {"method": "levenberg-marquardt"}, {"seed": 7}, {"sigma": 0.5}:
        fit = fitted(a, b, **options)
        assert fit.verdict == "good" and max(angles_off(fit.pose, truth)) < 0.5


def test_bad_input_is_named(rng):
    a, b, _ = two_views(rng, 20)
    for place, arguments in [
        ("pixels_b", (a, b[1:], CAMERA, CAMERA)),
        ("pixels_a", (a[:4], b[:4], CAMERA, CAMERA)),
        ("pixels_b", (a, b * [1, math.nan], CAMERA, CAMERA)),
        ("camera_a", (a, b, np.eye(3), CAMERA)),
        ("camera_b", (a, b, CAMERA, posefit.Camera(size=CAMERA.size))),
    ]:
        with pytest.raises(posefit.InputError, match=place):
            posefit.fit_relative_pose(*arguments)
    assert fitted(a.astype(np.float32)[:, None], b.tolist()).verdict == "good"


def test_pairs_are_verified_with_an_unknown_focal_length(rng):
    a, b, _ = two_views(rng, 300, wrong=0.3)
    pixels, same = [a, b, rng.uniform(0, 768, (300, 2))], np.arange(300).repeat(2).reshape(-1, 2)
    cameras, pairs = [posefit.Camera(size=CAMERA.size)] * 3, np.array([[0, 1], [0, 2], [1, 2]])
    real, unrelated, few = verify_pairs(pixels, cameras, pairs, [same, same, same[:3]])
    assert unrelated is None and few is None
    assert np.count_nonzero(real.matches[:, 0] >= 90) > 205 and np.count_nonzero(real.matches[:, 0] < 90) < 5
    assert real.focal_scale * math.hypot(*CAMERA.size) == pytest.approx(800, rel=0.1)
