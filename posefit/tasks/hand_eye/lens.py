"""The lens is held while the robot is fitted, since the robot's error would bend it. Its own error still counts."""

import numpy as np

from posefit.adjustment.covariance import Widening
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.score_tests import freed
from posefit.runtime.arrays import Floats
from posefit.solver.options import Options
from posefit.tasks.calibration.estimate import CalibrationEstimate


def lens_widening(fit: Adjustment, alone: CalibrationEstimate) -> Widening:
    """The error of the fitted intrinsics and of the held ones that the photos doubt, as the fit would follow it."""
    columns, fitted = np.arange(fit.problem.shared_size), alone.fit.problem.terms
    doubted = [each for each in alone.score_tests.significant if each.terms]
    if not (terms := [*fitted[0], *(term for each in doubted for term in each.terms)]):
        return Widening(columns, np.zeros((len(columns), len(columns))))
    problem = freed(fit.problem.with_terms(fitted), doubted)
    reduced = Adjustment(fit.views, problem, fit.state, Options()).begun().reduction.reduced[:-1]
    lens = [problem.column_names.index((0, term)) for term in terms]
    followers = fit.reduction.factor.inverse @ np.delete(reduced[:, lens], lens, axis=0)
    return Widening(columns, followers @ _mean_square_error(alone, terms) @ followers.T)


def _mean_square_error(alone: CalibrationEstimate, terms: list[str]) -> Floats:
    """Of these intrinsics, of which the fitted ones come first."""
    tests, own, error = alone.score_tests, alone.fit.problem.lens_columns(0), np.zeros((len(terms),) * 2)
    if len(terms) > len(own):
        _, shift, covariance = tests.effect(tests.significant)
        rows = [tests.names.index((0, term)) for term in terms]
        error = covariance[rows][:, rows] + np.outer(shift[rows], shift[rows])
    assert alone.covariance.shared is not None
    # The fitted ones' covariance has been widened by that effect already.
    error[: len(own), : len(own)] = alone.covariance.noise**2 * alone.covariance.shared[own][:, own]
    return error
