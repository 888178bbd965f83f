"""Scale bars: measured distances between points. Their residual and their findings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from posefit.adjustment.frames import TangentSpaces
from posefit.adjustment.problem import Problem
from posefit.adjustment.residuals import Residual, Rows
from posefit.adjustment.views import State
from posefit.adjustment.world_points import world_points
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.thresholds import CERTAIN_Z
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.survey import Distances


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


def lengths_in(points: Floats, distances: Distances) -> Floats:
    return np.asarray(np.linalg.norm(points[distances.ends[:, 0]] - points[distances.ends[:, 1]], axis=1))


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
