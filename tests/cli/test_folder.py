from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from posefit import InputError
from posefit.cli.folder import OutputFolder


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def publish(chosen, files, inputs=(), when_drafted=lambda: None):
    with OutputFolder(chosen, inputs) as output:
        for name, text in files.items():
            (output.draft / name).write_text(text)
        when_drafted()
        return output.publish()


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_runs_at_once_get_folders_of_their_own():
    Path("posefit-out/0007").mkdir(parents=True)
    together = Barrier(16)
    with ThreadPoolExecutor(16) as pool:
        folders = list(
            pool.map(lambda n: publish(None, {"result.json": str(n)}, (), together.wait), range(16))
        )
    assert sorted(int(folder.name) for folder in folders) == list(range(8, 24))
    assert [contents(folder) for folder in folders] == [{"result.json": str(n)} for n in range(16)]


def test_a_chosen_folder_loses_only_the_earlier_result():
    publish(Path("out"), {"result.json": "old", "overlay.png": "old", "notes.txt": "mine"})
    publish(Path("out"), {"result.json": "new"})
    assert contents(Path("out")) == {"result.json": "new", "notes.txt": "mine"}


def test_an_input_is_neither_overwritten_nor_removed():
    publish(Path(), {"overlay.png": "photo", "result.json": "old"})
    inputs = [Path("overlay.png").resolve()]
    with pytest.raises(InputError, match="is an input"):
        publish(Path(), {"overlay.png": "picture", "result.json": "new"}, inputs)
    assert contents(Path()) == {"overlay.png": "photo", "result.json": "old"}
    publish(Path(), {"result.json": "new"}, inputs)
    assert contents(Path()) == {"overlay.png": "photo", "result.json": "new"}


def test_a_file_is_no_folder():
    Path("out").write_text("")
    with pytest.raises(InputError, match="cannot be used as a folder"):
        publish(Path("out"), {})
