"""From a `Scene` to the views and the `Problem` of an adjustment. Every joint task builds on this."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posefit.adjustment.blocks import Intrinsics, Poses
from posefit.adjustment.frames import Frames, mean_points
from posefit.adjustment.problem import Problem
from posefit.adjustment.residuals import LensPrior, PosePriors, Residual
from posefit.adjustment.views import Views
from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.runtime.arrays import Floats, as_floats
from posefit.scene.names import SceneNames
from posefit.scene.scene import Scene


def refuse_unfitted_spline(scene: Scene) -> None:
    """For a job that fits intrinsics, but no knots."""
    if any(each.camera.model == "spline" and not each.camera.spline for each in scene.cameras):
        fix = "Calibrate it from photos of a board and give that camera, or use another model."
        raise InputError("model", f"this job can hold a spline's knots, but not fit them. {fix}")


class ProblemBuilder:
    def __init__(self, scene: Scene) -> None:
        if scene.options.method == "gradient-descent":
            raise InputError(
                "method", "gradient descent would take too long for many frames together. Use auto."
            )
        pose_idx = scene.pose_idx
        if len(pose_idx) < len(scene.frames):
            scene = replace(scene, frames=tuple(sorted(scene.frames, key=lambda photo: pose_idx[photo.name])))
        self.scene, self.names, self.frame_names = scene, SceneNames(scene), list(pose_idx)
        self.frame_constraints = self.names.of_frames()
        self.views, self.sigma = _views_of(scene)
        self.photo_idx = np.arange(len(scene.frames))  # of each view
        if scene.point_target is not None:
            self.views, self.photo_idx = self.views.split(scene.point_target)

    def mean_points(self) -> Floats:
        """The usual centres for the frames, where the points are given."""
        views, points = self.views, as_floats("points", self.scene.points)
        return mean_points(views.chain, views.first, views.point_idx, points, len(self.frame_names))

    def problem(
        self,
        centres: Floats,
        cameras: Sequence[Camera] | None = None,
        free_extrinsics: Sequence[bool] | None = None,
    ) -> Problem:
        """With all that the scene says of frames and cameras. `cameras` may be other models in place of its own."""
        cameras = cameras or [entry.camera for entry in self.scene.cameras]
        lenses = [self.names.of_lens(index, camera) for index, camera in enumerate(cameras)]
        residuals: list[Residual] = [
            LensPrior.on_terms(index, cameras[index], lens.priors)
            for index, lens in enumerate(lenses)
            if lens.priors
        ]
        priors = {frame: own.priors for frame, own in self.frame_constraints.items()}
        return Problem(
            Frames.about(centres, self.frame_constraints),
            Poses(
                "extrinsics", free_extrinsics or list(map(self.names.frees_extrinsics, range(len(cameras))))
            ),
            Intrinsics(cameras, [lens.fitted_terms for lens in lenses]),
            point_target=self.scene.point_target,
            residuals=(*residuals, *([PosePriors.of(priors)] if any(priors.values()) else [])),
            noise=self.sigma or 1.0,
        )


def _views_of(scene: Scene) -> tuple[Views, float | None]:
    """A view for each photo; and their typical noise, if stated."""
    photos, sigma, weights = scene.frames, scene.sigma, np.zeros(0)
    if photos[0].sigma is not None:
        each = np.concatenate([photo.sigma for photo in photos if photo.sigma is not None])
        sigma = float(np.median(each))
        weights = sigma / each
    views = Views(
        np.array([(scene.pose_idx[photo.name], photo.camera_idx, 0) for photo in photos]),
        np.array([0, *[len(photo.pixels) for photo in photos]]).cumsum(),
        np.concatenate([photo.point_idx for photo in photos]),
        np.concatenate([photo.pixels for photo in photos]),
        weights,
    )
    return views, scene.sigma if scene.sigmas_are_relative else sigma
