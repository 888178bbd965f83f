import json
import shutil
from pathlib import Path

import numpy as np
import pycolmap
import pytest

import posefit

EXAMPLE = Path(__file__).parents[2] / "data" / "bundle"


def test_the_example_is_placed_on_the_map_and_reported(command):
    outcome = command(
        "bundle",
        EXAMPLE / "scene.yaml",
        "--control",
        EXAMPLE / "gcp_list.txt",
        "--check",
        "e,f",
        "--out",
        "out",
    )
    assert outcome.status == 0 and "2 check points" in outcome.out
    assert {path.name for path in Path("out").iterdir()} >= {
        "result.json",
        "points.ply",
        "overlay.png",
        "report.html",
    }
    result = posefit.load_result("out")
    assert abs(result.camera.f - 2400) < 3 * result.cameras[0].std.fx < 100
    assert max(result.bundle.survey.check_rms) < 0.2
    assert "fitted minus measured" in Path("out/report.html").read_text()
    assert "EPSG:32632: x, y and z in metres" in Path("out/report.html").read_text()


def test_distances_scale_the_model_and_a_wrong_one_is_named(command):
    unscaled = posefit.solve(posefit.load(EXAMPLE / "scene.yaml")).scene
    names, lengths = (
        unscaled.point_names,
        7 * np.linalg.norm(unscaled.points[:4] - unscaled.points[4:8], axis=1),
    )
    rows = [f"{names[k]},{names[k + 4]},{length}" for k, length in enumerate(lengths * [1, 1, 1, 1.1])]
    Path("bars.csv").write_text("\n".join(["a,b,distance", *rows]))
    outcome = command("bundle", EXAMPLE / "scene.yaml", "--distances", "bars.csv", "--out", "out")
    bundle = posefit.load_result("out").bundle
    assert outcome.status == 0 and f"from {names[3]} to {names[7]} is rejected" in " ".join(
        outcome.out.split()
    )
    assert [bar.role for bar in bundle.distances] == ["used", "used", "used", "rejected"]
    assert bundle.distances[0].sigma == pytest.approx(lengths[0] / 1000)
    assert bundle.alignment.scale == pytest.approx(7, rel=0.01)
    Path("bars.csv").write_text("a,b,distance\n1,nowhere,2")
    outcome = command("bundle", EXAMPLE / "scene.yaml", "--distances", "bars.csv")
    assert outcome.status == 2 and "line 2" in outcome.err and "is not a point" in outcome.err


def test_points_that_are_not_given_are_triangulated(command):
    shutil.copytree(EXAMPLE, "in")
    scene = Path("in/scene.yaml")
    whole = posefit.solve(posefit.load(scene))
    scene.write_text(scene.read_text().replace("points: points.csv\n", ""))
    with Path("in/observations.csv").open("a") as table:
        table.write("0001.jpg,once,5,5\n")
    outcome = command("run", scene, "--json", "--no-report")
    document = json.loads(outcome.out)
    assert outcome.status == 0 and len(document["points"]) == 300
    assert abs(document["cost"] / whole.cost - 1) < 1e-4
    assert [entry["input"] for entry in document["skipped"]] == ["point once"]


def test_a_model_is_never_overwritten(command):
    Path("model").mkdir()
    pycolmap.synthesize_dataset(pycolmap.SyntheticDatasetOptions()).write("model")
    before = {path: path.read_bytes() for path in Path("model").iterdir()}
    refused = command("bundle", "model", "--out", ".")
    assert refused.status == 2 and "would overwrite" in refused.err
    assert command("bundle", "model", "--no-report").status == 0
    assert pycolmap.Reconstruction("posefit-out/0001/model").num_points3D() == 100
    assert before == {path: path.read_bytes() for path in Path("model").iterdir()}


def test_what_is_no_bundle_is_refused(command):
    assert "has one image" in command("bundle", EXAMPLE.parent / "cube" / "scene.yaml").err
    outcome = command("bundle", EXAMPLE / "scene.yaml", "--control", EXAMPLE / "gcp_list.txt", "--check", "z")
    assert outcome.status == 2 and "'z' is not a control point" in outcome.err


def test_a_bundle_is_written_for_nerfstudio(command):
    outcome = command("bundle", EXAMPLE / "scene.yaml", "--to", "nerfstudio", "--no-report", "--out", "out")
    frames = json.loads(Path("out/transforms.json").read_text())["frames"]
    assert outcome.status == 0 and frames[0]["file_path"] == "images/0000.jpg"
    assert len(frames) == len(posefit.load_result("out").poses)
    assert "Use nerfstudio" in command("bundle", EXAMPLE / "scene.yaml", "--to", "ros").err
