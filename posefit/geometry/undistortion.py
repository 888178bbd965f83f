"""Pinhole views of what a camera sees: one camera undistorted, or a pair rectified."""

import math
from collections.abc import Sequence
from threading import Lock
from typing import Annotated, Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike, NDArray

from posefit.documented import documented
from posefit.errors import InputError, positive_number
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS, PERSPECTIVE
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig, size_of
from posefit.runtime.arrays import Floats

Field = Annotated[float | None, "The new view's width in degrees; by default it is chosen for the lens."]

WIDE_FIELD = 120.0
"""Degrees along the longer side, at most, for a wide lens. Beyond it a pinhole view is mostly stretched edge."""
MOST_ROTATION = 60.0
"""Degrees by which rectifying may rotate a camera's axis."""
MOST_SIDE = 32_766  # of cv2.remap
_ZOOMS = np.geomspace(0.25, 2.0, 3 * 128 + 1)  # of the focal length on the axis; 1 is among them
_ROWS_AT_ONCE = 64
_MOST_CACHED_BYTES = 256_000_000  # about 30 megapixels of maps


class NotRectifiable(Exception):
    """Says why, in a sentence."""


class Rectification(NamedTuple):
    camera: Camera  # the pinhole that both views share
    rotations: tuple[Floats, Floats]  # view_from_cam
    translation: Floats  # of second_view_from_first_view: along x, or along y for a vertical pair

    def projection(self, index: int) -> Floats:
        """3×4, from the first view's frame to the pixels of view 0 or 1."""
        return np.asarray(self.camera.to_opencv()[0] @ np.column_stack([np.eye(3), index * self.translation]))


def rectification(rig: Rig, field: float | None = None) -> Rectification:
    """Two parallel views in which a point has the same row; in a vertical pair, the same column."""
    pose = rig.poses[-1]
    if len(rig.cameras) != 2 or pose is None:
        raise NotRectifiable("that takes two cameras and the pose between them.")
    if not all(camera.size for camera in rig.cameras):
        raise NotRectifiable("the images' size is unknown.")
    if not (baseline := math.hypot(*pose.position)):
        raise NotRectifiable("the cameras are at one position.")
    along = pose.position / baseline
    mean_axes = np.eye(3) + pose.rotation_matrix  # rows, in the first camera's frame
    axis = int(np.abs(mean_axes[:2] @ along).argmax())
    sign = math.copysign(1.0, mean_axes[axis] @ along)
    forward = mean_axes[2] - (mean_axes[2] @ along) * along
    length = math.hypot(*forward)
    if min(forward[2], forward @ pose.rotation_matrix[2]) <= length * math.cos(math.radians(MOST_ROTATION)):
        raise NotRectifiable("the cameras face too far apart, or one lies ahead of the other.")
    forward, along = forward / length, sign * along
    sideways = [along, np.cross(forward, along)] if axis == 0 else [np.cross(along, forward), along]
    first = np.array([*sideways, forward])
    rotations, translation = (first, first @ pose.rotation_matrix.T), np.zeros(3)
    translation[axis] = -sign * baseline
    return Rectification(pinhole_view(rig.cameras, rotations, field), rotations, translation)


def pinhole_view(
    cameras: Sequence[Camera], rotations: Sequence[Floats], field: float | None = None
) -> Camera:
    """A pinhole of the first camera's size, centred on what the images' centres see.

    `field` is in degrees across the width. Without it, the view is the widest that every camera fills.
    """
    size = size_of(cameras[0])
    focals = np.array([focal_lengths_on_axis(camera) for camera in cameras])
    focal = focals[0] if len(cameras) == 1 else np.full(2, focals.mean())
    centre = np.mean([_centre_in_view(*pair) for pair in zip(cameras, rotations, strict=True)], axis=0)
    half = (np.array(size) - 1) / 2
    if field is None:
        focal = focal * _widest_zoom(cameras, rotations, centre, half / focal)
    elif positive_number("field", field) < 180:
        focal = focal * size[0] / (2 * focal[0] * math.tan(math.radians(field) / 2))
    else:
        raise InputError("field", f"a pinhole cannot see {field:g}°. Give less than 180.")
    (fx, fy), (cx, cy) = focal, half - focal * centre
    return Camera("pinhole", size, fx=fx, fy=fy, cx=cx, cy=cy)


