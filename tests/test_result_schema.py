"""Every kind of result follows the one schema of docs/result.md."""

import json
import math
from inspect import get_annotations
from pathlib import Path
from types import UnionType
from typing import Literal, Union, get_args, get_origin
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from pydantic import BaseModel, ConfigDict

import posefit
from benchmarks import splines
from posefit import Camera, Pose, Result, Rig, record
from posefit.cli.main import main
from posefit.cli.summary import summary
from posefit.detection.render import render_board
from posefit.examples import EXAMPLES, write_example
from posefit.scene.boards import parse_board
from posefit.scene.synthetic_map import room_cameras, room_markers, seen_markers
from posefit.viewer.answer import answer_of
from posefit.viewer.report import report_html
from posefit.viewer.result_view import ResultView

STREET = Path(__file__).parents[1] / "data/reconstruct"
WORST_FIRST = ("not_converged", "poor_fit", "undetermined", "ambiguous", "good")
SEVEN = ("qw", "qx", "qy", "qz", "tx", "ty", "tz")
PLACE = ("x", "y", "z", "heading", "pitch", "roll")
Verdict = Literal[WORST_FIRST]


class Entry(BaseModel):
    """A job may add keys, but may neither lack one nor change its type."""

    model_config = ConfigDict(strict=True, extra="allow", allow_inf_nan=False)


class Seven(Entry):
    qw: float
    qx: float
    qy: float
    qz: float
    tx: float
    ty: float
    tz: float


class Placed(Seven):
    position: tuple[float, float, float]
    heading: float
    pitch: float
    roll: float
    rms_px: float | None


class Iteration(Entry):
    cost: float | None
    rms_px: float | None
    rank: int
    dropped: list[str]


class FrameIteration(Iteration, Seven):
    damping: float


class FrameEntry(Placed):
    frame: str
    verdict: Verdict
    stop_reason: str
    sigma_px: float | None
    std: dict[Literal[SEVEN + PLACE], float | None]
    alternatives: list[Placed]
    iterations: list[FrameIteration]


class CameraEntry(Entry):
    name: str
    model: str
    size: tuple[int, int] | None
    fx: float
    fy: float
    cx: float
    cy: float
    std: dict[str, float | None]


class PointEntry(Entry):
    point: str
    x: float
    y: float
    z: float


class Start(Entry):
    source: str
    rms_px: float | None
    chosen: bool


class Outlier(Entry):
    frame: str
    camera: str
    point: str


class Skipped(Entry):
    input: str
    reason: str


class WarningEntry(Entry):
    code: str
    message: str


class View(Entry):
    frame: str
    camera: str
    image: str | None
    point_idx: list[int]
    pixels: list[float]


class SavedScene(Entry):
    file: str | None
    point_names: list[str]
    points: list[float | None]
    edges: list[int]
    views: list[View]


class Document(Entry):
    format: Literal[1]
    verdict: Verdict
    stop_reason: str
    rms_px: float | None
    cost: float | None
    poses: list[FrameEntry]
    cameras: list[CameraEntry]
    points: list[PointEntry]
    iterations: list[Iteration]
    starts: list[Start]
    frozen: list[str]
    undetermined: list[str]
    outliers: list[Outlier]
    skipped: list[Skipped]
    warnings: list[WarningEntry]
    exact: list[str]
    scene: SavedScene


LENS = {"size": [640, 480], "fx": 500, "fy": 500, "k1": -0.1}
RIGHT_FROM_LEFT = {"rvec": [0, 0.05, 0], "tvec": [-0.2, 0, 0]}
RIGHT_FROM_LEFT_POSE = Pose.from_opencv(**RIGHT_FROM_LEFT)
SIGMA = 0.4
ORIGIN = {"lat": 0.0, "lon": 10.0}
METRES_PER_DEGREE = {"lat": 110574.276, "lon": 111319.491}  # of WGS 84, at the equator
FOCAL_PRIOR = {"value": 497, "sigma": 2}
WEAK_FRAME = "2"


