"""Tracks: the features that pairwise matches join into one point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from posefit.runtime.arrays import Floats, Ints


class Track(NamedTuple):
    """What one photo sees of the tracks, in their order."""

    point_idx: Ints  # (m,)
    feature_idx: Ints  # (m,)


def build_tracks(pixels: Sequence[Floats], pairs: Ints, matches: Sequence[Ints]) -> list[Track]:
    """For each photo. No track is seen twice in one: the matches of weaker pairs yield to those of stronger."""
    first = np.cumsum([0, *map(len, pixels)])
    photo_of = np.arange(len(pixels)).repeat(np.diff(first))
    node_of = np.concatenate(
        [start + _first_on_pixel(own) for start, own in zip(first, pixels, strict=False)]
    )
    strongest_first = np.argsort([-len(each) for each in matches], kind="stable")
    edges = node_of[np.concatenate([matches[k] + first[pairs[k]] for k in strongest_first])]

    labels = components(edges, first[-1])
    sightings, counts = np.unique(labels * len(pixels) + photo_of, return_counts=True)
    is_in_conflict = np.isin(labels[edges[:, 0]], sightings[counts > 1] // len(pixels))
    edges = np.vstack([edges[~is_in_conflict], _without_conflicts(edges[is_in_conflict], photo_of)])
    labels = components(edges, first[-1])

    is_track = np.bincount(labels) > 1
    point_of = np.where(is_track, is_track.cumsum() - 1, -1)[labels]
    tracks = []
    for own in np.split(point_of, first[1:-1]):
        seen = np.argsort(own)[np.count_nonzero(own < 0) :]
        tracks.append(Track(own[seen], seen))
    return tracks


def _first_on_pixel(pixels: Floats) -> Ints:
    """A spot with two orientations is two features, but one observation."""
    _, first, inverse = np.unique(pixels[:, 0] + 1j * pixels[:, 1], return_index=True, return_inverse=True)
    return first[inverse]


def components(edges: Ints, count: int) -> Ints:
    """The number of each node's connected component."""
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _without_conflicts(edges: Ints, photo_of: Ints) -> Ints:
    """Kruskal's forest, without the edges that would join two features of one photo."""
    tracks = {node: {int(photo_of[node]): node} for node in np.unique(edges).tolist()}
    kept = []
    for a, b in edges.tolist():
        larger, smaller = tracks[a], tracks[b]
        if larger is not smaller and larger.keys().isdisjoint(smaller):
            if len(larger) < len(smaller):
                larger, smaller = smaller, larger
            larger |= smaller
            tracks.update(dict.fromkeys(smaller.values(), larger))
            kept.append((a, b))
    return np.array(kept, np.int64).reshape(-1, 2)
