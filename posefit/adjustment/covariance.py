"""`Covariance`: what an adjustment's data leave unobservable, and how uncertain the rest is.

Where there is a gauge, the reduced matrix S is singular. With G any matrix of one column for each of its
motions, and X = (S + G Gᵀ)⁻¹, the covariance under the condition Gᵀ y = 0 is X − (X G)(X G)ᵀ. Here G is the
motions themselves, weighted: so uncertainties are relative to the well-seen cameras as a whole, or, where
the frames are eliminated, to the points.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from posefit.adjustment.blocks import Shape
from posefit.adjustment.eliminate_points import PointElimination
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.gauge import Gauge
from posefit.inference.noise import median
from posefit.inference.thresholds import WIDEST_DEPTH
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.solver.cholesky import LEAST_PIVOT, PivotedCholesky
from posefit.solver.sparse_kernels import LEAST_BLOCK_PIVOT
from posefit.solver.sparse_schur import SparseReduction

MOST_INVERTED = 5000
"""Columns of a sparse reduced system, past which no covariance is computed."""
_MOST_VIEW_COLUMNS = 8000  # the points' covariances need the square of this in memory


class Widening(NamedTuple):
    """What broken assumptions add to a covariance."""

    columns: Ints  # (p,), shared
    extra: Floats  # (p, p), in their own units
    # (F, 6): a likely error of the frames, where they follow no shared column.
    frame_shifts: Floats | None = None


Widen = Callable[[Floats], Iterable[Widening]]
"""From the formal covariance of the shared columns, for unit noise."""


class Covariance:
    """Matrices are for unit noise, and None where they were not computed.

    This base computes none, and calls unobservable only what the last iteration dropped.
    """

    shared: Floats | None = None  # (K, K)
    formal: Floats | None = None  # the same before it was widened
    frames: Floats | None = None  # (F, 6, 6), over each frame's free directions
    points: Floats | None = None  # (P, 3): the variances of a bundle's

    def __init__(self, fit: Adjustment, gauge: Gauge, noise: float, widen: Widen = lambda formal: ()) -> None:
        """`noise` is the sigma, in pixels, that scales the matrices."""
        self._fit, self.gauge, self.noise, rank = fit, gauge, noise, fit.history[-1].rank
        self._widen, self._frame_extra = widen, np.zeros((6, 6))
        self.unobservable_frames: Mask = np.asarray(rank.dropped_in_frames.any(axis=1))
        self.unobservable_columns = np.zeros(fit.problem.shared_size, bool)
        self.unobservable_points = np.zeros(len(fit.state.points), bool)
        if rank.dropped_in_points is not None:
            self.unobservable_columns[rank.dropped_columns] = True
            self.unobservable_points[rank.dropped_in_points[:, 0]] = True

    def _widened(self, formal: Floats, first_shared: int = 0) -> Floats:
        """Everything else follows the widened columns, as it does in the formal covariance."""
        self.formal, widened = formal[first_shared:, first_shared:].copy(), formal
        for columns, extra, frame_shifts in self._widen(self.formal) if self.noise > 0 else ():
            if frame_shifts is not None:
                frame_shifts = self.gauge.taken_from(frame_shifts)
                self._frame_extra = frame_shifts[..., None] * frame_shifts[:, None] / self.noise**2
            if extra.any():
                own = self.formal[columns][:, columns]
                followers = PivotedCholesky.of(own, own.diagonal()).solve(formal[:, first_shared + columns])
                widened = widened + followers @ (extra / self.noise**2) @ followers.T
        return widened

    def std_of(self, jacobian: Floats, is_formal: bool = False) -> Floats:
        """Of whatever has this Jacobian (..., K) by the shared columns."""
        if (shared := self.formal if is_formal else self.shared) is None:
            return np.full(jacobian.shape[:-1], math.nan)
        std = self.noise * np.sqrt(np.abs(np.vecdot(jacobian @ shared, jacobian)))
        return np.where((jacobian[..., self.unobservable_columns] != 0).any(axis=-1), math.inf, std)

    def column_std(self) -> Floats:
        variances = math.nan if self.shared is None else np.abs(self.shared.diagonal())
        return np.where(self.unobservable_columns, math.inf, self.noise * np.sqrt(variances))

    def frame_std(self) -> Floats:
        """(F, 13), of `POSE_NAMES`."""
        tangents = self._fit.now.tangents
        std, along = np.full(tangents.values.shape, math.nan), tangents.jacobians @ tangents.bases.mT
        if self.frames is not None:
            std = self.noise * np.sqrt(np.abs(np.vecdot(along @ self.frames, along)))
            std[:, -3:][std[:, -3:] > 180] = math.inf  # as are heading and roll at the vertical
        std[self.unobservable_frames] = math.inf
        return std

    def rotation_std(self) -> Floats:
        """(F,): of each frame's rotation as a whole, in radians."""
        axes = self._fit.now.tangents.bases[..., :3]
        variances = math.nan if self.frames is None else np.einsum("fji,fjk,fki->f", axes, self.frames, axes)
        return np.asarray(self.noise * np.sqrt(np.abs(variances)))

    def point_std(self) -> Floats | None:
        if self.points is None:
            return None
        return np.where(
            self.unobservable_points[:, None], math.inf, self.noise * np.sqrt(np.abs(self.points))
        )

    def _mark_without_parallax(self, variances: Floats, scales: Floats) -> None:
        """A point's scale is about n (f / distance)², and its block's inverse has its depth's variance as trace."""
        fit, focal = self._fit, median(self._fit.state.lenses[:, 0])
        counts = np.bincount(fit.views.point_idx, minlength=len(scales))
        is_wide = self.noise**2 * variances * scales > WIDEST_DEPTH**2 * focal**2 * counts
        assert fit.problem.known is not None
        is_wide[fit.problem.known.point_idx] = False
        self.unobservable_points |= is_wide


