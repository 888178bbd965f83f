"""The frames of a camera, a stream or a video, and the board that they show."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from posefit.detection.diagnosis import recognise_board
from posefit.detection.sources import files_of
from posefit.detection.stream import read_views
from posefit.errors import InputError
from posefit.scene.boards import Board, parse_board

_RECOGNISED_EVERY = 5  # frames
_AGREEING = 3  # sightings in a row, since one may show only part of the board


def pictures_from(source: str) -> Generator[NDArray[Any], None, None]:
    """`source` is a camera's number or device, a stream's URL, or files."""
    if source.isdecimal() and len(source) < 6:
        yield from captured(int(source))
    elif "://" in source or Path(source).is_char_device():
        yield from captured(source)
    else:
        yield from (view.picture for view in read_views(files_of(source)) if view.picture is not None)


def captured(source: int | str) -> Iterator[NDArray[Any]]:
    """No message repeats the source, since a URL may hold a password."""
    capture = cv2.VideoCapture(source)
    try:
        if not capture.isOpened():
            fix = "Check its number or address, and that no other program is using it."
            raise InputError("--live", f"the camera or stream cannot be opened. {fix}")
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # so that what is shown after a refit is not stale
        while (frame := capture.read())[0]:
            yield frame[1]
    finally:
        capture.release()


class BoardWatcher:
    """Recognises the board once several frames agree on it."""

    def __init__(self) -> None:
        self._numbers, self._texts = itertools.count(), list[str]()

    def update(self, picture: NDArray[Any]) -> Board | None:
        if next(self._numbers) % _RECOGNISED_EVERY == 0:
            with suppress(InputError):
                self._texts = [*self._texts[1 - _AGREEING :], recognise_board(picture)]
        is_sure = len(self._texts) == _AGREEING and len(set(self._texts)) == 1
        return parse_board(self._texts[0]) if is_sure else None
