import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent, MouseEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import posefit
from posefit.scene.scene import Frame, SceneCamera
from posefit.viewer.report import report_html
from posefit.viewer.result_view import ResultView
from tests.viewer.browsing import settle

DATA = Path(__file__).parents[2] / "data"
AWKWARD_NAMES = ("</script><b>", r"$\frac$", "a & 'b' \"c\"", "<!--")


@pytest.fixture(scope="session")
def cube():
    return posefit.solve(posefit.load(DATA / "cube" / "scene.yaml"))


@pytest.fixture
def cube_folder(tmp_path):
    return Path(shutil.copytree(DATA / "cube", tmp_path / "cube"))


@pytest.fixture(scope="session")
def awkward(cube):
    """The cube, with names that HTML and Matplotlib would like to interpret."""
    names = AWKWARD_NAMES + cube.scene.point_names[len(AWKWARD_NAMES) :]
    warnings = (("note", " ".join(AWKWARD_NAMES)),)
    return posefit.solve(replace(cube.scene, point_names=names, warnings=warnings, path=Path(r"<b>$\frac$")))


@pytest.fixture(scope="session")
def marker():
    """A small, far square, which has a mirror pose."""
    camera = posefit.Camera(size=(640, 480), f=500)
    points = np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    pixels = camera.project(posefit.Pose.from_opencv([0.6, 0.2, 0], [3, 2, 50]).apply(points))
    frame = Frame("0", np.arange(4), pixels + np.random.default_rng(1).normal(0, 0.3, (4, 2)))
    return posefit.solve(posefit.Scene((SceneCamera(camera),), tuple("abcd"), points, (frame,), sigma=0.3))


@pytest.fixture(scope="session")
def cloud():
    """cloud(count, frames) makes a scene of random points, in which point 0 is a gross outlier."""

    def make(count, frames=1, image=None, size=(1280, 960)):
        random = np.random.default_rng(0)
        camera = posefit.Camera(size=size, f=size[0], k1=-0.1)
        points = random.uniform(-1, 1, (count, 3))
        start = posefit.Pose.from_opencv([0.3, -0.1, 0.2], [0.3, 0.2, 6]).to_dict()
        views = []
        for number in range(frames):
            pose = posefit.Pose.from_opencv([0.1, 0.4 * number / frames, 0], [0, 0, 5])
            pixels = camera.project(pose.apply(points)) + random.normal(0, 0.4, (count, 2))
            pixels[0] += 60
            views.append(Frame(f"f{number}", np.arange(count), pixels, start=start, image=image))
        return posefit.Scene(
            (SceneCamera(camera),), tuple(f"p{row}" for row in range(count)), points, tuple(views)
        )

    return make


@pytest.fixture(scope="session")
def opencv_pixels():
    """Where OpenCV expects a result's points, at an entry with a pose."""

    def project(result, entry):
        pose = posefit.Pose(*(entry[name] for name in ("qw", "qx", "qy", "qz", "tx", "ty", "tz")))
        return cv2.projectPoints(result.scene.points, *pose.to_opencv(), *result.camera.to_opencv())[0][:, 0]

    return project


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's page. Any console message, error or request fails the test."""
    path, pages, faults = tmp_path / "report.html", [], []

    def open_(result, on_phone=False):
        size = {"width": 390, "height": 844} if on_phone else {"width": 1280, "height": 1000}
        pages.append(page := browser.new_page(viewport=size, has_touch=on_phone))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda sent: sent.url == path.as_uri() or sent.url[:5] == "data:" or faults.append(sent.url),
        )
        path.write_text(report_html(ResultView(result)), "utf-8")
        page.goto(path.as_uri())
        settle(page)
        return page

    yield open_
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture(scope="session")
def rig():
    return posefit.solve(posefit.load(DATA / "rig" / "scene.yaml"))


@pytest.fixture(scope="session")
def survey():
    folder = DATA / "bundle"
    return posefit.solve(
        posefit.load(folder / "scene.yaml", control=folder / "gcp_list.txt", check=["e", "f"])
    )


class Hand:
    """Sends a figure the events that a window's toolkit would."""

    def __init__(self, size):
        self.figure = Figure(size, dpi=100)
        self.canvas = FigureCanvasAgg(self.figure)
        self.canvas.draw_idle = lambda: None  # as in a window, where drawing waits for a pause

    def _mouse(self, name, place, **more):
        self.canvas.callbacks.process(name, MouseEvent(name, self.canvas, *place, **more))

    def key(self, *keys):
        for key in keys:
            self.canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", self.canvas, key))

    def move(self, place):
        self._mouse("motion_notify_event", place)

    def scroll(self, place, step):
        self._mouse("scroll_event", place, step=step)

    def drag(self, start, end):
        self._mouse("button_press_event", start, button=1)
        self._mouse("motion_notify_event", end, button=1)
        self._mouse("button_release_event", end, button=1)

    def click(self, place):
        self.drag(place, place)

    def press(self, button):
        self.click(button.ax.transAxes.transform((0.5, 0.5)))


@pytest.fixture
def hand_on():
    return Hand
