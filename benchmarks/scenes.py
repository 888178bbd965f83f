"""The kinds of scene on which poses are measured, and the peers' forms of them."""

import numpy as np
import poselib

from posefit import Camera, Pose, Spline
from posefit.geometry.lenses.models import OPENCV_TERMS
from posefit.scene.synthetic import CAMERA, random_view

DISTORTED = Camera("opencv4", (1280, 720), fx=800, fy=800, k1=-0.2, k2=0.05, p1=0.001, p2=-0.001)
LENSES = {"pinhole": CAMERA, "opencv4": DISTORTED}
_LINEAR = {"size": (1280, 720), "fx": 800, "fy": 790, "cx": 630, "cy": 370, "skew": 0.7}
_WIDE = _LINEAR | {"size": (1280, 1280), "fx": 300, "fy": 297, "cy": 650}
_BROWN = (-0.2, 0.05, 0.001, -0.002, 0.01, 0.03, -0.01, 0.004, 0.002, -0.001, 0.003, 0.001, 0.02, -0.01)
_SPLINE = Spline(np.random.default_rng(0).normal(0, 0.01, (9, 10, 2)), 240)
EVERY_MODEL = {
    **{
        model: Camera(model, **_LINEAR, **dict(zip(OPENCV_TERMS[:count], _BROWN, strict=False)))
        for model, count in {
            "pinhole": 0,
            "radial": 2,
            **{f"opencv{n}": n for n in (4, 5, 8, 12, 14)},
        }.items()
    },
    "fisheye": Camera("fisheye", **_WIDE, k1=0.01, k2=-0.002, k3=0.0003, k4=-0.00002),
    "unified": Camera("unified", **_WIDE, xi=1.2, k1=-0.1, k2=0.02, p1=0.001, p2=-0.002),
    "double_sphere": Camera("double_sphere", **_WIDE, xi=-0.2, alpha=0.58),
    "spline": Camera("spline", **_WIDE, k1=-0.02, p1=0.001, p2=-0.002).with_spline(_SPLINE),
}
MAP_ORIGIN = (512_345.0, 6_695_578.0, 780.0)


def hard_view(rng):
    """4 to 9 points, flat or nearly so, 20 to 200 px across, and a third of them in map coordinates."""
    return random_view(
        rng,
        rng.integers(4, 10),
        distance=8 * 10 ** rng.uniform(0, 1),
        thickness=rng.choice([0, 0.01, 0.1]),
        tilt=rng.uniform(0, 75),
        origin=MAP_ORIGIN if rng.random() < 1 / 3 else (0, 0, 0),
    )


def easy_view(rng):
    return random_view(rng, rng.integers(6, 40), distance=rng.uniform(4, 8))


def with_outliers(rng, view, share, sigma=0.5):
    """Noisy pixels, of which `share` lie anywhere in the image; and which those are."""
    pixels, wrong = view.noisy(rng, sigma), rng.permutation(len(view.pixels)) < share * len(view.pixels)
    pixels[wrong] = rng.uniform(0, view.camera.size, (wrong.sum(), 2))
    return pixels, wrong


def poselib_camera(camera):
    matrix, distortion = camera.to_opencv()
    terms = [matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2]]
    model, terms = ("PINHOLE", terms) if camera.model == "pinhole" else ("OPENCV", [*terms, *distortion])
    return poselib.Camera(model, terms, *camera.size)


def poselib_pose(pose):
    converted = poselib.CameraPose()
    converted.R, converted.t = pose.rotation_matrix, pose.translation
    return converted


def from_poselib(pose):
    return Pose(*pose.q, *pose.t)


def rms(points, pixels, camera, pose):
    return float(np.sqrt(2 * np.mean((camera.project(pose.apply(points)) - pixels) ** 2)))


def lowest_rms(rng, view, pixels, starts=40):
    """The best minimum that PoseLib's refiner reaches from the truth and from many random rotations."""
    centre = view.points.mean(axis=0)
    points, shift, camera = view.points - centre, view.pose.apply(centre)[0], poselib_camera(view.camera)
    options = {"loss_type": "TRIVIAL", "max_iterations": 300}
    rotations = [view.pose.seven[:4], *rng.normal(size=(starts, 4))]
    ends = [
        poselib.refine_absolute_pose(pixels, points, poselib_pose(Pose(*q, *shift)), camera, options)[0]
        for q in rotations
    ]
    return np.nanmin([rms(points, pixels, view.camera, from_poselib(end)) for end in ends])
