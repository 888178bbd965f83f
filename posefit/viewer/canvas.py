"""Matplotlib pieces that every picture uses: literal text, a photo to draw on, and marks."""

import textwrap
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.legend_handler import HandlerTuple
from matplotlib.lines import Line2D
from matplotlib.patheffects import AbstractPathEffect, withStroke
from matplotlib.text import Text
from matplotlib.transforms import offset_copy
from PIL import Image

from posefit.formats.photo import photo_info, read_photo
from posefit.formats.text import shortened
from posefit.runtime.arrays import Floats
from posefit.viewer import theme
from posefit.viewer.box import Box

# For names in scripts that Matplotlib's own font lacks.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS", "Droid Sans Fallback")
_OUTLINED: dict[str, Any] = {"markerfacecolor": "none", "markeredgewidth": 1.6, "ls": ""}
_MARK_STYLES: dict[str, dict[str, Any]] = {
    "observed": {"marker": "o", "markersize": 9, "markerfacecolor": "none", "markeredgewidth": 1.5, "ls": ""},
    "expected": {"marker": "o", "markersize": 4.5, "markeredgewidth": 0, "ls": ""},
    "outlier": {"marker": "x", "markersize": 8, "markeredgewidth": 2, "ls": ""},
    "residual": {"linewidth": 1.4},
    "wire": {"linewidth": 1.1, "alpha": 0.75},
    "border": {"linewidth": 0.8},
    "control": {"marker": "^", "markersize": 16} | _OUTLINED,
    "check": {"marker": "s", "markersize": 13} | _OUTLINED,
    "set_aside": {"marker": "v", "markersize": 16} | _OUTLINED,
}
HALO: list[AbstractPathEffect] = [withStroke(linewidth=2.5, foreground=theme.VIEWPORT)]


@cache
def _fonts() -> list[str]:
    installed = font_manager.fontManager.get_font_names()
    return ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]


def write(on: Figure | Axes, x: float, y: float, text: str = "", **style: Any) -> Text:
    """Text that appears as typed: a name's `$` does not start a formula."""
    fonts = _fonts()[:1] if "weight" in style else _fonts()  # a fallback font may have no bold
    plain: dict[str, Any] = {"family": fonts, "color": theme.INK, "size": 10}
    return on.text(x, y, text.expandtabs(1), parse_math=False, usetex=False, **(plain | style))


def wrapped(paragraphs: list[str], width: int, most_lines: int) -> list[str]:
    lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, width)]
    return lines if len(lines) <= most_lines else [*lines[: most_lines - 1], lines[most_lines - 1] + " …"]


def add_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes placed in inches from the figure's top left corner."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def write_at(figure: Figure, left: float, top: float, text: str = "", **style: Any) -> Text:
    """Text placed in inches from the figure's top left corner."""
    across, down = figure.get_size_inches()
    return write(figure, left / across, 1 - top / down, text, **({"va": "top"} | style))


def add_marks(axes: Axes, kind: str) -> Line2D:
    """An empty set of marks or lines, of a kind in `theme.MARKS`."""
    return axes.add_line(_marks(kind))


def _marks(kind: str) -> Line2D:
    return Line2D([], [], color=theme.MARKS[kind], **_MARK_STYLES[kind])


def scale_marks(marks: Line2D, kind: str, scale: float) -> None:
    style = _MARK_STYLES[kind]
    marks.set(**{key: style[key] * scale for key in style.keys() & {"markersize", "markeredgewidth"}})
    marks.set_linewidth(style.get("linewidth", 1) * max(scale, 0.6))


def set_lines(artist: Line2D, lines: Floats) -> None:
    """Show (lines, vertices, 2) as one path with gaps, which draws far faster than a collection."""
    gaps = np.full((len(lines), 1, 2), np.nan)
    artist.set_data(*np.concatenate([lines, gaps], axis=1).reshape(-1, 2).T)


def add_legend(on: Figure | Axes, labels: dict[str, str], **placement: Any) -> Legend:
    """`labels` maps kinds of marks, or `axes`, to their words."""
    handles: list[Any] = [_sample(kind) for kind in labels]
    style: dict[str, Any] = {"facecolor": theme.VIEWPORT, "edgecolor": "none", "labelcolor": "white"}
    style |= {"handletextpad": 0.4, "columnspacing": 1.1, "handlelength": 1.3, "borderpad": 0.5}
    style |= {"handler_map": {tuple: HandlerTuple(ndivide=None, pad=0)}}
    return on.legend(
        handles, list(labels.values()), ncols=len(labels), fontsize=9, framealpha=1, **style, **placement
    )


