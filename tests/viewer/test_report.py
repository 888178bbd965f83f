import base64
import io
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect

import posefit
from posefit.experiments.reader import read_experiment
from posefit.scene.board_views import board_poses, noisy_views
from posefit.scene.boards import parse_board
from posefit.scene.result import camera_of, pose_of
from posefit.viewer import theme
from posefit.viewer.frame_view import FrameView
from posefit.viewer.paths import shared_folder, without_folders
from posefit.viewer.report import report_html
from posefit.viewer.result_view import ResultView
from tests.viewer.browsing import picture_of, settle

DATA = Path(__file__).parents[2] / "data"


def on_canvas(page, result, pixel):
    """Where a pixel lies on the overlay before any zoom."""
    box, focus = page.locator("#overlay").bounding_box(), FrameView(ResultView(result), 0).focus
    size = np.array([box["width"], box["height"]])
    scale = (size / (focus.width, focus.height)).min()
    return dict(
        zip("xy", (size / 2 + (pixel - np.reshape(focus, (2, 2)).mean(0)) * scale).tolist(), strict=True)
    )


def column(page, number):
    return page.locator(f"#residual-table td:nth-child({number})").all_text_contents()


def test_the_verdict_and_its_advice_come_first_and_each_alternative_is_drawn(opened, marker):
    page = opened(marker)
    first = page.locator("section").first
    expect(first).to_contain_text("Ambiguous")
    expect(first).to_contain_text(marker.warnings[0].message)
    pictures = page.evaluate(
        "[...document.querySelectorAll('#alternatives canvas')].map(each => each.toDataURL())"
    )
    assert len(set(pictures)) == 1 + len(marker.poses[0].alternatives) > 1


def test_the_slider_draws_each_iteration_where_opencv_does(opened, cube, opencv_pixels):
    page = opened(cube)
    for key, iteration in [("Home", 0), ("ArrowRight", 1)]:
        page.locator("#iteration").press(key)
        drawn = Image.open(io.BytesIO(base64.b64decode(picture_of(page, "overlay").partition(",")[2])))
        place = on_canvas(page, cube, opencv_pixels(cube, cube.iterations[iteration])[1])
        assert drawn.getpixel((int(place["x"]), int(place["y"])))[:3] == ImageColor.getrgb(
            theme.MARKS["expected"]
        )
    expect(page.locator("#step-title")).to_have_text("Iteration 1")
    page.locator("#iteration").click(position={"x": 2, "y": 17})
    expect(page.locator("#step-title")).to_have_text("Initial guess")
    page.clock.install()
    page.click("#play")
    page.clock.run_for(60_000)
    expect(page.locator("#step-title")).to_contain_text("the answer")
    expect(page.locator("#play")).to_have_text("Play")


def test_the_wheel_zooms_about_the_pointer(opened, cube):
    page = opened(cube)
    place = on_canvas(page, cube, cube.scene.frames[0].pixels[3])
    page.hover("#overlay", position=place)
    before = picture_of(page, "overlay")
    for _ in range(3):
        page.mouse.wheel(0, -200)
    expect(page.locator("#view-note")).to_contain_text("zoom 555%")
    page.hover("#overlay", position=place | {"x": place["x"] + 1})
    expect(page.locator("#tooltip")).to_contain_text("d\nresidual")
    assert picture_of(page, "overlay") != before
    page.click("#zoom-reset")
    expect(page.locator("#view-note")).to_have_text("zoom 100%")


def test_the_table_sorts_and_is_linked_to_the_picture(opened, cube, opencv_pixels):
    page, frame = opened(cube), cube.scene.frames[0]
    errors = np.linalg.norm(frame.pixels - opencv_pixels(cube, cube.poses[0])[frame.point_idx], axis=1)
    names = np.array(cube.scene.point_names)[frame.point_idx]
    assert column(page, 1) == names[np.argsort(-errors)].tolist()
    np.testing.assert_allclose(np.array(column(page, 6), dtype=float), np.sort(errors)[::-1], atol=6e-4)
    page.get_by_role("button", name="Residual").click()
    assert column(page, 1) == names[np.argsort(errors)].tolist()
    page.locator("#residual-table th").first.get_by_role("button").click()
    assert column(page, 1) == sorted(names)

    before = picture_of(page, "overlay")
    page.locator("#residual-table tbody tr").nth(2).click()
    assert picture_of(page, "overlay") != before
    expect(page.locator("#close-up-caption")).to_contain_text("c\nresidual")
    page.click("#overlay", position=on_canvas(page, cube, frame.pixels[4]))
    expect(page.locator("#residual-table .chosen td").first).to_have_text("e")


