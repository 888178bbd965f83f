"""A quick test of whether an image shows any chessboard, since OpenCV's finders are slowest where none is.

Every chessboard holds a patch of 3 × 3 corners. At some level of the image pyramid, these are saddle points a few
pixels apart, of alternating polarity. Such a patch is then verified as a whole board would be.
"""

import math
from collections.abc import Iterator

import numpy as np

from posefit.detection.chess_grid import grown, verified
from posefit.detection.images import Grey, Level, levels
from posefit.detection.order import right_handed
from posefit.detection.saddles import find_saddles
from posefit.detection.sampling import border_distance, grey_at
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import formula, kernel, routine

_REACH = 16  # px between neighbouring corners; larger squares are left to a coarser level
_NEIGHBOURS = 8
_CONVINCING = 15  # verified corners in one grid; clutter may give nine
_TOLERANCE = 0.35  # of a square's side, for perspective and distortion


def may_show_chessboard(image: Grey, columns: int, rows: int) -> bool:
    """False where there is only clutter, or a board that the image's edge cuts off."""
    if columns * rows <= 9:  # a board that is one patch gives no second chance
        return True
    least_corners, examined = min(columns * rows / 2, _CONVINCING), np.empty((0, 2))
    for level, patches in patches_by_level(image):
        seems_whole = len(patches) > 0.75 * (columns - 2) * (rows - 2)
        for patch in patches:
            if (np.abs(examined - patch[1, 1]).max(axis=1) < 2 * level.scale).any():
                continue
            if not (grid := verified(image, right_handed(patch), polished=False)):
                continue
            enough = min(_CONVINCING, columns * rows) if seems_whole else columns * rows
            grid, sides = grown(image, grid, polished=False, enough=enough)
            is_cut_off = any(side.is_cut for side in sides) and all(side.is_end for side in sides)
            if grid.contrasts.size >= least_corners and not is_cut_off:
                return True
            if is_cut_off:
                examined = np.concatenate([examined, grid.pixels.reshape(-1, 2)])
    return False


def patches_by_level(image: Grey) -> Iterator[tuple[Level, Floats]]:
    """Rough patches, (m, 3, 3, 2). The coarsest level is first, so that an image with a board costs little."""
    for level in levels(image, 20):
        yield level, level.to_full(_patches(level.image, find_saddles(level.image))).reshape(-1, 3, 3, 2)


