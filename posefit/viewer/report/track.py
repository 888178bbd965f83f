"""The report's panel on a track: the camera's path and the fit's error, frame by frame."""

import numpy as np
from matplotlib.figure import Figure

from posefit.viewer import look
from posefit.viewer.page import Panel
from posefit.viewer.saving import png_address
from posefit.viewer.shot import Shot, Story


def track(story: Story, shots: list[Shot]) -> Panel | None:
    whole = story.result.document.get("track")
    if not whole or "plotted" not in whole:
        return None
    frames, *position, turn, rms, is_good = np.array(whole.plotted, dtype=float).T
    figure = Figure((10, 5.2), dpi=130, layout="constrained")
    rows = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
    for name, values in zip("xyz", position, strict=True):
        rows[0].plot(frames, values, ".-", color=look.AXES[name], label=name, markersize=2, linewidth=1)
    rows[0].legend(ncols=3, frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    titles = ("camera's position" + " (m)" * story.result.scene.in_metres, "turn (°)", "RMS (px)")
    for axes, title, values in zip(rows, titles, (None, turn, rms), strict=True):
        if values is not None:
            axes.plot(frames, values, ".-", color=look.FAINT, markersize=2, linewidth=1)
            axes.set_ylim(bottom=0)
        for is_marked, colour in (
            (np.isnan(is_good), look.FAINT),
            (is_good == 0, look.VERDICTS["ambiguous"].colour),
        ):
            band = {"transform": axes.get_xaxis_transform(), "step": "mid", "linewidth": 0, "alpha": 0.2}
            axes.fill_between(frames, is_marked, color=colour, **band)
        axes.set_ylabel(title)
        axes.margins(x=0)
    rows[-1].set_xlabel("frame")
    return Panel("track", "Track", {"track": whole, "plot": png_address(figure), "shown": len(shots)})
