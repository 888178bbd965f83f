"""Photos of a street of textured houses, ray-cast through any lens, so that every pose and intrinsic is known.

The street runs along x, with z up. Its houses stand at y > 0, and are seen from y < 0. The unit is the metre.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from posefit.examples.files import Files, jpeg, text_file
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.rig import size_of
from posefit.runtime.arrays import Floats

CAMERA = Camera("radial", (768, 512), f=690, cx=379.5, cy=251.0, k1=-0.06)
_HOUSE_WIDTH, _TEXELS_PER_METRE, _VISIBILITY = 4.0, 60, 30.0
_SKY = (205, 220, 238)
_OVERSAMPLING, _NOISE_LEVELS = 2, 2.0
_NEAREST = 0.1


class Wall(NamedTuple):
    """The rectangle corner + s · across + t · up, for s and t from 0 to 1."""

    corner: Floats
    across: Floats
    up: Floats
    seed: tuple[int, ...]  # of its texture


def arc(count: int, seed: int = 0, degrees: float = 80.0) -> list[Pose]:
    """Around a few houses, as one photographs a building."""
    rng, poses = np.random.default_rng(seed), []
    for heading in np.linspace(degrees / 2, -degrees / 2, count).tolist():
        angle, distance = math.radians(heading), rng.uniform(9, 11)
        position = -distance * math.sin(angle), 1 - distance * math.cos(angle), rng.uniform(1.5, 1.9)
        poses.append(Pose.from_place(*position, *rng.normal((heading, 8, 0), (4, 3, 1.5))))
    return poses


def walk(count: int, seed: int = 0, step: float = 1.2) -> list[Pose]:
    """Along the street, facing the houses."""
    rng = np.random.default_rng(seed)
    return [
        Pose.from_place(*rng.normal((step * k, -7, 1.7, 0, 6, 0), (0.1, 0.4, 0.1, 7, 3, 2)))
        for k in range(count)
    ]


def photos(camera: Camera, poses: Sequence[Pose], seed: int = 0) -> Iterator[Image.Image]:
    """Each seed is another street."""
    width, height = size_of(camera)
    rows, columns = (np.mgrid[: height * _OVERSAMPLING, : width * _OVERSAMPLING] + 0.5) / _OVERSAMPLING - 0.5
    rays, rng = camera.unproject(np.dstack([columns, rows])).astype(np.float32), np.random.default_rng(seed)
    for pose in poses:
        canvas, depths = np.full(rays.shape, _SKY, np.uint8), np.full(rays.shape[:2], np.inf, np.float32)
        for wall in _walls_near(pose.position[0], seed):
            if window := _window(camera, pose, wall):
                _paint(canvas[window], depths[window], rays[window], pose, wall)
        levels = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
        levels += _NOISE_LEVELS * rng.standard_normal((height, width, 1), np.float32)
        yield Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))


def _walls_near(x: float, seed: int) -> Iterator[Wall]:
    for house in range(int((x - _VISIBILITY) // _HOUSE_WIDTH), int((x + _VISIBILITY) // _HOUSE_WIDTH)):
        key, left = (seed, house % 2**32), house * _HOUSE_WIDTH
        front, height = np.random.default_rng(key).uniform((0, 5), (1.5, 9)) + np.array([2 * (house % 2), 0])
        wide, deep, high = np.diag([_HOUSE_WIDTH, 4 - front, height])
        corner = np.array([left, front, 0])
        yield Wall(corner, wide, high, (*key, 0))
        yield Wall(corner + wide * (x > left), deep, high, (*key, 1 + (x > left)))
        yield Wall(np.array([left, -6, 0]), wide, np.array([0, 10.0, 0]), (*key, 3))


def _window(camera: Camera, pose: Pose, wall: Wall) -> tuple[slice, slice] | None:
    """The part of the canvas that holds the wall, from a grid on it."""
    s, t = np.mgrid[0:1:24j, 0:1:24j][..., None]
    in_cam = pose.apply((wall.corner + s * wall.across + t * wall.up).reshape(-1, 3))
    pixels = camera.project(in_cam[in_cam[:, 2] > _NEAREST])
    pixels = pixels[np.isfinite(pixels[:, 0])]
    if not len(pixels):
        return None
    bounds = np.array([pixels.min(axis=0) - 3, pixels.max(axis=0) + 3]).clip(0, size_of(camera))
    (left, top), (right, bottom) = (_OVERSAMPLING * bounds).astype(int).tolist()
    return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None


def _paint(canvas: NDArray[Any], depths: NDArray[Any], rays: NDArray[Any], pose: Pose, wall: Wall) -> None:
    """A ray meets the wall where ray = (s · across + t · up + corner) / depth, in the camera's frame."""
    edges = pose.rotation_matrix @ np.column_stack([wall.across, wall.up])
    ray_from_wall = np.column_stack([edges, pose.apply(wall.corner).ravel()])
    if abs(np.linalg.det(ray_from_wall)) < 1e-6:  # it is seen edge on
        return
    s, t, inverse_depth = cv2.split(cv2.transform(rays, np.linalg.inv(ray_from_wall)))
    with np.errstate(divide="ignore", invalid="ignore"):
        depth = 1 / inverse_depth
        s, t = s * depth, t * depth
    is_hit = (depth > 0) & (depth < depths) & (s >= 0) & (s <= 1) & (t >= 0) & (t <= 1)
    if is_hit.any():
        width, height = (round(_TEXELS_PER_METRE * math.hypot(*edge)) for edge in (wall.across, wall.up))
        texture = _texture(wall.seed, width, height)
        colours = cv2.remap(texture, s * (width - 1), t * (height - 1), cv2.INTER_LINEAR)
        np.copyto(canvas, colours, where=is_hit[..., None])
        np.copyto(depths, depth, where=is_hit)


