"""What `posefit.triangulate` gives: points from their pixels in known cameras, each with a verdict."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from posefit.geometry.camera import Camera, diagonal_of_image
from posefit.geometry.pose import Pose
from posefit.geometry.triangulation import OBSERVATION, VIEW, Tracks, most_noise_of
from posefit.inference.criteria import most_click_noise
from posefit.inference.findings import GOOD, NOT_CONVERGED, POOR_FIT, UNDETERMINED, VERDICTS, Verdict
from posefit.inference.noise import Noise
from posefit.inference.thresholds import FINEST_NOISE, WIDEST_INTERVAL, Z_99
from posefit.runtime.arrays import Floats, Mask, blank


class Triangulation:
    """A row for each point. It is NaN if fewer than two cameras saw it, or if its rays do not meet ahead."""

    def __init__(
        self,
        cameras: Sequence[Camera],
        poses: Sequence[Pose],
        pixels: Floats,
        sigma: float | Floats | None,
        rejects_outliers: bool,
    ) -> None:
        """`pixels` is (cameras, n, 2), with NaN where unseen, and `poses` are `cam_from_world`.

        An array of `sigma` is (cameras, n). Its median is then the noise, which weighs the observations.
        """
        count, self._cameras, self._poses, weights = len(cameras), tuple(cameras), tuple(poses), np.ones(1)
        self._sigma = float(np.nanmedian(sigma)) if isinstance(sigma, np.ndarray) else sigma
        if isinstance(sigma, np.ndarray):
            weights = np.nan_to_num(np.nanmedian(sigma) / sigma.T)
        self._is_weighted = isinstance(sigma, np.ndarray)
        observations = blank(OBSERVATION, pixels.shape[1], count)
        observations["view_idx"], observations["weight"] = np.arange(count), weights
        observations["pixel"] = pixels.swapaxes(0, 1)
        first = np.arange(0, observations.size + 1, count)
        self._tracks = Tracks(_views(self._cameras, self._poses), observations.ravel(), first)
        self._observations, self._fits = observations, self._tracks.points
        if rejects_outliers and count > 2:
            self._tracks.reject_outliers(self._most_noise)
        self.points: Floats = self._fits["position"].copy()

    def _most_noise(self) -> float:
        """As for a pose, the noise may be that of clicks. Past that, most points are wrong and cannot show it."""
        if self._sigma:
            return self._sigma
        noise, diagonal = self._tracks.noise(), min(map(diagonal_of_image, self._cameras))
        most, on_small_target = most_noise_of(noise), most_click_noise(diagonal, 0.0)
        if most <= on_small_target:
            return most
        seen = [own["pixel"][own["weight"] > 0] for own in self._observations.T]
        radius = max((math.sqrt(pixels.var(axis=0).sum()) for pixels in seen if len(pixels)), default=0.0)
        on_this_target = most_click_noise(diagonal, radius)
        return min(most, on_this_target) if noise.sigma <= on_this_target else on_small_target

    @cached_property
    def _is_poor(self) -> Mask:
        return self._tracks.misses(self._most_noise())

    @cached_property
    def _noise(self) -> Noise:
        is_sound = (self._fits["distance"] < math.inf) & ~self._is_poor
        dof = int((2 * self._fits["count"] - 3).dot(is_sound))
        return Noise.from_squares(self._fits["squares"][is_sound].sum(), dof).unless_stated(self._sigma)

    @property
    def sigma_px(self) -> float:
        """As stated (of several, the median), or as the residuals show it."""
        return self._noise.sigma

    @cached_property
    def verdicts(self) -> list[Verdict]:
        interval = Z_99 * max(self._noise.for_intervals, FINEST_NOISE) * self._fits["relative_std"]
        verdicts = np.where(self._fits["is_converged"], GOOD, NOT_CONVERGED)
        verdicts[~(interval < WIDEST_INTERVAL)] = UNDETERMINED
        verdicts[self._is_poor] = POOR_FIT
        return [VERDICTS[verdict] for verdict in verdicts.tolist()]

    @cached_property
    def covariances(self) -> Floats:
        """(n, 3, 3), with the cameras taken as exact."""
        return np.asarray(self._noise.for_intervals**2 * self._fits["covariance"])

    @cached_property
    def std(self) -> Floats:
        return np.asarray(np.sqrt(self.covariances.diagonal(axis1=1, axis2=2)))

    @cached_property
    def rms_px(self) -> Floats:
        squares = self._fits["squares"]
        if self._is_weighted:
            expected = [
                camera.project(pose.apply(self.points))
                for camera, pose in zip(self._cameras, self._poses, strict=True)
            ]
            each = np.sum((self._observations["pixel"].swapaxes(0, 1) - expected) ** 2, axis=2)
            squares = np.where(squares < math.inf, each.sum(axis=0, where=self.inliers), squares)
        return np.asarray(np.sqrt(squares / np.maximum(self._fits["count"], 1)))

    @cached_property
    def inliers(self) -> Mask:
        """(cameras, n)"""
        return np.asarray((self._observations["weight"].T > 0) & (self._fits["count"] > 1))

    def __repr__(self) -> str:
        return f"<Triangulation: {self.verdicts.count('good')} of {len(self.points)} points are good>"


@lru_cache(maxsize=16)
def _views(cameras: tuple[Camera, ...], poses: tuple[Pose, ...]) -> Any:
    """Kept, since making them takes as long as fitting a frame's points."""
    return np.array(
        [
            (pose.inverse().matrix[:3], camera.complete_lens())
            for camera, pose in zip(cameras, poses, strict=True)
        ],
        VIEW,
    )
