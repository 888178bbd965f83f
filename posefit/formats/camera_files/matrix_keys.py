"""A camera as a camera matrix and distortion coefficients, under whichever of the usual keys.

OpenCV fixes no key names, and ROS and many scripts follow it. Every key that is known to change the
geometry is honoured or refused here: the model's name, `xi`, binning and the region of interest.
"""

import re
from collections.abc import Sequence

import numpy as np

from posefit.formats.camera_files import common
from posefit.formats.camera_files.common import numbers_at
from posefit.formats.text import shortened
from posefit.formats.yaml_file import NotNegative, Number, YamlFile
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.models import MODELS, PERSPECTIVE, lens_model

# Keys and models' names are compared in lower case, with only their letters and digits.
_MATRIX = (
    *("cameramatrix", "k", "m", "mtx", "matrix"),
    *("intrinsicmatrix", "intrinsic", "intrinsics", "cameraintrinsics"),
)
_DISTORTION = (
    *("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distcoefs"),
    *("distortion", "distortions", "dist", "d"),
)
_SIZE = ("imagesize", "size", "resolution", "cameraresolution", "dim")
_WIDTH_AND_HEIGHT = (("imagewidth", "imageheight"), ("width", "height"))
_MODEL = (
    *("distortionmodel", "distortiontype", "distmodel", "cameramodel", "lensmodel", "lenstype"),
    *("modeltype", "projectionmodel", "projectiontype", "model"),
)
_FISHEYE_FLAG = ("fisheyemodel", "fisheye", "isfisheye", "usefisheye")
_NAMES_OF_FAMILY = {
    "perspective": r"plumbbob|rational(polynomial)?|(pinhole)?radtan\d?|radial(tangential)?|brown(conrady)?"
    r"|(lensmodel|full)?opencv\d*|perspective|standard",
    "fisheye": r"(opencv)?fisheye|(pinhole)?equi(distant)?|kannalabrandt[48]?|kb[48]",
    "unified": r"unified|omni(dir|radtan)?|mei",
    "": r"pinhole|none|",  # Kalibr and EuRoC say pinhole of a fisheye too
}
_SIDES = (("left", "right"), ("l", "r"))


def _plain(word: str) -> str:
    return re.sub(r"[\W_]", "", word).lower()


class Keys:
    """Finds a file's keys however they are spelt. A camera's keys carry its mark, before or after."""

    def __init__(self, file: YamlFile) -> None:
        self.file = file
        self._typed: dict[str, list[str]] = {}
        for key in file.content:
            self._typed.setdefault(_plain(key), []).append(key)

    def own(self, words: Sequence[str], mark: str = "") -> str | None:
        spellings = (spelling for word in words for spelling in (word + mark, mark + word))
        typed = next((self._typed[spelling] for spelling in spellings if spelling in self._typed), [None])
        if len(typed) > 1:  # such as the matrix K1 beside the coefficient k1
            typed = [key for key in typed if key and self._is_array(key)] or typed
        first, *others = typed
        if first and (other := next((key for key in others if key and self._differ(first, key)), None)):
            raise self.file.error(f"may mean the same as {first}, but differs. Keep one of the two.", other)
        return first

    def own_or_shared(self, words: Sequence[str], mark: str) -> str | None:
        return self.own(words, mark) or self.own(words)

    def camera_marks(self) -> list[str]:
        """What tells the cameras' keys apart: "" for a lone camera. Empty where there is no camera matrix."""
        numbers = {number for key in self._typed for number in re.findall(r"^[0-9]{1,4}|[0-9]{1,4}$", key)}
        for series in (sorted(numbers, key=lambda number: (int(number), number)), *_SIDES, [""]):
            keys = {mark: self.own(_MATRIX, mark) for mark in series}
            if marks := [mark for mark, key in keys.items() if key and self._is_array(key)]:
                return marks
        return []

    def _is_array(self, key: str) -> bool:
        return isinstance(self.file.at(key), dict | list)

    def _differ(self, key: str, other: str) -> bool:
        return bool(self.file.at(key) != self.file.at(other))


def camera_of(keys: Keys, mark: str = "", model: str | None = None, usual: str = "") -> Camera:
    """`model` is the user's word for a file that names none, and `usual` the family that its format then means."""
    file, matrix_key = keys.file, keys.own(_MATRIX, mark)
    if matrix_key is None:
        raise file.error("is missing. Check that the file is whole.", "camera_matrix")
    terms = common.linear_terms_at(file, matrix_key)
    family = _stated_family(keys, mark, model) or (_family_of(model) if model else usual)
    if distortion_key := keys.own(_DISTORTION, mark):
        model, distortion = _distortion(keys, mark, distortion_key, family)
    elif model == "pinhole":
        distortion = []
    else:
        raise file.error(
            "has no distortion_coefficients beside it. Add them; or, if the lens has no distortion, "
            "convert the file with --from-model pinhole.",
            matrix_key,
        )
    size = _size(keys, mark)
    with file.placing():
        camera = Camera(lens_model(model), size, **terms, **common.named(model, distortion))
    return _as_read_out(keys, mark, camera)


