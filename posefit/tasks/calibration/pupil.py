"""A wide lens's entrance pupil, which moves along the axis as a ray leaves it: by a θ² + b θ⁴ (Gennery).

Such a lens has no one centre, and so differs for near and far points. A `Camera` has one. So the observations are
corrected to where they would lie if each point were at one distance along its ray, and the camera is exact there.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from posefit.adjustment.blocks import LocalJacobian
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.held_out import errors_with
from posefit.adjustment.pose_chain import points_in_cam
from posefit.adjustment.score_tests import Suspect
from posefit.adjustment.views import State, Views
from posefit.geometry.camera import project_with_jacobian
from posefit.inference.noise import median
from posefit.inference.thresholds import PUPIL_SIGMA, ROUGH, SHAPE_GAIN
from posefit.runtime.arrays import Floats
from posefit.solver.options import Options
from posefit.tasks.calibration.builder import CalibrationBuilder

_POWERS = np.array([2, 4])


def _terms_at(in_cam: Floats) -> Floats:
    """(n, 2): θ² and θ⁴."""
    return np.asarray(np.arctan2(np.hypot(*in_cam[:, :2].T), in_cam[:, 2])[:, None] ** _POWERS)


def _motion(in_cam: Floats, distance: float) -> Floats:
    """(n, 2): for each term, how far along the axis these points seem to move, beside those at `distance`."""
    return np.asarray(_terms_at(in_cam) * (np.linalg.norm(in_cam, axis=1, keepdims=True) / distance - 1))


@dataclass(frozen=True, eq=False)
class PupilTerms:
    """A local block, for a lens that is exact at `distance`."""

    fit: Adjustment
    index: int  # of the camera
    distance: float
    size = len(_POWERS)

    @property
    def name(self) -> str:
        return f"pupil {self.index}"

    def jacobian(self, views: Views, rows: Floats, target_from_cam: Floats) -> LocalJacobian:
        motion = _motion(points_in_cam(views, self.fit.state, self.fit.problem.frames.centres), self.distance)
        is_own = (views.camera == self.index)[views.view_idx]
        return LocalJacobian(
            np.where(is_own[:, None], np.arange(self.size), -1), rows[..., 5:6] * motion[:, None]
        )

    def stepped(self, state: State, step: Floats) -> State:
        raise NotImplementedError("the observations are corrected instead")

    @property
    def suspect(self) -> Suspect:
        sigma = PUPIL_SIGMA * median(np.linalg.norm(self.fit.state.frames[:, 4:], axis=1))
        return Suspect("the entrance pupil", [sigma] * self.size, False, self.index, block=self)


class Pupil(NamedTuple):
    terms: Floats  # a and b, in the points' unit
    distance: float  # at which the lens is exact
    centre: float = 0.0  # the camera's, along the axis from the pupil of an axial ray

    def offsets(self, lens: Floats, in_cam: Floats) -> Floats:
        """(n, 2): how far the pixels of these points lie from where the lens puts them."""
        moved = in_cam.copy()
        for _ in range(3):  # the angle is that at the pupil
            moved[:, 2] = in_cam[:, 2] + _motion(moved, self.distance) @ self.terms + self.centre
        return np.nan_to_num(project_with_jacobian(lens, moved)[0] - project_with_jacobian(lens, in_cam)[0])

    def travel(self, in_cam: Floats) -> float:
        """How far it moves, from the axis to the outermost of these points."""
        return float(np.abs(_terms_at(in_cam) @ self.terms).max())


class Corrected(NamedTuple):
    builder: CalibrationBuilder
    fit: Adjustment
    pupil: Pupil


def with_moving_pupil(builder: CalibrationBuilder, fit: Adjustment, distance: float) -> Corrected | None:
    """One camera's observations corrected, and refitted. None unless that predicts held-out views clearly better."""
    extended, columns = _with_terms(fit, distance)
    (_, moving), (_, fixed) = errors_with(extended, [{}, dict.fromkeys(columns, 0.0)])
    if not moving < SHAPE_GAIN * fixed:
        return None
    given, pupil = fit.views, _centred(Pupil(extended.reduction.kept_step[columns], distance), fit)
    for _ in range(2):  # the first corrections were made with a lens that the pupil had bent
        fit = adjust(
            replace(given, pixels=_corrected(given, fit, pupil)), fit.problem, fit.state, Options(), ROUGH
        )
        pupil = pupil._replace(terms=pupil.terms + _with_terms(fit, distance)[0].reduction.kept_step[columns])
    builder = builder.with_pixels(_corrected(builder.views, fit, pupil))
    views = replace(given, pixels=_corrected(given, fit, pupil))
    return Corrected(builder, adjust(views, fit.problem, fit.state, Options(), ROUGH), pupil)


def _with_terms(fit: Adjustment, distance: float) -> tuple[Adjustment, range]:
    block = PupilTerms(fit, 0, distance)
    problem = fit.problem.adding(blocks=[block])
    columns = range(problem.shared_size)[problem.spans[block.name]]
    return Adjustment(fit.views, problem, fit.state, Options()).begun(), columns


def _centred(pupil: Pupil, fit: Adjustment) -> Pupil:
    """With the camera's centre where the corrections are least, which is about where a fit without them puts it."""
    lens, in_cam = fit.state.lenses[0], points_in_cam(fit.views, fit.state, fit.problem.frames.centres)
    along_axis = project_with_jacobian(lens, in_cam)[1][..., 2]
    centre = -np.vdot(along_axis, pupil.offsets(lens, in_cam)) / np.vdot(along_axis, along_axis)
    return pupil._replace(centre=float(centre))


def _corrected(views: Views, fit: Adjustment, pupil: Pupil) -> Floats:
    """The pixels of `views`, of which the fit may have only some."""
    in_cam = points_in_cam(views, fit.state, fit.problem.frames.centres)
    return views.pixels - pupil.offsets(fit.state.lenses[0], in_cam)
