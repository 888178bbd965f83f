"""Where two edges cross: the corners of a chessboard, a ChArUco board or an AprilGrid.

The image is point-symmetric about such a junction, whatever the perspective, blur or response curve.
So we take profiles across an edge at equal distances on both sides of the corner, mirror one onto
the other, and move the corner until they agree:

    shift = Σ w(t) (ahead(t) − behind(−t)) / (2 Σ w(t) slope(t))

The weight w is a Gaussian. It starts wide, which draws in a start several pixels off, and narrows to
the edge's own blur. Where there is room its mean is taken out, which cancels uneven light. The strips
follow the edge's bend, so that a wide lens leaves no bias.
"""

import math

import numpy as np

from posefit.detection.images import Grey
from posefit.detection.sampling import PROFILE, bell, grey_at, is_finite, room_at
from posefit.engine.arrays import Floats
from posefit.engine.compiled import kernel, routine

_FEW_PROFILES, _MOST_PROFILES = 8, 48  # along one arm
_MOST_STEPS = 14
_NARROWEST = 1.1  # px; a narrower weight would feel the pixel grid
_MOST_SAG = 0.15  # px
_NEARLY, _SETTLED = 0.05, 0.004  # px

# What is known of each axis's pair of arms: the weight's width and the edge's blur, in pixels; the edge's
# contrast; the rms difference between the arms; and the light's relative gain for each unit along them.
_WIDTH, _BLUR, _CONTRAST, _MISFIT, _LIGHT = range(5)


@kernel
def refine_junctions(
    image: Grey, starts: Floats, tangents: Floats, bends: Floats, reach: tuple[float, float], final: bool
) -> tuple[Floats, Floats, Floats]:
    """Each junction's (pixel, contrast, asymmetry).

    Near corner i, the board's axis a runs through `pixel + s tangents[i, a] + s² bends[i, a]`. `reach`
    is how far the print is symmetric, along an edge and across it, in the unit of s. A first pass
    takes starts that are most of that reach off; the `final` one takes its result, and every pixel.

    The contrast is positive where the quadrant between the two positive axes is dark. The asymmetry
    is near 0 at a junction and about 1 at a lone square's corner; it is infinite where none was found.
    """
    pixels = starts.copy()
    contrasts, asymmetries = np.zeros(len(starts)), np.full(len(starts), np.inf)
    work, arms = np.empty((5, PROFILE)), np.empty((2, 5))
    for i in range(len(starts)):
        if _settle(image, pixels[i], tangents[i], bends[i], reach, final, arms, work):
            contrast_x, contrast_y = arms[0, _CONTRAST], arms[1, _CONTRAST]
            if contrast_x * contrast_y > 0:
                contrasts[i] = (contrast_x + contrast_y) / 2
                asymmetries[i] = max(arms[0, _MISFIT] / abs(contrast_x), arms[1, _MISFIT] / abs(contrast_y))
    return pixels, contrasts, asymmetries


@routine
def _settle(
    image: Grey,
    pixel: Floats,
    tangents: Floats,
    bends: Floats,
    reach: tuple[float, float],
    final: bool,
    arms: Floats,
    work: Floats,
) -> bool:
    arms[:] = 0.0
    for axis in range(2):
        arms[axis, _WIDTH] = max((0.1 if final else 0.5) * reach[1] * _depth(tangents, axis), _NARROWEST)
    moved_x = moved_y = 0.0
    profiles = _FEW_PROFILES
    for _ in range(_MOST_STEPS):
        change = 0.0
        for axis in range(2):
            width = arms[axis, _WIDTH]
            shift = _compare_arms(image, pixel, tangents, bends, axis, reach, profiles, arms, work)
            if not is_finite(shift):
                return False
            change = max(change, abs(shift), 0.1 * abs(arms[axis, _WIDTH] / width - 1))
            shift /= _depth(tangents, axis)
            pixel[0] += shift * tangents[1 - axis, 0]
            pixel[1] += shift * tangents[1 - axis, 1]
            moved_x, moved_y = moved_x + axis * shift, moved_y + (1 - axis) * shift
        if max(abs(moved_x), abs(moved_y)) > reach[1]:
            return False
        if change < (_SETTLED if profiles == _MOST_PROFILES else 0.8 * _NEARLY):
            if profiles == _MOST_PROFILES or not final:
                break
            profiles = _MOST_PROFILES
    return change < 4 * _NEARLY


@routine
def _depth(tangents: Floats, axis: int) -> float:
    """How many pixels away from the edge along `axis` one unit of the other axis leads."""
    area = abs(tangents[0, 0] * tangents[1, 1] - tangents[0, 1] * tangents[1, 0])
    return float(area / math.hypot(tangents[axis, 0], tangents[axis, 1]))


@routine
def _steps_inside(image: Grey, pixel: Floats, du: float, dv: float, keep_u: float, keep_v: float) -> float:
    """How many steps of ±(du, dv) from `pixel` leave a margin of (keep_u, keep_v) within the image."""
    room_u = min(pixel[0], image.shape[1] - 1 - pixel[0]) - abs(keep_u)
    room_v = min(pixel[1], image.shape[0] - 1 - pixel[1]) - abs(keep_v)
    return float(min(room_u / (abs(du) + 1e-9), room_v / (abs(dv) + 1e-9)))


@routine
def _holds(image: Grey, u: float, v: float, du: float, dv: float) -> bool:
    """Whether the profile from (u, v) − (du, dv) to (u, v) + (du, dv) lies within the image."""
    return room_at(image, u + du, v + dv) > 0 and room_at(image, u - du, v - dv) > 0