@lru_cache(64)
def _texture(seed: tuple[int, ...], width: int, height: int) -> NDArray[Any]:
    """Stones of many sizes that cover each other: the dead leaves model of natural images."""
    rng, count = np.random.default_rng(seed), width * height // 150
    base = rng.uniform(130, 190) * np.array([1.0, rng.uniform(0.8, 1.0), rng.uniform(0.65, 0.9)])
    texture = np.full((height, width, 3), base, np.uint8)
    radii = np.sort(2 / np.sqrt(rng.uniform(0.005, 1, count)))[::-1]
    outlines = rng.uniform(0, (width, height), (count, 1, 2)) + radii[:, None, None] * rng.normal(
        [[-1.4, -1], [1.4, -1], [1.4, 1], [-1.4, 1]], 0.4, (count, 4, 2)
    )
    shades = (base * rng.normal(1, 0.22, (count, 1)) + rng.normal(0, 4, (count, 3))).clip(0, 255)
    for outline, shade in zip(outlines.astype(np.int32), shades.tolist(), strict=True):
        cv2.fillConvexPoly(texture, outline, shade, cv2.LINE_AA)
    return cv2.GaussianBlur(texture, (3, 3), 0.6)


LOCATE_COMMAND = (
    "reconstruct {folder}/photos --positions {folder}/geo.txt --out {folder}/street"
    " && posefit locate {folder}/new.jpg --model {folder}/street"
)


def example() -> Files:
    camera = Camera("radial", (480, 320), f=430, cx=243.0, cy=157.0, k1=-0.08)
    *poses, elsewhere = *arc(8, degrees=60), Pose.from_place(1.5, -6.0, 1.2, -10, 12, 0)
    *taken, new = map(jpeg, photos(camera, [*poses, elsewhere]))
    names = [f"{number}.jpg" for number in range(1, len(poses) + 1)]
    positions = [
        f"{name} {465_000 + x:.3f} {5_247_000 + y:.3f} {400 + z:.3f} 0 0 0 0.01 0.01"
        for name, (x, y, z) in zip(names, (pose.position for pose in poses), strict=True)
    ]
    about = [
        "Eight photos with no EXIF. The true lens is {f: 430, cx: 243, cy: 157, k1: -0.08}.",
        "geo.txt has their true positions, and new.jpg was taken at 465001.5, 5246994.0, 401.2. To find that:",
        "posefit reconstruct photos --positions geo.txt --out street",
        "posefit locate new.jpg --model street",
    ]
    return {
        "README.txt": text_file(f"# {line}" for line in about),
        **{f"photos/{name}": photo for name, photo in zip(names, taken, strict=True)},
        "new.jpg": new,
        "geo.txt": text_file(["EPSG:32632", *positions]),
    }
