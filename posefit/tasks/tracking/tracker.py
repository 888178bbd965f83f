"""`Tracker`: a pose for each frame, one frame at a time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from posefit.detection.detection import Detection
from posefit.detection.following import Follower
from posefit.detection.images import ImageOrPath
from posefit.detection.markers import with_lens_bows
from posefit.detection.order import nearest_ordering
from posefit.documented import documented
from posefit.errors import InputError, positive_number
from posefit.geometry.axes import axes_of
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig
from posefit.inference.criteria import estimated_margin
from posefit.inference.findings import AMBIGUOUS, GOOD, UNDETERMINED
from posefit.inference.noise import Noise
from posefit.inference.thresholds import (
    AMPLE_DOF,
    EXCESS_NOISE,
    FINEST_NOISE,
    ROTATION_THAT_MATTERS,
    THIN,
    WIDEST_INTERVAL,
    Z_99,
)
from posefit.pnp.fit import PoseFit, pose_from_values
from posefit.pnp.kernels.layout import FIRST_MARKER
from posefit.pnp.pipeline import fit_frame
from posefit.pnp.problem import Markers, PnpProblem, PnpSolution
from posefit.runtime.arrays import Floats
from posefit.runtime.precompile import warm_up
from posefit.scene import inputs
from posefit.scene.arguments import BoardString, Freeze, Priors, Sigma
from posefit.scene.boards import parse_board
from posefit.scene.circles import centroid_offsets
from posefit.scene.constraints import as_names, read_start, resolve
from posefit.solver.iteration import CONVERGED
from posefit.solver.options import Options, SolverOptions
from posefit.tasks.lens_check import LensCheck
from posefit.tasks.tracking.frames import detection_in
from posefit.tasks.tracking.mirror import Minima, Mirror, Run, mirror_log_odds
from posefit.tasks.tracking.rig_tracker import RigFit, RigSighting, RigTracker
from posefit.tasks.tracking.robot import CAMERA_NAMES, mount_of

LOOK_AHEAD = 150
"""How many frames `follow` holds back, at most, for later ones to settle them."""

_SAME_POSE = math.degrees(ROTATION_THAT_MATTERS)
_HARMLESS_ROTATION_STD = math.radians(1.5)
_NOISE_MEMORY = 0.98  # the share of the pooled noise that outlasts a frame


@dataclass(frozen=True, eq=False)
class Sighting:
    """A frame's detection, as read from the end that the track keeps, and its fit."""

    detection: Detection
    fit: PoseFit


@dataclass(frozen=True, eq=False)
class _Pending:
    """A frame whose run may not have been settled yet."""

    detection: Detection
    solution: PnpSolution
    poses: tuple[Pose, ...]
    pooled_sigma: float | None  # where the frame's own residuals are too few
    run: Run
    branch: int  # of `poses[0]`
    lens_check: LensCheck

    @property
    def is_waiting(self) -> bool:
        return not (self.run.is_settled or self.run.has_ended)

    def sighting(self) -> Sighting:
        solution, problem = self.solution, self.solution.problem
        chosen = (self.run.branch ^ self.branch) % len(self.poses)
        if solution.summary["verdict"] >= UNDETERMINED and (chosen or self.pooled_sigma):
            sigma, options = problem.sigma or self.pooled_sigma, replace(problem.options, restarts=0)
            solution = fit_frame(replace(problem, start=self.poses[chosen], sigma=sigma, options=options))
        if solution.summary["verdict"] >= AMBIGUOUS and len(self.poses) > 1 and not solution.second:
            _rejudge(solution, self.poses[1 - chosen], self.run.is_settled)
        if solution.summary["verdict"] == GOOD and _may_lean_either_way(solution):
            solution.summary["verdict"] = UNDETERMINED
        self.lens_check.judge(solution)
        return Sighting(self.detection, PoseFit(solution.problem, solution.summary, solution))


