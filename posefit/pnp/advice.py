"""A fit's verdict in words: the cause, and what would settle it."""

import math
from collections.abc import Sequence

import numpy as np

from posefit.geometry.pose import POSE_NAMES, Pose
from posefit.inference.criteria import stated_margin
from posefit.inference.findings import (
    AMBIGUOUS,
    GOOD,
    NOT_CONVERGED,
    POOR_FIT,
    UNDETERMINED,
    Finding,
    fault,
    verdict_of,
    warning,
)
from posefit.inference.thresholds import EXCESS_NOISE, FINEST_NOISE, NEAR_A_LINE, VERY_COARSE, WIDEST_INTERVAL
from posefit.pnp import markers
from posefit.pnp.kernels.uncertainty import STUDENTISED
from posefit.pnp.problem import PnpProblem, PnpSolution, attempt
from posefit.scene.constraints import ANGLES, QUATERNION
from posefit.solver.iteration import INVALID_START, ITERATION_LIMIT

_ONE_PLACE = 1e-9  # of the points' coordinates


def explain(
    problem: PnpProblem, solution: PnpSolution, alternatives: Sequence[Pose], unobservable: Sequence[str]
) -> list[Finding]:
    """Every finding on a fit. Those that account for its verdict come first."""
    verdict, findings = int(solution.summary["verdict"]), list(solution.findings)
    if verdict == NOT_CONVERGED:
        findings.insert(0, fault("not_converged", _why_not_converged(problem, solution)))
    elif verdict == POOR_FIT and verdict_of(findings) == "good":
        findings.append(fault("poor_fit", _why_poor(problem, solution)))
    elif verdict == UNDETERMINED:
        findings.insert(0, fault("undetermined", _why_undetermined(problem, solution, unobservable)))
    elif verdict == AMBIGUOUS:
        findings.insert(0, fault("ambiguous", _why_ambiguous(solution, alternatives)))
    return findings + _remarks(problem, solution)


def undetermined_names(solution: PnpSolution) -> list[str]:
    """Every value that moves along a direction that is unobservable, or nearly so."""
    summary, problem = solution.summary, solution.problem
    names = POSE_NAMES + problem.constraints.fitted_terms
    if not (summary["rank_lost"] or summary["verdict"] == UNDETERMINED) or not math.isfinite(summary["cost"]):
        return []
    centre = problem.points[solution.used].mean(axis=0)
    pose = Pose(*summary["values"][:7])
    distance = float(np.linalg.norm(pose.position - centre))
    if summary["rank_lost"]:
        bits = int(summary["unobservable"]) | int(
            _further_along(solution, pose, centre, distance).summary["unobservable"]
        )
        return [name for index, name in enumerate(names) if bits >> index & 1]
    sizes = dict.fromkeys(QUATERNION, 0.5) | dict.fromkeys(ANGLES, math.degrees(1))
    sizes |= {
        name: solution.summary["values"][len(POSE_NAMES) + k]
        for k, name in enumerate(problem.constraints.fitted_terms)
        if name[0] == "f"
    }
    noise = summary["noise"] if summary["noise"] > 0 else summary["pixel"]
    shares = {
        name: noise
        * float(np.linalg.norm(row))
        / sizes.get(name, distance if name in POSE_NAMES else math.inf)
        for name, row in zip(names, solution.covariance_factor, strict=True)
    }
    widest = max(share for name, share in shares.items() if name not in ("tx", "ty", "tz", "heading", "roll"))
    return [name for name, share in shares.items() if share >= min(WIDEST_INTERVAL / 2, widest / 2)]


def _further_along(solution: PnpSolution, pose: Pose, centre: np.ndarray, distance: float) -> PnpSolution:
    """The fit from a little way along the unobservable direction: a value may be at a turning point of it here."""
    weakest = solution.summary["weakest"]
    rotvec, translation = np.split(0.1 * weakest[:6] / (np.linalg.norm(weakest) or 1.0), 2)
    centre_in_cam = pose.apply(centre)[0]
    moved = (
        Pose.from_opencv(rotvec, centre_in_cam + distance * translation)
        @ Pose(1, 0, 0, 0, *-centre_in_cam)
        @ pose
    )
    start = solution.end._replace(seven=moved.seven)
    return attempt(solution.problem, solution.rejected, start, solution.configs, solution.whitening)


def _why_not_converged(problem: PnpProblem, solution: PnpSolution) -> str:
    if not len(solution.attempts) or not solution.attempts["source"][0]:
        return (
            "No observation lies where the lens forms an image. Check the camera's distortion terms and size."
        )
    stop = solution.chosen["stop"]
    if stop == ITERATION_LIMIT:
        return "The iteration reached its limit. Raise max_iterations, or give a start nearer to the answer."
    if stop == INVALID_START:
        fix = (
            "Check the frozen values."
            if problem.constraints.frozen
            else "Correct the start, or allow restarts."
        )
        return f"Some points are behind the camera at the start, or outside the lens's field. {fix}"
    return (
        "The fit stalled, as it does where a point is about to pass behind the camera. "
        "Check the points, their observations and any frozen values."
    )


def _why_poor(problem: PnpProblem, solution: PnpSolution) -> str:
    summary = solution.summary
    if problem.sigma is not None and summary["estimated_sigma"] > EXCESS_NOISE * problem.sigma:
        noise = summary["estimated_sigma"]
        cause = f"The residuals show a noise of {noise:.3g} px, where sigma is {problem.sigma:.3g}."
    elif problem.point_sigma is not None:
        cause = "The points would have to move further than their sigma allows."
    else:
        cause = f"The residuals ({summary['rms']:.3g} px RMS) are too large to be errors of measurement."
    squares = solution.attempts["squares"][solution.attempts["source"] > 0]
    if (lowest := math.sqrt(squares.min() / summary["count"])) < summary["rms"] / 2:
        return f"{cause} Another start reaches {lowest:.3g} px: allow restarts."
    hint = ", or let outliers be rejected" if problem.options.outliers == "keep" else ""
    worst = _worst(problem, solution)
    return f"{cause} Check the camera, and that each point matches its pixel, '{worst}' first{hint}."


