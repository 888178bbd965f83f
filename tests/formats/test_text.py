import errno

import pytest

from posefit import InputError
from posefit.formats.text import read_text, replacing, write_atomically


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["église", "Türme", "45°", "Ñ", "a"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline, name):
    text = f"point,u,v\n{name},1,2\nb,3,4\n"
    (tmp_path / "a.csv").write_bytes(text.replace("\n", newline).encode(encoding))
    assert read_text(tmp_path / "a.csv") == text


def test_what_is_not_a_small_text_file_is_refused(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(b"PK\x03\x04\0\0" + bytes(range(255)))
    with pytest.raises(InputError, match="not plain text"):
        read_text(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="past the limit"):
        read_text(tmp_path / "a.xlsx", most_bytes=10)
    with pytest.raises(InputError, match="is a folder"):
        read_text(tmp_path)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, fault):
    write_atomically(tmp_path / "a.json", "öld")
    with pytest.raises(type(fault)), replacing(tmp_path / "a.json") as draft:
        draft.write_text("ha")
        raise fault
    assert {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()} == {"a.json": "öld"}