def focal_lengths_on_axis(camera: Camera) -> Floats:
    """Pixels for each radian. A sphere's shift, xi, hides a factor in fx and fy."""
    return np.array([focal / (1 + camera.xi) for focal in (camera.fx, camera.fy)])


def _centre_in_view(camera: Camera, view_from_cam: Floats) -> Floats:
    """Where the image's centre, or failing that the axis, meets the view's plane z = 1."""
    ray = view_from_cam @ camera.unproject((np.array(camera.size) - 1) / 2)
    ray = ray if ray[2] > 0.1 else view_from_cam[:, 2]
    return np.asarray(ray[:2] / ray[2])


def _widest_zoom(
    cameras: Sequence[Camera], rotations: Sequence[Floats], centre: Floats, half_size: Floats
) -> float:
    """`half_size` is half the view's width and height on the plane z = 1, at a zoom of 1."""
    zooms = _ZOOMS
    if any(MODELS[camera.model].family != PERSPECTIVE for camera in cameras):
        zooms = np.maximum(zooms, half_size.max() / math.tan(math.radians(WIDE_FIELD) / 2))
    side = np.linspace(-1, 1, 33)
    outline = np.concatenate([np.column_stack([side, np.full_like(side, end)]) for end in (-1, 1)])
    on_plane = centre + np.concatenate([outline, outline[:, ::-1]]) * half_size / zooms[:, None, None]
    rays = np.insert(on_plane, 2, 1.0, axis=-1)
    inside = [
        _is_inside(camera.project(rays @ rotation), camera, 1e-3)
        for camera, rotation in zip(cameras, rotations, strict=True)
    ]
    filled = np.all(inside, axis=(0, 2))
    return float(zooms[filled.argmax()] if filled.any() else max(1.0, zooms[0]))


def _is_inside(pixels: Floats, camera: Camera, margin: float) -> NDArray[np.bool_]:
    return np.asarray(((pixels >= -margin) & (pixels <= np.array(camera.size) - 1 + margin)).all(axis=-1))


