"""`Scene`: everything that a fit is given."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from posefit.engine.arrays import Floats, Ints
from posefit.engine.options import Options
from posefit.errors import InputError
from posefit.geometry.camera import Camera
from posefit.scene.geodesy import Origin

CAMERA_NAME = "camera"
"""What results call a camera that the user did not name."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One photo. It sees each point at most once."""

    name: str
    point_idx: Ints  # (m,) rows of `Scene.points`
    pixels: Floats  # (m, 2), finite
    sigma: Floats | None = None  # (m,) pixel noise of each observation; it overrides `Scene.sigma`
    start: Mapping[str, float] = field(default_factory=dict)  # some or all of the seven, or of the place
    image: Path | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    camera: Camera
    point_names: tuple[str, ...]
    points: Floats  # (n, 3), finite
    frames: tuple[Frame, ...]
    camera_name: str = CAMERA_NAME
    lens_choices: tuple[str, ...] = ()  # the models among which a calibration chooses; none: the camera's own
    point_sigma: Floats | None = None  # (n, 3); 0 where a coordinate is exact
    origin: Origin | None = None  # set where the points came as latitude and longitude
    edges: tuple[tuple[int, int], ...] = ()  # rows of `points`
    freeze: tuple[str, ...] = ()
    free: tuple[str, ...] = ()
    priors: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # name → {value, sigma}
    sigma: float | None = None
    options: Options = field(default_factory=Options)
    warnings: tuple[tuple[str, str], ...] = ()  # (code, message), from reading the scene
    skipped: tuple[tuple[str, str], ...] = ()  # (input, reason), likewise
    path: Path | None = None
    lines: Mapping[str, int] = field(default_factory=dict)  # top-level key → its line in the file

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
