"""A reconstruction's cameras: their initial guesses, and the intrinsics that the data call for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.score_tests import ScoreTests, Suspect, held_intrinsics
from posefit.errors import InputError
from posefit.geometry.camera import FILM_DIAGONAL_MM, Camera, diagonal_of_image
from posefit.geometry.lenses import models
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.rig import CAMERA_NAME
from posefit.inference.thresholds import ASPECT_SIGMA, FEWEST_FOLDS, INTRINSICS_SIGMAS
from posefit.scene.constraints import NOMINAL_FOCAL_SIGMA
from posefit.scene.names import SceneNames, with_only_lens_names
from posefit.scene.scene import Scene, SceneCamera
from posefit.tasks.reconstruction.mapper import CLOSE, Mapper
from posefit.tasks.reconstruction.photos import Photo
from posefit.tasks.reconstruction.view_graph import ViewGraph

_CHOICES = ("radial", "opencv4", "opencv5")
_STRONG_BARREL = -0.15  # of the radius, in the corners
_GUESSED_FOCAL_SIGMA = 0.3  # of the focal length
_MOST_ROUNDS = 4
_NO_COLUMNS = np.zeros(0, np.int64)


def cameras_of(photos: Sequence[Photo], camera: Camera | None) -> tuple[tuple[SceneCamera, ...], list[int]]:
    """The cameras, and each photo's. One that is given without a focal length states only its model."""
    if camera:
        entry = SceneCamera(camera, lens_choices=(camera.model,) * (camera.focal == "unknown"))
        return (entry,), [0] * len(photos)
    by_key = {photo.camera_key: photo for photo in photos}
    names = [str(number) for number in range(1, len(by_key) + 1)] if len(by_key) > 1 else [CAMERA_NAME]
    cameras = tuple(
        SceneCamera(photo.unknown_camera(_CHOICES[-1]), name, lens_choices=_CHOICES)
        for photo, name in zip(by_key.values(), names, strict=True)
    )
    return cameras, [list(by_key).index(photo.camera_key) for photo in photos]


def check_names(scene: Scene) -> None:
    """Only intrinsics can be frozen or freed, since no pose or point has a value beforehand."""
    of_lenses = with_only_lens_names(scene)
    for key, names, sound in (
        ("freeze", scene.freeze, of_lenses.freeze),
        ("free", scene.free[1:], of_lenses.free),
    ):
        if others := [name for name in names if name not in sound]:
            raise InputError(
                key, f"'{others[0]}' is not an intrinsic. Use one such as focal, principal_point or k1."
            )
    for index in range(len(scene.cameras)):
        SceneNames(scene).of_lens(index)


def with_initial_lenses(scene: Scene, graph: ViewGraph) -> Scene:
    """Each camera that is not known gets a focal length, and weak priors that hold it while photos are few."""
    cameras, priors = list(scene.cameras), {}
    camera_idx = np.array([frame.camera_idx for frame in scene.frames])
    for index, entry in enumerate(scene.cameras):
        if (camera := entry.camera).focal != "known":
            focal, sigma = camera.fx, NOMINAL_FOCAL_SIGMA
            if camera.focal == "unknown":
                focal = diagonal_of_image(camera) * graph.focal_scale(camera_idx == index)
                sigma = _GUESSED_FOCAL_SIGMA
            cameras[index] = replace(entry, camera=camera.replace(f=focal))
            priors[f"{entry.name}.f"] = {"value": focal, "sigma": sigma * focal}
            if entry.lens_choices and "k1" in camera.names:
                priors[f"{entry.name}.k1"] = {"value": camera.k1, "sigma": INTRINSICS_SIGMAS["k1"]}
    return replace(scene, cameras=tuple(cameras), priors=priors)


def suspects_of(fit: Adjustment, scene: Scene, camera: int) -> Iterator[Suspect]:
    """The intrinsics that the fit holds. Those of a given camera, and those that are frozen, are the user's."""
    entry, names = scene.cameras[camera], SceneNames(scene)
    may_fit = {*models.MODELS[entry.lens_choices[-1]].slots} if entry.lens_choices else set()
    may_fit -= {*names.frozen_terms(camera, entry.camera)}
    for suspect in held_intrinsics(fit, camera):
        is_ours = {*suspect.terms} <= may_fit
        if not (is_ours and suspect.name == "k3" and "k2" not in fit.problem.terms[camera]):
            yield replace(
                suspect, is_stated=not is_ours, is_ever_exact=not (is_ours and "cx" in suspect.terms)
            )


