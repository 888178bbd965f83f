"""`posefit convert`"""

from pathlib import Path
from typing import Annotated

import typer

from posefit.cli.camera_flags import Size, print_notes, read_cameras_with_size
from posefit.cli.terminal import printable
from posefit.errors import InputError
from posefit.viewer.theme import counted

_FORMAT_OF_SUFFIX = {".cameramodel": "mrcal", ".toml": "anipose"}


def convert(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A camera file or folder. FILE:NAME picks one camera.")
    ],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", help="A file; a folder where each camera takes one.")
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="Such as opencv, ros, kalibr, colmap, mrcal, anipose, photonvision, metashape or nerfstudio.",
            show_default="posefit, or the one that owns OUT's suffix",
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Refit to this lens model.", show_default="the nearest")
    ] = None,
    from_model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The lens of a file that does not name it; pinhole for a bare matrix."
        ),
    ] = None,
    tolerance: Annotated[float, typer.Option(metavar="PX", help="The largest RMS error of a refit.")] = 1.0,
    size: Size = None,
    metres_per_unit: Annotated[
        float | None, typer.Option(metavar="M", help="The unit of a rig's lengths: 0.001 for millimetres.")
    ] = None,
) -> None:
    """Write a camera or a rig in another format, and say what that cost."""
    from posefit.formats.camera_files import files_behind
    from posefit.formats.camera_files.writing import formatted, publish_formatted

    rig = read_cameras_with_size(source, size, from_model and from_model.lower())
    if metres_per_unit is not None:
        rig = rig.scaled_to_metres(metres_per_unit)
    to = to or _FORMAT_OF_SUFFIX.get(target.suffix.lower(), "posefit")
    try:
        files = formatted(rig, target, to, model=model, tolerance=tolerance)
    except InputError as error:
        raise InputError(str(source), str(error)) from None
    publish_formatted(files, target, files_behind(source))
    print_notes([*rig.notes, *files.notes])
    typer.echo(printable(f"Wrote {counted(len(rig.names), 'camera')} to {target}"))
