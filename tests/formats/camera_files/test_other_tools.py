"""Each tool's files against that tool's own equations, written out here from its manual or source."""

import io
import json
import pickle
import tomllib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pycolmap
import pytest

from posefit import Camera, InputError, Pose, Rig, read_cameras, write_cameras
from posefit.formats.camera_files import models_of
from posefit.formats.camera_files.table import FORMATS
from posefit.geometry.lenses.models import MODELS

K = np.array([[800.5, 0, 633.3], [0, 790.1, 371.7], [0, 0, 1]])
D = np.array([-0.11, 0.03, 1e-3, -2e-3, 0.004])
TERMS = {"fx": 800.5, "fy": 790.1, "cx": 633.3, "cy": 371.7, "k1": -0.11, "k2": 0.03, "p1": 1e-3, "p2": -2e-3}
POINTS = np.random.default_rng(0).uniform([-1, -0.6, 2], [1, 0.6, 4], (50, 3))
ZERO = np.zeros(3)
RVEC, TVEC = np.array([0.02, -0.05, 0.01]), np.array([-120.0, 4, 2])
WORLD = Pose.from_opencv([0.1, 0.2, -0.1], [0.1, -0.2, 0.5])


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "camera").write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / "camera"

    return saved


def lens(model):
    terms = dict.fromkeys(MODELS[model].slots, 0.004) | TERMS | {"skew": 0.0}
    return Camera(model, (1280, 720), **{name: terms[name] for name in MODELS[model].slots})


def rig_in_world(count=2):
    poses = [Pose.from_opencv(index * RVEC, index * TVEC / 1000) for index in range(count)]
    rig = Rig.from_poses([f'é "{index}"' for index in range(count)], [lens("opencv4")] * count, poses, True)
    return replace(rig, rig_from_world=WORLD)


def by_opencv(matrix=K, distortion=D, rvec=ZERO, tvec=ZERO, is_fisheye=False):
    project = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
    return project(POINTS[:, None], *map(np.array, (rvec, tvec, matrix, distortion)))[0].reshape(-1, 2)


def brown(k1, k2, k3, k4, p1, p2, is_fisheye):
    x, y = (POINTS[:, :2] / POINTS[:, 2:]).T
    if is_fisheye:
        x, y = np.array([x, y]) * np.arctan(np.hypot(x, y)) / np.hypot(x, y)
    r2 = x * x + y * y
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + k4 * r2**4
    return x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + 2 * p2 * x * y + p1 * (
        r2 + 2 * y * y
    )


def in_anipose(path, name="cam_0"):
    table = tomllib.loads(path.read_text("utf-8"))[name]
    return by_opencv(
        *(table[key] for key in ("matrix", "distortions", "rotation", "translation")), "fisheye" in table
    )


def in_photonvision(path):
    content = json.loads(path.read_text())
    matrices = (content[key] for key in ("cameraIntrinsics", "distCoeffs"))
    return by_opencv(*(np.reshape(each["data"], (each["rows"], each["cols"])) for each in matrices))


def in_metashape(path):
    root = ElementTree.parse(path)
    keys = ["width", "height", "f", "cx", "cy", "b1", "b2", "k1", "k2", "k3", "k4", "p1", "p2"]
    w, h, f, cx, cy, b1, b2, *radial, p1, p2 = (float(root.findtext(key, "0")) for key in keys)
    x, y = brown(*radial, p2, p1, root.findtext("projection") == "fisheye")
    return np.column_stack([w / 2 + cx + x * f + x * b1 + y * b2, h / 2 + cy + y * f]) - 0.5


def in_nerfstudio(path):
    meta = json.loads(path.read_text())
    distortion = (meta.get(key, 0) for key in ("k1", "k2", "k3", "k4", "p1", "p2"))
    x, y = brown(*distortion, meta["camera_model"] == "OPENCV_FISHEYE")
    return np.column_stack([meta["fl_x"] * x + meta["cx"], meta["fl_y"] * y + meta["cy"]]) - 0.5


@pytest.mark.parametrize("tool", [in_anipose, in_photonvision, in_metashape, in_nerfstudio])
def test_every_model_projects_the_same_in_its_tool_and_here(tmp_path, tool):
    format, path = tool.__name__[3:], tmp_path / "camera"
    for model in models_of(format):
        camera = lens(model).replace(skew=2.5 * (format == "metashape"))
        assert camera.save(path, format) == []
        assert tool(path) == pytest.approx(camera.project(POINTS), abs=1e-9)
        assert Camera.load(path).project(POINTS) == pytest.approx(camera.project(POINTS), abs=1e-9)
        assert Camera.load(path).size == camera.size


