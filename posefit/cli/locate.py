"""`posefit locate`"""

from pathlib import Path
from typing import Annotated

import typer

from posefit.cli.flags import FitFlags, with_fit_flags
from posefit.cli.terminal import progress_bar


@with_fit_flags
def locate(
    images: Annotated[list[Path], typer.Argument(metavar="PHOTOS", help="Photos, or their folder.")],
    model: Annotated[Path, typer.Option(metavar="DIR", help="The folder that posefit reconstruct wrote.")],
    camera: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A calibration. By default the model's, or else it is fitted."),
    ] = None,
    *,
    flags: FitFlags,
) -> None:
    """Find where photos were taken, in a model from posefit reconstruct.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.fit_output import write_and_exit
    from posefit.detection.sources import files_of
    from posefit.formats.bundle_files.reconstruction import load_reconstruction
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.result_file import FILE_NAME
    from posefit.tasks.reconstruction.api import as_camera
    from posefit.tasks.reconstruction.locating import locate_photos
    from posefit.tasks.reconstruction.photos import list_photos

    files, options, saved = files_of(images), flags.options(), load_reconstruction(model)
    of_model = [model if model.is_file() else model / FILE_NAME, model.parent / FILE_NAME]
    with OutputFolder(flags.out, FIT, [*files, *of_model, *filter(None, [camera])]) as output:
        output.reserve([FILE_NAME, *flags.pictures])
        photos = list_photos(files, output.scratch, progress_bar)
        result = locate_photos(photos, saved, as_camera(camera), options, progress_bar)
        write_and_exit(result, output, flags)
