"""Puts off Ctrl-C and timeouts while llvmlite works.

An exception between two of its lines can leave its lock held, or a module freed twice.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_RAISING = [getattr(signal, name) for name in ("SIGINT", "SIGALRM") if hasattr(signal, name)]


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """The handlers of signals that arrive meanwhile run at the end. Also a decorator."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers: Any = {n: x for n in _RAISING if is_main and callable(x := signal.getsignal(n))}
    arrived: dict[int, None] = {}
    try:
        with contextlib.ExitStack() as stack:
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda number, _: arrived.setdefault(number))
            yield
    finally:
        for number in arrived:
            handlers[number](number, None)
