"""Poses whose assumptions fail, and sound ones that must not be blamed. The tests run these with fewer trials.

Each generator gives a fit and the true pose.
"""

import itertools
import json
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import posefit
from benchmarks.scenes import with_outliers
from posefit import Pose
from posefit.detection.detection import Detection
from posefit.geometry.pose import PLACE
from posefit.scene.boards import parse_board
from posefit.scene.synthetic import CAMERA, perturbed, random_directions, random_view, view_of


def wide_view(rng, count):
    """Points all over the image, 3 to 9 units away."""
    pose, pixels = random_view(rng, 1).pose, rng.uniform(20, np.subtract(CAMERA.size, 20), (count, 2))
    return view_of(
        pose.inverse().apply(CAMERA.unproject(pixels) * rng.uniform(3, 9, (count, 1))), CAMERA, pose
    )


def board_view(rng, count):
    return random_view(rng, count, distance=3, thickness=0, tilt=40)


def wrong_lens(rng, count=50, focal=0.0, make_view=random_view, sigma=0.5, prior=None, **terms):
    view = make_view(rng, count)
    camera = posefit.Camera(size=CAMERA.size, f=CAMERA.fx * (1 + focal * rng.choice([-1, 1])), **terms)
    priors = {"f": (camera.fx, prior * camera.fx)} if prior else {}
    return posefit.fit_pose(view.points, view.noisy(rng, sigma), camera, priors=priors), view.pose


def second_motion(rng, degrees, count=200, share=0.5, wrong=0.0, **options):
    view = random_view(rng, count)
    pixels, moved = with_outliers(rng, view, wrong)[0], rng.random(count) < share
    other = perturbed(rng, view.pose, np.zeros(3), degrees, degrees / 200)
    pixels[moved] += (CAMERA.project(other.apply(view.points)) - view.pixels)[moved]
    return posefit.fit_pose(view.points, pixels, CAMERA, **options), view.pose


def moved_in_depth(rng, degrees, count=100):
    """Half of a deep scene has turned about its centre and shifted, so the two motions differ unevenly."""
    pixels, pose = rng.uniform(0.03, 0.97, (count, 2)) * CAMERA.size, posefit.Pose.from_place(heading=40)
    points = pose.inverse().apply(CAMERA.unproject(pixels) * rng.uniform(4, 12, (count, 1)))
    other = perturbed(rng, pose, points.mean(axis=0), degrees, degrees / 200)
    pixels[::2] = CAMERA.project(other.apply(points[::2]))
    return posefit.fit_pose(points, rng.normal(pixels, 0.4), CAMERA), pose


def repeated_structure(rng, count=120):
    """Half the pixels are matched to the like point of the next window along a wall."""
    view = random_view(rng, count, thickness=0.2, tilt=30)
    points = view.points + np.outer(rng.random(count) < 0.5, [0.5, 0, 0])
    return posefit.fit_pose(points, view.noisy(rng, 0.5), CAMERA), view.pose


def marker_view(rng):
    return random_view(rng, 4, distance=rng.uniform(10, 40), thickness=0, tilt=rng.uniform(0, 50))


def near_copies(rng, times=3):
    view = marker_view(rng)
    pixels = rng.normal(np.tile(view.noisy(rng, 0.7), (times, 1)), 0.05)
    return posefit.fit_pose(np.tile(view.points, (times, 1)), pixels, CAMERA), view.pose


def smooth_field(rng, pixels, wavelength):
    """A pixel RMS of random waves in each coordinate."""
    waves = rng.normal(0, 2 * np.pi / wavelength / np.sqrt(2), (2, 2, 8))
    return np.sin(pixels @ waves + rng.uniform(0, 2 * np.pi, (2, 1, 8))).sum(axis=2).T / 2


def smooth_errors(rng, wavelength, make_view=wide_view, count=400):
    view = make_view(rng, count)
    errors = smooth_field(rng, view.pixels, wavelength)
    return posefit.fit_pose(view.points, view.noisy(rng, 0.3) + errors, CAMERA), view.pose


