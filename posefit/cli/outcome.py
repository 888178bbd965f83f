"""How every fitting command ends: with its files, its summary and its exit status."""

import sys
from pathlib import Path
from typing import NoReturn

import typer

from posefit.cli.folder import OutputFolder
from posefit.cli.summary import summary
from posefit.cli.terminal import printable
from posefit.formats.result_file import save_result
from posefit.scene.result import Result

NOT_GOOD = 3


def deliver(result: Result, output: OutputFolder, *, as_json: bool, no_report: bool) -> NoReturn:
    written = [save_result(result, output.draft)]
    if not no_report:
        from posefit.viewer.outputs import write_pictures

        written += write_pictures(result, output.draft)
    folder = output.publish()
    whereabouts = _whereabouts(folder, written)
    if as_json:
        sys.stdout.write((folder / written[0].name).read_text("utf-8"))
        typer.echo(whereabouts, err=True)
    else:
        typer.echo(f"{summary(result)}\n\n{whereabouts}")
    raise typer.Exit(0 if result.verdict == "good" else NOT_GOOD)


def _whereabouts(folder: Path, written: list[Path]) -> str:
    return printable(f"Wrote {', '.join(path.name for path in written)} to {folder}")
