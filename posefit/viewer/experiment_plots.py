"""An experiment's plots. One swept key runs along the x axis, and the others make the lines."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import (
    LogLocator,
    NullFormatter,
    NullLocator,
    PercentFormatter,
)

from posefit.experiments.table import Table, label_of, value_text
from posefit.formats.text import shortened
from posefit.record import Record
from posefit.viewer import theme

MOST_LINES, MOST_BARS = 16, 60

_WIDTH = 13.0  # inches
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1b2430")
_BOUND: dict[str, Any] = {"linewidth": 8, "alpha": 0.2, "zorder": 1.8}  # wide, since good fits lie on it
_MARKERS = "osD^vPX"
_UNITS = {
    **dict.fromkeys(["sigma", "bias", "outlier_px", "centre_sigma", "max_error"], "px"),
    **dict.fromkeys(["angle", "tilt", "start_error", "frozen_error"], "degrees"),
    **dict.fromkeys(["focal", "centre"], "px"),
    **dict.fromkeys(["position", "target", "distance", "point_sigma"], "scene units"),
}
_TITLES = {"position": "Camera's position", "target": "Target, from the camera"}
_MEASURES = {"rms": "RMS error", "spread": "spread", "bias": "bias"}
_REACH = ("rms", "spread_high", "bound")  # what the axes of error must show
_SHARE_TITLES = {
    "good": "Called good",
    "good_but_wrong": "Called good, but far off",
    "coverage": "Coverage of the 95% intervals",
    "near_truth": "Within five bounds of the truth",
    "flipped": "Flipped to the mirror pose",
}


def error_figure(table: Table) -> Figure:
    """A row for each quantity: its RMS error, and the spread and bias that make it up."""
    sweep = _Sweep(table)
    figure, grid = _figure(len(table.quantities), len(_MEASURES))
    for quantity, row in zip(table.quantities, grid, strict=True):
        for (measure, words), axes in zip(_MEASURES.items(), row, strict=True):
            sweep.draw(
                axes, f"{quantity}_{measure}", f"{_TITLES.get(quantity, quantity.capitalize())}: {words}"
            )
        rms_axes, spread_axes, bias_axes = row
        for axes in rms_axes, spread_axes:
            sweep.draw_bound(axes, f"{quantity}_bound")
            _scale_lengths(axes, np.concatenate([table[f"{quantity}_{end}"] for end in _REACH]))
        _scale_from_zero(bias_axes, table[f"{quantity}_bias_high"])  # or its intervals could not reach 0
        rms_axes.set_ylabel(_with_unit(quantity), color=theme.FAINT)
    bound = Line2D([], [], color=theme.FAINT, label="Cramér-Rao bound", **_BOUND)
    interval = Line2D(
        [], [], color=theme.FAINT, linestyle="", marker="|", markersize=12, label="95% interval"
    )
    sweep.add_legend(figure, [bound, interval])
    return figure


def trust_figure(table: Table) -> Figure:
    """What the fits claimed against what was so, and the iterations that they took."""
    sweep, shares = _Sweep(table), [name for name in _SHARE_TITLES if name in table.columns]
    figure, grid = _figure(math.ceil((len(shares) + 1) / 3), 3)
    panels = iter(grid.flat)
    levels = []
    for name, axes in zip(shares, panels, strict=False):
        sweep.draw(axes, name, _SHARE_TITLES[name])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        top = 1.0 if name not in ("good_but_wrong", "flipped") else max(0.08, *np.nan_to_num(table[name]))
        axes.set_ylim(-0.05 * top, 1.05 * top)
        if name == "coverage":
            levels.append(
                axes.axhline(
                    0.95, color=theme.FAINT, linestyle="--", linewidth=1, zorder=1, label="95%, as claimed"
                )
            )
    sweep.draw(axes := next(panels), "iterations", "Iterations, on average")
    _scale_lengths(axes, table["iterations"])
    for unused in panels:
        unused.remove()
    sweep.add_legend(figure, levels)
    return figure


def verdict_figure(table: Table) -> Figure:
    """A bar for each cell. Of too many, those that are least often good."""
    shown = sorted(np.argsort(table["good"], kind="stable")[:MOST_BARS].tolist())
    rows = [table[index] for index in shown]
    figure, ((axes,),) = _figure(1, 1, height=1.3 + 0.26 * len(rows))
    positions, left = np.arange(len(rows)), np.zeros(len(rows))
    for name, verdict in theme.VERDICTS.items():
        shares = np.array([row[name] for row in rows])
        colour = theme.FAINT if name == "not_converged" else verdict.colour  # or it would merge with poor_fit
        bars = axes.barh(
            positions, shares, 0.8, left, color=colour, edgecolor=theme.PAPER, label=verdict.title
        )
        labels = [f"{share:.0%}" if share >= 0.04 else "" for share in shares]
        axes.bar_label(bars, labels, label_type="center", color=theme.PAPER, fontsize=9)
        left += shares
    labels = [_label(row, table.swept) or "all trials" for row in rows]
    axes.set_yticks(positions, labels, parse_math=False, color=theme.INK)
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False)
    cut = f", in the {len(rows)} of {len(table):,} cells least often good" if len(rows) < len(table) else ""
    _set_title(axes, f"Verdicts{cut}")
    figure.legend(loc="outside lower center", ncols=len(theme.VERDICTS), frameon=False)
    return figure


class _Sweep:
    """The rows as lines. The x axis is the key with the most values, and one of numbers if there is any."""

    def __init__(self, table: Table) -> None:
        values = {key: list(dict.fromkeys(row[key] for row in table)) for key in table.swept}
        varied = [key for key in values if len(values[key]) > 1] or list(values)
        self._key = max(varied, key=lambda key: (_are_numbers(values[key]), len(values[key])), default="")
        self._values = values.get(self._key, [""])
        self._is_numeric = _are_numbers(self._values) and len(self._values) > 1
        lines: dict[str, list[Record]] = {}
        for row in table:
            lines.setdefault(_label(row, [key for key in varied if key != self._key]), []).append(row)
        self._line_count = len(lines)
        self._lines = {label: sorted(rows, key=self._x) for label, rows in list(lines.items())[:MOST_LINES]}

    def _x(self, row: Record) -> float:
        value = row.get(self._key, "")
        return float(value if self._is_numeric else self._values.index(value))

    def _style(self, index: int) -> dict[str, Any]:
        count = len(self._lines)
        colour = _COLOURS[index] if count <= len(_COLOURS) else colormaps["turbo"]((index + 0.5) / count)
        # Later marks are smaller, so that lines which coincide all show.
        size = 7.5 - 3.5 * index / (count - 1) if count > 1 else 5.5
        return {"color": colour, "marker": _MARKERS[index % len(_MARKERS)], "markersize": size}

    def _positions(self, index: int, rows: list[Record]) -> Any:
        """Lines over names stand side by side."""
        aside = 0 if self._is_numeric else 0.5 * ((index + 0.5) / len(self._lines) - 0.5)
        return np.array([self._x(row) + aside for row in rows])

    def draw(self, axes: Axes, column: str, title: str) -> None:
        for index, rows in enumerate(self._lines.values()):
            x, style = self._positions(index, rows), self._style(index)
            axes.plot(x, _finite(rows, column), linestyle="-" if self._is_numeric else "", **style)
            if f"{column}_low" in rows[0]:
                axes.vlines(
                    x, _finite(rows, f"{column}_low"), _finite(rows, f"{column}_high"), style["color"]
                )
        _set_title(axes, title)
        self._label_x(axes)

    def draw_bound(self, axes: Axes, column: str) -> None:
        for index, rows in enumerate(self._lines.values()):
            x = self._positions(index, rows)
            bounds = _finite(rows, column)
            colour = self._style(index)["color"]
            if self._is_numeric:
                axes.plot(x, bounds, color=colour, solid_capstyle="round", **_BOUND)
            else:
                reach = 0.22 / len(self._lines)
                axes.hlines(bounds, x - reach, x + reach, colour, **_BOUND)

    def _label_x(self, axes: Axes) -> None:
        values = self._values
        axes.set_xlabel(_with_unit(self._key), color=theme.FAINT)
        if not self._is_numeric:
            names = [shortened(value_text(value), 24) for value in values]
            slant: dict[str, Any] = (
                {"rotation": 25, "ha": "right"} if len(values) * max(map(len, names)) > 42 else {}
            )
            axes.set_xticks(range(len(values)), names, parse_math=False, **slant)
            axes.set_xlim(-0.5, len(values) - 0.5)
            return
        # Values that grow by a factor are evenly spaced in logarithms.
        ordered = np.sort(values)
        if len(values) > 2 and ordered[0] > 0 and _unevenness(np.log(ordered)) < _unevenness(ordered):
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
            ordered = np.log(ordered)
        axes.xaxis.set_major_formatter("{x:g}")
        if len(values) <= 9 and _unevenness(ordered) < 2.5:
            axes.set_xticks(values)

    def add_legend(self, figure: Figure, more: list[Line2D]) -> None:
        lines = [
            Line2D([], [], label=label, **self._style(index))
            for index, label in enumerate(self._lines)
            if label
        ]
        if not (handles := lines + more):
            return
        longest = max(len(str(handle.get_label())) for handle in handles)
        legend = figure.legend(
            handles=handles,
            loc="outside lower center",
            ncols=max(1, min(len(handles), 150 // (longest + 8))),
            frameon=False,
            title=f"The first {MOST_LINES} of {self._line_count} lines"
            if self._line_count > MOST_LINES
            else None,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)


def _figure(rows: int, columns: int, height: float | None = None) -> tuple[Figure, Any]:
    figure = Figure(
        (_WIDTH, height or 0.6 + 3.3 * rows),
        dpi=110,
        facecolor=theme.PAPER,
        layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1),
    )
    FigureCanvasAgg(figure)
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(theme.FAINT)
        axes.tick_params(which="both", colors=theme.FAINT, labelsize=9)
        axes.grid(color=theme.RULE, linewidth=0.7)
        axes.set_axisbelow(True)
    return figure, grid


def _scale_lengths(axes: Axes, values: Any) -> None:
    """Logarithmic over a wide range. What is only rounding is left below the axis."""
    values = values[np.isfinite(values)]
    values = values[values > 1e-7 * values.max(initial=0)]
    if not len(values) or values.max() < 6 * values.min():
        _scale_from_zero(axes, values)
        return
    axes.set(yscale="log", ylim=(values.min() / 2, values.max() * 2))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 100 * values.min() else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _scale_from_zero(axes: Axes, values: Any) -> None:
    top = values[np.isfinite(values)].max(initial=0) or 1
    axes.set_ylim(-0.03 * top, 1.15 * top)
    axes.yaxis.set_major_formatter("{x:g}")


def _set_title(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold", color=theme.INK)


def _with_unit(name: str) -> str:
    return f"{name} ({_UNITS[name]})" if name in _UNITS else name


def _label(row: Record, keys: Sequence[str]) -> str:
    return shortened(label_of({key: row[key] for key in keys}), 80)


def _are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _unevenness(ordered: Any) -> float:
    """The mean gap over the least."""
    gaps = np.diff(ordered)
    return float(gaps.mean() / gaps.min())


def _finite(rows: list[Record], column: str) -> Any:
    values = np.array([row[column] for row in rows], dtype=float)
    return np.where(np.isfinite(values), values, math.nan)
