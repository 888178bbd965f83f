"""The report's panel on a map: its markers from above."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Floats
from posefit.scene.result import Result, pose_of
from posefit.viewer import plan, theme
from posefit.viewer.frame_view import FrameView
from posefit.viewer.page import Panel
from posefit.viewer.result_view import ResultView
from posefit.viewer.saving import png_address

_MOST_CAMERAS = 150
_PARALLEL = math.cos(math.radians(20))
_MOVED = theme.STATES["dropped"]


def marker_map(result_view: ResultView, frame_views: list[FrameView]) -> Panel | None:
    result = result_view.result
    if "map" not in result.document:
        return None
    figure, magnification = _from_above(result)
    return Panel("map", "Map", {"plot": png_address(figure), "magnification": magnification})


def _plan_from_world(markers: list[Pose], cameras: list[Pose]) -> Floats:
    """Markers in one plane are seen from the front. Otherwise up is as the cameras were held, unless that is near z."""
    normals = np.array([pose.rotation_matrix[:, 0] for pose in markers])
    is_flat = (normals @ normals[0]).min() > _PARALLEL
    up = normals.mean(axis=0) if is_flat else -np.mean([pose.rotation_matrix[1] for pose in cameras], axis=0)
    up /= np.linalg.norm(up) + 1e-300
    if not up[2] < 2 * _PARALLEL - 1:
        return np.eye(3)
    across = np.cross(np.eye(3)[2 if abs(up[2]) < 0.7 else 1], up)
    across /= np.linalg.norm(across)
    return np.array([across, np.cross(up, across), up])


def _from_above(result: Result) -> tuple[Figure, float]:
    """Also gives the factor by which the uncertainties are enlarged."""
    entries, cameras = result.map.markers, [pose_of(each) for each in result.poses]
    markers = [pose_of(each.world_from_marker) for each in entries]
    rotation, cameras = _plan_from_world(markers, cameras), cameras[:: len(cameras) // _MOST_CAMERAS + 1]
    figure, axes = plan.plan_figure() if rotation[2, 2] == 1 else plan.plan_figure("metres", "metres")
    corners = result.scene.points @ rotation.T
    centres = np.array([each.translation for each in markers]) @ rotation[:2].T
    positions = np.array([each.position for each in cameras])
    directions = np.array([each.rotation_matrix[2] for each in cameras])
    plan.draw_headings(axes, positions @ rotation[:2].T, directions @ rotation[:2].T, "#9aa5b4", "cameras")
    std = np.array([each.position_std or 0.0 for each in entries])
    room = 0.06 * np.ptp(corners, axis=0).max() / max(std.max(), 1e-9)
    magnification = max(10.0 ** math.floor(math.log10(room)), 1.0)
    for centre, radius in zip(centres, magnification * std, strict=True):
        axes.add_patch(Circle(centre, radius, color=theme.ACCENT, alpha=0.18, linewidth=0))
    axes.plot([], [], color=theme.INK, linewidth=2.5, label="markers")
    disc = "standard deviation" + f" ×{magnification:,.0f}" * (magnification > 1)
    axes.plot([], [], "o", color=theme.ACCENT, alpha=0.18, markersize=12, markeredgewidth=0, label=disc)
    if moved := [index for index, each in enumerate(entries) if each.get("moved")]:
        expected = centres[moved] - np.array([entries[index].offset for index in moved]) @ rotation[:2].T
        axes.plot([], [], color=_MOVED, linewidth=2.5, label="moved")
        axes.plot(
            *expected.T, "o", color=_MOVED, fillstyle="none", markersize=14, label="where the layout has it"
        )
    colours = [_MOVED if each.get("moved") else theme.INK for each in entries]
    plan.draw_markers(axes, corners, result.scene.point_names, colours)
    plan.add_legend(axes)
    return figure, magnification
