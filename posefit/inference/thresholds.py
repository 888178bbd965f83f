"""The statistical thresholds that decide verdicts and reject outliers.

A *derived* one follows from a stated error rate or from algebra. A *convention* says what counts as useless to a
user. An *empirical* one names the section of `scripts/bench`, or the test, that holds it. A number that only steers
one search, and so affects its time, stays beside that search.
"""

import math

from posefit.inference.distributions import normal_quantile

# Error rates: how often a test may fail on sound data. Each Z is the normal quantile with that tail.

UNUSUAL_CHANCE = 0.01
"""Where that costs little: a jackknife widens the deviations, a joint fit loses an observation, two calibrations
are said to differ."""
MEASUREMENT_OUTLIER_CHANCE = 0.005
"""A survey loses a control point, a position or a distance."""
OUTLIER_CHANCE = 1e-3
"""A pose or a regression loses an observation."""
SIGNIFICANT_CHANCE = 5e-4
"""A held value or a stated sigma is denied."""
BLAME_CHANCE = 3e-5
"""One pose or point is blamed, where a video or a cloud has hundreds."""
UNUSUAL_Z, SIGNIFICANT_Z, BLAME_Z = map(normal_quantile, (UNUSUAL_CHANCE, SIGNIFICANT_CHANCE, BLAME_CHANCE))
CERTAIN_Z = 5.0
"""Chance is ruled out, even where the noise is not quite normal: under once in a million."""
Z_95, Z_99 = 1.96, normal_quantile(UNUSUAL_CHANCE / 2)
"""The reach of two-sided intervals."""

# Searches

ROUGH = 1e-3
"""A convention: the share of the cost within which a fit has settled, if it only tells outliers or starts another."""
MOST_ROUNDS = 20
"""A convention: the limit on any loop that ends by itself once its weights or its inliers settle."""
FOCAL_LADDER = 0.65, 2.0, 0.3, 6.0
"""A convention: the focal lengths to start from, in diagonals, the likeliest first."""
MOST_ZOOM = 4.0
"""A convention: the most by which one Gauss-Newton step is trusted to multiply or divide a focal length."""
RAY_TOLERANCE = 3e-3
"""A convention: in focal lengths, for the rays of an initial guess. The last Newton step squares it."""
SAME_START = math.radians(5.0)
"""A convention: a joint fit ends in one minimum from poses as close as this."""

# Every job

MEDIAN_LENGTH, LENGTH_95 = math.sqrt(2 * math.log(2)), math.sqrt(2 * math.log(20))
"""Derived: the median length of a 2-D normal residual, in sigmas, and that which 95% are within."""
DECISIVE_ODDS = 200.0
"""Empirical (`minima`): another minimum is a second solution until the data favour the best by these odds."""
EXCESS_NOISE = 1.5
"""A convention: a sigma is denied only by this many times as much noise."""
FINEST_NOISE = 0.01
"""A convention: exact data are judged as if measured to this many pixels."""
FEWEST_FOR_POSE = 4
"""Derived: three points have up to four poses."""
AMPLE_DOF = 20
"""A convention: with so many degrees of freedom, residuals tell their own noise, to a sixth."""
LOSS_SCALES = {"squared": 0.0, "huber": 1.5, "cauchy": 2.5}
"""Derived: in sigmas, each keeps about 95% of the efficiency of least squares on clean 2-D residuals."""

# Tests of assumptions

LENS_TAIL = 3e-4
"""Empirical (`pose-focal`): a stated intrinsic is off by over x focal lengths with the chance of this over x, as in a
Cauchy prior."""
MOST_WIDENED = 0.6
"""Derived: if this share of sound fits is widened, their 95% intervals cover at most 98%."""
STATED_DOF = 1e6
"""Derived: the degrees of freedom of a stated sigma, as good as infinite."""
SHIFT_THAT_MATTERS, ROTATION_THAT_MATTERS = 0.02, math.radians(1.0)
"""Conventions: a share of the distance or of the focal length, and an angle."""
FEWEST_FOLDS = 4
"""A convention: with fewer, not even a variance ratio that is pooled over all parameters is worth having."""
INTRINSICS_SIGMAS = {
    "focal": 0.1,
    "principal_point": 0.03,
    "k1": 0.3,
    "k2": 0.2,
    "p1,p2": 0.001,
    "k3": 0.1,
    "s1,s2,s3,s4": 0.001,
    "tau_x,tau_y": 0.01,
}
"""Empirical (`photos`): how far held intrinsics may plausibly be off; the first two as shares of the focal length."""
BOW_SIGMA, STRETCH_SIGMA, MISPRINT_SIGMA = 0.01, 0.005, 0.005
"""Empirical (`photos`): the same of a printed board's bow, stretch and single corners, as shares of its RMS radius."""
PUPIL_SIGMA = 0.01
"""A convention: the same of a wide lens's entrance pupil, a radian off axis, as a share of the board's distance."""
NEXT_TERM_SIGMA = 1.0
"""Empirical (`assumptions`): the same of the radial terms that a model lacks, as a share of its own distortion."""
EXPLAINED = 0.4
"""Empirical (`halves`): a change among the frames is a mistake once it explains this share of the squared residuals."""
FEWEST_GROUPS = 6
"""A convention: a jackknife over fewer groups is uncertain by over a third."""
REGIONS, FEWEST_FOR_REGIONS = 9, 24
"""Conventions: a photo's groups, and the points they need. With fewer, the noise holds most of what they share."""

