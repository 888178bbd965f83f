"""Fit a camera's pose to a photo, and see whether the answer can be trusted.

Names load on first use, so that `import posefit` and `posefit --help` stay instant.
"""

import zlib  # noqa: F401  (loaded after pycolmap 4.2, it would bind to that wheel's own copy, and crash)
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from posefit.detection.detection import Detection as Detection
    from posefit.detection.finding import detect as detect
    from posefit.errors import FitError as FitError
    from posefit.errors import InputError as InputError
    from posefit.experiments.runner import run_experiment as run_experiment
    from posefit.fitting.calibration.calls import calibrate as calibrate
    from posefit.fitting.calls import fit_pose as fit_pose
    from posefit.fitting.calls import fit_poses as fit_poses
    from posefit.fitting.calls import refine_pose as refine_pose
    from posefit.fitting.comparison import compare as compare
    from posefit.fitting.fit import PoseFit as PoseFit
    from posefit.fitting.rig.calls import calibrate_rig as calibrate_rig
    from posefit.fitting.rig.calls import fit_rig_pose as fit_rig_pose
    from posefit.fitting.rig.calls import triangulate as triangulate
    from posefit.fitting.solve import solve as solve
    from posefit.formats.bundle_files import save_bundle as save_bundle
    from posefit.formats.camera_files import read_cameras as read_cameras
    from posefit.formats.camera_files import write_cameras as write_cameras
    from posefit.formats.loading import load as load
    from posefit.formats.result_file import load_result as load_result
    from posefit.geometry.camera import Camera as Camera
    from posefit.geometry.pose import Pose as Pose
    from posefit.models.fit import least_squares as least_squares
    from posefit.models.linear import linear_fit as linear_fit
    from posefit.scene.result import Result as Result
    from posefit.scene.rig import Rig as Rig
    from posefit.scene.scene import Scene as Scene
    from posefit.scene.undistortion import rectify as rectify
    from posefit.scene.undistortion import undistort as undistort
    from posefit.tracking.tracker import Tracker as Tracker

_HOMES = {
    "calibrate": "fitting.calibration.calls",
    "fit_pose": "fitting.calls",
    "fit_poses": "fitting.calls",
    "refine_pose": "fitting.calls",
    "calibrate_rig": "fitting.rig.calls",
    "fit_rig_pose": "fitting.rig.calls",
    "triangulate": "fitting.rig.calls",
    "solve": "fitting.solve",
    "run_experiment": "experiments.runner",
    "PoseFit": "fitting.fit",
    "Detection": "detection.detection",
    "detect": "detection.finding",
    "compare": "fitting.comparison",
    "undistort": "scene.undistortion",
    "rectify": "scene.undistortion",
    "read_cameras": "formats.camera_files",
    "write_cameras": "formats.camera_files",
    "FitError": "errors",
    "InputError": "errors",
    "load_result": "formats.result_file",
    "load": "formats.loading",
    "save_bundle": "formats.bundle_files",
    "Camera": "geometry.camera",
    "Pose": "geometry.pose",
    "least_squares": "models.fit",
    "linear_fit": "models.linear",
    "Result": "scene.result",
    "Rig": "scene.rig",
    "Tracker": "tracking.tracker",
    "Scene": "scene.scene",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'posefit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"posefit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
