"""`PnpProblem`: one frame's checked input. `attempt`: one pass of it through the kernels."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from posefit.geometry.camera import Camera
from posefit.geometry.lenses import models
from posefit.geometry.pose import POSE_NAMES, Pose
from posefit.inference.findings import POOR_FIT, Finding
from posefit.inference.thresholds import FINEST_NOISE, FOCAL_LADDER
from posefit.pnp.config import DEFAULTS, configs_for, plain_configs
from posefit.pnp.initial.proposal import propose_starts
from posefit.pnp.kernels import layout
from posefit.pnp.kernels.layout import ATTEMPT, ITERATION, MOST_ATTEMPTS, POSE_VALUES, SUMMARY
from posefit.pnp.kernels.search import search_minima
from posefit.runtime.arrays import Floats, Ints, Mask, Struct, blank, copied
from posefit.scene.constraints import UNCONSTRAINED, Constraints
from posefit.solver import iteration
from posefit.solver.options import Options

NONE_REJECTED = np.zeros(0, dtype=bool)
NO_WHITENING = np.zeros((0, 0, 3))
NO_MARKERS = np.zeros(0, np.int64)
NO_SCREENING = -1.0
NO_HISTORY = np.zeros(0, ITERATION)
_MOST_MARKERS = 200
_CORNER_NAME = re.compile(r"\d+_[0-3]")


class Markers(NamedTuple):
    """The markers of a map, each of which may have moved."""

    marker_idx: Ints  # for each point
    names: list[str]

    @classmethod
    def from_ids(cls, ids: Any) -> "Markers | None":
        """None for a lone marker; and for very many, where one that has moved is like any other outlier."""
        markers, marker_idx = np.unique(ids, return_inverse=True)
        return cls(marker_idx, list(map(str, markers))) if 1 < len(markers) <= _MOST_MARKERS else None

    @classmethod
    def from_point_names(cls, names: Sequence[str]) -> "Markers | None":
        """None unless the points are named as a map's are, from `7_0` to `7_3`."""
        is_map = len(names) > 4 and all(map(_CORNER_NAME.fullmatch, names))
        return cls.from_ids([name[:-2] for name in names]) if is_map else None


@dataclass(slots=True)
class PnpProblem:
    camera: Camera
    constraints: Constraints
    options: Options
    points: Floats  # (n, 3)
    pixels: Floats  # (n, 2); NaN where unseen
    start: Pose | Mapping[str, float]
    sigma: float | None = None  # where each observation has its own, their median
    relative_sigma: Floats | None = None  # (n,), over `sigma`
    point_sigma: Floats | None = None  # (n, 3)
    names: Sequence[str] | None = None
    markers: Markers | None = None
    _seen: Mask | None = field(default=None, init=False)
    _count: int | None = field(default=None, init=False)
    _configs: Any = field(default=None, init=False)

    @property
    def configs(self) -> Any:
        """Shared between problems: change only what `copied` returns."""
        if self._configs is None:
            if self.constraints is UNCONSTRAINED and self.options is DEFAULTS and self.sigma is None:
                self._configs = plain_configs(self.camera)
            else:
                self._configs = configs_for(self.camera, self.constraints, self.options, self.sigma)
        return self._configs

    @property
    def seen(self) -> Mask:
        if self._seen is None:
            self._seen = np.isfinite(self.pixels[:, 0])
        return self._seen

    @property
    def count(self) -> int:
        """Of the points that are seen."""
        if self._count is None:
            self._count = int(np.count_nonzero(self.seen))
        return self._count

    @property
    def whitening(self) -> Floats:
        if self.relative_sigma is None:
            return NO_WHITENING
        return np.ascontiguousarray((1 / self.relative_sigma)[None, :, None] * [1.0, 0.0, 1.0])

    def name(self, row: SupportsIndex) -> str:
        return str(row) if self.names is None else self.names[int(row)]

    def with_only(self, kept: Mask) -> "PnpProblem":
        return replace(self, pixels=np.where(kept[:, None], self.pixels, np.nan))

    def with_rows(self, rows: Ints) -> "PnpProblem":
        return replace(
            self,
            points=self.points[rows],
            pixels=self.pixels[rows],
            relative_sigma=None if self.relative_sigma is None else self.relative_sigma[rows],
            point_sigma=None if self.point_sigma is None else self.point_sigma[rows],
            names=[self.name(row) for row in rows],
            markers=None,
        )

    @property
    def is_unconstrained(self) -> bool:
        constraints = self.constraints
        return not (self.start or constraints.frozen or constraints.priors) and _refines_plainly(self.options)

    def unconstrained(self) -> "PnpProblem":
        """The problem with nothing assumed of the pose, by plain least squares: what the observations alone say."""
        if self.is_unconstrained:
            return self
        constraints = self.constraints
        priors = tuple(prior for prior in constraints.priors if prior.name not in POSE_NAMES)
        return replace(
            self, constraints=Constraints((), constraints.fitted_terms, priors), options=DEFAULTS, start={}
        )


