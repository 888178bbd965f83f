"""From images to the board that they show. Markers come first, since a ChArUco board is a chessboard too."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from posefit.detection.finding import search
from posefit.detection.images import Grey, Level, levels
from posefit.detection.markers import Markers
from posefit.detection.recognition.layout import (
    Code,
    board_of_markers,
    coded_board,
    codes_in,
    count_of,
    smallest_dictionary,
)
from posefit.detection.recognition.plain import SeenGrid, largest_grid, likeliest
from posefit.detection.recognition.proportions import Measurement, marker_sides, tag_gaps
from posefit.detection.recognition.samples import sample
from posefit.detection.sources import is_video
from posefit.runtime.arrays import Floats
from posefit.runtime.threads import parallel_map
from posefit.scene.boards import APRILTAG_FAMILIES, Board, parse_board

FEW, _MANY = 8, 32  # images
_IMAGES_MEASURED = 3
_PROBE_SIDE = 700  # px, at least
_MOST_PROBED = 8  # images that are read with every dictionary


class Recognition:
    """What some images show. `board` is None where that is no board; it has no unit."""

    def __init__(self, images: list[Grey], expected: tuple[Code, ...] = ()) -> None:
        self.images = images
        self.board: Board | None = None
        self.is_whole = False  # whether further images are unlikely to show more of it
        self.proportion: Measurement | None = None  # ChArUco's marker ÷ square, or an AprilGrid's gap ÷ tag
        self.readings: list[tuple[Code, Markers]] = []  # of each image that was read with every dictionary
        tried = set()
        for code in self._likely_codes(expected):
            if code not in tried and self._take_coded_board(code):
                return
            tried.add(code)
        if not self._take_plain_board():
            self._take_lone_marker()

    @classmethod
    def of_files(cls, files: list[Path]) -> "Recognition":
        """From a few of their images, or from more where those leave doubt."""
        has_more = len(files) > FEW or any(map(is_video, files))
        return cls.of_samples(lambda count: sample(files, count), has_more)

    @classmethod
    def of_samples(cls, take: Callable[[int], list[Grey]], has_more: bool) -> "Recognition":
        first = cls(take(FEW))
        if first.is_whole or not has_more:
            return first
        second = cls(take(_MANY), first._codes)
        return second if second.board or not first.board else first

    @property
    def _codes(self) -> tuple[Code, ...]:
        return tuple(code for code, markers in self.readings if count_of(markers) > 2)

    @cached_property
    def grids(self) -> list[tuple[Grey, SeenGrid]]:
        grids = zip(self.images, parallel_map(largest_grid, self.images), strict=True)
        return [(image, grid) for image, grid in grids if grid]

    def _likely_codes(self, expected: tuple[Code, ...]) -> Iterator[Code]:
        yield from expected
        for level in self._probes():
            readings = codes_in(level)
            self.readings += readings
            yield from (code for code, markers in readings[:2] if count_of(markers) > 1)

    def _probes(self) -> Iterator[Level]:
        """Where to try every dictionary, which is slow. A grid that shows clearly needs only a close look."""
        yield from levels(self.images[len(self.images) // 2], _PROBE_SIDE)[:1]
        for image, grid in sorted(self.grids, key=lambda each: -_spacing_px(each[1]))[:2]:
            low, high = grid.pixels.min(axis=0), grid.pixels.max(axis=0)
            margin = 1.5 * _spacing_px(grid)
            left, top = np.maximum(low - margin, 0).astype(int)
            right, bottom = (high + margin).astype(int)
            yield from levels(np.ascontiguousarray(image[top:bottom, left:right]), _PROBE_SIDE)[:1]
        if 2 * sum(grid.is_convincing for _, grid in self.grids) <= len(self.images):
            spread = self.images[:: -(-len(self.images) // _MOST_PROBED)]
            yield from (level for image in spread for level in levels(image, _PROBE_SIDE)[:1])
            yield from (level for image in spread[::3] for level in levels(image, _PROBE_SIDE)[1:2])

    def _take_coded_board(self, code: Code) -> bool:
        readings = list(parallel_map(code.read_most, self.images))
        if not (found := board_of_markers(code, readings)):
            return False
        board, is_whole = found
        clearest = sorted(zip(self.images, readings, strict=True), key=lambda each: -_area_px(each[1]))

        def measure(shown: tuple[Grey, Markers]) -> Floats:
            image, markers = shown
            if not count_of(markers) or not (seen := search(image, board, thorough=False)):
                return np.empty(0)
            if board.kind == "aprilgrid":
                return tag_gaps(board, seen)
            return marker_sides(image, board, seen, markers, code.is_inverted)

        samples = np.concatenate(list(parallel_map(measure, clearest[:_IMAGES_MEASURED])))
        if len(samples):
            # A print's ink spreads, which changes a marker's side but moves no corner of a grid.
            # On an AprilGrid under three tags wide, distortion can pass for a change of gap.
            is_charuco = board.kind == "charuco"
            is_exact = not is_charuco and max(board.columns, board.rows) > 2
            self.proportion = Measurement.of(samples, 0.001 if is_exact else 0.012)
            side = self.proportion.rounded if is_charuco else 1 / (1 + self.proportion.rounded)
            board = coded_board(code, board.columns, board.rows, side)
        elif board.kind == "aprilgrid":
            return False  # its corners would rest on a guess
        self.board, self.is_whole = board, is_whole
        return True

    def _take_plain_board(self) -> bool:
        grids = [grid for _, grid in self.grids]
        if not grids:
            return False
        board = likeliest(grids)
        own = [grid for grid in grids if grid.board.text == board.text]
        is_repeated = len(own) >= min(max(len(self.images) / 4, 2), len(self.images))
        if not own[0].is_convincing and (self._codes or not is_repeated):
            return False  # it may be clutter, or the cells of markers
        self.board, self.is_whole = board, sum(1 + grid.is_whole for grid in own) >= 3
        return True

    def _take_lone_marker(self) -> None:
        """Clutter can pass for a marker, but seldom for the same one again and again."""
        counts = Counter((code, int(marker)) for code, markers in self.readings for marker in markers.ids)
        if not counts or any(count_of(markers) > 2 for _, markers in self.readings):
            return
        (code, marker), _ = counts.most_common(1)[0]
        kind = "apriltag" if code.family in APRILTAG_FAMILIES else "aruco"
        board = parse_board(f"{kind}:{marker}:{smallest_dictionary(code.family, marker)}")
        found = sum(parallel_map(lambda image: search(image, board, thorough=False) is not None, self.images))
        if 2 * found >= len(self.images):
            self.board, self.is_whole = board, True


def _spacing_px(grid: SeenGrid) -> float:
    return float(np.linalg.norm(grid.pixels[1] - grid.pixels[0]))


def _area_px(markers: Markers) -> float:
    first, second = (markers.corners[:, 2:] - markers.corners[:, :2]).transpose(1, 2, 0)
    return float(abs(first[0] * second[1] - first[1] * second[0]).sum() / 2)
