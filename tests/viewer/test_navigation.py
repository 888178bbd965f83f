"""The page by mouse, touch and keyboard, and on a phone."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import posefit
from posefit.viewer.names import ShortNames
from tests.viewer.browsing import picture_of, pixels_of, places_of, settle

LONG_NAMES = [
    f"north_field_survey_2031_flight_{flight}_wide_camera_corrected_exposure_{shot:04}.jpg"
    for flight in ("a", "b")
    for shot in (17, 18)
]


def camera_box(page):
    """The middle and the size of the chosen camera in the 3-D view, in the window's pixels."""
    canvas, places = (
        page.locator("#space-view").bounding_box(),
        places_of(pixels_of(page, "space-view"), "expected"),
    )
    return (canvas["x"], canvas["y"]) + (places.min(axis=0) + places.max(axis=0)) / 2, np.ptp(places, axis=0)


def open_space(opened, result, **how):
    page = opened(result, **how)
    page.locator("#space-view").evaluate("canvas => canvas.scrollIntoView({block: 'center'})")
    return page, *camera_box(page)


def drag(page, start, by, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*(start + by), steps=3)
    page.mouse.up(button=button)


def test_the_3d_view_zooms_at_the_pointer_pans_and_rotates(opened, survey):
    page, middle, size = open_space(opened, survey)
    before = picture_of(page, "space-view")
    page.mouse.move(*middle)
    page.mouse.wheel(0, -200)
    expect(page.locator("#space-note")).to_have_text("zoom 177%")
    np.testing.assert_allclose(camera_box(page), [middle, 1.77 * size], atol=3)
    drag(page, middle, (-60, 30), "right")
    page.keyboard.down("Shift")
    drag(page, middle, (-20, 70))
    page.keyboard.up("Shift")
    np.testing.assert_allclose(camera_box(page), [middle + np.array([-80, 100]), 1.77 * size], atol=3)
    page.click("#space-reset")
    assert picture_of(page, "space-view") == before
    drag(page, middle, (120, 30))
    assert picture_of(page, "space-view") != before


def test_what_was_zoomed_in_on_stays_in_sight_as_the_view_rotates(opened, survey):
    page, middle, _ = open_space(opened, survey)
    box = page.locator("#space-view").bounding_box()
    centre = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    drag(page, middle, centre - middle, "right")
    for key in "+++":
        page.keyboard.press(key)
    drag(page, centre, (0, 100))
    assert np.linalg.norm(camera_box(page)[0] - centre) < 100


def test_two_fingers_zoom_and_move_the_3d_view_and_not_the_page(opened, survey):
    page, middle, size = open_space(opened, survey, on_phone=True)
    touch, scrolled = page.context.new_cdp_session(page), page.evaluate("scrollY")
    for step in range(9):
        x, y = middle + step * np.array([-2, 10])
        fingers = [{"x": x + side * (24 + 3 * step), "y": y, "id": side + 1} for side in (-1, 1)]
        touch.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if step else "touchStart", "touchPoints": fingers},
        )
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator("#space-note")).to_have_text("zoom 200%")
    assert page.evaluate("scrollY") == scrolled
    np.testing.assert_allclose(camera_box(page), [middle + np.array([-16, 80]), 2 * size], atol=4)


def test_tab_reaches_every_control_and_shows_where_it_is(opened, rig):
    page = opened(rig)
    page.evaluate("""() => {
        const controls = "a, button, select, input, summary, canvas.moves, .sorted tbody";
        window.left = new Set([...document.querySelectorAll(controls)].filter((each) => each.checkVisibility()));
        window.unmarked = [];
        addEventListener("focusin", ({ target }) => {
            left.delete(target) || left.delete(target.closest("tbody"));
            const { outlineStyle, outlineOffset } = getComputedStyle(target);
            const isClipped = target.matches("canvas") && parseFloat(outlineOffset) >= 0;
            if (outlineStyle === "none" || isClipped) unmarked.push(target.outerHTML);
        });
    }""")
    for _ in range(page.evaluate("left.size") + 5):
        page.keyboard.press("Tab")
    assert page.evaluate("[...left].map(each => each.outerHTML).concat(unmarked)") == []


