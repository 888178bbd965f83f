import numpy as np
import pytest

import posefit
from posefit.geometry.pose import SEVEN, Pose
from tests.cli.real_data.sets import runs


@runs("sfm-drone-brighton")
def test_drone_photos_are_registered_and_placed_by_their_gps(fit, folder):
    result = fit("reconstruct", folder / "photos")
    assert (result.verdict, len(result.poses)) == ("good", 18)
    fixes = np.loadtxt(folder / "gps.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    misses = np.abs([[pose.lat, pose.lon, pose.height] for pose in result.poses] - fixes)
    assert (misses < [2e-5, 2e-5, 2]).all()  # about two metres


@runs("sfm-aerial-copr")
def test_aerial_photos_give_their_lens(fit, folder):
    result = fit("reconstruct", *sorted(folder.glob("photos/*"))[7:15], "--no-report")
    assert (result.verdict, len(result.poses)) == ("good", 8)
    assert result.camera.fx == pytest.approx(1429.2, rel=0.05) and -0.2 < result.camera.k1 < -0.1


@runs("markers-room-photos")
def test_photos_that_share_only_a_tag_are_not_mirrored(fit, folder):
    photos, lens = sorted(folder.glob("photos/*"))[:25], folder / "lens.yml"
    result = fit("reconstruct", *photos, "--camera", lens, "--no-report")
    mapped = posefit.map_markers(photos, "apriltag:all:165mm:36h11", posefit.Camera.load(lens))
    found, truth = (
        {each.frame: Pose(*(each[name] for name in SEVEN)) for each in own.poses} for own in (result, mapped)
    )
    worlds = [truth[name].inverse() @ found[name] for name in sorted(found.keys() & truth.keys())]
    assert result.verdict == "good" and len(worlds) >= 20
    assert max(each.angle_to(worlds[0]) for each in worlds) < 4
