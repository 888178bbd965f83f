"""The report's picture: photos, observations, and residuals at each iteration.

The page holds no lens model. Projections are computed here, within budgets that keep it under 15 MB.
"""

import base64
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from posefit.formats.photo import photo_info, read_photo
from posefit.record import Record
from posefit.scene.result import pose_of, position_of
from posefit.viewer import theme
from posefit.viewer.frame_view import (
    MAGNIFICATIONS,
    MOST_DRAWN,
    MOST_NAMED,
    MOST_OUTLIER_LINES,
    FrameView,
    chosen_iterations,
)
from posefit.viewer.page import Panel, packed
from posefit.viewer.parameters import parameters_at
from posefit.viewer.result_view import ResultView

# Each budget is for the whole page.
_FRAMES = 500
_OBSERVATIONS = 120_000  # at the answer
_ITERATIONS = 2500
_MOVING_POINTS = 150_000  # observations × iterations before the answer
_WIRE_VERTICES = 60_000
_PHOTO_BYTES = 3_000_000

_ITERATIONS_OF_A_FRAME, _ALTERNATIVES_OF_A_FRAME, _LONGEST_SIDE = 60, 5, 4096


def frame_views_that_fit(result_view: ResultView) -> list[FrameView]:
    """The frames that the page holds, in their order: all of them, or else the worst.

    Those with a survey's marks are ranked apart, so that the page has them even if they fit well.
    """
    worst, frames = result_view.frames_worst_first, result_view.result.scene.frames
    if surveyed := list(result_view.roles):
        marked = [index for index in worst if np.isin(surveyed, frames[index].point_idx).any()]
        rank = {index: place for group in (worst, marked) for place, index in enumerate(group)}
        worst = sorted(worst, key=rank.__getitem__)
    worst = worst[:_FRAMES]
    totals = np.cumsum([len(frames[index].pixels) for index in worst])
    return [
        FrameView(result_view, index)
        for index in sorted(worst[: max(1, int((totals <= _OBSERVATIONS).sum()))])
    ]


def picture(result_view: ResultView, frame_views: list[FrameView]) -> Panel:
    photos = dict.fromkeys(frame_view.photo for frame_view in frame_views if frame_view.photo)
    number_of = {photo: number for number, photo in enumerate(photos)}
    named = np.unique(
        np.concatenate(
            [frame_view.point_idx[frame_view.priority[:_OBSERVATIONS]] for frame_view in frame_views]
        )
    )
    frames = [
        _frame(frame_view, named, len(frame_views))
        | {"photo": number_of[frame_view.photo] if frame_view.photo else None}
        for frame_view in frame_views
    ]
    data = {
        "frames": frames,
        "first": frame_views.index(max(frame_views, key=_badness)),
        "names": [result_view.result.scene.point_names[row] for row in named.tolist()],
        "photos": [_jpeg_address(photo, _PHOTO_BYTES // len(photos)) for photo in photos],
        "magnifications": MAGNIFICATIONS,
        "roles": theme.ROLES,
        "most": {"drawn": MOST_DRAWN, "named": MOST_NAMED, "outlierLines": MOST_OUTLIER_LINES},
    }
    values = {"frame_views": frame_views, "verdicts": theme.VERDICTS, "magnifications": MAGNIFICATIONS}
    return Panel(
        "picture",
        "The fit, step by step" if result_view.is_stepped else "Images",
        values,
        data,
        needs=("gestures", "frame-view"),
    )


def _badness(frame_view: FrameView) -> tuple[int, float]:
    """By the photo's own RMS, as the table of frames has it. A rig's frame pools that of its photos."""
    return list(theme.VERDICTS).index(frame_view.answer.verdict), frame_view.rms_px or 0.0


def _frame(frame_view: FrameView, named: np.ndarray, frame_count: int) -> dict[str, Any]:
    """Observations are in the order of `frame_view.priority`, so that any first few are a fair sample."""
    rows = frame_view.priority[:_OBSERVATIONS]
    numbers = chosen_iterations(
        len(frame_view.iterations), min(_ITERATIONS_OF_A_FRAME, _ITERATIONS // frame_count)
    )
    alternatives = frame_view.alternatives[:_ALTERNATIVES_OF_A_FRAME]
    share = frame_count * (len(numbers) + len(alternatives))
    moving = min(MOST_DRAWN, _MOVING_POINTS // share)
    curve, powers = frame_view.rms_curve()

    def drawing(entry: Record, count: int) -> dict[str, Any]:
        wire = frame_view.wireframe(entry, min(max(_WIRE_VERTICES // share, 24), 4000))
        return {
            "residuals": packed(frame_view.observed[rows[:count]] - frame_view.expected(entry, rows[:count])),
            "wire": [packed(wire), wire.shape[1]],
            "axes": packed(frame_view.axes(entry)),
            "magnification": round(frame_view.visible_magnification(entry), 1),
        }

    steps = [
        drawing(frame_view.iterations[number], len(rows) if number == numbers[-1] else moving)
        | {
            "number": number,
            "title": frame_view.iteration_title(number),
            "caption": frame_view.iteration_caption(number),
            "rms": curve[number],
            "rank": frame_view.iterations[number].rank,
            "parameters": parameters_at(frame_view, number),
        }
        for number in numbers
    ]
    return {
        "count": len(frame_view.observed),
        "observed": packed(frame_view.observed[rows]),
        "nameIdx": packed(np.searchsorted(named, frame_view.point_idx[rows])),
        "outliers": packed(np.flatnonzero(~frame_view.inliers[rows])),
        "roles": [
            (index, frame_view.roles[row]) for index, row in enumerate(rows[: len(frame_view.roles)].tolist())
        ],
        "title": frame_view.name,
        "imageBox": frame_view.image_box,
        "focus": frame_view.focus,
        "powers": powers,
        "stepMs": theme.step_ms(len(steps)),
        "steps": steps,
        "position": _position_text(frame_view.own_entry(frame_view.answer)),
        "alternatives": [
            drawing(alternative, moving)
            | {
                "caption": frame_view.alternative_caption(alternative),
                "position": _position_text(frame_view.own_entry(alternative)),
            }
            for alternative in alternatives
        ],
    }


def _position_text(entry: Record) -> str:
    pose = pose_of(entry)
    position = ", ".join(
        f"{value:z.1f}" if abs(value) >= 1000 else f"{value:z.4g}" for value in position_of(entry)
    )
    angles = f"heading {pose.heading:z.1f}°, pitch {pose.pitch:z.1f}°, roll {pose.roll:z.1f}°"
    return f"Camera at ({position}); {angles}"


def _jpeg_address(path: Path, most_bytes: int) -> str:
    """The photo as a `data:` address, without its EXIF tags, shrunk until it has `most_bytes` or fewer."""
    side = float(max(photo_info(path).size))
    while side > _LONGEST_SIDE:
        side /= 2  # at a half or a quarter, a JPEG decodes fastest
    # Start from the size that a plain photo, at a tenth of a byte a pixel, could have.
    image = Image.fromarray(read_photo(path, int(min(side, math.sqrt(most_bytes / 0.1)))))
    while True:
        image.save(jpeg := io.BytesIO(), "JPEG", quality=82)
        if jpeg.tell() <= most_bytes:
            return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
        side = max(image.size) * 0.95 * math.sqrt(most_bytes / jpeg.tell())
        image.thumbnail((side, side), Image.Resampling.BILINEAR)
