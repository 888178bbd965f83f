"""What stays the same through a sparse Schur system's iterations: where its entries lie, and each thread's share."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posefit.runtime.arrays import Ints
from posefit.runtime.lanes import padded
from posefit.runtime.threads import parallel_for
from posefit.solver import sparse_kernels as kernels
from posefit.solver.band import Band
from posefit.solver.sparse_kernels import Pattern, Tracks

MOST_FACTORED = 2700
"""Columns of the reduced camera system, up to which a step comes from a Cholesky factor."""
_MOST_TILE_BYTES = 300e6
_MOST_PAIRS_PER_ROW = 100  # past this, forming the system costs more than multiplying through the rows
_CHUNK = 12_000  # rows for one thread at a time; no more than this are not worth waking another


class Groups(NamedTuple):
    """The reduced camera system's columns fall into small groups."""

    group: Ints  # (K,)
    slot: Ints  # (K,): each column's position in its group
    of_runs: Ints  # (V,): the group that each run belongs to. It may also touch those that own no run


class Structure:
    """Which rows touch which block and run."""

    def __init__(self, run_first: Ints, block_idx: Ints, blocks: int, width: int, groups: Groups) -> None:
        self.width, self.runs = width, len(run_first) - 1
        self.group, self.slot, self._run_group = group, slot, _ = groups
        entries = np.empty((len(block_idx), 2), np.int32)
        self.tracks = Tracks(run_first, block_idx, np.zeros(blocks + 1, np.int64), entries)
        kernels.fill_tracks(self.tracks)
        self.diagonal = Pattern(np.arange(self.runs + 1), np.arange(self.runs))
        size = int(slot.max(initial=-1)) + 1
        self.groups_shape = int(group.max(initial=0)) + 1, size, size
        self.pivot_idx = (group * size + slot) * size + slot  # each column's position on its group's diagonal
        self._run_spans = spans_of(run_first, _CHUNK // 4)
        self._block_spans = spans_of(self.tracks.first, _CHUNK)

    @cached_property
    def pattern(self) -> Pattern | None:
        """None where the reduced system is better left unformed."""
        if len(self.group) > MOST_FACTORED:
            lengths = np.diff(self.tracks.first)
            if lengths @ lengths > 2 * _MOST_PAIRS_PER_ROW * lengths.sum():
                return None
        runs = self.runs
        capacity = min(runs * (runs + 1) // 2, int(_MOST_TILE_BYTES / (8 * self.width * padded(self.width))))
        pattern = Pattern(np.zeros(runs + 1, np.int64), np.empty(capacity + runs, np.int64))
        return pattern if kernels.fill_pattern(self.tracks, pattern, np.full(runs, -1)) else None

    @property
    def is_factored(self) -> bool:
        return len(self.group) <= MOST_FACTORED and self.pattern is not None

    @cached_property
    def band(self) -> tuple[Band, Ints]:
        """With its diagonal's positions. It needs a pattern."""
        assert self.pattern
        first, partners = self.pattern
        links = self._run_group.repeat(first[1:] - first[:-1]), self._run_group[partners[: first[-1]]]
        band = Band.of(self.group, links)
        return band, band.diagonal_idx

    def over_runs(self, kernel: Callable[..., None], *arguments: Any) -> None:
        _over(self._run_spans, kernel, arguments)

    def over_blocks(self, kernel: Callable[..., None], *arguments: Any) -> None:
        _over(self._block_spans, kernel, arguments)


def spans_of(first: Ints, chunk: int) -> list[tuple[int, int]]:
    """Ranges of about `chunk` entries each, for the threads."""
    if first[-1] <= _CHUNK:
        return [(0, len(first) - 1)]
    starts = np.searchsorted(first, np.arange(0, first[-1] + 1, max(chunk, first[-1] // 64)))
    return list(itertools.pairwise(sorted({*starts.tolist(), len(first) - 1})))


def _over(spans: list[tuple[int, int]], kernel: Callable[..., None], arguments: Any) -> None:
    if len(spans) == 1:
        kernel(*spans[0], *arguments)
    else:
        parallel_for(lambda span: kernel(*span, *arguments), spans)
