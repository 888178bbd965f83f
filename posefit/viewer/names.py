"""Long names, cut so that they can still be told apart."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import groupby

# A number or a word, with its separator.
_PIECE = re.compile(r"[\W_]?(?:\d{1,8}|[^\W\d_]{1,10})|.", re.DOTALL)
_PAST_ALL = chr(0x10FFFF)


class ShortNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._sorted = sorted(set(names))

    def of(self, name: str, most: int) -> str:
        """The pieces at which `name` parts from the others, and as much around them as fits in `most` letters."""
        if len(name) <= most:
            return name
        pieces = list(_PIECE.finditer(name))
        forks = [
            index
            for index, piece in enumerate(pieces)
            if self._sharing(name[: piece.end()]) < self._sharing(name[: piece.start()])
        ] or [len(pieces) - 1]

        def text(kept: set[int]) -> str:
            runs = groupby(range(len(pieces)), kept.__contains__)
            return "".join("".join(pieces[k][0] for k in run) if is_kept else "…" for is_kept, run in runs)

        kept = set(forks)
        for index in sorted(range(len(pieces)), key=lambda k: min(abs(k - fork) for fork in forks)):
            if kept & {index - 1, index + 1} and len(text(kept | {index})) <= most:
                kept.add(index)
        return text(kept)

    def _sharing(self, start: str) -> int:
        """How many names begin so."""
        return bisect_left(self._sorted, start + _PAST_ALL) - bisect_left(self._sorted, start)
