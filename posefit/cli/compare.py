"""`posefit compare`"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posefit.cli.camera_flags import Size, print_notes, read_cameras_with_size
from posefit.cli.flags import Out
from posefit.cli.terminal import columns, printable
from posefit.errors import InputError

if TYPE_CHECKING:
    from posefit.geometry.camera import Camera
    from posefit.geometry.rig import Rig


def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="A camera file. FILE:NAME picks one of a rig.")],
    second: Annotated[
        Path, typer.Argument(metavar="B", help="Another calibration of the same camera or rig.")
    ],
    out: Out = None,
    size: Size = None,
) -> None:
    """Say whether two calibrations differ by more than their uncertainty, and map the difference in pixels."""
    from posefit.formats.camera_files import files_behind
    from posefit.formats.output import OutputFolder
    from posefit.formats.text import shortened
    from posefit.geometry.comparison import compare as compare_cameras
    from posefit.viewer.comparison import comparison_sentences
    from posefit.viewer.saving import save_figure

    a, b = read_cameras_with_size(first, size), read_cameras_with_size(second, size)
    if len(a.names) != len(b.names):
        problem = (
            f"has {len(b.names)} cameras, but {first} has {len(a.names)}. Pick one of a rig as FILE:NAME."
        )
        raise InputError(str(second), problem)
    b = _in_order_of(a, b)
    names = [f"compare-{index}.png" for index in range(len(a.names))] if a.names[1:] else ["compare.png"]
    with OutputFolder(out, "compare", [*files_behind(first), *files_behind(second)]) as output:
        output.reserve(names)
        for index, pair in enumerate(zip(a.cameras, b.cameras, strict=True)):
            found = compare_cameras(*pair)
            labels = [_label(path, rig, index) for path, rig in ((first, a), (second, b))]
            print_notes([_answer(a, b, index), ""])
            typer.echo(printable(f"A: {labels[0]}") + "\n" + printable(f"B: {labels[1]}") + "\n")
            typer.echo(_table(*pair) + "\n")
            print_notes([*comparison_sentences(found), *_extrinsics_sentences(a, b, index), ""])
            title = " and ".join(shortened(Path(label).name, 34) for label in labels)
            save_figure(found.plot(title), output.draft / names[index])
        typer.echo(printable(f"Wrote {', '.join(names)} to {output.publish()}"))


def _in_order_of(a: "Rig", b: "Rig") -> "Rig":
    """Cameras are matched by name where both rigs have the same names, and otherwise by their order."""
    from posefit.geometry.pose import SEVEN

    if set(a.names) != set(b.names):
        return b
    order = [b.names.index(name) for name in a.names]
    rig = b.from_poses(a.names, [b.cameras[i] for i in order], [b.poses[i] for i in order], b.in_metres)
    # The poses' deviations are relative to the first camera, and go if that changes.
    lenses = {name: {term: std for term, std in b.std[name].items() if term not in SEVEN} for name in b.std}
    return replace(rig, std=lenses if order[0] else b.std)


def _answer(a: "Rig", b: "Rig", index: int) -> str:
    from posefit.geometry.comparison import largest_difference

    if not (found := largest_difference(a, b, index)):
        return "The files state no uncertainty of a parameter that they share. posefit check tests one against photos."
    stating = [label for label, rig in (("A", a), ("B", b)) if rig.std.get(rig.names[index])]
    whose = "their uncertainty" if stating[1:] else f"{stating[0]}'s uncertainty (the other states none)"
    size = f"{found.deviations:.1f} standard deviations"
    if found.is_significant:
        return f"They differ by more than {whose}: {found.name} by {size}."
    untested = " Its pose in the rig lacks a shared uncertainty, and is not tested." * (
        index > 0 and not found.has_pose
    )
    return f"They agree within {whose}: {found.name} differs most, by {size}.{untested}"


def _label(path: Path, rig: "Rig", index: int) -> str:
    return str(path) if len(rig.names) == 1 else f"{path}:{rig.names[index]}"


def _table(*cameras: "Camera") -> str:
    names = [
        name
        for name in dict.fromkeys(cameras[0].names + cameras[1].names)
        if any(getattr(one, name) for one in cameras)
    ]
    rows = [
        [name, *(f"{one.terms[name]:.7g}" if name in one.terms else "-" for one in cameras)] for name in names
    ]
    return columns([["", "A", "B"], ["model", *(one.model for one in cameras)], *rows], "<>>")


def _extrinsics_sentences(a: "Rig", b: "Rig", index: int) -> list[str]:
    one, other = a.poses[index], b.poses[index]
    if index == 0 or one is None or other is None:
        return []
    lengths = (
        f"{math.hypot(*pose.position):.6g}{' m' * rig.in_metres}" for pose, rig in ((one, a), (other, b))
    )
    distances = "Its distance from the first camera is {} in A and {} in B".format(*lengths)
    return [f"{distances}, and its rotations differ by {one.angle_to(other):.3f}°."]
