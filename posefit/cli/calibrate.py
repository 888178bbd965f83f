"""`posefit calibrate`"""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from posefit.cli.flags import AsJson, Free, Freeze, NoReport, Out, names_in, with_flags, with_solver_flags
from posefit.cli.folder import OutputFolder
from posefit.cli.terminal import progress_bar
from posefit.engine.options import Options
from posefit.errors import InputError


@with_solver_flags
def calibrate(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGES...", help="Photos, a folder, a video, or mrcal's corners.vnl."),
    ],
    board: Annotated[str, typer.Option(metavar="BOARD", help="The target, such as chessboard:9x6:25mm.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="The lens model; auto chooses one.")] = "auto",
    to: Annotated[
        str,
        typer.Option(
            metavar="FORMAT", help="Write the camera in this format too, and choose among its lenses."
        ),
    ] = "posefit",
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The images' size, for a file of corners.")
    ] = None,
    freeze: Freeze = None,
    free: Free = None,
    out: Out = None,
    as_json: AsJson = False,
    no_report: NoReport = False,
    **solver: Any,
) -> None:
    """Calibrate a camera from photos of a board, and say how far the result can be trusted.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.outcome import deliver
    from posefit.detection import scenes
    from posefit.detection.batch import detect_all
    from posefit.detection.sources import files_of
    from posefit.fitting.calibration.calls import unknown_camera
    from posefit.fitting.calibration.pipeline import calibrate_scene
    from posefit.fitting.circles import with_true_centres
    from posefit.fitting.solve import check_prefixes
    from posefit.formats.camera_files import models_of
    from posefit.scene.boards import parse_board

    target, options, choices = parse_board(board), with_flags(Options(), solver), models_of(to)
    unknown_camera((2, 2), model)  # a mistyped model is refused before the long search for boards
    files = files_of(images)
    with OutputFolder(out, files) as output, tempfile.TemporaryDirectory() as scratch:
        with progress_bar("Finding the board") as show:
            batch = detect_all(files, target, progress=show)
        scene = scenes.scene_of(batch, target, unknown_camera(batch.size, model, choices=choices))
        if not no_report:
            scene = replace(scene, frames=scenes.with_backdrops(scene.frames, batch.views, Path(scratch)))
        scene = replace(scene, options=options, freeze=tuple(names_in(freeze)), free=tuple(names_in(free)))
        check_prefixes(scene)
        result = with_true_centres(calibrate_scene, scene)
        deliver(result, output, as_json=as_json, no_report=no_report, camera_format=to)


def _read_size(size: str | None) -> tuple[int, int]:
    sides = (size or "").lower().split("x")
    if len(sides) != 2 or not all(side.strip().isdecimal() for side in sides):
        raise InputError(
            "--size", "a file of corners does not say how large the images are. Give --size 1280x720."
        )
    return int(sides[0]), int(sides[1])
