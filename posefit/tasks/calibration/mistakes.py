"""Mistakes that leave a calibration's residuals small: two zooms, several cameras' photos, or a wrong size."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from posefit.adjustment.fit import Adjustment
from posefit.adjustment.splits import FEWEST_FRAMES, SplitTests, has_uneven_views
from posefit.errors import listed
from posefit.geometry.lenses.models import FX, FY, LINEAR
from posefit.inference.assumptions import shift_matters
from posefit.inference.thresholds import MOST_REJECTED
from posefit.runtime.arrays import Floats


def mixed_photos(fit: Adjustment, names: Sequence[str]) -> Iterator[str]:
    """Of one camera's fit: whether its photos have several lenses between them."""
    terms, lens, count = fit.problem.terms[0], fit.state.lenses[0], len(fit.state.frames)
    are_numbered = all(name.isdecimal() for name in names)
    if not (count > 2 and {"f", "fx"} & set(terms)) or (are_numbered and not has_uneven_views(fit)):
        return
    tests = SplitTests(fit)
    firsts = np.flatnonzero(np.diff(tests.group, prepend=-1)).tolist()
    names, is_used = [names[frame] for frame in firsts], np.bincount(tests.group, fit.frame_counts) > 0
    linear = [k for k, term in enumerate(terms) if term in ("f", *LINEAR)]
    for parts in () if are_numbered else _groupings(names):
        kinds, examples = np.unique(parts, return_index=True)
        split = tests.best(kinds[:, None] == parts, np.eye(len(terms)), FEWEST_FRAMES)
        if split and shift_matters(0.0, np.abs(split.change[linear]).max() / lens[FX]):
            fix = "Calibrate each by itself, or all as a rig, with --camera NAME=FILES."
            named = listed([names[k] for k in examples])
            yield f"Photos such as {named} look to be from different cameras or lenses. {fix}"
            return
    zoom = np.array([{"f": lens[FX], "fx": lens[FX], "fy": lens[FY]}.get(term, 0.0) for term in terms])
    ranks = tests.own_changes(zoom).argsort().argsort()
    longer = ranks >= np.arange(1, len(ranks))[:, None]
    if (split := tests.best(longer, zoom[None], 1)) and shift_matters(change := float(split.change[0]), 0.0):
        is_other = longer[split.candidate] & is_used
        if is_other.sum() > is_used.sum() / 2:
            is_other, change = is_used & ~is_other, -change
        named = listed([f"{name} ({change:+.0%})" for name in itertools.compress(names, is_other)])
        fix = "Calibrate each zoom and focus from its own photos."
        yield f"The focal length differs from the usual one in {named}. {fix}"


def _groupings(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each word or number of the names that takes only a few values, as `left` and `right` do."""
    for parts in zip(*(re.findall(r"\d+|[^\W\d_]+", name) for name in names), strict=False):
        counts = Counter(parts).values()
        if len(counts) > 1 and min(counts) >= FEWEST_FRAMES:
            yield parts


def wrong_size(size: tuple[int, int] | None, pixels: Floats) -> Iterator[str]:
    if not (size and (is_past := pixels > (size[0] + 1.0, size[1] + 1.0)).any()):
        return
    if (pixels <= (size[1] + 1.0, size[0] + 1.0)).all():
        yield (
            f"Some pixels lie outside the {size[0]}×{size[1]} image, and none would with its sides exchanged. "
            "Give the size as width and height, and each pixel as column and row."
        )
    elif (share := is_past.any(axis=1).mean()) > MOST_REJECTED:
        width, height = pixels.max(axis=0)
        cause = f"{share:.0%} of the pixels lie outside the {size[0]}×{size[1]} image, to {width:.0f}, {height:.0f}."
        yield f"{cause} Give the size of the images that they were measured in."
