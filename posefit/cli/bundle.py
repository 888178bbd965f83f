"""`posefit bundle`"""

from dataclasses import replace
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
from posefit.errors import InputError


@with_solver_flags
def bundle(
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A BAL file, a COLMAP model's folder, or a scene.")
    ],
    control: Control = None,
    positions: Positions = None,
    distances: Distances = None,
    check: Check = None,
    control_sigma: ControlSigma = None,
    position_sigma: PositionSigma = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="nerfstudio: write its transforms.json too.")
    ] = None,
    freeze: Freeze = None,
    free: Free = None,
    out: Out = None,
    as_json: AsJson = False,
    no_report: NoReport = False,
    verbose: Verbose = False,
    **solver: Any,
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

    survey = survey_of(
        check,
        control=control,
        positions=positions,
        distances=distances,
        control_sigma=control_sigma,
        position_sigma=position_sigma,
    )
    scene, source, inputs = read_input(path, **survey)
    frozen, freed = (local_names(names_in(flags), scene.origin) for flags in (freeze, free))
    scene = replace(scene, options=with_flags(scene.options, solver), free=(*scene.free, *freed))
    if not is_bundle(scene):
        fix = (
            "Add --free points, or use posefit run."
            if scene.frames[1:]
            else "Give two or more, or use posefit run."
        )
        raise InputError(str(path), f"has {'no points to fit' if scene.frames[1:] else 'one image'}. {fix}")
    scene = replace(scene, freeze=(*scene.freeze, *frozen))
    with OutputFolder(out, FIT, inputs) as output:
        output.reserve(expected_files(scene, no_report, source))
        if to:
            nerfstudio.check_exportable(scene, to)
            output.reserve(nerfstudio.FILE_NAMES)
        write_and_exit(
            solve(scene),
            output,
            as_json=as_json,
            no_report=no_report,
            verbose=verbose,
            source=source,
            bundle_format=to,
        )
