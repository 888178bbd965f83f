"""The report's panel on a calibration: where the lens can be trusted, and why its model was chosen."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from posefit.record import Record
from posefit.runtime.arrays import Floats
from posefit.viewer import theme
from posefit.viewer.box import Box
from posefit.viewer.frame_view import FrameView
from posefit.viewer.page import Panel
from posefit.viewer.pixel_map import add_map_axes, cell_centres, draw_corners, draw_counts, draw_pixel_map
from posefit.viewer.result_view import ResultView
from posefit.viewer.saving import png_address

_MOST_CAMERAS = 16
_MOST_DOTS = 6000
_MAP_WIDTH = 4.6  # inches


def calibration(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    result = result_view.result
    if "calibration" not in result.document:
        return None
    cameras = []
    for entry in result.calibration.cameras[:_MOST_CAMERAS]:
        index = [camera.name for camera in result.cameras].index(entry.name)
        pixels = np.concatenate([frame.pixels for frame in result.scene.frames if frame.camera_idx == index])
        maps = {"uncertainty": _uncertainty_map(entry, pixels), "pattern": _pattern_map(entry)}
        cameras.append({**entry, **maps, "model": result.cameras[index].model})
    largest = result.calibration.board_deviation
    deviation = f"{1000 * largest:.2g} mm" if result.scene.in_metres else f"{largest:.2g} of its own unit"
    return Panel(
        "calibration",
        "Calibration",
        {
            "calibration": result.calibration,
            "cameras": cameras,
            "deviation": deviation,
            "is_error_shown": result_view.job == "calibration",
            "is_rig": len(result.cameras) > 1,
        },
    )


def _canvas(entry: Record) -> tuple[Figure, Axes, Axes]:
    """A figure in the image's shape, with axes for the map and for its key."""
    box = Box(*entry.box[0], *entry.box[1])
    scale = min(_MAP_WIDTH / box.width, 1.3 * _MAP_WIDTH / box.height)
    width, height = box.width * scale, box.height * scale
    figure = Figure((_MAP_WIDTH + 1.5, height + 0.65), dpi=130, facecolor=theme.PAPER)
    axes, key = add_map_axes(figure, 0.5, 0.3, width, height, box)
    return figure, axes, key


def _uncertainty_map(entry: Record, corners: Floats) -> str:
    figure, axes, key = _canvas(entry)
    std_px = np.array(entry.uncertainty_px, dtype=float)
    # The outer cells are continued to the image's edge.
    lines = (
        [first, *centres, last]
        for first, last, centres in zip(*entry.box, cell_centres(entry.box, std_px.shape), strict=True)
    )
    draw_pixel_map(axes, key, np.stack(np.meshgrid(*lines), axis=-1), np.pad(std_px, 1, "edge"), "px")
    draw_corners(axes, corners[:: len(corners) // _MOST_DOTS + 1])
    return png_address(figure)


def _pattern_map(entry: Record) -> str:
    figure, axes, key = _canvas(entry)
    counts, means = np.array(entry.counts), np.array(entry.mean_residual_px, dtype=float)
    across, down = cell_centres(entry.box, counts.shape)
    draw_counts(axes, key, across, down, counts)
    rows, columns = np.nonzero(counts)
    length = float(f"{max(np.percentile(np.hypot(*means[rows, columns].T), 90), 1e-3):.1g}")
    arrows = axes.quiver(
        across[columns],
        down[rows],
        *means[rows, columns].T,
        color=theme.STATES["dropped"],
        angles="xy",
        scale_units="xy",
        scale=length / (0.6 * (across[1] - across[0])),
        width=0.004,
    )
    axes.quiverkey(
        arrows, 0.08, 1.04, length, f"mean residual, {length:g} px", labelpos="E", fontproperties={"size": 9}
    )
    return png_address(figure)