def _sample(kind: str) -> Line2D | tuple[Line2D, ...]:
    if kind == "axes":
        return tuple(Line2D([], [], color=colour, linewidth=2) for colour in theme.AXES.values())
    sample = _marks(kind)
    sample.set_markersize(min(sample.get_markersize(), 9))
    sample.set_linestyle(":" if kind == "outlier" else sample.get_linestyle())  # with the line to its dot
    return sample


class Photo:
    """A photo, from which any part can be cut at the screen's resolution."""

    def __init__(self, path: Path, longest_side: int | None = None) -> None:
        self.box = Box.of_image(photo_info(path).size)
        self._image = Image.fromarray(read_photo(path, longest_side))

    def part(self, view: Box, screen_width: float) -> tuple[np.ndarray, Box] | None:
        """The whole pixels that cover `view`, and where they lie."""
        scale = np.tile(np.divide(self._image.size, (self.box.width, self.box.height)), 2)
        edges = (np.array(view) + 0.5) * scale
        whole = np.clip([*np.floor(edges[:2]), *np.ceil(edges[2:])], 0, self._image.size * 2)
        left, top, right, bottom = map(int, whole)
        if left >= right or top >= bottom:
            return None
        shrink = max(1, int(view.width * scale[0] / screen_width))
        part = self._image.reduce(shrink, (left, top, right, bottom))
        return np.asarray(part), Box(*(whole / scale - 0.5).tolist())


class Viewport:
    """Axes in pixel coordinates, over a photo or the image's outline, that can look at any box."""

    def __init__(self, axes: Axes, photo_opacity: float = theme.PHOTO_OPACITY) -> None:
        self.axes = axes
        self.photo: Photo | None = None
        self.home = self.asked = self.view = Box(0, 0, 1, 1)
        self._picture = axes.imshow(np.zeros((1, 1, 3)), alpha=photo_opacity, origin="upper", aspect="equal")
        self._outline = add_marks(axes, "border")
        axes.set(facecolor=theme.VIEWPORT, autoscale_on=False, navigate=False)
        axes.xaxis.set_visible(False)
        axes.yaxis.set_visible(False)
        axes.spines[:].set_visible(False)

    def set_scene(self, photo: Photo | None, image_box: Box | None, home: Box) -> None:
        self.photo, self.home = photo, home
        left, top, right, bottom = image_box if image_box and not photo else [np.nan] * 4
        self._outline.set_data([left, right, right, left, left], [top, top, bottom, bottom, top])
        self.look_at(home)

    def look_at(self, box: Box) -> None:
        """Show all of `box`, and whatever else fills the axes."""
        screen = self.axes.get_position(original=True).transformed(self.axes.figure.transSubfigure)
        self.asked = box
        self.view = view = box.widened_to(screen.width / screen.height)
        self.axes.set(xlim=(view.left, view.right), ylim=(view.bottom, view.top))
        part = self.photo.part(view, screen.width) if self.photo else None
        self._picture.set_visible(part is not None)
        if part is not None:
            pixels, extent = part
            self._picture.set_data(pixels)
            self._picture.set_extent((extent.left, extent.right, extent.bottom, extent.top))
            self._picture.set_interpolation("nearest" if 4 * pixels.shape[1] < screen.width else "bilinear")

    @property
    def zoom(self) -> float:
        """1 at `home`."""
        return max(self.home.width / self.view.width, self.home.height / self.view.height)

    def label(self, pixel: Floats, name: str, colour: str = "white", rise: float = 9) -> Text:
        """A point's name, `rise` points above it and clear of the edges."""
        share = (pixel[0] - self.view.left) / self.view.width
        align = "left" if share < 0.1 else "right" if share > 0.9 else "center"
        above = offset_copy(self.axes.transData, self.axes.get_figure(root=True), y=rise, units="points")
        style = {"size": 9, "color": colour, "path_effects": HALO, "clip_on": True, "transform": above}
        return write(self.axes, pixel[0], pixel[1], shortened(name, 30), ha=align, **style)
