"""How far poses and their verdicts can be trusted, against known truth. The tests run these with fewer trials."""

import itertools
from collections import Counter

import numpy as np

import posefit
from benchmarks import scenes
from posefit.geometry.pose import PLACE, SEVEN
from posefit.scene.synthetic import CAMERA, perturbed, random_view, view_of

CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def share_converged_in_four(trials):
    rng, hits = np.random.default_rng(1), 0
    for _ in range(trials):
        view = view_of(CUBE, CAMERA, random_view(rng, 1, distance=rng.uniform(5, 12)).pose)
        start = perturbed(rng, view.pose, np.zeros(3), 30, 0.2)
        fit = posefit.fit_pose(CUBE, view.noisy(rng, 0.5), CAMERA, start, restarts=0)
        hits += fit.verdict == "good" and fit.iterations[:5][-1].rms_px <= 1.01 * fit.rms_px
    return hits / trials


def convergence():
    """a cube with 0.5 px of noise, started 30° and a fifth of its distance off"""
    print(f"  within 1% of the final RMS after 4 iterations: {share_converged_in_four(3000):.1%}")


def hard_scene_shares(trials, seed=2):
    rng, counts = np.random.default_rng(seed), Counter()
    for _ in range(trials):
        view = scenes.hard_view(rng)
        pixels = view.noisy(rng, 0.7)
        lowest = scenes.lowest_rms(rng, view, pixels)
        counts["missed"] += (
            not posefit.fit_pose(view.points, pixels, CAMERA, outliers="keep").rms_px < 1.001 * lowest
        )
        fit = posefit.fit_pose(view.points, pixels, CAMERA)
        counts[fit.verdict] += 1
        counts["good yet 20° off"] += fit.verdict == "good" and fit.pose.angle_to(view.pose) > 20
    return {key: count / trials for key, count in counts.items()}


def share_of_easy_scenes_good(trials):
    rng = np.random.default_rng(3)
    views = (scenes.easy_view(rng) for _ in range(trials))
    return np.mean(
        [posefit.fit_pose(view.points, view.noisy(rng, 0.7), CAMERA).verdict == "good" for view in views]
    )


def minima():
    """3,000 hard scenes and 3,000 easy ones, with 0.7 px of noise"""
    for key, share in sorted(hard_scene_shares(3000).items()):
        print(f"  hard, {key}: {share:.2%}")
    print(f"  easy, good: {share_of_easy_scenes_good(3000):.2%}")


def coverage_and_loss(trials, count, **keywords):
    """Each value's share of 95% intervals that hold the truth, and the error over plain least squares'."""
    rng, covered, errors = np.random.default_rng(count), Counter(), np.zeros(2)
    for _ in range(trials):
        view = random_view(rng, count)
        pixels = view.noisy(rng, 1.0)
        fit = posefit.fit_pose(view.points, pixels, CAMERA, **keywords)
        plain = posefit.refine_pose(view.points, pixels, CAMERA, view.pose)
        errors += [np.sum((pose.position - view.pose.position) ** 2) for pose in (fit.pose, plain)]
        sign = np.sign(np.dot(fit.pose.seven[:4], view.pose.seven[:4]))
        for name in SEVEN + PLACE:
            error = getattr(fit.pose, name) * (sign if name[0] == "q" else 1) - getattr(view.pose, name)
            covered[name] += abs((error + 180) % 360 - 180) <= 1.96 * fit.std[name]
    return {name: hits / trials for name, hits in covered.items()}, np.sqrt(errors[0] / errors[1])


def landmark_coverage(trials):
    """Six landmarks 100 m to 1 km away with 4 m of error, and a nominal focal length about 3% off."""
    rng, covered, size = np.random.default_rng(4), np.zeros(3), (4000, 3000)
    nominal = posefit.Camera(size=size, focal_35mm=26)
    for _ in range(trials):
        camera = posefit.Camera(size=size, f=nominal.fx * rng.normal(1, 0.03))
        truth = posefit.Pose.from_place(0, 0, 2, rng.uniform(0, 360), rng.uniform(0, 10), rng.normal(0, 2))
        pixels = rng.uniform([200, 800], [3800, 1900], (6, 2))
        points = truth.inverse().apply(camera.unproject(pixels) * 10 ** rng.uniform(2, 3, (6, 1)))
        fit = posefit.fit_pose(rng.normal(points, 4), rng.normal(pixels, 2), nominal, point_sigma=4)
        covered += np.abs(fit.pose.position - truth.position) <= 1.96 * np.array(
            [fit.std[name] for name in "xyz"]
        )
    return covered / trials


def marker_coverage(trials, distance, tilt, sigma=0.4):
    """Of the good fits of a square, 2 units wide: the share whose intervals hold the true x and y."""
    corners = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])
    truth = posefit.Pose.from_opencv([np.radians(tilt), 0, 0], [0, 0, distance])
    pixels = np.random.default_rng(5).normal(CAMERA.project(truth.apply(corners)), 0.4, (trials, 4, 2))
    fits = posefit.fit_poses(corners, pixels, CAMERA, sigma=sigma)
    hits = [abs(fits.values[name] - getattr(truth, name)) <= 1.96 * fits.std[name] for name in "xy"]
    return np.mean(hits, where=fits.verdicts == "good")


def coverage():
    """how often value ± 1.96 std holds the truth, over 1,500 trials"""
    for count, keywords in (6, {}), (20, {}), (100, {}), (20, {"sigma": 1.0}):
        shares, loss = coverage_and_loss(1500, count, **keywords)
        span = f"{min(shares.values()):.1%} to {max(shares.values()):.1%}"
        print(
            f"  {count} points{', sigma stated' if keywords else ''}: {span}; error {loss:.3f} of least squares'"
        )
    shares = [marker_coverage(1500, distance, tilt) for distance in (8, 16, 32) for tilt in (0, 5, 10, 25)]
    print(f"  a marker of 50 to 200 px, tilted by 0° to 25°: {min(shares):.1%} to {max(shares):.1%}")
    shares = [marker_coverage(6000, 16, tilt, sigma=None) for tilt in (0, 5, 10, 25)]
    print(f"  one of 100 px, with no sigma stated: {min(shares):.1%} to {max(shares):.1%}")
    print(f"  landmarks, x y z: {' '.join(f'{share:.1%}' for share in landmark_coverage(1500))}")
