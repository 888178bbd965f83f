"""The Brown-Conrady lens family, as OpenCV defines it: `pinhole`, `radial` and `opencv*`.

    (x, y) = (X, Y) / Z,  q = x² + y²
    gain = (1 + k1 q + k2 q² + k3 q³) / (1 + k4 q + k5 q² + k6 q³)
    x' = x gain + 2 p1 x y + p2 (q + 2 x²) + s1 q + s2 q²
    y' = y gain + p1 (q + 2 y²) + 2 p2 x y + s3 q + s4 q²
    (x", y") = (x', y') projected on a sensor tilted by tau_x and tau_y
    u = fx x" + skew y" + cx,  v = fy y" + cy

Kernels take a lens as one array: `TERMS`, zero where unused, then its field (see `widest_field`).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from posefit.engine.arrays import Floats
from posefit.engine.compiled import formula, routine
from posefit.geometry.vectors import Vector, unit

LINEAR = ("fx", "fy", "cx", "cy", "skew")
DISTORTION = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "tau_x", "tau_y")
TERMS = LINEAR + DISTORTION
MODELS = {"pinhole": 0, "radial": 2, **{f"opencv{count}": count for count in (4, 5, 8, 12, 14)}}
"""How many of `DISTORTION` each model has."""

FX, FY, CX, CY, SKEW, K1, K2, P1, P2, K3, K4, K5, K6, S1, S2, S3, S4, TAU_X, TAU_Y, FIELD = range(20)
LENS_SIZE = FIELD + 1
FOCAL = FIELD
"""As a direction of change: fx and fy together, in their present ratio."""

Pair = tuple[float, float]
Slopes = tuple[float, float, float, float]  # a 2×2 Jacobian, row by row


class Terms(NamedTuple):
    """A lens as scalars, so that a loop over points reads no memory for it."""

    linear: tuple[float, float, float, float, float]
    radial: Vector
    tangential: Pair
    rational: Vector
    prism: Slopes
    tilt: Slopes  # cos and sin of tau_x, then of tau_y
    field: float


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
        lens[FIELD],
    )


@formula
def is_extended(lens: Any) -> bool:
    """Whether any term past k3 is in use. Most lenses have none, and skip half the arithmetic."""
    used = 0.0
    for term in range(K4, FIELD):
        used += abs(lens[term])
    return used > 0.0


@formula
def _cubic(k: Vector, q: float) -> Pair:
    """1 + k₁q + k₂q² + k₃q³, and its slope."""
    return 1.0 + q * (k[0] + q * (k[1] + q * k[2])), k[0] + q * (2.0 * k[1] + 3.0 * q * k[2])


@formula
def _distort(lens: Terms, x: float, y: float, extended: bool) -> tuple[float, float, Slopes]:
    """(x', y') and their slopes by (x, y)."""
    p1, p2 = lens.tangential
    q = x * x + y * y
    gain, slope = _cubic(lens.radial, q)
    shift_x, shift_y, shift_x_by_q, shift_y_by_q = p2, p1, p2, p1  # the shifts are these times q
    if extended:
        divisor, divisor_slope = _cubic(lens.rational, q)
        gain /= divisor
        slope = (slope - gain * divisor_slope) / divisor
        s1, s2, s3, s4 = lens.prism
        shift_x, shift_x_by_q = p2 + s1 + s2 * q, p2 + s1 + 2.0 * s2 * q
        shift_y, shift_y_by_q = p1 + s3 + s4 * q, p1 + s3 + 2.0 * s4 * q
    gain += 2.0 * (p1 * y + p2 * x)
    gain_by_x, gain_by_y = 2.0 * (slope * x + p2), 2.0 * (slope * y + p1)
    slopes = (
        gain + x * (gain_by_x + 2.0 * shift_x_by_q),
        x * gain_by_y + 2.0 * shift_x_by_q * y,
        y * gain_by_x + 2.0 * shift_y_by_q * x,
        gain + y * (gain_by_y + 2.0 * shift_y_by_q),
    )
    return x * gain + shift_x * q, y * gain + shift_y * q, slopes


@formula
def _tilt(lens: Terms, x: float, y: float) -> tuple[float, float, Slopes, float]:
    """(x", y"), their slopes by (x', y'), and 1 / the projective divisor."""
    cos_x, sin_x, cos_y, sin_y = lens.tilt
    shrink = 1.0 / (sin_y * x - cos_y * sin_x * y + cos_y * cos_x)
    new_x, new_y = cos_x * x * shrink, (cos_y * y - sin_x * sin_y * x) * shrink
    slopes = (
        (cos_x - new_x * sin_y) * shrink,
        new_x * cos_y * sin_x * shrink,
        -(sin_x + new_y) * sin_y * shrink,
        cos_y * (1.0 + new_y * sin_x) * shrink,
    )
    return new_x, new_y, slopes, shrink


@formula
def _chain(outer: Slopes, inner: Slopes) -> Slopes:
    a, b, c, d = outer
    e, f, g, h = inner
    return a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h


@formula
def image_of(lens: Terms, point: Vector, extended: bool) -> tuple[float, float, Vector, Vector, bool]:
    """A point in the camera's frame: its u and v, their gradients by it, and whether it can be seen."""
    near = 1.0 / point[2]
    x, y = point[0] * near, point[1] * near
    sensor_x, sensor_y, slopes = _distort(lens, x, y, extended)
    if extended:
        sensor_x, sensor_y, tilt_slopes, _ = _tilt(lens, sensor_x, sensor_y)
        slopes = _chain(tilt_slopes, slopes)
    fx, fy, cx, cy, skew = lens.linear
    a, b, c, d = slopes
    u_by_x, u_by_y = (fx * a + skew * c) * near, (fx * b + skew * d) * near
    v_by_x, v_by_y = fy * c * near, fy * d * near
    return (
        fx * sensor_x + skew * sensor_y + cx,
        fy * sensor_y + cy,
        (u_by_x, u_by_y, -(u_by_x * x + u_by_y * y)),
        (v_by_x, v_by_y, -(v_by_x * x + v_by_y * y)),
        in_field(lens.field, point) & (a * d > b * c),
    )


