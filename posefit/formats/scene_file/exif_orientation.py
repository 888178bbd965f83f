"""The camera of a photo whose EXIF orientation rotates it by 90°."""

from typing import Any

import numpy as np

from posefit.errors import InputError
from posefit.formats.camera_keys import keys_of
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.spline import Spline, degrees_across
from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Floats

SIDEWAYS = {5: (1, 1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}
"""EXIF orientation → (a, b), where the upright photo's axes are x' = a·y and y' = b·x."""
UPRIGHT_FROM_SENSOR = {6: Pose(qw=0.5**0.5, qz=0.5**0.5), 8: Pose(qw=0.5**0.5, qz=-(0.5**0.5))}
"""Those that are rotations of the camera. The other two are mirrored."""


def upright_pixels(pixels: Floats, size: tuple[int, int], orientation: int) -> Floats:
    """From the sensor's layout, whose `size` is given, to the upright photo."""
    order = slice(None, None, -1 if orientation in SIDEWAYS else 1)
    signs = np.array({2: (-1, 1), 3: (-1, -1), 4: (1, -1), **SIDEWAYS}.get(orientation, (1, 1)))
    return np.ascontiguousarray(signs * pixels[:, order] + (signs < 0) * np.subtract(size[order], 1))


def turned_upright(camera: Camera, orientation: int) -> Camera:
    """`camera` is for the sensor's layout; the result sees the same rays in the upright photo."""
    assert camera.size is not None
    if camera.skew or camera.tau_x or camera.tau_y:
        raise InputError(
            "size",
            "is that of the photo rotated by 90°, and a camera with skew or a tilted sensor cannot be rotated. "
            "Remove the photo's EXIF orientation, and give the pixels in the sensor's layout.",
        )
    (a, b), (width, height) = SIDEWAYS[orientation], camera.size
    rotated = {
        "fx": camera.fy,
        "fy": camera.fx,
        "cx": camera.cy if a > 0 else height - 1 - camera.cy,
        "cy": camera.cx if b > 0 else width - 1 - camera.cx,
        "p1": b * camera.p2,
        "p2": a * camera.p1,
        "s1": a * camera.s3,
        "s2": a * camera.s4,
        "s3": b * camera.s1,
        "s4": b * camera.s2,
        "size": (height, width),
    }
    keys: dict[str, Any] = {
        name: rotated.get(name, value) for name, value in keys_of(camera.with_spline(None)).items()
    }
    return Camera(**keys).with_spline(camera.spline and _turned_spline(camera.spline, a, b))


def _turned_spline(spline: Spline, a: int, b: int) -> Spline:
    knots = spline.knots.transpose(1, 0, 2)[::b, ::a, ::-1] * (a, b)
    return Spline(knots, degrees_across(spline.spacing * (knots.shape[1] - spline.order)), spline.order)
