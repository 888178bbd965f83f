"""`Camera`: a lens model, its intrinsics and the image's size."""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posefit.documented import documented
from posefit.errors import InputError, finite_number, positive_number, suggestion
from posefit.geometry.file_options import FileFormat, FileOptions
from posefit.geometry.intrinsics import IntrinsicKeywords, Intrinsics
from posefit.geometry.lenses import brown, models, projection, unprojection
from posefit.geometry.lenses.models import LINEAR, MODELS, OPENCV_TERMS, TERMS, LensModel, lens_model
from posefit.geometry.lenses.spline import Spline
from posefit.geometry.vectors import store_vector, vector_at
from posefit.runtime.arrays import Floats, as_floats, as_rows
from posefit.runtime.compiled import kernel

FILM_DIAGONAL_MM = math.hypot(36, 24)
_KEYWORDS = tuple(IntrinsicKeywords.__annotations__)
_LARGEST_TERM = 1e100  # past this, products of terms overflow
_NO_JACOBIANS = np.empty((0, 2, 3))


@documented
class Camera(Intrinsics):
    """Maps points in the camera's frame to pixels. Intrinsics are attributes: `camera.fx`, `camera.k1`.

    Give the focal length as `fx` and `fy`, as `f` or as `focal_35mm`; or not at all, to have it fitted.
    A missing principal point is the image's centre, and other missing terms are 0.

    Args:
        model: The lens model; by default the smallest that holds the terms given.
        size: The image's (width, height).
    """

    model: LensModel
    size: tuple[int, int] | None
    focal: str
    """How well the focal length is known: "known", "nominal" or "unknown"."""
    square: bool
    """Whether the focal length is one number, `f`, and so is fitted as one."""
    spline: Spline | None
    """The grid of a `spline` model."""
    lens: Floats
    """The intrinsics as kernels take them. Never change it."""

    def __init__(
        self,
        model: LensModel | None = None,
        size: ArrayLike | None = None,
        **terms: Unpack[IntrinsicKeywords],
    ) -> None:
        for name in terms:
            if name not in _KEYWORDS:
                raise InputError(name, f"is not an intrinsic parameter. {suggestion(name, _KEYWORDS)}")
        values = {name: finite_number(name, value) for name, value in terms.items()}
        for name, value in values.items():
            if abs(value) > _LARGEST_TERM:
                raise InputError(
                    name, f"{value:g} is too large for an intrinsic parameter. Check the number."
                )
        checked_size = _checked_size(size)
        focal, fx, fy = _focal_lengths(values, checked_size)
        values |= {"fx": fx, "fy": fy, **_principal_point(values, checked_size)}
        model, lens = _model_for(model, values), np.zeros(models.LENS_SIZE)
        for name, slot in MODELS[model].slots.items():
            lens[slot] = values.get(name, 0.0)
        self._set_fields(model, checked_size, focal, "f" in terms or "focal_35mm" in terms, lens)

    def _set_fields(
        self, model: str, size: tuple[int, int] | None, focal: str, square: bool, lens: Floats
    ) -> None:
        lens[models.FAMILY], lens[models.FIELD] = MODELS[model].family, brown.widest_field(lens)
        spline = Spline.with_key(lens[models.SPLINE]) if lens[models.SPLINE] else None
        vars(self).update(model=model, size=size, focal=focal, square=square, spline=spline, lens=lens)

    @classmethod
    def from_opencv(
        cls,
        K: ArrayLike,
        dist: ArrayLike | None = None,
        size: ArrayLike | None = None,
    ) -> Self:
        """From the camera matrix `K` (3×3), OpenCV's distortion terms `dist`, and the `size` (width, height)."""
        matrix = as_floats("K", K)
        if matrix.shape != (3, 3) or matrix[1, 0] != 0 or matrix[2].tolist() != [0, 0, 1]:
            raise InputError("K", "is not a camera matrix. Give [[fx, skew, cx], [0, fy, cy], [0, 0, 1]].")
        distortion = as_floats("dist", [] if dist is None else dist).ravel()
        if distortion.size not in (0, 2, 4, 5, 8, 12, 14):
            raise InputError("dist", f"has {distortion.size} terms. Give 4, 5, 8, 12 or 14, as OpenCV does.")
        (fx, skew, cx), (_, fy, cy) = matrix[:2]
        terms = dict(zip(OPENCV_TERMS, distortion, strict=False))
        return cls(None, size, fx=fx, fy=fy, cx=cx, cy=cy, skew=skew, **terms)

    def to_opencv(self) -> tuple[Floats, Floats]:
        """(K, dist); for a `fisheye`, as `cv2.fisheye` takes them. OpenCV's functions ignore the skew in K."""
        if "xi" in self.names or self.model == "spline":
            raise InputError("camera", f"OpenCV has no {self.model} model. Convert it with posefit convert.")
        fx, fy, cx, cy, skew = self.complete_lens()[: len(LINEAR)]
        distortion = [getattr(self, name) for name in self.names[len(LINEAR) :]]
        distortion += [0.0] * (4 - len(distortion))
        return np.array([[fx, skew, cx], [0, fy, cy], [0, 0, 1]]), np.array(distortion)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Camera":
        """From the camera file at `path`, in any supported format. `FILE:NAME` picks one camera of a rig."""
        from posefit.formats.camera_files import read_camera

        return read_camera(path)

    def save(
        self, path: str | os.PathLike[str], format: FileFormat = "posefit", **options: Unpack[FileOptions]
    ) -> list[str]:
        """Write a camera file at `path`. Gives notes on what the format could not hold as it is."""
        from posefit.formats.camera_files import write_camera

        return write_camera(self, path, format, **options)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the model's intrinsics."""
        return tuple(self.slots)

    def with_usual_terms(self) -> "Camera":
        """The same lens, in a model that has at least OpenCV's first four terms or is not a perspective one."""
        return Camera("opencv4", self.size, **self.terms) if self.model in ("pinhole", "radial") else self

    def with_size(self, size: ArrayLike | None) -> "Camera":
        """The same intrinsics, for images of this `size`. Nothing is scaled."""
        return Camera(self.model, size, **self.terms).with_spline(self.spline)

    def with_spline(self, spline: Spline | None) -> "Camera":
        """This camera of the spline model, with `spline` as its grid."""
        if spline == self.spline:
            return self
        lens = self.lens.copy()
        lens[models.SPLINE] = 0.0 if spline is None else _checked_spline(spline, self.model, self.focal).key
        return self.with_lens(lens)

    def with_lens(self, lens: Floats) -> "Camera":
        """A camera of this model and size with a fitted `lens` array."""
        fx, fy, *rest = lens[: models.FAMILY].tolist()
        if not (fx > 0 and fy > 0 and math.hypot(fx, fy, *rest) < _LARGEST_TERM):
            raise InputError("camera", "the fitted intrinsics are impossible. Check the observations.")
        camera = object.__new__(Camera)
        camera._set_fields(self.model, self.size, "known", self.square and fx == fy, lens.copy())
        return camera

    @property
    def slots(self) -> dict[str, int]:
        """Where each term is in `lens`."""
        return MODELS[self.model].slots

    @property
    def terms(self) -> dict[str, float]:
        """The intrinsics by name. An unknown focal length is left out."""
        values = self.lens.tolist()
        return {name: values[slot] for name, slot in self.slots.items() if not math.isnan(values[slot])}

    def replace(self, **terms: Unpack[IntrinsicKeywords]) -> "Camera":
        """A copy with some terms changed."""
        replaced = {"fx", "fy"} if terms.keys() & {"f", "focal_35mm"} else set()
        kept = {name: value for name, value in self.terms.items() if name not in {*replaced, *terms}}
        if self.square and not replaced and not terms.keys() & {"fx", "fy"}:
            kept["f"] = kept.pop("fx")
            del kept["fy"]
        return Camera(self.model, self.size, **kept, **terms).with_spline(self.spline)

    def project(self, points_in_cam: ArrayLike) -> Floats:
        """The pixels (..., 2) of `points_in_cam` (..., 3). NaN behind the camera, or where the lens does not reach."""
        points = as_floats("points", points_in_cam)
        pixels = _project(self.complete_lens(), _all_rows("points", points, 3), _NO_JACOBIANS)
        return pixels.reshape(*points.shape[:-1], 2) if points.size else pixels

    def unproject(self, pixels: ArrayLike) -> Floats:
        """Unit rays (..., 3) through `pixels` (..., 2). NaN for a pixel that no ray reaches."""
        array = as_floats("pixels", pixels)
        rays = unprojection.unproject(self.complete_lens(), _all_rows("pixels", array, 2))
        return rays.reshape(*array.shape[:-1], 3) if array.size else rays

    def complete_lens(self) -> Floats:
        """`lens`, for a use that needs the focal length."""
        if self.focal == "unknown":
            raise InputError("camera", "has no focal length. Give fx and fy, or use the fitted camera.")
        return self.lens

    if not TYPE_CHECKING:  # which would let any name pass

        def __getattr__(self, name: str) -> float:
            if name not in TERMS and name != "f":
                raise AttributeError(f"a camera has no {name!r}")
            slot = self.slots.get("fx" if name == "f" else name)
            return 0.0 if slot is None else float(self.lens[slot])

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a camera does not change; use camera.replace({name}=...) for a copy")

    def _identity(self) -> tuple[Any, ...]:
        return self.model, self.size, self.focal, self.square, self.lens.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        terms = ", ".join(f"{name}={value:.10g}" for name, value in self.terms.items())
        return f"Camera({self.model!r}, size={self.size}, {terms}{f', spline={self.spline}' * bool(self.spline)})"


