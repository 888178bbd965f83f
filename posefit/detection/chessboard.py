"""Chessboards. OpenCV's finders propose a grid, cheapest first; it counts only once it is verified."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from posefit.detection.detection import Detection
from posefit.detection.images import Grey, Level, levels
from posefit.detection.junctions import refine_junctions
from posefit.detection.lattice import chequer, line_shapes, misplacement, polish, predict
from posefit.detection.order import downwardness, front_on
from posefit.engine.arrays import Floats
from posefit.scene.boards import Board

_REACH = (0.5, 0.45)  # in squares, along an edge and across it
_MOST_ASYMMETRY = 0.6
_MOST_LOST = 0.2  # of the corners
_LARGE = 1500  # px; on longer sides a search that fails takes seconds
_ADAPTIVE, _NORMALISED = cv2.CALIB_CB_ADAPTIVE_THRESH, cv2.CALIB_CB_NORMALIZE_IMAGE


class Grid(NamedTuple):
    """Verified corners. One that is spoilt has a contrast of 0, and a pixel that is only predicted."""

    pixels: Floats  # (rows, columns, 2)
    contrasts: Floats  # (rows, columns); positive where the square towards the next row and column is dark

    @property
    def starts_dark(self) -> bool:
        return bool(self.contrasts.ravel() @ chequer(*self.contrasts.shape) > 0)

    def turned(self) -> "Grid":
        """By a quarter, which brings each corner's other pair of squares to the front."""
        return Grid(np.rot90(self.pixels), -np.rot90(self.contrasts))


class _Side(NamedTuple):
    """The row that would come next on one side of a grid."""

    longer: Floats  # the grid's pixels with that row
    share: float  # of its corners, how many are there
    is_cut: bool  # whether it clearly leaves the image


def find_chessboard(image: Grey, board: Board, thorough: bool) -> Detection | None:
    for proposal in _proposals(image, (board.columns, board.rows), thorough):
        if not (grid := verified(image, front_on(proposal))):
            continue
        grid, sides = grown(image, grid)
        counts, wanted = np.sort(grid.contrasts.shape), np.sort([board.rows, board.columns])
        if (counts == wanted).all():
            return None if any(side.share > 0.5 for side in sides) else _from_first_corner(board, grid)
        ends_here = (
            all(side.is_cut or side.share == 0 for side in sides) and counts.prod() >= wanted.prod() / 3
        )
        if ends_here or (counts > wanted).any():
            return None  # the board is cut off, or of another size: no other finder will do better
    return None


def follow_chessboard(
    image: Grey, board: Board, expected: Floats, polished: bool = False
) -> Detection | None:
    """The board whose corners lie within a third of a square of `expected`.

    A grid that has slipped by a square cannot pass: its last row lies on the board's rim.
    """
    if not (grid := verified(image, expected.reshape(board.rows, board.columns, 2), polished)):
        return None
    is_reversed = not (board.looks_the_same_turned or grid.starts_dark)
    return _detection(board, grid.turned().turned() if is_reversed else grid)


def verified(image: Grey, rough: Floats, polished: bool = True) -> Grid | None:
    """The refined corners, if they are junctions, dark and light alternate, and no square folds over."""
    rows, columns, _ = rough.shape
    xs, ys = np.arange(float(columns)), np.arange(float(rows))
    tangents, bends = line_shapes(rough, xs, ys, np.zeros((rows * columns, 2, 2)))
    pixels, contrasts, asymmetries = refine_junctions(
        image, rough.reshape(-1, 2), tangents, bends, _REACH, False
    )
    lost = asymmetries > _MOST_ASYMMETRY
    if np.count_nonzero(lost) > 1.5 * _MOST_LOST * len(lost):
        return None
    if lost.any():  # OpenCV may put a corner of a sound grid half a square off
        places = _places(rows, columns)
        starts, axes = predict(places[~lost], pixels[~lost], places[lost])
        again, contrasts[lost], asymmetries[lost] = refine_junctions(
            image, starts, axes, np.zeros_like(axes), _REACH, False
        )
        pixels[lost] = np.where(asymmetries[lost, None] > _MOST_ASYMMETRY, np.nan, again)
    if polished:
        pixels, contrasts, asymmetries = polish(image, pixels.reshape(rough.shape), xs, ys, tangents, _REACH)
    grid = _without_spoilt(Grid(pixels.reshape(rough.shape), contrasts.reshape(rows, columns)), asymmetries)
    return grid if grid and _is_smooth(grid.pixels) else None


