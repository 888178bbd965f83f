"""`ViewGraph`: which photos overlap, by their verified matches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from posefit.detection.features import choose_pairs, match_pairs
from posefit.geometry.camera import Camera
from posefit.runtime.arrays import Ints, Mask
from posefit.tasks.reconstruction.photos import Photo, Stage
from posefit.tasks.reconstruction.tracks import components
from posefit.tasks.reconstruction.world import gps_positions
from posefit.two_view.verification import TwoView, verify_pairs

_AMPLE_PARALLAX = 12.0  # degrees; more does not make a better initial pair


class ViewGraph(NamedTuple):
    photo_count: int
    pairs: Ints  # (p, 2)
    two_views: list[TwoView]

    @classmethod
    def of(cls, photos: Sequence[Photo], cameras: Sequence[Camera], stage: Stage) -> Self:
        """There is a camera for each photo."""
        features, (positions, _) = [photo.features for photo in photos], gps_positions(photos)
        with stage("Matching") as progress:
            pairs = choose_pairs(features, positions)
            matches = match_pairs(features, pairs, progress)
        with stage("Verifying matches") as progress:
            verified = verify_pairs([each.pixels for each in features], cameras, pairs, matches, progress)
        return cls(len(features), pairs, []).keeping(verified)

    def keeping(self, two_views: Sequence[TwoView | None]) -> Self:
        """One for each pair; None drops it."""
        is_kept = np.array([each is not None for each in two_views], bool)
        return self._replace(pairs=self.pairs[is_kept], two_views=[each for each in two_views if each])

    @property
    def match_counts(self) -> Ints:
        return np.array([len(each.matches) for each in self.two_views], np.int64)

    def groups(self, among: Mask) -> list[Ints]:
        """Of these photos, those that overlaps join, the largest first. A lone photo is in none."""
        labels = components(self.pairs[among[self.pairs].all(axis=1)], self.photo_count)
        sizes = np.bincount(labels)
        return [np.flatnonzero(labels == k) for k in np.argsort(-sizes, kind="stable") if sizes[k] > 1]

    def focal_scale(self, is_of_camera: Mask) -> float:
        """The median over the pairs that a camera's photos make, by their matches; 1 if they make none."""
        own = np.flatnonzero(is_of_camera[self.pairs].all(axis=1))
        if not len(own):
            return 1.0
        scales = [self.two_views[k].focal_scale for k in own]
        return float(np.quantile(scales, 0.5, weights=self.match_counts[own], method="inverted_cdf"))

    def initial_pairs(self, is_available: Mask) -> Iterator[int]:
        """The best first: many matches, much parallax, and well tied to other photos. `is_available` may change."""
        counts = self.match_counts
        ties = np.bincount(self.pairs.ravel(), counts.repeat(2))[self.pairs].min(axis=1)
        parallax = np.minimum([each.parallax for each in self.two_views], _AMPLE_PARALLAX)
        for index in np.argsort(-counts * parallax * np.sqrt(ties), kind="stable").tolist():
            if is_available[self.pairs[index]].all():
                yield index
