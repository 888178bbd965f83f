"""The Python call that checks a calibration, and how photos become its scene."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.detection.scenes import Found, scene_of
from posefit.detection.sources import files_of
from posefit.documented import documented
from posefit.errors import InputError, positive_number, suggestion
from posefit.geometry.camera import Camera
from posefit.geometry.rig import Rig
from posefit.scene import inputs
from posefit.scene.boards import Board, parse_board
from posefit.scene.result import Result
from posefit.scene.scene import Scene, SceneCamera
from posefit.solver.options import Options, SolverOptions
from posefit.tasks.board_search import find_board
from posefit.tasks.check.pipeline import check_scene
from posefit.tasks.rig.api import scene_of_views


@documented
def check(
    images: Any,
    camera: Camera | Rig | str | PathLike[str],
    board: str | Board | ArrayLike | None = None,
    tolerance: float | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Whether a stored calibration still holds, as a `Result`'s `verdict`. What changed is in `result.check`.

    Args:
        images: The paths of photos, a folder or a video; or for each view the board's pixels (n, 2). For a rig, a
            mapping from the cameras' names to those.
        camera: The stored `Camera` or `Rig`, or its file.
        board: A string such as "chessboard:9x6:25mm", or with pixels its points (n, 3). By default it is recognised.
        tolerance: The RMS change in pixels that is harmless; by default 0.1% of the image's diagonal.
    """
    stored, solver = stored_rig(camera), Options().updated(options)
    tolerance = None if tolerance is None else positive_number("tolerance", tolerance)
    given = for_each_camera(images if isinstance(images, Mapping) else {stored.names[0]: images}, stored)
    parsed = parse_board(board) if isinstance(board, str | Board) else None
    if all(map(_are_paths, given.values())) and (parsed or board is None):
        files = {name: files_of(each) for name, each in given.items()}
        scene = scene_with_sizes(*find_board(files, parsed, {}))
    elif board is None:
        raise InputError("board", "pixels do not say which board they are on. Give it, or its points.")
    else:
        points = inputs.read_points(parsed.points if parsed else board)
        scene = scene_of_views(list(map(SceneCamera, stored.cameras, stored.names)), points, given)
        scene = replace(scene, in_metres=parsed.has_unit if parsed else stored.in_metres)
    return check_scene(replace(scene, options=solver), stored, tolerance)


def _are_paths(images: Any) -> bool:
    entries = images if isinstance(images, Sequence | np.ndarray) else [images]
    return all(isinstance(each, str | PathLike) for each in entries)


def stored_rig(camera: Camera | Rig | str | PathLike[str]) -> Rig:
    rig = Rig.load(camera) if isinstance(camera, str | PathLike) else camera
    if not isinstance(rig, Rig):
        inputs.check_camera(rig)
        rig = Rig.of_one(rig)
    place = str(camera) if isinstance(camera, str | PathLike) else "camera"
    if any(each.focal == "unknown" for each in rig.cameras):
        raise InputError(place, "has no focal length, so there is nothing to check. Calibrate it first.")
    if None in rig.poses:
        raise InputError(place, "lacks the cameras' poses. Check them one at a time, as FILE:NAME.")
    return rig


def for_each_camera(given: Mapping[str, Any], stored: Rig) -> dict[str, Any]:
    """In the rig's order."""
    for name in given.keys() - set(stored.names):
        raise InputError(str(name), f"is not a camera of this rig. {suggestion(str(name), stored.names)}")
    if missing := [name for name in stored.names if name not in given]:
        fix = "Give each camera's by its name, or check one camera alone, as FILE:NAME."
        raise InputError("images", f"there are none for {', '.join(missing)}. {fix}")
    return {name: given[name] for name in stored.names}


def scene_with_sizes(board: Board, found: Found, warnings: Sequence[tuple[str, str]] = ()) -> Scene:
    """Its cameras have only the images' sizes."""
    scene = scene_of(found, board, [SceneCamera(Camera(None, size)) for size in found.sizes])
    return replace(scene, warnings=(*warnings, *scene.warnings))
