"""The manual's snippets and commands run, its links resolve, and the README agrees with the other pages.

Each page's `python` blocks, and the `posefit` lines of its shell blocks, run in order in a folder of
generated files. What names an entry of ILLUSTRATIONS is not run. A command must exit with 0, unless
its comment says `exits with N`. A new page needs no registration.
"""

import __future__

import inspect
import re
import shlex
import shutil
from pathlib import Path

import cv2
import pytest

import posefit
from posefit.cli.main import main
from posefit.examples import EXAMPLES
from posefit.geometry.rig import Rig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
ILLUSTRATIONS = (
    *("posefit view", "posefit pick"),  # need a screen
    *(
        "shots/",
        "video.mp4",
        "my-photos",
        "field.json",
        "l*.jpg",
        "sparse/0",
        ".bz2",
    ),  # stand for the reader's own data
    *("posefit.calibrate_rig(", "posefit.calibrate_hand_eye("),  # as do its variables
)

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:scripts/)?(posefit .*)", re.MULTILINE)
CAMERA = posefit.Camera("radial", (640, 480), f=520, k1=-0.26, k2=0.08)
RIG = Rig(("left", "right"), (CAMERA, CAMERA), (posefit.Pose(), posefit.Pose(tx=-0.1)), in_metres=True)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def steps(page):
    """(is it Python, its text) for each thing to run."""
    found = []
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            found.append((True, text))
        elif language in ("sh", "console", ""):
            found += [
                (False, line) for line in COMMAND.findall(text.replace("\\\n", " ").replace(" && ", "\n"))
            ]
    return [step for step in found if not any(name in step[1] for name in ILLUSTRATIONS)]


def first_yaml(name):
    blocks = BLOCK.findall((ROOT / "docs" / name).read_text("utf-8"))
    return next(text for language, text in blocks if language == "yaml")


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """The files that the manual takes its reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "data/cube", folder / "data/cube")
    photos = sorted(shutil.copytree(ROOT / "data/calibration/photos", folder / "photos").iterdir())
    (folder / "more").mkdir()
    for name in ("photo.jpg", "more/1.jpg", "l1.png", "r1.png"):
        cv2.imwrite(str(folder / name), cv2.imread(str(photos[0])))
    video = cv2.VideoWriter(str(folder / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, CAMERA.size)
    for photo in photos[:3]:
        video.write(cv2.imread(str(photo)))
    video.release()
    (folder / "scene.yaml").write_text(first_yaml("scene.md"), "utf-8")
    brief = re.sub(r"trials: \d+", "trials: 20", first_yaml("experiments.md"))
    (folder / "experiment.yaml").write_text(brief, "utf-8")
    CAMERA.save(folder / "camera.yaml")
    CAMERA.save(folder / "monday.yaml")
    CAMERA.replace(k1=-0.25).save(folder / "friday.yaml")
    CAMERA.save(folder / "left.yml", format="opencv")
    posefit.write_cameras(RIG, folder / "stereo.yml", "opencv")
    return folder


def readers_variables():
    """Those that snippets use without making them."""
    image = cv2.imread("photo.jpg")
    return {
        "posefit": posefit,
        "board": "chessboard:9x6:25mm",
        "points": [[0, 0, 0], [0.2, 0, 0], [0, 0.1, 0], [0, 0, 0.1], [0.1, 0.1, 0.1]],
        "images": [image, None],
        "pose": posefit.Pose(tx=-0.1, ty=-0.06, tz=0.5),
        **dict.fromkeys(["camera", "a", "b"], CAMERA),
        **dict.fromkeys(["image", "left", "right"], image),
    }


@pytest.mark.parametrize("page", [page for page in PAGES if steps(page)], ids=name_of)
def test_a_page_can_be_followed(page, readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "reader"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(readers_files.parent / "cache"))
    variables = readers_variables()
    for is_python, text in steps(page):
        print(text)  # a failure's output then ends with its step
        if is_python:
            exec(compile(text, page.name, "exec", __future__.annotations.compiler_flag), variables)
        else:
            with pytest.raises(SystemExit) as leaving:
                main(shlex.split(text, comments=True)[1:])
            stated = re.search(r"# exits with (\d)", text)
            assert leaving.value.code == (int(stated[1]) if stated else 0), text


@pytest.mark.parametrize("name", posefit.__all__)
def test_the_reference_has_every_public_name_with_its_arguments(name):
    reference = (ROOT / "docs/python.md").read_text("utf-8")
    if name in ("FitError", "PoseFit", "Result", "Scene"):  # users get these, and do not make them
        assert f"`{name}`" in reference
        return
    listed = re.search(rf"^\| `{name}\((.*?)\)` \|", reference, re.MULTILINE)
    assert listed, "add a row to docs/python.md"
    arguments = re.findall(r"(?:^|, )\**(\w+)", listed[1])
    assert arguments == list(inspect.signature(getattr(posefit, name)).parameters)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_resolves():
    pages = [*PAGES, ROOT / "CHANGELOG.md"]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
    broken = []
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name_of(page)}: {link}")
    assert links and not broken


def test_every_page_that_the_code_cites_exists():
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("posefit/**/*.py"))
    cited = set(re.findall(r"docs/[\w/-]+\.md", sources))
    assert cited and not [name for name in cited if not (ROOT / name).exists()]


def section(name, heading):
    return prose(ROOT / name).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def rows(name, heading):
    """Those of a section's tables, as mappings from the columns' names. An empty first cell repeats the one above."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", section(name, heading), re.MULTILINE):
        names, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        first = ""
        for cells in lines:
            first = cells[0] or first
            found.append(dict(zip(names, [first, *cells[1:]], strict=True)))
    return found


