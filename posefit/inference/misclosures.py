"""Baarda's data snooping, and variance components, for measurements that an adjustment can check.

A measurement has up to three coordinates. Those combinations Q of them that the rest of the adjustment predicts are
its conditions, and t is by how much they miss. With C the covariance of the prediction and D that of the measurements,
t has the covariance C + Qᵀ D Q. So any noise can be tried, and any measurement left out, with no refit.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh

from posefit.inference.assumptions import is_significant, stands_out
from posefit.inference.noise import widened
from posefit.inference.thresholds import CERTAIN_Z, DECISIVE_ODDS, MOST_REJECTED, STATED_DOF
from posefit.runtime.arrays import Floats, Ints, Mask

_LEAST_REDUNDANCY = 1e-4  # below it, rounding hides a condition
_TRIED = np.append(0.0, np.geomspace(1e-5, 1e2, 600))  # sigmas, over the one that the fit had


class Component(NamedTuple):
    """The noise that one kind of measurement shows beyond its stated sigmas, by restricted maximum likelihood."""

    sigma: float = 0.0
    dof: int = 0
    is_significant: bool = False
    excess: float = 1.0  # the RMS of its misclosures, over that which the stated sigmas predict
    for_intervals: float = 0.0  # the sigma that allows for how little few misclosures tell


class Misclosures(NamedTuple):
    """In units of the sigmas that the fit had."""

    unit: Floats  # (n,): those sigmas
    conditions: Floats  # Q, (n, 3, k), with orthonormal columns
    values: Floats  # t, (k,)
    covariance: Floats  # C, (k, k)

    @classmethod
    def of(cls, residuals: Floats, hat: Floats, unit: Floats) -> Self:
        """`residuals` (n, 3) are NaN where nothing was measured. `hat` is over the others."""
        is_measured = ~np.isnan(residuals)
        redundancies, vectors = np.linalg.eigh(np.eye(len(hat)) - hat)
        is_checked = redundancies > _LEAST_REDUNDANCY
        conditions, variances = np.zeros((*residuals.shape, is_checked.sum())), 1 / redundancies[is_checked]
        conditions[is_measured] = vectors[:, is_checked]
        values = variances * ((residuals / unit[:, None])[is_measured] @ vectors[:, is_checked])
        return cls(unit, conditions, values, np.diag(np.maximum(variances - 1, 1e-10)))

    def without(self, which: list[int]) -> "Misclosures":
        """With only the conditions in which these measurements have no part."""
        rest = self._freed(self.conditions[which].reshape(3 * len(which), len(self.values)))
        rest.conditions[which] = 0.0
        return rest

    def without_offset(self, which: Mask) -> "Misclosures":
        """With only the conditions that an error shared by these measurements would not change."""
        weights = which / self.unit
        return self._freed(np.tensordot(weights / (np.linalg.norm(weights) or 1.0), self.conditions, 1))

    def _freed(self, rows: Floats) -> "Misclosures":
        shares, vectors = np.linalg.eigh(rows.T @ rows)
        rest = vectors[:, shares < _LEAST_REDUNDANCY]
        return Misclosures(
            self.unit, self.conditions @ rest, self.values @ rest, rest.T @ self.covariance @ rest
        )

    def offset(self, which: Mask, sigma: Floats) -> float:
        """The length of the error that these measurements share; 0 unless it is significant."""
        jacobian = np.tensordot(which / self.unit, self.conditions, 1)
        count = len(self.values) - len(self.without_offset(which).values)
        weighted = np.linalg.solve(self.covariance + self._carried(sigma), jacobian.T).T
        offset = np.linalg.lstsq(weighted @ jacobian.T, scores := weighted @ self.values)[0]
        return float(np.linalg.norm(offset)) if _is_shown(float(offset @ scores), count) else 0.0

    def _carried(self, sigma: Floats) -> Floats:
        """Qᵀ D Q"""
        rows = (self.conditions * (sigma / self.unit[:, None])[..., None]).reshape(sigma.size, -1)
        return np.asarray(rows.T @ rows)

    def studentised(self, sigma: Floats) -> tuple[Floats, Ints]:
        """Each measurement's squared leave-one-out residual, in standard deviations; and its degrees of freedom."""
        shares, axes = np.linalg.eigh(self.conditions @ self.conditions.mT)
        is_checked = shares > _LEAST_REDUNDANCY
        own = axes.mT @ self.conditions * is_checked[..., None]
        weighted = own @ np.linalg.inv(self.covariance + self._carried(sigma))
        scores, normals = weighted @ self.values, weighted @ own.mT + np.eye(3) * ~is_checked[..., None]
        return np.vecdot(scores, np.linalg.solve(normals, scores[..., None])[..., 0]), is_checked.sum(axis=1)

    def component(self, which: Mask, sigma: Floats) -> Component:
        """What these measurements have beyond `sigma` (n, 3)."""
        dof = len(self.values) - len(self.without(np.flatnonzero(which).tolist()).values)
        if not dof:
            return Component()
        gains, vectors = eigh(
            self._carried(np.outer(which, np.ones(3))), self.covariance + self._carried(sigma)
        )
        gains, squares = np.abs(gains[-dof:]), (self.values @ vectors[:, -dof:]) ** 2
        tried = _TRIED * np.median(self.unit[which])
        variances = 1 + np.outer(tried**2, gains)
        deviance = (np.log(variances) + squares / variances).sum(axis=1)
        best, decrease = float(tried[deviance.argmin()]), deviance[0] - deviance.min()
        # Student's t allows for the few misclosures; and a noise far below what they can resolve is not believed.
        resolution = math.sqrt(math.sqrt(2 / float(gains @ gains)))
        for_intervals = max(float(widened(best, dof)), resolution / 2)
        return Component(best, dof, _is_shown(decrease, 1), math.sqrt(squares.mean()), for_intervals)

    def components(self, stated: Floats, kinds: Ints) -> tuple[Floats, dict[int, Component]]:
        """Each kind's, in turns; and the sigmas with them added."""
        sigma, found, present = np.maximum(stated, self.unit[:, None]), {}, np.unique(kinds).tolist()
        for kind in present * min(len(present), 2):
            sigma[kinds == kind] = stated[kinds == kind]
            found[kind] = self.component(kinds == kind, sigma)
            sigma[kinds == kind] = np.hypot(stated[kinds == kind], found[kind].sigma)
        return sigma, found