@pytest.mark.parametrize("format", ["posefit", "opencv", "mrcal", "anipose"])
@pytest.mark.parametrize("count", [2, 12])
def test_a_rig_keeps_its_world(tmp_path, format, count):
    rig = rig_in_world(count)
    write_cameras(rig, tmp_path / "rig", format)
    loaded = read_cameras(tmp_path / "rig")
    assert loaded.in_metres
    assert loaded.rig_from_world.seven == pytest.approx(WORLD.seven)
    for pose, read in zip(rig.poses, loaded.poses, strict=True):
        assert read.seven == pytest.approx(pose.seven)
    assert loaded.scaled_to_metres(2).rig_from_world.translation == pytest.approx(2 * WORLD.translation)


@pytest.mark.parametrize("format", ["ros", "kalibr", "colmap", "metashape", "photonvision"])
def test_a_format_without_a_world_says_so(tmp_path, format):
    assert "world is left out" in " ".join(write_cameras(rig_in_world(), tmp_path / "rig", format))


def test_anipose_sees_the_world_with_its_cameras_in_order(tmp_path):
    rig = rig_in_world(12)
    write_cameras(rig, path := tmp_path / "calibration.toml", "anipose")
    assert read_cameras(path).names == rig.names
    for index, name in enumerate(sorted(tomllib.loads(path.read_text("utf-8")))[:3]):
        expected = rig.cameras[index].project((rig.poses[index] @ WORLD).apply(POINTS))
        assert in_anipose(path, name) == pytest.approx(expected)


def test_nerfstudio_has_each_camera_of_a_rig_with_y_up_and_z_back(tmp_path):
    rig = rig_in_world()
    write_cameras(rig, path := tmp_path / "transforms.json", "nerfstudio")
    world_from_cam = np.array(json.loads(path.read_text())["frames"][1]["transform_matrix"])
    in_cam = (POINTS - world_from_cam[:3, 3]) @ world_from_cam[:3, :3]
    assert in_cam * [1, -1, -1] == pytest.approx((rig.poses[1] @ WORLD).apply(POINTS))


def test_photonvisions_padding_is_dropped(saved):
    pairs = (("cameraIntrinsics", K), ("distCoeffs", D[None]))
    content = {
        key: {"rows": len(m), "cols": m.shape[1], "data": [*m.flat, *[0] * 7 * m.size]} for key, m in pairs
    }
    assert Camera.load(saved(content)) == Camera.from_opencv(K, D)
    with pytest.raises(InputError, match="not a lens model"):
        Camera.load(saved(content | {"lensmodel": "LENSMODEL_STERIOGRAPHIC"}))


def test_metashapes_exported_cameras(saved):
    each = '<calibration type="frame" class="{}"><resolution width="64" height="48"/><f>{}</f></calibration>'
    sensor = f"<sensor>{each.format('initial', 50)}{each.format('adjusted', 51)}</sensor>"
    camera = Camera.load(saved(f"<document><chunk><sensors>{sensor}</sensors></chunk></document>"))
    assert (camera.fx, camera.cx, camera.size) == (51, 31.5, (64, 48))


def matlabs(**intrinsics):
    radial, tangential = D[[0, 1, 4]].tolist(), D[2:4].tolist()
    return {
        "RadialDistortion": radial,
        "TangentialDistortion": tangential,
        "ImageSize": [720, 1280],
        **intrinsics,
    }


@pytest.mark.parametrize(
    "intrinsics",
    [
        {"K": (K + np.outer([1, 1, 0], [0, 0, 1])).tolist()},
        {"IntrinsicMatrix": (K + np.outer([1, 1, 0], [0, 0, 1])).T.tolist()},
        {"FocalLength": [800.5, 790.1], "PrincipalPoint": [634.3, 372.7], "Skew": 0},
    ],
)
def test_matlab_counts_from_one_and_multiplies_rows(saved, intrinsics):
    camera = matlabs(**intrinsics, WorldUnits="millimeters")
    pose = {"RotationOfCamera2": cv2.Rodrigues(RVEC)[0].T.tolist(), "TranslationOfCamera2": TVEC.tolist()}
    assert Camera.load(saved(camera)).size == (1280, 720)
    rig = read_cameras(saved({"CameraParameters1": camera, "CameraParameters2": camera, **pose}))
    assert rig.in_metres
    assert rig.cameras[1].project(rig.poses[1].apply(POINTS)) == pytest.approx(
        by_opencv(K, D, RVEC, TVEC / 1000)
    )


