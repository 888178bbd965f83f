"""Inputs of any size for the commands. Each function fills a folder, and gives the command's arguments."""

import math
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks import maps
from posefit import Camera, Pose, Rig
from posefit.detection.render import render_board
from posefit.examples import street
from posefit.geometry.pose import SEVEN
from posefit.scene import synthetic, synthetic_bundle
from posefit.scene.board_views import board_poses, noisy_views
from posefit.scene.boards import parse_board
from posefit.scene.synthetic_robot import arm_through

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
BOARD = "chessboard:9x6:25mm"
LENS = Camera("opencv4", (1280, 720), fx=900, fy=901, cx=645, cy=355, k1=-0.2, k2=0.06, p1=0.001, p2=-0.002)
_CORNERS = np.array(parse_board(BOARD).points)
_RENDERED = 20  # photos; more are these again, with other noise


def one_pose(folder, count):
    """A twentieth of the matches are wrong."""
    points, pixels = _matches(count)
    _table(folder / "points.csv", "point,x,y,z", enumerate(points))
    return _scene(folder, [pixels], "camera: lens.yaml", "points: points.csv")


def one_pose_in_yaml(folder, count):
    points, pixels = (values.round(4).tolist() for values in _matches(count))
    LENS.save(folder / "lens.yaml")
    lines = ["camera: lens.yaml", "points:", *(f"- {row}" for row in points)]
    (folder / "scene.yaml").write_text("\n".join([*lines, "observations:", *(f"- {row}" for row in pixels)]))
    return ["run", "scene.yaml"]


def many_frames(folder, count):
    return _scene(folder, _board_views(count), "camera: lens.yaml", f"board: {BOARD}")


def corners(folder, count):
    return _scene(folder, _board_views(count), f"camera: {{size: {list(LENS.size)}}}", f"board: {BOARD}")


def animation(folder, count):
    return ["view", one_pose(folder, count)[1], "--save", "fit.gif"]


def experiment(folder, count):
    (folder / "experiment.yaml").write_text(f"sweep: {{sigma: [0.1, 0.25, 0.5, 1]}}\ntrials: {count // 4}")
    return ["experiment", "experiment.yaml"]


def photos_to_calibrate(folder, count):
    return ["calibrate", _photos(folder, count), "--board", BOARD]


def photos_of_any_board(folder, count):
    return ["calibrate", _photos(folder, count)]


def corners_for_a_spline(folder, count):
    rows = (f"{view}.png {u} {v} 0" for view, own in enumerate(_board_views(count)) for u, v in own)
    (folder / "corners.vnl").write_text("\n".join(["# filename x y level", *rows]))
    return ["calibrate", "corners.vnl", "--size", "1280x720", "--board", BOARD, "--model", "spline"]


def photos_to_check(folder, count):
    LENS.save(folder / "lens.yaml")
    return ["check", _photos(folder, count), "--camera", "lens.yaml", "--board", BOARD]


def stations(folder, count):
    rng = np.random.default_rng(0)
    arm = arm_through(rng, "eye-in-hand", [_rendered_poses()[number % _RENDERED] for number in range(count)])
    poses = ((f"{number:04}", pose.seven) for number, pose in enumerate(arm.reported(rng, 1e-4, 0.01)))
    _table(folder / "poses.csv", "frame,qw,qx,qy,qz,x,y,z", poses)
    return ["handeye", _photos(folder, count), "--board", BOARD, "--robot", "poses.csv"]


def sightings(folder, count):
    """Of thirty markers in a room."""
    maps.CAMERA.save(folder / "lens.yaml")
    frames = maps.generated(0, 30, 0.16, count, 0.3)[1]
    rows = (
        (f"{frame},{tag}", pixels.ravel()) for frame, own in enumerate(frames) for tag, pixels in own.items()
    )
    _table(folder / "seen.csv", "frame,tag,u0,v0,u1,v1,u2,v2,u3,v3", rows)
    return ["map", "seen.csv", "--board", "apriltag:all:160mm:36h11", "--camera", "lens.yaml"]


def photos_of_a_street(folder, count):
    """They are not the same twice, so no features are cached."""
    (folder / "photos").mkdir()
    for number, photo in enumerate(_street(count)):
        photo.save(folder / "photos" / f"{number:04}.jpg", comment=str(folder))
    return ["reconstruct", "photos"]


