"""`Knots`: the grids of the spline lenses that a fit moves.

Most knots are seen by few observations, and some by none. So they never go without a prior, under which a grid
bends away from its start only as a thin plate would. This one class is both the block and that residual.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from posefit.adjustment.blocks import LocalJacobian
from posefit.adjustment.frames import TangentSpaces
from posefit.adjustment.residuals import Residual, Rows
from posefit.adjustment.views import State, Views
from posefit.geometry.lenses.models import SPLINE, SPLINED, terms_of
from posefit.geometry.lenses.projection import project_point
from posefit.geometry.lenses.spline import SUPPORT, Spline, bending, fill_basis
from posefit.geometry.lenses.wide import wide_scale
from posefit.geometry.vectors import dot, vector_at
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import kernel
from posefit.runtime.interned import address_of

if TYPE_CHECKING:
    from posefit.adjustment.problem import Problem

_CORRELATION_LENGTH = 0.25  # of the grid's longer side
_GAUGE_SIGMA = 1e-6  # in focal lengths


class GridPrior(NamedTuple):
    mean: Spline
    sigma: float  # of a correction, in focal lengths
    gauge: Floats  # rows over the flattened knots, which are kept at 0

    def rows(self) -> tuple[Ints, Floats]:
        """(m, 4) values of the flattened knots, and their weights.

        They are the bending, and a pull to the mean. Together they give each correction a variance of about σ².
        """
        knot_idx, weights = bending(self.mean)
        count, length = self.mean.knots.size // 2, _CORRELATION_LENGTH * max(self.mean.knots.shape)
        knot_idx = np.concatenate([knot_idx, np.arange(count)[:, None].repeat(4, axis=1)])
        weights = np.concatenate([weights * length, np.eye(1, 4).repeat(count, axis=0) / length])
        return np.concatenate([2 * knot_idx, 2 * knot_idx + 1]), np.tile(weights, (2, 1)) / (
            8**0.5 * self.sigma
        )


@dataclass(frozen=True, eq=False)
class Knots(Residual):
    priors: Mapping[int, GridPrior]  # by camera
    name, is_on_local_columns = "knots", True
    is_measurement = True  # the observations chose its sigma

    @property
    def residuals(self) -> list[Residual]:
        """All that a problem needs, to fit these knots."""
        return [self, *(_Gauge(camera, each.gauge) for camera, each in self.priors.items())]

    @cached_property
    def spans(self) -> dict[int, range]:
        """Each camera's columns of this block."""
        ends = np.cumsum([each.mean.knots.size for each in self.priors.values()]).tolist()
        return dict(zip(self.priors, map(range, [0, *ends], ends), strict=False))

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.spans.values()))

    def stepped(self, state: State, step: Floats) -> State:
        return with_splines(
            state,
            {
                camera: (spline := spline_at(state, camera)).with_knots(spline.knots.ravel() + step[span])
                for camera, span in self.spans.items()
            },
        )

    @cached_property
    def _rows(self) -> tuple[Ints, Floats, Floats]:
        """The prior's columns and weights, and the knots that it expects."""
        parts = [each.rows() for each in self.priors.values()]
        columns = [own + span.start for (own, _), span in zip(parts, self.spans.values(), strict=True)]
        means = [each.mean.knots.ravel() for each in self.priors.values()]
        return (
            np.concatenate(columns),
            np.concatenate([weights for _, weights in parts]),
            np.concatenate(means),
        )

    def linearise(self, problem: "Problem", state: State, tangents: TangentSpaces) -> Rows:
        columns, weights, means = self._rows
        changes = np.concatenate([spline_at(state, camera).knots.ravel() for camera in self.priors]) - means
        first = problem.first_shared + problem.spans[self.name].start
        return Rows(first + columns, weights, -np.vecdot(weights, changes[columns]))

    def jacobian(self, views: Views, state: State, in_cam: Floats, rows: Floats) -> LocalJacobian:
        """From each observation's point `in_cam`, and its `Linearisation.rows`, which show how it is weighted."""
        firsts = np.full(len(state.lenses), -1)
        firsts[list(self.spans)] = [span.start for span in self.spans.values()]
        return LocalJacobian(
            *pixel_by_knots(state.lenses, firsts, views.camera[views.view_idx], in_cam, rows)
        )


@dataclass(frozen=True, eq=False)
class _Gauge(Residual):
    """A grid could stand in for any term, and for a rotation of the camera. This keeps it from doing so."""

    camera: int
    rows: Floats
    is_on_local_columns = True

    def linearise(self, problem: "Problem", state: State, tangents: TangentSpaces) -> Rows:
        columns, weights = problem.first_shared + problem.knot_columns(self.camera), self.rows / _GAUGE_SIGMA
        return Rows(
            np.tile(columns, (len(weights), 1)),
            weights,
            -weights @ spline_at(state, self.camera).knots.ravel(),
        )


@kernel
def pixel_by_knots(
    lenses: Floats, firsts: Ints, camera_idx: Ints, in_cam: Floats, rows: Floats
) -> tuple[Ints, Floats]:
    """A `LocalJacobian`, weighted as `rows` are. Each camera's columns begin at its `firsts`, or it has none for −1."""
    columns, values = np.full((len(rows), 2 * SUPPORT), -1), np.zeros((len(rows), 2, 2 * SUPPORT))
    knot_idx, basis = np.empty(SUPPORT, np.int64), np.empty(SUPPORT)
    for n, camera in enumerate(camera_idx):
        if firsts[camera] < 0:
            continue
        lens, (x, y, z) = terms_of(lenses[camera]), vector_at(in_cam[n], 0)
        scale, (fx, fy, _, _, skew) = wide_scale(lens, x * x + y * y, z)[0][0], lens.linear
        fill_basis(address_of(lens.spline), scale * x, scale * y, knot_idx, basis)
        u_by_point = project_point(lens, (x, y, z), SPLINED)[2]
        weight = dot(vector_at(rows[n, 0], 3), u_by_point) / dot(u_by_point, u_by_point)
        for k in range(SUPPORT):
            columns[n, k] = firsts[camera] + 2 * knot_idx[k]
            columns[n, SUPPORT + k] = columns[n, k] + 1
            values[n, 0, k], values[n, 0, SUPPORT + k] = weight * fx * basis[k], weight * skew * basis[k]
            values[n, 1, SUPPORT + k] = weight * fy * basis[k]
    return columns, values


def spline_at(state: State, camera: int) -> Spline:
    return Spline.with_key(state.lenses[camera, SPLINE])


def with_splines(state: State, splines: Mapping[int, Spline]) -> State:
    """With these in their cameras' lenses."""
    lenses = state.lenses.copy()
    lenses[list(splines), SPLINE] = [each.key for each in splines.values()]
    return state._replace(lenses=lenses, splines=tuple(splines.values()))
