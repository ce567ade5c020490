"""Shares calls that release the GIL among threads, which last only as long as the work.

An executor would not do: it refuses work at exit, and its lock can hang a `fork`.
"""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_threads() -> int:
    """By Numba's setting, without loading Numba. Other threads have work of their own."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    if (given := os.environ.get("NUMBA_NUM_THREADS", "")).isdigit():
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def meanwhile(function: Callable[[], Any], threads: int) -> Iterator[None]:
    """Calls `function` on each of up to `threads` threads, and at the end waits for them.

    The caller must be able to do without them, since it may be that none can be started.
    """
    helpers, errors = [], []

    def call() -> None:
        try:
            function()
        except BaseException as error:
            errors.append(error)

    try:
        with contextlib.suppress(RuntimeError):
            for _ in range(threads):
                helper = threading.Thread(target=contextvars.copy_context().run, args=(call,))
                helper.start()
                helpers.append(helper)
        yield
    finally:
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]


def shared_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`list(map(function, items))`, with the caller as one of the threads."""
    results: list[Any] = [None] * len(items)
    places = itertools.count()

    def work() -> None:
        nonlocal places
        try:
            while (place := next(places)) < len(items):
                results[place] = function(items[place])
        finally:
            places = itertools.count(len(items))  # After an error or Ctrl-C, the others stop too.

    with meanwhile(work, min(threads, len(items)) - 1):
        work()
    return results
