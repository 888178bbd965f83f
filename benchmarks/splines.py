"""The spline lens beside mrcal, and on generated lenses that no formula follows."""

import math
import pickle
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import posefit
from benchmarks.photos import DATA
from benchmarks.timing import race, report
from posefit import Camera, Spline
from posefit.cli.corners import detections_in_file
from posefit.detection.scenes import scene_of
from posefit.scene.board_views import board_poses
from posefit.scene.boards import parse_board
from posefit.tasks.calibration.api import unknown_camera

SIZE = 1280, 960
POINTS = np.array(parse_board("chessboard:10x8:30mm").points)
WIDE = Camera("unified", SIZE, f=1000, xi=1.2, k1=-0.05)
_FISHEYE = DATA / "corners-mrcal-fisheye"

# These run in the system's Python, for which Debian builds mrcal. The time leaves out its imports.
_CALIBRATE = """
import mrcal, cv2, runpy, sys, time
sys.argv, began = sys.argv[1:], time.perf_counter()
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    seconds = time.perf_counter() - began
    print(seconds, *mrcal.cameramodel("camera-0.cameramodel").optimization_inputs()["calobject_warp"])
"""
_PROJECT = """
import mrcal, numpy, pickle, sys
rays = numpy.array(pickle.load(sys.stdin.buffer))
pickle.dump(mrcal.project(rays, *mrcal.cameramodel(sys.argv[1]).intrinsics()).tolist(), sys.stdout.buffer)
"""


def rippled(rng, ripple_px=0.7):
    """A lens behind uneven glass."""
    knots = gaussian_filter(rng.normal(size=(12, 15, 2)), (1, 1, 0))
    return Camera("spline", SIZE, f=700, k1=0.02).with_spline(
        Spline(knots / knots.std() * ripple_px / 700, 104)
    )


def views_of(rng, camera, count, noise=0.15, pupil=0.0):
    """Pixels, and poses. The entrance pupil lies `pupil` θ² ahead of the camera's centre."""
    poses = board_poses(rng, camera, POINTS, count)
    in_cam = np.array([pose.apply(POINTS) for pose in poses])
    shifted = in_cam.copy()
    for _ in range(5):
        angles = np.arccos(shifted[..., 2] / np.linalg.norm(shifted, axis=-1))
        shifted[..., 2] = in_cam[..., 2] - pupil * angles**2
    return rng.normal(camera.project(shifted), noise), poses


def calibrated(pixels, **options):
    return posefit.calibrate([POINTS] * len(pixels), list(pixels), SIZE, **options)


def errors_over_image(result, truth):
    """Each cell's distance from the true lens in pixels, and the uncertainty that the result states there."""
    stated = np.array(result.calibration.cameras[0].uncertainty_px, float)
    difference = posefit.compare(truth, result.camera).distances
    rows, columns = (
        ((np.arange(own) + 0.5) / own * (other - 1)).round().astype(int)
        for own, other in zip(stated.shape, difference.shape, strict=True)
    )
    return difference[rows][:, columns], stated


def trust(trials=30):
    """Generated lenses under `auto`: what is chosen, its median error, and whether the stated uncertainty covers it."""
    cases = {
        "a smooth lens, 60 views": lambda rng: (WIDE, 60, 0.0),
        "ripples of 0.7 px, 60 views": lambda rng: (rippled(rng), 60, 0.0),
        "ripples of 0.7 px, 25 views": lambda rng: (rippled(rng), 25, 0.0),
        "a pupil that moves 3 mm, 60 views": lambda rng: (WIDE, 60, 0.003),
        "a pupil that moves 3 mm, 20 views": lambda rng: (WIDE, 20, 0.003),
    }
    for name, make in cases.items():
        rows = []
        for seed in range(trials):
            truth, count, pupil = make(rng := np.random.default_rng(seed))
            result = calibrated(views_of(rng, truth, count, pupil=pupil)[0])
            error, stated = errors_over_image(result, truth)
            is_wrong = result.verdict == "good" and np.nanmedian(error / stated) > 5
            covered = np.mean((error < 1.73 * stated)[error >= 0])  # the 95% circle of an RMS distance
            rows.append(
                (
                    result.camera.model == "spline",
                    result.verdict == "good",
                    is_wrong,
                    covered,
                    np.nanmedian(error),
                )
            )
        spline, good, wrong, covered, error = np.mean(rows, axis=0)
        print(
            f"  {name:<36} spline {spline:4.0%}  good {good:4.0%}  wrong {wrong:3.0%}",
            f" covered {covered:4.0%}  error {error:.2f} px",
        )


