"""Keeps locks and threads usable in a forked child. Where there is no `fork`, it does nothing."""

import os
from collections.abc import Callable
from typing import Any

_register = getattr(os, "register_at_fork", lambda **hooks: None)


def after_fork(in_child: Callable[[], Any]) -> None:
    _register(after_in_child=in_child)


def fork_safe(lock: Any, *, waits: bool = False) -> Any:
    """Has a child find `lock` free. `waits`: nobody forks while another thread holds it."""
    after_fork(lambda: lock._at_fork_reinit())
    if waits:
        _register(before=lock.acquire, after_in_parent=lock.release)
    return lock
