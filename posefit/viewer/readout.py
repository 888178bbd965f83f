"""What stands beside the picture: RMS by iteration, and the parameters' values."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from posefit.viewer import theme
from posefit.viewer.canvas import write
from posefit.viewer.frame_view import FrameView
from posefit.viewer.parameters import Parameter

_ROOMY_ROWS = 14


class RmsChart:
    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        (self._curve,) = axes.plot([], [], color=theme.ACCENT, linewidth=1.6, markersize=3.5)
        (self._now,) = axes.plot(
            [], [], "o", color=theme.MARKS["expected"], mec=theme.INK, ms=8, clip_on=False
        )
        axes.set(yscale="log", facecolor=theme.PAPER, navigate=False)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_major_locator(LogLocator(numticks=5))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.tick_params(length=0, labelsize=8, labelcolor=theme.FAINT)
        axes.grid(axis="y", color=theme.RULE)
        axes.spines[:].set_visible(False)

    def set_frame_view(self, frame_view: FrameView) -> None:
        values, (low, high) = frame_view.rms_curve()
        self._values = np.array(values, dtype=float)
        last = max(len(values) - 1, 1)
        self._curve.set(data=(np.arange(len(values)), self._values), marker="o" if last < 40 else "")
        self.axes.set(xlim=(-0.03 * last, 1.03 * last), ylim=(10.0**low, 10.0**high))

    def show(self, iteration: int) -> None:
        self._now.set_data([iteration], [self._values[iteration]])


class ParameterTable:
    def __init__(self, axes: Axes, count: int) -> None:
        axes.set(xlim=(0, 1), ylim=(max(count, _ROOMY_ROWS) - 0.5, -0.5), navigate=False)
        axes.set_axis_off()
        size = 9.5 * min(1.0, _ROOMY_ROWS / count) ** 0.75
        self._rows = [
            (
                write(axes, 0.02, row, size=size, va="center"),
                write(axes, 0.48, row, size=size, va="center", ha="right"),
                write(axes, 0.51, row, size=size - 0.5, va="center"),
            )
            for row in range(count)
        ]
        axes.barh(range(0, count, 2), 1, height=1, color=theme.STRIPE)

    def show(self, parameters: list[Parameter]) -> None:
        for (name, value, note), parameter in zip(self._rows, parameters, strict=True):
            colour = theme.STATES.get(parameter.state)
            name.set(text=parameter.name, color=colour or theme.FAINT)
            value.set(text=parameter.value, color=colour or theme.INK)
            note.set(text=parameter.note, color=colour or theme.FAINT)
