"""`reconstruct` and `locate`, on rendered photos."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import pytest
from PIL import ExifTags, Image

import posefit
from posefit import Camera, Pose
from posefit.cli.main import main
from posefit.detection.keyframes import keyframes
from posefit.examples import street
from posefit.formats.photo import photo_info
from posefit.formats.video import write_video
from tests.cli.real_data.read_back import read_back

EXAMPLE = Path(__file__).parents[2] / "data/reconstruct"
PHOTOS = sorted(EXAMPLE.glob("photos/*"))
NEW_POSITION = (465001.5, 5246994.0, 401.2)
SMALL = Camera("radial", (320, 240), f=290, k1=-0.05)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Written as by an install that lacks pycolmap."""
    out = tmp_path_factory.mktemp("street") / "out"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
        patch.setitem(sys.modules, "pycolmap", None)
        main(
            [
                "reconstruct",
                str(EXAMPLE / "photos"),
                "--positions",
                str(EXAMPLE / "geo.txt"),
                "--out",
                str(out),
            ]
        )
    return out


def test_the_example_gives_its_lens_and_every_file(model):
    result = read_back(model)
    assert [pose.frame for pose in result.poses] == [photo.name for photo in PHOTOS]
    assert [result.camera.fx, result.camera.cx, result.camera.cy] == pytest.approx([430, 243, 157], abs=2)
    assert {"camera.yaml", "points.ply", "transforms.json", "report.html"} < {
        path.name for path in model.iterdir()
    }


def test_pycolmap_finds_the_stated_errors_tracks_and_colours(model):
    saved, result = pycolmap.Reconstruction(model / "model"), posefit.load_result(model)
    assert saved.is_valid() and saved.compute_num_observations() == result.bundle.observations
    stated = [point.error for point in saved.points3D.values()]
    saved.update_point_3d_errors()
    assert [point.error for point in saved.points3D.values()] == pytest.approx(stated, abs=1e-5)
    ours = np.array([point.color for point in saved.points3D.values()], float)
    saved.extract_colors_for_all_images(EXAMPLE / "photos")
    assert np.abs(ours - [point.color for point in saved.points3D.values()]).mean() < 4


def test_a_new_photo_is_located_no_more_surely_than_the_model(command, model):
    outcome = command("locate", EXAMPLE / "new.jpg", "--model", model, "--out", "out")
    assert outcome.status == 0 and outcome.out.startswith("Located 1 of 1") and outcome.out.count("\n") <= 24
    pose, poses = read_back(Path("out")).poses[0], posefit.load_result(model).poses
    std = np.array([pose.std[axis] for axis in "xyz"])
    assert (np.abs(np.subtract(pose.position, NEW_POSITION)) < 3 * std).all() and std.max() < 0.02
    assert (std > np.min([[each.std[axis] for axis in "xyz"] for each in poses], axis=0)).all()


@pytest.mark.parametrize("size", [(480, 320), (400, 300)])
def test_a_photo_from_another_camera_gets_its_own_focal_length(model, size):
    photo = next(street.photos(Camera("radial", size, f=520), [Pose.from_place(0, -8, 1.5, 0, 8, 0)]))
    result = posefit.locate(np.asarray(photo)[..., ::-1], model)
    assert result.verdict == "good" and result.camera.fx == pytest.approx(520, rel=0.02)
    assert result.poses[0].position == pytest.approx([465000, 5246992, 401.5], abs=0.15)


def test_a_photo_of_another_place_is_not_good(command, model):
    next(street.photos(SMALL, street.arc(1), seed=9)).save("other.png")
    Image.new("L", (480, 320), 128).save("blank.png")
    outcome = command(
        "locate", "other.png", "blank.png", EXAMPLE / "new.jpg", "--model", model, "--json", "--no-report"
    )
    result = json.loads(outcome.out)
    assert (outcome.status, result["verdict"]) == (3, "poor_fit")
    assert [Path(pose["frame"]).name for pose in result["poses"] if pose["verdict"] == "good"] == ["new.jpg"]
    assert "another place" in outcome.out and "too few features" in outcome.out


def test_locate_keeps_the_model_and_names_a_folder_that_is_none(command, model):
    assert command("locate", EXAMPLE / "new.jpg", "--model", model, "--out", model).status == 2
    assert "has no features.npz" in command("locate", EXAMPLE / "new.jpg", "--model", EXAMPLE).err


def test_rotated_damaged_and_blank_photos(command):
    shutil.copytree(EXAMPLE / "photos", "photos", ignore=shutil.ignore_patterns("[5-8].jpg"))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(PHOTOS[1]).save("photos/2.jpg", exif=exif, quality=95)
    Path("photos/cut.jpg").write_bytes(PHOTOS[0].read_bytes()[:300])
    Image.new("L", (480, 320), 128).save("photos/wall.png")
    outcome = command("reconstruct", "photos", "--out", "out", "--no-report")
    assert outcome.status == 0 and outcome.out.startswith("4 of 6 photos are registered")
    assert "cut.jpg" in outcome.out and "wall.png (it has too few features" in " ".join(outcome.out.split())
    result = posefit.load_result("out")
    assert len(result.cameras) == 1 and photo_info(result.scene.frames[1].image).size == (480, 320)


def test_photos_that_give_no_model_say_why(command):
    for name in "ab":
        Image.new("L", (64, 64), 128).save(f"{name}.png")
    next(street.photos(SMALL, street.arc(1), seed=9)).save("other.png")
    SMALL.save("small.yaml")
    for arguments, cause in [
        (["a.png", "b.png"], "it is blank"),
        ([PHOTOS[0], "other.png"], "no two of them match"),
        ([PHOTOS[0]], "there is only one"),
        ([*PHOTOS[:2], "--camera", "small.yaml"], "is for images of 320x240"),
    ]:
        outcome = command("reconstruct", *arguments)
        assert outcome.status == 2 and cause in outcome.err and not Path("posefit-out").exists()


def test_a_video_gives_sharp_frames_and_none_while_it_rests(command):
    poses = [Pose.from_place(k / 4 - 4, -8, 1.7, 5 - k / 3, 5 + 4 * np.sin(k / 5), 0) for k in range(30)]
    pictures = [np.asarray(photo)[..., ::-1] for photo in street.photos(SMALL, poses)]
    pictures = [cv2.blur(picture, (7, 1)) if k % 2 else picture.copy() for k, picture in enumerate(pictures)]
    write_video(Path("walk.mp4"), [(k / 10, each) for k, each in enumerate(pictures + pictures[-2:-1] * 20)])
    chosen = [view.index for view in keyframes(Path("walk.mp4"))]
    assert len(chosen) > 4 and not any(k % 2 for k in chosen if k < 29) and sum(k >= 30 for k in chosen) <= 1
    assert command("reconstruct", "walk.mp4", "--out", "out", "--no-report").status == 0
    views = json.loads(Path("out/transforms.json").read_text())["frames"]
    assert [view["file_path"] for view in views] == [f"images/walk.mp4_{k:06}.jpg" for k in chosen]
    assert posefit.load_result("out").camera.fx == pytest.approx(290, rel=0.02)


def test_gps_is_read_from_exif_with_its_signs(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {
        1: "S",
        2: (33.0, 30.0, 36.0),
        3: "W",
        4: (70.0, 15.0, 0.0),
        5: b"\1",
        6: 12.5,
    }
    Image.new("L", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert photo_info(tmp_path / "a.jpg").gps[:3] == pytest.approx((-33.51, -70.25, -12.5))
