"""The intrinsics by name, for type checkers and `help()`: as keywords, and as attributes."""

from typing import Annotated, TypedDict

_Focal = Annotated[float, "The focal lengths, in pixels."]
_Centre = Annotated[float, "The principal point, in pixels. The centre of the first pixel is (0, 0)."]
_Radial = Annotated[float, "Radial distortion, as in OpenCV."]
_Tangential = Annotated[float, "Tangential distortion."]
_Prism = Annotated[float, "Thin-prism distortion."]
_Tilt = Annotated[float, "The sensor's tilt, in radians."]
_Sphere = Annotated[float, "The shape of a unified lens (xi alone), or of a double-sphere one."]


class IntrinsicKeywords(TypedDict, total=False):
    fx: _Focal
    fy: _Focal
    f: Annotated[float, "One focal length for both, which is then fitted as one."]
    focal_35mm: Annotated[
        float, "A nominal focal length in millimetres, as on 35 mm film. It needs the size."
    ]
    cx: _Centre
    cy: _Centre
    skew: Annotated[float, "K[0, 1], in pixels."]
    k1: _Radial
    k2: _Radial
    k3: _Radial
    k4: _Radial
    k5: _Radial
    k6: _Radial
    p1: _Tangential
    p2: _Tangential
    s1: _Prism
    s2: _Prism
    s3: _Prism
    s4: _Prism
    tau_x: _Tilt
    tau_y: _Tilt
    xi: _Sphere
    alpha: _Sphere


class Intrinsics:
    """What has each intrinsic parameter as an attribute."""

    __slots__ = ()

    fx: float
    fy: float
    f: float
    cx: float
    cy: float
    skew: float
    k1: float
    k2: float
    k3: float
    k4: float
    k5: float
    k6: float
    p1: float
    p2: float
    s1: float
    s2: float
    s3: float
    s4: float
    tau_x: float
    tau_y: float
    xi: float
    alpha: float
