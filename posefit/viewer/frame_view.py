"""`FrameView`: what one camera saw in one frame, and where the fit expects it at each iteration.

Everything in the viewer draws from a `FrameView`, and only `FrameView.camera_at` and `pose_at` know which lens
and pose see the points. An `entry` is any entry of the result that holds a pose: an iteration, a
alternative or the answer.
"""

import math
from functools import cached_property

import numpy as np

from posefit.formats.photo import photo_info
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.record import Record
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.result import camera_of, pose_of
from posefit.scene.writer import pose_entry
from posefit.viewer.box import Box
from posefit.viewer.paths import without_folders
from posefit.viewer.result_view import ResultView
from posefit.viewer.theme import rms_text

MAGNIFICATIONS = (1, 5, 10, 20, 50, 100)
# More than these in one picture would hide one another.
MOST_DRAWN, MOST_NAMED, MOST_OUTLIER_LINES = 3000, 16, 30
_PIECES = 8  # of a line, so that it bends with the lens and ends where it passes behind the camera


class FrameView:
    def __init__(self, result_view: ResultView, frame_idx: int) -> None:
        result = result_view.result
        frame = result.scene.frames[frame_idx]
        self.result_view, self.frame_idx, self.photo = result_view, frame_idx, frame.image
        self.name = without_folders(result.scene.photo_names[frame_idx], result_view.shared_folder)
        self.camera_entry = result.cameras[frame.camera_idx]
        self.point_idx, self.observed = frame.point_idx, frame.pixels
        self.points = result_view.points[frame.point_idx]
        self.inliers = result.inliers(frame_idx)
        self.answer: Record = result.poses[result.scene.pose_idx[frame.name]]
        self.iterations = self.answer.iterations
        self.alternatives = self.answer.alternatives

    def short_name(self, most: int) -> str:
        return self.result_view.short_names.of(self.name, most)

    @cached_property
    def roles(self) -> dict[int, str]:
        """The rows that mark a survey's points, each with a key of `theme.ROLES`."""
        roles = self.result_view.roles
        rows = np.flatnonzero(np.isin(self.point_idx, list(roles))).tolist()
        return {row: roles[int(self.point_idx[row])] for row in rows}

    @cached_property
    def camera(self) -> Camera:
        """As fitted."""
        return camera_of(self.camera_entry)

    def camera_at(self, entry: Record) -> Camera:
        lens = self.camera_state(entry).get("lens")
        return self.camera.replace(**lens) if lens else self.camera

    def camera_state(self, entry: Record) -> Record:
        """What holds this camera's intrinsics and extrinsics. A rig stores them once for each `step`."""
        if "step" not in entry:
            return entry
        result = self.result_view.result
        part: Record = result.iterations[entry.step].cameras[result.scene.frames[self.frame_idx].camera_idx]
        return part

    def pose_at(self, entry: Record) -> Pose:
        """This camera's `cam_from_world`. In a rig, the entry's own pose is the first camera's."""
        cam_from_rig = self.camera_state(entry).get("pose") or self.camera_entry.get("pose")
        return pose_of(cam_from_rig) @ pose_of(entry) if cam_from_rig else pose_of(entry)

    @cached_property
    def is_reference(self) -> bool:
        """Whether the frame's pose is this camera's, as it is for all but a rig's further cameras."""
        return "pose" not in self.camera_entry or pose_of(self.camera_entry.pose) == Pose()

    def own_entry(self, entry: Record) -> Record:
        """An entry with this camera's pose in all its forms."""
        if self.is_reference:
            return entry
        return Record(pose_entry(self.result_view.result.scene, self.pose_at(entry)))

    def project(self, entry: Record, points_in_world: Floats) -> Floats:
        """Pixels, (n, 2); NaN where a point cannot be seen."""
        if not self.has_initial_guess:
            return np.full((len(points_in_world), 2), np.nan)
        return self.camera_at(entry).project(self.pose_at(entry).apply(points_in_world))

    def expected(self, entry: Record, rows: Ints | slice = slice(None)) -> Floats:
        return self.project(entry, self.points[rows])

    @property
    def rms_px(self) -> float | None:
        return self.rms_at(self.answer)

    def rms_at(self, entry: Record) -> float | None:
        """This photo's own. In a rig, the entry's is over all the frame's cameras."""
        whole: float | None = entry.rms_px
        if whole is None or "pose" not in self.camera_entry or not self.inliers.any():
            return whole
        residuals = (self.observed - self.expected(entry))[self.inliers]
        return math.sqrt(np.nansum(residuals**2) / len(residuals))

    def point_name(self, row: int) -> str:
        return self.result_view.result.scene.point_names[int(self.point_idx[row])]

    def wireframe(self, entry: Record, most_vertices: int = 20_000) -> Floats:
        """(edges, vertices, 2). Where they are too many there are none, since some alone would mislead."""
        every = self.result_view.result.scene.edges
        edges = np.array(every if 2 * len(every) <= most_vertices else (), dtype=np.int64).reshape(-1, 2)
        pieces = min(_PIECES, most_vertices // max(len(edges), 1) - 1)
        return self._lines(entry, self.result_view.points[edges], pieces)

    def axes(self, entry: Record) -> Floats:
        """(3, vertices, 2): the world's x, y and z."""
        return self._lines(entry, self.axes_in_world, _PIECES)

    @cached_property
    def axes_in_world(self) -> Floats:
        """(3, 2, 3). They stand at the origin if that is among the points, and otherwise amid them."""
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        extent = float((high - low).max()) or 1.0
        origin_is_near = (low <= 0.25 * extent).all() and (high >= -0.25 * extent).all()
        root = np.zeros(3) if origin_is_near else (low + high) / 2
        distance = float(np.linalg.norm(root - self.pose_at(self.answer).position))
        return np.stack([np.tile(root, (3, 1)), root + 0.28 * min(extent, distance) * np.eye(3)], axis=1)

    def _lines(self, entry: Record, ends: Floats, pieces: int) -> Floats:
        along = np.linspace(0, 1, pieces + 1)[:, None]
        vertices = ends[:, :1] + along * (ends[:, 1:] - ends[:, :1])
        return self.project(entry, vertices.reshape(-1, 3)).reshape(len(ends), pieces + 1, 2)

    @cached_property
    def priority(self) -> Ints:
        """Rows in the order in which to draw them, if not all: a survey's marks, the few worst, then a fair sample."""
        errors = np.linalg.norm(self.observed - self.expected(self.answer), axis=1)
        keys = np.random.default_rng(0).random(len(errors))
        keys[np.argsort(-np.nan_to_num(errors) * self.inliers)[:20]] = -1
        keys[np.flatnonzero(~self.inliers)[:20]] = -1
        keys[list(self.roles)] = -2
        return np.argsort(keys)

    @cached_property
    def image_box(self) -> Box | None:
        size = photo_info(self.photo).size if self.photo else self.camera.size
        return Box.of_image(size) if size else None

    @cached_property
    def focus(self) -> Box:
        """What to show: the observations and their projections, or the whole image if they fill much of it."""
        used, image = self.observed[self.inliers], self.image_box
        seen = Box.around(used)
        span = seen.span or self.camera.fx / 10
        entries = [self.iterations[0], self.answer, *self.alternatives]
        moving = [self.expected(entry, self.priority[:MOST_DRAWN]) for entry in entries]
        others = np.concatenate([self.observed, *moving, *(self.axes(entry)[:, -1] for entry in entries[1:])])
        # A wild initial guess or a mistyped pixel must not shrink the rest to a dot.
        shown = [used, others[seen.padded(0.7 * span, 0.7 * span).holds(others)]]
        shown += [self.observed[image.holds(self.observed)]] if image else []
        box = Box.around(np.concatenate(shown)).padded(0.12 * span, 0.12 * span)
        if image is None or image.holds(used).mean() < 0.99:
            return box.widened_to(4 / 3)
        box = box.widened_to(image.width / image.height)
        return image if box.width > 0.8 * image.width else box.slid_into(image)

    def visible_magnification(self, entry: Record) -> float:
        """The factor that makes a typical residual easy to see in `focus`, short of its neighbours."""
        room = self.focus.span * min(0.04, 0.35 / math.sqrt(min(len(self.observed), MOST_DRAWN)))
        return 1.0 if entry.rms_px is None else min(room / max(entry.rms_px, 1e-300), 1e6)

    def rms_curve(self) -> tuple[list[float | None], tuple[int, int]]:
        """RMS by iteration for a logarithmic chart, and the powers of ten at which the chart ends."""
        values = [None if rms is None else max(rms, 1e-12) for rms in map(self.rms_at, self.iterations)]
        powers = [math.log10(value) for value in values if value is not None] or [0.0]
        return values, (math.ceil(min(powers)) - 1, math.floor(max(powers)) + 1)

    @cached_property
    def has_initial_guess(self) -> bool:
        """If not, the result's pose is only a placeholder."""
        frames = (start.get("frame", self.answer.frame) for start in self.result_view.result.starts)
        return self.answer.rms_px is not None or self.answer.frame in frames

    def iteration_title(self, number: int) -> str:
        if not self.result_view.is_stepped:
            return f"Frame {self.short_name(30)}"
        title = (
            f"Iteration {number}"
            if number
            else "Initial guess"
            if self.has_initial_guess
            else "No initial guess"
        )
        is_answer = number == len(self.iterations) - 1 and self.answer.rms_px is not None
        return f"{title}: the answer" if is_answer else title

    def iteration_caption(self, number: int) -> str:
        return (
            rms_text(self.rms_at(self.iterations[number]))
            if self.has_initial_guess
            else "only the observations are shown"
        )

    def angle_of(self, alternative: Record) -> float:
        return pose_of(alternative).angle_to(pose_of(self.answer))

    def alternative_caption(self, alternative: Record) -> str:
        return (
            f"{rms_text(self.rms_at(alternative))}, rotated {self.angle_of(alternative):.0f}° from the answer"
        )


def round_magnification(factor: float) -> int:
    return max(step for step in MAGNIFICATIONS if step <= max(factor, 1))


def chosen_iterations(count: int, most: int) -> list[int]:
    """All of `count` iterations, or else `most` from first to last: densest early, where most changes."""
    if count <= most:
        return list(range(count))
    skipped = np.geomspace(1, count - most + 1, most) - 1
    return [index + round(gap) for index, gap in enumerate(skipped.tolist())]
