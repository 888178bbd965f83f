"""What a command costs before it gets to work."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import race

DATA = Path(__file__).parents[1] / "data"


def start_up():
    """each first run with an empty compile cache, and a compiled small run beside Python's own imports"""
    for example in ("cube", "calibration"):
        with tempfile.TemporaryDirectory() as folder:
            arguments = ["-m", "posefit", "run", DATA / example / "scene.yaml", "--out", folder]
            began = time.perf_counter()
            _python(folder, *arguments)
            print(f"  {example}, first run: {time.perf_counter() - began:.1f} s", flush=True)
            if example == "cube":
                _compiled_run(folder, arguments)


def _compiled_run(folder, arguments):
    bare, whole, imports = race(
        lambda: _python(folder, *arguments, "--no-report"),
        lambda: _python(folder, *arguments),
        lambda: _python(folder, "-c", "import numba, scipy.linalg"),
        rounds=3,
    )
    print(
        f"  cube, compiled: {bare:.2f} s, {bare / imports:.1f}× the imports; pictures add {whole - bare:.2f} s"
    )


def _python(cache, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
