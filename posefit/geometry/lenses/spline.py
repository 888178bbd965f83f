"""A smooth grid of corrections to the plane: a uniform B-spline, laid out as in mrcal's splined model.

(x', y') += Σ B_i(x) B_j(y) knots[j, i], where (x, y) is the stereographic plane, 2 tan(θ/2) from the axis.
The knots are evenly spaced about the axis. Past the last whole cell, that cell's polynomial goes on.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import InputError, finite_number
from posefit.geometry.lenses.models import Jacobian
from posefit.runtime.arrays import Floats, Ints, as_floats
from posefit.runtime.compiled import formula, kernel, routine
from posefit.runtime.interned import Interned, address_of, float_at

_ORDER, _COLUMNS, _ROWS, _SPACING, _FIELD_OF_VIEW, _KNOTS = range(6)  # of the interned array
SUPPORT = 16
"""The knots that reach any one point."""
USUAL_KNOTS = 16
"""Along the image's longer side."""
MOST_KNOTS = 1200
"""That a fit moves, in all its cameras. Its memory grows as their square, and its time as their cube."""

Four = tuple[float, float, float, float]


@documented
class Spline:
    """The grid of a `spline` camera. It does not change.

    Args:
        knots: (rows, columns, 2): each knot's correction across and down, in focal lengths.
        field_of_view: The degrees that the grid spans across, less its margin of knots.
        order: 3 for a cubic spline, or 2 for a quadratic one.
    """

    def __init__(self, knots: ArrayLike, field_of_view: float, order: int = 3) -> None:
        values, degrees = as_floats("knots", knots), finite_number("field_of_view", field_of_view)
        if order not in (2, 3):
            raise InputError("order", f"is {order}. Give 3 for a cubic spline, or 2 for a quadratic one.")
        if values.ndim != 3 or values.shape[2] != 2 or min(values.shape[:2]) <= order:
            fix = f"Give at least {order + 1} rows of {order + 1} pairs of numbers."
            raise InputError("knots", f"has shape {values.shape}. {fix}")
        if not np.isfinite(values).all():
            raise InputError("knots", "has a value that is not a finite number. Check the knots.")
        if not 0 < degrees < 360:
            raise InputError("field_of_view", f"is {degrees:g}. Give degrees, between 0 and 360.")
        rows, columns, _ = values.shape
        spacing = 4 * math.tan(math.radians(degrees) / 4) / (columns - order)
        self._interned = Interned(np.append([order, columns, rows, spacing, degrees], values))

    @classmethod
    def with_key(cls, key: float) -> Self:
        """The spline that a lens array's slot stands for, by its `key`."""
        spline = object.__new__(cls)
        spline._interned = Interned.with_key(key)
        return spline

    @property
    def key(self) -> float:
        return self._interned.key

    @property
    def order(self) -> int:
        return int(self._interned.array[_ORDER])

    @property
    def field_of_view(self) -> float:
        return float(self._interned.array[_FIELD_OF_VIEW])

    @property
    def spacing(self) -> float:
        """Between knots, in the plane."""
        return float(self._interned.array[_SPACING])

    @property
    def knots(self) -> Floats:
        array = self._interned.array
        return array[_KNOTS:].reshape(int(array[_ROWS]), -1, 2)

    @property
    def positions(self) -> Floats:
        """(rows, columns, 2): where each knot lies in the plane."""
        steps = [(np.arange(count) - (count - 1) / 2) * self.spacing for count in self.knots.shape[1::-1]]
        return np.stack(np.meshgrid(*steps), axis=-1)

    def with_knots(self, knots: Floats) -> "Spline":
        """The same grid with other values of its `knots`."""
        return Spline(knots.reshape(self.knots.shape), self.field_of_view, self.order)

    def basis(self, plane: Floats) -> tuple[Ints, Floats]:
        """For points (n, 2) of the `plane`, the knots that reach each, counted row by row, and their weights."""
        return _basis(self.key, np.ascontiguousarray(plane))

    def to_dict(self) -> dict[str, Any]:
        """The arguments that make this spline."""
        return {"order": self.order, "field_of_view": self.field_of_view, "knots": self.knots.tolist()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spline) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        rows, columns, _ = self.knots.shape
        return f"<Spline of {columns} x {rows} knots over {self.field_of_view:g}°>"


@formula
def _along(spline: int, coordinate: float, side: int) -> tuple[int, Four, Four, bool]:
    """Along one side: the first knot that reaches here, the weights, their slopes, and whether it is in the grid."""
    order = float_at(spline, _ORDER)
    count = float_at(spline, side)
    by_coordinate = 1.0 / float_at(spline, _SPACING)
    place = coordinate * by_coordinate + 0.5 * (count - order)  # in cells
    first = int(min(place, count - order - 1.0)) if place > 0.0 else 0
    t, is_within = place - first, abs(coordinate * by_coordinate) <= 0.5 * (count - 1.0)
    s = 1.0 - t
    a, b, c = 0.5 * s * s, 0.5 + s * t, 0.5 * t * t
    if order == 2.0:
        return (
            first,
            (a, b, c, 0.0),
            (-s * by_coordinate, (s - t) * by_coordinate, t * by_coordinate, 0.0),
            is_within,
        )
    # De Boor's recursion, from the quadratic weights.
    weights = (
        s * a / 3.0,
        ((2.0 + t) * a + (1.0 + s) * b) / 3.0,
        ((1.0 + t) * b + (2.0 + s) * c) / 3.0,
        t * c / 3.0,
    )
    slopes = -a * by_coordinate, (a - b) * by_coordinate, (b - c) * by_coordinate, c * by_coordinate
    return first, weights, slopes, is_within


