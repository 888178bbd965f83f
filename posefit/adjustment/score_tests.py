"""Score tests of what an adjustment held.

All suspects are freed in one more linearisation, each with a prior as wide as such a thing usually is. That gives
their information and gradient, and how the answer follows them. So any subset is tested by a little algebra.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posefit.adjustment.blocks import POSE_COLUMNS, LocalBlock
from posefit.adjustment.covariance import Widening
from posefit.adjustment.elimination import Marginal
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.frames import TangentSpaces
from posefit.adjustment.jackknife import folds_of, unchecked_repeats, variance_ratio
from posefit.adjustment.problem import Problem
from posefit.adjustment.residuals import Residual, Rows
from posefit.adjustment.views import State, finest_noise
from posefit.geometry.lenses import models
from posefit.inference.assumptions import is_significant, shift_matters
from posefit.inference.noise import Noise, median
from posefit.inference.thresholds import EXPLAINED, INTRINSICS_SIGMAS, Z_95
from posefit.runtime.arrays import Floats, Ints
from posefit.solver.options import Options

_TEST_OPTIONS = Options()
_RADIAL = ("k1", "k2", "k3")
_INTRINSICS = {
    "focal": ("f",),
    "principal_point": ("cx", "cy"),
    "k1": ("k1",),
    "k2": ("k2",),
    "p1,p2": ("p1", "p2"),
    "k3": ("k3",),
    "s1,s2,s3,s4": ("s1", "s2", "s3", "s4"),
    "tau_x,tau_y": ("tau_x", "tau_y"),
}


@dataclass(frozen=True, eq=False)
class Suspect:
    """Parameters that a fit held: some intrinsics of one camera, or a local block."""

    name: str
    sigmas: Sequence[float]  # how far each may plausibly be off
    is_stated: bool  # the user held it, and so the data may deny it
    camera: int = 0
    terms: tuple[str, ...] = ()
    block: LocalBlock | None = None
    is_ever_exact: bool = True  # if not, it widens the covariance without being significant
    fix: str = ""  # for a block that the data deny

    def columns_in(self, problem: Problem) -> Sequence[int]:
        if self.block:
            return range(problem.shared_size)[problem.spans[self.block.name]]
        return [problem.column_names.index((self.camera, term)) for term in self.terms]


def held_intrinsics(fit: Adjustment, camera: int, is_stated: bool = True) -> Iterator[Suspect]:
    """The usual intrinsics that the fit does not move. Each is named as `free` takes it."""
    lens = fit.state.lenses[camera]
    fitted = set(fit.problem.terms[camera])
    slots = fit.problem.cameras[camera].slots
    for name, terms in _INTRINSICS.items():
        if name in _RADIAL:
            is_usual = lens[models.FAMILY] == models.PERSPECTIVE or name in slots
        else:  # a prism or a tilt is suspected only of a lens that needs the rational terms
            is_usual = "k6" in slots or terms[0] not in ("s1", "tau_x")
        if is_usual and fitted.isdisjoint(("f", "fx", "fy") if name == "focal" else terms):
            sigma = INTRINSICS_SIGMAS[name] * (
                lens[models.FX] if name in ("focal", "principal_point") else 1.0
            )
            yield Suspect(name, [sigma] * len(terms), is_stated, camera, terms)


def freed(problem: Problem, suspects: Sequence[Suspect]) -> Problem:
    terms = [(each.camera, term) for each in suspects for term in each.terms]
    return (problem.freeing(terms) if terms else problem).adding(
        blocks=[each.block for each in suspects if each.block]
    )


@dataclass(frozen=True, eq=False)
class _AboutHere(Residual):
    """Priors that are centred wherever they are linearised."""

    columns: Ints  # (m,), shared
    weights: Floats

    def linearise(self, problem: Problem, state: State, tangents: TangentSpaces) -> Rows:
        return Rows(
            problem.first_shared + self.columns[:, None], self.weights[:, None], np.zeros(len(self.columns))
        )


class Effect(NamedTuple):
    """What freeing some suspects would do. Its rows are the answer's columns, the suspects', then the frames'."""

    decrease: float  # in the squared residuals
    shift: Floats
    covariance: Floats  # what the answer's and the suspects' columns would gain, in their own units


