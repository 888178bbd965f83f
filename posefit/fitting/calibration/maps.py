"""A fitted lens over its image: how uncertain it is, where it was observed, and where it is off."""

import math
from typing import NamedTuple

import numpy as np

from posefit.engine.arrays import Floats, Ints
from posefit.fitting.job import copied
from posefit.fitting.joint.linearise import linearise
from posefit.fitting.joint.model import Model
from posefit.fitting.joint.views import State, Views
from posefit.geometry.camera import Camera

_IDENTITY = [1.0, 0, 0, 0, 0, 0, 0]


def grid_shape(box: Floats, cells: int) -> tuple[int, int]:
    """Rows and columns of about so many square cells."""
    width, height = box[1] - box[0]
    return max(2, round(math.sqrt(cells * height / width))), max(2, round(math.sqrt(cells * width / height)))


def grid_pixels(box: Floats, shape: tuple[int, int]) -> Floats:
    """The cells' centres, row by row."""
    rows, columns = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    return np.asarray(box[0] + (box[1] - box[0]) * (np.column_stack([columns, rows]) + 0.5) / shape[::-1])


def cell_of(pixels: Floats, box: Floats, shape: tuple[int, int]) -> Ints:
    columns, rows = (
        np.clip((pixels - box[0]) / (box[1] - box[0]), 0, 1 - 1e-9).T * np.array(shape[::-1])[:, None]
    )
    return np.asarray(rows.astype(np.int64) * shape[1] + columns.astype(np.int64))


def projection_uncertainty(
    model: Model, index: int, camera: Camera, covariance: Floats, pixels: Floats, observed: int
) -> Floats:
    """The RMS distance, in pixels, by which a far point at each of `pixels` may be misplaced; NaN where no ray is.

    A change of lens that only turns the view, as a shifted centre mostly does, is absorbed by any pose
    fitted with it. So the turn that best matches the change over the first `observed` pixels is taken out.
    """
    rays = camera.unproject(pixels)
    has_ray = ~np.isnan(rays[:, 0])
    count, one = int(has_ray.sum()), np.zeros(1, dtype=np.int64)
    views = Views(one, one, np.array([0, count]), np.arange(count), np.zeros((count, 2)), np.zeros(0))
    state = State(np.array([_IDENTITY, _IDENTITY]), camera.lens[None].copy(), rays[has_ray], np.zeros(0))
    setups = copied(model.setups[index : index + 1])
    setups["loss"] = 0
    rows = linearise(views, state, np.zeros((2, 3)), setups, with_rows=True).rows
    by_turn, by_term = rows[..., :3], rows[..., 6 : 6 + len(covariance)]
    seen = np.count_nonzero(has_ray[:observed])
    turns = by_turn[:seen].reshape(-1, 3)
    absorbed = np.linalg.solve(
        turns.T @ turns + 1e-12 * np.eye(3), turns.T @ by_term[:seen].reshape(2 * seen, len(covariance))
    )
    left = by_term.reshape(2 * count, len(covariance)) - by_turn.reshape(-1, 3) @ absorbed
    spread = np.full(len(pixels), math.nan)
    spread[has_ray] = np.sqrt(
        np.maximum(((left @ covariance) * left).reshape(count, 2 * len(covariance)).sum(axis=1), 0)
    )
    return spread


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