@routine
def _compare_arms(
    image: Grey,
    pixel: Floats,
    tangents: Floats,
    bends: Floats,
    axis: int,
    reach: tuple[float, float],
    most_profiles: int,
    arms: Floats,
    work: Floats,
) -> float:
    """How far the edge along `axis` lies from `pixel`, in pixels. Updates `arms[axis]`."""
    weights, difference, mean, arm_difference, arm_mean = work[0], work[1], work[2], work[3], work[4]
    depth, length = _depth(tangents, axis), math.hypot(tangents[axis, 0], tangents[axis, 1])
    across_u, across_v = tangents[1 - axis, 0] / depth, tangents[1 - axis, 1] / depth
    slant = math.hypot(across_u, across_v)
    # Blur carries what lies beyond the reach some way into it.
    blur = arms[axis, _BLUR]
    longest = max(reach[0] - slant * arms[1 - axis, _BLUR] / length, 0.6 * reach[0])
    # The bend is known only roughly, so stop before it amounts to much.
    sag = abs(bends[axis, 0] * tangents[axis, 1] - bends[axis, 1] * tangents[axis, 0]) / length
    longest = min(longest, max(math.sqrt(_MOST_SAG / sag), (6 + 2 * blur) / length))
    widest = max(reach[1] * depth - 1.5 * blur, reach[1] * depth / 2, 2.0)
    widest = min(widest, 0.6 * _steps_inside(image, pixel, across_u, across_v, 0.0, 0.0))
    if not widest > 1:
        return math.nan
    width = min(arms[axis, _WIDTH], widest / 2)
    half_span = min(widest, 6 * width)
    inside = _steps_inside(
        image, pixel, tangents[axis, 0], tangents[axis, 1], half_span * across_u, half_span * across_v
    )
    longest = min(longest, 0.95 * inside)
    levelled = min(max((half_span / width - 3) / 2, 0.0), 1.0)
    count, step = bell(weights, width, half_span, levelled)
    light_across = levelled * arms[1 - axis, _LIGHT] / depth
    arm_difference[:] = 0.0
    arm_mean[:] = 0.0

    profiles = min(max(int(longest * length), 3), most_profiles)
    used, pull, stiffness = 0, 0.0, 0.0
    total = sum_s = sum_ss = sum_gain = sum_s_gain = 0.0
    for k in range(profiles):
        s = longest * (k + 1) / profiles
        u, v = pixel[0] + s * s * bends[axis, 0], pixel[1] + s * s * bends[axis, 1]
        du, dv = s * tangents[axis, 0], s * tangents[axis, 1]
        if not (
            _holds(image, u + du, v + dv, half_span * across_u, half_span * across_v)
            and _holds(image, u - du, v - dv, half_span * across_u, half_span * across_v)
        ):
            break
        for j in range(count):
            t = (j - count // 2) * step
            ahead = grey_at(image, u + du + t * across_u, v + dv + t * across_v)
            behind = grey_at(image, u - du - t * across_u, v - dv - t * across_v)
            mean[j] = (ahead + behind) / 2
            difference[j] = ahead - behind - 2 * light_across * t * mean[j]
            arm_mean[j] += mean[j]
            arm_difference[j] += difference[j]
        offset = slope = brighter = brightness = 0.0
        for j in range(1, count - 1):
            offset += weights[j] * difference[j]
            slope += weights[j] * (mean[j + 1] - mean[j - 1]) / step
            brighter += difference[j]
            brightness += mean[j]
        # A finger, a glint or the end of a cropped square makes the two profiles unlike.
        spread, misfit = _variance(mean, count), _variance(difference, count)
        trust = spread**2 / (spread**2 + (5 * misfit) ** 2 + 1e-9)
        pull -= trust * slope * offset
        stiffness += trust * slope * slope
        # The light's gain is the slope of a line through these, against s.
        gain, say = brighter / (2 * brightness + 1e-9), trust * slope * slope
        total, sum_s, sum_ss = total + say, sum_s + say * s, sum_ss + say * s * s
        sum_gain, sum_s_gain = sum_gain + say * gain, sum_s_gain + say * s * gain
        used += 1
    if used < 2 or not stiffness > 0:
        return math.nan

    rise, blur = _rise_and_blur(arm_mean, count, step, width)
    shift = min(max(pull / stiffness, -1.5 * width), 1.5 * width)
    arms[axis, _WIDTH] = min(max(_NARROWEST, 1.1 * blur, width / 2, abs(shift)), widest / 2)
    arms[axis, _BLUR] = blur if abs(shift) < 0.5 else arms[axis, _BLUR]
    arms[axis, _CONTRAST] = -rise / used
    arms[axis, _MISFIT] = math.sqrt(_variance(arm_difference, count)) / used
    if used > _FEW_PROFILES:
        arms[axis, _LIGHT] = (total * sum_s_gain - sum_s * sum_gain) / (total * sum_ss - sum_s**2 + 1e-9)
    return shift


@routine
def _rise_and_blur(profile: Floats, count: int, step: float, width: float) -> tuple[float, float]:
    """The step in a profile as seen through a Gaussian of this width, and the step's own σ."""
    rise = moment = 0.0
    for j in range(count - 1):
        t = (j + 1 - count / 2) * step
        part = math.exp(-0.5 * (t / width) ** 2) * (profile[j + 1] - profile[j])
        rise += part
        moment += part * t * t
    share = moment / rise / width**2  # σ² / (σ² + width²)
    return rise, width * math.sqrt(min(share, 0.7) / (1 - min(share, 0.7))) if share > 0 else 0.0


@routine
def _variance(values: Floats, count: int) -> float:
    total = squares = 0.0
    for j in range(count):
        total += values[j]
        squares += values[j] * values[j]
    return max(squares / count - (total / count) ** 2, 0.0)
