"""`BundleEstimate`: a finished bundle, and its section of the result."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.covariance import Covariance, covariance_of
from posefit.adjustment.estimate import JointEstimate, start_entry
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.rules import held_wrong
from posefit.adjustment.score_tests import Suspect, held_intrinsics
from posefit.geometry.similarity import Similarity
from posefit.inference.thresholds import FEWEST_FOLDS, WIDEST_FOCAL, WIDEST_ROTATION
from posefit.record import Record
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.estimate import PointEstimates
from posefit.scene.scene import Scene
from posefit.tasks.bundle import rules as bundle_rules
from posefit.tasks.bundle import survey_report
from posefit.tasks.bundle.control import Control

_MOST_TESTED_CAMERAS = 16


class BundleEstimate(JointEstimate):
    rules = (
        bundle_rules.convergence_and_fit,
        held_wrong,
        bundle_rules.unobservable,
        bundle_rules.world_frame,
        bundle_rules.second_poses,
    )
    warnings = (
        survey_report.warnings,
        bundle_rules.no_parallax,
        bundle_rules.uncertainty_left_out,
    )
    control: Control | None = None
    alignment: Similarity | None = None  # what the input was moved by

    def __init__(
        self, builder: ProblemBuilder, fit: Adjustment, kept: Mask, usable: Mask, hidden: Mask
    ) -> None:
        """Observations are `usable` if they are in the fit or rejected, and `hidden` if they began out of sight."""
        source = "given" if all(photo.start for photo in builder.scene.first_photos) else "known points"
        super().__init__(builder, fit, kept, [start_entry(source, fit)])
        assert fit.problem.known is not None
        self.usable = usable
        self.hidden = hidden
        self.known = fit.problem.known
        self.placed_points = fit.state.points
        self.is_point_fitted = np.bincount(fit.views.point_idx, minlength=len(fit.state.points)) > 0
        self.is_point_fitted[self.known.point_idx[~self.known.sigma.any(axis=1)]] = False

    @cached_property
    def _shared_cameras(self) -> list[int]:
        """Those with enough photos to tell a lens's error from a photo's."""
        views = self.fit.views
        cameras = np.flatnonzero(np.bincount(views.camera, views.counts > 0) >= FEWEST_FOLDS).tolist()
        return cameras if len(cameras) <= _MOST_TESTED_CAMERAS and self.given.options.uncertainty else []

    def suspects(self) -> list[Suspect]:
        """The lens's model is the user's, or that of the program that made the bundle."""
        return [each for camera in self._shared_cameras for each in held_intrinsics(self.fit, camera)]

    def answer_columns(self) -> Ints:
        return np.array(
            [k for camera in self._shared_cameras for k in self.fit.problem.lens_columns(camera)], np.int64
        )

    @cached_property
    def covariance(self) -> Covariance:
        """What is far too uncertain counts as unobservable, and what took no part does not."""
        fit, is_wanted, noise = self.fit, self.given.options.uncertainty, self.noise.for_intervals
        noise *= self.control.widening if self.control else 1.0
        if fit.has_converged or is_wanted:
            covariance = covariance_of(fit, self.gauge, noise, is_wanted, self.widenings)
        else:
            covariance = Covariance(fit, self.gauge, noise)
        if is_wanted:
            covariance.unobservable_frames |= covariance.rotation_std() > math.radians(WIDEST_ROTATION)
        is_lost, std = covariance.unobservable_columns, covariance.column_std().tolist()
        for column, (camera, name) in enumerate(fit.problem.column_names):
            is_wide = (
                is_wanted
                and name in ("f", "fx", "fy")
                and std[column] > WIDEST_FOCAL * fit.state.lenses[camera, 0]
            )
            is_lost[column] = (is_lost[column] or is_wide) and self.is_camera_used[camera]
        covariance.unobservable_frames &= fit.frame_counts > 0
        covariance.unobservable_points &= self.is_point_fitted
        return covariance

    def fitted_scene(self) -> Scene:
        """As fitted: with the points in their new places, and without what was skipped."""
        views, given = self.builder.views, self.given
        points, counts = self.placed_points, self.fit.views.counts
        is_placed = ~np.isnan(points[:, 0])
        is_whole = is_placed.all()
        if is_whole and self.usable.all() and counts.all():
            return replace(given, points=points, point_sigma=None, survey=None, distances=None)
        new_row, is_shown, photos = np.cumsum(is_placed) - 1, self.usable & is_placed[views.point_idx], []
        for view in np.flatnonzero(counts):
            photo, rows = given.frames[view], is_shown[views.first[view] : views.first[view + 1]]
            if not (is_whole and rows.all()):
                sigma = None if photo.sigma is None else photo.sigma[rows]
                photo = replace(
                    photo, point_idx=new_row[photo.point_idx[rows]], pixels=photo.pixels[rows], sigma=sigma
                )
            photos.append(photo)
        names = given.point_names if is_whole else tuple(compress(given.point_names, is_placed.tolist()))
        edges = tuple(
            (int(new_row[a]), int(new_row[b])) for a, b in given.edges if is_placed[a] and is_placed[b]
        )
        return replace(
            given,
            frames=tuple(photos),
            point_names=names,
            points=points if is_whole else points[is_placed],
            edges=edges,
            point_sigma=None,
            survey=None,
            distances=None,
        )

    def why_unused(self, view: int) -> str:
        first, end = self.builder.views.first[view : view + 2]
        return (
            "it fits far worse than the rest" if self.usable[first:end].any() else "it sees no usable point"
        )

    def skipped(self) -> list[tuple[str, str]]:
        views, photos, names = self.builder.views, self.given.photo_names, self.given.point_names
        is_lost = np.bincount(self.fit.views.point_idx, minlength=len(names)) == 0
        is_lost[self.builder.names.known_points().point_idx] = False
        return [
            *super().skipped(),
            *(
                (
                    f"point {names[views.point_idx[row]]} in {photos[views.view_idx[row]]}",
                    "it starts behind its camera",
                )
                for row in np.flatnonzero(self.hidden)
            ),
            *(
                (f"point {names[row]}", "fewer than two of its observations are usable")
                for row in np.flatnonzero(is_lost)
            ),
        ]

    def rejected(self) -> Mask:
        is_placed = ~np.isnan(self.placed_points[:, 0])
        return np.asarray(self.usable & ~self.kept & is_placed[self.builder.views.point_idx])

    def frame_iterations(self) -> list[list[Record]]:
        """Each frame has only its answer."""
        return [self.frame_entries(-1)]

    def cameras_at(self, index: int) -> dict[str, Any]:
        return {}

    def points(self) -> PointEstimates:
        rows, std = np.flatnonzero(self.is_point_fitted), self.point_std()
        return PointEstimates(rows, self.placed_points[rows], None if std is None else std[rows])

    def point_std(self) -> Floats | None:
        return self.covariance.point_std() if self.given.options.uncertainty else None

    def frozen(self) -> list[str]:
        """As given, since a group's name may stand for thousands of parameters."""
        return list(dict.fromkeys(self.given.freeze))

    def exact(self) -> list[str]:
        problem, scene = self.fit.problem, self.given
        held_points = "the control points" if scene.survey else "the points that are held"
        phrases = {
            "the lenses": not any(problem.terms),
            "the principal points": any(problem.terms) and not any("cx" in terms for terms in problem.terms),
            "the rig": any(entry.pose is not None for entry in scene.cameras[1:])
            and not problem.extrinsics.size,
            held_points: (self.known.sigma == 0).any(),
            "the frozen values": bool(scene.freeze),
        }
        return [phrase for phrase, applies in phrases.items() if applies]

    def sections(self) -> dict[str, Callable[[], Any]]:
        return {"bundle": self._section}

    def _section(self) -> dict[str, Any]:
        moved = self.alignment
        return {
            "observations": len(self.fit.views.pixels),
            "sigma_px": self.noise.sigma,
            "eliminated": "points" if self.fit.problem.eliminates_points else "frames",
            "fits_cameras": bool(self.fit.problem.camera_size),
            "gauge": self.gauge.dof,
            "alignment": {"scale": moved.scale, **moved.rigid.to_dict()} if moved else None,
            "survey": survey_report.section(self),
            "distances": survey_report.distances(self),
        }
