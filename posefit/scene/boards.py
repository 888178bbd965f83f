"""Boards and markers: from a string such as `chessboard:9x6:25mm` to points in the board's own frame."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from posefit.errors import InputError, suggestion
from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.tag_map import read_tag_map

FORMS = {
    "chessboard": ("COLUMNSxROWS[:SQUARE]", "9x6:25mm"),
    "charuco": ("COLUMNSxROWS:SQUARE:MARKER:DICTIONARY", "8x6:30mm:22mm:4x4_50"),
    "circles": ("COLUMNSxROWS[:SPACING]", "10x8:25mm"),
    "acircles": ("COLUMNSxROWS[:SPACING]", "4x11:20mm"),
    "aprilgrid": ("COLUMNSxROWS:TAG:GAP", "6x6:88mm:0.3"),
    "aruco": ("ID:SIDE:DICTIONARY", "7:50mm:4x4_50"),
    "apriltag": ("ID:SIDE:FAMILY", "7:165mm:36h11"),
    "tags": ("FILE:SIDE:FAMILY", "field.json:165mm:36h11"),
}
"""Each kind's fields, and an example of them."""

APRILTAG_FAMILIES = {"16h5": 30, "25h9": 35, "36h10": 2320, "36h11": 587}
DICTIONARIES = {
    **{f"{bits}x{bits}_{count}": count for bits in (4, 5, 6, 7) for count in (50, 100, 250, 1000)},
    "original": 1024,
    "mip_36h12": 250,
    **APRILTAG_FAMILIES,
}
"""How many markers each holds."""

MOST_PER_SIDE = 64
_METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_NUMBER = r"\d{1,9}(?:\.\d*)?|\.\d+"
_SHARE = r"0?\.\d+"
_LENGTH = rf"({_NUMBER})\s*(mm|cm|m|in)?"
_SQUARE = np.array([[-0.5, 0.5, 0], [0.5, 0.5, 0], [0.5, -0.5, 0], [-0.5, -0.5, 0]])
TAG_CORNERS = _SQUARE[:, [2, 0, 1]]
"""Of a marker of side 1 in WPILib's axes: x out of its face, y to the viewer's right, z up."""


@dataclass(frozen=True, eq=False, repr=False)
class Board:
    """A printed target. A point's id is its row in `points`."""

    text: str
    kind: str
    points: Floats  # (n, 3): metres, or spacings without `has_unit`; markers take four rows each
    edges: tuple[tuple[int, int], ...]
    columns: int = 1  # as typed: inner corners, ChArUco squares, circles or tags
    rows: int = 1
    spacing: float = 1.0  # from one square, circle or tag to the next; a lone marker's side
    has_unit: bool = True
    dictionary: str = ""
    marker_side: float = 0.0
    marker_ids: tuple[int, ...] = ()
    files: tuple[Path, ...] = ()  # that it was read from
    is_unmapped: bool = False  # a whole dictionary: each marker's points are in its own frame, as in a map

    def __post_init__(self) -> None:
        self.points.flags.writeable = False

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each point's id as text; in a map, its marker and corner, as in `7_0`."""
        if self.kind == "tags":
            return tuple(f"{marker}_{corner}" for marker in self.marker_ids for corner in range(4))
        return tuple(map(str, range(len(self.points))))

    @cached_property
    def symmetries(self) -> tuple[Ints, ...]:
        """The rotations that map the points onto themselves, but for the identity; none on a coded board.

        If `ids` were read from another end, the true ones are `symmetry[ids]` for one of these.
        """
        if self.dictionary or (self.kind == "acircles" and self.rows % 2):
            return ()
        ids = np.arange(len(self.points)).reshape(self.rows, self.columns)
        quarter_turns = (2, 1, 3) if self.rows == self.columns and self.kind != "acircles" else (2,)
        return tuple(np.rot90(ids, count).ravel() for count in quarter_turns)

    @property
    def has_ambiguous_orientation(self) -> bool:
        """Whether a photo cannot tell the ends apart. A chessboard's colours can, if one count is odd."""
        return bool(self.symmetries) and not (self.kind == "chessboard" and (self.rows + self.columns) % 2)

    def __repr__(self) -> str:
        return f"Board({self.text!r})"


