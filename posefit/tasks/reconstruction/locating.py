"""`locate`: the pose of a new photo in a reconstruction.

The model's points share their errors, so those do not average out as independent ones would. The model's own photos
show what they do to a pose: the uncertainty of those that see the same points is added to that of the fit.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from posefit.detection.features import Features, match_features
from posefit.documented import documented
from posefit.errors import InputError, listed
from posefit.formats.bundle_files.reconstruction import load_reconstruction
from posefit.geometry.camera import Camera
from posefit.geometry.pose import POSE_NAMES
from posefit.inference.findings import VERDICTS, Finding, fault, verdict_of
from posefit.inference.thresholds import FEWEST_MATCHES, SHIFT_THAT_MATTERS, SIGNIFICANT_Z
from posefit.pnp.estimate import PoseEstimate
from posefit.pnp.fit import PoseFit
from posefit.pnp.pipeline import fit_frame
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import blas_on_one_thread, parallel_map
from posefit.scene.estimate import CameraEstimate, FrameEstimate
from posefit.scene.names import SceneNames
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene, SceneCamera
from posefit.scene.writer import result_of
from posefit.solver.options import Options, SolverOptions
from posefit.tasks.reconstruction.api import as_camera
from posefit.tasks.reconstruction.photos import (
    Images,
    Photo,
    Stage,
    check_size,
    list_photos,
    silently,
    with_features,
)
from posefit.tasks.reconstruction.unregistered import why_unusable
from posefit.tasks.solve import problem_of

_POINTS_AT_A_TIME, _MOST_PARTS = 8192, 4
_REACH = 10.0  # times the RMS of the model: how near a match must be to agree with a pose
_ELSEWHERE = "It may show another place, or this one from too far aside or in other light"


class _Located(NamedTuple):
    frame: Frame
    fit: PoseFit


@documented
def locate(
    image: Images,
    model: Result | str | os.PathLike[str],
    camera: Camera | str | os.PathLike[str] | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Where a photo was taken, as a `Result`'s `pose`. Several photos each get an entry of `poses`.

    Args:
        image: A path or an array, or several.
        model: What `reconstruct` returned, or the folder that it wrote.
        camera: A `Camera` or its file. By default the model's, if the photo seems to be from that; else it is fitted.
    """
    saved = model if isinstance(model, Result) else load_reconstruction(Path(model))
    return locate_photos(list_photos(image), saved, as_camera(camera), Options().updated(options), silently)


def locate_photos(
    photos: Sequence[Photo], model: Result, camera: Camera | None, options: Options, stage: Stage
) -> Result:
    if model.scene.appearance is None:
        raise InputError(
            "model", "is not a reconstruction. Give what posefit.reconstruct returned, or its folder."
        )
    photos = with_features(photos, stage)
    camera = check_size(camera, photos) if camera else None
    scene = replace(
        model.scene, frames=(), freeze=(), free=(), priors={}, options=options, warnings=(), path=None
    )
    warm_up("pose")
    parts = _in_parts(model.scene.appearance.descriptors, photos[0].features)
    with blas_on_one_thread():
        found = list(parallel_map(lambda photo: _located(photo, scene, parts, model, camera), photos))
    missed = {photo.name: each for photo, each in zip(photos, found, strict=True) if isinstance(each, str)}
    if len(missed) == len(photos):
        raise InputError(photos[0].name, f"cannot be located: {found[0]}.")
    located = [each for each in found if isinstance(each, _Located)]
    scene = _scene_of(scene, located)
    scene = replace(scene, skipped=tuple((f"photo {name}", why) for name, why in missed.items()))
    return result_of(LocationEstimate(scene, located, model))


def _located(
    photo: Photo, scene: Scene, parts: Sequence[Features], model: Result, camera: Camera | None
) -> _Located | str:
    """Or why it has no pose."""
    assert scene.appearance is not None
    if why := why_unusable(photo, camera):
        return why.rstrip(".")
    pixels, point_idx = _matches(photo.features, parts)
    frame = Frame(photo.name, point_idx, pixels, image=photo.shown)

    def fitted(camera: Camera, free: tuple[str, ...] = ()) -> PoseFit:
        own = replace(scene, cameras=(SceneCamera(camera),), frames=(frame,), free=free)
        problem = problem_of(own, frame, SceneNames(own))
        solution = fit_frame(problem)
        return PoseFit(problem, solution.summary, solution)

    if len(pixels) < FEWEST_MATCHES:
        return f"it has {len(pixels)} matches with the model, and a pose needs {FEWEST_MATCHES}. {_ELSEWHERE}"
    if camera:
        return _Located(frame, fitted(camera))
    if photo.camera_key in (keys := scene.appearance.camera_keys):
        same = model.rig.cameras[keys.index(photo.camera_key)]
        zoomed = fitted(same, ("focal",))
        if not abs(zoomed.camera.fx - same.fx) > max(
            SIGNIFICANT_Z * zoomed.std.get("f", zoomed.std.get("fx", 0)), SHIFT_THAT_MATTERS * same.fx
        ):
            return _Located(frame, fitted(same))
    return _Located(frame, fitted(photo.unknown_camera("radial"), ("focal", "k1")))


