"""A map from start to result."""

from dataclasses import replace

import numpy as np

from posefit.adjustment.estimate import start_entry
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.outliers import InlierFit, refit_inliers, robust_fit, robust_noise
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.score_tests import ScoreTests, freed, held_intrinsics
from posefit.errors import InputError
from posefit.geometry.camera import Camera, diagonal_of_image
from posefit.inference.thresholds import LOSS_SCALES, ROUGH
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import blas_on_one_thread
from posefit.scene.result import Result
from posefit.scene.writer import result_of
from posefit.solver.options import Options
from posefit.tasks.calibration.initial_guess import first_lens
from posefit.tasks.calibration.monotonic import made_monotonic
from posefit.tasks.marker_map.builder import MapBuilder, Sightings
from posefit.tasks.marker_map.corner_order import in_true_order
from posefit.tasks.marker_map.estimate import MapEstimate
from posefit.tasks.marker_map.graph import groups_of
from posefit.tasks.marker_map.initial_guess import initial_map, own_poses
from posefit.tasks.marker_map.mirrors import lowest_minimum
from posefit.tasks.marker_map.world import fit_to_distances, in_layout

_FOCAL_LADDER = (0.65, 0.35, 1.4)  # in diagonals
_FISHEYE_GAIN = 0.8  # most tools take only OpenCV's lenses, so it must do this much better
_LENIENT = 2.0  # times the usual scale of the loss: a flipped marker must not pass for outliers


@blas_on_one_thread()
def fit_map(sightings: Sightings) -> Result:
    warm_up("calibration")
    estimate = _estimate(MapBuilder(sightings))
    if sightings.may_be_fisheye and estimate.verdict != "good":
        scene = sightings.scene.with_camera(Camera("fisheye", sightings.scene.camera.size))
        fisheye = _estimate(MapBuilder(replace(sightings, scene=scene)))
        estimate = fisheye if fisheye.rms_px < _FISHEYE_GAIN * estimate.rms_px else estimate
    return result_of(estimate)


def _estimate(builder: MapBuilder) -> MapEstimate:
    options = builder.scene.options
    first = _first_fit(builder)
    minima = lowest_minimum(
        first, builder.sigma or first.problem.loss_scale / _LENIENT / LOSS_SCALES["cauchy"]
    )
    starts = [start_entry("linked markers", first, first is minima.fit)]
    starts += [] if first is minima.fit else [start_entry("mirror poses", minima.fit)]
    builder, robust = in_true_order(builder, minima.fit)
    robust, refined_terms = _with_refined_lens(builder, robust)
    fit, kept = _without_outliers(builder, robust)
    sightings, groups = builder.sightings, groups_of(builder.is_seen(fit.views.counts > 0))
    if not groups or len(groups[0]) < len(builder.ids):
        linked = next(
            (group for group in groups if builder.root in group and sightings.origin is not None), groups[0]
        )
        return _estimate(MapBuilder(sightings, [*builder.dropped, *np.delete(builder.ids, linked).tolist()]))
    if fit.problem.residuals and builder.sigma is None:  # priors are weighed by the real noise
        fit = adjust(fit.views, replace(fit.problem, noise=max(fit.sigma, 1e-3)), fit.state, options)
    if options.loss != "squared":
        fit = robust_fit(fit.views, fit.problem, fit.state, options, options.loss)
    if size := builder.scene.camera.size:
        fit = made_monotonic(fit, {0: np.array([[0.0, 0.0], np.subtract(size, 1)])}, options)
    fit, scaling = fit_to_distances(builder, fit)
    estimate = MapEstimate(builder, fit, kept, starts, minima, refined_terms, scaling)
    if not sightings.layout:
        return estimate
    fit, comparison = in_layout(builder, fit, estimate.markers_covariance, scaling)
    return MapEstimate(builder, fit, kept, starts, minima, refined_terms, scaling, comparison)