def parse_board(
    text: str | Board, folder: str | PathLike[str] | None = None, unmapped: bool = False
) -> Board:
    """The board that `text` describes. A map's file is looked for in `folder`. `all` needs `unmapped`."""
    if isinstance(text, Board):
        return text
    if not isinstance(text, str):
        raise InputError("board", f"{text!r} is not a board string. Give one such as chessboard:9x6:25mm.")
    kind, _, rest = text.partition(":")
    kind = kind.strip().lower()
    if kind not in FORMS:
        close = "Did you mean 'chessboard'?" if kind.startswith("checker") else suggestion(kind, FORMS)
        raise InputError("board", f"{kind!r} is not a kind of board. {close}")
    form, example = FORMS[kind]
    # A path may hold colons of its own.
    fields = [field.strip() for field in rest.rsplit(":", 2 if kind == "tags" else -1)]
    if all(fields) and (unsized := _without_size(text.strip(), kind, fields)):
        return unsized
    if not all(fields) or not form.count(":") - form.count("[") < len(fields) <= form.count(":") + 1:
        raise InputError("board", f"{text!r} does not read as {kind}:{form}. An example: {kind}:{example}.")
    if kind == "tags":
        fields[0] = str(Path(folder or "") / Path(fields[0]).expanduser())
    if kind in ("aruco", "apriltag") and fields[0].lower() == "all":
        if not unmapped:
            fix = f"Run posefit map on it, and then give tags:map.json:{':'.join(fields[1:])}."
            raise InputError("board", f"{text.strip()} does not say where its markers are. {fix}")
        return _all_markers(text.strip(), *fields[1:])
    return _BUILDERS[kind](text.strip(), kind, *fields)


def _without_size(text: str, kind: str, fields: list[str]) -> Board | None:
    """A board with markers whose first length is left out, and so is the unit: `charuco:8x6:0.75:4x4_50`."""
    first, *rest = fields
    if kind == "charuco" and len(rest) == 2 and re.fullmatch(_SHARE, rest[0]):
        rest[0] += "m"
    elif kind == "aprilgrid" and len(rest) == 1 and re.fullmatch(f"{_SHARE}|1", rest[0]):
        pass
    elif not (
        kind in ("aruco", "apriltag") and len(rest) == 1 and not re.fullmatch(_LENGTH, rest[0].lower())
    ):
        return None
    return replace(_BUILDERS[kind](text, kind, first, "1m", *rest), has_unit=False)


def sized_like(unsized: Board, other: Board) -> str:
    """The string of a board that has no size, with the first length of another of its kind, if that has one."""
    if other.kind != unsized.kind or not other.has_unit:
        return unsized.text
    kind, counts, *rest = unsized.text.split(":")
    if kind == "charuco":
        rest[0] = f"{1000 * unsized.marker_side * other.spacing:.4g}mm"
    return ":".join([kind, counts, other.text.split(":")[2].strip(), *rest])


def _plain_grid(text: str, kind: str, counts: str, size: str | None = None) -> Board:
    columns, rows = _counts(counts, 3)
    spacing = 1.0 if size is None else length_in_metres(size)
    points = _lattice(np.arange(columns), np.arange(rows))
    edges = _grid_edges(columns, rows)
    if kind == "acircles":
        points[:, 0] = 2 * points[:, 0] + points[:, 1] % 2
        edges = _diagonal_edges(columns, rows)
    return Board(text, kind, points * spacing, edges, columns, rows, spacing, size is not None)


