"""The engine's dense steps and losses, compiled for a system of any size."""

from typing import NamedTuple

import numpy as np

from posefit.engine import dense
from posefit.engine.arrays import Floats, Ints
from posefit.engine.compiled import kernel
from posefit.engine.losses import loss_and_weight


class System(NamedTuple):
    """The arrays of `dense.system_fields`."""

    columns: Floats
    factor: Floats
    damped: Floats
    scale: Floats
    step: Floats
    solved: Floats
    order: Ints


def new_system(size: int) -> System:
    return System(**{name: np.zeros(shape, kind) for name, kind, shape in dense.system_fields(size)})


@kernel
def judge_rank(system: System, packed: Floats, least_pivot: float) -> tuple[int, float]:
    """Take the factor from the transpose of LAPACK's QR of [J | r], then judge it as `dense` does."""
    size = len(system.step)
    for j in range(size):
        for k in range(size + 1):
            entry = packed[k, j] if j <= k and j < packed.shape[1] else 0.0
            system.factor[j, k] = -entry if entry != 0.0 and packed[j, j] < 0.0 else entry
    return dense.judge_rank(system, size, least_pivot)


@kernel
def solve_step(system: System, rank: int, damping: float, kind: int) -> float:
    return dense.solve_step(system, len(system.step), rank, damping, kind)


@kernel
def solve_step_for(system: System, rank: int, damping: float, kind: int, pull: Floats) -> None:
    """The step for other residuals r, given as `pull` = Jᵀr, which is overwritten. Qᵀr = R⁻ᵀ Jᵀr."""
    size, factor = len(system.step), system.factor
    for j in range(rank):
        total = pull[system.order[j]]
        for i in range(j):
            total -= factor[i, j] * factor[i, size]
        pull[system.order[j]], factor[j, size] = factor[j, size], total / factor[j, j]
    dense.solve_step(system, size, rank, damping, kind)
    for j in range(rank):
        factor[j, size] = pull[system.order[j]]


@kernel
def weigh(loss: int, scale: float, residuals: Floats, weights: Floats) -> float:
    """Fill in each residual's weight under the loss. Returns the cost."""
    total = 0.0
    for i in range(len(residuals)):
        value, weights[i] = loss_and_weight(loss, scale, residuals[i] * residuals[i])
        total += value
    return 0.5 * total
