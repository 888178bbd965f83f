"""A pose for each view on its own, from which a joint fit can start."""

from typing import Any

import numpy as np

from posefit.engine.arrays import Floats, Ints, as_floats
from posefit.engine.compiled import kernel
from posefit.engine.options import Options
from posefit.engine.threads import on_all_cores
from posefit.fitting.job import NO_WHITENING, NONE_ASIDE, Job, attempts_from, copied, search_frames
from posefit.fitting.joint.views import Views
from posefit.fitting.knowledge import Knowledge
from posefit.fitting.pose.layout import SUMMARY
from posefit.fitting.starts.proposal import propose_starts
from posefit.geometry.camera import Camera
from posefit.geometry.lenses.brown import widest_field
from posefit.geometry.lenses.models import FIELD
from posefit.geometry.rotation import matrix_from_quaternion, quaternion_at
from posefit.geometry.vectors import store_vector

_CHUNK = 64
_PLAIN = Knowledge(), Options(outliers="keep")


class LoneViews:
    """Some of one camera's views, laid out as the pose kernels take them."""

    def __init__(self, views: Views, points: Floats, camera: Camera, which: Ints) -> None:
        self._chunks = []
        for at in range(0, len(which), _CHUNK):
            part = which[at : at + _CHUNK]
            counts = views.counts[part]
            rows = np.arange(counts.sum()) + np.repeat(views.first[part] - np.cumsum(counts) + counts, counts)
            used, columns = np.arange(len(points)), views.point_idx[rows]
            if len(points) > 2 * counts.max():
                used, columns = np.unique(columns, return_inverse=True)
            pixels = np.full((len(part), len(used), 2), np.nan)
            pixels[np.repeat(np.arange(len(part)), counts), columns] = views.pixels[rows]
            self._chunks.append((Job(camera, *_PLAIN, points[used], pixels[0], {}), pixels))

    def proposed(self, lens: Floats) -> Floats:
        """(views, 7): the best start for each, unrefined. All 0 where there is none."""
        lens = _with_field(lens)
        return np.concatenate(
            self._each(lambda job, pixels: _propose(job, pixels, lens, 1)[1]["start"][:, 0])
        )

    def fitted(self, lens: Floats) -> Any:
        """A SUMMARY record for each."""
        lens = _with_field(lens)

        def fit(job: Job, pixels: Floats) -> Any:
            setups, attempts = _propose(job, pixels, lens, 2)
            return search_frames(job, setups, pixels, NONE_ASIDE, NO_WHITENING, attempts)[0]

        parts = self._each(fit)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=SUMMARY)

    def _each(self, function: Any) -> list[Any]:
        if len(self._chunks) == 1:
            return [function(*self._chunks[0])]
        return list(on_all_cores(lambda chunk: function(*chunk), self._chunks))


def _with_field(lens: Floats) -> Floats:
    return np.where(np.arange(len(lens)) == FIELD, widest_field(lens), lens)


def _propose(job: Job, pixels: Floats, lens: Floats, most: int) -> tuple[Any, Any]:
    setups, attempts = (
        copied(job.setups),
        attempts_from(frames=len(pixels), room=most),
    )
    setups["lens"] = lens
    propose_starts(setups, job.points, pixels, NONE_ASIDE, attempts, most, False)
    return setups, attempts


def rotation_matrices(poses: Floats) -> Floats:
    """(n, 3, 3), from rows that begin with a unit quaternion."""
    return _rotation_matrices(as_floats("poses", poses))


@kernel
def _rotation_matrices(poses: Floats) -> Floats:
    matrices = np.empty((len(poses), 3, 3))
    for i in range(len(poses)):
        for row, entries in enumerate(matrix_from_quaternion(quaternion_at(poses[i]))):
            store_vector(matrices[i, row], 0, entries)
    return matrices


def about_centres(sevens: Floats, centres: Floats) -> Floats:
    """(q, t) as (q, c), for which x_cam = R (x − centre) + c. With the centres negated, the reverse."""
    shifts = sevens[:, 4:] + (rotation_matrices(sevens) @ centres[..., None])[..., 0]
    return np.column_stack([sevens[:, :4], shifts])
