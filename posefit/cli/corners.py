"""mrcal's corners.vnl, in place of photos."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from posefit.cli.camera_flags import read_size
from posefit.detection.batch import Batch
from posefit.detection.detection import Detection
from posefit.detection.pairing import varying_parts
from posefit.detection.rigs import paired, refuse_shared
from posefit.detection.scenes import Found
from posefit.detection.stream import NO_BOARD, View
from posefit.errors import InputError
from posefit.formats.corners_vnl import Corners, read_corners
from posefit.scene.boards import Board


def detections_in_file(
    path: Path, board: Board, size: str | None, patterns: Mapping[str, str], offsets: Mapping[str, int]
) -> Found:
    """In a rig, each camera's pattern picks its images' names from the file."""
    if size is None:
        raise InputError(
            "--size",
            "a file of corners does not say how large the images are. Give theirs, as in --size 1280x720.",
        )
    sides, images = read_size(size), read_corners(path)
    if (count := max(image.grid_count for image in images)) != len(board.points):
        problem = f"has {count} corners in each image, but {board.text} has {len(board.points)}."
        raise InputError(str(path), f"{problem} Give the board's inner corners, as columns x rows.")
    if not patterns:
        return Found.of(_batch(path, board, sides, images))
    own = {
        name: [each for each in images if fnmatchcase(each.image, glob)] for name, glob in patterns.items()
    }
    for name, listed in own.items():
        if not listed:
            raise InputError(
                "--camera", f"{patterns[name]!r} matches no image of {path}, such as {images[0].image}."
            )
    files = {name: [path.parent / each.image for each in listed] for name, listed in own.items()}
    refuse_shared(files)
    batches = {name: _batch(path, board, sides, listed) for name, listed in own.items()}
    return paired(batches, varying_parts(list(files.values())), offsets, None)


def _batch(path: Path, board: Board, size: tuple[int, int], images: list[Corners]) -> Batch:
    views = tuple(
        View(path.parent / each.image, index, None, size, _detection(board, each))
        for index, each in enumerate(images)
        if len(each.ids)
    )
    return Batch(size, views, tuple((each.image, NO_BOARD) for each in images if not len(each.ids)))


def _detection(board: Board, corners: Corners) -> Detection:
    return Detection(corners.ids, board.points[corners.ids], corners.pixels, sigmas=corners.sigmas)
