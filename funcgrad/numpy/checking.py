"""Run-time checks for libraries that, like users, hold cells and not immutable values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from funcgrad.numpy.cell import unwrap
from funcgrad.primitives import checks


def check(failed: Any, *details: Any, error: Callable[..., Exception]) -> None:
    """Raises `error(*details)`, each taken at the first place where `failed` is true."""
    checks.check(unwrap(failed), *map(unwrap, details), error=error)
