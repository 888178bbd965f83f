"""From the names in a scene's `freeze`, `free` and `priors` to what they say of each frame, camera and point.

A name is `[owner.]parameter`. The owner is a camera's name or `frame.NAME`; `point.NAME` stands for a whole point.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from posefit.errors import InputError, suggestion
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import TERMS, lens_model
from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Floats, Ints, Mask
from posefit.scene.constraints import Constraints, expand_groups, read_start, resolve
from posefit.scene.scene import Frame, Scene, SceneCamera

_LENS_NAMES = {"f", *TERMS, "intrinsics", "focal", "principal_point", "distortion"}
_ANY_LENS = Camera("opencv14", f=1, cx=0, cy=0)  # its terms are suggested for a misspelt name


class Named(NamedTuple):
    """Names without their owner."""

    freeze: list[str]
    free: list[str]
    priors: dict[str, Any]


class KnownPoints(NamedTuple):
    """What is known of some points in a bundle. All others are free."""

    point_idx: Ints  # (m,)
    coordinates: Floats  # (m, 3), finite
    sigma: Floats  # (m, 3); 0 where a coordinate is held, and infinite where it is free


class SceneNames:
    """Making one refuses every name whose owner is not in the scene."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        # By kind and owner.
        self._named: dict[tuple[str, str], Named] = defaultdict(lambda: Named([], [], {}))
        for key, names in ("freeze", scene.freeze), ("free", scene.free), ("priors", scene.priors):
            for name in names:
                kind, owner, bare = self._parsed(key, name)
                if key == "priors":
                    self._named[kind, owner].priors[bare] = scene.priors[name]
                else:
                    getattr(self._named[kind, owner], key).append(bare)

    def _parsed(self, key: str, name: str) -> tuple[str, str, str]:
        """The kind of parameter, its owner and its own name."""
        scene, (owner, _, bare) = self._scene, name.rpartition(".")
        if name.startswith("point."):
            if name.removeprefix("point.") not in self._point_rows:
                raise InputError(key, f"'{name}' names no point. Use a name from points.")
            if key == "priors" or (key == "free" and len(scene.frames) < 2):
                raise InputError(
                    key, f"'{name}': to let a point move, give it a sigma in the table of points."
                )
            return "point", "", name.removeprefix("point.")
        if owner and owner not in self._owners:
            raise InputError(
                key, f"'{owner}' is no camera or frame. {suggestion(owner, list(self._owners)[:20])}"
            )
        kind = "lens" if bare in _LENS_NAMES else bare if bare in ("rig", "points") else "pose"
        is_of_frame = owner.startswith("frame.")
        if kind in ("lens", "rig") and is_of_frame:
            return kind, self._sole_camera(key, name, owner), bare
        if kind == "pose" and owner and not is_of_frame and self._is_rig:
            raise InputError(
                key,
                f"'{name}' is no term of a lens, and a camera's pose in a rig is held or fitted as a whole. "
                f"Use {owner}.rig for that, or {bare} alone for the pose of every frame.",
            )
        return kind, owner, bare

    @cached_property
    def _point_rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self._scene.point_names)}

    @cached_property
    def _owners(self) -> dict[str, list[Frame]]:
        """Each camera's and each frame's photos."""
        owners: dict[str, list[Frame]] = {camera.name: [] for camera in self._scene.cameras}
        for photo in self._scene.frames:
            owners[self._scene.cameras[photo.camera_idx].name].append(photo)
            owners.setdefault(f"frame.{photo.name}", []).append(photo)
        return owners

    @cached_property
    def _is_rig(self) -> bool:
        scene = self._scene
        return len(scene.pose_idx) < len(scene.frames) or any(each.pose for each in scene.cameras[1:])

    def _sole_camera(self, key: str, name: str, frame: str) -> str:
        camera = self._scene.cameras[self._owners[frame][0].camera_idx].name
        if len(self._owners[frame]) > 1 or len(self._owners[camera]) > 1:
            fix = f"Use {camera}.{name.rpartition('.')[2]} for all of that camera's frames."
            raise InputError(key, f"'{name}' belongs to a camera, and not to this frame alone. {fix}")
        return camera

    def named(self, kind: str, *owners: str) -> Named:
        """What is said of these owners, and of all."""
        merged = Named([], [], {})
        for owner in ("", *owners) if self._named else ():
            if own := self._named.get((kind, owner)):
                merged.freeze.extend(own.freeze)
                merged.free.extend(own.free)
                merged.priors.update(own.priors)
        return merged

    def _of_pose(self, photo: Frame) -> Named:
        return self.named("pose", self._scene.cameras[photo.camera_idx].name, f"frame.{photo.name}")

    def of_photo(self, photo: Frame) -> Constraints:
        """For a photo that is fitted on its own: its pose and its lens."""
        camera = self._scene.cameras[photo.camera_idx]
        pose, lens, points = self._of_pose(photo), self.named("lens", camera.name), self.named("points")
        freeze, free = pose.freeze + lens.freeze, pose.free + lens.free + points.free
        return resolve(camera.camera, read_start(photo.start), freeze, free, pose.priors | lens.priors)

    def of_frames(self) -> dict[int, Constraints]:
        """Of each pose that has frozen values or priors, by its index."""
        if not any(kind == "pose" for kind, _ in self._named):
            return {}
        found = {}
        for index, photo in enumerate(self._scene.first_photos):
            if any(named := self._of_pose(photo)):
                found[index] = resolve(_ANY_LENS, read_start(photo.start), *named)
        return {index: each for index, each in found.items() if each.frozen or each.priors}

    def of_lens(self, index: int, camera: Camera | None = None) -> Constraints:
        """For a camera that many frames share. `camera` is another model in its place."""
        entry = self._scene.cameras[index]
        camera, (freeze, free, priors) = camera or entry.camera, self.named("lens", entry.name)
        free += entry.free
        if camera.focal == "known" and not priors:
            return _of_known_lens(camera.model, camera.square, tuple(freeze), tuple(free))
        if camera.focal == "unknown":
            free += ["principal_point", "distortion", *(() if "f" in (*free, *priors) else ("fx", "fy"))]
            if entry.lens_choices:  # a model that lacks a frozen term holds it at 0 already
                freeze = [name for name in freeze if name not in TERMS or name in camera.names]
        return resolve(camera, {}, freeze, free, priors)

    def frozen_terms(self, index: int, camera: Camera) -> list[str]:
        """The terms of a camera's fitted model that `freeze` names, singly or by their group."""
        names = self.named("lens", self._scene.cameras[index].name).freeze
        held = expand_groups(
            "freeze", [name for name in names if name not in TERMS or name in camera.names], camera, {}
        )
        return [term for term in camera.names if term in held or (term in ("fx", "fy") and "f" in held)]

    def frees_extrinsics(self, index: int) -> bool:
        """Whether a camera's given `cam_from_rig` is to be fitted. A rig's reference camera has none to fit."""
        entry = self._scene.cameras[index]
        freeze, free, _ = self.named("rig", entry.name)
        return bool(free and not freeze and entry.pose and entry.pose != Pose())

    @property
    def frees_points(self) -> bool:
        """Whether any point is freed, or has a sigma and is not frozen."""
        every, some = self.named("points"), self.named("point")
        return bool(every.free or some.free or (self._scene.point_sigma is not None and not every.freeze))

    def point_sigma(self) -> Floats | None:
        """The scene's, with 0 for the points that are frozen."""
        if self._scene.point_sigma is None or self.named("points").freeze:
            return None
        return np.where(self._rows(self.named("point").freeze)[:, None], 0.0, self._scene.point_sigma)

    def known_points(self) -> KnownPoints:
        scene, every, some = self._scene, self.named("points"), self.named("point")
        if every.free and not (every.freeze or some.freeze) and scene.point_sigma is None:
            return KnownPoints(np.zeros(0, np.int64), np.zeros((0, 3)), np.zeros((0, 3)))
        is_given, is_named = ~np.isnan(scene.points[:, 0]), self._rows(some.freeze)
        if len(unplaced := np.flatnonzero(is_named & ~is_given)):
            name = scene.point_names[unplaced[0]]
            raise InputError("freeze", f"point.{name} has no coordinates to hold. Give them, or free it.")
        sigma = np.zeros(scene.points.shape) if (given := self.point_sigma()) is None else given
        is_freed, is_frozen = self._rows(some.free) | bool(every.free), is_named | bool(every.freeze)
        rows = np.flatnonzero(is_given & (is_frozen | sigma.any(axis=1) | ~is_freed))
        return KnownPoints(rows, scene.points[rows], sigma[rows])

    def _rows(self, names: list[str]) -> Mask:
        is_named = np.zeros(len(self._scene.points), bool)
        is_named[[self._point_rows[name] for name in names]] = True
        return is_named


