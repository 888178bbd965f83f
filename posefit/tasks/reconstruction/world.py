"""The world that a reconstruction is given in: that of its survey, of its photos' GPS, or else an upright one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from posefit.errors import InputError, positive_number
from posefit.formats.bundle_files.survey_files import POSITION_SIGMA, with_survey
from posefit.formats.distances import read_distances
from posefit.formats.text import checked_size
from posefit.geometry.pose import Pose
from posefit.geometry.similarity import Similarity
from posefit.geometry.transforms import inverted, rotation_matrices
from posefit.inference.thresholds import WIDEST_ROTATION
from posefit.runtime.arrays import Floats
from posefit.scene.geodesy import Origin
from posefit.scene.scene import Scene
from posefit.scene.survey import Survey
from posefit.tasks.bundle.alignment import FEWEST_PLACES, align
from posefit.tasks.reconstruction.photos import Photo

_SIDEWAYS = {5: (-1, 0), 6: (-1, 0), 7: (1, 0), 8: (1, 0), 3: (0, 1), 4: (0, 1)}  # up, by EXIF's orientation


def gps_positions(photos: Sequence[Photo]) -> tuple[Floats, Origin | None]:
    """(n, 3), in metres east, north and up from the origin; NaN without a fix that has a height."""
    fixes = np.array(
        [each.info.gps[:3] if each.info and each.info.gps else [math.nan] * 3 for each in photos]
    )
    has_fix = np.isfinite(fixes).all(axis=1)
    if not has_fix.any():
        return np.full(fixes.shape, math.nan), None
    origin = Origin.amid(fixes[has_fix])
    fixes[has_fix], fixes[~has_fix] = origin.to_local(fixes[has_fix]), math.nan
    return fixes, origin


def upright(photos: Sequence[Photo], cam_from_model: Floats) -> Similarity:
    """To a world with z up, its origin amid the cameras, and their RMS distance from it as its unit.

    People hold a camera level from left to right. Where that does not fix the vertical, they look at the horizon.
    """
    rotations = rotation_matrices(cam_from_model)
    up_in_image = np.array(
        [_SIDEWAYS.get(each.info.orientation if each.info else 1, (0, -1)) for each in photos]
    )
    ups, sights = np.einsum("ni,nij->nj", up_in_image, rotations[:, :2]), rotations[:, 2]
    rights = np.cross(sights, ups)
    z = np.linalg.eigh(rights.T @ rights + 0.01 * sights.T @ sights)[1][:, 0]
    z *= math.copysign(1.0, (ups - sights).sum(axis=0) @ z)
    y = np.cross(z, rights[0])
    y /= np.linalg.norm(y)
    positions = inverted(cam_from_model)[:, 4:]
    scale, rotation = 1 / math.sqrt(positions.var(axis=0).sum()), np.array([np.cross(y, z), y, z])
    return Similarity(
        scale, Pose.from_matrix(np.column_stack([rotation, -scale * rotation @ positions.mean(axis=0)]))
    )


def check_measurements(scene: Scene, survey: dict[str, Any]) -> None:
    """Before the work. The points that distances name are not known until after it."""
    with_measurements(scene, survey | {"distances": None})
    if distances := survey.get("distances"):
        checked_size(Path(distances))


def with_measurements(scene: Scene, survey: dict[str, Any]) -> Scene:
    """`survey` has the keywords of `posefit.load`."""
    others = {name: value for name, value in survey.items() if name != "distances"}
    scene = with_survey(scene, [frame.name for frame in scene.frames], **others)
    if distances := survey.get("distances"):
        scene = replace(scene, distances=read_distances(Path(distances), scene.point_names))
    return scene


def with_gps(scene: Scene, photos: Sequence[Photo], survey: dict[str, Any]) -> Scene:
    """The scene placed by its photos' GPS; or with a warning, where that cannot fix its rotation."""
    positions, origin = gps_positions(photos)
    located = np.flatnonzero(np.isfinite(positions[:, 0]))
    if not len(located):
        return scene
    stated = np.array([each.info.gps.sigma if each.info and each.info.gps else math.nan for each in photos])
    usual = positive_number("position_sigma", survey.get("position_sigma", POSITION_SIGMA))
    sigmas = np.nan_to_num(stated[located], nan=usual)
    poses = [Pose(**scene.frames[index].start) for index in located]
    if not _fixes_rotation(poses, positions[located], float(np.median(sigmas))):
        cause = (
            "The photos' GPS is not used: its fixes are too few, too close together or too nearly on a line."
        )
        fix = "To place the model, give --control or --positions."
        return replace(scene, warnings=(*scene.warnings, ("gps_unused", f"{cause} {fix}")))
    names, none = tuple(scene.frames[index].name for index in located), np.zeros((0, 3))
    no_control = np.zeros(0, np.int64), none, none, np.zeros(0, bool)
    measured = Survey(*no_control, names, positions[located], sigmas[:, None].repeat(3, axis=1))
    return replace(scene, survey=measured, origin=origin)


def _fixes_rotation(poses: Sequence[Pose], measured: Floats, sigma: float) -> bool:
    """Judged by the model's positions, since noise alone would spread the measured ones."""
    if len(poses) < FEWEST_PLACES:
        return False
    in_model = np.array([pose.position for pose in poses])
    try:
        sight = np.mean([pose.rotation_matrix[2] for pose in poses], axis=0)
        world_from_model, may_be_mirrored = align(in_model, measured, sight)
    except InputError:
        return False
    offsets = world_from_model.scale * (in_model - in_model.mean(axis=0))
    least_inertia = np.linalg.eigvalsh(offsets.T @ offsets)[:2].sum()
    return bool(sigma**2 < least_inertia * math.radians(WIDEST_ROTATION / 2) ** 2) and not may_be_mirrored
