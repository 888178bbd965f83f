"""Timing that stands up to a noisy machine."""

import math
import time


def race(*runners, rounds=7):
    """Each runner's best time in seconds. They take turns, after a warm-up, so noise hits all alike."""
    best = [math.inf] * len(runners)
    for runner in runners:
        runner()
    for _ in range(rounds):
        for index, runner in enumerate(runners):
            began = time.perf_counter()
            runner()
            best[index] = min(best[index], time.perf_counter() - began)
    return best


def report(case, ours, peer, note=""):
    print(
        f"  {case:<34} posefit {_duration(ours)}   peer {_duration(peer)}   {peer / ours:5.1f}×   {note}",
        flush=True,
    )


def _duration(seconds):
    unit, size = ("µs", 1e-6) if seconds < 1e-3 else ("ms", 1e-3) if seconds < 1 else ("s ", 1)
    return f"{seconds / size:6.1f} {unit}"
