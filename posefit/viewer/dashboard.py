"""`Dashboard`: one iteration of one frame, as the window, the GIF and `result.plot()` show it."""

from matplotlib.figure import Figure

from posefit.formats.text import shortened
from posefit.scene.result import Result
from posefit.viewer import look
from posefit.viewer.canvas import Photo, add_axes, add_legend, write, write_at
from posefit.viewer.header import MARGIN, Header
from posefit.viewer.overlay import Overlay, WorldAxes, legend_labels
from posefit.viewer.parameters import parameters_at
from posefit.viewer.readout import ParameterTable, RmsChart
from posefit.viewer.shot import Shot, Story

SIZE = (12.0, 7.2)  # inches
STAGE_WIDTH = 7.9
_SIDE = MARGIN + STAGE_WIDTH + 0.25
_SIDE_WIDTH = SIZE[0] - MARGIN - _SIDE
_MOST_RIVALS = 3


class Dashboard:
    shot: Shot
    iteration: int

    def __init__(self, figure: Figure, shot: Shot, foot: float = MARGIN) -> None:
        """`figure` has the size `SIZE`; `foot` inches at its bottom are left free."""
        self.figure = figure
        figure.set(facecolor=look.PAPER, layout_engine="none")
        header = Header(shot.story, SIZE[0], most_lines=5)
        header.draw(figure)
        top, bottom = header.height + 0.32, SIZE[1] - foot
        self._caption = write_at(figure, MARGIN, top - 0.25, weight="bold")
        self._frame = write_at(figure, MARGIN + STAGE_WIDTH, top - 0.25, color=look.FAINT, ha="right")

        stage = add_axes(figure, MARGIN, top, STAGE_WIDTH, bottom - top - 0.36)
        self.overlay = Overlay(stage, shot, None)
        self._rival_axes = [WorldAxes(stage, "′" * number, ":") for number in range(1, _MOST_RIVALS + 1)]
        key = add_axes(figure, MARGIN, bottom - 0.365, STAGE_WIDTH, 0.365)
        key.set(facecolor=look.STAGE, xticks=[], yticks=[], navigate=False)
        key.spines[:].set_visible(False)
        self._key = key
        self._rival_note = write(key, 0.985, 0.5, color="white", size=9, ha="right", va="center")

        write_at(figure, _SIDE, top - 0.25, "RMS by iteration (px)", weight="bold")
        self.chart = RmsChart(add_axes(figure, _SIDE + 0.42, top + 0.05, _SIDE_WIDTH - 0.42, 1.15))
        write_at(figure, _SIDE, top + 1.55, "Parameters", weight="bold")
        self._rank = write_at(figure, _SIDE + _SIDE_WIDTH, top + 1.55, color=look.FAINT, ha="right")
        table = add_axes(figure, _SIDE, top + 1.8, _SIDE_WIDTH, bottom - top - 1.8)
        self._table = ParameterTable(table, len(parameters_at(shot, 0)))
        self.set_shot(shot)

    def set_shot(self, shot: Shot) -> None:
        """Turn to a frame, at its last iteration."""
        self.shot = shot
        self.overlay.set_shot(shot, Photo(shot.photo) if shot.photo else None)
        self.chart.set_shot(shot)
        self._legend = add_legend(self._key, legend_labels(shot, ""), loc="center left")
        if (count := len(shot.story.result.scene.frames)) > 1:
            verdict = look.VERDICTS[shot.answer.verdict].title.lower()
            self._frame.set_text(
                f"frame {shortened(shot.name, 20)} ({shot.frame_idx + 1}/{count}): {verdict}"
            )
        self.show(len(shot.iterations) - 1)

    def show(self, iteration: int) -> None:
        shot, overlay = self.shot, self.overlay
        self.iteration, entry = iteration, shot.iterations[iteration]
        overlay.show(entry)
        overlay.show_names()
        self._show_rivals()
        self.chart.show(iteration)
        self._table.show(parameters_at(shot, iteration))
        self._caption.set_text(f"{shot.iteration_title(iteration)} · {shot.iteration_caption(iteration)}")
        self._rank.set_text(f"rank {entry.rank}")
        self._legend.get_texts()[2].set_text(f"residual ×{overlay.magnification}")

    def _show_rivals(self) -> None:
        """Beside the answer, each rival's axes, dotted."""
        shot = self.shot
        rivals = shot.rivals[:_MOST_RIVALS] if self.iteration == len(shot.iterations) - 1 else []
        own, margin = shot.axes(shot.answer), self.overlay.label_margin
        for place, axes in enumerate(self._rival_axes):
            axes.show(shot.axes(rivals[place]) if place < len(rivals) else None, margin, beside=own)
        angles = ", ".join(f"{shot.angle_of(rival):.0f}°" for rival in rivals)
        self._rival_note.set_text(f"dotted axes: rival pose, {angles} away" if rivals else "")


def plot(result: Result, frame: str | int | None = None) -> Figure:
    """A pyplot figure of the answer, so that `plt.show()` and notebooks show it."""
    from matplotlib import pyplot

    story = Story(result)
    shot = Shot(story, story.frame_index(frame))
    return Dashboard(pyplot.figure(figsize=SIZE), shot).figure
