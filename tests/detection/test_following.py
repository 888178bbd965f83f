import cv2
import numpy as np
import pytest

from posefit.detection import following
from posefit.detection.following import Follower
from posefit.scene.boards import parse_board

CHESSBOARD, CHARUCO, APRILGRID = (
    "chessboard:9x6:25mm",
    "charuco:8x6:30mm:22mm:4x4_50",
    "aprilgrid:4x3:4cm:0.3",
)
MARKER = "aruco:7:50mm:4x4_50"
EVERY_KIND = [CHESSBOARD, CHARUCO, APRILGRID, MARKER, "acircles:4x7:20mm"]


def worst(seen, pixels):
    return np.linalg.norm(seen.pixels - pixels[seen.ids], axis=1).max()


def moved(image, shift):
    return cv2.warpAffine(image, np.column_stack([np.eye(2), shift]), image.shape[::-1], borderValue=120)


@pytest.fixture
def searches(monkeypatch):
    calls, search = [], following.search
    monkeypatch.setattr(following, "search", lambda *args, **kw: calls.append(1) or search(*args, **kw))
    return calls


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("text", EVERY_KIND[1:])
def test_a_target_that_moves_smoothly_is_searched_for_once(photograph, searches, text, inverted):
    image, truth = photograph(text, fill=0.5)
    follower = Follower(parse_board(text), quick=True)
    for shift in [(0, 0), (2, -1), (6, -3), (12, -4), (19, -4)]:
        seen = follower.update(moved(~image if inverted else image, shift))
        assert len(seen.ids) == len(truth.ids)
        assert worst(seen, truth.pixels + shift) < (0.4 if "circles" in text else 0.08)
    assert len(searches) == 1


@pytest.mark.parametrize("text", EVERY_KIND)
def test_a_jump_by_whole_squares_never_shifts_the_ids(photograph, text):
    image, truth = photograph(text, tilt=(0, 0), spin=0, fill=0.4)
    board = parse_board(text)
    square = np.ptp(truth.pixels[:, 0]) / np.ptp(board.points[:, 0]) * board.spacing
    for squares in [(1, 1), (2, 0), (1, 0), (0.5, 0), (0.17, 0.17), (0.25, 0)]:
        shift = np.rint(np.multiply(squares, square) * (0.4 if text == MARKER else 1))
        follower = Follower(board, quick=True)
        follower.update(image)
        assert worst(follower.update(moved(image, shift)), truth.pixels + shift) < 0.3


@pytest.mark.parametrize("side", [30, 200])
def test_a_marker_that_jerks_is_sought_in_its_surroundings(photograph, searches, side):
    image, truth = photograph(MARKER, fill=side / 600)
    follower = Follower(parse_board(MARKER), quick=True)
    for shift in [(0, 0), (side // 3, -side // 5)]:
        assert worst(follower.update(moved(image, shift)), truth.pixels + shift) < 0.1
    assert len(searches) == 1


def test_another_marker_in_the_same_place_is_not_followed(photograph):
    follower = Follower(parse_board(MARKER), quick=True)
    assert follower.update(photograph(MARKER)[0])
    assert follower.update(photograph("aruco:8:50mm:4x4_50")[0]) is None


@pytest.mark.parametrize("text", [CHESSBOARD, CHARUCO, MARKER])
def test_half_a_turn_between_frames_keeps_the_ids(photograph, text):
    follower = Follower(parse_board(text), quick=True)
    for spin in (0, 180):
        image, truth = photograph(text, tilt=(0, 0), spin=spin)
        assert worst(follower.update(image), truth.pixels) < 0.1


def test_corners_that_come_into_view_are_taken_up(photograph, searches):
    image, truth = photograph(CHARUCO)
    follower, counts = Follower(parse_board(CHARUCO), quick=True), []
    for edge in range(330, 600, 30):
        seen = follower.update(np.where(np.arange(640) < edge, image, 120).astype(np.uint8))
        assert worst(seen, truth.pixels) < 0.3
        counts.append(len(seen.ids))
    assert counts[0] < 22 and counts[-1] == 35 and len(searches) == 1


def test_corners_beyond_a_wide_cover_are_found_within_a_second(photograph):
    image, truth = photograph(text := "charuco:12x6:30mm:22mm:4x4_50", fill=0.75, spin=0)
    follower = Follower(parse_board(text), quick=True)
    image[:, 250:400] = 120
    left = follower.update(np.where(np.arange(640) < 400, image, 120).astype(np.uint8))
    seen = [follower.update(image) for _ in range(26)][-1]
    assert len(seen.ids) > len(left.ids) + 8 and worst(seen, truth.pixels) < 0.3


@pytest.mark.parametrize("quick", [False, True])
def test_a_covered_corner_is_left_out(photograph, searches, quick):
    image, truth = photograph(CHESSBOARD)
    follower = Follower(parse_board(CHESSBOARD), quick)
    follower.update(image)
    cv2.circle(image, truth.pixels[22].astype(int) + np.array([5, 3]), 24, 170, -1)
    seen = follower.update(image)
    assert set(range(54)) - set(seen.ids) == {22} and worst(seen, truth.pixels) < 0.2 and len(searches) == 1


def test_a_symmetric_board_keeps_its_end(photograph):
    follower = Follower(parse_board("chessboard:6x4"), quick=True)
    for spin in (0, 3, 60, 120, 123, 180):
        image, truth = photograph("chessboard:6x4", spin=spin, fill=0.4)
        assert worst(follower.update(image), truth.pixels) < 0.05
    assert follower.update(np.zeros_like(image)) is None
