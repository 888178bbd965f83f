"""The flags that tie a bundle to the world."""

from pathlib import Path
from typing import Any

from posefit.cli.flags import flag_for, gathered_as, names_in
from posefit.scene.survey_options import SurveyOptions

_FILE, _METRES = (Path, "FILE"), (float, "M")
_KINDS = {
    "control": _FILE,
    "positions": _FILE,
    "distances": _FILE,
    "check": (list[str], "NAMES"),
    "control_sigma": _METRES,
    "position_sigma": _METRES,
}


def _survey_of(check: list[str] | None, **flags: Path | float | None) -> dict[str, Any]:
    """Those that were typed, as the keywords of `posefit.load`."""
    typed = {**flags, "check": names_in(check) or None}
    return {name: value for name, value in typed.items() if value is not None}


with_survey_flags = gathered_as(
    "survey",
    [
        flag_for(name, declared, *_KINDS[name], "Survey")
        for name, declared in SurveyOptions.__annotations__.items()
    ],
    _survey_of,
)
