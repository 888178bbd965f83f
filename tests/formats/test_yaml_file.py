import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from posefit import InputError
from posefit.formats.yaml_file import Positive, Section, YamlFile


class Noise(Section):
    sigma: Positive


class Study(Section):
    noises: list[Noise]
    trials: int = 10


def parse(folder, text):
    (folder / "a.yaml").write_text(text, "utf-8")
    return YamlFile(folder / "a.yaml")


def test_scalars_stay_as_typed(tmp_path):
    text = "010: [no, 1.10, 2024-01-01, 1e3, 'null', null]\nnull: !!python/name:os.getcwd x\n"
    assert parse(tmp_path, text).content == {
        "010": ["no", "1.10", "2024-01-01", "1e3", "null", None],
        "null": "x",
    }


def test_aliases_and_merges(tmp_path):
    file = parse(tmp_path, "a: &base {x: 1, y: 2}\nb: *base\nc: {y: 3, <<: *base}")
    assert (file.at("b"), file.at("c")) == ({"x": "1", "y": "2"}, {"x": "1", "y": "3"})


def test_a_schema_converts_and_fills_in(tmp_path):
    study = parse(tmp_path, "noises:\n- sigma:\xa01e-3\ntrials:\n").read(Study)
    assert (study.noises[0].sigma, study.trials) == (0.001, 10)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("noises:\n- sigma: 1\n- sigam: 2", r"line 3: noises\[1\].sigam: .*Did you mean 'sigma'"),
        ("noises:\n- sigma: 1\n\n- sigma: -2", r"line 4: noises\[1\].sigma: '-2' is too small"),
        ("noises: [{sigma:1}]", "space after the colon"),
        ("{noises:[]}", "line 1: .*space after the colon"),
        ("trials: 1\nnoises: [{}]", r"line 2: noises\[0\].sigma: is missing"),
        ("noises: []\ntrials: 1\ntrials: 2", "line 3: 'trials' is already given on line 2"),
        ("noises: [1, 2\ntrials: 1", "line 2: is not valid YAML.*from line 1"),
        ("noises:\n\t- 1", "line 2: .*tabs"),
        ("```yaml\nnoises: []\n```", "line 1: .*Remove the ```"),
        (r'a: "C:\Users"', "line 1: .*single quotes"),
        (r'a: "\U99999999"', "not valid YAML"),
        ("# nothing", "is empty"),
        ("a: 1\n---\nb: 2", "several documents"),
        ("a: &a [*a]", r"\*a is an alias of no earlier value"),
        ("a: " + "[" * 40 + "]" * 40, "limit of 32 levels"),
        ("b: " + "[" * 100_000, "line 1: .*nest"),
        (BOMB, "limit of 2,000,000 values"),
        ("#" * 5_100_000, "limit of 5 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_their_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, text).read(Study)


PIECES = [
    *"\n\n[]{},:-?|>'\"#\t\\\x07\u2028",
    ": ",
    "  ",
    "&a ",
    "*a",
    "<<",
    "!t ",
    "---",
    "%YAML 1.9",
    "noises",
]


@settings(deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=15))
def test_any_text_is_read_or_refused(tmp_path, pieces):
    with contextlib.suppress(InputError):
        assert isinstance(parse(tmp_path, "".join(pieces)).read(Study).noises, list)
