import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import posefit
from posefit.cli.summary import summary

DATA = Path(__file__).parents[2] / "data"
CUBE = DATA / "cube" / "scene.yaml"
SCENE = """\
camera: {size: [1280, 720], fx: 800, fy: 800}
points: [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]
observations: [[639.5, 359.5], [839.5, 359.5], [639.5, 559.5], [639.5, 359.5], [799.5, 519.5]]
"""


def run_json(command, *arguments):
    outcome = command("run", *arguments, "--json", "--no-report")
    return outcome.status, json.loads(outcome.out)


def test_each_run_gets_a_summary_and_a_new_folder(command):
    first, second = command("run", CUBE), command("run", CUBE, "--no-report")
    assert (first.status, second.status) == (0, 0)
    assert "Verdict: good" in first.out and "posefit-out/0002" in second.out
    assert Image.open("posefit-out/0001/overlay.png").width > 500
    assert not Path("posefit-out/0002/overlay.png").exists()
    pose = json.loads(Path("posefit-out/0001/result.json").read_text())["poses"][0]
    for name in ("qx", "tz", "heading"):
        value, std = map(float, re.search(rf" {name} +(\S+) +± ([\d.]+)", first.out).groups())
        assert std == pytest.approx(pose["std"][name], rel=0.06)
        assert value == pytest.approx(pose[name], abs=std / 10)


def test_json_is_the_file_and_nothing_else(command):
    outcome = command("run", CUBE, "--json", "--no-report", "--out", "é folder/deep")
    assert outcome.out == Path("é folder/deep/result.json").read_text()
    assert "é folder/deep" in outcome.err


def test_flags_add_to_the_scene_and_override_its_options(command):
    Path("scene.yaml").write_text(
        SCENE + "pose: {qw: 1, qx: 0, qy: 0, qz: 0, tx: 0, ty: 0, tz: 6}\nfreeze: [tx]"
    )
    status, result = run_json(
        command, "scene.yaml", "--freeze", "ty, qz", "--freeze", "qx", "--no-uncertainty"
    )
    assert (status, set(result["frozen"])) == (0, {"tx", "ty", "qx", "qz"})
    assert (result["poses"][0]["tz"], result["poses"][0]["std"]["tz"]) == (pytest.approx(4), None)
    Path("scene.yaml").write_text(Path("scene.yaml").read_text() + "\nsolver: {max_iterations: 50}")
    status, result = run_json(command, "scene.yaml", "--max-iterations", "1", "--restarts", "0")
    assert (status, result["verdict"], len(result["iterations"])) == (3, "not_converged", 2)


