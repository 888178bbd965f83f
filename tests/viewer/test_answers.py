"""Every job's summary and page open with its answer, and the page's figures are those of its result.json."""

import contextlib
import csv
import io
import json
import math
import re
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from posefit.cli.main import main
from posefit.cli.summary.blocks import blocks_text
from posefit.examples import EXAMPLES
from posefit.viewer.answer.parts import Quantity, Table

DATA = Path(__file__).parents[2] / "data"
ANGLES = ("heading", "pitch", "roll")
NUMBER = re.compile(r"[-+]?\d[\d,]*\.?(\d*)(?:e([-+]\d+))?")
READ_ANSWER = """() => {
  const figures = {}, add = (key, cell) => {
    const box = cell.getBoundingClientRect();
    const isOnScreen = box.height > 0 && box.bottom <= innerHeight && box.right <= innerWidth;
    figures[key] ??= { text: cell.textContent, isOnScreen };
  };
  for (const block of document.querySelectorAll("#answer .block")) {
    for (const label of block.querySelectorAll("dt")) {
      add(label.textContent, label.nextElementSibling);
      add(`${block.querySelector("h3").textContent}/${label.textContent}`, label.nextElementSibling);
    }
    const headings = [...block.querySelectorAll("th")].map((each) => each.textContent);
    for (const row of block.querySelectorAll("tbody tr"))
      [...row.cells].forEach((cell, k) => add(`${row.cells[0].textContent.trim()}/${headings[k]}`, cell));
  }
  return figures;
}"""


def example(name):
    return EXAMPLES[name].command.format(file=f"{{data}}/{name}/scene.yaml", folder=f"{{data}}/{name}")


def pose_figures(pose, names=("x", "y", "z", *ANGLES)):
    values = pose | dict(zip("xyz", pose["position"], strict=True))
    return {name: (values[name], pose["std"][name]) for name in names}


def lens_figures(camera):
    return {name: (camera[name], std) for name, std in camera["std"].items() if std}


def of_pose(result):
    return pose_figures(result["poses"][0], result["poses"][0]["std"])


def of_landmarks(result):
    pose, std = result["poses"][0], result["poses"][0]["std"]
    place = {name: (pose[name], std[axis]) for name, axis in (("lat", "y"), ("lon", "x"), ("height", "z"))}
    return place | pose_figures(pose, ANGLES) | lens_figures(result["cameras"][0])


def of_poses(result):
    figures = {}
    for pose in result["poses"]:
        unit = " (m)" * ("location" not in result)
        figures[f"{pose['frame']}/±{unit}"] = (math.hypot(*(pose["std"][axis] for axis in "xyz")),)
        for name, (value, _) in pose_figures(pose).items():
            figures[f"{pose['frame']}/{name}{unit * (name in 'xyz')}"] = (value,)
    return figures


def of_rig(result):
    pair = result["calibration"]["rig"]["baselines"][0]
    return {"left - right/baseline (m)": (pair["length"], pair["std"])} | {
        f"{camera['name']}/{name} (px)": (camera[name], camera["std"][name])
        for camera in result["cameras"]
        for name in ("fx", "fy", "cx", "cy")
    }


def of_check(result):
    camera = result["check"]["cameras"][0]
    return {
        "camera/change (px)": (camera["lens"]["change_px"], camera["lens"]["std_px"]),
        "camera/tolerance (px)": (camera["tolerance_px"],),
        "camera/focal length (%)": (100 * camera["focal_change"],),
    }


def of_bundle(result):
    figures = lens_figures(result["cameras"][0])
    for name, key in ("cameras", "poses"), ("points", "points"):
        std = np.linalg.norm([[entry["std"][axis] for axis in "xyz"] for entry in result[key]], axis=1)
        figures |= {f"{name}/median": (np.median(std),), f"{name}/worst": (std.max(),)}
    return figures


def of_survey(result):
    survey, figures = result["bundle"]["survey"], {}
    for k, axis in enumerate("xyz"):
        figures[f"2 check points/{axis} (m)"] = (survey["check_rms"][k],)
        for point in survey["points"]:
            figures[f"{point['point']}/{axis} (m)"] = point["error"][k], point["std"][k]
    return figures


