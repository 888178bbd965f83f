"""The cause of a fit that is poor, or whose residuals deny something: the usual mistakes are undone in turn."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.geometry.lenses.models import FX
from posefit.inference.assumptions import is_significant
from posefit.inference.findings import Finding, Verdict
from posefit.inference.thresholds import (
    COARSE,
    DECISIVE_ODDS,
    FINEST_NOISE,
    MISTAKE_GAIN,
    PLAIN_MISTAKE_GAIN,
    VERY_COARSE,
)
from posefit.pnp import markers
from posefit.pnp.kernels import layout
from posefit.pnp.kernels.camera_mistakes import USUAL_RESIZINGS
from posefit.pnp.kernels.layout import FIRST_MARKER, POSE_VALUES
from posefit.pnp.kernels.uncertainty import WEIGHTED
from posefit.pnp.problem import NONE_REJECTED, PnpProblem, PnpSolution, find_starts
from posefit.pnp.reweighting import expected_pixels, has_fixed_weights, weighted_attempt
from posefit.runtime.arrays import Floats, Mask
from posefit.scene.constraints import Constraints

HANDFUL = 10
"""Among so many points every exchange of names is tried, and a mistake that explains them all is preferred to
rejecting any."""
_MOST_POINTS = 200  # a mistake shows in any sample of them
_MOST_REJECTED_TO_SWAP = 6
_KEPT_OF_STRAYING = 0.9
_LENS_SUSPECTS = {  # the code, what may be wrong, the terms to free, and the name of those in `free`
    layout.FOCAL_LENGTH: ("focal", "The focal length", ("f",), "focal"),
    layout.DISTORTION: ("distortion", "The lens's distortion", ("k1",), "k1"),
    layout.PRINCIPAL_POINT: ("principal_point", "The principal point", ("cx", "cy"), "principal_point"),
    layout.INTRINSICS: ("intrinsics", "The intrinsics", ("fx", "fy", "cx", "cy", "k1"), "intrinsics"),
}


class _Trial(NamedTuple):
    code: str
    cause: str  # what was wrong
    fix: str
    solution: PnpSolution | None  # None where it was not worth refining
    is_fitted: bool = False  # the cure has a number that was chosen to fit
    scale: float = 1.0  # the given pixels, to one of the solution's

    @property
    def noise(self) -> float:
        return self.scale * self.solution.noise if self.solution and self.solution.fits else math.inf

    def finding(self, verdict: Verdict, opening: str = "") -> Finding:
        assert self.solution
        rms = self.scale * self.solution.summary["rms"]
        fit = f"to {rms:.3g} px" if rms > FINEST_NOISE * self.solution.summary["pixel"] else "exactly"
        return Finding(verdict, self.code, f"{opening}{self.cause}: the points then fit {fit}. {self.fix}")


def find_cause(problem: PnpProblem, solution: PnpSolution) -> list[Finding]:
    """What accounts for the residuals of the points that were kept, or for the rejection of two."""
    summary, findings = solution.summary, []
    rejected_count = problem.count - summary["count"]
    if summary["is_doubtful"] and summary["count"] > 3:
        denied, kept = summary["denied"].tolist(), problem.with_only(solution.used)
        if denied[0] >= FIRST_MARKER:
            return [markers.disagreement(problem, solution)]
        if summary["may_be_mistake"] or _is_coarse(solution) or not rejected_count:
            findings = name_mistakes(kept, may_stray=rejected_count > 0)
        if not findings and summary["shift_matters"]:
            findings = _name_denied(_Trials(kept.unconstrained()), denied)
        if findings and denied[1] >= FIRST_MARKER:
            findings.append(markers.disagreement(problem, solution))
    if not findings and 2 <= rejected_count <= _MOST_REJECTED_TO_SWAP:
        return _name_swap(problem.unconstrained(), solution)
    return findings


def name_mistakes(
    problem: PnpProblem, suspects: Mask | None = None, may_stray: bool = False
) -> list[Finding]:
    """The mistakes whose undoing makes all the points fit, best first. Some cannot be told apart.

    Where there are `suspects`, the other points agree, so an exchange of names must involve one of them.
    Points that were kept by a loose fit `may_stray`: a wrong match among them must not hide a cure.
    """
    rows = np.flatnonzero(problem.seen)
    if len(rows) > _MOST_POINTS:
        rows = np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)
    trials = _Trials(problem.unconstrained().with_rows(rows), may_stray)
    before = trials.before
    # Several points cannot follow an exchange that is far wider than their residuals.
    widest = (
        10 * before.summary["rms"] * math.sqrt(len(rows)) if len(rows) > 5 and not may_stray else math.inf
    )
    swaps = [
        pair
        for pair in itertools.combinations(range(len(rows) if len(rows) <= HANDFUL else 0), 2)
        if (suspects is None or suspects[rows[list(pair)]].any())
        and not math.dist(*problem.pixels[rows[list(pair)]]) > widest
    ]
    # Of fine residuals the score tests decide, since they allow for a flat target's bend.
    cameras = trials.cameras() if before.summary["may_be_mistake"] or _is_coarse(before) else ()
    tried = itertools.chain(trials.reflections(), cameras, map(trials.swapped_names, swaps))
    cures = sorted((each for each in tried if _is_cure(each, before)), key=lambda each: each.noise)
    if not cures:
        return []
    # The odds on the lesser of two noises are their ratio^dof; but with many points, other errors would decide.
    tie, lowest = min(DECISIVE_ODDS ** (2 / max(before.summary["dof"], 1.0)), MISTAKE_GAIN), cures[0].noise
    # A freed term explains anything a little, so it is named only where no plain slip fits as well.
    slips = [each for each in cures if each.noise <= tie * lowest and not each.is_fitted]
    slips.sort(key=lambda each: (round(each.noise / lowest, 2), each.code != "mirrored_axes"))
    return _poor_fit(slips or cures[:1])


def _is_coarse(solution: PnpSolution) -> bool:
    return not solution.fits or solution.noise > COARSE * (
        solution.problem.sigma or solution.summary["pixel"]
    )


def _is_cure(trial: _Trial, before: PnpSolution) -> bool:
    gain = before.noise / trial.noise
    if not gain > (PLAIN_MISTAKE_GAIN if trial.is_fitted else MISTAKE_GAIN):
        return False
    # Four or five points never rule out chance, so there a very coarse fit must do in its place.
    is_very_coarse = not before.fits or before.noise > VERY_COARSE * before.summary["pixel"]
    if is_very_coarse and gain > PLAIN_MISTAKE_GAIN:
        return True
    return is_significant(1 - gain**-2, 1, 1.0, float(before.summary["dof"]))


def _name_denied(trials: "_Trials", denied: list[int]) -> list[Finding]:
    if denied[0] == layout.MIRROR:
        cause = "The points seem stretched or squeezed along their thinnest direction."
        return [Finding("poor_fit", "points_stretched", f"{cause} Check that x, y and z have one unit.")]
    resized = [trials.resized(trials.fitted_resizing())] if denied[0] == layout.IMAGE_SIZE else []
    lenses = [each for each in denied if each in _LENS_SUSPECTS]
    # One term is the plainer account.
    lenses = [each for each in lenses if each != layout.INTRINSICS] or lenses
    return _poor_fit(resized + [trials.freed_lens(each) for each in lenses])


def _poor_fit(trials: Iterable[_Trial]) -> list[Finding]:
    """The first trial of each code."""
    named: dict[str, Finding] = {}
    for trial in trials:
        named.setdefault(trial.code, trial.finding("poor_fit", "Or else: " if named else ""))
    return list(named.values())


def _name_swap(problem: PnpProblem, solution: PnpSolution) -> list[Finding]:
    """Whether two of a few rejected points fit in each other's place."""
    rows, findings = (problem.seen & ~solution.used).nonzero()[0], []
    expected = expected_pixels(solution, problem.points[rows])
    squares = ((problem.pixels[rows, None] - expected) ** 2).sum(axis=2)
    own = squares.diagonal()
    fits_swapped = squares + squares.T < (own + own[:, None]) / MISTAKE_GAIN**2
    for pair in rows[np.argwhere(np.triu(fits_swapped))].tolist():
        rejected = solution.rejected.copy()
        rejected[pair] = False
        swapped = weighted_attempt(_with_swap(problem, pair), rejected, solution.end)
        excess = 2 * (swapped.summary["cost"] - solution.summary["cost"])
        squares_left = swapped.summary["dof"] * swapped.noise**2
        if swapped.fits and not is_significant(excess, 4, squares_left, swapped.summary["dof"]):
            findings.append(_swap_trial(problem, pair, swapped).finding("good"))
    return findings


