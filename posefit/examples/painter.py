"""Paints the examples' photos: flat-shaded faces, from back to front, in a z-up world."""

from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy.spatial import ConvexHull

from posefit.examples.solids import Colour, Solid
from posefit.geometry.camera import Camera
from posefit.geometry.pose import Pose
from posefit.runtime.arrays import Floats

SUN = np.array([-0.36, -0.48, 0.8])
"""The unit vector towards it."""

_OVERSAMPLING = 3
_AMBIENT = 0.62


class Painter:
    """Things fade into `haze` with distance, by about two thirds at `visibility`."""

    def __init__(self, camera: Camera, pose: Pose, haze: Colour, visibility: float) -> None:
        assert camera.size is not None
        self._camera, self._pose = camera, pose
        self._haze, self._visibility = np.array(haze, dtype=np.float64), visibility
        self._image = Image.new("RGB", (camera.size[0] * _OVERSAMPLING, camera.size[1] * _OVERSAMPLING), haze)
        self._draw = ImageDraw.Draw(self._image)

    def sky(self, overhead: Colour) -> None:
        """From `overhead` at the photo's top to the haze at its middle."""
        share = np.linspace(1, -1, self._image.height).clip(0)[:, None, None]
        strip = Image.fromarray((self._haze + share * (overhead - self._haze)).round().astype(np.uint8))
        self._image.paste(strip.resize(self._image.size))

    def faces(self, corners: Floats, colours: Floats) -> None:
        """(n, k, 3) flat polygons, the farthest first, in (n, 3) colours."""
        centres = corners.mean(axis=1)
        to_camera = self._pose.position - centres
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals *= (np.sign((normals * to_camera).sum(axis=1)) / np.linalg.norm(normals, axis=1))[:, None]
        light = _AMBIENT + (1 - _AMBIENT) * (normals @ SUN).clip(-0.3)[:, None] / SUN[2]
        lit = colours * light.clip(0, 1.04)
        distances = np.linalg.norm(to_camera, axis=1)
        clear = np.exp(-((distances / self._visibility) ** 2))[:, None]
        shades = (clear * lit + (1 - clear) * self._haze).round().clip(0, 255).astype(int)
        outlines = self._on_canvas(corners)
        for index in np.argsort(-distances, kind="stable"):
            if np.isfinite(outlines[index]).all():
                self._draw.polygon(outlines[index].ravel().tolist(), fill=tuple(shades[index].tolist()))

    def solids(self, solids: Iterable[Solid]) -> None:
        """In the order given."""
        for solid in solids:
            hull = ConvexHull(solid.vertices)
            facing = hull.equations @ [*self._pose.position, 1.0] > 0
            self.faces(solid.vertices[hull.simplices[facing]], np.tile(solid.colour, (facing.sum(), 1)))

    def back_to_front(self, groups: Iterable[Sequence[Solid]]) -> None:
        """Groups by the distance of their first solids, and the solids of a group in the order given."""
        position = self._pose.position
        for group in sorted(groups, key=lambda group: -np.linalg.norm(group[0].vertices.mean(0) - position)):
            self.solids(group)

    def shadows(self, solids: Iterable[Solid]) -> None:
        """Soft ones, on the ground at z = 0."""
        shade = Image.new("L", self._image.size)
        for solid in solids:
            on_ground = solid.vertices - np.outer(solid.vertices[:, 2] / SUN[2], SUN)
            outline = self._on_canvas(on_ground[ConvexHull(on_ground[:, :2]).vertices])
            ImageDraw.Draw(shade).polygon(outline.ravel().tolist(), fill=80)
        self._image.paste((30, 36, 52), mask=shade.filter(ImageFilter.GaussianBlur(3 * _OVERSAMPLING)))

    def photo(self) -> Image.Image:
        return self._image.reduce(_OVERSAMPLING)

    def _on_canvas(self, points: Floats) -> Floats:
        """Pillow's pixels span whole numbers, where ours are centred on them."""
        pixels = self._camera.project(self._pose.apply(points.reshape(-1, 3)))
        return ((pixels + 0.5) * _OVERSAMPLING).reshape(*points.shape[:-1], 2)


def studio_photo(camera: Camera, pose: Pose, groups: Sequence[Sequence[Solid]], tile: float) -> Image.Image:
    """Solids over a tiled floor that fades into the distance."""
    painter = Painter(camera, pose, haze=(226, 230, 236), visibility=24 * tile)
    cells = np.mgrid[-50:50, -50:50].reshape(2, -1).T
    outlines = (cells[:, None] + [[0, 0], [1, 0], [1, 1], [0, 1]]) * tile
    colours = np.array([[214.0, 210, 202], [190, 188, 184]])[cells.sum(axis=1) % 2]
    painter.faces(np.pad(outlines, [(0, 0), (0, 0), (0, 1)]), colours)
    painter.shadows(solid for group in groups for solid in group)
    painter.back_to_front(groups)
    return painter.photo()
