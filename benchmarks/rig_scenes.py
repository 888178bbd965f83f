"""Generated corners of rigs and of a moving marker, with their truth."""

from typing import NamedTuple

import numpy as np

from posefit import Camera, Pose, Rig
from posefit.detection.detection import Detection
from posefit.scene.board_views import board_poses
from posefit.scene.boards import parse_board

BOARD = np.array(parse_board("chessboard:9x6:40mm").points)
LENS = Camera("opencv4", (1280, 720), fx=800, fy=805, cx=650, cy=352, k1=-0.2, k2=0.06, p1=0.001)
WIDE = Camera("fisheye", (1000, 800), fx=400, fy=400, cx=505, cy=398, k1=0.02, k2=-0.004)
MARKER = parse_board("aruco:7:50mm:4x4_50")


class RigViews(NamedTuple):
    rig: Rig
    poses: list  # each frame's rig_from_world
    pixels: np.ndarray  # (cameras, frames, n, 2); NaN where a camera does not see the whole board


def _seen(rng, rig, poses, sigma):
    pixels = np.full((len(rig.names), len(poses), len(BOARD), 2), np.nan)
    for index, (camera, mount) in enumerate(zip(rig.cameras, rig.poses, strict=True)):
        for frame, pose in enumerate(poses):
            own = mount @ pose
            exact = camera.project(own.apply(BOARD))
            if own.z < -0.3 * np.linalg.norm(own.position) and ((exact > 0) & (exact < camera.size)).all():
                pixels[index, frame] = rng.normal(exact, sigma)
    return RigViews(rig, poses, pixels)


def pair(rng, frames=20, second=LENS, sigma=0.2):
    """A stereo pair, both of whose cameras see every frame."""
    rig = Rig(
        ("0", "1"), (LENS, second), (Pose(), Pose.from_opencv([0.01, 0.06, -0.02], [-0.1, 0.003, 0.01]))
    )
    views = _seen(rng, rig, board_poses(rng, LENS, BOARD, 2 * frames), sigma)
    both = np.flatnonzero(~np.isnan(views.pixels).any(axis=(0, 2, 3)))[:frames]
    return RigViews(rig, [views.poses[frame] for frame in both], views.pixels[:, both])


def ring(rng, count=8, between=8, sigma=0.2):
    """Cameras that look outwards. The board is shown `between` times to each two neighbours, and to each alone."""
    lens = LENS.replace(fx=600, fy=603, k1=-0.1, k2=0.02)
    turns = [Pose.from_opencv([0, -2 * np.pi * k / count, 0], [0, 0, -0.15]) for k in range(count)]
    rig = Rig.from_poses(list(map(str, range(count))), [lens] * count, turns)
    poses = []
    for k in range(count):
        for own in board_poses(rng, lens, BOARD, between // 2):
            poses.append(rig.poses[k].inverse() @ own)
        midway = turns[0] @ Pose.from_opencv([0, 2 * np.pi * (k + 0.5) / count, 0], [0, 0, 0])
        for _ in range(between):
            centre = rng.normal([0, 0, 1.0], [0.02, 0.12, 0.08])
            held = Pose.from_opencv(rng.normal(0, 0.3, 3), centre) @ Pose(1, 0, 0, 0, *-BOARD.mean(axis=0))
            poses.append(midway @ held)
    return _seen(rng, rig, poses, sigma)


def flipped(rng, pixels, share=0.1):
    """`pixels`, with a share of the views read from the other end."""
    is_flipped = rng.random(pixels.shape[:2]) < share
    return np.where(is_flipped[..., None, None], pixels[:, :, ::-1], pixels)


def marker_flight(rng, camera, distances, sigma):
    """A marker that wanders and rocks, at times through facing the camera: its poses and detections."""
    phases, poses = rng.uniform(0, 2 * np.pi, 5), []
    for frame, distance in enumerate(distances):
        waves = np.sin(frame * np.array([0.021, 0.013, 0.01, 0.03, 0.023]) + phases)
        turn = waves[:3] * [0.45, 0.5, 0.5] + [0.3, 0, 0]
        poses.append(Pose.from_opencv(turn, distance * np.array([*0.2 * waves[3:], 1])) @ Pose(0, 1, 0, 0))
    pixels = rng.normal([camera.project(pose.apply(MARKER.points)) for pose in poses], sigma)
    return poses, [Detection.of(MARKER, np.arange(4), each) for each in pixels]


def is_mirrored(pose, truth):
    """Whether the marker's normal is over 15° out, and nearer to the truth's mirror image about the line of sight."""
    sight = truth.translation / np.linalg.norm(truth.translation)
    normal, true = pose.rotation_matrix[:, 2], truth.rotation_matrix[:, 2]
    return normal @ true < min(np.cos(np.radians(15)), normal @ (2 * (true @ sight) * sight - true))
