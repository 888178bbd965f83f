"""How fast an experiment runs, from its keys to its table."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

import posefit
from benchmarks.timing import race, report
from posefit.scene.synthetic import random_view

TRIALS, SIGMA = 100_000, 0.5


def experiment():
    """run_experiment against a loop that adds noise and calls cv2.solvePnP: 100,000 trials of 20 points"""
    rng = np.random.default_rng(0)
    view = random_view(rng, 20)
    matrix, distortion = view.camera.to_opencv()
    scene = {"camera": view.camera, "points": view.points, "pose": view.pose}
    keys = {"scene": scene, "noise": {"sigma": SIGMA}, "trials": TRIALS}

    def peer():
        return [cv2.solvePnP(view.points, view.noisy(rng, SIGMA), matrix, distortion) for _ in range(TRIALS)]

    with ThreadPoolExecutor(1) as one:
        ours, alone, theirs = race(
            lambda: posefit.run_experiment(keys), lambda: posefit.run_experiment(keys, one), peer, rounds=2
        )
    row = posefit.run_experiment(keys)[0]
    ratios = [f"{row[f'{name}_spread'] / row[f'{name}_bound']:.3f}" for name in ("position", "angle")]
    report("all cores", ours, theirs, f"spread over the bound: {' and '.join(ratios)}")
    report("one core", alone, theirs)
