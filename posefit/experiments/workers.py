"""The executors that the command offers: threads, processes, or a Dask cluster."""

import multiprocessing
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

from posefit.engine.threads import core_count
from posefit.errors import InputError
from posefit.experiments.reader import Experiment

_WORTH_PROCESSES = 5000
"""Trials that spend their time in Python, at about a millisecond each. A process takes seconds to start."""
_CONNECT_SECONDS = 10


@contextmanager
def chosen_executor(experiment: Experiment, workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    if scheduler is not None and workers is not None:
        raise InputError("--workers", "has no effect on a cluster. Remove it, or --scheduler.")
    with _local(experiment, workers or core_count()) if scheduler is None else _dask(scheduler) as executor:
        yield executor


def _local(experiment: Experiment, workers: int) -> Executor:
    interpreted = experiment.trials * sum(not cell.is_compiled for _, _, cell in experiment.cells)
    if workers == 1 or interpreted < _WORTH_PROCESSES:
        return ThreadPoolExecutor(workers)
    # Ctrl-C reaches every process of the terminal; the parent alone answers it.
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler", "needs Dask. Install it with: pip install 'posefit[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        problem = f"no Dask scheduler answers at {address!r} ({error}). Give the address that it printed."
        raise InputError("--scheduler", problem) from None
    with client:
        yield client.get_executor(pure=False)
