"""CSV tables as people and spreadsheets save them. Every error names the line and the column."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import count, islice
from pathlib import Path

import numpy as np

from posefit.errors import InputError
from posefit.formats.text import composed, read_text, shortened
from posefit.runtime.arrays import Floats, Ints, Mask

MAX_LINES = 20_000_000
MAX_TITLE_LINES = 100

_SEPARATORS = "\t;|,"  # where a header has several, the comma is likeliest to be part of a column's name
_SNIFFER = csv.Sniffer()
_SNIFFER.preferred = list(_SEPARATORS)
_MAX_SNIFFED = 1000  # characters
_OTHER_NAMES = {"latitude": "lat", "longitude": "lon", "lng": "lon", "altitude": "height", "alt": "height"}
_TYPOGRAPHY = str.maketrans({"\xa0": "", "\u202f": "", "−": "-"})
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_THOUSANDS_OR_DECIMAL = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


class Table:
    """The rows below the header, which is the first line that has all the columns of one of `forms`.

    Columns other than those and the `optional` ones are ignored.
    """

    def __init__(self, path: Path, forms: Sequence[Sequence[str]], optional: Sequence[str] = ()) -> None:
        self.path = path
        text = read_text(path)
        if text.count("\n") > MAX_LINES:
            raise InputError(str(path), f"has more than the limit of {MAX_LINES:,} lines. Split it.")
        lines = io.StringIO(text)
        self._header_line, self._separator, self._header = self._find_header(lines, forms)
        self.form = next(form for form in forms if set(form) <= set(self._header))
        known = {name for form in [*forms, optional] for name in form}
        self.ignored = [name for name in self._header if name and name not in known]
        self._check_header(known, optional)
        self._cells: list[str] = []  # row after row: one flat list is several times faster than many small
        self._lines: list[int] = []
        self._read_rows(lines)

    def __len__(self) -> int:
        return len(self._lines)

    def __contains__(self, column: str) -> bool:
        return column in self._header

    def names(self, column: str) -> tuple[list[str], Ints]:
        """The column's distinct names in the order met, and each row's index among them."""
        cells = self._column(column)
        joined = "".join(cells)
        names = list(map(name_in if "'" in joined else str.strip, cells))
        if not joined.isascii():
            first_spelling: dict[str, str] = {}
            names = [first_spelling.setdefault(composed(name), name) for name in names]
        index_of = defaultdict[str, int](count().__next__)  # numbers each name as it is first met
        indices = np.fromiter(map(index_of.__getitem__, names), np.int64, len(names))
        if "" in index_of:
            self.refuse(indices == index_of[""], column, "is empty. Give a name, or remove the row.")
        return list(index_of), indices

    def unique_names(self, column: str) -> list[str]:
        names, indices = self.names(column)
        self.refuse_repeats(indices, column, "Keep one of the two rows, or rename one.")
        return names

    def numbers(self, columns: Sequence[str], may_be_empty: bool = False) -> Floats:
        """(rows, columns), finite; NaN for an empty cell, where those are allowed."""
        texts = [self._column(column) for column in columns]
        if self._has_decimal_commas(columns, texts):
            texts = [[cell.replace(",", ".") for cell in cells] for cells in texts]
        numbers = np.column_stack([self._parsed(*pair) for pair in zip(columns, texts, strict=True)])
        if not may_be_empty:
            for column, values in zip(columns, numbers.T, strict=True):
                self.refuse(np.isnan(values), column, "is empty. Give a number, or remove the row.")
        return numbers

    def refuse(self, faulty: Mask, column: str, problem: str) -> None:
        """Raise an error about the first faulty row, if there is one."""
        if faulty.any():
            raise self.error(int(faulty.argmax()), column, problem)

    def refuse_repeats(self, identities: Ints, column: str, fix: str) -> None:
        _, first_rows, inverse = np.unique(identities, return_index=True, return_inverse=True)
        if len(first_rows) < len(self):
            row = int((first_rows[inverse] != np.arange(len(self))).argmax())
            first_line = self._lines[first_rows[inverse[row]]]
            raise self.error(row, column, f"is already given on line {first_line}. {fix}")

    def error(self, row: int, column: str, problem: str) -> InputError:
        """An error about a cell. `problem` follows the cell's text, where it has any."""
        cell = shortened(self._cells[row * len(self._header) + self._header.index(column)].strip())
        place = f"{self.path}, line {self._lines[row]}: {column}"
        return InputError(place, f"{cell!r} {problem}" if cell else problem)

    def header_error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self._header_line}", problem)

    def _find_header(
        self, lines: Iterator[str], forms: Sequence[Sequence[str]]
    ) -> tuple[int, str, list[str]]:
        place, cause, most_found = str(self.path), "has no header", 0
        for number, line in enumerate(islice(lines, MAX_TITLE_LINES), start=1):
            try:
                separator = _SNIFFER.sniff(line[:_MAX_SNIFFED], _SEPARATORS).delimiter
            except csv.Error:  # a title, or an empty line
                continue
            header = _column_names(line, separator)
            for form in forms:
                missing = [name for name in form if name not in header]
                if not missing:
                    return number, separator, header
                if len(form) - len(missing) > most_found:
                    most_found = len(form) - len(missing)
                    place, cause = f"{self.path}, line {number}", f"the header lacks {', '.join(missing)}"
        wanted = " or ".join(",".join(form) for form in forms[:2])
        raise InputError(
            place,
            f"{cause}. Name the columns {wanted}, with commas, semicolons or tabs between them.",
        )

    def _check_header(self, known: Collection[str], optional: Sequence[str]) -> None:
        for name in known:
            if self._header.count(name) > 1:
                raise self.header_error(f"two columns are called '{name}'. Remove or rename one.")
        # To ignore a misspelt optional column would change the result without a word.
        absent = [name for name in optional if name not in self]
        for name in self.ignored:
            if meant := get_close_matches(name, absent, n=1, cutoff=0.75):
                raise self.header_error(
                    f"the column {shortened(name)!r} is unknown. Did you mean '{meant[0]}'? "
                    "If not, give it a different name."
                )

    def _read_rows(self, lines: Iterator[str]) -> None:
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        width, cells, add_line = len(self._header), self._cells, self._lines.append
        line = first_line = self._header_line + 1
        try:
            for row in reader:
                # The first test spares most rows the second.
                if row and (row[0].isalnum() or _holds_data(row)):
                    cells += row if len(row) == width else self._fitted_to_header(row, line)
                    add_line(line)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}", f"{error}. Check the row's quotes.") from None

    def _fitted_to_header(self, row: list[str], line: int) -> list[str]:
        width = len(self._header)
        if "".join(row[width:]).strip():
            raise InputError(
                f"{self.path}, line {line}",
                f"has {len(row)} cells, but the header has {width}. "
                f"Write decimals with a point, and put a name that holds {self._separator!r} in quotes.",
            )
        if len(row) <= max(self._header.index(name) for name in self.form):
            raise InputError(
                f"{self.path}, line {line}",
                f"{shortened(self._separator.join(row))!r} has {len(row)} of the header's {width} cells. "
                "Complete the row, or remove it.",
            )
        return row[:width] + [""] * (width - len(row))

    def _column(self, column: str) -> list[str]:
        return self._cells[self._header.index(column) :: len(self._header)]

    def _has_decimal_commas(self, columns: Sequence[str], texts: Sequence[list[str]]) -> bool:
        """A comma in a number is a decimal mark, unless it could be there to group thousands."""
        joined = ["".join(cells) for cells in texts]
        first = next((index for index, text in enumerate(joined) if "," in text), None)
        if first is None:
            return False
        all_like_thousands = self._separator != ";" and all(
            _THOUSANDS_OR_DECIMAL.fullmatch(cell) for cells in texts for cell in cells if "," in cell
        )
        if all_like_thousands or any("." in text for text in joined):
            cause = (
                "that may mark decimals or thousands" if all_like_thousands else "among numbers with points"
            )
            self.refuse(
                np.array(["," in cell for cell in texts[first]]),
                columns[first],
                f"has a comma {cause}. "
                "Save the table with one decimal mark, best a point, and no thousands separators.",
            )
        return True

    def _parsed(self, column: str, cells: list[str]) -> Floats:
        try:
            values = np.fromiter(map(float, cells), np.float64, len(cells))
            faulty = ~np.isfinite(values)
        except ValueError:
            values = np.fromiter(map(number_in, cells), np.float64, len(cells))
            faulty = np.isinf(values)
        self.refuse(faulty, column, "is not a finite number. Give a number, such as 1.5, or remove the row.")
        return values


