"""A robot's poses as controllers and scripts save them: a table, URScript's lines, or a file for each station."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from posefit.errors import InputError
from posefit.formats.robot_conventions import POSE_SIZES, is_valid_pose
from posefit.formats.table import loose_rows, number_in
from posefit.formats.text import MEGABYTE, read_bytes, read_text, shortened
from posefit.formats.yaml_values import parse_yaml
from posefit.runtime.arrays import Floats

_MOST_BYTES = 5 * MEGABYTE
_SUFFIXES = (".yaml", ".yml", ".json", ".txt", ".csv", ".tsv", ".dat", ".pose", ".npy")
_FORMS = "Give a position with a quaternion, a rotation vector or three Euler angles, or a matrix."
_NAME_COLUMNS = ("frame", "photo", "image", "filename", "file", "name", "station", "id", "index")
_ROTATION_COLUMNS = [
    ("rx", "ry", "rz", "rw"),
    ("r0", "r1", "r2", "r3"),
    ("r1", "r2", "r3", "r4"),
    ("rx", "ry", "rz"),
    ("roll", "pitch", "yaw"),
    *map(tuple, ("abc", "wpr", "oat", "uvw")),
]
_UNIT_IN_NAME = re.compile(r"(?<=.)[\W_]+(mm|cm|m|in|deg|rad|degrees|radians)\W*$")
_AXIS_IN_NAME = re.compile(
    r"(?:(q|r|quat\w*|rot\w*|rvec|orient\w*|euler)|t|p|pos\w*|trans\w*|tvec)[\W_]*([w-z0-4])$"
)
_LABELLED_NUMBER = re.compile(r"\b([A-Za-z]\w*)\s*[:=]?\s*([-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?)")


class Station(NamedTuple):
    place: str  # for messages
    name: str | None  # a photo's name or number
    numbers: list[float]
    order: tuple[int, ...] = ()  # where the rotation's numbers have names, their order in the file


class PoseTable(NamedTuple):
    names: list[str] | None
    numbers: Floats  # (n, 6, 7, 12 or 16); where the columns have names, the position is first


def pose_files(path: Path) -> list[Path]:
    """In a folder, the files of the commonest kind, so that photos and notes may lie beside them."""
    if not path.is_dir():
        return [path]
    files = [each for each in path.iterdir() if each.suffix.lower() in _SUFFIXES and each.name[0] != "."]
    if not files:
        raise InputError(str(path), f"holds no poses. Give a file for each station: {' '.join(_SUFFIXES)}.")
    kind = Counter(map(_kind_of, files)).most_common(1)[0][0]
    files = [each for each in files if _kind_of(each) == kind]
    return sorted(files, key=lambda each: [*map(int, re.findall(r"[0-9]+", each.stem))])


def _kind_of(file: Path) -> tuple[str, bool]:
    return file.suffix.lower(), any(map(str.isdigit, file.stem))


def read_robot_poses(path: Path) -> PoseTable:
    files = pose_files(path)
    stations = _stations_in(files[0]) if len(files) == 1 else list(map(_only_station, files))
    if not stations:
        raise InputError(str(path), f"holds no poses. {_FORMS}")
    size = Counter(len(each.numbers) for each in stations).most_common(1)[0][0]
    for station in stations:
        if len(station.numbers) != size:
            problem = f"has {len(station.numbers)} numbers, where the other poses have {size}"
            raise InputError(station.place, f"{problem}. Complete it, or remove it.")
    numbers, names = np.array([each.numbers for each in stations]), [each.name for each in stations]
    # A format names the file's own order, if that is a convention: w first, or the angles reversed.
    if len(orders := {each.order for each in stations}) == 1 and orders <= {(3, 0, 1, 2), (2, 1, 0)}:
        numbers[:, 3:] = numbers[:, 3:][:, stations[0].order]
    if size - 1 in POSE_SIZES and (
        size != 7 or (is_valid_pose(numbers).mean() < 0.5 and _counts(numbers[:, 0]))
    ):
        names = [name or f"{first:.0f}" for name, first in zip(names, numbers[:, 0], strict=True)]
        numbers = numbers[:, 1:]
    if numbers.shape[1] not in POSE_SIZES:
        raise InputError(stations[0].place, f"has {size} numbers. {_FORMS}")
    if not (is_valid := is_valid_pose(numbers)).all():
        what = "a quaternion of length 1" if numbers.shape[1] == 7 else "a rotation matrix"
        raise InputError(stations[is_valid.argmin()].place, f"does not hold {what}. Check its numbers.")
    return PoseTable([name for name in names if name] if all(names) else None, numbers)


def _counts(column: Floats) -> bool:
    return bool((column == column.round()).all() or (np.diff(column) > 0).all())


def _only_station(file: Path) -> Station:
    stations = _stations_in(file)
    if sum(len(each.numbers) for each in stations) > max(POSE_SIZES) or not stations:
        raise InputError(str(file), "does not hold one pose. Keep only the stations' files in its folder.")
    return Station(str(file), file.stem, [number for each in stations for number in each.numbers])


def _stations_in(file: Path) -> list[Station]:
    if file.suffix.lower() == ".npy":
        try:
            array = np.load(io.BytesIO(read_bytes(file, _MOST_BYTES))).astype(float)
        except (ValueError, EOFError, AttributeError):
            raise InputError(str(file), "is not an array of numbers. Save one with numpy.save.") from None
        return _stations_under(str(file), array.tolist())
    text = read_text(file, _MOST_BYTES)
    if file.suffix.lower() in (".yaml", ".yml", ".json"):
        return _stations_under(str(file), parse_yaml(file, text.replace("%YAML:1.0", "", 1)).content)
    return _stations_in_text(file, text)


def _stations_under(place: str, content: Any) -> list[Station]:
    """From a pose, a list of them, or a mapping from names to them."""
    leaves = list(_leaves(content))
    if sum(math.isfinite(number_in(text)) for _, text in leaves) < 3 * min(POSE_SIZES) or _is_one(leaves):
        return [_station(place, leaves)]
    if isinstance(content, dict):
        key, largest = max(content.items(), key=lambda item: len(list(_leaves(item[1]))))
        if len(list(_leaves(largest))) > len(leaves) / 2:
            return _stations_under(f"{place}: {key}", largest)
        return [
            _station(f"{place}: {key}", list(_leaves(each)))._replace(name=key)
            for key, each in content.items()
        ]
    return [_station(f"{place}, pose {k + 1}", list(_leaves(each))) for k, each in enumerate(content)]


def _is_one(leaves: Sequence[tuple[str, str]]) -> bool:
    return [_column_name(key) for key, _ in leaves].count("x") == 1


def _leaves(content: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(content, dict):
        for own, value in content.items():
            # These keys are of OpenCV's matrices, and ROS's messages.
            if own not in (
                "rows",
                "cols",
                "dt",
                "type_id",
                "header",
            ):
                yield from _leaves(value, f"{key}.{own}".lstrip("."))
    elif isinstance(content, list):
        for value in content:
            yield from _leaves(value, key)
    elif content is not None:
        yield key, str(content)


def _stations_in_text(file: Path, text: str) -> list[Station]:
    if urscript := re.findall(r"\bp\[([^\]]*)\]", text):
        return [
            _station(f"{file}, pose {k + 1}", [("", cell) for cell in cells.split(",")])
            for k, cells in enumerate(urscript)
        ]
    header, stations = list[str](), list[Station]()
    for line, cells in loose_rows(text):
        place = f"{file}, line {line}"
        labelled = _LABELLED_NUMBER.findall(" ".join(cells))
        if len(labelled) > 5 and _rotation_columns(dict(labelled)):
            stations.append(_station(place, labelled))  # as in {X 10.0, Y 20.0, ...}
        elif sum(math.isfinite(number_in(cell)) for cell in cells) > min(len(cells) / 2, 5):
            keys = header if len(header) == len(cells) or _rotation_columns(header) else []
            stations.append(_station(place, list(zip_longest(keys, cells, fillvalue=""))))
        elif not stations:
            header = cells
    return _joined_matrices(stations) if all(len(each.numbers) == 4 for each in stations) else stations


def _joined_matrices(rows: list[Station]) -> list[Station]:
    height = 4 if len(rows) > 3 and rows[3].numbers == [0, 0, 0, 1] else 3
    return [
        rows[first]._replace(
            numbers=[number for row in rows[first : first + height] for number in row.numbers]
        )
        for first in range(0, len(rows), height)
    ]


def _station(place: str, cells: list[tuple[str, str]]) -> Station:
    """From pairs of a column's name, if any, and its text."""
    by_name = {_column_name(key): text for key, text in cells}
    name = next((by_name[key] for key in _NAME_COLUMNS if key in by_name), None)
    if rotation := _rotation_columns(by_name):
        texts = [by_name[column] for column in (*"xyz", *rotation)]
    else:
        texts = [text for key, text in cells if _column_name(key) not in _NAME_COLUMNS]
        for end in 0, -1:
            if texts and not name and math.isinf(number_in(texts[end])):
                name = texts.pop(end)
    for text in texts:
        if not math.isfinite(number_in(text)):
            raise InputError(
                place, f"{shortened(text)!r} is not a finite number. Give one, or remove the pose."
            )
    order = tuple(rotation.index(column) for column in by_name if column in rotation)
    return Station(place, name, list(map(number_in, texts)), order)


def _rotation_columns(keys: Iterable[str]) -> tuple[str, ...]:
    """None unless the names tell where the whole pose is."""
    names = set(map(_column_name, keys))
    return next((columns for columns in _ROTATION_COLUMNS if {*"xyz", *columns} <= names), ())


def _column_name(key: str) -> str:
    """`pose.orientation.x` and `qx` are rx; `tx`, `position.x` and `X [mm]` are x."""
    key = _UNIT_IN_NAME.sub("", key.lower().removeprefix("#").strip())
    words = re.split(r"[\W_]+", key)
    for tail in words[-1], "_".join(words[-2:]):
        if axis := _AXIS_IN_NAME.fullmatch(tail):
            return f"r{axis[2]}" if axis[1] else axis[2]
    return words[-1]
