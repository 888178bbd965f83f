import html
import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from PIL import Image

import posefit
from posefit.cli.main import main
from posefit.cli.summary import summary
from posefit.formats.result_file import save_backdrops, save_result
from posefit.record import Record
from posefit.viewer.box import Box
from posefit.viewer.calibration_sheet import calibration_sheet
from posefit.viewer.canvas import Photo
from posefit.viewer.contact_sheet import contact_sheet
from posefit.viewer.frame_view import FrameView, chosen_iterations
from posefit.viewer.outputs import write_overlay
from posefit.viewer.report import report_html
from posefit.viewer.result_view import ResultView


def status_of(*arguments):
    with pytest.raises(SystemExit) as leaving:
        main([str(argument) for argument in arguments])
    return leaving.value.code


def test_the_sheet_has_a_panel_for_each_iteration_and_alternative(cube, marker):
    for result in (cube, marker):
        figure = contact_sheet(FrameView(ResultView(result), 0))
        assert len(figure.axes) == len(result.iterations) + len(result.poses[0].alternatives)


def test_a_calibrations_sheet_has_every_view_and_each_cameras_coverage(rig):
    figure = calibration_sheet(ResultView(rig))
    texts = [text.get_text() for text in figure.findobj(Text)]
    assert all(sum(text.startswith(f"{name}  ") for text in texts) == 1 for name in rig.scene.photo_names)
    assert [text for text in texts if "covered" in text] == [
        f"{each.coverage:.0%} covered" for each in rig.calibration.cameras
    ]
    for index, axes in enumerate(axes for axes in figure.axes if axes.images):
        frames = [frame for frame in rig.scene.frames if frame.camera_idx == index]
        drawn = np.column_stack(axes.lines[0].get_data()).reshape(len(frames), -1, 2)
        shifts = drawn - [frame.pixels for frame in frames]  # each view lies whole in a tile of its own
        assert np.ptp(shifts, axis=1).max() < 1e-6 and len(np.unique(shifts[:, 0].round(), axis=0)) == len(
            frames
        )


@pytest.mark.parametrize(
    ("job", "verdict", "meaning"),
    [
        ("pose", "ambiguous", "Another pose explains"),
        ("reconstruction", "ambiguous", "Another reconstruction explains"),
        ("map", "poor_fit", "contradict the map"),
        ("check", "poor_fit", "does not hold"),
    ],
)
def test_a_verdicts_meaning_suits_its_job(cube, job, verdict, meaning):
    result = posefit.Result(cube.scene, Record(cube.document, verdict=verdict, **{job: Record()}))
    assert meaning in ResultView(result).verdict.meaning


def test_an_undetermined_parameter_keeps_its_deviation(cube):
    result = posefit.Result(cube.scene, Record(cube.document, verdict="undetermined", undetermined=["tz"]))
    note = f"± {result.poses[0].std.tz:.4f} undetermined"
    pyplot.switch_backend("agg")
    figure = result.plot()
    assert note in {text.get_text() for text in figure.findobj(Text)}
    pyplot.close(figure)
    assert note in result._repr_html_() and note in summary(result)


def test_the_animation_has_a_frame_for_each_iteration(cube, tmp_path):
    assert status_of("view", cube.scene.path, "--save", tmp_path / "new" / "fit.gif") == 0
    with Image.open(tmp_path / "new" / "fit.gif") as animation:
        assert animation.n_frames == len(cube.iterations)


def test_a_moved_result_is_drawn_as_before_with_its_names_as_typed(awkward, tmp_path):
    save_result(awkward, tmp_path / "a")
    save_backdrops(awkward.scene, tmp_path / "a")
    write_overlay(ResultView(awkward), overlay := tmp_path / "overlay.png")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert status_of("view", moved, "--save", tmp_path / "again.png") == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "again.png"), Image.open(overlay))
    assert status_of("view", moved / "result.json", "--save", tmp_path / "again.svg") == 0
    drawing = (tmp_path / "again.svg").read_text("utf-8")
    assert ElementTree.fromstring(drawing).tag.endswith("svg")
    assert "</script><b> $\\frac$" in html.unescape(drawing)  # each text is noted in a comment


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--save", "fit.jpg"], ".gif, .png, .svg"), (["--save", "fit.png", "--frame", "7"], "no frame '7'")],
)
def test_bad_flags(cube, capsys, flags, words):
    assert status_of("view", cube.scene.path, *flags) == 2
    assert words in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize(("command", "mend"), [("view", "--save"), ("pick", "type each point's pixel")])