@routine
def correction(key: float, x: float, y: float) -> tuple[float, float, Jacobian, bool]:
    """(Δx, Δy), their Jacobian by (x, y), and whether the point lies within the outermost knots."""
    spline = address_of(key)
    if not spline:
        return math.nan, math.nan, (0.0, 0.0, 0.0, 0.0), False
    left, across, across_slopes, is_within_columns = _along(spline, x, _COLUMNS)
    top, down, down_slopes, is_within_rows = _along(spline, y, _ROWS)
    columns, reach = int(float_at(spline, _COLUMNS)), int(float_at(spline, _ORDER)) + 1
    dx = dy = dx_by_x = dx_by_y = dy_by_x = dy_by_y = 0.0
    for j in range(reach):
        first, row_x, row_y, slope_x, slope_y = _KNOTS + 2 * ((top + j) * columns + left), 0.0, 0.0, 0.0, 0.0
        for i in range(reach):
            knot_x, knot_y = float_at(spline, first + 2 * i), float_at(spline, first + 2 * i + 1)
            row_x, row_y = row_x + across[i] * knot_x, row_y + across[i] * knot_y
            slope_x, slope_y = slope_x + across_slopes[i] * knot_x, slope_y + across_slopes[i] * knot_y
        dx, dy = dx + down[j] * row_x, dy + down[j] * row_y
        dx_by_x, dx_by_y = dx_by_x + down[j] * slope_x, dx_by_y + down_slopes[j] * row_x
        dy_by_x, dy_by_y = dy_by_x + down[j] * slope_y, dy_by_y + down_slopes[j] * row_y
    return dx, dy, (dx_by_x, dx_by_y, dy_by_x, dy_by_y), is_within_columns and is_within_rows


@routine
def fill_basis(spline: int, x: float, y: float, knot_idx: Ints, weights: Floats) -> None:
    """The `SUPPORT` knots that reach a point, and their weights. `spline` is an address."""
    columns, last = int(float_at(spline, _COLUMNS)), int(float_at(spline, _ORDER))
    left, across, _, _ = _along(spline, x, _COLUMNS)
    top, down, _, _ = _along(spline, y, _ROWS)
    for j in range(4):
        for i in range(4):  # a quadratic's fourth weights are 0
            knot_idx[4 * j + i] = (top + min(j, last)) * columns + left + min(i, last)
            weights[4 * j + i] = down[j] * across[i]


@kernel
def _basis(key: float, plane: Floats) -> tuple[Ints, Floats]:
    knot_idx, weights = np.empty((len(plane), SUPPORT), np.int64), np.empty((len(plane), SUPPORT))
    for n in range(len(plane)):
        fill_basis(address_of(key), plane[n, 0], plane[n, 1], knot_idx[n], weights[n])
    return knot_idx, weights


def knot_counts(knots: ArrayLike | None, model: str) -> tuple[int, int] | None:
    """Those that the user asks of a calibration, across and down."""
    if knots is None:
        return None
    if model != "spline":
        raise InputError(
            "knots", f"are no part of the {model} model. Leave them out, or use the model spline."
        )
    counts = as_floats("knots", knots).ravel().tolist()
    if len(counts) != 2 or not all(count >= 4 and count.is_integer() for count in counts):
        raise InputError(
            "knots", "takes two counts, across and down, such as 16 and 11. Give at least 4 of each."
        )
    if math.prod(counts) > MOST_KNOTS:
        raise InputError(
            "knots", f"{math.prod(counts):,.0f} are too many to fit. Give at most {MOST_KNOTS:,} in all."
        )
    return int(counts[0]), int(counts[1])


def degrees_across(width: float) -> float:
    """The field of view that has this width in the plane."""
    return math.degrees(4 * math.atan(width / 4))


def plane_of(rays: Floats) -> Floats:
    """(n, 2): the stereographic projection of rays (n, 3) of any length."""
    return np.asarray(2 * rays[:, :2] / (np.sqrt(np.vecdot(rays, rays)) + rays[:, 2])[:, None])


def bending(spline: Spline) -> tuple[Ints, Floats]:
    """A thin plate's energy, as rows of (m, 4) knots and their weights: the second differences."""
    at = np.arange(spline.knots.size // 2).reshape(spline.knots.shape[:2])
    stencils = (
        ((at[:, :-2], at[:, 1:-1], at[:, 2:], at[:, 2:]), (1.0, -2.0, 1.0, 0.0)),
        ((at[:-2], at[1:-1], at[2:], at[2:]), (1.0, -2.0, 1.0, 0.0)),
        (
            (at[:-1, :-1], at[:-1, 1:], at[1:, :-1], at[1:, 1:]),
            math.sqrt(2) * np.array([1.0, -1.0, -1.0, 1.0]),
        ),
    )
    knot_idx = [np.stack(knots, axis=-1).reshape(-1, 4) for knots, _ in stencils]
    weights = [np.tile(each, (len(rows), 1)) for rows, (_, each) in zip(knot_idx, stencils, strict=True)]
    return np.concatenate(knot_idx), np.concatenate(weights)


def normal_matrix(columns: Ints, weights: Floats, size: int) -> Floats:
    """JᵀJ, for sparse rows such as those of `bending`."""
    pairs, products = size * columns[:, :, None] + columns[:, None], weights[:, :, None] * weights[:, None]
    return np.asarray(np.bincount(pairs.ravel(), products.ravel(), size * size).reshape(size, size), float)
