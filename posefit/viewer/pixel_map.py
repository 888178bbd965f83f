"""A map over the image of something that is measured in pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from posefit.runtime.arrays import Floats, Ints
from posefit.viewer import theme
from posefit.viewer.box import Box
from posefit.viewer.canvas import add_axes, wrapped, write_at

_STEPS = np.array([float(f"{step}e{power}") for power in range(-3, 7) for step in (1, 2, 5)])
_LEAST_BANDS, _MOST_BANDS = 4, 10
_WIDTH, _MOST_HEIGHT, _LEFT, _RIGHT, _FOOT = 9.0, 6.5, 0.75, 1.35, 0.55  # inches
_LINE, _LETTERS = 0.2, 105
_EMPTY: dict[str, Any] = {"facecolor": theme.PAPER, "edgecolor": "#9aa5b4", "hatch": "////", "linewidth": 0}


def pixel_map_figure(
    pixels: Floats, values: Floats, size: tuple[int, int], title: str, caption: list[str], label: str
) -> Figure:
    """The map under a title and the paragraphs of a caption. Its axes are the figure's first."""
    lines = wrapped(caption, _LETTERS, most_lines=8)
    top = 0.75 + _LINE * len(lines)
    scale = min((_WIDTH - _LEFT - _RIGHT) / size[0], _MOST_HEIGHT / size[1])
    width, height = size[0] * scale, size[1] * scale
    figure = Figure((_WIDTH, top + height + _FOOT), dpi=110, facecolor=theme.PAPER)
    FigureCanvasAgg(figure)
    write_at(figure, _LEFT, 0.22, title, size=12, weight="bold")
    write_at(figure, _LEFT, 0.55, "\n".join(lines), size=9.5, color=theme.FAINT, linespacing=1.4)
    draw_pixel_map(
        *add_map_axes(figure, _LEFT, top, width, height, Box.of_image(size)), pixels, values, label
    )
    return figure


def add_map_axes(
    figure: Figure, left: float, top: float, width: float, height: float, box: Box
) -> tuple[Axes, Axes]:
    """Axes that show `box`, placed in inches; and beside them, axes for the key to its colours."""
    axes = add_axes(figure, left, top, width, height)
    key = add_axes(figure, left + width + 0.2, top, 0.18, height)
    axes.set(
        xlim=(box.left, box.right), ylim=(box.bottom, box.top), autoscale_on=False, facecolor=theme.STRIPE
    )
    for one in (axes, key):
        one.tick_params(colors=theme.FAINT, labelsize=8.5)
        one.spines[:].set_color(theme.RULE)
    return axes, key


def draw_pixel_map(axes: Axes, key: Axes, pixels: Floats, values: Floats, label: str) -> None:
    """`values` (rows, columns) at the grid `pixels` (rows, columns, 2), in bands of 1, 2, 5, 10. NaN is hatched."""
    (u, v), levels = np.moveaxis(pixels, -1, 0), _levels(values)
    shown, colours = np.ma.masked_invalid(values), colormaps["viridis"]
    if shown.mask.any():
        _hatch(axes, "no valid ray")
    bands = axes.contourf(u, v, shown, levels, cmap=colours, norm=BoundaryNorm(levels, colours.N))
    axes.contour(u, v, shown, levels[1:], colors="white", linewidths=0.5)
    bar = axes.figure.colorbar(bands, cax=key, ticks=levels, format="%g")
    bar.set_label(label, color=theme.INK, parse_math=False)


def cell_centres(box: Sequence[Sequence[float]], shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Across and down, for so many rows and columns of cells between a first and a last pixel."""
    across, down = (
        first + (last - first) * (np.arange(count) + 0.5) / count
        for first, last, count in zip(*box, shape[::-1], strict=True)
    )
    return across, down


def draw_counts(axes: Axes, key: Axes, across: Floats, down: Floats, counts: Ints) -> None:
    """Corners in the cells with these centres. Even one gives a plain blue, and an empty cell is hatched."""
    blues = ListedColormap(colormaps["Blues"](np.linspace(0.25, 0.7, 64)))
    cells = axes.pcolormesh(
        across, down, np.ma.masked_equal(counts, 0), cmap=blues, vmin=1, vmax=max(counts.max(), 2)
    )
    bar = axes.figure.colorbar(cells, cax=key, ticks=MaxNLocator(integer=True))
    bar.set_label("corners in the cell", color=theme.INK)
    if not counts.all():
        _hatch(axes, "no corners")


def draw_corners(axes: Axes, corners: Floats) -> None:
    """Dots, which show on any colour of a map."""
    style: dict[str, Any] = {"marker": "o", "ls": "", "color": "white", "markeredgecolor": theme.INK}
    axes.plot(*corners.T, markersize=1.6, markeredgewidth=0.15, **style)
    _add_to_legend(axes, Line2D([], [], markersize=4, markeredgewidth=0.6, label="corner seen", **style))


def _hatch(axes: Axes, label: str) -> None:
    """Behind the map, so that it shows where the map has no value."""
    axes.add_patch(Rectangle((0, 0), 1, 1, transform=axes.transAxes, zorder=0, **_EMPTY))
    _add_to_legend(axes, Patch(label=label, **_EMPTY))


def _add_to_legend(axes: Axes, handle: Patch | Line2D) -> None:
    legend = axes.get_legend()
    handles = [each for each in (legend.legend_handles if legend else []) if each]
    style: dict[str, Any] = {"frameon": False, "fontsize": 9, "borderaxespad": 0, "borderpad": 0.2}
    style |= {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1}
    axes.legend(handles=[*handles, handle], ncols=2, loc="lower right", bbox_to_anchor=(1, 1), **style)


def _levels(values: Floats) -> Floats:
    """From 0 to the largest value, with the steps that the values span."""
    known = values[np.isfinite(values)]
    low, high = np.quantile(known, [0.02, 1.0]) if known.size else (0.0, 0.0)
    last = int(np.clip(np.searchsorted(_STEPS, high), _LEAST_BANDS - 1, len(_STEPS) - 1))
    first = np.clip(np.searchsorted(_STEPS, low), last - _MOST_BANDS + 1, last - _LEAST_BANDS + 1)
    return np.array([0.0, *_STEPS[first:last], max(_STEPS[last], high)])
