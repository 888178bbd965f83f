"""`posefit check`"""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posefit.cli.flags import FitFlags, by_name, with_fit_flags
from posefit.cli.rig_flags import Offsets, read_offsets
from posefit.cli.terminal import progress_bar
from posefit.errors import InputError, positive_number

if TYPE_CHECKING:
    from posefit.geometry.rig import Rig


@with_fit_flags
def check(
    images: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGES...",
            help="New photos of a board, a folder, a video or corners.vnl. For a rig: left='l*.jpg' right='r*.jpg'.",
        ),
    ],
    camera: Annotated[
        Path, typer.Option(metavar="FILE", help="The stored calibration, of a camera or a rig.")
    ],
    board: Annotated[
        str | None,
        typer.Option(
            "--board",
            metavar="BOARD",
            help="Such as chessboard:9x6:25mm.",
            show_default="recognised, with no size",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="PX", help="The RMS change that is harmless.", show_default="0.1% of the diagonal"
        ),
    ] = None,
    offset: Offsets = None,
    *,
    flags: FitFlags,
) -> None:
    """Test a stored calibration against a few new photos, and say what has changed and by how many pixels.

    The exit status is 0 if it holds, 3 if it does not or the photos cannot tell, and 2 for bad input.
    """
    from posefit.cli.corners import detections_in_file
    from posefit.cli.fit_output import write_and_exit
    from posefit.detection.scenes import with_backdrops
    from posefit.formats.camera_files import files_behind
    from posefit.formats.output import FIT, OutputFolder
    from posefit.formats.result_file import FILE_NAME
    from posefit.geometry.rig import size_of
    from posefit.scene.boards import parse_board
    from posefit.tasks.board_search import find_board
    from posefit.tasks.check.api import for_each_camera, scene_with_sizes, stored_rig
    from posefit.tasks.check.pipeline import check_scene

    stated, stored = None if board is None else parse_board(board), stored_rig(camera)
    options, offsets = flags.options(), read_offsets(offset, stored.names)
    tolerance = None if tolerance is None else positive_number("--tolerance", tolerance)
    named = [each for each in images if "=" in each and stored.names[1:] and not Path(each).exists()]
    patterns = for_each_camera(by_name("IMAGES", named, "left='l*.jpg'"), stored) if named else {}
    plain = [Path(each) for each in images if each not in named]
    corners = plain[0] if len(plain) == 1 and plain[0].suffix.lower() == ".vnl" else None
    files = {} if corners else _files_by_camera(plain, patterns, stored)
    inputs = chain(
        filter(None, [corners]), *files.values(), files_behind(camera), stated.files if stated else ()
    )
    with OutputFolder(flags.out, FIT, inputs) as output:
        output.reserve([FILE_NAME, *([] if flags.no_report else [*flags.pictures, "backdrops/0.jpg"])])
        if not corners:
            with progress_bar("Finding the board") as show:
                target, found, warnings = find_board(files, stated, offsets, "auto" in (offset or []), show)
            scene = scene_with_sizes(target, found, warnings)
        elif "auto" in (offset or []):
            raise InputError("--offset auto", "needs videos. For a file of corners, give --offset NAME=N.")
        elif stated and (patterns or not stored.names[1:]):
            size = "{}x{}".format(*size_of(stored.cameras[0]))
            found = detections_in_file(corners, stated, size, patterns, offsets)
            scene = replace(scene_with_sizes(stated, found), ends_are_known=False)
        else:
            raise InputError(
                str(corners), "needs --board, and for a rig each camera's images, as left='l*.jpg'."
            )
        if not flags.no_report:
            scene = replace(scene, frames=with_backdrops(scene.frames, found.views, output.scratch))
        result = check_scene(replace(scene, options=options), stored, tolerance)
        write_and_exit(result, output, flags)


def _files_by_camera(plain: list[Path], patterns: dict[str, str], stored: "Rig") -> dict[str, list[Path]]:
    """Without patterns, a rig's files go to the camera whose name is in their own, or is their folder's."""
    from posefit.detection.sources import files_of
    from posefit.tasks.check.api import for_each_camera

    if patterns and plain:
        problem = "has no camera's name. Put each pattern in quotes, so that the shell leaves it whole."
        raise InputError(str(plain[0]), problem)
    if patterns or not stored.names[1:]:
        return {name: files_of(each) for name, each in patterns.items()} or {stored.names[0]: files_of(plain)}
    folders = [[each / name for name in stored.names] for each in plain]
    paths = chain(
        *(own if all(map(Path.is_dir, own)) else [each] for each, own in zip(plain, folders, strict=True))
    )
    files: dict[str, list[Path]] = {name: [] for name in stored.names}
    for path in files_of(paths):
        owners = [name for name in files if name == path.parent.name] or [
            name
            for name in files
            if re.search(rf"(?<![a-z]){re.escape(name)}(?![a-z])", path.stem, re.IGNORECASE)
        ]
        if len(owners) != 1:
            example = " ".join(f"{name}='FILES'" for name in stored.names[:2])
            raise InputError(
                str(path), f"does not say which camera took it. Give each camera's, as in {example}."
            )
        files[owners[0]].append(path)
    return for_each_camera({name: own for name, own in files.items() if own}, stored)
