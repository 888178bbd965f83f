"""The fields of RealSense's rs2_intrinsics, as JSON or YAML. Its first pixel's centre is (0, 0)."""

import numpy as np

from posefit.formats.camera_files import common
from posefit.formats.camera_files.common import Format, numbers_at
from posefit.formats.camera_files.source import Source
from posefit.formats.text import shortened
from posefit.formats.yaml_file import Number
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import lens_model
from posefit.geometry.nearest_lens import rays_over_image
from posefit.geometry.rig import Rig

_MODELS = (
    "none",
    "modified_brown_conrady",
    "inverse_brown_conrady",
    "ftheta",
    "brown_conrady",
    "kannala_brandt4",
)
_COEFFICIENT_KEYS = ("coeffs", "distortion_coeffs", "distortion_coefficients", "dist_coeffs", "distortion")


def recognises(source: Source) -> bool:
    return source.has("ppx", "ppy")


def read(source: Source) -> Rig:
    file = source.document
    fx, fy, cx, cy = (file.read(Number, key) for key in ("fx", "fy", "ppx", "ppy"))
    size = [file.read(Number, key) for key in ("width", "height")] if source.has("width") else None
    key = next(filter(source.has, _COEFFICIENT_KEYS), None)
    coefficients = numbers_at(file, key, counts=(5,)) if key else np.zeros(5)
    stated = _stated_model(source)
    if stated == "kannala_brandt4" or (stated is None and source.model == "fisheye"):
        model, distortion = "fisheye", coefficients[:4]
    elif stated != "none" and coefficients.any():
        model, distortion = "opencv5", coefficients
    else:
        model, distortion = "pinhole", coefficients[:0]
    if model == "opencv5" and stated is None and source.model is None:
        raise file.error(
            "may be those of several models. Add the key model, or convert with --from-model.", key or ""
        )
    with file.placing():
        camera = Camera(
            lens_model(model), size, fx=fx, fy=fy, cx=cx, cy=cy, **common.named(model, distortion)
        )
        is_approximate = model == "opencv5" and stated in ("modified_brown_conrady", "inverse_brown_conrady")
        notes = (
            [f"{stated} is read as opencv5, which differs by up to {_worst_px(camera):.2g} px."]
            if is_approximate
            else []
        )
    return Rig.of_one(camera).noting(*notes, *([] if key else ["The file has no distortion coefficients."]))


def _stated_model(source: Source) -> str | None:
    """From the enum's number, or its name as Python or the SDK's tools print it."""
    if (key := next(filter(source.has, ("model", "distortion_model")), None)) is None:
        return None
    typed = str(source.document.at(key))
    name = typed.lower().replace(" ", "_").removeprefix("rs2_").removeprefix("distortion").lstrip("._")
    name = {str(number): each for number, each in enumerate(_MODELS)}.get(name, name)
    if name not in _MODELS or name == "ftheta":
        problem = f"posefit has no lens like {shortened(typed)}. Calibrate the camera with posefit calibrate."
        raise source.document.error(problem, key)
    return name


def _worst_px(camera: Camera) -> float:
    """The SDK projects these two models with the tangential terms applied after the radial ones, not beside them."""
    size = camera.size or np.ceil([2 * camera.cx, 2 * camera.cy])
    rays = rays_over_image(camera.with_size(size))[1]
    x, y = np.moveaxis(rays[..., :2] / rays[..., 2:], -1, 0)
    r2 = x * x + y * y
    radial = 1 + r2 * (camera.k1 + r2 * (camera.k2 + r2 * camera.k3))
    du = camera.fx * (2 * camera.p1 * x * y + 2 * camera.p2 * x * x)
    dv = camera.fy * (2 * camera.p2 * x * y + 2 * camera.p1 * y * y)
    return float(np.nan_to_num(np.abs(radial**2 - 1) * np.hypot(du, dv)).max())


FORMAT = Format("RealSense", recognises, read)