@pytest.mark.parametrize(
    ("scene", "flags", "message"),
    [
        (None, [], "scene.yaml: there is no such file. Check the path"),
        (SCENE + "frezee: [tx]", [], "scene.yaml, line 4: frezee: .*Did you mean 'freeze'"),
        (
            SCENE.replace("839.5", "NaN"),
            [],
            r"line 3: observations\[1\]\[0\]: 'NaN' is not a finite number. Give",
        ),
        (
            SCENE.replace(", [1, 1, 1]", ""),
            [],
            "line 3: observations: there are 5 observations for 4 points. Give",
        ),
        (re.sub(r"(\], \[.*?\]), .*", r"\1]", SCENE), [], r"scene.yaml, line \d: \w+: .*\b2\b.*\. [A-Z]"),
        (SCENE.replace("fx: 800", "fx: 0"), [], "line 1: camera.fx: a focal length of 0 is impossible. Give"),
        (SCENE, ["--rank-loss", "minnorm"], "--rank-loss: .*Did you mean 'min-norm'"),
        (SCENE, ["--restarts", "many"], "--restarts: 'many' is not a count"),
        (SCENE, ["--freeze", "headng"], "freeze: .*Did you mean 'heading'"),
    ],
    ids=["missing", "misspelt", "nan", "counts", "too-few", "zero-focal", "choice", "count", "name"],
)
def test_bad_input_ends_in_status_2_with_place_cause_and_mend(command, scene, flags, message):
    if scene:
        Path("scene.yaml").write_text(scene)
    outcome = command("run", "scene.yaml", *flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert re.search(message, outcome.err)
    assert not Path("posefit-out").exists()


def test_an_interruption_while_writing_leaves_the_earlier_result_whole(command, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    command("run", DATA / "frozen" / "scene.yaml", "--out", "out", "--no-report")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    monkeypatch.setattr("posefit.viewer.outputs.write_report", fail)
    for flags in (["--out", "out"], []):
        outcome = command("run", CUBE, *flags)
        assert outcome.status == 130 and "Interrupted" in outcome.err
        assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize(
    ("example", "status", "patterns"),
    [
        ("frozen", 0, [r"qx +0\.\d{6} +frozen", "Taken as exact"]),
        ("bad-start", 0, ["The given start ended at 2"]),
        ("collinear", 3, ["dropped", "heading .* undetermined", "Verdict: undetermined", "line"]),
        ("landmarks", 0, [r"lat +-44\.\d{7}° +± \d+ m", r"lon +-131\.\d{7}°", r"\n +fx +\d+"]),
    ],
)
def test_the_summary_tells_what_happened(command, example, status, patterns):
    outcome = command("run", DATA / example / "scene.yaml", "--no-report")
    assert outcome.status == status
    assert [pattern for pattern in patterns if not re.search(pattern, outcome.out)] == []


def test_a_table_of_poses_has_the_digits_that_a_tiny_scene_needs():
    scene = posefit.load(CUBE)
    frames = tuple(replace(scene.frames[0], name=name, start={}) for name in "ab")
    result = posefit.solve(replace(scene, points=1e-4 * scene.points, frames=frames))
    shown = re.search(r"\n +a +(\S+)", summary(result))[1]
    assert float(shown) == pytest.approx(result.poses[0].position[0], rel=0.01)


def test_many_frames_get_a_short_table_in_which_names_stay_text(command):
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (20, 3))
    rows = ["frame,point,u,v"]
    for frame in range(40):
        in_cam = points + np.array([0, 0, 5 + frame / 10])
        pixels = 800 * in_cam[:, :2] / in_cam[:, 2:] + [639.5, 359.5] + random.normal(0, 0.3, (20, 2))
        pixels[7, 0] += 90 * (frame == 3)
        rows += [f"[red]\x1b[2J{frame},{point},{u},{v}" for point, (u, v) in enumerate(pixels)]
    Path("seen.csv").write_text("\n".join(rows))
    Path("scene.yaml").write_text(
        f"{SCENE.splitlines()[0]}\npoints: {points.tolist()}\nobservations: seen.csv"
    )
    outcome = command("run", "scene.yaml", "--no-report")
    assert "Frames: 40 good" in outcome.out and len(outcome.out.splitlines()) <= 24
    assert r"7 in [red]\x1b[2J3" in outcome.out


@pytest.mark.parametrize(
    ("own", "flag", "start"),
    [
        ("", "qw=1,qx=0,qy=0,qz=0,tx=0,ty=0,tz=6", {"qw": 1, "tz": 6}),
        ("pose: {qw: 1, qx: 0, qy: 0, qz: 0, tx: 0.5, ty: 0, tz: 5}", "tz=6", {"tx": 0.5, "tz": 6}),
        (
            "pose: {z: 9}",
            "rvec_x=0,rvec_y=0,rvec_z=0.2,tvec_x=0,tvec_y=0,tvec_z=6",
            {"qz": np.sin(0.1), "tz": 6},
        ),
    ],
)
def test_pose_is_where_the_iteration_begins(command, own, flag, start):
    Path("scene.yaml").write_text(SCENE + own)
    status, result = run_json(command, "scene.yaml", "--pose", flag)
    assert status == 0 and {name: result["iterations"][0][name] for name in start} == pytest.approx(start)


def test_pose_gives_the_values_to_freeze_in_the_scenes_own_world(command):
    flags = "--pose", "lat=-44.5,lon=-131.2", "--pose=height=70", "--freeze=lat,lon,height"
    pose = run_json(command, DATA / "landmarks/scene.yaml", *flags)[1]["poses"][0]
    assert [pose["lat"], pose["lon"], pose["height"]] == pytest.approx([-44.5, -131.2, 70], abs=1e-6)


def test_sigma_replaces_the_scenes_and_fills_a_tables_blanks(command):
    Path("seen.csv").write_text(
        "point,u,v,sigma\n0,640,360,\n1,839,359,\n2,639,560,\n3,639,359,\n4,799,519,9"
    )
    scene = SCENE.partition("observations")[0] + "observations: seen.csv\n"
    for sigma in 1, 2:
        Path(f"{sigma}.yaml").write_text(f"{scene}sigma: {sigma}")
    flagged, stated = run_json(command, "1.yaml", "--sigma=2")[1], run_json(command, "2.yaml")[1]
    assert flagged["poses"] == stated["poses"] != run_json(command, "1.yaml")[1]["poses"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--pose=heding=3", "--pose: 'heding' is not a value of a pose. Did you mean 'heading'?"),
        ("--pose=z=1,tz=2", "--pose: mixes forms: z, tz."),
        ("--pose=z=high", "--pose z: 'high' is not a finite number."),
        ("--pose=lat=1,lon=2", "--pose lat: needs points that are given as lat"),
        ("--pose=1,0,0,0", "--pose: '1' is not a name and a value."),
        ("--sigma=0", "--sigma: 0 is not positive."),
    ],
)
def test_a_bad_pose_or_sigma_names_its_flag(command, flag, message):
    outcome = command("run", CUBE, flag)
    assert outcome.status == 2 and message in outcome.err
