"""The contact sheet: a panel for each iteration, and for each alternative pose.

A given initial guess that was not chosen has one too. A bundle has one for each of its worst images.
"""

import math

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from posefit.formats.text import shortened
from posefit.record import Record
from posefit.viewer import theme
from posefit.viewer.canvas import Photo, add_axes, add_legend, write_at
from posefit.viewer.frame_view import MOST_DRAWN, FrameView, chosen_iterations
from posefit.viewer.header import MARGIN, Header
from posefit.viewer.overlay import Overlay, legend_labels

_WIDTH, _GAP, _CAPTION, _FOOT = 14.0, 0.2, 0.52, 0.62  # inches
_MOST_ITERATIONS, _MOST_ALTERNATIVES, _WORST_FRAMES = 20, 4, 6


def contact_sheet(frame_view: FrameView) -> Figure:
    result_view = frame_view.result_view
    others = [
        index
        for index in result_view.frames_worst_first[:_WORST_FRAMES]
        if not result_view.is_stepped and index != frame_view.frame_idx
    ]
    frame_views = [frame_view, *(FrameView(result_view, index) for index in others)][:_WORST_FRAMES]
    panels = [(each, *panel) for each in frame_views for panel in _panels(each)]
    columns = {1: 2, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}.get(len(panels), 4)
    width = (_WIDTH - 2 * MARGIN - (columns - 1) * _GAP) / columns
    height = width * min(max(frame_view.focus.height / frame_view.focus.width, 0.4), 1.34)
    header = Header(frame_view.result_view, _WIDTH, most_lines=8)
    bottom = header.height + math.ceil(len(panels) / columns) * (_CAPTION + height)
    figure = Figure((_WIDTH, bottom + _FOOT), dpi=110, facecolor=theme.PAPER)
    FigureCanvasAgg(figure)
    header.draw(figure)

    photos = {each: _photo(each, width * figure.dpi) for each in frame_views}
    for number, (own, title, caption, entry) in enumerate(panels):
        row, column = divmod(number, columns)
        left, top = MARGIN + column * (width + _GAP), header.height + row * (_CAPTION + height) + _CAPTION
        overlay = Overlay(add_axes(figure, left, top, width, height), own, photos[own])
        overlay.show(entry)
        if entry is own.iterations[-1]:
            overlay.show_names()
        write_at(figure, left, top - 0.41, title, weight="bold")
        write_at(figure, left, top - 0.21, caption, size=9, color=theme.FAINT)
        scale = f"residuals ×{overlay.magnification}"
        write_at(figure, left + width, top - 0.4, scale, size=9, color=theme.FAINT, ha="right")

    corner = (MARGIN / _WIDTH, 0.14 / (bottom + _FOOT))
    labels = legend_labels(frame_view, "residual, magnified as stated")
    add_legend(figure, labels, loc="lower left", bbox_to_anchor=corner, borderaxespad=0)
    write_at(
        figure,
        _WIDTH - MARGIN,
        bottom + 0.32,
        _footnote(frame_view),
        va="center",
        size=9,
        color=theme.FAINT,
        ha="right",
    )
    return figure


def _panels(frame_view: FrameView) -> list[tuple[str, str, Record]]:
    """Title, caption and pose of each."""
    panels = []
    for number in chosen_iterations(len(frame_view.iterations), _MOST_ITERATIONS):
        entry = frame_view.iterations[number]
        caption = frame_view.iteration_caption(number)
        if entry.dropped:
            caption += f" · dropped {shortened(' '.join(entry.dropped), 20)}"
        panels.append((frame_view.iteration_title(number), caption, entry))
    for start in frame_view.result_view.result.starts:
        if start.get("iterations") and start.get("frame", frame_view.name) == frame_view.name:
            end = start.iterations[-1]
            panels.append(("From the given initial guess", f"{theme.rms_text(end.rms_px)} · not chosen", end))
    alternatives = enumerate(frame_view.alternatives[:_MOST_ALTERNATIVES], 1)
    return panels + [
        (f"Alternative pose {number}", frame_view.alternative_caption(alternative), alternative)
        for number, alternative in alternatives
    ]


def _photo(frame_view: FrameView, screen_width: float) -> Photo | None:
    """At no more detail than a panel can show."""
    if frame_view.photo is None or frame_view.image_box is None:
        return None
    return Photo(
        frame_view.photo, math.ceil(screen_width * frame_view.image_box.span / frame_view.focus.width)
    )


def _footnote(frame_view: FrameView) -> str:
    frames = len(frame_view.result_view.result.scene.frames)
    if not frame_view.result_view.is_stepped:
        return f"The worst {min(frames, _WORST_FRAMES)} of {frames:,} images."
    track = frame_view.result_view.result.document.get("track")  # it keeps only some of its frames
    total = track.frames if track else frames
    notes = [f"Frame {frame_view.short_name(30)}, one of {total:,}."] if frames > 1 else []
    if len(frame_view.iterations) > _MOST_ITERATIONS:
        notes.append("Some iterations are left out.")
    if len(frame_view.observed) > MOST_DRAWN:
        notes.append(f"{MOST_DRAWN:,} of {len(frame_view.observed):,} observations are drawn.")
    return "\n".join(notes)  # one line would run into the legend
