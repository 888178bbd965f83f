import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml
from pyproj import Geod

import posefit
from posefit import Pose
from posefit.examples import EXAMPLES, write_example
from posefit.formats.photo import read_photo

DATA = Path(__file__).parents[2] / "data"


@cache
def scene_of(name):
    return posefit.load(DATA / name / "scene.yaml")


def stated_truth(name):
    values = yaml.safe_load(re.search("The true pose is (.*})", scene_of(name).path.read_text())[1])
    return Pose(**values) if "qw" in values else Pose.from_place(**values)


def assert_finds_the_truth(result, name):
    truth = stated_truth(name)
    assert result.verdict == "good" and result.rms_px < 1
    assert result.pose.angle_to(truth) < 0.5
    assert np.linalg.norm(result.pose.position - truth.position) < 0.01 * np.linalg.norm(truth.position)


@pytest.mark.parametrize(
    "name", [name for name in EXAMPLES if name != "locate"]
)  # its files are reconstruct's
def test_the_data_folder_is_what_the_generator_writes(tmp_path, name):
    written = write_example(name, tmp_path)
    kept = {path.relative_to(DATA / name): path for path in (DATA / name).rglob("*") if path.is_file()}
    assert {path.relative_to(tmp_path) for path in written} == kept.keys()
    assert written[0].read_text().startswith("# ")
    for path in written:
        if path.suffix == ".jpg":  # encoders differ a little
            assert (
                np.abs(read_photo(path).astype(int) - read_photo(kept[path.relative_to(tmp_path)])).mean() < 1
            )
        else:
            assert path.read_text() == kept[path.relative_to(tmp_path)].read_text()


@pytest.mark.parametrize("name", ["collinear", "recovering"])
def test_observations_lie_on_the_things_that_they_name(name):
    scene = scene_of(name)
    u, v = scene.frames[0].pixels.round().astype(int).T
    colours = dict(zip(scene.point_names, read_photo(scene.frames[0].image)[v, u], strict=True))
    assert [colours[point].argmax() for point in ("red", "green", "blue")] == [0, 1, 2]


def test_cube():
    result = posefit.solve(scene_of("cube"))
    assert_finds_the_truth(result, "cube")
    assert result.iterations[0].rms_px > 50 and result.starts[0].chosen


def test_frozen():
    result = posefit.solve(scene_of("frozen"))
    assert_finds_the_truth(result, "frozen")
    assert len(result.frozen) == 4
    assert all(result.poses[0][name] == scene_of("frozen").frames[0].start[name] for name in result.frozen)


def test_frozen_wrong():
    result = posefit.solve(scene_of("frozen-wrong"))
    assert (result.verdict, result.outliers) == ("poor_fit", [])
    assert 5 < result.rms_px < result.iterations[0].rms_px


def test_bad_start():
    stuck = posefit.solve(scene_of("bad-start"), restarts=0)
    assert stuck.verdict == "poor_fit" and stuck.pose.angle_to(stated_truth("bad-start")) > 45
    result = posefit.solve(scene_of("bad-start"))
    assert_finds_the_truth(result, "bad-start")
    assert [start.chosen for start in result.starts if start.source == "given"] == [False]


def test_collinear():
    result = posefit.solve(scene_of("collinear"))
    assert result.verdict == "undetermined" and result.rms_px < 1
    assert {iteration.rank for iteration in result.iterations} == {5}


def test_recovering():
    result = posefit.solve(scene_of("recovering"))
    assert_finds_the_truth(result, "recovering")
    first, *later = result.iterations
    assert (first.rank, len(first.dropped), {iteration.rank for iteration in later}) == (5, 1, {6})


def test_landmarks():
    result = posefit.solve(scene_of("landmarks"))
    stated = re.search(r"lat (\S+), lon (\S+), height", scene_of("landmarks").path.read_text())
    pose = result.poses[0]
    metres_off = Geod(ellps="WGS84").inv(float(stated[2]), float(stated[1]), pose.lon, pose.lat)[2]
    assert result.verdict == "good" and result.cameras[0].std.fx > 0
    assert metres_off < 2.5 * np.hypot(pose.std.x, pose.std.y) < 100
