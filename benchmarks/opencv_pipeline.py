"""OpenCV's way from photos to a lens, at each of its corner settings."""

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from posefit.detection.codes import dictionary

STOP = (cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_MAX_ITER, 100, 1e-4)
WINDOWS = (2, 3, 4, 5, 7, 9, 11, 15)
FOLDS = 4


def with_subpix(grey, ids, rough, name):
    rough = np.float32(rough).reshape(-1, 1, 2)
    found = {name: (ids, rough)}
    for window in WINDOWS:
        refined = cv2.cornerSubPix(grey, rough.copy(), (window, window), (-1, -1), STOP)
        found[f"{name}, subpix {window}"] = (ids, refined)
    return found


def opencv_settings(grey, board):
    """{setting: (ids, pixels)} for each of OpenCV's settings that finds the board."""
    size, ids, found = (board.columns, board.rows), np.arange(len(board.points)), {}
    if board.kind == "chessboard":
        for flags in (3, 1, 0):
            seen, corners = cv2.findChessboardCorners(grey, size, flags=flags)
            if seen:
                found |= with_subpix(grey, ids, corners, "classic")
                break
        accurate = cv2.CALIB_CB_ACCURACY
        everything = accurate | cv2.CALIB_CB_EXHAUSTIVE | cv2.CALIB_CB_NORMALIZE_IMAGE
        for name, flags in (("SB", 0), ("SB accurate", accurate), ("SB, all flags", everything)):
            seen, corners = cv2.findChessboardCornersSB(grey, size, flags=flags)
            found |= {name: (ids, corners)} if seen else {}
    elif board.kind.endswith("circles"):
        kind = cv2.CALIB_CB_SYMMETRIC_GRID if board.kind == "circles" else cv2.CALIB_CB_ASYMMETRIC_GRID
        for name, flags in (("default", kind), ("clustering", kind | cv2.CALIB_CB_CLUSTERING)):
            seen, centres = cv2.findCirclesGrid(grey, size, flags=flags)
            found |= {name: (ids, centres)} if seen else {}
    elif board.kind == "charuco":
        layout = cv2.aruco.CharucoBoard(size, board.spacing, board.marker_side, dictionary(board.dictionary))
        corners, ids, _, _ = cv2.aruco.CharucoDetector(layout).detectBoard(grey)
        found |= {} if ids is None or not len(ids) else with_subpix(grey, ids.ravel(), corners, "charuco")
    else:
        for method in ("NONE", "CONTOUR", "APRILTAG"):
            settings = cv2.aruco.DetectorParameters()
            settings.markerBorderBits = 2 if board.kind == "aprilgrid" else 1
            settings.cornerRefinementMethod = getattr(cv2.aruco, f"CORNER_REFINE_{method}")
            corners, tags, _ = cv2.aruco.ArucoDetector(dictionary(board.dictionary), settings).detectMarkers(
                grey
            )
            own = np.isin(np.ravel([] if tags is None else tags), board.marker_ids)
            if not own.any():
                continue
            tags, corners, ids = np.ravel(tags)[own], np.reshape(corners, (-1, 4, 2))[own], np.arange(4)
            if board.kind == "aprilgrid":
                width = 2 * board.columns
                first = 2 * width * (tags // board.columns) + 2 * (tags % board.columns)
                ids = np.add.outer(first, [1, 0, width, width + 1]).ravel()
            found |= (
                with_subpix(grey, ids, corners, "markers") if method == "NONE" else {method: (ids, corners)}
            )
    return {name: (ids, np.float64(pixels).reshape(-1, 2)) for name, (ids, pixels) in found.items()}


def rms(errors):
    return np.sqrt(np.mean(np.sum(np.concatenate(errors) ** 2, axis=1)))


def calibrated(views, size, wide):
    """A function from (points, rvec and tvec) to pixels, with K and the distortion."""
    points, pixels = ([np.float32(view[i]) for view in views] for i in (0, 1))
    if not wide:
        _, K, dist, *_ = cv2.calibrateCamera(points, pixels, size, None, None)
        return lambda p, pose: cv2.projectPoints(p, pose[:3], pose[3:], K, dist)[0].reshape(-1, 2), K, dist

    # cv2.fisheye.calibrate fails on some subsets, so its model is fitted here, from an equidistant guess.
    def lens_of(x):
        K, dist = np.array([[x[0], 0, x[2]], [0, x[1], x[3]], [0, 0, 1]]), x[4:8].copy()
        return (
            lambda p, pose: cv2.fisheye.projectPoints(p[None], pose[:3], pose[3:], K, dist)[0].reshape(-1, 2),
            K,
            dist,
        )

    def residuals(x):
        project = lens_of(x)[0]
        return np.concatenate(
            [project(p, pose) - uv for (p, uv), pose in zip(views, x[8:].reshape(-1, 6), strict=True)]
        ).ravel()

    guess = np.array([size[0] / 3.2, size[0] / 3.2, size[0] / 2, size[0] / 2, 0, 0, 0, 0])
    poses = [posed(*view, lens_of(guess), True).x for view in views]
    return lens_of(least_squares(residuals, np.concatenate([guess, *poses]), method="lm", x_scale="jac").x)


def posed(points, pixels, lens, wide):
    project, K, dist = lens
    if wide:  # look straight at the board, since its corners may lie near 90° off axis
        offsets = (pixels - K[:2, 2]) / np.diag(K)[:2]
        angles = np.linalg.norm(offsets, axis=1, keepdims=True)
        rays = np.column_stack([offsets / angles * np.sin(angles), np.cos(angles)])
        turn = Rotation.align_vectors([rays.mean(axis=0)], [[0, 0, 1]])[0]
        rays = turn.inv().apply(rays)
        _, rvec, tvec = cv2.solvePnP(
            points, rays[:, :2] / rays[:, 2:], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
        )
        start = np.concatenate(
            [(turn * Rotation.from_rotvec(rvec.ravel())).as_rotvec(), turn.apply(tvec.ravel())]
        )
    else:
        start = np.concatenate(cv2.solvePnP(points, pixels, K, dist)[1:]).ravel()
    return least_squares(lambda pose: (project(points, pose) - pixels).ravel(), start, method="lm")


def held_out(views, size, wide):
    errors = []
    for fold in range(FOLDS):
        lens = calibrated([view for i, view in enumerate(views) if i % FOLDS != fold], size, wide)
        errors += [posed(*view, lens, wide).fun.reshape(-1, 2) for view in views[fold::FOLDS]]
    return rms(errors)
