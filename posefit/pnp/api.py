"""The Python calls that fit poses to arrays."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import FitError, InputError
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.pnp.batch import PoseFits
from posefit.pnp.config import DEFAULTS, configs_for, plain_configs
from posefit.pnp.fit import PoseFit
from posefit.pnp.kernels.refine import refine_start
from posefit.pnp.pipeline import fit_frame
from posefit.pnp.problem import Markers, PnpProblem
from posefit.runtime.arrays import Floats, as_floats
from posefit.runtime.precompile import warm_up
from posefit.scene import inputs
from posefit.scene.arguments import Free, Freeze, MarkerIds, Points, PointSigma, Priors, Sigmas, Start
from posefit.scene.constraints import UNCONSTRAINED, Constraints, as_names, read_start, resolve
from posefit.solver.iteration import CONVERGED, INVALID_START
from posefit.solver.options import Options, SolverOptions

_NO_PIXELS = np.zeros((0, 2))


@documented
def fit_pose(
    points: Points,
    pixels: ArrayLike,
    camera: Camera,
    start: Start = None,
    freeze: Freeze = (),
    free: Free = (),
    priors: Priors = None,
    sigma: Sigmas = None,
    point_sigma: PointSigma = None,
    markers: MarkerIds = None,
    **options: Unpack[SolverOptions],
) -> PoseFit:
    """The pose of a camera that sees known points, as a `PoseFit` with a verdict and standard deviations.

    It needs no initial guess and no inlier threshold. Use `fit.pose` only if `fit.verdict` is "good".

    Args:
        pixels: Where the points were seen, (n, 2).
        camera: A `Camera`. If it has no focal length, that is fitted too.
    """
    problem = _problem(points, camera, start, freeze, free, priors, point_sigma, markers, options)
    problem.pixels = inputs.read_pixels(pixels, len(problem.points))
    if sigma is not None:
        problem.sigma, problem.relative_sigma = inputs.read_sigma(sigma, (len(problem.points),))
    inputs.check_enough(len(problem.points), problem.constraints)
    warm_up("pose")
    solution = fit_frame(problem)
    return PoseFit(problem, solution.summary, solution)


@documented
def fit_poses(
    points: Points,
    pixels: ArrayLike,
    camera: Camera,
    start: Start = None,
    freeze: Freeze = (),
    free: Free = (),
    priors: Priors = None,
    sigma: Sigmas = None,
    point_sigma: PointSigma = None,
    markers: MarkerIds = None,
    **options: Unpack[SolverOptions],
) -> PoseFits:
    """`fit_pose` for many frames, on all cores. It gives a sequence of `PoseFit`, with None for too few points.

    Its `verdicts`, `rms_px`, `values` and `std` are arrays over all the frames.

    Args:
        pixels: Where the points were seen in each frame, (frames, n, 2), with NaN where unseen.
        camera: A `Camera`. If it has no focal length, that is fitted in each frame.
    """
    problem = _problem(points, camera, start, freeze, free, priors, point_sigma, markers, options)
    frames = inputs.read_frames(pixels, len(problem.points))
    problem.sigma, relative_sigma = inputs.read_sigma(sigma, frames.shape[:2], frames)
    warm_up("pose")
    return PoseFits(problem, frames, relative_sigma)


def _problem(
    points: ArrayLike,
    camera: Camera,
    start: Start,
    freeze: Iterable[str],
    free: Iterable[str],
    priors: Mapping[str, Any] | None,
    point_sigma: ArrayLike | None,
    markers: ArrayLike | None,
    options: Mapping[str, Any],
) -> PnpProblem:
    """A problem that has no pixels yet."""
    inputs.check_camera(camera)
    rows, given = inputs.read_points(points), read_start(start)
    freeze, free = as_names("freeze", freeze), as_names("free", free)
    constraints = resolve(camera, given, freeze, free, priors)
    problem = PnpProblem(
        camera, constraints, _options(options) if options else DEFAULTS, rows, _NO_PIXELS, given
    )
    if point_sigma is not None and "points" not in freeze:
        problem.point_sigma = inputs.read_point_sigma(point_sigma, len(rows))
    if markers is not None:
        problem.markers = Markers.from_ids(inputs.read_markers(markers, len(rows)))
    return problem


def _options(changes: Mapping[str, Any]) -> Options:
    try:
        return _checked_options(**changes)
    except TypeError:  # a value that cannot be a key of the cache
        return DEFAULTS.updated(changes)


@lru_cache(maxsize=64, typed=True)
def _checked_options(**changes: Any) -> Options:
    """Checking them takes as long as a small fit."""
    return DEFAULTS.updated(changes)


@documented
def refine_pose(points: Points, pixels: ArrayLike, camera: Camera, start: Pose, freeze: Freeze = ()) -> Pose:
    """The `Pose` at the least-squares minimum downhill of `start`: a local fit alone, for hot loops.

    It looks for no outliers and no second solutions. It raises `FitError` if it does not converge, or if the points
    do not fix the pose.

    Args:
        pixels: Where the points were seen, (n, 2).
        camera: A `Camera`, which is taken as exact.
        start: A whole `Pose`, such as the last frame's.
    """
    rows, seen = as_floats("points", points), as_floats("pixels", pixels)
    if rows.shape[1:] != (3,) or seen.shape != (len(rows), 2):
        rows = inputs.read_points(rows)
        seen = inputs.read_pixels(seen, len(rows))
    if type(start) is not Pose or type(camera) is not Camera:
        start = _whole_start(start, camera)
    constraints = UNCONSTRAINED
    if not isinstance(freeze, tuple) or freeze:
        constraints = Constraints(resolve(camera, start, as_names("freeze", freeze), (), None).frozen)
    configs = (
        plain_configs(camera)
        if constraints is UNCONSTRAINED
        else configs_for(camera, constraints, DEFAULTS, None)
    )
    stop, rank_lost, seven, place = refine_start(configs, rows, seen, start.seven)
    if stop != CONVERGED or rank_lost:
        raise _failure(rows, seen, camera, constraints, stop)
    return Pose.unchecked(seven, None if constraints is UNCONSTRAINED else place)


def _whole_start(start: Start, camera: Camera) -> Pose:
    inputs.check_camera(camera)
    pose = read_start(start)
    if not isinstance(pose, Pose):
        raise InputError("start", "refine_pose needs a whole pose to start from. Give one, or use fit_pose.")
    return pose


def _failure(
    points: Floats, pixels: Floats, camera: Camera, constraints: Constraints, stop: int
) -> Exception:
    """Bad input is looked for only now, since it always ends in failure."""
    inputs.read_pixels(pixels, len(inputs.read_points(points)))
    inputs.check_enough(len(points), constraints)
    if camera.focal == "unknown":
        return InputError("camera", "has no focal length. Give one, or use fit_pose, which fits it.")
    if stop == INVALID_START:
        cause = "some points are behind the camera at the start, or outside the lens's field"
    else:
        cause = "the points do not fix the pose" if stop == CONVERGED else "the iteration did not converge"
    return FitError(f"refine_pose failed: {cause}. fit_pose tries other starts, and says what is wrong.")