def _refines_plainly(options: Options) -> bool:
    return options.loss == "squared" and options.method == "auto" and options.max_iterations is None


class Start(NamedTuple):
    source: int
    seven: Any
    lens: Floats


@dataclass(slots=True)
class PnpSolution:
    """A frame's minima, and the judgement of the best."""

    problem: PnpProblem
    configs: Any
    rejected: Mask
    whitening: Floats
    attempts: Any
    summary: Struct
    covariance_factor: Floats
    squared_residuals: Floats
    adjusted_points: Floats | None = None
    findings: list[Finding] = field(default_factory=list)
    second: "PnpSolution | None" = None  # the fit of another consensus, about as large
    original_row: Ints | None = None  # where some observations are copies: the one that stands for each

    @property
    def chosen(self) -> Struct:
        return self.attempts[self.summary["chosen"]]

    @property
    def chi_square(self) -> float:
        """Twice the cost, in units of the noise by which it was weighed."""
        return float(2 * self.summary["cost"] / self.configs["noise"][0] ** 2)

    @property
    def noise(self) -> float:
        """That which the residuals show, or the finest that is believed."""
        return float(max(self.summary["estimated_sigma"], FINEST_NOISE * self.summary["pixel"]))

    @property
    def fits(self) -> bool:
        """Whether the residuals are plausible, and could have been otherwise."""
        return bool(self.summary["verdict"] > POOR_FIT and self.summary["dof"] > 0.5)

    @property
    def used(self) -> Mask:
        return self.problem.seen & ~self.rejected if len(self.rejected) else self.problem.seen

    @property
    def inliers(self) -> Mask:
        return self.used if self.original_row is None else self.used[self.original_row]

    @property
    def end(self) -> Start:
        """The chosen minimum, as a start for another attempt."""
        chosen = self.chosen
        return Start(chosen["source"], chosen["values"][:7], chosen["end"]["lens"])


def attempts_from(*starts: Start, frames: int = 1, room: int = 0) -> Any:
    """Attempts (frames, k) that begin with `starts`, and have `room` for more."""
    attempts = blank(ATTEMPT, frames, len(starts) + room)
    for k, (source, seven, lens) in enumerate(starts):
        attempts["source"][:, k], attempts["start"][:, k], attempts["start_lens"][:, k] = source, seven, lens
    return attempts


