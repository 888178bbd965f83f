"""Matches between two views with a known relative pose."""

import itertools
import math
from collections import Counter

import numpy as np

import posefit
from benchmarks.pose_assumptions import smooth_field

CAMERA = posefit.Camera(size=(1024, 768), f=800)


def two_views(
    rng,
    count=500,
    noise=0.5,
    wrong=0.0,
    baseline=1.0,
    flat=0.0,
    motion=None,
    cameras=(CAMERA, CAMERA),
    waves=None,
):
    """(pixels_a, pixels_b, b_from_a). Points lie 4 to 12 away, the share `flat` of them on one plane.

    The share `wrong` of the matches are random. They come first, and then those off the plane. `waves` is the
    length of smooth errors in the second photo.
    """
    direction = rng.normal(size=3) if motion is None else np.array(motion, dtype=float)
    direction /= np.linalg.norm(direction)
    b_from_a = posefit.Pose.from_opencv(rng.normal(0, 0.1, 3), direction)
    moved = posefit.Pose(*b_from_a.seven[:4], *baseline * direction)
    rays = cameras[0].unproject(rng.uniform(0, cameras[0].size, (20 * count, 2)))
    normal = np.array([*rng.uniform(-0.5, 0.5, 2), 1.0])
    views = []
    for distances in rng.uniform(4, 12, len(rays)), 7 / (rays @ normal):
        points = rays * distances[:, None]
        both = np.hstack([cameras[0].project(points), cameras[1].project(moved.apply(points))])
        views.append(both[((both[:, 2:] > 0) & (both[:, 2:] < cameras[1].size)).all(axis=1)])
    mistaken = round(wrong * count)
    on_plane = round(flat * (count - mistaken))
    pixels = np.vstack([views[0][: count - on_plane], views[1][::-1][:on_plane]]) + rng.normal(
        0, noise, (count, 4)
    )
    if waves:
        pixels[:, 2:] += smooth_field(rng, pixels[:, 2:], waves)
    pixels[:mistaken, 2:] = rng.uniform(0, cameras[1].size, (mistaken, 2))
    return pixels[:, :2].copy(), pixels[:, 2:].copy(), b_from_a


def pairs_of_model(folder, fewest=50):
    """(pixels_a, pixels_b, b_from_a, camera) for each two photos of a COLMAP model that share so many tracks."""
    scene = posefit.load(folder)
    for a, b in itertools.combinations(scene.frames, 2):
        _, in_a, in_b = np.intersect1d(a.point_idx, b.point_idx, return_indices=True)
        if len(in_a) >= fewest:
            b_from_a = posefit.Pose(**b.start) @ posefit.Pose(**a.start).inverse()
            direction = b_from_a.translation / np.linalg.norm(b_from_a.translation)
            unit = posefit.Pose(*np.sign(b_from_a.qw) * np.array(b_from_a.seven[:4]), *direction)
            yield a.pixels[in_a], b.pixels[in_b], unit, scene.cameras[0].camera


def scores(fit, truth):
    """How far qx to tz are off, each in its own standard deviations."""
    return abs(np.subtract(fit.pose.seven, truth.seven)[1:]) / list(fit.std.values())[1:]


def angles_off(pose, truth):
    """In degrees: of the rotation, and of the translation's direction."""
    rotation = 2 * math.acos(min(abs(np.dot(pose.seven[:4], truth.seven[:4])), 1.0))
    cosine = pose.translation @ truth.translation / np.linalg.norm(pose.translation)
    return math.degrees(rotation), math.degrees(math.acos(np.clip(cosine, -1, 1)))


def generated(scenes, focal=0.0, terms=None, **case):
    """Fits with their truth. The stated focal length is off by the share `focal`, and the lens has other `terms`."""
    rng = np.random.default_rng(0)
    for index in range(scenes):
        a, b, truth = two_views(rng, **{"count": 300} | case)
        camera = posefit.Camera(size=CAMERA.size, f=CAMERA.fx * (1 + focal * (-1) ** index), **terms or {})
        yield posefit.fit_relative_pose(a, b, camera, camera), truth


def outcomes(fits):
    """The count of each verdict; and of the good, how many are five deviations off, and what 95% intervals cover."""
    fits = list(fits)
    good = np.reshape([scores(fit, truth) for fit, truth in fits if fit.verdict == "good"], (-1, 6))
    coverage = np.mean(good < 1.96) if len(good) else np.nan
    return Counter(fit.verdict for fit, _ in fits), int((good > 5).any(axis=1).sum()), coverage
