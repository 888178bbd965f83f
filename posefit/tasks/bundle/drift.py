"""Keeping a free bundle in its input's frame. No step moves along the gauge, but long ones add up to a drift."""

import math

import numpy as np

from posefit.adjustment.views import State, Views
from posefit.geometry.similarity import Similarity
from posefit.inference.thresholds import Z_95
from posefit.runtime.arrays import Floats
from posefit.tasks.bundle.builder import positions_of

_SAMPLE = 300  # points
_LEAST_DRIFT = 1e-3  # of the bundle's size


def undoing_drift(views: Views, start: State, end: State) -> Similarity | None:
    """What takes `end` back onto `start`, with cameras and points counting alike.

    None if that is slight, or within its 95% interval: a rough start marks its frame only roughly.
    """
    frames, rows = views.frame[views.counts > 0], views.point_idx[:: len(views.point_idx) // _SAMPLE + 1]
    after, before = (np.concatenate([positions_of(each, frames), each.points[rows]]) for each in (end, start))
    reach = np.maximum(*(_lengths(each - _median(each)) for each in (after, before)))
    size = float(_median(reach))
    weights = np.repeat([1 / len(frames), 1 / len(rows)], [len(frames), len(rows)])
    weights /= 1 + (reach / (3 * size)) ** 4  # far points are the least certain
    back = Similarity.robustly_between(after, before, weights, rounds=2)
    moved = back.points(after)
    error = _median(_lengths(moved - before)) * math.sqrt(7 / 3 * (weights @ weights)) / weights.sum()
    return back if _median(_lengths(moved - after)) > max(_LEAST_DRIFT * size, Z_95 * error) else None


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def _median(values: Floats) -> Floats:
    return np.asarray(np.partition(values, len(values) // 2, axis=0)[len(values) // 2])
