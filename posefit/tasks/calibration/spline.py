"""A spline lens, fitted from a formula's: where its grid starts, and how stiff it is."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.knots import GridPrior, Knots, with_splines
from posefit.adjustment.reprojection import residuals_of
from posefit.adjustment.views import finest_noise
from posefit.errors import InputError
from posefit.geometry.lenses import models
from posefit.geometry.lenses.spline import normal_matrix
from posefit.geometry.nearest_spline import gauge_of, nearest_spline
from posefit.geometry.undistortion import focal_lengths_on_axis
from posefit.inference.thresholds import LIT_ANGLE, ROUGH, SHAPE_GAIN
from posefit.runtime.arrays import Floats
from posefit.solver.options import Options
from posefit.tasks.calibration import maps
from posefit.tasks.calibration.board_shape import with_board_of
from posefit.tasks.calibration.builder import CalibrationBuilder

_VARIANCES = np.geomspace(1e-4, 1e4, 65)  # of a knot, over that of the noise


def has_pattern(fit: Adjustment, box: Floats) -> bool:
    """Whether the residuals form a pattern over the image that a grid could gain enough by following."""
    residuals = residuals_of(fit.views, fit.problem, fit.state)
    pattern = maps.residual_pattern(fit.views.pixels, residuals, box, maps.grid_shape(box, 300))
    return pattern.rms**2 > max((1 - SHAPE_GAIN) * fit.history[-1].rms ** 2, finest_noise(fit.state) ** 2)


def fit_spline(builder: CalibrationBuilder, base: Adjustment, options: Options) -> Adjustment:
    """From the lens, the poses and the board of `base`. Where nothing was observed, the spline follows that lens."""
    noise = builder.sigma or max(base.sigma, finest_noise(base.state))
    problem = replace(with_board_of(builder.problem_for("spline"), base.problem), noise=noise)
    pixels, rays = _lit_rays(base, builder.box)
    (given,), (fitted,), camera = problem.cameras, problem.terms, base.cameras()[0]
    held = {name: value for name, value in given.terms.items() if name not in fitted}
    if "fx" not in fitted:  # one focal length, or a known one
        held |= zip(("fx", "fy"), focal_lengths_on_axis(camera).tolist(), strict=True)
    start = nearest_spline(camera, pixels, rays, builder.scene.cameras[0].knots, held)
    assert start.spline is not None
    lens = start.lens.copy()
    lens[models.FIELD] = models.UNCHECKED
    state = with_splines(base.state._replace(lenses=lens[None]), {0: start.spline})
    prior = GridPrior(start.spline, noise / start.fx, gauge_of(start.spline, pixels, rays))
    trial = Adjustment(base.views, problem.adding(*Knots({0: prior}).residuals), state, options).begun()
    if not trial.history:
        return trial
    prior = prior._replace(sigma=prior.sigma * _likeliest_scale(trial, prior))
    return adjust(base.views, problem.adding(*Knots({0: prior}).residuals), state, options, ROUGH)


def _lit_rays(base: Adjustment, box: Floats) -> tuple[Floats, Floats]:
    """Pixels over the image, and their rays."""
    camera = base.cameras()[0]
    shape = maps.grid_shape(box, 3000)
    # The outer cells' centres lie on the image's edge.
    margin = (box[1] - box[0]) / (2 * np.array(shape[::-1]) - 2)
    pixels = maps.grid_pixels(box + np.array([-margin, margin]), shape)
    rays, seen = camera.unproject(pixels), camera.unproject(base.views.pixels)
    is_lit = rays[:, 2] > np.nanmin(seen[:, 2], initial=math.cos(LIT_ANGLE))
    if np.count_nonzero(is_lit) < len(pixels) / 10:
        raise InputError("model", "no lens fits these views well enough to start a spline from. Try auto.")
    return pixels[is_lit], rays[is_lit]


def _likeliest_scale(fit: Adjustment, prior: GridPrior) -> float:
    """The factor on the prior's sigma that makes the observations likeliest, with the knots integrated out.

    On an axis with information λ, against the prior's 1 / t, and a gradient g, the squares fall by g² / (λ + 1 / t).
    At the likeliest noise, twice the logarithm of that likelihood is −dof log(squares) − Σ log(1 + t λ).
    """
    columns, reduction = fit.problem.knot_columns(0), fit.reduction
    stiffness = fit.problem.noise**2 * normal_matrix(*prior.rows(), len(columns))
    information = np.linalg.inv(reduction.factor.inverse[columns][:, columns])
    values, axes = eigh(information - stiffness, stiffness, check_finite=False)
    gradient, values = reduction.kept_step[columns] @ information @ axes, np.maximum(values, 0.0)
    t, dof = _VARIANCES[:, None], max(fit.noise().dof, 1)
    falls = np.sum(gradient**2 * (1 / (values + 1 / t) - 1 / (values + 1)), axis=1)
    squares = np.maximum(2 * (fit.cost - reduction.predicted) - falls, dof * finest_noise(fit.state) ** 2)
    likelihoods = -dof * np.log(squares) - np.log1p(t * values).sum(axis=1)
    return math.sqrt(_VARIANCES[likelihoods.argmax()])
