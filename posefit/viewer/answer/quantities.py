"""A result's poses and lenses as quantities, for any job."""

import math
from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np

from posefit.geometry.pose import PLACE, SEVEN
from posefit.record import Record
from posefit.scene.constraints import ANGLES
from posefit.scene.entries import CameraEntry
from posefit.scene.result import Result, camera_of
from posefit.viewer.answer.parts import ROUGH, Block, Quantity, Table, Values, in_columns
from posefit.viewer.theme import decimals_for

_IN_PIXELS = ("fx", "fy", "cx", "cy")
_SYMBOLS = {"metre": "m", "foot": "ft", "US survey foot": "US ft"}


def length_units(result: Result) -> tuple[str, str, str]:
    """Of x, y and z. Empty where the points' unit is not known."""
    survey, scene = result.document.get("bundle", {}).get("survey") or {}, result.scene
    named = survey if "crs" in survey else result.document.get("location", {})
    if "vertical_unit" in named:
        names = named["horizontal_unit"], named["vertical_unit"]
    else:
        names = ("metre", "metre") if scene.in_metres or scene.origin else ("", "")
    across, up = (_SYMBOLS.get(name, name) for name in names)
    return across, across, up


def unit_phrase(result: Result) -> str:
    """For a title, where the lengths under it have no unit."""
    return "" if length_units(result)[0] else ", in the points' unit"


def state_of(result: Result, name: str, owner: str, std: float | None) -> str:
    """`owner` is the name's prefix where there are several: a camera's name, or `frame.NAME`."""
    names = {name, f"{owner}.{name}"}
    if names.intersection(result.frozen):
        return "frozen"
    return "undetermined" if names.intersection(result.undetermined) else "held" * (std == 0)


def root_sum_square(stds: Iterable[float | None]) -> float | None:
    """Of a vector's standard deviations, its RMS error. None if any is unknown."""
    known = [math.nan if std is None else std for std in stds]
    return None if math.isnan(total := math.hypot(*known)) else total


def position_std(pose: Record) -> float | None:
    return root_sum_square(pose.std[axis] for axis in "xyz")


def parameters(result: Result, pose: Record, names: Sequence[str]) -> list[Quantity]:
    """Of an entry of `poses` or of `alternatives`."""
    values = {**pose, **dict(zip("xyz", pose.position or [None] * 3, strict=True))}
    lengths, stds = length_units(result), pose.get("std", {})
    units = dict(zip(PLACE, (*lengths, "°", "°", "°"), strict=True))
    units |= dict.fromkeys(SEVEN[4:], "m" if result.scene.origin else lengths[0])
    owner = f"frame.{pose.get('frame')}"
    return [
        Quantity(name, values[name], std, units.get(name, ""), state_of(result, name, owner, std))
        for name in names
        for std in [stds.get(name)]
    ]


def position(result: Result, pose: Record) -> list[Quantity]:
    """As latitude, longitude and height where there are those, with standard deviations in metres."""
    east, north, up = local = parameters(result, pose, "xyz")
    if "lat" not in pose:
        return local
    return [
        north._replace(label="lat", value=pose.lat, unit="°", form=".7f", std_unit="m"),
        east._replace(label="lon", value=pose.lon, unit="°", form=".7f", std_unit="m"),
        up._replace(label="height", value=pose.height),
    ]


def placement(result: Result, title: str, pose: Record) -> Values:
    return Values(title, [position(result, pose), parameters(result, pose, ANGLES)])


def placement_cells(result: Result, pose: Record, std: float | None) -> list[Quantity]:
    """For a table, which has no room for a standard deviation beside each. A typical `std` rounds the position."""
    decimals = min(max(decimals_for(std) - 1, 0), 9) if std else 3
    cells = [each._replace(form=each.form or f".{decimals}f") for each in position(result, pose)]
    cells += [each._replace(form=".2f", unit="") for each in parameters(result, pose, ANGLES)]
    return [each._replace(std=None, state="") for each in cells]


