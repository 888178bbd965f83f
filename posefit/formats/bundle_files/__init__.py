"""BAL files and COLMAP models, and what goes with them. `docs/reference/bundles.md` describes each."""

import os
from pathlib import Path
from typing import Literal

from posefit.documented import documented
from posefit.errors import InputError
from posefit.formats.bundle_files import nerfstudio, reconstruction
from posefit.formats.bundle_files.bal import BalFile, is_bal
from posefit.formats.bundle_files.colmap import FOLDER_NAME, ColmapModel, is_colmap
from posefit.formats.bundle_files.ply import write_ply
from posefit.formats.bundle_files.reconstruction import FEATURES_NAME
from posefit.formats.output import OutputFolder
from posefit.formats.result_file import FILE_NAME, save_result
from posefit.scene.result import Result
from posefit.scene.scene import Scene

BundleFile = BalFile | ColmapModel
SCENE_SUFFIXES = (".yaml", ".yml", ".json")
_CLOUD = "points.ply"


def open_bundle(path: Path) -> BundleFile | None:
    """None where `path` is of neither kind."""
    return ColmapModel(path) if is_colmap(path) else BalFile(path) if is_bal(path) else None


def bundle_names(source: BundleFile | None, to: str | None = None) -> list[str]:
    """The files that `write_bundle` writes, or that would be read in place of those."""
    return [*(source.output_names if source else ()), _CLOUD, *(nerfstudio.FILE_NAMES if to else ())]


def write_bundle(
    result: Result, source: BundleFile | None, output: OutputFolder, to: str | None = None
) -> list[Path]:
    """Draft the adjusted bundle in its source's format, if it has one, and its point cloud."""
    written = []
    if source:
        with output.attempt(Path(source.output_names[0]).parts[0]):
            written.append(source.write(result, output.draft))
    if result.scene.appearance:
        for name, write in (
            (FOLDER_NAME, reconstruction.write_model),
            (FEATURES_NAME, reconstruction.write_features),
        ):
            with output.attempt(name):
                written.append(write(result, output.draft))
    colours = source.colours if isinstance(source, ColmapModel) else result.scene.colours
    with output.attempt(_CLOUD):
        points, georeference = result.scene.points, result.scene.georeference
        if georeference and georeference.is_rigid:
            points = georeference.from_world(points)
        written.append(write_ply(output.draft / _CLOUD, points, colours))
    if to:
        with output.attempt(nerfstudio.FILE_NAMES[0]):
            model = source if isinstance(source, ColmapModel) else None
            written += nerfstudio.write_transforms(result, model, colours, output.draft)
    return written


@documented
def save_bundle(
    result: Result, folder: str | os.PathLike[str], to: Literal["nerfstudio"] | None = None
) -> list[Path]:
    """Write a bundle in its input's format, and points.ply, as `posefit bundle` does. It gives the paths written.

    Args:
        result: What `solve` gave for a bundle, whose input is read again, or what `reconstruct` gave.
        folder: Where to write. Only the files of an earlier call are replaced.
        to: "nerfstudio" writes that tool's transforms.json too.
    """
    if "bundle" not in result.document:
        raise InputError("result", "is not a bundle's. Give what posefit.solve returned for one.")
    if to:
        nerfstudio.check_exportable(result.scene, to)
    source = _source_of(result.scene)
    with OutputFolder(Path(folder), "save_bundle", source.inputs if source else ()) as output:
        output.reserve(bundle_names(source, to))
        output.reserve([FILE_NAME, *reconstruction.FILE_NAMES] if result.scene.appearance else ())
        written = write_bundle(result, source, output, to)
        if result.scene.appearance:  # `locate` reads it
            written.append(save_result(result, output.draft))
        published = output.publish()
    return [published / path.name for path in written]


def _source_of(scene: Scene) -> BundleFile | None:
    if scene.path is None or scene.path.suffix.lower() in SCENE_SUFFIXES or scene.lines:
        return None
    if (source := open_bundle(scene.path)) is None:
        problem = (
            "is needed to write the bundle in its format, and is not there. Put it back, or go to its folder."
        )
        raise InputError(str(scene.path), problem)
    if source.scene.point_names != scene.point_names[: len(source.scene.points)] or (
        [camera.name for camera in source.scene.cameras] != [camera.name for camera in scene.cameras]
    ):
        raise InputError(str(scene.path), "has changed since it was loaded. Load and solve it again.")
    return source
