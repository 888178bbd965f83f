import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from posefit import InputError
from posefit.formats.table import Table

CLEAN = "point,u,v\n010,1.5,-2\nno,1200.25,0.125\n"


def read(folder, text):
    (folder / "t.csv").write_text(text, "utf-8")
    table = Table(folder / "t.csv", [("point", "u", "v")], optional=["sigma"])
    return table.unique_names("point"), table.numbers(["u", "v"]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("\n", ",,\n\n  \n,,,\n"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\nno", "\n# a remark, with a comma\nno"),
        "\ufeffsep=,\nPoints, as clicked\n\n" + CLEAN,
        "# " + CLEAN,
        '"V", "Note", "U", "Point"\n-2,"two\nlines",15e-1,"010"\n.125,,1200.25,no',
        "Clicked; by hand\npoint;u;v;height, m\n010;1,5;-2;3\nno;1200,25;0,125;4",
        "point;u;v\n010;1,5;-2\nno;1\xa0200,25;0,125",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == (["010", "no"], [[1.5, -2], [1200.25, 0.125]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header. Name the columns point,u,v"),
        ("title\npoint,u,w\na,1,2", "line 2: the header lacks v"),
        ("point,u,v,u\n", "line 1: two columns are called 'u'"),
        ("point,u,v,sigm\n", "line 1: .*Did you mean 'sigma'"),
        (CLEAN + "\nc,nan,1", "line 5: u: 'nan' is not a finite number"),
        (CLEAN + "c,1,#DIV/0!", "line 4: v: '#DIV/0!' is not a finite number"),
        (CLEAN + "c,,1", "line 4: u: is empty"),
        (CLEAN + ",1,1", "line 4: point: is empty"),
        (CLEAN + "010,1,1", "line 4: point: '010' is already given on line 2"),
        (CLEAN + "c,1,5,2,5", "line 4: has 5 cells.*decimals with a point"),
        (CLEAN + "c,1", "line 4: 'c,1' has 2 of the header's 3 cells"),
        (CLEAN + 'c,"1,234.5",2', "line 4: u: '1,234.5' has a comma"),
        ("point\tu\tv\na\t1,234\t2", "line 2: u: '1,234' has a comma that may mark decimals or thousands"),
        ("point;u;v\na;1.234;2,5", "line 2: v: '2,5' has a comma"),
        (CLEAN + '"c,1,2\n' + "d,1,2\n" * 30_000, "line 4: .*quotes"),
    ],
    ids=lambda text: text[-30:],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@settings(deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*'\n\n,,;\t"# .-1e', "point,u,v\n", "a,1,2\n", "nan", "é"]), max_size=25))
def test_any_text_is_read_or_refused(tmp_path, pieces):
    with contextlib.suppress(InputError):
        names, pixels = read(tmp_path, "".join(pieces))
        assert len(set(names)) == len(pixels)
