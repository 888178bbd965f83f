"""Gradient descent and SGD on |y − Xx|² + ridge |x|².

The gradient is −2 Xᵀr, so a step is x += 2 · step · Xᵀr. It multiplies the error along an eigenvector of
XᵀX by 1 − 2 · step · λ, and so diverges once step > 1 / λmax. Steps are taken on z, the parameters of the
standardised features, and neither method forms XᵀX.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypedDict

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from posefit.record import Record
from posefit.regression.inputs import norm
from posefit.runtime.arrays import Floats
from posefit.solver.iteration import CONVERGED, ITERATION_LIMIT, stop_reason

_MAX_STEPS = 100_000
_ALL_RECORDED = 1000  # later iterations are recorded at intervals of 1%


class DescentOptions(TypedDict, total=False):
    """As keywords. `Settings` has the defaults."""

    step: Annotated[float | None, "The step size; by default at most half of that at which descent diverges."]
    standardise: Annotated[bool, "Whether the features are standardised first; by default they are."]
    max_iterations: Annotated[int | None, "The most steps, or for SGD passes over the data."]
    batch_size: Annotated[int, "The rows in a mini-batch of SGD; by default 32."]
    shrink: Annotated[bool, "Whether SGD's step falls as 1/√passes; by default it does."]
    average: Annotated[bool, "Whether SGD gives the mean of its recent steps; by default it does."]
    seed: Annotated[int, "The seed of SGD's mini-batches; by default 0."]


@dataclass(frozen=True)
class Settings:
    step: float | None = None
    standardise: bool = True
    max_iterations: int | None = None
    batch_size: int = 32
    shrink: bool = True
    average: bool = True
    seed: int = 0


class Descent(NamedTuple):
    iterations: list[Record]
    has_converged: bool
    has_diverged: bool
    stop_reason: str
    step: float
    step_limit: float


class QuadraticCost:
    """The cost as a function of z. Features are centred only if there is an intercept to absorb their means."""

    def __init__(self, matrix: Floats, y: Floats, ridge: float, standardise: bool) -> None:
        self.y, self.ridge, size = y, ridge, matrix.shape[1]
        self._means, self._intercept, self._scales = np.zeros(size), np.zeros(size), np.ones(size)
        self.features = matrix
        if not standardise:
            return
        is_constant = np.ptp(matrix, axis=0) == 0.0
        for column in np.flatnonzero(is_constant & (matrix[0] != 0.0))[:1]:
            squares = len(y) * matrix[0, column] ** 2
            self._means = np.where(is_constant, 0.0, matrix.mean(axis=0)) * (squares / (squares + ridge))
            self._intercept[column] = 1.0 / matrix[0, column]
        self.features = matrix - self._means
        penalties = ridge * (1.0 + (self._means * self._intercept.sum()) ** 2)
        scales = np.sqrt((np.einsum("ij,ij->j", self.features, self.features) + penalties) / len(y))
        self._scales = np.where(scales > 0.0, scales, 1.0)
        self.features /= self._scales

    def x_at(self, z: Floats) -> Floats:
        x = z / self._scales
        return x - self._intercept * float(self._means.dot(x))

    def descent_direction(self, z: Floats, data_term: Floats) -> Floats:
        """Minus half the gradient, given the data's part of it."""
        if not self.ridge:
            return data_term
        x = self.x_at(z)
        return data_term - self.ridge * (x - self._means * float(self._intercept.dot(x))) / self._scales

    def largest_eigenvalue(self) -> float:
        """λmax, by Lanczos iteration."""
        size = len(self._scales)

        def matvec(z: Floats) -> Floats:
            return -self.descent_direction(z, -(self.features @ z) @ self.features)

        start = np.random.default_rng(0).normal(size=size)
        if size == 1 or not matvec(start).any():
            return norm(matvec(start)) / norm(start) or 1.0
        operator = LinearOperator((size, size), matvec, dtype=np.float64)
        return float(eigsh(operator, k=1, v0=start, tol=1e-6, return_eigenvectors=False)[0])


class _State(NamedTuple):
    z: Floats
    residuals: Floats
    has_converged: bool