def covariance_of(
    fit: Adjustment, gauge: Gauge, noise: float, wants_matrices: bool = True, widen: Widen = lambda formal: ()
) -> Covariance:
    """Without the matrices, a large bundle only has its rank checked."""
    if fit.problem.eliminates_points:
        return _SparseCovariance(fit, gauge, noise, widen, wants_matrices)
    return _DenseCovariance(fit, gauge, noise, widen)


class _DenseCovariance(Covariance):
    def __init__(self, fit: Adjustment, gauge: Gauge, noise: float, widen: Widen) -> None:
        super().__init__(fit, gauge, noise, widen)
        self._reduction = reduction = fit.reduction
        if kept := fit.problem.kept_points:
            self._with_points(kept)
            return
        self.shared = self._widened(reduction.factor.inverse)
        if reduction.factor.dropped:
            self.unobservable_columns = reduction.factor.is_unobservable

    def _with_points(self, kept: Shape) -> None:
        problem, reduction, span = self._fit.problem, self._reduction, self._fit.problem.spans[kept.name]
        normal, own = reduction.system.kept, span.start + np.maximum(kept.columns, 0)
        blocks = normal[own[:, :, None], own[:, None]]
        ridge = 1e-14 * np.einsum("nii->n", blocks) + 1e-100  # so that a null direction comes out vast
        variances = np.einsum("nii->n", np.linalg.inv(blocks + ridge[:, None, None] * np.eye(3)))
        self._mark_without_parallax(variances, np.einsum("nii->n", blocks) / 2)
        motions, scales = np.zeros((problem.shared_size, self.gauge.dof)), normal.diagonal()[:-1]
        motions[span] = (self.gauge.of_points() * ~self.unobservable_points[:, None, None])[kept.columns >= 0]
        anchored = _Anchored(reduction.reduced[:-1, :-1], scales, motions, LEAST_PIVOT)
        self.shared = self._widened(anchored.covariance())
        self.unobservable_columns = anchored.factor.is_unobservable
        self.unobservable_points |= kept.by_direction(
            (anchored.factor.is_unobservable & (scales > 0))[span]
        ).any(axis=1)
        self.points = kept.by_direction(self.shared.diagonal()[span])

    @cached_property
    def frames(self) -> Floats:  # type: ignore[override]
        return self._reduction.block_covariances(self.shared) + self._frame_extra


