"""A video's frames with their true numbers and times, read on past any damage; and writing a video."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.video.reformatter import Colorspace, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from posefit.errors import InputError
from posefit.formats.video_decoding import DamageUnderThreadsError, Decoder, Demuxer
from posefit.runtime.thinning import thinned

DAMAGED, CUT_OFF = "the video is damaged", "the video is cut off"
_UNREADABLE = "is not a video that can be read. Convert it to MP4 (H.264)."
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # EXIF's, by the anticlockwise rotation that sets a frame upright
_WRITTEN_TICK = Fraction(1, 90_000)  # seconds
_MOST_MISSING = 1_000_000  # frames in one gap; a header that states more is damaged itself


class VideoFrame(NamedTuple):
    number: int  # from 0
    time: float  # seconds since frame 0
    decoded: av.VideoFrame | None  # None where it is missing
    problem: str = ""  # why it is


def read_video(path: Path) -> Iterator[VideoFrame]:
    """Every frame in order, the missing ones too."""
    count, has_picture = 0, False
    for threaded in True, False:
        try:
            with _opened(path) as (container, stream):
                frames = _numbered(Decoder(Demuxer(container, stream), threaded))
                for frame in itertools.islice(frames, count, None):
                    count, has_picture = count + 1, has_picture or frame.decoded is not None
                    yield frame
            break
        except DamageUnderThreadsError:
            continue
    if not has_picture:
        raise InputError(str(path), _UNREADABLE)


def as_bgr(frame: av.VideoFrame, converter: VideoReformatter) -> NDArray[Any]:
    """In the sensor's layout. One `converter` serves a whole video, since it is slow to set up."""
    return converter.reformat(frame, format="bgr24", threads=1).to_ndarray()


def sample_video(path: Path, count: int) -> Iterator[NDArray[Any]]:
    """About `count` BGR pictures from across the video. Keyframes serve if they are enough, as they decode alone."""
    least = count // 2 + 1
    frames: list[av.VideoFrame] = []
    with _opened(path) as (container, stream), suppress(av.FFmpegError):
        keyframes = thinned((packet for packet in container.demux(stream) if packet.is_keyframe), least)
        for packet in [*keyframes, None] if len(keyframes) >= least else []:
            frames += stream.codec_context.decode(packet)
    if len(frames) < least:
        frames = thinned((frame.decoded for frame in read_video(path) if frame.decoded), least)
    converter = VideoReformatter()
    return (as_bgr(frame, converter) for frame in frames)


def upright_layout(path: Path) -> tuple[tuple[int, int], int]:
    """The size as a player shows it, and the EXIF orientation that sets a frame upright."""
    first = next(frame.decoded for frame in read_video(path) if frame.decoded)
    degrees = first.rotation % 360
    size = (first.height, first.width) if degrees % 180 == 90 else (first.width, first.height)
    return size, _ORIENTATIONS.get(degrees, 1)


def frame_count(path: Path) -> int | None:
    """As the header states it; None for a bare stream, or a file that cannot be read."""
    try:
        with _opened(path) as (container, stream):
            seconds = (container.duration or 0) / av.time_base
            return stream.frames or round(seconds * (stream.guessed_rate or 0)) or None
    except InputError:
        return None


def write_video(
    path: Path,
    pictures: Iterable[tuple[float, NDArray[Any]]],
    *,
    to_measure: bool = False,
    orientation: int = 1,
) -> None:
    """H.264, from (seconds, BGR picture). All take the first one's size, made even as players need.

    A video that is `to_measure` in keeps its exact size, and loses less. `orientation` is EXIF's, for players.
    """
    options = {"preset": "veryfast", "crf": "15"} if to_measure else {"preset": "ultrafast"}
    with av.open(str(path.resolve()), "w", format="mp4") as container:
        stream = container.add_stream("h264", options=options)
        codec = stream.codec_context
        codec.time_base = _WRITTEN_TICK
        codec.colorspace = Colorspace.ITU601  # as converted; untagged HD is taken for BT.709
        if degrees := {number: degrees for degrees, number in _ORIENTATIONS.items()}.get(orientation):
            stream.set_display_rotation(degrees)
        start, last_tick, interval = 0.0, -1, 0
        for time, picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, format="bgr24")
            if last_tick < 0:
                start = time
                codec.width, codec.height = frame.width + frame.width % 2, frame.height + frame.height % 2
                if to_measure and (frame.width % 2 or frame.height % 2):
                    codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, "yuv444p"
            tick = max(round((time - start) / _WRITTEN_TICK), last_tick + 1)
            interval = tick - last_tick
            frame.pts = last_tick = tick
            frame.time_base = _WRITTEN_TICK
            container.mux(stream.encode(frame))
        for packet in stream.encode(None):
            packet.duration = interval  # the last one's counts in the video's mean rate
            container.mux(packet)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        # Absolute, so that no name is taken for a URL.
        container = av.open(str(path.resolve()))
    except av.FFmpegError:
        raise InputError(str(path), _UNREADABLE) from None
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise InputError(str(path), _UNREADABLE)
        yield container, stream


def _numbered(decoder: Decoder) -> Iterator[VideoFrame]:
    """Where the container has lost packets, the times tell how many."""
    demuxer, numbers = decoder.demuxer, itertools.count()
    start, last_time, last_keyframe = math.nan, math.nan, math.inf

    def missing_until(time: float, problem: str) -> Iterator[VideoFrame]:
        steps = round((time - last_time) / demuxer.interval)
        for step in range(1, steps if steps <= _MOST_MISSING else 0):
            yield VideoFrame(
                next(numbers), last_time + (time - last_time) * step / steps - start, None, problem
            )

    for entry, time, frame in decoder:
        problem = CUT_OFF if demuxer.cut_off_until > time else DAMAGED
        if math.isnan(start):
            start = time
        else:
            time = max(time, last_time + 1e-6)  # a coarse clock may stamp two frames alike
            if demuxer.last_loss >= last_keyframe:
                yield from missing_until(time, problem)
        yield VideoFrame(next(numbers), time - start, frame, "" if frame else problem)
        last_time, last_keyframe = time, entry.keyframe
    if demuxer.cut_off_until > last_time:
        yield from missing_until(demuxer.cut_off_until, CUT_OFF)
