"""A lens's three steps in a chain, forwards with Jacobians, and backwards.

`complexity` comes from `complexity_of`. Where it is a constant, the arithmetic that it excludes is not compiled.
"""

import math

from posefit.geometry.lenses import brown, spline
from posefit.geometry.lenses.models import (
    ALPHA,
    FOCAL,
    FY,
    PERSPECTIVE,
    PLAIN,
    SKEW,
    SPLINED,
    TAU_X,
    TAU_Y,
    UNCHECKED,
    WIDE,
    XI,
    Jacobian,
    Pair,
    Terms,
)
from posefit.geometry.lenses.wide import wide_ray, wide_scale
from posefit.geometry.vectors import Vector, unit
from posefit.runtime.compiled import formula, routine

Projection = tuple[float, float, Vector, Vector, bool]
"""u and v; their gradients by the point in the camera's frame; and whether the lens sees the point."""


@formula
def _distorted(lens: Terms, x: float, y: float, complexity: int) -> tuple[float, float, Jacobian, bool]:
    """(x', y'), their Jacobian by (x, y), and whether the point is within the field."""
    new_x, new_y, (a, b, c, d) = brown.distort(lens, x, y, complexity != PLAIN)
    if complexity == SPLINED:
        dx, dy, (e, f, g, h), is_within = spline.correction(lens.spline, x, y)
        return new_x + dx, new_y + dy, (a + e, b + f, c + g, d + h), is_within
    return new_x, new_y, (a, b, c, d), x * x + y * y < lens.field


@formula
def _pixel_of(lens: Terms, x: float, y: float, complexity: int) -> tuple[float, float, Jacobian, bool]:
    """From the plane: u and v, their Jacobian by (x, y), and whether the distortion is valid here."""
    sensor_x, sensor_y, jacobian, is_within = _distorted(lens, x, y, complexity)
    if complexity != PLAIN:
        sensor_x, sensor_y, tilt_jacobian, _ = brown.tilt(lens, sensor_x, sensor_y)
        jacobian = brown.chain(tilt_jacobian, jacobian)
    fx, fy, cx, cy, skew = lens.linear
    a, b, c, d = jacobian
    is_valid = (is_within & (a * d > b * c)) | (lens.field == UNCHECKED)
    return (
        fx * sensor_x + skew * sensor_y + cx,
        fy * sensor_y + cy,
        (fx * a + skew * c, fx * b + skew * d, fy * c, fy * d),
        is_valid,
    )


@formula
def project_point(lens: Terms, point: Vector, complexity: int) -> Projection:
    x, y, z = point
    scale = 1.0 / z
    by_x, by_z, is_monotonic = 0.0, -scale * scale, True
    if complexity >= WIDE:
        rho_squared = x * x + y * y
        scale, by_x, by_z = wide_scale(lens, rho_squared, z)[0]
        # The radius grows with the angle.
        is_monotonic = z * (scale + rho_squared * by_x) > rho_squared * by_z
    u, v, (a, b, c, d), is_valid = _pixel_of(lens, x * scale, y * scale, complexity)
    u_by_scale, v_by_scale = a * x + b * y, c * x + d * y
    a, b, c, d = a * scale, b * scale, c * scale, d * scale
    if complexity >= WIDE:
        a, b = a + u_by_scale * by_x * x, b + u_by_scale * by_x * y
        c, d = c + v_by_scale * by_x * x, d + v_by_scale * by_x * y
    return u, v, (a, b, u_by_scale * by_z), (c, d, v_by_scale * by_z), (scale > 0.0) & is_monotonic & is_valid