def of_hand_eye(result):
    figures = {}
    for name in "flange_from_cam", "base_from_target":
        entry = result["hand_eye"][name]
        rvec = Rotation.from_quat([entry[f"q{axis}"] for axis in "xyzw"]).as_rotvec(degrees=True)
        for k, axis in enumerate("xyz"):
            figures[f"{name}/{axis}"] = 1000 * entry[f"t{axis}"], 1000 * entry["std"][f"t{axis}"]
            figures |= {f"{name}/rvec {axis}": (rvec[k],), f"{name}/q{axis}": (entry[f"q{axis}"],)}
        figures[f"{name}/angle"] = (
            math.hypot(*rvec),
            math.hypot(*(entry["std"][f"r{axis}"] for axis in "xyz")),
        )
    return figures


def of_map(result):
    figures = {}
    for marker in sorted(result["map"]["markers"], key=lambda each: not each["moved"]):
        figures[f"{marker['id']}/± (mm)"] = (1000 * marker["position_std"],)
        figures[f"{marker['id']}/shift (mm)"] = (1000 * marker["shift"],)
        figures |= {
            f"{marker['id']}/{axis} (m)": (marker["world_from_marker"][f"t{axis}"],) for axis in "xyz"
        }
    return figures


def of_robot(result):
    robot = result["poses"][-1]["robot"]
    return {name: (robot[name], robot["std"][name]) for name in ("x", "y", "yaw")}


def of_experiment(rows):
    return {
        f"{row['distance']}/{name}{unit}": (rms, (high - low) / 3.92)
        for row in rows
        for name, unit in (("position", ""), ("angle", " (°)"))
        for rms, low, high in [[float(row[f"{name}_rms{end}"]) for end in ("", "_low", "_high")]]
    }


