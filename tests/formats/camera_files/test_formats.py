"""What we write loads in each format's own tool, and what those tools write loads here."""

import ast

import cv2
import numpy as np
import pycolmap
import pytest
import yaml
from scipy.spatial.transform import Rotation

from posefit import Camera, InputError, Pose, read_cameras, write_cameras
from posefit.formats.camera_files import models_of
from posefit.geometry.lenses.models import MODELS
from posefit.geometry.rig import Rig

FORMATS = ["posefit", "opencv", "ros", "kalibr", "colmap", "mrcal"]
TERMS = {
    "fx": 800.123456789012,
    "fy": 790.1,
    "cx": 633.3,
    "cy": 371.7,
    "k1": -0.11,
    "k2": 0.03,
    "p1": 1e-05,
    "p2": -2e-3,
    "k3": 0.004,
}
TERMS |= {
    "k4": 0.002,
    "k5": 0.01,
    "k6": -0.003,
    "s1": 1e-3,
    "s2": -2e-4,
    "s3": 5e-4,
    "s4": 1e-4,
    "tau_x": 0.01,
    "tau_y": -0.02,
}
TERMS |= {"xi": 0.3, "alpha": 0.55}
POINTS = np.random.default_rng(0).uniform([-1, -0.6, 2], [1, 0.6, 4], (50, 3))
ZERO = np.zeros(3)
SECOND = Pose.from_opencv([0.02, -0.05, 0.01], [-0.12, 0.004, 0.002])
THIRD = Pose.from_opencv([-0.1, 0.3, 0.05], [0.3, 0.1, -0.05])


def lens(model):
    return Camera(model, (1280, 720), **{name: TERMS[name] for name in MODELS[model].slots if name != "skew"})


def rig_of(*poses, in_metres=True):
    cameras = [lens("opencv4").replace(cx=630.0 + 5 * index) for index in range(len(poses) + 1)]
    return Rig.from_poses(["left", "right", "top"][: len(cameras)], cameras, [Pose(), *poses], in_metres)


def by_opencv(matrix, distortion, is_fisheye=False, points=POINTS):
    project = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
    return project(points[:, None], ZERO, ZERO, np.array(matrix), np.array(distortion))[0].reshape(-1, 2)


def matrix_of(fx, fy, cx, cy):
    return [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]


def ros_matrix(info, key):
    return np.reshape(info[key]["data"], (info[key]["rows"], info[key]["cols"]))


def in_opencv(path):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    matrices = (storage.getNode(key).mat() for key in ("camera_matrix", "distortion_coefficients"))
    return by_opencv(*matrices, storage.getNode("fisheye_model").real())


def in_ros(path):
    info = yaml.safe_load(path.read_text())
    distortion = ros_matrix(info, "distortion_coefficients")
    assert (
        distortion.size
        == {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}[info["distortion_model"]]
    )
    return by_opencv(ros_matrix(info, "camera_matrix"), distortion, info["distortion_model"] == "equidistant")


def in_kalibr(path):
    entry = yaml.safe_load(path.read_text())["cam0"]
    xi, alpha = [*entry["intrinsics"][:-4], 0, 0][:2]
    x, y, z = POINTS.T
    z = z + xi * np.linalg.norm(POINTS, axis=1)
    z = alpha * np.sqrt(x * x + y * y + z * z) + (1 - alpha) * z
    distortion, is_fisheye = (
        entry["distortion_coeffs"] or [0.0] * 4,
        entry["distortion_model"] == "equidistant",
    )
    assert len(distortion) == 4
    return by_opencv(matrix_of(*entry["intrinsics"][-4:]), distortion, is_fisheye, np.column_stack([x, y, z]))


def in_colmap(path):
    for name in ("images", "points3D"):
        path.with_stem(name).write_bytes(bytes(8 * (path.suffix == ".bin")))
    return pycolmap.Reconstruction(path.parent).cameras[1].img_from_cam(POINTS) - 0.5


def in_mrcal(path):
    model = ast.literal_eval(path.read_text())
    linear, distortion = model["intrinsics"][:4], model["intrinsics"][4:]
    assert model["lensmodel"] == (f"LENSMODEL_OPENCV{len(distortion)}" if distortion else "LENSMODEL_PINHOLE")
    return by_opencv(matrix_of(*linear), distortion or [0.0] * 4)


TOOLS = [
    *(("opencv", f"camera.{suffix}", in_opencv) for suffix in ("yml", "xml", "json")),
    *(("colmap", f"cameras.{suffix}", in_colmap) for suffix in ("txt", "bin")),
    ("ros", "camera.yaml", in_ros),
    ("kalibr", "chain.yaml", in_kalibr),
    ("mrcal", "a.cameramodel", in_mrcal),
]


