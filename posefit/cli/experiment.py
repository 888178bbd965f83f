"""`posefit experiment`"""

from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posefit.cli.flags import NoReport, Out, Verbose
from posefit.cli.terminal import columns, paragraph, printable, progress_bar

if TYPE_CHECKING:
    from posefit.experiments.table import Table


def experiment(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An experiment's file.")],
    out: Out = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many cores to use.", show_default="all")
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the trials on the Dask cluster at this address."),
    ] = None,
    no_report: NoReport = False,
    verbose: Verbose = False,
) -> None:
    """Add noise to a known truth, and measure how far the fits are off.

    Ctrl-C keeps the cells that are finished.
    """
    from posefit.experiments.reader import read_experiment
    from posefit.experiments.runner import empty_table, fill
    from posefit.experiments.table import experiment_folder
    from posefit.experiments.workers import chosen_executor

    plan = read_experiment(file)
    table = empty_table(plan)
    with (
        experiment_folder(out, plan.inputs, no_report) as output,
        chosen_executor(plan, workers, scheduler) as executor,
    ):
        try:
            chunks = fill(table, plan, executor, output)
            with progress_bar("Running the trials") as show, closing(chunks):
                for done in accumulate(chunks):
                    show(done, len(plan.cells) * plan.trials)
        finally:
            if table:
                _print_table(table, table.publish(output, no_report), verbose)


def _print_table(table: "Table", written: list[Path], verbose: bool) -> None:
    from posefit.cli.summary import answer_text
    from posefit.viewer.answer.experiment import experiment as answer_of

    typer.echo(answer_text(answer_of(table)))
    if verbose:
        lines = table.summary_rows()
        typer.echo("\n" + "\n".join(paragraph(f"{heading}: {text}") for heading, text in table.setup.items()))
        typer.echo("\n" + columns(lines, ">" * len(lines[0])))
    typer.echo("\n" + printable(f"Wrote {', '.join(path.name for path in written)} to {written[0].parent}"))