def write_scene(
    folder, frames=5, rig=False, geographic=False, weak=False, noisy=False, most_points=40, **keys
):
    """Views of a cloud, with the noise SIGMA. In WEAK_FRAME, `weak` leaves only a line, and `noisy` adds noise."""
    rng = np.random.default_rng(0)
    half = np.vstack([np.outer([0.2, 0.5, 0.8], [1, 0.3, 0.1]), rng.uniform(-0.8, 0.8, (17, 3))])
    points = np.vstack([half, -half])  # centred on the origin
    mounts = {"left": Pose(), "right": RIGHT_FROM_LEFT_POSE} if rig else {"left": Pose()}
    seen, starts = ["frame,camera,point,u,v"], [",".join(["frame", *SEVEN])]
    for frame in map(str, range(frames)):
        pose = Pose.from_opencv(rng.normal(0, 0.4, 3), rng.normal([0, 0, 3.5], 0.2))
        starts.append(",".join(map(str, [frame, *pose.seven])))
        shown = [0, 1, 2, 20, 21, 22] if weak and frame == WEAK_FRAME else range(len(points))[-most_points:]
        noise = SIGMA * (20 if noisy and frame == WEAK_FRAME else 1)
        for name, mount in mounts.items():
            pixels = Camera(**LENS).project((mount @ pose).apply(points)) + rng.normal(0, noise, (40, 2))
            seen += [f"{frame},{name},{k},{pixels[k, 0]},{pixels[k, 1]}" for k in shown]
    if geographic:
        points = points[:, [1, 0, 2]] / [*METRES_PER_DEGREE.values(), 1] + [*ORIGIN.values(), 0]
    table = ["point,lat,lon,height" if geographic else "point,x,y,z"]
    table += [f"{k},{a},{b},{c}" for k, (a, b, c) in enumerate(points)]
    for name, rows in ("seen", seen), ("points", table), ("poses", starts):
        (folder / f"{name}.csv").write_text("\n".join(rows))
    scene = {"points": "points.csv", "observations": "seen.csv", "sigma": SIGMA}
    scene["cameras"] = {"left": LENS} | ({"right": LENS | {"pose": RIGHT_FROM_LEFT}} if rig else {})
    (folder / "scene.yaml").write_text(json.dumps(scene | keys))
    return ["run", folder / "scene.yaml"]


def write_frames(folder):
    """A board's photos, of which one is blank."""
    board, camera = "chessboard:6x5:30mm", Camera(**LENS)
    for frame in range(4):
        pose = Pose.from_opencv([0.4, 0.05 * frame, 0], [-0.08, -0.06, 0.4])
        image = render_board(board, camera, pose, blur=0.7, noise=1)
        Image.fromarray(image * (frame != 2)).save(folder / f"{frame}.png")
    camera.save(folder / "lens.yaml")
    return [
        "track",
        *sorted(folder.glob("*.png")),
        "--camera",
        folder / "lens.yaml",
        "--board",
        board,
        "--sigma",
        SIGMA,
    ]


def write_survey(folder):
    write_example("bundle", folder)
    with (folder / "scene.yaml").open("a") as scene:
        scene.write("sigma: 0.5\n")
    return [
        "bundle",
        folder / "scene.yaml",
        "--control",
        folder / "gcp_list.txt",
        "--check",
        "e,f",
        "--control-sigma",
        "0",
    ]


def write_sightings(folder):
    """A table of a room's markers."""
    rng, camera = np.random.default_rng(0), Camera(**LENS)
    markers, rows = room_markers(rng, 24), ["frame,tag,u0,v0,u1,v1,u2,v2,u3,v3"]
    for frame, pose in enumerate(room_cameras(rng, 30)):
        for marker, pixels in seen_markers(markers, 0.2, camera, pose).items():
            rows.append(",".join(map(str, [frame, marker, *rng.normal(pixels, SIGMA).ravel()])))
    (folder / "seen.csv").write_text("\n".join(rows))
    camera.save(folder / "lens.yaml")
    flags = "--board=aruco:all:200mm:4x4_50", "--camera", folder / "lens.yaml", "--sigma", SIGMA
    return ["map", folder / "seen.csv", *flags]


