"""Read by mypy, and never run. Each `type: ignore` marks a mistake, and is itself an error if mypy sees none."""

# ruff: noqa: B015, B018

from typing import Any, assert_type

import posefit
from posefit import Camera, Pose, PoseFit, Result, Rig, calibrate
from posefit.types import FrameEntry, LensModel, SolverOptions, Verdict


def names(a: Any) -> None:
    assert_type(calibrate(a, a, a), Result)
    assert_type(posefit.fit_pose(a, a, a), PoseFit)
    assert_type(posefit.__version__, str)
    posefit.fit_pos  # type: ignore[attr-defined]


def options(a: Any, model: LensModel, settings: SolverOptions) -> None:
    posefit.fit_pose(a, a, a, loss="huber", max_error=2, restarts=0, uncertainty=False)
    posefit.calibrate(a, a, a, model, **settings)
    posefit.calibrate_rig(a, a, a, model="auto", free=["k3"], restarts="auto")
    posefit.calibrate_hand_eye(a, a, a, a, setup="eye-to-hand", sigma=0.3)
    posefit.map_markers(a, a, origin=3, layout="field.json", model="fisheye", seed=1)
    posefit.reconstruct(a, control="gcp_list.txt", check=["a"], outliers="keep")
    posefit.linear_fit(a, a, "sgd", batch_size=8)
    Camera("radial", (640, 480), f=500, k1=-0.1).replace(k2=0.1).save(a, "ros", model="opencv5")

    posefit.fit_pose(a, a, a, max_eror=2)  # type: ignore[call-arg]
    posefit.fit_pose(a, a, a, max_error="2")  # type: ignore[arg-type]
    posefit.fit_pose(a, a, a, loss="hubber")  # type: ignore[arg-type]
    posefit.solve(a, method="gauss")  # type: ignore[arg-type]
    posefit.solve(a, rank_loss="minnorm")  # type: ignore[arg-type]
    posefit.solve(a, restarts="none")  # type: ignore[arg-type]
    posefit.Tracker(a, a, outliers="kep")  # type: ignore[arg-type]
    posefit.triangulate(a, a, outliers="kep")  # type: ignore[arg-type]
    posefit.calibrate(a, a, a, model="fishey")  # type: ignore[arg-type]
    posefit.calibrate(a, a, a, board_shape="flt")  # type: ignore[arg-type]
    posefit.calibrate_rig(a, a, a, model="opencv6")  # type: ignore[arg-type]
    posefit.calibrate_hand_eye(a, a, a, a, setup="eye_in_hand")  # type: ignore[arg-type]
    posefit.map_markers(a, a, model="fishey")  # type: ignore[arg-type]
    posefit.linear_fit(a, a, method="sdv")  # type: ignore[arg-type]
    posefit.read_cameras(a, from_model="pinhol")  # type: ignore[arg-type]
    posefit.write_cameras(a, a, format="opncv")  # type: ignore[arg-type]
    posefit.save_bundle(a, a, to="nerf")  # type: ignore[arg-type]
    Camera("fishey")  # type: ignore[arg-type]
    Camera().replace(k7=0)  # type: ignore[call-arg]
    Camera().save(a, tolerence=1)  # type: ignore[call-arg]
    Rig.load(a).save(a, "kalib")  # type: ignore[arg-type]


def verdicts(a: Any, result: Result, fit: PoseFit, rig: Rig) -> None:
    assert_type(result.verdict, Verdict)
    result.verdict == "good"
    result.verdict == "god"  # type: ignore[comparison-overlap]
    result.poses[0].verdict != "god"  # type: ignore[comparison-overlap]
    fit.verdict == "ambigous"  # type: ignore[comparison-overlap]
    rig.verdict == "god"  # type: ignore[comparison-overlap]
    posefit.fit_relative_pose(a, a, a, a).verdict == "god"  # type: ignore[comparison-overlap]
    posefit.triangulate(a, a).verdicts[0] == "god"  # type: ignore[comparison-overlap]
    posefit.least_squares(a, a, a).verdict == "god"  # type: ignore[comparison-overlap]
    posefit.linear_fit(a, a).verdict == "god"  # type: ignore[comparison-overlap]
    if tracked := posefit.Tracker(a, a).update(a):
        tracked.verdict == "god"  # type: ignore[comparison-overlap]


def attributes(result: Result, fit: PoseFit, camera: Camera, pose: Pose) -> None:
    assert_type(result.poses[0], FrameEntry)
    assert_type(result.poses[0].pose, Pose)
    assert_type(result.hand_eye.flange_from_cam.pose, Pose)
    assert_type(result.map.markers[0].id, int)
    assert_type(camera.fx, float)
    assert_type(pose.heading, float)
    1000 * result.poses[0].std.tz + result.cameras[0].std.fx + result.poses[0]["rms_px"]
    dict(result.poses[0].std), "robot" in result.poses[0], result.cameras[0].get("pose")

    result.rsm  # type: ignore[attr-defined]
    result.poses[0].vredict  # type: ignore[attr-defined]
    result.poses[0].std.tzz  # type: ignore[attr-defined]
    result.hand_eye.flange_from_cma  # type: ignore[attr-defined]
    result.calibration.rig.baselines[0].lenght  # type: ignore[attr-defined]
    result.warnings[0].mesage  # type: ignore[attr-defined]
    result.camera.model == "fishey"  # type: ignore[comparison-overlap]
    camera.fxx  # type: ignore[attr-defined]
    pose.hedaing  # type: ignore[attr-defined]
    fit.rms  # type: ignore[attr-defined]
    fit.iterations[0].rnak  # type: ignore[attr-defined]
    if fit.robot:
        fit.robot.std.yaww  # type: ignore[attr-defined]
