"""Fit a camera's pose to a photo, and see whether the answer can be trusted.

    poses           fit_pose, fit_poses, refine_pose, fit_relative_pose, Tracker
    calibration     detect, recognise_board, calibrate, check, calibrate_hand_eye
    rigs            calibrate_rig, fit_rig_pose, triangulate
    marker maps     map_markers, save_map
    photos alone    reconstruct, locate, save_bundle
    scene files     load, solve, load_result
    cameras         read_cameras, write_cameras, undistort, rectify, compare
    other models    least_squares, linear_fit
    tools           run_experiment, precompile
    classes         Camera, Spline, Pose, Rig, Detection, Scene, PoseFit, Result
    errors          InputError, OutputError, FitError

A fit that ends badly raises nothing: check that its `verdict` is "good", and read its `warnings`.

    fit = posefit.fit_pose(points, pixels, posefit.Camera(size=(1280, 720), f=800))
    print(fit.verdict, fit.pose.position, fit.std["z"])

`posefit.types` has further names for annotations. Names load on first use, so `import posefit` is instant.
"""

import zlib  # noqa: F401  (loaded after pycolmap 4.2, it would bind to that wheel's own copy, and crash)
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from posefit.detection.detection import Detection as Detection
    from posefit.detection.diagnosis import recognise_board as recognise_board
    from posefit.detection.finding import detect as detect
    from posefit.errors import FitError as FitError
    from posefit.errors import InputError as InputError
    from posefit.errors import OutputError as OutputError
    from posefit.experiments.runner import run_experiment as run_experiment
    from posefit.formats.bundle_files import save_bundle as save_bundle
    from posefit.formats.camera_files import read_cameras as read_cameras
    from posefit.formats.camera_files import write_cameras as write_cameras
    from posefit.formats.loading import load as load
    from posefit.formats.result_file import load_result as load_result
    from posefit.formats.result_file import save_map as save_map
    from posefit.geometry.camera import Camera as Camera
    from posefit.geometry.comparison import compare as compare
    from posefit.geometry.lenses.spline import Spline as Spline
    from posefit.geometry.pose import Pose as Pose
    from posefit.geometry.rig import Rig as Rig
    from posefit.geometry.undistortion import rectify as rectify
    from posefit.geometry.undistortion import undistort as undistort
    from posefit.pnp.api import fit_pose as fit_pose
    from posefit.pnp.api import fit_poses as fit_poses
    from posefit.pnp.api import refine_pose as refine_pose
    from posefit.pnp.fit import PoseFit as PoseFit
    from posefit.regression.fit import least_squares as least_squares
    from posefit.regression.linear import linear_fit as linear_fit
    from posefit.runtime.precompile import precompile as precompile
    from posefit.scene.result import Result as Result
    from posefit.scene.scene import Scene as Scene
    from posefit.tasks.calibration.api import calibrate as calibrate
    from posefit.tasks.check.api import check as check
    from posefit.tasks.hand_eye.api import calibrate_hand_eye as calibrate_hand_eye
    from posefit.tasks.marker_map.api import map_markers as map_markers
    from posefit.tasks.reconstruction.api import reconstruct as reconstruct
    from posefit.tasks.reconstruction.locating import locate as locate
    from posefit.tasks.rig.api import calibrate_rig as calibrate_rig
    from posefit.tasks.rig.api import fit_rig_pose as fit_rig_pose
    from posefit.tasks.rig.api import triangulate as triangulate
    from posefit.tasks.solve import solve as solve
    from posefit.tasks.tracking.tracker import Tracker as Tracker
    from posefit.two_view.fit import fit_relative_pose as fit_relative_pose

    __version__: str

_HOMES = {
    "calibrate": "tasks.calibration.api",
    "check": "tasks.check.api",
    "fit_pose": "pnp.api",
    "fit_poses": "pnp.api",
    "fit_relative_pose": "two_view.fit",
    "refine_pose": "pnp.api",
    "calibrate_hand_eye": "tasks.hand_eye.api",
    "calibrate_rig": "tasks.rig.api",
    "fit_rig_pose": "tasks.rig.api",
    "triangulate": "tasks.rig.api",
    "map_markers": "tasks.marker_map.api",
    "save_map": "formats.result_file",
    "solve": "tasks.solve",
    "reconstruct": "tasks.reconstruction.api",
    "locate": "tasks.reconstruction.locating",
    "run_experiment": "experiments.runner",
    "PoseFit": "pnp.fit",
    "Detection": "detection.detection",
    "detect": "detection.finding",
    "recognise_board": "detection.diagnosis",
    "compare": "geometry.comparison",
    "undistort": "geometry.undistortion",
    "rectify": "geometry.undistortion",
    "read_cameras": "formats.camera_files",
    "write_cameras": "formats.camera_files",
    "FitError": "errors",
    "InputError": "errors",
    "OutputError": "errors",
    "load_result": "formats.result_file",
    "load": "formats.loading",
    "save_bundle": "formats.bundle_files",
    "Camera": "geometry.camera",
    "Spline": "geometry.lenses.spline",
    "Pose": "geometry.pose",
    "least_squares": "regression.fit",
    "linear_fit": "regression.linear",
    "Result": "scene.result",
    "Rig": "geometry.rig",
    "Tracker": "tasks.tracking.tracker",
    "Scene": "scene.scene",
    "precompile": "runtime.precompile",
}


def _load(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("posefit")
    if name not in _HOMES:
        raise AttributeError(f"module 'posefit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"posefit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]


if not TYPE_CHECKING:  # which would let any name pass, and cannot read this list
    __getattr__, __all__ = _load, list(_HOMES)
