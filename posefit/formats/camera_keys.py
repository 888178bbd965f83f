"""One camera as a mapping of model, size and terms: the form that scenes and camera.yaml share."""

import math
from typing import Any

from posefit.formats.yaml_file import Number, Pair, Section, YamlFile
from posefit.formats.yaml_values import Key
from posefit.geometry.camera import FILM_DIAGONAL_MM, Camera
from posefit.geometry.lenses.models import TERMS, lens_model
from posefit.geometry.lenses.spline import Spline

_TERMS = ("f", "focal_35mm", *TERMS)


def camera_at(
    file: YamlFile,
    keys: tuple[Key, ...],
    size: tuple[int, int] | None = None,
    others: tuple[str, ...] = (),
    model: str | None = None,
) -> Camera:
    """`size` and `model` are the defaults, and `others` are keys to pass over."""
    given = file.keys_at(*keys, known=("model", "size", "spline", *others, *_TERMS), part_of="a camera")
    model = file.read(str, *keys, "model").lower() if "model" in given else model or "auto"
    size = file.read(Pair[Number], *keys, "size") if "size" in given else size
    terms = {name: file.read(Number, *keys, name) for name in given if name in _TERMS}
    model = "spline" if model == "auto" and "spline" in given else model
    if model == "auto" and terms.get("k4") and not terms.keys() & {"p1", "p2", "k5", "k6", "xi", "alpha"}:
        problem = "may be a fisheye's, or the rational model's. Add model: fisheye, or model: opencv8."
        raise file.error(problem, *keys, "k4")
    spline = _spline_at(file, (*keys, "spline")) if "spline" in given else None
    with file.placing(*keys):
        return Camera(None if model == "auto" else lens_model(model), size, **terms).with_spline(spline)


class _SplineKeys(Section):
    order: int = 3
    field_of_view: Number
    knots: list[list[Pair[Number]]]


def _spline_at(file: YamlFile, keys: tuple[Key, ...]) -> Spline:
    given = file.read(_SplineKeys, *keys)
    with file.placing(*keys):
        return Spline(given.knots, given.field_of_view, given.order)


def keys_of(camera: Camera) -> dict[str, Any]:
    """What `camera_at` reads as the same camera. Its focal length keeps the form in which it was given."""
    keys: dict[str, Any] = {"model": camera.model, **({"size": camera.size} if camera.size else {})}
    terms = camera.terms
    if camera.focal == "nominal" and camera.size:
        keys["focal_35mm"] = camera.fx * FILM_DIAGONAL_MM / math.hypot(*camera.size)
    elif camera.square:
        keys["f"] = camera.fx
    keys |= {name: terms[name] for name in terms if not (camera.square and name in ("fx", "fy"))}
    return keys | ({"spline": camera.spline.to_dict()} if camera.spline else {})
