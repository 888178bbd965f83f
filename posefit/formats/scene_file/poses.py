"""A scene's `pose`, `poses` and `priors`, as quaternion and translation, or as position and angles."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from posefit.errors import InputError, suggestion
from posefit.formats.scene_file.points import DEGREE_RANGES, GEODETIC, Points, not_degrees
from posefit.formats.scene_file.source import SceneFile, some_of
from posefit.formats.table import Table
from posefit.formats.yaml_file import Number, Positive, Section, Triple
from posefit.formats.yaml_values import Key
from posefit.geometry.pose import PLACE, SEVEN, Pose
from posefit.geometry.rotation import quaternion_from_rvec
from posefit.scene.geodesy import Origin
from posefit.scene.scene import Scene

InitialPose = dict[str, float]

_VECTORS = {name: tuple(f"{name}_{axis}" for axis in "xyz") for name in ("rvec", "tvec")}
_RVEC, _TVEC = _VECTORS.values()
_FORMS = (SEVEN, (*_RVEC, *_TVEC), PLACE, (*GEODETIC, *PLACE[3:]))
_COLUMNS = tuple(dict.fromkeys(name for form in _FORMS for name in form))
_KEYS = (*SEVEN, *_VECTORS, *PLACE, *GEODETIC)
_AXIS_OF = {"lon": "x", "lat": "y", "height": "z"}
_ONE_FORM = (
    "Give qw qx qy qz tx ty tz, or rvec and tvec, "
    "or x y z heading pitch roll (with lat lon height for x y z, if the points have them)."
)


class _Prior(Section):
    value: Number
    sigma: Positive


def read_initial_poses(file: SceneFile, points: Points, frame_names: Sequence[str]) -> list[InitialPose]:
    """An initial guess for each frame: its row of `poses`, or else `pose`. Either may be partial or empty."""
    shared = _from_yaml(file, points, ("pose",)) if file.at("pose") is not None else {}
    own = _from_table(file, points) if file.at("poses") is not None else {}
    observed = set(frame_names)
    if own and observed.isdisjoint(own):
        raise file.error(
            f"its frames ({some_of(list(own))}) match none that is observed ({some_of(frame_names)}). "
            "Use the same names in both.",
            "poses",
        )
    file.skipped += [
        (f"frame {name}", "it has a pose, but no observations") for name in own if name not in observed
    ]
    return [own.get(name) or shared for name in frame_names]


def with_initial_pose(scene: Scene, values: InitialPose, place: str) -> Scene:
    """`values`, named as in a table, over each frame's initial guess. The rest of that stays if it is of their form."""
    for name in values.keys() - set(_COLUMNS):
        raise InputError(place, f"{name!r} is not a value of a pose. {suggestion(name, _COLUMNS)}")
    if _mixes_forms(values):
        raise InputError(place, f"mixes forms: {', '.join(values)}. {_ONE_FORM}")
    try:
        given = _as_initial_pose(values, Points(list(scene.point_names), scene.points, origin=scene.origin))
    except InputError as error:
        raise InputError(f"{place} {error.place}", error.problem) from None
    merged = ({**frame.start, **given} for frame in scene.frames)
    starts = (given if _mixes_forms(start) else start for start in merged)
    frames = (replace(frame, start=start) for frame, start in zip(scene.frames, starts, strict=True))
    return replace(scene, frames=tuple(frames))


def read_priors(file: SceneFile, points: Points) -> dict[str, dict[str, float]]:
    if file.at("priors") is None:
        return {}
    priors = file.read(dict[str, _Prior], "priors")
    with file.placing("priors"):
        values = _in_local_axes({name: prior.value for name, prior in priors.items()}, points)
    names = local_names(priors, points.origin)
    return {
        name: {"value": values[name], "sigma": prior.sigma}
        for name, prior in zip(names, priors.values(), strict=True)
    }


def local_names(names: Iterable[str], origin: Origin | None) -> tuple[str, ...]:
    """In a world of latitude and longitude, `lon`, `lat` and `height` are other names for x, y and z."""
    return tuple(_AXIS_OF.get(name, name) if origin else name for name in names)


def read_complete_pose(file: SceneFile, keys: tuple[Key, ...]) -> Pose:
    """A camera's `cam_from_rig`."""
    values = _from_yaml(file, Points([], np.zeros((0, 3))), keys)
    with file.placing(*keys):
        if values.keys() == set(SEVEN):
            return Pose(**values)
        if values.keys() == set(PLACE):
            return Pose.from_place(**values)
    raise file.error("is only part of a pose. Give all of qw qx qy qz tx ty tz, or rvec and tvec.", *keys)


