"""The answers of a camera's or a rig's calibration, and of a check of one."""

import math
import re

import numpy as np

from posefit.errors import listed
from posefit.inference.thresholds import LIT_ANGLE, WIDEST_PROJECTION_ERROR
from posefit.scene.result import Result, camera_of
from posefit.scene.sections import CalibratedCamera, ChangeEntry, CheckedCamera, RigSection
from posefit.viewer.answer.parts import Answer, Block, Quantity, Table
from posefit.viewer.answer.quantities import fitted_lenses, lens, placement_cells
from posefit.viewer.theme import check_answer, counted, pixels_text

_VIDEO_FRAMES = re.compile(r"[\d,]+ of the [\d,]+ frames of ")  # among the skipped inputs
_VIDEO_FRAME = re.compile(r"#\d+$")
_NINTHS = ["top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right"]


def calibration(result: Result) -> Answer:
    maps, rig = result.calibration.cameras, result.calibration.get("rig")
    least = min(maps, key=lambda each: each.coverage, default=None)
    lenses = fitted_lenses(result, with_held=True)
    facts = [_error(result), coverage(result, least) if least else ""]
    next_step = "Give camera.yaml to posefit undistort, track or convert."
    if least and least.coverage < 1 and (where := least.get("least_covered")):
        next_step += f" To improve it, add photos near the {where}."
    if not rig:
        return Answer("", [lenses, *facts], next_step)
    return Answer(
        "",
        [lenses, _baselines(rig), _world(result), *facts],
        next_step,
        [
            _extrinsics(result),
            *(lens(result, camera) for camera in result.cameras),
            *(coverage(result, each) for each in maps if each is not least),
            *_rig_checks(rig),
        ],
    )


def _photos_used(result: Result) -> str:
    """A video's frames are only sampled, so their total would mislead."""
    used = len(result.scene.frames)
    if any(_VIDEO_FRAME.search(frame.name) for frame in result.scene.frames) or any(
        _VIDEO_FRAMES.match(entry.input) for entry in result.skipped
    ):
        return f"{counted(used, 'frame')} of video"
    unused = sum(not entry.input.startswith("point ") for entry in result.skipped)
    return f"{used:,} of {counted(used + unused, 'photo')}"


def _error(result: Result) -> str:
    held_out = result.calibration.held_out_rms_px
    error = f"The reprojection error is {pixels_text(result.rms_px)} RMS in {_photos_used(result)}"
    return f"{error}." if held_out is None else f"{error}, and {pixels_text(held_out)} held out."


def coverage(result: Result, maps: CalibratedCamera) -> str:
    """Where the lens is extrapolated, the size of the error means little."""
    from posefit.tasks.calibration import maps as grids  # a lone pose is spared its imports

    name = f"{maps.name}: " * (len(result.cameras) > 1)
    text = f"{name}The board covered {maps.coverage:.0%} of the image."
    camera = camera_of(next(entry for entry in result.cameras if entry.name == maps.name))
    box, std = np.array(maps.box), np.array(maps.uncertainty_px, float)
    pixels = grids.grid_pixels(box, (len(std), len(std[0])))
    is_lit = (camera.unproject(pixels)[:, 2] > math.cos(LIT_ANGLE)) & ~np.isnan(std.ravel())
    if not is_lit.any():
        return text
    pixels, std, limit = pixels[is_lit], std.ravel()[is_lit], WIDEST_PROJECTION_ERROR * grids.diagonal_of(box)
    median, worst = (float(f"{size:.2g}") for size in (np.median(std), std.max()))
    where = _NINTHS[grids.cell_of(pixels, box, (3, 3))[std.argmax()]]
    text += f" The lens is uncertain by {median:g} px at the median"
    if std.max() <= limit:
        return f"{text}, and by {worst:g} px at worst, at the {where}."
    share = f"{max(np.mean(std > limit), 0.01):.0%}"
    return f"{text}, and by over {limit:.0f} px in {share} of the image, most at the {where}: do not measure there."


def _baselines(rig: RigSection) -> Table:
    rows = [
        [
            Quantity("pair", " - ".join(pair.cameras)),
            Quantity("baseline", pair.length, pair.std, "m" if rig.in_metres else "board's unit"),
            Quantity("angle", pair.angle, unit="°", form=".2f"),
            Quantity("frames", pair.frames),
            Quantity("epipolar error", pair.epipolar_rms_px, unit="px", form=".3g"),
        ]
        for pair in sorted(rig.baselines, key=lambda pair: not pair.frames)
    ]
    return Table("", rows)


def _world(result: Result) -> Block:
    if "world_frame" not in result.document:
        return ""
    heading = f"on board {result.world_frame}"
    return Table(
        "",
        [
            [Quantity(heading, each.name), *placement_cells(result, each.world, None)]
            for each in result.cameras
        ],
    )


def _extrinsics(result: Result) -> Table:
    unit = "m" * result.calibration.rig.in_metres
    rows = [
        [
            Quantity("camera", camera.name),
            Quantity("views", camera.views),
            Quantity("rms px", camera.rms_px, form=".3g"),
            *(Quantity(axis, camera.position[k], camera.std[axis], unit) for k, axis in enumerate("xyz")),
        ]
        for camera in result.cameras
    ]
    return Table(f"Positions in the frame of {result.cameras[0].name}", rows)


def _rig_checks(rig: RigSection) -> list[str]:
    checks, unit = [], " m" * rig.in_metres
    if board := rig.board:
        checks.append(
            f"Over {counted(board.frames, 'frame')}, the rig measures the board as {board.measured_size:.5g}{unit} "
            f"across, against {board.size:.5g}{unit} as stated, and its corners as off by {board.rms_error:.2g}{unit} "
            "RMS. The stated size sets the rig's scale, so this cannot show a misprinted size."
        )
    titles = "Detected from the board's opposite end, and reordered", "Unsynchronised, and rejected"
    for title, views in zip(titles, (rig.turned, rig.out_of_step), strict=True):
        names = [f"{view.camera}/{view.frame}" for view in views]
        checks += [f"{title}: {listed(names, 40)}."] if names else []
    return checks


def check(result: Result) -> Answer:
    lenses, poses = [], []
    for camera in result.check.cameras:
        focal = Quantity("focal length", 100 * camera.focal_change, unit="%", form="+.2f")
        centre = Quantity("principal point", camera.principal_point_px, unit="px", form=".1f")
        lenses.append([*_change(camera, camera.lens), focal, centre])
        if "in_rig" in camera:
            rotation = Quantity("rotation", camera.rotation, unit="°", form=".2f")
            roll = Quantity("roll", camera.roll.change_px, camera.roll.std_px, "px")
            stretch = camera.baseline_change and 100 * camera.baseline_change
            poses.append(
                [
                    *_change(camera, camera.in_rig),
                    roll,
                    rotation,
                    Quantity("baseline", stretch, unit="%", form="+.2f"),
                ]
            )
    return Answer(
        check_answer(result.verdict),
        [
            Table("The lens, against the stored one", lenses),
            Table("The pose in the rig, against the stored one", poses),
            f"The board was seen in {counted(len(result.poses), 'frame')}.",
        ],
        "Keep the calibration. Check it again after a knock, or a change of zoom or focus.",
    )


def _change(camera: CheckedCamera, change: ChangeEntry) -> list[Quantity]:
    return [
        Quantity("camera", camera.name),
        Quantity("change", change.change_px, change.std_px, "px"),
        Quantity("tolerance", camera.tolerance_px, unit="px", form=".2f"),
    ]
