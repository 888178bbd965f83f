"""`PoseFits`: many frames of the same points, fitted on all cores."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from posefit.geometry.pose import POSE_NAMES, Pose
from posefit.inference.findings import UNDETERMINED, VERDICTS
from posefit.pnp.copies import find_copies
from posefit.pnp.fit import PoseFit
from posefit.pnp.kernels.layout import SUMMARY
from posefit.pnp.pipeline import fit_frame, has_first_pass
from posefit.pnp.problem import (
    NO_WHITENING,
    NONE_REJECTED,
    PnpProblem,
    PnpSolution,
    find_starts,
    limit_restarts,
    search_frames,
)
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.threads import parallel_map

_CHUNK_FRAMES = 128
_CHUNK_OBSERVATIONS = 32_000


class PoseFits(Sequence[PoseFit | None]):
    """`fits[i]` is frame i's `PoseFit`, or None where it saw too few points. The arrays cover all frames."""

    def __init__(
        self,
        problem: PnpProblem,
        pixels: Floats,  # (frames, n, 2)
        relative_sigma: Floats | None = None,  # (frames, n)
        starts: Floats | None = None,  # (frames, 7), in place of the problem's start
        mapper: Callable[..., Iterable[Any]] = parallel_map,
    ) -> None:
        """`problem` holds what the frames share. A caller that is itself one of many workers passes `map`."""
        self._problem = problem
        self._pixels = pixels
        self._relative_sigma = relative_sigma
        self._starts = starts
        self._iterations = np.zeros(len(pixels), np.int64)
        self._has_fit = (
            np.count_nonzero(~np.isnan(pixels[..., 0]), axis=1) >= problem.constraints.least_points
        )
        self._summaries = np.zeros(len(pixels), SUMMARY)
        self._solutions: dict[int, PnpSolution] = {}
        frames = np.flatnonzero(self._has_fit)
        size = max(
            1, min(_CHUNK_FRAMES, _CHUNK_OBSERVATIONS // max(1, len(problem.points)), (len(frames) + 1) // 2)
        )
        for solutions in mapper(
            self._fit_chunk, (frames[at : at + size] for at in range(0, len(frames), size))
        ):
            self._solutions |= solutions
        for name, value in (
            ("verdict", UNDETERMINED),
            ("rms", math.nan),
            ("values", math.nan),
            ("std", math.nan),
        ):
            self._summaries[name][~self._has_fit] = value

    def _fit_chunk(self, frames: Any) -> dict[int, PnpSolution]:
        problem, pixels = self._problem_of(frames[0]), self._pixels[frames]
        if has_first_pass(problem):
            whitening = NO_WHITENING
            if self._relative_sigma is not None:
                whitening = np.ascontiguousarray([1.0, 0.0, 1.0] / self._relative_sigma[frames, :, None])
            configs, starts = limit_restarts(problem, problem.configs), find_starts(problem, pixels)
            if self._starts is not None:
                starts["start"][:, 0] = self._starts[frames]
            summaries = search_frames(problem, configs, pixels, NONE_REJECTED, whitening, starts)[0]
            self._summaries[frames] = summaries
            self._iterations[frames] = starts["steps"][np.arange(len(frames)), summaries["chosen"]]
            original_row = np.empty(pixels.shape[:2], np.int64)
            if find_copies(configs, problem.points, pixels, original_row):
                summaries["is_doubtful"] |= (original_row != np.arange(len(problem.points))).any(axis=1)
            frames = frames[summaries["is_doubtful"]]
        solutions = {frame: fit_frame(self._problem_of(frame)) for frame in frames.tolist()}
        for frame, solution in solutions.items():
            self._summaries[frame], self._iterations[frame] = solution.summary, solution.chosen["steps"]
        return solutions

    def _problem_of(self, frame: int) -> PnpProblem:
        relative_sigma = None if self._relative_sigma is None else self._relative_sigma[frame]
        start = self._problem.start if self._starts is None else Pose(*self._starts[frame])
        return replace(self._problem, pixels=self._pixels[frame], relative_sigma=relative_sigma, start=start)

    def __len__(self) -> int:
        return len(self._pixels)

    @overload
    def __getitem__(self, index: int) -> PoseFit | None: ...
    @overload
    def __getitem__(self, index: slice) -> list[PoseFit | None]: ...
    def __getitem__(self, index: int | slice) -> Any:
        frame = range(len(self))[index]
        if isinstance(frame, range):
            return [self[each] for each in frame]
        if not self._has_fit[frame]:
            return None
        return PoseFit(self._problem_of(frame), self._summaries[frame], self._solutions.get(frame))

    @property
    def verdicts(self) -> NDArray[np.str_]:
        """(frames,) strings; "undetermined" for a frame with too few points."""
        return np.asarray(np.array(VERDICTS)[self._summaries["verdict"]])

    @property
    def rms_px(self) -> Floats:
        return np.array(self._summaries["rms"])

    @property
    def iteration_counts(self) -> Ints:
        """The steps taken from each frame's chosen start."""
        return self._iterations.copy()

    @property
    def inlier_counts(self) -> Ints:
        counts = np.array(self._summaries["count"])
        for frame, solution in self._solutions.items():  # the summary counts copies as one
            counts[frame] = np.count_nonzero(solution.inliers)
        return counts

    @property
    def values(self) -> dict[str, Floats]:
        """Each of the seven, of the place and of the fitted lens terms, as a (frames,) array."""
        return self._by_name("values")

    @property
    def std(self) -> dict[str, Floats]:
        std = self._by_name("std")
        return (
            std if self._problem.options.uncertainty else {name: np.full(len(self), math.nan) for name in std}
        )

    def _by_name(self, key: str) -> dict[str, Floats]:
        names = POSE_NAMES + self._problem.constraints.fitted_terms
        return dict(zip(names, self._summaries[key].T[: len(names)].copy(), strict=True))

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.verdicts, return_counts=True), strict=True)
        return f"PoseFits({', '.join(f'{count} {verdict}' for verdict, count in counts)})"
