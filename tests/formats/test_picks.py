import json
from pathlib import Path

import pytest

import posefit
from posefit.formats.picks import save_picks

HEAD = "# mine\ncamera: {size: [64, 48],  f: 5e2} # lens\npoints: {a: [0, 0], b: [1, 0], '</b>: #': [0, 1]}\n"
ODD = "</b>: #"


def saved(tmp_path, text, picks, frame="0"):
    path = tmp_path / "scene.yaml"
    path.write_bytes(text.encode())
    return save_picks(posefit.load(path, need_observations=False), frame, picks).read_bytes().decode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("sigma: 1 # px", "sigma: 1 # px\nobservations:\n  a: [1.00, 2.50]\n"),
        ("freeze:\n- tx # x\n# end\n", "freeze:\n- tx # x\nobservations:\n  a: [1.00, 2.50]\n# end\n"),
        ("observations:  # to do\nsigma: 1\n", "observations:  # to do\n  a: [1.00, 2.50]\nsigma: 1\n"),
        ("observations: [] # none\n", "observations: # none\n  a: [1.00, 2.50]\n"),
        ("observations: {}\n", "observations:\n  a: [1.00, 2.50]\n"),
        ("observations: {b: [5, 6]} # é\n", "observations: {b: [5, 6], a: [1.00, 2.50]} # é\n"),
        (
            "observations:\n    b: [5, 6] # b\n\n# next\n",
            "observations:\n    b: [5, 6] # b\n    a: [1.00, 2.50]\n\n# next\n",
        ),
        (
            "observations:\n  a: # door\n  b: [5, 6]\n",
            "observations:\n  a: [1.00, 2.50] # door\n  b: [5, 6]\n",
        ),
        ("observations:\n  a:\n  - 7 # u\n  - 8\n", "observations:\n  a:\n  - 1.00 # u\n  - 2.50\n"),
        ("# é 📷\nobservations: {a: [7, 8]} # 📷\n", "# é 📷\nobservations: {a: [1.00, 2.50]} # 📷\n"),
        ("observations: [null, [5, 6], ~]\n", "observations: [[1.00, 2.50], [5, 6], ~]\n"),
        ("observations:\n- # a\n- [5, 6]\n-\n", "observations:\n- [1.00, 2.50] # a\n- [5, 6]\n-\n"),
    ],
)
def test_only_the_pick_changes_in_a_scene_file(tmp_path, before, after):
    assert saved(tmp_path, HEAD + before, {"a": (1, 2.5)}) == HEAD + after


@pytest.mark.parametrize(
    "given",
    ["{a: [1, 2], b: [5, 6]}", "\n  a:\n  - 1\n  - 2\n  b: [5, 6]", "\n- - 1\n  - 2\n- [5, 6]\n- null"],
)
def test_removing_one_and_adding_an_odd_name(tmp_path, given):
    saved(tmp_path, f"{HEAD}observations: {given}\n", {"a": None, ODD: (3, 4)})
    frame = posefit.load(tmp_path / "scene.yaml").frames[0]
    assert (frame.point_idx.tolist(), frame.pixels.tolist()) == ([1, 2], [[5, 6], [3, 4]])


def test_a_json_scene_stays_json(tmp_path):
    scene = {"camera": {"size": [640, 480], "f": 500}, "points": {"a": [0, 0]}}
    assert json.loads(saved(tmp_path, json.dumps(scene, indent=2), {"a": (1, 2)})) == scene | {
        "observations": {"a": [1, 2]}
    }


def test_line_ends_links_and_permissions_stay(tmp_path):
    (real := tmp_path / "real.yaml").touch(0o600)
    (tmp_path / "scene.yaml").symlink_to(real)
    text = "\ufeff" + HEAD.replace("\n", "\r\n")
    saved(tmp_path, text, {"a": (1, 2)})
    assert real.read_bytes().decode() == text + "observations:\r\n  a: [1.00, 2.00]\r\n"
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_pick_that_would_change_another_value_is_refused(tmp_path):
    text = HEAD + "observations: {a: &same [1, 2], b: *same}\n"
    with pytest.raises(posefit.InputError, match="alias"):
        saved(tmp_path, text, {"a": (3, 4)})
    assert (tmp_path / "scene.yaml").read_text() == text


def test_a_failed_write_leaves_the_file_whole(tmp_path, monkeypatch):
    def fill_the_disk(path, text, *_, **__):
        path.write_bytes(text[:20].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        saved(tmp_path, HEAD, {"a": (3, 4)})
    assert (tmp_path / "scene.yaml").read_text() == HEAD
    assert list(tmp_path.iterdir()) == [tmp_path / "scene.yaml"]


@pytest.mark.parametrize(
    ("before", "frame", "after"),
    [
        (None, "0", "point,u,v\na,1.00,2.50\nb,3.00,4.00\n"),
        (
            'Survey\r\nV;U;Point;note\r\n# first\r\n7,5;8;a;"two\r\nlines"\r\n',
            "0",
            'Survey\r\nV;U;Point;note\r\n# first\r\n2,50;1,00;a;"two\r\nlines"\r\n4,00;3,00;b;\r\n',
        ),
        (
            "frame,camera,point,u,v,sigma\nx,c,a, 7, 8,2\ny,c,a,7,8,0.5",
            "y",
            "frame,camera,point,u,v,sigma\nx,c,a, 7, 8,2\ny,c,a,1.00,2.50,0.5\ny,c,b,3.00,4.00,2\n",
        ),
    ],
)
def test_only_the_picks_change_in_a_table(tmp_path, before, frame, after):
    if before:
        (tmp_path / "seen.csv").write_bytes(before.encode())
    scene = HEAD + "observations: seen.csv\n"
    assert saved(tmp_path, scene, {"a": (1, 2.5), "b": (3, 4), ODD: None}, frame) == after
    assert (tmp_path / "scene.yaml").read_text() == scene
    assert posefit.load(tmp_path / "scene.yaml").frames[-1].pixels.tolist() == [[1, 2.5], [3, 4]]


@pytest.mark.parametrize("name", ["=a", "-x", "@b", "'=a"])
def test_a_name_stays_text_in_a_spreadsheet_and_is_read_back(tmp_path, name):
    scene = HEAD.replace("a: [0, 0]", f'"{name}": [0, 0]') + "observations: seen.csv\n"
    for pixel, cells in [((1, 2), "1.00,2.00"), ((3, 4), "3.00,4.00")]:  # a new table, then its row again
        assert saved(tmp_path, scene, {name: pixel}) == f"point,u,v\n'{name},{cells}\n"
    assert posefit.load(tmp_path / "scene.yaml").frames[0].point_idx.tolist() == [0]


@pytest.mark.parametrize("observations", ["{cafe\u0301: [7, 8]}", "seen.csv"])
def test_a_pick_replaces_its_point_however_the_accent_is_encoded(tmp_path, observations):
    (tmp_path / "seen.csv").write_text("point,u,v\ncafe\u0301,7,8\n", "utf-8")
    text = f"{HEAD.replace('b:', 'café:')}observations: {observations}\n"
    assert "7" not in saved(tmp_path, text, {"café": (1, 2)})
    assert posefit.load(tmp_path / "scene.yaml").frames[0].pixels.tolist() == [[1, 2]]