@formula
def pixel_by_term(lens: Terms, point: Vector, slot: int, complexity: int) -> Pair:
    """The derivative of (u, v) by the intrinsic in a slot, or by `FOCAL`."""
    scale, by_sphere = 1.0 / point[2], (0.0, 0.0)
    if complexity >= WIDE:
        (scale, _, _), by_sphere = wide_scale(lens, point[0] * point[0] + point[1] * point[1], point[2])
    x, y = point[0] * scale, point[1] * scale
    # No other term's derivative depends on a spline, which is costly.
    needed = complexity if slot <= FY or slot in (SKEW, FOCAL) else min(complexity, WIDE)
    distorted_x, distorted_y, distortion_jacobian, _ = _distorted(lens, x, y, needed)
    sensor_x, sensor_y, jacobian, inverse_w = distorted_x, distorted_y, (1.0, 0.0, 0.0, 1.0), 1.0
    if complexity != PLAIN:
        sensor_x, sensor_y, jacobian, inverse_w = brown.tilt(lens, distorted_x, distorted_y)
    fx, fy, _, _, skew = lens.linear
    if slot == FOCAL:
        return sensor_x, sensor_y * fy / fx
    if slot <= SKEW:
        return (sensor_x, 0.0, 1.0, 0.0, sensor_y)[slot], (0.0, sensor_y, 0.0, 1.0, 0.0)[slot]
    if TAU_X <= slot <= TAU_Y:
        dx, dy = brown.tilted_by_angle(lens, (distorted_x, distorted_y), (sensor_x, sensor_y), slot)
        dx, dy = dx * inverse_w, dy * inverse_w
    else:
        if XI <= slot <= ALPHA:
            change, jacobian = by_sphere[slot - XI], brown.chain(jacobian, distortion_jacobian)
            dx, dy = point[0] * change, point[1] * change
        else:
            dx, dy = brown.distorted_by_term(lens, x, y, slot)
        dx, dy = jacobian[0] * dx + jacobian[1] * dy, jacobian[2] * dx + jacobian[3] * dy
    return fx * dx + skew * dy, fy * dy


@formula
def pinhole_guess(lens: Terms, u: float, v: float, tolerance: float) -> tuple[float, float, float]:
    """(x, y) if there were no distortion, and the squared error in pixels that `tolerance` allows there."""
    fx, fy, cx, cy, skew = lens.linear
    y = (v - cy) / fy
    x = (u - cx - skew * y) / fx
    return x, y, tolerance * tolerance * fx * fx * (1.0 + x * x + y * y)


@formula
def newton_step(
    lens: Terms, u: float, v: float, x: float, y: float, complexity: int
) -> tuple[float, float, float]:
    """The step from (x, y) towards the pixel (u, v), and the squared error before it: NaN where invalid."""
    at_u, at_v, (a, b, c, d), is_valid = _pixel_of(lens, x, y, complexity)
    du, dv, determinant = u - at_u, v - at_v, a * d - b * c
    squared_error = du * du + dv * dv if is_valid else math.nan
    return (d * du - b * dv) / determinant, (a * dv - c * du) / determinant, squared_error


@formula
def ray_from_plane(lens: Terms, x: float, y: float) -> Vector:
    return unit((x, y, 1.0)) if lens.family == PERSPECTIVE else wide_ray(lens, x, y)


@routine
def unproject_pixel(lens: Terms, u: float, v: float, complexity: int, tolerance: float) -> Vector:
    """The unit ray that lands within `tolerance` focal lengths of (u, v); NaN where none does.

    Newton's method from the axis, halving each step that leaves the valid field or lands no nearer,
    so that it stays where the distortion is monotonic.
    """
    x, y, least_error = 0.0, 0.0, math.inf
    dx, dy, allowed_error = pinhole_guess(lens, u, v, tolerance)
    for _ in range(200):
        next_dx, next_dy, error = newton_step(lens, u, v, x + dx, y + dy, complexity)
        if error < least_error:
            x, y, dx, dy, least_error = x + dx, y + dy, next_dx, next_dy, error
            if error <= allowed_error:
                return ray_from_plane(lens, x + dx, y + dy)
        else:
            dx, dy = 0.5 * dx, 0.5 * dy
    return math.nan, math.nan, math.nan
