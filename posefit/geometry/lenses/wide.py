"""From a point (X, Y, Z) to the plane, for lenses that see past 90°: (x, y) = scale · (X, Y).

With ρ² = X² + Y² and d² = ρ² + Z²:

    fisheye (Kannala and Brandt)      scale = atan2(ρ, Z) / ρ
    unified (Mei)                     scale = 1 / (Z + ξ d)
    double sphere (Usenko et al.)     scale = 1 / (α e + (1 − α)(Z + ξ d)),  e² = ρ² + (Z + ξ d)²
    stereographic, under a spline     scale = 2 / (Z + d)

The unified model is the double sphere with α = 0, so one formula serves both.
"""

import math

from posefit.geometry.lenses.models import EQUIDISTANT, STEREOGRAPHIC, Pair, Terms
from posefit.geometry.vectors import Vector
from posefit.runtime.compiled import formula


@formula
def wide_scale(lens: Terms, rho_squared: float, z: float) -> tuple[Vector, Pair]:
    """(scale, ∂scale/∂X / X, ∂scale/∂Z), and (∂scale/∂ξ, ∂scale/∂α)."""
    d_squared = rho_squared + z * z
    if lens.family == EQUIDISTANT:
        if rho_squared < 1e-8 * z * abs(z):  # the series about the axis
            scale = (1.0 - rho_squared / (3.0 * d_squared)) / z
            return (scale, -2.0 / (3.0 * z * d_squared), -1.0 / d_squared), (0.0, 0.0)
        scale = math.atan2(math.sqrt(rho_squared), z) / math.sqrt(rho_squared)
        return (scale, (z / d_squared - scale) / rho_squared, -1.0 / d_squared), (0.0, 0.0)
    d = math.sqrt(d_squared)
    if lens.family == STEREOGRAPHIC:
        scale = 2.0 / (d + z)
        return (scale, -0.5 * scale * scale / d, -scale / d), (0.0, 0.0)
    xi, alpha = lens.sphere
    shifted = z + xi * d
    e = math.sqrt(rho_squared + shifted * shifted)
    scale = 1.0 / (alpha * e + (1.0 - alpha) * shifted)
    by_shifted = -scale * scale * (alpha * shifted / e + 1.0 - alpha)
    by_x = by_shifted * xi / d - scale * scale * alpha / e
    # Past the rim of a sphere shifted by more than its radius, the projection is not one-to-one.
    scale = scale if d + xi * z > 0.0 else math.nan
    by_sphere = by_shifted * d, scale * scale * (shifted - e)
    return (scale, by_x, by_shifted * (1.0 + xi * z / d)), by_sphere


@formula
def wide_ray(lens: Terms, x: float, y: float) -> Vector:
    """The unit ray that reaches (x, y); NaN where there is none."""
    r_squared = x * x + y * y
    if lens.family == EQUIDISTANT:
        angle = math.sqrt(r_squared) if r_squared < math.pi * math.pi else math.nan
        sine = math.sin(angle) / angle if angle != 0.0 else 1.0
        return sine * x, sine * y, math.cos(angle)
    if lens.family == STEREOGRAPHIC:
        length = 4.0 / (4.0 + r_squared)
        return length * x, length * y, 2.0 * length - 1.0
    xi, alpha = lens.sphere
    z = (1.0 - alpha * alpha * r_squared) / (
        alpha * math.sqrt(1.0 - (2.0 * alpha - 1.0) * r_squared) + 1.0 - alpha
    )
    length = (z * xi + math.sqrt(z * z + (1.0 - xi * xi) * r_squared)) / (z * z + r_squared)
    length = length if length > 0.0 else math.nan
    return length * x, length * y, length * z - xi
