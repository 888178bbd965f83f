"""`posefit run`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from posefit.cli.flags import (
    FitFlags,
    Free,
    Freeze,
    InitialPose,
    Sigma,
    names_in,
    numbers_by_name,
    with_fit_flags,
)
from posefit.errors import positive_number


@with_fit_flags
def run(
    scene_path: Annotated[Path, typer.Argument(metavar="SCENE", help="A scene file.")],
    pose: InitialPose = None,
    sigma: Sigma = None,
    freeze: Freeze = None,
    free: Free = None,
    *,
    flags: FitFlags,
) -> None:
    """Fit a scene, print a summary, and write the result with its pictures.

    The exit status is 0 for the verdict good, 3 for any other verdict, and 2 for bad input.
    """
    from posefit import solve
    from posefit.cli.compiling import interpreted_if_small
    from posefit.cli.fit_output import expected_files, write_and_exit
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.scene_file import SceneFile, local_names, read_scene
    from posefit.formats.scene_file.poses import with_initial_pose

    file, start = SceneFile(scene_path), numbers_by_name("--pose", pose, "z=0.4")
    scene = read_scene(file, sigma=None if sigma is None else positive_number("--sigma", sigma))
    if start:
        scene = with_initial_pose(scene, start, "--pose")
    scene = replace(scene, options=flags.options(scene.options))
    frozen, freed = (local_names(names_in(each), scene.origin) for each in (freeze, free))
    scene = replace(scene, freeze=(*scene.freeze, *frozen), free=(*scene.free, *freed))
    with OutputFolder(flags.out, FIT, file.inputs) as output, interpreted_if_small(scene):
        output.reserve(expected_files(scene, flags))
        write_and_exit(solve(scene), output, flags)
