"""How posefit uses Numba: three decorators, and a compile cache that cannot go stale.

- `kernel`: an entry point, called from Python. It may allocate, and releases the GIL.
- `routine`: a piece of a kernel. It may not allocate, which spares reference counting.
- `formula`: plain arithmetic. It is inlined into kernels, and stays ordinary Python outside them.
"""

import contextlib
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
# These let sums vectorise; unlike full fastmath they keep tests for NaN and infinity working.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}


def _source_hash() -> str:
    """Numba checks only a function's own file, but our kernels span files: hash all that have any."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.glob("*/*.py")):
        source = path.read_bytes()
        if b"posefit.engine.compiled" in source:
            digest.update(source)
    return digest.hexdigest()[:16]


def _cache_folder() -> Path | None:
    """A writable folder for this version of the kernels, or None where there is none."""
    own = _PACKAGE / "__pycache__"
    name = f"posefit-kernels-{_source_hash()}"
    for parent in filter(None, [os.environ.get("NUMBA_CACHE_DIR"), own, user_cache_dir("posefit")]):
        with contextlib.suppress(OSError):
            folder = Path(parent) / name
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            for outdated in set(own.glob("posefit-kernels-*")) - {own / name}:
                shutil.rmtree(outdated, ignore_errors=True)
            return folder
    return None


_CACHE = _cache_folder()


def _compile(function: Function, **options: Any) -> Function:
    # Numba reads CACHE_DIR while it decorates; the user's own kernels keep their setting.
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE)
    try:
        decorate = numba.njit(cache=_CACHE is not None, no_cfunc_wrapper=True, **_OPTIONS, **options)
        return cast(Function, decorate(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def kernel(function: Function) -> Function:
    return _compile(function, nogil=True)


def routine(function: Function) -> Function:
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def formula(function: Function) -> Function:
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the first run's pause, once."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("posefit."):
            self.given = True
            logging.getLogger("posefit").warning("Compiling for this machine; later runs start at once.")

    def on_end(self, ended: Any) -> None:
        """Nothing to add."""


event.register("numba:compile", _CompileNotice())
