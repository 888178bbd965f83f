"""A hand-eye calibration's answer, as its section of the result."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from posefit.adjustment.builder import ProblemBuilder
from posefit.adjustment.covariance import Widening
from posefit.adjustment.estimate import JointEstimate, Rule, start_entry
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.frames import Frames
from posefit.adjustment.held_out import held_out_rms
from posefit.adjustment.reprojection import residual_lengths
from posefit.adjustment.views import State
from posefit.geometry.pose import SEVEN, Pose
from posefit.geometry.transforms import compose, inverted, rotation_matrices, transform_points
from posefit.inference.noise import median, run_medians
from posefit.inference.thresholds import FINEST_NOISE, ROTATION_THAT_MATTERS
from posefit.record import Record
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.estimate import CameraEstimate, FrameEstimate, PointEstimates
from posefit.scene.robot import TRANSFORMS
from posefit.tasks.calibration.estimate import CalibrationEstimate
from posefit.tasks.hand_eye.board_scale import scale_of
from posefit.tasks.hand_eye.hypotheses import Hypothesis
from posefit.tasks.hand_eye.lens import lens_widening
from posefit.tasks.hand_eye.rules import RULES, WARNINGS, answers_differ

_ALONG = 0.01  # the cosine below which a value does not change along a direction


class Transform(NamedTuple):
    name: str
    pose: Pose
    rotation_std: Floats  # (3,): about the axes of its left frame, in radians
    std: Floats  # (7,)


class HandEyeEstimate(JointEstimate):
    rules: ClassVar[Sequence[Rule]] = RULES
    warnings: ClassVar[Sequence[Rule]] = WARNINGS

    def __init__(
        self,
        builder: ProblemBuilder,
        fit: Adjustment,
        kept: Mask,
        alone: CalibrationEstimate,
        hypothesis: Hypothesis,
        is_rotated: Mask,
    ) -> None:
        """`alone` is the fit in which each station has a pose of its own."""
        super().__init__(builder, fit, kept, [start_entry("closed form", fit)])
        self.alone, self.hypothesis, self.is_rotated = alone, hypothesis, is_rotated
        self.is_used, self.board_scale = fit.views.counts > 0, scale_of(fit)
        self.is_lens_fitted = bool(alone.fit.problem.terms[0])
        self.runners_up: Sequence[HandEyeEstimate] = ()  # the other hypotheses that fit about as well

    @cached_property
    def station_errors(self) -> Floats:
        """Each station's median residual in pixels, the rejected ones' too."""
        views = self.builder.views
        return run_medians(residual_lengths(views, self.fit.problem, self.fit.state), views.first)

    @cached_property
    def log_error(self) -> float:
        """The mean logarithm of the stations' squared errors: a likelihood that wrong stations cannot decide."""
        return 2 * float(np.log(self.station_errors.clip(FINEST_NOISE, 1e4)).mean())

    @cached_property
    def distance(self) -> float:
        """The usual one from the camera to the board."""
        centres = transform_points(_cam_from_target(self.fit.state), self.fit.state.points.mean(axis=0)[None])
        return median(np.linalg.norm(centres[self.is_used, 0], axis=1))

    def answer_columns(self) -> Ints:
        return np.arange(self.fit.problem.shared_size)

    def widenings(self, formal: Floats) -> Iterator[Widening]:
        yield from super().widenings(formal)
        yield lens_widening(self.fit, self.alone)

    def _jacobian(self, extrinsics: Floats, target: Floats) -> Floats:
        """By the shared columns, from the Jacobians (..., 6) by the two transforms."""
        jacobian = np.zeros((*extrinsics.shape[:-1], self.fit.problem.shared_size))
        columns = self.fit.problem.view_columns
        jacobian[..., columns[0][0]], jacobian[..., columns[1][0]] = extrinsics, target
        return jacobian

    @cached_property
    def transforms(self) -> list[Transform]:
        """The camera on its mount, and the target on its holder."""
        state, held = self.fit.state, np.zeros((6, 6))
        poses = np.concatenate([inverted(state.extrinsics), compose(state.targets, np.eye(1, 7))])
        # An inverse rotates by −Rᵀ ω, and moves by −Rᵀ (τ + t × ω).
        of_inverse = -np.kron(np.eye(2), rotation_matrices(poses)[0]) @ _about(-state.extrinsics[0, 4:])
        steps = np.array([self._jacobian(of_inverse, held), self._jacobian(held, np.eye(6))])
        rotation_std, std = self.std_of(steps[:, :3]), self.std_of(_value_jacobians(poses)[:, :7] @ steps)
        names = TRANSFORMS[self.hypothesis.setup]
        return list(map(Transform, names, (Pose(*pose) for pose in poses), rotation_std, std))

    def axes_rotated_less_than(self, angle: float) -> Floats:
        """(k, 3): the directions in the mount's frame whose RMS change among the stations is under this."""
        rotations = rotation_matrices(self.fit.state.frames[self.is_used])
        deviations = (rotations - rotations.mean(axis=0)).mT.reshape(-1, 3)
        _, strengths, axes = np.linalg.svd(deviations, full_matrices=False)
        return np.asarray(axes[strengths < angle * math.sqrt(len(rotations))])

    @cached_property
    def _slides(self) -> Floats:
        """(k, K): the camera and the target may slide together along an axis that the robot never tilts.

        The rank does not show this, since the errors in the robot's poses pass for tilts.
        """
        axes, state = self.axes_rotated_less_than(ROTATION_THAT_MATTERS), self.fit.state
        in_cam = axes @ rotation_matrices(state.extrinsics)[0].T
        in_holder = axes @ rotation_matrices(state.frames[self.is_used])[0]
        return self._jacobian(np.c_[0 * axes, -in_cam], np.c_[0 * axes, in_holder])

    def std_of(self, jacobian: Floats) -> Floats:
        """Infinite only along what is unobservable, which in the mount's frame may be one axis alone."""
        covariance, null_space = self.covariance, self.fit.reduction.factor.null_space
        assert covariance.shared is not None
        std = covariance.noise * np.sqrt(np.abs(np.vecdot(jacobian @ covariance.shared, jacobian)))
        directions = np.c_[null_space / np.linalg.norm(null_space, axis=0), self._slides.T]
        return np.where((np.abs(jacobian @ directions) > _ALONG).any(axis=-1), math.inf, std)

    def frames(self) -> Iterator[FrameEstimate]:
        """A frame's pose is `cam_from_target`, as the robot predicts it."""
        state, poses = self.fit.state, _cam_from_target(self.fit.state)
        by_extrinsics = np.array([_about(offset) for offset in poses[:, 4:] - state.extrinsics[:, 4:]])
        by_target = np.asarray(
            np.kron(np.eye(2), rotation_matrices(compose(state.extrinsics, state.frames))), float
        )
        std = self.shown(self.std_of(_value_jacobians(poses) @ self._jacobian(by_extrinsics, by_target)))
        for frame, station in zip(super().frames(), np.flatnonzero(self.is_used), strict=True):
            yield frame._replace(pose=Pose(*poses[station]), std=std[station])

    def frame_entries(self, index: int) -> list[Record]:
        entries, poses = super().frame_entries(index), _cam_from_target(self.fit.history[index].state)
        for entry, pose in zip(entries, poses.tolist(), strict=True):
            entry.update(zip(SEVEN, pose, strict=True), rank=self.fit.history[index].rank.rank)
        return entries

    def cameras(self) -> Iterator[CameraEstimate]:
        return self.alone.cameras()

    def cameras_at(self, index: int) -> dict[str, Any]:
        return self.alone.cameras_at(-1) if self.is_lens_fitted else {}

    def frozen(self) -> list[str]:
        return self.alone.frozen()

    def rejected(self) -> Mask:
        return super().rejected() & self.is_used[self.builder.views.view_idx]

    def points(self) -> PointEstimates:
        points = self.fit.state.points
        return (
            PointEstimates(np.arange(len(points)), points)
            if (points != self.given.points).any()
            else super().points()
        )

    def why_unused(self, view: int) -> str:
        return "its photo and the robot's pose disagree: one may be wrong, or the robot was still moving"

    def exact(self) -> list[str]:
        held = {"the lens": not self.is_lens_fitted, "the board's size": not self.fit.problem.local}
        return [*compress(held, held.values()), "the robot's poses, on average"]

    def sections(self) -> dict[str, Callable[[], Any]]:
        return {"hand_eye": self.section}

    def section(self) -> dict[str, Any]:
        names, errors = self.builder.frame_names, self.station_errors.tolist()
        return {
            **self.solution(),
            "in_metres": self.given.in_metres,
            "board_scale": self.board_scale,
            "board_scale_std": self.shown(self.column_std[-1:])[0] if self.fit.problem.local else 0.0,
            "held_out_rms_px": held_out_rms(self.fit),
            "stations": [
                {"frame": name, "median_px": error, "rejected": not is_used}
                for name, error, is_used in zip(names, errors, self.is_used.tolist(), strict=True)
            ],
            "alternatives": [each.solution() | {"rms_px": each.rms_px} for each in self.second_solutions],
        }

    def solution(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"setup": self.hypothesis.setup}
        for name, pose, rotation_std, std in self.transforms:
            own = dict(
                zip((*SEVEN, "rx", "ry", "rz"), self.shown(np.r_[std, np.degrees(rotation_std)]), strict=True)
            )
            entry[name] = pose.to_dict() | {"std": own}
        return entry | {
            "robot_format": self.hypothesis.robot_format,
            "pose_offset": self.hypothesis.reading.offset,
        }

    @cached_property
    def second_solutions(self) -> list["HandEyeEstimate"]:
        return [each for each in self.runners_up if answers_differ(self, each)]


def _cam_from_target(state: State) -> Floats:
    return compose(state.extrinsics, compose(state.frames, state.targets))


def _about(offset: Floats) -> Floats:
    """(6, 6): from a rotation and translation at one point to those at a point `offset` further."""
    jacobian = np.eye(6)
    jacobian[3:, :3] = np.cross(np.eye(3), offset).T
    return jacobian


def _value_jacobians(poses: Floats) -> Floats:
    """(n, 13, 6)"""
    return Frames.about(np.zeros((len(poses), 3))).at(poses)[1].jacobians
