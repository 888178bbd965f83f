"""The scene file's keys, put together as a `Scene`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from posefit.engine.options import Options
from posefit.formats.scene_file.camera import read_camera_names, read_cameras
from posefit.formats.scene_file.images import read_images
from posefit.formats.scene_file.observations import read_frames
from posefit.formats.scene_file.points import read_edges, read_points
from posefit.formats.scene_file.poses import local_names, read_priors, read_starts
from posefit.formats.scene_file.source import SceneFile
from posefit.formats.yaml_file import Positive, Section, described
from posefit.scene.scene import Scene

_Setting = Annotated[int | float | bool | str, Field(union_mode="left_to_right")]


class _Keys(Section):
    """Most keys have several forms, which their own readers tell apart."""

    camera: Any = None
    cameras: Any = None
    points: Any = None
    point_sigma: Any = None
    board: Any = None
    observations: Any = None
    image: Any = None
    images: Any = None
    edges: Any = None
    pose: Any = None
    poses: Any = None
    freeze: Any = None
    free: Any = None
    priors: Any = None
    sigma: Positive | None = None
    solver: dict[str, Any] = Field(default_factory=dict)


def load(path: str | os.PathLike[str], need_observations: bool = True) -> Scene:
    """Read a scene file.

    With `need_observations=False`, a scene that has none yet, or whose table of them is still to be
    written, comes with one empty frame.
    """
    return read_scene(SceneFile(Path(path)), need_observations)


def read_scene(file: SceneFile, need_observations: bool = True) -> Scene:
    if not isinstance(file.content, dict):
        raise file.error("is not a scene. Give a YAML file with the keys camera, points and observations.")
    keys = file.read(_Keys)
    if keys.board is not None:
        raise file.error("boards are not supported. Give the board's corners as points.", "board")
    points = read_points(file)
    camera_names = read_camera_names(file)
    frames = read_frames(file, points, camera_names, keys.sigma, need_observations)
    starts = read_starts(file, points, [frame.name for frame in frames])
    frames = [
        replace(frame, start=start, image=photo)
        for frame, start, photo in zip(frames, starts, read_images(file, camera_names, frames), strict=True)
    ]
    return Scene(
        cameras=read_cameras(file, camera_names, frames),
        point_names=tuple(points.names),
        points=points.coordinates,
        point_sigma=points.sigma,
        origin=points.origin,
        edges=read_edges(file, points),
        frames=tuple(frames),
        freeze=local_names(_read_names(file, "freeze"), points.origin),
        free=local_names(_read_names(file, "free"), points.origin),
        priors=read_priors(file, points),
        sigma=keys.sigma,
        options=_read_options(file, keys.solver),
        warnings=tuple(file.warnings),
        skipped=tuple(file.skipped),
        path=file.path,
        lines={key: file.lines[key,] for key in file.content if (key,) in file.lines},
    )


def _read_names(file: SceneFile, key: str) -> list[str]:
    """A list of names, which may be typed without its brackets."""
    given = file.at(key)
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return [] if given is None else file.read(list[str], key)


def _read_options(file: SceneFile, given: dict[str, Any]) -> Options:
    settings = {}
    for name, value in given.items():
        if isinstance(value, list | dict):
            raise file.error(f"is {described(value)}. Give one value.", "solver", name)
        if value is not None and (name, value.lower()) != ("max_error", "none"):
            settings[name] = file.read(_Setting, "solver", name)
    with file.placing("solver"):
        return Options().updated(settings)