@documented
class Tracker:
    """Follows a board, a marker or a map of markers through a camera's frames. Call `update` with each.

    Args:
        camera: A calibrated `Camera`, or a `Rig`.
        start: An initial guess, or the values that `freeze` holds in every frame, such as {"z": 0.4}.
        mount: The camera on a robot, by x, y, z, roll, pitch and yaw (x forward, z up, degrees; a positive pitch
            looks down). Each fit then has the `robot`'s pose too.
        on_floor: Hold the robot's z, roll and pitch at 0.
    """

    def __init__(
        self,
        camera: Camera | Rig,
        board: BoardString,
        start: Pose | Mapping[str, Any] | None = None,
        freeze: Freeze = (),
        priors: Priors = None,
        sigma: Sigma = None,
        mount: Mapping[str, float] | None = None,
        on_floor: bool = False,
        **options: Unpack[SolverOptions],
    ) -> None:
        self.cameras = camera.cameras if isinstance(camera, Rig) else (camera,)
        for each in self.cameras:
            inputs.check_camera(each)
            if each.focal == "unknown":
                raise InputError("camera", "has no focal length. Calibrate it first, with posefit calibrate.")
        self.camera, self.board, self.mount = self.cameras[0], parse_board(board), mount_of(mount, on_floor)
        given, frozen = read_start(start), list(as_names("freeze", freeze))
        if self.mount:
            given, frozen = self.mount.held(given, frozen)
        constraints = resolve(self.camera, given, frozen, (), priors)
        self._problem = PnpProblem(
            self.camera, constraints, Options().updated(options), np.zeros((0, 3)), np.zeros((0, 2)), given
        )
        self._problem.sigma = None if sigma is None else positive_number("sigma", sigma)
        self.rig: RigTracker | None = None
        if isinstance(camera, Rig) and len(self.cameras) > 1:
            settings = {
                "sigma": self._problem.sigma,
                "options": self._problem.options,
                "priors": priors or {},
            }
            self.rig = RigTracker(camera, self.board, given, freeze=tuple(frozen), **settings)
        self._follower = Follower(self.board, True, self.projected)
        self._mirror = Mirror()
        self._noise = Noise()
        self._lens_check = LensCheck(self.camera, self.board.points)
        self._last: Minima | None = None
        self._frames_on = 0  # since the last sighting
        warm_up("pose")

    def update(self, frame: ImageOrPath | Detection | Any) -> PoseFit | RigFit | None:
        """The fit in the next `frame`; None where the target is not seen. It never waits.

        A frame is an image, a path, a `Detection` or None; for a rig, a list or a mapping of those.
        """
        sighting = (
            self.rig.sighting(frame) if self.rig else (pending := self._advance(frame)) and pending.sighting()
        )
        return self._with_robot(sighting).fit if sighting else None

    def follow(
        self, frames: Iterable[ImageOrPath | Detection | Any]
    ) -> Iterator[Sighting | RigSighting | None]:
        """A sighting, or None, for each of `frames`. An ambiguous one waits for later frames to settle it."""
        for sighting in map(self.rig.sighting, frames) if self.rig else self._settled(frames):
            yield sighting and self._with_robot(sighting)

    def projected(self, camera: int = 0) -> Floats | None:
        """All the board's points in the last frame of the `camera` at this index, if its pose was clear."""
        if self.rig:
            return self.rig.projected(camera)
        return self._last.pixels if self._last and self._last.is_clear and not self._frames_on else None

    def _settled(self, frames: Iterable[ImageOrPath | Detection | None]) -> Iterator[Sighting | None]:
        held = deque[_Pending | None]()
        for count, frame in enumerate(frames):
            held.append(self._advance(frame))
            if count < LOOK_AHEAD and not (self._lens_check.finding or self._lens_check.is_complete):
                continue
            while held and (len(held) > LOOK_AHEAD or not (held[0] and held[0].is_waiting)):
                yield first.sighting() if (first := held.popleft()) else None
        self._lens_check.test()
        yield from (each.sighting() if each else None for each in held)

    def _with_robot(self, sighting: Sighting | RigSighting) -> Sighting | RigSighting:
        if self.mount:
            sighting.fit.robot = self.mount.robot(
                sighting.fit.pose, sighting.fit.covariance_of(*CAMERA_NAMES)
            )
        return sighting

    def _advance(self, frame: ImageOrPath | Detection | None) -> _Pending | None:
        is_image = frame is not None and not isinstance(frame, Detection)
        seen = detection_in(frame, self.camera, self._follower)
        self._frames_on += 1
        if seen is None or len(seen.ids) < self._problem.constraints.least_points:
            return None
        seen, solution = self._read_and_fit(with_lens_bows(seen, self.board, self.camera), is_image)
        summary = solution.summary
        if not math.isfinite(summary["cost"]):
            return None
        self._lens_check.add(seen.ids, solution.problem.pixels, solution)
        if summary["verdict"] < UNDETERMINED:  # a frame that fits badly says nothing to its neighbours
            poses = (pose_from_values(summary["values"]),)
            return _Pending(seen, solution, poses, None, Run(has_ended=True), 0, self._lens_check)
        # Four corners on their own tell almost nothing of the noise, so it is pooled over the last frames.
        own = Noise(float(summary["estimated_sigma"]), float(summary["dof"]))
        self._noise = self._noise.pooled_with(own, _NOISE_MEMORY)
        self._last = minima = self._minima(solution)
        run, branch = self._mirror.advance(minima, self._frames_on)
        self._frames_on = 0
        # Stated as sigma, a moved marker's residuals would pass.
        is_noise = summary["denied"][0] < FIRST_MARKER
        is_pooled = is_noise and summary["dof"] < AMPLE_DOF and self._noise.dof > summary["dof"]
        pooled = minima.noise if is_pooled else None
        return _Pending(seen, solution, minima.poses, pooled, run, branch, self._lens_check)

    def _read_and_fit(self, seen: Detection, is_image: bool) -> tuple[Detection, PnpSolution]:
        board, problem = self.board, self._problem
        if self._last and board.symmetries and np.isfinite(self._last.pixels).all():
            if board.has_ambiguous_orientation:
                seen = nearest_ordering(board, seen, self._last.pixels)
            elif not is_image:  # the colours tell the ends apart: fix only another detector's plain slip
                reordered = nearest_ordering(board, seen, self._last.pixels)
                seen = reordered if _is_beside(reordered, self._last.pixels) else seen
        elif board.has_ambiguous_orientation and (
            problem.constraints.frozen or problem.constraints.priors or problem.start
        ):
            readings = [
                seen,
                *(Detection.of(board, ids[seen.ids], seen.pixels, seen.radius) for ids in board.symmetries),
            ]
            return _most_expected([(each, self._fit(each)) for each in readings])
        return seen, self._fit(seen)

    def _fit(self, seen: Detection) -> PnpSolution:
        names = [self.board.names[row] for row in seen.ids.tolist()]
        markers = Markers.from_point_names(names)
        problem = replace(self._problem, points=seen.points, pixels=seen.pixels, names=names, markers=markers)
        solution = fit_frame(problem)
        if seen.radius and math.isfinite(solution.summary["cost"]):
            pose = pose_from_values(solution.summary["values"])
            offsets = centroid_offsets(seen.points, seen.radius, self.camera, pose)
            solution = fit_frame(replace(problem, pixels=seen.pixels - offsets))
        return solution

    def _minima(self, solution: PnpSolution) -> Minima:
        summary, attempts, sigma = solution.summary, solution.attempts, self._problem.sigma
        poses = [pose_from_values(summary["values"])]
        log_odds = math.inf if summary["verdict"] == GOOD else 0.0
        own = float(summary["estimated_sigma"]) if summary["dof"] > 0.5 else 0.0
        sources, stops, chosen = attempts["source"].tolist(), attempts["stop"].tolist(), summary["chosen"]
        for index in attempts["cost"].argsort().tolist():
            if sources[index] and stops[index] == CONVERGED and index != chosen:
                other = pose_from_values(attempts["values"][index])
                if other.angle_to(poses[0]) > _SAME_POSE:
                    gap = max(float(attempts["cost"][index] - summary["cost"]), 0.0)
                    log_odds = gap / max(sigma, own) ** 2 if sigma else mirror_log_odds(self._noise, gap, own)
                    poses.append(other)
                    break
        pooled = self._noise.for_intervals if self._noise.dof else 1.0
        noise = sigma or max(pooled, own / EXCESS_NOISE, FINEST_NOISE)
        pixels = self.camera.project(poses[0].apply(self.board.points))
        is_clear = summary["verdict"] == GOOD
        return Minima(
            tuple(poses),
            log_odds,
            is_clear,
            math.degrees(noise * _unit_rotation_std(solution)),
            pixels,
            noise,
        )


