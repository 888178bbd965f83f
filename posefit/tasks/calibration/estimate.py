"""`CalibrationEstimate`: a finished calibration, and its section of the result."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.covariance import Widening
from posefit.adjustment.estimate import JointEstimate, Rule
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.held_out import held_out_rms
from posefit.adjustment.jackknife import viewpoint_count
from posefit.adjustment.rules import excess_noise, held_wrong
from posefit.adjustment.score_tests import ScoreTests, Suspect, held_intrinsics
from posefit.inference.thresholds import FEWEST_GROUPS
from posefit.record import Record
from posefit.runtime.arrays import Floats, Mask
from posefit.tasks.calibration.board_shape import warps_of
from posefit.tasks.calibration.lens_quality import Lens, LensQuality
from posefit.tasks.calibration.model_selection import Candidate, is_seen_far_off_axis, why_not_chosen
from posefit.tasks.calibration.pupil import PupilTerms
from posefit.tasks.calibration.rules import (
    convergence,
    lens_faults,
    lens_warnings,
    moving_pupil,
    rejected_views,
    several_lenses,
    too_few_to_check,
)


class CalibrationEstimate(JointEstimate):
    rules: ClassVar[Sequence[Rule]] = (
        convergence,
        excess_noise,
        rejected_views,
        several_lenses,
        held_wrong,
        lens_faults,
        too_few_to_check,
    )
    warnings: ClassVar[Sequence[Rule]] = (lens_warnings, moving_pupil)

    def __init__(
        self,
        builder: ProblemBuilder,
        fit: Adjustment,
        kept: Mask,
        starts: list[Record],
        lenses: Sequence[Lens],
    ) -> None:
        super().__init__(builder, fit, kept, starts)
        self.choices = lenses
        self.lenses = [LensQuality(fit, self.covariance, index, lens) for index, lens in enumerate(lenses)]

    def suspects(self) -> list[Suspect]:
        """Under `auto`, the terms that the chosen model lacks are posefit's own choice, and so is a flat board."""
        scene, fit, suspects = self.given, self.fit, []
        for index, (entry, camera) in enumerate(zip(scene.cameras, fit.problem.cameras, strict=True)):
            frozen = self.builder.names.named("lens", entry.name).freeze
            for each in held_intrinsics(fit, index):
                is_chosen = bool(entry.lens_choices) and each.terms[0] not in ("f", *camera.slots, *frozen)
                suspects.append(
                    replace(each, is_stated=False, is_ever_exact=False)
                    if is_chosen and "distortion" not in frozen
                    else each
                )
            if (
                fit.problem.terms[index]
                and is_seen_far_off_axis(fit, index)
                and not self.choices[index].pupil
            ):
                suspects.append(PupilTerms(fit, index, math.inf).suspect)
        if fit.problem.local:
            return suspects
        is_stated = scene.options.board_shape != "auto"
        # With fewer, no jackknife would show it.
        is_ever_exact = is_stated and viewpoint_count(fit) >= FEWEST_GROUPS
        return suspects + [
            replace(each, is_stated=is_stated, is_ever_exact=is_ever_exact)
            for each in warps_of(fit.state.points)
        ]

    def widenings(self, formal: Floats) -> Iterator[Widening]:
        """Observations that were corrected for a moving pupil share the error of its estimate."""
        yield from super().widenings(formal)
        pupils = [
            PupilTerms(self.fit, k, each.pupil.distance).suspect
            for k, each in enumerate(self.choices)
            if each.pupil
        ]
        if pupils and (tests := ScoreTests(self.fit, pupils, columns := self.answer_columns())).suspects:
            yield Widening(columns, tests.effect(pupils).covariance[: len(columns), : len(columns)])

    def about(self, camera: int, message: str) -> str:
        return f"{self.given.cameras[camera].name}: {message}" if len(self.lenses) > 1 else message

    def fitted_std(self, camera: int) -> Floats:
        return np.array(list(self.lenses[camera].std.values()))

    def exact(self) -> list[str]:
        return ["the board's size" if self.fit.problem.local else "the points"]

    def sections(self) -> dict[str, Callable[[], Any]]:
        return {"calibration": self.section} if self.fit.problem.camera_size else {}

    def section(self) -> dict[str, Any]:
        fit = self.fit
        return {
            "held_out_rms_px": held_out_rms(fit),
            "board_shape": fit.problem.local[0].name if fit.problem.local else "flat",
            "board_deviation": float(np.linalg.norm(fit.state.points - self.given.points, axis=1).max()),
            "cameras": [
                {
                    "name": camera.name,
                    "models": _model_entries(choice.candidates, lens.camera.model),
                    **lens.maps(),
                }
                for camera, choice, lens in zip(self.given.cameras, self.choices, self.lenses, strict=True)
                if lens.std
            ],
        }


def _model_entries(candidates: Sequence[Candidate], chosen: str) -> list[dict[str, Any]]:
    winner = next((each for each in candidates if each.name == chosen), None)
    return [
        {
            "model": each.name,
            "rms_px": each.rms,
            "held_out_rms_px": each.held_out,
            "folds": each.folds,
            "why_not": why_not_chosen(each, winner) if winner and each is not winner else None,
        }
        for each in candidates
    ]
