"""A scene of sightings, as the problem of the markers that it links."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from posefit.adjustment.blocks import Poses
from posefit.adjustment.builder import ProblemBuilder, refuse_unfitted_spline
from posefit.adjustment.problem import Problem
from posefit.adjustment.views import IDENTITY, State
from posefit.errors import InputError, listed
from posefit.geometry.pose import Pose
from posefit.geometry.transforms import about_centres
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.boards import Board
from posefit.scene.names import subset
from posefit.scene.scene import Frame, Scene
from posefit.tasks.marker_map.graph import by_frame_and_marker, groups_of

MOST_MARKERS, MOST_FRAMES_BY_MARKERS = 600, 1_000_000  # the frames' coupling with the markers is held whole


@dataclass(frozen=True, eq=False)
class Sightings:
    """All that a map is given."""

    scene: Scene  # its points are those of the whole dictionary: marker 7 has the rows 28 to 31
    board: Board
    origin: int | None = None
    layout: Mapping[int, Pose] = field(default_factory=dict)
    field_size: tuple[float, float] | None = None  # the layout's length and width
    may_be_fisheye: bool = False  # nothing was said of the lens
    # AprilTags' corners that were taken to be in OpenCV's order, which is upside down.
    may_be_upright: bool = False


def markers_in(frame: Frame) -> Ints:
    return frame.point_idx[::4] // 4


class MapBuilder(ProblemBuilder):
    """Its scene has only the markers `ids`, which the frames link, in that order."""

    def __init__(self, sightings: Sightings, dropped: Collection[int] = ()) -> None:
        whole, self.sightings = sightings.scene, sightings
        refuse_unfitted_spline(whole)
        seen = np.unique(np.concatenate([np.zeros(0, np.int64), *map(markers_in, whole.frames)]))
        _check_size(len(whole.frames), len(seen))
        is_seen = np.array([np.isin(seen, markers_in(frame)) for frame in whole.frames], float, ndmin=2)
        is_seen[:, np.isin(seen, list(dropped))] = 0.0
        self.ids = _chosen([seen[group] for group in groups_of(is_seen)], sightings.origin)
        self.dropped = sorted(dropped)
        self.unlinked = sorted(set(seen.tolist()) - {*self.ids.tolist(), *dropped})
        super().__init__(self._restricted(whole))
        self.shape = len(self.scene.frames), len(self.ids)
        self.root = int(np.bincount(self.views.target).argmax())
        if sightings.origin is not None:
            self.root = self.ids.tolist().index(sightings.origin)

    def rows_of(self, whole_rows: Ints) -> Ints:
        """From rows of the whole dictionary's points to those of this scene; −1 for a marker that it lacks."""
        markers, corners = np.divmod(whole_rows, 4)
        return np.where(np.isin(markers, self.ids), 4 * self.ids.searchsorted(markers) + corners, -1)

    def _restricted(self, whole: Scene) -> Scene:
        frames, skipped, rows = [], list(whole.skipped), self.rows_of(np.arange(len(whole.points)))
        for frame in whole.frames:
            own = rows[frame.point_idx]
            if (is_kept := own >= 0).sum() > 4:
                frames.append(replace(frame, point_idx=own[is_kept], pixels=frame.pixels[is_kept]))
            else:
                reason = "it shows only one marker" if len(own) == 4 else "it shows too little of the map"
                skipped.append((f"frame {frame.name}", reason))
        skipped += [(f"marker {each}", "no frame links it to the map") for each in self.unlinked]
        skipped += [(f"marker {each}", "its links to the map were rejected") for each in self.dropped]
        kept = np.flatnonzero(rows >= 0)
        return replace(
            subset(whole, frames),
            point_names=tuple(whole.point_names[row] for row in kept),
            points=whole.points[kept],
            point_target=np.arange(len(kept)) // 4,
            edges=whole.edges[: len(kept)],
            skipped=tuple(skipped),
            distances=None,
        )

    def placed(
        self, cam_from_world: Floats, world_from_marker: Floats, lens: Floats
    ) -> tuple[Problem, State]:
        """The problem and its start, from these poses."""
        is_seen = self.is_seen(np.ones(len(self.views.chain), bool))
        centres = is_seen @ world_from_marker[:, 4:] / is_seen.sum(axis=1, keepdims=True)
        targets = Poses("targets", [each != self.root for each in range(len(self.ids))])
        frames = about_centres(cam_from_world, centres)
        start = State(frames, IDENTITY, lens[None], self.scene.points, world_from_marker)
        return replace(self.problem(centres), targets=targets), start

    def is_seen(self, is_view_kept: Mask) -> Floats:
        """(F, M)"""
        return by_frame_and_marker(self.views, is_view_kept, self.shape)


def _check_size(frames: int, markers: int) -> None:
    if markers > MOST_MARKERS or frames * markers > MOST_FRAMES_BY_MARKERS:
        limit = f"{MOST_MARKERS:,} markers, and {MOST_FRAMES_BY_MARKERS:,} for markers times frames"
        problem = f"{markers:,} markers in {frames:,} frames are past the limit of {limit}."
        raise InputError("images", f"{problem} Use fewer frames, or map the site in parts.")


def _chosen(groups: list[Ints], origin: int | None) -> Ints:
    """The largest group, or the origin's."""
    if not groups or len(groups[0]) < 2:
        fix = "Take photos that each show two or more, so that they link all."
        raise InputError("images", f"no frame shows two markers whose corners agree. {fix}")
    if origin is None:
        return groups[0]
    for group in groups:
        if origin in group and len(group) > 1:
            return group
    fix = f"Use one of {listed([str(each) for each in groups[0]], 12)}."
    raise InputError("origin", f"no frame links marker {origin} to another. {fix}")
