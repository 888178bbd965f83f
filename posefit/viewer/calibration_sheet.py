"""A calibration's overlay.png: for each camera, its coverage beside every view with its residuals."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from posefit.errors import listed
from posefit.formats.photo import read_photo
from posefit.formats.text import shortened
from posefit.runtime.threads import parallel_map
from posefit.viewer import theme
from posefit.viewer.answer.parts import in_columns
from posefit.viewer.answer.quantities import intrinsics, lens_title
from posefit.viewer.box import Box
from posefit.viewer.canvas import (
    HALO,
    add_axes,
    add_legend,
    add_marks,
    scale_marks,
    set_lines,
    write,
    write_at,
)
from posefit.viewer.frame_view import FrameView, round_magnification
from posefit.viewer.header import MARGIN, Header
from posefit.viewer.paths import without_folders
from posefit.viewer.pixel_map import add_map_axes, cell_centres, draw_corners, draw_counts
from posefit.viewer.result_view import ResultView

_DPI = 110
_WIDTH, _MAP, _BESIDE_MAP, _CAPTION, _FOOT = 14.0, 3.6, 1.55, 0.65, 0.95  # inches
_MOST_TILE, _LEAST_NAMED, _VIEWS_HEIGHT = 2.8, 0.9, 5.5  # inches; views past that height shrink
_BELOW_MAP, _LINE = 0.45, 0.2  # inches
_GAP = 0.02  # between views, as a share of their width
_MOST_CORNERS = 4000


def calibration_sheet(result_view: ResultView) -> Figure:
    frames = result_view.result.scene.frames
    cameras = [
        _Camera([FrameView(result_view, k) for k, frame in enumerate(frames) if frame.camera_idx == index])
        for index in sorted({frame.camera_idx for frame in frames})
    ]
    header = Header(result_view, _WIDTH, most_lines=8)
    height = header.height + sum(_CAPTION + camera.height for camera in cameras) + _FOOT
    figure = Figure((_WIDTH, height), dpi=_DPI, facecolor=theme.PAPER)
    FigureCanvasAgg(figure)
    header.draw(figure)
    top = header.height
    for camera in cameras:
        camera.draw(figure, top + _CAPTION)
        top += _CAPTION + camera.height
    labels = {"observed": "observed", "residual": "residual, magnified as stated", "outlier": "outlier"}
    add_legend(
        figure, labels, loc="lower left", bbox_to_anchor=(MARGIN / _WIDTH, 0.14 / height), borderaxespad=0
    )
    if unused := [
        without_folders(name, result_view.shared_folder)
        for each in result_view.unused.values()
        for name in each
    ]:
        note = shortened(f"Not used: {listed(unused, 4)}", 110)
        write_at(figure, _WIDTH - MARGIN, height - 0.35, note, size=9, color=theme.FAINT, ha="right")
    return figure


class _Camera:
    """All its views share one axes, as tiles of one picture, since hundreds of axes would take many seconds."""

    def __init__(self, views: list[FrameView]) -> None:
        self.views, self.entry, self.result = views, views[0].camera_entry, views[0].result_view.result
        self.corners = np.concatenate([view.observed[view.inliers] for view in views])
        self.box = views[0].image_box or Box.around(self.corners).padded(1, 1)
        aspect, self.left = self.box.height / self.box.width, MARGIN + _MAP + _BESIDE_MAP
        room = _WIDTH - MARGIN - self.left
        self.map_width = min(_MAP, 1.3 * _MAP / aspect)
        self.columns = math.ceil(
            max(room / _MOST_TILE, math.sqrt(len(views) * room * aspect / _VIEWS_HEIGHT))
        )
        self.rows, self.tile = math.ceil(len(views) / self.columns), room / self.columns
        self.pitch = np.array([self.box.width, self.box.height]) + _GAP * self.box.width
        self.views_size = room, self.rows * self.tile * self.pitch[1] / self.pitch[0]
        self.terms, self.map_height = intrinsics(self.result, self.entry), self.map_width * aspect
        self.height = max(
            self.views_size[1], self.map_height + _BELOW_MAP + _LINE * math.ceil(len(self.terms) / 2)
        )

    def draw(self, figure: Figure, top: float) -> None:
        write_at(
            figure, MARGIN, top - 0.5, shortened(lens_title(self.result, self.entry), 110), weight="bold"
        )
        self._draw_coverage(figure, top)
        for number, column in enumerate(in_columns(self.terms, 2)):
            for row, term in enumerate(column):
                place = MARGIN + 2.55 * number, top + self.map_height + _BELOW_MAP + _LINE * row
                colour = theme.STATES.get(term.state, theme.INK)
                write_at(
                    figure,
                    *place,
                    f"{term.label}  {theme.typeset(str(term))} {term.state}",
                    size=8.5,
                    color=colour,
                )
        magnification = self._draw_views(add_axes(figure, self.left, top, *self.views_size))
        note = f"{theme.counted(len(self.views), 'view')}, residuals ×{magnification}"
        write_at(figure, _WIDTH - MARGIN, top - 0.2, note, size=9, color=theme.FAINT, ha="right")

    def _draw_coverage(self, figure: Figure, top: float) -> None:
        axes, key = add_map_axes(figure, MARGIN + 0.4, top, self.map_width, self.map_height, self.box)
        fitted = self.result.document.get("calibration", {}).get("cameras", ())
        if maps := next((each for each in fitted if each.name == self.entry.name), None):
            counts = np.array(maps.counts)
            draw_counts(axes, key, *cell_centres(maps.box, counts.shape), counts)
            write_at(figure, MARGIN + 0.4, top - 0.2, f"{maps.coverage:.0%} covered", size=9)
        else:  # only a calibrated lens has cells
            axes.set_facecolor(theme.VIEWPORT)
            key.set_visible(False)
        draw_corners(axes, self.corners[:: len(self.corners) // _MOST_CORNERS + 1])

    def _draw_views(self, axes: Axes) -> int:
        """Gives the residuals' magnification."""
        width, height = self.pitch * (self.columns, self.rows)
        origins = np.column_stack(np.divmod(np.arange(len(self.views)), self.columns)[::-1]) * self.pitch
        axes.imshow(self._photos(), extent=(0, width, height, 0), aspect="auto")
        axes.set_axis_off()
        shifts = np.repeat(origins - self.box[:2], [len(view.observed) for view in self.views], axis=0)
        observed = np.concatenate([view.observed for view in self.views]) + shifts
        expected = np.concatenate([view.expected(view.answer) for view in self.views]) + shifts
        used = np.concatenate([view.inliers for view in self.views])
        magnification = round_magnification(0.02 * self.box.span / max(self.result.rms_px or math.inf, 1e-9))
        lines = np.stack([expected, expected + magnification * (observed - expected)], axis=1)
        scale = min(max(1.5 * self.tile / math.sqrt(len(observed) / len(self.views)), 0.08), 0.5)
        marks = {kind: add_marks(axes, kind) for kind in ("observed", "residual", "outlier")}
        marks["observed"].set_data(*observed[used].T)
        marks["outlier"].set_data(*observed[~used].T)
        set_lines(marks["residual"], lines[used])
        for kind, own in marks.items():
            scale_marks(own, kind, max(scale, 0.4) if kind == "outlier" else scale)
        for view, origin in zip(self.views if self.tile > _LEAST_NAMED else (), origins, strict=False):
            name = view.result_view.short_names.of(view.name, int(14 * self.tile) - 9)
            rms = "" if view.rms_px is None else theme.pixels_text(view.rms_px)
            u, v = origin + 0.02 * self.box.width
            write(
                axes,
                u,
                v,
                f"{name}  {rms}",
                size=8,
                color="white",
                va="top",
                path_effects=HALO,
            )
        return magnification

    def _photos(self) -> Image.Image:
        across, down = (self.pitch * self.tile * _DPI / self.pitch[0]).round().astype(int).tolist()
        gap = max(round(across * _GAP / (1 + _GAP)), 1)
        size = max(across - gap, 1), max(down - gap, 1)
        dark = Image.new("RGB", size, theme.VIEWPORT)

        def tile(view: FrameView) -> Image.Image:
            if not view.photo:
                return dark
            return Image.blend(
                dark, Image.fromarray(read_photo(view.photo, max(size))).resize(size), theme.PHOTO_OPACITY
            )

        sheet = Image.new("RGB", (self.columns * across, self.rows * down), theme.PAPER)
        for number, picture in enumerate(parallel_map(tile, self.views)):
            sheet.paste(picture, (number % self.columns * across, number // self.columns * down))
        return sheet