BOARD = "--board chessboard:9x6:25mm"
JOBS = {  # the command; and the figures that its page must show, of which the first matters most
    "pose": (example("cube"), of_pose),
    "landmarks": (example("landmarks"), of_landmarks),
    "poses": ("run {files}/poses.yaml", of_poses),
    "calibration": (example("calibration"), lambda result: lens_figures(result["cameras"][0])),
    "rig": (example("rig"), of_rig),
    "check": (example("check"), of_check),
    "bundle": ("bundle {data}/bundle/scene.yaml", of_bundle),
    "survey": (example("bundle"), of_survey),
    "hand-eye": (example("handeye"), of_hand_eye),
    "map": (example("map"), of_map),
    "track": (
        f"track {{data}}/check/photos --camera {{files}}/lens.yaml {BOARD}",
        lambda result: pose_figures(result["poses"][-1]),
    ),
    "robot": (example("robot"), of_robot),
    "reconstruct": (
        "reconstruct " + " ".join(f"{{data}}/reconstruct/photos/{k}.jpg" for k in range(1, 6)),
        of_bundle,
    ),
    "locate": (
        "locate {data}/reconstruct/photos/6.jpg --model {files}/reconstruct",
        lambda result: pose_figures(result["poses"][0]),
    ),
    "experiment": ("experiment {files}/experiment.yaml --workers 1", of_experiment),
}
LENS = "{size: [640, 480], fx: 520, fy: 521, cx: 326, cy: 234, k1: -0.26, k2: 0.08, p1: 0.001, p2: -0.002}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """run(job) gives its folder and what it printed on a terminal of 80 columns."""
    files = tmp_path_factory.mktemp("answers")
    (files / "lens.yaml").write_text(LENS.replace("fx: 520, fy: 521", "fx: 527.8, fy: 528.8"))
    scene = {
        "board": BOARD.split()[1],
        "images": str(DATA / "calibration/photos/*.jpg"),
        "camera": "held.yaml",
    }
    (files / "held.yaml").write_text(LENS)
    (files / "poses.yaml").write_text(json.dumps(scene))
    (files / "experiment.yaml").write_text(
        "{generate: marker, noise: {sigma: 0.5}, trials: 20, sweep: {distance: [8, 16]}}"
    )

    @cache
    def run(job):
        if job == "locate":
            run("reconstruct")
        words = [word.format(data=DATA, files=files) for word in shlex.split(JOBS[job][0])]
        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stdout(io.StringIO()) as printed,
            pytest.raises(SystemExit) as leaving,
        ):
            patch.setenv("COLUMNS", "80")
            patch.setattr(
                "posefit.viewer.outputs.write_overlay", lambda view, path: path.touch()
            )  # for speed
            main([*words, "--out", str(files / job)])
        assert leaving.value.code == 3 * (job == "check")
        return files / job, printed.getvalue()

    return run


def saved(folder):
    if (folder / "results.csv").exists():
        return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    return json.loads((folder / "result.json").read_text())


def assert_shows(text, true_values):
    """Each to its last digit. A value has the digits that its standard deviation calls for."""
    shown = list(NUMBER.finditer(text.replace("−", "-")))
    assert len(shown) == len(true_values), text
    for number, value in zip(shown, true_values, strict=True):
        last_digit = 10.0 ** (int(number[2] or 0) - len(number[1]))
        assert abs(float(number[0].replace(",", "")) - value) <= 0.51 * last_digit, text
        assert last_digit <= (true_values[1] if true_values[1:] else max(abs(value) / 5, 0.1)), text


@pytest.mark.parametrize("job", JOBS)
def test_the_first_screen_has_the_figures_of_the_result(browser, run, job):
    folder, _ = run(job)
    expected = JOBS[job][1](saved(folder))
    with browser.new_page(viewport={"width": 1280, "height": 800}) as page:
        page.goto((folder / "report.html").as_uri())
        shown, box = page.evaluate(READ_ANSWER), page.locator("#answer").bounding_box()
        page.set_viewport_size({"width": 390, "height": 844})
        on_phone = page.evaluate(READ_ANSWER)
        page.wait_for_function("document.documentElement.scrollWidth == 390")  # once its tables are stacked
    for key, values in expected.items():
        assert_shows(shown[key]["text"], values)
    first = next(iter(expected))
    assert box["y"] + box["height"] <= 800 and shown[first]["isOnScreen"] and on_phone[first]["isOnScreen"]


@pytest.mark.parametrize("job", JOBS)
def test_the_summary_fits_a_terminal_and_says_what_to_do(run, job):
    folder, printed = run(job)
    *lines, _ = printed.splitlines()  # the last names the folder
    assert len(lines) <= 23 and max(map(len, lines)) <= 80
    assert "calibrate again" in printed if job == "check" else "\nNext: " in printed
    assert ("iteration" in printed) == (job in ("pose", "landmarks"))
    value = next(iter(JOBS[job][1](saved(folder)).values()))[0]
    early = [float(each[0].replace(",", "")) for each in NUMBER.finditer(" ".join(lines[:10]))]
    assert any(each == pytest.approx(value, rel=0.05) for each in early)


def test_a_long_table_unfolds(browser, run):
    with browser.new_page() as page:
        page.goto((run("map")[0] / "report.html").as_uri())
        rows = page.locator("#answer tbody tr:visible")
        assert rows.count() == 5
        page.get_by_text("All 14 rows").press("Enter")
        assert rows.count() == 14


def test_a_map_says_why_a_photo_was_not_used(run):
    assert "11.jpg (no board was found)" in " ".join(run("map")[1].split())


def test_a_track_gives_its_largest_deviation(run):
    result = saved(run("track")[0])
    largest = max(math.hypot(*(pose["std"][axis] for axis in "xyz")) for pose in result["poses"])
    assert result["track"]["largest_position_std"] == pytest.approx(largest)


def test_a_check_says_that_its_pictures_show_the_refit(run):
    assert "as fitted again to these photos" in (run("check")[0] / "report.html").read_text("utf-8")


def test_a_table_too_wide_for_the_terminal_goes_on_under_itself(monkeypatch):
    monkeypatch.setenv("COLUMNS", "46")
    cells = {
        "frame": "a.jpg",
        "lat": "-44.4997672",
        "lon": "-131.1998536",
        "±": "0.3",
        "heading": "1.00",
        "pitch": "2.00",
    }
    text = blocks_text([Table("", [[Quantity(*cell) for cell in cells.items()]])], 4)
    assert [line.split() for line in text.split("\n")] == [
        ["frame", "lat", "lon", "±"],
        ["a.jpg", "-44.4997672", "-131.1998536", "0.3"],
        ["frame", "heading", "pitch"],
        ["a.jpg", "1.00", "2.00"],
    ]
