"""YAML files whose every error names the line and the key.

Scalars stay text, as typed, until a schema asks for a number. So the names `010`, `no` and `1.10` survive,
and no tag builds an object.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator
from pydantic_core import PydanticCustomError
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from posefit.errors import InputError, suggestion
from posefit.formats.text import MEGABYTE, checked_size, read_text, shortened

MOST_BYTES = 5 * MEGABYTE
MOST_DEPTH = 32
MOST_VALUES = 2_000_000
"""With every alias written out."""

Key = str | int
Item = TypeVar("Item")
Number = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Pair = Annotated[list[Item], Field(min_length=2, max_length=2)]
Triple = Annotated[list[Item], Field(min_length=3, max_length=3)]

_NULLS = ("", "~", "null", "Null", "NULL")
_NOT_A_NUMBER = "{found} is not a finite number. Give a number, such as 1.5."
_NOT_A_MAPPING = "is {found}. Give keys with their values, as in {{key: value}}."
_PROBLEMS = {  # by pydantic's type of error
    "missing": "is missing. Add it.",
    "float_parsing": _NOT_A_NUMBER,
    "finite_number": _NOT_A_NUMBER,
    "float_type": "is {found}. Give a number, such as 1.5.",
    "greater_than": "{found} is too small. Give a number above {gt:g}.",
    "greater_than_equal": "{found} is too small. Give {ge:g} or more.",
    "string_type": "is {found}. Give one name or path.",
    "list_type": "is {found}. Give a list, as in [a, b].",
    "too_short": "is {found}. Give {min_length}, with commas between them.",
    "too_long": "is {found}. Give {max_length}, and write decimals with a point.",
    "dict_type": _NOT_A_MAPPING,
    "model_type": _NOT_A_MAPPING,
    "unknown_key": "is not a key here. {mend}",
}


class Section(BaseModel):
    """A schema for a mapping. An unknown key is an error, and a key with no value counts as left out."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                mend = "Put a space after the colon." if ":" in key else suggestion(key, cls.model_fields)
                raise PydanticCustomError("unknown_key", "", {"key": key, "mend": mend})
        return {key: value for key, value in given.items() if value is not None}


