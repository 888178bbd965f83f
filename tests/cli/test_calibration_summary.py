"""What a calibration prints."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import posefit
from posefit.cli.summary import summary
from posefit.record import Record
from posefit.viewer.answer.calibration import coverage
from posefit.viewer.answer.quantities import field_of_view

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(scope="module")
def scene():
    return posefit.load(DATA / "calibration" / "scene.yaml")


@pytest.mark.parametrize("example", ["calibration", "rig"])
def test_it_opens_with_the_answer_and_fits_a_terminal(command, monkeypatch, example):
    monkeypatch.setenv("COLUMNS", "80")
    lines = command("run", DATA / example / "scene.yaml", "--no-report", "--out", "out").out.splitlines()
    camera = posefit.load_result("out").cameras[0]
    assert len(lines) <= 24 and f"{camera.fx:.1f}"[:-1] in lines[1] and "±" in lines[1]
    text = " ".join(" ".join(lines).split())
    assert {"calibration": "12 of 12 photos", "rig": "26 of 28 photos"}[example] in text
    assert "69.0° × 52.1°" in text and "add photos near the" in text and "iteration" not in text


def test_verbose_gives_the_rest(command):
    text = command("run", DATA / "rig" / "scene.yaml", "--no-report", "--verbose").out
    assert all(
        part in text for part in ("iteration", "k2", "70 of 980", "measures the board", "Taken as exact")
    )


def test_warnings_yield_to_the_answer(scene):
    warnings = tuple((f"note{number}", f"Number {number} is long. " * 9) for number in range(9))
    skipped = (("a.jpg", "no board was found"), ("point 99", "it is observed, but not among the points"))
    text = summary(posefit.solve(replace(scene, warnings=warnings, skipped=skipped)))
    assert len(text.splitlines()) <= 22 and "12 of 13 photos" in text
    assert f"and {9 - len(set(re.findall('Number (.)', text)))} more, which --verbose gives" in text


def test_an_undetermined_lens_leads_with_the_verdict_and_keeps_its_deviations(scene):
    frame = scene.frames[0]
    result = posefit.calibrate([scene.points[frame.point_idx]], [frame.pixels], (640, 480))
    text, camera = summary(result), result.cameras[0]
    assert "Verdict" in text.splitlines()[0] and camera.std.fx > 0
    shown = re.search(r"fx +(\S+) +± (\S+) px undetermined", text).groups()
    assert list(map(float, shown)) == pytest.approx([camera.fx, camera.std.fx], rel=0.05)


@pytest.mark.parametrize(
    ("worst", "words"),
    [
        (3, "by 3 px at worst, at the bottom left."),
        (1500, "over 8 px in 1% of the image, most at the bottom left: do not"),
    ],
)
def test_it_says_where_the_lens_is_least_certain(scene, worst, words):
    result = posefit.solve(scene)
    std = np.full((30, 40), 0.5)
    std[-3:, :4] = worst
    text = coverage(result, Record(result.calibration.cameras[0], uncertainty_px=std.tolist()))
    assert "0.5 px at the median" in text and words in text


def test_the_field_of_view_is_a_pinholes_and_may_pass_180_degrees():
    def of(model, f):
        camera = posefit.Camera(model, (1000, 500), f=f)
        return field_of_view(Record(model=model, size=camera.size, **camera.terms))

    assert of("pinhole", 500) == f"90.0° × {np.degrees(2 * np.arctan(0.5)):.1f}°"
    assert of("fisheye", 500 / np.radians(100)) == "200.0° × 100.0°"
