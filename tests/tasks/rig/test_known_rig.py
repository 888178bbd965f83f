import cv2
import numpy as np
import pytest
from scipy.optimize import least_squares

import posefit
from benchmarks.rig_scenes import BOARD, LENS, WIDE, pair
from posefit import InputError, Pose, Rig

TRUTH = Pose.from_opencv([0.4, -1.0, 2.0], [1, -2, 0.5])
AROUND = Rig(
    ("front", "side", "back"),
    (LENS, WIDE, LENS),
    (Pose(), Pose.from_opencv([0, 1.5, 0], [0.1, 0, -0.3]), Pose.from_opencv([0, 3, 0], [0, 0.1, -0.6])),
)
ROOM = Rig(
    tuple("abcd"),
    (LENS, LENS, WIDE, LENS),
    tuple(
        Pose(tz=3) @ Pose.from_opencv([0, symmetry, 0], [0, 0, 0]) @ Pose(tz=-3)
        for symmetry in (0, 0.6, 1.5, -1)
    ),
)


def landmarks(rng, each, sigma=0.3):
    """Points of which each camera sees only its own."""
    points, pixels = [], np.full((3, 3 * each, 2), np.nan)
    for index, (camera, cam_from_rig) in enumerate(zip(AROUND.cameras, AROUND.poses, strict=True)):
        in_cam = rng.uniform([-1.5, -1, 3], [1.5, 1, 6], (each, 3))
        points.append((cam_from_rig @ TRUTH).inverse().apply(in_cam))
        pixels[index, index * each : (index + 1) * each] = rng.normal(camera.project(in_cam), sigma)
    return np.concatenate(points), pixels


@pytest.mark.parametrize("each", [2, 8])
def test_a_rigs_pose_is_within_its_uncertainty_though_no_camera_has_enough(each):
    errors = []
    for seed in range(20):
        result = posefit.fit_rig_pose(*landmarks(np.random.default_rng(seed), each), AROUND, sigma=0.3)
        assert result.verdict == "good"
        errors.append((result.pose.position - TRUTH.position) / [result.poses[0].std[axis] for axis in "xyz"])
    assert 0.7 < np.sqrt(np.mean(np.square(errors))) < 1.3


def test_wrong_matches_are_set_aside_and_frozen_values_held():
    points, pixels = landmarks(np.random.default_rng(0), 8)
    pixels[1, 9] += 40
    result = posefit.fit_rig_pose(points, pixels, AROUND, start={"z": TRUTH.z}, freeze=["z"])
    assert [(each.camera, each.point) for each in result.outliers] == [("side", "9")]
    assert (result.verdict, result.poses[0].position[2], result.poses[0].std.z) == ("good", TRUTH.z, 0)
    assert result.pose.angle_to(TRUTH) < 0.05


def test_too_little_or_contradictory_evidence_is_not_good():
    rng = np.random.default_rng(0)
    assert posefit.fit_rig_pose(*landmarks(rng, 1), AROUND).verdict != "good"
    points, pixels = landmarks(rng, 8)
    assert posefit.fit_rig_pose(points, pixels[[2, 1, 0]], AROUND).verdict == "poor_fit"


def test_a_board_read_backwards_by_one_camera_is_turned():
    views = pair(np.random.default_rng(0), 3)
    result = posefit.fit_rig_pose(BOARD, [views.pixels[0, 0], views.pixels[1, 0, ::-1]], views.rig)
    assert (result.verdict, result.warnings[0].code) == ("good", "turned_views")
    assert result.pose.angle_to(views.poses[0]) < 0.2


@pytest.fixture
def room():
    rng = np.random.default_rng(0)
    points = rng.uniform([-0.6, -0.6, 2.4], [0.6, 0.6, 3.6], (600, 3))
    exact = [
        camera.project(pose.apply(points)) for camera, pose in zip(ROOM.cameras, ROOM.poses, strict=True)
    ]
    return points, rng.normal(exact, 0.4)


