"""Writing camera files. A lens that the format lacks is refitted, and no term is dropped unsaid."""

import math
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from posefit.documented import documented
from posefit.errors import InputError, check_keywords, positive_number, suggestion
from posefit.formats.camera_files import native
from posefit.formats.camera_files.common import Files, Format
from posefit.formats.camera_files.table import written_format
from posefit.formats.output import write_files
from posefit.formats.text import write_atomically
from posefit.geometry.camera import Camera
from posefit.geometry.file_options import FileFormat, FileOptions, RefitModel, RefitTolerance, Spare
from posefit.geometry.nearest_lens import nearest_lens, rays_over_image, same_lens
from posefit.geometry.rig import Rig

TOLERANCE_PX = 1.0


def models_of(format: str) -> tuple[str, ...]:
    """The lens models that a format holds as they are."""
    return written_format(format).models


def file_name_of(format: str, camera_count: int) -> str:
    """What to call the file, or the folder, beside a fit's results."""
    target = written_format(format)
    return target.title.lower() if target.has_file_per_camera and camera_count > 1 else target.file_name


def write_camera(
    camera: Camera,
    path: str | os.PathLike[str],
    format: FileFormat = "posefit",
    **options: Unpack[FileOptions],
) -> list[str]:
    check_keywords(options, FileOptions)
    return write_cameras(Rig.of_one(camera), path, format, **options)


@documented
def write_cameras(
    rig: Rig,
    path: str | os.PathLike[str],
    format: FileFormat = "posefit",
    *,
    model: RefitModel = None,
    tolerance: RefitTolerance = TOLERANCE_PX,
    spare: Spare = (),
) -> list[str]:
    """Write cameras to a file. It gives notes on whatever the format could not hold as it is.

    Args:
        rig: A `Rig`. For one camera there is `Camera.save`.
        path: A file, or a folder where the format takes a file for each camera.
    """
    files = formatted(rig, Path(path), format, model=model, tolerance=tolerance)
    if Path(path) in files.contents:
        _check_paths(files.contents, spare)
        write_formatted(files)
    else:
        publish_formatted(files, Path(path), spare)
    return list(files.notes)


def write_formatted(files: Files) -> None:
    """Over whatever is there."""
    for file, content in files.contents.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)


def publish_formatted(files: Files, path: Path, spare: Collection[Path]) -> None:
    """Over nothing but earlier camera files. A folder holds one rig, so there all of those are replaced."""
    _check_paths(files.contents, spare)
    if path in files.contents:
        write_files(path.parent, "camera", files.contents, spare, keep_earlier=True)
    else:
        write_files(path, "rig", files.contents, spare)


def formatted(
    rig: Rig, path: Path, format: str, *, model: str | None = None, tolerance: float = TOLERANCE_PX
) -> Files:
    """What `write_cameras` would write, and its notes."""
    target, tolerance = written_format(format), positive_number("tolerance", tolerance)
    if model is not None and model not in target.models:
        raise InputError("model", f"{target.title} has no {model!r} lens. {suggestion(model, target.models)}")
    if (
        target.means_metres
        and (rig.has_lengths or (rig.rig_from_world and target.has_world))
        and not rig.in_metres
    ):
        raise InputError(
            "rig",
            f"{target.title} takes lengths as metres, but the rig's unit is unknown. Calibrate with the "
            "board's size, as in chessboard:9x6:25mm, or convert with --metres-per-unit.",
        )
    rig, notes = as_held_by(target, rig, model, tolerance)
    if rig.rig_from_world and not target.has_world:
        notes.append(f"The rig's pose in its world is left out, since {target.title} holds none.")
    assert target.write is not None
    files = target.write(rig, path)
    return Files(files.contents, [*notes, *files.notes])


def as_held_by(
    target: Format, rig: Rig, model: str | None = None, tolerance: float = TOLERANCE_PX
) -> tuple[Rig, list[str]]:
    """The rig with lenses that the format has, and notes on each refit."""
    held = [_held(*pair, target, model, tolerance) for pair in zip(rig.names, rig.cameras, strict=True)]
    cameras = tuple(camera for camera, _ in held)
    if cameras != rig.cameras:
        rig = replace(rig, cameras=cameras, std={}, rms_px=None)
    return rig, [note for _, notes in held for note in notes]


def _held(
    name: str, camera: Camera, target: Format, model: str | None, tolerance: float
) -> tuple[Camera, list[str]]:
    """The camera as the format can hold it, and what is to be said of that."""
    models = (model,) if model else target.models
    if target is native.FORMAT and camera.model in models:
        return camera, []
    if camera.focal == "unknown":
        raise InputError(name, f"has no focal length, which {target.title} needs. Fit the camera first.")
    if (target.has_skew or not camera.skew) and (same := same_lens(camera, models)):
        return same, _limits_of(name, same, target)
    cause = f"{camera.model} lens"
    if same := same_lens(camera, models):
        cause, models = "skew", (same.model,)  # no further terms would stand in for it
    cause = f"{model} cannot hold this {cause}" if model else f"{target.title} has no {cause}"
    refit = nearest_lens(camera, models, target.has_skew)
    if refit is None:
        raise InputError(
            name,
            f"{cause}, and no lens on offer sees as wide a field. Choose a format with a wide lens, "
            "or correct the images with posefit undistort and use the camera that it writes.",
        )
    error = f"differs by {refit.rms_px:.3g} px RMS over the image, and {refit.worst_px:.3g} px at worst"
    if refit.rms_px > tolerance:
        raise InputError(
            name,
            f"{cause}, and the nearest {refit.camera.model} {error}. Calibrate with --to and this format, "
            f"or accept the error with --tolerance {math.ceil(refit.rms_px * 10) / 10:g}.",
        )
    note = f"{name}: {cause}. Refitted as {refit.camera.model}, which {error}."
    return refit.camera, [note, *_limits_of(name, refit.camera, target)]


def _limits_of(name: str, camera: Camera, target: Format) -> list[str]:
    if target is native.FORMAT or camera.model != "fisheye" or not camera.size:
        return []
    if not (rays_over_image(camera)[1][..., 2] <= 0).any():
        return []
    return [f"{name}: the lens sees past 90° off axis, where the fisheye of {target.title} does not hold."]


def _check_paths(paths: Collection[Path], spare: Collection[Path]) -> None:
    for path in paths:
        if path.is_dir():
            raise InputError(str(path), "is a folder, but one file is to be written. Give the file's name.")
        if path.parent.is_file():
            raise InputError(str(path.parent), "is a file, but a folder is needed. Give a folder's name.")
        if path.exists() and any(map(path.samefile, spare)):
            raise InputError(str(path), "is an input, which would be overwritten. Choose another name.")
