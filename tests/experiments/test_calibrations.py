"""Experiments whose truth is a calibration."""

from pathlib import Path

import pytest

import posefit

CAMERA = {"size": [1280, 720], "f": 800, "k1": -0.2, "k2": 0.05}
EXAMPLE = Path(__file__).parents[2] / "data" / "calibration" / "scene.yaml"


def test_errors_meet_the_bound_and_fall_with_more_views():
    table = posefit.run_experiment(
        {"generate": {"camera": CAMERA}, "sweep": {"views": [5, 20]}, "trials": 60}
    )
    for quantity in ("focal", "centre", "position", "angle"):
        assert table[f"{quantity}_rms"] == pytest.approx(table[f"{quantity}_bound"], rel=0.3)
    assert table["focal_rms"][1] < 0.7 * table["focal_rms"][0]
    assert table["coverage"] == pytest.approx([0.95, 0.95], abs=0.06)


def test_a_calibration_scene_is_the_truth():
    (row,) = posefit.run_experiment(
        {"scene": str(EXAMPLE), "noise": {"sigma": 0.3}, "views": 8, "trials": 40}
    )
    assert row["seen"] == 8 * 54
    assert row["focal_rms"] == pytest.approx(row["focal_bound"], rel=0.35)


def test_a_rig_is_the_truth():
    (row,) = posefit.run_experiment({"scene": str(EXAMPLE.parents[1] / "rig/scene.yaml"), "trials": 20})
    assert row["position_rms"] == pytest.approx(row["position_bound"], rel=0.4)
    assert row["angle_rms"] == pytest.approx(row["angle_bound"], rel=0.4)


def test_a_setting_for_poses_is_refused():
    with pytest.raises(posefit.InputError, match="distance: cannot be set"):
        posefit.run_experiment({"views": 5, "distance": 3, "trials": 2})
