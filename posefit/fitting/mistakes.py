"""The usual mistakes, each tried on a fit that is poor, to name the one that cures it."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from posefit.engine.arrays import Floats, Mask
from posefit.engine.statistics import POOR_FIT
from posefit.fitting.job import NONE_ASIDE, Job, Outcome, find_starts
from posefit.fitting.pose.judging import FINEST_NOISE
from posefit.fitting.pose.layout import POSE_NAMES, POSE_VALUES
from posefit.fitting.pose.uncertainty import SQUARE
from posefit.fitting.weighting import weighted_attempt
from posefit.geometry.camera import Camera

Finding = tuple[str, str]  # code, message

_MOST_POINTS = 200  # a mistake shows in any sample of them
_MOST_SWAPPABLE = 12
_USUAL_RESIZINGS = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2.0, 3.0, 4.0)


class _Trial(NamedTuple):
    code: str
    cause: str  # what was wrong
    mend: str
    outcome: Outcome


def name_mistakes(job: Job) -> list[Finding]:
    """The mistakes whose undoing makes all the points fit, best first. Some cannot be told apart."""
    job = _sample(job.unconstrained())
    before = weighted_attempt(job).summary
    trials = [*_reflections(job), *_wrong_cameras(job), *swapped_names(job, job.seen)]
    cures = [
        trial
        for trial in trials
        if _is_cured(trial.outcome) and _scatter(trial.outcome) < before["scatter"] / 4
    ]
    # A freed term explains anything a little: it is named only where it fits far better than a plain slip.
    ranked = sorted(
        cures, key=lambda trial: _scatter(trial.outcome) * (2 if trial.code in ("focal", "distortion") else 1)
    )
    best = [trial for trial in ranked if _scatter(trial.outcome) <= 1.5 * _scatter(ranked[0].outcome)]
    first_of_code = {
        trial.code: trial
        for trial in reversed(best)
        if trial.code not in ("focal", "distortion") or trial is ranked[0]
    }
    return [_finding(trial) for trial in best if first_of_code.get(trial.code) is trial]


def name_swap(outcome: Outcome, job: Job) -> list[Finding]:
    """Whether two of a few points set aside fit in each other's place."""
    job = job.unconstrained()
    trials = list(swapped_names(job, job.seen & ~outcome.used, outcome))
    return [
        _finding(trial)
        for trial in trials
        if _is_cured(trial.outcome) and _scatter(trial.outcome) < 2 * _scatter(outcome)
    ]


def _finding(trial: _Trial) -> Finding:
    return (
        trial.code,
        f"{trial.cause}: the points then fit to {trial.outcome.summary['rms']:.3g} px. {trial.mend}",
    )


def _scatter(outcome: Outcome) -> float:
    return float(max(outcome.summary["scatter"], FINEST_NOISE * outcome.summary["pixel"]))


def _is_cured(outcome: Outcome) -> bool:
    return bool(outcome.summary["verdict"] > POOR_FIT and outcome.summary["freedom"] > 0.5)


def _sample(job: Job) -> Job:
    rows = np.flatnonzero(job.seen)
    if len(rows) > _MOST_POINTS:
        rows = np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)
    return replace(
        job,
        points=job.points[rows],
        pixels=job.pixels[rows],
        relative_sigma=None if job.relative_sigma is None else job.relative_sigma[rows],
        point_sigma=None if job.point_sigma is None else job.point_sigma[rows],
        names=[job.name(row) for row in rows],
    )


def _with_pixels(job: Job, pixels: Floats) -> Outcome:
    return weighted_attempt(replace(job, pixels=np.ascontiguousarray(pixels)))


def _reflections(job: Job) -> Iterator[_Trial]:
    yield _Trial(
        "mirrored_axes",
        "The points' axes look mirrored, that is, left-handed. Try them with z negated",
        "Negate one axis, or exchange two, as where northing comes before easting.",
        weighted_attempt(replace(job, points=job.points * [1.0, 1.0, -1.0])),
    )
    yield _Trial(
        "uv_swapped",
        "u and v may be swapped. Try each pixel the other way round",
        "Give u, the column, first, and v, the row, second.",
        _with_pixels(job, job.pixels[:, ::-1]),
    )
    last_row = job.camera.size[1] - 1 if job.camera.size else 2 * job.camera.cy
    yield _Trial(
        "v_upwards",
        f"v may be counted upwards. Try {last_row:g} − v",
        "Count v down from the top row of the image.",
        _with_pixels(job, job.pixels * [1.0, -1.0] + [0.0, last_row]),
    )


def _with_terms_freed(job: Job, *terms: str) -> Outcome | None:
    knowledge = job.knowledge._replace(fitted_terms=terms)
    if job.knowledge.fitted_terms or len(job.points) < knowledge.least_points + 1:
        return None
    return weighted_attempt(replace(job, knowledge=knowledge))


