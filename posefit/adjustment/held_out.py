"""Errors on frames that a fit did not see: each fold of `jackknife` is held out in turn, by one Gauss-Newton step."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.jackknife import folds_of, reduced_shares
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import kernel, routine
from posefit.solver.cholesky import LEAST_PIVOT, factorise, solve_rows

_DROPPED = math.inf  # as a column's scale, beside which nothing is left of it


def held_out_rms(fit: Adjustment) -> float:
    """With each fold's poses fitted to it, and all else to the other folds. NaN with too few to hold any out."""
    return errors_with(fit, [{}])[0][1]


def errors_with(fit: Adjustment, held: Sequence[Mapping[int, float]]) -> list[tuple[float, float]]:
    """The RMS after one step, and that held out, for each choice of shared columns that take given steps."""
    folds, varied = folds_of(fit), sorted({column for steps in held for column in steps})
    shares, scales = reduced_shares(fit, folds), fit.reduction.system.kept.diagonal()[:-1].copy()
    steps = np.array([[each.get(column, math.nan) for column in varied] for each in held], float)
    squares = partial(_squares_with, fit.reduction.reduced, scales, np.array(varied, np.int64), steps)
    fitted = squares(shares.sum(axis=0)[None], 1.0)
    held_out = squares(shares, 0.0) if folds[-1] >= 2 else np.full(len(held), math.nan)
    return list(zip(*np.sqrt(np.divide([fitted, held_out], len(fit.views.pixels))).tolist(), strict=True))


@kernel
def _squares_with(
    whole: Floats, scales: Floats, varied: Ints, steps: Floats, shares: Floats, stays: float
) -> Floats:
    """For each row of `steps`, which is NaN where free, the shares' Σ|r|² after a step without each.

    The other columns are eliminated once for all rows, which leaves a small system in the `varied` ones.
    """
    squares, rest, own_scales = np.zeros(len(steps)), np.empty(whole.shape), np.empty(len(varied))
    for j, column in enumerate(varied):
        own_scales[j] = scales[column]
    for fold in range(len(shares)):
        share = shares[fold]
        for j in range(len(whole)):
            for k in range(len(whole)):
                rest[j, k] = whole[j, k] - (1.0 - stays) * share[j, k]
        basis = _elimination_basis(rest, scales, varied)
        small, small_share = _congruent(rest, basis), _congruent(share, basis)
        for choice in range(len(steps)):
            squares[choice] += _form_at(small_share, _step_with(small, own_scales, steps[choice]))
    return squares


@kernel
def _elimination_basis(form: Floats, scales: Floats, varied: Ints) -> Floats:
    """A row for each varied column and for the residual: a unit of it, with the other columns following."""
    size, others = len(scales), scales.copy()
    basis = np.empty((len(varied) + 1, size + 1))
    for j in range(len(basis)):
        for k in range(size + 1):
            basis[j, k] = form[varied[j] if j < len(varied) else size, k]
    for column in varied:
        others[column] = _DROPPED
    following = solve_rows(factorise(form, others, 0.0, LEAST_PIVOT), basis)
    for j in range(len(basis)):
        for k in range(size):
            basis[j, k] = -following[j, k]
        basis[j, size] = 0.0
        basis[j, varied[j] if j < len(varied) else size] = 1.0
    return basis


@kernel
def _congruent(form: Floats, basis: Floats) -> Floats:
    """basis · form · basisᵀ"""
    result = np.zeros((len(basis), len(basis)))
    for j in range(len(basis)):
        for row in range(len(form)):
            product = 0.0
            for k in range(len(form)):
                product += form[row, k] * basis[j, k]
            for k in range(len(basis)):
                result[j, k] += basis[k, row] * product
    return result


@kernel
def _step_with(form: Floats, scales: Floats, given: Floats) -> Floats:
    size = len(given)
    right, free, step = np.empty((1, size)), scales.copy(), given.copy()
    for j in range(size):
        right[0, j] = form[j, size]
        for k in range(size):
            right[0, j] -= 0.0 if math.isnan(given[k]) else form[j, k] * given[k]
        free[j] = scales[j] if math.isnan(given[j]) else _DROPPED
    solution = solve_rows(factorise(form, free, 0.0, LEAST_PIVOT), right)
    for j in range(size):
        step[j] = solution[0, j] if math.isnan(given[j]) else given[j]
    return step


@routine
def _form_at(share: Floats, step: Floats) -> float:
    """[step, −1]ᵀ share [step, −1]"""
    total = share[len(step), len(step)]
    for j in range(len(step)):
        row = -2.0 * share[j, len(step)]
        for k in range(len(step)):
            row += share[j, k] * step[k]
        total += step[j] * row
    return max(float(total), 0.0)
