"""The report's 3-D view of the cameras and the points."""

import math

import numpy as np

from posefit.formats.text import shortened
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.record import Record
from posefit.runtime.arrays import Floats
from posefit.scene.result import pose_of
from posefit.viewer.frame_view import MOST_NAMED, FrameView
from posefit.viewer.page import Panel, packed
from posefit.viewer.result_view import ResultView
from posefit.viewer.theme import ROLES

_MOST_POINTS, _MOST_EDGES = 20_000, 3000
_MOST_RELIEF = 0.3  # of the ground under a flight, as a share of its extent


class _DisplayFrame:
    """The frame that the view is in. The world's, except that a calibrated rig is fixed and its board moves."""

    def __init__(self, result_view: ResultView) -> None:
        self.is_rig, result = result_view.is_calibrated_rig, result_view.result
        first = result.cameras[0]
        self._from_rig = pose_of(first.world).inverse() if "world" in first else Pose()
        self.points = result_view.points
        if self.is_rig:
            self.points = np.concatenate(
                [self.from_world(entry, result_view.points) for entry in result.poses]
            )

    def from_world(self, entry: Record, in_world: Floats) -> Floats:
        return (self._from_rig @ pose_of(entry)).apply(in_world) if self.is_rig else in_world

    def pose(self, frame_view: FrameView, entry: Record) -> Pose:
        """cam_from_display"""
        return (
            pose_of(frame_view.camera_entry.pose) @ self._from_rig.inverse()
            if self.is_rig
            else frame_view.pose_at(entry)
        )


def space(result_view: ResultView, frame_views: list[FrameView]) -> Panel:
    display = _DisplayFrame(result_view)
    shown = np.random.default_rng(0).permutation(len(display.points))[:_MOST_POINTS]
    points, colours = display.points[shown], result_view.result.scene.colours
    positions = [
        display.pose(frame_view, entry).position
        for frame_view in frame_views
        for entry in (frame_view.answer, *frame_view.alternatives)
    ]
    # A few stray points must not shrink the rest to a dot.
    stray = 0.0 if len(points) <= 200 else 0.03 if result_view.is_bundle else 0.01
    bulk = np.quantile(points, [stray, 1 - stray], axis=0)
    # The page holds only a large bundle's worst frames; the others are dots.
    dotted = [] if display.is_rig else result_view.result.poses[:_MOST_POINTS]
    others = np.array([pose_of(entry).position for entry in dotted if None not in entry.position])
    corners = np.concatenate([bulk, positions, others.reshape(-1, 3)])
    centre = (corners.min(axis=0) + corners.max(axis=0)) / 2
    radius = float(np.linalg.norm(corners - centre, axis=1).max()) or 1.0
    poses = [display.pose(frame_view, frame_view.answer) for frame_view in frame_views]
    upright = _upright(poses, bulk[1] - bulk[0], _has_arbitrary_axes(result_view))

    def normalised(in_world: Floats) -> str:
        """Within the unit ball, z up: float32 would not hold map coordinates."""
        return packed((in_world - centre) @ upright.T / radius)

    def camera(frame_view: FrameView, entry: Record) -> str:
        return normalised(
            _frustum(
                frame_view.camera_at(entry),
                display.pose(frame_view, entry),
                radius * (0.22 if len(frame_views) < 5 else 0.1 if len(dotted) < 30 else 0.04),
            )
        )

    edges = np.array(result_view.result.scene.edges[: 0 if display.is_rig else _MOST_EDGES], dtype=np.int64)
    named = (
        {frame_view.camera_entry.name: index for index, frame_view in enumerate(frame_views)}
        if display.is_rig
        else {}
    )
    square = 10.0 ** math.floor(math.log10(radius / 4))
    square *= max(step for step in (1, 2, 5) if step * square <= radius / 4 or step == 1)
    data = {
        "names": list(named.items()),
        "labels": [
            {"text": text, "role": role, "at": normalised(at)} for text, role, at in _labels(result_view)
        ],
        "square": square / radius,
        "points": normalised(points),
        "colours": "" if colours is None else colours.take(shown, axis=0, mode="clip").tobytes().hex(),
        "positions": normalised(
            others.reshape(-1, 3) if len(others) > len(frame_views) else np.zeros((0, 3))
        ),
        "lowest": float(((corners - centre) @ upright[2]).min() / radius),
        "edges": normalised(result_view.points[edges.ravel()]),
        "axes": packed(upright.T),
        "frames": [
            {
                "camera": camera(frame_view, frame_view.answer),
                "alternatives": [camera(frame_view, alternative) for alternative in frame_view.alternatives],
            }
            | (
                {"seen": normalised(display.from_world(frame_view.answer, frame_view.points))}
                if display.is_rig
                else {}
            )
            for frame_view in frame_views
        ],
    }
    values = {
        "shown": len(points),
        "is_coloured": colours is not None,
        "count": len(display.points),
        "has_alternatives": len(positions) > len(frame_views),
        "has_edges": len(edges) > 0,
        "has_dots": len(others) > len(frame_views),
        "is_rig": display.is_rig,
        "frames": len(frame_views),
        "roles": {role: words for role, words in ROLES.items() if role in result_view.roles.values()},
        "square": f"{square:,.10g} {'m' if _is_in_metres(result_view) else 'unit' if square == 1 else 'units'}",
    }
    return Panel("space", "Cameras and points", values, data, needs=("gestures", "frame-view", "picture"))