def photos_to_locate(folder, count):
    model = [sys.executable, "-m", "posefit", *photos_of_a_street(folder, 10), "--out", "model"]
    subprocess.run(model, cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
    (folder / "new").mkdir()
    for number in range(count):
        _street(10)[number % 10].save(
            folder / "new" / f"{number:04}.jpg", comment=f"{folder} {number}", quality=90
        )
    return ["locate", "new", "--model", "model"]


def video_to_undistort(folder, count):
    return ["undistort", *video(folder, count)[1:4]]


def photos_to_undistort(folder, count):
    LENS.save(folder / "lens.yaml")
    return ["undistort", _photos(folder, count), "--camera", "lens.yaml"]


def video(folder, count):
    """The board swings to and fro."""
    LENS.save(folder / "lens.yaml")
    writer = cv2.VideoWriter(str(folder / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, LENS.size, False)
    for number in range(count):
        writer.write(_swung(abs(number % (2 * _RENDERED) - _RENDERED)))
    writer.release()
    return ["track", "clip.mp4", "--camera", "lens.yaml", "--board", BOARD]


def bundle(folder, count):
    """A drone's survey, with a photo for every 250 points."""
    rng = np.random.default_rng(0)
    truth = synthetic_bundle.aerial_scene(rng, frames=count // 250, points=count, views=4)
    scene = synthetic_bundle.with_rough_guess(rng, synthetic_bundle.with_noise(rng, truth, 0.5))
    truth.camera.save(folder / "lens.yaml")
    _table(folder / "points.csv", "point,x,y,z", enumerate(scene.points))
    starts = ((frame.name, [frame.start[name] for name in SEVEN]) for frame in scene.frames)
    _table(folder / "poses.csv", ",".join(["frame", *SEVEN]), starts)
    rows = (
        (f"{frame.name},{row}", pixel)
        for frame in scene.frames
        for row, pixel in zip(frame.point_idx, frame.pixels, strict=True)
    )
    _table(folder / "seen.csv", "frame,point,u,v", rows)
    keys = "camera: lens.yaml", "points: points.csv", "poses: poses.csv", "observations: seen.csv"
    (folder / "scene.yaml").write_text("\n".join([*keys, "free: [points, focal, distortion]"]))
    return ["bundle", "scene.yaml"]


def cameras_to_convert(folder, count):
    """COLMAP gives each photo a camera of its own."""
    cameras = [LENS.replace(fx=900 + number / count) for number in range(count)]
    rig = Rig.from_poses([str(number + 1) for number in range(count)], cameras, [None] * count)
    rig.save(folder / "cameras.txt", "colmap")
    return ["convert", "cameras.txt", "cameras.yaml"]


def cameras_to_compare(folder, megapixels):
    width = round(math.sqrt(megapixels * 1e6 * 4 / 3))
    for name, k1 in ("a.yaml", -0.1), ("b.yaml", -0.11):
        Camera(size=(width, width * 3 // 4), f=0.8 * width, k1=k1).save(folder / name)
    return ["compare", "a.yaml", "b.yaml"]


def board(folder, megapixels):
    """An A4 page has 97 square inches."""
    dpi = round(math.sqrt(megapixels * 1e6 / 97))
    return ["board", "charuco:8x6:30mm:22mm:4x4_50", "--out", "board.png", "--dpi", dpi]


def _matches(count):
    rng = np.random.default_rng(0)
    view = synthetic.random_view(rng, count, LENS)
    pixels = view.noisy(rng, 0.5)
    pixels[::20] = rng.uniform(0, LENS.size, pixels[::20].shape)
    return view.points, pixels


def _board_views(count):
    rng = np.random.default_rng(0)
    return noisy_views(rng, LENS, _CORNERS, board_poses(rng, LENS, _CORNERS, count), 0.3)


def _scene(folder, views, *keys):
    LENS.save(folder / "lens.yaml")
    rows = ((f"{frame},{row}", pixel) for frame, own in enumerate(views) for row, pixel in enumerate(own))
    _table(folder / "seen.csv", "frame,point,u,v", rows)
    (folder / "scene.yaml").write_text("\n".join([*keys, "observations: seen.csv"]))
    return ["run", "scene.yaml"]


def _table(path, header, rows):
    """A row is its names, and its numbers."""
    lines = (f"{names},{','.join(f'{number:.6f}' for number in numbers)}" for names, numbers in rows)
    path.write_text("\n".join([header, *lines]))


def _photos(folder, count):
    (folder / "photos").mkdir()
    rng = np.random.default_rng(0)
    for number in range(count):
        clean = _rendered()[number % _RENDERED]
        photo = cv2.add(clean, rng.integers(0, 6, clean.shape, np.uint8))
        cv2.imwrite(str(folder / "photos" / f"{number:04}.jpg"), photo)
    return "photos"


@cache
def _rendered():
    return [render_board(BOARD, LENS, pose, blur=0.8) for pose in _rendered_poses()]


@cache
def _rendered_poses():
    return board_poses(np.random.default_rng(0), LENS, _CORNERS, _RENDERED, margin=40)


@cache
def _street(count):
    return list(street.photos(Camera("radial", (640, 480), f=560, k1=-0.08), street.walk(count)))


@cache
def _swung(step):
    pose = Pose.from_opencv([0.4, 0.02 * step - 0.2, 0], [0.003 * step - 0.13, -0.06, 0.45])
    return render_board(BOARD, LENS, pose, blur=0.8, noise=1, seed=step)