def tag_map(world_from_tags):
    tags = [
        {
            "ID": number,
            "pose": {
                "translation": dict(zip("xyz", pose.seven[4:], strict=True)),
                "rotation": {"quaternion": dict(zip("WXYZ", pose.seven[:4], strict=True))},
            },
        }
        for number, pose in enumerate(world_from_tags)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "map.json").write_text(json.dumps({"tags": tags}))
        return parse_board("tags:map.json:165mm:36h11", folder)


def moved_tag(rng, count, metres, moved=1):
    """Tags 1.5 to 4 m ahead, with 0.2 px of noise, of which the first have moved."""
    truth = Pose.from_place(z=1, heading=90)
    places = rng.uniform([1.5, -0.6, -0.3], [4, 0.6, 0.3], (count, 3))
    places[:, 1:] *= places[:, :1]
    board = tag_map(
        Pose.from_opencv([0, 0, np.pi + rng.uniform(-0.7, 0.7)], place + np.array([0, 0, 1]))
        for place in places
    )
    points = board.points.copy()
    points[: 4 * moved] += metres * random_directions(rng, moved, 3).repeat(4, axis=0)
    pixels = rng.normal(CAMERA.project(truth.apply(points)), 0.2)
    return posefit.Tracker(CAMERA, board).update(Detection.of(board, np.arange(len(points)), pixels)), truth


def in_a_corner(rng, count, sigma):
    view = random_view(rng, count, distance=12, tilt=45)
    view = view_of(view.points, CAMERA, Pose(1, 0, 0, 0, -4.5, -2.6, 0) @ view.pose)
    return posefit.fit_pose(view.points, view.noisy(rng, sigma), CAMERA), view.pose


def scores(fit, truth):
    """How far the position and the angles are off, each in its own standard deviations."""
    errors = np.subtract(fit.pose.place, truth.place)
    errors[3:] = (errors[3:] + 180) % 360 - 180
    return np.abs(errors) / [fit.std[name] for name in PLACE]


def deviations(fit, truth):
    return scores(fit, truth).max()


def shares(generator, trials, seed=0):
    """Of each verdict, of each warning, and of the fits that are good yet five deviations off."""
    rng, counts = np.random.default_rng(seed), Counter()
    for _ in range(trials):
        fit, truth = generator(rng)
        counts.update({fit.verdict, *(warning.code for warning in fit.warnings)})
        counts["wrong"] += fit.verdict == "good" and deviations(fit, truth) > 5
    return Counter({key: count / trials for key, count in counts.items()})