class _SparseCovariance(Covariance):
    def __init__(
        self, fit: Adjustment, gauge: Gauge, noise: float, widen: Widen, wants_matrices: bool
    ) -> None:
        super().__init__(fit, gauge, noise, widen)
        assert isinstance(fit.elimination, PointElimination)
        system, problem, first = fit.elimination.system, fit.problem, fit.problem.first_shared
        reduction, size, structure = SparseReduction(system), len(system.scales), system.structure
        self._mark_without_parallax(np.einsum("nii->n", system.inverted(0.0)[0]), system.block_scales[:, 0])
        is_parameter = np.append(fit.now.tangents.names >= 0, np.ones(problem.shared_size, bool))
        is_lost = is_parameter & self._in_weak_groups(reduction, is_parameter)
        if (size <= MOST_INVERTED and structure.pattern) if wants_matrices else structure.is_factored:
            motions = np.zeros((size, gauge.dof))
            motions[:first] = gauge.of_frames().reshape(first, -1)
            motions[is_lost] = 0.0
            # Weak priors on the whole make small pivots that are real. Without any, rounding makes them.
            least_pivot = LEAST_BLOCK_PIVOT if gauge.dof else LEAST_PIVOT
            if wants_matrices or not _has_full_rank(reduction, motions, least_pivot):
                scales = np.where(system.is_kept, system.scales, 1.0)
                anchored = _Anchored(reduction.matrix(), scales, motions, least_pivot)
                is_lost |= is_parameter & anchored.factor.is_unobservable
                if wants_matrices:
                    self._take(self._widened(anchored.covariance(), first), reduction)
        elif gauge.dof:
            is_lost[:first] |= is_parameter[:first] & np.repeat(_apart_from_the_bulk(fit), 6)
        self.unobservable_frames = np.asarray(is_lost[:first].reshape(-1, 6).any(axis=1))
        self.unobservable_columns = is_lost[first:]

    def _take(self, covariance: Floats, reduction: SparseReduction) -> None:
        problem, views = self._fit.problem, len(self._fit.views.chain)
        each = np.arange(problem.first_shared).reshape(-1, 6)
        self.frames = covariance[each[:, :, None], each[:, None]] + self._frame_extra
        self.shared = covariance[each.size :, each.size :].copy()
        if views * reduction.system.structure.width <= _MOST_VIEW_COLUMNS:
            self.points = reduction.block_covariances(covariance, views).diagonal(axis1=1, axis2=2).copy()
            if kept := problem.kept_points:
                self.points += kept.by_direction(self.shared.diagonal()[problem.spans[kept.name]])

    def _in_weak_groups(self, reduction: SparseReduction, is_parameter: Mask) -> Mask:
        """The columns that are unobservable even with all other groups held; and all of a frame that has one."""
        structure, is_sound = reduction.system.structure, reduction.system.is_kept
        if np.count_nonzero(self._fit.frame_counts) > 2:  # of two frames, each holds the free scale
            is_sound = reduction.group_roots().take(structure.pivot_idx) > 0
        is_lost = is_parameter & ~is_sound
        is_weak = np.bincount(structure.group, is_lost)[structure.group] > 0
        return np.asarray(is_lost | (is_weak & (structure.group < len(self._fit.state.frames))))


class _Anchored:
    """A reduced matrix, of which the upper triangle is read, with its gauge fixed."""

    def __init__(self, matrix: Floats, scales: Floats, motions: Floats, least_pivot: float) -> None:
        roots = np.sqrt(scales)[:, None]
        self._conditions = roots * np.linalg.qr(roots * motions)[0] if motions.size else motions
        anchored = self._conditions @ self._conditions.T
        anchored += matrix
        self.factor = PivotedCholesky.of(anchored, scales, least_pivot)

    def covariance(self) -> Floats:
        along = self.factor.inverse @ self._conditions
        covariance = along @ -along.T
        covariance += self.factor.inverse
        return np.asarray(covariance)


def _has_full_rank(reduction: SparseReduction, motions: Floats, least_pivot: float) -> bool:
    """But for the gauge. That is sure if, with a column held for each motion, no eigenvalue is below the least pivot.

    This needs no pivoting, so it costs no more than a step.
    """
    scales = reduction.system.scales
    diagonal = -(least_pivot**2) * scales
    if motions.size:
        held = lapack.dgeqp3(motions.T * np.sqrt(scales))[1][: len(motions.T)] - 1
        diagonal[held] = scales[held]
    return reduction.factored(diagonal).is_positive


def _apart_from_the_bulk(fit: Adjustment) -> Mask:
    """The frames that no chain of points ties to the largest part."""
    from scipy.sparse import coo_array, csgraph  # only large bundles need it

    views, count = fit.views, len(fit.state.frames)
    frames = views.frame[views.view_idx]
    one_of_its_frames = np.zeros(len(fit.state.points), dtype=np.int64)
    one_of_its_frames[views.point_idx] = frames
    links = coo_array(
        (np.ones(len(frames), bool), (frames, one_of_its_frames[views.point_idx])), (count, count)
    )
    parts = csgraph.connected_components(links, directed=False)[1]
    return np.asarray(parts != np.bincount(parts).argmax())
