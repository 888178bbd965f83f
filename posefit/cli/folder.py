"""Where a command's files go. They appear once all are written, and never in place of an input."""

import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from posefit.errors import InputError

NUMBERED_PARENT = Path("posefit-out")

_RESULT = "result.json"
_COMPANIONS = ("overlay.png", "report.html")


class OutputFolder:
    """Write to `draft`, then `publish`. Leaving the block before that leaves nothing behind.

    Enter it before long work, so that a folder that cannot be written is found at once.
    """

    def __init__(self, chosen: Path | None, inputs: Iterable[Path]) -> None:
        self._chosen = chosen
        self._inputs = {_identity(path) for path in inputs}
        self.draft = (chosen or NUMBERED_PARENT) / f".draft-{secrets.token_hex(4)}"

    def __enter__(self) -> Self:
        try:
            self._new_parents = [folder for folder in self.draft.parents if not folder.exists()]
            self.draft.mkdir(parents=True)
        except OSError as error:
            problem = f"cannot be used as a folder ({error.strerror}). Choose another with --out."
            raise InputError(str(self.draft.parent), problem) from None
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, OSError) and self.draft.name in str(error.filename):
            error.filename = str(self.draft.parent)  # the draft is about to go
        shutil.rmtree(self.draft, ignore_errors=True)
        for folder in self._new_parents:
            with suppress(OSError):  # it stays unless it is empty
                folder.rmdir()

    def publish(self) -> Path:
        """Move the files to their folder, and give its path."""
        return self._merge_into(self._chosen) if self._chosen else self._take_next_number()

    def _take_next_number(self) -> Path:
        """Renaming is atomic, and fails if another run has just taken the number."""
        taken = (int(entry.name) for entry in NUMBERED_PARENT.iterdir() if entry.name.isdecimal())
        number = max(taken, default=0)
        while True:
            number += 1
            folder = NUMBERED_PARENT / f"{number:04}"
            try:
                return self.draft.rename(folder)
            except OSError:
                if not folder.exists():
                    raise

    def _merge_into(self, folder: Path) -> Path:
        names = [path.relative_to(self.draft) for path in self.draft.rglob("*") if path.is_file()]
        for name in names:
            if self._is_input(folder / name):
                problem = "is an input, which the result would overwrite. Choose another folder with --out."
                raise InputError(str(folder / name), problem)
        if (folder / _RESULT).exists():
            # An earlier result's pictures must not pass for this one's.
            for companion in (folder / name for name in _COMPANIONS):
                if not self._is_input(companion):
                    companion.unlink(missing_ok=True)
        for name in sorted(names, key=lambda name: name.name == _RESULT):  # the result comes last
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.draft / name).replace(folder / name)
        return folder

    def _is_input(self, path: Path) -> bool:
        return path.exists() and _identity(path) in self._inputs


def _identity(path: Path) -> tuple[int, int]:
    """The same for every path that leads to one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
