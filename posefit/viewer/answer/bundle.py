"""The answers of a bundle adjustment and of a reconstruction, with or without a survey."""

import math
from collections.abc import Sequence

import numpy as np

from posefit.scene.result import Result, pose_of
from posefit.scene.sections import DistanceEntry, SurveySection
from posefit.viewer.answer.parts import ROUGH, Answer, Block, Quantity, Table
from posefit.viewer.answer.quantities import fitted_lenses, length_units, position_std
from posefit.viewer.theme import counted, pixels_text

# In the order in which they are listed.
_ROLES = {
    "check": "check",
    "set_aside": "rejected",
    "control": "control",
    "unused": "unused",
}


def bundle(result: Result) -> Answer:
    adjusted = f"{counted(len(result.poses), 'frame')} and {counted(len(result.points), 'point')}"
    return _answer(
        result,
        f"Adjusted {adjusted} to {counted(result.bundle.observations, 'observation')}.",
        "Open points.ply to see the points.",
        "the model keeps its input's frame and unit",
    )


def reconstruction(result: Result) -> Answer:
    model = result.reconstruction
    points = f"{counted(model.points, 'point')}, each seen in {model.mean_track_length:.1f} on average"
    return _answer(
        result,
        f"{model.registered:,} of {counted(model.photos, 'photo')} are registered, with {points}.",
        "Open model/ in COLMAP, or give this folder to posefit locate as --model.",
        "the unit is the cameras' RMS distance from their centre, and z is about up",
    )


def _answer(result: Result, headline: str, next_step: str, own_frame: str) -> Answer:
    survey, gauge = result.bundle.survey, result.bundle.gauge
    distances = distance_table(result.bundle.get("distances", ()), length_units(result)[0])
    if not survey:
        scale = {6: "Lengths are in the distances' unit.", 7: f"Nothing fixes the scale: {own_frame}."}
        next_step += " To place the model in the world, give --control or --positions." * bool(gauge)
        return Answer(
            headline, [_precision(result), distances, fitted_lenses(result), scale.get(gauge, "")], next_step
        )
    if survey.points and not survey.check_rms:
        next_step += " To measure the accuracy, name some control points with --check."
    model = [_precision(result), fitted_lenses(result)]
    shown, details = ([_survey_points(result, survey)], model) if survey.points else (model, [])
    return Answer(
        headline,
        [_survey_errors(result, survey), *shown, *_survey_units(result, survey)],
        next_step,
        [*details, distances, _survey_noise(survey)],
    )


def _precision(result: Result) -> Table:
    """The standard deviations of whole positions. Those that are unbounded count as the largest."""
    unit, rows = length_units(result)[0], []
    for name, entries in ("cameras", result.poses), ("points", result.points):
        stds = [position_std(entry) for entry in entries if "std" in entry]
        if any(stds):
            sizes = np.array([math.inf if std is None else std for std in stds])
            cells = {"median": float(np.median(sizes)), "worst": float(sizes.max())}
            row = [
                Quantity(label, "unbounded" if size == math.inf else size, unit=unit, form=ROUGH)
                for label, size in cells.items()
            ]
            rows.append([Quantity("of the", name), *row])
    relative = ", relative to the model itself" * bool(result.bundle.gauge)
    return Table(f"Standard deviation of the positions{relative}", rows)


def _errors(
    result: Result, errors: Sequence[float | None], stds: Sequence[float | None] = (None,) * 3
) -> list[Quantity]:
    return [
        Quantity(axis, error, std, unit, form="" if std else ".4f")
        for axis, error, std, unit in zip("xyz", errors, stds, length_units(result), strict=True)
    ]


def _survey_errors(result: Result, survey: SurveySection) -> Table:
    control = [point.error for point in survey.points if point.role == "control"]
    squares = np.ma.masked_invalid(np.array(control, float).reshape(-1, 3) ** 2)
    groups = {
        counted(sum(point.role == "check" for point in survey.points), "check point"): survey.check_rms,
        counted(len(control), "control point"): np.sqrt(squares.mean(axis=0)).tolist() if control else None,
        counted(sum(each.used for each in survey.positions), "camera position"): survey.position_rms,
    }
    return Table(
        "", [[Quantity("RMS error at", name), *_errors(result, rms)] for name, rms in groups.items() if rms]
    )


def _survey_points(result: Result, survey: SurveySection) -> Table:
    """By role, and then the largest error first."""
    points = sorted(
        survey.points,
        key=lambda point: (list(_ROLES).index(point.role), -math.hypot(*filter(None, point.error))),
    )
    rows = [
        [
            Quantity("point", point.point),
            Quantity("role", _ROLES[point.role]),
            Quantity("marks", point.marks),
            *_errors(result, point.error, point.std),
        ]
        for point in points
    ]
    return Table("Errors, fitted minus measured", rows)


def _survey_noise(survey: SurveySection) -> str:
    if survey.mark_sigma_px is None:
        return ""
    marks = f"The marks show a noise of {pixels_text(survey.mark_sigma_px)}"
    noise = survey.get("control_sigma")
    return f"{marks}, and the control one of {noise:.2g} m in each coordinate." if noise else f"{marks}."


def _survey_units(result: Result, survey: SurveySection) -> list[str]:
    """Empty for a result that was saved before units were recorded."""
    origin = result.document.get("origin")
    if "crs" not in survey:
        return []
    local = "in metres" + (
        f" east, north and up from lat {origin.lat:.7f}, lon {origin.lon:.7f}" if origin else ""
    )
    if survey.crs is None:
        return [f"Coordinates and errors are {local}."]
    across, up = (
        unit.replace("metre", "metres").replace("foot", "feet")
        for unit in (survey.horizontal_unit, survey.vertical_unit)
    )
    units = f"x, y and z in {up}" if across == up else f"x and y in {across}, z in {up}"
    if origin:
        world = f"That system is not Cartesian, so the quaternions, translations, model and points.ply are {local}."
    else:
        offset = max(math.dist(pose_of(pose).position, pose.position) for pose in result.poses)
        world = f"The translations and the model are Cartesian, and so up to {offset:.3f} {up} off the map."
        world *= round(offset, 3) > 0
    return [f"Positions and errors are in {survey.crs}: {units}.", world]


def distance_table(distances: Sequence[DistanceEntry], unit: str) -> Block:
    rows = [
        [
            *(Quantity(label, bar[key]) for label, key in (("from", "a"), ("to", "b"), ("role", "role"))),
            Quantity("measured", bar.distance, bar.sigma, unit),
            Quantity("error", bar.error, unit=unit, form=".4f"),
        ]
        for bar in sorted(distances, key=lambda bar: bar.role == "used")
    ]
    return Table("Distances, fitted minus measured", rows)