class Undistorter:
    """Warps a camera's images into those of `view`, a pinhole at the same place. Call it with each image."""

    def __init__(self, camera: Camera, view: Camera, view_from_cam: Floats) -> None:
        if max(*size_of(camera), *size_of(view)) > MOST_SIDE:
            raise InputError("size", f"is past the limit of {MOST_SIDE:,} pixels a side. Use smaller images.")
        self.camera, self.view = camera, view
        width, height = size_of(view)
        self._sources = np.empty((height, width, 2), dtype=np.float32)
        is_blank = np.empty((height, width), dtype=bool)
        by_u, by_v, at_origin = np.linalg.inv(view.to_opencv()[0]).T @ view_from_cam
        top_row = np.arange(width)[:, None] * by_u + at_origin
        for top in range(0, height, _ROWS_AT_ONCE):
            rows = np.arange(top, min(top + _ROWS_AT_ONCE, height))
            pixels = camera.project(top_row + rows[:, None, None] * by_v)
            is_blank[rows] = ~_is_inside(pixels, camera, 0.5)
            self._sources[rows] = np.where(is_blank[rows, :, None], 0.0, pixels)
        self._is_seen = (~is_blank).view(np.uint8) if is_blank.any() else None

    @property
    def nbytes(self) -> int:
        return self._sources.nbytes + (0 if self._is_seen is None else self._is_seen.nbytes)

    def __call__(self, image: NDArray[Any]) -> NDArray[Any]:
        """What the camera does not see is 0."""
        import cv2

        if image.shape[1::-1] != self.camera.size:
            sizes = "is {} x {}, but the camera is for {} x {}".format(
                *image.shape[1::-1], *size_of(self.camera)
            )
            raise InputError("image", f"{sizes}. Use a calibration made at this size.")
        source = np.ascontiguousarray(image)
        corrected = cv2.remap(
            source, self._sources, np.empty(0), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        if self._is_seen is not None:
            corrected = cv2.copyTo(corrected, self._is_seen)
        return np.asarray(corrected).reshape(self._sources.shape[:2] + image.shape[2:])


def undistorters(rig: Rig, field: float | None = None) -> tuple[list[Undistorter], Rig]:
    """One for each camera, and the rig of their views. A pair is rectified where it can be; if not, a note says why."""
    notes = []
    if len(rig.cameras) == 2:
        try:
            pair = rectification(rig, field)
        except NotRectifiable as error:
            notes.append(f"Each camera is undistorted alone, and the pair is not rectified: {error}")
        else:
            poses = Pose(), Pose(1, 0, 0, 0, *pair.translation)
            both = [
                Undistorter(camera, pair.camera, rotation)
                for camera, rotation in zip(rig.cameras, pair.rotations, strict=True)
            ]
            return both, Rig(rig.names, (pair.camera,) * 2, poses, rig.in_metres)
    each = [
        Undistorter(camera, pinhole_view([camera], [np.eye(3)], field), np.eye(3)) for camera in rig.cameras
    ]
    return each, Rig(rig.names, tuple(one.view for one in each), rig.poses, rig.in_metres).noting(*notes)


def _bytes_of(entry: tuple[list[Undistorter], Rig]) -> int:
    return sum(one.nbytes + 4096 for one in entry[0])  # with an allowance for the objects


@cached(LRUCache(_MOST_CACHED_BYTES, _bytes_of), lock=Lock())
def _recent_undistorters(rig: Rig, field: float | None) -> tuple[list[Undistorter], Rig]:
    """A map takes ten times as long to make as to apply, so a video's frames share one."""
    return undistorters(rig, field)


@documented
def undistort(image: ArrayLike, camera: Camera, field: Field = None) -> tuple[NDArray[Any], Camera]:
    """The image as a pinhole would have seen it, and that pinhole's `Camera`.

    Args:
        image: (height, width) or (height, width, channels).
        camera: The `Camera` that took it.
    """
    (corrected,), views = rectify([image], Rig.of_one(camera), field)
    return corrected, views.cameras[0]


@documented
def rectify(images: Sequence[ArrayLike], rig: Rig, field: Field = None) -> tuple[list[NDArray[Any]], Rig]:
    """Each image undistorted, and the `Rig` of the new views. A pair is rectified, or its `notes` say why not.

    Args:
        images: One from each camera, in the rig's order.
        rig: The `Rig` that took them.
    """
    arrays = [np.asarray(image) for image in images]
    if len(arrays) != len(rig.cameras):
        raise InputError(
            "images", f"there are {len(arrays)}, for {len(rig.cameras)} cameras. Give one from each."
        )
    for array in arrays:
        is_shaped = array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))
        if not is_shaped or array.dtype not in (np.uint8, np.uint16, np.int16, np.float32, np.float64):
            fix = "Give (height, width) or (height, width, channels), of uint8, uint16 or floats."
            raise InputError("image", f"is an array of {array.dtype} with shape {array.shape}. {fix}")
    cameras = rig.sized([array.shape[1::-1] for array in arrays]).cameras
    hashable_rig = Rig(tuple(rig.names), cameras, tuple(rig.poses), rig.in_metres)
    each, views = _recent_undistorters(
        hashable_rig, None if field is None else positive_number("field", field)
    )
    return [correct(array) for correct, array in zip(each, arrays, strict=True)], views
