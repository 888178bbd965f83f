"""From a video's packets to its frames, telling the sound from the damaged.

Every packet is one frame, so a frame that cannot be decoded keeps its place. A frame that is predicted
from a damaged one decodes, but shows things where they never were. It counts as damaged too.
"""

from __future__ import annotations

import bisect
import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

_MOST_REORDERED = 16  # frames; the limit of H.264 and HEVC
_MOST_MATROSKA_OVERHEAD = 256  # bytes between two packets; headers take a few dozen
_AVI_CHUNK_HEADER = 8  # bytes


@dataclass(frozen=True)
class _Entry:
    """A packet's place in the stream. Serials count packets in decoding order."""

    serial: int
    time: float
    keyframe: int  # the serial of the keyframe that its prediction starts from
    anchor: int  # the serial of the latest packet that is no B-frame; its own, unless it is one


class Demuxer:
    """The video's packets, and where the container has lost some."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container, self.stream = container, stream
        self._format = container.format.name
        self.interval = 1 / float(stream.guessed_rate or 25)
        self.has_display_times = self._format not in ("avi", "asf")  # these time the packets as stored
        self.last_loss = -1  # the serial of the first packet after the latest loss
        self.cut_off_until = -math.inf  # the time at which a video that is cut off should have ended
        self._count, self._end = 0, 0.0  # of what was read
        self._codec_delay = 0.0  # seconds of sound before time zero, which Matroska's duration includes
        self._index_row = -1

    def __iter__(self) -> Iterator[tuple[av.Packet[Any], _Entry]]:
        keyframes, anchor = [_Entry(0, -math.inf, 0, 0)] * 2, _Entry(0, -math.inf, 0, 0)
        last_corrupt = -math.inf
        for serial, (packet, time, skipped_bytes) in enumerate(self._timed_packets()):
            has_skipped = "matroska" in self._format and skipped_bytes > _MOST_MATROSKA_OVERHEAD
            if has_skipped and serial and time - anchor.time > 1.5 * self.interval:
                self.last_loss = serial
            if serial - last_corrupt <= 2:  # a transport stream's parser may flag the packet before
                self.last_loss = serial
            last_corrupt = serial if packet.is_corrupt else last_corrupt
            # In an open group of pictures, frames shown before a keyframe depend on the previous one too.
            keyframe = serial if packet.is_keyframe else keyframes[time >= keyframes[1].time].serial
            entry = _Entry(serial, time, keyframe, serial if time >= anchor.time else anchor.serial)
            anchor = entry if entry.anchor == serial else anchor
            keyframes = [keyframes[1], entry] if packet.is_keyframe else keyframes
            self._count += 1
            yield packet, entry
        if (stated_end := self._stated_end()) > self._end + 1.5 * self.interval:
            self.last_loss, self.cut_off_until = self._count, stated_end

    def _timed_packets(self) -> Iterator[tuple[av.Packet[Any], float, int]]:
        """(packet, seconds, bytes skipped before it). Where the clock starts over, the times go on."""
        offset, following, last_decoded, position = 0.0, 0.0, -math.inf, 0
        for packet in self._readable_packets():
            skipped_bytes = (packet.pos or 0) - position
            position = max(position, packet.pos or 0) + packet.size
            unit, is_video = float(packet.time_base), packet.stream_index == self.stream.index
            if is_video and packet.dts is not None:
                if packet.dts * unit + offset < last_decoded - _MOST_REORDERED * self.interval:
                    offset = following - (packet.dts if packet.pts is None else packet.pts) * unit
                last_decoded = packet.dts * unit + offset
            stamp = packet.dts if packet.pts is None or not self.has_display_times else packet.pts
            time = following if stamp is None else stamp * unit + offset
            end = time + ((packet.duration or 0) * unit or self.interval)
            if is_video or "matroska" in self._format:  # which states only its longest stream's duration
                self._end = max(self._end, end)
            self._codec_delay = max(self._codec_delay, -time)
            if is_video:
                self.has_display_times &= not (self._count == 0 and packet.pts is None)
                following = max(following, end)
                yield packet, time, skipped_bytes

    def _readable_packets(self) -> Iterator[av.Packet[Any]]:
        """Of every stream. A demuxer can go on after an error, unless it meets the next one at once."""
        has_advanced = True
        while has_advanced:
            has_advanced = False
            try:
                for packet in self._container.demux():
                    if packet.size:
                        has_advanced = True
                        if self._format == "avi" and packet.stream_index == self.stream.index:
                            self._restamp_from_index(packet)
                        yield packet
                return
            except (av.FFmpegError, IndexError):  # the latter, for a stream that damage has made up
                self.last_loss = self._count

    def _restamp_from_index(self, packet: av.Packet[Any]) -> None:
        """An AVI's packets are stamped by counting them, so only its index shows that some were lost."""
        index, chunk = self.stream.index_entries, (packet.pos or 0) - _AVI_CHUNK_HEADER
        row = bisect.bisect_left(index, chunk, key=lambda entry: entry.pos)
        if row < len(index) and index[row].pos == chunk:
            if row > self._index_row + 1:
                self.last_loss = self._count
            packet.dts, self._index_row = index[row].timestamp, row

    def _stated_end(self) -> float:
        stream, unit = self.stream, float(self.stream.time_base or 0)
        if "matroska" in self._format:
            return (self._container.duration or 0) / av.time_base - self._codec_delay
        if stream.frames <= self._count:
            return -math.inf
        # An AVI's duration is scaled to what is left of the file.
        return (
            (stream.start_time or 0) + (stream.frames if self._format == "avi" else stream.duration or 0)
        ) * unit


