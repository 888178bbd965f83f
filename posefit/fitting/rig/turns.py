"""The turns that map a flat target onto itself, so that a view may have read it from another end."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.engine.arrays import Floats, Ints
from posefit.scene.scene import Frame

_ALIKE = 1e-4  # of the target's radius


class Turns(NamedTuple):
    """The first is no turn. If a view is turned, its true points are `rows[turn][point_idx]`."""

    rows: Ints  # (S, P)
    matrices: Floats  # (S, 4, 4), which take each point to the one in its place in `rows`

    def applied(self, frame: Frame, turn: int) -> Frame:
        return replace(frame, point_idx=self.rows[turn][frame.point_idx]) if turn else frame


def turns_of(points: Floats) -> Turns:
    """Quarter and half turns about the normal."""
    centre = points.mean(axis=0)
    offsets = points - centre
    spreads, axes = np.linalg.eigh(offsets.T @ offsets)
    rows, matrices = [np.arange(len(points))], [np.eye(4)]
    if not spreads[0] < 1e-8 * spreads[1]:
        return Turns(np.array(rows), np.array(matrices))
    along, across = np.outer(axes[:, 0], axes[:, 0]), np.cross(np.eye(3), axes[:, 0])
    slant = axes[:, 1:] @ [0.8414709848, 0.5403023059]  # no two points of a grid lie level along it
    order, tolerance = np.argsort(offsets @ slant), _ALIKE * np.sqrt(spreads[2] / len(points))
    for rotation in (2 * along - np.eye(3), along + across, along - across):
        turned, partner = offsets @ rotation.T, np.empty_like(order)
        partner[np.argsort(turned @ slant)] = order
        if np.abs(turned - offsets[partner]).max() < tolerance:
            rows.append(partner)
            matrices.append(np.eye(4))
            matrices[-1][:3] = np.column_stack([rotation, centre - rotation @ centre])
    return Turns(np.array(rows), np.array(matrices))
