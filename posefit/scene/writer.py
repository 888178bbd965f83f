"""The one writer of results: from any job's `Estimate` to the keys of `docs/result.md`."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from posefit.geometry.camera import Camera
from posefit.geometry.pose import POSE_NAMES, Pose
from posefit.inference.findings import warning, warning_entries
from posefit.record import Record, strict
from posefit.scene.estimate import CameraEstimate, Estimate, FrameEstimate, PointEstimates
from posefit.scene.result import FORMAT, Result
from posefit.scene.scene import Scene


def result_of(estimate: Estimate) -> Result:
    scene, verdict = estimate.given, estimate.verdict
    makers: dict[str, Callable[[], Any]] = {
        "format": lambda: FORMAT,
        "verdict": lambda: verdict,
        "stop_reason": lambda: estimate.stop_reason,
        "rms_px": lambda: strict(estimate.rms_px),
        "cost": lambda: strict(estimate.cost),
        "poses": lambda: [_frame_entry(scene, frame) for frame in estimate.frames()],
        "cameras": lambda: [_camera_entry(scene, *each) for each in enumerate(estimate.cameras())],
        "points": lambda: _point_entries(scene, estimate.points()),
        "iterations": lambda: strict(estimate.iterations()),
        "starts": lambda: strict(estimate.starts()),
        "frozen": estimate.frozen,
        "undetermined": estimate.undetermined,
        "outliers": lambda: [_outlier_entry(scene, *each) for each in estimate.outliers()],
        "skipped": lambda: [Record(input=what, reason=reason) for what, reason in estimate.skipped()],
        "warnings": lambda: warning_entries([*estimate.findings(), *starmap(warning, scene.warnings)]),
        "exact": estimate.exact,
    }
    for key, make in estimate.sections().items():
        makers[key] = partial(_strictly, make)
    if origin := scene.origin:
        makers["origin"] = lambda: Record(lat=origin.lat, lon=origin.lon)
    return Result(estimate.fitted_scene(), Record(), makers)


def _strictly(make: Callable[[], Any]) -> Any:
    return strict(make())


def pose_entry(scene: Scene, pose: Pose) -> dict[str, Any]:
    """A pose in all its forms."""
    entry: dict[str, Any] = {**pose.to_dict(), "position": list(pose.place[:3])}
    entry["heading"], entry["pitch"], entry["roll"] = pose.place[3:]
    if georeference := scene.georeference:
        entry["position"] = georeference.from_world(pose.position[None])[0].tolist()
    elif scene.origin:
        geodetic = scene.origin.to_geodetic(pose.position[None])[0].tolist()
        entry |= zip(("lat", "lon", "height"), geodetic, strict=True)
    return entry


def _frame_entry(scene: Scene, frame: FrameEstimate) -> Record:
    alternatives = [
        pose_entry(scene, other) | {"rms_px": other.rms_px} | ({"lens": other.lens} if other.lens else {})
        for other in frame.alternatives
    ]
    std = dict(zip(POSE_NAMES, frame.std, strict=False))
    if georeference := scene.georeference:
        std |= zip(
            "xyz",
            georeference.std_from_world(np.array([[std[axis] for axis in "xyz"]]))[0].tolist(),
            strict=True,
        )
    entry: Record = strict(
        {
            "frame": frame.name,
            **pose_entry(scene, frame.pose),
            "verdict": frame.verdict,
            "stop_reason": frame.stop_reason,
            "rms_px": frame.rms_px,
            "sigma_px": frame.sigma_px,
            "std": std,
            "alternatives": alternatives,
        }
    )
    # The iterations of a good fit are finite, and a long video is spared a walk through them all.
    is_finite = (
        frame.verdict == "good" and scene.point_sigma is None and frame.iterations[0].rms_px < math.inf
    )
    entry["iterations"] = frame.iterations if is_finite else strict(frame.iterations)
    return entry


def intrinsics_std(camera: Camera, fitted: Mapping[str, float]) -> dict[str, float]:
    """For each of the camera's terms; 0 where it was held."""
    if "f" in fitted:
        fitted = {**fitted, "fx": fitted["f"], "fy": fitted["f"] * camera.fy / camera.fx}
    return {name: fitted.get(name, 0.0) for name in camera.names}


def _camera_entry(scene: Scene, index: int, estimate: CameraEstimate) -> Record:
    camera, fitted, extrinsics, details = estimate
    std = intrinsics_std(camera, fitted)
    entry: dict[str, Any] = {
        "name": scene.cameras[index].name,
        "model": camera.model,
        "size": camera.size,
        **camera.terms,
        **({"spline": camera.spline.to_dict()} if camera.spline else {}),
        "std": std,
    }
    if extrinsics:
        std |= {name: fitted[name] for name in POSE_NAMES if name in fitted}
        entry |= {"pose": extrinsics.to_dict(), "position": [0.0 + value for value in extrinsics.place[:3]]}
    return Record(strict(entry | dict(details)))


def _point_entries(scene: Scene, points: PointEstimates) -> list[Record]:
    if georeference := scene.georeference:
        on_map = None if points.std is None else georeference.std_from_world(points.std)
        points = PointEstimates(points.point_idx, georeference.from_world(points.coordinates), on_map)
    names = scene.point_names
    rows = zip(points.point_idx.tolist(), *points.coordinates.T.tolist(), strict=True)
    entries = [Record(point=names[row], x=x, y=y, z=z) for row, x, y, z in rows]
    if points.std is not None:
        std = points.std.astype(object)
        std[~np.isfinite(points.std)] = None
        for entry, x, y, z in zip(entries, *std.T.tolist(), strict=True):
            entry["std"] = Record(x=x, y=y, z=z)
    return entries


def _outlier_entry(scene: Scene, photo_idx: int, point_idx: int) -> Record:
    photo = scene.frames[photo_idx]
    return Record(
        frame=photo.name, camera=scene.cameras[photo.camera_idx].name, point=scene.point_names[point_idx]
    )
