"""Incremental mapping: from two photos, register those that see enough points, triangulate, and adjust.

Many photos are registered at a time, and the whole is adjusted only when it has grown by a fixed share, so all the
adjustments together cost a few times the last. Points are always triangulated from their whole tracks: an
observation that an early, rough model rejected comes back.
"""

import copy
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.outliers import robust_noise
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.triangulation import triangulate
from posefit.adjustment.views import IDENTITY, State, Views
from posefit.geometry.camera import Camera
from posefit.geometry.lenses import models
from posefit.geometry.pose import Pose
from posefit.inference.thresholds import FEWEST_MATCHES, LEAST_PARALLAX, LOSS_SCALES, ROUGH
from posefit.pnp.api import fit_pose
from posefit.runtime.arrays import Floats, Ints
from posefit.solver.options import Options
from posefit.tasks.bundle.builder import BundleBuilder, in_world, positions_of
from posefit.tasks.reconstruction.chaining import chained_poses
from posefit.tasks.reconstruction.mirror import may_be_mirrored

CLOSE = 1e-4
"""The tolerance of an adjustment on which a choice rests."""
_FINAL_THRESHOLD = 6.0  # times the residuals' noise, which the points have cut to about 0.7 of the pixels'
_WIDER_THRESHOLDS = (256, 64, 16, 4, 1)
_GROWTH = 1.4  # of the count of photos, from one adjustment to the next
_LEAST_INLIER_SHARE = 0.25
_NEARLY_MOST = 0.7  # of the points that the best photo sees. One that sees few may see only their look-alikes
ROUGH_OPTIONS = Options(max_iterations=25)


