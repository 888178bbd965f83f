"""The rules that a rig adds to a calibration's. `docs/reference/rigs.md` explains each."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from posefit.adjustment.blocks import Poses
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.splits import FEWEST_FRAMES, SplitTests, has_uneven_views
from posefit.errors import listed
from posefit.geometry.pose import SEVEN
from posefit.inference.assumptions import shift_matters
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.noise import median
from posefit.inference.thresholds import (
    EXPLAINED,
    KNOCK_EXPLAINS,
    MOST_REJECTED,
    WIDEST_EXTRINSICS,
    WIDEST_SYNC_ERROR,
)
from posefit.pnp.kernels.layout import X, Z
from posefit.runtime.arrays import Floats, Mask
from posefit.scene.scene import Scene
from posefit.solver.options import Options
from posefit.tasks.calibration.maps import diagonal_of
from posefit.tasks.rig import synchronisation

if TYPE_CHECKING:
    from posefit.tasks.rig.estimate import RigEstimate

_CHECK_PAIRING = (
    "Check that the frames are paired rightly (--offset), that no camera moved, and any lens that is held."
)


def _disagreement(estimate: "RigEstimate") -> tuple[Floats, Floats]:
    """Each camera's usual sync error in pixels, and over the most that a sound rig has."""
    names, views, errors = estimate.names, estimate.builder.views, synchronisation.sync_errors(estimate.fit)
    usual = np.array([synchronisation.usual(errors[views.camera == camera]) for camera in range(len(names))])
    diagonals = np.array([diagonal_of(lens.box) for lens in estimate.choices])
    return usual, usual / np.maximum(WIDEST_SYNC_ERROR * diagonals, 3 * estimate.checks.own_noise)


def disagreeing_cameras(estimate: "RigEstimate") -> Iterator[Finding]:
    names, views, (usual, excess) = estimate.names, estimate.builder.views, _disagreement(estimate)
    if excess[worst := int(excess.argmax())] > 1:
        cause = f"{names[worst]} sees the board {usual[worst]:.2g} px from where the others put it"
        yield fault("poor_fit", f"{cause}, though it fits well alone. {_CHECK_PAIRING}")
    is_shared = synchronisation.shared(views, views.counts > 0)
    late, shared = (np.bincount(views.camera, each) for each in (estimate.checks.is_late, is_shared))
    if behind := list(itertools.compress(names, late > MOST_REJECTED * shared)):
        yield fault(
            "poor_fit",
            f"Over a third of the views of {', '.join(behind)} are unsynchronised. {_CHECK_PAIRING}",
        )


def moved_cameras(estimate: "RigEstimate") -> Iterator[Finding]:
    """Whether a camera's extrinsics change from some frame on. Its later views may have passed for unsynchronised."""
    fit, problem = estimate.fit, estimate.fit.problem
    if not (estimate.checks.is_late.any() or has_uneven_views(fit)):
        return
    if estimate.checks.is_late.any() or problem.extrinsics.size < 6 * (len(estimate.names) - 1):
        free = Poses("extrinsics", [index > 0 for index in range(len(estimate.names))])
        plain = replace(problem, extrinsics=free, local=(), residuals=())
        if not (fit := Adjustment(estimate.checks.with_late, plain, fit.state, Options()).begun()).history:
            return
    tests = SplitTests(fit)
    later = np.arange(tests.group[-1] + 1) > np.arange(tests.group[-1])[:, None]
    distance = median(np.linalg.norm(fit.state.frames[:, 4:], axis=1))
    baseline = float(np.linalg.norm(fit.state.extrinsics[:, 4:], axis=1).max())
    of_cameras = list(np.eye(fit.problem.camera_size)[fit.problem.view_columns[0][1:]])
    # Where the first camera moves, all the others seem to.
    suspects = dict(enumerate(of_cameras, 1)) | ({0: np.vstack(of_cameras)} if len(of_cameras) > 1 else {})
    splits = {
        camera: split for camera, own in suspects.items() if (split := tests.best(later, own, FEWEST_FRAMES))
    }
    if not splits:
        return
    camera = max(splits, key=lambda camera: splits[camera].decrease * (1.0 if camera else 1 - EXPLAINED))
    if splits[camera].share < KNOCK_EXPLAINS and _disagreement(estimate)[1].max() > 1:
        return  # the cameras disagree on both sides of it
    angle, offset = np.linalg.norm(splits[camera].change[:6].reshape(2, 3), axis=1).tolist()
    if shift_matters((angle * distance + offset) / baseline, angle):  # as triangulated distances would change
        frame = estimate.builder.frame_names[tests.group.searchsorted(splits[camera].candidate + 1)]
        cause = (
            f"{estimate.names[camera]} moved in the rig by {math.degrees(angle):.2g}°, from frame {frame} on."
        )
        yield Finding(
            "poor_fit", "camera_moved", f"{cause} Mount it firmly, and calibrate from the frames since then."
        )


def loose_extrinsics(estimate: "RigEstimate") -> Iterator[Finding]:
    distance = median(np.linalg.norm(estimate.fit.state.frames[:, 4:], axis=1))
    # More frames would not narrow what a held value adds, and `held_wrong` judges that.
    is_formal = any(each.is_stated for each in estimate.score_tests.significant)
    for camera in np.flatnonzero(estimate.fit.problem.extrinsics.is_free).tolist():
        std = estimate.covariance.std_of(estimate.extrinsics_jacobian(camera), is_formal).tolist()
        name = estimate.names[camera]
        if not max(2 * math.hypot(*std[:4]), math.hypot(*std[X : Z + 1]) / distance) < WIDEST_EXTRINSICS:
            fix = "Add frames in which it and another camera see the board close up."
            parameters = [f"{name}.{each}" for each in SEVEN]
            yield fault(
                "undetermined", f"The pose of {name} in the rig is poorly fixed. {fix}", (), parameters
            )


def doubtful_links(estimate: "RigEstimate") -> Iterator[Finding]:
    for a, b in estimate.checks.doubtful_links:
        cause = f"{estimate.names[a]} and {estimate.names[b]} may have read the board from opposite ends."
        yield fault("ambiguous", f"{cause} Add frames in which both see it in other places.")


def rotated_views(scene: Scene, is_rotated: Mask) -> Iterator[Finding]:
    if names := list(itertools.compress(scene.photo_names, is_rotated)):
        yield warning(
            "turned_views",
            f"Read from the board's other end, and rotated: {listed(names)}. A board whose ends differ avoids that.",
        )


def altered_views(estimate: "RigEstimate") -> Iterator[Finding]:
    fix = "Hold the board still for each frame, or trigger the cameras together."
    yield from rotated_views(estimate.given, estimate.checks.is_rotated)
    if names := list(itertools.compress(estimate.given.photo_names, estimate.checks.is_late)):
        yield warning("out_of_step", f"Unsynchronised between cameras, and rejected: {listed(names)}. {fix}")
