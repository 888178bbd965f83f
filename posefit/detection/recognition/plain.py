"""The counts of a chessboard or a grid of circles."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from posefit.detection.chess_check import patches_by_level
from posefit.detection.chess_grid import grown, verified
from posefit.detection.chessboard import any_grid
from posefit.detection.circles import find_blobs, grid_among
from posefit.detection.images import Grey, levels
from posefit.detection.lattice import chequer, predict, squared_distances
from posefit.detection.order import right_handed
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.boards import MOST_PER_SIDE, Board, parse_board

_CONVINCING = 15  # points; clutter may give nine
_MOST_HARMONIC = 0.1  # of the contrast between middle and rim; a sharp square has 0.5
_SEEDS = 12
_TOLERANCE = 0.3  # of a step between circles, for perspective and distortion
_DIRECTIONS = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, -1), (1, -2)])


class SeenGrid(NamedTuple):
    """The grid that one image shows, which may be part of a larger one."""

    board: Board
    pixels: Floats  # (n, 2)
    is_whole: bool  # whether the board is seen to end on every side

    @property
    def is_convincing(self) -> bool:
        return len(self.pixels) >= _CONVINCING

    def may_be(self, board: Board) -> bool:
        own, other = _extent(self.board), _extent(board)
        return board.kind == self.board.kind and bool((own == other if self.is_whole else own <= other).all())


def _extent(board: Board) -> Floats:
    return np.sort(np.ptp(board.points[:, :2], axis=0))


def likeliest(grids: list[SeenGrid]) -> Board:
    """The board that explains the most points; of those, the one that was seen most often."""

    def support(board: Board) -> tuple[int, int]:
        explained = sum(len(grid.pixels) for grid in grids if grid.may_be(board))
        return explained, sum(grid.board.text == board.text for grid in grids)

    return max((grid.board for grid in grids), key=support)


def largest_grid(image: Grey) -> SeenGrid | None:
    chessboard = _largest(_chessboards(image))
    if chessboard and chessboard.is_whole and chessboard.is_convincing:
        return chessboard
    return max(filter(None, [chessboard, _largest(_circle_grids(image))]), key=_count, default=None)


def _count(grid: SeenGrid) -> int:
    return len(grid.pixels)


def _largest(grids: Iterator[SeenGrid]) -> SeenGrid | None:
    best = None
    for grid in grids:
        best = max(best or grid, grid, key=lambda each: (_count(each), each.is_whole))
        if best.is_whole and best.is_convincing:
            break
    return best


def _chessboards(image: Grey) -> Iterator[SeenGrid]:
    examined = np.full((1, 2), np.inf)

    def proposals() -> Iterator[Floats]:
        for level, patches in patches_by_level(image):
            yield from (p for p in patches if abs(examined - p[1, 1]).max(axis=1).min() > 2 * level.scale)
        for level in levels(image, 600)[:1]:
            yield from any_grid(level)

    for rough in proposals():
        if seed := verified(image, right_handed(rough), polished=False):
            grid, sides = grown(image, seed, polished=False)
            pixels, (rows, columns) = grid.pixels.reshape(-1, 2), sorted(grid.contrasts.shape)
            examined = np.concatenate([examined, pixels])
            has_ends = all(side.share < 0.25 for side in sides)
            if len(pixels) < _CONVINCING and not (has_ends and grid.contrasts.all()):
                continue
            if columns <= MOST_PER_SIDE and not _has_round_squares(image, grid.pixels):
                is_whole = has_ends and not any(side.is_cut for side in sides)
                yield SeenGrid(parse_board(f"chessboard:{columns}x{rows}"), pixels, is_whole)


def _circle_grids(image: Grey) -> Iterator[SeenGrid]:
    """Nothing marks where such a grid ends, so none is known to be whole."""
    for level in (each for size in levels(image, 500)[:2] for each in (size, size.inverted())):
        blobs = find_blobs(level)
        members, cells = _largest_lattice(blobs)
        for board in _rectangles(cells):
            if seen := grid_among(blobs[members], image, board, level.is_inverted, attempts=4):
                board_xy = seen.points[:, :2]
                axes = seen.radius * predict(board_xy, seen.pixels, board_xy)[1]
                if not _are_round(image, seen.pixels, axes, np.ones(len(axes))):
                    return
                yield SeenGrid(board, seen.pixels, is_whole=False)
                if len(seen.ids) >= _CONVINCING:
                    return
                break


def _are_round(image: Grey, centres: Floats, axes: Floats, signs: Floats) -> bool:
    """Whether these shapes are circles, and not squares, on whose rim the grey has a fourth harmonic.

    Gaps between circles can pass for a chessboard's corners, and its dark squares for circles. The `axes`,
    (n, axis, 2), reach the rim of a circle of the same area. The `signs` tell dark shapes from light ones.
    """
    turns = np.exp(2j * np.pi * np.arange(16) / 16)
    offsets = np.concatenate([[[0, 0]], np.column_stack([turns.real, turns.imag])]) @ axes
    pixels = (centres[:, None] + offsets).astype(np.float32)
    greys = signs @ cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR)
    return bool(abs((greys[1:] * turns**4).mean()) < _MOST_HARMONIC * abs(greys[1:].mean() - greys[0]))


def _has_round_squares(image: Grey, corners: Floats) -> bool:
    first, across, down, last = corners[:-1, :-1], corners[:-1, 1:], corners[1:, :-1], corners[1:, 1:]
    axes = np.stack([across - first + last - down, down - first + last - across], axis=2) / 2
    centres = (first + across + down + last).reshape(-1, 2) / 4
    return _are_round(image, centres, axes.reshape(-1, 2, 2) / np.sqrt(np.pi), chequer(*first.shape[:2]))


def _largest_lattice(blobs: Floats) -> tuple[Ints, Ints]:
    """Which blobs lie on one lattice, (n,), and their whole coordinates in some basis of it, (n, 2)."""
    best: dict[int, tuple[int, int]] = {}
    for seed, basis in itertools.islice(_lattice_seeds(blobs), _SEEDS):
        if seed not in best:
            best = max(best, _grown_lattice(blobs, seed, basis), key=len)
    return np.array(list(best), dtype=int), np.array(list(best.values()), dtype=int).reshape(-1, 2)


def _lattice_seeds(blobs: Floats) -> Iterator[tuple[int, Floats]]:
    """Blobs that lie midway between neighbours in two directions, with those steps. The most regular are first."""
    if len(blobs) < 9:
        return
    from scipy.spatial import KDTree

    # To each blob's neighbours, nearest first: (n, 8, 2).
    offsets = blobs[np.asarray(KDTree(blobs).query(blobs, 9)[1])[:, 1:]] - blobs[:, None]
    lengths = np.linalg.norm(offsets, axis=2) + 1e-9
    bends = np.linalg.norm(offsets[:, :, None] + offsets[:, None], axis=3).min(axis=2) / lengths
    cosines = abs((offsets * offsets[:, :1]).sum(axis=2)) / (lengths * lengths[:, :1])
    second: Ints = np.asarray((cosines < 0.8).argmax(axis=1))
    irregularity = np.maximum(bends[:, 0], bends[np.arange(len(blobs)), second])
    for seed in np.argsort(irregularity).tolist():
        if second[seed] and irregularity[seed] < _TOLERANCE:
            yield seed, offsets[seed, [0, second[seed]]]


def _grown_lattice(blobs: Floats, seed: int, basis: Floats) -> dict[int, tuple[int, int]]:
    """Each blob hands its own steps on to its neighbours, so the lattice may bend."""
    cells, taken, waiting = {seed: (0, 0)}, {(0, 0)}, deque([(seed, basis)])
    while waiting:
        blob, steps = waiting.popleft()
        for axis, sign in itertools.product((0, 1), (1, -1)):
            cell = (cells[blob][0] + sign * (1 - axis), cells[blob][1] + sign * axis)
            if cell in taken:
                continue
            distances = squared_distances(blobs, (blobs[blob] + sign * steps[axis])[None])[:, 0]
            nearest = int(distances.argmin())
            if nearest not in cells and distances[nearest] < _TOLERANCE**2 * (steps**2).sum(axis=1).min():
                own = steps.copy()
                own[axis] = sign * (blobs[nearest] - blobs[blob])
                cells[nearest] = cell
                taken.add(cell)
                waiting.append((nearest, own))
    return cells


def _rectangles(cells: Ints) -> list[Board]:
    """The boards that these lattice points fill, largest first.

    In a board's own axes, a symmetric grid fills every cell of a rectangle, and an asymmetric one every other.
    """
    found = []
    for axes in map(np.array, itertools.combinations(_DIRECTIONS, 2) if len(cells) >= 9 else ()):
        area = abs(round(np.linalg.det(axes)))
        xy = cells @ axes.T
        xy -= xy.min(axis=0)
        counts = [np.bincount(coordinate) for coordinate in xy.T]
        is_line = [count > count.max() / 2 for count in counts]  # the rest is clutter
        inside = np.flatnonzero(is_line[0][xy[:, 0]] & is_line[1][xy[:, 1]])
        if area > 2 or len(inside) < max(9, 0.7 * len(cells)):
            continue
        short, long = np.sort(np.ptp(xy[inside], axis=0) + 1).tolist()
        if area == 1:
            options = [("circles", long, short)]
        else:
            options = [("acircles", wide // 2, tall) for wide, tall in ((short, long), (long, short))]
        found += [
            parse_board(f"{kind}:{columns}x{rows}")
            for kind, columns, rows in options
            if columns * rows == len(inside) == short * long / area
            and 3 <= min(columns, rows) <= max(columns, rows) <= MOST_PER_SIDE
        ]
    return sorted(found, key=lambda board: -len(board.points))
