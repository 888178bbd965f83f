"""Saving picked pixels into a scene, or into its table of observations.

Only the picks' own text changes, so comments, order and layout stay as they were typed.
"""

import codecs
import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from posefit.formats.picks import in_table, in_yaml
from posefit.formats.text import replacing
from posefit.formats.yaml_file import YamlFile
from posefit.scene.scene import Scene

Picks = Mapping[str, tuple[float, float] | None]
"""Point → its pixel, or None for a point that is no longer seen."""


def picks_file(scene: Scene) -> Path:
    """The file that holds the scene's observations, or is to. Raises `PermissionError` if it is read-only."""
    assert scene.path is not None
    file = YamlFile(scene.path)
    path = file.resolve(name) if isinstance(name := file.at("observations"), str) else scene.path
    if not all(os.access(place, os.W_OK) for place in (path, path.resolve().parent) if place.exists()):
        raise PermissionError(errno.EACCES, "is read-only, so picks could not be saved", str(path))
    return path


def save_picks(scene: Scene, frame: str, picks: Picks) -> Path:
    """Set these observations of a frame, and leave the others. Gives the file that was written."""
    path = picks_file(scene)
    typed = {name: pixel and (f"{pixel[0]:z.2f}", f"{pixel[1]:z.2f}") for name, pixel in picks.items()}
    if path == scene.path:
        with _rewriting(path, in_yaml.edited(path, scene.point_names, typed)) as draft:
            in_yaml.check(path, draft, scene.point_names, typed)
    else:
        with _rewriting(path, in_table.edited(path, frame, typed, scene.sigma is None)) as draft:
            in_table.check(path, draft, frame, typed)
    return path


@contextmanager
def _rewriting(path: Path, text: str) -> Iterator[Path]:
    """A draft to check, which then takes the file's place, with its line ends and permissions."""
    target = path.resolve()  # a link stays a link
    before = target.read_bytes() if target.exists() else b""
    # Spreadsheets know UTF-8 only by its byte-order mark, so a file that was not plain UTF-8 gets one.
    is_plain = not before.startswith(codecs.BOM_UTF8) and before.decode(errors="ignore").encode() == before
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft:
        draft.write_text(
            text, "utf-8" if is_plain else "utf-8-sig", newline="\r\n" if b"\r" in before else "\n"
        )
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