# A pose, of one camera or of a known rig, and a triangulated point

WIDEST_INTERVAL = math.radians(20.0)
"""A convention: a pose whose 99% interval reaches this far is undetermined."""
WIDEST_WITH_SECOND_SOLUTION = 6.0
"""Empirical (`minima`): up to this many times that, a second solution is the better account of a wide interval."""
COARSE = 1.6
"""Empirical (`minima`, `coverage`): noise of this many pixels, or stated sigmas, is worth a search for its cause."""
VERY_COARSE = 3.0
"""A convention: noise of this many pixels is worth a warning, and a search for its cause even among five points."""
RANSAC_FALSE_ALARMS = 0.1
"""A convention: a consensus counts only if random matches would give one as good less often than this."""
SECOND_CONSENSUS = 0.6
"""A convention: a consensus with this share of the best one's points is about as large."""
MISTAKE_GAIN, PLAIN_MISTAKE_GAIN = 2.0, 4.0
"""Empirical (`test_pose_outliers.py`): undoing a mistake divides the noise by at least the first; by the second,
where the cure has a fitted number or chance cannot be ruled out."""
FLAT = 0.02
"""A convention: a target that is thinner than this share of its radius may be bent by as much."""
THIN = 0.1
"""A convention: points that are thinner than this share of their extent fit a mirror image nearly as well."""
NEAR_A_LINE = 0.1
"""A convention: points that are narrower than this share of their length hardly fix a rotation about it."""
MARKER_PLACEMENT = 0.1
"""A convention: a marker is placed to within this share of its side, where too few others check it."""
MARKER_MOVE = 0.04
"""Empirical (`test_pose_assumptions.py`): real markers seldom seem out of place by this share of their side."""
SAME_POINT = 0.02
"""Derived: of n points scattered on a plane, two lie within this share of their radius over n once in 10,000 scenes."""
CLICK_NOISE, CLICK_NOISE_OF_TARGET = 0.0075, 0.1
"""Conventions: no click is off by this share of the image's diagonal, or of a large target's RMS radius."""

# A relative pose

PARALLAX_VARIANCE_RATIO = 2.0
"""A convention: a translation shows once the variance along the epipolar lines is this many times that across them."""
WRONG_LENS, FEWEST_FOR_LENS = 0.3, 20
"""Conventions: the share by which a stated lens may mistake a ray's angle, and the matches that can show it."""
HIGH_LEVERAGE = 6.0
"""Empirical (`two-view-trust`): at this many times the mean leverage, an inlier among outliers may be one of them."""
SAME_RELATIVE_POSE = math.radians(2.0)
"""A convention: minima that are closer than this are one solution."""

# A joint adjustment

DETECTOR_NOISE, DETECTOR_NOISE_PX = 0.002, 2.0
"""Conventions: no detector is off by both this share of the image's diagonal and so many pixels."""
BAD_VIEW = 6.0
"""Empirical (`photos`): a view with this many times the typical noise is misread, where a blurred one has less."""
MOST_REJECTED = 1 / 3
"""A convention: with this share of the views or observations rejected, it is the model that fails."""

# A calibration