def _family_of(model: str) -> str:
    return "perspective" if MODELS[model].family == PERSPECTIVE else model


def _stated_family(keys: Keys, mark: str, users_model: str | None) -> str:
    """Empty where the file does not say."""
    file, stated, unknown = keys.file, {}, []
    for key in filter(None, (keys.own_or_shared([word], mark) for word in _FISHEYE_FLAG)):
        stated[key] = "fisheye" if file.read(bool, key) else "perspective"
    for key in filter(None, (keys.own_or_shared([word], mark) for word in _MODEL)):
        name = _plain(file.read(str | None, key) or "")
        family = next((each for each, names in _NAMES_OF_FAMILY.items() if re.fullmatch(names, name)), None)
        if family is None:
            unknown.append(key)
        elif family:
            stated[key] = family
    for key in unknown:
        if not users_model and not (stated and _plain(key) == "model"):  # which may be the hardware's
            raise file.error(
                f"{shortened(file.at(key))!r} is not a lens model that posefit knows. If it is plumb_bob, "
                "rational_polynomial or equidistant by another name, write that, or convert with --from-model.",
                key,
            )
    if xi_key := keys.own(["xi"], mark):
        stated[xi_key] = "unified"
    families = set(stated.values())
    if "unified" in families:
        families.discard("perspective")  # its distortion is radtan too
    if len(families) > 1:
        fisheye_key, other = (
            next(key for key in stated if (stated[key] == "fisheye") == one) for one in (1, 0)
        )
        raise file.error(f"says fisheye, but {other} says otherwise. Remove the wrong one.", fisheye_key)
    return families.pop() if families else ""


def _distortion(keys: Keys, mark: str, key: str, family: str) -> tuple[str, list[float]]:
    """The model, and its terms beyond the camera matrix."""
    file = keys.file
    terms = numbers_at(file, key, counts=common.OPENCV_COUNTS).tolist()
    if not family and len(terms) == 4 and any(terms):
        raise file.error(
            "has four terms, which may be cv2.fisheye's k1 k2 k3 k4 or the usual k1 k2 p1 p2, and the file "
            "does not say which. Add the key fisheye_model: 1 for a fisheye, or fisheye_model: 0; or convert "
            "the file with --from-model fisheye or --from-model opencv4.",
            key,
        )
    if family not in ("fisheye", "unified"):
        return common.opencv_model(len(terms)), terms
    if len(terms) < 4 or any(terms[4:]):  # drivers pad to five terms with a zero
        raise file.error(f"has {len(terms)} terms, but a {family} lens has 4. Check the model's name.", key)
    xi = numbers_at(file, keys.own(["xi"], mark) or "xi", counts=(1,)).tolist() if family == "unified" else []
    return family, [*xi, *terms[:4]]


def _size(keys: Keys, mark: str) -> list[float] | None:
    file = keys.file
    for words in _WIDTH_AND_HEIGHT:
        width, height = (keys.own_or_shared([word], mark) for word in words)
        if width and height:
            return [file.read(Number, width), file.read(Number, height)]
    if (key := keys.own_or_shared(_SIZE, mark)) is None:
        return None
    if isinstance(value := file.at(key), dict) and "data" not in value:
        return [file.read(Number, key, side) for side in ("width", "height")]
    return list(numbers_at(file, key, counts=(2,)))


def _as_read_out(keys: Keys, mark: str, camera: Camera) -> Camera:
    """ROS's camera matrix is the full sensor's. The image is its region of interest, binned.

    A list under `roi` is OpenCV's valid region after undistortion, which leaves the raw image as it is.
    """
    file, roi = keys.file, keys.own_or_shared(["roi"], mark)
    binning_keys = (keys.own_or_shared([f"binning{axis}", "binning"], mark) for axis in "xy")
    binning = np.array([(key and file.read(NotNegative | None, key)) or 1 for key in binning_keys])
    region = np.zeros(4)
    if roi and isinstance(value := file.at(roi), dict) and "x_offset" in value:
        region[:] = [file.read(NotNegative, roi, key) for key in ("x_offset", "y_offset", "width", "height")]
    if (binning == 1).all() and not region.any():
        return camera
    size = region[2:] if region[2:].any() else camera.size
    if (binning % 1).any():
        raise file.error("the binning is not a whole number. Give 1, 2, 3 and so on.")
    with file.placing():
        # A binned pixel's centre is the mean of its sensor pixels' centres.
        cx, cy = (np.array([camera.cx, camera.cy]) - region[:2] + 0.5) / binning - 0.5
        fx, fy, skew = np.array([camera.fx, camera.fy, camera.skew]) / binning[[0, 1, 0]]
        terms = camera.terms | {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": skew}
        return Camera(camera.model, None if size is None else np.array(size) // binning, **terms)