MATLABS_K = [[800.5, 2.5, 634.3], [0, 790.1, 372.7], [0, 0, 1]]


@pytest.mark.parametrize(
    "intrinsics",
    [
        {"K": MATLABS_K},
        {"IntrinsicMatrix": np.transpose(MATLABS_K).tolist()},
        {"FocalLength": [800.5, 790.1], "PrincipalPoint": [634.3, 372.7], "Skew": 2.5},
    ],
)
def test_matlabs_six_radial_terms_are_a_ratio_and_its_skew_comes_last(saved, intrinsics):
    radial = [0.3, -0.2, 0.1, 0.5, 0.07, -0.04]
    camera = Camera.load(saved(matlabs(**intrinsics, RadialDistortion=radial)))
    plane = POINTS[:, :2] / POINTS[:, 2:]
    powers = np.sum(plane**2, axis=1, keepdims=True) ** [1, 2, 3]
    ratio = (1 + powers @ radial[:3]) / (1 + powers @ radial[3:])
    distorted = np.transpose(brown(0, 0, 0, 0, *D[2:4], False)) + plane * (ratio[:, None] - 1)
    from_one = np.c_[distorted, np.ones(len(plane))] @ np.transpose(MATLABS_K)[:, :2]
    assert camera.project(POINTS) == pytest.approx(from_one - 1)


def test_matlabs_fisheye_and_its_newer_pose(saved):
    terms = {"FocalLength": [800.5, 790.1], "PrincipalPoint": [634.3, 372.7], "ImageSize": [720, 1280]}
    terms |= {"K": (K + np.outer([1, 1, 0], [0, 0, 1])).tolist()}
    camera = Camera.load(saved(terms | {"DistortionCoefficients": D[:4].tolist()}))
    assert camera.size == (1280, 720)
    assert camera.project(POINTS) == pytest.approx(by_opencv(K, D[:4], is_fisheye=True))
    pose = {"R": cv2.Rodrigues(RVEC)[0].tolist(), "Translation": TVEC.tolist()}
    pair = dict.fromkeys(("CameraParameters1", "CameraParameters2"), matlabs(**terms))
    read = read_cameras(saved(pair | {"PoseCamera2": pose})).poses[1]
    assert read.seven == pytest.approx(Pose.from_opencv(RVEC, TVEC).seven)


@pytest.mark.parametrize("model", models_of("colmap"))
def test_colmap_itself_projects_a_rig_the_same(tmp_path, model):
    rig = replace(rig_in_world(), cameras=(lens(model),) * 2)
    write_cameras(rig, tmp_path / "rig", "colmap")
    theirs = pycolmap.Reconstruction(tmp_path / "rig")
    in_cam = theirs.rig(1).sensor_from_rig(theirs.camera(2).sensor_id) * POINTS
    ours = rig.cameras[1].project(rig.poses[1].apply(POINTS))
    assert theirs.camera(2).img_from_cam(in_cam) - 0.5 == pytest.approx(ours)


def realsenses(model):
    terms = {"fx": 800.5, "fy": 790.1, "ppx": 633.3, "ppy": 371.7, "coeffs": D.tolist()}
    return {"width": 1280, "height": 720, "model": model, **terms}


def test_realsenses_models(saved):
    for model, expected in (
        ("distortion.brown_conrady", by_opencv()),
        ("None", by_opencv(K, 0 * D)),
        (5, by_opencv(K, D[:4], is_fisheye=True)),
    ):
        assert Camera.load(saved(realsenses(model))).project(POINTS) == pytest.approx(expected)


def test_realsenses_modified_model_states_its_error(saved):
    rig = read_cameras(saved(realsenses("Inverse Brown Conrady")))
    corners = np.array([[0, 0], [1279, 0], [0, 719], [1279, 719]])
    rays = rig.cameras[0].unproject(corners)
    x, y = (rays[:, :2] / rays[:, 2:]).T
    r2 = x * x + y * y
    x, y = np.array([x, y]) * (1 + D[0] * r2 + D[1] * r2**2 + D[4] * r2**3)
    x, y = x + 2 * D[2] * x * y + D[3] * (r2 + 2 * x * x), y + 2 * D[3] * x * y + D[2] * (r2 + 2 * y * y)
    worst = np.hypot(800.5 * x + 633.3 - corners[:, 0], 790.1 * y + 371.7 - corners[:, 1]).max()
    assert float(rig.notes[0].split()[-2]) == pytest.approx(worst, rel=0.05)


