"""`posefit reconstruct`"""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from posefit.cli.flags import (
    AsJson,
    Free,
    Freeze,
    NoReport,
    Out,
    Verbose,
    names_in,
    with_flags,
    with_solver_flags,
)
from posefit.cli.survey_flags import (
    Check,
    Control,
    ControlSigma,
    Distances,
    Positions,
    PositionSigma,
    survey_of,
)
from posefit.cli.terminal import progress_bar

IMAGES_FOLDER = "images"


@with_solver_flags
def reconstruct(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="PHOTOS_OR_VIDEO", help="Overlapping photos, their folder, or a video."),
    ],
    camera: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A calibration, which is held. By default it is fitted."),
    ] = None,
    control: Control = None,
    positions: Positions = None,
    distances: Distances = None,
    check: Check = None,
    control_sigma: ControlSigma = None,
    position_sigma: PositionSigma = None,
    gps: Annotated[
        bool, typer.Option(help="Without a survey, place the model by GPS in EXIF.", rich_help_panel="Survey")
    ] = True,
    freeze: Freeze = None,
    free: Free = None,
    out: Out = None,
    as_json: AsJson = False,
    no_report: NoReport = False,
    verbose: Verbose = False,
    **solver: Any,
) -> None:
    """Find cameras and points from photos alone, and write them as a COLMAP model and for nerfstudio.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.fit_output import CAMERA_FILE, PICTURES, write_and_exit
    from posefit.detection.sources import files_of
    from posefit.formats.bundle_files import bundle_names, reconstruction
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.result_file import FILE_NAME
    from posefit.solver.options import Options
    from posefit.tasks.reconstruction.api import as_camera
    from posefit.tasks.reconstruction.photos import list_photos
    from posefit.tasks.reconstruction.pipeline import Settings, reconstruct_photos

    survey = survey_of(
        check,
        control=control,
        positions=positions,
        distances=distances,
        control_sigma=control_sigma,
        position_sigma=position_sigma,
    )
    frozen, freed, options = tuple(names_in(freeze)), tuple(names_in(free)), with_flags(Options(), solver)
    settings, files = Settings(as_camera(camera), frozen, freed, options, survey, gps), files_of(images)
    with OutputFolder(out, FIT, [*files, *filter(None, (camera, control, positions, distances))]) as output:
        output.reserve([FILE_NAME, *reconstruction.FILE_NAMES, *bundle_names(None, "nerfstudio")])
        output.reserve([*(() if no_report else PICTURES), *(() if camera else [CAMERA_FILE])])
        photos = list_photos(files, output.draft / IMAGES_FOLDER, progress_bar)
        output.reserve(
            path.relative_to(output.draft).as_posix() for path in output.draft.rglob("*.*") if path.is_file()
        )
        if not no_report:  # Matplotlib loads while this thread waits for the features
            ThreadPoolExecutor(1).submit(import_module, "posefit.viewer.outputs")
        result = reconstruct_photos(photos, settings, progress_bar)
        write_and_exit(
            result, output, as_json=as_json, no_report=no_report, verbose=verbose, bundle_format="nerfstudio"
        )