def test_triangulated_points_are_within_their_covariance(room):
    points, pixels = room
    pixels[0, :30] += 25
    pixels[1:, 599] = pixels[2:, 300:] = np.nan
    found = posefit.triangulate(pixels, ROOM)
    assert found.verdicts == ["good"] * 599 + ["undetermined"] and np.isnan(found.points[599]).all()
    assert not found.inliers[0, :30].any() and found.inliers[:, 30:300].all()
    gaps = (found.points - points)[:599, :, None]
    assert np.mean(gaps.mT @ np.linalg.solve(found.covariances[:599], gaps)) == pytest.approx(3, rel=0.15)


def test_each_observation_may_have_its_own_sigma(room, rng):
    points = room[0]
    exact = np.array(
        [lens.project(pose.apply(points)) for lens, pose in zip(ROOM.cameras, ROOM.poses, strict=True)]
    )
    sigma = rng.choice([0.2, 3.0], exact.shape[:2])
    sigma[0, :50] = np.nan
    pixels = exact + sigma[..., None] * rng.normal(size=exact.shape)
    found = posefit.triangulate(pixels, ROOM, sigma=sigma)
    assert set(found.verdicts) == {"good"} and found.inliers[:, 50:].all()
    gaps = (found.points - points)[..., None]
    assert np.mean(gaps.mT @ np.linalg.solve(found.covariances, gaps)) == pytest.approx(3, rel=0.15)
    at_last = [
        lens.project(pose.apply(found.points[-1:]))
        for lens, pose in zip(ROOM.cameras, ROOM.poses, strict=True)
    ]
    assert found.rms_px[-1] == pytest.approx(np.linalg.norm(pixels[:, -1:] - at_last) / 2)
    by_camera = posefit.triangulate(room[1], ROOM, sigma=dict.fromkeys("abcd", 0.4))
    assert by_camera.std == pytest.approx(posefit.triangulate(room[1], ROOM, sigma=0.4).std)
    with pytest.raises(InputError, match=r"sigma\[a\]\[0\]"):
        posefit.triangulate(exact, ROOM, sigma=sigma)


def test_triangulation_agrees_with_opencv_in_a_far_world(room):
    camera, far = posefit.Camera(size=(640, 480), f=500), Pose(tx=-5e6)
    pixels = [camera.project(pose.apply(room[0])) for pose in ROOM.poses[:2]]
    matrices = [
        camera.to_opencv()[0] @ np.c_[pose.rotation_matrix, pose.translation] for pose in ROOM.poses[:2]
    ]
    theirs = cv2.triangulatePoints(*matrices, pixels[0].T, pixels[1].T)
    ours = posefit.triangulate(pixels, [camera] * 2, [pose @ far for pose in ROOM.poses[:2]])
    assert ours.points - [5e6, 0, 0] == pytest.approx((theirs[:3] / theirs[3]).T, abs=1e-7)


def test_mismatched_or_distant_points_are_not_good():
    rig = Rig(("l", "r"), (LENS, LENS), (Pose(), Pose(tx=-0.1)))
    left, right = (LENS.project(pose.apply([[0, 0, 2], [0, 0, 2], [0, 0, 300]])) for pose in rig.poses)
    right[1, 1] += 30
    assert posefit.triangulate({"l": left, "r": right}, rig, sigma=0.3).verdicts == [
        "good",
        "poor_fit",
        "undetermined",
    ]
    with pytest.raises(InputError, match="one n for every camera"):
        posefit.triangulate([left, right[:2]], rig)


@pytest.mark.parametrize("sigma", [None, 0.5])
@pytest.mark.parametrize("step", [(-0.1, 0, 0), (0, 0, -0.1)], ids=["sideways", "forward"])
@pytest.mark.parametrize("cameras", [2, 4])
def test_a_distant_point_whose_rays_diverge_by_noise_is_undetermined(rng, cameras, step, sigma):
    poses = [Pose(1, 0, 0, 0, *np.multiply(k, step)) for k in range(cameras)]
    points = rng.uniform([-0.4, -0.3, 1], [0.4, 0.3, 1], (1000, 3)) * 10 ** rng.uniform(2.5, 6, (1000, 1))
    pixels = rng.normal([LENS.project(pose.apply(points)) for pose in poses], 0.5)
    found = posefit.triangulate(pixels, [LENS] * cameras, poses, sigma=sigma)
    assert set(found.verdicts) == {"undetermined"} and found.inliers.all()
    assert np.isnan(found.points[:, 0]).mean() > 0.3 and found.rms_px.max() < 2
    assert found.sigma_px == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("sigma", [None, 0.5])
