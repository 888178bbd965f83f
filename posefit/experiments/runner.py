"""Running an experiment: its chunks of trials go to the workers, and its cells come back in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing, nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posefit.documented import documented
from posefit.errors import InputError
from posefit.experiments.cell import Cell, Trials, joined
from posefit.experiments.reader import Experiment, Source, read_experiment
from posefit.experiments.table import Table, experiment_folder
from posefit.formats.output import OutputFolder
from posefit.runtime.threads import parallel_map

_MOST_WAITING = 2000
"""Tasks handed to an executor ahead of the one awaited: enough for a large cluster."""


class _Chunk(NamedTuple):
    cell: Cell
    seeds: tuple[int, int, int]  # the experiment's, the cell's and the chunk's
    size: int


@documented
def run_experiment(
    source: Source,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Table:
    """Run a Monte Carlo experiment, and give a table with a row for each cell.

    Args:
        source: The experiment's file, or a mapping of the same keys.
        executor: A `concurrent.futures` executor for the trials; by default a thread for each core. The numbers are
            the same.
        out: A folder, which gets results.csv after each cell, and the plots and report.html at the end.
        progress: A function that is called with the size of each finished chunk of trials.
    """
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError("executor", "cannot run tasks. Give a concurrent.futures executor, or none.")
    experiment = read_experiment(source)
    table = empty_table(experiment)
    with nullcontext() if out is None else experiment_folder(Path(out), experiment.inputs) as output:
        try:
            with closing(fill(table, experiment, executor, output)) as sizes:
                for size in sizes:
                    if progress:
                        progress(size)
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["table"] = table
            note = f"Finished cells: {len(table)}. In a notebook, they are in sys.last_value.table."
            interrupt.add_note(note)
            raise
        if output:
            table.publish(output)
    return table


def empty_table(experiment: Experiment) -> Table:
    return Table(
        experiment.title,
        experiment.about,
        experiment.setup,
        list(experiment.cells[0].swept),
        len(experiment.cells),
    )


def fill(
    table: Table, experiment: Experiment, executor: Executor | None, output: OutputFolder | None
) -> Generator[int, None, None]:
    """Add each cell's row once it is finished, so that an interruption keeps it. Yields each chunk's size."""
    chunks = (
        _Chunk(cell, (experiment.seed, fingerprint, index), size)
        for _, fingerprint, cell in experiment.cells
        for index, size in enumerate(_sizes(cell, experiment.trials))
    )
    with closing(_finished(chunks, executor)) as finished:
        for swept, _, cell in experiment.cells:
            parts = []
            for size in _sizes(cell, experiment.trials):
                parts.append(next(finished))
                yield size
            table.add(swept | cell.row(joined(parts)))
            if output:
                table.publish(output, no_report=True)


def _sizes(cell: Cell, trials: int) -> list[int]:
    size = cell.chunk_size
    return [min(size, trials - done) for done in range(0, trials, size)]


def _run(chunk: _Chunk) -> Trials:
    return chunk.cell.run(np.random.default_rng(chunk.seeds), chunk.size)


def _finished(chunks: Iterator[_Chunk], executor: Executor | None) -> Generator[Trials, None, None]:
    if executor is None:
        yield from parallel_map(_run, chunks)
        return
    waiting: deque[Future[Trials]] = deque()
    try:
        while True:
            for chunk in islice(chunks, _MOST_WAITING - len(waiting)):
                waiting.append(executor.submit(_run, chunk))
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
