"""The starts worth refining for each frame: every solver offers some, and the best distinct ones stay."""

import math
from typing import Any

import numpy as np

from posefit.geometry.lenses import models, projection
from posefit.geometry.rotation import (
    Quaternion,
    half_angle_cosine,
    matrix_from_quaternion,
    product,
    quaternion_at,
    store_quaternion,
)
from posefit.geometry.vectors import (
    ZERO,
    Vector,
    dot,
    plus,
    plus_outer,
    scaled,
    store_vector,
    times,
    vector_at,
)
from posefit.inference.criteria import pixel_size
from posefit.inference.thresholds import NEAR_A_LINE, ROTATION_THAT_MATTERS
from posefit.pnp.initial import sqpnp
from posefit.pnp.initial.p3p import solve_p3p
from posefit.pnp.initial.planar import mirror_rotation
from posefit.pnp.initial.rays import CLOUD, POINT, RAY_ROWS, column, fill_rays, write_start
from posefit.pnp.kernels import parameters
from posefit.pnp.kernels.judging import image_diagonal
from posefit.pnp.kernels.layout import GRID, MOST_ATTEMPTS, P3P, PLANAR, SQPNP, UNUSED
from posefit.runtime.arrays import Floats, Mask, Struct
from posefit.runtime.compiled import formula, kernel, on_stack, routine

FEW = 12
"""Below this count of points, minima may be many, and the search is wide unless their shape rules that out."""

Triple = tuple[int, int, int]

_CLUMP = 0.3  # points within this share of their radius of three places may have all the poses of three
_SAMPLE = 48  # of many points, so many give a start, unless they lie near a line
_SAME_OFFER = math.cos(ROTATION_THAT_MATTERS / 2)
_FAR_WORSE = 10.0  # times the best start's cost, or times the noise
_FACING_AWAY = 1e9  # the cost of such a start: it is tried only for want of another

_OFFERS = np.dtype(
    [
        ("cloud", CLOUD),
        ("count", "i8"),
        ("room", "i8"),
        ("poses", "f8", (MOST_ATTEMPTS, 7)),  # cam_from_cloud
        ("cost", "f8", (MOST_ATTEMPTS,)),
        ("source", "i8", (MOST_ATTEMPTS,)),
        ("triangle", "f8", (5, 7)),
    ],
    align=True,
)


def _even_rotations(count: int) -> Floats:
    """Quaternions spread over all rotations, along a spiral of two unrelated periods."""
    step = np.arange(count) + 0.5
    inner, outer = np.sqrt(step / count), np.sqrt(1 - step / count)
    first, second = 2 * np.pi * step / np.sqrt(2), 2 * np.pi * step / 1.533751168755204
    return np.column_stack(
        [inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)]
    )


_GRID = _even_rotations(72)


@kernel
def propose_starts(
    configs: Any, points: Floats, pixels: Floats, rejected: Mask, attempts: Any, most: int, wide: bool
) -> None:
    """For each frame of `pixels` (frames, n, 2), fill up to `most` of its unused `attempts`, best first."""
    config, offers, rays = configs[0], on_stack(_OFFERS), np.empty((RAY_ROWS, len(points)))
    cloud = offers.cloud
    for frame in range(len(pixels)):
        first = 0
        while attempts[frame, first].source != UNUSED:
            first += 1
        offers.count, offers.room = 0, most
        share = 1.0 if wide else min(1.0, _SAMPLE / len(points))
        fill_rays(cloud, rays, config.lens, points, pixels[frame], rejected, share)
        if share < 1.0 and not (cloud.count >= 2 * FEW and cloud.breadth > NEAR_A_LINE**2):
            fill_rays(cloud, rays, config.lens, points, pixels[frame], rejected, 1.0)
        corners, gap = _corners(cloud, rays)
        is_wide = wide or gap < _CLUMP * _CLUMP
        if cloud.count > 0:
            is_wide = _gather_offers(config, offers, rays, corners, is_wide)
        for k in range(_count_worth_refining(config, offers, is_wide)):
            q = quaternion_at(offers.poses[k])
            c = _backed_off(cloud, rays, config.lens, q, vector_at(offers.poses[k], 4))
            write_start(attempts[frame, first + k], cloud, offers.source[k], q, c, config.lens)
            attempts[frame, first + k].cost = offers.cost[k] / cloud.count


