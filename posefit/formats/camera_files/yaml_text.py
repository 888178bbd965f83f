"""YAML that every reader takes alike: yaml-cpp, and PyYAML, for which 1e-05 and no are not 1.0e-05 and "no"."""

import json
import re
from collections.abc import Mapping

_PLAIN = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z/][\w/]*", re.ASCII | re.IGNORECASE)


def yaml_text(content: Mapping[str, object], indent: str = "") -> str:
    """Mappings as blocks, a list on one line, and a matrix with a line for each row."""
    text = ""
    for key, value in content.items():
        text += f"{indent}{_inline(key)}:"
        if isinstance(value, Mapping):
            text += "\n" + yaml_text(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], list):
            text += "\n" + "".join(f"{indent}  - {_inline(row)}\n" for row in value)
        else:
            text += f" {_inline(value)}\n"
    return text


def _inline(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(float(value)))
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)