def write_check(folder):
    write_example("check", folder)
    return [
        "check",
        folder / "photos",
        "--camera",
        folder / "camera.yaml",
        "--board=chessboard:9x6:25mm",
        "--tolerance=5",
    ]


def write_stations(folder):
    poses = write_example("handeye", folder)[0]
    return ["handeye", folder / "photos", "--board", "chessboard:9x6:25mm", "--robot", poses]


def write_model(folder):
    posefit.save_bundle(posefit.reconstruct(STREET.glob("photos/[1-4].jpg")), folder / "model")
    return ["locate", STREET / "new.jpg", "--model", folder / "model"]


def write_model_on_a_map(folder):
    command = [
        "reconstruct",
        *STREET.glob("photos/[1-4].jpg"),
        "--positions",
        STREET / "geo.txt",
        "--no-report",
    ]
    with pytest.raises(SystemExit):
        main([*map(str, command), "--out", str(folder / "model")])
    return ["locate", STREET / "new.jpg", "--model", folder / "model"]


def write_rig(folder):
    """A stereo pair's corners, as mrcal lists them, and its rig. Gives the file and the board."""
    rng, camera, board = np.random.default_rng(0), Camera(**LENS), "chessboard:7x4:60mm"
    rig, rows = Rig(("left", "right"), (camera, camera), (Pose(), RIGHT_FROM_LEFT_POSE), True), []
    for frame in range(8):
        pose = Pose.from_opencv(rng.normal(0, 0.3, 3), [-0.1, -0.1, 1])
        for name, mount in zip(rig.names, rig.poses, strict=True):
            pixels = rng.normal(camera.project((mount @ pose).apply(parse_board(board).points)), SIGMA)
            rows += [f"{name}{frame}.png {u} {v} 0" for u, v in pixels]
    (folder / "corners.vnl").write_text("\n".join(["# filename x y level", *rows]))
    rig.save(folder / "rig.yaml")
    return [folder / "corners.vnl", f"--board={board}"]


def write_room(folder):
    cameras = "--camera=left=left*.png", "--camera=right=right*.png"
    return ["calibrate", *write_rig(folder), *cameras, "--size=640x480", "--origin=0"]


def write_moving_pupil(folder):
    views = splines.views_of(np.random.default_rng(0), splines.WIDE, 10, pupil=0.005)[0]
    rows = [f"{view}.png {u} {v} 0" for view, pixels in enumerate(views) for u, v in pixels]
    (folder / "corners.vnl").write_text("\n".join(["# filename x y level", *rows]))
    flags = "--board=chessboard:10x8:30mm --size=1280x960 --model=spline --knots=6x5 --working-distance=2"
    return ["calibrate", folder / "corners.vnl", *flags.split()]


def write_rig_check(folder):
    return [
        "check",
        *write_rig(folder),
        "left=left*.png",
        "right=right*.png",
        "--camera",
        folder / "rig.yaml",
    ]


def example(name, *flags):
    data = STREET.with_name(name)
    words = [word.format(folder=data, file=data / "scene.yaml") for word in EXAMPLES[name].command.split()]
    return lambda folder: [*words, *flags]


def scene(**keys):
    return lambda folder: write_scene(folder, **keys)