def _without_spoilt(grid: Grid, asymmetries: Floats) -> Grid | None:
    """A glint or a finger may spoil a few corners, but never most of a row: that is how a wrong grid looks."""
    shape, pixels, contrasts = grid.contrasts.shape, grid.pixels.reshape(-1, 2), grid.contrasts.ravel()
    alternating = contrasts * chequer(*shape) * (1 if grid.starts_dark else -1)
    is_weak = (asymmetries > _MOST_ASYMMETRY / 4) | (
        alternating <= abs(contrasts).sum() / (2 * len(contrasts))
    )
    if not is_weak.any():
        return grid
    lost = (asymmetries > _MOST_ASYMMETRY) | (alternating <= 0)
    lines, places = lost.reshape(shape), _places(*shape)
    if lost.mean() > _MOST_LOST or max(lines.mean(axis=0).max(), lines.mean(axis=1).max()) > 0.5:
        return None
    # A corner that passed only narrowly must also lie where the others put it.
    if (doubtful := is_weak & ~lost).any():
        misplaced = misplacement(places[~lost], pixels[~lost])  # a wide lens misplaces them all a little
        lost[doubtful] = misplaced[doubtful[~lost]] > 0.06 + 4 * np.median(misplaced)
    if lost.mean() > 2 * _MOST_LOST:
        return None
    if lost.any():
        pixels[lost], contrasts[lost] = predict(places[~lost], pixels[~lost], places[lost])[0], 0
    return Grid(pixels.reshape(*shape, 2), contrasts.reshape(shape))


def _is_smooth(grid: Floats) -> bool:
    """Whether each step along a line is much like the last. A skipped pair of squares triples it."""
    corners = grid.view(complex)[..., 0]
    across, down = corners[:, 1:] - corners[:, :-1], corners[1:] - corners[:-1]
    for steps in (across.T, down):
        lengths = abs(steps)
        if (abs(steps[1:] - steps[:-1]) > 1.1 * np.minimum(lengths[1:], lengths[:-1])).any():
            return False
    return bool((across[:-1].conj() * down[:, :-1]).imag.min() > 0)


def grown(image: Grey, grid: Grid) -> tuple[Grid, list[_Side]]:
    """The grid with every further whole row and column that the image shows, and what lies beyond it."""
    sides: list[_Side] = []
    while len(sides) < 4:
        side = _next_row(image, grid)
        if side.share > 0.75 and (longer := verified(image, side.longer)):
            grid, sides = longer, []
        else:
            grid, sides = grid.turned(), [*sides, side]
    return grid, sides


def _next_row(image: Grey, grid: Grid) -> _Side:
    """Each column goes on with the cross-ratio of even steps. In complex numbers that follows arcs too."""
    last = grid.pixels[-3:] @ [1, 1j]
    before, latest = np.diff(last, axis=0)
    step = latest * (before + latest) / (3 * before - latest)
    starts, axes = (
        np.stack([z.real, z.imag], axis=-1)
        for z in (last[-1] + step, np.column_stack([np.gradient(last[-1] + step), step]))
    )
    pixels, contrasts, asymmetries = refine_junctions(image, starts, axes, np.zeros_like(axes), _REACH, False)
    there = (asymmetries < _MOST_ASYMMETRY * 0.75) & (
        contrasts * grid.contrasts[-1] < -0.4 * grid.contrasts[-1] ** 2
    )
    doubt = 0.08 * np.linalg.norm(axes, axis=2).max(axis=1, keepdims=True)  # of the prediction, in pixels
    outside = (starts < -doubt) | (starts > np.array(image.shape[::-1]) + doubt)
    row = np.where(there[:, None], pixels, starts)
    return _Side(np.concatenate([grid.pixels, row[None]]), float(there.mean()), bool(outside.any()))


