"""`solve`: fit a scene."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from posefit.documented import documented
from posefit.errors import InputError
from posefit.pnp.estimate import PoseEstimate
from posefit.pnp.fit import PoseFit
from posefit.pnp.pipeline import fit_frame
from posefit.pnp.problem import Markers, PnpProblem, PnpSolution
from posefit.runtime.arrays import copied
from posefit.runtime.precompile import warm_up
from posefit.runtime.threads import parallel_map
from posefit.scene import inputs
from posefit.scene.arguments import Free, Freeze
from posefit.scene.constraints import as_names, read_start
from posefit.scene.names import SceneNames
from posefit.scene.result import Result
from posefit.scene.scene import Frame, Scene
from posefit.scene.writer import result_of
from posefit.solver.options import SolverOptions
from posefit.tasks.circles import with_true_centres
from posefit.tasks.lens_check import LensCheck


@documented
def solve(scene: Scene, freeze: Freeze = (), free: Free = (), **options: Unpack[SolverOptions]) -> Result:
    """Fit a scene, and give a `Result`. What is given and what is free decide the job.

    `freeze` and `free` add to the scene's own, and solver options replace its own.

    Args:
        scene: A `Scene`, as `load` gives it.
    """
    if not isinstance(scene, Scene):
        raise InputError("scene", "is not a Scene. Read one with posefit.load(path).")
    scene = replace(
        scene,
        freeze=(*scene.freeze, *as_names("freeze", freeze)),
        free=(*scene.free, *as_names("free", free)),
        options=scene.options.updated(options),
    )
    with scene.naming_its_file():
        return with_true_centres(_solve, scene)


def _solve(scene: Scene) -> Result:
    names = SceneNames(scene)
    if is_bundle(scene):
        from posefit.tasks.bundle.pipeline import adjust_bundle  # a lone pose is spared its imports

        return adjust_bundle(scene)
    if scene.distances:
        raise InputError(
            "distances", "can only act on points that several photos see and that move. Add free: [points]."
        )
    if len(scene.cameras) > 1:
        from posefit.tasks.rig.pipeline import fit_rig

        return fit_rig(scene)
    if is_calibration(scene):
        from posefit.tasks.calibration.pipeline import calibrate_scene

        return calibrate_scene(scene)
    problems = [problem_of(scene, frame, names) for frame in scene.frames]
    scene, problems = _without_thin_frames(scene, problems)
    warm_up("pose")
    # Small frames spend their time in Python, where threads would only wait for each other.
    is_heavy = len(problems) > 1 and sum(len(problem.points) for problem in problems) > 300 * len(problems)
    solutions = list(parallel_map(_fit, problems) if is_heavy else map(_fit, problems))
    if len(solutions) > 1 and problems[0].point_sigma is None:
        _check_lens(scene, solutions)
    fits = [PoseFit(problem, each.summary, each) for problem, each in zip(problems, solutions, strict=True)]
    return result_of(PoseEstimate(scene, fits))


def is_bundle(scene: Scene) -> bool:
    """Whether points that several photos see are to be fitted."""
    if len(scene.frames) < 2:
        return False
    if scene.survey or np.isnan(scene.points).any() or any(camera.free for camera in scene.cameras):
        return True
    return SceneNames(scene).frees_points


def is_calibration(scene: Scene) -> bool:
    """Whether several frames share a lens that is to be fitted."""
    return len(scene.frames) > 1 and bool(SceneNames(scene).of_lens(0).fitted_terms)


def _fit(problem: PnpProblem) -> PnpSolution:
    solution = fit_frame(problem)
    tried = max(1, np.count_nonzero(solution.attempts["source"]))
    solution.attempts = copied(solution.attempts[:tried])  # the unused room would be most of a video's memory
    return solution


def _check_lens(scene: Scene, solutions: list[PnpSolution]) -> None:
    check = LensCheck(scene.camera, scene.points)
    for frame, solution in zip(scene.frames, solutions, strict=True):
        check.add(frame.point_idx, frame.pixels, solution)
    check.test()
    for solution in solutions:
        check.judge(solution)


def problem_of(scene: Scene, frame: Frame, names: SceneNames) -> PnpProblem:
    count, point_sigma = len(frame.point_idx), names.point_sigma()
    point_names = [scene.point_names[row] for row in frame.point_idx.tolist()]
    return PnpProblem(
        scene.camera,
        names.of_photo(frame),
        scene.options,
        inputs.read_points(scene.points.take(frame.point_idx, axis=0)),
        inputs.read_pixels(frame.pixels, count),
        read_start(frame.start),
        *inputs.read_sigma(scene.sigma if frame.sigma is None else frame.sigma, (count,)),
        None if point_sigma is None else inputs.read_point_sigma(point_sigma[frame.point_idx], count),
        point_names,
        Markers.from_point_names(point_names),
    )


def _without_thin_frames(scene: Scene, problems: list[PnpProblem]) -> tuple[Scene, list[PnpProblem]]:
    """Frames that see too few points are skipped, unless all do."""
    kept, skipped = [], list(scene.skipped)
    for frame, problem in zip(scene.frames, problems, strict=True):
        if len(problem.points) >= problem.constraints.least_points:
            kept.append((frame, problem))
        else:
            reason = (
                f"it sees {len(problem.points)} points, and a pose needs {problem.constraints.least_points}"
            )
            skipped.append((f"frame {frame.name}", reason))
    if not kept:
        fullest = max(problems, key=lambda problem: len(problem.points))
        inputs.check_enough(len(fullest.points), fullest.constraints)
    return replace(scene, frames=tuple(frame for frame, _ in kept), skipped=tuple(skipped)), [
        problem for _, problem in kept
    ]
