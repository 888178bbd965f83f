"""`Matched`: photos with their tracks, as a `Scene` before mapping and after."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from posefit.geometry.pose import SEVEN
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.names import subset
from posefit.scene.scene import Appearance, Scene
from posefit.tasks.bundle.builder import BundleBuilder, transformed
from posefit.tasks.reconstruction import lenses, world
from posefit.tasks.reconstruction.mapper import Mapper
from posefit.tasks.reconstruction.photos import Photo
from posefit.tasks.reconstruction.tracks import build_tracks
from posefit.tasks.reconstruction.view_graph import ViewGraph

_DESCRIPTOR_LENGTH = 512


class Matched(NamedTuple):
    photos: Sequence[Photo]
    graph: ViewGraph
    scene: Scene  # a frame for each photo, a point for each track, and the cameras as given
    feature_idx: list[Ints]  # of each frame's observations

    @classmethod
    def of(cls, photos: Sequence[Photo], graph: ViewGraph, scene: Scene) -> Self:
        """The scene's observations are replaced by the graph's tracks."""
        pixels = [photo.features.pixels for photo in photos]
        tracks = build_tracks(pixels, graph.pairs, [each.matches for each in graph.two_views])
        frames = tuple(
            replace(frame, point_idx=track.point_idx, pixels=own[track.feature_idx])
            for frame, track, own in zip(scene.frames, tracks, pixels, strict=True)
        )
        count = 1 + max(track.point_idx.max(initial=0) for track in tracks)
        scene = replace(scene, frames=frames, point_names=("",) * count, points=np.full((count, 3), math.nan))
        return cls(photos, graph, scene, [track.feature_idx for track in tracks])

    def builder(self) -> BundleBuilder:
        return BundleBuilder(lenses.with_initial_lenses(self.scene, self.graph))

    def observed(self, name: str) -> Any:
        """This field of `Features`, for each observation."""
        own = zip(self.photos, self.feature_idx, strict=True)
        return np.concatenate([getattr(photo.features, name)[rows] for photo, rows in own])

    def mapped_scene(self, mapper: Mapper) -> Scene:
        """The registered photos and their points, numbered from 1, in an upright world."""
        registered = np.flatnonzero(mapper.is_registered).tolist()
        views = mapper.views.keeping(mapper.is_used)
        photos = [self.photos[index] for index in registered]
        state = transformed(mapper.state, world.upright(photos, mapper.state.frames[registered]))
        is_placed = ~np.isnan(state.points[:, 0])
        point_idx = (is_placed.cumsum() - 1)[views.point_idx]
        used_cameras = np.unique(views.camera[registered])
        frames = []
        for index in registered:
            rows = slice(*views.first[index : index + 2])
            start = zip(SEVEN, state.frames[index].tolist(), strict=True)
            frame = replace(self.scene.frames[index], point_idx=point_idx[rows], pixels=views.pixels[rows])
            camera_idx = int(used_cameras.searchsorted(frame.camera_idx))
            frames.append(
                replace(frame, sigma=1 / views.weights[rows], start=dict(start), camera_idx=camera_idx)
            )
        scene = lenses.with_fitted_lenses(self.scene, mapper)
        keys = {frame.camera_idx: photo.camera_key for frame, photo in zip(frames, photos, strict=True)}
        colours, descriptors = (
            _means(point_idx, self.observed(name)[mapper.is_used]) for name in ("colours", "descriptors")
        )
        descriptors *= _DESCRIPTOR_LENGTH / np.linalg.norm(descriptors, axis=1, keepdims=True)
        return replace(
            subset(scene, frames, [scene.cameras[index] for index in used_cameras]),
            point_names=tuple(map(str, range(1, len(colours) + 1))),
            points=state.points[is_placed],
            sigmas_are_relative=True,
            colours=_bytes(colours),
            appearance=Appearance(_bytes(descriptors), tuple(keys[k] for k in sorted(keys))),
        )


def _means(point_idx: Ints, values: Any) -> Floats:
    shares = (1 / np.bincount(point_idx)[point_idx]).astype(np.float32)
    return np.asarray(csr_array((shares, (point_idx, np.arange(len(point_idx))))) @ values)


def _bytes(levels: Floats) -> Any:
    return levels.round().clip(0, 255).astype(np.uint8)
