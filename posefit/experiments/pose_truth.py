"""A pose's truth: the scene as a cell arranges it, and the least error that its noise allows."""

import math
from dataclasses import replace

import numpy as np

from posefit.errors import InputError
from posefit.experiments import arrangement
from posefit.experiments.noise import NEARLY_EXACT
from posefit.experiments.settings import Layout, Noise, Settings
from posefit.formats.scene_file import local_names
from posefit.geometry.pose import PLACE, POSE_NAMES, SEVEN, Pose
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at
from posefit.pnp.pipeline import fit_frame
from posefit.pnp.problem import PnpProblem
from posefit.runtime.arrays import Floats, Mask
from posefit.runtime.precompile import warm_up
from posefit.scene.constraints import POSITION, QUATERNION, Prior, read_start
from posefit.scene.names import SceneNames
from posefit.scene.scene import Frame, Scene
from posefit.solver.options import Options
from posefit.tasks.solve import problem_of, solve

MEASURED = QUATERNION + POSITION
_DIFFERENCE_STEP = 0.01

_AT_THE_TRUTH = Options(outliers="keep", restarts=0)


def true_scene(scene: Scene) -> Scene:
    """The scene's first frame, with a whole pose and lens: as given, or else fitted to its observations."""
    frame, camera = scene.frames[0], scene.camera
    scene = replace(scene, frames=(frame,))
    with scene.naming_its_file():
        has_pose = isinstance(read_start(frame.start), Pose)
        if has_pose and camera.focal != "unknown":
            return scene
        if not len(frame.pixels):
            place, fix = ("camera", "its focal length") if has_pose else ("pose", "a whole pose")
            raise InputError(
                place, f"is the experiment's truth, but is not complete. Give {fix}, or observations to fit."
            )
    result = solve(scene)
    if result.verdict != "good":
        with scene.naming_its_file():
            cause = f"their fit is {result.verdict}, so it cannot be the truth. Give the whole pose."
            raise InputError("observations", cause)
    if camera.focal == "unknown":  # each trial has to fit it too
        scene = replace(scene.with_camera(result.camera), free=(*scene.free, "f"))
    return replace(scene, frames=(replace(frame, start=result.pose.to_dict()),))


def noise_free_problem(scene: Scene, settings: Settings, rng: np.random.Generator) -> tuple[PnpProblem, Pose]:
    """The cell's problem before any noise, and the true pose. Its initial guess, frozen values and priors are true."""
    layout, given = settings.layout, read_start(scene.frames[0].start)
    assert isinstance(given, Pose)
    if scene.camera.focal == "unknown":
        raise InputError("camera", "has no focal length, so it cannot be the truth. Give f, or fx and fy.")
    freeze = scene.freeze if layout.freeze is None else local_names(layout.freeze, scene.origin)
    scene = replace(scene, freeze=freeze, options=settings.options)
    if settings.noise.point_sigma is not None:
        scene = replace(scene, point_sigma=np.full(scene.points.shape, settings.noise.point_sigma))
    scene = _with_count(scene, layout, rng)
    # Composing gives the quaternion unit length.
    truth = arrangement.pose_at_distance_and_tilt(given @ Pose(), scene.points, layout.distance, layout.tilt)
    points = arrangement.squeezed(scene.points, layout.width, layout.thickness)
    warm_up("pose")
    pixels = scene.camera.project(truth.apply(points))
    rows = np.flatnonzero(_is_in_image(pixels, scene.camera.size))
    frame = Frame(scene.frames[0].name, rows, pixels[rows], start=truth.to_dict())
    problem = problem_of(replace(scene, points=points), frame, SceneNames(scene))
    _check_enough(len(rows), len(points), problem.constraints.least_points, layout)
    priors = tuple(
        prior._replace(value=getattr(truth if prior.name in SEVEN + PLACE else scene.camera, prior.name))
        for prior in problem.constraints.priors
    )
    return replace(problem, constraints=problem.constraints._replace(priors=priors), names=None), truth