class ScoreTests:
    def __init__(self, fit: Adjustment, suspects: Sequence[Suspect], answer: Ints) -> None:
        """`answer` has those of the fit's shared columns whose uncertainty is wanted, within `Problem.answer_size`."""
        self._fit, self._answer, self.suspects, self._variance_ratio = fit, answer, suspects, 1.0
        (sigma, dof, _), repeats = fit.noise(), unchecked_repeats(folds_of(fit)) if suspects else 1.0
        self._noise = Noise(max(sigma, finest_noise(fit.state)) * math.sqrt(repeats), dof / repeats)
        if not (suspects and self._noise.dof > 0 and (marginal := self._with_all_freed())):
            self.suspects = []
            return
        own = slice(len(answer), marginal.covariance.shape[1])
        self._information = np.linalg.inv(marginal.covariance[own, own])
        self._gradient = self._information @ marginal.step[own]
        self._followers = marginal.covariance[:, own] @ self._information
        edges = itertools.pairwise(itertools.accumulate((len(each.sigmas) for each in suspects), initial=0))
        self._spans = {each: range(*span) for each, span in zip(suspects, edges, strict=True)}

    def _with_all_freed(self) -> Marginal | None:
        fit, problem = self._fit, freed(self._fit.problem, self.suspects)
        names, own = problem.column_names, [k for each in self.suspects for k in each.columns_in(problem)]
        same = [*map(names.index, fit.problem.column_names), *range(problem.camera_size, problem.answer_size)]
        columns = [same[k] for k in self._answer.tolist()] + own
        self.names = [names[k] if k < len(names) else (0, "") for k in columns]
        weights = self._noise.sigma / problem.noise / np.concatenate([each.sigmas for each in self.suspects])
        self._extended = extended = Adjustment(
            fit.views, problem.adding(_AboutHere(np.array(own), weights)), fit.state, _TEST_OPTIONS
        )
        marginal = extended.elimination.marginal(np.array(columns)) if extended.begun().history else None
        return (
            marginal if marginal and marginal.covariance.diagonal()[len(self._answer) :].min() > 0 else None
        )

    def effect(self, suspects: Sequence[Suspect]) -> Effect:
        which = [k for each in suspects for k in self._spans[each]]
        covariance, gradient = np.linalg.inv(self._information[which][:, which]), self._gradient[which]
        step, followers = covariance @ gradient, self._followers[:, which]
        shared = self._noise.sigma * followers[: len(self.names)]
        return Effect(float(step @ gradient), followers @ step, shared @ covariance @ shared.T)

    @cached_property
    def significant(self) -> list[Suspect]:
        """What the user held must stand out from the errors that frames share, too."""
        chosen = self._selected(1.0)
        if stated := [
            k for each in chosen if each.is_stated for k in each.columns_in(self._extended.problem)
        ]:
            sigma = math.sqrt(max(self._noise.sigma**2 - self.effect(chosen).decrease / self._noise.dof, 0.0))
            ratio = variance_ratio(
                self._extended, np.array(stated), max(sigma, finest_noise(self._fit.state))
            )
            self._variance_ratio = ratio
            return self._selected(ratio) if ratio > 1 else chosen
        return chosen

    def _selected(self, variance_ratio: float) -> list[Suspect]:
        """By forward selection, so that one is not blamed for another's effect."""
        chosen, rest, before, (sigma, dof, _) = list[Suspect](), list(self.suspects), 0.0, self._noise
        squares, most = sigma**2 * dof, self.effect(rest).decrease if rest else 0.0

        def passes(gain: float, count: int) -> bool:
            return is_significant(
                gain / variance_ratio, count, squares - before - gain + gain / variance_ratio, dof
            )

        while rest and passes(most - before, 1):  # or else none can
            gains = {each: self.effect([*chosen, each]).decrease - before for each in rest}
            if not (passed := [each for each in rest if passes(gains[each], len(each.sigmas))]):
                break
            best = max(
                passed, key=lambda each: gains[each] - 2 * variance_ratio * sigma**2 * len(each.sigmas)
            )
            chosen, rest = [*chosen, best], [each for each in rest if each is not best]
            before, dof = before + gains[best], dof - len(best.sigmas)
        return chosen

    def doubted(self) -> tuple[list[Suspect], bool]:
        """The significant ones that the user held, if they matter or explain much; and whether they surely matter."""
        stated, others = (
            [each for each in self.significant if each.is_stated == kind] for kind in (True, False)
        )
        if not stated:
            return [], False
        shift, whole = -self.effect(others).shift if others else 0.0, self.effect(self.significant)
        if not self._matters(shift := shift + whole.shift):
            return stated * self.explains_much(self.significant), False
        relative_std = self._noise.sigma * math.sqrt(self._variance_ratio / whole.decrease)
        return stated, self._matters(shift * max(1 - Z_95 * relative_std, 0.0))

    def explains_much(self, suspects: Sequence[Suspect]) -> bool:
        return self.effect(suspects).decrease > EXPLAINED * self._noise.sigma**2 * self._noise.dof

    def _matters(self, shift: Floats) -> bool:
        """By its change in a focal length, in a camera's extrinsics, or in the usual frame's rotation or distance."""
        fit, used = self._fit, np.flatnonzero(self._fit.frame_counts)
        frames = (shift[len(self.names) :].reshape(-1, 1, 6) @ fit.now.tangents.bases)[used, 0]
        centres = fit.state.frames[used, 4:]
        distances = np.linalg.norm(centres, axis=1) + 1e-300
        rotations, shares = [0.0], [0.0]
        # In a bundle the points follow, and a frame's step depends on the gauge.
        if fit.problem.known is None:
            rotations.append(median(np.linalg.norm(frames[:, :3], axis=1)))
            shares.append(median(np.abs(np.vecdot(frames[:, 3:], centres)) / distances**2))
        for (camera, name), change in zip(self.names, np.abs(shift).tolist(), strict=False):
            if name in ("f", "fx", "fy"):
                shares.append(change / fit.state.lenses[camera, models.FX])
            elif name in POSE_COLUMNS[:3]:
                rotations.append(change)
            elif name in POSE_COLUMNS:
                shares.append(change / median(distances))
        return shift_matters(max(shares), max(rotations))

    def widening(self) -> Widening:
        """The mean square error that holding the suspects adds to the answer, given the data.

        That of the significant ones counts in full. One that is never exact counts by the chance that it is off.
        """
        size, extra, frames = len(self._answer), np.zeros((len(self._answer),) * 2), None
        if self.significant:
            _, shift, covariance = self.effect(self.significant)
            extra += covariance[:size, :size] + np.outer(shift[:size], shift[:size])
            frames = None if size else shift[len(self.names) :].reshape(-1, 6)
        for each in self.suspects:
            if not (each.is_ever_exact or each in self.significant):
                extra += self._doubt(each)
        return Widening(self._answer, extra, frames)

    def _doubt(self, suspect: Suspect) -> Floats:
        """Each direction that the data measure on its own counts by the chance that it is off, from even odds.

        Bayes' factor is the prior's density at 0 over the posterior's (Savage and Dickey).
        """
        which, sigmas = self._spans[suspect], np.divide(suspect.sigmas, self._noise.sigma)
        narrowing, axes = np.linalg.eigh(self._information[which][:, which] * sigmas * sigmas[:, None])
        factor = sigmas[:, None] * axes / np.sqrt(np.maximum(narrowing, 1.0))
        scores = self._gradient[which] @ factor
        followers = self._followers[: len(self._answer), which] @ factor
        chances = 0.5 + 0.5 * np.tanh(
            (scores**2 / self._noise.sigma**2 - np.log(np.maximum(narrowing, 1.0))) / 4
        )
        shift = followers @ (np.sqrt(chances) * scores)
        return np.asarray(self._noise.sigma**2 * (followers * chances) @ followers.T + np.outer(shift, shift))
