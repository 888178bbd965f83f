"""`posefit track`"""

import sys
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from posefit.cli.flags import (
    FitFlags,
    Freeze,
    InitialPose,
    Sigma,
    Topic,
    by_name,
    named_as_flags,
    names_in,
    numbers_by_name,
    with_fit_flags,
)
from posefit.cli.terminal import paragraph, progress_bar
from posefit.errors import InputError, finite_number

_VIDEO = "overlay.mp4"
_ROTATED_NOTE = (
    "The images are stored on their side, so the camera is rotated to match. "
    "The poses are in the sensor's axes, rotated by 90° about z from those of the upright image."
)


@with_fit_flags
def track(
    images: Annotated[
        list[Path],
        typer.Argument(
            metavar="IMAGES_OR_VIDEO",
            help="A video, a ROS bag, a folder or photos; one for each camera of a rig.",
        ),
    ],
    camera: Annotated[
        Path, typer.Option(metavar="FILE", help="The camera or the rig, in any supported format.")
    ],
    board: Annotated[
        str, typer.Option("--board", metavar="BOARD", help="A board, a marker or a map: aruco:7:50mm:4x4_50.")
    ],
    topic: Topic = None,
    pose: InitialPose = None,
    freeze: Freeze = None,
    prior: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE:SIGMA", help="What is roughly known: z=0.4:0.01.")
    ] = None,
    sigma: Sigma = None,
    mount: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="The camera on a robot, whose pose is then given too: x=0.3,z=0.5,pitch=-15.",
        ),
    ] = None,
    on_floor: Annotated[
        bool, typer.Option("--on-floor", help="Hold the robot's z, roll and pitch at 0.")
    ] = False,
    video: Annotated[bool, typer.Option("--video", help="Also write overlay.mp4.")] = False,
    *,
    flags: FitFlags,
) -> None:
    """Fit a pose to each frame of a video or a folder, with its verdict and uncertainty.

    The exit status is 0 if every pose is good, 3 if any is not, and 2 for bad input.
    """
    from posefit.cli.fit_output import publish_and_exit, write_pictures
    from posefit.cli.summary import summary
    from posefit.detection.sources import with_topic
    from posefit.formats.camera_files.reading import files_behind, read_rig_and_warnings
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.result_file import FILE_NAME
    from posefit.formats.track_files import read_track
    from posefit.tasks.tracking.files import TABLE, TRAJECTORY, files_by_camera, in_sensor_layout, track_files
    from posefit.tasks.tracking.tracker import Tracker

    start, on_robot = numbers_by_name("--pose", pose, "z=0.4"), numbers_by_name("--mount", mount, "z=0.5")
    priors = {
        name: _prior(name, text) for name, text in by_name("--prior", names_in(prior), "z=0.4:0.01").items()
    }
    options, (rig, warnings) = asdict(flags.options()), read_rig_and_warnings(camera)
    files = files_by_camera(with_topic(images, topic), rig.names)
    if len(files) == 1 and (lens := in_sensor_layout(rig.cameras[0], files[0][0])) is not rig.cameras[0]:
        print(paragraph(_ROTATED_NOTE), file=sys.stderr)
        rig = replace(rig, cameras=(lens,))
    with named_as_flags("mount", "on_floor"):
        tracker = Tracker(
            rig, board, start, names_in(freeze), priors, sigma, on_robot or None, on_floor, **options
        )
    with OutputFolder(
        flags.out, FIT, [*chain(*files), *files_behind(camera), *tracker.board.files]
    ) as output:
        names = [FILE_NAME, TABLE, TRAJECTORY]
        output.reserve([*names, *([_VIDEO] if video else []), *flags.pictures])
        with progress_bar("Tracking") as show:
            record = track_files(files, tracker, output.draft, output.scratch, show)
        written, whole = [output.draft / name for name in names], None
        with output.attempt(FILE_NAME):
            whole = record.finish(written[0], warnings)
        if whole is None:
            publish_and_exit(output, written[1:], "", None)
        if video:
            with output.attempt(_VIDEO):
                from posefit.viewer.track_video import write_track_video

                poses = read_track(written[1])
                write_track_video(output.draft / _VIDEO, files[0], poses, tracker.camera, tracker.board)
                written.append(output.draft / _VIDEO)
        if not flags.no_report:
            with output.attempt(" and ".join(flags.pictures)):
                written += write_pictures(record.sample(whole), output)
        text = None if flags.as_json else summary(record.sample(whole, with_photos=False), flags.verbose)
        publish_and_exit(output, written, whole.verdict, text)


def _prior(name: str, text: str) -> tuple[float, float]:
    value, colon, sigma = text.partition(":")
    if not colon:
        raise InputError(
            "--prior", f"{name} has no sigma. Give its value and how far it may be off: z=0.4:0.01."
        )
    return finite_number(f"--prior {name}", value), finite_number(f"--prior {name}", sigma)
