"""`Dashboard`: one iteration of one frame, as the window, the GIF and `result.plot()` show it."""

from matplotlib.figure import Figure

from posefit.scene.result import Result
from posefit.viewer import theme
from posefit.viewer.canvas import HALO, Photo, add_axes, add_legend, write, write_at
from posefit.viewer.frame_view import FrameView
from posefit.viewer.header import MARGIN, Header
from posefit.viewer.overlay import Overlay, WorldAxes, legend_labels
from posefit.viewer.parameters import parameters_at
from posefit.viewer.readout import ParameterTable, RmsChart
from posefit.viewer.result_view import ResultView

SIZE = (12.0, 7.2)  # inches
VIEWPORT_WIDTH = 7.9
_SIDE = MARGIN + VIEWPORT_WIDTH + 0.25
_SIDE_WIDTH = SIZE[0] - MARGIN - _SIDE
_MOST_ALTERNATIVES = 3


class Dashboard:
    frame_view: FrameView
    iteration: int

    def __init__(self, figure: Figure, frame_view: FrameView, foot: float = MARGIN) -> None:
        """`figure` has the size `SIZE`; `foot` inches at its bottom are left free."""
        self.figure = figure
        figure.set(facecolor=theme.PAPER, layout_engine="none")
        header = Header(frame_view.result_view, SIZE[0], most_lines=5)
        header.draw(figure)
        top, bottom = header.height + 0.32, SIZE[1] - foot
        self._caption = write_at(figure, MARGIN, top - 0.25, weight="bold")
        self._frame = write_at(figure, MARGIN + VIEWPORT_WIDTH, top - 0.25, color=theme.FAINT, ha="right")

        viewport = add_axes(figure, MARGIN, top, VIEWPORT_WIDTH, bottom - top - 0.36)
        self.overlay = Overlay(viewport, frame_view, None)
        self._alternative_axes = [
            WorldAxes(viewport, "′" * number, ":") for number in range(1, _MOST_ALTERNATIVES + 1)
        ]
        key = add_axes(figure, MARGIN, bottom - 0.365, VIEWPORT_WIDTH, 0.365)
        key.set(facecolor=theme.VIEWPORT, xticks=[], yticks=[], navigate=False)
        key.spines[:].set_visible(False)
        self._key = key
        self._alternative_note = write(
            viewport,
            0.985,
            0.02,
            color="white",
            size=9,
            ha="right",
            transform=viewport.transAxes,
            path_effects=HALO,
        )

        write_at(figure, _SIDE, top - 0.25, "RMS by iteration (px)", weight="bold")
        self.chart = RmsChart(add_axes(figure, _SIDE + 0.42, top + 0.05, _SIDE_WIDTH - 0.42, 1.15))
        write_at(figure, _SIDE, top + 1.55, "Parameters", weight="bold")
        self._rank = write_at(figure, _SIDE + _SIDE_WIDTH, top + 1.55, color=theme.FAINT, ha="right")
        table = add_axes(figure, _SIDE, top + 1.8, _SIDE_WIDTH, bottom - top - 1.8)
        self._table = ParameterTable(table, len(parameters_at(frame_view, 0)))
        self.set_frame_view(frame_view)

    def set_frame_view(self, frame_view: FrameView) -> None:
        """Switch to a frame, at its last iteration."""
        self.frame_view = frame_view
        self.overlay.set_frame_view(frame_view, Photo(frame_view.photo) if frame_view.photo else None)
        self.chart.set_frame_view(frame_view)
        self._legend = add_legend(self._key, legend_labels(frame_view, ""), loc="center left")
        if (count := len(frame_view.result_view.result.scene.frames)) > 1:
            verdict = theme.VERDICTS[frame_view.answer.verdict].title.lower()
            self._frame.set_text(
                f"frame {frame_view.short_name(20)} ({frame_view.frame_idx + 1}/{count}): {verdict}"
            )
        self.show(len(frame_view.iterations) - 1)

    def show(self, iteration: int) -> None:
        frame_view, overlay = self.frame_view, self.overlay
        self.iteration, entry = iteration, frame_view.iterations[iteration]
        overlay.show(entry)
        overlay.show_names()
        self._show_alternatives()
        self.chart.show(iteration)
        self._table.show(parameters_at(frame_view, iteration))
        self._caption.set_text(
            f"{frame_view.iteration_title(iteration)} · {frame_view.iteration_caption(iteration)}"
        )
        self._rank.set_text(f"rank {entry.rank}")
        self._legend.get_texts()[2].set_text(f"residual ×{overlay.magnification}")

    def _show_alternatives(self) -> None:
        """Beside the answer, each alternative's axes, dotted."""
        frame_view = self.frame_view
        alternatives = (
            frame_view.alternatives[:_MOST_ALTERNATIVES]
            if self.iteration == len(frame_view.iterations) - 1
            else []
        )
        own, margin = frame_view.axes(frame_view.answer), self.overlay.label_margin
        for index, axes in enumerate(self._alternative_axes):
            axes.show(
                frame_view.axes(alternatives[index]) if index < len(alternatives) else None,
                margin,
                beside=own,
            )
        angles = ", ".join(f"{frame_view.angle_of(alternative):.0f}°" for alternative in alternatives)
        self._alternative_note.set_text(
            f"dotted axes: alternative pose, {angles} away" if alternatives else ""
        )


def plot(result: Result, frame: str | int | None = None) -> Figure:
    """A pyplot figure of the answer, so that `plt.show()` and notebooks show it."""
    from matplotlib import pyplot

    result_view = ResultView(result)
    frame_view = FrameView(result_view, result_view.frame_index(frame))
    return Dashboard(pyplot.figure(figsize=SIZE), frame_view).figure
