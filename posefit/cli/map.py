"""`posefit map`"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from posefit.cli.camera_flags import read_size
from posefit.cli.flags import (
    FitFlags,
    Free,
    Freeze,
    Sigma,
    named_as_flags,
    names_in,
    with_fit_flags,
)
from posefit.cli.terminal import progress_bar
from posefit.errors import InputError


@with_fit_flags
def map_(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGES...", help="Photos, a folder, a video, or a table of detections."),
    ],
    board: Annotated[
        str, typer.Option("--board", metavar="BOARD", help="The markers, such as apriltag:all:165mm:36h11.")
    ],
    camera: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The camera. Without it, the intrinsics are fitted too."),
    ] = None,
    origin: Annotated[
        int | None,
        typer.Option(metavar="ID", help="The marker whose frame is the world. By default, the most seen."),
    ] = None,
    distances: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measured distances: a table a,b,distance, in metres.")
    ] = None,
    layout: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The map as it should be. The result is in its world.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The lens model to fit: by default opencv4 or fisheye.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The images' size, for a table without a camera.")
    ] = None,
    sigma: Sigma = None,
    freeze: Freeze = None,
    free: Free = None,
    *,
    flags: FitFlags,
) -> None:
    """Find where markers are, from photos or a video, and write a map that posefit track can follow.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.fit_output import expected_files, write_and_exit
    from posefit.detection.sources import files_of
    from posefit.formats.camera_files.reading import files_behind, read_camera_and_warnings
    from posefit.formats.marker_table import is_marker_table
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.result_file import FILE_NAME
    from posefit.scene.tag_map import MAP_FILE
    from posefit.tasks.marker_map.api import read_sightings
    from posefit.tasks.marker_map.pipeline import fit_map

    options, files = asdict(flags.options()), files_of(images)
    options |= {"origin": origin, "distances": distances, "layout": layout, "model": model, "sigma": sigma}
    options |= {"freeze": names_in(freeze), "free": names_in(free)}
    if camera and size:
        raise InputError("--size", "is given beside --camera, which has its own. Leave it out.")
    if not (camera or size) and is_marker_table(files[0]):
        raise InputError(
            "--size", "a table does not say how large the images are. Give --camera, or --size 1280x720."
        )
    lens, warnings = read_camera_and_warnings(camera) if camera else (size and read_size(size), [])
    inputs = [*files, *filter(None, [distances, layout]), *(files_behind(camera) if camera else [])]
    with OutputFolder(flags.out, FIT, inputs) as output:
        output.reserve([FILE_NAME, MAP_FILE, *flags.pictures])
        with named_as_flags("board", "camera", "origin", "layout", "model", "sigma"):
            with progress_bar("Finding markers") as show:
                backdrops = None if flags.no_report else output.scratch
                sightings = read_sightings(files, board, lens, show, backdrops, **options)
            scene = replace(sightings.scene, warnings=tuple(warnings))
            output.reserve(expected_files(scene, flags))
            result = fit_map(replace(sightings, scene=scene))
        write_and_exit(result, output, flags)
