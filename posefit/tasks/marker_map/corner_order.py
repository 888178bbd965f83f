"""Which way up another program read the AprilTags.

Most builds of OpenCV hold them upside down, and detections are taken so. But "top left first" is also how others list
the corners of a tag as it is published. A layout tells the two apart, and so do most distances.
"""

import math
from dataclasses import replace

import numpy as np

from posefit.adjustment.distances import lengths_in
from posefit.adjustment.fit import Adjustment
from posefit.geometry.transforms import compose
from posefit.inference.thresholds import DECISIVE_ODDS, PRINTED_SIZE
from posefit.runtime.arrays import Floats
from posefit.scene.scene import Scene
from posefit.scene.survey import Distances
from posefit.tasks.marker_map.builder import MapBuilder
from posefit.tasks.marker_map.layout import layout_poses, rough_misses
from posefit.tasks.marker_map.world import corners_of, placed_distances

_HALF_TURN = np.eye(7)[1]  # about a marker's normal
_UPRIGHT = (
    "Each detection's first corner is taken as point 0, the top left of a tag as AprilTag publishes it, since that "
    "suits the {}. If OpenCV found them, its first corner is point 2: then map from the photos."
)
_RENAMED = (
    "The distances count corners as the detections list them, whose first is point 2. They are renamed so."
)


def in_true_order(builder: MapBuilder, fit: Adjustment) -> tuple[MapBuilder, Adjustment]:
    sightings, corners = builder.sightings, corners_of(fit)
    if not sightings.may_be_upright:
        return builder, fit
    readings, scene = (corners, corners[np.arange(len(corners)) ^ 2]), sightings.scene
    if len(sightings.layout.keys() & set(builder.ids.tolist())) > 1:
        square, expected = fit.state.points[:4], layout_poses(builder)
        as_given, rotated = (np.nanmedian(rough_misses(each, square, expected)) for each in readings)
        return _rotated(builder, fit, "layout") if rotated < 0.5 * as_given else (builder, fit)
    if not (scene.distances and (placed := placed_distances(builder)) and placed[1].any()):
        return builder, fit
    distances = Distances._make(part[placed[1]] for part in placed[0])
    log_odds = _disagreement(readings[0], distances) - _disagreement(readings[1], distances)
    pixels = builder.views.pixels.reshape(-1, 4, 2)
    look_upside_down = np.mean(pixels[:, 0, 1] > pixels[:, 3, 1]) > 0.9
    if look_upside_down and log_odds > -math.log(DECISIVE_ODDS):
        return _rotated(builder, fit, "distances and the way that the tags hang")
    if log_odds > math.log(DECISIVE_ODDS):
        renamed = replace(scene, distances=scene.distances._replace(ends=scene.distances.ends ^ 2))
        return _with_scene(builder, renamed, _RENAMED), fit
    return builder, fit


def _disagreement(corners: Floats, distances: Distances) -> float:
    """The −log likelihood under Student's t₄, at the scale that suits both the distances and the stated size."""
    scales = np.append(distances.lengths / lengths_in(corners, distances), 1.0)
    sigmas = np.append(distances.sigma / distances.lengths, PRINTED_SIZE)
    return float(2.5 * np.log1p(((scales[:, None] / scales - 1) / sigmas) ** 2 / 4).sum(axis=1).min())


def _with_scene(builder: MapBuilder, scene: Scene, message: str) -> MapBuilder:
    scene = replace(scene, warnings=(*scene.warnings, ("corner_order", message)))
    return MapBuilder(replace(builder.sightings, scene=scene, may_be_upright=False), builder.dropped)


def _rotated(builder: MapBuilder, fit: Adjustment, evidence: str) -> tuple[MapBuilder, Adjustment]:
    """The same map, with each marker, and so the world, rotated by half a turn."""
    scene = builder.sightings.scene
    frames = (
        replace(frame, pixels=np.roll(frame.pixels.reshape(-1, 4, 2), 2, axis=1).reshape(-1, 2))
        for frame in scene.frames
    )
    upright = _with_scene(builder, replace(scene, frames=tuple(frames)), _UPRIGHT.format(evidence))
    markers = compose(compose(_HALF_TURN, fit.state.targets), _HALF_TURN)
    placed, start = upright.placed(compose(fit.rig_from_world, _HALF_TURN), markers, fit.state.lenses[0])
    views = upright.views.keeping(fit.views.counts.repeat(4) > 0)
    return upright, Adjustment(
        views, replace(fit.problem, frames=placed.frames), start, scene.options
    ).begun().after(fit)