class DamageUnderThreadsError(Exception):
    """Threads blame the wrong packet and lose sound frames, so the video is decoded again without them."""


class Decoder:
    """Each packet's entry and frame, in display order. The frame is None where it is damaged."""

    def __init__(self, demuxer: Demuxer, threaded: bool) -> None:
        self.demuxer, self._threaded = demuxer, threaded
        self._codec = demuxer.stream.codec_context
        self._codec.thread_type = "AUTO" if threaded else "NONE"
        self._pending: dict[int, _Entry] = {}  # by serial: sent to the codec, with no frame yet
        self._times: list[float] = []  # a heap of theirs
        self._held: list[tuple[_Entry, float, av.VideoFrame | None]] = []
        self._is_interlaced = False
        self._damaged: set[int] = set()  # serials
        self._damaged_anchors: list[float] = []  # sorted serials; halves stand for losses between packets

    def __iter__(self) -> Iterator[tuple[_Entry, float, av.VideoFrame | None]]:
        for packet, entry in self.demuxer:
            if self.demuxer.last_loss == entry.serial:
                bisect.insort(self._damaged_anchors, entry.serial - 0.5)
            if not packet.is_discard:  # as an edit list marks those that only serve to decode others
                self._pending[entry.serial] = entry
                heapq.heappush(self._times, entry.time)
            packet.pts = entry.serial  # the frame inherits it
            if not self._decode(packet) or packet.is_corrupt:
                self._mark_damaged(entry)
            yield from self._release()
        self._decode(None)
        self._pass_over(math.inf)
        yield from self._release()

    def _decode(self, packet: av.Packet[Any] | None) -> bool:
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            if self._threaded:
                raise DamageUnderThreadsError from None
            return False
        for frame in frames:
            if frame.pts is None or (entry := self._pending.pop(frame.pts, None)) is None:
                continue
            self._is_interlaced = frame.interlaced_frame
            if self.demuxer.has_display_times or entry.keyframe == entry.serial:
                self._pass_over(entry.time)
            if frame.is_corrupt:
                self._mark_damaged(entry)
            self._held.append((entry, heapq.heappop(self._times), frame))
        return True

    def _pass_over(self, time: float) -> None:
        """Give up on the packets that should have been shown before `time`."""
        # A second field, and in other codecs a hidden or repeated frame, rightly gives no frame of its own.
        must_give_frame = self._codec.name in ("h264", "hevc") and not self._is_interlaced
        late = [entry for entry in self._pending.values() if entry.time < time]
        for entry in sorted(late, key=lambda entry: entry.time):
            del self._pending[entry.serial]
            own_time = heapq.heappop(self._times)
            if must_give_frame or self._depends_on_damage(entry):
                self._mark_damaged(entry)
                self._held.append((entry, own_time, None))

    def _mark_damaged(self, entry: _Entry) -> None:
        if self._threaded:
            raise DamageUnderThreadsError
        self._damaged.add(entry.serial)
        if entry.anchor == entry.serial:
            bisect.insort(self._damaged_anchors, entry.serial)

    def _depends_on_damage(self, entry: _Entry) -> bool:
        """A damaged B-frame spoils only the B-frames beside it. Any other spoils all up to a keyframe."""
        # Without display times, the order of the frames around the damage is unknown.
        reach = entry.serial + (0 if self.demuxer.has_display_times or not self._codec.has_b_frames else 3)
        anchors = self._damaged_anchors
        if bisect.bisect_left(anchors, entry.keyframe) < bisect.bisect_right(anchors, reach):
            return True
        return not self._damaged.isdisjoint(range(entry.anchor, entry.serial + 1))

    def _release(self) -> Iterator[tuple[_Entry, float, av.VideoFrame | None]]:
        """A B-frame waits for the later frame that it is predicted from, which may prove to be damaged."""
        while self._held:
            entry, time, frame = self._held[0]
            if min(self._pending, default=math.inf) < entry.serial and len(self._held) <= _MOST_REORDERED:
                return
            del self._held[0]
            yield entry, time, None if self._depends_on_damage(entry) else frame
