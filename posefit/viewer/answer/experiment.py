"""The answer of an experiment."""

import math
from typing import TYPE_CHECKING

from posefit.experiments.summary import Z95
from posefit.experiments.table import value_text
from posefit.record import Record
from posefit.viewer.answer.parts import Answer, Quantity, Table
from posefit.viewer.theme import counted

if TYPE_CHECKING:
    from posefit.experiments import table as experiments

_UNITS = {"angle": "°", "focal": "px", "centre": "px"}


def experiment(table: "experiments.Table") -> Answer:
    part = f"the first {len(table)} of " * (len(table) < table.cell_count)
    extremes = []
    for name in table.quantities if len(table) > 1 else ():
        if rows := sorted(
            (row for row in table if not math.isnan(row[f"{name}_rms"])), key=lambda row: row[f"{name}_rms"]
        ):
            cells = [Quantity("RMS error", _error(rows[0], name).heading)]
            for label, row in ("least", rows[0]), ("largest", rows[-1]):
                cell = ", ".join(value_text(row[key]) for key in table.swept)
                cells += [
                    _error(row, name)._replace(label=label, unit=""),
                    Quantity(", ".join(table.swept), cell),
                ]
            extremes.append(cells)
    each_cell = [
        [
            *(Quantity(key, value_text(row[key])) for key in table.swept),
            *(_error(row, name) for name in table.quantities),
            Quantity("good", 100 * row.good, unit="%", form=".1f"),
        ]
        for row in table
    ]
    return Answer(
        f"{table.title}: {part}{counted(table.cell_count, 'cell')} of {table[0].trials:,} trials",
        [Table("", extremes), Table("RMS errors, and the share of good verdicts", each_cell), *table.notes],
        "Read the bias, the bounds and the intervals' coverage from results.csv.",
    )


def _error(row: Record, name: str) -> Quantity:
    """With the standard deviation that so few trials leave it."""
    rms, std = row[f"{name}_rms"], (row[f"{name}_rms_high"] - row[f"{name}_rms_low"]) / (2 * Z95)
    if math.isnan(rms):
        return Quantity(name, None, unit=_UNITS.get(name, ""))
    return Quantity(name, rms, std if math.isfinite(std) else None, _UNITS.get(name, ""))
