"""`posefit reconstruct`"""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from posefit.cli.flags import FitFlags, Free, Freeze, names_in, with_fit_flags
from posefit.cli.survey_flags import with_survey_flags
from posefit.cli.terminal import progress_bar

IMAGES_FOLDER = "images"


@with_fit_flags
@with_survey_flags
def reconstruct(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="PHOTOS_OR_VIDEO", help="Overlapping photos, their folder, or a video."),
    ],
    camera: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A calibration, which is held. By default it is fitted."),
    ] = None,
    *,
    survey: dict[str, Any],
    gps: Annotated[
        bool, typer.Option(help="Without a survey, place the model by GPS in EXIF.", rich_help_panel="Survey")
    ] = True,
    freeze: Freeze = None,
    free: Free = None,
    flags: FitFlags,
) -> None:
    """Find cameras and points from photos alone, and write them as a COLMAP model and for nerfstudio.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.fit_output import CAMERA_FILE, write_and_exit
    from posefit.detection.sources import files_of
    from posefit.formats.bundle_files import bundle_names, reconstruction
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.result_file import FILE_NAME
    from posefit.tasks.reconstruction.api import as_camera
    from posefit.tasks.reconstruction.photos import list_photos
    from posefit.tasks.reconstruction.pipeline import Settings, reconstruct_photos

    frozen, freed, options = tuple(names_in(freeze)), tuple(names_in(free)), flags.options()
    settings, files = Settings(as_camera(camera), frozen, freed, options, survey, gps), files_of(images)
    inputs = [*files, *(each for each in (camera, *survey.values()) if isinstance(each, Path))]
    with OutputFolder(flags.out, FIT, inputs) as output:
        output.reserve([FILE_NAME, *reconstruction.FILE_NAMES, *bundle_names(None, "nerfstudio")])
        output.reserve([*flags.pictures, *(() if camera else [CAMERA_FILE])])
        photos = list_photos(files, output.draft / IMAGES_FOLDER, progress_bar)
        output.reserve(
            path.relative_to(output.draft).as_posix() for path in output.draft.rglob("*.*") if path.is_file()
        )
        if not flags.no_report:  # Matplotlib loads while this thread waits for the features
            ThreadPoolExecutor(1).submit(import_module, "posefit.viewer.outputs")
        result = reconstruct_photos(photos, settings, progress_bar)
        write_and_exit(result, output, flags, bundle_format="nerfstudio")
