import pytest

import posefit
from tests.cli.real_data.sets import runs

REFUSED = {"surround-view": "fisheye_model"}


@runs("camera-files")
def test_each_file_is_converted_without_loss_or_refused_for_its_cause(command, folder, tmp_path):
    paths = sorted(folder.glob("*/*"))
    assert len(paths) >= 14
    for number, path in enumerate(paths):
        target = tmp_path / f"{number}.yaml"
        outcome = command("convert", path, target)
        if cause := next((cause for word, cause in REFUSED.items() if word in path.name), None):
            assert outcome.status == 2 and cause in outcome.err and not target.exists()
            continue
        assert outcome.status == 0, outcome.err
        converted = posefit.read_cameras(target)
        assert converted.cameras == posefit.read_cameras(path).cameras
        assert all(400 < camera.fx < 2400 for camera in converted.cameras)
        if "euroc" in path.name:
            assert converted.poses[1].position == pytest.approx([0.11007, -0.00016, 0.00089], abs=1e-5)