JOBS = {
    "pose": {"frames": 1},
    "poses": {},
    "calibration": {"free": ["focal", "k1"]},
    "rig": {"rig": True, "free": ["focal", "rig"]},
    "known rig": {"rig": True},
    "bundle": {"free": ["points"], "poses": "poses.csv"},
}
MANY = [job for job in JOBS if job != "pose"]
WITH_PRIOR = ["pose", "calibration", "bundle"]
KINDS = {
    **{job: scene(**keys) for job, keys in JOBS.items()},
    **{f"{job}, geographic": scene(**keys, geographic=True) for job, keys in JOBS.items()},
    **{f"{job}, low sigma": scene(**keys, sigma=SIGMA / 4) for job, keys in JOBS.items()},
    **{f"{job}, one iteration": scene(**keys, solver={"max_iterations": 1}) for job, keys in JOBS.items()},
    **{f"{job}, prior": scene(**JOBS[job], priors={"fx": FOCAL_PRIOR}) for job in WITH_PRIOR},
    **{f"{job}, weak frame": scene(**JOBS[job], weak=True) for job in MANY},
    **{f"{job}, noisy frame": scene(**JOBS[job], noisy=True) for job in MANY},
    **{
        f"{job}, frozen": scene(**JOBS[job] | {"poses": "poses.csv", "freeze": ["frame.2.tz"]})
        for job in MANY
    },
    "pose, three points": scene(frames=1, most_points=3),
    "poses, three points": scene(most_points=3),
    "landmarks": lambda folder: ["run", write_example("landmarks", folder)[0]],
    "survey": write_survey,
    "track": write_frames,
    "hand-eye": write_stations,
    "map": write_sightings,
    "check": write_check,
    "reconstruction": lambda folder: ["reconstruct", *STREET.glob("photos/[1-4].jpg")],
    "location": write_model,
}
# These only write keys that the others do not.
FURTHER_KINDS = {
    **{f"example {name}": example(name) for name in ("map", "robot", "bad-start")},
    "eye-to-hand": example("handeye", "--setup=eye-to-hand"),
    "positions": example("reconstruct", "--positions", STREET / "geo.txt"),
    "location on a map": write_model_on_a_map,
    "second lens": scene(frames=1, most_points=3, priors={"fx": FOCAL_PRIOR}),
    "rig in a room": write_room,
    "check of a rig": write_rig_check,
    "spline": write_moving_pupil,
}
# Their soft points and intrinsics are priors too, whose cost this file does not work out.
WITH_OTHER_PRIORS = ["landmarks", "check"]
WITHOUT_A_SIGMA = ["reconstruction", "location"]


@pytest.fixture(scope="module")
def fresh():
    """The result that each kind's command had in hand, once `written` has run it."""
    return {}


@pytest.fixture(scope="module")
def written(tmp_path_factory, fresh):
    """The folder that a kind's command wrote. Each is run once."""
    folders = {}

    def written(kind):
        if kind not in folders:
            folder = tmp_path_factory.mktemp("kind")
            words = [*(KINDS | FURTHER_KINDS)[kind](folder), "--no-report", "--out", folder / "out"]
            with (
                patch("posefit.cli.summary.answer_of", wraps=answer_of) as spy,
                pytest.raises(SystemExit) as leaving,
            ):
                main([*map(str, words)])
            assert leaving.value.code in (0, 3)
            folders[kind], fresh[kind] = folder / "out", spy.call_args.args[0]
        return folders[kind]

    return written


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def result(written, kind):
    return posefit.load_result(written(kind))


def squared_errors(result):
    """For each frame, du² + dv² of the observations used, from the result's own poses, cameras and points."""
    scene, rig = result.scene, result.rig
    points = scene.points.copy()
    if "bundle" not in result.document:  # a bundle's scene has the fitted points already
        for entry in result.points:
            points[scene.point_names.index(entry.point)] = entry.x, entry.y, entry.z
    poses = {entry.frame: Pose(*(entry[name] for name in SEVEN)) for entry in result.poses}
    squares = {name: [] for name in poses}
    for index, view in enumerate(scene.frames):
        in_cam = (rig.poses[view.camera_idx] @ poses[view.name]).apply(points[view.point_idx])
        residuals = view.pixels - rig.cameras[view.camera_idx].project(in_cam)
        squares[view.name].extend(np.sum(residuals[result.inliers(index)] ** 2, axis=1))
    return squares


def test_the_file_is_strict_json_with_the_same_keys_and_types(written, kind):
    text = (written(kind) / "result.json").read_text("utf-8")
    json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))
    document = Document.model_validate_json(text)
    for pose in document.poses:
        assert set(pose.std) == {*SEVEN, *PLACE}
        assert math.hypot(pose.qw, pose.qx, pose.qy, pose.qz) == pytest.approx(1)
    views = document.scene.views
    assert [pose.frame for pose in document.poses] == list(dict.fromkeys(view.frame for view in views))
    assert {view.camera for view in views} == {camera.name for camera in document.cameras}


