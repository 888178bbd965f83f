"""A calibration's scene, as the problems of its lens models."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.fit import TOLERANCE
from posefit.adjustment.problem import Problem
from posefit.errors import InputError, suggestion
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import LINEAR, MODELS, PERSPECTIVE, TERMS, lens_model
from posefit.runtime.arrays import Floats
from posefit.scene.scene import Scene
from posefit.tasks.calibration.maps import diagonal_of


class CalibrationBuilder(ProblemBuilder):
    """What concerns a lens is about the first camera."""

    def __init__(self, scene: Scene, tolerance: float = TOLERANCE) -> None:
        super().__init__(scene)
        self._problems: dict[str, Problem] = {}
        self.points, self.tolerance = scene.points, tolerance  # the latter of the first fit
        if self.names.frees_points:
            raise InputError(
                "points", "a calibration's points move only by board_shape. Use board_shape: free."
            )

    @cached_property
    def box(self) -> Floats:
        """The image's first and last pixel; without a size, those of a box that holds the observations."""
        camera = self.scene.camera
        if camera.size:
            return np.array([[0.0, 0.0], [camera.size[0] - 1, camera.size[1] - 1]])
        reach = np.abs(self.views.pixels - [camera.cx, camera.cy]).max(axis=0)
        return np.asarray(np.add([-reach, reach], [camera.cx, camera.cy]))

    @cached_property
    def diagonal(self) -> float:
        return diagonal_of(self.box)

    @cached_property
    def centres(self) -> Floats:
        return self.mean_points()

    @cached_property
    def candidates(self) -> list[str]:
        """The models that can hold all that the scene says of the lens. `auto` tries a spline only after them."""
        scene, camera = self.scene, self.scene.camera
        if camera.focal != "unknown" or not scene.cameras[0].lens_choices:
            return [camera.model]
        given = {name for name in camera.names[len(LINEAR) :] if getattr(camera, name)}
        _, free, priors = self.names.named("lens", scene.camera_name)
        named = given | {name for name in (*free, *priors) if name in TERMS}
        able = [
            name
            for name in scene.cameras[0].lens_choices
            if named <= MODELS[name].slots.keys() and (not given or MODELS[name].family == PERSPECTIVE)
            if name != "spline"
        ]
        if not able:
            raise InputError(
                "camera", f"no model has all of {' '.join(sorted(named))}. {suggestion('', MODELS)}"
            )
        return able

    @property
    def asks_for_spline(self) -> bool:
        """Its grid counts as distortion. One that is given is held."""
        camera, frozen = self.scene.camera, self.names.named("lens", self.scene.camera_name).freeze
        is_free = camera.focal == "unknown" or "k1" in self.names.of_lens(0).fitted_terms
        return camera.model == "spline" and not camera.spline and is_free and "distortion" not in frozen

    @property
    def allows_spline(self) -> bool:
        """Whether `auto` may choose one: not once the scene says anything of the distortion."""
        entry = self.scene.cameras[0]
        return (
            entry.camera.focal == "unknown"
            and "spline" in entry.lens_choices
            and not self.speaks_of_distortion
        )

    @property
    def speaks_of_distortion(self) -> bool:
        """Whether the scene gives, holds or frees any of it."""
        camera, names = self.scene.camera, self.names.named("lens", self.scene.camera_name)
        given = (name for name, value in camera.terms.items() if value)
        return not {*names.freeze, *names.free, *names.priors, *given}.isdisjoint(
            ("distortion", *TERMS[len(LINEAR) :])
        )

    def with_pixels(self, pixels: Floats) -> "CalibrationBuilder":
        """With these in place of the views' own."""
        parts = np.split(pixels, np.cumsum([len(frame.pixels) for frame in self.scene.frames])[:-1])
        frames = tuple(
            replace(frame, pixels=own) for frame, own in zip(self.scene.frames, parts, strict=True)
        )
        return CalibrationBuilder(replace(self.scene, frames=frames), self.tolerance)

    def problem_for(self, model: str) -> Problem:
        if model not in self._problems:
            camera = self.scene.camera
            if model != camera.model:
                shared = {term: value for term, value in camera.terms.items() if term in MODELS[model].slots}
                camera = Camera(lens_model(model), camera.size, **shared)
            self._problems[model] = self.problem(self.centres, [camera])
        return self._problems[model]
