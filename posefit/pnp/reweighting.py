"""Fits whose weights depend on the answer, by refitting until the weights settle.

- Priors are weighed against the pixel noise, which may itself have to be estimated.
- A robust loss takes its scale from that noise.
- Uncertain points widen their pixels' covariances, by how much depending on the pose.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from posefit.geometry.camera import diagonal_of_image, project_with_jacobian
from posefit.geometry.pose import Pose
from posefit.inference.criteria import pixel_size
from posefit.inference.noise import sigma_from_squares, widened
from posefit.inference.thresholds import FINEST_NOISE, LOSS_SCALES, MOST_ROUNDS, OUTLIER_CHANCE, ROUGH
from posefit.pnp.kernels.uncertain_points import eliminate_points
from posefit.pnp.kernels.uncertainty import WEIGHTED
from posefit.pnp.problem import NO_SCREENING, NONE_REJECTED, PnpProblem, PnpSolution, attempt, find_starts
from posefit.runtime.arrays import Floats, Mask, as_floats, copied


def has_fixed_weights(problem: PnpProblem) -> bool:
    is_weighed = problem.sigma is not None or not problem.constraints.priors
    return is_weighed and problem.point_sigma is None and problem.options.loss == "squared"


def weighted_attempt(
    problem: PnpProblem, rejected: Mask = NONE_REJECTED, starts: Any = None, max_error: float = NO_SCREENING
) -> PnpSolution:
    if has_fixed_weights(problem):
        return attempt(problem, rejected, starts, max_error=max_error)
    starts = find_starts(problem, problem.pixels[None], rejected) if starts is None else starts
    noise = problem.sigma or pixel_size(diagonal_of_image(problem.camera))
    solution = attempt(problem, rejected, starts, _configs(problem, noise))
    if not math.isfinite(solution.summary["cost"]):
        return solution
    points, linearised, whitening = problem.points, problem, problem.whitening
    for _ in range(MOST_ROUNDS):
        before = noise, points
        if problem.point_sigma is not None:
            linearised, whitening, points = _eliminate_points(problem, solution, points, noise)
        solution = attempt(linearised, rejected, starts, _configs(problem, noise), whitening, max_error)
        if not math.isfinite(solution.summary["cost"]):
            return solution
        if noise > 10 * solution.summary["most_noise"] and problem.sigma is None:
            break
        noise = problem.sigma or _estimate_noise(problem, solution)
        slack = 0.0 if problem.point_sigma is None else ROUGH * problem.point_sigma.max()
        if abs(noise / before[0] - 1) < ROUGH and np.abs(points - before[1]).max() <= slack:
            break
    if problem.point_sigma is not None:
        solution.adjusted_points = _eliminate_points(problem, solution, points, noise)[2]
        solution.summary["rms"] = rms_as_given(
            problem, solution, solution.summary["values"][:7], solution.end.lens
        )
    return solution


def rms_as_given(problem: PnpProblem, solution: PnpSolution, seven: Floats, lens: Floats) -> float:
    """The RMS of a pose over all of the solution's inliers, copies too, against any adjusted points."""
    inliers = solution.inliers
    points = problem.points if solution.adjusted_points is None else solution.adjusted_points
    return math.sqrt(2 * np.mean((problem.pixels[inliers] - _pixels_at(seven, lens, points[inliers])) ** 2))


def _configs(problem: PnpProblem, noise: float) -> Any:
    configs = copied(problem.configs)
    configs["noise"], configs["noise_is_known"] = noise, True
    configs["noise_is_estimated"] = problem.sigma is None
    configs["points_are_uncertain"] = problem.point_sigma is not None
    configs["loss_scale"] = problem.options.max_error or LOSS_SCALES[problem.options.loss] * noise
    return configs


def _estimate_noise(problem: PnpProblem, solution: PnpSolution) -> float:
    """The pixel noise that the residuals show, widened by Student's t for how few of them show it."""
    summary, used = solution.summary, solution.used
    squares, dof = solution.squared_residuals[WEIGHTED, used], max(float(summary["dof"]), 0.0)
    pixel, count = float(summary["pixel"]), len(squares)
    if problem.point_sigma is not None or problem.options.loss != "squared":
        du, dv = (solution.problem.pixels - expected_pixels(solution, solution.problem.points))[used].T
        # Keep the pixels' own share of each residual, and of the redundancy.
        if problem.point_sigma is not None:
            whitening = solution.whitening[0, used]
            uu, vu, vv = whitening.T
            du, dv = uu * du, vu * du + vv * dv
            du, dv = uu * du + vu * dv, vv * dv
            dof *= float(np.vdot(whitening, whitening)) / (2 * count)
        squares = du * du + dv * dv
    total = float(squares.sum())
    # Outliers are told by a quantile past the three that any pose can fit.
    if problem.options.loss != "squared":
        rank = min(count - 1, (count + 4) // 2)
        mean = float(np.sort(squares)[rank]) / -math.log(1 - (rank + 1) / (count + 1))
        total = count * float(np.mean(squares[squares <= -math.log(OUTLIER_CHANCE) * mean]))
    assumed = max(0.0, 2.0 - dof)  # where the residuals say little, a pixel is assumed
    noise = sigma_from_squares(total + assumed * pixel**2, dof + assumed)
    return max(widened(noise, dof + 4 * assumed), FINEST_NOISE * pixel)


def expected_pixels(solution: PnpSolution, points: Floats) -> Floats:
    return _pixels_at(solution.summary["values"][:7], solution.end.lens, points)


def _pixels_at(seven: Floats, lens: Floats, points: Floats) -> Floats:
    return project_with_jacobian(lens, Pose.unchecked(tuple(seven.tolist())).apply(points))[0]


def _eliminate_points(
    problem: PnpProblem, solution: PnpSolution, points: Floats, noise: float
) -> tuple[PnpProblem, Floats, Floats]:
    """Adjust the points to the solution's pose. Returns the problem linearised there, its whitening, and the points."""
    assert problem.point_sigma is not None
    sigma = np.full(len(points), noise) if problem.relative_sigma is None else noise * problem.relative_sigma
    known = (
        problem.points,
        as_floats("point_sigma", problem.point_sigma),
        problem.pixels,
        sigma,
        solution.used,
    )
    points, pixels, whitening = eliminate_points(
        solution.end.lens, solution.summary["values"], *known, points
    )
    return replace(problem, points=points, pixels=pixels), noise * whitening[None], points