WIDEST_SCALE_ERROR = 0.015
"""Empirical (`calibration`): a lens is undetermined if, where observed, it is uncertain by this share of the radius;"""
WIDEST_PROJECTION_ERROR = 0.01
"""or if over half of the image it is uncertain by this share of the diagonal."""
EXTRAPOLATED_SHARE, PATTERN_SHARE = 0.1, 0.3
"""Conventions: what is worth advice: this share of the image so uncertain, or of the RMS in a pattern."""
LIT_ANGLE = math.radians(100.0)
"""A convention: a fisheye's image circle ends about here, and the corners past it are black."""
LEAST_TILT = 8.0
"""Empirical (`calibration`): degrees of tilt between the views of a flat board, below which they are parallel."""
MODEL_TIE, MODEL_TIE_IN_VARIANCES = 0.01, 5.0
"""Empirical (`calibration`): the simpler lens model wins where held-out errors differ by under this share, and their
sums of squares by under so many variances. A term left out despite more evidence biases the others."""
WIDE_ANGLE, WIDE_GAIN, NARROW_GAIN = math.radians(50.0), 1.02, 1.2
"""Conventions: by how much a wide family must beat OpenCV's models, where the board was seen this far off axis, and
where it was not, so that its further terms are only more freedom."""
PERSPECTIVE_FIELD = math.radians(85.0)
"""Derived: further off axis, tan θ passes 11, and no perspective model can be extrapolated there."""
CLOSE_CONTENDER = 1.5
"""Empirical (`photos`): a model within this factor of the best may win once the board's shape is known."""
SHAPE_GAIN = 0.95
"""Empirical (`photos`): held-out errors must fall to this share to justify a board's shape, a spline or a pupil."""
FEWEST_FOR_SPLINE = 30
"""A convention: fewer viewpoints cannot tell a lens's ripples from the errors of the one view that saw each part."""

# A rig

WIDEST_EXTRINSICS = SHIFT_THAT_MATTERS
"""Derived: extrinsics are undetermined if uncertain by this many radians, or this share of the distance."""
WIDEST_SYNC_ERROR = 0.0015
"""Empirical (`ring`): cameras disagree if their usual sync error is this share of the image's diagonal."""
UNUSUAL_SYNC_ERROR, HARMLESS_SYNC_ERROR = 5.0, 0.5
"""Empirical (`ring`): a view is unsynchronised at this many times the median, and so many pixels."""
KNOCK_EXPLAINS = 1 - MISTAKE_GAIN**-2
"""Derived: a part has moved on its mount, in a rig or on a robot, if that cures the residuals as any mistake must."""

# A check of a stored calibration

CHECK_TOLERANCE = 0.001
"""A convention: a calibration holds unless it is off by an RMS of this share of the image's diagonal."""
RIG_ROTATION_THAT_MATTERS = math.radians(0.3)
"""A convention: a check never passes a rig's camera that may have rotated by this much."""
CHANGE_RULED_OUT = 1.5, 5.0
"""Conventions: photos can tell once they rule out the change that matters, kept within so many tolerances."""
FEWEST_TO_CHECK = 3
"""Derived: with fewer viewpoints, no jackknife shows the errors that a view's corners share."""
MARGIN_OF_FEWEST = 2.0
"""Empirical (`check`): with just so many it often misses them, so a change must be this many tolerances."""

# A hand-eye calibration

MOST_ROBOT_ERROR = 0.01
"""A convention: no robot that is worth a calibration is off by this share of the camera's distance."""
BOARD_SCALE_SIGMA = 0.03
"""A convention: how far a printer may plausibly scale a board."""
MOST_BOARD_SCALE = 1.5
"""Derived: under √2.54, so that no board's size lets centimetres pass for inches."""

# A map of markers

WIDEST_MARKER = 0.02
"""A convention: a marker is undetermined if uncertain by this share of the map's radius, or of its viewing distance."""
PRINTED_SIZE = 0.005
"""A convention: the usual error of a marker's stated size, as a share of it."""
MOUNTED_POSITION, MOUNTED_ANGLE = 0.01, math.radians(0.5)
"""Conventions: the usual error with which a marker is put up, as a share of its side and as an angle."""

# A bundle

WIDEST_ROTATION, WIDEST_FOCAL, WIDEST_DEPTH = 10.0, 0.15, 1 / 3
"""Conventions: what is undetermined, as a standard deviation: in degrees, and as shares of the focal length and of a
point's distance."""
WILD_MARK = 6.0
"""Empirical (`test_survey.py`): a mark is rejected at this many times the marks' noise."""

# Photos alone

ASPECT_SIGMA = 0.003
"""A convention: how far fy may plausibly be from fx, as after a resizing to whole pixels."""
LEAST_PARALLAX = math.radians(1.5)
"""A convention, as in COLMAP: a track is a point only if its rays meet at this angle."""
STRONG_PAIR = 0.5
"""Empirical (`test_mapping.py`): a model may deny no pair with this share of the matches of its photos' best pairs."""
FEATURE_BIAS = 1.5
"""Empirical (`reconstruct`): in formal standard deviations, the error that the intrinsics get because a feature's
centre shifts with the viewpoint. All photos share that, so neither the residuals nor a jackknife show it."""
FEWEST_MATCHES = 15
"""Empirical (`test_reconstruct.py`): a photo is placed in a model only where this many matches agree on its pose."""
