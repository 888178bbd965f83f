import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from posefit import Camera, InputError, Pose, calibrate_hand_eye
from posefit.formats.robot_conventions import RobotFormat, readings_of
from posefit.scene.board_views import noisy_views
from posefit.scene.boards import parse_board
from posefit.scene.result import pose_of
from posefit.scene.robot import EYE_IN_HAND, EYE_TO_HAND, TRANSFORMS
from posefit.scene.scene import SceneCamera
from posefit.scene.synthetic_robot import Arm, arm_through, random_arm
from posefit.tasks.calibration.api import scene_of_views
from posefit.tasks.hand_eye.hypotheses import arrangements
from posefit.tasks.hand_eye.pipeline import fit_hand_eye

CAMERA = Camera("opencv4", (1280, 960), fx=1100, fy=1100, k1=-0.1)
POINTS = np.array(parse_board("chessboard:6x6:30mm").points)
SIX = ("tx", "ty", "tz", "rx", "ry", "rz")


def recorded(rng, arm, points=POINTS, noise=1.0):
    """The first three arguments of a calibration."""
    pixels = noisy_views(rng, CAMERA, points, arm.cam_from_target, 0.2 * noise)
    return [POINTS] * len(pixels), pixels, arm.reported(rng, 2e-4 * noise, 0.02 * noise)


def errors_and_std(entry, truth):
    rotation = np.degrees((pose_of(entry) @ truth.inverse()).to_opencv()[0])
    errors = np.r_[pose_of(entry).translation - truth.translation, rotation]
    return errors, np.array([entry.std[name] for name in SIX], float)


def assert_finds(result, arm, setup=EYE_IN_HAND):
    assert (result.verdict, result.hand_eye.setup) == ("good", setup)
    for name, truth in zip(TRANSFORMS[setup], arm, strict=False):
        errors, std = errors_and_std(result.hand_eye[name], truth)
        assert (np.abs(errors) < 4.5 * std + 1e-7).all() and np.linalg.norm(errors[:3]) < 0.004


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("setup", TRANSFORMS)
def test_the_set_up_and_both_transforms_are_found(rng, setup, noise):
    arm = random_arm(rng, setup, CAMERA, POINTS, 12)
    points, pixels, robot = recorded(rng, arm, noise=noise)
    result = calibrate_hand_eye(points, pixels, [pose.matrix for pose in robot], CAMERA)
    assert_finds(result, arm, setup)
    assert (result.hand_eye.board_scale, result.skipped, result.warnings) == (1, [], [])
    assert all(
        pose_of(entry).angle_to(pose) < 0.3
        for entry, pose in zip(result.poses, arm.cam_from_target, strict=True)
    )


def test_the_intrinsics_are_fitted_too(rng):
    arm = random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, 15)
    result = calibrate_hand_eye(*recorded(rng, arm), CAMERA.size)
    assert_finds(result, arm)
    assert abs(result.camera.fx - CAMERA.fx) < 4 * result.cameras[0].std.fx < 20


@pytest.mark.parametrize("wrong", [{"fx": 1112, "fy": 1112}, {"cx": 647.5}, {"k1": -0.13}])
def test_a_doubted_lens_widens_the_deviations(rng, wrong):
    arm = random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, 15)
    result = calibrate_hand_eye(*recorded(rng, arm, noise=0.2), CAMERA.replace(**wrong))
    assert codes(result)[0] == "lens_doubtful"
    errors, std = errors_and_std(result.hand_eye.flange_from_cam, arm.mount_from_cam)
    assert 0.5 < np.abs(errors / std).max() < 3


def test_the_held_out_error_is_that_of_refits(rng):
    points, pixels, robot = recorded(rng, random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, 13))
    squares = []
    for k in range(13):
        answer = calibrate_hand_eye(
            points[1:], np.delete(pixels, k, 0), robot[:k] + robot[k + 1 :], CAMERA
        ).hand_eye
        pose = (robot[k] @ pose_of(answer.flange_from_cam)).inverse() @ pose_of(answer.base_from_target)
        squares.append(((CAMERA.project(pose.apply(POINTS)) - pixels[k]) ** 2).sum(axis=1))
    held_out = calibrate_hand_eye(points, pixels, robot, CAMERA).hand_eye.held_out_rms_px
    assert held_out == pytest.approx(math.sqrt(np.mean(squares)), rel=0.005)


