"""Verdicts, and the findings that decide them. A result's verdict is that of its worst finding."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from posefit.errors import listed
from posefit.record import Entry

Verdict = Literal["not_converged", "poor_fit", "undetermined", "ambiguous", "good"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""Worst first. Kernels use their indices."""
NOT_CONVERGED, POOR_FIT, UNDETERMINED, AMBIGUOUS, GOOD = range(5)


class Finding(NamedTuple):
    """What a rule found. With the verdict `good`, it is only a warning."""

    verdict: Verdict
    code: str
    message: str  # the cause, and what to do
    frames: Collection[str] = ()  # those whose own verdict it decides; none means all
    parameters: Sequence[str] = ()  # those that it finds unobservable


class WarningEntry(Entry):
    code: str
    message: str


def fault(
    verdict: Verdict, message: str, frames: Collection[str] = (), parameters: Sequence[str] = ()
) -> Finding:
    """A finding whose code is its verdict."""
    return Finding(verdict, verdict, message, frames, parameters)


def warning(code: str, message: str) -> Finding:
    return Finding("good", code, message)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict))


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return min((finding.verdict for finding in findings), key=VERDICTS.index, default="good")


def merged_over_frames(by_frame: Iterable[tuple[str, Iterable[Finding]]]) -> list[Finding]:
    """Each code once: the worst frame's finding, which names the other frames that have it."""
    by_code: dict[str, list[Finding]] = {}
    for finding in worst_first(each._replace(frames=[name]) for name, own in by_frame for each in own):
        by_code.setdefault(finding.code, []).append(finding)
    merged = []
    for found in by_code.values():
        first, *others = names = list(dict.fromkeys(name for finding in found for name in finding.frames))
        likewise = f" Likewise in {listed(others, 10)}." if others else ""
        merged.append(
            found[0]._replace(message=f"Frame {first}: {found[0].message}{likewise}", frames=set(names))
        )
    return merged


def warning_entries(findings: Iterable[Finding]) -> list[WarningEntry]:
    return [WarningEntry(code=finding.code, message=finding.message) for finding in worst_first(findings)]
