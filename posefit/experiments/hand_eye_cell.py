"""The trials of one cell whose truth is a camera on a robot's flange."""

import math
from typing import Any

import numpy as np

from posefit.errors import InputError
from posefit.experiments.cell import Trials
from posefit.experiments.description import camera_text
from posefit.experiments.settings import Settings
from posefit.experiments.summary import FAR, Z95, error_columns, mean_of, verdict_shares
from posefit.geometry.camera import Camera
from posefit.scene.board_views import board_poses, noisy_views
from posefit.scene.boards import parse_board
from posefit.scene.result import pose_of
from posefit.scene.robot import EYE_IN_HAND
from posefit.scene.synthetic_robot import arm_through
from posefit.tasks.hand_eye.api import calibrate_hand_eye

_BOARD = "chessboard:9x6:25mm"
_POINTS = np.array(parse_board(_BOARD).points)
_TILT, _SIGMA = 35.0, 0.2
_SETTINGS = {"stations", "tilt", "sigma", "robot_position", "robot_angle"}


class HandEyeCell:
    """Errors are those of `flange_from_cam`, in metres and degrees. Each trial has stations of its own."""

    chunk_size = 10

    def __init__(self, camera: Camera, settings: Settings) -> None:
        changed = settings.layout.model_dump(exclude_defaults=True)
        changed |= settings.noise.model_dump(exclude_defaults=True)
        if others := sorted(changed.keys() - _SETTINGS):
            raise InputError(others[0], "cannot be set together with stations. Remove it.")
        self._camera, self._settings = camera, settings
        noise = settings.noise
        self._sigma = _SIGMA if noise.sigma is None else noise.sigma
        self.setup = {
            "Truth": "a generated robot with the camera on its flange, in metres",
            "Camera": camera_text(camera),
            "Target": _BOARD,
            "Distance": "drawn anew for each station, with the whole board in view",
            "Pixel noise": f"{self._sigma:.3g} px",
            "Robot's error": f"{noise.robot_position:g} m, {noise.robot_angle:g}°",
            "Measured": "the errors of the camera's position and angle on the flange",
        }

    def run(self, rng: np.random.Generator, count: int) -> Trials:
        trials = [self._trial(rng) for _ in range(count)]
        return {name: np.array([trial[name] for trial in trials]) for name in trials[0]}

    def _trial(self, rng: np.random.Generator) -> dict[str, Any]:
        layout, noise = self._settings.layout, self._settings.noise
        tilt = _TILT if layout.tilt is None else layout.tilt
        poses = board_poses(rng, self._camera, _POINTS, layout.stations or 0, tilt)
        arm = arm_through(rng, EYE_IN_HAND, poses)
        pixels = noisy_views(rng, self._camera, _POINTS, poses, self._sigma)
        robot = arm.reported(rng, noise.robot_position, noise.robot_angle)
        options = vars(self._settings.options)
        result = calibrate_hand_eye(
            [_POINTS] * len(poses), list(pixels), robot, self._camera, EYE_IN_HAND, **options
        )
        entry, truth = result.hand_eye.flange_from_cam, arm.mount_from_cam
        rotation = np.degrees((pose_of(entry) @ truth.inverse()).to_opencv()[0])
        return {
            "errors": np.r_[pose_of(entry).translation - truth.translation, rotation],
            "std": np.array([entry.std[name] for name in ("tx", "ty", "tz", "rx", "ry", "rz")], float),
            "verdict": result.verdict.encode(),
            "rms_px": result.rms_px,
            "iterations": len(result.iterations) - 1,
            "set_aside": len(result.skipped) / len(poses),
        }

    def row(self, trials: Trials) -> dict[str, Any]:
        errors, std = trials["errors"], np.nan_to_num(trials["std"], nan=math.inf)
        is_far = (np.abs(errors) > FAR * std + 1e-6).any(axis=1)
        return {
            "trials": len(errors),
            "seen": len(_POINTS) * (self._settings.layout.stations or 0),
            **error_columns("position", errors[:, :3], math.nan),
            **error_columns("angle", errors[:, 3:], math.nan),
            "coverage": mean_of(np.abs(errors) <= Z95 * std),
            **verdict_shares(trials["verdict"]),
            "flipped": mean_of(np.linalg.norm(errors[:, 3:], axis=1) > 20),
            "near_truth": mean_of(~is_far),
            "good_but_wrong": mean_of(is_far & (trials["verdict"] == b"good")),
            "set_aside": mean_of(trials["set_aside"]),
            "rms_px": float(np.median(trials["rms_px"])),
            "iterations": mean_of(trials["iterations"]),
            "iterations_most": int(trials["iterations"].max()),
        }