@kernel
def _patches(image: Grey, saddles: Floats) -> Floats:
    """(m, 3, 3, 2): at most one about each saddle."""
    # Each tile of the image has a linked list of its saddles, ended by −1. A border of tiles stays empty.
    heads = np.full((image.shape[0] // _REACH + 3, image.shape[1] // _REACH + 3), -1)
    links = np.empty(len(saddles), np.int64)
    for i in range(len(saddles)):
        tile = _tile_of(saddles[i, 0], saddles[i, 1])
        links[i], heads[tile] = heads[tile], i
    patches, found = np.empty((len(saddles), 3, 3, 2)), 0
    offsets, lines = np.empty((_NEIGHBOURS, 2)), np.empty((_NEIGHBOURS**2, 3, 2))
    for centre in range(len(saddles)):
        count = _grid_lines(offsets, _nearest_opposites(saddles, heads, links, centre, offsets), lines)
        for pair in range(count * count):
            if pair % count < pair // count:
                _span(saddles[centre], lines[pair // count], lines[pair % count], patches[found])
                if _squares_alternate(image, patches[found]) and _snap(saddles, heads, links, patches[found]):
                    found += 1
                    break
    return patches[:found]


@formula
def _distance(a: Floats, b: Floats) -> float:
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2)


@formula
def _tile_of(u: float, v: float) -> tuple[int, int]:
    return int(v) // _REACH + 1, int(u) // _REACH + 1


@routine
def _nearest_opposites(saddles: Floats, heads: Ints, links: Ints, centre: int, offsets: Floats) -> int:
    """Write the offsets of the nearest saddles of opposite polarity and like strength. Returns their count."""
    own, count = saddles[centre], 0
    row, column = _tile_of(own[0], own[1])
    for tile in range(9):
        i = heads[row + tile // 3 - 1, column + tile % 3 - 1]
        while i >= 0:
            agreement = own[2] * saddles[i, 2] + own[3] * saddles[i, 3]
            if -3 * agreement > max(own[2] ** 2 + own[3] ** 2, saddles[i, 2] ** 2 + saddles[i, 3] ** 2):
                count = _insert_by_length(offsets, count, saddles[i, 0] - own[0], saddles[i, 1] - own[1])
            i = links[i]
    return count


@formula
def _insert_by_length(offsets: Floats, count: int, du: float, dv: float) -> int:
    """Keep the shortest offsets, sorted. Returns their new count."""
    slot = count
    while slot > 0 and offsets[slot - 1, 0] ** 2 + offsets[slot - 1, 1] ** 2 > du**2 + dv**2:
        if slot < len(offsets):
            offsets[slot, 0], offsets[slot, 1] = offsets[slot - 1, 0], offsets[slot - 1, 1]
        slot -= 1
    if slot < len(offsets):
        offsets[slot, 0], offsets[slot, 1] = du, dv
    return min(count + 1, len(offsets))


@routine
def _grid_lines(offsets: Floats, count: int, lines: Floats) -> int:
    """Write (offset, 0, offset) for each two that lie on either side of the centre. Returns their count."""
    found = 0
    for i in range(count):
        for j in range(i):
            bend = (offsets[i, 0] + offsets[j, 0]) ** 2 + (offsets[i, 1] + offsets[j, 1]) ** 2
            if bend <= _TOLERANCE**2 * (offsets[i, 0] ** 2 + offsets[i, 1] ** 2) + 2:  # positions are rounded
                for k in range(2):
                    lines[found, 0, k] = offsets[i, k]
                    lines[found, 1, k] = 0
                    lines[found, 2, k] = offsets[j, k]
                found += 1
    return found


@routine
def _span(centre: Floats, across: Floats, down: Floats, patch: Floats) -> None:
    for row in range(3):
        for column in range(3):
            for k in range(2):
                patch[row, column, k] = centre[k] + down[row, k] + across[column, k]


@routine
def _squares_alternate(image: Grey, patch: Floats) -> bool:
    """Whether one diagonal's two squares are clearly darker than the other's, near each of their corners."""
    even, odd = (255.0, 0.0), (255.0, 0.0)  # (darkest, brightest)
    for square in range(4):
        row, column = square // 2, square % 2
        for corner in range(4):
            near = patch[row + corner // 2, column + corner % 2]
            far = patch[row + 1 - corner // 2, column + 1 - corner % 2]
            u, v = 0.7 * near[0] + 0.3 * far[0], 0.7 * near[1] + 0.3 * far[1]
            if not border_distance(image, u, v) > 0:
                return False
            grey = grey_at(image, u, v)
            if row == column:
                even = min(even[0], grey), max(even[1], grey)
            else:
                odd = min(odd[0], grey), max(odd[1], grey)
    return 5 * max(even[0] - odd[1], odd[0] - even[1]) > max(even[1], odd[1]) - min(even[0], odd[0])


@routine
def _snap(saddles: Floats, heads: Ints, links: Ints, patch: Floats) -> bool:
    """Move the patch's four outer corners onto saddles. False unless three of them have one near."""
    centre, snapped = patch[1, 1], 0
    side = min(_distance(patch[0, 1], centre), _distance(patch[1, 0], centre))
    for corner in range(4):
        pixel = patch[corner & 2, 2 * (corner & 1)]
        nearest = _nearest_within(saddles, heads, links, pixel, 1 + _TOLERANCE * side)
        if nearest >= 0:
            pixel[0], pixel[1] = saddles[nearest, 0], saddles[nearest, 1]
            snapped += 1
    return snapped >= 3


@routine
def _nearest_within(saddles: Floats, heads: Ints, links: Ints, pixel: Floats, radius: float) -> int:
    """The index of that saddle; −1 if there is none."""
    row, column = _tile_of(pixel[0], pixel[1])
    if not (0 < row < len(heads) - 1 and 0 < column < heads.shape[1] - 1):
        return -1
    nearest = -1
    for tile in range(9):
        i = heads[row + tile // 3 - 1, column + tile % 3 - 1]
        while i >= 0:
            distance = _distance(saddles[i], pixel)
            if distance < radius:
                nearest, radius = i, distance
            i = links[i]
    return nearest