def _worst(problem: PnpProblem, solution: PnpSolution) -> str:
    return problem.name(np.argmax(np.where(solution.used, solution.squared_residuals[STUDENTISED], -1)))


def _why_undetermined(problem: PnpProblem, solution: PnpSolution, unobservable: Sequence[str]) -> str:
    summary, points = solution.summary, problem.points[solution.used]
    extent = np.zeros(3)
    extent[: min(3, len(points))] = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    is_lost = summary["rank_lost"] > 0
    if extent[0] <= _ONE_PLACE * np.abs(points).max():
        cause = "The points are all in one place: the rotation and the distance are undetermined."
        fix = "Add points elsewhere."
    elif extent[1] < NEAR_A_LINE * extent[0] and np.abs(summary["weakest"][:3]).max() > 0:
        how = "lie on" if is_lost else "lie nearly on"
        cause = f"The points {how} a line: rotation about it is undetermined."
        fix = "Add a point well off that line, or freeze a parameter that you know."
    elif set(unobservable) & {"f", "fx", "fy"}:
        cause = (
            "The focal length trades against the distance, as for a flat target seen face on, or a far one."
        )
        fix = "Give the focal length, tilt the target, or add points at other depths."
    elif is_lost or len(points) <= 3:
        cause = "From this place, some motion of the camera hardly moves these points in the image."
        fix = "Add a point, or freeze a parameter that you know."
    else:
        cause = "At this noise the points do not fix the pose: they cover too small a part of the view."
        fix = f"Move closer, add points at other depths, or {'check sigma' if problem.sigma else 'state sigma'}."
    return f"{cause} {fix} Undetermined: {' '.join(unobservable)}."


def _why_ambiguous(solution: PnpSolution, alternatives: Sequence[Pose]) -> str:
    best, alternative = Pose(*solution.summary["values"][:7]), alternatives[0]
    if solution.second:
        counts = [np.count_nonzero(each.used) for each in (solution, solution.second)]
        gap = np.linalg.norm(best.position - alternative.position)
        return (
            f"{counts[0]} observations agree with this pose, and {counts[1]} with another, "
            f"{best.angle_to(alternative):.1f}° and {gap:.3g} away, as where an object has moved or a structure "
            "repeats. Leave out the wrong matches, or give a prior or a frozen value that tells the poses apart."
        )
    others = (
        "Another pose" if len(alternatives) == 1 else f"{len(alternatives)} other poses, the best of them"
    )
    alternative_cost = solution.attempts["cost"][solution.attempts["is_alternative"]].min()
    if alternative_cost < solution.summary["cost"] - stated_margin(FINEST_NOISE * solution.summary["pixel"]):
        return f"{others}, {best.angle_to(alternative):.0f}° away, fits better than the given start's. Allow restarts."
    fix = (
        "Add a fourth point"
        if solution.summary["count"] <= 3
        else "Add a point off the target's plane, move closer"
    )
    fits = "fits" if len(alternatives) == 1 else "fit"
    return (
        f"{others}, {best.angle_to(alternative):.0f}° away, {fits} about as well. "
        f"{fix}, or give a prior or a frozen value that tells them apart."
    )


def _remarks(problem: PnpProblem, solution: PnpSolution) -> list[Finding]:
    summary, remarks = solution.summary, []
    verdict, count = int(summary["verdict"]), int(summary["count"])
    # Values that are only there to be held are no start of the user's.
    if summary["chosen"] > 0 and (
        isinstance(problem.start, Pose) or len(problem.start) > len(problem.constraints.frozen)
    ):
        rms = math.sqrt(solution.attempts[0]["squares"] / count)
        ending = f"ended at {rms:.3g} px" if math.isfinite(rms) else "has points behind the camera"
        remarks.append(
            warning(
                "restarted", f"The given start {ending}, so another was chosen. Correct it, or leave it out."
            )
        )
    seen, agreeing = problem.count, np.count_nonzero(solution.inliers)
    if agreeing < seen / 2 and not solution.second:
        message = f"Only {agreeing} of {seen} observations agree with this pose. Check that they are the right ones."
        remarks.append(warning("many_outliers", message))
    remarks += markers.rejections(problem, solution)
    if verdict == GOOD and not summary["dof"] > 0.5:
        remarks.append(
            warning("no_redundancy", "There are just enough points, so no wrong one would show. Add another.")
        )
    is_noise_unknown = problem.sigma is None and problem.point_sigma is None
    if (
        verdict > POOR_FIT
        and is_noise_unknown
        and summary["estimated_sigma"] > VERY_COARSE * summary["pixel"]
    ):
        message = (
            f"The residuals show a noise of {summary['estimated_sigma']:.3g} px. If you measured better than that, "
            f"state sigma, and check the camera and point '{_worst(problem, solution)}'."
        )
        remarks.append(warning("coarse", message))
    if problem.camera.size:
        beyond = (problem.pixels < -1) | (problem.pixels > problem.camera.size)
        if np.count_nonzero(beyond) and (outside := np.count_nonzero(beyond[solution.used].any(axis=1))):
            size = "{}×{}".format(*problem.camera.size)
            remarks.append(
                warning(
                    "outside_image",
                    f"{outside} of the pixels lie outside the camera's {size} image. Check its size.",
                )
            )
    return remarks
