"""Frozen values and priors that the observations contradict, each named with the value that fits."""

import math
from dataclasses import replace

from posefit.geometry.pose import POSE_NAMES
from posefit.inference.assumptions import log_chance
from posefit.inference.findings import POOR_FIT, Finding
from posefit.inference.thresholds import MISTAKE_GAIN, SIGNIFICANT_CHANCE, STATED_DOF
from posefit.pnp.kernels.layout import FROZEN
from posefit.pnp.problem import PnpProblem, PnpSolution, find_starts
from posefit.pnp.reweighting import weighted_attempt


def contradictions(problem: PnpProblem, held: PnpSolution) -> list[Finding]:
    constraints = problem.constraints
    if not (constraints.priors or (constraints.frozen and held.summary["is_doubtful"])):
        return []
    plain = problem.unconstrained()
    options = replace(plain.options, loss=problem.options.loss)
    plain = replace(plain, constraints=plain.constraints._replace(priors=()), options=options)
    if held.summary["count"] <= plain.constraints.least_points:
        return []
    freed = weighted_attempt(plain, held.rejected)
    if not freed.fits or not _is_contradicted(problem, held, freed):
        return []
    assumed = dict(constraints.frozen) | {prior.name: prior.value for prior in constraints.priors}
    cures = []
    for name in assumed:
        frozen = tuple(pair for pair in constraints.frozen if pair[0] != name)
        rest = constraints._replace(
            frozen=frozen, priors=tuple(p for p in constraints.priors if p.name != name)
        )
        trial = replace(problem, constraints=rest, options=options, start={})
        solution = weighted_attempt(
            trial, held.rejected, find_starts(trial, problem.pixels[None], held.rejected, wide=True)
        )
        if solution.fits and not _is_contradicted(trial, solution, freed):
            cures.append((float(solution.summary["cost"]), [name], solution))
    _, names, solution = min(cures, key=lambda cure: cure[0]) if cures else (0.0, list(assumed), freed)
    values = dict(zip(POSE_NAMES + constraints.fitted_terms, solution.summary["values"], strict=False))
    return [_contradicted(problem, {name: (assumed[name], values[name]) for name in names}, held, solution)]


def _contradicted(
    problem: PnpProblem, changes: dict[str, tuple[float, float]], held: PnpSolution, freed: PnpSolution
) -> Finding:
    """`changes` has each name's assumed and fitted value."""
    first, before, after = next(iter(changes)), held.summary["rms"], freed.summary["rms"]
    is_frozen, it = first in dict(problem.constraints.frozen), "it" if len(changes) == 1 else "them"
    subject, fix = f"The {'frozen value of' if is_frozen else 'prior on'} {first}", f"Correct or free {it}."
    if len(changes) > 1:
        subject = f"What is assumed of {', '.join(changes)}"
    elif problem.camera.focal == "nominal" and changes[first][0] == problem.camera.fx:
        subject = "The nominal focal length"
        fix = "Was the photo cropped? Leave the focal length out, to have it fitted freely."
    elif not is_frozen:
        fix = "Correct it, or widen its sigma."
    fall = f"falls from {before:.3g} to {after:.3g} px" if math.isfinite(before) else f"is {after:.3g} px"
    values = ", ".join(
        f"{name} is {_rounded(new, old)} in place of {old:z.10g}" for name, (old, new) in changes.items()
    )
    message = f"{subject} looks wrong: with {it} freed, the RMS {fall}, and {values}. {fix}"
    return Finding("poor_fit", "frozen_wrong" if is_frozen else "prior_wrong", message)


def _rounded(value: float, other: float) -> str:
    """With three digits of its difference from `other`, which map coordinates need."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value - other) or 1.0)))}f}"


def _is_contradicted(problem: PnpProblem, held: PnpSolution, freed: PnpSolution) -> bool:
    if held.summary["verdict"] <= POOR_FIT:
        return True
    variance = (problem.sigma or freed.noise) ** 2
    count = len(problem.constraints.frozen) + len(problem.constraints.priors)
    excess = 2 * (held.summary["cost"] - freed.summary["cost"])
    if problem.point_sigma is not None:  # each fit has weights of its own
        variance, excess = 1.0, held.chi_square - freed.chi_square
    dof = freed.summary["dof"] if problem.sigma is None and problem.point_sigma is None else STATED_DOF
    if not log_chance(max(excess, 0.0), count, variance, dof) < math.log(SIGNIFICANT_CHANCE):
        return False
    # With many points the least error is significant. A prior says how much to expect, but a frozen value does not.
    matters = FROZEN in held.summary["denied"] and held.summary["shift_matters"]
    return bool(problem.constraints.priors or matters or not held.noise < MISTAKE_GAIN * freed.noise)
