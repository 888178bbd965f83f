import re

import pytest
from PIL import Image

from posefit.cli.main import main
from posefit.explain import TOPICS


def run(*arguments):
    with pytest.raises(SystemExit) as leaving:
        main(["explain", *map(str, arguments)])
    return leaving.value.code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("explain")
    assert run("all", "--out", out) == 0
    return out


def numbers(folder, pattern):
    found = re.search(
        pattern.replace("#", r"([\d,]+(?:\.\d+)?)"), (folder / "explain.html").read_text("utf-8")
    )
    return [float(group.replace(",", "")) for group in found.groups()]


def test_every_topic_has_a_picture_and_the_page_holds_them_all(folder):
    page = (folder / "explain.html").read_text("utf-8")
    assert page.count("data:image/png;base64,") == len(TOPICS)
    assert "http" not in re.sub(r'base64,[^"]*|http-equiv|http://www.w3.org', "", page)
    for topic in TOPICS:
        assert Image.open(folder / f"{topic}.png").convert("L").getextrema()[0] < 80


def test_the_runs_show_what_the_text_says(folder):
    four, five, six = numbers(folder, "# correct digits after 4 steps, # after 5 and # after 6")
    assert five >= 1.8 * four and six >= 1.8 * five
    unbiased, biased = numbers(folder, "to # at n = 1024.*stays: #")
    assert biased > 5 * unbiased
    stuck, rescued = numbers(
        folder, "an RMS of #, and its verdict is poor_fit.*RMS is #, and the verdict is good"
    )
    assert rescued < stuck / 5
    small, right, narrow, standardised = numbers(
        folder, r"needs # of them.*needs #\.(?s:.*)along: # .*bowl: # "
    )
    assert small > 10 * right and narrow > 10 * standardised
    fixed, shrinking, averaged = numbers(folder, "still # above.*that to #, .*steps to #")
    assert max(shrinking, averaged) < fixed / 10
    normal, qr = numbers(folder, "get # digits and QR gets #")
    assert qr >= normal + 5
    best, last = numbers(folder, r"\(#\), and is # at degree")
    assert last > 2 * best


def test_topics_are_listed_and_a_wrong_one_is_named(capsys, tmp_path):
    assert run() == 0
    listed = capsys.readouterr().out
    assert all(topic in listed for topic in TOPICS)
    assert run("projektion", "--out", tmp_path / "out") == 2
    assert "Did you mean 'projection'?" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
