import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from posefit.detection.stream import read_views
from posefit.errors import InputError
from posefit.formats.video import CUT_OFF, DAMAGED, write_video

COUNT, KEYFRAME_INTERVAL = 40, 10
TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (96, 300), np.uint8), (0, 0), 1.5)
TEXTURE = cv2.normalize(TEXTURE, None, 0, 255, cv2.NORM_MINMAX)
CODECS = {
    "h264": {"x264-params": f"keyint={KEYFRAME_INTERVAL}:scenecut=0:bframes=2:b-adapt=0:qp=12"},
    "hevc": {"x265-params": f"keyint={KEYFRAME_INTERVAL}:scenecut=0:bframes=2:qp=12:log-level=none"},
    "mpeg4": {"g": str(KEYFRAME_INTERVAL), "bf": "2", "qmax": "2"},
}


def picture(number):
    """A pan, so that a frame's content tells its number."""
    return TEXTURE[:, 3 * number : 3 * number + 128].copy()


def encode(path, codec="h264", rate=30, ticks=range(COUNT), audio_seconds=0):
    """Returns each packet's (frame number, bytes), in the file's order."""
    options = {".mp4": {"movflags": "faststart"}, ".mkv": {"cluster_time_limit": "100"}}.get(path.suffix)
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, rate, CODECS[codec], width=128, height=96)
        sound = container.add_stream("aac", 8000, layout="mono") if audio_seconds else None
        packets = []
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(np.dstack([picture(number)] * 3), format="bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, rate)
            packets += stream.encode(frame)
        packets += stream.encode(None)
        listed = [(packet.pts, bytes(packet)) for packet in packets]
        container.mux(packets)
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio_seconds), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode(None)])
    return listed


def read(path):
    """The views, once each is seen to show the frame of its number."""
    views = list(read_views([path]))
    assert [view.index for view in views] == list(range(len(views)))
    assert (np.diff([view.time for view in views]) > 0).all()
    for view in views:
        if view.picture is not None:
            assert np.abs(view.picture[..., 1] - picture(view.index).astype(float)).mean() < 4, view.index
    return views


def missing(views):
    return [view.index for view in views if view.picture is None]


@pytest.mark.parametrize(
    ("name", "codec"),
    [(f"a.{suffix}", "h264") for suffix in ("mp4", "mkv", "avi", "ts", "flv", "h264")]
    + [("a.mp4", "hevc"), ("a.avi", "mpeg4")],
)
def test_a_sound_video_has_every_frame_at_its_time(tmp_path, name, codec):
    encode(tmp_path / name, codec, rate=60)
    views = read(tmp_path / name)
    assert not missing(views)
    np.testing.assert_allclose([view.time for view in views], np.arange(COUNT) / 60, atol=1e-3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_varying_rate_and_longer_audio_are_no_damage(tmp_path, name):
    ticks = np.cumsum([0, *np.random.default_rng(0).choice([1, 1, 2, 5], COUNT - 1)])
    encode(tmp_path / name, ticks=ticks.tolist(), audio_seconds=5)
    views = read(tmp_path / name)
    assert not missing(views)
    np.testing.assert_allclose([view.time for view in views], ticks / 30, atol=1e-3)


def test_times_go_on_where_the_clock_starts_over(tmp_path):
    encode(tmp_path / "a.ts")
    (tmp_path / "joined.ts").write_bytes(2 * (tmp_path / "a.ts").read_bytes())
    times = [view.time for view in read_views([tmp_path / "joined.ts"])]
    np.testing.assert_allclose(times, np.arange(2 * COUNT) / 30, atol=1e-3)


@pytest.mark.parametrize("number", [10, 13, 14, 15, 19, 39])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "h264"), ("a.mkv", "h264"), ("a.mp4", "hevc"), ("a.avi", "h264")]
)
def test_a_damaged_packet_costs_only_the_frames_that_depend_on_it(tmp_path, name, codec, number):
    path = tmp_path / name
    packet = dict(encode(path, codec))[number]
    with av.open(str(path)) as container:
        stored = next(bytes(each) for each in container.demux() if bytes(each).endswith(packet[-12:]))
    path.write_bytes(path.read_bytes().replace(stored, b"\xff" * len(stored)))
    views = read(path)
    assert len(views) == COUNT and number in missing(views)
    first = number - number % KEYFRAME_INTERVAL
    assert set(missing(views)) <= set(range(first - 3, first + KEYFRAME_INTERVAL + 10 * (codec == "hevc")))
    assert {views[index].problem for index in missing(views)} == {DAMAGED}


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.avi"])
def test_frames_that_the_container_lost_keep_their_numbers(tmp_path, name):
    encode(tmp_path / name)
    data = bytearray((tmp_path / name).read_bytes())
    start = len(data) * 2 // 5 // 188 * 188
    data[start : start + 188 * 30] = bytes(188 * 30)
    (tmp_path / name).write_bytes(data)
    views = read(tmp_path / name)
    assert len(views) == COUNT and missing(views) and views[-1].picture is not None


@pytest.mark.parametrize("share", [0.5, 0.58, 0.66])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_video_that_is_cut_off_says_how_much_it_lacks(tmp_path, name, share):
    encode(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    views = read(tmp_path / name)
    assert len(views) == COUNT and views[-1].problem == CUT_OFF and 6 <= missing(views)[0] < 30


def test_a_file_with_no_pictures_is_refused(tmp_path):
    encode(tmp_path / "a.mp4")
    data = (tmp_path / "a.mp4").read_bytes()
    (tmp_path / "a.mp4").write_bytes(data[: data.index(b"mdat") + 20])
    with pytest.raises(InputError, match="not a video that can be read"):
        list(read_views([tmp_path / "a.mp4"]))


def test_a_written_video_keeps_its_times_and_opens_in_opencv(tmp_path):
    times = [0, 0.1, 0.15, 0.4]
    write_video(tmp_path / "a.mp4", [(t, np.dstack([picture(k)] * 3)) for k, t in enumerate(times)])
    np.testing.assert_allclose([view.time for view in read_views([tmp_path / "a.mp4"])], times)
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).read()[1].shape == (96, 128, 3)


@pytest.mark.parametrize("modules", ["av, cv2", "cv2, av"])
def test_pyav_and_opencv_decode_side_by_side(tmp_path, modules):
    encode(tmp_path / "a.mp4")
    program = f"""import {modules}
theirs = cv2.VideoCapture("a.mp4")
print(sum(theirs.read()[0] for _ in av.open("a.mp4").decode(video=0)))"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout.strip()) == (0, str(COUNT))


def test_tags_that_are_not_utf_8_do_no_harm(tmp_path):
    path = tmp_path / "a.avi"
    encode(path, "mpeg4")
    data = path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", b"caf\xe9"))
    views = read(path)
    assert len(views) == COUNT and not missing(views)