def beside_mrcal():
    """16 × 11 knots on corners-mrcal-fisheye. Each half's lens and board, judged on the other half's views."""
    if not (command := shutil.which("mrcal-calibrate-cameras")):
        print("  mrcal is not installed: apt-get install mrcal")
        return
    header, *lines = (_FISHEYE / "corners.vnl").read_text().splitlines(keepends=True)
    views, board = (
        ["".join(lines[k : k + 100]) for k in range(0, len(lines), 100)],
        parse_board("chessboard:10x10:77mm"),
    )
    with tempfile.TemporaryDirectory() as name:
        folder, scenes = Path(name), {}
        for part, own in {"even": views[::2], "odd": views[1::2], "all": views}.items():
            (folder / f"{part}.vnl").write_text(header + "".join(own))
            found = detections_in_file(folder / f"{part}.vnl", board, "6016x4016", {}, {})
            scenes[part] = scene_of(found, board, [unknown_camera((6016, 4016), "spline", knots=(16, 11))])
        for part, other in ("even", "odd"), ("odd", "even"), ("all", None):
            peer, camera, points = _mrcal_fit(command, folder, part, np.array(board.points))
            (ours,) = race(lambda scene=scenes[part]: posefit.solve(scene).cameras, rounds=3)
            note, result = "", posefit.solve(scenes[part])
            if other:
                fitted = np.array([[point.x, point.y, point.z] for point in result.points])
                errors = (
                    _held_out(*each, scenes[other]) for each in ((result.camera, fitted), (camera, points))
                )
                note = "held out, RMS and median: {:.2f} {:.2f} px against {:.2f} {:.2f}".format(
                    *np.ravel(list(errors))
                )
            report(f"{part} views", ours, peer, note)
        result.camera.save(folder / "ours.cameramodel", "mrcal")
        for label, path, camera in (
            (
                "splined.cameramodel",
                _FISHEYE / "splined.cameramodel",
                Camera.load(_FISHEYE / "splined.cameramodel"),
            ),
            ("a file that posefit wrote", folder / "ours.cameramodel", result.camera),
        ):
            print(f"  {label}: projections differ by at most {_largest_difference(camera, path):.1e} px")


def _mrcal_fit(command, folder, part, points):
    """Its seconds, its camera and its board."""
    flags = (
        f"--corners-cache {part}.vnl --focal 2000 --imagersize 6016 4016 --object-spacing 0.077 --object-width-n 10 "
        "--lensmodel LENSMODEL_SPLINED_STEREOGRAPHIC_order=3_Nx=16_Ny=11_fov_x_deg=150 --outdir . frame*.jpg"
    )
    run = subprocess.run(
        ["/usr/bin/python3", "-c", _CALIBRATE, command, *flags.split()],
        cwd=folder,
        capture_output=True,
        check=True,
    )
    seconds, *warp = map(float, run.stdout.split()[-3:])
    across = 2 * (points[:, :2] - points[:, :2].min(axis=0)) / np.ptp(points[:, :2], axis=0) - 1
    points[:, 2] = (1 - across**2) @ warp
    return seconds, Camera.load(folder / "camera-0.cameramodel"), points


def _held_out(camera, points, scene):
    """The RMS, with each error capped at 3 px, and the median."""
    errors = []
    for frame in scene.frames:
        pose = posefit.fit_pose(
            points[frame.point_idx], frame.pixels, camera, outliers="keep", loss="cauchy"
        ).pose
        errors += np.linalg.norm(
            camera.project(pose.apply(points[frame.point_idx])) - frame.pixels, axis=1
        ).tolist()
    return math.sqrt(np.mean(np.fmin(errors, 3.0) ** 2)), np.nanmedian(errors)


def _largest_difference(camera, path):
    rays = camera.unproject(np.random.default_rng(0).uniform(0, camera.size, (20_000, 2)))
    rays = rays[~np.isnan(rays[:, 0])]
    run = subprocess.run(
        ["/usr/bin/python3", "-c", _PROJECT, path],
        input=pickle.dumps(rays.tolist()),
        capture_output=True,
        check=True,
    )
    return np.abs(pickle.loads(run.stdout) - camera.project(rays)).max()