def _with_swap(problem: PnpProblem, pair: Iterable[int]) -> PnpProblem:
    pixels, rows = problem.pixels.copy(), list(pair)
    pixels[rows] = pixels[rows[::-1]]
    return replace(problem, pixels=pixels)


def _swap_trial(problem: PnpProblem, pair: Iterable[int], solution: PnpSolution | None) -> _Trial:
    first, second = map(problem.name, pair)
    cause = f"The names of points '{first}' and '{second}' look swapped. Try each in the other's place"
    return _Trial("names_swapped", cause, "Exchange their two observations.", solution)


class _Trials:
    """Fits of an unconstrained problem, each with one mistake undone."""

    def __init__(self, problem: PnpProblem, may_stray: bool = False) -> None:
        self._problem, self._camera, self._may_stray = problem, problem.camera, may_stray
        self.before = self._fit(problem, None)

    def _fit(self, problem: PnpProblem, starts: object) -> PnpSolution:
        solution = weighted_attempt(problem, NONE_REJECTED, starts)
        if not (self._may_stray and math.isfinite(solution.summary["cost"])):
            return solution
        squares = solution.squared_residuals[WEIGHTED]
        worst = squares > np.quantile(squares, _KEPT_OF_STRAYING, method="higher")
        return weighted_attempt(problem, worst, solution.end)

    def _fit_if_promising(self, problem: PnpProblem, scale: float = 1.0) -> PnpSolution | None:
        """Refining starts that are no better than the fit as given would take most of the search's time."""
        starts, limit = find_starts(problem, problem.pixels[None]), self.before.summary["rms"] / scale
        starts_tell = has_fixed_weights(problem) and not (self._may_stray or problem.constraints.fitted_terms)
        if starts_tell and starts["cost"].item(0) > (limit / self._camera.fx) ** 2:
            return None
        return self._fit(problem, starts)

    def _with_pixels(self, pixels: Floats) -> PnpSolution | None:
        return self._fit_if_promising(replace(self._problem, pixels=np.ascontiguousarray(pixels)))

    def _with_terms_freed(self, *terms: str) -> PnpSolution:
        """Their values come first among the fitted ones. Any of f, fx and fy replaces the others."""
        constraints = self._problem.constraints
        replaced = {*terms, "f", "fx", "fy"} if terms[0][0] == "f" else set(terms)
        others = tuple(term for term in constraints.fitted_terms if term not in replaced)
        priors = tuple(prior for prior in constraints.priors if prior.name in others)
        freed = replace(self._problem, constraints=Constraints((), terms + others, priors))
        return self._fit(freed, self.before.end if self.before.fits else None)

    def reflections(self) -> Iterator[_Trial]:
        problem, camera = self._problem, self._camera
        yield _Trial(
            "mirrored_axes",
            "The points' axes look mirrored, that is, left-handed. Try them with z negated",
            "Negate one axis, or exchange two, as where northing comes before easting.",
            self._fit_if_promising(replace(problem, points=problem.points * [1.0, 1.0, -1.0])),
        )
        yield _Trial(
            "uv_swapped",
            "u and v may be swapped. Try each pixel the other way round",
            "Give u, the column, first, and v, the row, second.",
            self._with_pixels(problem.pixels[:, ::-1]),
        )
        last_row = camera.size[1] - 1 if camera.size else 2 * camera.cy
        yield _Trial(
            "v_upwards",
            f"v may be counted upwards. Try {f'{last_row:g} − v' if last_row else '−v'}",
            "Count v down from the top row of the image.",
            self._with_pixels(problem.pixels * [1.0, -1.0] + [0.0, last_row]),
        )

    def cameras(self) -> Iterator[_Trial]:
        # So many terms may be freed, with a point left over to check them.
        spare = 0 if self._problem.constraints.fitted_terms else 2 * len(self._problem.points) - 8
        if self._camera.cx or self._camera.cy:
            yield from map(
                self.resized, [*USUAL_RESIZINGS, *([self.fitted_resizing()] if spare >= 3 else [])]
            )
        if spare >= 1:
            yield from map(self.freed_lens, (layout.FOCAL_LENGTH, layout.DISTORTION))

    def swapped_names(self, pair: tuple[int, int]) -> _Trial:
        return _swap_trial(self._problem, pair, self._fit_if_promising(_with_swap(self._problem, pair)))

    def freed_lens(self, suspect: int) -> _Trial:
        code, subject, terms, group = _LENS_SUSPECTS[suspect]
        lens = self.before.end.lens if self._camera.focal == "unknown" else self._camera.lens
        given = {"f": lens[FX], "k1": 0.0} | {term: lens[slot] for term, slot in self._camera.slots.items()}
        solution = self._with_terms_freed(*terms)
        fitted = zip(terms, solution.summary["values"][POSE_VALUES:].tolist(), strict=False)
        values = ", ".join(f"{term} = {value:.5g} in place of {given[term]:.5g}" for term, value in fitted)
        can_free = "k1" not in terms or "k1" in self._camera.names
        fix = f"Calibrate the camera{f', or add free: [{group}]' if can_free else ''}."
        return _Trial(code, f"{subject} may be wrong. Try {values}", fix, solution, is_fitted=True)

    def fitted_resizing(self) -> float:
        focal = self._with_terms_freed("f", "cx", "cy").summary["values"][POSE_VALUES]
        return float(focal / self._camera.fx) if focal > 0 else 1.0

    def resized(self, factor: float) -> _Trial:
        size, is_fitted = self._camera.size, factor not in USUAL_RESIZINGS
        as_pixels = f" ({size[0] * factor:.0f}×{size[1] * factor:.0f})" if size else ""
        problem = replace(self._problem, pixels=(self._problem.pixels + 0.5) / factor - 0.5)
        return _Trial(
            "image_size",
            f"The camera may be for another image size. Try it on an image {factor:.3g} times as large{as_pixels}",
            f"Multiply its size, focal length and principal point by {factor:.3g}, or calibrate at this size.",
            self._fit(problem, None) if is_fitted else self._fit_if_promising(problem, factor),
            is_fitted,
            factor,
        )