def _checked_size(size: ArrayLike | None) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = as_floats("size", size).ravel().tolist()
    if len(sides) != 2 or not all(side >= 1 and side.is_integer() for side in sides):
        raise InputError("size", f"is {size}. Give the image's width and height in whole pixels.")
    return int(sides[0]), int(sides[1])


def _checked_spline(spline: Spline, model: str, focal: str) -> Spline:
    if not isinstance(spline, Spline):
        raise InputError("spline", "is no Spline. Give posefit.Spline(knots, field_of_view).")
    if model != "spline":
        raise InputError("spline", f"is no part of the {model} model. Remove it, or use the model spline.")
    if focal != "known":
        raise InputError("spline", "needs the focal length that it was fitted with. Give fx and fy.")
    return spline


def _focal_lengths(values: Mapping[str, float], size: tuple[int, int] | None) -> tuple[str, float, float]:
    given = [name for name in ("f", "fx", "fy", "focal_35mm") if name in values]
    for name in given:
        if values[name] <= 0:
            raise InputError(
                name,
                f"a focal length of {values[name]:g} is impossible. Give it in pixels, above 0, "
                "or leave it out to have it fitted.",
            )
    if given == ["fx", "fy"] or given == ["f"]:
        return "known", values[given[0]], values[given[-1]]
    if not given:
        return "unknown", math.nan, math.nan
    if given != ["focal_35mm"]:
        raise InputError(
            given[0],
            f"the focal length is given as {' and '.join(given)}. Give fx and fy, or f, or focal_35mm.",
        )
    if size is None:
        raise InputError("focal_35mm", "needs the image's size to become pixels. Add size: [width, height].")
    pixels = positive_number("focal_35mm", values["focal_35mm"] * math.hypot(*size) / FILM_DIAGONAL_MM)
    return "nominal", pixels, pixels


