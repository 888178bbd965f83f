"""The search for the largest model: which two photos to begin with, and with which relative pose."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from posefit.detection.features.sift import LONGEST_SIDE
from posefit.inference.thresholds import FEWEST_MATCHES
from posefit.scene.scene import Scene
from posefit.tasks.bundle.builder import BundleBuilder
from posefit.tasks.reconstruction.mapper import Mapper
from posefit.tasks.reconstruction.matched import Matched
from posefit.tasks.reconstruction.panorama import is_from_one_spot
from posefit.two_view.fit import fit_relative_pose

_MAX_ERROR = 4.0  # in the pixels that the features were found in
_MOST_PAIRS, _MOST_MODELS = 60, 6
_PHOTOS_TO_JUDGE_A_START = 4


def largest_model(matched: Matched, progress: Callable[[int], None]) -> Mapper | None:
    """Models are grown from the best pairs among the photos in none, for as long as one could be larger."""
    graph, builder, best = matched.graph, matched.builder(), None
    is_available = np.ones(graph.photo_count, bool)
    pairs = itertools.islice(graph.initial_pairs(is_available), _MOST_PAIRS)
    starts = (list(_starts(matched.scene, builder, *graph.pairs[pair].tolist())) for pair in pairs)
    for alternatives in itertools.islice(filter(None, starts), _MOST_MODELS):
        mapper = max(alternatives, key=lambda each: (each.count, -each.noise))
        mapper.grow(progress=progress)
        if mapper.has_parallax and (best is None or mapper.count > best.count):
            best = mapper
        if mapper.count >= _PHOTOS_TO_JUDGE_A_START:  # a smaller one may have failed by its start alone
            is_available &= ~mapper.is_registered
        if best and all(len(group) <= best.count for group in graph.groups(is_available)):
            break
    return best


def _starts(scene: Scene, builder: BundleBuilder, a: int, b: int) -> Iterator[Mapper]:
    """A few photos' model for each relative pose of the pair. A plane gives two, which a third photo tells apart."""
    longest = max(max(entry.camera.size or ()) for entry in scene.cameras)
    max_error, of_a, of_b = _MAX_ERROR * max(1.0, longest / LONGEST_SIDE), scene.frames[a], scene.frames[b]
    _, in_a, in_b = np.intersect1d(of_a.point_idx, of_b.point_idx, assume_unique=True, return_indices=True)
    if len(in_a) < FEWEST_MATCHES or is_from_one_spot(Mapper(builder, max_error), scene, a, b):
        return
    camera_a, camera_b = (builder.scene.cameras[frame.camera_idx].camera for frame in (of_a, of_b))
    fit = fit_relative_pose(of_a.pixels[in_a], of_b.pixels[in_b], camera_a, camera_b, seed=scene.options.seed)
    for b_from_a in [fit.pose, *fit.alternatives[:1]] if fit.parallax else ():
        mapper = Mapper(builder, max_error)
        mapper.begin(a, b, b_from_a)
        if mapper.has_parallax:
            mapper.grow(_PHOTOS_TO_JUDGE_A_START)
        if mapper.has_parallax:
            yield mapper
