"""Topics as files: a picture for each, and one page that holds them all with their text."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib

from posefit.explain import TOPICS, lesson_on
from posefit.explain.lesson import STYLE
from posefit.viewer.page import Panel, render_page
from posefit.viewer.saving import png_address, save_figure

PAGE = "explain.html"


def write_lessons(topics: Iterable[str], folder: Path) -> dict[str, list[str]]:
    """Write TOPIC.png for each, and the page. Returns each topic's paragraphs."""
    texts, entries = {}, []
    for topic in topics:
        path = folder / f"{topic}.png"
        with matplotlib.rc_context(STYLE):
            figure, texts[topic] = lesson_on(topic)
            save_figure(figure, path)
        picture = png_address(path)
        entries.append({"name": topic, "title": TOPICS[topic][1], "picture": picture, "text": texts[topic]})
    page = render_page("Least squares in pictures", [Panel("lessons", "", {"lessons": entries})])
    (folder / PAGE).write_text(page, "utf-8")
    return texts
