import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import posefit
from posefit import Camera, InputError, Pose
from posefit.detection.pairing import plain, varying_parts
from posefit.detection.render import render_board
from posefit.scene.board_views import board_poses
from posefit.scene.boards import parse_board

BOARD = "chessboard:6x4:30mm"
CAMERA = Camera("pinhole", (400, 300), f=380)
RIGHT = Pose.from_opencv([0, 0.08, 0], [-0.04, 0, 0])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A pair's photos, of which left02 is missing. The right ones are numbered from 3."""
    folder = tmp_path_factory.mktemp("pair")
    poses = board_poses(np.random.default_rng(0), CAMERA, np.array(parse_board(BOARD).points), 7, margin=50)
    for frame, pose in enumerate(poses):
        for name, own in (f"left{frame:02}", pose), (f"cam_1_{frame + 3}", RIGHT @ pose):
            cv2.imwrite(str(folder / f"{name}.png"), render_board(BOARD, CAMERA, own, blur=0.7, noise=1))
    (folder / "left02.png").unlink()
    CAMERA.save(folder / "lens.yaml")
    return folder, poses


@pytest.mark.parametrize(
    ("left", "right", "shared"),
    [
        ("l01.jpg l03.jpg l10.jpg", "r_1.png r_2.png r_10.png", ["1", "10"]),
        ("0_0.jpg 12_0.jpg", "0_1.jpg 4_1.jpg 12_1.jpg", ["0", "12"]),
        ("a/cam0/1.png a/cam0/2.png", "b/c/cam1/2.png b/c/cam1/3.png", ["2"]),
        ("s1_l_1.jpg s2_l_1.jpg s2_l_2.jpg", "s2_r_1.jpg s2_r_2.jpg", ["2_1", "2_2"]),
        ("l_far.jpg l_far_up.jpg l_near.jpg", "r_far_up.jpg r_near.jpg", ["far_up", "near"]),
    ],
)
def test_photos_are_paired_by_what_varies_in_their_names(left, right, shared):
    parts = varying_parts([list(map(Path, names.split())) for names in (left, right)])
    one, other = ({"_".join(plain(key)) for key in own.values()} for own in parts)
    assert sorted(one & other) == shared


def test_two_files_for_one_frame_are_refused():
    with pytest.raises(InputError, match="is the same frame as l1"):
        varying_parts([[Path("l1.jpg"), Path("l01.png"), Path("l2.jpg")]])


def test_a_pair_is_calibrated_from_photos(command, photos):
    folder, poses = photos
    flags = [
        "--board",
        BOARD,
        "--camera",
        f"l={folder}/left*",
        "--camera",
        f"r={folder}/cam*",
        "--model",
        "pinhole",
    ]
    outcome = command(
        "calibrate",
        *flags,
        "--lens",
        f"l={folder}/lens.yaml",
        "--offset",
        "r=3",
        "--origin",
        "1",
        "--out",
        "a",
    )
    assert outcome.status == 0 and "l - r" in outcome.out
    result, rig = posefit.load_result("a"), posefit.Rig.load("a/camera.yaml")
    assert [pose.frame for pose in result.poses] == ["00", "01", "2", "03", "04", "05", "06"]
    assert rig.in_metres and rig.poses[1].position == pytest.approx(RIGHT.position, abs=1e-3)
    assert result.cameras[0].world.position == pytest.approx(poses[1].position * [1, -1, -1], abs=3e-3)
    assert rig.rig_from_world.position == pytest.approx(result.cameras[0].world.position)
    assert "baseline (m)" in Path("a/report.html").read_text()
    assert command("calibrate", *flags, "--no-report").status == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--camera l=left*", "a rig needs two or more"),
        ("--camera l=left* --camera r=*.png", "is given to both l and r"),
        ("--camera l=left* --camera r=cam* --offset q=1", "'q' is not a camera"),
        ("--camera l=left* --camera r=cam* --offset r=100", "share no view of the board: l | r"),
        ("--camera l=left00.png left01.png --camera r=cam*", "Put each pattern in quotes"),
    ],
)
def test_bad_rig_flags_are_named(command, photos, monkeypatch, flags, message):
    monkeypatch.chdir(photos[0])
    outcome = command("calibrate", "--board", BOARD, *flags.split())
    assert outcome.status == 2 and message in outcome.err


def test_the_rig_example_shows_its_two_mistakes(command):
    command("example", "rig", "rig")
    rig = json.loads(command("run", "rig/scene.yaml", "--json", "--no-report").out)["calibration"]["rig"]
    assert rig["turned"] == [{"frame": "4", "camera": "right"}]
    assert {view["frame"] for view in rig["out_of_step"]} == {"9"}
    assert abs(rig["baselines"][0]["length"] - 0.12) < 3 * rig["baselines"][0]["std"]


def test_a_video_is_tracked_with_its_gaps(command):
    poses = [Pose.from_opencv([0.4, k / 200, 0], [k / 2000 - 0.1, -0.05, 0.45]) for k in range(75)]
    video = cv2.VideoWriter("in.avi", cv2.VideoWriter.fourcc(*"MJPG"), 20, CAMERA.size, False)
    for k, pose in enumerate(poses):
        video.write(
            np.full((300, 400), 128, np.uint8) if k in (5, 6) else render_board(BOARD, CAMERA, pose, blur=0.7)
        )
    video.release()
    CAMERA.save("camera.yaml")
    outcome = command("track", "in.avi", "--camera", "camera.yaml", "--board", BOARD, "--video", "--out", "a")
    assert outcome.status == 0 and "No pose in 2: 5 to 6" in outcome.out and "picked the end" in outcome.out

    result = posefit.load_result("a")
    assert [pose.frame for pose in result.poses] == [str(k) for k in range(75) if k not in (5, 6)]
    assert result.rms_px == pytest.approx(np.sqrt(np.mean([pose.rms_px**2 for pose in result.poses])))
    rows = list(csv.DictReader(Path("a/track.csv").read_text().splitlines()))
    assert [(row["verdict"], row["x"]) for row in rows[5:7]] == [("gap", "")] * 2 and len(rows) == 75
    time, *position, qx, qy, qz, qw = np.loadtxt("a/track.tum")[-1]
    assert time == pytest.approx(74 / 20) and position == pytest.approx(poses[-1].position, abs=3e-3)
    assert Pose(qw, qx, qy, qz).angle_to(poses[-1].inverse()) < 0.5
    assert cv2.VideoCapture("a/overlay.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 75


def test_a_scene_finds_a_rigs_board_in_its_photos(photos, tmp_path):
    for frame in range(7):
        (tmp_path / f"r{frame}.png").write_bytes((photos[0] / f"cam_1_{frame + 3}.png").read_bytes())
    lens, images = photos[0] / "lens.yaml", f"{{l: '{photos[0]}/left*', r: 'r*.png'}}"
    (tmp_path / "scene.yaml").write_text(
        f"cameras: {{l: {lens}, r: {lens}}}\nboard: {BOARD}\nimages: {images}"
    )
    result = posefit.solve(posefit.load(tmp_path / "scene.yaml"))
    assert result.verdict == "good" and result.rig.poses[1].angle_to(RIGHT) < 0.1
