"""`linear_fit`, and the `LinearFit` that it gives back.

Ridge is the same problem with more rows: sqrt(ridge) · I under X, and zeros under y. Columns are scaled by
powers of two, which rounds nothing, so that the rank does not depend on their units.
"""

import math
from dataclasses import fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Unpack

import numpy as np
from scipy.linalg import svdvals

from posefit.documented import documented
from posefit.errors import InputError, finite_number, positive_number, suggestion
from posefit.inference.findings import Verdict, WarningEntry
from posefit.regression import factors
from posefit.regression.descent import DescentOptions, QuadraticCost, Settings, descend
from posefit.regression.inputs import finite_array, norm
from posefit.runtime.arrays import Floats
from posefit.solver.options import Options

LinearMethod = Literal["qr", "svd", "normal", "gradient-descent", "sgd"]
_DESCENT_OPTIONS = ("step", "standardise", "max_iterations")
METHODS: dict[LinearMethod, tuple[str, ...]] = {
    "qr": (),
    "svd": (),
    "normal": (),
    "gradient-descent": _DESCENT_OPTIONS,
    "sgd": tuple(field.name for field in fields(Settings)),
}
"""Each method's options."""

MAX_SQUARED_COLUMNS = 5000
"""Ridge and the normal equations factor a square matrix of the columns."""
_DEFAULT_SETTINGS = Settings()


@documented
def linear_fit(
    X: Any, y: Any, method: LinearMethod = "qr", ridge: float = 0.0, **options: Unpack[DescentOptions]
) -> "LinearFit":
    """Minimise |y − X x|² + ridge · |x|². It gives a fit with `x`, `std`, `rank`, `leverage` and `verdict`.

    Args:
        X: A row of features for each measurement. An intercept is a column of ones.
        y: The measurements.
        method: "qr" drops dependent columns, "svd" gives the minimum-norm solution, and "normal" solves the normal
            equations. "gradient-descent" and "sgd" descend, and take the options below.
        ridge: The weight of the penalty on |x|².
    """
    settings = _settings(method, options)
    ridge = finite_number("ridge", ridge)
    if ridge < 0:
        raise InputError("ridge", f"{ridge:g} is negative. Give 0 for none, or a number above 0.")
    matrix = finite_array("X", X)
    if matrix.ndim not in (1, 2):
        raise InputError("X", f"has shape {matrix.shape}. Give a row of features for each measurement.")
    return LinearFit(matrix.reshape(len(matrix), -1), _one_per_row(y, len(matrix)), method, ridge, settings)


