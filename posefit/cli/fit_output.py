"""How every fitting command ends: with its files, its summary and its exit status."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from posefit.cli.flags import PICTURES, FitFlags
from posefit.cli.summary import summary
from posefit.cli.terminal import printable
from posefit.formats.output import OutputFolder
from posefit.formats.result_file import FILE_NAME, backdrop_names, save_backdrops, save_map, save_result
from posefit.geometry.pose import Pose
from posefit.scene.names import SceneNames
from posefit.scene.result import Result
from posefit.scene.scene import Scene
from posefit.scene.tag_map import MAP_FILE

if TYPE_CHECKING:
    from posefit.formats.bundle_files import BundleFile

NOT_GOOD = 3
CAMERA_FILE = "camera.yaml"


def expected_files(scene: Scene, flags: FitFlags, source: "BundleFile | None" = None) -> list[str]:
    """What `write_and_exit` will write for the scene, to be reserved before the fit."""
    from posefit.tasks.solve import is_bundle

    names = [FILE_NAME, *backdrop_names(scene).values(), *flags.pictures]
    if is_bundle(scene):
        from posefit.formats.bundle_files import bundle_names

        names += bundle_names(source)
    if _fits_cameras(scene) or (not is_bundle(scene) and any(not each.pose for each in scene.cameras[1:])):
        names.append(CAMERA_FILE)
    return names


def write_and_exit(
    result: Result,
    output: OutputFolder,
    flags: FitFlags,
    *,
    camera_format: str = "posefit",
    source: "BundleFile | None" = None,
    bundle_format: str | None = None,
) -> NoReturn:
    """Write each of a result's files that can be written, print its summary, and exit."""
    written = []
    with output.attempt(FILE_NAME):
        written.append(save_result(result, output.draft))
    if "bundle" in result.document:
        from posefit.formats.bundle_files import write_bundle

        written += write_bundle(result, source, output, bundle_format)
    if "map" in result.document:
        with output.attempt(MAP_FILE):
            written.append(save_map(result, output.draft / MAP_FILE))
    if _has_fitted_cameras(result):
        from posefit.formats.camera_files import file_name_of

        for name in dict.fromkeys(["posefit", camera_format.lower()]):
            path = output.draft / file_name_of(name, len(result.cameras))
            with output.attempt(path.name):
                written.append(_write_cameras(result, path, name))
    with output.attempt("The copies of the photos"):
        save_backdrops(result.scene, output.draft)
    if not flags.no_report:
        written += write_pictures(result, output)
    text = None if flags.as_json else ""
    if not flags.as_json:
        with output.attempt("The summary"):
            text = summary(result, flags.verbose)
    publish_and_exit(output, written, result.verdict, text)


def write_pictures(result: Result, output: OutputFolder) -> list[Path]:
    """overlay.png and report.html, as far as each can be written."""
    written = []
    with output.attempt(" and ".join(PICTURES)):
        from posefit.viewer.outputs import write_overlay, write_report
        from posefit.viewer.result_view import ResultView

        result_view = ResultView(result)
        for name, write in zip(PICTURES, (write_overlay, write_report), strict=True):
            with output.attempt(name):
                write(result_view, output.draft / name)
                written.append(output.draft / name)
    return written


def publish_and_exit(output: OutputFolder, written: list[Path], verdict: str, text: str | None) -> NoReturn:
    """Publish the files, print `text` or else result.json, and exit."""
    try:
        folder = output.publish()  # first, since printing to a closed pipe ends the process
    finally:
        if text is not None:
            typer.echo(f"{text}\n")
    if text is None and any(path.name == FILE_NAME for path in written):
        with (folder / FILE_NAME).open(encoding="utf-8") as document:
            shutil.copyfileobj(document, sys.stdout)
    typer.echo(printable(f"Wrote {', '.join(path.name for path in written)} to {folder}"), err=text is None)
    output.raise_failures()
    raise typer.Exit(0 if verdict == "good" else NOT_GOOD)


def _fits_cameras(scene: Scene) -> bool:
    """As far as can be told without solving. `OutputFolder.publish` loses nothing where this is wrong."""
    names = SceneNames(scene)
    return any(names.frees_extrinsics(k) or names.of_lens(k).fitted_terms for k in range(len(scene.cameras)))


def _has_fitted_cameras(result: Result) -> bool:
    if "check" in result.document:  # its few photos make no calibration
        return False
    if "bundle" in result.document:  # a camera file holds no more than one rig
        references = [index for index, entry in enumerate(result.scene.cameras) if entry.pose == Pose()]
        return bool(result.bundle.fits_cameras) and references in ([], [0])
    is_lens_fitted = bool(result.iterations and result.iterations[-1].get("lens"))
    return result.rms_px is not None and (is_lens_fitted or "calibration" in result.document)


def _write_cameras(result: Result, path: Path, camera_format: str) -> Path:
    from posefit.formats.camera_files.writing import formatted, write_formatted

    files = formatted(result.rig, path, camera_format)
    write_formatted(files)
    for note in files.notes:
        typer.echo(printable(note), err=True)
    return path
