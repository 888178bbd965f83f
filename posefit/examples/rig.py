"""The rig example: a stereo pair's corners, with the mistakes that real ones have."""

import numpy as np

from posefit.examples.files import Files, flow, scene_yaml, text_file
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.scene.board_views import board_poses
from posefit.scene.boards import parse_board

BOARD = "chessboard:7x5:30mm"
LEFT = Camera("opencv4", (640, 480), fx=520, fy=521, cx=326, cy=234, k1=-0.26, k2=0.08)
RIGHT = Camera("opencv4", (800, 600), fx=560, fy=560, cx=395, cy=304, k1=-0.2, k2=0.05)
RIGHT_FROM_LEFT = Pose.from_opencv([0.01, 0.15, 0], [-0.12, 0, 0])


def rig() -> Files:
    rng, points = np.random.default_rng(5), np.array(parse_board(BOARD).points)
    rows = ["frame,camera,point,u,v"]
    for frame, pose in enumerate(board_poses(rng, LEFT, points, 14, margin=10), start=1):
        later = Pose(tx=0.004) if frame == 9 else Pose()
        for name, camera, own in ("left", LEFT, pose), ("right", RIGHT, RIGHT_FROM_LEFT @ later @ pose):
            direction = -1 if (frame, name) == (4, "right") else 1
            pixels = rng.normal(camera.project(own.apply(points)), 0.15)[::direction]
            is_seen = ((pixels > 0) & (pixels < np.array(camera.size))).all(axis=1)
            rows += [
                f"{frame},{name},{row},{pixels[row, 0]:.2f},{pixels[row, 1]:.2f}"
                for row in np.flatnonzero(is_seen)
            ]
    about = (
        "A stereo pair's corners in 14 frames. Neither camera has a focal length or a pose, so all are fitted. "
        "The right camera read the board from its other end in frame 4, and was late in frame 9.\n"
        f"The true baseline is {flow(float(np.linalg.norm(RIGHT_FROM_LEFT.position)))} m."
    )
    cameras = {"left": {"size": LEFT.size}, "right": {"size": RIGHT.size}}
    return {
        "scene.yaml": scene_yaml(about, cameras=cameras, board=BOARD, observations="corners.csv"),
        "corners.csv": text_file(rows),
    }
