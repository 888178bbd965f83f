"""What `help()` shows of a public call: a short signature, and every argument explained.

A docstring explains its own arguments under `Args:`. One that many calls share, or a key of the `TypedDict` behind
`**options`, is explained once, in its type: `Annotated[int, "The seed."]`.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from textwrap import fill
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

Public = TypeVar("Public", bound=Callable[..., Any])

_HEADING = "\n\nArgs:\n"
_ENTRY = re.compile(r"^    (\w+(?:, \w+)*): (.*(?:\n        .*)*)", re.MULTILINE)
_WIDTH = 100


def documented(public: Public) -> Public:
    """For a function, or a class with its methods. Nothing is wrapped, so a call costs no more."""
    if not isinstance(public, type):
        _document(public, public)
        return public
    for name, member in vars(public).items():
        function = getattr(member, "__func__", member)
        if inspect.isfunction(function) and (name == "__init__" or not name.startswith("_")):
            _document(function, public if name == "__init__" else function)
    return public


def choices_of(kind: Any) -> tuple[str, ...]:
    """The words that a type allows: those of its `Literal`, or of the ones in its union."""
    if get_origin(kind) is Literal:
        return get_args(kind)
    return tuple(word for part in get_args(kind) for word in choices_of(part))


def explanation_of(kind: Any, own: str = "") -> str:
    """A docstring's `own` words, or else the type's; then the choices, unless it names them all."""
    text = " ".join(own.split()) or (kind.__metadata__[-1] if get_origin(kind) is Annotated else "")
    choices = [f'"{word}"' for word in choices_of(kind)]
    return f"{text} One of {', '.join(choices)}." if text and not all(map(text.count, choices)) else text


def keywords_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The type of each argument by its name, with those behind `**options`."""
    kinds: dict[str, Any] = {}
    variadic = inspect.getfullargspec(function).varkw
    for name, kind in function.__annotations__.items():
        kinds |= get_args(kind)[0].__annotations__ if name == variadic else {name: kind}
    kinds.pop("return", None)
    return kinds


def _document(function: Any, owner: Any) -> None:
    """The docstring of a constructor's `owner`, its class, explains it."""
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    function.__signature__ = inspect.Signature(parameters)  # written out, one ArrayLike takes five lines
    prose, _, listed = inspect.cleandoc(owner.__doc__ or "").partition(_HEADING)
    if prose and (entries := list(_entries(function, listed))):
        owner.__doc__ = prose + _HEADING + "\n".join(entries)


def _entries(function: Any, listed: str) -> Iterator[str]:
    own = {name: text for names, text in _ENTRY.findall(listed) for name in names.split(", ")}
    texts = {name: explanation_of(kind, own.get(name, "")) for name, kind in keywords_of(function).items()}
    for text, names in groupby(filter(texts.get, texts), texts.get):
        entry = f"{', '.join(names)}: {text}"
        yield fill(entry, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)
