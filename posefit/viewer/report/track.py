"""The report's panel on a track: the camera's path and the fit's error, frame by frame."""

import numpy as np
from matplotlib.figure import Figure

from posefit.viewer import plan, theme
from posefit.viewer.frame_view import FrameView
from posefit.viewer.page import Panel
from posefit.viewer.result_view import ResultView
from posefit.viewer.saving import png_address

_MOST_ARROWS = 60


def track(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    totals = result_view.result.document.get("track")
    if not totals or "plotted" not in totals:
        return None
    frames, *position, rotation, rms, is_good = np.array(totals.plotted, dtype=float).T
    figure = Figure((10, 5.2), dpi=130, layout="constrained")
    rows = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
    for name, values in zip("xyz", position, strict=True):
        rows[0].plot(frames, values, ".-", color=theme.AXES[name], label=name, markersize=2, linewidth=1)
    titles = ("camera's position" + " (m)" * result_view.result.scene.in_metres, "rotation (°)", "RMS (px)")
    for axes, title, values in zip(rows, titles, (None, rotation, rms), strict=True):
        if values is not None:
            axes.plot(frames, values, ".-", color=theme.FAINT, markersize=2, linewidth=1)
            axes.set_ylim(0, 1.1 * np.nan_to_num(values).max() or 1)
        for is_marked, colour, label in (
            (np.isnan(is_good), theme.FAINT, "gap"),
            (is_good == 0, theme.VERDICTS["ambiguous"].colour, "not good"),
        ):
            band = {"transform": axes.get_xaxis_transform(), "step": "mid", "linewidth": 0, "alpha": 0.2}
            axes.fill_between(
                frames, is_marked, color=colour, label=label if is_marked.any() else None, **band
            )
        axes.set_ylabel(title)
        axes.margins(x=0)
    plan.add_legend(rows[0])
    rows[-1].set_xlabel("frame")
    values = {"plot": png_address(figure), "shown": len({each.answer.frame for each in frame_views})}
    return Panel(
        "track", "Track", values | {"plan": "path" in totals and png_address(_from_above(result_view))}
    )


def _from_above(result_view: ResultView) -> Figure:
    scene, totals = result_view.result.scene, result_view.result.track
    rows, (figure, axes) = np.array(totals["path"], dtype=float), plan.plan_figure()
    good = np.where(rows[:, 4:] == 1, rows, np.nan)
    axes.plot(*good[:, :2].T, color=theme.ACCENT, linewidth=1)
    shown = rows[rows[:, 4] == 1][:: len(rows) // _MOST_ARROWS + 1]
    plan.draw_headings(
        axes, shown[:, :2], shown[:, 2:4], theme.ACCENT, "robot" if "robot" in totals else "camera"
    )
    axes.plot(*shown[:1, :2].T, "o", color=theme.ACCENT, fillstyle="none", markersize=10, label="start")
    axes.plot([], [], color=theme.INK, linewidth=2.5, label="markers")
    plan.draw_markers(axes, scene.points, scene.point_names)
    if (is_doubtful := rows[:, 4] == 0).any():
        colour = theme.VERDICTS["ambiguous"].colour
        axes.plot(*rows[is_doubtful, :2].T, "x", color=colour, markersize=4, label="not good")
    plan.add_legend(axes)
    return figure