@pytest.mark.parametrize(("section", "canvas"), [("picture", "overlay"), ("space", "space-view")])
def test_every_listed_key_changes_its_picture(opened, cloud, section, canvas):
    page = opened(posefit.solve(cloud(12, frames=3)))
    page.select_option("#frame", index=1)
    names = {"←": "ArrowLeft", "→": "ArrowRight", "↑": "ArrowUp", "↓": "ArrowDown", "−": "-", "Esc": "Escape"}
    listed = page.locator(f"#{section} kbd").all_inner_texts()
    assert {"←", "↓", "+", "Shift+arrows", "0", "n"} <= set(listed)
    for key in listed:
        if key == "n":
            page.locator(f"#{canvas}").press("n")  # so that there is a previous one
            page.locator(f"#{canvas}").press("p")
        before = picture_of(page, canvas)
        page.locator(f"#{canvas}").press((names | {"Shift+arrows": "Shift+ArrowUp"}).get(key, key))
        assert picture_of(page, canvas) != before, key


def test_keys_choose_rows_across_a_tables_pages(opened, cloud):
    page = opened(posefit.solve(cloud(30)))
    page.locator("#residual-table tbody tr").first.focus()
    for key in "PageDown", "ArrowDown", "End", "ArrowUp":
        page.keyboard.press(key)
    expect(page.locator("#residual-table")).to_contain_text("25–30 of 30")
    row = page.locator("#residual-table tbody tr").nth(4)
    expect(row).to_be_focused()
    expect(page.locator("#close-up-caption")).to_contain_text(row.locator("td").first.inner_text() + "\n")
    page.locator("#overlay").press("Escape")
    page.keyboard.press("n")
    expect(page.locator("#tooltip")).to_contain_text("p0 (outlier)")


def cut_off(page):
    """Cells that are hidden, clipped, or outside their section."""
    return page.evaluate("""[...document.querySelectorAll("td, .sorted th")].filter((cell) => {
        const box = cell.getBoundingClientRect(), section = cell.closest("section").getBoundingClientRect();
        const isHidden = !box.width || box.right > section.right || cell.scrollWidth > cell.clientWidth + 1;
        return cell.textContent.trim() && !cell.closest("details:not([open])") && isHidden;
    }).map((cell) => cell.textContent)""")


@pytest.mark.parametrize("name", ["rig", "survey"])
def test_a_phone_shows_every_column_and_links_to_every_section(opened, request, name):
    page = opened(request.getfixturevalue(name), on_phone=True)
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    settle(page)
    assert cut_off(page) == [] and page.evaluate("document.documentElement.scrollWidth") == 390
    is_broken = """(heading) => {
        const range = new Range();
        range.selectNodeContents(heading);
        return range.getClientRects().length > heading.textContent.split(" ").length;
    }"""
    assert (
        page.locator("#answer table:not(.stacked) th").evaluate_all(f"all => all.filter({is_broken}).length")
        == 0
    )
    titles = (
        page.locator("#residual-table tbody tr")
        .first.locator("td")
        .evaluate_all("cells => cells.map(cell => getComputedStyle(cell, '::before').content)")
    )
    assert [title.strip('" ') for title in titles] == ["Point", "u", "v", "du", "dv", "Residual", "Use"]
    for link in page.locator("nav a").all():
        expect(link).to_be_in_viewport(ratio=1)
    page.locator("nav").get_by_text("Residuals").tap()
    expect(page.locator("#residuals h2")).to_be_in_viewport()
    page.locator("#residuals .to-top").tap()
    expect(page.locator("nav")).to_be_in_viewport()


def test_a_phone_tells_long_names_apart(opened, cloud):
    scene = cloud(12, frames=4)
    frames = tuple(replace(frame, name=name) for frame, name in zip(scene.frames, LONG_NAMES, strict=True))
    page = opened(posefit.solve(replace(scene, frames=frames)), on_phone=True)
    assert sorted(page.locator("#frame-table td:first-child").all_inner_texts()) == LONG_NAMES
    assert cut_off(page) == [] and page.evaluate("document.documentElement.scrollWidth") == 390
    assert len(set(page.locator("#frame option").all_inner_texts())) == 4
    width = page.locator("#frame").bounding_box()["width"]
    assert (
        page.locator("#frame").evaluate("list => (list.style.maxWidth = 'none', list.offsetWidth)")
        <= width + 1
    )
    page.select_option("#frame", index=2)
    expect(page.locator("#frame-name")).to_have_text(LONG_NAMES[2])


@pytest.mark.parametrize(
    "names",
    [
        LONG_NAMES,
        [f"{1403709034137837056 + 50_000_000 * k}_left_camera_rectified.png" for k in range(300)],
        [f"{side}/a_very_long_folder_of_photos/{k}.jpg" for side in ("left", "right") for k in range(120)],
        [LONG_NAMES[0] + ending for ending in ("", ".png", " (copy)")],
    ],
)
def test_short_names_differ(names):
    short = [ShortNames(names).of(name, 22) for name in names]
    assert len(set(short)) == len(names) and max(map(len, short)) <= 24
