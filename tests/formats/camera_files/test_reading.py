"""Files as their owners save them, and the messages for those that cannot be read."""

import cv2
import numpy as np
import pytest

import posefit
from posefit import Camera, InputError, read_cameras
from posefit.formats.corners_vnl import read_corners

K = "[[500, 0, 320], [0, 510, 240], [0, 0, 1]]"
STORED = """{}: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 5.0e+02, 0., 320., 0.,
       510., 240., 0., 0., 1. ]
"""
FOUR = f"K: {K}\nD: [0.1, 0.01, 0.002, 0.003]\n"
PAIR = f"%YAML:1.0\n{STORED.format('M1')}D1: [0.1, 0, 0, 0, 0]\n{STORED.format('M2')}D2: [0.2, 0, 0, 0, 0]\n"
CHAIN = "cam0: {camera_model: %s, intrinsics: [1, 1, 5, 5], distortion_model: none, resolution: [9, 9]}\n"


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="camera.file"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    "text",
    [
        f"%YAML:1.0\n{STORED.format('cameraMatrix')}distCoeffs: [0.1, 0, 0, 0, 0]\n",
        f"camera_matrix: {K}\ndist_coeff:\n- - 0.1\n  - 0\n  - 0\n  - 0\n  - 0\n",
        f'{{\n\t// a remark\n\t"mtx": {K},\n\t"dist": [[0.1, 0, 0, 0, 0]]\n}}',
        "{model: opencv5, fx: 500, fy: 510, cx: 320, cy: 240, k1: 0.1}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_usual_spellings(saved, text, encoding):
    camera = Camera.load(saved(text.replace("\n", "\r\n").encode(encoding)))
    assert camera == Camera("opencv5", fx=500, fy=510, cx=320, cy=240, k1=0.1)


def test_four_terms_need_the_file_to_say_which(saved):
    with pytest.raises(InputError, match=r"line 2: D.*fisheye_model: 1"):
        Camera.load(saved(FOUR))
    assert Camera.load(saved(FOUR + "fisheye_model: 1")).k4 == 0.003
    assert Camera.load(saved(FOUR + "fisheye_model: 0")).p2 == 0.003
    assert Camera.load(saved(FOUR + "xi: 1.2")).model == "unified"


def test_one_camera_of_a_rig_is_picked_by_name(saved):
    path = saved(PAIR)
    assert Camera.load(f"{path}:right").k1 == 0.2
    with pytest.raises(InputError, match=r"left, right. Pick one, as in camera.file:left"):
        Camera.load(path)
    with pytest.raises(InputError, match="has no camera 'top'"):
        Camera.load(f"{path}:top")


def test_a_scene_takes_a_camera_file(saved):
    saved(PAIR, "pair.yml")
    rest = "points: [[0, 0], [1, 0], [0, 1], [1, 1]]\nobservations: [[1, 1], [9, 1], [1, 9], [9, 9]]\n"
    for camera in ("camera: pair.yml:right\n", "cameras: {right: pair.yml}\n"):
        assert posefit.load(saved(camera + rest, "scene.yaml")).camera.k1 == 0.2
    with pytest.raises(InputError, match=r"scene.yaml, line 1: camera: .*Pick one"):
        posefit.load(saved("camera: pair.yml\n" + rest, "scene.yaml"))


def test_mrcals_stereographic_lens_is_a_unified_one(saved):
    text = "{'lensmodel': 'LENSMODEL_STEREOGRAPHIC', 'intrinsics': [300, 300, 5, 5], 'imagersize': [9, 9]}"
    assert Camera.load(saved(text)).project([np.sin(2), 0, np.cos(2)])[0] == pytest.approx(
        5 + 600 * np.tan(1)
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("hello", "unknown kind of camera file.*COLMAP, Kalibr"),
        (f"K: {K}", "no distortion_coefficients"),
        ("K: [500, 0, 0, 0, 500, 0, 320, 240, 1]\nD: []", "not a camera matrix"),
        ("K: [0, 0, 0, 0, 0, 0, 0, 0, 0]\nD: []", "not calibrated"),
        (f"K: {K}\nD: [.nan, 0, 0, 0, 0]", "not a finite number"),
        (f"K: {K}\nD: [1, 2, 3]", "has 3 numbers"),
        (PAIR + "R: [2, 0, 0, 0, 1, 0, 0, 0, 1]\nT: [1, 0, 0]", "not a rotation"),
        (CHAIN % "eucm", "no lens like eucm"),
        ("1 PINHOLE 640 480 500 500 320", "line 1: PINHOLE: has 3 parameters"),
        ("1 SIMPLE_PINHOLE 640 480 500,5 320 240", "not a finite number"),
        (bytes([9, 0, 0, 0, 0, 0, 0, 0, 1]), "cut short"),
        ("{'lensmodel': 'LENSMODEL_PINHOLE',\n 'intrinsics': [1, 2", "not a valid mrcal model"),
        ("<opencv_storage><K>", "not valid XML"),
        ('{"K": [1, ', "not valid JSON"),
        ("{f: 500, size: [9, 9], kl: 0.1}", "kl: is not part of a camera"),
    ],
)
def test_bad_files_are_refused_for_their_cause(saved, content, cause):
    with pytest.raises(InputError, match=f"camera.file.*{cause}"):
        read_cameras(saved(content))