@routine
def _corners(cloud: Struct, rays: Floats) -> tuple[Triple, float]:
    """Three points far apart, and the most that any other is from the nearest of them, squared."""
    corners, chosen, gap = (0, 0, 0), (ZERO, ZERO, ZERO), 0.0
    for k in range(4 if cloud.count else 0):
        furthest, gap = 0, 0.0
        for i in range(cloud.count):
            point = column(rays, POINT, i)
            a, b, c = plus(point, -1.0, chosen[0]), plus(point, -1.0, chosen[1]), plus(point, -1.0, chosen[2])
            nearest = min(dot(a, a), min(dot(b, b), dot(c, c)))
            if nearest > gap:
                furthest, gap = i, nearest
        if k < 3:
            point = column(rays, POINT, furthest)
            corners = corners[1], corners[2], furthest
            chosen = (chosen[1], chosen[2], point) if k else (point, point, point)
    return corners, gap


@routine
def _gather_offers(config: Struct, offers: Struct, rays: Floats, corners: Triple, wide: bool) -> bool:
    """Returns whether every offer is worth refining."""
    cloud = offers.cloud
    sqpnp.fill_form(cloud, rays)

    sqpnp.solve_linear(cloud, 12)
    one, other = mirror_rotation(cloud.solved, 1.0), mirror_rotation(cloud.solved, -1.0)
    nearer = one if _free_cost(cloud, one) < _free_cost(cloud, other) else other
    _offer(config, offers, sqpnp.polish(cloud, nearer), SQPNP)

    is_thin = wide or _may_have_more_minima(config, offers, cloud.thickness)
    sqpnp.solve_linear(cloud, 9)
    for q in (mirror_rotation(cloud.solved, 1.0), mirror_rotation(cloud.solved, -1.0)):
        if is_thin or (
            _free_cost(cloud, q) < _FAR_WORSE * _alternative_cost(config, offers)
            and not _is_offered(offers, q)
        ):
            _offer(config, offers, sqpnp.polish(cloud, q), PLANAR)
        if is_thin:  # in pixels there may be two minima where the form has one
            _offer(config, offers, q, PLANAR)

    wide = wide or (is_thin and _may_have_more_minima(config, offers, cloud.breadth))
    if wide and cloud.count >= 3:
        count = cloud.count
        for k in range(1 if count == 3 else 4):
            first = k * count // 4
            triple = first, (first + count // 3) % count, (first + 2 * count // 3) % count
            for found in range(solve_p3p(rays, triple if k else corners, offers.triangle, True)):
                q = quaternion_at(offers.triangle[found])
                _offer(config, offers, q if count == 3 else sqpnp.polish(cloud, q), P3P)
    if wide or offers.count == 0:
        for k in range(len(_GRID)):
            if config.any_held:
                _offer(config, offers, quaternion_at(_GRID[k]), GRID)
            elif k % 6 == 0:
                _offer(config, offers, sqpnp.polish(cloud, quaternion_at(_GRID[k])), GRID)
    return is_thin


@formula
def _may_have_more_minima(config: Struct, offers: Struct, extent: float) -> bool:
    """Six or more points fix an affine camera along each axis whose squared `extent` looks far larger than a second
    solution's residuals. Three such axes leave one rotation, and two leave a plane's mirror poses.
    """
    count, c = offers.cloud.count, vector_at(offers.poses[0], 4)
    if count >= FEW or count < 6 or offers.count == 0 or config.any_held or config.term_count:
        return bool(count < FEW)
    pixel = pixel_size(image_diagonal(config, config.lens, 0.0)) / config.lens[models.FX]
    return not _alternative_cost(config, offers) + (_FAR_WORSE * pixel) ** 2 < count * extent / dot(c, c)


@formula
def _free_cost(cloud: Struct, q: Quaternion) -> float:
    cost = sqpnp.angular_cost(cloud, q, sqpnp.best_translation(cloud, q))
    return cost if cost >= 0.0 else _FACING_AWAY


@routine
def _is_offered(offers: Struct, q: Quaternion) -> bool:
    found = False
    for k in range(offers.count):
        found |= half_angle_cosine(quaternion_at(offers.poses[k]), q) > _SAME_OFFER
    return found


@routine
def _offer(config: Struct, offers: Struct, q: Quaternion, source: int) -> None:
    """Give q the held values and its best translation, and file it by cost unless it is there already."""
    cloud = offers.cloud
    q, c = _with_held_values(config, cloud, q) if config.any_held else (q, sqpnp.best_translation(cloud, q))
    cost = sqpnp.angular_cost(cloud, q, c)
    if math.isnan(q[0]) or _is_offered(offers, q):
        return
    cost = cost if 0.0 <= cost < _FACING_AWAY else _FACING_AWAY
    rank = offers.count
    offers.count = min(offers.count + 1, offers.room)
    while rank > 0 and cost < offers.cost[rank - 1]:
        if rank < offers.room:
            for k in range(7):
                offers.poses[rank, k] = offers.poses[rank - 1, k]
            offers.cost[rank], offers.source[rank] = offers.cost[rank - 1], offers.source[rank - 1]
        rank -= 1
    if rank < offers.room:
        store_quaternion(offers.poses[rank], q)
        store_vector(offers.poses[rank], 4, c)
        offers.cost[rank], offers.source[rank] = cost, source


@formula
def _with_held_values(config: Struct, cloud: Struct, q: Quaternion) -> tuple[Quaternion, Vector]:
    w, x, y, z = quaternion_at(cloud.cloud_from_world)
    centre, c = vector_at(cloud.centre, 0), scaled(cloud.radius, sqpnp.best_translation(cloud, q))
    cam_from_world = parameters.hold_by_rotating(config, product(q, (w, x, y, z)), c, centre)
    q = product(cam_from_world, (w, -x, -y, -z))
    c, covariance = sqpnp.best_translation(cloud, q), sqpnp.translation_covariance(cloud)
    for k in range(3):  # each held coordinate acts as an exact measurement of c
        is_held, normal, target = parameters.translation_condition(config, cam_from_world, centre, k)
        if is_held:
            give = times(covariance, normal)
            c = plus(c, (target / cloud.radius - dot(normal, c)) / dot(normal, give), give)
            covariance = plus_outer(covariance, scaled(-1.0 / dot(normal, give), give), give)
    return q, c


@formula
def _alternative_cost(config: Struct, offers: Struct) -> float:
    """With many points, a start that fits far worse than the best, and worse than the noise, is no second solution."""
    noise = config.noise / config.lens[models.FX] if config.noise_is_known else 0.0
    return _FAR_WORSE * offers.cost[0] + (_FAR_WORSE * noise) ** 2 if offers.count else math.inf


@formula
def _count_worth_refining(config: Struct, offers: Struct, wide: bool) -> int:
    limit = 0.5 * _FACING_AWAY
    if offers.count and not wide:
        limit = min(limit, _alternative_cost(config, offers))
    count = min(1, offers.count)
    while count < offers.count and offers.cost[count] < limit:
        count += 1
    return count


@routine
def _backed_off(cloud: Struct, rays: Floats, lens: Any, q: Quaternion, c: Vector) -> Vector:
    """c, moved along the optical axis until the lens sees every point."""
    rotation, stride = matrix_from_quaternion(q), 0.05
    terms, complexity = models.terms_of(lens), models.complexity_of(lens)
    for i in range(cloud.count):
        rotated = times(rotation, column(rays, POINT, i))
        while stride < 1e9 and not projection.project_point(terms, plus(rotated, 1.0, c), complexity)[4]:
            c = c[0], c[1], c[2] + stride
            stride *= 2.0
    return c
