"""`load`: any input that can be fitted, told apart by its content."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from posefit.documented import documented
from posefit.errors import check_keywords
from posefit.formats.bundle_files import BundleFile, open_bundle
from posefit.formats.bundle_files.colmap import ColmapModel
from posefit.formats.bundle_files.survey_files import with_survey
from posefit.formats.distances import read_distances
from posefit.formats.scene_file import SceneFile, read_scene
from posefit.scene.scene import Scene
from posefit.scene.survey_options import SurveyOptions


@documented
def load(
    path: str | os.PathLike[str], need_observations: bool = True, **survey: Unpack[SurveyOptions]
) -> Scene:
    """Read a `Scene`, for `solve`. The keywords from `control` on tie a bundle to the world.

    Args:
        path: A scene file, a BAL file or a COLMAP model's folder.
        need_observations: If false, a scene that has none yet comes with one empty frame.
    """
    check_keywords(survey, SurveyOptions)
    return read_input(Path(path), need_observations, **survey)[0]


def read_input(
    path: Path, need_observations: bool = True, **survey: Any
) -> tuple[Scene, BundleFile | None, list[Path]]:
    """The scene; the BAL file or COLMAP model, if it is one; and the files that were read."""
    if source := open_bundle(path):
        scene, inputs = source.scene, source.inputs
    else:
        file = SceneFile(path)
        scene, inputs = read_scene(file, need_observations), list(file.inputs)
    files = [Path(survey[key]) for key in ("control", "positions", "distances") if survey.get(key)]
    distances = survey.pop("distances", None)
    if survey:
        scene = with_survey(scene, source.image_names if isinstance(source, ColmapModel) else None, **survey)
    if distances:
        scene = replace(scene, distances=read_distances(Path(distances), scene.point_names))
    return scene, source, [*inputs, *files]
