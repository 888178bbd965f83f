"""`posefit bundle`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from posefit.cli.flags import FitFlags, Free, Freeze, names_in, with_fit_flags
from posefit.cli.survey_flags import with_survey_flags
from posefit.errors import InputError


@with_fit_flags
@with_survey_flags
def bundle(
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A BAL file, a COLMAP model's folder, or a scene.")
    ],
    *,
    survey: dict[str, Any],
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="nerfstudio: write its transforms.json too.")
    ] = None,
    freeze: Freeze = None,
    free: Free = None,
    flags: FitFlags,
) -> None:
    """Adjust poses, points and intrinsics together, and write them in the input's format.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit.cli.fit_output import expected_files, write_and_exit
    from posefit.formats.bundle_files import nerfstudio
    from posefit.formats.loading import read_input
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.scene_file import local_names
    from posefit.tasks.solve import is_bundle, solve

    scene, source, inputs = read_input(path, **survey)
    frozen, freed = (local_names(names_in(each), scene.origin) for each in (freeze, free))
    scene = replace(scene, options=flags.options(scene.options), free=(*scene.free, *freed))
    if not is_bundle(scene):
        fix = (
            "Add --free points, or use posefit run."
            if scene.frames[1:]
            else "Give two or more, or use posefit run."
        )
        raise InputError(str(path), f"has {'no points to fit' if scene.frames[1:] else 'one image'}. {fix}")
    scene = replace(scene, freeze=(*scene.freeze, *frozen))
    with OutputFolder(flags.out, FIT, inputs) as output:
        output.reserve(expected_files(scene, flags, source))
        if to:
            nerfstudio.check_exportable(scene, to)
            output.reserve(nerfstudio.FILE_NAMES)
        write_and_exit(solve(scene), output, flags, source=source, bundle_format=to)