def frame_table(result: Result, title: str, with_rms: bool) -> Table:
    """Frames that are not good come first. The standard deviations are of the whole position and rotation."""
    rows, unit = [], length_units(result)[0]
    typical = median([*filter(None, map(position_std, result.poses))] or [0.0])
    for pose in sorted(result.poses, key=lambda pose: pose.verdict == "good"):
        half_angle = root_sum_square(pose.std[name] for name in SEVEN[:4])  # |dq| is half the rotation
        cells = placement_cells(result, pose, typical)
        rows.append(
            [
                Quantity("frame", pose.frame),
                *cells[:3],
                Quantity("±", position_std(pose), unit=unit, form=ROUGH),
                *cells[3:],
                Quantity("±", half_angle and 2 * math.degrees(half_angle), unit="°", form=ROUGH),
                *[Quantity("rms px", pose.rms_px, form=".3g")] * with_rms,
                *[Quantity("verdict", pose.verdict)] * (result.verdict != "good"),
            ]
        )
    return Table(title, rows)


def intrinsics(result: Result, camera: CameraEntry) -> list[Quantity]:
    """A term that was held at 0 is left out, unless the user froze it."""
    terms = []
    for name, value in camera_of(camera).terms.items():
        std, is_in_pixels = camera.std.get(name), name in _IN_PIXELS
        state = state_of(result, name, camera.name, std)
        form = ".6g" if std == 0 else term_form(name, value)
        if value or state != "held":
            terms.append(Quantity(name, value, std, "px" * is_in_pixels, state, form))
    return terms


def field_of_view(entry: CameraEntry) -> str:
    """Across and down, from edge to edge through the principal point."""
    camera = camera_of(entry)
    if not camera.size:
        return "unknown"
    (width, height), cx, cy = camera.size, camera.cx, camera.cy
    rays = camera.unproject(np.array([[-0.5, cy], [width - 0.5, cy], [cx, -0.5], [cx, height - 0.5]]))
    off_axis = np.degrees(np.arctan2(np.hypot(rays[:, 0], rays[:, 1]), rays[:, 2]))
    angles = off_axis.reshape(2, 2).sum(axis=1)
    if np.isnan(angles).all() and not np.isnan(camera.unproject([[cx, cy]])).any():
        return "short of the edges"  # as a circular fisheye's is
    return " × ".join("unknown" if math.isnan(angle) else f"{angle:.1f}°" for angle in angles)


def lens_title(result: Result, camera: CameraEntry) -> str:
    name = f"{camera.name}: " * (len(result.cameras) > 1)
    size = ", {} × {} px, field of view {}".format(*camera.size, field_of_view(camera)) if camera.size else ""
    grid = " of {1} × {0} knots".format(*np.shape(camera.spline.knots)) if "spline" in camera else ""
    return f"{name}{camera.model} lens{grid}{size}"


def lens(result: Result, camera: CameraEntry, with_held: bool = True) -> Values:
    terms = [term for term in intrinsics(result, camera) if with_held or term.std != 0]
    linear, distortion = (
        [term for term in terms if (term.label in _IN_PIXELS) == own] for own in (True, False)
    )
    return Values(
        lens_title(result, camera),
        [*in_columns(linear, 1), *in_columns(distortion, 1 + (len(distortion) > 5))],
    )


def fitted_lenses(result: Result, with_held: bool = False) -> Block:
    """Several are a table, without their distortion. Empty if none was fitted."""
    cameras = [
        each for each in result.cameras if any(each.std.get(name) != 0 for name in camera_of(each).terms)
    ]
    if len(cameras) == 1:
        return lens(result, cameras[0], with_held)
    return Table("", [_lens_row(result, camera) for camera in cameras])


def _lens_row(result: Result, camera: CameraEntry) -> list[Quantity]:
    terms = {term.label: term for term in intrinsics(result, camera)}
    cells = [terms.get(name, Quantity(name, 0.0, 0.0, "px", "held")) for name in _IN_PIXELS]
    return [Quantity("camera", camera.name), *cells, Quantity("field of view", field_of_view(camera))]


def term_form(name: str, value: float) -> str:
    """Distortion terms are so correlated that, rounded to their own deviations, they would be another lens."""
    return "" if name in _IN_PIXELS else ".8f" if abs(value) < 1e-4 else ".5g"
