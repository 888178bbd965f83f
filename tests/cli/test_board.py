import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from posefit import detect
from posefit.scene.boards import parse_board

BOARDS = [
    "chessboard:9x6:25mm",
    "charuco:8x6:30mm:22mm:4x4_50",
    "circles:10x8:20mm",
    "acircles:4x11:20mm",
    "aprilgrid:4x3:40mm:0.3",
    "aruco:7:50mm:4x4_50",
    "apriltag:7:165mm:36h11",
]


def assert_true_to_scale(image, board, dpi):
    seen = detect(image, board)
    assert len(seen.ids) == len(parse_board(board).points)
    printed, meant = ((each - each.mean(axis=0)) for each in (seen.pixels * 0.0254 / dpi, seen.points[:, :2]))
    signs = np.sign((printed * meant).sum(axis=0))  # some boards' axes point left or up
    np.testing.assert_allclose(printed * signs, meant, atol=2e-4)


@pytest.mark.parametrize("board", BOARDS)
def test_png(command, tmp_path, board):
    assert command("board", board, "--out", tmp_path / "board.png", "--dpi", 100).status == 0
    assert_true_to_scale(tmp_path / "board.png", board, 100)


@pytest.mark.skipif(not shutil.which("gs"), reason="Ghostscript is not installed")
@pytest.mark.parametrize("board", BOARDS)
def test_pdf(command, tmp_path, board):
    assert command("board", board, "--out", tmp_path / "board.pdf").status == 0
    options = ["-q", "-sDEVICE=pnggray", "-r400", "-dDownScaleFactor=4"]
    subprocess.run(["gs", *options, "-o", "page.png", "board.pdf"], cwd=tmp_path, check=True)
    assert_true_to_scale(tmp_path / "page.png", board, 100)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_svg(command, tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1200, "height": 1200})
        for board in BOARDS[1:3]:
            assert command("board", board, "--out", tmp_path / "board.svg").status == 0
            page.goto((tmp_path / "board.svg").as_uri())
            assert_true_to_scale(cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), 0), board, 96)


def test_opencv_reads_our_charuco_board(command, tmp_path):
    command("board", BOARDS[1], "--out", tmp_path / "board.png", "--dpi", 100)
    theirs = cv2.aruco.CharucoBoard(
        (8, 6), 0.03, 0.022, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    )
    assert (
        len(cv2.aruco.CharucoDetector(theirs).detectBoard(cv2.imread(str(tmp_path / "board.png")))[1]) == 35
    )


def test_the_default_is_a_pdf_on_the_smallest_a_size(command, tmp_path):
    assert "A3, 420 x 297 mm" in command("board", "chessboard:9x6:35mm").out
    box = re.search(
        rb"MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", (tmp_path / "chessboard-9x6-35mm.pdf").read_bytes()
    )
    assert [float(side) * 25.4 / 72 for side in box.groups()] == pytest.approx([420, 297])


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        (["chessboard:9x6"], "chessboard:9x6:25mm"),
        (["chessboard:9x6:35mm", "--paper", "a4"], "Use a3"),
        (["chessboard:9x6:25mm", "--paper", "leter"], "'letter'"),
        (["chessboard:9x6:25m"], "Check the unit"),
        (["chessboard:9x6:25mm", "--out", "a.doc"], ".pdf"),
        (["chessboard:9x6:25mm", "--out", "a.png", "--dpi", "9000"], "Lower it"),
    ],
)
def test_what_cannot_be_printed(command, tmp_path, arguments, mend):
    refused = command("board", *arguments)
    assert refused.status == 2 and mend in refused.err and not list(tmp_path.iterdir())
