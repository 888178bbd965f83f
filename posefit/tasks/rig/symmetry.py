"""The rotations that map a flat target onto itself, so that a view may have read it from another end."""

import cmath
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.geometry.axes import axes_of
from posefit.geometry.pose import Pose
from posefit.geometry.rotation import quaternion_from_matrix
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.scene import Frame

_ALIKE = 1e-4  # of the target's radius
_SLANT = cmath.exp(1j)  # rotated by this, no two points of a grid lie level


class Symmetries(NamedTuple):
    """The first is the identity. If a view is rotated, its true points are `rows[symmetry][point_idx]`."""

    rows: Ints  # (S, P)
    poses: Floats  # (S, 7), which take each point to the one in its place in `rows`

    def applied(self, frame: Frame, symmetry: int) -> Frame:
        return replace(frame, point_idx=self.rows[symmetry][frame.point_idx]) if symmetry else frame


def symmetries_of(points: Floats) -> Symmetries:
    """Rotations by 90° and 180° about the normal."""
    centre, offsets, eigenvalues, axes = axes_of(points)
    rows, poses = [np.arange(len(points))], [Pose().seven]
    if eigenvalues[0] < _ALIKE**2 * eigenvalues[1]:
        in_plane = offsets @ (axes[:, 1] + 1j * axes[:, 2]) * _SLANT
        order, tolerance = in_plane.real.argsort(), _ALIKE * math.sqrt(eigenvalues[2] / len(points))
        for cos, sin in (-1, 0), (0, 1), (0, -1):  # each needs those before it
            rotated, partner = in_plane * complex(cos, sin), np.empty_like(order)
            partner[rotated.real.argsort()] = order
            if not np.abs(rotated - in_plane[partner]).max() < tolerance:
                break
            rotation = axes @ np.array([[1.0, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ axes.T
            rows.append(partner)
            poses.append((*quaternion_from_matrix(rotation.tolist()), *(centre - rotation @ centre)))
    return Symmetries(np.array(rows), np.array(poses))