def ini(**sections):
    return "".join(
        f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in keys.items()) for name, keys in sections.items()
    )


ZED = ini(
    **{f"{side}_CAM_{mode}": TERMS for mode in ("HD", "VGA") for side in ("LEFT", "RIGHT")},
    RIGHT_DISTO=dict(zip(("k1", "k2", "p1", "p2", "k3"), D, strict=True)),
    STEREO={"Baseline": 120, "TY": 4, "TZ": 2, "RX_HD": 0.02, "CV_HD": -0.05, "RZ_HD": 0.01, "CV_VGA": 0.3},
)


def test_a_zed_at_each_resolution(saved):
    rig = read_cameras(saved(ZED))
    assert rig.names == ("left_hd", "right_hd", "left_vga", "right_vga")
    assert (rig.cameras[1].size, rig.cameras[2].size, rig.in_metres) == ((1280, 720), (672, 376), True)
    assert rig.cameras[1].project(rig.poses[1].apply(POINTS)) == pytest.approx(
        by_opencv(K, D, RVEC, TVEC / 1000)
    )
    fisheye = Camera.load(
        saved(ini(LEFT_CAM_HD={n: getattr(lens("fisheye"), n) for n in lens("fisheye").names if n != "skew"}))
    )
    assert fisheye == lens("fisheye")


def spaced(array):
    return " ".join(map(str, np.ravel(array)))


KITTI = "calib_time: 09-Jan-2012 13:57:47\n" + "".join(
    f"{key}_0{index}: {spaced(value)}\n"
    for index in range(3)
    for key, value in zip(
        ("S", "K", "D", "R", "T", "R_rect"),
        ((1280, 720), K, D, cv2.Rodrigues(index * RVEC)[0], index * TVEC / 1000 + 1e-16, np.eye(3)),
        strict=True,
    )
)


def test_kittis_raw_poses_agree_with_its_own_rectifications(shared_data):
    path = shared_data / "reported" / "cameras-refused" / "kitti.txt"
    rows = dict(line.split(":", 1) for line in path.read_text().splitlines())
    rotations, projections = (
        np.array([rows[f"{key}_rect_0{index}"].split() for index in range(4)], float).reshape(4, 3, -1)
        for key in "RP"
    )
    for pose, rotation, projection in zip(read_cameras(path).poses, rotations, projections, strict=True):
        assert rotation @ pose.rotation_matrix == pytest.approx(rotations[0], abs=1e-6)
        offset = np.linalg.solve(projection[:, :3], projection[:, 3])
        assert rotation @ pose.translation == pytest.approx(offset, abs=5e-4)


def test_kittis_raw_and_rectified_cameras(saved):
    rig = read_cameras(saved(KITTI))
    assert (rig.in_metres, rig.cameras[2].size, rig.rig_from_world) == (True, (1280, 720), None)
    assert rig.cameras[2].project(rig.poses[2].apply(POINTS)) == pytest.approx(
        by_opencv(K, D, 2 * RVEC, TVEC / 500)
    )
    second = K @ np.column_stack([np.eye(3), TVEC / 1000])
    rig = read_cameras(saved(f"P0: {spaced(K @ np.eye(3, 4))}\nP1: {spaced(second)}\nTr: 1 2\n"))
    assert rig.cameras[1].project(rig.poses[1].apply(POINTS)) == pytest.approx(
        by_opencv(K, 0 * D, ZERO, TVEC / 1000)
    )


def ost(name, distortion, rectification, projection):
    keys = {
        "camera matrix": K,
        "distortion": distortion,
        "rectification": rectification,
        "projection": projection,
    }
    body = "".join(f"{key}\n{spaced(value)}\n\n" for key, value in keys.items())
    return f"# oST version 5.0 parameters\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[{name}]\n\n{body}"