def test_without_a_display_it_says_so(cube_folder, command, mend):
    bare = {name: value for name, value in os.environ.items() if not name.endswith(("DISPLAY", "MPLBACKEND"))}
    arguments = [sys.executable, "-m", "posefit", command, cube_folder / "scene.yaml"]
    done = subprocess.run(arguments, env=bare, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "there is no display" in done.stderr
    assert mend in done.stderr


def test_plot_and_the_notebook_summary(awkward):
    pyplot.switch_backend("agg")
    figure = awkward.plot()
    figure.canvas.draw()
    assert {"Good", *awkward.scene.point_names[:4]} <= {text.get_text() for text in figure.findobj(Text)}
    pyplot.close(figure)
    shown = awkward._repr_html_()
    assert "</script>" not in shown
    assert awkward.warnings[0].message in html.unescape(shown)


def test_a_start_behind_the_camera_with_no_photo_and_no_size(cube, tmp_path):
    frame = replace(cube.scene.frames[0], image=None, start=posefit.Pose(tz=0.2).to_dict())
    camera = posefit.Camera(**cube.camera.terms)
    options = cube.scene.options.updated({"restarts": 0})
    result = posefit.solve(replace(cube.scene.with_camera(camera), frames=(frame,), options=options))
    assert result.iterations[0].rms_px is None
    page = report_html(ResultView(result))
    assert "points behind the camera" in page and ": the answer" not in page


def test_where_no_start_could_be_made_no_pose_is_shown(cube, tmp_path):
    folded = posefit.Camera("radial", cube.camera.size, f=800, cx=-4000, cy=0, k1=-1)
    frame = replace(cube.scene.frames[0], start={})
    result = posefit.solve(replace(cube.scene.with_camera(folded), frames=(frame,)))
    assert not result.starts
    page = report_html(ResultView(result))
    assert (
        "No initial guess" in page and ": the answer" not in page and "points behind the camera" not in page
    )


@pytest.mark.parametrize("longest_side", [None, 200])
def test_a_photo_lies_under_its_own_pixel_coordinates(tmp_path, longest_side):
    pixels = np.zeros((300, 400), np.uint8)
    pixels[100:104, 250:254] = 255
    Image.fromarray(pixels).save(tmp_path / "spot.png")
    part, box = Photo(tmp_path / "spot.png", longest_side).part(Box(200.3, 70.2, 290, 130), screen_width=500)
    weights = part[..., 0] / part[..., 0].sum()
    across, down = ((np.arange(count) + 0.5) / count for count in weights.shape[::-1])
    centre = box.left + box.width * across @ weights.sum(0), box.top + box.height * down @ weights.sum(1)
    np.testing.assert_allclose(centre, (251.5, 101.5), atol=0.05)


@pytest.mark.parametrize("count", [21, 22, 100, 1_000_000])
def test_thinned_iterations_keep_the_first_and_the_last(count):
    chosen = chosen_iterations(count, 20)
    assert (chosen[0], chosen[-1], len(set(chosen))) == (0, count - 1, 20)
    assert chosen == sorted(chosen)


def test_a_mistyped_pixel_does_not_shrink_the_picture(cloud):
    scene = cloud(30)
    scene.frames[0].pixels[0] = 64_000, 480
    focus = FrameView(ResultView(posefit.solve(scene)), 0).focus
    assert focus.width <= 1280
    assert focus.holds(scene.frames[0].pixels[1:]).all()
