"""A map's rules, and its section of the result."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from posefit.adjustment import distances
from posefit.adjustment.estimate import JointEstimate, Rule
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.frames import Frames
from posefit.adjustment.rules import excess_noise, held_wrong
from posefit.adjustment.score_tests import Suspect, held_intrinsics
from posefit.errors import listed
from posefit.geometry.pose import SEVEN
from posefit.inference.criteria import is_too_wide
from posefit.inference.findings import Finding, fault, warning
from posefit.inference.noise import median
from posefit.inference.thresholds import MOST_REJECTED, PRINTED_SIZE, SIGNIFICANT_Z, WIDEST_MARKER, Z_99
from posefit.record import Record
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.estimate import FrameEstimate, PointEstimates
from posefit.scene.scene import Scene
from posefit.tasks.marker_map.builder import MapBuilder
from posefit.tasks.marker_map.layout import Comparison
from posefit.tasks.marker_map.mirrors import Minima
from posefit.tasks.marker_map.uncertainty import marker_covariance, relative_to
from posefit.tasks.marker_map.world import corners_of

_MOST_WIDENED = 128  # markers; the jackknife takes the cube of this in time
_OTHER_UNIT = 2.0  # no marker is mismeasured by this factor


def _markers(ids: Sequence[int]) -> str:
    return f"marker{'s' * (len(ids) > 1)} {listed([*map(str, ids)], 10)}"


def _parameters(ids: Sequence[int]) -> list[str]:
    return [f"marker.{each}" for each in ids]


def convergence(estimate: "MapEstimate") -> Iterator[Finding]:
    if not estimate.fit.has_converged:
        yield fault("not_converged", "The fit did not converge. Raise max_iterations.")


def missing_markers(estimate: "MapEstimate") -> Iterator[Finding]:
    if ids := estimate.builder.unlinked:
        fix = "Add photos that show them together with markers of the map."
        yield fault("undetermined", f"No frame links {_markers(ids)} to the map. {fix}", (), _parameters(ids))
    if ids := estimate.builder.dropped:
        cause = f"The map lacks {_markers(ids)}: the views that link them do not fit."
        yield fault("poor_fit", f"{cause} Check that they are flat, of the same size, and did not move.")


def rejected_markers(estimate: "MapEstimate") -> Iterator[Finding]:
    seen = np.bincount(estimate.builder.views.target)
    rejected = seen - estimate.view_counts
    if ids := estimate.ids_of((rejected > MOST_REJECTED * seen) & (rejected > 1)):
        fix = "Check that none moved, has another size, or hangs in two places."
        yield fault("poor_fit", f"Over a third of the views of {_markers(ids)} do not fit. {fix}")


def loose_markers(estimate: "MapEstimate") -> Iterator[Finding]:
    """Relative to the map as a whole, so that the choice of an origin does not matter."""
    fit, centres = estimate.fit, estimate.fit.state.targets[:, 4:]
    covariances = relative_to(
        np.ones(len(centres), bool), estimate.markers_covariance, centres, estimate.side
    )
    rotation, position = np.sqrt(np.abs(np.einsum("mii->mi", covariances).reshape(-1, 2, 3).sum(axis=2))).T
    reach = max(median(np.linalg.norm(fit.state.frames[:, 4:], axis=1)), math.sqrt(centres.var(axis=0).sum()))
    is_loose = ~(position < WIDEST_MARKER * reach) | [is_too_wide(Z_99 * each, False) for each in rotation]
    is_unobservable = np.append(estimate.covariance.unobservable_columns, False)
    is_loose |= is_unobservable[fit.problem.view_columns[1]].any(axis=1)
    if ids := estimate.ids_of(is_loose):
        sizes = f"{position[is_loose].max():.2g} m and {math.degrees(rotation[is_loose].max()):.1f}°"
        cause = f"The map is weak: it fixes {_markers(ids)} only to {sizes}."
        fix = "Add photos that show them with several others, from different places."
        if any(fit.problem.terms):
            fix += " A calibrated camera helps too."
        yield fault("undetermined", f"{cause} {fix}", (), _parameters(ids))


def mirrored_markers(estimate: "MapEstimate") -> Iterator[Finding]:
    if ids := estimate.ids_of(estimate.minima.doubtful_markers):
        fix = "Add photos of them with their neighbours, from closer or from the side."
        yield fault("ambiguous", f"A mirror pose of {_markers(ids)} fits about as well. {fix}")


def measured_distances(estimate: "MapEstimate") -> Iterator[Finding]:
    yield from distances.missed_distances(estimate.scaling)
    yield from distances.unused_distances(estimate.distance_entries())


def stated_size(estimate: "MapEstimate") -> Iterator[Finding]:
    """The size is fitted in any case. Where one distance alone denies it, either could be wrong."""
    stated, scale = estimate.builder.sightings.board.marker_side, estimate.scale
    if abs(scale - 1) < SIGNIFICANT_Z * math.hypot(PRINTED_SIZE, np.nan_to_num(estimate.side_std) / stated):
        return
    count = int(estimate.scaling.is_used.sum()) if estimate.scaling else 0
    source = "The layout makes" if not count else "The distances make" if count > 1 else "The distance makes"
    cause = f"{source} the markers {1000 * estimate.side:.4g} mm wide, and not {1000 * stated:.4g} mm."
    if count == 1 or not 1 / _OTHER_UNIT < scale < _OTHER_UNIT:
        fix = "Measure the black square, give lengths in metres, and add a distance to check the others."
        yield fault("poor_fit", f"{cause} {fix}")
    else:
        yield warning("marker_size", f"{cause} The map has that size: track with it too.")


def against_layout(estimate: "MapEstimate") -> Iterator[Finding]:
    if not (comparison := estimate.comparison):
        return
    layout, moved = estimate.builder.sightings.layout, estimate.ids_of(comparison.has_moved)
    if 2 * len(moved) >= np.count_nonzero(~np.isnan(comparison.shifts[:, 0])):
        cause = "Half of the markers or more differ from the layout, so there is no telling which have moved."
        yield fault("ambiguous", f"{cause} Check the layout and the markers' size, or map more of them.")
    elif moved:
        shifts = [
            _against_layout(comparison, index) for index in np.flatnonzero(comparison.has_moved).tolist()
        ]
        sizes = [
            f"marker {marker} by {1000 * each['shift']:.0f} mm and {each['rotation']:.1f}°"
            for marker, each in zip(moved, shifts, strict=True)
        ]
        yield warning("markers_moved", f"Moved from the layout: {listed(sizes)}.")
    if unseen := sorted(layout.keys() - set(estimate.builder.ids.tolist())):
        yield warning(
            "markers_unseen", f"The layout's {_markers(unseen)} could not be checked. Add photos of them."
        )


def refined_lens(estimate: "MapEstimate") -> Iterator[Finding]:
    if terms := estimate.refined_terms:
        cause = f"The views show the given lens to be slightly off, so {', '.join(terms)} of it were fitted."
        yield warning("lens_refined", f"{cause} To hold it, freeze intrinsics.")


def unchecked_markers(estimate: "MapEstimate") -> Iterator[Finding]:
    if ids := estimate.ids_of(estimate.view_counts == 1):
        yield warning("seen_once", f"Only one frame places {_markers(ids)}, so a misread id would not show.")


class MapEstimate(JointEstimate):
    builder: MapBuilder
    rules: ClassVar[Sequence[Rule]] = (
        convergence,
        held_wrong,
        excess_noise,
        missing_markers,
        rejected_markers,
        measured_distances,
        stated_size,
        loose_markers,
        mirrored_markers,
        against_layout,
    )
    warnings: ClassVar[Sequence[Rule]] = (refined_lens, unchecked_markers)

    def __init__(
        self,
        builder: MapBuilder,
        fit: Adjustment,
        kept: Mask,
        starts: list[Record],
        minima: Minima,
        refined_terms: Sequence[str],
        scaling: distances.Scaling | None,
        comparison: Comparison | None = None,
    ) -> None:
        super().__init__(builder, fit, kept, starts)
        self.minima, self.scaling, self.comparison = minima, scaling, comparison
        self.refined_terms = refined_terms
        self.view_counts = np.bincount(fit.views.target, fit.views.counts > 0).astype(np.int64)
        self.side = float(np.ptp(fit.state.points[:4]))
        self.scale = self.side / builder.sightings.board.marker_side

    def ids_of(self, is_chosen: Mask) -> list[int]:
        return list(self.builder.ids[is_chosen].tolist())

    def answer_columns(self) -> Ints:
        """Of a large map, some markers from all over it; the rest follow them."""
        problem = self.fit.problem
        markers = problem.view_columns[1][:: -(-len(self.builder.ids) // _MOST_WIDENED)]
        return np.append(np.arange(problem.camera_size), markers[markers >= 0])

    def suspects(self) -> list[Suspect]:
        return list(held_intrinsics(self.fit, 0, is_stated=self.given.camera.focal != "unknown"))

    @cached_property
    def markers_covariance(self) -> Floats:
        return marker_covariance(self.fit, self.covariance)

    @property
    def side_std(self) -> float:
        """NaN unless distances gave the size."""
        span = self.fit.problem.spans.get("marker_size")
        return self.side * float(self.column_std[span][0]) if span else math.nan

    @cached_property
    def _covariances(self) -> Floats:
        """(M, 6, 6), in the result's world."""
        datum, is_scaled = np.arange(len(self.builder.ids)) == self.builder.root, False
        if self.comparison:
            datum, is_scaled = self.comparison.is_datum, self.comparison.is_scaled
        covariances = relative_to(
            datum, self.markers_covariance, self.fit.state.targets[:, 4:], self.side, is_scaled
        )
        covariances[datum & (datum.sum() == 1)] = 0.0
        return covariances

    def why_unused(self, view: int) -> str:
        return "its markers do not fit the map together"

    def exact(self) -> list[str]:
        is_measured = "marker_size" in self.fit.problem.spans or (
            self.comparison and self.comparison.is_scaled
        )
        markers = "that the markers are equal squares" if is_measured else "the markers' size"
        return [markers, *([] if any(self.fit.problem.terms) else ["the lens"])]

    def fitted_scene(self) -> Scene:
        return replace(super().fitted_scene(), points=corners_of(self.fit), point_target=None)

    def points(self) -> PointEstimates:
        corners = corners_of(self.fit)
        levers = corners.reshape(-1, 4, 3) - self.fit.state.targets[:, None, 4:]
        by_rotation = np.cross(np.eye(3), levers[:, :, None]).mT
        jacobians = np.concatenate([by_rotation, np.broadcast_to(np.eye(3), by_rotation.shape)], axis=3)
        return PointEstimates(
            np.arange(len(corners)), corners, self._std_of(jacobians.reshape(-1, 12, 6)).reshape(-1, 3)
        )

    def _std_of(self, jacobians: Floats) -> Floats:
        """(M, n), of whatever has these Jacobians (M, n, 6) by each marker's pose."""
        return np.array(self.shown(np.sqrt(np.abs(np.vecdot(jacobians @ self._covariances, jacobians)))))

    def frames(self) -> Iterator[FrameEstimate]:
        doubtful = set(np.array(self.builder.frame_names)[self.minima.doubtful_frames].tolist())
        for frame in super().frames():
            yield (
                frame._replace(verdict="ambiguous")
                if frame.name in doubtful and frame.verdict == "good"
                else frame
            )

    def frame_iterations(self) -> list[list[Record]]:
        """Only the last, since the markers moved too."""
        return [self.frame_entries(len(self.fit.history) - 1)]

    def distance_entries(self) -> list[dict[str, Any]]:
        whole = self.builder.sightings.scene
        if not (whole.distances and self.scaling):
            return []
        points = corners_of(self.fit)[self.builder.rows_of(np.arange(len(whole.points)))]
        return list(distances.distance_entries(whole.point_names, points, whole.distances, self.scaling))

    def sections(self) -> dict[str, Callable[[], Any]]:
        return {"map": self._section}

    def _section(self) -> dict[str, Any]:
        builder, board = self.builder, self.builder.sightings.board
        length, width = builder.sightings.field_size or np.ptp(corners_of(self.fit), axis=0)[:2].tolist()
        return {
            "markers": list(self._marker_entries()),
            "origin": None if self.comparison else int(builder.ids[builder.root]),
            "dictionary": board.dictionary,
            "marker_size": self.side,
            "marker_size_std": self.shown(np.array(self.side_std)),
            "stated_marker_size": board.marker_side,
            "unplaced": sorted([*builder.unlinked, *builder.dropped]),
            "distances": self.distance_entries(),
            "field": {"length": length, "width": width},
        }

    def _marker_entries(self) -> Iterator[dict[str, Any]]:
        poses, last = self.fit.state.targets, self.fit.history[-1]
        tangents = Frames.about(np.zeros((len(poses), 3))).at(poses)[1]
        std, angles = self._std_of(tangents.jacobians[:, :7]), self._std_of(np.eye(6)[None, :3])
        rms = np.sqrt(np.bincount(self.fit.views.target, last.squares) / (4 * self.view_counts))
        for index, marker in enumerate(self.builder.ids.tolist()):
            pose = dict(zip(SEVEN, tangents.values[index].tolist(), strict=False))
            entry = {
                "id": marker,
                "world_from_marker": pose | {"std": dict(zip(SEVEN, std[index].tolist(), strict=True))},
                "views": int(self.view_counts[index]),
                "rms_px": float(rms[index]),
                "position_std": math.hypot(*std[index, 4:]),
                "rotation_std": math.degrees(math.hypot(*angles[index])),
            }
            yield entry | (_against_layout(self.comparison, index) if self.comparison else {})


def _against_layout(comparison: Comparison, index: int) -> dict[str, Any]:
    rotation, offset = comparison.shifts[index].reshape(2, 3).tolist()
    return {
        "shift": math.hypot(*offset),
        "offset": offset,
        "rotation": math.degrees(math.hypot(*rotation)),
        "moved": bool(comparison.has_moved[index]),
    }