def descend(quadratic: QuadraticCost, settings: Settings, is_stochastic: bool) -> Descent:
    lambda_max, count = quadratic.largest_eigenvalue(), len(quadratic.y)
    batches = math.ceil(count / settings.batch_size) if is_stochastic else 1
    # A batch's gradient is scaled up to all rows, so a row of large norm raises its Lipschitz constant.
    max_row_squared = (
        float(np.einsum("ij,ij->i", quadratic.features, quadratic.features).max()) if batches > 1 else 0.0
    )
    step = settings.step or 0.5 / (lambda_max + batches * max_row_squared)
    max_iterations = (
        max(_MAX_STEPS // batches, 64) if settings.max_iterations is None else settings.max_iterations
    )
    states = (
        _sgd_epochs(quadratic, step, batches, settings) if is_stochastic else _gradient_steps(quadratic, step)
    )

    history: list[Record] = []
    for index, (z, residuals, has_converged) in enumerate(states):
        x = quadratic.x_at(z)
        squares = float(residuals.dot(residuals))
        cost = 0.5 * (squares + quadratic.ridge * float(x.dot(x)))
        has_diverged = index > 0 and not cost <= 1e6 * history[0].cost
        is_last = has_converged or has_diverged or index == max_iterations
        if is_last or index <= _ALL_RECORDED or index >= 1.01 * history[-1].index:
            history.append(Record(index=index, x=x, cost=cost, rms=math.sqrt(squares / count)))
        if is_last:
            break
    if not is_stochastic:  # below the limit, every full step lowers the cost
        has_diverged |= cost > min(entry.cost for entry in history) + 1e-12 * history[0].cost
    reason = _stop_reason(index, has_converged, has_diverged, step, 1.0 / lambda_max)
    return Descent(history, has_converged and not has_diverged, has_diverged, reason, step, 1.0 / lambda_max)


def _gradient_steps(quadratic: QuadraticCost, step: float) -> Iterator[_State]:
    z = np.zeros(quadratic.features.shape[1])
    gradient_tolerance = 1e-13 * norm(quadratic.features.ravel()) * norm(quadratic.y)
    while True:
        residuals = quadratic.y - quadratic.features @ z
        descent_direction = quadratic.descent_direction(z, residuals @ quadratic.features)
        yield _State(z, residuals, norm(descent_direction) <= gradient_tolerance)
        z = z + 2.0 * step * descent_direction


def _sgd_epochs(quadratic: QuadraticCost, step: float, batches: int, settings: Settings) -> Iterator[_State]:
    """A state for each epoch. Epochs are grouped in stages, each as long as all before it.

    Iterates are averaged over the current stage only, which discards the transient. It converges when a stage
    moves the fitted values by a tenth of one measurement's noise.
    """
    rng, count = np.random.default_rng(settings.seed), len(quadratic.y)
    z, done, before = np.zeros(quadratic.features.shape[1]), 0, quadratic.y
    yield _State(z, before, False)
    while True:
        total, stage = np.zeros_like(z), max(done, 1)
        for within in range(1, stage + 1):
            done += 1
            rate = 2.0 * step / (math.sqrt(done) if settings.shrink else 1.0)
            for rows in np.array_split(rng.permutation(count), batches):
                features = quadratic.features[rows]
                z = z + rate * quadratic.descent_direction(
                    z, batches * ((quadratic.y[rows] - features @ z) @ features)
                )
                total += z
            estimate = total / (within * batches) if settings.average else z
            residuals = quadratic.y - quadratic.features @ estimate
            tolerance = 0.1 * norm(residuals) / math.sqrt(count) + 1e-12 * norm(quadratic.y)
            yield _State(estimate, residuals, within == stage > 2 and norm(residuals - before) <= tolerance)
        before = residuals


def _stop_reason(steps: int, has_converged: bool, has_diverged: bool, step: float, limit: float) -> str:
    if has_diverged:
        return (
            f"Diverged: a step of {step:.4g} is too large; even with full gradients the limit is {limit:.4g}."
        )
    return stop_reason(CONVERGED if has_converged else ITERATION_LIMIT, steps)
