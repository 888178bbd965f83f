"""Scale bars: measured distances between points. Their residual, the rejection of a wrong one, and their findings."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.frames import TangentSpaces
from posefit.adjustment.problem import Problem
from posefit.adjustment.residuals import Residual, Rows
from posefit.adjustment.views import State
from posefit.adjustment.world_points import world_points
from posefit.inference.distributions import f_score
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.thresholds import CERTAIN_Z, MOST_REJECTED
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.survey import Distances

_MOST_SUSPECTS = 3


@dataclass(frozen=True, eq=False)
class ScaleBars(Residual):
    distances: Distances
    is_measurement = True

    def linearise(self, problem: Problem, state: State, tangents: TangentSpaces) -> Rows:
        ends, measured, sigma = self.distances
        a, b = (world_points(problem, state, end) for end in ends.T)
        gaps = a.coordinates - b.coordinates
        lengths = np.linalg.norm(gaps, axis=1)
        along = (gaps / (lengths * sigma + 1e-300)[:, None])[:, None]
        columns = np.hstack([a.columns, b.columns])
        jacobian = np.hstack([np.vecdot(a.jacobian, along), -np.vecdot(b.jacobian, along)])
        is_touched = (columns >= 0).any(axis=0)
        return Rows(
            columns.compress(is_touched, 1), jacobian.compress(is_touched, 1), (measured - lengths) / sigma
        )

    def linked_points(self) -> Ints:
        return self.distances.ends.ravel()


class Scaling(NamedTuple):
    """What became of a scene's distances."""

    is_placed: Mask  # both of its points are in the fit
    is_used: Mask
    miss: float  # in standard deviations, of those in use together


Refit = Callable[[ScaleBars, bool], tuple[Adjustment, int]]
"""From some bars, and whether they are only tried, to the fit with them and the count of parameters that they fix."""


def lengths_in(points: Floats, distances: Distances) -> Floats:
    return np.asarray(np.linalg.norm(points[distances.ends[:, 0]] - points[distances.ends[:, 1]], axis=1))


def fit_consistent(
    refit: Refit, distances: Distances, is_placed: Mask, points: Floats, cost: float, rejects: bool
) -> tuple[Adjustment, Scaling]:
    """With the distances that the rest do not deny. `points`, scaled to them, and `cost` are of the fit without any."""

    def with_bars(is_used: Mask, is_trial: bool) -> tuple[Adjustment, float]:
        """A stiff bar bends the model to itself, so it is the rise in the whole cost that shows a wrong one."""
        fit, fixed = refit(ScaleBars(Distances._make(part[is_used] for part in distances)), is_trial)
        dof, rise = int(is_used.sum()) - fixed, 2 * (fit.cost - cost) / fit.problem.noise**2
        return fit, f_score(rise / dof, dof, math.inf) if dof else 0.0

    misses = np.abs(lengths_in(points, distances) - distances.lengths) / distances.sigma
    is_used, (fit, miss) = is_placed, with_bars(is_placed, False)
    while miss > CERTAIN_Z and rejects and _can_spare(is_used, is_placed):
        suspects = [each for each in np.argsort(-misses).tolist() if is_used[each]][:_MOST_SUSPECTS]
        rests = [is_used & (np.arange(len(is_used)) != each) for each in suspects]
        is_used = min(rests, key=lambda rest: with_bars(rest, True)[1])
        fit, miss = with_bars(is_used, False)
    return fit, Scaling(is_placed, is_used, miss)


def _can_spare(is_used: Mask, is_placed: Mask) -> bool:
    """Two must be left to check each other."""
    left = int(is_used.sum()) - 1
    return left >= max(2, (1 - MOST_REJECTED) * int(is_placed.sum()) - 0.5)


def distance_entries(
    names: Sequence[str], points: Floats, distances: Distances, scaling: Scaling
) -> Iterator[dict[str, Any]]:
    errors = lengths_in(points, distances) - distances.lengths
    for (a, b), length, sigma, error, is_placed, is_used in zip(
        *distances, errors, *scaling[:2], strict=True
    ):
        role = "used" if is_used else "rejected" if is_placed else "unused"
        entry = {"a": names[a], "b": names[b], "distance": length, "sigma": sigma, "role": role}
        yield entry | {"error": error if is_placed else None}


def missed_distances(scaling: Scaling | None) -> Iterator[Finding]:
    if scaling and scaling.miss > CERTAIN_Z:
        cause = f"The distances and the model disagree by {scaling.miss:.0f} standard deviations."
        yield fault(
            "poor_fit", f"{cause} Check them and their unit, or give each the sigma that it deserves."
        )


def unused_distances(entries: Iterable[Mapping[str, Any]]) -> Iterator[Finding]:
    for entry in entries:
        between = f"The distance from {entry['a']} to {entry['b']}"
        if entry["role"] == "rejected":
            cause = f"the images and the other distances make it {entry['distance'] + entry['error']:.5g}"
            yield warning(
                "distance_rejected",
                f"{between} is rejected: {cause}, and not {entry['distance']:g}. Check it.",
            )
        elif entry["role"] == "unused":
            yield warning(
                "distance_unused", f"{between} is not used. Mark each of its points in two images or more."
            )
