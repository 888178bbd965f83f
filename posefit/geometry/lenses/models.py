"""The lens models, and the one array in which kernels take any of them."""

import math
from typing import Any, Literal, NamedTuple, cast

from posefit.errors import InputError, suggestion
from posefit.geometry.vectors import Vector
from posefit.runtime.compiled import formula

# The array's slots. Those that a model lacks are 0.
FX, FY, CX, CY, SKEW, K1, K2, P1, P2, K3, K4, K5, K6, S1, S2, S3, S4, TAU_X, TAU_Y = range(19)
QUARTIC, XI, ALPHA = range(19, 22)
FAMILY, FIELD = 22, 23  # derived: the projection, and the r² up to which the distortion is monotonic
FOCAL = 24
"""A parameter to fit: fx and fy together, in their present ratio. Its slot stays 0; Jacobians have a column for it."""
SPLINE = 25
"""The key of the lens's `Spline`; 0 without one."""
LENS_SIZE = 26
UNCHECKED = -1.0
"""As the field of a lens that is being fitted: its distortion may be non-monotonic until the fit converges."""

PERSPECTIVE, EQUIDISTANT, UNIFIED, DOUBLE_SPHERE, STEREOGRAPHIC = range(5)

LINEAR = ("fx", "fy", "cx", "cy", "skew")
OPENCV_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "tau_x", "tau_y")
TERMS = (*LINEAR, *OPENCV_TERMS, "xi", "alpha")
MOST_TERMS = len(LINEAR + OPENCV_TERMS)


class Model(NamedTuple):
    family: int
    slots: dict[str, int]  # of its intrinsics, in their public order


def _model(family: int, **distortion: int) -> Model:
    return Model(family, {name: slot for slot, name in enumerate(LINEAR)} | distortion)


def _opencv(count: int) -> Model:
    return _model(PERSPECTIVE, **{name: K1 + index for index, name in enumerate(OPENCV_TERMS[:count])})


LensModel = Literal[
    "pinhole",
    "radial",
    "opencv4",
    "opencv5",
    "opencv8",
    "opencv12",
    "opencv14",
    "fisheye",
    "unified",
    "double_sphere",
    "spline",
]
"""The keys of `MODELS`, for type checkers."""

MODELS = {
    "pinhole": _opencv(0),
    "radial": _opencv(2),
    **{f"opencv{count}": _opencv(count) for count in (4, 5, 8, 12, 14)},
    "fisheye": _model(EQUIDISTANT, k1=K1, k2=K2, k3=K3, k4=QUARTIC),
    "unified": _model(UNIFIED, xi=XI, k1=K1, k2=K2, p1=P1, p2=P2),
    "double_sphere": _model(DOUBLE_SPHERE, xi=XI, alpha=ALPHA),
    "spline": _model(STEREOGRAPHIC, k1=K1, p1=P1, p2=P2),  # a cubic grid can stand in for these exactly
}


def lens_model(name: object, place: str = "model") -> LensModel:
    if not isinstance(name, str) or name not in MODELS:
        raise InputError(place, f"{name!r} is not a lens model. {suggestion(name, MODELS)}")
    return cast(LensModel, name)


SPHERE_INITIAL_GUESSES = {"unified": {"xi": 1.0}, "double_sphere": {"xi": -0.2, "alpha": 0.6}}
"""An initial guess, typical of a fisheye. At 0 they could not be told from the focal length."""

PLAIN, EXTENDED, WIDE, SPLINED = range(4)
"""How much arithmetic a lens needs: up to k3; all of OpenCV's terms; another family; or that and a spline."""

Pair = tuple[float, float]
Jacobian = tuple[float, float, float, float]  # a 2×2 Jacobian, row by row


class Terms(NamedTuple):
    """The intrinsics as scalars, so that a loop over points reads no memory for it."""

    linear: tuple[float, float, float, float, float]
    radial: Vector
    tangential: Pair
    rational: Vector
    prism: tuple[float, float, float, float]
    tilt: tuple[float, float, float, float]  # cos and sin of tau_x, then of tau_y
    quartic: float
    sphere: Pair  # xi, alpha
    family: float
    field: float
    spline: float


@formula
def terms_of(lens: Any) -> Terms:
    tilt = (1.0, 0.0, 1.0, 0.0)
    if lens[TAU_X] != 0.0 or lens[TAU_Y] != 0.0:
        tilt = (math.cos(lens[TAU_X]), math.sin(lens[TAU_X]), math.cos(lens[TAU_Y]), math.sin(lens[TAU_Y]))
    return Terms(
        (lens[FX], lens[FY], lens[CX], lens[CY], lens[SKEW]),
        (lens[K1], lens[K2], lens[K3]),
        (lens[P1], lens[P2]),
        (lens[K4], lens[K5], lens[K6]),
        (lens[S1], lens[S2], lens[S3], lens[S4]),
        tilt,
        lens[QUARTIC],
        (lens[XI], lens[ALPHA]),
        lens[FAMILY],
        lens[FIELD],
        lens[SPLINE],
    )


@formula
def complexity_of(lens: Any) -> int:
    if lens[FAMILY] != PERSPECTIVE:
        return SPLINED if lens[SPLINE] != 0.0 else WIDE
    extended_terms = 0.0
    for slot in range(K4, QUARTIC):
        extended_terms += abs(lens[slot])
    return EXTENDED if extended_terms > 0.0 else PLAIN


@formula
def step_term(before: Any, slot: int, step: float, after: Any) -> None:
    """Under `FOCAL`, fy keeps its ratio to fx. Equal ones stay one number, which fy · fx′ / fx would not ensure."""
    if slot == FOCAL:
        fx, fy = before[FX], before[FY]
        after[FX] = fx + step
        after[FY] = after[FX] if fy == fx else fy + step * (fy / fx)
    else:
        after[slot] = before[slot] + step
