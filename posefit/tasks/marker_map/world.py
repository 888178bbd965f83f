"""What ties a map to the world: measured distances give its scale, and a layout its frame."""

import math
from dataclasses import replace

import numpy as np

from posefit.adjustment.blocks import Shape
from posefit.adjustment.distances import ScaleBars, Scaling, lengths_in
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.jackknife import variance_ratio
from posefit.adjustment.leverage import Leverage
from posefit.adjustment.world_points import world_points
from posefit.geometry.similarity import Similarity
from posefit.geometry.transforms import compose, inverted, pose_row
from posefit.inference.distributions import f_score
from posefit.inference.misclosures import Misclosures, outliers
from posefit.inference.noise import median
from posefit.inference.thresholds import FINEST_NOISE
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.survey import Distances
from posefit.solver.options import Options
from posefit.tasks.marker_map.builder import MapBuilder
from posefit.tasks.marker_map.layout import Comparison, compare, layout_poses


def corners_of(fit: Adjustment) -> Floats:
    return world_points(fit.problem, fit.state, np.arange(len(fit.state.points))).coordinates


def _moved(fit: Adjustment, similarity: Similarity, options: Options) -> Adjustment:
    """The same minimum in another world, at its start."""
    state, frames, scale = fit.state, fit.problem.frames, np.repeat([1.0, similarity.scale], [4, 3])
    rigid = pose_row(similarity.rigid)
    state = state._replace(
        frames=compose(state.frames * scale, inverted(np.r_[rigid[:4], 0, 0, 0])),
        targets=compose(rigid, state.targets * scale),
        points=similarity.scale * state.points,
    )
    problem = replace(fit.problem, frames=replace(frames, centres=similarity.points(frames.centres)))
    return Adjustment(fit.views, problem, state, options)


def placed_distances(builder: MapBuilder) -> tuple[Distances, Mask] | None:
    """Between the builder's points; and which of them have both their markers in the map."""
    if not (given := builder.sightings.scene.distances):
        return None
    ends = builder.rows_of(given.ends)
    return given._replace(ends=ends), np.asarray((ends >= 0).all(axis=1))


def fit_to_distances(builder: MapBuilder, fit: Adjustment) -> tuple[Adjustment, Scaling | None]:
    """With the markers' size free, since no print is as exact as a long distance."""
    if not (placed := placed_distances(builder)):
        return fit, None
    (distances, is_placed), options = placed, builder.scene.options
    if not is_placed.any():
        return fit, Scaling(is_placed, is_placed, 0.0)
    scale = median(distances.lengths[is_placed] / lengths_in(corners_of(fit), distances)[is_placed])
    start = _moved(fit, Similarity(scale), options)
    directions = np.zeros((len(start.state.points), 3, 3))
    columns = np.tile([0, -1, -1], (len(start.state.points), 1))
    directions[:, 0] = start.state.points
    problem = replace(start.problem, noise=_noise_along(builder, fit, distances.ends[is_placed] // 4))

    problem = problem.adding(blocks=[Shape("marker_size", directions, columns)])
    bars, is_used = Distances._make(part[is_placed] for part in distances), is_placed.copy()
    misclosures = _misclosures(Adjustment(fit.views, problem, start.state, options), bars)
    stated, kinds = np.outer(bars.sigma, [1, 0, 0]), np.zeros(len(bars.sigma), np.int64)
    rejected = outliers(misclosures, stated, kinds)[0] if options.outliers == "auto" else []
    is_used[np.flatnonzero(is_placed)[rejected]] = False
    noise = misclosures.without(rejected).component(kinds == 0, stated)
    used = ScaleBars(Distances._make(part[is_used] for part in distances))
    scaled = adjust(fit.views, problem.adding(used), start.state, options)
    miss = f_score(noise.excess**2, noise.dof, math.inf) if noise.dof else 0.0
    return scaled.after(fit), Scaling(is_placed, is_used, miss)


def _misclosures(start: Adjustment, bars: Distances) -> Misclosures:
    """From a fit that weighs the bars so loosely that none can bend the map."""
    misses = np.abs(lengths_in(corners_of(start), bars) - bars.lengths)
    loose = ScaleBars(bars._replace(sigma=np.maximum(misses, np.maximum(median(misses), bars.sigma))))
    fit = adjust(start.views, start.problem.adding(loose), start.state, Options())
    hat = Leverage(fit).hat([loose.linearise(fit.problem, fit.state, fit.now.tangents)])
    residuals = np.outer(bars.lengths - lengths_in(corners_of(fit), bars), [1, math.nan, math.nan])
    return Misclosures.of(residuals, hat, loose.distances.sigma)


def _noise_along(builder: MapBuilder, fit: Adjustment, markers: Ints) -> float:
    """The pixel noise that weighs the images against the distances, raised by what frames share of their errors."""
    columns = np.unique(fit.problem.view_columns[1][markers, 3:])
    sigma = max(builder.sigma or fit.sigma, FINEST_NOISE)
    return sigma * math.sqrt(variance_ratio(fit, columns[columns >= 0], sigma))


def in_layout(
    builder: MapBuilder, fit: Adjustment, covariance: Floats, scaling: Scaling | None
) -> tuple[Adjustment, Comparison]:
    """In the layout's world; and at its scale, unless distances gave one. `covariance` is the markers'."""
    may_scale = not (scaling and scaling.is_used.any())
    markers, square = fit.state.targets, fit.state.points[:4]
    comparison = compare(markers, covariance, square, layout_poses(builder), may_scale)
    moved = _moved(fit, comparison.layout_from_map, builder.scene.options).begun()
    moved.stop = fit.stop
    return moved.after(fit), comparison