def _from_yaml(file: SceneFile, points: Points, keys: tuple[Key, ...]) -> InitialPose:
    values: InitialPose = {}
    for key in file.keys_at(*keys, known=_KEYS, part_of="a pose"):
        if key in _VECTORS:
            vector = file.read(Triple[Number], *keys, key)
            values.update(zip(_VECTORS[key], vector, strict=True))
        else:
            values[key] = file.read(Number, *keys, key)
    if _mixes_forms(values):
        raise file.error(f"mixes forms: {', '.join(file.at(*keys))}. {_ONE_FORM}", *keys)
    with file.placing(*keys):
        return _as_initial_pose(values, points)


def _from_table(file: SceneFile, points: Points) -> dict[str, InitialPose]:
    headers = [("frame", *form) for form in _FORMS] + [("frame", name) for name in _COLUMNS]
    table = Table(file.file_at("poses"), headers)
    columns = max(([name for name in form if name in table] for form in _FORMS), key=len)
    # A table may repeat a whole pose in another form, but a partial pose must have no other columns.
    extra_columns = [*table.ignored, *(name for name in _COLUMNS if name in table and name not in columns)]
    if extra_columns and tuple(columns) not in _FORMS:
        raise table.header_error(
            f"the column {extra_columns[0]!r} does not go with {', '.join(columns)}. "
            "Give the columns of one form of pose, and remove or rename the others."
        )
    initial_poses = {}
    rows = table.numbers(columns, may_be_empty=True).tolist()
    for row, frame in enumerate(table.unique_names("frame")):
        values = {
            name: value for name, value in zip(columns, rows[row], strict=True) if not math.isnan(value)
        }
        try:
            initial_poses[frame] = _as_initial_pose(values, points)
        except InputError as error:
            raise table.error(row, error.place if error.place in table else "frame", error.problem) from None
    return initial_poses


def _as_initial_pose(values: InitialPose, points: Points) -> InitialPose:
    if all(values.get(name) == 0 for name in SEVEN[:4]):
        raise InputError("qw", "makes a quaternion of length 0. For no rotation, give qw = 1.")
    start = {name: value for name, value in values.items() if name not in (*_RVEC, *_TVEC)}
    if _has_all(values, _RVEC):
        x, y, z = (values[name] for name in _RVEC)
        start.update(zip(SEVEN[:4], quaternion_from_rvec((x, y, z)), strict=True))
    start.update({name: values[part] for name, part in zip(SEVEN[4:], _TVEC, strict=True) if part in values})
    return _in_local_axes(start, points)


def _in_local_axes(values: Mapping[str, float], points: Points) -> InitialPose:
    """`values` with lat, lon and height as y, x and z. A height alone is taken at the origin."""
    given = [name for name in GEODETIC if name in values]
    if not given:
        return dict(values)
    if points.origin is None:
        raise InputError(given[0], "needs points that are given as lat, lon and height. Use x, y and z.")
    for name in given:
        low, high = DEGREE_RANGES.get(name, (-math.inf, math.inf))
        if not low <= values[name] <= high:
            raise InputError(name, not_degrees(name))
        if _AXIS_OF[name] in values:
            raise InputError(name, f"is given as well as {_AXIS_OF[name]}. Keep one of the two.")
    if _has_all(values, GEODETIC[:2]):
        height = values["height"] if "height" in values else np.nanmean(points.coordinates[:, 2])
        position = points.origin.to_local(np.array([[values["lat"], values["lon"], height]]))[0]
        local = dict(zip("xyz", position.tolist(), strict=True))
    else:
        local = {"z": values["height"]}
    others = {name: value for name, value in values.items() if name not in given}
    return others | {_AXIS_OF[name]: local[_AXIS_OF[name]] for name in given}


def _mixes_forms(values: InitialPose) -> bool:
    return not any(values.keys() <= set(form) for form in _FORMS)


def _has_all(values: Mapping[str, float], names: Sequence[str]) -> bool:
    """Whether all of `names` are given. Only some of them is an error."""
    given = [name for name in names if name in values]
    if given and len(given) < len(names):
        raise InputError(given[0], f"is not enough. Give {' and '.join(names)} together.")
    return bool(given)
