"""The gauge: those rotations, translations and scalings of a whole bundle that nothing known of it resists."""

from functools import cached_property

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.residuals import Rows
from posefit.geometry.transforms import rotation_matrices
from posefit.inference.noise import median
from posefit.pnp.kernels.layout import HEADING, POSE_VALUES, TX
from posefit.pnp.kernels.parameters import RADIAN
from posefit.runtime.arrays import Floats, Ints

# An offset times this is its three motions.
_ROTATIONS = np.cross(np.eye(3), np.eye(3)[:, None]).mT.reshape(3, 9)
_ALL_MOTIONS = np.eye(7)


class Gauge:
    """Its g motions lie along the last axis. Each mixes rotations about the middle, translations and scaling."""

    def __init__(self, fit: Adjustment) -> None:
        self._fit, self._mixture = fit, _ALL_MOTIONS
        if fit.problem.known is None:  # the points are held
            self._mixture = _ALL_MOTIONS[:, :0]
        elif resisted := [*self._resisted_by_held(), *map(self._resisted_by, fit.now.rows)]:
            _, strengths, directions = np.linalg.svd(
                np.vstack([np.zeros((7, 7)), *resisted]), full_matrices=False
            )
            self._mixture = directions[strengths < 1e-8 * max(strengths[0], 1.0)].T
        self.dof = len(self._mixture.T)

    def of_points(self) -> Floats:
        """(P, 3, g)"""
        return self._of_points(np.arange(len(self._fit.state.points))) @ self._mixture

    def of_frames(self) -> Floats:
        """(F, 6, g), along each frame's free directions."""
        return self._along_bases @ self._mixture

    def taken_from(self, frame_steps: Floats) -> Floats:
        """The steps (F, 6) without the gauge's motion that is most like them, in radians and shares of the size."""
        if not self.dof:
            return frame_steps
        weights = np.repeat([1.0, 1 / self._extent[1]], 3) @ np.abs(self._fit.now.tangents.bases.mT)
        motions = self.of_frames()
        amounts = np.linalg.lstsq(
            (weights[..., None] * motions).reshape(-1, self.dof), (weights * frame_steps).ravel()
        )[0]
        return np.asarray(frame_steps - motions @ amounts)

    @cached_property
    def _extent(self) -> tuple[Floats, float]:
        """The bundle's middle and its size."""
        used = np.flatnonzero(self._fit.frame_counts)
        centres, distances = self._fit.problem.frames.centres[used], self._fit.state.frames[used, 4:]
        return centres.mean(axis=0), median(np.linalg.norm(distances, axis=1)) + float(
            np.ptp(centres, axis=0).max()
        )

    def _motions(self, points: Floats) -> Floats:
        """(n, 3, 7)"""
        (middle, size), motions = self._extent, np.empty((len(points), 3, 7))
        motions[..., :3] = ((points - middle) @ _ROTATIONS).reshape(-1, 3, 3)
        motions[..., 3:6], motions[..., 6] = size * np.eye(3), points - middle
        return motions

    def _of_points(self, point_idx: Ints) -> Floats:
        """A point that is not seen does not follow."""
        is_seen = np.isin(point_idx, self._fit.views.point_idx)
        return np.where(is_seen[:, None, None], self._motions(self._fit.state.points[point_idx]), 0.0)

    @cached_property
    def _of_frames(self) -> Floats:
        """(F, 6, 7): the rotation and translation by which each frame that is in use follows."""
        poses, centres = self._fit.state.frames, self._fit.problem.frames.centres
        rotations, frames = rotation_matrices(poses), np.zeros((len(poses), 6, 7))
        frames[:, :3, :3], frames[:, 3:] = -rotations, -rotations @ self._motions(centres)
        frames[:, 3:, 6] += poses[:, 4:]
        frames[self._fit.frame_counts == 0] = 0.0
        return frames

    @cached_property
    def _along_bases(self) -> Floats:
        frames = self._of_frames.copy()
        if len(frozen := self._fit.problem.frames.config_idx.nonzero()[0]):
            frames[frozen] = np.linalg.pinv(self._fit.now.tangents.bases[frozen].mT) @ frames[frozen]
        return frames

    def _resisted_by(self, rows: Rows) -> Floats:
        """(m, 7): how the motions would change a residual's rows, relative to the size of their terms."""
        problem, first = self._fit.problem, self._fit.problem.first_eliminated
        of_kept = np.zeros((first + 1, 7))
        of_kept[: problem.first_shared] = self._along_bases.reshape(-1, 7)
        if kept := problem.kept_points:
            point_idx = np.flatnonzero((kept.columns >= 0).any(axis=1))
            of_kept[problem.point_columns(point_idx)], of_kept[-1] = self._of_points(point_idx), 0.0
        motions, is_eliminated = of_kept[np.minimum(rows.columns, first)], rows.columns >= first
        point_idx, axes = np.divmod(rows.columns[is_eliminated] - first, 3)
        motions[is_eliminated] = self._of_points(point_idx)[np.arange(len(axes)), axes]
        terms = rows.jacobian[..., None] * motions
        return np.asarray(terms.sum(axis=1) / (np.abs(terms).sum(axis=(1, 2))[:, None] + 1e-300))

    def _resisted_by_held(self) -> list[Floats]:
        """Rows (m, 7): how the motions would change the held points, the frozen values and the rig."""
        fit, problem, resisted = self._fit, self._fit.problem, []
        assert problem.known is not None
        if len(problem.known.point_idx):
            resisted.append(
                self._of_points(problem.known.point_idx)[problem.known.sigma == 0] / self._extent[1]
            )
        if len(frozen := problem.frames.config_idx.nonzero()[0]):
            is_held = problem.frames.configs[problem.frames.config_idx[frozen]]["held"][:, :POSE_VALUES] != 0
            units = np.repeat([1.0, self._extent[1], RADIAN], [TX, HEADING - TX, POSE_VALUES - HEADING])
            resisted.append(
                (fit.now.tangents.jacobians[frozen] @ self._of_frames[frozen] / units[:, None])[is_held]
            )
        if np.count_nonzero(baselines := fit.state.extrinsics[:, 4:]):
            is_held = baselines.any(axis=1) & ~np.array(problem.extrinsics.is_free)
            if is_held[fit.views.camera[fit.views.counts > 0]].any():
                resisted.append(_ALL_MOTIONS[6:])
        return resisted
