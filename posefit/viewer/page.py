"""Pages: one HTML file that needs no network, made of panels.

A panel named `x` is the template `web/x.html` and, if it moves, the script `web/x.js`, which finds
its data in `page.data.x`. `page.js`, `layout.js`, `table.js` and `page.css` hold what panels share.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from numpy.typing import ArrayLike

from posefit.viewer import theme
from posefit.viewer.answer.parts import filled
from posefit.viewer.paths import without_folders

_WEB = files("posefit.viewer") / "web"


@dataclass(frozen=True)
class Panel:
    name: str
    title: str  # its heading and its link at the top; empty for none
    values: Mapping[str, Any] = field(default_factory=dict)  # for the template, which escapes them
    data: Any = None  # for the script: strict JSON, with arrays `packed`
    needs: tuple[str, ...] = ()  # other scripts in `web`, to run before its own


def render_page(title: str, panels: Sequence[Panel], shared_folder: str = "") -> str:
    names = dict.fromkeys(
        name for panel in panels for name in ("page", "layout", "table", *panel.needs, panel.name)
    )
    scripts = [_WEB / f"{name}.js" for name in names]
    return render(
        "page",
        title=title,
        sections=[
            (panel, Markup(render(panel.name, shared_folder=shared_folder, **panel.values)))
            for panel in panels
        ],
        data={panel.name: panel.data for panel in panels},
        colours={
            **theme.MARKS,
            **theme.AXES,
            "viewport": theme.VIEWPORT,
            "photo-opacity": theme.PHOTO_OPACITY,
        },
        states=theme.STATES,
        style=Markup((_WEB / "page.css").read_text("utf-8")),
        scripts=[Markup(script.read_text("utf-8")) for script in scripts if script.is_file()],
    )


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def packed(values: ArrayLike) -> str:
    """An array as `page.floats` reads it: flat float32 in base64, a third the size of JSON, NaN allowed."""
    return base64.b64encode(np.clip(values, -1e30, 1e30).astype("<f4").tobytes()).decode()


@pass_context
def _shown(context: Context, value: Any) -> Any:
    """Whatever a template prints passes through here, so no panel can give away the user's folders."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return without_folders(value, context.get("shared_folder", "")) if is_text else value


@cache
def _environment() -> Environment:
    loader = PackageLoader("posefit.viewer", "web")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_shown
    )
    compact = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    environment.policies["json.dumps_kwargs"] = compact
    environment.filters |= {"typeset": theme.typeset, "filled": filled}
    environment.filters |= {"pixels": theme.pixels_text, "rms": theme.rms_text, "counted": theme.counted}
    return environment
