import shutil
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from posefit import Camera, Pose, Rig
from posefit.examples.calibration import BOARD, TRUTH
from posefit.geometry.comparison import largest_difference

EXAMPLE = Path(__file__).parents[2] / "data/check"


def test_the_example_opens_with_its_answer_and_writes_no_camera(command):
    outcome = command(
        "check", EXAMPLE / "photos", "--camera", EXAMPLE / "camera.yaml", "--no-report", "--out=out"
    )
    assert outcome.status == 3 and outcome.out.startswith("The calibration does not hold.")
    assert "  +1.47  " in outcome.out and not Path("out/camera.yaml").exists()


def test_photos_of_another_size_are_refused(command):
    Camera(size=(320, 240), f=260).save("small.yaml")
    outcome = command("check", EXAMPLE / "photos", "--camera=small.yaml", "--board", BOARD)
    assert outcome.status == 2 and "320 x 240, but these are 640 x 480" in outcome.err


def test_a_rigs_photos_are_told_apart_by_name(command):
    lens = TRUTH.replace(fx=1.015 * TRUTH.fx, fy=1.015 * TRUTH.fy)
    Rig(("left", "right"), (lens, lens), (Pose(), Pose()), True).save("rig.yaml")
    flags = "--camera=rig.yaml", "--board", BOARD, "--no-report"
    for side in "left", "right":
        shutil.copytree(EXAMPLE / "photos", f"new/{side}")
    for images in ["new"], ["right=new/right/*.jpg", "left=new/left"]:
        assert command("check", *images, *flags).out.startswith("The calibration still holds.")
    assert "does not say which camera" in command("check", EXAMPLE / "photos", *flags).err


def test_compare_judges_by_the_stated_uncertainty(command, monkeypatch):
    monkeypatch.setattr("posefit.geometry.comparison.Comparison.plot", lambda *_: Figure((1, 1)))  # for speed

    def answer(shift, std):
        rigs = Rig.of_one(TRUTH), Rig.of_one(TRUTH.replace(fx=TRUTH.fx + shift))
        for name, rig in zip("ab", rigs, strict=True):
            replace(rig, std={"camera": std}).save(f"{name}.yaml")
        return command("compare", "a.yaml", "b.yaml").out

    assert answer(2, {"fx": 1, "cx": 1}).startswith(
        "They agree within their uncertainty: fx differs most, by 1.4"
    )
    assert answer(5, {"fx": 1, "cx": 1}).startswith("They differ by more than their uncertainty: fx by 3.5")
    assert answer(5, {}).startswith("The files state no uncertainty")


def test_extrinsics_are_compared_only_where_both_rigs_know_their_uncertainty():
    def rig(angle, **std):
        poses = Pose(), Pose.from_opencv([angle, 0, 0], [0.1, 0, 0])
        return Rig(("a", "b"), (TRUTH, TRUTH), poses, std={"b": {"fx": 1, **std}})

    assert largest_difference(rig(0, qx=1e-4), rig(0.005, qx=1e-4), 1).is_significant
    found = largest_difference(rig(0, qx=1e-4), rig(0.005), 1)
    assert not (found.is_significant or found.has_pose)
