"""One frame, from checked input to a judged solution.

A first pass through the kernels settles most frames. The others are searched for outliers and mistakes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posefit.inference.assumptions import is_significant
from posefit.inference.findings import AMBIGUOUS, NOT_CONVERGED, POOR_FIT, VERDICTS, Finding, verdict_of
from posefit.inference.thresholds import STATED_DOF
from posefit.pnp import markers, mistakes, outliers
from posefit.pnp.contradictions import contradictions
from posefit.pnp.copies import find_copies, without_copies
from posefit.pnp.kernels.layout import FIRST_MARKER, PITCH
from posefit.pnp.kernels.uncertainty import WEIGHTED
from posefit.pnp.problem import NONE_REJECTED, PnpProblem, PnpSolution, attempt, find_starts
from posefit.pnp.reweighting import has_fixed_weights, rms_as_given, weighted_attempt
from posefit.runtime.arrays import Mask
from posefit.scene.constraints import ANGLES

NEARLY_VERTICAL = 85.0
_WILD_ANGLE = 0.03  # where the best start misses the rays by this RMS angle, a first pass would be wasted


def has_first_pass(problem: PnpProblem) -> bool:
    return has_fixed_weights(problem) and problem.options.max_error is None and not problem.constraints.priors


def fit_frame(problem: PnpProblem) -> PnpSolution:
    original_row = np.empty((1, len(problem.points)), np.int64)
    if not find_copies(problem.configs, problem.points, problem.pixels[None], original_row):
        return _fit_distinct(problem)
    solution = _fit_distinct(without_copies(problem, original_row[0]))
    solution.original_row, summary = original_row[0], solution.summary
    if solution.adjusted_points is not None:
        solution.adjusted_points = solution.adjusted_points[original_row[0]]
    if math.isfinite(summary["cost"]):
        summary["rms"] = rms_as_given(problem, solution, summary["values"][:7], solution.end.lens)
    return solution


def _fit_distinct(problem: PnpProblem) -> PnpSolution:
    if has_first_pass(problem):
        starts = find_starts(problem, problem.pixels[None])
        if not (starts["cost"].item(0) > _WILD_ANGLE**2 and problem.camera.focal == "known"):
            solution = attempt(problem, NONE_REJECTED, starts)
            if not solution.summary["is_doubtful"]:
                return solution
    return examine(problem)


def examine(problem: PnpProblem) -> PnpSolution:
    """The fit, with outliers rejected and mistakes named."""
    options = problem.options
    may_reject = options.outliers == "auto" and problem.count > outliers.fewest_inliers(problem)
    plain = None  # else the frame is known to need a search
    if problem.markers or (options.max_error is None and not has_first_pass(problem)):
        plain = weighted_attempt(problem.unconstrained())
    if may_reject and plain and plain.summary["denied"][0] >= FIRST_MARKER:
        if solution := markers.without_moved(problem, plain, examine):
            return solution
        # Among few markers, RANSAC would take its pick of their corners.
        may_reject = plain.summary["verdict"] <= POOR_FIT and markers.count_of(problem, problem.seen) > 3
    is_clean = bool(plain and not plain.summary["is_doubtful"] and options.max_error is None)
    if plain and is_clean and problem.is_unconstrained:
        return _judged(problem, plain)

    ransac = (
        outliers.run_ransac(problem) if not is_clean and (may_reject or options.loss != "squared") else None
    )
    screened = outliers.screen(problem, ransac) if ransac and may_reject else None
    findings: list[Finding] = []
    if ransac and screened and (problem.count <= mistakes.HANDFUL or ransac.is_model_suspect):
        findings = mistakes.name_mistakes(problem, screened.rejected)
    if screened and not findings:
        return _of_best_consensus(problem, screened)
    starts = find_starts(
        problem, problem.pixels[None], wide=not is_clean, also=[ransac.start] if ransac else []
    )
    return _judged(problem, weighted_attempt(problem, NONE_REJECTED, starts), findings)


def _of_best_consensus(problem: PnpProblem, screened: PnpSolution) -> PnpSolution:
    """What is known of the pose may rule out either of two. If it does not, the larger is the answer."""
    solutions = [_constrained(problem, each) for each in outliers.best_consensuses(problem, screened)]
    if len(solutions) == 1:
        return solutions[0]
    first, second = sorted(
        solutions, key=lambda each: (each.summary["verdict"] <= POOR_FIT, -each.summary["count"])
    )
    if second.summary["verdict"] > POOR_FIT:
        first.second, first.summary["verdict"] = second, min(first.summary["verdict"], AMBIGUOUS)
    return first


def _constrained(problem: PnpProblem, screened: PnpSolution) -> PnpSolution:
    if problem.is_unconstrained:
        return _judged(problem, screened)
    starts = find_starts(problem, problem.pixels[None], screened.rejected, also=[screened.end])
    return _judged(problem, weighted_attempt(problem, screened.rejected, starts))


def _judged(problem: PnpProblem, solution: PnpSolution, findings: Sequence[Finding] = ()) -> PnpSolution:
    if problem.constraints.priors:
        problem, solution = _tipped_if_vertical(problem, solution)
    summary = solution.summary
    if not math.isfinite(summary["cost"]):  # there was no pose to judge
        summary["std"] = summary["estimated_sigma"] = math.nan
    if problem.options.max_iterations is not None and summary["verdict"] == NOT_CONVERGED:
        return solution
    solution.findings = (
        list(findings)
        or _beyond_max_error(problem, solution) + contradictions(problem, solution)
        or mistakes.find_cause(problem, solution)
    )
    if solution.findings:
        summary["verdict"] = min(summary["verdict"], VERDICTS.index(verdict_of(solution.findings)))
    return solution


def _tipped_if_vertical(problem: PnpProblem, solution: PnpSolution) -> tuple[PnpProblem, PnpSolution]:
    """Near the vertical, the least tilt swings heading and roll about, so priors on angles need another chart.

    It takes a roll that has no prior as 0. Where the data deny that, the plain angles stand.
    """
    constraints, pitch = problem.constraints, float(solution.summary["values"][PITCH])
    is_smooth = not abs(pitch) > NEARLY_VERTICAL or dict(constraints.frozen).keys() & {"heading", "roll"}
    if is_smooth or not any(prior.name in ANGLES for prior in constraints.priors):
        return problem, solution
    tipped = replace(problem, constraints=constraints._replace(vertical=math.copysign(90.0, pitch)))
    other = weighted_attempt(tipped, solution.rejected)
    is_denied = solution.summary["verdict"] > POOR_FIT and is_significant(
        other.chi_square - solution.chi_square, 1, STATED_DOF, STATED_DOF
    )
    return (problem, solution) if is_denied else (tipped, other)


def _beyond_max_error(problem: PnpProblem, solution: PnpSolution) -> list[Finding]:
    """Where too few points meet `max_error` to stand on their own, all are kept, and the fit is poor."""
    limit = problem.options.max_error
    if (
        limit is None
        or problem.options.outliers == "keep"
        or len(solution.rejected)
        or problem.constraints.frozen
    ):
        return []
    scale = 1.0 if problem.relative_sigma is None else problem.relative_sigma**2
    beyond: Mask = solution.squared_residuals[WEIGHTED] * scale > limit**2
    message = (
        f"{np.count_nonzero(beyond)} of {solution.summary['count']} points are further off than max_error, and "
        "too few agree on a pose to reject them. Check the matches, add points, or raise max_error."
    )
    return [Finding("poor_fit", "max_error", message)] if beyond.any() else []
