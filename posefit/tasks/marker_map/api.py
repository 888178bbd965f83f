"""`map_markers`, and the reading of all that a map can be made from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.detection.sources import Progress
from posefit.documented import documented
from posefit.errors import InputError, check_keywords, positive_number
from posefit.formats.distances import checked_distances, read_distances
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.rig import size_of
from posefit.scene.arguments import MapOptions
from posefit.scene.boards import APRILTAG_FAMILIES, Board, parse_board
from posefit.scene.constraints import as_names
from posefit.scene.inputs import check_size
from posefit.scene.names import is_lens_name
from posefit.scene.result import Result
from posefit.scene.scene import Scene, SceneCamera
from posefit.scene.survey import Distances
from posefit.scene.survey_options import FilePath
from posefit.scene.tag_map import read_field_size, read_tag_map
from posefit.solver.options import Options
from posefit.tasks.marker_map.builder import Sightings
from posefit.tasks.marker_map.pipeline import fit_map
from posefit.tasks.marker_map.sources import frames_from


@documented
def map_markers(
    images_or_detections: Any,
    board: str | Board,
    camera: Camera | ArrayLike | None = None,
    **options: Unpack[MapOptions],
) -> Result:
    """Where markers are, as a `Result`'s `map.markers`. `save_map` writes them for tracking.

    Args:
        images_or_detections: The paths of photos, a folder, a video or a table; a table's rows; or for each frame an
            image, what `detect` gave, or a mapping from ids to corners (4, 2) in OpenCV's order.
        board: The markers' kind, such as "apriltag:all:165mm:36h11".
        camera: A `Camera`, which is held. With the images' (width, height), or none, the intrinsics are fitted too.
        freeze: Terms of the lens to hold, such as ["principal_point"].
    """
    check_keywords(options, MapOptions)
    return fit_map(read_sightings(images_or_detections, board, camera, None, None, **options))


def read_sightings(
    source: Any,
    board: str | Board,
    camera: Camera | ArrayLike | None,
    progress: Progress | None,
    backdrops: Path | None,
    /,
    origin: int | None = None,
    distances: FilePath | Iterable[Sequence[Any]] | None = None,
    layout: FilePath | None = None,
    model: str | None = None,
    freeze: Iterable[str] = (),
    free: Iterable[str] = (),
    priors: Mapping[str, Any] | None = None,
    sigma: float | None = None,
    **options: Any,
) -> Sightings:
    """The images come last, so that all else is checked before the long search. A video's go to `backdrops`."""
    markers = parse_board(board, unmapped=True)
    if not markers.is_unmapped:
        fix = "Give a whole dictionary, as in apriltag:all:165mm:36h11, and a known map as the layout."
        raise InputError("board", f"{markers.text} names no markers to map. {fix}")
    if origin is not None and (isinstance(origin, bool) or not isinstance(origin, Integral)):
        raise InputError("origin", f"{origin!r} is not a marker's id. Give a whole number, such as 7.")
    if origin is not None and layout is not None:
        raise InputError(
            "origin", "is given with a layout, whose world the map takes. Leave one of the two out."
        )
    if model is not None and isinstance(camera, Camera):
        raise InputError("model", "is given with a camera, which has its own. Leave one of the two out.")
    scene = Scene(
        (SceneCamera(Camera(lens_model(model or "opencv4"), (2, 2))),),
        markers.names,
        np.array(markers.points),
        (),
        edges=markers.edges,
        in_metres=True,
        freeze=tuple(as_names("freeze", freeze)),
        free=tuple(as_names("free", free)),
        priors=priors or {},
        sigma=None if sigma is None else positive_number("sigma", sigma),
        options=Options().updated(options),
        distances=None if distances is None else _distances(distances, markers),
    )
    if others := [name for name in (*scene.freeze, *scene.free, *scene.priors) if not is_lens_name(name)]:
        raise InputError(
            others[0], "is no term of the lens, and a map can hold or free nothing else. Leave it out."
        )
    poses, field_size = (
        ({}, None) if layout is None else (read_tag_map(Path(layout)), read_field_size(Path(layout)))
    )
    found = frames_from(source, markers, camera if isinstance(camera, Camera) else None, progress, backdrops)
    lens = _camera(camera, scene.camera.model, found.size)
    scene = replace(scene.with_camera(lens), frames=found.frames, skipped=found.skipped)
    may_be_fisheye = model is None and not (isinstance(camera, Camera) or freeze or free or priors)
    may_be_upright = found.is_foreign and markers.dictionary in APRILTAG_FAMILIES
    return Sightings(scene, markers, origin, poses, field_size, may_be_fisheye, may_be_upright)


def _camera(given: Camera | ArrayLike | None, model: str, size: tuple[int, int] | None) -> Camera:
    if given is None and size is None:
        raise InputError(
            "camera", "detections do not say how large the images are. Give a camera, or that size."
        )
    camera = (
        given if isinstance(given, Camera) else Camera(lens_model(model), size if given is None else given)
    )
    if size:
        check_size(camera, size, "each image")
    if camera.focal == "unknown":
        size_of(camera)
    return camera


def _distances(given: FilePath | Iterable[Sequence[Any]], board: Board) -> Distances:
    if isinstance(given, str | PathLike):
        return read_distances(Path(given), board.names)
    rows = [tuple(row) for row in given]
    if not rows or any(len(row) not in (3, 4) for row in rows):
        raise InputError(
            "distances", "give rows of two points, their distance and perhaps its sigma: ('7_0', '9_0', 2.5)."
        )
    lengths, sigma = (
        np.array(
            [positive_number(f"distances[{i}]", row[k]) if row[k:] else np.nan for i, row in enumerate(rows)]
        )
        for k in (2, 3)
    )
    pairs = [(str(a), str(b)) for a, b, *_ in rows]
    return checked_distances(
        pairs,
        lengths,
        sigma,
        board.names,
        lambda row, column, why: InputError(f"distances[{row}]: {column}", why),
    )
