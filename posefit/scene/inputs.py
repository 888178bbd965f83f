"""Checks of the arrays that a pose fit is given. Each returns a copy, which the fit may keep."""

from typing import Any

import numpy as np

from posefit.errors import InputError, positive_number
from posefit.geometry.camera import Camera
from posefit.runtime.arrays import Floats, Ints, as_floats, as_rows
from posefit.scene.constraints import Constraints

_LARGEST = 1e30  # past this, the starts' products overflow
_WAKES_BLAS_THREADS = 3000  # rows; they would then spin for longer than the fit takes


def check_size(camera: Camera, size: tuple[int, int], place: str = "image") -> None:
    if camera.size and camera.size != size:
        sizes = "is {} x {}, but the camera is for images of {} x {}.".format(*size, *camera.size)
        raise InputError(place, f"{sizes} Give a camera that was calibrated at this size.")


def check_camera(camera: Any, place: str = "camera") -> None:
    if not isinstance(camera, Camera):
        raise InputError(place, "is not a posefit.Camera. Make one with posefit.Camera.from_opencv(K, dist).")


def read_points(points: Any) -> Floats:
    """(n, 3). Points given as x and y lie in the plane z = 0."""
    rows = as_floats("points", points)
    if rows.shape[1:] != (3,):
        is_flat = rows.ndim > 1 and rows.shape[-1] == 2
        rows = as_rows("points", np.insert(rows, 2, 0.0, axis=-1) if is_flat else rows, 3)
    return finite_copy("points", rows)


def read_pixels(pixels: Any, count: int) -> Floats:
    """One frame's pixels, (n, 2), which must all be finite."""
    rows = as_rows("pixels", pixels, 2)
    _check_count(len(rows), count)
    return finite_copy("pixels", rows)


def finite_copy(place: str, rows: Floats) -> Floats:
    squares = np.vdot(rows, rows) if len(rows) < _WAKES_BLAS_THREADS else np.einsum("ij,ij", rows, rows)
    if not squares < _LARGEST * _LARGEST:
        row = int(np.argmax(abs(rows).max(axis=1)))
        raise InputError(
            place,
            f"row {row} is {rows[row].tolist()}. Give finite numbers below 1e30, or leave that point out.",
        )
    return rows.copy()


def read_frames(pixels: Any, count: int) -> Floats:
    """Many frames' pixels, (frames, n, 2). NaN marks a point as unseen."""
    array = as_floats("pixels", pixels)
    if array.shape[2:] not in ((2,), (1, 2)):
        raise InputError(
            "pixels", f"has shape {array.shape}. Give (frames, points, 2); for one frame, use fit_pose."
        )
    _check_count(array.shape[1], count)
    frames = array.reshape(len(array), count, 2).copy()
    if frames.size and not max(frames.max(), -frames.min()) < _LARGEST:
        if (wild := np.argwhere(abs(frames) >= _LARGEST)).size:
            raise InputError(
                "pixels", f"frame {wild[0, 0]}, row {wild[0, 1]} is infinite. Use NaN for an unseen point."
            )
        frames[np.isnan(frames).any(axis=2)] = np.nan
    return frames


def _check_count(pixels: int, points: int) -> None:
    if pixels != points:
        raise InputError(
            "pixels", f"there are {pixels} pixels for {points} points. Give one for each, in their order."
        )


def check_enough(count: int, constraints: Constraints) -> None:
    if count < constraints.least_points:
        raise InputError(
            "pixels",
            f"{count} observed {'point is' if count == 1 else 'points are'} too few: this fit needs "
            f"{constraints.least_points}, and one more to check it. Add points, or freeze what you know of the pose.",
        )


def read_sigma(
    sigma: Any, shape: tuple[int, ...], pixels: Floats | None = None
) -> tuple[float | None, Floats | None]:
    """The typical noise, and each observation's over that where they differ. Unseen `pixels` need none."""
    if sigma is None:
        return None, None
    if np.isscalar(sigma):
        return positive_number("sigma", sigma), None
    array = as_floats("sigma", sigma)
    array = array[..., 0] if array.shape == (*shape, 1) else array
    each = _broadcast("sigma", array, shape, "one number, or one for each observation")
    seen = np.ones(shape, dtype=bool) if pixels is None else ~np.isnan(pixels[..., 0])
    if not ((each > 0) & np.isfinite(each))[seen].all():
        raise InputError(
            "sigma", "has a value that is not a positive number. Give each observation's noise in pixels."
        )
    typical = float(np.median(each[seen])) if seen.any() else 1.0
    each[~seen] = typical
    return typical, None if (each == typical).all() else each / typical


def read_point_sigma(point_sigma: Any, count: int) -> Floats | None:
    """(n, 3), or None if all the points are exact."""
    if point_sigma is None:
        return None
    array = as_floats("point_sigma", point_sigma)
    array = array[:, None] if array.shape == (count,) and count != 3 else array
    each = _broadcast(
        "point_sigma", array, (count, 3), "one number, [x, y, z], or one of those for each point"
    )
    if not ((each >= 0) & np.isfinite(each)).all():
        raise InputError(
            "point_sigma", "has a value that is negative or not finite. Give 0 for an exact point."
        )
    return each if each.any() else None


def read_markers(markers: Any, count: int) -> Ints:
    ids = _broadcast("markers", markers, (count,), "the id of each point's marker")
    if not ((np.abs(ids) < 2**53) & (ids == np.floor(ids))).all():
        raise InputError(
            "markers", "has a value that is not a whole number. Give the id of each point's marker."
        )
    return ids.astype(np.int64)


def _broadcast(place: str, values: Any, shape: tuple[int, ...], forms: str) -> Floats:
    array = as_floats(place, values)
    try:
        return np.broadcast_to(array, shape).copy()
    except ValueError:
        raise InputError(place, f"has shape {array.shape}. Give {forms}.") from None
