"""The Python call that reconstructs photos."""

import os
from typing import Unpack

from posefit.documented import documented
from posefit.errors import check_keywords
from posefit.geometry.camera import Camera
from posefit.scene import inputs
from posefit.scene.arguments import Free, Freeze, ReconstructionOptions
from posefit.scene.constraints import as_names
from posefit.scene.result import Result
from posefit.scene.survey_options import SurveyOptions
from posefit.solver.options import Options
from posefit.tasks.reconstruction.photos import Images, list_photos, silently
from posefit.tasks.reconstruction.pipeline import Settings, reconstruct_photos


@documented
def reconstruct(
    images: Images,
    camera: Camera | str | os.PathLike[str] | None = None,
    freeze: Freeze = (),
    free: Free = (),
    gps: bool = True,
    **options: Unpack[ReconstructionOptions],
) -> Result:
    """Cameras and points from overlapping photos alone, as a `Result`. `save_bundle` writes it.

    Args:
        images: Paths, a folder, a video, or arrays (grey or BGR).
        camera: A `Camera` or its file, which is held. Without one, the intrinsics are fitted.
        gps: Whether GPS in EXIF places the model, where there is no survey.
    """
    check_keywords(options, ReconstructionOptions)
    solver = dict(options)
    survey = {
        key: value for key in SurveyOptions.__annotations__ if (value := solver.pop(key, None)) is not None
    }
    frozen, freed = tuple(as_names("freeze", freeze)), tuple(as_names("free", free))
    settings = Settings(as_camera(camera), frozen, freed, Options().updated(solver), survey, gps)
    return reconstruct_photos(list_photos(images), settings, silently)


def as_camera(camera: Camera | str | os.PathLike[str] | None) -> Camera | None:
    if isinstance(camera, str | os.PathLike):
        return Camera.load(camera)
    if camera is not None:
        inputs.check_camera(camera)
    return camera