def test_choosing_a_frame(opened, cloud):
    result = posefit.solve(cloud(30, frames=3))
    page = opened(result)
    for number, pose in enumerate(result.poses):
        page.select_option("#frame", index=number)
        expect(page.locator("#step-caption")).to_have_text(f"RMS {pose.rms_px:.3g} px")
        assert (column(page, 1)[0], column(page, 7)[0]) == ("p0", "outlier")
    page.locator("#frame-table").get_by_text("f1").click()
    expect(page.locator("#frame")).to_have_value("f1 (good)")


def test_names_appear_as_typed_and_fit_a_phone(opened, awkward):
    page = opened(awkward)
    names = awkward.scene.point_names[:4]
    assert set(names) <= set(column(page, 1))
    expect(page.locator(".advice")).to_have_text(" ".join(names))
    assert page.title() == r"<b>$\frac$ · posefit"
    page.set_viewport_size({"width": 340, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth == 340")  # once its tables are stacked


def test_a_large_photo_and_many_observations_make_a_small_page(opened, cloud, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (2000, 3000, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((6000, 4000), Image.Resampling.NEAREST).save(tmp_path / "photo.jpg")
    page = opened(posefit.solve(cloud(100_000, image=tmp_path / "photo.jpg", size=(6000, 4000))))
    assert (tmp_path / "report.html").stat().st_size < 15e6
    expect(page.locator("#residual-table")).to_contain_text("of 100,000")
    page.fill("#find-point", "p99999")
    assert column(page, 1) == ["p99999"]
    page.locator("#iteration").press("Home")
    expect(page.locator("#view-note")).to_contain_text("3,000 of 100,000 points drawn")


def test_a_page_of_very_many_frames_holds_the_worst(cloud):
    result = posefit.solve(cloud(12, frames=600))
    worst = max(result.poses, key=lambda pose: pose.rms_px)
    html = report_html(ResultView(result))
    assert "the worst 500 of 600 frames" in html
    assert f"<option>{worst.frame} (" in html
    assert len(html.encode()) < 15e6


def cells(page, selector):
    return [row.locator("td, th").all_text_contents() for row in page.locator(selector).all()]


def number(text):
    return float(text.replace("−", "-").replace(",", "").rstrip("°%"))


def test_a_page_holds_no_absolute_path(opened, cloud, tmp_path):
    folder = tmp_path / "Ann O'Neil, private & co" / "trip"
    for side in "left", "right":
        (folder / side).mkdir(parents=True)
    scene = cloud(20, frames=2)
    names = [str(folder / side / "1.jpg") for side in ("left", "right")]
    scene = replace(
        scene,
        path=folder / "scene.yaml",
        frames=tuple(replace(frame, name=name) for frame, name in zip(scene.frames, names, strict=True)),
        skipped=((str(folder / "left" / "2.jpg"), "no board was found"),),
        warnings=(("note", f"{DATA / 'cube' / 'scene.yaml'}, line 3: see '{folder.parent / 'a.csv'}' too."),),
    )
    page = opened(posefit.solve(scene))
    html = page.content()  # with the scripts' data, and what they wrote
    assert str(tmp_path) not in html and str(DATA) not in html
    expect(page.locator("#unused")).to_contain_text("left/2.jpg: no board was found")
    assert all(f"/{name}" in html for name in ("left/1.jpg", "right/1.jpg", "left/2.jpg"))
    assert "<li>cube/scene.yaml, line 3" in html


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("/home/ann/1.jpg", "1.jpg"),
        ("/home/ann/trip/left/1.jpg", "left/1.jpg"),
        (r"C:\Users\ann\trip\left\1.jpg", r"left\1.jpg"),
        ("photos/left/1.jpg", "photos/left/1.jpg"),
        ("run.bag:/left/image_raw", "run.bag:/left/image_raw"),
    ],
)
def test_paths_from_another_machine_lose_their_folders_too(given, shown):
    assert without_folders(f"frame {given}", shared_folder([given])) == f"frame {shown}"


def test_a_rigs_second_camera_shows_its_own_pose_and_rms(opened, rig):
    page, index = opened(rig), rig.scene.photo_names.index("right/2")
    page.select_option("#frame", index=index)
    frame, entry = rig.scene.frames[index], rig.poses[rig.scene.pose_idx["2"]]
    pose = pose_of(rig.cameras[1].pose) @ pose_of(entry)
    for table in "#position", "#step-parameters":
        shown = {name: value for name, value, _ in cells(page, f"{table} tr")}
        assert [number(shown[axis]) for axis in "xyz"] == pytest.approx(pose.position, abs=1e-5)
    camera = camera_of(rig.cameras[1])
    residuals = frame.pixels - camera.project(pose.apply(rig.scene.points[frame.point_idx]))
    own = theme.rms_text(np.sqrt(np.square(residuals).sum(axis=1).mean()))
    assert own != theme.rms_text(entry.rms_px)
    expect(page.locator("#step-caption")).to_have_text(own)


def test_the_tables_account_for_the_headers_outliers(opened, rig):
    page = opened(rig)
    rejected = {name: int(count) for name, count in cells(page, "#rejected-photos tbody tr")}
    assert rejected == {"left/9": 35, "right/9": 35}
    figures = dict(
        zip(*(page.locator(f"#verdict {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True)
    )
    assert (figures["Outliers"], figures["Observations"]) == ("70", str(2 * 14 * 35))


def test_a_calibration_gives_one_held_out_error_and_says_why_each_model_lost(opened):
    """The true k3 is so small that fitting it gains less than chance could."""
    rng, points = np.random.default_rng(1), np.array(parse_board("chessboard:9x6:25mm").points)
    truth = posefit.Camera(size=(640, 480), f=520, k1=-0.26, k2=0.08, p1=0.001, p2=-0.002, k3=0.03)
    pixels = noisy_views(rng, truth, points, board_poses(rng, truth, points, 12, 45), 0.2)
    result = posefit.calibrate([points] * 12, list(pixels), truth.size)
    page = opened(result)
    held_out = re.findall(r"[\d.]+ px(?= held out)|(?<=the error is )[\d.]+ px", page.inner_text("main"))
    assert held_out == [theme.pixels_text(result.calibration.held_out_rms_px)]
    reasons = {
        (change.startswith("−"), why)
        for _, _, change, why in cells(page, ".models tbody tr")
        if why != "chosen"
    }
    assert reasons == {
        (False, "its held-out error is larger"),
        (True, "it has more terms, and its gain could be chance"),
    }


def test_after_back_the_controls_name_what_is_shown(opened, cloud):
    page = opened(posefit.solve(cloud(20, frames=3)))
    page.select_option("#frame", index=(page.evaluate("page.state.frame") + 1) % 3)
    page.select_option("#magnify", "50")
    page.locator("#iteration").press("Home")
    page.goto("about:blank")
    page.go_back()
    settle(page)
    shown = page.evaluate("[page.state.frame, page.state.step, page.state.magnify ?? 0]")
    controls = (
        "[page.find('frame').selectedIndex, +page.find('iteration').value, +page.find('magnify').value]"
    )
    assert page.evaluate(controls) == shown


def test_a_bundles_cost_rises_only_where_a_stage_is_marked(opened):
    result = posefit.solve(posefit.load(DATA / "bundle" / "scene.yaml"))
    rises = [after for before, after in pairwise(result.iterations) if after.cost > before.cost]
    assert rises and all("stage" in entry for entry in rises)
    stages = opened(result).locator("#bundle .stage").all_text_contents()
    assert stages == [entry.stage for entry in result.iterations if "stage" in entry]
    assert "Cauchy" in stages[0] and stages[-1] == "Least squares, 1,200 observations"


def test_an_experiment_states_its_set_up_and_what_it_measured(browser, tmp_path):
    keys = {"about": "All is well.", "generate": "marker", "noise": {"sigma": 0.5}, "trials": 20}
    table = posefit.run_experiment(keys | {"sweep": {"distance": [8, 16]}}, out=tmp_path)
    with browser.new_page() as page:
        page.goto((tmp_path / "report.html").as_uri())
        setup, found = dict(cells(page, "#setup tr")), cells(page, "#answer tbody tr")[0]
        expect(page.get_by_text("All is well.")).to_contain_text("written before the run")
    assert (setup["Target"], setup["Distance"]) == ("4 points in a plane, spanning 2 × 2", "8; 16")
    assert "generated pose" in setup["Truth"] and "focal length" in setup["Camera"]
    assert [cell.strip() for cell in found[::2]] == ["position", "8", "16"]
    assert [number(cell.split()[0]) for cell in found[1::2]] == pytest.approx(table["position_rms"], rel=0.05)


def test_an_experiment_says_whether_its_truth_was_given_or_fitted(cube):
    for start, how in (cube.pose.to_dict(), "given in"), ({}, "fitted to the observations of"):
        scene = replace(cube.scene, frames=(replace(cube.scene.frames[0], start=start),))
        assert read_experiment({"scene": scene}).setup["Truth"] == f"the pose {how} scene.yaml"
