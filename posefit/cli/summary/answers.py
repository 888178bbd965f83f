"""The summaries of jobs whose answer is a few lines: hand-eye, a map, a check, a reconstruction and a track."""

from posefit.cli.summary.cells import MOST_LINES, fixed
from posefit.cli.summary.findings import notes_text, verdict_text
from posefit.cli.terminal import columns, paragraph
from posefit.errors import listed
from posefit.record import Record
from posefit.scene.result import Result
from posefit.viewer import hand_eye_text, map_text
from posefit.viewer.survey_units import survey_units
from posefit.viewer.theme import check_answer, counted, with_std


def hand_eye_summary(result: Result) -> str:
    answer = [
        paragraph(hand_eye_text.setup_text(result)),
        columns(hand_eye_text.transform_rows(result), "<<>>>>"),
    ]
    facts = [*map(paragraph, hand_eye_text.facts(result)), notes_text(result)]
    return "\n".join([*answer, "", *facts, "", verdict_text(result)])


def map_summary(result: Result) -> str:
    """The table gets the lines that the rest leaves."""
    count, rejected = (
        len(result.map.markers),
        len({(each.frame, each.point[:-2]) for each in result.outliers}),
    )
    facts = [
        map_text.distances_text(result),
        f"Rejected: {counted(rejected, 'view')} of markers." * bool(rejected),
        f"Not used: {listed([entry.input for entry in result.skipped], 2)}." * bool(result.skipped),
        f"Taken as exact: {'; '.join(result.exact)}.",
    ]
    opening = paragraph(map_text.headline(result))
    closing = [
        paragraph(" ".join(filter(None, facts))),
        f"In the result's folder, track it with --board {map_text.board_string(result)}",
    ]
    closing += ["", verdict_text(result)]
    room = max(MOST_LINES - 3 - "\n".join([opening, *closing]).count("\n"), 3)
    rows = map_text.marker_rows(result, count if count <= room else room - 1)
    more = [f"  The other {count - len(rows) + 1:,} are more certain."] * (count > room)
    return "\n".join([opening, columns(rows, (">" * 9 + "<")[: len(rows[0])]), *more, "", *closing])


def check_summary(result: Result) -> str:
    rows = [["camera", "part", "change px", "std", "tolerance", ""]]
    for camera in result.check.cameras:
        parts = [
            (
                "lens",
                camera.lens,
                f"focal length {camera.focal_change:+.2%}, centre {camera.principal_point_px:.1f} px",
            )
        ]
        parts += (
            [
                ("in the rig", camera.in_rig, f"as a rotation of {camera.rotation:.2f}°"),
                ("its roll", camera.roll, "over the whole image"),
            ]
            if "in_rig" in camera
            else []
        )
        for part, change, detail in parts:
            sizes = (fixed(size, 2) for size in (change.change_px, change.std_px, camera.tolerance_px))
            rows.append([camera.name, part, *sizes, detail])
    opening = paragraph(
        f"{check_answer(result.verdict)} The board was seen in {counted(len(result.poses), 'frame')}."
    )
    return "\n\n".join([opening, columns(rows, "<<>>><"), notes_text(result), verdict_text(result)])


def reconstruction_summary(result: Result, sentences: list[str]) -> str:
    verdict, *warnings = verdict_text(result).split("\n")
    answer = "\n".join(map(paragraph, filter(None, [*sentences, survey_units(result)]))).split("\n")
    room = max(MOST_LINES - 1 - len(answer), 3)
    if len(warnings) > room:
        warnings[room - 1 :] = ["  ... result.json has the rest."]
    return "\n".join(
        [verdict, *answer, *warnings] if result.verdict == "good" else [verdict, *warnings, *answer]
    )


def track_summary(totals: Record) -> str:
    track = totals.track
    tally = [f"{count:,} {verdict}" for verdict, count in track.verdicts.items()]
    lines = [f"{counted(track.frames, 'frame')}: {', '.join(tally)}."]
    if robot := track.get("robot"):
        position = ", ".join(f"{name} {with_std(robot[name], robot.std[name])}" for name in ("x", "y"))
        facing = f"yaw {with_std(robot.yaw, robot.std.yaw)}°"
        lines.append(f"The robot's last good pose, in frame {robot.frame}: {position}, {facing}.")
    if missing := track.frames - sum(track.verdicts.values()):
        more = (
            f" and {track.gaps - len(track.first_gaps):,} more gaps"
            if track.gaps > len(track.first_gaps)
            else ""
        )
        lines.append(f"No pose in {missing:,}: {', '.join(track.first_gaps)}{more}.")
    lines.append(f"The largest rotation between neighbouring frames is {track.largest_turn:.2f}°.")
    lines.append(f"Taken as exact: {'; '.join(totals.exact)}.")
    return "\n".join([*map(paragraph, lines), "", verdict_text(totals)])
