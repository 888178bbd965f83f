"""Tracking a video or a folder of photos, from its files to the track's."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from posefit.detection.detection import Detection
from posefit.detection.diagnosis import no_board_error
from posefit.detection.sources import frame_count, is_video
from posefit.detection.stream import View, detect_each
from posefit.errors import InputError
from posefit.formats.track_files import TrackWriter
from posefit.tracking.record import TrackRecord
from posefit.tracking.tracker import Tracker

TABLE, TRAJECTORY = "track.csv", "track.tum"


def track_files(
    files: list[Path],
    tracker: Tracker,
    folder: Path,
    scratch: Path,
    progress: Callable[[int, int | None], None],
) -> TrackRecord:
    """Write the table and the trajectory to `folder`. Gives the record, which is still to be finished."""
    if len(files) > 1 and any(map(is_video, files)):
        raise InputError("images", "a track is of one video, or of photos. Track each video on its own.")
    total = frame_count(files[0]) if is_video(files[0]) else len(files)
    are_names_distinct = len({path.name for path in files}) == len(files)
    record, waiting = TrackRecord(tracker, scratch), deque[View]()

    def detections() -> Iterator[Detection | None]:
        for view in detect_each(files, tracker.board, quick=True):
            if view.size:
                tracker.check_size(view.size, str(view.path))
            waiting.append(replace(view, picture=None))
            yield view.detection

    with (
        (folder / TABLE).open("w", encoding="utf-8", newline="") as table,
        (folder / TRAJECTORY).open("w", encoding="utf-8") as trajectory,
    ):
        writer = TrackWriter(table, trajectory)
        for sighting in tracker.follow(detections()):
            view = waiting.popleft()
            name = (
                str(view.index)
                if view.time is not None
                else view.path.name
                if are_names_distinct
                else view.name
            )
            writer.add(
                name, view.index if view.time is None else view.time, sighting.fit if sighting else None
            )
            record.add(view, name, sighting)
            progress(record.frames, total and max(total, record.frames))
    if not record.verdicts:
        raise no_board_error(files, tracker.board)
    return record
