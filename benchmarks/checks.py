"""`posefit check` on real sets: half of the photos calibrate, and the other half check."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

import posefit
from benchmarks.halves import real_scenes
from benchmarks.photos import APRILGRID, DATA
from posefit import Pose
from posefit.detection.scenes import scene_of
from posefit.scene.boards import parse_board
from posefit.scene.names import subset
from posefit.tasks.board_search import find_board
from posefit.tasks.calibration.api import unknown_camera
from posefit.tasks.check.pipeline import check_scene

PAIRS = [
    ("photos-opencv-stereo", ("left*.jpg", "right*.jpg"), "chessboard:9x6:25mm"),
    ("photos-aprilgrid-euroc", ("*_0.jpg", "*_1.jpg"), APRILGRID),
]


def altered(rig):
    """The last camera's focal length 2% off either way; in a rig, that camera rotated by 0.3° about x, y and z."""
    *others, last = rig.cameras
    for zoom in 1.02, 0.98:
        yield replace(rig, cameras=(*others, last.replace(fx=zoom * last.fx, fy=zoom * last.fy)))
    for axis in np.eye(3) if others else ():
        yield replace(
            rig,
            poses=(*rig.poses[:-1], Pose.from_opencv(axis * math.radians(0.3), [0, 0, 0]) @ rig.poses[-1]),
        )


def real_pairs():
    for folder, patterns, text in PAIRS:
        files = {name: sorted((DATA / folder).glob(each)) for name, each in zip("ab", patterns, strict=True)}
        board, found, _ = find_board(files, parse_board(text), {})
        yield folder, scene_of(found, board, list(map(unknown_camera, found.sizes, ["auto"] * 2, files)))


def checks():
    """for each half with a good calibration: the verdict on it, and on it with its focal length or rotation altered"""
    rng, of_few = np.random.default_rng(0), {3: Counter(), 4: Counter()}
    for name, scene in *real_scenes(with_bundles=False), *real_pairs():
        whole = posefit.solve(scene).rig
        for count in [*of_few] * 12 * (len(scene.pose_idx) > 4):
            names = set(rng.choice(list(scene.pose_idx), count, replace=False))
            few = subset(scene, (each for each in scene.frames if each.name in names))
            of_few[count][check_scene(few, whole, None).verdict] += 1
        for half in 0, 1:
            used, new = (
                subset(scene, (each for each in scene.frames if scene.pose_idx[each.name] % 2 == k))
                for k in (half, 1 - half)
            )
            if (stored := posefit.solve(used)).verdict == "good":
                own, *rest = (
                    check_scene(new, rig, None).verdict for rig in (stored.rig, *altered(stored.rig))
                )
                print(f"  {name:40} {len(new.pose_idx):3} frames  {own:13} {' '.join(rest)}", flush=True)
    for count, verdicts in of_few.items():
        print(f"  each whole set's calibration, on {count} of its frames: {dict(verdicts)}")