@pytest.mark.parametrize("job", rows("README.md", "What it does"), ids=lambda job: job["example"].strip("`"))
def test_each_job_in_the_readme_has_an_example_and_a_guide_that_uses_it(job):
    example = job["example"].strip("`")
    guide = (ROOT / re.search(r"\((.*)\)", job["you want"])[1]).read_text("utf-8")
    assert example in EXAMPLES
    assert f"posefit example {example} " in guide or f"| `{example}` |" in guide


def figures(heading, column, bench=None):
    """The numbers in a column of docs/performance.md, from the rows of that section of the benchmark."""
    chosen = [row for row in rows("docs/performance.md", heading) if column in row]
    cells = [row[column] for row in chosen if not bench or row["section"].startswith(f"`{bench}`")]
    return re.findall(r"[\d.]+", " ".join(cells))


def span(numbers):
    return f"{min(numbers, key=float)} to {max(numbers, key=float)}"


def seconds(text):
    number, unit = text.split()
    return float(number) * {"ms": 1e-3, "s": 1}[unit]


def test_the_readmes_speeds_are_those_that_were_measured():
    bundles = rows("docs/performance.md", "Bundles")
    beside_ceres = [f"{seconds(row['Ceres']) / seconds(row['defaults']):.1f}" for row in bundles]
    measured = {
        "pose": [span(figures("Poses", "ratio", "fit")), ""],
        "pose among wrong matches": [span(figures("Poses", "ratio", "matches")), ""],
        "calibration": [span(figures("Calibration", name, "calibrate")) for name in ("ratio", "as the peer")],
        "rig": [span(figures("Calibration", name, "rigs")) for name in ("ratio", "as the peer")],
        "tracking": [span(figures("Tracking", "ratio")), ""],
        "bundle adjustment": [span(beside_ceres), span(figures("Bundles", "ratio"))],
    }
    assert {row["job"]: list(row.values())[2:] for row in rows("README.md", "Speed")} == measured


def test_the_readmes_wait_for_the_compiler_is_that_which_was_measured():
    runs = [row.values() for row in rows("docs/performance.md", "Start-up")]
    waits = [wait for command, wait in runs if not re.search("interpreted|`precompile`", command)]
    assert f"for {span(re.findall(r'[0-9.]+', ' '.join(waits)))} s" in section("README.md", "Limits")
