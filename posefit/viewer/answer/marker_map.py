"""The answer of a map of markers."""

from posefit.scene.result import Result
from posefit.scene.sections import MarkerEntry
from posefit.viewer.answer.bundle import distance_table
from posefit.viewer.answer.parts import Answer, Quantity, Table
from posefit.viewer.answer.quantities import fitted_lenses
from posefit.viewer.theme import counted


def marker_map(result: Result) -> Answer:
    found = result.map
    size = Quantity(
        "",
        1000 * found.marker_size,
        _in_mm(found.marker_size_std),
        "mm",
        form=".5g" * (not found.marker_size_std),
    )
    world = "in the layout's world" if found.origin is None else f"from marker {found.origin}"
    markers = sorted(found.markers, key=lambda each: (not each.get("moved"), -(each.position_std or 0)))
    order = "the moved first" if markers[0].get("moved") else "the least certain first"
    errors = [abs(each.error) for each in found.distances if each.role == "used"]
    return Answer(
        f"{counted(len(markers), 'marker')} of {size}, placed by {counted(len(result.poses), 'frame')}.",
        [
            Table(f"Positions {world}, {order}", list(map(_row, markers))),
            f"It meets {len(errors)} measured distances within {1000 * max(errors):.1f} mm."
            if errors[1:]
            else "",
        ],
        f"In the result's folder, track with --board tags:map.json:{size.value:.5g}mm:{found.dictionary}",
        [distance_table(found.distances, "m"), fitted_lenses(result, with_held=True)],
    )


def _in_mm(metres: float | None) -> float | None:
    return metres and 1000 * metres


def _row(marker: MarkerEntry) -> list[Quantity]:
    row = [
        Quantity("marker", str(marker.id)),
        *(Quantity(axis, marker.world_from_marker[f"t{axis}"], unit="m", form=".4f") for axis in "xyz"),
        Quantity("±", _in_mm(marker.position_std), unit="mm", form=".1f"),
        Quantity("±", marker.rotation_std, unit="°", form=".2f"),
        Quantity("views", marker.views),
    ]
    if "shift" not in marker:
        return row
    state = "new" if marker.shift is None else "moved" * marker.moved
    shift = Quantity("shift", _in_mm(marker.shift), unit="mm", state=state, form=".1f")
    return [*row, shift, Quantity("angle", marker.rotation, unit="°", form=".1f")]
