"""`ReconstructionEstimate`: a bundle whose photos were matched and whose lenses were chosen here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from posefit.adjustment.covariance import Widening
from posefit.adjustment.score_tests import Suspect
from posefit.inference.findings import Finding, fault
from posefit.inference.noise import median
from posefit.inference.thresholds import FEATURE_BIAS, LEAST_PARALLAX
from posefit.runtime.arrays import Floats
from posefit.scene.scene import Appearance, Scene
from posefit.tasks.bundle.builder import in_world
from posefit.tasks.bundle.estimate import BundleEstimate
from posefit.tasks.reconstruction.lenses import suspects_of
from posefit.tasks.reconstruction.mapper import parallax_of
from posefit.tasks.reconstruction.unregistered import PANORAMA


def _panorama(estimate: BundleEstimate) -> Iterator[Finding]:
    """Each point had parallax when it was triangulated. If most have lost half of it, a wrong lens had feigned it."""
    fit = estimate.fit
    if median(parallax_of(fit.views, in_world(fit))[fit.views.point_idx]) < LEAST_PARALLAX / 2:
        yield fault("undetermined", f"The photos {PANORAMA}")


class ReconstructionEstimate(BundleEstimate):
    rules: ClassVar[Any] = (*BundleEstimate.rules, _panorama, attrgetter("of_mapping"))

    def __init__(self, *arguments: Any, of_mapping: Sequence[Finding]) -> None:
        super().__init__(*arguments)
        self.of_mapping = of_mapping

    def suspects(self) -> list[Suspect]:
        cameras = dict.fromkeys(suspect.camera for suspect in super().suspects())
        return [suspect for camera in cameras for suspect in suspects_of(self.fit, self.given, camera)]

    def widenings(self, formal: Floats) -> Iterator[Widening]:
        yield from super().widenings(formal)
        if len(columns := self.answer_columns()):
            yield Widening(columns, (FEATURE_BIAS * self.noise.sigma) ** 2 * formal[columns][:, columns])

    @property
    def _appearance(self) -> Appearance:
        assert self.given.appearance is not None
        return self.given.appearance

    def fitted_scene(self) -> Scene:
        colours, (descriptors, camera_keys) = self.given.colours, self._appearance
        assert colours is not None
        is_placed = ~np.isnan(self.placed_points[: len(colours), 0])
        appearance = Appearance(descriptors[is_placed], camera_keys)
        return replace(super().fitted_scene(), colours=colours[is_placed], appearance=appearance)

    def starts(self) -> list[Any]:
        return [start | {"source": "incremental mapping"} for start in super().starts()]

    def sections(self) -> dict[str, Callable[[], Any]]:
        return super().sections() | {"reconstruction": self._reconstruction}

    def _reconstruction(self) -> dict[str, Any]:
        scene, views = self.given, self.fit.views
        left_out = sum(what.startswith("photo ") for what, _ in scene.skipped)
        return {
            "photos": len(scene.frames) + left_out,
            "registered": int(np.count_nonzero(views.counts)),
            "points": int(np.isfinite(self.placed_points[: len(self._appearance.descriptors), 0]).sum()),
            "mean_track_length": len(views.pixels) / len(np.unique(views.point_idx)),
            "fitted_intrinsics": [list(terms) for terms in self.fit.problem.terms],
        }
