"""A user's script under `mypy --strict`: slips are errors, and the manual's snippets are not."""

import inspect
import subprocess
import sys
import textwrap
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import posefit
from posefit.documented import choices_of, keywords_of
from posefit.formats.bundle_files.survey_files import with_survey
from posefit.formats.camera_files.table import FORMATS
from posefit.geometry.file_options import FileFormat, FileOptions
from posefit.geometry.intrinsics import IntrinsicKeywords, Intrinsics
from posefit.geometry.lenses.models import MODELS, TERMS, LensModel
from posefit.regression.descent import DescentOptions, Settings
from posefit.regression.linear import METHODS, LinearMethod
from posefit.scene import arguments
from posefit.scene.survey_options import SurveyOptions
from posefit.solver.losses import LOSSES
from posefit.solver.options import CHOICES, OPTION_NAMES, Options, SolverOptions
from posefit.tasks.calibration.api import scene_of_views
from posefit.tasks.marker_map.api import read_sightings
from tests.test_docs import BLOCK, PAGES, ROOT

CALLS = [name for name in posefit.__all__ if not name.endswith("Error")]
READERS_VARIABLES = "board points images pose camera image left right known_camera pixels other_pixels"
READERS_VARIABLES += " points_per_view pixels_per_view base_from_flange"
FOR_DEVELOPERS = ("architecture.md",)


def script_of(page):
    """Its snippets in order. Each is a function within the last, so that it may give a name a new type."""
    snippets = [text for language, text in BLOCK.findall(page.read_text("utf-8")) if language == "python"]
    lines = [
        "from typing import Any",
        "import posefit",
        *(f"{name}: Any" for name in READERS_VARIABLES.split()),
    ]
    for depth, text in enumerate(snippets):
        lines.append(textwrap.indent("def snippet() -> None:\n" + textwrap.indent(text, " "), " " * depth))
    return "\n".join(lines)


def test_mypy_finds_each_slip_and_nothing_else(tmp_path):
    for page in PAGES:
        if page.name not in FOR_DEVELOPERS:
            (tmp_path / f"{page.parent.name}_{page.stem}.py".replace("-", "_")).write_text(
                script_of(page), "utf-8"
            )
    every_call = [f"posefit.{name}(*given, sede=1)  # type: ignore[call-arg]" for name in CALLS]
    (tmp_path / "every_call.py").write_text("\n".join(["import posefit", "given = eval('')", *every_call]))
    files = [Path(__file__).with_name("uses.py"), *tmp_path.iterdir()]
    # From the root, the cache is that of scripts/lint.
    run = subprocess.run([sys.executable, "-m", "mypy", *files], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("name", CALLS)
def test_no_choice_is_typed_as_any_text(name):
    public = getattr(posefit, name)
    kinds = keywords_of(public.__init__ if isinstance(public, type) else public)
    assert not [name for name, kind in kinds.items() if kind in (str, str | None)]


def named_after(function, count):
    """Its parameters past the first `count`, with the solver's options for `**options`."""
    names = list(inspect.signature(function).parameters)[count:]
    return {*names, *OPTION_NAMES} - {"options"} if "options" in names else set(names)


@pytest.mark.parametrize(
    ("declared", "taken"),
    [
        (SolverOptions, {field.name for field in fields(Options)}),
        (DescentOptions, {field.name for field in fields(Settings)}),
        (IntrinsicKeywords, {*TERMS, "f", "focal_35mm"}),
        (Intrinsics, {*TERMS, "f"}),
        (FileOptions, named_after(posefit.write_cameras, 3)),
        (arguments.FitOptions, named_after(posefit.solve, 1)),
        (arguments.CalibrationOptions, named_after(scene_of_views, 3)),
        (arguments.MapOptions, named_after(read_sightings, 5)),
        (SurveyOptions, {*named_after(with_survey, 2), "distances"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_declared_names_are_those_that_are_taken(declared, taken):
    assert set(declared.__annotations__) == taken


def test_the_declared_choices_are_those_that_are_taken():
    assert set(choices_of(LensModel)) == set(MODELS)
    assert set(choices_of(FileFormat)) == {each.title.lower() for each in FORMATS if each.write}
    assert set(choices_of(LinearMethod)) == set(METHODS)
    assert set(CHOICES["loss"]) == set(LOSSES)


@pytest.mark.parametrize("name", CHOICES)
def test_help_names_an_options_true_default(name):
    text = get_args(SolverOptions.__annotations__[name])[1]
    last_named = text.partition("the default")[0].split('"')[-2]
    assert last_named == getattr(Options(), name)


@pytest.mark.parametrize(
    ("call", "count", "meant"),
    [
        (posefit.load, 1, "control"),
        (posefit.reconstruct, 1, "positions"),
        (posefit.map_markers, 2, "origin"),
        (posefit.calibrate_hand_eye, 4, "sigma"),
        (posefit.calibrate_rig, 3, "freeze"),
        (posefit.fit_rig_pose, 3, "freeze"),
        (posefit.Camera.save, 2, "tolerance"),
        (posefit.Rig.save, 2, "tolerance"),
    ],
)
def test_a_misspelt_option_is_refused_with_the_one_that_was_meant(call, count, meant):
    with pytest.raises(posefit.InputError, match=f"Did you mean '{meant}'"):
        call(*[None] * count, **{f"{meant}e": 1})
