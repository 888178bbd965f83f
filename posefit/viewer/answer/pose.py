"""The answers that are poses: of one photo or many, of photos located in a model, and of a track."""

from collections import Counter
from collections.abc import Mapping

from posefit.geometry.pose import SEVEN
from posefit.inference.findings import Verdict
from posefit.record import Record
from posefit.scene.result import Result, pose_of
from posefit.viewer.answer.parts import ROUGH, Answer, Block, Quantity, Table, Values
from posefit.viewer.answer.quantities import (
    fitted_lenses,
    frame_table,
    length_units,
    parameters,
    placement,
    placement_cells,
    position_std,
    unit_phrase,
)
from posefit.viewer.theme import counted


def pose(result: Result) -> Answer:
    if len(result.poses) > 1:
        return _poses(result)
    entry = result.poses[0]
    if entry.rms_px is None:
        return Answer("No pose was found that has every point in view.", [], "")
    transform = Values(
        "cam_from_world", [parameters(result, entry, names) for names in (SEVEN[:4], SEVEN[4:])]
    )
    others = [fitted_lenses(result), _alternatives(result, entry)]
    if "lat" not in entry:
        camera = placement(result, f"The camera in the world{unit_phrase(result)}", entry)
        return Answer("", [camera, transform, *others], "See in the overlay that each dot sits in its ring.")
    origin = f"In metres east, north and up from {result.origin.lat:.7f}, {result.origin.lon:.7f}"
    return Answer(
        "",
        [
            placement(result, "Where the photo was taken, with its heading clockwise from north", entry),
            *others,
        ],
        f"Paste {entry.lat:.7f}, {entry.lon:.7f} into a map.",
        [Values(origin, [parameters(result, entry, "xyz")]), transform],
    )


def _alternatives(result: Result, entry: Record) -> Table:
    rows = [
        [
            Quantity("alternative", str(number)),
            Quantity("rms px", other.rms_px, form=".4g"),
            Quantity("away", pose_of(entry).angle_to(pose_of(other)), unit="°", form=".1f"),
            *placement_cells(result, other, position_std(entry)),
        ]
        for number, other in enumerate(entry.alternatives, start=1)
    ]
    return Table("", rows)


def _tally(verdicts: Mapping[Verdict, int]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in Counter(verdicts).most_common())


def _poses(result: Result) -> Answer:
    return Answer(
        f"Frames: {_tally(Counter(entry.verdict for entry in result.poses))}.",
        [
            frame_table(result, f"The camera in the world{unit_phrase(result)}", with_rms=False),
            fitted_lenses(result),
        ],
        "Read each frame's pose and standard deviations from poses in result.json.",
    )


def location(result: Result) -> Answer:
    photos, unit = result.location.photos, "" if length_units(result)[0] else ", in the model's unit"
    located = sum(entry.verdict == "good" for entry in result.poses)
    given = len(photos) + sum(entry.input.startswith("photo ") for entry in result.skipped)
    inliers, matches = (sum(photo[key] for photo in photos) for key in ("inliers", "matches"))
    blocks: list[Block] = []
    if located and len(photos) == 1:
        blocks = [placement(result, f"Where {photos[0].frame} was taken{unit}", result.poses[0])]
    elif located:
        blocks = [frame_table(result, f"Where they were taken{unit}", with_rms=False)]
    rows = [
        [
            Quantity("photo", photo.frame),
            *(Quantity(key, photo[key]) for key in ("matches", "inliers")),
        ]
        for photo in photos
    ]
    return Answer(
        f"Located {located:,} of {counted(given, 'photo')}, in which {inliers:,} of {matches:,} matches agree.",
        [*blocks, fitted_lenses(result) if located else ""],
        "Read each photo's cam_from_world, in the model's frame, from poses in result.json.",
        [Table("", rows)],
    )


def track(result: Result) -> Answer:
    totals, unit = result.track, length_units(result)[0]
    blocks: list[Block] = []
    if robot := totals.get("robot"):
        columns = [
            [
                Quantity(name, robot[name], robot.std[name], own, "held" * (robot.std[name] == 0))
                for name in names
            ]
            for names, own in (("xyz", unit), (("yaw", "pitch", "roll"), "°"))
        ]
        blocks.append(Values(f"The robot's last good pose, in frame {robot.frame}", columns))
    elif last := totals.get("last_good"):
        title = f"The camera's last good pose, in frame {last.frame}{unit_phrase(result)}"
        blocks.append(placement(result, title, last))
    if largest := totals.get("largest_position_std"):
        std = Quantity("", largest, unit=unit, form=ROUGH)
        blocks.append(f"In the good frames, the camera's position is uncertain by {std} at most.")
    blocks.append(f"The largest rotation between neighbouring frames is {totals.largest_turn:.2f}°.")
    if missing := totals.frames - sum(totals.verdicts.values()):
        more = totals.gaps - len(totals.first_gaps)
        gaps = ", ".join(totals.first_gaps) + f" and {more:,} more gaps" * bool(more)
        blocks.append(f"No pose in {missing:,}: {gaps}.")
    return Answer(
        f"{counted(totals.frames, 'frame')}: {_tally(totals.verdicts)}.",
        blocks,
        "Read each frame's pose and standard deviations from track.csv.",
    )
