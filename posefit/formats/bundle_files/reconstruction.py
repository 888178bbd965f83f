"""A reconstruction's files: a new COLMAP model, which needs no pycolmap, and the descriptors that locate a photo."""

import io
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from posefit.errors import InputError
from posefit.formats.bundle_files.colmap import FOLDER_NAME, PARTS
from posefit.formats.camera_files.colmap import PIXEL_OFFSET, binary_cameras
from posefit.formats.result_file import FILE_NAME, load_result
from posefit.formats.text import write_atomically
from posefit.runtime.arrays import Ints
from posefit.scene.coordinate_system import CoordinateSystem
from posefit.scene.georeference import Georeference
from posefit.scene.result import Result, pose_of
from posefit.scene.scene import Appearance

FEATURES_NAME = "features.npz"
FILE_NAMES = [*(f"{FOLDER_NAME}/{name}" for name in PARTS), FEATURES_NAME]

_COUNT, _IMAGE = struct.Struct("<Q"), struct.Struct("<I7dI")
_KEYPOINT = np.dtype([("pixel", "<f8", 2), ("point_id", "<u8")])
_POINT = np.dtype([("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8"), ("length", "<u8")])


def write_model(result: Result, folder: Path) -> Path:
    """Binary, with the inliers alone. A point's id is its name; control points are left out."""
    scene, cameras = result.scene, result.rig.cameras
    assert scene.colours is not None
    points = np.zeros(len(scene.colours), _POINT)
    points["id"], points["xyz"] = (
        list(map(int, scene.point_names[: len(points)])),
        scene.points[: len(points)],
    )
    points["rgb"] = scene.colours
    images, seen = [_COUNT.pack(len(scene.frames))], []
    for index, (frame, entry) in enumerate(zip(scene.frames, result.poses, strict=True)):
        is_kept, pose = result.inliers(index) & (frame.point_idx < len(points)), pose_of(entry)
        point_idx, pixels = frame.point_idx[is_kept], frame.pixels[is_kept]
        keypoints = np.zeros(len(pixels), _KEYPOINT)
        keypoints["pixel"], keypoints["point_id"] = pixels + PIXEL_OFFSET, points["id"][point_idx]
        name = frame.name.encode(errors="surrogateescape") + b"\0"
        images += _IMAGE.pack(index + 1, *pose.seven, frame.camera_idx + 1), name
        images += _COUNT.pack(len(keypoints)), keypoints.tobytes()
        expected = cameras[frame.camera_idx].project(pose.apply(scene.points[point_idx]))
        points["error"][point_idx] += np.hypot(*(pixels - expected).T)
        points["length"][point_idx] += 1
        seen.append(point_idx)
    points["error"] /= np.maximum(points["length"], 1)
    (target := folder / FOLDER_NAME).mkdir()
    write_atomically(target / "cameras.bin", binary_cameras(result.rig, list(range(1, len(cameras) + 1))))
    write_atomically(target / "images.bin", b"".join(images))
    write_atomically(target / "points3D.bin", _points_with_tracks(points[points["length"] > 0], seen))
    return target


def _points_with_tracks(points: np.ndarray, seen: list[Ints]) -> bytes:
    """Each point is followed by its observations: an image's id, and an index among that image's keypoints."""
    elements = np.vstack(
        [np.column_stack([np.full(len(own), k), np.arange(len(own))]) for k, own in enumerate(seen, 1)]
    )
    elements = elements[np.argsort(np.concatenate(seen), kind="stable")].astype("<u4")
    sizes = np.column_stack([np.full(len(points), _POINT.itemsize), 8 * points["length"].astype(int)])
    is_point = np.tile([True, False], len(points)).repeat(sizes.ravel())
    data = np.empty(len(is_point), np.uint8)
    data[is_point], data[~is_point] = points.view(np.uint8), elements.view(np.uint8).ravel()
    return _COUNT.pack(len(points)) + data.tobytes()


def write_features(result: Result, folder: Path) -> Path:
    """With the survey's coordinate system, which result.json only names."""
    appearance, georeference, stream = result.scene.appearance, result.scene.georeference, io.BytesIO()
    assert appearance is not None
    system = {"crs": georeference.system.crs.to_wkt(), "centre": georeference.centre} if georeference else {}
    np.savez(stream, **appearance._asdict(), **system)
    write_atomically(folder / FEATURES_NAME, stream.getvalue())
    return folder / FEATURES_NAME


def load_reconstruction(path: Path) -> Result:
    """From the folder that `reconstruct` wrote. Its model/ and its result.json stand for it."""
    folder = (
        path.parent if path.name in (FOLDER_NAME, FILE_NAME) and not (path / FEATURES_NAME).exists() else path
    )
    if not (folder / FEATURES_NAME).is_file():
        cause = f"has no {FEATURES_NAME}" if path.exists() else "does not exist"
        raise InputError(str(path), f"{cause}. Give the folder that posefit reconstruct wrote.")
    result = load_result(folder)
    try:
        with np.load(folder / FEATURES_NAME) as saved:
            appearance = Appearance(saved["descriptors"], tuple(saved["camera_keys"].tolist()))
            system = CoordinateSystem.named(str(saved["crs"])) if "crs" in saved else None
            georeference = Georeference.at(saved["centre"], system) if system else None
        if appearance.descriptors.shape != (result.reconstruction.points, 128):
            raise ValueError(f"it does not belong to this {FILE_NAME}")
    except (ValueError, KeyError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            str(folder / FEATURES_NAME), f"is damaged ({error}). Reconstruct the photos again."
        ) from None
    return Result(replace(result.scene, appearance=appearance, georeference=georeference), result.document)
