"""The scene file's keys, put together as a `Scene`."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from posefit.formats.scene_file.board import detect_board, is_to_be_detected, points_of, read_board
from posefit.formats.scene_file.camera import read_camera_names, read_cameras
from posefit.formats.scene_file.extrinsics import with_extrinsics
from posefit.formats.scene_file.images import read_images
from posefit.formats.scene_file.observations import read_frames
from posefit.formats.scene_file.points import read_edges, read_points, read_scale_bars
from posefit.formats.scene_file.poses import local_names, read_initial_poses, read_priors
from posefit.formats.scene_file.source import SceneFile
from posefit.formats.yaml_file import Positive, Section, Setting, described
from posefit.scene.scene import Scene
from posefit.solver.options import Options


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
    distances: Any = None
    pose: Any = None
    poses: Any = None
    freeze: Any = None
    free: Any = None
    priors: Any = None
    sigma: Positive | None = None
    solver: dict[str, Any] = Field(default_factory=dict)


def read_scene(file: SceneFile, need_observations: bool = True, sigma: float | None = None) -> Scene:
    """Unless observations are needed, a scene that has none yet, or no table of them yet, gets one empty frame.

    `sigma` takes the place of the file's.
    """
    if not isinstance(file.content, dict):
        raise file.error("is not a scene. Give a YAML file with the keys camera, points and observations.")
    keys = file.read(_Keys)
    sigma = sigma or keys.sigma
    board, camera_names, circle_radius = read_board(file), read_camera_names(file), 0.0
    points = points_of(board) if board else read_points(file)
    if board and need_observations and is_to_be_detected(file):
        frames, cameras, circle_radius = detect_board(file, board, camera_names)
    else:
        frames, points = read_frames(file, points, camera_names, sigma, need_observations)
        photos = read_images(file, camera_names, frames)
        frames = [replace(frame, image=photo) for frame, photo in zip(frames, photos, strict=True)]
        cameras = read_cameras(file, camera_names, frames)
    initial_poses = read_initial_poses(file, points, [frame.name for frame in frames])
    return Scene(
        cameras=with_extrinsics(file, cameras, frames, board),
        point_names=tuple(points.names),
        points=points.coordinates,
        point_sigma=points.sigma,
        origin=points.origin,
        edges=read_edges(file, points) or (board.edges if board else ()),
        distances=read_scale_bars(file, points),
        circle_radius=circle_radius,
        ends_are_known=bool(
            board and (board.dictionary or (is_to_be_detected(file) and not board.has_ambiguous_orientation))
        ),
        in_metres=bool(board and board.has_unit),
        frames=tuple(replace(frame, start=start) for frame, start in zip(frames, initial_poses, strict=True)),
        freeze=local_names(_read_names(file, "freeze"), points.origin),
        free=local_names(_read_names(file, "free"), points.origin),
        priors=read_priors(file, points),
        sigma=sigma,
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
            settings[name] = file.read(Setting, "solver", name)
    with file.placing("solver"):
        return Options().updated(settings)
