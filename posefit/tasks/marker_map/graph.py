"""Which markers the frames link. Two are linked by each frame that shows both."""

from collections.abc import Iterator, Sequence

import numpy as np

from posefit.adjustment.views import Views
from posefit.runtime.arrays import Floats, Ints, Mask


def by_frame_and_marker(views: Views, values: Floats | Mask, shape: tuple[int, int]) -> Floats:
    """(F, M), from a value for each view; 0 where there is none."""
    table = np.zeros(shape)
    table[views.frame, views.target] = values
    return table


def spanning_tree(links: Floats, root: int) -> list[tuple[int, int]]:
    """The strongest tree over what `links` (M, M) ties to the root, as (parent, child), parents first (Prim)."""
    strengths, parents, is_in = links[root].copy(), np.full(len(links), root), np.arange(len(links)) == root
    edges = []
    while (outside := np.where(is_in, 0.0, strengths)).any():
        child = int(outside.argmax())
        edges.append((int(parents[child]), child))
        is_in[child] = True
        parents[links[child] > strengths] = child
        np.maximum(strengths, links[child], out=strengths)
    return edges


def groups_of(is_seen: Floats) -> list[Ints]:
    """The markers that chains of frames link, the largest group first. `is_seen` is (F, M)."""
    links, is_left, groups = is_seen.T @ is_seen, np.asarray(is_seen.any(axis=0)), []
    while is_left.any():
        root = int(is_left.argmax())
        groups.append(np.sort([root, *(child for _, child in spanning_tree(links, root))]))
        is_left[groups[-1]] = False
    return sorted(groups, key=lambda group: (-len(group), -is_seen[:, group].sum()))


def cuts(links: Floats, root: int) -> Iterator[Mask]:
    """Parts that may hang on the rest by little: each marker, and the smaller side of each edge of the tree."""
    edges, below = spanning_tree(links, root), np.eye(len(links), dtype=bool)
    is_linked = np.isin(np.arange(len(links)), edges)
    yield from below[is_linked][: 1 if len(edges) == 1 else None]
    for parent, child in reversed(edges):
        below[parent] |= below[child]
        if (side := min(below[child], is_linked & ~below[child], key=np.count_nonzero)).sum() > 1:
            yield side


def key_frames(markers_by_frame: Sequence[Ints], most: int) -> Mask:
    """Frames from all along a sequence, such that each pair of markers keeps `most` of its frames, or all."""
    count = max(int(markers.max()) for markers in markers_by_frame) + 1
    links, is_key = np.zeros((count, count), np.int32), np.zeros(len(markers_by_frame), bool)
    # The golden ratio spreads the frames.
    for frame in np.argsort(np.arange(len(is_key)) * 0.6180339887 % 1).tolist():
        pairs = markers_by_frame[frame][:, None], markers_by_frame[frame]
        if links[pairs].min() < most:
            links[pairs] += 1
            is_key[frame] = True
    return is_key
