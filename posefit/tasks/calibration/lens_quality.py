"""How far one camera's fitted lens can be trusted. `docs/reference/calibration.md` explains each rule."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posefit.adjustment.covariance import Covariance
from posefit.adjustment.fit import Adjustment
from posefit.adjustment.pose_chain import points_in_cam
from posefit.adjustment.reprojection import residuals_of
from posefit.adjustment.score_tests import ScoreTests, Suspect
from posefit.geometry.axes import axes_of
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import LINEAR, MODELS, PERSPECTIVE
from posefit.geometry.transforms import rotation_matrices, rotation_of_the_middle
from posefit.inference.findings import Finding, warning
from posefit.inference.noise import median
from posefit.inference.thresholds import (
    EXTRAPOLATED_SHARE,
    LEAST_TILT,
    LIT_ANGLE,
    NEXT_TERM_SIGMA,
    PATTERN_SHARE,
    WIDE_GAIN,
    WIDEST_PROJECTION_ERROR,
    WIDEST_SCALE_ERROR,
    Z_95,
)
from posefit.runtime.arrays import Floats
from posefit.scene.writer import intrinsics_std
from posefit.tasks.calibration import maps
from posefit.tasks.calibration.model_selection import Candidate
from posefit.tasks.calibration.monotonic import folds_inside
from posefit.tasks.calibration.pupil import Pupil

_SAMPLE = np.arange(48) * 0.6180339887 % 1  # which observations stand for all


class Lens(NamedTuple):
    box: Floats  # its image
    candidates: Sequence[Candidate]  # the models that it was chosen from
    pupil: Pupil | None = None  # for which the observations were corrected


class LensQuality:
    def __init__(self, fit: Adjustment, covariance: Covariance, index: int, lens: Lens) -> None:
        self._fit, self._index, (self._box, self._candidates, self._pupil) = fit, index, lens
        self.camera = fit.problem.cameras[index].with_lens(fit.state.lenses[index])
        self._terms, noise = fit.problem.terms[index], covariance.noise
        self._columns = columns = np.append(fit.problem.lens_columns(index), fit.problem.knot_columns(index))
        assert covariance.shared is not None
        self._covariance = self._wide_covariance = noise**2 * covariance.shared.take(columns, 0).take(
            columns, 1
        )
        self._unobservable = list(itertools.compress(self._terms, covariance.unobservable_columns[columns]))
        if fit.reduction.factor.dropped:
            # An unobservable direction counts as a very wide one. Most, as between redundant terms, move no pixel.
            wide = 1e5 * noise * fit.reduction.factor.null_space[columns]
            self._wide_covariance = self._covariance + wide @ wide.T
        self._rows = (fit.views.camera == index).repeat(fit.views.counts).nonzero()[0]
        self.pixels = fit.views.pixels.take(self._rows, axis=0)
        self._sample = self.pixels.take((_SAMPLE * len(self.pixels)).astype(int), axis=0)
        self._diagonal, self._cells = maps.diagonal_of(self._box), maps.grid_shape(self._box, 80)

    @cached_property
    def std(self) -> dict[str, float]:
        """Of the fitted terms."""
        std = dict(zip(self._terms, np.sqrt(np.abs(self._covariance.diagonal())).tolist(), strict=False))
        return std | dict.fromkeys(self._unobservable, math.inf)

    def _uncertainty_at(
        self, pixels: Floats, covariance: Floats, further: maps.NextRadialTerms | None = None
    ) -> tuple[Floats, Floats]:
        """At a sample of the observations, and at `pixels`."""
        both, count = np.concatenate([self._sample, pixels]), len(self._sample)
        std = maps.projection_uncertainty(self.camera, self._terms, covariance, both, count, further)
        return std[:count], std[count:]

    @cached_property
    def uncertainty_map(self) -> Floats:
        """No lens follows its model exactly, and past the last observation the terms left out soon dominate."""
        fit = self._fit
        size = len(self._columns)
        further = maps.NextRadialTerms(self._index, self.camera, self._box)
        suspect = Suspect(
            further.name, [NEXT_TERM_SIGMA * self._corner_distortion] * further.size, False, block=further
        )
        tests = ScoreTests(fit, [suspect], self._columns)
        covariance = np.zeros((size + 2, size + 2))
        if tests.suspects:
            _, shift, covariance = tests.effect([suspect])
            covariance += np.outer(shift[: size + 2], shift[: size + 2])
        covariance[:size, :size] += self._wide_covariance
        shape = maps.grid_shape(self._box, 1200)
        pixels = maps.grid_pixels(self._box, shape)
        offsets = pixels - (self.camera.cx, self.camera.cy)
        std = self._uncertainty_at(pixels, covariance, further)[1]
        outwards = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-9)
        # A pixel's true ray may be one that the model puts further out, where it is worse yet.
        for _ in range(2):
            moved = self._uncertainty_at(
                pixels + outwards * np.nan_to_num(std)[:, None], covariance, further
            )[1]
            std = np.where(moved > std, np.minimum(moved, np.maximum(std, self._diagonal)), std)
        return np.hypot(std, self._difference_from_rival(pixels) / Z_95).reshape(shape)

    def _difference_from_rival(self, pixels: Floats) -> Floats:
        """(n,), in pixels. A wide lens that fits as well as the chosen perspective one may be the true one."""
        own = next((each for each in self._candidates if each.name == self.camera.model), None)
        rivals = [
            each
            for each in self._candidates
            if own
            and own.is_perspective
            and not (each.is_perspective or each.folds)
            and each.error < WIDE_GAIN * own.error
        ]
        if not (rivals and (fit := min(rivals, key=lambda each: each.size).fit)):
            return np.zeros(len(pixels))
        rays = fit.cameras()[0].unproject(pixels)
        rays = rotation_of_the_middle(rays, self.camera.unproject(pixels), pixels).apply(rays)
        distances = np.linalg.norm(self.camera.project(rays) - pixels, axis=1)
        return np.where(np.isnan(rays[:, 0]), 0.0, np.nan_to_num(distances, nan=self._diagonal))

    @property
    def _corner_distortion(self) -> float:
        """In pixels: the distortion at the last observation, grown as the cube of the radius out to the corner."""
        camera, centre = self.camera, (self.camera.cx, self.camera.cy)
        last = self.pixels[np.linalg.norm(self.pixels - centre, axis=1).argmax()]
        plain = Camera(
            "pinhole" if MODELS[camera.model].family == PERSPECTIVE else "fisheye",
            f=camera.fx / (1 + camera.xi),
            cx=camera.cx,
            cy=camera.cy,
        )
        distortion = abs(math.dist(plain.project(camera.unproject(last)), centre) - math.dist(last, centre))
        grown = distortion * (self._diagonal / 2 / math.dist(last, centre)) ** 3
        return min(grown, self._diagonal / 2) + 1e-3 * self._diagonal if grown >= 0 else self._diagonal / 2

    @cached_property
    def _errors(self) -> tuple[float, float]:
        """The relative uncertainty where there are observations, and the median one over the image, in pixels."""
        parts = self._uncertainty_at(maps.grid_pixels(self._box, (6, 8)), self._wide_covariance)
        at_sample, over_image = (part[~np.isnan(part)] for part in parts)
        if not len(at_sample) or not len(over_image):
            return math.inf, math.inf
        offsets = self._sample - np.add.reduce(self._sample) / len(_SAMPLE)
        share = (at_sample @ at_sample / len(at_sample)) / (np.vdot(offsets, offsets) / len(_SAMPLE))
        return math.sqrt(share), sorted(over_image.tolist())[len(over_image) // 2]

    @cached_property
    def are_boards_parallel(self) -> bool:
        """Parallel planes tell no more of a lens than one does, though noise can make them seem to."""
        fit = self._fit
        axes = axes_of(fit.state.points)
        if axes.eigenvalues[0] > (1e-2 if fit.problem.local else 1e-4) * axes.eigenvalues[2]:
            return False
        frames = fit.views.frame[(fit.views.camera == self._index) & (fit.views.counts > 0)]
        normals = rotation_matrices(fit.state.frames.take(frames, axis=0)) @ axes.normal
        furthest = normals[np.abs(normals @ normals[0]).argmin()]
        return bool(np.abs(normals @ furthest).min() > math.cos(math.radians(LEAST_TILT)))

    @cached_property
    def is_undetermined(self) -> bool:
        if not self._terms:
            return False
        has_prior = self._fit.problem.cameras[self._index].focal == "nominal"
        if self.are_boards_parallel and {"f", "fx"} & set(self._terms) and not has_prior:
            return True
        return not (
            self._errors[0] < WIDEST_SCALE_ERROR
            and self._errors[1] < WIDEST_PROJECTION_ERROR * self._diagonal
        )

    @property
    def undetermined(self) -> list[str]:
        if not self.is_undetermined:
            return []
        widths = dict.fromkeys(LINEAR, WIDEST_SCALE_ERROR / 2 * self.camera.fx)
        by_name = intrinsics_std(self.camera, self.std)
        wide = [name for name, std in by_name.items() if not std < widths.get(name, 0.05)]
        fitted = [name for name, std in by_name.items() if std]
        if self.are_boards_parallel:
            wide += ["fx", "fy"]
        return [name for name in fitted if name in wide] or fitted

    @cached_property
    def _pattern(self) -> maps.Pattern:
        fit = self._fit
        residuals = residuals_of(fit.views, fit.problem, fit.state)
        return maps.residual_pattern(self.pixels, residuals[self._rows], self._box, self._cells)

    @cached_property
    def _coverage(self) -> float:
        """The share of the image's cells, of those that rays reach, that hold an observation."""
        has_ray = ~np.isnan(self.camera.unproject(maps.grid_pixels(self._box, self._cells))[:, 0])
        is_seen = self._pattern.counts > 0
        return float(is_seen.sum() / (has_ray | is_seen).sum())

    def _bare_regions(self) -> str:
        counts = np.bincount(maps.cell_of(self.pixels, self._box, (4, 4)), minlength=16).reshape(4, 4)
        corners = {"top left": (0, 0), "top right": (0, 3), "bottom left": (3, 0), "bottom right": (3, 3)}
        bare = [name for name, cell in corners.items() if counts[cell] < 3]
        return (
            "edges and corners"
            if len(bare) not in (1, 2)
            else f"{' and '.join(bare)} corner{'s' * (len(bare) > 1)}"
        )

    def why_undetermined(self) -> str:
        fill = f"Add photos with the board near the image's {self._bare_regions()}."
        tilt = "Add photos with the board close up and tilted by 30° to 45°, some left or right and some up or down."
        if self.are_boards_parallel:
            return (
                f"The board faces one way in every view, so the focal length trades against distance. {tilt}"
            )
        if not self._errors[0] < WIDEST_SCALE_ERROR:
            size = f"by {self._errors[0]:.1%}" if self._errors[0] < 1 else "without bound"
            return f"Even where the board was seen, these views leave the lens uncertain {size}. {tilt}"
        size = f"{self._errors[1]:.3g} px or more"
        return (
            f"The board covered too little: over half of the image, the lens is uncertain by {size}. {fill}"
        )

    def warnings(self) -> Iterator[Finding]:
        if not self.is_undetermined and (share := self._extrapolated_share) > EXTRAPOLATED_SHARE:
            size = WIDEST_PROJECTION_ERROR * self._diagonal
            cause = f"Over {share:.0%} of the image the lens is extrapolated, and uncertain by more than {size:.0f} px."
            yield warning("coverage", f"{cause} Add photos with the board near the {self._bare_regions()}.")
        if not self._candidates and self._pattern.rms > max(
            PATTERN_SHARE * self._fit.history[-1].rms, 1e-5 * self._diagonal
        ):
            cause = f"The residuals form a pattern of {self._pattern.rms:.2g} px over the image."
            yield warning("residual_pattern", f"{cause} Try a richer model, or auto.")
        if folds_inside(self.camera.lens, self._box):
            cause = "This lens folds back inside the image, so its corners have no rays."
            yield warning("lens_folds", f"{cause} Try another model.")
        if self._unobservable and not self.is_undetermined:
            cause = f"The terms {' '.join(self._unobservable)} trade against each other."
            yield warning("redundant_terms", f"{cause} Use the lens as a whole, or choose a simpler model.")

    @property
    def lit_uncertainty(self) -> Floats:
        """The map's cells in the image's lit part."""
        std = self.uncertainty_map
        is_lit = self.camera.unproject(maps.grid_pixels(self._box, std.shape))[:, 2] > math.cos(LIT_ANGLE)
        return np.asarray(std.ravel()[is_lit])

    @property
    def _extrapolated_share(self) -> float:
        std = self.lit_uncertainty
        return float(np.mean(std > WIDEST_PROJECTION_ERROR * self._diagonal)) if len(std) else 0.0

    @cached_property
    def pupil_entry(self) -> dict[str, float] | None:
        if not (pupil := self._pupil):
            return None
        fit = self._fit
        in_cam = points_in_cam(fit.views, fit.state, fit.problem.frames.centres)[self._rows]
        offsets = pupil.offsets(self.camera.lens, in_cam)
        return {
            "travel": pupil.travel(in_cam),
            "working_distance": pupil.distance,
            "board_distance": median(np.linalg.norm(in_cam, axis=1)),
            "correction_rms_px": math.sqrt(np.vdot(offsets, offsets) / len(offsets)),
        }

    def maps(self) -> dict[str, Any]:
        """The maps for the result, each as rows of cells over `box`."""
        coarse, pattern = self._cells, self._pattern
        means = np.where(pattern.counts[:, None] > 0, pattern.means, math.nan)
        return {
            "box": self._box.tolist(),
            "coverage": self._coverage,
            "least_covered": self._bare_regions(),
            "uncertainty_px": self.uncertainty_map.round(4).tolist(),
            "counts": pattern.counts.reshape(coarse).tolist(),
            "mean_residual_px": means.reshape(*coarse, 2).round(4).tolist(),
            "pattern_rms_px": pattern.rms,
            "entrance_pupil": self.pupil_entry,
        }
