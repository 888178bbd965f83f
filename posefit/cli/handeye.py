"""`posefit handeye`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posefit.cli.flags import FitFlags, Free, Freeze, names_in, with_fit_flags
from posefit.cli.rig_flags import lens_of_size
from posefit.cli.terminal import progress_bar
from posefit.errors import InputError

if TYPE_CHECKING:
    from posefit.formats.robot_poses import PoseTable
    from posefit.scene.robot import RobotReading
    from posefit.scene.scene import Scene

_FORMAT_HELP = "What is known of the poses, such as kuka, or mm,intrinsic-zyx,deg. The data decide the rest."


@with_fit_flags
def handeye(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGES...", help="A photo for each station, or their folder.")
    ],
    board: Annotated[
        str, typer.Option("--board", metavar="BOARD", help="The target, such as chessboard:9x6:25mm.")
    ],
    robot: Annotated[
        Path,
        typer.Option(metavar="POSES", help="The flange's poses: a table, or a folder with a file for each."),
    ],
    camera: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The camera's intrinsics. Without them, they are fitted too."),
    ] = None,
    setup: Annotated[str, typer.Option(metavar="NAME", help="auto, eye-in-hand or eye-to-hand.")] = "auto",
    robot_format: Annotated[str, typer.Option(metavar="WORDS", help=_FORMAT_HELP)] = "auto",
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The lens model to fit; auto chooses one.")
    ] = "auto",
    freeze: Freeze = None,
    free: Free = None,
    *,
    flags: FitFlags,
) -> None:
    """Find where a camera is on a robot's flange, or beside the robot, from photos of a board.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.fit_output import expected_files, write_and_exit
    from posefit.detection import scenes
    from posefit.detection.batch import detect_all
    from posefit.detection.sources import files_of
    from posefit.formats.camera_files.reading import files_behind, read_camera_and_warnings
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.robot_conventions import parse_robot_format, readings_of
    from posefit.formats.robot_poses import pose_files, read_robot_poses
    from posefit.scene.boards import parse_board
    from posefit.scene.scene import SceneCamera
    from posefit.tasks.calibration.api import unknown_camera
    from posefit.tasks.circles import with_true_centres
    from posefit.tasks.hand_eye.hypotheses import arrangements
    from posefit.tasks.hand_eye.pipeline import fit_hand_eye

    target = parse_board(board)
    options = flags.options()
    stated = parse_robot_format(robot_format)
    if not target.has_unit:
        raise InputError(
            "--board", "has no size in a unit, which the robot's poses need. Give one such as 25mm."
        )
    tried = arrangements(setup.lower(), stated.direction)
    table = read_robot_poses(robot)
    files = files_of(images)
    if not (readings := readings_of(table.numbers, stated)):
        problem = f"does not describe {robot}, whose poses have {table.numbers.shape[1]} numbers."
        raise InputError("--robot-format", f"{problem} Correct it, or leave it out.")
    lens, warnings = read_camera_and_warnings(camera) if camera else (None, [])
    unknown_camera((2, 2), model)  # a mistyped model is refused before the long search for boards
    inputs = [*files, *target.files, *pose_files(robot), *(files_behind(camera) if camera else [])]
    with OutputFolder(flags.out, FIT, inputs) as output:
        with progress_bar("Finding the board") as show:
            found = scenes.Found.of(detect_all(files, target, most_frames=None, progress=show))
        entry = (
            SceneCamera(lens_of_size(lens, camera, found.sizes[0]))
            if lens and camera
            else unknown_camera(found.sizes[0], model)
        )
        scene = scenes.scene_of(found, target, [entry])
        if not flags.no_report:
            scene = replace(scene, frames=scenes.with_backdrops(scene.frames, found.views, output.scratch))
        scene = replace(scene, options=options, freeze=tuple(names_in(freeze)), free=tuple(names_in(free)))
        scene = replace(scene, warnings=(*scene.warnings, *warnings))
        places = [files.index(view.path) for view in found.views]
        scene, readings = _paired(scene, files, places, robot, table, readings)
        output.reserve(expected_files(scene, flags))
        result = with_true_centres(lambda scene: fit_hand_eye(scene, readings, tried), scene)
        write_and_exit(result, output, flags)


def _paired(
    scene: "Scene",
    files: list[Path],
    places: list[int],
    robot: Path,
    table: "PoseTable",
    readings: list["RobotReading"],
) -> tuple["Scene", list["RobotReading"]]:
    """The frames that have a pose; and each reading's poses for them, as paired and out of order by one.

    `places` has each frame's place among the files. A photo that shows no board still has its row in the table.
    """
    from posefit.formats.robot_pairing import pose_rows

    if len(set(places)) < len(places):  # a video
        photos, places = [frame.name for frame in scene.frames], list(range(len(places)))
    else:
        photos = [file.name for file in files]
    rows, count = pose_rows(robot, table, photos)[places], len(table.numbers)
    if count != len(photos) and not table.names:
        cause = f"{robot.name} has {count} poses for {len(photos)} photos, which were paired in order."
        fix = "If one is missing in between, add a column frame with each photo's name or number."
        scene = replace(scene, warnings=(*scene.warnings, ("pose_count", f"{cause} {fix}")))
    frames = tuple(frame for frame, row in zip(scene.frames, rows, strict=True) if row >= 0)
    unpaired = [(frame.name, f"{robot} has no pose for it") for frame in scene.frames if frame not in frames]
    return replace(scene, frames=frames, skipped=(*scene.skipped, *unpaired)), [
        each._replace(poses=each.poses[(rows[rows >= 0] + offset) % len(each.poses)], offset=offset)
        for offset in (0, 1, -1)
        for each in readings
    ]