def _charuco(text: str, kind: str, counts: str, square: str, marker: str, dictionary: str) -> Board:
    columns, rows = _counts(counts, 3)
    spacing, side = length_in_metres(square), length_in_metres(marker)
    if side >= spacing:
        raise InputError(
            "board", f"a marker of {marker} does not fit in a square of {square}. Give the square first."
        )
    points = _lattice(np.arange(1, columns), np.arange(1, rows)) * spacing
    markers = _markers(dictionary, side, tuple(range(columns * rows // 2)))
    return Board(text, kind, points, _grid_edges(columns - 1, rows - 1), columns, rows, spacing, **markers)


def _aprilgrid(text: str, kind: str, counts: str, tag: str, gap: str) -> Board:
    columns, rows = _counts(counts, 1)
    side = length_in_metres(tag)
    if not re.fullmatch(_NUMBER, gap) or not 0 < float(gap) <= 1:
        raise InputError(
            "board", f"the gap {gap!r} is not a share of the tag. Give gap ÷ tag, from 0 to 1, such as 0.3."
        )
    spacing = side * (1 + float(gap))
    xs, ys = (np.add.outer(np.arange(count) * spacing, [0, side]).ravel() for count in (columns, rows))
    width = 2 * columns

    def is_within_tag(a: int, b: int) -> bool:
        row, column = divmod(a, width)
        return (column if b == a + 1 else row) % 2 == 0

    outlines = tuple((a, b) for a, b in _grid_edges(width, 2 * rows) if is_within_tag(a, b))
    markers = _markers("36h11", side, tuple(range(columns * rows)))
    return Board(text, kind, _lattice(xs, ys), outlines, columns, rows, spacing, **markers)


def _marker(text: str, kind: str, number: str, size: str, dictionary: str) -> Board:
    if not re.fullmatch(r"\d{1,9}", number):
        raise InputError("board", f"{number!r} is not a marker's id. Give a whole number, such as 7, or all.")
    side = length_in_metres(size)
    markers = _markers(dictionary, side, (int(number),))
    return Board(text, kind, _SQUARE * side, _outlines(1), spacing=side, **markers)


def _tag_map(text: str, kind: str, path: str, size: str, dictionary: str) -> Board:
    board = board_of_map(text, read_tag_map(Path(path)), length_in_metres(size), dictionary)
    return replace(board, files=(Path(path),))


def _all_markers(text: str, size: str, dictionary: str) -> Board:
    side = length_in_metres(size)
    count = DICTIONARIES[_markers(dictionary, side, (0,))["dictionary"]]
    markers, points = _markers(dictionary, side, tuple(range(count))), np.tile(TAG_CORNERS * side, (count, 1))
    return Board(text, "tags", points, _outlines(count), spacing=side, is_unmapped=True, **markers)


def board_of_map(text: str, world_from_tags: Mapping[int, Pose], side: float, dictionary: str) -> Board:
    markers = _markers(dictionary, side, tuple(world_from_tags))
    points = np.concatenate([pose.apply(TAG_CORNERS * side) for pose in world_from_tags.values()])
    return Board(text, "tags", points, _outlines(len(world_from_tags)), spacing=side, **markers)


_BUILDERS: dict[str, Callable[..., Board]] = {
    "chessboard": _plain_grid,
    "circles": _plain_grid,
    "acircles": _plain_grid,
    "charuco": _charuco,
    "aprilgrid": _aprilgrid,
    "aruco": _marker,
    "apriltag": _marker,
    "tags": _tag_map,
}


def _counts(field: str, least: int) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})\s*[x×]\s*(\d{1,9})", field.lower())
    if not match:
        raise InputError("board", f"{field!r} is not columns x rows. Give two whole numbers, such as 9x6.")
    columns, rows = map(int, match.groups())
    if min(columns, rows) < least or max(columns, rows) > MOST_PER_SIDE:
        raise InputError("board", f"{field} is out of range. Give {least} to {MOST_PER_SIDE} on each side.")
    return columns, rows


def length_in_metres(field: str, place: str = "board") -> float:
    match = re.fullmatch(_LENGTH, field.lower())
    if not match or not float(match[1]):
        raise InputError(
            place, f"{field!r} is not a length. Give a number above 0 in mm, cm, m or in, such as 24.5mm."
        )
    if not match[2]:
        likely = "m" if float(match[1]) < 1 else "mm"
        raise InputError(place, f"the length {field} has no unit. Add one, as in {field}{likely}.")
    return float(match[1]) * _METRES[match[2]]


def _markers(dictionary: str, side: float, ids: tuple[int, ...]) -> dict[str, Any]:
    """The fields of a board that has markers. OpenCV's and AprilTag's spellings of a name are taken too."""
    name = re.sub(r"^(dict_)?(aruco_|apriltag_|tag)?", "", dictionary.lower())
    if name not in DICTIONARIES:
        raise InputError("board", f"{dictionary!r} is not a dictionary. {suggestion(name, DICTIONARIES)}")
    if max(ids) >= DICTIONARIES[name]:
        raise InputError(
            "board",
            f"it needs marker {max(ids)}, but {name} ends at {DICTIONARIES[name] - 1}. "
            "Check the numbers, or name a larger dictionary.",
        )
    return {"dictionary": name, "marker_side": side, "marker_ids": ids}


def _lattice(xs: Floats | Ints, ys: Floats | Ints) -> Floats:
    """(len(ys) · len(xs), 3), row by row."""
    return np.stack(np.meshgrid(xs, ys, [0.0]), axis=-1).reshape(-1, 3)


def _grid_edges(columns: int, rows: int) -> tuple[tuple[int, int], ...]:
    count = columns * rows
    along_rows = [(i, i + 1) for i in range(count) if (i + 1) % columns]
    return (*along_rows, *((i, i + columns) for i in range(count - columns)))


def _diagonal_edges(columns: int, rows: int) -> tuple[tuple[int, int], ...]:
    return tuple(
        (row * columns + column, (row + 1) * columns + below)
        for row in range(rows - 1)
        for column in range(columns)
        for below in (column - 1 + row % 2, column + row % 2)
        if 0 <= below < columns
    )


def _outlines(markers: int) -> tuple[tuple[int, int], ...]:
    return tuple((4 * marker + i, 4 * marker + (i + 1) % 4) for marker in range(markers) for i in range(4))
