"""`PoseFits`: many frames of the same points, fitted on all cores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np

from posefit.engine.arrays import Floats
from posefit.engine.statistics import UNDETERMINED, VERDICTS
from posefit.engine.threads import on_all_cores
from posefit.fitting.fit import PoseFit
from posefit.fitting.frame import examine, has_first_pass, unsettled
from posefit.fitting.job import (
    NO_WHITENING,
    NONE_ASIDE,
    Job,
    Outcome,
    find_starts,
    limit_restarts,
    search_frames,
)
from posefit.fitting.pose.layout import POSE_NAMES, SUMMARY

_CHUNK_FRAMES = 128
_CHUNK_OBSERVATIONS = 32_000


class PoseFits(Sequence[PoseFit | None]):
    """`fits[i]` is frame i's `PoseFit`, or None where it saw too few points. The arrays cover all frames."""

    def __init__(self, job: Job, pixels: Floats, relative_sigma: Floats | None) -> None:
        """`job` holds what the frames share. `pixels` is (frames, n, 2), `relative_sigma` (frames, n)."""
        self._job, self._pixels, self._relative_sigma = job, pixels, relative_sigma
        self._has_fit = np.count_nonzero(~np.isnan(pixels[..., 0]), axis=1) >= job.knowledge.least_points
        self._summaries = np.zeros(len(pixels), SUMMARY)
        self._outcomes: dict[int, Outcome] = {}
        frames = np.flatnonzero(self._has_fit)
        size = max(
            1, min(_CHUNK_FRAMES, _CHUNK_OBSERVATIONS // max(1, len(job.points)), (len(frames) + 1) // 2)
        )
        for outcomes in on_all_cores(
            self._fit_chunk, (frames[at : at + size] for at in range(0, len(frames), size))
        ):
            self._outcomes |= outcomes
        for name, value in (
            ("verdict", UNDETERMINED),
            ("rms", math.nan),
            ("values", math.nan),
            ("std", math.nan),
        ):
            self._summaries[name][~self._has_fit] = value

    def _fit_chunk(self, frames: Any) -> dict[int, Outcome]:
        job, pixels = self._job, self._pixels[frames]
        if has_first_pass(job):
            whitening = NO_WHITENING
            if self._relative_sigma is not None:
                whitening = np.ascontiguousarray([1.0, 0.0, 1.0] / self._relative_sigma[frames, :, None])
            setups, starts = limit_restarts(job, job.setups), find_starts(self._job_of(frames[0]), pixels)
            summaries = search_frames(job, setups, pixels, NONE_ASIDE, whitening, starts)[0]
            self._summaries[frames] = summaries
            frames = frames[unsettled(job, pixels, whitening, summaries)]
        outcomes = {frame: examine(self._job_of(frame)) for frame in frames.tolist()}
        for frame, outcome in outcomes.items():
            self._summaries[frame] = outcome.summary
        return outcomes

    def _job_of(self, frame: int) -> Job:
        relative_sigma = None if self._relative_sigma is None else self._relative_sigma[frame]
        return replace(self._job, pixels=self._pixels[frame], relative_sigma=relative_sigma)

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
        return PoseFit(self._job_of(frame), self._summaries[frame], self._outcomes.get(frame))

    @property
    def verdicts(self) -> Any:
        """(frames,) strings; "undetermined" for a frame with too few points."""
        return np.array(VERDICTS)[self._summaries["verdict"]]

    @property
    def rms_px(self) -> Floats:
        return np.array(self._summaries["rms"])

    @property
    def values(self) -> dict[str, Floats]:
        """Each of the seven, of the place and of the fitted lens terms, as a (frames,) array."""
        return self._by_name("values")

    @property
    def std(self) -> dict[str, Floats]:
        return self._by_name("std")

    def _by_name(self, key: str) -> dict[str, Floats]:
        names = POSE_NAMES + self._job.knowledge.fitted_terms
        return dict(zip(names, self._summaries[key].T[: len(names)].copy(), strict=True))

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.verdicts, return_counts=True), strict=True)
        return f"PoseFits({', '.join(f'{count} {verdict}' for verdict, count in counts)})"
