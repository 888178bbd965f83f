"""Tracking a video or a folder of photos, from its files to the track's."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from posefit.detection.detection import Detection
from posefit.detection.diagnosis import no_board_error
from posefit.detection.sources import Progress, files_of, image_count, is_video, upright_layout
from posefit.detection.stream import View, detect_each
from posefit.errors import InputError, listed
from posefit.formats.track_files import TrackWriter
from posefit.geometry.camera import Camera
from posefit.scene.inputs import check_size
from posefit.tasks.tracking.record import TrackRecord
from posefit.tasks.tracking.robot import ROBOT_NAMES
from posefit.tasks.tracking.tracker import Tracker

TABLE, TRAJECTORY = "track.csv", "track.tum"
_TURNED_BACK = {5: 5, 6: 8, 7: 7, 8: 6}  # each sideways EXIF orientation's inverse


def in_sensor_layout(camera: Camera, path: Path) -> Camera:
    """A camera that was calibrated on upright images is turned to match a file that is stored on its side."""
    try:
        size, orientation = upright_layout(path)
    except InputError:  # the track names what is wrong with the file
        return camera
    if orientation not in _TURNED_BACK or camera.size != size or size[0] == size[1]:
        return camera
    from posefit.formats.scene_file.exif_orientation import turned_upright  # its package is slow to import

    return turned_upright(camera, _TURNED_BACK[orientation])


def files_by_camera(inputs: Sequence[Path], names: Sequence[str]) -> list[list[Path]]:
    """A rig takes one input for each camera: in their order, or each as NAME=INPUT."""
    if len(names) == 1:
        return [files_of(inputs)]
    named = {name: Path(rest) for name, _, rest in (str(each).partition("=") for each in inputs) if rest}
    if len(inputs) != len(names) or (named.keys() & names and named.keys() != set(names)):
        example = " ".join(f"{name}={name}.mp4" for name in names[:2])
        fix = (
            f"Give a video or a folder for each, as in {example}; or pick one camera, as in FILE:{names[0]}."
        )
        raise InputError("--camera", f"holds {len(names)} cameras: {listed(names)}. {fix}")
    files = [files_of(each) for each in ([named[name] for name in names] if named.keys() & names else inputs)]
    if len({len(own) for own in files}) > 1:
        counts = ", ".join(f"{name} has {len(own):,}" for name, own in zip(names, files, strict=True))
        raise InputError(
            "images", f"a rig's photos are paired in their order, but {counts}. Give as many of each."
        )
    return files


def track_files(
    files_of_cameras: Sequence[list[Path]],
    tracker: Tracker,
    folder: Path,
    scratch: Path,
    progress: Progress,
) -> TrackRecord:
    """Write the table and the trajectory to `folder`. Gives the record, which is still to be finished."""
    if any(len(own) > 1 and any(map(is_video, own)) for own in files_of_cameras):
        raise InputError("images", "a track is of one video, or of photos. Track each video on its own.")
    files = files_of_cameras[0]
    total = image_count(files)
    are_names_distinct = len({path.name for path in files}) == len(files)
    record, waiting = TrackRecord(tracker, scratch), deque[list[View | None]]()

    def detections() -> Iterator[Detection | list[Detection | None] | None]:
        streams = (
            detect_each(own, tracker.board, True, partial(tracker.projected, camera))
            for camera, own in enumerate(files_of_cameras)
        )
        for views in zip_longest(*streams):
            for camera, view in zip(tracker.cameras, views, strict=True):
                if view and view.size:
                    check_size(camera, view.size, str(view.path))
            waiting.append([view and replace(view, picture=None) for view in views])
            seen = [view.detection if view else None for view in views]
            yield seen if tracker.rig else seen[0]

    with (
        (folder / TABLE).open("w", encoding="utf-8", newline="") as table,
        (folder / TRAJECTORY).open("w", encoding="utf-8") as trajectory,
    ):
        writer = TrackWriter(table, trajectory, ROBOT_NAMES if tracker.mount else ())
        for sighting in tracker.follow(detections()):
            views = waiting.popleft()
            view = next(filter(None, views))
            time: float
            if view.time is None:
                name, time = view.path.name if are_names_distinct else view.name, view.index
            else:
                name, time = str(view.index), view.time
            writer.add(name, time, sighting.fit if sighting else None)
            record.add(views, name, sighting)
            progress(record.frames, total and max(total, record.frames))
    if not record.verdicts:
        raise no_board_error(files, tracker.board)
    return record
