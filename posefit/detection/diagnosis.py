"""Which board the images show, and what to say where that is not the one stated, or none."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from posefit.detection.codes import border_cells
from posefit.detection.finding import search
from posefit.detection.images import Grey, as_grey, levels
from posefit.detection.recognition.layout import Code, codes_in, count_of, family_of, smallest_dictionary
from posefit.detection.recognition.pipeline import FEW, Recognition
from posefit.detection.recognition.samples import evenly_spaced, sample
from posefit.detection.sources import Inputs, files_of
from posefit.documented import documented
from posefit.errors import InputError
from posefit.runtime.threads import parallel_map
from posefit.scene.boards import DICTIONARIES, Board, sized_like

_LONE_MARKERS = ("aruco", "apriltag", "tags")
_CHECKED = 3  # images, where the stated board is found
# By how much a stated proportion may be off. Ink spreads, and a marker's side is measured with a ruler.
_SLACK = {"charuco": 0.04, "aprilgrid": 0.005}


@documented
def recognise_board(images: Inputs | NDArray[np.generic] | Iterable[NDArray[np.generic]]) -> str:
    """The string of the board that photos show. It has no size.

    Raises an `InputError` that says what they show instead, if that is no board.

    Args:
        images: The paths of photos, folders or videos, or arrays.
    """
    is_one = isinstance(images, str | PathLike) or (
        isinstance(images, np.ndarray) and (images.ndim == 2 or images.shape[2:] <= (4,))
    )
    given: list = [images] if is_one else list(images)  # type: ignore[arg-type, type-arg]
    if all(isinstance(each, str | PathLike) for each in given):
        files = files_of(given)
        place, found = _place(files), Recognition.of_files(files)
    else:
        place = "images"
        found = Recognition.of_samples(lambda n: [*map(as_grey, evenly_spaced(given, n))], len(given) > FEW)
    if found.board:
        return found.board.text
    problem = _loose_markers(found, None) or "Check that the whole board shows, in focus and with a margin."
    raise InputError(place, f"no board was recognised. {problem}")


def recognised_warning(board: Board) -> tuple[str, str]:
    """(code, message)"""
    kind, counts, *rest = board.text.split(":")
    unit, sizes = {
        "chessboard": ("squares", ["SQUARE"]),
        "charuco": ("squares", ["SQUARE", "MARKER", board.dictionary]),
        "circles": ("spacings of its circles", ["SPACING"]),
        "acircles": ("spacings of its rows", ["SPACING"]),
    }.get(kind, ("sides of a marker", ["SIDE", *rest]))
    return "board_recognised", (
        f"The board was recognised as {board.text}. Its size is not known, so lengths are in {unit}; "
        f"the intrinsics do not depend on that. For metres, give --board {':'.join([kind, counts, *sizes])}."
    )


def no_board_error(files: list[Path], board: Board) -> InputError:
    """For a board that is in none of the images."""
    try:
        found = Recognition.of_files(files)
    except InputError as error:
        return InputError(_place(files), error.problem)
    finding: str | None
    if found.board and not ((board.kind in _LONE_MARKERS and found.readings) or _is_mirrored(found, board)):
        finding = _difference(board, found) or "It shows, but not whole and sharp. Check the focus."
    else:
        finding = _loose_markers(found, board) or _difference(board, found)
    if finding:
        return InputError(_place(files), f"no {board.text} was found. {finding}")
    wanted = "the markers show" if board.dictionary else "the whole board shows"
    advice = f"Check that {wanted}, in focus and with a margin."
    return InputError(_place(files), f"no {board.text} was found, nor any other board. {advice}")


def check_board(files: list[Path], board: Board, is_often_missed: bool) -> list[tuple[str, str]]:
    """Warnings, (code, message), where a board that was found is not quite the one that the images show.

    It is an error where the calibration would suffer: if the corners lie elsewhere, or many are lost.
    """
    if board.kind in _LONE_MARKERS or not (board.dictionary or is_often_missed):
        return []  # a plain grid is found only with its own counts, unless the image cuts it off
    try:
        if is_often_missed:
            found = Recognition.of_files(files)
        else:
            codes = (Code(family_of(board.dictionary), border_cells(board), each) for each in (False, True))
            found = Recognition(sample(files, _CHECKED), tuple(codes))
    except InputError:  # the few files that were picked are broken
        return []
    if not found.board or _may_show(found, board) or not (difference := _difference(board, found)):
        return []
    message = f"the images contradict {board.text}. {difference}"
    stated, shown = (_points_found(found.images, each) for each in (board, found.board))
    if shown > 1.5 * stated or (board.kind == "aprilgrid" and _has_other_proportion(board, found)):
        raise InputError(_place(files), message)
    return [("board_contradicted", f"T{message[1:]}")]


def _place(files: list[Path]) -> str:
    return str(files[0]) if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"


def _points_found(images: list[Grey], board: Board) -> int:
    return sum(len(seen.ids) for seen in parallel_map(lambda image: search(image, board), images) if seen)


def _may_show(found: Recognition, board: Board) -> bool:
    """Whether the images may show this board too: in part, or beside another."""
    shown = found.board
    if not shown or shown.kind != board.kind:
        return True
    if not board.dictionary:
        is_part = len(shown.points) <= len(board.points) and not found.is_whole
        return is_part or any(grid.is_whole and grid.may_be(board) for _, grid in found.grids)
    if _has_other_proportion(board, found):
        return False
    is_same_family = family_of(shown.dictionary) == family_of(board.dictionary)
    return is_same_family and shown.columns == board.columns and shown.rows <= board.rows


def _proportion(board: Board) -> float:
    side = board.marker_side / board.spacing
    return side if board.kind == "charuco" else 1 / side - 1


def _has_other_proportion(board: Board, found: Recognition) -> bool:
    if not (found.board and found.proportion) or found.board.kind != board.kind:
        return False
    return abs(found.proportion.value - _proportion(board)) > found.proportion.tolerance + _SLACK[board.kind]


def _difference(board: Board, found: Recognition) -> str | None:
    """A sentence on how the board that shows differs from the one stated, and one with the fix."""
    if not (shown := found.board):
        return None
    fix, counts = f"Use {sized_like(shown, board)}", (shown.columns, shown.rows)
    if shown.dictionary and board.dictionary and family_of(shown.dictionary) == family_of(board.dictionary):
        fix = fix.replace(
            shown.dictionary, max(shown.dictionary, board.dictionary, key=DICTIONARIES.__getitem__)
        )
    if shown.kind == "chessboard" and board.columns < board.rows:
        counts = (shown.rows, shown.columns)
        fix = fix.replace(f"{shown.columns}x{shown.rows}", "{}x{}".format(*counts), 1)
    size = "{}x{}".format(*counts)
    described = {
        "chessboard": f"a {'plain ' * bool(board.dictionary)}chessboard of {size} inner corners",
        "charuco": f"a ChArUco board of {size} squares, with markers of {shown.dictionary}",
        "aprilgrid": f"an AprilGrid of {size} tags",
        "circles": f"a grid of {len(shown.points)} circles",
        "acircles": f"an asymmetric grid of {len(shown.points)} circles",
    }.get(shown.kind, f"one marker, of {shown.dictionary}")
    if shown.kind == board.kind == "chessboard" and np.array_equal(
        counts, [board.columns - 1, board.rows - 1]
    ):
        return f"The board has {board.columns}x{board.rows} squares, but its inner corners are what count. {fix}."
    is_same = shown.kind == board.kind and (
        family_of(shown.dictionary) == family_of(board.dictionary) and counts == (board.columns, board.rows)
        if board.dictionary
        else sorted(counts) == sorted((board.columns, board.rows))
    )
    if not is_same:
        return f"There is {described}. {fix}{'' if found.is_whole else ', if all of it shows'}."
    if not _has_other_proportion(board, found):
        return None
    ratio = f"{_proportion(shown):.3g} of {{}}, and not {_proportion(board):.3g}"
    if board.kind == "charuco":
        return f"Its marker size is {ratio.format('a square')}. {fix}, if the square's size is right."
    return f"Its gap is {ratio.format('a tag')}. {fix}."


def _loose_markers(found: Recognition, board: Board | None) -> str | None:
    """On markers that form no board."""
    # Clutter can pass for a marker, and a mottled chessboard for several.
    least = 3 if not board else 1 if board.kind in _LONE_MARKERS else 3 if board.dictionary else 8
    code, markers = max(found.readings, key=lambda each: count_of(each[1]), default=(None, None))
    count = count_of(markers) if markers else 0
    if _mirrored_count(found) >= max(least, count + 1):
        return "There are markers, but mirrored. Turn off the camera's mirroring, or flip the images."
    if not code or not markers or count < least:
        return None
    first, last = markers.ids[0], markers.ids[-1]
    listed = f"{count} markers, with ids from {first} to {last}" if count > 1 else f"marker {first}"
    shown = f"The images show {listed}, of {smallest_dictionary(code.family, last)}"
    if not board or board.kind not in _LONE_MARKERS:
        return f"{shown}, but not as on a ChArUco board or an AprilGrid. For loose markers, run posefit map."
    if code.family != family_of(board.dictionary):
        return f"{shown}. Name that dictionary."
    if code.border == 2:
        return None
    if set(markers.ids.tolist()) & set(board.marker_ids):
        return "Its marker shows, but more than once, or not whole and sharp. Cover any copies."
    return f"The images show {listed}. Check the id."


def _is_mirrored(found: Recognition, board: Board) -> bool:
    """A mirrored ChArUco board is recognised only as a chessboard."""
    return (
        bool(board.dictionary and found.board and not found.board.dictionary) and _mirrored_count(found) > 2
    )


def _mirrored_count(found: Recognition) -> int:
    flipped = (np.ascontiguousarray(image[:, ::-1]) for image in evenly_spaced(found.images, _CHECKED))
    readings = (codes_in(level) for image in flipped for level in levels(image, 600)[:1])
    return max((count_of(each[0][1]) for each in readings if each), default=0)
