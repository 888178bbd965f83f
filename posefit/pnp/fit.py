"""`PoseFit`: what `fit_pose` gives back."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from posefit.documented import documented
from posefit.errors import InputError, suggestion
from posefit.geometry.camera import Camera
from posefit.geometry.pose import POSE_NAMES, SEVEN, Pose
from posefit.inference.findings import VERDICTS, Finding, Verdict, WarningEntry, warning_entries
from posefit.pnp import advice
from posefit.pnp.estimate import PoseEstimate, scene_of
from posefit.pnp.kernels.layout import GIVEN, POSE_VALUES, SOURCES
from posefit.pnp.pipeline import fit_frame
from posefit.pnp.problem import PnpProblem, PnpSolution, replay
from posefit.pnp.reweighting import rms_as_given
from posefit.runtime.arrays import Floats, Mask, Struct
from posefit.scene.entries import IterationEntry, LensEntry, RobotEntry, StartEntry
from posefit.scene.estimate import Alternative
from posefit.scene.writer import result_of
from posefit.solver.iteration import INVALID_START, stop_reason

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from posefit.scene.result import Result


def pose_from_values(values: Floats, kind: Any = Pose) -> Any:
    listed = tuple(values[:POSE_VALUES].tolist())
    return kind.unchecked(listed[:7], listed[7:])


@documented
class PoseFit:
    """A pose with its verdict and uncertainty. Use the pose only if `verdict` is "good"."""

    robot: RobotEntry | None = None  # from a `Tracker` with a mount

    def __init__(self, problem: PnpProblem, summary: Struct, solution: PnpSolution | None = None) -> None:
        self._problem, self._summary = problem, summary
        self.verdict: Verdict = VERDICTS[summary["verdict"]]
        if solution:
            self._solution = solution

    @cached_property
    def _solution(self) -> PnpSolution:
        """A batch keeps only its frames' summaries; the rest is found again on first use."""
        return fit_frame(self._problem)

    @property
    def inlier_count(self) -> int:
        """How many observations were used."""
        return int(np.count_nonzero(self.inliers))

    @property
    def pose(self) -> Pose:
        """`cam_from_world`."""
        pose: Pose = pose_from_values(self._summary["values"])
        return pose if any(pose.seven) else Pose()  # all 0 where no start could be made

    @cached_property
    def camera(self) -> Camera:
        """The camera, with any fitted terms."""
        if not self._problem.constraints.fitted_terms or not self._solution.chosen["source"]:
            return self._problem.camera
        return self._problem.camera.with_lens(self._solution.end.lens)

    @property
    def rms_px(self) -> float:
        """The reprojection error of the inliers, sqrt(mean(du² + dv²))."""
        return float(self._summary["rms"])

    @property
    def cost(self) -> float:
        return float(self._summary["cost"]) / (self._problem.sigma or 1.0) ** 2

    @property
    def sigma_px(self) -> float:
        """The pixel noise for each coordinate, as stated or as the residuals show it."""
        return self._problem.sigma or float(self._summary["estimated_sigma"])

    @property
    def inliers(self) -> Mask:
        """(n,): which observations were used."""
        return (self._solution.inliers if "_solution" in vars(self) else self._problem.seen).copy()

    @property
    def points(self) -> Floats:
        """The points, adjusted where they have a sigma."""
        adjusted = self._solution.adjusted_points
        return self._problem.points if adjusted is None else adjusted

    @property
    def residuals(self) -> Floats:
        """Observed − expected, (n, 2), for outliers too."""
        return self._problem.pixels - self.camera.project(self.pose.apply(self.points))

    @cached_property
    def std(self) -> dict[str, float]:
        """By name: 0 where frozen, infinite where the data set no bound, NaN where the noise is unknown."""
        if not self._problem.options.uncertainty:
            return dict.fromkeys(self._names, math.nan)
        return dict(zip(self._names, self._summary["std"].tolist(), strict=False))

    @property
    def covariance(self) -> Floats:
        """That of the seven, 7×7."""
        return self.covariance_of(*SEVEN)

    def covariance_of(self, *names: str) -> Floats:
        """The covariance of any `names` in `std`, such as "x", "y", "z"."""
        for name in names:
            if name not in self._names:
                raise InputError(
                    "names", f"'{name}' is not a parameter of this fit. {suggestion(name, self._names)}"
                )
        rows = self._solution.covariance_factor[[self._names.index(name) for name in names]]
        std = np.array([self.std[name] for name in names])
        rows *= (np.where(np.isfinite(std), std, math.nan) / (np.linalg.norm(rows, axis=1) + 1e-300))[:, None]
        covariance = rows @ rows.T
        np.fill_diagonal(covariance, std**2)
        return np.asarray(covariance)

    @cached_property
    def alternatives(self) -> list[Alternative]:
        """Other poses that explain the data about as well, best first."""
        if self.verdict == "good":
            return []
        attempts, alternatives = self._solution.attempts, []
        for attempt in sorted(attempts[attempts["is_alternative"]], key=lambda attempt: attempt["cost"]):
            alternative = pose_from_values(attempt["values"], Alternative)
            alternative.rms_px = self._rms(attempt["squares"])
            alternative.lens = self._lens(attempt["end"]["lens"])
            alternatives.append(alternative)
        if second := self._solution.second:
            alternative = pose_from_values(second.summary["values"], Alternative)
            alternative.rms_px, alternative.lens = float(second.summary["rms"]), self._lens(second.end.lens)
            alternatives.insert(0, alternative)
        return alternatives

    @cached_property
    def undetermined(self) -> list[str]:
        return [] if self.verdict == "good" else advice.undetermined_names(self._solution)

    @property
    def frozen(self) -> list[str]:
        return [name for name, _ in self._problem.constraints.frozen]

    @cached_property
    def findings(self) -> list[Finding]:
        return advice.explain(self._problem, self._solution, self.alternatives, self.undetermined)

    @property
    def warnings(self) -> list[WarningEntry]:
        """Each has a `code` and a `message`. The first gives the cause of any verdict but "good"."""
        return warning_entries(self.findings)

    @property
    def stop_reason(self) -> str:
        chosen = self._solution.chosen
        return stop_reason(chosen["stop"] if chosen["source"] else INVALID_START, chosen["steps"])

    @cached_property
    def iterations(self) -> list[IterationEntry]:
        """Those of the chosen start; entry 0 is that start."""
        return self._iterations_of(int(self._solution.summary["chosen"]))

    @cached_property
    def starts(self) -> list[StartEntry]:
        solution, starts = self._solution, []
        attempts, chosen = solution.attempts[: solution.configs["choosable"][0]], int(self._summary["chosen"])
        for index, source in enumerate(filter(None, attempts["source"].tolist())):
            rms = self.rms_px if index == chosen else self._rms(attempts["squares"][index])
            starts.append(StartEntry(source=SOURCES[source], rms_px=rms, chosen=index == chosen))
            if source == GIVEN and index != chosen:
                starts[-1]["iterations"] = self._iterations_of(index)
        return starts

    def to_result(self) -> "Result":
        """The fit as a `Result`, which can be saved and viewed."""
        scene = scene_of(self._problem)
        return result_of(PoseEstimate(scene, [self], scene.frames[0].point_idx))

    def plot(self, frame: str | int | None = None) -> "Figure":
        """As `Result.plot`, with the one `frame`."""
        return self.to_result().plot(frame)

    def _repr_html_(self) -> str:
        return self.to_result()._repr_html_()

    def __repr__(self) -> str:
        return f"PoseFit(verdict={self.verdict!r}, rms_px={self.rms_px:.4g}, pose={self.pose})"

    @property
    def _names(self) -> tuple[str, ...]:
        return POSE_NAMES + self._problem.constraints.fitted_terms

    def _rms(self, squares: float) -> float:
        return math.sqrt(squares / self._summary["count"])

    def _lens(self, lens: Floats) -> LensEntry:
        terms = self._problem.constraints.fitted_terms
        if "f" in terms and lens[0] != lens[1]:
            terms = ("fx", "fy", *terms[1:])
        return LensEntry(
            {term: float(lens[self._problem.camera.slots["fx" if term == "f" else term]]) for term in terms}
        )

    def _iterations_of(self, index: int) -> list[IterationEntry]:
        solution, problem = self._solution, self._problem
        entries: list[IterationEntry] = []
        frozen = {name: value for name, value in problem.constraints.frozen if name in SEVEN}
        history = replay(solution, index)
        rms = np.sqrt(history["squares"] / self._summary["count"]).tolist()
        if solution.adjusted_points is not None or solution.original_row is not None:
            rms = [rms_as_given(problem, solution, step["seven"], step["lens"]) for step in history]
        columns = [history[key].tolist() for key in ("cost", "rank", "dropped", "damping", "seven")]
        for rms_px, cost, rank, bits, damping, seven in zip(rms, *columns, strict=True):
            dropped = [name for bit, name in enumerate(self._names) if bits >> bit & 1] if bits else []
            cost /= (problem.sigma or 1.0) ** 2
            entry = IterationEntry(cost=cost, rms_px=rms_px, rank=rank, dropped=dropped, damping=damping)
            entry.update(zip(SEVEN, seven, strict=True), **frozen)
            if problem.constraints.fitted_terms:
                entry["lens"] = self._lens(history["lens"][len(entries)])
            entries.append(entry)
        return entries
