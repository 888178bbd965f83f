"""The search among a map's minima. A flat patch fits about as well in its mirror pose, and so a frame, a marker or
all that hangs on a marker can be flipped.

A part is first tried as one rigid body against the rest, in a few of the frames that see both. That is quick, and
only a flip that comes near is then fitted in full.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefit.adjustment.blocks import Poses
from posefit.adjustment.fit import Adjustment, adjust
from posefit.adjustment.frames import Frames
from posefit.adjustment.jackknife import number_viewpoints
from posefit.adjustment.problem import Problem
from posefit.adjustment.reprojection import linearise
from posefit.adjustment.views import IDENTITY, State, Views
from posefit.adjustment.world_points import world_points
from posefit.geometry.transforms import about_centres, compose, inverted, mirror_transforms
from posefit.inference.criteria import stated_margin
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.solver.options import Options
from posefit.tasks.marker_map.graph import by_frame_and_marker, cuts
from posefit.tasks.marker_map.initial_guess import apparent_sides, normals_of

_SAME_POSE = math.cos(math.radians(5.0) / 2)
_LIKENESS = 0.5  # of its side: a flip that moves a marker's corners further is no mirror pose
_MOST_FRAMES = 12  # in a rigid trial
_STIFFNESS = 30.0  # a rigid part can overstate the gap in cost so many times
_MOST_PASSES = 6
_TRIAL = Options(max_iterations=40)


class Minima(NamedTuple):
    fit: Adjustment  # the lowest
    doubtful_markers: Mask  # they lie elsewhere in a second solution
    doubtful_frames: Mask


def lowest_minimum(fit: Adjustment, sigma: float) -> Minima:
    """From a robust fit, whose views have four corners or none. `sigma` is the noise."""
    count = len(fit.state.targets)
    is_seen = by_frame_and_marker(fit.views, fit.views.counts > 0, (len(fit.state.frames), count))
    parts, search = list(cuts(is_seen.T @ is_seen, int(is_seen.sum(axis=0).argmax()))), _Search(fit, sigma)
    for _ in range(_MOST_PASSES):
        before, doubtful_markers = search.fit, np.zeros(count, bool)
        doubtful_frames = search.flip_frames()
        for part in parts:
            if search.flip_part(part):
                doubtful_markers |= part
        if search.fit is before:
            break
    return Minima(search.fit, doubtful_markers, doubtful_frames)


def _differ(a: Floats, b: Floats) -> Mask:
    return np.asarray(np.abs(np.vecdot(a[:, :4], b[:, :4])) < _SAME_POSE)


class _Search:
    def __init__(self, fit: Adjustment, sigma: float) -> None:
        self._margin, self._views = stated_margin(sigma), fit.views
        self._sides = np.zeros(len(fit.views.chain))
        self._sides[fit.views.counts > 0] = apparent_sides(fit.views)
        self._held = replace(fit.problem.with_terms([()]), targets=Poses("targets"), residuals=())
        self._take(fit)

    def _take(self, fit: Adjustment) -> None:
        self.fit, self._cameras, self._markers = fit, fit.rig_from_world, fit.state.targets
        self._eyes = inverted(self._cameras)[:, 4:]
        self._points = world_points(fit.problem, fit.state, np.arange(len(fit.state.points))).coordinates

    def _adjust(self, views: Views, problem: Problem, start: State) -> Adjustment:
        tolerance = (
            0.01
            * self._margin
            / max(self.fit.cost * len(views.pixels) / len(self._views.pixels), self._margin)
        )
        return adjust(views, problem, start, _TRIAL, tolerance)

    def flip_frames(self) -> Mask:
        """With the markers held. Gives the frames that fit about as well either way."""
        fit, views, count = self.fit, self._views, len(self._cameras)
        sides = by_frame_and_marker(views, self._sides, (count, len(self._markers)))
        centres = (sides / (sides.sum(axis=1, keepdims=True) + 1e-300)) @ self._markers[:, 4:]
        mirrors = mirror_transforms(centres, normals_of(self._markers)[sides.argmax(axis=1)], self._eyes)
        frames = about_centres(compose(self._cameras, mirrors), fit.problem.frames.centres)
        held = replace(self._held, targets=Poses("targets", [False] * len(self._markers)))
        start = fit.state._replace(frames=frames)
        is_tried = np.bincount(views.frame, ~self._are_alike(views, held, start, self._sides), count) == 0
        if not len((tried := views.keeping(is_tried[views.frame][views.view_idx])).pixels):
            return np.zeros(count, bool)
        other = self._adjust(tried, held, start)
        gaps = np.bincount(views.frame, other.linearised.losses - fit.linearised.losses, count) / 2
        differs = (other.frame_counts > 0) & _differ(other.state.frames, fit.state.frames)
        if (is_better := differs & (gaps < 0)).any():
            frames = np.where(is_better[:, None], other.state.frames, fit.state.frames)
            self._take(self._adjust(views, fit.problem, fit.state._replace(frames=frames)).after(fit))
        return np.asarray(differs & (np.abs(gaps) < self._margin))

    @staticmethod
    def _are_alike(views: Views, problem: Problem, state: State, sides: Floats) -> Mask:
        squares = linearise(views, problem, state, residuals_only=True).squares
        return np.asarray(squares <= views.counts * (_LIKENESS * sides) ** 2)

    def flip_part(self, part: Mask) -> bool:
        """Take any flip of these markers against the rest that lowers the cost. Gives whether one comes close."""
        views, count = self._views, len(self._cameras)
        inside, outside = (
            np.bincount(views.frame, self._sides * each[views.target], count) for each in (part, ~part)
        )
        crossing = np.flatnonzero(inside * outside)
        sample = crossing[:: -(-len(crossing) // _MOST_FRAMES)]
        # Frames from one viewpoint repeat their errors.
        repeats = len(sample) / (number_viewpoints(self.fit.state.frames[sample])[-1] + 1)
        share, margin, is_close = len(sample) / len(crossing), self._margin * repeats, False
        for gap, motion, cameras in self._rigid_flips(part, sample, int((inside * outside).argmax())):
            if 0 <= gap < margin:
                is_close = True
            elif gap < _STIFFNESS * margin * share:
                other = self._fitted_after(part, motion, cameras, outside == 0, crossing)
                if other.history and _differ(other.state.targets, self.fit.state.targets).any():
                    is_close |= abs(other.cost - self.fit.cost) < margin / share
                    if other.cost < self.fit.cost:
                        self._take(other)
                        break
        return is_close

    def _fitted_after(
        self, part: Mask, motion: Floats, seen_as: Floats, within: Mask, crossing: Ints
    ) -> Adjustment:
        """The frames `within` the part move with it."""
        problem, cameras, markers = self.fit.problem, self._cameras.copy(), self._markers.copy()
        markers[part] = compose(motion, markers[part])
        cameras[within] = compose(cameras[within], inverted(motion))
        cameras[crossing] = compose(cameras[crossing], seen_as)
        if part[problem.targets.is_free.index(False)]:  # the marker that is held stays the origin
            cameras, markers = compose(cameras, motion), compose(inverted(motion), markers)
        start = self.fit.state._replace(
            frames=about_centres(cameras, problem.frames.centres), targets=markers
        )
        return self._adjust(self._views, problem, start)

    def _rigid_flips(self, part: Mask, frames: Ints, clearest: int) -> Iterator[tuple[float, Floats, Floats]]:
        """For each way to flip that ends in another minimum: its rise in cost, the part's motion, and the world's as
        the frames see it. The part, the rest or both are mirrored as the `clearest` frame sees them."""
        whole = self._views
        rows = np.flatnonzero(np.isin(whole.frame, frames) & (whole.counts > 0))
        observed, in_part = (whole.first[rows, None] + np.arange(4)).ravel(), part[whole.target[rows]]
        chain = np.column_stack([frames.searchsorted(whole.frame[rows]), np.zeros_like(rows), in_part])
        views = Views(
            chain,
            4 * np.arange(len(rows) + 1),
            whole.point_idx[observed],
            whole.pixels[observed],
            np.zeros(0),
        )
        centres = self._held.frames.centres[frames]
        problem = replace(self._held, frames=Frames.about(centres), targets=Poses("targets", [False, True]))
        of_part, of_rest, unflipped = self._mirror(part, clearest), self._mirror(~part, clearest), None

        middle = self._markers[whole.target[rows[in_part]], 4:].mean(axis=0)  # the part rotates about it
        points = self._points - part.repeat(4)[:, None] * middle
        from_middle = np.r_[1, 0, 0, 0, middle]
        still = IDENTITY[0]

        def state_after(world: Floats, motion: Floats) -> State:
            cameras = about_centres(compose(self._cameras[frames], world), centres)
            targets = np.array([still, compose(motion, from_middle)])
            return State(cameras, IDENTITY, self.fit.state.lenses, points, targets)

        for world, own in (still, of_part), (of_rest, still), (of_rest, of_part):
            start = state_after(world, compose(inverted(world), own))
            if not _differ(start.targets[1:], IDENTITY)[0]:
                continue
            if self._are_alike(views, problem, start, self._sides[rows]).mean() < 0.9:
                continue
            flipped = self._adjust(views, problem, start)
            if flipped.history and _differ(flipped.state.targets[1:], IDENTITY)[0]:
                unflipped = unflipped or self._adjust(views, problem, state_after(still, still))
                if _differ(flipped.state.targets[1:], unflipped.state.targets[1:])[0]:
                    motion = compose(flipped.state.targets[1], inverted(from_middle))
                    seen_as = compose(inverted(self._cameras[frames[0]]), flipped.rig_from_world[0])
                    yield flipped.cost - unflipped.cost, motion, seen_as

    def _mirror(self, markers: Mask, frame: int) -> Floats:
        """Of those of these markers that a frame sees, taken as one flat patch."""
        views = self._views
        rows = np.flatnonzero((views.frame == frame) & markers[views.target] & (views.counts > 0))
        poses = self._markers[views.target[rows]]
        normal = normals_of(poses)[self._sides[rows].argmax()]
        return mirror_transforms(poses[:, 4:].mean(axis=0), normal, self._eyes[frame])