@pytest.mark.parametrize(("format", "name", "tool"), TOOLS)
def test_every_model_of_a_format_projects_the_same_in_its_tool_and_here(tmp_path, format, name, tool):
    for model in set(models_of(format)) - {"spline"}:  # test_spline.py has that
        camera = lens(model)
        assert not [note for note in camera.save(tmp_path / name, format) if "Refitted" in note]
        assert np.abs(tool(tmp_path / name) - camera.project(POINTS)).max() < 1e-9
        loaded = Camera.load((tmp_path / name).rename(tmp_path / "no suffix"))
        assert loaded.size == camera.size
        assert np.abs(loaded.project(POINTS) - camera.project(POINTS)).max() < 1e-9


def test_our_own_file_gives_back_every_bit(tmp_path):
    cameras = [*(lens(model).replace(skew=0.1) for model in MODELS), Camera(f=1e22, cx=1e-7, cy=0)]
    names = ["no", "010", "a: b", "é\n😀", *MODELS][: len(cameras)]
    poses = [Pose(), SECOND, *[None] * (len(cameras) - 2)]
    rig = Rig(tuple(names), tuple(cameras), tuple(poses), True, {"no": {"fx": 0.5, "cx": None}}, 0.25)
    write_cameras(rig, tmp_path / "camera.yaml")
    loaded = read_cameras(tmp_path)
    assert (loaded, loaded.std, loaded.rms_px) == (rig, rig.std, 0.25)


def test_a_file_of_version_1_opens_and_a_later_one_is_refused(tmp_path):
    text = (
        "posefit_cameras: 1\ncameras:\n  a: {model: radial, size: [64, 48], f: 50, cx: 30, cy: 20, k1: 0.1}\n"
    )
    (path := tmp_path / "camera.yaml").write_text(text)
    assert Camera.load(path) == Camera("radial", (64, 48), f=50, cx=30, cy=20, k1=0.1)
    path.write_text(text.replace(": 1\n", ": 2\n", 1))
    with pytest.raises(InputError, match="later release"):
        Camera.load(path)


@pytest.mark.parametrize("format", FORMATS)
def test_a_rig_comes_back_with_its_poses(tmp_path, format):
    rig = rig_of(SECOND) if format == "ros" else rig_of(SECOND, THIRD)
    write_cameras(rig, tmp_path / "rig", format)
    loaded = read_cameras(tmp_path / "rig")
    assert loaded.in_metres == (format != "colmap")
    for camera, pose, new_camera, new_pose in zip(
        rig.cameras, rig.poses, loaded.cameras, loaded.poses, strict=True
    ):
        assert (
            np.abs(new_camera.project(new_pose.apply(POINTS)) - camera.project(pose.apply(POINTS))).max()
            < 1e-9
        )


def test_a_kalibr_chain_steps_from_the_previous_camera(tmp_path):
    write_cameras(rig_of(SECOND, THIRD), tmp_path / "chain.yaml", "kalibr")
    chain = yaml.safe_load((tmp_path / "chain.yaml").read_text())
    third_from_first = np.array(chain["cam2"]["T_cn_cnm1"]) @ chain["cam1"]["T_cn_cnm1"]
    assert np.allclose(third_from_first[:3, :3], Rotation.from_rotvec([-0.1, 0.3, 0.05]).as_matrix())
    assert np.allclose(third_from_first[:3, 3], [0.3, 0.1, -0.05])


def test_colmap_reads_our_rig_and_a_model_is_never_overwritten(tmp_path):
    write_cameras(rig_of(SECOND), tmp_path, "colmap")
    model = pycolmap.Reconstruction(tmp_path)
    pose = model.rigs[1].sensor_from_rig(model.cameras[2].sensor_id)
    assert np.allclose(pose * POINTS, SECOND.apply(POINTS))
    (tmp_path / "images.txt").write_text("1 1 0 0 0 0 0 0 1 a.jpg\n\n")
    with pytest.raises(InputError, match="holds a model already"):
        write_cameras(rig_of(SECOND), tmp_path, "colmap")
    assert "poses are left out" in write_cameras(rig_of(SECOND), tmp_path / "alone.txt", "colmap")[0]


