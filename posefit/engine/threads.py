"""One pool of threads for kernels, which release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_NAME = "posefit"


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), thread_name_prefix=_NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has the pool but not its threads


def on_all_cores(function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """`map`, in order. Only a few items run ahead, so memory stays bounded and Ctrl-C is prompt."""
    if threading.current_thread().name.startswith(_NAME):  # waiting here for the pool could deadlock it
        yield from map(function, items)
        return
    running: deque[Future[Answer]] = deque()
    try:
        for item in items:
            running.append(_pool().submit(function, item))
            if len(running) > 2 * core_count():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