class YamlFile:
    """A file's content as dicts, lists, text and None. A value is addressed by the keys that lead to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.inputs = [path]  # this file, and those that it has been seen to name
        self.lines: dict[tuple[Key, ...], int] = {}
        self.content = _Builder(self).build(read_text(path, MOST_BYTES))

    def at(self, *keys: Key) -> Any:
        """The value as typed; None where there is none."""
        value = self.content
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else value and value[key]
        return value

    def read(self, schema: Any, *keys: Key) -> Any:
        """The value, checked and converted by pydantic."""
        try:
            return _adapter(schema).validate_python(self.at(*keys))
        except ValidationError as failure:
            error = failure.errors()[0]
        context = error.get("ctx", {})
        template = _PROBLEMS.get(error["type"], "is {found}. {message}.")
        problem = template.format(found=described(error["input"]), message=error["msg"], **context)
        unknown_key = [context["key"]] if error["type"] == "unknown_key" else []
        raise self.error(problem, *keys, *error["loc"], *unknown_key)

    def file_at(self, *keys: Key) -> Path:
        """The existing file that a value names, relative to this one."""
        path = self.resolve(self.read(str, *keys))
        with self.placing(*keys):
            checked_size(path)
        self.inputs.append(path)
        return path

    def resolve(self, name: str) -> Path:
        return self.path.parent / (Path(name).expanduser() if name.startswith("~/") else name)

    def error(self, problem: str, *keys: Key) -> InputError:
        """An error about a value, at its line or else at that of what holds it."""
        holders = (keys[:count] for count in range(len(keys), 0, -1))
        line = next((f", line {self.lines[holder]}" for holder in holders if holder in self.lines), "")
        trail = "".join(f"[{key}]" if isinstance(key, int) else f".{shortened(key)}" for key in keys)
        return InputError(f"{self.path}{line}{': ' if keys else ''}{trail.removeprefix('.')}", problem)

    @contextmanager
    def placing(self, *keys: Key) -> Iterator[None]:
        """Add this file and the line to an error raised while a value is put to use."""
        try:
            yield
        except InputError as error:
            if (*keys, error.place) in self.lines:
                raise self.error(error.problem, *keys, error.place) from None
            raise self.error(str(error), *keys) from None


def described(value: object) -> str:
    if isinstance(value, list):
        return f"a list of {len(value)}"
    if isinstance(value, dict):
        return "a mapping"
    return "empty" if value is None else repr(shortened(str(value)))


@cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


class _Builder:
    """Makes values from the parser's events, so that the limits act before anything large is built."""

    def __init__(self, file: YamlFile) -> None:
        self._file = file
        self._anchors: dict[str, tuple[Any, int]] = {}  # name → (value, how many values it holds)
        self._count = 0

    def build(self, text: str) -> Any:
        # Text copied from a web page brings no-break spaces.
        self._events = YAML(typ="base", pure=True).parse(text.replace("\xa0", " "))
        try:
            contents = [
                self._value(next(self._events), ())
                for event in self._events
                if isinstance(event, events.DocumentStartEvent)
            ]
        except InputError:
            raise
        except (YAMLError, AssertionError, OverflowError, ValueError) as error:
            # The last three are how the parser fails on an unknown %YAML version, or on "\U99999999".
            raise self._syntax_error(error, text) from None
        contents = [content for content in contents if content is not None]
        if not contents:
            raise self._file.error("is empty. Check that it is the right file, and that it was saved.")
        if len(contents) > 1:
            raise self._file.error("holds several documents. Remove the --- between them.")
        return contents[0]

    def _value(self, event: Any, keys: tuple[Key, ...]) -> Any:
        self._file.lines.setdefault(keys, event.start_mark.line + 1)
        if len(keys) > MOST_DEPTH:
            raise self._error(event, f"is nested past the limit of {MOST_DEPTH} levels. Check the brackets.")
        if isinstance(event, events.AliasEvent):
            return self._aliased(event)
        count_before = self._count
        self._add(1, event)
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = None if event.value in _NULLS and not event.style else event.value
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, (*keys, index)) for index, item in enumerate(self._members())]
        else:
            value = self._mapping(keys)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - count_before
        return value

    def _mapping(self, keys: tuple[Key, ...]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._members():
            if not isinstance(event, events.ScalarEvent):
                raise self._error(event, "has a key that is not a name. Write key: value.")
            inner = (*keys, event.value)
            if event.value in mapping:
                first = self._file.lines[inner]
                problem = f"{described(event.value)} is already given on line {first}. Keep one of the two."
                raise self._error(event, problem)
            self._file.lines[inner] = event.start_mark.line + 1
            mapping[event.value] = self._value(next(self._events), inner)
        return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _aliased(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            problem = f"*{event.anchor} is an alias of no earlier value. Put it in quotes if it is a name."
            raise self._error(event, problem)
        value, count = self._anchors[event.anchor]
        self._add(count, event)
        return value

    def _add(self, count: int, event: Any) -> None:
        self._count += count
        if self._count > MOST_VALUES:
            raise self._error(
                event,
                f"with its aliases written out, the file passes the limit of {MOST_VALUES:,} values. "
                "Put long lists in CSV tables.",
            )

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._file.path}, line {event.start_mark.line + 1}", problem)

    def _syntax_error(self, error: Exception, text: str) -> InputError:
        if not isinstance(error, MarkedYAMLError):
            cause = str(error).partition("\n")[0]
            return self._file.error(f"is not valid YAML: {cause}. Remove any unusual characters and escapes.")
        line = error.problem_mark.line
        typed = text.split("\n")[line]
        if "\t" in typed:
            mend = "Use spaces in place of tabs."
        elif "\\" in typed:
            mend = "Put text that has backslashes in single quotes."
        elif typed.startswith("```"):
            mend = "Remove the ``` lines around the text."
        else:
            since = error.context_mark.line if error.context_mark else line
            where = f"from line {since + 1} on" if since < line else "there"
            mend = f"Check the brackets, quotes, colons and indentation {where}."
        return InputError(
            f"{self._file.path}, line {line + 1}", f"is not valid YAML: {error.problem}. {mend}"
        )
