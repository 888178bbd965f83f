"""What `help()` and `dir()` show of each public name."""

import ast
import inspect
import pydoc
import re
from pathlib import Path

import pytest

import posefit
from posefit.documented import keywords_of

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")
GIVEN_NOT_MADE = ("FitError", "PoseFit", "Result", "Scene")


def calls():
    """Each public function and constructor, and each method that the manual names, with its docstring's owner."""
    for name in posefit.__all__:
        public = getattr(posefit, name)
        if name not in GIVEN_NOT_MADE:
            yield pytest.param(public.__init__ if isinstance(public, type) else public, public, id=name)
        for key in vars(public) if isinstance(public, type) else ():
            if callable(method := getattr(public, key)) and re.search(rf"[`.]{key}\(", MANUAL):
                yield pytest.param(method, method, id=f"{name}.{key}")


@pytest.mark.parametrize(("function", "owner"), list(calls()))
def test_every_argument_is_explained(function, owner):
    text = inspect.getdoc(owner) or ""
    listed = re.findall(r"^    (\w+(?:, \w+)*): \S", text, re.MULTILINE)
    explained = {*", ".join(listed).split(", "), *re.findall(r"`(\w+)`", text)}
    assert text and keywords_of(function).keys() <= explained


@pytest.mark.parametrize("name", posefit.__all__)
def test_signatures_are_readable(name):
    text = pydoc.render_doc(getattr(posefit, name), renderer=pydoc.plaintext)
    signatures = "\n".join(re.findall(r"^[ |]*\w+\(.*", text, re.MULTILINE))
    assert signatures and not re.search(r"_SupportsArray|ndarray\[|Annotated\[|Unpack\[", signatures)


def test_the_options_behind_the_stars_are_listed_with_their_choices():
    text = " ".join(posefit.calibrate_hand_eye.__doc__.split())
    assert all(word in text for word in ("max_iterations:", "priors:", '"cauchy"', '"double_sphere"'))


def test_the_package_lists_its_names():
    assert set(dir(posefit)) == {*posefit.__all__, "__version__"}
    assert set(posefit.__all__) <= set(re.findall(r"\w+", posefit.__doc__))


def test_a_type_checker_finds_each_name_where_it_is_loaded_from():
    imports = [
        node for node in ast.walk(ast.parse(inspect.getsource(posefit))) if isinstance(node, ast.ImportFrom)
    ]
    homes = {each.asname: node.module for node in imports for each in node.names if each.asname}
    assert homes == {name: f"posefit.{home}" for name, home in posefit._HOMES.items()}
