"""A fitted lens over its image: how uncertain it is, where it was observed, and where it is off."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from posefit.adjustment.blocks import Intrinsics, LocalJacobian, Poses
from posefit.adjustment.frames import Frames
from posefit.adjustment.knots import pixel_by_knots
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import linearise
from posefit.adjustment.views import IDENTITY, State, Views
from posefit.geometry.camera import Camera
from posefit.geometry.vectors import (
    ZERO,
    cofactors,
    dot,
    plus,
    plus_identity,
    plus_outer,
    scaled,
    store_vector,
    times,
    vector_at,
)
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import kernel, routine

_AT_ORIGIN = Frames.about(np.zeros((1, 3)))


def diagonal_of(box: Floats) -> float:
    return math.dist(*box.tolist())


def grid_shape(box: Floats, cells: int) -> tuple[int, int]:
    """Rows and columns of about so many square cells."""
    width, height = box[1] - box[0]
    return max(2, round(math.sqrt(cells * height / width))), max(2, round(math.sqrt(cells * width / height)))


def grid_pixels(box: Floats, shape: tuple[int, int]) -> Floats:
    """The cells' centres, row by row."""
    return np.asarray(box[0] + (box[1] - box[0]) * _unit_grid(shape))


@lru_cache(maxsize=8)
def _unit_grid(shape: tuple[int, int]) -> Floats:
    rows, columns = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    return np.asarray((np.column_stack([columns, rows]) + 0.5) / shape[::-1])


def cell_of(pixels: Floats, box: Floats, shape: tuple[int, int]) -> Ints:
    columns, rows = (
        np.clip((pixels - box[0]) / (box[1] - box[0]), 0, 1 - 1e-9).T * np.array(shape[::-1])[:, None]
    )
    return np.asarray(rows.astype(np.int64) * shape[1] + columns.astype(np.int64))


@dataclass(frozen=True, eq=False)
class NextRadialTerms:
    """A local block: the two powers of the radius after a model's own, in pixels at the image's furthest corner."""

    index: int  # of the camera
    camera: Camera
    box: Floats
    name, size = "next radial terms", 2

    def at(self, pixels: Floats) -> Floats:
        """(n, 2, 2): how each pixel moves with each term."""
        centre = np.array([self.camera.cx, self.camera.cy])
        own = len({"k1", "k2", "k3", "xi"} & {*self.camera.names})
        offsets = (pixels - centre) / math.hypot(*np.abs(self.box - centre).max(axis=0))
        return np.asarray(
            offsets[..., None] * np.vecdot(offsets, offsets)[:, None, None] ** (own + np.arange(1, 3))
        )

    def jacobian(self, views: Views, rows: Floats, target_from_cam: Floats) -> LocalJacobian:
        is_own = (views.camera == self.index)[views.view_idx]
        weights = views.weights[:, None, None] if len(views.weights) else 1.0
        return LocalJacobian(np.where(is_own[:, None], np.arange(2), -1), weights * self.at(views.pixels))

    def stepped(self, state: State, step: Floats) -> State:
        raise NotImplementedError("these terms are only tested")


def projection_uncertainty(
    camera: Camera,
    terms: tuple[str, ...],
    covariance: Floats,
    pixels: Floats,
    observed: int,
    further: NextRadialTerms | None = None,
) -> Floats:
    """The RMS distance, in pixels, by which a far point at each of `pixels` may be misplaced; NaN where no ray is.

    The `covariance` is of the terms, then of the knots if they were fitted, then of the `further` terms.
    A change of lens that only rotates the view, as a shifted centre mostly does, is absorbed by any pose
    fitted with it. So the rotation that best matches the change over the first `observed` pixels is taken out.
    """
    rays = camera.unproject(pixels)
    parts, last = [projection_jacobian(camera, terms, rays)], [further.at(pixels)] if further else []
    if knots := len(covariance) - len(terms) - (further.size if further else 0):
        zeros = np.zeros(len(rays), np.int64)
        columns, values = pixel_by_knots(camera.lens[None], zeros[:1], zeros, rays, parts[0])
        parts.append(np.zeros((len(rays), 2, knots)))
        np.put_along_axis(parts[-1], columns[:, None], values, axis=2)
    left = _without_rotation(np.concatenate([*parts, *last], axis=2), observed)
    return np.asarray(np.sqrt(np.vecdot(left @ covariance, left).reshape(-1, 2).sum(axis=1).clip(0.0)))


def projection_jacobian(
    camera: Camera, terms: tuple[str, ...], points: Floats, cam_from_world: Floats = IDENTITY
) -> Floats:
    """(n, 2, 6 + K): of the points' pixels, by the pose's rotation and translation, and by the terms."""
    problem = Problem(_AT_ORIGIN, Poses("extrinsics"), Intrinsics([camera], [terms]))
    state = State(cam_from_world.reshape(1, 7), IDENTITY, camera.lens[None], np.ascontiguousarray(points))
    views = Views.of_one(np.zeros((len(points), 2)))
    return np.ascontiguousarray(linearise(views, problem, state, with_rows=True).rows[..., :-1])


@kernel
def _without_rotation(rows: Floats, observed: int) -> Floats:
    """(2 n, K), from `rows` as `projection_jacobian` gives them. Both are NaN where there is no ray."""
    size = rows.shape[2] - 6
    absorbed, left = np.zeros((size, 3)), np.empty((2 * len(rows), size))
    _fit_rotations(rows[:observed], absorbed)
    for i in range(len(left)):
        row = rows[i // 2, i % 2]
        for j in range(size):
            left[i, j] = row[6 + j] - dot(vector_at(row, 0), vector_at(absorbed[j], 0))
    return left


@routine
def _fit_rotations(rows: Floats, rotations: Floats) -> None:
    """Into zeros: for each term, the rotation that moves the pixels most like it."""
    normal = plus_identity((ZERO, ZERO, ZERO), 1e-12)
    for pair in rows:
        for row in pair:
            by_rotation = vector_at(row, 0)
            if not math.isnan(row[0]):
                normal = plus_outer(normal, by_rotation, by_rotation)
                for j in range(len(rotations)):
                    store_vector(rotations[j], 0, plus(vector_at(rotations[j], 0), row[6 + j], by_rotation))
    inverse = cofactors(normal)
    for rotation in rotations:
        store_vector(
            rotation, 0, scaled(1.0 / dot(normal[0], inverse[0]), times(inverse, vector_at(rotation, 0)))
        )


class Pattern(NamedTuple):
    counts: Ints  # observations in each cell
    means: Floats  # (cells, 2): their mean residual
    rms: float  # of the part of the residuals that the cells' means explain beyond chance


def residual_pattern(pixels: Floats, residuals: Floats, box: Floats, shape: tuple[int, int]) -> Pattern:
    """Noise averages out within a cell. What a wrong lens model leaves does not."""
    cells, size = cell_of(pixels, box, shape), shape[0] * shape[1]
    counts = np.bincount(cells, minlength=size)
    means = (
        np.column_stack([np.bincount(cells, part, size) for part in residuals.T])
        / np.maximum(counts, 1)[:, None]
    )
    between, filled = float(counts @ np.sum(means**2, axis=1)), int(np.count_nonzero(counts))
    within = (float(np.sum(residuals**2)) - between) / max(len(pixels) - filled, 1)
    chance = within * (filled + 4 * math.sqrt(filled))
    return Pattern(counts, means, math.sqrt(max(between - chance, 0.0) / len(pixels)))
