"""Observations that are given more than once. Near-copies share their errors, so they count as one.

Two are copies if their pixels are within one of each other, and their points closer than chance would put them.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from posefit.geometry.vectors import dot, plus, scaled, vector_at
from posefit.inference.criteria import pixel_size
from posefit.inference.thresholds import SAME_POINT
from posefit.pnp.kernels.judging import image_diagonal
from posefit.pnp.problem import PnpProblem
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import formula, kernel

_MOST_COMPARED = 16  # for each point, which keeps the time linear


@kernel
def find_copies(configs: Any, points: Floats, pixels: Floats, original_row: Ints) -> int:
    """For `pixels` (frames, n, 2), fill the row that each copies, or its own. Returns the count of copies."""
    count, copies, variance = len(points), 0, 0.0
    for i in range(count):
        variance += _squared_distance(points, 0, i) / (2 * count)
    # A hash table links each point to the last one in its cell. The cells are so many that few hold two.
    latest = np.zeros(8 * count, np.int32)
    earlier = np.empty(count, np.int32)
    scale = 4.0 * math.sqrt(count / variance)
    for i in range(count if variance > 0.0 else 0):
        x, y, z = scaled(scale, plus(vector_at(points[i], 0), -1.0, vector_at(points[0], 0)))
        bucket = (
            (round(x) * 2654435761 + round(y) * 2246822519 + round(z) * 3266489917) & 0xFFFFFFFF
        ) * count >> 29
        earlier[i], latest[bucket] = latest[bucket] - 1, i + 1

    pixel = pixel_size(image_diagonal(configs[0], configs[0].lens, 0.0))
    reach = SAME_POINT * SAME_POINT * variance / (count * count)
    for frame in range(len(pixels)):
        for i in range(count):
            original_row[frame, i], row = i, earlier[i] if variance > 0.0 else -1
            for _ in range(_MOST_COMPARED):
                if row < 0:
                    break
                du = pixels[frame, row, 0] - pixels[frame, i, 0]
                dv = pixels[frame, row, 1] - pixels[frame, i, 1]
                if du * du + dv * dv < pixel * pixel and _squared_distance(points, row, i) < reach:
                    original_row[frame, i], copies = original_row[frame, row], copies + 1
                    break
                row = earlier[row]
    return copies


@formula
def _squared_distance(points: Floats, i: int, j: int) -> float:
    gap = plus(vector_at(points[i], 0), -1.0, vector_at(points[j], 0))
    return dot(gap, gap)


def without_copies(problem: PnpProblem, original_row: Ints) -> PnpProblem:
    """Each original at the mean of its copies, and those unseen."""
    rows = np.hstack([problem.points, problem.pixels])
    offsets, counts = np.zeros(rows.shape), np.bincount(original_row, minlength=len(rows))
    np.add.at(offsets, original_row, rows - rows[original_row])
    rows += offsets / np.maximum(counts, 1)[:, None]
    points = np.where(problem.seen[:, None], rows[:, :3], problem.points)
    return replace(problem, points=points, pixels=np.where(counts[:, None] > 0, rows[:, 3:], np.nan))