def test_real_files_load_or_are_refused_for_their_cause(shared_data):
    causes = {"surround-view": "fisheye_model"}
    paths = sorted((shared_data / "camera-files").glob("*/*"))
    assert paths
    for path in paths:
        if cause := next((cause for word, cause in causes.items() if word in path.name), None):
            with pytest.raises(InputError, match=cause):
                read_cameras(path)
        else:
            assert all(400 < camera.fx < 2400 for camera in read_cameras(path).cameras)
    euroc = read_cameras(next((shared_data / "camera-files" / "kalibr").iterdir()))
    assert euroc.poses[1].position == pytest.approx([0.11007, -0.00016, 0.00089], abs=1e-5)


def test_corners_with_levels_and_with_weights(saved):
    rows = (
        "a.png 1 2 0\na.png 3 4 -\na.png 5 6 2\nb.png - - -\nc.png 1 1 -1\nc.png 2 2 1 # soft\nc.png 3 3 1\n"
    )
    a, b, c = read_corners(saved("## by mrgingham\n# filename x y level\n" + rows))
    assert (a.image, a.ids.tolist(), a.pixels.tolist(), a.grid_count) == (
        "a.png",
        [0, 2],
        [[1, 2], [5, 6]],
        3,
    )
    assert (a.sigmas.tolist(), b.pixels.shape, c.ids.tolist()) == ([1, 4], (0, 2), [1, 2])
    weighted = read_corners(saved("# filename x y weight\n" + rows))[0]
    assert (weighted.ids.tolist(), weighted.sigmas.tolist()) == ([2], [0.5])
    with pytest.raises(InputError, match=r"a\.png has 3 but c\.png has 4"):
        read_corners(saved(rows + "c.png 4 4 0\n"))
    with pytest.raises(InputError, match="line 8: y"):
        read_corners(saved(rows + "d.png 4 4,5 0\n"))


def test_real_corners(shared_data):
    images = read_corners(shared_data / "corners-mrcal-stereo" / "corners.vnl")
    assert (len(images), sum(len(image.ids) for image in images)) == (432, 44928 - 955)


@pytest.mark.parametrize("suffix", [".xml", ".yaml", ".json"])
@pytest.mark.parametrize(("stated", "read"), [("front left", "front left"), ("", "camera")])
def test_a_name_that_opencv_wrote(tmp_path, suffix, stated, read):
    path = tmp_path / f"lens{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("camera_name", stated)
    storage.write("camera_matrix", np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]]))
    storage.write("distortion_coefficients", np.zeros((1, 5)))
    storage.release()
    assert posefit.read_cameras(path).names == (read,)


def test_a_key_that_is_left_out_is_called_missing(tmp_path):
    (tmp_path / "chain.yaml").write_text("cam0: {resolution: [640, 480]}")
    with pytest.raises(posefit.InputError, match=r"cam0\.camera_model: is missing"):
        posefit.read_cameras(tmp_path / "chain.yaml")