class Mapper:
    """The builder's scene has a frame for each photo, and a point for each track."""

    def __init__(self, builder: BundleBuilder, max_error: float) -> None:
        """`max_error`, in pixels, is wide enough for a lens and poses that are still rough."""
        self.builder, self.views, self.max_error = builder, builder.views, max_error
        cameras, photos = [entry.camera for entry in builder.scene.cameras], len(self.views.chain)
        self.terms = [builder.names.of_lens(index).fitted_terms for index in range(len(cameras))]
        self.state = State(
            IDENTITY.repeat(photos, axis=0),
            IDENTITY.repeat(len(cameras), axis=0),
            np.array([camera.lens for camera in cameras]),
            np.full(builder.scene.points.shape, np.nan),
        )
        self.is_registered = np.zeros(photos, bool)
        self.is_used = np.zeros(len(self.views.pixels), bool)
        self.noise = max_error / 4
        self._seen_when_refused = np.zeros(photos)

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.is_registered))

    @property
    def photo_counts(self) -> Ints:
        """Of each camera's registered photos."""
        return np.bincount(self.views.camera[self.is_registered], minlength=len(self.terms))

    @property
    def cameras(self) -> list[Camera]:
        entries = self.builder.scene.cameras
        return [entry.camera.with_lens(lens) for entry, lens in zip(entries, self.state.lenses, strict=True)]

    def moved_to(self, builder: BundleBuilder) -> "Mapper":
        """The same poses, with the builder's tracks. A camera whose model has changed starts with no distortion."""
        moved = Mapper(builder, self.max_error)
        moved.is_registered = self.is_registered.copy()
        moved.state.frames[:] = self.state.frames
        moved.noise = self.noise
        for index, (old, new) in enumerate(zip(self.cameras, moved.cameras, strict=True)):
            moved.state.lenses[index, : models.CY + 1] = old.lens[: models.CY + 1]
            if old.model == new.model:
                moved.state.lenses[index], moved.terms[index] = old.lens, self.terms[index]
        moved.triangulate()
        return moved

    def points_seen(self) -> Ints:
        """How many of the model's points each photo has a match with."""
        is_placed = ~np.isnan(self.state.points[:, 0])
        return np.diff(np.flatnonzero(is_placed[self.views.point_idx]).searchsorted(self.views.first))

    @property
    def has_parallax(self) -> bool:
        """Whether enough of the tracks that two registered photos see are points."""
        seen = np.bincount(self.views.point_idx[self.is_registered[self.views.view_idx]])
        placed = np.count_nonzero(~np.isnan(self.state.points[:, 0]))
        return bool(placed >= max(2 * FEWEST_MATCHES, _LEAST_INLIER_SHARE * np.count_nonzero(seen > 1)))

    def begin(self, a: int, b: int, b_from_a: Pose) -> None:
        self._set_pose(a, Pose())
        self._set_pose(b, b_from_a)
        self.triangulate()

    def grow(self, most: int = sys.maxsize, progress: Callable[[int], None] = lambda count: None) -> None:
        """Until no more photos can be registered, or there are `most`."""
        adjusted, self._seen_when_refused[:] = self.count, 0
        while self.count < most and self.is_used.any():
            new = [photo for photo in self._next_photos(most - self.count) if self._register(photo)]
            if new:
                self.triangulate(new)
                progress(self.count)
            is_stuck = not new and not self._next_photos(1)
            if is_stuck and self.count == adjusted:
                return
            if self.is_used.any() and (is_stuck or self.count >= min(_GROWTH * adjusted, most)):
                self.adjust()
                self.triangulate()
                adjusted, self._seen_when_refused[:] = self.count, 0

    def _next_photos(self, room: int) -> list[int]:
        """Those that see most. One that was refused waits until it sees more, or the model has changed."""
        seen = self.points_seen()
        seen[self.is_registered | (seen < 1.5 * self._seen_when_refused)] = 0
        count = np.count_nonzero(seen >= max(FEWEST_MATCHES, _NEARLY_MOST * seen.max()))
        return [int(photo) for photo in np.argsort(-seen, kind="stable")[: min(int(count), room, self.count)]]

    def _register(self, photo: int) -> bool:
        views, index, cameras = self.views, int(self.views.camera[photo]), self.cameras
        rows, camera = slice(*views.first[photo : photo + 2]), cameras[index]
        is_placed = ~np.isnan(self.state.points[views.point_idx[rows], 0])
        points, pixels = self.state.points[views.point_idx[rows][is_placed]], views.pixels[rows][is_placed]

        def inliers(pose: Pose) -> int:
            return int(
                np.count_nonzero(np.hypot(*(pixels - camera.project(pose.apply(points))).T) < self.max_error)
            )

        is_new_lens = "f" in self.terms[index] and not self.photo_counts[index]
        needed = max(FEWEST_MATCHES, _LEAST_INLIER_SHARE * len(points))
        chained = () if is_new_lens else chained_poses(views, self.state, cameras, self.is_registered, photo)
        pose = max(chained, key=inliers, default=None)
        if pose is None or inliers(pose) < max(needed, len(points) / 2):
            seed = self.builder.scene.options.seed
            fit = fit_pose(
                points, pixels, camera, free=["f"] * is_new_lens, max_error=self.max_error, seed=seed
            )
            pose, camera = fit.pose, fit.camera
            is_sure = fit.verdict not in ("ambiguous", "undetermined") and inliers(pose) >= needed
            if not is_sure or may_be_mirrored(points, pixels, camera, pose, self.max_error):
                self._seen_when_refused[photo] = len(points)
                return False
        self._set_pose(photo, pose)
        self.state.lenses[index] = camera.lens
        return True

    def _set_pose(self, photo: int, cam_from_world: Pose) -> None:
        self.state.frames[photo], self.is_registered[photo] = cam_from_world.seven, True

    def triangulate(self, photos: list[int] | None = None) -> None:
        """The tracks that these photos see, or all. A point needs two inliers, and parallax between them."""
        views, count = self.views, len(self.state.points)
        is_wanted = np.full(count, photos is None)
        for photo in photos or ():
            is_wanted[views.point_idx[views.first[photo] : views.first[photo + 1]]] = True
        rows = is_wanted[views.point_idx] & self.is_registered[views.view_idx]
        wanted = views.keeping(rows)
        wanted = replace(wanted, point_idx=(is_wanted.cumsum() - 1)[wanted.point_idx])
        state = self.state._replace(points=self.state.points[is_wanted])
        origins = np.zeros((len(views.chain), 3))
        state = state._replace(points=triangulate(wanted, self.cameras, state, origins))
        is_inlier = residual_lengths(wanted, self.builder.problem(origins), state) < self.max_error
        is_placed = parallax_of(wanted.keeping(is_inlier), state) > LEAST_PARALLAX
        self.is_used[rows] = is_inlier & is_placed[wanted.point_idx]
        self.state.points[is_wanted] = np.where(is_placed[:, None], state.points, np.nan)

    def tighten(self) -> None:
        """From now on the noise sets the inlier threshold. Look-alike features make many near misses."""
        self.max_error = min(self.max_error, _FINAL_THRESHOLD * self.noise)
        self.triangulate()
        if self.is_used.any():
            self.adjust(CLOSE)

    def with_loops_closed(self) -> "Mapper":
        """Drift leaves the matches that close a loop far beyond the inlier threshold. So that is widened, and narrowed
        again by steps. Look-alikes come in too, so the outcome is taken only if more observations are inliers.
        """
        closed = copy.copy(self)
        closed.is_used = self.is_used.copy()
        closed.state = self.state._replace(points=self.state.points.copy())
        for factor in _WIDER_THRESHOLDS:
            closed.max_error = factor * self.max_error
            closed.triangulate()
            if closed.is_used.any():
                closed.adjust(least_noise=(closed.max_error - self.max_error) / 16)
        closed.triangulate()
        is_better = closed.is_used.sum() > self.is_used.sum() and closed.noise < 1.1 * self.noise
        return closed if is_better else self

    def adjust(self, tolerance: float = ROUGH, least_noise: float = 0.0) -> Adjustment:
        """Under a robust loss, with the intrinsics of `terms` free."""
        views, problem, start = self._problem()
        noise = max(robust_noise(residual_lengths(views, problem, start), start), least_noise)
        problem = replace(problem, loss="cauchy", loss_scale=LOSS_SCALES["cauchy"] * noise)
        fit = adjust(views, problem, start, ROUGH_OPTIONS, tolerance)
        if fit.history:
            self.noise = robust_noise(residual_lengths(views, problem, fit.state), fit.state)
            state = in_world(fit)
            points = np.full(self.state.points.shape, np.nan)
            points[~np.isnan(self.state.points[:, 0])] = state.points
            self.state = state._replace(points=points)
        return fit

    def _problem(self) -> tuple[Views, Problem, State]:
        """Of the points that are placed."""
        is_placed = ~np.isnan(self.state.points[:, 0])
        views, lenses = self.views.keeping(self.is_used), self.state.lenses.copy()
        views = replace(views, point_idx=(is_placed.cumsum() - 1)[views.point_idx])
        # Where this distortion stops being monotonic says nothing of the next.
        lenses[:, models.FIELD] = np.inf
        state = self.state._replace(points=self.state.points[is_placed], lenses=lenses)
        problem, start = self.builder.problem_at(views, state, self.builder.known, self.noise)
        return views, problem.with_terms(self.terms), start


def parallax_of(views: Views, state: State) -> Floats:
    """For each point, twice the RMS angle of its rays from their mean: of two rays, the angle between them."""
    rays = state.points[views.point_idx] - positions_of(state, views.frame)[views.view_idx]
    rays /= np.sqrt(np.vecdot(rays, rays))[:, None]
    counts, *sums = (np.bincount(views.point_idx, each, len(state.points)) for each in (None, *rays.T))
    return np.asarray(
        2 * np.sqrt(np.abs(1 - np.square(sums).sum(axis=0) / np.maximum(counts, 1) ** 2)) * (counts > 1)
    )