def _with_count(scene: Scene, layout: Layout, rng: np.random.Generator) -> Scene:
    points, names, sigma = scene.points, scene.point_names, scene.point_sigma
    more = (layout.points or len(points)) - len(points)
    if more < 0:
        rows = arrangement.farthest_points(points, len(points) + more, rng)
        points, names = points[rows], tuple(names[row] for row in rows)
        sigma = None if sigma is None else sigma[rows]
    elif more > 0:
        points = np.vstack([points, arrangement.points_between(points, more, rng)])
        names = names + ("",) * more
        sigma = None if sigma is None else np.pad(sigma, ((0, more), (0, 0)), "median")
    return replace(scene, points=points, point_names=names, point_sigma=sigma)


def _is_in_image(pixels: Floats, size: tuple[int, int] | None) -> Mask:
    inside = np.isfinite(pixels) if size is None else (pixels >= -0.5) & (pixels + 0.5 <= size)
    return np.asarray(inside.all(axis=1))


def _check_enough(seen: int, total: int, needed: int, layout: Layout) -> None:
    if total < needed:
        raise InputError("points", f"this fit needs {needed} points, and has {total}. Use more.")
    if seen < needed:
        raise InputError(
            "pose" if layout.distance is None else "distance",
            f"only {seen} of the {total} points are in the image, and this fit needs {needed}. "
            "Move the camera back, or point it towards them.",
        )


def cramer_rao_bounds(problem: PnpProblem, noise: Noise, sigma: float) -> Floats:
    """The Cramér-Rao bounds of position, angle and target: the fit's covariance at the truth, all noise stated.

    An error in one of the intrinsics enters as a fitted parameter with a prior, unless it is fitted anyway.
    """
    camera, constraints = problem.camera, problem.constraints
    fitted = {"f" if term in ("fx", "fy") else term for term in constraints.fitted_terms}
    errors = {"f": noise.focal_sigma * camera.fx, "cx": noise.centre_sigma, "cy": noise.centre_sigma}
    added = [
        Prior(name, getattr(camera, name), size)
        for name, size in errors.items()
        if size and name not in fitted
    ]
    terms = {*constraints.fitted_terms, *(prior.name for prior in added)}
    constraints = constraints._replace(
        fitted_terms=tuple(name for name in ("f", *camera.names) if name in terms),
        priors=(*constraints.priors, *added),
    )
    stated = replace(problem, constraints=constraints, options=_AT_THE_TRUTH, sigma=sigma or NEARLY_EXACT)
    solution = fit_frame(stated)
    rows = [POSE_NAMES.index(name) for name in MEASURED]
    std, factor = solution.summary["std"][rows], solution.summary["noise"] * solution.covariance_factor[rows]
    bounds = rms_lengths(np.where(np.isfinite(std), np.linalg.norm(factor, axis=1), std)[None])[0]
    target = (
        _target_bound(problem, solution.summary["values"][rows], factor)
        if np.isfinite(std).all()
        else math.inf
    )
    bounds = np.append(bounds, target)
    if not (sigma or constraints.priors) and problem.point_sigma is None:
        bounds[np.isfinite(bounds)] = 0.0
    return bounds


def _target_bound(problem: PnpProblem, values: Floats, factor: Floats) -> float:
    """By central differences. `factor` is a square root of the covariance of the `values`."""
    centre = problem.points.mean(axis=0)
    ahead, behind = (target_in_cam(values + sign * _DIFFERENCE_STEP * factor.T, centre) for sign in (1, -1))
    return float(np.linalg.norm(ahead - behind)) / (2 * _DIFFERENCE_STEP)


def target_in_cam(values: Floats, centre: Floats) -> Floats:
    """(trials, 3): where the point `centre` lies in the camera's frame, from the values of `MEASURED`."""
    q = values[:, :4] / np.linalg.norm(values[:, :4], axis=1, keepdims=True)
    matrices = np.array(matrix_from_quaternion(quaternion_at(q.T)))
    return np.asarray(np.einsum("ijn,nj->ni", matrices, centre - values[:, 4:]))


def rms_lengths(std: Floats) -> Floats:
    """From the standard deviations of `MEASURED`, (trials, 7), those of position and angle, (trials, 2)."""
    # A small rotation by θ moves a unit quaternion by θ / 2.
    angles = 2 * np.linalg.norm(std[:, :4], axis=1)
    return np.column_stack([np.linalg.norm(std[:, 4:], axis=1), np.degrees(angles)])
