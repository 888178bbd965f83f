"""The report's 3-D view of the cameras and the points."""

import numpy as np

from posefit.engine.arrays import Floats
from posefit.engine.record import Record
from posefit.viewer.page import Panel, packed
from posefit.viewer.shot import Shot, Story

_MOST_POINTS, _MOST_EDGES = 20_000, 3000


def space(story: Story, shots: list[Shot]) -> Panel:
    sample = np.random.default_rng(0).permutation(len(story.points))[:_MOST_POINTS]
    points = story.points[sample]
    positions = [shot.pose_at(entry).position for shot in shots for entry in (shot.answer, *shot.rivals)]
    # A few stray points must not shrink the rest to a dot.
    stray = 0.0 if len(points) <= 200 else 0.03 if story.is_bundle else 0.01
    bulk = np.quantile(points, [stray, 1 - stray], axis=0)
    # The page holds only a large bundle's worst frames; the others are dots.
    others = np.array(
        [entry.position for entry in story.result.poses[:_MOST_POINTS] if None not in entry.position]
    )
    corners = np.concatenate([bulk, positions, others.reshape(-1, 3)])
    centre = (corners.min(axis=0) + corners.max(axis=0)) / 2
    radius = float(np.linalg.norm(corners - centre, axis=1).max()) or 1.0
    upright = _upright(shots)

    def placed(in_world: Floats) -> str:
        """Within the unit ball, z up: float32 would not hold map coordinates."""
        return packed((in_world - centre) @ upright.T / radius)

    def camera(shot: Shot, entry: Record) -> str:
        return placed(
            _pyramid(
                shot,
                entry,
                radius * (0.22 if len(shots) < 5 else 0.1 if len(story.result.poses) < 30 else 0.04),
            )
        )

    edges = np.array(story.result.scene.edges[:_MOST_EDGES], dtype=np.int64)
    data = {
        "points": placed(points),
        "positions": placed(others.reshape(-1, 3) if len(others) > len(shots) else np.zeros((0, 3))),
        "edges": placed(story.points[edges.ravel()]),
        "lowest": float(((corners - centre) @ upright[2]).min() / radius),
        "axes": packed(upright.T),
        "frames": [
            {"camera": camera(shot, shot.answer), "rivals": [camera(shot, rival) for rival in shot.rivals]}
            for shot in shots
        ],
    }
    values = {"shown": len(points), "count": len(story.points), "has_rivals": len(positions) > len(shots)}
    return Panel("space", "Cameras and points", values, data)


def _upright(shots: list[Shot]) -> Floats:
    """The rotation that stands one of the world's axes up: z, unless the cameras plainly hold another up."""
    up = -np.mean([shot.pose_at(shot.answer).rotation_matrix[1] for shot in shots], axis=0)
    axis = 2 if up[2] > 0.3 else int(np.abs(up).argmax())
    z = np.eye(3)[axis] * (1 if up[axis] >= 0 else -1)
    x = np.eye(3)[(axis + 1) % 3]
    return np.array([x, np.cross(z, x), z])


def _pyramid(shot: Shot, entry: Record, length: float) -> Floats:
    """The camera's centre, its image's four corners from the top left, and a peak over its top edge."""
    camera = shot.camera_at(entry)
    width, height = camera.size or (camera.fx * 0.8, camera.fy * 0.6)
    across, down = width / camera.fx / 2, height / camera.fy / 2
    outline = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [0, -1.6]]) * (across, down)
    in_camera = np.vstack([np.zeros(3), np.column_stack([outline, np.ones(5)])])
    return shot.pose_at(entry).inverse().apply(in_camera * length / np.linalg.norm(in_camera[1]))
