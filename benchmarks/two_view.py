"""The relative pose: its speed and accuracy beside PoseLib's, and whether its verdicts hold."""

import numpy as np
import poselib

import posefit
from benchmarks.photos import DATA
from benchmarks.timing import race, report
from benchmarks.two_view_scenes import CAMERA, angles_off, generated, outcomes, pairs_of_model, two_views

PEER_CAMERA = {"model": "PINHOLE", "width": 1024, "height": 768, "params": [800, 800, CAMERA.cx, CAMERA.cy]}
CASES = {
    "general": {},
    "50% wrong": {"wrong": 0.5},
    "8 matches": {"count": 8},
    "12 matches": {"count": 12},
    "30 matches, 30% wrong": {"count": 30, "wrong": 0.3},
    "forward, 30% wrong": {"motion": (0, 0, 1), "wrong": 0.3},
    "noise of 3 px": {"noise": 3.0, "wrong": 0.2},
    "short baseline, 30% wrong": {"baseline": 0.1, "wrong": 0.3},
    "tiny baseline, 30% wrong": {"baseline": 0.03, "wrong": 0.3},
    "tiny baseline": {"baseline": 0.04},
    "pure rotation": {"baseline": 0.0},
    "pure rotation, 50% wrong": {"baseline": 0.0, "wrong": 0.5},
    "pure rotation, 20 matches": {"baseline": 0.0, "count": 20},
    "plane": {"flat": 1.0},
    "plane, 50% wrong": {"flat": 1.0, "wrong": 0.5},
    "plane, 20 matches": {"flat": 1.0, "count": 20},
    "95% on a plane, 30% wrong": {"flat": 0.95, "wrong": 0.3},
    "20 random matches": {"count": 20, "wrong": 1.0},
    "3,000 matches": {"count": 3000},
    **{f"focal length {each:.0%} off": {"focal": each} for each in (0.01, 0.03, 0.1)},
    "10% off, 30% wrong": {"focal": 0.1, "wrong": 0.3},
    "k1 0.1 off": {"terms": {"k1": 0.1}},
    "principal point 30 px off": {"terms": {"cx": CAMERA.cx + 30, "cy": CAMERA.cy}},
    "waves 400 px long": {"waves": 400},
}
MODELS = "colmap-lund-door-txt", "colmap-crane-mast-txt"


def _ours(a, b):
    return posefit.fit_relative_pose(a, b, CAMERA, CAMERA).pose


def poselib_pose(a, b):
    pose, _ = poselib.estimate_relative_pose(a, b, PEER_CAMERA, PEER_CAMERA, {}, {})
    return posefit.Pose(*pose.q, *pose.t)


def speed(scenes=20):
    """fit_relative_pose against PoseLib's estimate_relative_pose, with 0.5 px of noise"""
    rng = np.random.default_rng(0)
    for count in 100, 500, 5000:
        for wrong in 0.0, 0.3, 0.6:
            times, errors = [], []
            for _ in range(scenes):
                a, b, truth = two_views(rng, count, wrong=wrong)
                times.append(
                    race(lambda a=a, b=b: _ours(a, b), lambda a=a, b=b: poselib_pose(a, b), rounds=2)
                )
                errors.append([angles_off(fit(a, b), truth) for fit in (_ours, poselib_pose)])
            ours, theirs = np.median(errors, axis=0)
            note = "median errors {:.3f}° and {:.3f}°, the peer's {:.3f}° and {:.3f}°".format(*ours, *theirs)
            report(f"{count} matches, {wrong:.0%} wrong", *np.mean(times, axis=0), note)


def real(name):
    """Fits with COLMAP's pose, which rests on all the photos."""
    for a, b, pose, camera in pairs_of_model(DATA / name):
        yield posefit.fit_relative_pose(a, b, camera, camera), pose


def trust(scenes=200):
    """verdicts of fit_relative_pose on 300 matches; of the good, how many are wrong, and what 95% intervals cover"""
    sets = {name: generated(scenes, **case) for name, case in CASES.items()}
    sets |= {name: real(name) for name in MODELS if (DATA / name).exists()}
    for name, fits in sets.items():
        verdicts, wrong, coverage = outcomes(fits)
        print(f"  {name:<28} wrong {wrong:<3} {coverage:6.1%}   {dict(verdicts)}", flush=True)
