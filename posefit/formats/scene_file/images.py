"""A scene's `image` and `images`."""

from collections.abc import Sequence
from pathlib import Path

from posefit.formats.scene_file.source import SceneFile, mend_for_name


def read_images(file: SceneFile, frame_names: Sequence[str]) -> list[Path | None]:
    """Each frame's photo, where it has one."""
    file.refuse_both("image", "images")
    if file.at("image") is not None:
        return [file.file_at("image")] * len(frame_names)
    if file.at("images") is None:
        return [None] * len(frame_names)
    is_mapping = isinstance(file.at("images"), dict)
    photo_of = _from_mapping(file, frame_names) if is_mapping else _from_list(file, frame_names)
    return [photo_of.get(name) for name in frame_names]


def _from_mapping(file: SceneFile, frame_names: Sequence[str]) -> dict[str, Path]:
    observed = set(frame_names)
    for name in file.at("images"):
        if name not in observed:
            raise file.error(f"is not a frame. {mend_for_name(name, frame_names)}", "images", name)
    return {name: file.file_at("images", name) for name in file.at("images")}


def _from_list(file: SceneFile, frame_names: Sequence[str]) -> dict[str, Path]:
    """Frames that are named after their photos find them by name, and others by order."""
    paths = [file.file_at("images", index) for index in range(len(file.read(list[str], "images")))]
    for names in (file.at("images"), [path.name for path in paths], [path.stem for path in paths]):
        by_name = dict(zip(names, paths, strict=True))
        if len(by_name) == len(paths) and by_name.keys() >= set(frame_names):
            return by_name
    if len(paths) != len(frame_names):
        raise file.error(
            f"there are {len(paths)} photos for {len(frame_names)} frames. "
            "List one for each frame, in the frames' order, or give a mapping from frames to photos.",
            "images",
        )
    return dict(zip(frame_names, paths, strict=True))