def find_starts(
    problem: PnpProblem,
    pixels: Floats,
    rejected: Mask = NONE_REJECTED,
    wide: bool = False,
    also: Sequence[Start] = (),
) -> Any:
    """Attempts for `pixels` (frames, n, 2): the user's start, those in `also`, then our own."""
    wide = (
        wide
        or bool(problem.constraints.priors)
        or problem.relative_sigma is not None
        or problem.point_sigma is not None
    )
    guesses = lens_guesses(problem, problem.configs)
    if problem.start:
        lens = guesses[len(guesses) // 2]["lens"][0]
        also = [
            Start(
                layout.GIVEN, problem.start.seven if isinstance(problem.start, Pose) else Pose().seven, lens
            ),
            *also,
        ]
    attempts = attempts_from(*also, frames=len(pixels), room=MOST_ATTEMPTS)
    if problem.start and not isinstance(problem.start, Pose):
        attempts["start"][:, 0] = _completed(problem, problem.start, lens, pixels, rejected)
    for guess in guesses:
        propose_starts(guess, problem.points, pixels, rejected, attempts, MOST_ATTEMPTS // len(guesses), wide)
    # q and −q are one rotation, but a prior on its parts suits only one of them.
    if problem.constraints.priors:
        quaternions = attempts["start"][..., :4]
        quaternions[quaternions @ problem.configs["prior_at"][0, :4] < 0] *= -1
    return attempts


def lens_guesses(problem: PnpProblem, configs: Any) -> list[Any]:
    """`configs`, once for each focal length worth starting from."""
    if problem.camera.focal != "unknown":
        return [configs]
    diagonal = 2 * np.nanmax(np.hypot(*(problem.pixels - [problem.camera.cx, problem.camera.cy]).T))
    guesses = [copied(configs) for _ in FOCAL_LADDER]
    for guess, rung in zip(guesses, FOCAL_LADDER, strict=True):
        guess["lens"][:, [models.FX, models.FY]] = rung * (configs["image_diagonal"][0] or diagonal or 1.0)
    return guesses


def _completed(
    problem: PnpProblem, partial: Mapping[str, float], lens: Floats, pixels: Floats, rejected: Mask
) -> Any:
    """For each frame, the seven of the best pose that has a partial start's values."""
    holding = copied(configs_for(problem.camera, Constraints(tuple(partial.items())), problem.options, None))
    holding["lens"] = lens
    attempts = attempts_from(frames=len(pixels), room=1)
    propose_starts(holding, problem.points, pixels, rejected, attempts, 1, True)
    return attempts["start"][:, 0]


def limit_restarts(problem: PnpProblem, configs: Any) -> Any:
    if problem.options.restarts == "auto" or not problem.start:
        return configs
    configs = copied(configs)
    configs["choosable"] = 1 + int(problem.options.restarts)
    return configs


def search_frames(
    problem: PnpProblem,
    configs: Any,
    pixels: Floats,
    rejected: Mask,
    whitening: Floats,
    attempts: Any,
    history: Any = NO_HISTORY,
    max_error: float = NO_SCREENING,
) -> tuple[Any, Floats, Floats]:
    """Refine `attempts` in place. Returns every frame's summary, and the last frame's other outputs."""
    points, terms = problem.points, len(problem.constraints.fitted_terms)
    markers = problem.markers.marker_idx if problem.markers else NO_MARKERS
    outputs = (
        blank(SUMMARY, len(pixels)),
        np.zeros((POSE_VALUES + terms, 6 + terms)),
        np.zeros((3, len(points))),
    )
    search_minima(
        configs, points, pixels, markers, rejected, max_error, whitening, attempts, *outputs, history
    )
    return outputs


def attempt(
    problem: PnpProblem,
    rejected: Mask = NONE_REJECTED,
    starts: Any = None,
    configs: Any = None,
    whitening: Floats | None = None,
    max_error: float = NO_SCREENING,
) -> PnpSolution:
    """`starts` is one `Start`, or attempts to refine in place; by default they are found.

    With a `max_error`, or 0 to go by the noise, the outliers are chosen anew, from the first start.
    """
    pixels, rejected = problem.pixels[None], rejected if max_error == NO_SCREENING else rejected.copy()
    if starts is None:
        starts = find_starts(problem, pixels, rejected)
    elif isinstance(starts, Start):
        starts = attempts_from(starts)
    configs = limit_restarts(problem, problem.configs if configs is None else configs)
    whitening = problem.whitening if whitening is None else whitening
    summaries, covariance_factor, squared_residuals = search_frames(
        problem, configs, pixels, rejected, whitening, starts, NO_HISTORY, max_error
    )
    return PnpSolution(
        problem, configs, rejected, whitening, starts[0], summaries[0], covariance_factor, squared_residuals
    )


def replay(solution: PnpSolution, index: int) -> Any:
    """The ITERATION records of one attempt. The iteration is deterministic, so fits need not keep them."""
    start = copied(solution.attempts[None, index : index + 1])
    problem = solution.problem
    ended = solution.attempts[index]
    history = blank(ITERATION, ended["steps"] + 1)
    if not ended["source"] or ended["stop"] == iteration.INVALID_START:
        history["cost"] = history["squares"] = math.inf
        history["seven"] = ended["values"][:7] if ended["source"] else Pose().seven
        history["lens"] = ended["start_lens"] if ended["source"] else problem.camera.lens
        return history
    configs = solution.configs[1:].repeat(2) if index else solution.configs
    search_frames(
        problem, configs, problem.pixels[None], solution.rejected, solution.whitening, start, history
    )
    return history
