"""Pairs of photos whose matches the model denies.

Things that look alike, such as a building's windows, give false pairs that pass any test of two views. A sound model
denies those, and they are weak. One that has folded on itself, or left a loop open, must deny a strong pair too:
strong beside those of its own photos, or beside the links that join the two parts.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from posefit.errors import listed
from posefit.geometry.transforms import rotation_matrices
from posefit.inference.findings import Finding, fault
from posefit.inference.thresholds import LEAST_PARALLAX, STRONG_PAIR
from posefit.runtime.arrays import Mask
from posefit.tasks.bundle.builder import positions_of
from posefit.tasks.reconstruction.mapper import Mapper
from posefit.tasks.reconstruction.photos import Photo
from posefit.tasks.reconstruction.view_graph import ViewGraph

_LEAST_AGREEMENT = 0.5  # of a pair's matches
_BEYOND_DRIFT = 10.0  # times the inlier threshold


def without_false_matches(photos: Sequence[Photo], graph: ViewGraph, mapper: Mapper) -> ViewGraph:
    """Without the matches that are off the model's epipolar lines, and the pairs in which most are."""
    agreeing = _on_epipolar_lines(photos, graph, mapper, mapper.max_error)
    return graph.keeping(
        [
            pair._replace(matches=pair.matches[is_sound]) if is_sound.mean() > _LEAST_AGREEMENT else None
            for pair, is_sound in zip(graph.two_views, agreeing, strict=True)
        ]
    )


def _on_epipolar_lines(
    photos: Sequence[Photo], graph: ViewGraph, mapper: Mapper, max_error: float
) -> Iterator[Mask]:
    """For each pair's matches. All are, unless both photos are registered."""
    cameras, rotations = mapper.cameras, rotation_matrices(mapper.state.frames)
    positions, camera_idx = positions_of(mapper.state, mapper.views.frame), mapper.views.camera
    rays = [
        cameras[index].unproject(photo.features.pixels) @ rotation
        for photo, index, rotation in zip(photos, camera_idx, rotations, strict=True)
    ]
    for (a, b), two_view in zip(graph.pairs.tolist(), graph.two_views, strict=True):
        if mapper.is_registered[a] and mapper.is_registered[b]:
            normals = np.cross(positions[b] - positions[a], rays[a][two_view.matches[:, 0]])
            misses = np.vecdot(normals, rays[b][two_view.matches[:, 1]]) * cameras[camera_idx[b]].fx
            yield misses**2 <= max_error**2 * np.vecdot(normals, normals)
        else:
            yield np.ones(len(two_view.matches), bool)


def contradicted_pairs(photos: Sequence[Photo], graph: ViewGraph, mapper: Mapper) -> Iterator[Finding]:
    denied = {
        *_strong_for_their_photos(photos, graph, mapper),
        *_strong_for_their_chains(photos, graph, mapper),
    }
    if names := [f"{photos[a].name} with {photos[b].name}" for a, b in graph.pairs[sorted(denied)]]:
        cause = f"The model contradicts photos that match strongly: {listed(names, 3)}."
        why = "Parts of the scene look alike or have moved, or a loop is not closed."
        yield fault(
            "ambiguous", f"{cause} {why} Look at the model, and add photos that show more around them."
        )


def _strong_for_their_photos(photos: Sequence[Photo], graph: ViewGraph, mapper: Mapper) -> Iterator[int]:
    """The pairs that are about as strong as their photos' best, and most of whose matches are not points."""
    counts, strongest = graph.match_counts, np.zeros(len(photos))
    np.maximum.at(strongest, graph.pairs, counts[:, None])
    is_strong = counts >= STRONG_PAIR * strongest[graph.pairs].max(axis=1)
    used, cameras = mapper.views.keeping(mapper.is_used), mapper.cameras
    points_of, rotations = np.split(used.point_idx, used.first[1:-1]), rotation_matrices(mapper.state.frames)
    for index in np.flatnonzero(is_strong & mapper.is_registered[graph.pairs].all(axis=1)):
        (a, b), needed = graph.pairs[index], _LEAST_AGREEMENT * counts[index]
        if (shared := len(np.intersect1d(points_of[a], points_of[b], assume_unique=True))) >= needed:
            continue
        rays = (
            cameras[used.camera[photo]].unproject(photos[photo].features.pixels[matched]) @ rotations[photo]
            for photo, matched in zip((a, b), graph.two_views[index].matches.T, strict=True)
        )
        too_far_for_points = np.count_nonzero(np.vecdot(*rays) > math.cos(2 * LEAST_PARALLAX))
        if shared + too_far_for_points < needed:
            yield int(index)


def _strong_for_their_chains(photos: Sequence[Photo], graph: ViewGraph, mapper: Mapper) -> Iterator[int]:
    """The pairs far off their epipolar lines that are about as strong as the weakest link of the best chain of other
    pairs between their photos. That link is all that speaks for the model. Chains are joined as by Kruskal.
    """
    agreeing = _on_epipolar_lines(photos, graph, mapper, _BEYOND_DRIFT * mapper.max_error)
    is_denied = np.array([each.mean() < _LEAST_AGREEMENT for each in agreeing])
    chains = DisjointSet(range(len(photos)))
    for index in np.argsort(-graph.match_counts * np.where(is_denied, 1, STRONG_PAIR)).tolist():
        a, b = graph.pairs[index].tolist()
        if is_denied[index]:
            if not chains.connected(a, b):
                yield index
        elif mapper.is_registered[a] and mapper.is_registered[b]:
            chains.merge(a, b)
