"""The report's panel on a calibration: where the lens can be trusted, and why its model was chosen."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from posefit.engine.arrays import Floats
from posefit.engine.record import Record
from posefit.viewer import look
from posefit.viewer.page import Panel
from posefit.viewer.shot import Shot, Story

_MOST_CAMERAS = 16
_MOST_DOTS = 6000


def calibration(story: Story, shots: list[Shot]) -> Panel | None:
    result = story.result
    if "calibration" not in result.document:
        return None
    cameras = []
    for entry in result.calibration.cameras[:_MOST_CAMERAS]:
        index = [camera.name for camera in result.cameras].index(entry.name)
        pixels = np.concatenate([frame.pixels for frame in result.scene.frames if frame.camera_idx == index])
        maps = {"uncertainty": _uncertainty_map(entry, pixels), "pattern": _pattern_map(entry)}
        cameras.append({**entry, **maps, "model": result.cameras[index].model})
    return Panel(
        "calibration",
        "Calibration",
        {"calibration": result.calibration, "cameras": cameras, "is_rig": len(result.cameras) > 1},
    )


def _canvas(entry: Record) -> tuple[Axes, tuple[float, float, float, float]]:
    (left, top), (right, bottom) = entry.box
    shape = min(max((bottom - top) / (right - left), 0.4), 1.3)
    axes = Figure((6, 4.8 * shape + 0.35), layout="constrained").subplots()
    axes.set(xlim=(left, right), ylim=(bottom, top), facecolor=look.STRIPE)
    axes.tick_params(labelsize=9, colors=look.FAINT)
    return axes, (left, right, bottom, top)


def encoded(axes: Axes) -> str:
    buffer = io.BytesIO()
    figure: Any = axes.figure
    figure.savefig(buffer, format="png", dpi=130)
    return base64.b64encode(buffer.getvalue()).decode()


def _uncertainty_map(entry: Record, pixels: Floats) -> str:
    axes, extent = _canvas(entry)
    spread = np.maximum(np.array(entry.uncertainty_px, dtype=float), 1e-3)
    known = spread[np.isfinite(spread)] if np.isfinite(spread).any() else np.ones(1)
    low = float(known.min())
    image = axes.imshow(
        spread, "cividis", LogNorm(low, max(known.max(), 10 * low)), extent=extent, interpolation="bilinear"
    )
    axes.plot(*pixels[:: len(pixels) // _MOST_DOTS + 1].T, ".", color="white", markersize=1.5, alpha=0.8)
    bar = axes.figure.colorbar(
        image, label="px", ticks=LogLocator(subs=(1, 3)), format=FuncFormatter(lambda value, _: f"{value:g}")
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return encoded(axes)


def _pattern_map(entry: Record) -> str:
    axes, extent = _canvas(entry)
    counts, means = np.array(entry.counts), np.array(entry.mean_residual_px, dtype=float)
    image = axes.imshow(
        np.where(counts, counts, np.nan), "Blues", extent=extent, vmin=0, vmax=1.6 * counts.max()
    )
    axes.figure.colorbar(image, label="corners in the cell").ax.set_ylim(0, counts.max())
    rows, columns = np.nonzero(counts)
    cell = np.diff(entry.box, axis=0)[0] / counts.shape[::-1]
    centres = np.array(entry.box[0]) + cell * (np.column_stack([columns, rows]) + 0.5)
    key = float(f"{max(np.percentile(np.hypot(*means[rows, columns].T), 90), 1e-3):.1g}")
    style: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": key / (0.6 * cell[0]),
        "width": 0.004,
    }
    arrows = axes.quiver(*centres.T, *means[rows, columns].T, color=look.STATES["dropped"], **style)
    axes.set_title(" ", fontsize=9)
    axes.quiverkey(arrows, 0.08, 1.03, key, f"{key:g} px", labelpos="E")
    return encoded(axes)