def _unit_rotation_std(solution: PnpSolution) -> float:
    """The rotation's uncertainty in radians, for a pixel of noise."""
    return 2 * math.hypot(*solution.covariance_factor[:4].ravel().tolist())


def _rejudge(solution: PnpSolution, mirror: Pose, is_settled: bool) -> None:
    """The mirror pose is a second solution exactly while the run is not settled."""
    attempts, summary = solution.attempts, solution.summary
    is_tried = np.flatnonzero(attempts["source"])
    alike = [k for k in is_tried if pose_from_values(attempts["values"][k]).angle_to(mirror) <= _SAME_POSE]
    attempts["is_alternative"][alike] = False
    if not is_settled:
        attempts["is_alternative"][alike[:1]], summary["verdict"] = True, AMBIGUOUS
    elif summary["verdict"] == AMBIGUOUS and not attempts["is_alternative"].any():
        is_narrow = Z_99 * summary["noise"] * _unit_rotation_std(solution) < WIDEST_INTERVAL
        summary["verdict"] = GOOD if is_narrow else UNDETERMINED


def _may_lean_either_way(solution: PnpSolution) -> bool:
    """Where a small flat target nearly faces the camera, its two poses merge into one wide, lopsided minimum."""
    rotation_std = float(solution.summary["noise"]) * _unit_rotation_std(solution)
    if not rotation_std > _HARMLESS_ROTATION_STD:
        return False
    axes = axes_of(pose_from_values(solution.summary["values"]).apply(solution.problem.points))
    tilt = math.acos(min(float(abs(axes.normal @ axes.centre) / np.linalg.norm(axes.centre)), 1.0))
    return bool(axes.eigenvalues[0] < THIN**2 * axes.eigenvalues[1] and tilt < 3 * rotation_std)


def _is_beside(seen: Detection, earlier: Floats) -> bool:
    """Whether the points have moved by less than half the board's radius."""
    return bool(np.mean((seen.pixels - earlier[seen.ids]) ** 2) < 0.25 * earlier.var(axis=0).mean())


def _most_expected(readings: list[tuple[Detection, PnpSolution]]) -> tuple[Detection, PnpSolution]:
    """Of a board's ends, the one that agrees with what is frozen, or else lies nearest to a whole start."""
    start = readings[0][1].problem.start

    best = min((solution.summary for _, solution in readings), key=lambda summary: summary["cost"])
    limit = best["cost"] + estimated_margin(best["cost"], best["estimated_sigma"], best["dof"], best["pixel"])

    def badness(reading: tuple[Detection, PnpSolution]) -> tuple[bool, float]:
        summary = reading[1].summary
        is_worse = not summary["cost"] <= limit
        is_near = isinstance(start, Pose) and not is_worse
        return is_worse, pose_from_values(summary["values"]).angle_to(start) if is_near else 0.0

    return min(readings, key=badness)
