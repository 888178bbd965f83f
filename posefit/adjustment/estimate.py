"""`JointEstimate`: a finished adjustment, with its covariance and its findings. A task adds its rules and sections."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.covariance import Covariance, Widening, covariance_of
from posefit.adjustment.fit import Adjustment, Iteration
from posefit.adjustment.frames import Frames
from posefit.adjustment.gauge import Gauge
from posefit.adjustment.jackknife import shared_errors
from posefit.adjustment.score_tests import ScoreTests, Suspect
from posefit.adjustment.views import State
from posefit.geometry.pose import POSE_NAMES, SEVEN, Pose
from posefit.geometry.transforms import about_centres
from posefit.inference.findings import Finding, verdict_of, worst_first
from posefit.pnp.kernels.layout import Z
from posefit.record import Record
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.estimate import CameraEstimate, Estimate, FrameEstimate, PointEstimates
from posefit.scene.scene import Scene
from posefit.solver.iteration import stop_reason

Rule = Callable[[Any], Iterable[Finding]]
"""From an estimate to what it finds."""


class JointEstimate(Estimate):
    rules: ClassVar[Sequence[Rule]] = ()
    """They decide the verdict."""
    warnings: ClassVar[Sequence[Rule]] = ()
    """Rules that cannot, and so run only when the findings are read."""

    def __init__(self, builder: ProblemBuilder, fit: Adjustment, kept: Mask, starts: list[Any]) -> None:
        """Of the builder's observations, the fit has those that are `kept`."""
        self.builder, self.fit, self.kept, self._starts = builder, fit, kept, starts
        self.given, self.gauge, last = builder.scene, Gauge(fit), fit.history[-1]
        self.estimated_noise = fit.noise(self.gauge.dof)
        self.noise = self.estimated_noise.unless_stated(builder.sigma)
        self._variance = (builder.sigma or 1.0) ** 2
        self.stop_reason = stop_reason(fit.stop, len(fit.history) - 1)
        self.rms_px, self.cost = last.rms, last.cost / self._variance

    def suspects(self) -> list[Suspect]:
        """What the fit held, and the data may deny."""
        return []

    def answer_columns(self) -> Ints:
        """The shared columns whose covariance allows for the suspects, and for errors that frames share."""
        return np.arange(self.fit.problem.answer_size)

    @cached_property
    def score_tests(self) -> ScoreTests:
        is_wanted = self.given.options.uncertainty and self.fit.has_converged
        return ScoreTests(self.fit, self.suspects() if is_wanted else [], self.answer_columns())

    def widenings(self, formal: Floats) -> Iterator[Widening]:
        if self.score_tests.suspects:
            yield self.score_tests.widening()
        columns, sigma = self.answer_columns(), self.noise.sigma
        if widening := shared_errors(self.fit, columns, formal[columns][:, columns], sigma):
            yield widening

    @cached_property
    def covariance(self) -> Covariance:
        return covariance_of(self.fit, self.gauge, self.noise.for_intervals, widen=self.widenings)

    @cached_property
    def faults(self) -> list[Finding]:
        return worst_first(finding for rule in self.rules for finding in rule(self))

    @cached_property
    def verdict(self) -> str:  # type: ignore[override]
        return verdict_of(self.faults)

    @cached_property
    def _warnings(self) -> list[Finding]:
        return [finding for rule in self.warnings for finding in rule(self)]

    def findings(self) -> list[Finding]:
        return self.faults + self._warnings

    def why_unused(self, view: int) -> str:
        return "it fits far worse than the other views: it may be blurred, misread or from another zoom"

    @cached_property
    def photo_counts(self) -> Floats:
        """Of each photo's observations that the fit has."""
        return np.asarray(np.bincount(self.builder.photo_idx, self.fit.views.counts), float)

    def fitted_scene(self) -> Scene:
        counts = self.photo_counts.tolist()
        return (
            self.given
            if all(counts)
            else replace(self.given, frames=tuple(compress(self.given.frames, counts)))
        )

    def skipped(self) -> list[tuple[str, str]]:
        unused = np.flatnonzero(self.photo_counts == 0).tolist()
        return [
            *self.given.skipped,
            *((f"frame {self.given.photo_names[view]}", self.why_unused(view)) for view in unused),
        ]

    def qualified(self, camera: int, name: str) -> str:
        cameras = self.given.cameras
        return f"{cameras[camera].name}.{name}" if len(cameras) > 1 else name

    def shown(self, std: Floats) -> Any:
        """Standard deviations as the options allow them."""
        return (std if self.given.options.uncertainty else np.where(np.isinf(std), std, math.nan)).tolist()

    def frames(self) -> Iterator[FrameEstimate]:
        fit, std, iterations = self.fit, self.covariance.frame_std(), self.frame_iterations()
        for frame, constraints in self.builder.frame_constraints.items():
            std[frame, [POSE_NAMES.index(name) for name, _ in constraints.frozen]] = 0.0
        values, shown = fit.now.tangents.values.tolist(), self.shown(std)
        for frame in np.flatnonzero(fit.frame_counts).tolist():
            name, own = self.builder.frame_names[frame], [each[frame] for each in iterations]
            pose = Pose.unchecked(tuple(values[frame][:7]), tuple(values[frame][7:]))
            verdict = verdict_of(each for each in self.faults if not each.frames or name in each.frames)
            yield FrameEstimate(
                name, pose, verdict, self.stop_reason, own[-1].rms_px, self.noise.sigma, shown[frame], own
            )

    def frame_iterations(self) -> list[list[Record]]:
        """For each iteration that the frames show, an entry for each frame."""
        return [self.frame_entries(index) for index in range(len(self.fit.history))]

    def frame_entries(self, index: int) -> list[Record]:
        """A frame's rank is that of its own pose, with all else held."""
        step, frame_idx, shared = self.fit.history[index], self.fit.views.frame, self.cameras_at(index)
        sums = (np.bincount(frame_idx, each).tolist() for each in (step.losses, step.squares, step.counts))
        poses, entries = about_centres(step.state.frames, -self.fit.problem.frames.centres).tolist(), []
        sizes, dropped = (step.directions >= 0).sum(axis=1).tolist(), self._dropped_in_frames(step)
        for frame, (loss, squares, count) in enumerate(zip(*sums, strict=True)):
            names = dropped.get(frame, [])
            entry = Record(
                cost=loss / 2 / self._variance, rms_px=math.sqrt(squares / count) if count else None
            )
            entry.update(rank=sizes[frame] - len(names) if count else 0, dropped=names, damping=step.damping)
            entry.update(zip(SEVEN, poses[frame], strict=True), **shared)
            entries.append(entry)
        return entries

    def _dropped_in_frames(self, step: Iteration) -> dict[int, list[str]]:
        dropped: dict[int, list[str]] = {}
        if step.rank.dropped_in_frames.any():
            is_used = np.bincount(self.fit.views.frame, step.counts) > 0
            for frame, k in np.argwhere(step.rank.dropped_in_frames & is_used[:, None]).tolist():
                dropped.setdefault(frame, []).append(POSE_NAMES[step.directions[frame, k]])
        return dropped

    def cameras_at(self, index: int) -> dict[str, Any]:
        """What a frame's entry for this iteration says of the cameras. A rig's point to the shared entry."""
        return {"step": index} if len(self.given.cameras) > 1 else {"lens": self._lens_at(index, 0)}

    def _lens_at(self, index: int, camera: int) -> Record:
        slots, terms = self.fit.problem.cameras[camera].slots, self.fit.problem.terms[camera]
        names = [name for name in slots if name in terms or ("f" in terms and name in ("fx", "fy"))]
        return Record(
            {name: float(self.fit.history[index].state.lenses[camera, slots[name]]) for name in names}
        )

    def iterations(self) -> list[Any]:
        entries = []
        for index, step in enumerate(self.fit.history):
            entry = Record(
                cost=step.cost / self._variance, rms_px=step.rms, rank=step.rank_without(self.gauge.dof)
            )
            entry.update(dropped=self._dropped(step), damping=step.damping, **self.cameras_at(index))
            if step.stage:
                entry["stage"] = step.stage
            if "step" in entry:
                entry["cameras"] = [
                    {"lens": self._lens_at(index, camera), "pose": pose.to_dict()}
                    for camera, pose in enumerate(self.extrinsics_at(step.state))
                ]
            entries.append(entry)
        return entries

    def _dropped(self, step: Iteration) -> list[str]:
        columns = self.fit.problem.column_names
        names = self.builder.frame_names
        in_points = step.rank.dropped_in_points
        named = [columns[k] for k in step.rank.dropped_columns if k < len(columns)]
        points = [] if in_points is None else np.unique(in_points[:, 0]).tolist()
        return [
            *(
                f"frame.{names[frame]}.{name}"
                for frame, own in self._dropped_in_frames(step).items()
                for name in own
            ),
            *(self.qualified(camera, name) for camera, name in named if self.is_camera_used[camera]),
            *(f"point.{self.given.point_names[row]}" for row in points),
        ]

    @cached_property
    def is_camera_used(self) -> Mask:
        return np.bincount(self.fit.views.camera, self.fit.views.counts, len(self.given.cameras)) > 0

    def extrinsics_at(self, state: State) -> list[Pose]:
        """Those that are held read back exactly as given, unless a survey has scaled them."""
        return [
            entry.pose
            if entry.pose and np.allclose(pose, entry.pose.seven, rtol=1e-12, atol=1e-15)
            else Pose.unchecked(tuple(pose))
            for entry, pose in zip(self.given.cameras, state.extrinsics.tolist(), strict=True)
        ]

    def extrinsics_jacobian(self, camera: int) -> Floats:
        """(13, K): of its `POSE_NAMES` by the shared columns."""
        problem = self.fit.problem
        jacobian = np.zeros((len(POSE_NAMES), problem.shared_size))
        if problem.extrinsics.is_free[camera]:
            tangents = Frames.about(np.zeros((1, 3))).at(self.fit.state.extrinsics[camera : camera + 1])[1]
            jacobian[:, problem.view_columns[0][camera]] = tangents.jacobians[0]
        return jacobian

    @cached_property
    def column_std(self) -> Floats:
        return self.covariance.column_std()

    def fitted_std(self, camera: int) -> Floats:
        """Of a camera's fitted intrinsics."""
        return self.column_std[self.fit.problem.lens_columns(camera)]

    def cameras(self) -> Iterator[CameraEstimate]:
        fit, problem, last = self.fit, self.fit.problem, self.fit.history[-1]
        sums = (
            np.bincount(fit.views.camera, each, len(problem.cameras))
            for each in (last.squares, last.counts, last.counts > 0)
        )
        for index, (camera, pose, squares, count, views) in enumerate(
            zip(fit.cameras(), self.extrinsics_at(fit.state), *sums, strict=True)
        ):
            std = dict(
                zip(
                    problem.terms[index],
                    self.shown(self.fitted_std(index) * (1 if count else math.nan)),
                    strict=True,
                )
            )
            if not (self.given.cameras[index].pose or problem.extrinsics.is_free[index]):
                yield CameraEstimate(camera, std)
                continue
            of_pose = self.shown(self.covariance.std_of(self.extrinsics_jacobian(index)[: Z + 1]))
            details = {"rms_px": math.sqrt(squares / count) if count else None, "views": int(views)}
            yield CameraEstimate(camera, std | dict(zip(POSE_NAMES, of_pose, strict=False)), pose, details)

    def points(self) -> PointEstimates:
        points = self.fit.state.points if self.fit.problem.local else np.zeros((0, 3))
        return PointEstimates(np.arange(len(points)), points)

    def rejected(self) -> Mask:
        """Of the builder's observations."""
        return ~self.kept

    def outliers(self) -> Iterable[tuple[int, int]]:
        views, rows = self.builder.views, np.flatnonzero(self.rejected())
        photos = self.builder.photo_idx[views.view_idx[rows]]
        return zip(photos.tolist(), views.point_idx[rows].tolist(), strict=True)

    def starts(self) -> list[Any]:
        return self._starts

    def frozen(self) -> list[str]:
        builder = self.builder
        return [
            *(
                self.qualified(index, term)
                for index, camera in enumerate(self.fit.problem.cameras)
                for term in builder.names.frozen_terms(index, camera)
            ),
            *(
                f"frame.{builder.frame_names[frame]}.{name}"
                for frame, constraints in builder.frame_constraints.items()
                for name, _ in constraints.frozen
            ),
        ]


def start_entry(source: str, fit: Adjustment, is_chosen: bool = True) -> Record:
    """An entry of `starts`, for the fit that was refined from it."""
    return Record(source=source, rms_px=fit.history[-1].rms if fit.history else None, chosen=is_chosen)
