"""`posefit calibrate`"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posefit.cli.flags import FitFlags, Free, Freeze, Topic, names_in, with_fit_flags
from posefit.cli.rig_flags import Cameras, Lenses, Offsets, Origin, read_rig_flags
from posefit.cli.terminal import progress_bar
from posefit.errors import InputError, positive_number

if TYPE_CHECKING:
    from posefit.scene.result import Result
    from posefit.scene.scene import Scene


@with_fit_flags
def calibrate(
    images: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="IMAGES...", help="Photos, a folder, a video, a ROS bag, or mrcal's corners.vnl."
        ),
    ] = None,
    board: Annotated[
        str | None,
        typer.Option(
            "--board",
            metavar="BOARD",
            help="The target, such as chessboard:9x6:25mm.",
            show_default="recognised, with no size",
        ),
    ] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="The lens model; auto chooses one.")] = "auto",
    to: Annotated[
        str,
        typer.Option(
            metavar="FORMAT", help="Write the camera in this format too, and choose among its lenses."
        ),
    ] = "posefit",
    knots: Annotated[
        str | None,
        typer.Option(
            metavar="WxH", help="A spline's knots, across and down.", show_default="16 along the longer side"
        ),
    ] = None,
    working_distance: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH",
            help="Where the lens is to be exact, if its entrance pupil moves: such as 2m, or inf.",
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The images' size, for a file of corners.")
    ] = None,
    topic: Topic = None,
    live: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="A camera's number, a stream or a video.", rich_help_panel="Live"
        ),
    ] = None,
    goal: Annotated[
        float | None,
        typer.Option(
            metavar="PX",
            help="The uncertainty at which to end.",
            show_default="0.1% of the diagonal",
            rich_help_panel="Live",
        ),
    ] = None,
    no_window: Annotated[
        bool, typer.Option("--no-window", help="Guide in the terminal alone.", rich_help_panel="Live")
    ] = False,
    camera: Cameras = None,
    lens: Lenses = None,
    offset: Offsets = None,
    origin: Origin = None,
    freeze: Freeze = None,
    free: Free = None,
    *,
    flags: FitFlags,
) -> None:
    """Calibrate a camera or a rig from photos of a board, and say how far the result can be trusted.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.camera_flags import read_size
    from posefit.cli.corners import detections_in_file
    from posefit.cli.fit_output import CAMERA_FILE, expected_files, write_and_exit
    from posefit.detection import scenes
    from posefit.detection.sources import with_topic
    from posefit.formats.camera_files import file_name_of, files_behind, models_of
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.result_file import FILE_NAME
    from posefit.geometry.rig import CAMERA_NAME
    from posefit.scene.boards import parse_board
    from posefit.scene.scene import SceneCamera
    from posefit.tasks.board_search import find_board
    from posefit.tasks.calibration.api import unknown_camera

    stated = None if board is None else parse_board(board)
    options, choices = flags.options(), models_of(to)
    distance = (
        None if working_distance is None else _distance(working_distance, bool(stated and stated.has_unit))
    )
    counts = None if knots is None else read_size(knots, "--knots", "16x11")
    unknown = partial(unknown_camera, model=model, choices=choices, knots=counts, working_distance=distance)
    unknown((2, 2))  # a mistake in these is refused before the long search for boards
    rig = read_rig_flags(camera, lens, offset, origin)
    if live is not None:
        from posefit.cli.live import gather_frames

        if images or rig.patterns or topic:
            raise InputError(
                "--live", "takes one camera's frames. Leave out the images, --camera and --topic."
            )
        goal = None if goal is None else positive_number("--goal", goal)
        images = gather_frames(live, stated, model, goal, flags.out, no_window)
    elif goal is not None or no_window:
        raise InputError(
            "--no-window" if no_window else "--goal", "needs --live. Add that, or leave this out."
        )
    corners = images[0] if images and len(images) == 1 and images[0].suffix.lower() == ".vnl" else None
    files = {} if corners else _files_by_camera(with_topic(images or [], topic), rig.patterns)
    inputs = chain([corners] if corners else [], *files.values(), *map(files_behind, rig.lens_files.values()))
    with OutputFolder(flags.out, FIT, chain(inputs, stated.files if stated else ())) as output:
        export = file_name_of(to, len(rig.patterns))
        # Of a subfolder, any one name will do until the others are known.
        output.reserve([FILE_NAME, CAMERA_FILE, export if "." in export else f"{export}/0"])
        output.reserve([] if flags.no_report else [*flags.pictures, "backdrops/0.jpg"])
        if not corners:
            with progress_bar("Finding the board") as show:
                target, found, remarks = find_board(
                    files, stated, rig.offsets, rig.finds_offsets, show, origin
                )
        elif rig.finds_offsets:
            raise InputError("--offset auto", "needs videos. For a file of corners, give --offset NAME=N.")
        elif stated:
            target, remarks = stated, []
            found = detections_in_file(corners, target, size, rig.patterns, rig.offsets)
        else:
            problem = "a file of corners does not say which board they are on. Give one such as chessboard:9x6:25mm."
            raise InputError("--board", problem)
        cameras = [
            SceneCamera(known, name) if (known := rig.lens_for(name, own)) else unknown(own, name=name)
            for name, own in zip(rig.patterns or [CAMERA_NAME], found.sizes, strict=True)
        ]
        scene = scenes.scene_of(found, target, cameras)
        scene = replace(scene, warnings=(*remarks, *scene.warnings, *rig.warnings))
        if corners:
            scene = replace(scene, ends_are_known=False)  # another program read them
        if not flags.no_report:
            scene = replace(scene, frames=scenes.with_backdrops(scene.frames, found.views, output.scratch))
        scene = replace(scene, options=options, freeze=tuple(names_in(freeze)), free=tuple(names_in(free)))
        output.reserve(expected_files(scene, flags))
        write_and_exit(_fit(scene, origin), output, flags, camera_format=to)


def _distance(text: str, in_metres: bool) -> float:
    """A bare number is in the board's unit."""
    from posefit.scene.boards import length_in_metres

    with suppress(ValueError):
        return float(text)
    if not in_metres:
        fix = "Give a number of the board's squares, or the board with its size."
        raise InputError("--working-distance", f"{text!r} is not a number. {fix}")
    return length_in_metres(text, "--working-distance")


def _files_by_camera(images: list[Path], patterns: dict[str, str]) -> dict[str, list[Path]]:
    from posefit.detection.sources import files_of
    from posefit.geometry.rig import CAMERA_NAME

    if patterns and images:
        problem = "is given beside --camera. Put each pattern in quotes, so that the shell leaves it whole."
        raise InputError(str(images[0]), problem)
    return {name: files_of(each) for name, each in patterns.items()} or {CAMERA_NAME: files_of(images)}


def _fit(scene: "Scene", origin: str | None) -> "Result":
    from posefit.tasks.calibration.pipeline import calibrate_scene
    from posefit.tasks.circles import with_true_centres
    from posefit.tasks.rig.pipeline import fit_rig
    from posefit.tasks.rig.world import with_world

    result = with_true_centres(fit_rig if len(scene.cameras) > 1 else calibrate_scene, scene)
    return result if origin is None else with_world(result, origin)