@pytest.mark.parametrize("kind", JOBS)
def test_python_gives_the_content_of_the_file(written, kind):
    made = posefit.solve(posefit.load(written(kind).parent / "scene.yaml")).to_dict()
    saved = posefit.load_result(written(kind)).to_dict()
    assert json.loads(json.dumps(made, allow_nan=False)) == {key: saved[key] for key in made}
    assert made.keys() >= Document.model_fields.keys() - {"scene"}


def test_the_verdict_is_the_worst_of_the_frames(result):
    assert result.verdict == min((pose.verdict for pose in result.poses), key=WORST_FIRST.index)


def test_the_kinds_show_every_verdict(written):
    assert {posefit.load_result(written(kind)).verdict for kind in KINDS} == set(WORST_FIRST)


def test_each_verdict_but_good_has_its_warning_first(result):
    """None of these inputs has a mistake that has a code of its own, so a cause is named after its verdict."""
    causes = {pose.verdict for pose in result.poses} - {"good"}
    codes = [warning.code for warning in result.warnings]
    is_cause = [code in WORST_FIRST for code in codes]
    assert causes <= set(codes) and is_cause == sorted(is_cause, reverse=True)
    assert not any(is_cause) if result.verdict == "good" else codes[0] == result.verdict


def test_each_frame_ends_its_iterations_with_its_answer(result):
    for pose in result.poses:
        last = pose.iterations[-1]
        assert [last[name] for name in SEVEN] == pytest.approx([pose[name] for name in SEVEN])
        assert last.rms_px == pytest.approx(pose.rms_px)
    last = result.iterations[-1]
    assert [last.cost, last.rms_px] == pytest.approx([result.cost, result.rms_px])


def test_rms_is_that_of_the_observations_used(result):
    squares = squared_errors(result)
    for pose in result.poses:
        assert pose.rms_px == pytest.approx(math.sqrt(np.mean(squares[pose.frame])), rel=1e-5)
    assert result.rms_px == pytest.approx(math.sqrt(np.concatenate([*squares.values()]).mean()), rel=1e-5)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in WITH_OTHER_PRIORS + WITHOUT_A_SIGMA])
def test_costs_are_divided_by_sigma_squared_and_sum_to_the_whole_less_priors(result, kind):
    sigma = {"survey": 0.5, "hand-eye": 1.0}.get(kind, SIGMA / 4 if "low sigma" in kind else SIGMA)
    prior = (
        ((result.camera.fx - FOCAL_PRIOR["value"]) / FOCAL_PRIOR["sigma"]) ** 2 / 2 if "prior" in kind else 0
    )
    costs = [pose.iterations[-1].cost for pose in result.poses]
    if len(costs) == 1:  # a lone frame's iterations are those of the whole fit
        costs[0] -= prior
    assert sum(costs) + prior == pytest.approx(result.cost, rel=1e-5)
    if kind != "survey":  # whose marks have a noise of their own
        expected = [sum(squares) / sigma**2 / 2 for squares in squared_errors(result).values()]
        assert costs == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "kind", [f"{job}, frozen" for job in MANY] + ["poses, weak frame", "known rig, weak frame"]
)
def test_each_frame_has_its_true_rank(result, kind):
    """Points on a line leave the rotation about it open; a frozen parameter is no degree of freedom."""
    answers = {pose.frame: pose.iterations[-1] for pose in result.poses}
    assert {frame: last.rank for frame, last in answers.items()} == dict.fromkeys("01234", 6) | {
        WEAK_FRAME: 5
    }
    assert len(answers[WEAK_FRAME].dropped) == ("weak" in kind)


@pytest.mark.parametrize("kind", ["calibration, weak frame", "rig, weak frame"])
def test_a_calibration_skips_a_frame_whose_rank_is_short(result, kind):
    assert WEAK_FRAME not in [pose.frame for pose in result.poses]
    assert {entry.reason for entry in result.skipped} == {"its points lie on a line"}


