"""MATLAB's cameraParameters, cameraIntrinsics, cameraIntrinsicsKB or stereoParameters, saved with `jsonencode`.

Its first pixel's centre is (1, 1), and a size is rows, then columns. IntrinsicMatrix and RotationOfCamera2
multiply row vectors, and so are the transposes of OpenCV's; K and PoseCamera2, which replace them, are not.
"""

import numpy as np

from posefit.formats.camera_files import common
from posefit.formats.camera_files.common import Format, numbers_at
from posefit.formats.camera_files.source import Source
from posefit.formats.yaml_file import Number, YamlFile
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.geometry.rig import Rig

_PAIR = ("CameraParameters1", "CameraParameters2")
_FISHEYE = "DistortionCoefficients"  # Kannala and Brandt's four


def recognises(source: Source) -> bool:
    is_fisheye = source.has("PrincipalPoint", _FISHEYE)
    return is_fisheye or any(map(source.has, ("RadialDistortion", "MappingCoefficients", *_PAIR)))


def read(source: Source) -> Rig:
    file = source.document
    if not any(map(source.has, _PAIR)):
        return Rig.of_one(_camera(file))
    cameras = [_camera(file, key) for key in _PAIR]
    if source.has("RotationOfCamera2"):
        rotation = common.rotation_at(file, "RotationOfCamera2").inverse()
        pose = Pose(*rotation.seven[:4], *numbers_at(file, "TranslationOfCamera2", counts=(3,)))
    else:
        pose = common.pose_at(file, ("PoseCamera2", "R"), ("PoseCamera2", "Translation"))
    rig = Rig.from_poses(["left", "right"], cameras, [Pose(), pose])
    return common.in_stated_unit(rig, file.at(_PAIR[0], "WorldUnits"))


def _camera(file: YamlFile, *keys: str) -> Camera:
    given = file.read(dict[str, object], *keys)
    if "MappingCoefficients" in given:
        problem = (
            "posefit has no lens like Scaramuzza's. Calibrate again from the photos, with posefit calibrate."
        )
        raise file.error(problem, *keys, "MappingCoefficients")
    if key := next((key for key in ("K", "IntrinsicMatrix") if key in given), None):
        matrix = numbers_at(file, *keys, key, counts=(9,)).reshape(3, 3)
        with file.placing(*keys, key):  # scripts often transpose it before saving
            terms = Camera.from_opencv(matrix.T if matrix[2, :2].any() else matrix).terms
    else:
        pairs = [numbers_at(file, *keys, key, counts=(2,)) for key in ("FocalLength", "PrincipalPoint")]
        terms = dict(zip(common.FOCAL_AND_CENTRE, np.concatenate(pairs), strict=True))
        terms["skew"] = file.read(Number | None, *keys, "Skew") or 0.0
    terms |= {"cx": terms["cx"] - 1, "cy": terms["cy"] - 1}
    if is_fisheye := _FISHEYE in given and "RadialDistortion" not in given:
        radial = numbers_at(file, *keys, _FISHEYE, counts=(4,))
    else:  # k4 to k6 are the denominator's, as in OpenCV
        radial = numbers_at(file, *keys, "RadialDistortion", counts=(2, 3, 6))
    terms |= {f"k{number}": value for number, value in enumerate(radial, 1)}
    if "TangentialDistortion" in given:
        terms["p1"], terms["p2"] = numbers_at(file, *keys, "TangentialDistortion", counts=(2,))
    size = (
        numbers_at(file, *keys, "ImageSize", counts=(2,))[::-1].tolist() if given.get("ImageSize") else None
    )
    with file.placing(*keys):
        return Camera("fisheye" if is_fisheye else None, size, **terms)


FORMAT = Format("MATLAB", recognises, read)
