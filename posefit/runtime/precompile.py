"""Fills the compile cache before the kernels are called, on several cores."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numba

from posefit.documented import documented
from posefit.errors import InputError
from posefit.runtime import signatures
from posefit.runtime.cache import writable_folder
from posefit.runtime.small_jobs import before_compiling
from posefit.runtime.threads import core_count

# The modules whose kernels a job is sure to need, the slowest to compile first. Others compile when called.
JOB_MODULES = {
    "pose": [
        "pnp.kernels.search",
        "pnp.initial.proposal",
        "pnp.initial.ransac",
        "pnp.copies",
        "geometry.camera",
        "geometry.lenses.unprojection",
    ],
    "two_view": [
        *("two_view.ransac", "two_view.refine", "two_view.parallax", "two_view.epipolar", "two_view.matches"),
        *("two_view.assumptions", "geometry.camera", "geometry.lenses.unprojection"),
    ],
    "calibration": [
        *(
            "adjustment.reprojection",
            "pnp.initial.proposal",
            "adjustment.frames",
            "adjustment.eliminate_frames",
            "solver.schur",
        ),
        *("solver.cholesky", "geometry.camera", "geometry.lenses.unprojection"),
    ],
    "bundle": [
        *(
            "adjustment.reprojection",
            "solver.sparse_kernels",
            "geometry.triangulation",
            "adjustment.frames",
            "solver.sparse_map",
        ),
        *("solver.cholesky", "geometry.camera", "geometry.lenses.unprojection"),
    ],
}
_MOST_PROCESSES = 4  # each takes half a gigabyte, and the slowest kernel sets the pace anyway
_WAIT_SECONDS = 60.0  # for the other processes, once this one has run out of work


@documented
def precompile() -> Path:
    """Compile every kernel, so that no later call or command waits. Returns the cache's folder."""
    folder = writable_folder()
    if folder is None:
        raise InputError(
            "NUMBA_CACHE_DIR", "no folder for the compile cache can be written to. Name one here."
        )
    if not numba.config.DISABLE_JIT:
        slowest = [modules[0] for modules in JOB_MODULES.values()]
        modules = list(dict.fromkeys([*slowest, *map(_module_of, signatures.listed())]))
        _compile_in_parallel(modules)
        for module in modules:
            _compile(module)  # loads each kernel, and compiles what is still missing or damaged
    return folder


@cache
def warm_up(job: Literal["pose", "two_view", "calibration", "bundle"]) -> None:
    """Shorten a first run's wait, by compiling the job's kernels side by side."""
    modules = JOB_MODULES[job]
    if not numba.config.DISABLE_JIT and writable_folder() and not _is_cached(modules[0]):
        before_compiling(lambda: _compile_in_parallel(modules))


def _module_of(line: str) -> str:
    return line.partition(" ")[0].rpartition(".")[0]


def _signatures_in(module: str) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    for line in signatures.listed():
        if _module_of(line) == module:
            with contextlib.suppress(LookupError):  # an edited kernel is compiled when it is called
                yield signatures.parse(line)


def _is_cached(module: str) -> bool:
    return all(dispatcher._cache.has_entry() for dispatcher, _ in _signatures_in(module))


def _compile(module: str) -> None:
    for dispatcher, signature in _signatures_in(module):
        with contextlib.suppress(numba.TypingError):  # likewise
            dispatcher.compile(signature)


def _compile_in_parallel(modules: list[str]) -> None:
    """What another process fails to compile is compiled here, when it is needed."""
    modules = [module for module in modules if not _is_cached(module)]
    count = min(core_count(), len(modules), _MOST_PROCESSES) - 1 if _can_start_python() else 0
    code = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; import {__name__} as m; "
    code += "m.compile_unclaimed(*sys.argv[1:])"
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    others: list[subprocess.Popen[bytes]] = []
    with contextlib.suppress(OSError, subprocess.TimeoutExpired), tempfile.TemporaryDirectory() as claims:
        try:
            for _ in range(count):
                others.append(subprocess.Popen([sys.executable, "-c", code, claims, *modules], **quiet))
            compile_unclaimed(claims, *modules)
            deadline = time.monotonic() + _WAIT_SECONDS
            for other in others:
                other.wait(deadline - time.monotonic())
        finally:
            for other in others:
                other.kill()  # cache entries appear whole or not at all
                other.wait()


def compile_unclaimed(claims: str, *modules: str) -> None:
    """Each process runs this. The first to create a module's file in the folder `claims` compiles it."""
    for module in modules:
        with contextlib.suppress(FileExistsError):
            Path(claims, module).touch(exist_ok=False)
            _compile(module)


def _can_start_python() -> bool:
    """In a frozen program, or one that embeds Python, `sys.executable` is that program."""
    return not getattr(sys, "frozen", False) and Path(sys.executable or "").name.lower().startswith("python")
