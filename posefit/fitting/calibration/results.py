"""A calibration as a `Result`. The verdict and the camera are made at once, and the rest on first use."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from posefit.engine.arrays import Floats, Mask
from posefit.engine.iteration import CONVERGED, stop_reason
from posefit.engine.record import Record
from posefit.fitting.calibration.choice import Candidate
from posefit.fitting.calibration.judging import LensJudgement, Warnings
from posefit.fitting.calibration.task import Task
from posefit.fitting.joint.evidence import effective_noise, held_out_rms
from posefit.fitting.joint.problem import JointFit, Step
from posefit.fitting.joint.starts import about_centres
from posefit.fitting.pose.layout import POSE_NAMES
from posefit.fitting.results import strict
from posefit.geometry.pose import SEVEN
from posefit.scene.result import FORMAT, Result

SANE_NOISE = 0.002
"""A calibration whose noise is over this share of the image's diagonal, and over 2 px, fits poorly."""


def calibration_result(task: Task, fit: JointFit, kept: Mask, candidates: Sequence[Candidate]) -> Result:
    account = _Account(task, fit, kept, candidates)
    return Result(account.scene, strict(account.headline), lambda: strict(account.document()))


class _Account:
    def __init__(self, task: Task, fit: JointFit, kept: Mask, candidates: Sequence[Candidate]) -> None:
        self.task, self.fit, self.kept, self.candidates = task, fit, kept, candidates
        self.noise = effective_noise(fit, task.sigma)
        self.lens = LensJudgement(fit, 0, task.box, self.noise)
        self.used = np.flatnonzero(fit.views.counts).tolist()
        frames = task.scene.frames
        reason = "it fits far worse than the other views: it may be blurred, misread or from another zoom"
        lost = [(f"frame {frames[view].name}", reason) for view in np.flatnonzero(fit.views.counts == 0)]
        used_frames = tuple(frames[view] for view in self.used)
        self.scene = replace(task.scene, frames=used_frames, skipped=(*task.scene.skipped, *lost))

    @cached_property
    def verdict(self) -> tuple[str, str]:
        """With its cause."""
        fit, task = self.fit, self.task
        is_drifting = self.lens.is_undetermined and task.scene.options.max_iterations is None
        if fit.stop != CONVERGED and not is_drifting:
            return "not_converged", "The fit did not settle. Raise max_iterations, or try a simpler model."
        if task.sigma and fit.scatter > 1.5 * task.sigma:
            return (
                "poor_fit",
                f"The residuals show a noise of {fit.scatter:.3g} px, where sigma is {task.sigma:.3g}.",
            )
        if not task.sigma and fit.scatter > max(2.0, SANE_NOISE * task.diagonal):
            return "poor_fit", (
                "The residuals are too large to be errors of measurement. Check the board's description, "
                "that all photos have the same zoom, and the lens model."
            )
        if len(self.used) < len(task.scene.frames) * 2 / 3:
            return (
                "poor_fit",
                "A third of the views do not fit the rest. Check that all have the same camera and zoom.",
            )
        if self.lens.is_undetermined:
            return "undetermined", self.lens.why_undetermined()
        return "good", ""

    @cached_property
    def headline(self) -> dict[str, Any]:
        fit, camera = self.fit, self.lens.camera
        std = self.lens.std if self.scene.options.uncertainty else dict.fromkeys(camera.names)
        return {
            "format": FORMAT,
            "verdict": self.verdict[0],
            "stop_reason": stop_reason(fit.stop, len(fit.history) - 1),
            "rms_px": math.sqrt(fit.linearised.squares.sum() / len(fit.views.pixels)),
            "cost": fit.cost / (self.task.sigma or 1.0) ** 2,
            "cameras": [
                {
                    "name": self.scene.camera_name,
                    "model": camera.model,
                    "size": camera.size,
                    **camera.terms,
                    "std": std,
                }
            ],
        }

    def document(self) -> dict[str, Any]:
        scene, fit, views = self.scene, self.fit, self.task.views
        names, shape = [frame.name for frame in self.task.scene.frames], fit.model.shape
        knowledge = zip(names, self.task.frame_knowledge, strict=False)
        held = [
            term
            for term in self.lens.camera.names
            if term in {name.rpartition(".")[2] for name in scene.freeze}
        ]
        moved = zip(scene.point_names, fit.state.points.tolist(), strict=True) if shape else ()
        return self.headline | {
            "poses": self._poses(),
            "points": [{"point": name, "x": x, "y": y, "z": z} for name, (x, y, z) in moved],
            "iterations": [self._iteration(step) for step in fit.history],
            "starts": [
                {
                    "source": "focal ladder" if scene.camera.focal == "unknown" else "given",
                    "rms_px": self.headline["rms_px"],
                    "chosen": True,
                }
            ],
            "frozen": held
            + [f"frame.{frame}.{name}" for frame, known in knowledge for name, _ in known.frozen],
            "undetermined": self.lens.undetermined,
            "outliers": [
                {
                    "frame": names[views.view_idx[row]],
                    "camera": scene.camera_name,
                    "point": scene.point_names[views.point_idx[row]],
                }
                for row in np.flatnonzero(~self.kept)
            ],
            "skipped": [{"input": what, "reason": reason} for what, reason in scene.skipped],
            "warnings": [{"code": code, "message": message} for code, message in self._warnings()],
            "exact": ["the board's size" if shape else "the points"],
            "calibration": self._calibration(),
        }

    def _warnings(self) -> Warnings:
        warnings = [self.verdict] if self.verdict[1] else []
        if self.noise > 1.5 * (self.task.sigma or self.fit.scatter) and self.fit.freedom > 20:
            factor = self.noise / (self.task.sigma or self.fit.scatter)
            message = f"Errors repeat within neighbouring views, so the uncertainties are widened {factor:.1f} times."
            warnings.append(("shared_errors", message))
        return [*warnings, *self.lens.remarks(), *self.scene.warnings]

    def _calibration(self) -> dict[str, Any]:
        fit, shape = self.fit, self.fit.model.shape
        return {
            "held_out_rms_px": held_out_rms(fit),
            "board_shape": shape.name if shape else "flat",
            "board_deviation": float(np.linalg.norm(fit.state.points - shape.nominal, axis=1).max())
            if shape
            else 0.0,
            "cameras": [
                {
                    "name": self.scene.camera_name,
                    "models": [
                        {
                            "model": name,
                            "rms_px": self._rms(tried.history[-1]),
                            "held_out_rms_px": error,
                            "folds": folds,
                        }
                        for name, tried, error, folds in self.candidates
                    ],
                    **self.lens.maps(),
                }
            ],
        }

    @staticmethod
    def _rms(step: Step) -> float:
        return math.sqrt(step.squares.sum() / step.counts.sum())

    def _lens_at(self, step: Step) -> Record:
        slots, terms = self.lens.camera.slots, self.fit.model.terms[0]
        names = [name for name in slots if name in terms or ("f" in terms and name in ("fx", "fy"))]
        return Record({name: float(step.state.lenses[0, slots[name]]) for name in names})

    def _iteration(self, step: Step) -> dict[str, Any]:
        columns, frames = self.fit.model.column_names, self.task.scene.frames
        dropped = [
            columns[column][1] if column < len(columns) else "points" for column in step.dropped_columns
        ]
        dropped += [
            f"frame.{frames[frame].name}.{SEVEN[1 + k]}" for frame, k in np.argwhere(step.dropped_in_frames)
        ]
        cost = step.cost / (self.task.sigma or 1.0) ** 2
        return {
            "cost": cost,
            "rms_px": self._rms(step),
            "rank": step.rank,
            "dropped": dropped,
            "damping": step.damping,
            "lens": self._lens_at(step),
        }

    def _pose_std(self, slopes: Floats, bases: Floats) -> Floats:
        if not self.scene.options.uncertainty:
            return np.full(slopes.shape[:2], math.nan)
        along = slopes @ bases.mT
        variance = np.sum((along @ self.fit.reduction.block_covariances()) * along, axis=2)
        std = self.noise * np.sqrt(np.abs(variance))
        std[self.fit.reduction.dropped_in_blocks.any(axis=1)] = math.inf
        std[:, -3:][std[:, -3:] > 180] = math.inf  # as are heading and roll at the vertical
        for frame, knowledge in enumerate(self.task.frame_knowledge):
            std[frame, [POSE_NAMES.index(name) for name, _ in knowledge.frozen]] = 0.0
        return np.asarray(std)

    def _poses(self) -> list[dict[str, Any]]:
        fit, count, headline = self.fit, self.fit.frame_count, self.headline
        _, bases, values, slopes = fit.described(fit.state)
        std, centres = self._pose_std(slopes[:count], bases[:count]).tolist(), fit.model.charts.centres
        steps = [
            (step, about_centres(step.state.poses, -centres).tolist(), self._lens_at(step))
            for step in fit.history
        ]
        entries = []
        for view, frame in zip(self.used, self.scene.frames, strict=True):
            iterations = [
                {
                    "cost": step.losses[view] / 2,
                    "rms_px": math.sqrt(step.squares[view] / step.counts[view])
                    if step.counts[view]
                    else None,
                }
                | {
                    "rank": 6,
                    "dropped": [],
                    "damping": step.damping,
                    **dict(zip(SEVEN, sevens[view], strict=True)),
                    "lens": lens,
                }
                for step, sevens, lens in steps
            ]
            named = dict(zip(POSE_NAMES, values[view].tolist(), strict=True))
            position = [named.pop(axis) for axis in "xyz"]
            entries.append(
                {"frame": frame.name, **named, "position": position, "verdict": headline["verdict"]}
                | {
                    "stop_reason": headline["stop_reason"],
                    "rms_px": iterations[-1]["rms_px"],
                    "sigma_px": self.task.sigma or fit.scatter,
                }
                | {
                    "std": dict(zip(POSE_NAMES, std[view], strict=True)),
                    "alternatives": [],
                    "iterations": iterations,
                }
            )
        return entries
