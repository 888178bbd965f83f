"""`Overlay`: expected and observed points over the photo, joined by their residuals."""

import math
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from posefit.record import Record
from posefit.runtime.arrays import Floats, Ints
from posefit.viewer import theme
from posefit.viewer.canvas import HALO, Photo, Viewport, add_marks, scale_marks, set_lines, write
from posefit.viewer.frame_view import (
    MOST_DRAWN,
    MOST_NAMED,
    MOST_OUTLIER_LINES,
    FrameView,
    round_magnification,
)


class WorldAxes:
    """The world's x, y and z as three labelled lines."""

    def __init__(self, axes: Axes, suffix: str = "", dashes: Literal["-", ":"] = "-") -> None:
        self._parts = [
            (
                axes.add_line(Line2D([], [], color=colour, linewidth=2, linestyle=dashes)),
                write(axes, 0, 0, name + suffix, color=colour, weight="bold", ha="center", va="center"),
            )
            for name, colour in theme.AXES.items()
        ]
        for _, label in self._parts:
            label.set(path_effects=HALO, clip_on=True, visible=False)

    def show(self, lines: Floats | None, margin: float, beside: Floats | None = None) -> None:
        """`lines` as from `FrameView.axes`. A label stands `margin` past its tip, if no tip `beside` is there."""
        for axis, (line, label) in enumerate(self._parts):
            vertices = np.full((2, 2), np.nan) if lines is None else lines[axis]
            line.set_data(*vertices.T)
            direction = vertices[-1] - vertices[-2]
            position = vertices[-1] + margin * direction / (np.linalg.norm(direction) or 1.0)
            crowded = beside is not None and np.linalg.norm(beside[axis, -1] - vertices[-1]) < 2 * margin
            label.set(
                visible=bool(np.isfinite(position).all()) and not crowded,
                position=tuple(np.nan_to_num(position)),
            )


class Overlay:
    frame_view: FrameView
    rows: Ints  # the observations that are drawn
    expected: Floats  # (len(rows), 2)
    magnification: int

    def __init__(self, axes: Axes, frame_view: FrameView, photo: Photo | None) -> None:
        self.viewport = Viewport(axes)
        self._wire = add_marks(axes, "wire")
        self._world = WorldAxes(axes)
        self._outlier_lines = add_marks(axes, "residual")
        self._outlier_lines.set(color=theme.MARKS["outlier"], linewidth=0.9, linestyle=":")
        self._marks = {
            kind: add_marks(axes, kind) for kind in ("outlier", "observed", "residual", "expected")
        }
        self._surveyed = {role: add_marks(axes, role) for role in theme.ROLES}
        self._names: list[Text] = []
        self._extent = write(axes, 0.015, 0.02, size=8.5, color="#b4bfcc", transform=axes.transAxes)
        self.set_frame_view(frame_view, photo)

    def set_frame_view(self, frame_view: FrameView, photo: Photo | None) -> None:
        self.frame_view = frame_view
        self.viewport.set_scene(photo, frame_view.image_box, frame_view.focus)

    def show(self, entry: Record) -> None:
        frame_view, view = self.frame_view, self.viewport.view
        rows = frame_view.priority
        if len(rows) > MOST_DRAWN:
            rows = rows[view.holds(frame_view.observed[rows])][:MOST_DRAWN]
        self.rows, self.expected = rows, frame_view.expected(entry, rows)
        self.magnification = round_magnification(frame_view.visible_magnification(entry) / self.viewport.zoom)
        observed, used = frame_view.observed[rows], frame_view.inliers[rows]
        tips = self.expected + self.magnification * (observed - self.expected)
        joined = used if (~used).sum() > MOST_OUTLIER_LINES else np.full(len(rows), True)

        self._marks["observed"].set_data(*observed[used].T)
        self._marks["outlier"].set_data(*observed[~used].T)
        self._marks["expected"].set_data(*self.expected[joined].T)
        for role, marks in self._surveyed.items():
            marks.set_data(*frame_view.observed[[k for k, own in frame_view.roles.items() if own == role]].T)
        set_lines(self._marks["residual"], np.stack([self.expected, tips], axis=1)[used])
        set_lines(self._outlier_lines, np.stack([self.expected, observed], axis=1)[joined & ~used])
        set_lines(self._wire, frame_view.wireframe(entry))
        self._world.show(frame_view.axes(entry), self.label_margin)
        # Without a photo, nothing else tells the scale.
        self._extent.set_text("" if frame_view.photo else f"{theme.pixels_text(view.width)} across")
        self._scale_marks(int(view.holds(observed).sum()))

    def show_names(self) -> None:
        """Name the points in view if they are few, and otherwise those of a survey."""
        for label in self._names:
            label.remove()
        frame_view, roles = self.frame_view, self.frame_view.roles
        rows = self.rows[self.viewport.view.holds(frame_view.observed[self.rows])].tolist()
        if len(rows) > MOST_NAMED:
            rows = [row for row in rows if row in roles][:MOST_NAMED]
        self._names = [
            self.viewport.label(
                frame_view.observed[row],
                frame_view.point_name(row),
                *((theme.MARKS[roles[row]], 12) if row in roles else ()),
            )
            for row in rows
        ]

    @property
    def label_margin(self) -> float:
        """A tenth of an inch, in the image's pixels."""
        return 0.1 * self.viewport.view.width / self._inches

    @property
    def _inches(self) -> float:
        return float(self.viewport.axes.bbox.width / self.viewport.axes.figure.dpi)

    def _scale_marks(self, count: int) -> None:
        """The more marks in an inch, the smaller."""
        scale = min(max(2.1 * self._inches / math.sqrt(count + 1), 0.25), 1.0)
        for kind, marks in self._marks.items():
            scale_marks(marks, kind, max(scale, 0.6) if kind == "outlier" and count < 500 else scale)


def legend_labels(frame_view: FrameView, residual: str) -> dict[str, str]:
    """Each kind of mark that a picture of this result may hold, with its words."""
    result, roles = frame_view.result_view.result, set(frame_view.result_view.roles.values())
    labels = {"observed": "observed", "expected": "expected", "residual": residual}
    labels |= {"outlier": "outlier"} if result.outliers else {}
    labels |= {role: words for role, words in theme.ROLES.items() if role in roles}
    labels |= {"wire": "edges"} if result.scene.edges else {}
    labels |= {"axes": "world axes"}
    return labels | ({"border": "image border"} if frame_view.image_box and not frame_view.photo else {})
