"""How two calibrations of one camera differ, in pixels.

Each pixel's ray under the first is projected by the second. A shifted principal point mostly just rotates
the view, which any pose fitted with that lens would absorb. So the rotation that best aligns the two is taken out.
"""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from posefit.documented import documented
from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.geometry.nearest_lens import rays_over_image
from posefit.geometry.pose import SEVEN, Pose
from posefit.geometry.rig import Rig
from posefit.geometry.transforms import rotation_of_the_middle
from posefit.inference.thresholds import UNUSUAL_CHANCE
from posefit.regression.fit import least_squares
from posefit.runtime.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELLS, _FITTED_EVERY = 160, 5
_MARGIN = 0.02
"""Radians. The rotation is fitted only on rays that both lenses still see after rotating this much further."""


@dataclass(frozen=True, eq=False)
class Comparison:
    first: Camera
    second: Camera
    second_from_first: Pose
    """The rotation that was taken out."""
    pixels: Floats = field(repr=False)
    """(rows, columns, 2): a grid from corner to corner of the image."""
    differences: Floats = field(repr=False)
    """(rows, columns, 2): second − first. NaN where either lens is invalid."""
    unturned_rms_px: float

    @property
    def distances(self) -> Floats:
        return np.asarray(np.linalg.norm(self.differences, axis=-1))

    @property
    def rms_px(self) -> float:
        return _rms(self.differences)

    @property
    def median_px(self) -> float:
        return float(np.nanmedian(self.distances))

    @property
    def worst_px(self) -> float:
        return float(np.nanmax(self.distances))

    @property
    def turn_degrees(self) -> float:
        return self.second_from_first.angle_to(Pose())

    @property
    def compared_share(self) -> float:
        """The share of the image where both lenses are valid."""
        return float(np.mean(~np.isnan(self.distances)))

    def plot(self, title: str = "The difference between two calibrations") -> "Figure":
        from posefit.viewer.comparison import comparison_figure

        return comparison_figure(self, title)


@documented
def compare(first: Camera, second: Camera) -> Comparison:
    """How two calibrations differ over the image, with the rotation that a pose would absorb taken out.

    It gives `rms_px`, `median_px`, `worst_px`, a grid of `pixels` with their `differences`, and `plot()`.

    Args:
        first, second: Each a `Camera`, for images of one size.
    """
    for place, camera in (("first", first), ("second", second)):
        if not isinstance(camera, Camera):
            raise InputError(place, "is not a Camera. For a file, give Camera.load(path).")
    if first.size and second.size and first.size != second.size:
        sizes = " and ".join("{} x {}".format(*size) for size in (first.size, second.size))
        raise InputError("size", f"the cameras are for images of {sizes}. Compare calibrations of one size.")
    first, second = (one.with_size(first.size or second.size) for one in (first, second))
    pixels, rays = rays_over_image(first, _CELLS)
    subsample = np.s_[::_FITTED_EVERY, ::_FITTED_EVERY]
    second_from_first = _best_rotation(
        second, rays[subsample].reshape(-1, 3), pixels[subsample].reshape(-1, 2)
    )
    differences = second.project(rays @ second_from_first.rotation_matrix.T) - pixels
    return Comparison(
        first, second, second_from_first, pixels, differences, _rms(second.project(rays) - pixels)
    )


class Difference(NamedTuple):
    name: str  # of a parameter
    deviations: float  # by how many standard deviations of their difference the two values differ
    is_significant: bool
    has_pose: bool  # whether the camera's extrinsics were among the parameters


def largest_difference(first: Rig, second: Rig, index: int) -> Difference | None:
    """Of one camera's parameters; None if neither rig states an uncertainty for any that they share.

    A file has no correlations, so each parameter is tested alone, at a rate divided by their count (Bonferroni).
    """
    cameras, poses = (first.cameras[index], second.cameras[index]), (first.poses[index], second.poses[index])
    names = list(cameras[0].names) if cameras[0].model == cameras[1].model else []
    if not names and not any("xi" in each.names for each in cameras):  # other terms change their meaning
        names = ["fx", "fy", "cx", "cy"]
    if any(rig.cameras[index].spline and not rig.std for rig in (first, second)):
        # Other tools let a spline's knots stand in for any term.
        names = []
    changes = {name: cameras[0].terms[name] - cameras[1].terms[name] for name in names}
    if poses[0] and poses[1]:
        shared = SEVEN[1:] if first.in_metres == second.in_metres else SEVEN[1:4]
        one, other = np.array(poses[0].seven), np.array(poses[1].seven)
        other[:4] *= math.copysign(1.0, one[:4] @ other[:4])
        changes |= zip(shared, (one - other)[1:].tolist(), strict=False)
    stated, scores = [own for rig in (first, second) if (own := rig.std.get(rig.names[index]))], {}
    for name, change in changes.items():
        each = [own.get(name) for own in stated]
        if None not in each and any(each):
            scores[name] = abs(change) / math.hypot(*filter(None, each))
    if not scores:
        return None
    name = max(scores, key=scores.__getitem__)
    chance = math.erfc(scores[name] / math.sqrt(2)) * len(scores)
    return Difference(name, scores[name], chance < UNUSUAL_CHANCE, "qx" in scores)


def _best_rotation(camera: Camera, rays: Floats, pixels: Floats) -> Pose:
    """Huber's loss keeps the corners, where calibrations only extrapolate, from ruling the middle."""
    start = rotation_of_the_middle(rays, camera.unproject(pixels), pixels)
    rays = rays @ start.rotation_matrix.T

    def expected(rvec: Floats, rays: Floats) -> Floats:
        return camera.project(rays @ Pose.from_opencv(rvec, np.zeros(3)).rotation_matrix.T)

    perturbations = _MARGIN * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    seen = np.all([~np.isnan(expected(rvec, rays)[:, 0]) for rvec in perturbations], axis=0)
    if seen.sum() < 3:
        raise InputError(
            "cameras", "their lenses share no part of the image. Check their intrinsics and sizes."
        )
    fit = least_squares(
        lambda rvec: expected(rvec, rays[seen]), np.zeros(3), pixels[seen], loss="huber", restarts=0
    )
    return Pose.from_opencv(fit.x, np.zeros(3)) @ start


def _rms(differences: Floats) -> float:
    return math.sqrt(np.nanmean(np.sum(differences**2, axis=-1)))
