"""Photos that seem to share a camera, but not its focal length: they were zoomed, or cropped and resized."""

from dataclasses import replace

import numpy as np

from posefit.adjustment.covariance import covariance_of
from posefit.adjustment.gauge import Gauge
from posefit.geometry.camera import FILM_DIAGONAL_MM, Camera, diagonal_of_image
from posefit.inference.noise import median
from posefit.inference.thresholds import CERTAIN_Z, SHIFT_THAT_MATTERS
from posefit.runtime.arrays import Floats, Mask
from posefit.scene.scene import Scene, SceneCamera
from posefit.tasks.bundle.builder import BundleBuilder
from posefit.tasks.reconstruction.mapper import CLOSE, Mapper

_FEWEST_PHOTOS = 3
_EXPLAINED = 0.25
"""Of some photo's cost. Over flat ground, focal lengths drift far apart for a gain of half as much."""


def with_zooms_apart(scene: Scene, mapper: Mapper, is_guessed: Mask) -> Scene | None:
    """The scene with a camera for each focal length that the photos show; None if that changes nothing.

    Only those photos are tested whose focal length `is_guessed`, since nothing states it.
    """
    tested = np.flatnonzero(mapper.is_registered & is_guessed)
    if len(tested) < _FEWEST_PHOTOS or scene.freeze:
        return None
    if not (own_focals := _own_focals(scene, mapper)):
        return None
    focals, std = own_focals
    cameras, frames = list(scene.cameras), list(scene.frames)
    for index, entry in enumerate(scene.cameras):
        if not len(own := tested[mapper.views.camera[tested] == index]):
            continue
        usual, least_of_zoom = median(focals[own]), 0.0
        for photo in own[np.argsort(focals[own])].tolist():
            if abs(focals[photo] - usual) > max(CERTAIN_Z * std[photo], SHIFT_THAT_MATTERS * usual):
                if focals[photo] > (1 + SHIFT_THAT_MATTERS / 2) * least_of_zoom:
                    least_of_zoom = focals[photo]
                    cameras.append(_with_nominal_focal(entry, focals[photo]))
                frames[photo] = replace(frames[photo], camera_idx=len(cameras) - 1)
    if len(cameras) == len(scene.cameras):
        return None
    numbered = tuple(replace(entry, name=str(number)) for number, entry in enumerate(cameras, 1))
    return replace(scene, cameras=numbered, frames=tuple(frames))


def _own_focals(scene: Scene, mapper: Mapper) -> tuple[Floats, Floats] | None:
    """Each photo's, and its standard deviation, with the other intrinsics held. None if they explain little."""
    fitted = mapper.cameras
    cameras = tuple(
        SceneCamera(fitted[frame.camera_idx], str(k), free=("f",)) for k, frame in enumerate(scene.frames)
    )
    frames = tuple(replace(frame, camera_idx=k) for k, frame in enumerate(scene.frames))
    apart = Mapper(
        BundleBuilder(replace(scene, cameras=cameras, frames=frames, free=("points",))), mapper.max_error
    )
    apart.views, apart.is_used = replace(apart.views, weights=mapper.views.weights), mapper.is_used
    apart.state = apart.state._replace(frames=mapper.state.frames, points=mapper.state.points)
    history = apart.adjust().history
    if not (history and (history[-1].losses < (1 - _EXPLAINED) * history[0].losses).any()):
        return None
    fit = apart.adjust(CLOSE)
    return fit.state.lenses[:, 0], covariance_of(fit, Gauge(fit), apart.noise).column_std()


def _with_nominal_focal(entry: SceneCamera, focal: float) -> SceneCamera:
    camera = entry.camera
    focal_35mm = focal * FILM_DIAGONAL_MM / diagonal_of_image(camera)
    return replace(entry, camera=Camera(camera.model, camera.size, focal_35mm=focal_35mm))