def _labels(result_view: ResultView) -> list[tuple[str, str | None, Floats]]:
    """Name, role and position of a survey's points, of a map's markers, or else of all points if they are few."""
    result, roles = result_view.result, result_view.roles
    if "map" in result.document:
        return [
            (str(each.id), None, pose_of(each.world_from_marker).translation) for each in result.map.markers
        ]
    is_few = len(result_view.points) <= MOST_NAMED and not result_view.is_calibrated_rig
    return [
        (shortened(result.scene.point_names[row], 30), roles.get(row), result_view.points[row])
        for row in (range(len(result_view.points)) if is_few else roles)
    ]


def _is_in_metres(result_view: ResultView) -> bool:
    result = result_view.result
    survey = result.bundle.survey if result_view.is_bundle else None
    is_surveyed = survey and survey.get("vertical_unit") == "metre"
    return bool(result.scene.in_metres or result.scene.origin or is_surveyed)


def _has_arbitrary_axes(result_view: ResultView) -> bool:
    """A bundle is in its file's axes, unless a survey placed it. A reconstruction is made upright."""
    result = result_view.result
    return result_view.job == "bundle" and not (result.bundle.survey or result.scene.origin)


def _upright(poses: list[Pose], extent: Floats, has_arbitrary_axes: bool) -> Floats:
    """The rotation that stands one of the world's axes up: z, unless the cameras plainly hold another up."""
    up = -np.mean([pose.rotation_matrix[1] for pose in poses], axis=0)
    looks_down = np.mean([pose.rotation_matrix[2, 2] for pose in poses]) < -0.7
    axis = int(np.abs(up).argmax())
    if looks_down and has_arbitrary_axes:
        # Level cameras may face −z too, as a BAL file's do. Only a flight's points are flat across it.
        looks_down = extent[2] <= _MOST_RELIEF * extent[axis]
    if up[2] > 0.3 or looks_down:
        return np.eye(3)
    z = np.eye(3)[axis] * (1 if up[axis] >= 0 else -1)
    x = np.eye(3)[(axis + 1) % 3]
    return np.array([x, np.cross(z, x), z])


def _frustum(camera: Camera, pose: Pose, length: float) -> Floats:
    """The camera's centre, its image's four corners from the top left, and a peak over its top edge."""
    width, height = camera.size or (camera.fx * 0.8, camera.fy * 0.6)
    across, down = width / camera.fx / 2, height / camera.fy / 2
    outline = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [0, -1.6]]) * (across, down)
    in_camera = np.vstack([np.zeros(3), np.column_stack([outline, np.ones(5)])])
    return pose.inverse().apply(in_camera * length / np.linalg.norm(in_camera[1]))
