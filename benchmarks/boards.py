"""Generated views of a chessboard's corners, on which calibrations are measured."""

import numpy as np

from posefit import Camera, Pose

SIZE = (1280, 720)
BOARD = np.array([[x - 4, y - 2.5, 0] for y in range(6) for x in range(9)], dtype=np.float64)
USUAL = Camera("opencv5", SIZE, fx=800, fy=805, cx=650, cy=352, k1=-0.22, k2=0.07, p1=0.001, p2=-0.0005)


def board_pose(rng, camera, tilt):
    """The board about a random pixel, a third to a half of the image wide, tilted up to `tilt` degrees."""
    while np.isnan(ray := camera.unproject(rng.uniform(0.15, 0.85, 2) * camera.size)).any():
        pass
    distance = 8 * camera.fx / (1 + camera.xi) / (rng.uniform(0.3, 0.5) * camera.size[0])
    lean, spin = rng.uniform(0, 2 * np.pi), rng.normal(0, 0.3)
    turn = np.radians(tilt * rng.uniform(0.3, 1)) * np.array([np.cos(lean), np.sin(lean), 0])
    if "xi" in camera.names or camera.model == "fisheye":  # turn it to face the camera
        turn += np.cross([0, 0, 1], ray) * np.arccos(ray[2]) / np.hypot(*ray[:2])
    return Pose.from_opencv(turn, max(distance, 5) * ray) @ Pose.from_opencv([0, 0, spin], np.zeros(3))


def board_views(rng, camera, count, sigma=0.2, tilt=45, points=BOARD):
    """Noisy pixels (count, n, 2), all inside the image, and each view's pose."""
    pixels, poses = [], []
    while len(poses) < count:
        pose = board_pose(rng, camera, tilt)
        seen = camera.project(pose.apply(points))
        if ((seen > 0) & (seen < camera.size)).all():
            pixels.append(rng.normal(seen, sigma))
            poses.append(pose)
    return np.array(pixels), poses