FAULTS = {
    "focal length 3% off, 50 points": partial(wrong_lens, focal=0.03, make_view=wide_view),
    "focal length 3% off, small target": partial(wrong_lens, focal=0.03),
    "focal length 10% off, small target": partial(wrong_lens, focal=0.1),
    "the same, 20 points": partial(wrong_lens, count=20, focal=0.1),
    "focal length 5% off, flat target": partial(wrong_lens, focal=0.05, make_view=board_view, sigma=0.2),
    "principal point 40 px off": partial(wrong_lens, make_view=wide_view, cx=680, cy=359.5),
    "k1 0.1 off": partial(wrong_lens, make_view=wide_view, k1=0.1),
    **{f"half follow a motion of {each}°": partial(second_motion, degrees=each) for each in (1, 3, 10, 40)},
    **{f"half of a deep scene moves {each}°": partial(moved_in_depth, degrees=each) for each in (1, 2)},
    "10°, and a third are wild": partial(second_motion, degrees=10, wrong=1 / 3),
    "10°, with max_error": partial(second_motion, degrees=10, max_error=2),
    "a quarter follow 10°": partial(second_motion, degrees=10, share=0.25),
    "repeated structure": repeated_structure,
    "four points, three times each": near_copies,
    "the same, once each": partial(near_copies, times=1),
    **{f"waves {each} px long": partial(smooth_errors, wavelength=each) for each in (300, 700, 1500)},
    "waves 400 px long, small target": partial(smooth_errors, wavelength=400, make_view=random_view),
    **{
        f"one of {count} tags moved {100 * metres:.0f} cm": partial(moved_tag, count=count, metres=metres)
        for count, metres in [*itertools.product((2, 3, 4, 8), (0.02, 0.05)), (4, 0.5)]
    },
    "two of 8 tags moved 5 cm": partial(moved_tag, count=8, metres=0.05, moved=2),
}
SOUND = {
    **{f"{count} points": partial(wrong_lens, count=count) for count in (6, 12, 50, 400)},
    **{f"{count} clicks, 3 px": partial(wrong_lens, count=count, sigma=3) for count in (6, 8, 12)},
    "2,000 points, focal length 0.2% off": partial(wrong_lens, count=2000, focal=0.002, make_view=wide_view),
    "the same, small target": partial(wrong_lens, count=2000, focal=0.002),
    "the same, with a prior on f": partial(wrong_lens, count=2000, focal=0.002, prior=0.002),
    "half of 200 matches wild": partial(second_motion, degrees=0, wrong=0.5),
    **{f"{count} tags": partial(moved_tag, count=count, metres=0) for count in (3, 8)},
    "8 points in a corner": partial(in_a_corner, count=8, sigma=0.5),
}


def assumptions(trials=500):
    """how often a pose is good yet five deviations off, and how often a sound one is blamed, over 500 trials"""
    for name, generator in (*FAULTS.items(), *SOUND.items()):
        found = shares(generator, trials)
        wrong, good = found.pop("wrong"), found.pop("good", 0)
        others = ", ".join(f"{key} {share:.1%}" for key, share in found.most_common())
        print(f"  {name:<36} wrong {wrong:6.1%}   good {good:6.1%}   {others}", flush=True)


TARGETS = {
    "12 points, small target": {"count": 12},
    "50 points, small target": {},
    "2,000 points, small target": {"count": 2000},
    "50 points, filling the image": {"make_view": wide_view},
    "50 points, flat target": {"make_view": board_view, "sigma": 0.2},
}
FOCAL_ERRORS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05)


def with_an_exact_lens(target, trials):
    """Each value's share of 95% intervals that hold the truth; and the share of fits whose std of tz is doubled."""
    rng, covered, widened = np.random.default_rng(1), [], []
    for _ in range(trials):
        view = target.get("make_view", random_view)(rng, target.get("count", 50))
        fit = posefit.fit_pose(view.points, view.noisy(rng, target.get("sigma", 0.5)), CAMERA)
        covered.append(scores(fit, view.pose) < 1.96)
        widened.append(fit.std["tz"] > 2 * formal_std_of_tz(view, fit.sigma_px))
    return np.mean(covered, axis=0), np.mean(widened)


def formal_std_of_tz(view, sigma):
    _, jacobian = cv2.projectPoints(view.points, *view.pose.to_opencv(), *CAMERA.to_opencv())
    return sigma * np.sqrt(np.linalg.inv(jacobian[:, :6].T @ jacobian[:, :6])[5, 5])


def focal_errors(trials=2000):
    """with an exact lens: the coverage, and the share widened; then the share that is wrong, by the error in f"""
    print(" " * 56 + "".join(f"{error:7.2%}" for error in FOCAL_ERRORS))
    for name, target in TARGETS.items():
        covered, widened = with_an_exact_lens(target, trials)
        wrong = [shares(partial(wrong_lens, focal=each, **target), trials)["wrong"] for each in FOCAL_ERRORS]
        exact = f"{covered.min():.1%} to {covered.max():.1%} {widened:7.0%}"
        print(f"  {name:<30} {exact} " + "".join(f"{share:7.1%}" for share in wrong), flush=True)