def _wrong_cameras(job: Job) -> Iterator[_Trial]:
    camera, factors = job.camera, list(_USUAL_RESIZINGS)
    if (shifted := _with_terms_freed(job, "f", "cx", "cy")) and shifted.summary["values"][POSE_VALUES] > 0:
        factors.append(float(shifted.summary["values"][POSE_VALUES]) / camera.fx)
    for factor in factors if camera.cx or camera.cy else ():
        size = f" ({camera.size[0] * factor:.0f}×{camera.size[1] * factor:.0f})" if camera.size else ""
        outcome = _with_pixels(job, (job.pixels + 0.5) / factor - 0.5)
        outcome.summary["rms"] *= factor
        outcome.summary["scatter"] *= factor
        yield _Trial(
            "image_size",
            f"The camera may be for another image size. Try it on an image {factor:.3g} times as large{size}",
            f"Multiply its size, focal length and principal point by {factor:.3g}, or calibrate at this size.",
            outcome,
        )
    if refocused := _with_terms_freed(job, "f"):
        focal = refocused.summary["values"][POSE_VALUES]
        cause = f"The focal length may be wrong. Try {focal:.5g} px in place of {camera.fx:.5g}"
        yield _Trial("focal", cause, "Correct it, or add free: [focal].", refocused)
    if camera.model == "pinhole" and camera.focal == "known":
        job = replace(job, camera=Camera("radial", camera.size, **camera.terms))
    if "k1" in job.camera.names and (bent := _with_terms_freed(job, "k1")):
        cause = f"The lens's distortion may be wrong. Try k1 = {bent.summary['values'][POSE_VALUES]:.3g}"
        yield _Trial("distortion", cause, "Calibrate the camera.", bent)


def swapped_names(job: Job, suspects: Mask, fitted: Outcome | None = None) -> Iterator[_Trial]:
    """Each exchange of two suspects' pixels. `fitted`, where given, has set the suspects aside."""
    rows = np.flatnonzero(suspects)
    for pair in itertools.combinations(rows if len(rows) <= _MOST_SWAPPABLE else (), 2):
        pixels, aside = job.pixels.copy(), NONE_ASIDE
        pixels[list(pair)] = pixels[list(pair[::-1])]
        if fitted:
            aside = fitted.aside.copy()
            aside[list(pair)] = False
        swapped = replace(job, pixels=pixels)
        outcome = weighted_attempt(swapped, aside, fitted.end if fitted else None)
        first, second = (job.name(row) for row in pair)
        if not fitted or outcome.misfits[SQUARE, list(pair)].max() < 30 * _scatter(fitted) ** 2:
            cause = (
                f"The names of points '{first}' and '{second}' look swapped. Try each in the other's place"
            )
            yield _Trial("names_swapped", cause, "Exchange their two observations.", outcome)


def contradiction(job: Job, held: Outcome, freed: Outcome) -> list[Finding]:
    """Which frozen values or priors the observations contradict. `freed` is the fit with none of them."""
    knowledge = job.knowledge
    if not _is_cured(freed) or not _is_contradicted(job, held, freed):
        return []
    assumed = dict(knowledge.frozen) | {prior.name: prior.value for prior in knowledge.priors}
    cures = []
    for name in assumed:
        frozen = tuple(pair for pair in knowledge.frozen if pair[0] != name)
        rest = knowledge._replace(frozen=frozen, priors=tuple(p for p in knowledge.priors if p.name != name))
        trial = replace(job, knowledge=rest, options=freed.job.options, start={})
        outcome = weighted_attempt(
            trial, held.aside, find_starts(trial, job.pixels[None], held.aside, wide=True)
        )
        if _is_cured(outcome) and not _is_contradicted(trial, outcome, freed):
            cures.append((float(outcome.summary["cost"]), [name], outcome))
    _, names, outcome = min(cures, key=lambda cure: cure[0]) if cures else (0.0, list(assumed), freed)
    values = dict(zip(POSE_NAMES + knowledge.fitted_terms, outcome.summary["values"], strict=False))
    changes = ", ".join(f"{name} = {values[name]:.6g} for {assumed[name]:.6g}" for name in names)
    is_frozen = names[0] in dict(knowledge.frozen)
    subject = (
        ("The frozen value of" if is_frozen else "The prior on") if len(names) == 1 else "What is assumed of"
    )
    message = (
        f"{subject} {', '.join(names)} looks wrong: with {'it' if len(names) == 1 else 'them'} freed, the RMS "
        f"falls from {held.summary['rms']:.3g} to {outcome.summary['rms']:.3g} px, at {changes}. "
        f"Correct or free {'it' if len(names) == 1 else 'them'}."
    )
    return [("frozen_wrong" if is_frozen else "prior_wrong", message)]


def _is_contradicted(job: Job, held: Outcome, freed: Outcome) -> bool:
    if held.summary["verdict"] <= POOR_FIT:
        return True
    variance = (job.sigma or _scatter(freed)) ** 2
    count = len(job.knowledge.frozen) + len(job.knowledge.priors)
    excess = 2 * (held.summary["cost"] - freed.summary["cost"])
    if job.point_sigma is not None:  # each fit has weights of its own
        variance, excess = (
            1.0,
            sum(
                sign * 2 * o.summary["cost"] / o.setups["noise"][0] ** 2
                for sign, o in ((1, held), (-1, freed))
            ),
        )
    is_known = job.sigma is not None or job.point_sigma is not None
    freedom = 1e6 if is_known else freed.summary["freedom"]
    is_significant = count > 0 and fdtrc(count, freedom, max(excess, 0.0) / count / variance) < 1e-4
    # With many points the least error is significant. A frozen value is wrong only if it doubles the scatter.
    return bool(
        is_significant and (job.knowledge.priors or not held.summary["scatter"] < 2 * _scatter(freed))
    )
