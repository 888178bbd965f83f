"""Factorisations of a matrix X whose columns have been equilibrated. Each gives a `Factor`."""

import math
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import blas, lapack, qr, svd

from posefit.regression.inputs import EPSILON
from posefit.runtime.arrays import Floats, Ints, Mask

_MIN_NULL_COMPONENT = 1e-6
"""A parameter is unobservable if its component in a null vector is at least this."""
_MAX_CHOLESKY_CONDITION = 1e3
_NONE_DROPPED = np.zeros(0, dtype=np.int64)


class Factor(NamedTuple):
    """X @ inverse = basis. So the solution is inverse @ basisᵀ @ y, and the projection is basis @ basisᵀ."""

    basis: Floats | None  # (rows, rank), orthonormal; None until `basis_of` is asked for it
    inverse: Floats  # (columns, rank)
    is_unobservable: Mask
    dropped: Ints


def invert_triangle(triangle: Floats, order: Ints) -> tuple[Floats, Mask]:
    """From a pivoted factor [R S], `Factor.inverse` and `.is_unobservable`. The null space is spanned by [−R⁻¹S; I]."""
    rank = len(triangle)
    inverse, is_unobservable = np.zeros((len(order), rank)), np.ones(len(order), dtype=bool)
    if rank:
        inverse[order[:rank]] = inverted = np.triu(lapack.dtrtri(triangle[:, :rank])[0])
        null_components = np.abs(inverted @ triangle[:, rank:])
        is_unobservable[order[:rank]] = (null_components > _MIN_NULL_COMPONENT).any(axis=1)
    return inverse, is_unobservable


def with_unobservable(covariance: Floats, is_unobservable: Mask) -> Floats:
    """The covariance with infinite variance, and no known covariances, for the unobservable parameters."""
    covariance[is_unobservable] = covariance[:, is_unobservable] = math.nan
    covariance[is_unobservable, is_unobservable] = math.inf
    return covariance


def if_well_conditioned(matrix: Floats) -> Factor | None:
    """QR's triangle from Cholesky of XᵀX, at a fraction of the cost, where that is sure to keep ten digits."""
    if len(matrix) < matrix.shape[1]:
        return None
    gram = matrix.T @ matrix
    triangle, has_failed = lapack.dpotrf(gram)
    if has_failed:
        return None
    inverse = lapack.dtrtri(triangle)[0]
    if not math.sqrt(gram.trace()) * blas.dnrm2(inverse.ravel("K")) < _MAX_CHOLESKY_CONDITION:  # bounds κ
        return None
    return Factor(None, inverse, np.zeros(len(gram), dtype=bool), _NONE_DROPPED)


def basis_of(matrix: Floats, factor: Factor) -> Floats:
    """From Cholesky, X @ inverse is orthonormal to ten digits, and a second Cholesky makes that sixteen."""
    if factor.basis is not None:
        return factor.basis
    rough = matrix @ factor.inverse
    return np.asarray(rough @ lapack.dtrtri(lapack.dpotrf(rough.T @ rough)[0])[0])


def by_qr(matrix: Floats) -> Factor:
    """Householder QR, with column pivoting. Dependent columns are dropped."""
    pivoted = qr(matrix, mode="economic", pivoting=True, check_finite=False)
    basis, triangle, order = cast(tuple[Floats, Floats, Ints], pivoted)
    rank = _rank(np.abs(triangle.diagonal()), matrix)
    return Factor(basis[:, :rank], *invert_triangle(triangle[:rank], order), np.sort(order[rank:]))


def by_svd(matrix: Floats, scales: Floats) -> Factor:
    """The pseudoinverse of matrix * scales: of all solutions, the one of minimum norm in the user's own units."""
    left, singular, right = svd(matrix, full_matrices=False, check_finite=False)
    rank = _rank(singular, matrix)
    inverse = right[:rank].T / singular[:rank]
    is_unobservable = 1.0 - np.sum(right[:rank] ** 2, axis=0) > _MIN_NULL_COMPONENT**2
    if is_unobservable.any():
        # Only the unobservable parameters are not unique: project them on their part of the row space.
        spanned = rank - np.count_nonzero(~is_unobservable)
        units = scales[is_unobservable, None]
        rows = svd(right[:rank, is_unobservable].T, full_matrices=False)[0][:, :spanned]
        row_space = np.linalg.qr(rows * units)[0]
        inverse[is_unobservable] = units * (row_space @ (row_space.T @ (inverse[is_unobservable] / units)))
    return Factor(left[:, :rank], inverse, is_unobservable, _NONE_DROPPED)


def by_normal_equations(matrix: Floats) -> Factor:
    """Pivoted Cholesky of XᵀX. It sees squares of the pivots, so it loses a column at 1e-8 and not at 1e-16."""
    gram = matrix.T @ matrix
    triangle, pivots, rank, _ = lapack.dpstrf(gram, tol=_tolerance(matrix) * gram.diagonal().max())
    order = pivots.astype(np.int64) - 1
    inverse, is_unobservable = invert_triangle(triangle[:rank], order)
    return Factor(None, inverse, is_unobservable, np.sort(order[rank:]))


def refined_solution(matrix: Floats, factor: Factor, y: Floats) -> Floats:
    """The solution, corrected by Björck's refinement of [I X; Xᵀ 0] [r; x] = [y; 0].

    That needs products to more than double precision. The leading bits of two arrays multiply and add
    without any rounding, and the rest is so small that its rounding does not matter. X's entries are below 1.
    """
    basis, inverse = factor.basis, factor.inverse

    def along_basis(values: Floats) -> Floats:
        return values @ matrix @ inverse if basis is None else values @ basis

    bits = (52 - max(matrix.shape).bit_length()) // 2
    leading, rest = _split(matrix, 1.0, bits)
    x = inverse @ along_basis(y)
    residuals = y - matrix @ x
    for _ in range(1 if basis is None else 2):  # each round adds as many digits as the factor has
        x_leading, x_rest = _split(x, abs(x).max(), bits)
        r_leading, r_rest = _split(residuals, abs(residuals).max(), bits)
        defect = (y - leading @ x_leading) - residuals - (leading @ x_rest + rest @ x)
        gradient = r_leading @ leading + (r_rest @ leading + residuals @ rest)
        change = along_basis(defect) + gradient @ inverse
        x = x + inverse @ change
        if basis is not None:
            residuals = residuals + (defect - basis @ change)
    return x


def _split(values: Floats, largest: float, bits: int) -> tuple[Floats, Floats]:
    """Whole multiples of one power of two, none longer than `bits`; and what is left."""
    unit = math.ldexp(1.0, max(math.frexp(largest)[1] - bits, -1000))
    leading = values * (1.0 / unit)
    np.rint(leading, out=leading)
    leading *= unit
    return leading, values - leading


def _tolerance(matrix: Floats) -> float:
    """The fraction of a dependent column that rounding may leave."""
    return 8.0 * EPSILON * math.sqrt(max(matrix.shape))


def _rank(pivots: Floats, matrix: Floats) -> int:
    return int(np.count_nonzero(pivots > _tolerance(matrix) * pivots[0]))
