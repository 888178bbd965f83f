"""What the pictures mark, and that their legends name it."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from playwright.sync_api import expect

import posefit
from posefit.viewer import theme
from posefit.viewer.box import Box
from posefit.viewer.contact_sheet import contact_sheet
from posefit.viewer.frame_view import FrameView
from posefit.viewer.pixel_map import add_map_axes, draw_counts
from posefit.viewer.report.picture import frame_views_that_fit
from posefit.viewer.result_view import ResultView
from tests.viewer.browsing import pixels_of, places_of


def rendered(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def marks_of(result, frame, role):
    names = np.array(result.scene.point_names)[frame.point_idx]
    return frame.pixels[np.isin(names, list({"control": "abcdg", "check": "ef"}[role]))]


def assert_outlined(places, centres, reach):
    """Each centre has an outline about it, and there is no other."""
    distances = np.linalg.norm(places[:, None] - centres, axis=-1)
    assert len(centres) and ((distances < reach).sum(axis=0) > 20).all()
    assert distances.min(axis=1).max() < 2.2 * reach  # its name stands above it


def test_control_and_check_points_are_marked_in_the_page(opened, survey):
    page = opened(survey)
    frame_view = FrameView(ResultView(survey), page.evaluate("page.state.frame"))
    frame, focus, pixels = (
        survey.scene.frames[frame_view.frame_idx],
        frame_view.focus,
        pixels_of(page, "overlay"),
    )
    size = np.array(pixels.shape[1::-1])
    for role in "control", "check":
        offsets = marks_of(survey, frame, role) - np.reshape(focus, (2, 2)).mean(axis=0)
        assert_outlined(
            places_of(pixels, role), size / 2 + offsets * (size / (focus.width, focus.height)).min(), 16
        )
        assert len(places_of(pixels_of(page, "space-view"), role))
    page.fill("#find-point", "f")
    expect(page.locator("#residual-table tbody")).to_contain_text("check point")


def test_a_page_too_small_for_all_frames_keeps_the_worst_and_one_with_a_surveys_marks(survey, monkeypatch):
    result_view = ResultView(survey)
    worst = result_view.frames_worst_first[0]
    seen_by = [set(survey.scene.frames[index].point_idx.tolist()) for index in result_view.frames_worst_first]
    result_view.roles = {min(seen_by[-1] - seen_by[0] - seen_by[1]): "control"}
    monkeypatch.setitem(frame_views_that_fit.__globals__, "_FRAMES", 2)
    kept = {each.frame_idx: bool(each.roles) for each in frame_views_that_fit(result_view)}
    assert worst in kept and sorted(kept.values()) == [False, True]


def test_control_and_check_points_are_marked_in_the_png(survey):
    figure = contact_sheet(FrameView(ResultView(survey), 5))
    pixels, axes = rendered(figure), figure.axes[0]
    for role in "control", "check":
        places = places_of(pixels[::-1], role)
        centres = axes.transData.transform(marks_of(survey, survey.scene.frames[5], role))
        assert_outlined(places[Box(*axes.bbox.extents).holds(places)], centres, 18)
    assert {"control point", "check point"} <= {text.get_text() for text in figure.legends[0].get_texts()}


@pytest.mark.parametrize("name", ["cube", "marker", "survey", "outliers"])
def test_each_colour_in_a_picture_is_in_its_legend(opened, request, cloud, name):
    page = opened(posefit.solve(cloud(30)) if name == "outliers" else request.getfixturevalue(name))
    for viewport in page.locator(".viewport").all():
        viewport.locator("canvas").evaluate("(canvas, id) => { canvas.id ||= id }", f"canvas-{id(viewport)}")
        pixels = pixels_of(page, viewport.locator("canvas").get_attribute("id"))
        drawn = {colour for kind, colour in theme.MARKS.items() if len(places_of(pixels, kind)) > 3}
        named = viewport.locator(".key > span").evaluate_all(
            "entries => entries.map(entry => getComputedStyle(entry).getPropertyValue('--mark'))"
        )
        # Names and scales are written in the last two.
        assert drawn and drawn <= {*named, theme.MARKS["wire"], theme.MARKS["border"]}
        assert all(named)
        expect(viewport).to_contain_text("axes")
    assert page.locator("#picture .mark-wire").count() == (name == "cube")


def test_an_empty_cell_is_hatched_and_one_with_a_single_corner_is_plainly_blue():
    figure = Figure((5, 3), dpi=100)
    axes, key = add_map_axes(figure, 0.5, 0.4, 3, 2, Box(0, 0, 3, 2))
    draw_counts(axes, key, np.arange(3) + 0.5, np.arange(2) + 0.5, np.array([[0, 1, 900], [5, 5, 5]]))
    pixels = rendered(figure)[70:110, :, :3].astype(int)
    empty, single = pixels[:, 80:120], pixels[:, 180:220]
    assert (empty == 255).all(axis=-1).mean() > 0.3 and empty.min() < 200
    assert (single[..., 2] - single[..., 0] > 30).all()
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["no corners"]


def test_unused_photos_stand_near_the_top_each_with_its_cause(opened, cloud):
    skipped = [(f"point {k}", "it is observed, but not among the points") for k in range(50)]
    skipped += [(f"<b>{k}.jpg", "no board was found") for k in range(30)]
    skipped += [(f"small-{k}.jpg", f"is {k}x480, while the rest are 640x480") for k in range(8)]
    page = opened(posefit.solve(replace(cloud(20, frames=2), skipped=tuple(skipped))))
    unused = page.locator("#unused")
    assert unused.bounding_box()["y"] < page.locator("#picture").bounding_box()["y"]
    expect(unused.locator("li").first).to_be_in_viewport()
    expect(unused.locator("li").first).to_contain_text("<b>0.jpg")
    for summary in unused.locator("summary").all():
        summary.click()
    entries = [
        (entry.locator("b").all_inner_texts(), entry.inner_text()) for entry in unused.locator("li").all()
    ]
    for name, cause in skipped:
        assert any(name in names and cause in text for names, text in entries)


def test_a_table_of_parameters_hides_rounding_error_and_keeps_a_distortion_terms_digits(opened, cloud):
    scene = cloud(40)
    start = posefit.Pose.from_opencv([0.1, 0, 0], [0, 0, 5]).to_dict() | {"tx": 1e-15}
    scene = replace(scene, frames=(replace(scene.frames[0], start=start),), freeze=("tx",), free=("k1",))
    result = posefit.solve(scene)
    rows = [row.split("\t") for row in opened(result).locator("#parameters tr").all_inner_texts()]
    shown = {name: value for name, value, _ in rows}
    assert shown["tx"] == "0" and shown["k1"] == theme.typeset(f"{result.cameras[0].k1:.5g}")