@pytest.mark.parametrize(
    "kind", ["SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "RADIAL_FISHEYE", "FISHEYE", "FOV"]
)
@pytest.mark.parametrize("writer", ["write_text", "write_binary"])
def test_colmaps_own_files_load(tmp_path, kind, writer):
    camera = pycolmap.Camera.create_from_model_name(7, kind, 700.0, 1280, 720)
    camera.params = camera.params + 0.03
    model = pycolmap.Reconstruction()
    model.add_camera(camera)
    getattr(model, writer)(tmp_path)
    if kind == "FOV":
        with pytest.raises(InputError, match="no lens like"):
            Camera.load(tmp_path)
    else:
        assert np.abs(Camera.load(tmp_path).project(POINTS) + 0.5 - camera.img_from_cam(POINTS)).max() < 1e-9


def rectified(pixels, matrix, distortion, rotation, projection):
    until = (cv2.TERM_CRITERIA_COUNT, 100, 0)
    return cv2.undistortPoints(pixels[:, None], matrix, distortion, R=rotation, P=projection, criteria=until)[
        :, 0
    ]


@pytest.mark.parametrize("translation", [[-0.12, 0.004, 0.002], [0.12, 0.01, 0.0], [0.003, -0.1, 0.01]])
def test_opencv_finds_depth_from_our_rectification(tmp_path, translation):
    rig = rig_of(Pose.from_opencv([0.02, -0.05, 0.01], translation))
    write_cameras(rig, tmp_path / "stereo.yml", "opencv")
    storage = cv2.FileStorage(str(tmp_path / "stereo.yml"), cv2.FILE_STORAGE_READ)
    first, second = (
        rectified(camera.project(pose.apply(POINTS)), *(storage.getNode(key + mark).mat() for key in "MDRP"))
        for camera, pose, mark in zip(rig.cameras, rig.poses, "12", strict=True)
    )
    along = int(np.abs(translation).argmax())
    assert np.abs(first - second)[:, 1 - along].max() < 1e-6
    disparities = np.column_stack([first, (first - second)[:, along]])
    points = cv2.perspectiveTransform(disparities[:, None], storage.getNode("Q").mat())[:, 0]
    assert np.allclose(points @ storage.getNode("R1").mat(), POINTS, atol=1e-6)


@pytest.mark.parametrize("pose", [SECOND, SECOND.inverse()])
def test_a_ros_pair_is_rectified_with_the_left_camera_first(tmp_path, pose):
    rig = rig_of(pose)
    write_cameras(rig, tmp_path, "ros")
    infos, pixels = (
        [yaml.safe_load((tmp_path / f"{side}.yaml").read_text()) for side in ("left", "right")],
        [],
    )
    for info in infos:
        index = rig.names.index(info["camera_name"])
        keys = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
        seen = rig.cameras[index].project(rig.poses[index].apply(POINTS))
        pixels.append(rectified(seen, *(ros_matrix(info, key) for key in keys)))
    assert np.abs(pixels[0] - pixels[1])[:, 1].max() < 1e-6
    assert (pixels[0][:, 0] > pixels[1][:, 0]).all()
    right = ros_matrix(infos[1], "projection_matrix")
    assert -right[0, 3] / right[0, 0] == pytest.approx(np.linalg.norm(pose.translation))


def test_cameras_that_face_apart_are_not_rectified(tmp_path):
    rig = rig_of(Pose.from_opencv([0, 2.8, 0], [-0.1, 0, 0]))
    assert "face too far apart" in write_cameras(rig, tmp_path / "pair.yml", "opencv")[0]
    assert "poses are left out" in write_cameras(rig, tmp_path / "pair", "ros")[0]


@pytest.mark.parametrize("format", ["ros", "kalibr", "mrcal"])
def test_formats_that_mean_metres_refuse_other_lengths(tmp_path, format):
    with pytest.raises(InputError, match="metres"):
        write_cameras(rig_of(SECOND, in_metres=False), tmp_path / "out", format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("camera", "format"),
    [
        (lens("opencv5"), "kalibr"),
        (lens("radial").replace(skew=0.4), "opencv"),
        (lens("double_sphere"), "ros"),
        (lens("fisheye").replace(fx=900, fy=900), "mrcal"),
        (lens("opencv14").replace(tau_x=1e-4, tau_y=0), "mrcal"),
    ],
)
def test_a_refit_states_its_true_error(tmp_path, camera, format):
    note = camera.save(tmp_path / "out", format)[0]
    stated_rms, stated_worst = (float(part.split()[-1]) for part in note.split(" px")[:2])
    pixels = np.random.default_rng(1).uniform(0, [1279, 719], (20_000, 2))
    errors = np.linalg.norm(Camera.load(tmp_path / "out").project(camera.unproject(pixels)) - pixels, axis=1)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(stated_rms, rel=0.2)
    assert errors.max() <= 1.02 * stated_worst
    assert stated_rms < 0.2


def test_a_poor_refit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"px RMS.*--tolerance"):
        lens("opencv5").save(tmp_path / "out", model="pinhole")
    with pytest.raises(InputError, match="as wide a field"):
        Camera("fisheye", (1000, 1000), f=300).save(tmp_path / "out", "photonvision")
    assert not list(tmp_path.iterdir())
    assert "Refitted as pinhole" in lens("opencv5").save(tmp_path / "out", model="pinhole", tolerance=50)[0]


def test_terms_that_are_zero_need_no_refit(tmp_path):
    assert lens("opencv5").replace(k3=0).save(tmp_path / "out", "kalibr") == []
    assert Camera.load(tmp_path / "out") == lens("opencv4")


def test_kalibr_is_given_no_negative_xi(tmp_path):
    camera = Camera("unified", (1280, 720), f=600, xi=-0.3, k1=-0.1)
    with pytest.raises(InputError, match="xi to be 0 or more"):
        camera.save(tmp_path / "out", "kalibr")
    camera.save(tmp_path / "near", "opencv")
    Camera.load(tmp_path / "near").save(tmp_path / "out", "kalibr", tolerance=10)
    written = Camera.load(tmp_path / "out")
    assert written.model != "unified" or written.xi >= 0
