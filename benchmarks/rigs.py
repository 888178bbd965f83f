"""Rigs and tracking beside OpenCV."""

from collections import Counter

import cv2
import numpy as np

import posefit
from benchmarks import rig_scenes
from benchmarks.rig_scenes import BOARD, LENS, MARKER
from benchmarks.timing import race, report
from posefit.detection.render import render_board
from posefit.scene.synthetic import CAMERA


def stereo_calibrate(points, pixels, size):
    """As OpenCV's own sample does it: each lens alone, then all together. Gives K1, D1, K2, D2, R, T."""
    boards = [points.astype(np.float32)] * pixels.shape[1]
    left, right = (list(each) for each in pixels.astype(np.float32))
    lenses = [
        part for views in (left, right) for part in cv2.calibrateCamera(boards, views, size, None, None)[1:3]
    ]
    return cv2.stereoCalibrate(boards, left, right, *lenses, size, flags=cv2.CALIB_USE_INTRINSIC_GUESS)[1:7]


def calibrate_multiview(points, pixels, size):
    is_seen = ~np.isnan(pixels[:, :, 0, 0])
    views = [list(each) for each in np.nan_to_num(pixels, nan=-1).astype(np.float32)]
    boards, models = [points.astype(np.float32)] * pixels.shape[1], np.zeros(len(pixels), np.uint8)
    return cv2.calibrateMultiview(
        boards, views, [size] * len(pixels), is_seen.astype(np.uint8), models, *[None] * 4
    )


def rigs():
    """a rig of opencv5 lenses and a flat board, against OpenCV with the calibrations that it needs first"""
    rng = np.random.default_rng(0)
    cases = {f"pair, {frames} frames": rig_scenes.pair(rng, frames).pixels for frames in (13, 40)}
    for case, pixels in (cases | {"ring of 8, 96 frames": rig_scenes.ring(rng).pixels}).items():
        peers = [stereo_calibrate] if len(pixels) == 2 else []
        for peer in peers + [calibrate_multiview] * hasattr(cv2, "calibrateMultiview"):
            sizes = [LENS.size] * len(pixels)
            times = race(
                lambda: posefit.calibrate_rig(BOARD, pixels, sizes, "opencv5", board_shape="flat").rig,  # noqa: B023
                lambda: peer(BOARD, pixels, LENS.size),  # noqa: B023
                rounds=3,
            )
            report(case, *times, peer.__name__)


def ring_errors(result, truth):
    """Each fitted camera's position error in x, y and z, over its standard deviation."""
    return [
        (np.array(camera.position) - pose.position) / [camera.std[axis] for axis in "xyz"]
        for camera, pose in zip(result.cameras[1:], truth.poses[1:], strict=True)
    ]


def ring(trials=20):
    """a ring of 8 cameras with a tenth of its views flipped: errors of position over their reported std"""
    errors, verdicts = [], Counter()
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        views = rig_scenes.ring(rng)
        result = posefit.calibrate_rig(BOARD, rig_scenes.flipped(rng, views.pixels), [LENS.size] * 8)
        errors.append(ring_errors(result, views.rig))
        verdicts[result.verdict] += 1
    sizes = np.abs(errors)
    print(f"  {dict(verdicts)}; RMS {np.sqrt(np.mean(sizes**2)):.2f}, worst {sizes.max():.1f}, ", end="")
    print(f"{np.mean(sizes < 1.96):.1%} within 1.96")


def opencv_loop(frames, counts, points, camera):
    matrix, distortion = camera.to_opencv()
    for frame in frames:
        grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        is_found, corners = cv2.findChessboardCorners(grey, counts)
        if is_found:
            corners = cv2.cornerSubPix(grey, corners, (5, 5), (-1, -1), (3, 30, 0.001))
            cv2.solvePnP(points, corners, matrix, distortion)


def tracking():
    """60 rendered frames of a chessboard, against findChessboardCorners, cornerSubPix and solvePnP"""
    board, camera = "chessboard:9x6:40mm", posefit.Camera("radial", (640, 480), f=530, k1=-0.1)
    poses = [
        posefit.Pose.from_opencv([0.3, k / 100 - 0.3, 0.1], [k / 600 - 0.2, -0.1, 0.7]) for k in range(60)
    ]
    frames = [render_board(board, camera, pose, blur=0.8, noise=2, seed=k) for k, pose in enumerate(poses)]
    times = race(
        lambda: list(map(posefit.Tracker(camera, board).update, frames)),
        lambda: opencv_loop(frames, (9, 6), BOARD, camera),
        rounds=3,
    )
    report("640 x 480", *times)


def marker(flights=5, frames=400):
    """a 50 mm marker at f = 800 px: the share of frames that are flipped, and of those called good"""
    matrix = CAMERA.to_opencv()[0]
    distances = {f"{metres} m": np.full(frames, metres) for metres in (0.5, 1, 2, 3)}
    for case, distance in (distances | {"3 m to 0.4 m": np.geomspace(3, 0.4, frames)}).items():
        for sigma in 0.1, 0.5:
            tally = Counter()
            for seed in range(flights):
                poses, seen = rig_scenes.marker_flight(np.random.default_rng(seed), CAMERA, distance, sigma)
                for truth, each, ours in zip(
                    poses, seen, posefit.Tracker(CAMERA, MARKER).follow(seen), strict=True
                ):
                    solved = cv2.solvePnP(
                        each.points, each.pixels, matrix, None, flags=cv2.SOLVEPNP_IPPE_SQUARE
                    )
                    is_good, is_flipped = (
                        ours.fit.verdict == "good",
                        rig_scenes.is_mirrored(ours.fit.pose, truth),
                    )
                    theirs = rig_scenes.is_mirrored(posefit.Pose.from_opencv(*solved[1:]), truth)
                    tally.update(
                        theirs=int(theirs),
                        ours=int(is_flipped),
                        good=is_good,
                        wrong=int(is_good and is_flipped),
                    )
            theirs, ours, good = (tally[key] / (flights * frames) for key in ("theirs", "ours", "good"))
            print(
                f"  {case:<13} noise {sigma} px   flipped: OpenCV {theirs:5.1%}, posefit {ours:5.1%}", end=""
            )
            print(f"   good {good:6.1%}   flipped and good: {tally['wrong']}", flush=True)
