"""Reading users' text files, and writing files that are never seen half-written."""

import secrets
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from posefit.errors import InputError

MEGABYTE = 1_000_000
MOST_TEXT_BYTES = 500 * MEGABYTE
# What editors and spreadsheets save. Among all code pages, a short file's few accents would be guesswork.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


def checked_size(path: Path) -> int:
    """The size in bytes of a file that is to be read."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError(str(path), f"there is no such file. {_fix_for_missing(path)}") from None
    except OSError as error:
        raise _unreadable(path, error) from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise InputError(str(path), f"is {kind}. Give the path of a file.")
    return status.st_size


def read_text(path: Path, most_bytes: int = MOST_TEXT_BYTES) -> str:
    if (text := decoded(read_bytes(path, most_bytes))) is None:
        raise InputError(str(path), "is not plain text. Save it as UTF-8 text (from a spreadsheet: as CSV).")
    return text


def read_bytes(path: Path, most_bytes: int) -> bytes:
    if (size := checked_size(path)) > most_bytes:
        raise InputError(
            str(path),
            f"has {size / MEGABYTE:,.1f} MB, past the limit of {most_bytes // MEGABYTE} MB for such a file. "
            "Check that it is the right file, or split it.",
        )
    try:
        return path.read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from None


def decoded(content: bytes) -> str | None:
    """With no byte-order mark, and with every line ending in a plain newline. None for what is not text."""
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=100.0)
    # cp1252 comes last, since it fits UTF-8's bytes too.
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None or "\0" in (text := str(match)):
        return None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def composed(name: str) -> str:
    """The form in which names are compared: é may be saved as one character, or as e and an accent."""
    return unicodedata.normalize("NFC", name)


def shortened(text: str, most: int = 60) -> str:
    """A user's text, cut to fit in a message."""
    return text if len(text) <= most else f"{text[: most - 3]}..."


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, with the same suffix, which takes the place of `path` once it is whole."""
    draft = path.with_name(f".draft-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        error.filename = str(path)  # the draft's name would mean nothing to the user
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write all of `content`, text as UTF-8, or else leave `path` as it was."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def _fix_for_missing(path: Path) -> str:
    try:
        beside = {entry.name.lower(): entry.name for entry in path.parent.iterdir()}
    except (OSError, ValueError):
        beside = {}
    nearest = get_close_matches(path.name.lower(), beside, n=1, cutoff=0.75)
    return f"Did you mean '{beside[nearest[0]]}'?" if nearest else "Check the path."


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(str(path), f"cannot be read ({error.strerror}). Check the path and its permissions.")