@formula
def in_field(field: float, point: Vector) -> bool:
    near = 1.0 / point[2]
    x, y = point[0] * near, point[1] * near
    return (near > 0.0) & (x * x + y * y < field)


@routine
def pixel_by_term(lens: Terms, point: Vector, term: int) -> Pair:
    """The slope of (u, v) by one of `TERMS`, or by `FOCAL`."""
    x, y = point[0] / point[2], point[1] / point[2]
    bent_x, bent_y, _ = _distort(lens, x, y, True)
    sensor_x, sensor_y, (a, b, c, d), shrink = _tilt(lens, bent_x, bent_y)
    fx, fy, _, _, skew = lens.linear
    if term == FOCAL:
        return sensor_x, sensor_y * fy / fx
    if term <= SKEW:
        return (sensor_x, 0.0, 1.0, 0.0, sensor_y)[term], (0.0, sensor_y, 0.0, 1.0, 0.0)[term]
    if term >= TAU_X:
        dx, dy = _tilted_by_angle(lens, (bent_x, bent_y), (sensor_x, sensor_y), term)
        dx, dy = dx * shrink, dy * shrink
    else:
        dx, dy = _distorted_by_term(lens, x, y, term)
        dx, dy = a * dx + b * dy, c * dx + d * dy
    return fx * dx + skew * dy, fy * dy


@formula
def _distorted_by_term(lens: Terms, x: float, y: float, term: int) -> Pair:
    q = x * x + y * y
    if term == P1:
        return 2.0 * x * y, q + 2.0 * y * y
    if term == P2:
        return q + 2.0 * x * x, 2.0 * x * y
    if term >= S1:
        return (q, q * q, 0.0, 0.0)[term - S1], (0.0, 0.0, q, q * q)[term - S1]
    divisor = _cubic(lens.rational, q)[0]
    gain = (q, q * q, 0.0, 0.0, q * q * q, q, q * q, q * q * q)[term - K1] / divisor
    if term >= K4:
        gain *= -_cubic(lens.radial, q)[0] / divisor
    return x * gain, y * gain


@formula
def _tilted_by_angle(lens: Terms, before: Pair, after: Pair, term: int) -> Pair:
    """The slope of (x", y") by a tilt angle, times the projective divisor."""
    cos_x, sin_x, cos_y, sin_y = lens.tilt
    x, y = before
    if term == TAU_X:
        dx, dy, dw = -sin_x * x, -cos_x * sin_y * x, -cos_y * (cos_x * y + sin_x)
    else:
        dx, dy, dw = 0.0, -sin_x * cos_y * x - sin_y * y, cos_y * x + sin_y * (sin_x * y - cos_x)
    return dx - after[0] * dw, dy - after[1] * dw


@routine
def ray_through(lens: Terms, u: float, v: float, extended: bool, tolerance: float) -> Vector:
    """The unit ray that lands within `tolerance` focal lengths of (u, v); NaN where none does.

    Newton's method from the axis, halving each step that leaves the field or lands no nearer, so
    it stays on the sheet of the lens that holds the axis.
    """
    fx, fy, cx, cy, skew = lens.linear
    x, y, dy = 0.0, 0.0, (v - cy) / fy
    dx = (u - cx - skew * dy) / fx
    enough = (tolerance * fx) ** 2 * (1.0 + dx * dx + dy * dy)
    miss = math.inf
    for _ in range(200):
        at_u, at_v, (a, b, _), (c, d, _), seen = image_of(lens, (x + dx, y + dy, 1.0), extended)
        du, dv = u - at_u, v - at_v
        if seen and du * du + dv * dv < miss:
            x, y, miss = x + dx, y + dy, du * du + dv * dv
            dx, dy = (d * du - b * dv) / (a * d - b * c), (a * dv - c * du) / (a * d - b * c)
            if miss <= enough:
                return unit((x + dx, y + dy, 1.0))
        else:
            dx, dy = 0.5 * dx, 0.5 * dy
    return math.nan, math.nan, math.nan


def widest_field(lens: Floats) -> float:
    """The q at which the radial part first folds back or meets a pole. Past it the model is no lens."""
    if not lens[[K1, K2, K3, K4, K5, K6]].any():
        return math.inf
    top, bottom = Polynomial([1, *lens[[K1, K2, K3]]]), Polynomial([1, *lens[[K4, K5, K6]]])
    # The numerator of d(r·gain)/dr.
    growth = top * bottom + Polynomial([0, 2]) * (top.deriv() * bottom - top * bottom.deriv())
    # Roots in 1/q: the leading coefficient is then 1, however small the last terms are.
    roots = np.concatenate([np.roots(growth.coef), np.roots(bottom.coef)])
    largest = float(roots.real[roots.imag == 0].max(initial=0.0))
    return 1 / largest if largest > 1e-100 else math.inf