def test_origin_latitude_and_longitude_are_kept(result, kind):
    is_geographic = "geographic" in kind or kind == "landmarks"
    assert ("origin" in result.document) == is_geographic
    for pose in result.poses:
        assert [name in pose for name in ("lat", "lon", "height")] == [is_geographic] * 3
    if "geographic" in kind:
        assert {name: result.origin[name] for name in ORIGIN} == pytest.approx(ORIGIN, abs=1e-5)
        for pose in result.poses:
            north, east = ((pose[name] - result.origin[name]) * METRES_PER_DEGREE[name] for name in ORIGIN)
            assert [east, north, pose.height] == pytest.approx(pose.position, abs=1e-3)


def declared_keys(value, kind, place="result"):
    """Each key in `value`, as (the class that declares it, key). It fails on any that `kind` does not allow."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # each is one type, or None
        return set() if value is None else declared_keys(value, parts[0], place)
    if origin is list:
        return {key for item in value for key in declared_keys(item, parts[0], f"{place}[]")}
    if origin is dict:
        return declared_keys(list(value), list[parts[0]], place)
    if kind is Result or (not origin and issubclass(kind, record.Entry)):
        found = set()
        for key, item in value.items():
            owner = next((each for each in kind.__mro__ if key in get_annotations(each)), None)
            assert owner, f"Declare {place}.{key} in {kind.__name__}."
            assert not hasattr(dict, key), f"{place}.{key} is hidden by a mapping's method."
            found |= {(owner, key), *declared_keys(item, owner.__annotations__[key], f"{place}.{key}")}
        return found
    is_allowed = value in parts if origin is Literal else type(value) in (kind, *[int] * (kind is float))
    assert is_allowed, f"{place} is {value!r}, and declared as {kind}."
    return set()


def entry_classes(base=record.Entry):
    return {each for child in base.__subclasses__() for each in (child, *entry_classes(child))}


def test_the_declared_keys_are_those_that_are_written(written):
    """So a type checker knows each attribute of a result, and no other."""
    results = [posefit.load_result(written(kind)) for kind in KINDS | FURTHER_KINDS]
    found = {key for result in results for key in declared_keys(result.document, Result)}
    declared = {(each, key) for each in (Result, *entry_classes()) for key in get_annotations(each)}
    unwritten = {f"{each.__name__}.{key}" for each, key in declared - found if not key.startswith("_")}
    assert unwritten == {"HandEyeAlternative.rms_px"}  # which takes a robot whose unit is in doubt


def test_the_keys_of_released_results_are_declared(shared_data):
    files = list(shared_data.parent.glob("released/*/results/*/result.json"))
    assert files and all(declared_keys(posefit.load_result(file).document, Result) for file in files)


@pytest.mark.parametrize("kind", KINDS | FURTHER_KINDS)
def test_a_loaded_result_has_the_same_summary_and_it_fits_80_columns(written, fresh, kind, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    loaded = posefit.load_result(written(kind))
    for verbose in False, True:
        text = summary(loaded, verbose)
        assert text == summary(fresh[kind], verbose)
        assert [line for line in text.split("\n") if len(line) > 80] == []


@pytest.mark.parametrize(
    "kind",
    [
        "landmarks",
        "rig in a room",
        "survey",
        "track",
        "example robot",
        "hand-eye",
        "map",
        "reconstruction",
        "location on a map",
    ],
)
def test_a_loaded_result_has_the_same_page(written, fresh, kind):
    loaded = posefit.load_result(written(kind))
    assert report_html(ResultView(loaded)).split("\n") == report_html(ResultView(fresh[kind])).split("\n")


def test_each_frame_gives_its_pose(result):
    for entry in result.poses:
        assert entry.pose == Pose(*(entry[name] for name in SEVEN)) == result.cam_from_world[entry.frame]
        assert "pose" not in entry and {"pose", "verdict"} <= set(dir(entry))
    assert {*result.document, "camera"} <= set(dir(result))