def _in_parts(descriptors: Any, like: Features) -> list[Features]:
    """The model's points, as features to match with."""
    parts = np.split(descriptors, range(_POINTS_AT_A_TIME, len(descriptors), _POINTS_AT_A_TIME))
    return [replace(like, pixels=np.zeros((len(own), 2)), descriptors=own) for own in parts]


def _matches(features: Features, model_parts: Sequence[Features]) -> tuple[Floats, Ints]:
    """Pixels and their points. Of a large model's parts, all but the best add only outliers."""
    parts = [
        match_features(features, own) + np.array([0, k * _POINTS_AT_A_TIME])
        for k, own in enumerate(model_parts)
    ]
    parts.sort(key=len, reverse=True)
    matches = np.vstack([part for part in parts[:_MOST_PARTS] if 4 * len(part) >= len(parts[0])])
    return features.pixels[matches[:, 0]], matches[:, 1]


def _scene_of(scene: Scene, located: Sequence[_Located]) -> Scene:
    """With only the points that were matched, and a camera for each lens."""
    rows = np.unique(np.concatenate([each.frame.point_idx for each in located]))
    lenses = list(dict.fromkeys(each.fit.camera for each in located))
    frames = tuple(
        replace(frame, point_idx=rows.searchsorted(frame.point_idx), camera_idx=lenses.index(fit.camera))
        for frame, fit in located
    )
    cameras = tuple(
        SceneCamera(lens, str(k)) if lenses[1:] else SceneCamera(lens) for k, lens in enumerate(lenses, 1)
    )
    names = tuple(scene.point_names[row] for row in rows.tolist())
    scene = replace(scene, colours=None, appearance=None)
    return replace(scene, cameras=cameras, point_names=names, points=scene.points[rows], frames=frames)


class LocationEstimate(PoseEstimate):
    def __init__(self, scene: Scene, located: Sequence[_Located], model: Result) -> None:
        super().__init__(scene, [each.fit for each in located])
        self._located, self._model = located, model
        self.verdict = min(
            [verdict_of(self._own_faults()), *(each.verdict for each in self.frames())], key=VERDICTS.index
        )

    def _own_faults(self) -> Iterator[Finding]:
        if names := [frame.name for frame, fit in self._located if _is_chance(fit, self._model)]:
            cause = f"Too few matches agree on a pose for {listed(names)}."
            yield fault("poor_fit", f"{cause} {_ELSEWHERE}.", set(names))
        for what, why in self.given.skipped:
            yield fault("poor_fit", f"There is no pose for {what}: {why}.", {what})
        if self._model.verdict != "good":
            cause = f"The model's own verdict is {self._model.verdict}, so no pose in it is better."
            yield fault(self._model.verdict, f"{cause} See its report, and reconstruct it with more photos.")

    def findings(self) -> list[Finding]:
        """Advice on a pose that chance matches gave would mislead."""
        sound = [each for each in self._located if not _is_chance(each.fit, self._model)]
        scene = replace(self.given, frames=tuple(each.frame for each in sound))
        return [
            *self._own_faults(),
            *(PoseEstimate(scene, [each.fit for each in sound]).findings() if sound else ()),
        ]

    def frames(self) -> Iterator[FrameEstimate]:
        faults = list(self._own_faults())
        for estimate, (frame, fit) in zip(super().frames(), self._located, strict=True):
            own = verdict_of(each for each in faults if not each.frames or frame.name in each.frames)
            verdict = own if _is_chance(fit, self._model) else min(fit.verdict, own, key=VERDICTS.index)
            std = np.hypot(
                list(estimate.std)[: len(POSE_NAMES)], _model_std(self._model, frame.point_idx[fit.inliers])
            )
            yield estimate._replace(verdict=verdict, std=std.tolist())

    def cameras(self) -> list[CameraEstimate]:
        fits = {
            frame.camera_idx: each.fit for frame, each in zip(self.given.frames, self._located, strict=True)
        }
        return [CameraEstimate(fit.camera, fit.std) for fit in fits.values()]

    def exact(self) -> list[str]:
        return []

    def sections(self) -> dict[str, Callable[[], Any]]:
        entries = [
            {"frame": frame.name, "matches": len(frame.pixels), "inliers": fit.inlier_count}
            for frame, fit in self._located
        ]
        section: dict[str, Any] = {"photos": entries}
        if georeference := self.given.georeference:
            system = georeference.system
            section |= {"horizontal_unit": system.horizontal_unit, "vertical_unit": system.vertical_unit}
        return {"location": lambda: section}


def _is_chance(fit: PoseFit, model: Result) -> bool:
    return bool(np.count_nonzero(np.hypot(*fit.residuals.T) < _REACH * model.rms_px) < FEWEST_MATCHES)


def _model_std(model: Result, point_idx: Ints) -> Floats:
    """Of `POSE_NAMES`: the RMS over the model's photos, each by how many of these points it sees."""
    is_seen = np.zeros(len(model.scene.points), bool)
    is_seen[point_idx] = True
    shared = np.array([np.count_nonzero(is_seen[frame.point_idx]) for frame in model.scene.frames])
    stds = np.array([[entry.std[name] for name in POSE_NAMES] for entry in model.poses], float)
    return np.asarray(np.sqrt(np.average(stds[shared > 0] ** 2, axis=0, weights=shared[shared > 0])))