def _first_fit(builder: MapBuilder) -> Adjustment:
    """Under a robust loss. An unknown lens is first sought roughly, from several focal lengths."""
    camera, problem = builder.scene.camera, builder.problem(np.zeros((builder.shape[0], 3)))
    lens = first_lens(problem)
    if camera.focal == "unknown":
        lenses = [first_lens(problem, rung * diagonal_of_image(camera)) for rung in _FOCAL_LADDER]
        rough = [
            _fit_from(builder, each, ("f", "k1") if "k1" in problem.terms[0] else ("f",)) for each in lenses
        ]
        lens = min(rough, key=lambda fit: _noise(builder, fit)).state.lenses[0]
    fit = _fit_from(builder, lens, problem.terms[0])
    scale = _LENIENT * LOSS_SCALES["cauchy"] * _noise(builder, fit)
    return adjust(fit.views, replace(fit.problem, loss_scale=scale), fit.state, Options(), 1e-5).after(fit)


def _fit_from(builder: MapBuilder, lens: Floats, terms: tuple[str, ...]) -> Adjustment:
    views, unplaced = builder.views, builder.problem(np.zeros((builder.shape[0], 3)))
    own = own_poses(views, unplaced, lens, builder.scene.points[:4])
    problem, start = builder.placed(*initial_map(views, own, builder.root), lens)
    lengths = residual_lengths(views, problem, start)
    in_sight = np.isfinite(lengths).reshape(-1, 4).all(axis=1).repeat(4)
    if in_sight.mean() < 0.5:
        fix = "Check the camera, and that each marker's corners run clockwise."
        raise InputError("images", f"no map puts most of the markers in sight. {fix}")
    scale = _LENIENT * LOSS_SCALES["cauchy"] * robust_noise(lengths, start)
    problem = replace(problem.with_terms([terms]), loss="cauchy", loss_scale=scale)
    return adjust(views.keeping(in_sight), problem, start, Options(max_iterations=50), ROUGH)


def _noise(builder: MapBuilder, fit: Adjustment) -> float:
    """From the median residual, of which the fit has absorbed a share."""
    lengths = residual_lengths(builder.views, fit.problem, fit.state)
    return robust_noise(lengths, fit.state) * float(
        np.sqrt(2 * len(fit.views.pixels) / max(fit.noise().dof, 1))
    )


def _with_refined_lens(builder: MapBuilder, fit: Adjustment) -> tuple[Adjustment, list[str]]:
    """A slight error in a given lens bends a map, and many views show it. One that matters is left to the verdict.

    Also gives the terms that were freed.
    """
    camera, frozen = builder.scene.camera, set(builder.names.frozen_terms(0, builder.scene.camera))
    if camera.focal == "unknown" or not builder.scene.options.uncertainty:
        return fit, []
    free_to_fit = {*camera.names, *([] if "fx" in frozen else ["f"])} - frozen
    suspects = [each for each in held_intrinsics(fit, 0) if free_to_fit.issuperset(each.terms)]
    tests = ScoreTests(fit, suspects, np.zeros(0, np.int64))
    if not tests.significant or tests.doubted()[1]:
        return fit, []
    refined = adjust(fit.views, freed(fit.problem, tests.significant), fit.state, Options(), ROUGH)
    return refined.after(fit), [term for each in tests.significant for term in each.terms]


def _without_outliers(builder: MapBuilder, robust: Adjustment) -> InlierFit:
    """A frame that is left with one marker says nothing, and goes too."""
    views, problem, options = builder.views, robust.problem.squared, builder.scene.options
    kept: Mask = (
        np.isfinite(residual_lengths(views, problem, robust.state)).reshape(-1, 4).all(axis=1).repeat(4)
    )
    if options.outliers == "auto":
        fit, kept = refit_inliers(views, kept, problem, robust, options)
    else:
        fit = adjust(views.keeping(kept), problem, robust.state, options)
    if (is_lone := fit.frame_counts == 4).any() and not is_lone.all():
        kept = kept & ~is_lone[views.frame][views.view_idx]
        fit = adjust(views.keeping(kept), problem, fit.state, options)
    return InlierFit(fit.after(robust), kept)
