"""Which pairs of photos to match: a bounded count for each, by likeness, position and order.

Likeness is the cosine between VLAD vectors (Jégou and others, 2010), on visual words learnt from these photos.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from posefit.detection.features.sift import Features
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.runtime.threads import blas_on_one_thread, parallel_map

MOST_ALIKE, NEAREST, FOLLOWING = 16, 10, 2
ALL_PAIRS_UP_TO = 24
_WORDS, _COMPONENTS, _TRAINING_DESCRIPTORS = 256, 64, 16_384

Singles = NDArray[np.float32]


def choose_pairs(features: Sequence[Features], positions: Floats | None = None) -> Ints:
    """(p, 2), each with the lower index first. `positions` is (n, 3), with NaN where a photo has none."""
    usable = np.flatnonzero([len(each) > 1 for each in features])
    if len(usable) <= ALL_PAIRS_UP_TO:
        return usable[np.column_stack(np.triu_indices(len(usable), 1))]
    vectors = _vlad_vectors([features[index] for index in usable.tolist()])
    unlikeness = 2.0 - vectors @ vectors.T
    is_chosen = _least_in_each_row(unlikeness, MOST_ALIKE)
    # Joins bursts, whose photos pick only each other.
    is_chosen[minimum_spanning_tree(unlikeness).nonzero()] = True
    if positions is not None:
        is_chosen |= _least_in_each_row(cdist(positions[usable], positions[usable]), NEAREST)
    for step in range(1, FOLLOWING + 1):
        np.fill_diagonal(is_chosen[:, step:], True)
    return usable[np.argwhere(np.triu(is_chosen | is_chosen.T, 1))]


def _least_in_each_row(distances: NDArray[Any], count: int) -> Mask:
    """Besides the diagonal's. NaN is never among them."""
    is_least = np.zeros(distances.shape, dtype=bool)
    np.put_along_axis(is_least, np.argpartition(distances, count, axis=1)[:, : count + 1], True, axis=1)
    return np.asarray(is_least & ~np.isnan(distances))


def _vlad_vectors(features: Sequence[Features]) -> Singles:
    """For each photo and word, the direction in which its whitened descriptors differ from that word."""
    stride = 1 + sum(map(len, features)) // _TRAINING_DESCRIPTORS
    sample = np.vstack([each.descriptors[::stride] for each in features]).astype(np.float32)
    mean = sample.mean(axis=0)
    variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
    whitening = axes[:, -_COMPONENTS:] / np.sqrt(variances[-_COMPONENTS:].clip(1.0))
    words = _k_means((sample - mean) @ whitening)

    def vector_of(each: Features) -> Singles:
        whitened = (each.descriptors - mean) @ whitening
        labels, members = _assigned(whitened, words)
        return _unit(_unit(members @ _unit(whitened - words[labels])).ravel())

    with blas_on_one_thread():
        return np.array(list(parallel_map(vector_of, features)))


def _k_means(points: Singles) -> Singles:
    words = points[np.random.default_rng(0).permutation(len(points))[:_WORDS]]
    for _ in range(5):
        _, members = _assigned(points, words)
        words = members @ points / members.sum(axis=1).clip(1)[:, None]
    return words


def _assigned(points: Singles, words: Singles) -> tuple[Ints, Any]:
    """Each point's nearest word, as indices and as a sparse matrix of words by points."""
    labels = (points @ words.T - 0.5 * (words * words).sum(axis=1)).argmax(axis=1)
    entries = np.ones(len(points), np.float32), (labels, np.arange(len(points)))
    return labels, csr_array(entries, shape=(len(words), len(points)))


def _unit(rows: Singles) -> Singles:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-9))
