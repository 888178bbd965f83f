"""A rig's calibration: each camera alone, then the links between them, then all together."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from posefit.adjustment.estimate import start_entry
from posefit.adjustment.fit import adjust
from posefit.adjustment.knots import Knots
from posefit.adjustment.outliers import reject_outliers
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.views import State, Views
from posefit.errors import InputError
from posefit.geometry.lenses.spline import MOST_KNOTS, USUAL_KNOTS
from posefit.geometry.transforms import about_centres, pose_row
from posefit.inference.thresholds import ROUGH, UNUSUAL_SYNC_ERROR
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import blas_on_one_thread, parallel_map
from posefit.scene.names import SceneNames, subset, with_only_lens_names
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene
from posefit.scene.writer import result_of
from posefit.tasks.calibration import model_selection
from posefit.tasks.calibration.board_shape import with_best_shape
from posefit.tasks.calibration.builder import CalibrationBuilder
from posefit.tasks.calibration.choice import LENIENT
from posefit.tasks.calibration.lens_quality import Lens
from posefit.tasks.calibration.pipeline import LensFit, fit_lens, polished, without_thin_views
from posefit.tasks.rig import linking, synchronisation
from posefit.tasks.rig.estimate import RigEstimate, ViewChecks
from posefit.tasks.rig.extrinsics import check_camera_count, free_extrinsics, in_rig_order
from posefit.tasks.rig.pose import locate_rig
from posefit.tasks.rig.symmetry import symmetries_of

# Without p1 and p2, a little decentring passes for a rotation of the camera. Alone, its poses absorb that;
# in a rig it is an error that no standard deviation shows.
_TOO_PLAIN = ("pinhole", "radial")
_LARGE_BOARD = 100  # with fewer points the time goes to Python, where threads would wait for each other


@blas_on_one_thread()
def fit_rig(scene: Scene) -> Result:
    scene = in_rig_order(scene)
    names = SceneNames(scene)
    is_free = free_extrinsics(scene, names)
    if not any(is_free) and not any(names.of_lens(index).fitted_terms for index in range(len(is_free))):
        return locate_rig(scene)
    return result_of(rig_estimate(scene, is_free))


def rig_estimate(scene: Scene, is_free: list[bool]) -> RigEstimate:
    """The scene is `in_rig_order`."""
    check_camera_count(len(is_free))
    warm_up("calibration")
    scene = without_thin_views(scene)
    builder, options = CalibrationBuilder(scene), scene.options
    known = {index: pose_row(each.pose) for index, each in enumerate(scene.cameras) if each.pose}
    table = _connected(scene, builder.views)
    # Each camera alone is only a start, so the user's limits do not apply to it.
    unlimited = replace(scene, options=replace(options, max_iterations=None, max_error=None, loss="squared"))
    each_of = parallel_map if len(scene.points) >= _LARGE_BOARD else map
    alone = list(each_of(partial(_fit_alone, unlimited), range(len(is_free))))
    cam_from_world, pixels, kept = _gathered(builder.views, alone)
    if any(each.lens.pupil for each in alone):
        builder = builder.with_pixels(pixels)
        scene = builder.scene

    symmetries = symmetries_of(scene.points)
    view_poses = linking.ViewPoses(builder.views, scene.points, cam_from_world, symmetries)
    if not kept.all():
        table = _connected(scene, builder.views.keeping(kept))
    cam_from_rig, doubtful = linking.place_cameras(view_poses, table, known)
    rig_from_world, symmetry, miss = linking.place_frames(view_poses, table, cam_from_rig)
    if symmetry.any():
        builder = CalibrationBuilder(
            replace(scene, frames=tuple(map(symmetries.applied, scene.frames, symmetry.tolist())))
        )

    problem = builder.problem(builder.centres, [each.fit.problem.cameras[0] for each in alone], is_free)
    if priors := {
        k: each.fit.problem.knots.priors[0] for k, each in enumerate(alone) if each.fit.problem.knots
    }:
        problem = replace(problem, noise=min(each.fit.problem.noise for each in alone)).adding(
            *Knots(priors).residuals
        )
    frames = about_centres(rig_from_world, builder.centres)
    lenses = [each.fit.state.lenses for each in alone]
    start = State(frames, cam_from_rig, np.concatenate(lenses), scene.points)
    views, is_late = builder.views, np.zeros(len(symmetry), dtype=bool)
    noise = np.array([builder.sigma or each.fit.sigma for each in alone])
    if options.outliers == "auto":
        is_late = synchronisation.with_their_partners(
            views, miss > max(linking.AGREEING, UNUSUAL_SYNC_ERROR * synchronisation.usual(miss))
        )
    with_late = views.keeping(kept)
    kept &= ~is_late[views.view_idx]
    first = fit = adjust(views.keeping(kept), problem, start, options)
    if not fit.history:  # some points are out of sight at the start
        kept &= np.isfinite(residual_lengths(views, problem, start))
        first = fit = adjust(views.keeping(kept), problem, start, options)
    if options.outliers == "auto":
        fit, also_late = synchronisation.without_unsynchronised(fit, noise, options)
        is_late |= also_late

    is_on_time = ~is_late[views.view_idx]
    boxes = {index: each.lens.box for index, each in enumerate(alone)}
    fit = with_best_shape(fit, builder.sigma, options)
    fit, kept[is_on_time] = polished(builder, views.keeping(is_on_time), fit, boxes)
    checks = ViewChecks(symmetry > 0, is_late, [] if scene.ends_are_known else doubtful, with_late, noise)
    starts, choices = [start_entry("linked views", first)], [each.lens for each in alone]
    return RigEstimate(builder, fit.after(first), kept & is_on_time, starts, choices, checks)


def _connected(scene: Scene, views: Views) -> Ints:
    """The table of the views, if they tie all the cameras together."""
    table = linking.view_table(views, len(scene.cameras))
    for each, own in zip(scene.cameras, table.T, strict=True):
        if own.max() < 0:
            raise InputError(
                "cameras", f"{each.name} has no view that can be used. Add some, or leave it out."
            )
    is_placed = np.array([each.pose is not None for each in scene.cameras])
    linking.check_connected(table, is_placed, [each.name for each in scene.cameras])
    return table


def _fit_alone(scene: Scene, index: int) -> LensFit:
    """One camera, calibrated without the others."""
    own = scene.cameras[index]
    is_crowded = len(scene.cameras) * math.prod(own.knots or (USUAL_KNOTS, USUAL_KNOTS * 3 / 4)) > MOST_KNOTS
    if is_crowded and own.camera.model == "spline" and not own.camera.spline:
        fix = "Give fewer with --knots, or calibrate each camera alone and give its file with --lens."
        raise InputError("model", f"these splines would have more than {MOST_KNOTS:,} knots in all. {fix}")
    if choices := tuple(
        name for name in own.lens_choices if name not in _TOO_PLAIN + ("spline",) * is_crowded
    ):
        own = replace(own, lens_choices=choices)
    photos = (
        Frame(each.name, each.point_idx, each.pixels, each.sigma)
        for each in scene.frames
        if each.camera_idx == index
    )
    builder = CalibrationBuilder(
        subset(with_only_lens_names(replace(scene, point_sigma=None)), photos, [own]), ROUGH
    )
    if len(builder.candidates) > 1 or builder.asks_for_spline or own.working_distance:
        return fit_lens(builder)
    fit, starts = model_selection.first_fit(builder, scene.options)
    kept = np.ones(len(builder.views.pixels), bool)
    if not fit.history:
        cause = f"no poses of {own.name} put all the points in sight."
        raise InputError("observations", f"{cause} Check its lens, and the order of each view's pixels.")
    if scene.options.outliers == "auto":
        fit, kept = reject_outliers(builder.views, fit, scene.options, LENIENT)
    return LensFit(builder, fit, kept, starts, Lens(builder.box, []))


def _gathered(views: Views, alone: list[LensFit]) -> tuple[Floats, Floats, Mask]:
    """Each view's own `cam_from_world`; its pixels as its camera alone corrected them, and which it kept."""
    poses, kept = np.empty((len(views.frame), 7)), np.empty(len(views.pixels), dtype=bool)
    pixels = views.pixels.copy()
    for index, (builder, fit, own_kept, _, _) in enumerate(alone):
        is_own = views.camera == index
        poses[is_own] = fit.rig_from_world
        pixels[is_own[views.view_idx]], kept[is_own[views.view_idx]] = builder.views.pixels, own_kept
    return poses, pixels, kept
