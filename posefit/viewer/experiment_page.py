"""An experiment's plots and report.html."""

from pathlib import Path

from posefit.experiments.table import PLOTS, REPORT, Table
from posefit.formats.text import write_atomically
from posefit.viewer.answer.experiment import experiment
from posefit.viewer.experiment_plots import error_figure, trust_figure, verdict_figure
from posefit.viewer.page import Panel, render_page
from posefit.viewer.saving import png_address, save_figure

_FIGURES = error_figure, trust_figure, verdict_figure


def write_experiment_report(table: Table, folder: Path) -> None:
    plots = [folder / name for name in PLOTS]
    for draw, path in zip(_FIGURES, plots, strict=True):
        save_figure(draw(table), path)
    pictures = {path.stem: png_address(path) for path in plots}
    values = {"table": table, "pictures": pictures, "answer": experiment(table)}
    panels = [
        Panel("experiment", "", values),
        Panel("experiment-errors", "Errors", values),
        Panel("experiment-trust", "Trust", values),
        Panel("experiment-cells", "Cells", values),
    ]
    write_atomically(folder / REPORT, render_page(table.title, panels))