def test_intervals_include_the_robots_error(rng):
    scores = []
    for setup in [*TRANSFORMS] * 25:
        arm = random_arm(rng, setup, CAMERA, POINTS, 12)
        result = calibrate_hand_eye(*recorded(rng, arm), CAMERA)
        for name, truth in zip(TRANSFORMS[setup], arm, strict=False):
            scores.append(np.divide(*errors_and_std(result.hand_eye[name], truth)))
        entry, truth = (
            result.poses[0] | dict(zip("xyz", result.poses[0].position, strict=True)),
            arm.cam_from_target[0],
        )
        scores.append(
            [(entry[name] - getattr(truth, name)) / entry["std"][name] for name in (*SIX[:3], *"xyz")]
        )
    for own in np.reshape(scores, (-1, 3, 6)).transpose(1, 0, 2):
        assert 0.9 < np.mean(np.abs(own) < 1.96) < 0.99


@pytest.mark.parametrize("scale", [0.98, 1.04, 1.2])
def test_the_motion_measures_the_board(rng, scale):
    arm = random_arm(rng, EYE_TO_HAND, CAMERA, scale * POINTS, 12)
    result = calibrate_hand_eye(*recorded(rng, arm, scale * POINTS), CAMERA)
    assert_finds(result, arm, EYE_TO_HAND)
    assert abs(result.hand_eye.board_scale - scale) < 4 * result.hand_eye.board_scale_std < 0.01
    assert codes(result) == ["board_scale"]


def test_wrong_stations_are_rejected_and_reversed_boards_put_right(rng):
    arm = random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, 16)
    points, pixels, robot = recorded(rng, arm)
    robot[0], robot[5], robot[9] = robot[5], robot[0], robot[9] @ Pose(tx=0.008)
    pixels[12] = rng.permutation(pixels[12])
    for station, quarters in (2, 1), (3, 2), (7, 3):
        pixels[station] = np.rot90(pixels[station].reshape(6, 6, 2), quarters).reshape(-1, 2)
    result = calibrate_hand_eye(points, pixels, robot, CAMERA)
    assert_finds(result, arm)
    assert {entry.input for entry in result.skipped} == {f"frame {k}" for k in (0, 5, 9, 12)}
    assert "rotated: 2, 3, 7." in result.warnings[0].message


def test_inverted_poses_are_tried_only_where_the_set_up_is_stated(rng):
    arm = random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, 10)
    points, pixels, robot = recorded(rng, arm)
    arguments = points, pixels, [pose.inverse() for pose in robot], CAMERA
    assert calibrate_hand_eye(*arguments).hand_eye.setup == EYE_TO_HAND
    result = calibrate_hand_eye(*arguments, setup=EYE_IN_HAND)
    assert_finds(result, arm)
    assert (result.hand_eye.robot_format, codes(result)) == ("flange_from_base", ["inverted_poses"])


def looking_down(rng, angles):
    """An arm whose flange has these Euler angles, with its camera above a board."""
    flange_from_cam = Pose.from_opencv([3.0, 0.3, 0.1], [0.05, -0.03, -0.08])
    base_from_target = Pose.from_opencv([2.8, 0, 0.2], [0.42, 0.07, 0])
    robot = [
        Pose.from_opencv(rotation, rng.normal([0.5, 0, 0.8], 0.04))
        for rotation in Rotation.from_euler("xyz", angles, degrees=True).as_rotvec()
    ]
    seen = [(pose @ flange_from_cam).inverse() @ base_from_target for pose in robot]
    return Arm(flange_from_cam, base_from_target, seen, robot)


@pytest.mark.parametrize("robot_error", [0, 1])
def test_a_scara_leaves_the_height_open(rng, robot_error):
    arm = looking_down(rng, np.outer(rng.uniform(-60, 60, 12), [0, 0, 1]))
    points, pixels, robot = recorded(rng, arm)
    result = calibrate_hand_eye(points, pixels, robot if robot_error else arm.base_from_flange, CAMERA)
    assert (result.verdict, result.undetermined) == ("undetermined", ["flange_from_cam.tz"])
    assert "z, (0.00, 0.00, 1.00), in the flange frame" in result.warnings[0].message
    errors, std = errors_and_std(result.hand_eye.flange_from_cam, arm.mount_from_cam)
    assert result.hand_eye.flange_from_cam.std.tz is None
    assert (np.delete(np.abs(errors) / std, 2) < 4).all() and std[:2].max() < 0.002