def _principal_point(values: Mapping[str, float], size: tuple[int, int] | None) -> dict[str, float]:
    missing = [(name, side) for side, name in enumerate(("cx", "cy")) if name not in values]
    if size is not None:
        return {name: (size[side] - 1) / 2 for name, side in missing}
    if missing:
        raise InputError(
            missing[0][0], "is missing. Give cx and cy, or size: [width, height] to use the image's centre."
        )
    return {}


def _model_for(model: str | None, values: Mapping[str, float]) -> LensModel:
    if model is None:
        if values.keys() & {"xi", "alpha"}:
            raise InputError("model", "is missing. With xi or alpha, name it: unified or double_sphere.")
        model = next(
            name for name, known in MODELS.items() if values.keys() & OPENCV_TERMS <= known.slots.keys()
        )
    model = lens_model(model)
    for name in TERMS:
        if values.get(name) and name not in MODELS[model].slots:
            other = next(other for other, known in MODELS.items() if name in known.slots)
            raise InputError(name, f"is not a term of the {model} model. Remove it, or use {other}.")
    return model


def _all_rows(place: str, array: Floats, width: int) -> Floats:
    return array.reshape(-1, width) if array.shape[-1:] == (width,) else as_rows(place, array, width)


def project_with_jacobian(lens: Floats, points_in_cam: Floats) -> tuple[Floats, Floats]:
    """Pixels (n, 2), and their Jacobians by the points (n, 2, 3)."""
    jacobians = np.empty((len(points_in_cam), 2, 3))
    return _project(lens, points_in_cam, jacobians), jacobians


@kernel
def _project(lens: Floats, points: Floats, jacobians: Floats) -> Floats:
    pixels = np.empty((len(points), 2))
    terms, complexity = models.terms_of(lens), models.complexity_of(lens)
    for i in range(len(points)):
        u, v, u_by_point, v_by_point, is_visible = projection.project_point(
            terms, vector_at(points[i], 0), complexity
        )
        if len(jacobians):
            store_vector(jacobians[i, 0], 0, u_by_point)
            store_vector(jacobians[i, 1], 0, v_by_point)
        pixels[i, 0], pixels[i, 1] = (u, v) if is_visible else (math.nan, math.nan)
    return pixels


def diagonal_of_image(camera: Camera) -> float:
    """Without a size, twice the distance to the principal point, or else the focal length."""
    return math.hypot(*camera.size or (2 * camera.cx, 2 * camera.cy)) or camera.fx
