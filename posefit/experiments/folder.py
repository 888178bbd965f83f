"""The folder of an experiment's results, which fills as the cells finish."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from posefit.errors import InputError
from posefit.experiments.table import Table
from posefit.formats.text import write_atomically

RESULTS, REPORT = "results.csv", "report.html"
PLOTS = ("errors.png", "trust.png", "verdicts.png")


class ResultsFile:
    """Make it before the run, so that a folder that will not do is found at once."""

    def __init__(self, folder: Path, inputs: Iterable[Path] = ()) -> None:
        self.path = folder / RESULTS
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                str(folder), f"cannot be used as a folder ({error.strerror}). Choose another."
            ) from None
        outputs = [folder / name for name in (RESULTS, REPORT, *PLOTS) if (folder / name).exists()]
        for output in outputs:
            if any(map(output.samefile, inputs)):
                raise InputError(
                    str(output), "is an input, which the results would overwrite. Choose another folder."
                )
        # An earlier experiment's pictures must not pass for this one's.
        self._outdated = outputs[1:] if self.path in outputs else []

    def write(self, table: Table) -> None:
        write_atomically(self.path, table.to_csv())
        while self._outdated:
            self._outdated.pop().unlink(missing_ok=True)