@pytest.mark.parametrize("robot_error", [0, 1])
def test_a_gantry_leaves_the_position_open(rng, robot_error):
    arm = looking_down(rng, np.zeros((10, 3)))
    points, pixels, robot = recorded(rng, arm)
    result = calibrate_hand_eye(points, pixels, robot if robot_error else arm.base_from_flange, CAMERA)
    assert result.verdict == "undetermined" and "hardly rotates" in result.warnings[0].message


@pytest.mark.parametrize("count", [3, 4, 5])
def test_too_few_stations_are_not_good(rng, count):
    result = calibrate_hand_eye(*recorded(rng, random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, count)), CAMERA)
    assert result.verdict == "undetermined"


@pytest.mark.parametrize("mistake", ["shuffled", "millimetres", "knocked", "focal"])
def test_what_cannot_be_right_is_a_poor_fit(rng, mistake):
    points, pixels, robot = recorded(rng, random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, 14))
    robot = {
        "shuffled": robot[::-1],
        "millimetres": [Pose(*pose.seven[:4], *1000 * pose.translation) for pose in robot],
        "knocked": robot[:7] + [pose @ Pose.from_opencv([0.06, 0, 0], [0, 0, 0]) for pose in robot[7:]],
    }.get(mistake, robot)
    camera = CAMERA.replace(fx=1160, fy=1160) if mistake == "focal" else CAMERA
    assert calibrate_hand_eye(points, pixels, robot, camera).verdict == "poor_fit"


def from_numbers(points, pixels, numbers):
    scene = scene_of_views(points, pixels, SceneCamera(CAMERA))
    return fit_hand_eye(scene, readings_of(numbers, RobotFormat()), arrangements("auto", None))


@pytest.mark.parametrize(
    ("expected", "unit", "rotation_numbers"),
    [
        ("mm,wxyz", 1e3, lambda rotation: np.roll(rotation.as_quat(), 1, axis=1)),
        ("m,rotvec,rad", 1, Rotation.as_rotvec),
        ("in,extrinsic-xyz,deg", 1 / 0.0254, lambda rotation: rotation.as_euler("xyz", degrees=True)),
        ("cm,intrinsic-zyz,rad", 100, lambda rotation: rotation.as_euler("ZYZ")),
    ],
)
def test_the_data_single_out_the_convention(rng, expected, unit, rotation_numbers):
    arm = random_arm(rng, EYE_TO_HAND, CAMERA, POINTS, 10)
    points, pixels, robot = recorded(rng, arm)
    matrices = np.array([pose.matrix for pose in robot])
    numbers = np.c_[unit * matrices[:, :3, 3], rotation_numbers(Rotation.from_matrix(matrices[:, :3, :3]))]
    result = from_numbers(points, pixels, numbers)
    assert_finds(result, arm, EYE_TO_HAND)
    assert result.hand_eye.robot_format == f"{expected},base_from_flange"


def test_a_unit_that_the_motion_cannot_tell_is_ambiguous(rng):
    """The camera circles the board's centre at one distance, so another reach and another mount fit as well."""
    centred = Pose(1, 0, 0, 0, *-POINTS.mean(axis=0))
    seen = [Pose.from_opencv(rng.normal(0, 0.3, 3), [0, 0, 0.5]) @ centred for _ in range(12)]
    points, pixels, robot = recorded(rng, arm_through(rng, EYE_IN_HAND, seen), noise=0.0)
    numbers = np.array([[*1000 * pose.translation, *pose.to_opencv()[0]] for pose in robot])
    result = from_numbers(points, rng.normal(pixels, 0.2), numbers)
    assert result.verdict == "ambiguous" and result.hand_eye.alternatives


def test_bad_input_is_named(rng):
    points, pixels, robot = recorded(rng, random_arm(rng, EYE_IN_HAND, CAMERA, POINTS, 4))
    for arguments, message in [
        ((points, pixels, robot[1:], CAMERA), "base_from_flange: needs a pose for each of the 4"),
        ((points, pixels, [*robot[1:], np.ones((4, 4))], CAMERA), r"base_from_flange\[3\]"),
        ((points[:2], pixels[:2], robot[:2], CAMERA), "only 2 can be used"),
        ((points, pixels, robot, CAMERA, "eye_in_hand"), "Did you mean 'eye-in-hand'"),
    ]:
        with pytest.raises(InputError, match=message):
            calibrate_hand_eye(*arguments)