def test_ros_ost_of_a_pair_and_of_a_fisheye(saved):
    r1, r2, p1, p2, *_ = cv2.stereoRectify(K, D, K, D, (1280, 720), RVEC, TVEC[:, None] / 1000)
    rig = read_cameras(saved(ost("narrow_stereo/left", D, r1, p1) + ost("narrow_stereo/right", D, r2, p2)))
    assert rig.names == ("left", "right")
    assert rig.cameras[1].project(rig.poses[1].apply(POINTS)) == pytest.approx(
        by_opencv(K, D, RVEC, TVEC / 1000)
    )
    with pytest.raises(InputError, match="--from-model fisheye"):
        read_cameras(path := saved(ost("wide", D[:4], r1, p1)))
    assert read_cameras(path, "fisheye").cameras[0].k4 == D[3]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_numpys_arrays_are_read_and_never_unpickled(tmp_path):
    trap = np.array(Trap(tmp_path / "unpickled"))
    np.savez_compressed(tmp_path / "a.npz", mtx=K, dist=D[None], extra=trap, map=np.ones((99, 99)), ret=0.2)
    for name, array in (("mtx", K), ("dist", D), ("rvecs", trap)):
        np.save(tmp_path / name, array)
    assert Camera.load(tmp_path / "a.npz") == Camera.load(tmp_path) == Camera.from_opencv(K, D)
    with pytest.raises(InputError, match=r"folder with mtx\.npy and dist\.npy"):
        Camera.load(tmp_path / "mtx.npy")
    assert read_cameras(tmp_path / "mtx.npy", "pinhole").cameras[0] == Camera.from_opencv(K)
    np.savez(tmp_path / "b.npz", K=trap, D=D)
    (tmp_path / "c.pkl").write_bytes(pickle.dumps(trap))
    for name, cause in (
        ("b.npz", "never unpickles"),
        ("rvecs.npy", "never unpickles"),
        ("c.pkl", "unknown kind"),
    ):
        with pytest.raises(InputError, match=cause):
            Camera.load(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_a_damaged_npz_is_refused(tmp_path):
    np.savez(stream := io.BytesIO(), K=K, D=D)
    (tmp_path / "a.npz").write_bytes(stream.getvalue()[:-30])
    with pytest.raises(InputError, match="damaged"):
        Camera.load(tmp_path / "a.npz")


METASHAPE = "<calibration><width>64</width><height>48</height><f>50</f>{}</calibration>"
NERFSTUDIO = {"fl_x": 50, "fl_y": 50, "cx": 32, "cy": 24, "w": 64, "h": 48}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (METASHAPE.format("<k4>0.1</k4>"), "k4: is not 0"),
        (METASHAPE.format("<projection>fisheye</projection><p1>0.1</p1>"), "p1: is not 0"),
        (METASHAPE.format("<projection>spherical</projection>"), "no lens like spherical"),
        (METASHAPE.format("<corrections/>"), "corrections: is not part"),
        (NERFSTUDIO | {"k4": 0.1}, "k4: is not 0"),
        (NERFSTUDIO | {"camera_model": "EQUIRECTANGULAR"}, "no lens like"),
        ({"MappingCoefficients": [300, 0, 0, 0]}, "Scaramuzza"),
        (realsenses("ftheta"), "no lens like ftheta"),
        ("[cam_0]\nmatrix = [\ndistortions = []", "not valid TOML"),
        ("[cam_0]\nmatrix = [1]\ndistortions = []", r"matrix, in \[cam_0\]: has 1 numbers"),
        ("[LEFT_CAM_HD]\nfx", "not a valid INI"),
        ("[settings]\nfocal = 5\nname = a", "unknown kind"),
        ("<svg></svg>", "unknown kind"),
    ],
)
def test_what_cannot_be_honoured_is_refused(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_cameras(saved(content))


def test_an_unknown_kind_lists_the_kinds(saved):
    with pytest.raises(InputError, match="unknown kind") as refusal:
        read_cameras(saved({"focal": 5}))
    assert all(each.title in str(refusal.value) for each in FORMATS)


def test_reported_files(shared_data):
    models = {"fisheye.npz": "fisheye", "mtx.npy": "pinhole"}
    folder = shared_data / "reported" / "cameras-refused"
    rigs = {path.stem: read_cameras(path, models.get(path.name)) for path in folder.iterdir()}
    assert len(rigs) == 14
    assert rigs["matlab"].cameras[0].cx == pytest.approx(323.656, abs=1e-3)
    metashape = rigs["metashape"].cameras[0]
    assert (metashape.cx, metashape.p1) == pytest.approx((935.3658, 0.00182155), rel=1e-5)
    assert rigs["kitti"].poses[1].tx == pytest.approx(-0.537)
    anipose = rigs["anipose"]
    assert (anipose.poses[2] @ anipose.rig_from_world).tx == pytest.approx(443.44099)
