"""Wrong matches: RANSAC finds a consensus, `kernels/screening.py` its inliers; and among the rest, a second one."""

import math
from typing import NamedTuple

import numpy as np

from posefit.geometry.lenses import models
from posefit.inference.findings import POOR_FIT
from posefit.inference.thresholds import RANSAC_FALSE_ALARMS, SECOND_CONSENSUS
from posefit.pnp.initial.ransac import ransac_pose
from posefit.pnp.kernels import screening
from posefit.pnp.kernels.layout import RANSAC
from posefit.pnp.kernels.uncertainty import SIDE
from posefit.pnp.problem import PnpProblem, PnpSolution, Start, attempts_from, find_starts, lens_guesses
from posefit.pnp.reweighting import weighted_attempt
from posefit.runtime.arrays import Mask

_ABOUT_AS_WELL = 1.5  # in RANSAC's radii


class RansacResult(NamedTuple):
    is_model_suspect: bool  # some other projective camera fits all the points about as well
    start: Start
    rejected: Mask


def run_ransac(problem: PnpProblem, excluded: Mask | None = None, wanted: int = 0) -> RansacResult | None:
    best, fewest_alarms, options = None, math.log(RANSAC_FALSE_ALARMS), problem.options
    for configs in lens_guesses(problem, problem.configs):
        start, lens = attempts_from(room=1), configs["lens"][0]
        rejected = np.zeros(len(problem.points), dtype=bool) if excluded is None else excluded.copy()
        angle = (options.max_error or 0.0) / lens.item(models.FX)
        alarms, projective = ransac_pose(
            configs, problem.points, problem.pixels, angle, wanted, options.seed, start, rejected
        )
        if alarms < fewest_alarms:
            fewest_alarms = alarms
            best = RansacResult(
                projective < _ABOUT_AS_WELL, Start(RANSAC, start["start"][0, 0], lens), rejected
            )
    return best


def fewest_inliers(problem: PnpProblem) -> int:
    noise_is_known = problem.sigma is not None or problem.options.max_error is not None
    return screening.fewest_inliers(len(problem.constraints.fitted_terms), problem.count, noise_is_known)


def screen(problem: PnpProblem, ransac: RansacResult) -> PnpSolution | None:
    """The fit that rejects outliers, or None if all the points follow one pose, or too few would remain.

    The pose is unconstrained here, so that a wrong frozen value costs no points.
    """
    freed = problem.unconstrained()
    starts = find_starts(freed, freed.pixels[None], ransac.rejected, also=[ransac.start])
    solution = weighted_attempt(freed, ransac.rejected, starts, problem.options.max_error or 0.0)
    summary = solution.summary
    is_sound = fewest_inliers(problem) <= summary["count"] < problem.count or summary["has_two_motions"]
    return solution if is_sound and math.isfinite(summary["cost"]) else None


def best_consensuses(problem: PnpProblem, first: PnpSolution) -> list[PnpSolution]:
    """With the fit of about as many other points, if there is one: an object may move, or a structure repeat."""
    if first.summary["has_two_motions"]:
        first, *others = _of_each_side(problem, first)
        if others:
            return [first, *others]
    count = int(first.summary["count"])
    if problem.count - count < SECOND_CONSENSUS * count / 2:
        return [first]
    ransac = run_ransac(problem, ~first.rejected, count)
    other = screen(problem, ransac) if ransac else None
    if other and other.summary["has_two_motions"]:  # it has grown over both
        if len(sides := _of_each_side(problem, other)) > 1:
            return sides
        other = weighted_attempt(problem.unconstrained(), first.used | other.rejected)
    if not other or other.summary["verdict"] <= POOR_FIT:
        return [first]
    # Only the points that tell the two apart count. If those are few, the poses are alike.
    shared = np.count_nonzero(first.used & other.used)
    is_as_large = other.summary["count"] - shared >= SECOND_CONSENSUS * (count - shared)
    is_second = is_as_large and shared <= count / 2 and not _are_slices_of_one(problem, first, other)
    return [first, other] if is_second else [first]


def _of_each_side(problem: PnpProblem, between: PnpSolution) -> list[PnpSolution]:
    """The fits of the two motions that one lies `between`; of the larger alone, unless they are about as large."""
    sides, freed = between.squared_residuals[SIDE], problem.unconstrained()
    fits = [weighted_attempt(freed, sides != side) for side in (1, -1)]
    first, second = sorted(fits, key=lambda each: -each.summary["count"])
    if second.summary["count"] >= SECOND_CONSENSUS * first.summary["count"]:
        return [first, second]
    # The sides were told apart only roughly, so the larger one chooses its own inliers.
    return [weighted_attempt(freed, first.rejected, first.end, problem.options.max_error or 0.0)]


def _are_slices_of_one(problem: PnpProblem, first: PnpSolution, second: PnpSolution) -> bool:
    """A `max_error` below the noise cuts one consensus into several, which the noise alone would join."""
    if problem.options.max_error is None:
        return False
    joined = weighted_attempt(problem.unconstrained(), second.rejected, second.end, 0.0)
    shared = np.count_nonzero(first.used & joined.used)
    return bool(shared > first.summary["count"] / 2 and not joined.summary["has_two_motions"])
