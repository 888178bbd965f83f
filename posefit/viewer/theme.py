"""Colours and words that the terminal, the window, the pictures and the page share.

The marks' colours follow Okabe and Ito's palette for colour-blind readers, lightened to stand out on
a darkened photo. Each kind of mark also has a shape of its own.
"""

import math
from typing import NamedTuple

INK, FAINT, RULE, PAPER, ACCENT = "#1b2430", "#5d6877", "#dde2e9", "#ffffff", "#0072b2"
STRIPE = "#f3f5f8"
VIEWPORT = "#151b24"
"""Behind the points. A photo is blended with it, so that marks show on white walls too."""
PHOTO_OPACITY = 0.55

MARKS = {
    "observed": "#5cc8ff",
    "expected": "#ffb000",
    "residual": "#f5e94b",
    "outlier": "#ff7ac6",
    "wire": "#f2f5f9",
    "border": "#8794a6",
    "control": "#a6ff6e",
    "check": "#d9b3ff",
    "set_aside": "#ff7ac6",
}
ROLES = {"control": "control point", "check": "check point", "set_aside": "rejected control"}
"""A survey's points, by their `role` in the result."""
AXES = {"x": "#ff7043", "y": "#22d3a0", "z": "#8c9eff"}
STATES = {"frozen": "#0072b2", "dropped": "#b84a00", "undetermined": "#94407a"}


class Verdict(NamedTuple):
    title: str
    meaning: str  # with a place for what the job fits
    colour: str


VERDICTS = {
    "good": Verdict("Good", "The data support the {}: it can be used.", "#007a5a"),
    "ambiguous": Verdict("Ambiguous", "Another {} explains the data about as well.", "#966300"),
    "undetermined": Verdict("Undetermined", "The data do not determine part of the {}.", "#94407a"),
    "poor_fit": Verdict("Poor fit", "The data contradict the {}: do not use it.", "#b84a00"),
    "not_converged": Verdict("Not converged", "The fit stopped before it had converged.", "#b84a00"),
}


def check_answer(verdict: str) -> str:
    answers = {"good": "The calibration still holds.", "poor_fit": "The calibration does not hold."}
    return answers.get(verdict, "These photos cannot tell whether the calibration holds.")


def pixels_text(value: float) -> str:
    """A distance in the image, to three digits or so."""
    return f"{value:,.0f} px" if 100 <= value < 1e7 else f"{value:.3g} px"


def rms_text(rms_px: float | None) -> str:
    return "points behind the camera" if rms_px is None else f"RMS {pixels_text(rms_px)}"


def decimals_for(std: float) -> int:
    """Enough for two digits of a standard deviation."""
    return max(1 - math.floor(math.log10(std)), 0)


def typeset(number: str) -> str:
    return number.replace("-", "−")


def step_ms(count: int) -> int:
    """How long each of `count` iterations is shown in play: many go faster."""
    return min(max(5000 // count, 120), 700)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
