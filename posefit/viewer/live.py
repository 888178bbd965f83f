"""What a live calibration shows: the coverage, the board, and where to hold it next; as text, or in a window."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from posefit.detection.selection import outline_of
from posefit.inference.thresholds import FEWEST_GROUPS
from posefit.runtime.arrays import Floats
from posefit.tasks.calibration.maps import cell_of
from posefit.tasks.live.calibration import LiveCalibration
from posefit.viewer import theme

WAITING = "Show the whole board to the camera, so that it can be recognised."
_COLUMNS, _MOST_ROWS, _MOST_SHOWN = 48, 16, 960


def progress_text(live: LiveCalibration) -> str:
    count, std = theme.counted(len(live.kept), "view"), live.uncertainty_px
    known = f"uncertain by {std:.2f} px" if std < math.inf else "not yet determined"
    return f"{count} kept: the lens is {known}. The goal is {live.goal_px:.3g} px, from {FEWEST_GROUPS} views or more."


def advice_text(live: LiveCalibration) -> str:
    if live.is_done:
        return "That is enough."
    return live.suggestion.words if live.suggestion else "Hold the board somewhere new, and tilted."


def _covered(live: LiveCalibration) -> Floats:
    return np.concatenate([np.zeros((0, 2)), *(seen.pixels for seen in live.kept)])


def _outlines(live: LiveCalibration) -> list[Floats]:
    """Closed polygons: of the suggestion, and of the board as it is seen. Empty where there is none."""
    wanted = live.suggestion.outline[[0, 1, 3, 2, 0]] if live.suggestion else np.zeros((0, 2))
    if not live.seen:
        return [wanted, np.zeros((0, 2))]
    return [wanted, outline_of(live.seen.points, live.seen.pixels).reshape(4, 2)[[0, 1, 2, 3, 0]]]


def text_screen(live: LiveCalibration) -> str:
    """A letter is twice as high as it is wide."""
    width, height = live.size
    rows = min(max(round(_COLUMNS * height / width / 2), 2), _MOST_ROWS)
    shape, box = (rows, min(round(2 * rows * width / height), _COLUMNS)), np.array([(0, 0), live.size], float)
    cells = np.full(shape, " ")
    edges = (np.linspace(each[:-1], each[1:], _COLUMNS).reshape(-1, 2) for each in _outlines(live))
    for letter, pixels in zip(".o#", [_covered(live), *edges], strict=True):
        cells.flat[cell_of(pixels, box, shape)] = letter
    border, key = f"+{'-' * shape[1]}+", "# the board   o where to hold it   . covered   Ctrl-C finishes"
    lines = [progress_text(live), advice_text(live), border, *(f"|{''.join(row)}|" for row in cells), border]
    return "\n".join([*lines, key, live.remark])


class LiveFigure:
    def __init__(self, figure: Figure) -> None:
        self._axes = axes = figure.add_axes((0.02, 0.07, 0.96, 0.8))
        axes.set_axis_off()
        self._image = axes.imshow(np.zeros((1, 1)), cmap="gray", vmin=0, vmax=255)
        self._lines = [
            *axes.plot([], [], ".", color=theme.AXES["y"], markersize=3, label="covered"),
            *axes.plot([], [], color=theme.MARKS["expected"], linewidth=3, label="where to hold it"),
            *axes.plot([], [], color=theme.MARKS["observed"], linewidth=2, label="the board"),
        ]
        figure.legend(loc="lower left", ncols=3, frameon=False)
        figure.text(0.98, 0.025, "Close the window to finish.", ha="right", color=theme.FAINT)
        self._advice = figure.text(0.02, 0.945, "", size=11, weight="bold")
        self._progress = figure.text(0.02, 0.895, "")

    def show(self, picture: NDArray[Any], live: LiveCalibration | None) -> None:
        (height, width), step = picture.shape[:2], math.ceil(max(picture.shape) / _MOST_SHOWN)
        small = picture[::step, ::step]
        self._image.set(data=small[..., ::-1] if small.ndim == 3 else small, extent=(0, width, height, 0))
        self._axes.set(xlim=(0, width), ylim=(height, 0))
        self._advice.set_text(advice_text(live) if live else WAITING)
        if live:
            self._progress.set_text(f"{progress_text(live)} {live.remark}")
            for line, pixels in zip(self._lines, [_covered(live), *_outlines(live)], strict=True):
                line.set_data(*pixels.T)