def subset(scene: Scene, photos: Iterable[Frame], cameras: Sequence[SceneCamera] | None = None) -> Scene:
    """The scene with only some of its photos and cameras, and without the names that are about the others."""
    part = replace(scene, frames=tuple(photos), cameras=tuple(cameras or scene.cameras))
    if not (scene.freeze or scene.free or scene.priors):
        return part
    gone = {each.name for each in scene.cameras} - {each.name for each in part.cameras}
    gone |= {f"frame.{name}" for name in scene.pose_idx.keys() - part.pose_idx.keys()}
    return _with_names(part, lambda owner, bare: owner not in gone)


def is_lens_name(name: str) -> bool:
    return name in _LENS_NAMES


def with_only_lens_names(scene: Scene) -> Scene:
    return _with_names(scene, lambda owner, bare: bare in _LENS_NAMES and owner != "point")


def _with_names(scene: Scene, is_kept: Callable[[str, str], bool]) -> Scene:
    freeze, free, priors = (
        tuple(name for name in names if is_kept(*name.rpartition(".")[::2]))
        for names in (scene.freeze, scene.free, scene.priors)
    )
    return replace(scene, freeze=freeze, free=free, priors={name: scene.priors[name] for name in priors})


@lru_cache(256)
def _of_known_lens(
    model: str, is_square: bool, freeze: tuple[str, ...], free: tuple[str, ...]
) -> Constraints:
    """Of a known lens only the kind matters, and most of a bundle's cameras are alike."""
    camera = (
        Camera(lens_model(model), f=1, cx=0, cy=0)
        if is_square
        else Camera(lens_model(model), fx=1, fy=1, cx=0, cy=0)
    )
    return resolve(camera, {}, freeze, free, {})