def choose_intrinsics(mapper: Mapper, scene: Scene) -> None:
    """Free, in the mapper, whatever a score test finds significant. `scene` has the cameras as given."""
    tested = [
        k
        for k, entry in enumerate(scene.cameras)
        if entry.lens_choices and mapper.photo_counts[k] >= FEWEST_FOLDS
    ]
    for _ in range(_MOST_ROUNDS):
        fit = mapper.adjust(CLOSE)
        mapper.triangulate()
        if not (significant := _significant(fit, scene, tested)):
            return
        for suspect in significant:
            terms = (*mapper.terms[suspect.camera], *suspect.terms)
            mapper.terms[suspect.camera] = tuple("fx" if "fy" in terms and t == "f" else t for t in terms)
    mapper.adjust(CLOSE)
    mapper.triangulate()


def _significant(fit: Adjustment, scene: Scene, cameras: Sequence[int]) -> list[Suspect]:
    """A principal point is never quite central, so it goes first. The rest may truly be 0, and a needless one
    bends the model: like what a user holds, they must stand out from the errors that photos share.
    """
    suspects = [each for camera in cameras for each in suspects_of(fit, scene, camera) if not each.is_stated]
    suspects += [
        Suspect("aspect", [ASPECT_SIGMA * fit.state.lenses[camera, models.FX]], False, camera, ("fy",))
        for camera in cameras
        if "f" in fit.problem.terms[camera]
    ]
    if any("cx" in each.terms for each in suspects) and (
        first := [each for each in ScoreTests(fit, suspects, _NO_COLUMNS).significant if "cx" in each.terms]
    ):
        return first
    return ScoreTests(fit, [replace(each, is_stated=True) for each in suspects], _NO_COLUMNS).significant


def with_fisheyes(scene: Scene, mapper: Mapper) -> Scene | None:
    """The scene with a fisheye for each lens that we choose and that has strong barrel distortion; None if none has."""
    cameras = list(scene.cameras)
    for index, (entry, fitted) in enumerate(zip(scene.cameras, mapper.cameras, strict=True)):
        at_corner = fitted.k1 * (diagonal_of_image(fitted) / 2 / fitted.fx) ** 2
        if entry.lens_choices == _CHOICES and at_corner < _STRONG_BARREL:
            fisheye = Camera("fisheye", fitted.size, **_nominal_focal(entry.camera))
            cameras[index] = replace(entry, camera=fisheye, lens_choices=("fisheye",))
    return replace(scene, cameras=tuple(cameras)) if tuple(cameras) != scene.cameras else None


def _nominal_focal(camera: Camera) -> dict[str, float]:
    is_nominal = camera.focal == "nominal"
    return {"focal_35mm": camera.fx * FILM_DIAGONAL_MM / diagonal_of_image(camera)} if is_nominal else {}


def with_fitted_lenses(scene: Scene, mapper: Mapper) -> Scene:
    """Each in the smallest model that has its terms. EXIF's focal length stays as a prior.

    Where photos are too few to test the principal point, it is fitted under a prior, so that its doubt counts.
    """
    cameras, counts = [], mapper.photo_counts
    priors: dict[str, dict[str, float]] = {}
    for entry, camera, free, count in zip(scene.cameras, mapper.cameras, mapper.terms, counts, strict=True):
        if entry.lens_choices and count < FEWEST_FOLDS:
            sigma = INTRINSICS_SIGMAS["principal_point"] * camera.fx
            priors |= {
                f"{entry.name}.{name}": {"value": getattr(camera, name), "sigma": sigma}
                for name in ("cx", "cy")
            }
        if entry.camera.focal == "nominal":
            prior = {"value": entry.camera.fx, "sigma": NOMINAL_FOCAL_SIGMA * entry.camera.fx}
            priors[f"{entry.name}.{'f' if 'f' in free else 'fx'}"] = prior
        cameras.append(replace(entry, camera=_smallest(entry, camera, [*free, *scene.freeze]), free=free))
    return replace(scene, cameras=tuple(cameras), priors=priors)


def _smallest(entry: SceneCamera, camera: Camera, named: Sequence[str]) -> Camera:
    needed = {name.rpartition(".")[2] for name in named} & {*camera.names}
    choices = (model for model in entry.lens_choices if needed <= models.MODELS[model].slots.keys())
    if (model := next(choices, camera.model)) == camera.model:
        return camera
    terms = {name: value for name, value in camera.terms.items() if name in models.MODELS[model].slots}
    smallest = Camera(lens_model(model), camera.size, **terms)
    return smallest.replace(f=camera.fx) if camera.square else smallest
