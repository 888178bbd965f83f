"""Each command as a user runs it, on a usual input and on ten times as much."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import command_inputs as inputs

CASES = {  # name → (what writes its input, the usual size, its unit)
    "run, one pose": (inputs.one_pose, 50_000, "points"),
    "run, in YAML": (inputs.one_pose_in_yaml, 8_000, "points"),
    "run, many frames": (inputs.many_frames, 1_000, "frames"),
    "run, a calibration": (inputs.corners, 100, "views"),
    "view --save": (inputs.animation, 50_000, "points"),
    "experiment": (inputs.experiment, 50_000, "trials"),
    "calibrate": (inputs.photos_to_calibrate, 30, "photos"),
    "calibrate, no board": (inputs.photos_of_any_board, 30, "photos"),
    "calibrate, a spline": (inputs.corners_for_a_spline, 100, "views"),
    "check": (inputs.photos_to_check, 30, "photos"),
    "handeye": (inputs.stations, 40, "stations"),
    "map": (inputs.sightings, 200, "frames"),
    "reconstruct": (inputs.photos_of_a_street, 20, "photos"),
    "locate": (inputs.photos_to_locate, 10, "photos"),
    "track": (inputs.video, 100, "frames"),
    "bundle": (inputs.bundle, 10_000, "points"),
    "convert": (inputs.cameras_to_convert, 2_000, "cameras"),
    "compare": (inputs.cameras_to_compare, 10, "megapixels"),
    "undistort": (inputs.photos_to_undistort, 50, "photos"),
    "undistort, a video": (inputs.video_to_undistort, 100, "frames"),
    "board": (inputs.board, 10, "megapixels"),
}
_NOT_GOOD = 3  # a result was written all the same
# A child's peak memory starts from its parent's, so the command gets a small parent of its own.
_MEASURED = """
import resource, subprocess, sys
status = subprocess.call([sys.executable, "-m", "posefit", *sys.argv[1:]], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def commands():
    """each command with its defaults, at a usual size and at ten times it: wall time and peak memory"""
    print("  In brackets is the ratio past the fixed costs, which a run at a tenth of the usual size shows.")
    for name, (write, size, unit) in CASES.items():
        _cost(write, size // 10)  # compiles
        seconds, megabytes = zip(*(_cost(write, each) for each in (size // 10, size, 10 * size)), strict=True)
        times, peaks = _growth(*seconds, "{:5.1f}", "s"), _growth(*megabytes, "{:5.0f}", "MB")
        print(f"  {name:<20}{size:>7,} {unit:<10} {times}   {peaks}", flush=True)


def _growth(small, usual, large, form, unit):
    fixed = small - (usual - small) / 9
    is_measurable = usual > 1.1 * small
    net = f"({(large - fixed) / (usual - fixed):4.1f}×)" if is_measurable else "(    -)"
    return f"{form.format(usual)} → {form.format(large)} {unit} {large / usual:4.1f}× {net}"


def _cost(write, size):
    """Seconds, and megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = [sys.executable, "-c", _MEASURED, *map(str, write(Path(folder), size))]
        began = time.perf_counter()
        ran = subprocess.run(arguments, cwd=folder, env=inputs.ENVIRONMENT, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    if ran.returncode not in (0, _NOT_GOOD):
        raise RuntimeError(ran.stderr)
    return seconds, int(ran.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6