def loose_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, where a program printed them: no header, spaces and brackets are all fine."""
    for number, line in enumerate(text.split("\n"), start=1):
        if line.lstrip().startswith("#") and re.search(r"\d\.\d", line):  # but a header may be a comment
            continue
        line = re.sub(r"^\s*\((.*)\),?$", r"\1", line).replace("[", " ").replace("]", " ").strip("# ")
        separator = next((each for each in _SEPARATORS if each in line.strip()), " ")
        if separator != ",":
            line = re.sub(r"(?<=\d),(?=\d)", ".", line)
        if line := line.rstrip(f" {separator}")[: csv.field_size_limit()]:
            yield (
                number,
                list(map(name_in, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))),
            )


def text_cell(text: str) -> str:
    """A cell that a spreadsheet shows, and does not run as a formula."""
    return f"'{text}" if text.lstrip("'").startswith(_FORMULA_STARTS) else text


def name_in(cell: str) -> str:
    """Undoes `text_cell`."""
    name = cell.strip()
    return name.removeprefix("'") if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def _column_names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
    names = [cell.removeprefix("#").strip().lower() for cell in cells]
    names = [_OTHER_NAMES.get(name, name) for name in names]
    while names and not names[-1]:
        names.pop()
    return names


def _holds_data(row: list[str]) -> bool:
    """Whether it is neither empty nor a comment. `#3` may be a point's name."""
    is_comment = row[0].startswith("#") and (len(row) == 1 or row[0].startswith("# "))
    return not is_comment and bool("".join(row).strip())


def number_in(cell: str) -> float:
    """NaN for an empty cell, and infinity for one that holds no finite number."""
    if not cell.strip():
        return math.nan
    try:
        number = float(cell.translate(_TYPOGRAPHY))
    except ValueError:
        return math.inf
    return number if math.isfinite(number) else math.inf


def csv_line(values: Iterable[object]) -> str:
    """A row to write. NaN is left empty, and no text can pass for a formula."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(_csv_cell, values))
    return line.getvalue()


def _csv_cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    return text_cell(str(value))