class LinearFit:
    """The solution `x`, with `fitted` values and `residuals`. The rest is computed on first use."""

    def __init__(
        self, matrix: Floats, y: Floats, method: LinearMethod, ridge: float, settings: Settings
    ) -> None:
        self._matrix, self._y, self.method, self.ridge = matrix, y, method, ridge
        self._descent = None
        self.dropped: list[int] = []
        if METHODS[method]:
            with np.errstate(over="ignore", invalid="ignore"):  # a step that is too large is reported
                self._descent = descend(
                    QuadraticCost(matrix, y, ridge, settings.standardise), settings, method == "sgd"
                )
            self.x: Floats = self._descent.iterations[-1].x.copy()
        else:
            self.x, self.dropped = self._solve()
        self.iterations = self._descent.iterations if self._descent else []
        self.stop_reason = self._descent.stop_reason if self._descent else "Solved directly."
        self.step = self._descent.step if self._descent else None
        self.step_limit = self._descent.step_limit if self._descent else None
        with np.errstate(over="ignore", invalid="ignore"):
            self.fitted = matrix @ self.x
            self.residuals = y - self.fitted
            self.rms = norm(self.residuals) / math.sqrt(len(y))
            self.cost = 0.5 * float(self.residuals.dot(self.residuals) + ridge * self.x.dot(self.x))

    @cached_property
    def rank(self) -> int:
        """Of X, whatever the ridge."""
        factor = factors.by_qr(self._matrix / _column_scales(self._matrix)) if self.ridge else self._factor
        return int(factor.inverse.shape[1])

    @cached_property
    def condition_number(self) -> float:
        """κ(X), its largest singular value over its smallest; infinite where columns are dependent."""
        singular = svdvals(self._matrix, check_finite=False)
        return float(singular[0] / singular[-1]) if self.rank == len(self.x) and singular[-1] else math.inf

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of P: how much each measurement decides its own fitted value."""
        return np.asarray(np.einsum("ij,ij->i", self._basis, self._basis))

    def project(self, values: Any) -> Floats:
        """P @ values, for a vector or a matrix, without forming P. With ridge, P shrinks as well."""
        array = finite_array("values", values)
        if array.ndim not in (1, 2) or len(array) != len(self._y):
            raise InputError("values", f"has shape {array.shape}. Give {len(self._y)} rows, as X has.")
        return self._basis @ (self._basis.T @ array)

    @cached_property
    def undetermined(self) -> list[int]:
        """Every column whose coefficient is unobservable, dropped or not."""
        return list(np.flatnonzero(self._factor.is_unobservable).tolist())

    @cached_property
    def std(self) -> Floats:
        """Infinite where undetermined; NaN where there are no degrees of freedom to estimate the noise."""
        return np.where(
            self._factor.is_unobservable, math.inf, np.linalg.norm(self._covariance_factor, axis=1)
        )

    @cached_property
    def covariance(self) -> Floats:
        return factors.with_unobservable(
            self._covariance_factor @ self._covariance_factor.T, self._factor.is_unobservable
        )

    @cached_property
    def warnings(self) -> list[WarningEntry]:
        found = {}
        if self._descent and not self._descent.has_converged:
            fix = "Leave `step` out." if self._descent.has_diverged else "Raise max_iterations, or use 'qr'."
            found["diverged" if self._descent.has_diverged else "not_converged"] = f"{self.stop_reason} {fix}"
        elif self.method not in ("qr", "svd") and self._is_inaccurate():
            found["inaccurate"] = (
                f"X is too ill-conditioned for {self.method!r} to find the minimum. Use 'qr'."
            )
        if self.undetermined:
            count = f"{len(self.undetermined):,} of the {len(self.x):,} coefficients"
            found["undetermined"] = (
                f"X has rank {self.rank}: {count} are undetermined. Remove columns, or use ridge."
            )
        return [WarningEntry(code=code, message=message) for code, message in found.items()]

    @property
    def verdict(self) -> Verdict:
        codes = [warning.code for warning in self.warnings]
        return "good" if not codes else "undetermined" if codes == ["undetermined"] else "not_converged"

    def __repr__(self) -> str:
        return f"<LinearFit {self.verdict}: x={self.x}, rms={self.rms:.4g}>"

    def _solve(self) -> tuple[Floats, list[int]]:
        matrix, scales = self._scaled
        y = np.append(self._y, np.zeros(len(scales))) if self.ridge else self._y
        if self.method == "normal":
            _check_columns("method", matrix)
            factor = factors.by_normal_equations(matrix)
            return factor.inverse @ (factor.inverse.T @ (y @ matrix)) / scales, factor.dropped.tolist()
        return factors.refined_solution(matrix, self._factor, y) / scales, self._factor.dropped.tolist()

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        matrix = self._matrix
        if self.ridge:
            _check_columns("ridge", matrix)
            matrix = np.vstack([matrix, math.sqrt(self.ridge) * np.eye(matrix.shape[1])])
        scales = _column_scales(matrix)
        return matrix / scales, scales

    @cached_property
    def _factor(self) -> factors.Factor:
        """Always an accurate one, since it also checks the other methods' answers."""
        matrix, scales = self._scaled
        if self.method == "svd":
            return factors.by_svd(matrix, scales)
        return factors.if_well_conditioned(matrix) or factors.by_qr(matrix)

    @cached_property
    def _whole_basis(self) -> Floats:
        """With the ridge's rows."""
        return factors.basis_of(self._scaled[0], self._factor)

    @property
    def _basis(self) -> Floats:
        return self._whole_basis[: len(self._y)]

    @cached_property
    def _covariance_factor(self) -> Floats:
        """L, with L Lᵀ the covariance. The residuals' degrees of freedom are the trace of (I − P)²."""
        factor = self._factor.inverse / self._scaled[1][:, None]
        dof = float(len(self._y) - factor.shape[1])
        if self.ridge:
            root = np.linalg.qr(self._basis).R.T
            factor, dof = factor @ root, len(self._y) - 2 * np.sum(root**2) + np.sum((root.T @ root) ** 2)
        return factor * (norm(self.residuals) / math.sqrt(dof) if dof > 1e-6 else math.nan)

    def _is_inaccurate(self) -> bool:
        """Whether the remaining step exceeds a quarter of a standard deviation, and rounding."""
        scales, basis, inverse = self._scaled[1], self._whole_basis, self._factor.inverse
        residuals = np.append(self.residuals, -math.sqrt(self.ridge) * self.x)[: len(basis)]
        allowed = 0.25 * np.nan_to_num(np.linalg.norm(self._covariance_factor, axis=1)) * scales
        return bool(np.any(np.abs(inverse @ (residuals @ basis)) > allowed + 1e-6 * norm(self.x * scales)))


def _column_scales(matrix: Floats) -> Floats:
    """The power of two above each column's largest entry."""
    _, exponents = np.frexp(np.abs(matrix).max(axis=0))
    return np.asarray(np.ldexp(1.0, exponents))


def _check_columns(place: str, matrix: Floats) -> None:
    if matrix.shape[1] > MAX_SQUARED_COLUMNS:
        problem = f"can factor up to {MAX_SQUARED_COLUMNS:,} columns, and X has {matrix.shape[1]:,}."
        raise InputError(place, f"{problem} Descent needs no factor for x, fitted values and residuals.")


def _one_per_row(values: Any, rows: int) -> Floats:
    array = finite_array("y", values)
    if array.size != rows or array.squeeze().ndim > 1:
        raise InputError("y", f"has shape {array.shape}, but X has {rows} rows. Give a value for each row.")
    return array.ravel()


def _settings(method: LinearMethod, options: DescentOptions) -> Settings:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError("method", f"{method!r} is not a choice. {suggestion(method, METHODS)}")
    if not options:
        return _DEFAULT_SETTINGS
    for name, value in options.items():
        if name not in METHODS["sgd"]:
            raise InputError(name, f"is not an option of linear_fit. {suggestion(name, METHODS['sgd'])}")
        if name not in METHODS[method] and name != "seed":
            raise InputError(name, f"has no effect with method {method!r}. Remove it, or use 'sgd'.")
        if name in ("standardise", "shrink", "average") and value not in (True, False):
            raise InputError(name, f"{value!r} is not a choice. Use True or False.")
    settings = Settings(**options)
    Options(max_iterations=settings.max_iterations, seed=settings.seed)  # checks the two
    if not isinstance(settings.batch_size, Integral) or settings.batch_size < 1:
        raise InputError(
            "batch_size", f"{settings.batch_size!r} is not a count. Give a whole number above 0."
        )
    if settings.step is not None:
        return replace(settings, step=positive_number("step", settings.step))
    return settings