def _places(rows: int, columns: int) -> Floats:
    return np.indices((rows, columns), dtype=float)[::-1].reshape(2, -1).T


def _from_first_corner(board: Board, grid: Grid) -> Detection:
    """In the order of OpenCV's classic finder: the square between the first corners is dark."""
    turns = [grid]
    for _ in range(3):
        turns.append(turns[-1].turned())
    fitting = [turn for turn in turns if turn.contrasts.shape == (board.rows, board.columns)]
    readings = [turn for turn in fitting if turn.starts_dark] or fitting
    return _detection(board, max(readings, key=lambda turn: downwardness(turn.pixels)))


def _detection(board: Board, grid: Grid) -> Detection:
    ids = np.flatnonzero(grid.contrasts)
    return Detection.of(board, ids, grid.pixels.reshape(-1, 2)[ids])


def _proposals(image: Grey, size: tuple[int, int], thorough: bool) -> Iterator[Floats]:
    """Grids of (rows, columns, 2); not all are of the size asked for."""
    sizes = levels(image, 300)
    modest = [level for level in sizes if level.side <= _LARGE]
    large = sizes[len(modest) :]
    for level in modest[:1]:
        yield from _classic(_evenly_lit(level), size, 0)
    for level in modest[1:] or modest:
        yield from _classic(level, size, 0)
    for level in modest if thorough else []:
        yield from _classic(level if level is modest[0] else _evenly_lit(level), size, 0)
        yield from any_grid(level)
        yield from _classic(level, size, _ADAPTIVE)
    for level in large:
        yield from _classic(_evenly_lit(level), size, cv2.CALIB_CB_FAST_CHECK)
    for level in modest[-1:] if thorough else []:
        yield from _classic(level, size, _ADAPTIVE | _NORMALISED)
        yield from _classic(level.inverted(), size, _ADAPTIVE)
        yield from _sector_based(level, size, _NORMALISED | cv2.CALIB_CB_EXHAUSTIVE)
        yield from _sector_based(large[0] if large else level, size, 0 if large else cv2.CALIB_CB_ACCURACY)


def _evenly_lit(level: Level) -> Level:
    """One threshold serves on this as well as OpenCV's adaptive ones do, and fails four times as soon."""
    window = level.side // 8 | 1
    return level.showing(cv2.divide(level.image, cv2.blur(level.image, (window, window)), scale=128))


def any_grid(level: Level) -> Iterator[Floats]:
    """A grid of whatever size, or part of one."""
    return _sector_based(level, (3, 3), cv2.CALIB_CB_LARGER | cv2.CALIB_CB_EXHAUSTIVE)


def _classic(level: Level, size: tuple[int, int], flags: int) -> Iterator[Floats]:
    found, corners = cv2.findChessboardCorners(level.image, size, flags=flags)
    if found:
        yield level.to_full(corners).reshape(size[1], size[0], 2)


def _sector_based(level: Level, size: tuple[int, int], flags: int) -> Iterator[Floats]:
    cv2.setRNGSeed(0)  # it draws from the thread's generator, so the result would depend on earlier photos
    try:
        found, corners, layout = cv2.findChessboardCornersSBWithMeta(level.image, size, flags)
    except cv2.error:  # it asserts, rather than fails, on some clutter
        return
    if found and layout is not None and corners.size == 2 * layout.size:
        yield level.to_full(corners).reshape(*layout.shape, 2)
