"""`Scene`: everything that a fit is given."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from posefit.documented import documented
from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.rig import CAMERA_NAME
from posefit.runtime.arrays import Floats, Ints
from posefit.scene.geodesy import Origin
from posefit.scene.georeference import Georeference
from posefit.scene.survey import Distances, Survey
from posefit.solver.options import Options


@dataclass(frozen=True)
class SceneCamera:
    camera: Camera
    name: str = CAMERA_NAME
    pose: Pose | None = None  # cam_from_rig, where it is known
    lens_choices: tuple[str, ...] = ()  # the models among which a calibration chooses; none: the camera's own
    free: tuple[str, ...] = ()  # terms that a bundle fits unless they are frozen
    knots: tuple[int, int] | None = None  # across and down, of a spline that is to be calibrated
    # At which a calibrated lens is to be exact, if its entrance pupil moves.
    working_distance: float | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    """One photo. It sees each point at most once. A rig's photos of one moment share a name, and so a pose."""

    name: str
    point_idx: Ints  # (m,) rows of `Scene.points`
    pixels: Floats  # (m, 2), finite
    sigma: Floats | None = None  # (m,) pixel noise of each observation; it overrides `Scene.sigma`
    start: Mapping[str, float] = field(default_factory=dict)  # some or all of the seven, or of the place
    image: Path | None = None
    camera_idx: int = 0  # into `Scene.cameras`


class Appearance(NamedTuple):
    """By which a new photo is matched to a reconstruction."""

    descriptors: NDArray[np.uint8]  # (n, 128), of the points that have `Scene.colours`
    camera_keys: tuple[str, ...]  # by which a new photo is known to be from one of the scene's cameras


@documented
@dataclass(frozen=True, eq=False)
class Scene:
    """All that a fit is given. `load` reads one, and `solve` fits it.

    It never changes; `dataclasses.replace` makes a copy that differs. It has `cameras`, `point_names`, `points`,
    `frames` (each with `name`, `point_idx`, `pixels`, `start` and `image`), and a scene file's `freeze`, `free`,
    `priors`, `sigma` and solver `options`.
    """

    cameras: tuple[SceneCamera, ...]
    point_names: tuple[str, ...]
    points: Floats  # (n, 3); NaN where a point is observed but not given
    frames: tuple[Frame, ...]
    point_sigma: Floats | None = None  # (n, 3); 0 where a coordinate is exact
    point_target: Ints | None = None  # (n,): where given, each point is in the frame of this target
    origin: Origin | None = None  # set where the world is metres east, north and up from it
    edges: tuple[tuple[int, int], ...] = ()  # rows of `points`
    circle_radius: float = 0.0  # where the pixels are the centroids of circles about the points
    ends_are_known: bool = False  # whether the board's pattern told its ends apart
    in_metres: bool = False  # whether the points' unit is known to be that
    freeze: tuple[str, ...] = ()
    free: tuple[str, ...] = ()
    priors: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # name → {value, sigma}
    sigma: float | None = None
    sigmas_are_relative: bool = False  # if so, the frames' own only weigh a joint fit
    options: Options = field(default_factory=Options)
    warnings: tuple[tuple[str, str], ...] = ()  # (code, message), from reading the scene
    skipped: tuple[tuple[str, str], ...] = ()  # (input, reason), likewise
    survey: Survey | None = None
    distances: Distances | None = None
    georeference: Georeference | None = None  # set where the survey came in a map's coordinates
    colours: NDArray[np.uint8] | None = None  # (k, 3), RGB, of a reconstruction's points; its control follows
    appearance: Appearance | None = None
    path: Path | None = None
    lines: Mapping[str, int] = field(default_factory=dict)  # top-level key → its line in the file

    @property
    def camera(self) -> Camera:
        """The first camera."""
        return self.cameras[0].camera

    @property
    def camera_name(self) -> str:
        return self.cameras[0].name

    def with_camera(self, camera: Camera) -> Self:
        """The scene with another first camera, of the same name."""
        return replace(self, cameras=(replace(self.cameras[0], camera=camera), *self.cameras[1:]))

    @cached_property
    def pose_idx(self) -> dict[str, int]:
        """Each distinct name of a frame, in order, and its place among a result's `poses`."""
        return {name: index for index, name in enumerate(dict.fromkeys(frame.name for frame in self.frames))}

    @cached_property
    def first_photos(self) -> list[Frame]:
        """One of `frames` for each pose."""
        firsts = {photo.name: photo for photo in reversed(self.frames)}
        return [firsts[name] for name in self.pose_idx]

    @cached_property
    def photo_names(self) -> list[str]:
        """A name for each of `frames` that no other has: in a rig, `left/12`."""
        if len(self.pose_idx) == len(self.frames):
            return list(self.pose_idx)
        return [f"{self.cameras[frame.camera_idx].name}/{frame.name}" for frame in self.frames]

    @contextmanager
    def naming_its_file(self) -> Iterator[None]:
        """Add the scene's file and line to an error about one of its keys."""
        try:
            yield
        except InputError as error:
            if self.path is None:
                raise
            key = {"start": "pose", "pixels": "observations"}.get(error.place, error.place)
            line = f", line {self.lines[key]}" if key in self.lines else ""
            raise InputError(f"{self.path}{line}: {key}", error.problem) from None
