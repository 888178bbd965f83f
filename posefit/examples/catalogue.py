"""The examples by name. One of any kind needs only a function that gives its files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from posefit.errors import InputError, suggestion
from posefit.examples import (
    aerial,
    calibration,
    cubes,
    experiments,
    hand_eye,
    hard_cases,
    landmarks,
    markers,
    rig,
    street,
)
from posefit.examples.files import Files
from posefit.formats.output import write_files


@dataclass(frozen=True)
class Example:
    shows: str
    files: Callable[[], Files]
    command: str = "run {file}"  # what to type next, with its first {file} or its {folder}


EXAMPLES = {
    "cube": Example("a cube's pose from a rough initial guess", cubes.cube),
    "frozen": Example("four of the seven parameters held at their true values", cubes.frozen),
    "frozen-wrong": Example("the same four held at wrong values", cubes.frozen_wrong),
    "bad-start": Example("an initial guess that ends in a poor local minimum", hard_cases.bad_start),
    "collinear": Example("points on a line: the rank never returns", hard_cases.collinear),
    "recovering": Example("rank is lost at the initial guess, and comes back", hard_cases.recovering),
    "landmarks": Example(
        "where was this photo taken? Landmarks by GPS, a focal length from EXIF", landmarks.landmarks
    ),
    "calibration": Example("intrinsics from twelve photos of a chessboard", calibration.calibration),
    "check": Example(
        "a stored calibration, after the lens was refocused", calibration.check, calibration.CHECK_COMMAND
    ),
    "bundle": Example(
        "a drone survey: poses, points and intrinsics at once, with control",
        aerial.bundle,
        "bundle {file} --control {folder}/gcp_list.txt --check e,f",
    ),
    "reconstruct": Example(
        "cameras and points from eight photos alone", street.example, "reconstruct {folder}/photos"
    ),
    "locate": Example(
        "where a ninth photo was taken, among those eight", street.example, street.LOCATE_COMMAND
    ),
    "rig": Example("a stereo pair, with a board read backwards and an unsynchronised frame", rig.rig),
    "handeye": Example(
        "a camera on a robot, with a misprinted board and a wrong pose", hand_eye.hand_eye, hand_eye.COMMAND
    ),
    "map": Example(
        "a room's markers from photos, of which one has moved", markers.marker_map, markers.MAP_COMMAND
    ),
    "robot": Example("a robot's own path, from a map of markers", markers.robot, markers.ROBOT_COMMAND),
    **{
        name: Example(f"experiment: {ready.shows}", ready.files, "experiment {file}")
        for name, ready in experiments.READY.items()
    },
}


def write_example(name: str, folder: Path) -> list[Path]:
    """Write an example's files, and give their paths. A file that holds something else is never replaced."""
    if name not in EXAMPLES:
        raise InputError(name, f"is not an example. {suggestion(name, EXAMPLES)}")
    if folder.is_file():
        raise InputError(str(folder), "is a file. Give a folder for the example.")
    contents = {folder / file: content for file, content in EXAMPLES[name].files().items()}
    write_files(folder, None, contents)
    return list(contents)
