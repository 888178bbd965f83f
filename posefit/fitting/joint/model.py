"""`Model`: what is free in a joint fit, and what is known beside the observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posefit.engine.arrays import Floats, Ints
from posefit.engine.compiled import kernel
from posefit.engine.losses import LOSSES
from posefit.fitting.joint.views import Charts, State
from posefit.fitting.pose.layout import SETUP
from posefit.fitting.pose.parameters import lens_slot
from posefit.geometry.camera import Camera
from posefit.geometry.lenses import models

LensPrior = Callable[[Floats], tuple[Floats, Floats]]
"""From a lens array to residuals (m,) in units of their sigma, and their slopes by its slots (m, LENS_SIZE)."""

RIG_COLUMNS = ("qx", "qy", "qz", "tx", "ty", "tz")


@dataclass(frozen=True, eq=False)
class Shape:
    """How the points may move: nominal + basis · parameters, under a prior about 0."""

    name: str
    nominal: Floats  # (P, 3)
    basis: Floats | None  # (3 P, m); None where the parameters are the coordinates' own changes
    precision: Floats  # (m, m), of the prior

    def points_at(self, parameters: Floats) -> Floats:
        return self.nominal + (parameters if self.basis is None else self.basis @ parameters).reshape(-1, 3)


class KnownPoints(NamedTuple):
    """In a bundle, what is known of some points. All others are free."""

    point_idx: Ints  # (m,)
    coordinates: Floats  # (m, 3), finite
    sigma: Floats  # (m, 3); 0 where a coordinate is held, and infinite where it is free

    def precisions(self, noise: float) -> Floats:
        with np.errstate(divide="ignore"):
            return (noise / self.sigma) ** 2

    def residuals(self, state: State) -> Floats:
        return self.coordinates - state.points[self.point_idx]

    def squares(self, state: State) -> Floats:
        """(m,): each point's squared distance from its prior, in sigmas."""
        return np.asarray(
            ((self.residuals(state) / np.where(self.sigma, self.sigma, np.inf)) ** 2).sum(axis=1)
        )


@dataclass(frozen=True, eq=False)
class Model:
    cameras: Sequence[Camera]  # for their models and sizes; a state has their terms
    terms: Sequence[tuple[str, ...]]  # each camera's fitted terms; "f" is fx and fy as one
    is_mounted_freely: Sequence[bool]  # whether each camera's cam_from_rig is fitted
    charts: Charts
    lens_priors: Sequence[tuple[int, LensPrior]] = ()  # each with its camera
    shape: Shape | None = None
    noise: float = 1.0  # in pixels; it weighs the priors against the observations
    loss: str = "squared"
    loss_scale: float = 0.0
    known: KnownPoints | None = None  # only in a bundle. If that has no `shape`, its points are eliminated

    @cached_property
    def slots(self) -> Ints:
        """(C, K): the slot of each fitted term. A camera with fewer than K repeats slot 0."""
        slots = np.zeros((len(self.cameras), max(map(len, self.terms))), dtype=np.int64)
        for row, camera, terms in zip(slots, self.cameras, self.terms, strict=True):
            row[: len(terms)] = [models.FOCAL if term == "f" else camera.slots[term] for term in terms]
        return slots

    @cached_property
    def camera_columns(self) -> Ints:
        """(C, 6 + K): the place of each camera's rig pose and terms among the free ones; −1 where held."""
        is_free = np.array(
            [
                [is_mounted] * 6 + [k < len(terms) for k in range(self.slots.shape[1])]
                for is_mounted, terms in zip(self.is_mounted_freely, self.terms, strict=True)
            ]
        )
        return np.where(is_free, np.cumsum(is_free).reshape(is_free.shape) - 1, -1)

    @cached_property
    def column_names(self) -> list[tuple[int, str]]:
        """The camera and the name of each of those free columns."""
        return [
            (camera, name)
            for camera, terms in enumerate(self.terms)
            for name in (RIG_COLUMNS if self.is_mounted_freely[camera] else ()) + terms
        ]

    def lens_columns(self, camera: int) -> Ints:
        return self.camera_columns[camera, 6 : 6 + len(self.terms[camera])]

    @cached_property
    def setups(self) -> Any:
        setups = np.zeros(len(self.cameras), SETUP)
        setups["term_count"], setups["fitted_terms"][:, : self.slots.shape[1]] = (
            self.slots.shape[1],
            self.slots,
        )
        setups["loss"], setups["loss_scale"] = LOSSES[self.loss], self.loss_scale
        return setups


_FOCAL_POWERS = (2.0, 4.0, 1.0, 1.0, 6.0, 2.0, 4.0, 6.0)  # of k1 k2 p1 p2 k3 k4 k5 k6


@kernel
def stepped_lenses(lenses: Floats, slots: Ints, steps: Floats) -> Floats:
    """`steps` is (C, 6 + K), as `camera_columns`, and 0 where a term is held."""
    stepped = lenses.copy()
    for camera, lens in enumerate(stepped):
        for k, slot in enumerate(slots[camera]):
            if slot == models.FOCAL:
                lens[models.FY] += steps[camera, 6 + k] * (lens[models.FY] / lens[models.FX])
            lens[lens_slot(slot)] += steps[camera, 6 + k]
        # The same bending in pixels takes k1 ∝ f², k2 ∝ f⁴ and so on. Following that curve agrees with the
        # straight step to first order, and spares a wide lens hundreds of iterations.
        zoom = lens[models.FX] / lenses[camera, models.FX]
        for slot in slots[camera]:
            if models.K1 <= slot <= models.K6 and lens[models.FAMILY] == models.PERSPECTIVE and zoom > 0.0:
                power = _FOCAL_POWERS[slot - models.K1]
                lens[slot] = (lens[slot] - power * lenses[camera, slot] * (zoom - 1.0)) * zoom**power
    return stepped
