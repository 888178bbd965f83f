"""A model's first placing in the world, and what the places that tie it there leave in doubt."""

import math

import numpy as np

from posefit.errors import InputError
from posefit.geometry.axes import axes_of
from posefit.geometry.similarity import Similarity
from posefit.inference.thresholds import MOST_ROUNDS, PLAIN_MISTAKE_GAIN, THIN
from posefit.runtime.arrays import Floats

FEWEST_PLACES = 3
ORDER = "Give easting before northing, and longitude before latitude."
LOOKING_UP = f"The cameras end under the control, looking up, as where its axes are exchanged. {ORDER}"

_STEEP = math.sin(math.radians(30))


def align(in_model: Floats, in_world: Floats, sight: Floats) -> tuple[Similarity, bool]:
    """From the same places (n, 3) in both frames. `sight` is the mean of the cameras' axes, in the model.

    Also whether the places may be mirrored: flat ones then fit as well, with the cameras under them.
    """
    if len(in_model) < FEWEST_PLACES:
        need = (
            "three control points, each marked in two images, or three cameras' positions, with their heights"
        )
        raise InputError("control", f"{len(in_model)} places tie the model to the world. It needs {need}.")
    (_, model_width), (thickness, width) = _proportions(in_model), _proportions(in_world)
    if not min(model_width, width) > 1e-3:
        raise InputError(
            "control", "its places lie on a line, about which the model could turn. Add one to the side."
        )
    (similarity, miss), (_, mirrored_miss) = _fitted(in_model, in_world), _fitted(-in_model, in_world)
    can_tell = len(in_model) > FEWEST_PLACES + 1
    looks_up = (similarity.rigid.rotation_matrix @ sight)[2] > _STEEP
    # From above, flat places in a bent model may fit their mirror image better by chance.
    if can_tell and miss > PLAIN_MISTAKE_GAIN * mirrored_miss and (looks_up or thickness > THIN):
        misses = f"they miss the model by {miss:.3g}, and its mirror image by {mirrored_miss:.3g}"
        raise InputError("control", f"its places look mirrored: {misses}. {ORDER}")
    return similarity, bool(looks_up and not (can_tell and mirrored_miss > PLAIN_MISTAKE_GAIN * miss))


def _proportions(places: Floats) -> list[float]:
    """Thickness and width, over length."""
    *lesser, along = axes_of(places).eigenvalues
    return [math.sqrt(max(spread, 0.0) / (along or 1.0)) for spread in lesser]


def _fitted(in_model: Floats, in_world: Floats) -> tuple[Similarity, float]:
    """With the median miss."""
    similarity = Similarity.robustly_between(in_model, in_world, np.ones(len(in_model)), rounds=MOST_ROUNDS)
    return similarity, float(np.median(np.linalg.norm(similarity.points(in_model) - in_world, axis=1)))
