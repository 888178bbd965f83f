"""The corners of a marker so small that blur runs its cells together.

Its outline alone would be pushed outwards by the white cells behind it. So the whole blurred print is
fitted to the pixels instead: a homography, the blur, and the two greys, by Gauss-Newton.
"""

import math

import cv2
import numpy as np

from posefit.detection.images import Grey
from posefit.engine.arrays import Floats, Mask
from posefit.engine.compiled import kernel, routine

SMALL_CELL = 7.0
"""In pixels. Larger cells leave the outline clean, and may be bent by the lens."""

_STEPS = 6
_MARGIN = 0.7  # cells of the white surround that are used
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], dtype=np.float32)


def fit_print(image: Grey, corners: Floats, ink: Mask) -> Floats:
    """Better corners, (4, 2), for the marker whose black cells are `ink`; the same ones if the fit strays."""
    centre, cells = corners.mean(axis=0), len(ink)
    print_from_image = cv2.getPerspectiveTransform((corners - centre).astype(np.float32), _SQUARE * cells / 2)
    low = np.maximum(corners.min(axis=0) - 2 * SMALL_CELL, 0).astype(int)
    high = (corners.max(axis=0) + 2 * SMALL_CELL).astype(int)
    # A little more blur makes even a sharp image's edges Gaussian.
    patch = cv2.GaussianBlur(image[low[1] : high[1], low[0] : high[0]].astype(np.float64), (0, 0), 0.6)
    pixels = np.indices(patch.shape)[::-1].reshape(2, -1).T + low - centre
    used = abs(cv2.perspectiveTransform(pixels[None], print_from_image)[0]).max(axis=1) < cells / 2 + _MARGIN
    pixels, greys = pixels[used], patch.ravel()[used]

    unknowns = np.array([*print_from_image.ravel()[:8], 0.0, 0.0, 0.0])  # then log blur, paper, ink − paper
    for step in range(_STEPS):
        jacobian = _jacobian(unknowns, pixels, ink.astype(np.float64))
        if not np.isfinite(jacobian).all():
            return corners
        free = slice(None if step else 9, None)  # the greys first, since all else scales with them
        residuals = greys - jacobian[:, 9:] @ unknowns[9:]
        unknowns[free] += np.linalg.lstsq(jacobian[:, free], residuals)[0]
    image_from_print = np.linalg.pinv(np.append(unknowns[:8], 1).reshape(3, 3))
    fitted = cv2.perspectiveTransform(_SQUARE[None].astype(float) * cells / 2, image_from_print)[0] + centre
    return np.asarray(fitted, dtype=np.float64) if abs(fitted - corners).max() < 1.5 else corners


@kernel
def _jacobian(unknowns: Floats, pixels: Floats, ink: Floats) -> Floats:
    """Of each pixel's grey, (n, 11). Its last column is the share of the pixel that is ink."""
    h, blur, contrast, cells = unknowns, math.exp(unknowns[8]), unknowns[10], len(ink)
    jacobian = np.empty((len(pixels), 11))
    across, down = np.empty((3, cells)), np.empty((3, cells))
    for i in range(len(pixels)):
        u, v = pixels[i, 0], pixels[i, 1]
        w = 1 / (h[6] * u + h[7] * v + 1)
        x, y = (h[0] * u + h[1] * v + h[2]) * w, (h[3] * u + h[4] * v + h[5]) * w
        _cell_shares(x, blur * w * math.hypot(h[0] - x * h[6], h[1] - x * h[7]), across)
        _cell_shares(y, blur * w * math.hypot(h[3] - y * h[6], h[4] - y * h[7]), down)
        share = by_x = by_y = by_blur = 0.0
        for row in range(cells):
            for column in range(cells):
                if ink[row, column]:
                    share += across[0, column] * down[0, row]
                    by_x += across[1, column] * down[0, row]
                    by_y += across[0, column] * down[1, row]
                    by_blur += across[2, column] * down[0, row] + across[0, column] * down[2, row]
        by_x, by_y = contrast * w * by_x, contrast * w * by_y
        by_w = -x * by_x - y * by_y
        row_i = (
            by_x * u,
            by_x * v,
            by_x,
            by_y * u,
            by_y * v,
            by_y,
            by_w * u,
            by_w * v,
            contrast * by_blur,
            1.0,
            share,
        )
        for k in range(11):
            jacobian[i, k] = row_i[k]
    return jacobian


@routine
def _cell_shares(place: float, sigma: float, shares: Floats) -> None:
    """How much of a Gaussian at `place` falls in each cell; and that share's slopes by place and by log σ."""
    cells = shares.shape[1]
    last = (0.0, 0.0, 0.0)
    for border in range(cells + 1):
        z = (place + cells / 2 - border) / sigma
        density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        beyond = (math.erf(z / math.sqrt(2)) / 2, density / sigma, -density * z)
        for k in range(3 if border else 0):
            shares[k, border - 1] = last[k] - beyond[k]
        last = beyond
