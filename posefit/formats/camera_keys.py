"""One camera as a mapping of model, size and terms: the form that scenes and camera.yaml share."""

import math
from typing import Any

from posefit.formats.yaml_file import Number, Pair, YamlFile
from posefit.formats.yaml_values import Key
from posefit.geometry.camera import FILM_DIAGONAL_MM, Camera
from posefit.geometry.lenses.models import TERMS, lens_model

_TERMS = ("f", "focal_35mm", *TERMS)


def camera_at(
    file: YamlFile,
    keys: tuple[Key, ...],
    size: tuple[int, int] | None = None,
    others: tuple[str, ...] = (),
    model: str | None = None,
) -> Camera:
    """`size` and `model` are the defaults, and `others` are keys to pass over."""
    given = file.keys_at(*keys, known=("model", "size", *others, *_TERMS), part_of="a camera")
    model = file.read(str, *keys, "model").lower() if "model" in given else model or "auto"
    size = file.read(Pair[Number], *keys, "size") if "size" in given else size
    terms = {name: file.read(Number, *keys, name) for name in given if name in _TERMS}
    if model == "auto" and terms.get("k4") and not terms.keys() & {"p1", "p2", "k5", "k6", "xi", "alpha"}:
        problem = "may be a fisheye's, or the rational model's. Add model: fisheye, or model: opencv8."
        raise file.error(problem, *keys, "k4")
    with file.placing(*keys):
        return Camera(None if model == "auto" else lens_model(model), size, **terms)


def keys_of(camera: Camera) -> dict[str, Any]:
    """What `camera_at` reads as the same camera. Its focal length keeps the form in which it was given."""
    keys: dict[str, Any] = {"model": camera.model, **({"size": camera.size} if camera.size else {})}
    terms = camera.terms
    if camera.focal == "nominal" and camera.size:
        keys["focal_35mm"] = camera.fx * FILM_DIAGONAL_MM / math.hypot(*camera.size)
    elif camera.square:
        keys["f"] = camera.fx
    return keys | {name: terms[name] for name in terms if not (camera.square and name in ("fx", "fy"))}
