"""The sparse map M from a sparse arrow's kept parameters to its runs' own columns, and products with it."""

from typing import NamedTuple

import numpy as np

from posefit.engine.arrays import Floats, Ints
from posefit.engine.band import Band
from posefit.engine.compiled import kernel
from posefit.engine.lanes import one_at
from posefit.engine.tracks import Pattern


class ColumnMap(NamedTuple):
    """M, (V w, K), in compressed rows."""

    first: Ints  # (V w + 1,): where each row's entries begin
    columns: Ints
    values: Floats


@kernel
def spread(to_runs: ColumnMap, width: int, kept: Floats, by_run: Floats) -> None:
    """Add M `kept` to `by_run`, (V, w padded)."""
    first, columns, values = to_runs
    for run in range(len(by_run)):
        for j in range(width):
            for k in range(first[run * width + j], first[run * width + j + 1]):
                by_run[run, j] += values[k] * kept[columns[k]]


@kernel
def gather(to_runs: ColumnMap, width: int, by_run: Floats, kept: Floats) -> None:
    """Add Mᵀ `by_run` to `kept`."""
    first, columns, values = to_runs
    for run in range(len(by_run)):
        for j in range(width):
            for k in range(first[run * width + j], first[run * width + j + 1]):
                kept[columns[k]] += values[k] * by_run[run, j]


@kernel
def scatter_tiles(
    pattern: Pattern, tiles: Floats, to_runs: ColumnMap, group: Ints, band: Band, sums: Floats
) -> None:
    """Add Mᵀ (T + Tᵀ) M to the upper triangles `sums`, leaving out what lies between two groups.

    Each of M's columns has a group, and a slot in that. Each triangle is stored as `band` says.
    """
    first, columns, values = to_runs
    (slot, banded, reach), width, flat = band, tiles.shape[1], sums.reshape(sums.size)
    own = np.empty(len(columns), np.int64)  # each entry's column in its run
    for row in range(len(first) - 1):
        for entry in range(first[row], first[row + 1]):
            own[entry] = row % width
    for run in range(len(pattern.first) - 1):
        for tile in range(pattern.first[run], pattern.first[run + 1]):
            other = pattern.partners[tile]
            for left in range(first[run * width], first[(run + 1) * width]):
                p, factor, row_at = columns[left], values[left], (tile * width + own[left]) * tiles.shape[2]
                group_p, slot_p = group[p], slot[p]
                for right in range(np.uint64(first[other * width]), np.uint64(first[(other + 1) * width])):
                    q = np.uint64(columns[np.uint64(right)])
                    if group[q] == group_p:
                        value = factor * one_at(values, right) * one_at(tiles, row_at + own[np.uint64(right)])
                        low, high = min(slot_p, slot[q]), max(slot_p, slot[q])
                        at = (group_p * sums.shape[1] + low) * sums.shape[2] + high
                        at -= low if high < banded else banded - reach
                        flat[np.uint64(at)] += 2.0 * value if slot_p == slot[q] else value
