"""Markers and a path, drawn from above."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from posefit.runtime.arrays import Floats
from posefit.viewer import theme

_MOST_LABELS = 150
_ARROW = [(-1, 0), (0.4, 0), (0.4, 0.22), (1, 0), (0.4, -0.22), (0.4, 0), (-1, 0)]


def plan_figure(x_label: str = "x (m)", y_label: str = "y (m)") -> tuple[Figure, Axes]:
    figure = Figure((10, 6.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(color=theme.RULE, linewidth=0.5)
    axes.set_axisbelow(True)
    return figure, axes


def draw_markers(
    axes: Axes, corners: Floats, point_names: Sequence[str], colours: Sequence[str] | str = theme.INK
) -> None:
    """`corners` (4 M, 3) have z towards the viewer. A marker's id stands behind it, with those of markers close by."""
    squares = corners.reshape(-1, 4, 3)
    axes.add_collection(
        LineCollection(list(squares[:, [0, 1, 2, 3, 0], :2]), colors=colours, linewidths=2.5, zorder=3)
    )
    axes.autoscale_view()
    axes.margins(0.08)
    normals = np.cross(squares[:, 3] - squares[:, 0], squares[:, 1] - squares[:, 0])
    behind = -normals[:, :2] / np.linalg.norm(normals, axis=1, keepdims=True)
    centres = squares.mean(axis=1)[:, :2]
    is_left, near = np.arange(len(squares)) < _MOST_LABELS, 0.065 * np.ptp(corners[:, :2], axis=0).max()
    while is_left.any():
        first = int(is_left.argmax())
        group = np.flatnonzero(is_left & (np.linalg.norm(centres - centres[first], axis=1) <= near))
        is_left[group] = False
        ids = [point_names[4 * each].partition("_")[0] for each in group.tolist()]
        text = ", ".join(ids) if len(ids) < 4 else f"{ids[0]} +{len(ids) - 1}"
        # One that faces the viewer has no side behind it, and is named above its square.
        direction, anchor = behind[first], centres[group].mean(axis=0)
        if np.linalg.norm(direction) < 0.5:
            direction, anchor = np.array([0, 0.8]), np.array([anchor[0], squares[group, :, 1].max()])
        offset = direction * (8 + 2.5 * len(text), 10)
        style = {
            "textcoords": "offset points",
            "ha": "center",
            "va": "center",
            "fontsize": 8,
            "color": theme.INK,
        }
        axes.annotate(text, anchor, offset, **style)  # type: ignore[arg-type]


def draw_headings(axes: Axes, positions: Floats, directions: Floats, colour: str, label: str) -> None:
    """Short arrows; both are (n, 2)."""
    style = {"angles": "xy", "scale_units": "inches", "scale": 6, "width": 0.002, "headwidth": 4}
    axes.quiver(*positions.T, *directions.T, color=colour, **style)  # type: ignore[arg-type]
    axes.plot(*positions.T, ".", color=colour, markersize=4)
    axes.plot([], [], marker=_ARROW, linestyle="", color=colour, markersize=14, label=label)


def add_legend(axes: Axes) -> None:
    axes.legend(ncols=5, frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
