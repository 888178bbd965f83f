"""A view's pose, as the product of its camera's, its frame's and its target's; and its Jacobian by each of them."""

from typing import Any

import numpy as np

from posefit.adjustment.views import CAMERA, FRAME, TARGET, State, Views
from posefit.geometry.rotation import Quaternion, matrix_from_quaternion, product, quaternion_at
from posefit.geometry.vectors import Vector, axis, cross, plus, store_vector, times, transposed, vector_at
from posefit.runtime.arrays import Floats, Ints
from posefit.runtime.compiled import formula, kernel, routine

Transform = tuple[Quaternion, Vector]
Chain = tuple[Transform, Transform, Transform]
"""Those of a view's frame, camera and target."""


@formula
def chain_of(row: Ints, frames: Floats, extrinsics: Floats, targets: Floats) -> Chain:
    return (
        _transform_at(frames[row[FRAME]]),
        _transform_at(extrinsics[row[CAMERA]]),
        _transform_at(targets[row[TARGET]]),
    )


@formula
def _transform_at(pose: Floats) -> Transform:
    return quaternion_at(pose), vector_at(pose, 4)


@formula
def view_pose(chain: Chain) -> Transform:
    """cam_from_target, about `view_centre`."""
    (rig_from_world, centre_in_rig), (cam_from_rig, rig_in_cam), (world_from_target, _) = chain
    centre_in_cam = plus(times(matrix_from_quaternion(cam_from_rig), centre_in_rig), 1.0, rig_in_cam)
    return product(product(cam_from_rig, rig_from_world), world_from_target), centre_in_cam


@formula
def view_centre(target: Transform, centre_in_world: Floats) -> Vector:
    """The frame's centre, in the target's coordinates."""
    return times(
        transposed(matrix_from_quaternion(target[0])), plus(vector_at(centre_in_world, 0), -1.0, target[1])
    )


@routine
def fill_view_map(view_map: Any, chain: Chain, basis: Floats, centre: Floats) -> None:
    """Row j becomes the view's rotation and translation along the frame's free direction j.

    Rows 6 to 11 are those along the camera's six axes, and rows 12 to 17 along the target's.
    """
    frame, camera, target = chain
    cam_from_rig = matrix_from_quaternion(camera[0])
    cam_from_world = matrix_from_quaternion(product(camera[0], frame[0]))
    camera_lever, target_lever = times(cam_from_rig, frame[1]), plus(vector_at(centre, 0), -1.0, target[1])
    for j in range(6):
        store_vector(view_map[j], 0, times(cam_from_rig, vector_at(basis[j], 0)))
        store_vector(view_map[j], 3, times(cam_from_rig, vector_at(basis[j], 3)))
        store_vector(view_map[6 + j], 0, axis(j))
        store_vector(view_map[6 + j], 3, _motion(j, camera_lever))
        store_vector(view_map[12 + j], 0, times(cam_from_world, axis(j)))
        store_vector(view_map[12 + j], 3, times(cam_from_world, _motion(j, target_lever)))


@formula
def _motion(j: int, lever: Vector) -> Vector:
    """How a point moves under a rotation about axis j, or from j = 3 on, a translation."""
    return cross(axis(j), lever) if j < 3 else axis(j - 3)


@kernel
def view_geometry(
    chains: Ints, frames: Floats, extrinsics: Floats, targets: Floats, centres: Floats
) -> tuple[Floats, Floats]:
    """Each view's target_from_cam: its rotation (V, 3, 3), and the camera's position (V, 3)."""
    rotations, positions = np.empty((len(chains), 3, 3)), np.empty((len(chains), 3))
    for view, row in enumerate(chains):
        chain = chain_of(row, frames, extrinsics, targets)
        q, centre_in_cam = view_pose(chain)
        rotation = transposed(matrix_from_quaternion(q))
        centre = view_centre(chain[TARGET], centres[row[FRAME]])
        store_vector(positions[view], 0, plus(centre, -1.0, times(rotation, centre_in_cam)))
        for k in range(3):
            store_vector(rotations[view, k], 0, rotation[k])
    return rotations, positions


def points_in_cam(views: Views, state: State, centres: Floats) -> Floats:
    """(N, 3): each observation's point, in its camera's frame."""
    rotations, positions = view_geometry(views.chain, *state.chain, centres)
    offsets = state.points.take(views.point_idx, axis=0) - positions.repeat(views.counts, axis=0)
    return np.asarray(np.einsum("nij,ni->nj", rotations.repeat(views.counts, axis=0), offsets))
