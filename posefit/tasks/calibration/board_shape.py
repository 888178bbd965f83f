"""Whether the board is flat, warped, or has each corner a little out of place."""

import math
from dataclasses import replace

import numpy as np

from posefit.adjustment.blocks import Shape
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.held_out import held_out_rms
from posefit.adjustment.jackknife import ratio_among_regions, viewpoint_count
from posefit.adjustment.pose_chain import view_geometry
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import linearise
from posefit.adjustment.residuals import BlockPrior
from posefit.adjustment.score_tests import ScoreTests, Suspect
from posefit.adjustment.views import finest_noise
from posefit.errors import InputError
from posefit.geometry.axes import axes_of
from posefit.inference.thresholds import (
    BOW_SIGMA,
    FEWEST_FOLDS,
    FEWEST_GROUPS,
    MISPRINT_SIGMA,
    SHAPE_GAIN,
    STRETCH_SIGMA,
)
from posefit.runtime.arrays import Floats
from posefit.solver.options import Options
from posefit.solver.schur import block_roots

MOST_FREE_POINTS = 1000
_MOST_TRIED_FREE = 250
_FIX = "Use a truer board, or --board-shape auto."
_RIGID = 1e3  # times stiffer than a corner, a free board keeps its position, rotation and size


def warps_of(points: Floats) -> list[Suspect]:
    """Two bows and a twist, and a stretch and a shear that keep the area, each in units of its usual size.

    None unless the points lie in a plane.
    """
    _, offsets, eigenvalues, axes = axes_of(points)
    if eigenvalues[0] > 1e-10 * eigenvalues[2] or eigenvalues[1] < 1e-6 * eigenvalues[2]:
        return []
    normal, within, radius = axes[:, 0], axes.T[1:], math.sqrt(sum(eigenvalues) / len(points))
    x, y = (offsets @ axes[:, 1:]).T
    u, v = x / np.abs(x).max(), y / np.abs(y).max()
    bulges, directions = np.array([u * u, v * v, u * v]).T, np.empty((len(points), 5, 3))
    directions[:, :3] = (bulges - np.add.reduce(bulges) / len(points))[..., None] * (
        BOW_SIGMA * radius * normal
    )
    directions[:, 3:] = STRETCH_SIGMA * np.array([[x, -y], [y, x]]).transpose(2, 0, 1) @ within
    shape = Shape("warp", directions, np.arange(5)[None].repeat(len(points), axis=0))
    return [Suspect("the board's shape", [1.0] * shape.size, False, block=shape, fix=_FIX)]


def _warped(problem: Problem, warps: list[Suspect]) -> Problem:
    if not (warps and (shape := warps[0].block)):
        raise InputError("board_shape", "warp needs points in one plane. Use flat, or free.")
    return problem.adding(BlockPrior.on_each(shape, 1.0), blocks=[shape])


def _with_free_points(problem: Problem, points: Floats) -> Problem:
    if len(points) > MOST_FREE_POINTS:
        raise InputError("board_shape", f"free takes up to {MOST_FREE_POINTS:,} points. Use warp.")
    offsets = points - points.mean(axis=0)
    motions = [
        *(np.broadcast_to(axis, points.shape) for axis in np.eye(3)),
        *np.cross(np.eye(3)[:, None], offsets),
        offsets,
    ]
    similarity = np.linalg.qr(np.reshape(motions, (7, -1)).T)[0].T
    shape = Shape.of_coordinates("free", np.ones(points.shape, dtype=bool))
    sigma = MISPRINT_SIGMA * math.sqrt(points.var(axis=0).sum())
    as_a_whole = BlockPrior(
        shape.name, np.tile(np.arange(shape.size), (7, 1)), similarity.copy() * _RIGID / sigma
    )
    return problem.adding(BlockPrior.on_each(shape, sigma), as_a_whole, blocks=[shape])


def with_board_of(problem: Problem, shaped: Problem) -> Problem:
    priors = (residual for residual in shaped.residuals if isinstance(residual, BlockPrior))
    return replace(problem, noise=shaped.noise).adding(*priors, blocks=shaped.local)


def _may_be_misprinted(fit: Adjustment) -> bool:
    """Whether each corner, moved with all else held, gains enough that a free board could be worth trying."""
    views, count = fit.views, len(fit.state.points)
    rows = linearise(views, fit.problem, fit.state, with_rows=True).rows
    rotations = view_geometry(views.chain, *fit.state.chain, fit.problem.frames.centres)[0]
    jacobian = Shape.of_coordinates("free", np.ones((count, 3), bool)).jacobian(views, rows, rotations).values
    products = (jacobian.mT @ np.concatenate([jacobian, rows[..., -1:]], axis=2)).reshape(-1, 12)
    sums = np.column_stack([np.bincount(views.point_idx, each, count) for each in products.T]).reshape(
        -1, 3, 4
    )
    blocks = sums[..., :3].astype(float)
    gains = np.sum((sums[:, None, :, 3] @ block_roots(blocks, blocks.diagonal(0, 1, 2).copy(), 0.0)) ** 2)
    sigma, dof, _ = fit.noise()
    return bool(gains / sigma**2 - 3 * count > (1 - SHAPE_GAIN) * dof)


def _is_unverified(fit: Adjustment) -> bool:
    """Whether errors are shared, among so few views that a lens could absorb a misprint and still predict the rest."""
    return viewpoint_count(fit) < FEWEST_GROUPS and ratio_among_regions(fit, fit.sigma) > 1


def with_best_shape(flat: Adjustment, sigma: float | None, options: Options) -> Adjustment:
    """The fit with the shape that `options` asks for.

    For `auto`, the board is warped if a score test calls for that, and free if that predicts held-out views
    better, or if they are too few to tell.
    """
    if (asked := options.board_shape) == "flat":
        return flat
    points, best = flat.state.points, flat
    warps, noise = warps_of(points), sigma or max(flat.sigma, finest_noise(flat.state))
    if asked == "warp" or (asked == "auto" and ScoreTests(flat, warps, np.zeros(0, np.int64)).significant):
        best = adjust(flat.views, _warped(replace(flat.problem, noise=noise), warps), flat.state, options)
    is_small = bool(warps) and len(points) <= _MOST_TRIED_FREE and viewpoint_count(flat) >= FEWEST_FOLDS
    if asked == "free" or (
        asked == "auto" and is_small and best.sigma > finest_noise(flat.state) and _may_be_misprinted(best)
    ):
        problem = _with_free_points(replace(flat.problem, noise=noise), points)
        # A board moves so little that one step predicts its fit.
        error = held_out_rms(Adjustment(flat.views, problem, flat.state, options).begun())
        if asked == "free" or error < SHAPE_GAIN * held_out_rms(best) or _is_unverified(best):
            # The flat fit's noise holds the board's own error, and would weigh the prior too heavily.
            noise = sigma or min(noise, max(error / math.sqrt(2), finest_noise(flat.state)))
            return adjust(flat.views, replace(problem, noise=noise), flat.state, options)
    return best
