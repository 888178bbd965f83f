"""Figures as files, and as the text of a page, whatever the user's own Matplotlib settings for saving."""

import base64
import io
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from posefit.formats.text import write_atomically


def save_figure(figure: Figure, path: Path) -> None:
    """As PNG or SVG."""
    write_atomically(path, _rendered(figure, path.suffix.lower().removeprefix(".")))


def png_address(picture: Figure | Path) -> str:
    """A figure, or a PNG file, as a `data:` address."""
    content = picture.read_bytes() if isinstance(picture, Path) else _rendered(picture, "png")
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def _rendered(figure: Figure, kind: str) -> bytes:
    quickly: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if kind == "png" else {}
    with rc_context({"savefig.bbox": None, "savefig.transparent": False}):
        figure.savefig(
            buffer := io.BytesIO(), format=kind, dpi="figure", facecolor=figure.get_facecolor(), **quickly
        )
    return buffer.getvalue()