def _is_shown(decrease: float, count: int) -> bool:
    return is_significant(float(decrease), float(count), STATED_DOF + decrease, STATED_DOF)


def outliers(misclosures: Misclosures, stated: Floats, kinds: Ints) -> tuple[list[int], list[int]]:
    """The measurements to reject; and those of which one is wrong, but the data cannot say which or spare it.

    Outliers hide each other by swelling the estimated noise. So, as in Rosner's test, the worst are left out one by
    one, and only then is each judged by the noise of the rest. `stated` (n, 3) is 0 where there is no sigma.
    """
    left_out: list[int] = []
    room, count, rest = np.floor(MOST_REJECTED * np.bincount(kinds) + 0.5), 0, misclosures
    while (is_wild := (rest.studentised(stated)[0] > CERTAIN_Z**2) & (room[kinds] > 0)).any():
        worst = int(np.argmax(is_wild * rest.studentised(rest.components(stated, kinds)[0])[0]))
        left_out.append(worst)
        count = len(left_out) if _suspects(rest, worst, stated, kinds) else count
        rest = rest.without([worst])
        room[kinds[worst]] -= 1
    rejected, doubted = [], set()
    for each in left_out[:count]:
        suspects = _suspects(
            misclosures.without([k for k in left_out[:count] if k != each]), each, stated, kinds
        )
        if suspects == [each]:
            rejected.append(each)
        else:
            doubted.update(suspects)
    return rejected, sorted(doubted - set(rejected))


def _suspects(misclosures: Misclosures, tested: int, stated: Floats, kinds: Ints) -> list[int]:
    """None if the rest agree with this measurement. Otherwise it, and any whose error would explain as much."""
    rest = misclosures.without([tested])
    sigma, found = rest.components(stated, kinds)
    noise, (squares, counts) = found[kinds[tested]], misclosures.studentised(sigma)
    if stated[tested].any() and not noise.is_significant:
        ratio, dof = squares[tested], math.inf
    else:  # Fisher's ratio holds under the weights that would be right if nothing were wrong
        pooled = misclosures.components(stated, kinds)[0]
        excess = rest.component(kinds == kinds[tested], pooled).excess
        ratio, dof = misclosures.studentised(pooled)[0][tested] / (excess**2 + 1e-300), noise.dof
    if not stands_out(ratio, counts[tested], dof, len(kinds)):
        return []
    # The test of this one, with each other one left out in its place
    is_rival = squares[tested] + rest.studentised(sigma)[0] - squares < 2 * math.log(DECISIVE_ODDS)
    if noise.dof < counts[tested]:  # the rest would no longer check each other
        is_rival |= kinds == kinds[tested]
    return np.flatnonzero(is_rival).tolist()