def test_rays_that_diverge_beyond_their_noise_are_a_poor_fit(rng, sigma):
    poses, points = [Pose(), Pose(tx=-0.1)], rng.uniform([-0.5, -0.5, 2], [0.5, 0.5, 3], (100, 3))
    pixels = rng.normal([LENS.project(pose.apply(points)) for pose in poses], 0.5)
    pixels[:, :60] = pixels[::-1, :60].copy()
    found = posefit.triangulate(pixels, [LENS] * 2, poses, sigma=sigma)
    assert found.verdicts == ["poor_fit"] * 60 + ["good"] * 40


@pytest.mark.parametrize("cameras", [2, 4])
@pytest.mark.parametrize("count", [1, 10, 600])
def test_clicks_with_four_pixels_of_noise_are_good(room, cameras, count):
    lenses, poses = ROOM.cameras[:cameras], ROOM.poses[:cameras]
    exact = [lens.project(pose.apply(room[0][:count])) for lens, pose in zip(lenses, poses, strict=True)]
    found = posefit.triangulate(np.random.default_rng(0).normal(exact, 4), lenses, poses)
    assert set(found.verdicts) == {"good"} and found.inliers.all()


def test_points_that_are_all_mismatched_do_not_pass_for_coarse_clicks(room):
    pixels = room[1][:2] + np.array([[[0, 0]], [[0, 30]]])
    assert set(posefit.triangulate(pixels, ROOM.cameras[:2], ROOM.poses[:2]).verdicts) == {"poor_fit"}


def test_each_point_and_its_covariance_are_those_of_least_squares(room):
    pixels = room[1][:, :5]
    found = posefit.triangulate(pixels, ROOM, sigma=0.4)
    views = list(zip(ROOM.cameras, ROOM.poses, strict=True))
    for index, point in enumerate(found.points):

        def residuals(x, index=index):
            return np.ravel([lens.project(pose.apply(x))[0] for lens, pose in views] - pixels[:, index]) / 0.4

        best = least_squares(residuals, room[0][index])
        assert np.abs((point - best.x) / found.std[index]).max() < 1e-3
        np.testing.assert_allclose(np.linalg.inv(found.covariances[index]), best.jac.T @ best.jac, rtol=1e-2)
        assert found.rms_px[index] == pytest.approx(0.4 * np.sqrt(2 * best.cost / 4), rel=1e-4)


@pytest.mark.parametrize("cameras", [10, 60])
def test_wild_pixels_are_rejected_from_a_long_track(cameras):
    rng = np.random.default_rng(0)
    poses = [Pose(tx=x, tz=4) for x in np.linspace(-0.5, 0.5, cameras)]
    points = rng.uniform(-0.5, 0.5, (20, 3))
    pixels = rng.normal([LENS.project(pose.apply(points)) for pose in poses], 0.5)
    is_wild = rng.random(pixels.shape[:2]) < 0.15
    pixels[is_wild] += rng.choice([-1, 1], (is_wild.sum(), 2)) * rng.uniform(30, 150, (is_wild.sum(), 2))
    found = posefit.triangulate(pixels, [LENS] * cameras, poses)
    assert not found.inliers[is_wild].any() and found.inliers[~is_wild].mean() > 0.98
    assert np.abs((found.points - points) / found.std).max() < 4


def test_no_points_give_an_empty_answer():
    found = posefit.triangulate(np.zeros((4, 0, 2)), ROOM)
    assert (found.points.shape, found.covariances.shape, found.verdicts) == ((0, 3), (0, 3, 3), [])
