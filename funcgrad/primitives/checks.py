"""Errors that depend on values, raised when the program runs and never optimised away."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.primitive import Primitive
from funcgrad.core.tracer import Tracer, known_contents
from funcgrad.primitives.families import aligned


def _evaluate(failed: Array, *details: Array, error: Callable[..., Exception]) -> list[Array]:
    if failed.any():
        failed, *spread = np.broadcast_arrays(failed, *details)
        first = np.unravel_index(np.argmax(failed), failed.shape)
        raise error(*[detail[first] for detail in spread])
    return []


def _batch(size: int, mapped: Sequence[bool], *operands: Array, error: Any) -> Any:
    return check_primitive(*aligned(mapped, operands), error=error), []


check_primitive = Primitive(
    "check", _evaluate, lambda *_, error: [], batch=_batch, multiple=True, effect=True
)


interception: ContextVar[Any] = ContextVar("interception", default=None)
"""What to call in place of recording a check, inside a `try` that Python would let catch it."""


def check(failed: Array, *details: Array, error: Callable[..., Exception]) -> None:
    """Raises `error(*details)`, each taken at the first place where `failed` is true.

    `details` broadcast against `failed`. Make `error` a module's function, so that equal programs
    compare equal; `explain` inside it names the line that made the check.
    """
    if interception.get() and ((known := known_contents(failed)) is None or np.any(known)):
        interception.get()(failed, *details, error=error)
    elif isinstance(failed, Tracer) or failed.any():
        check_primitive(failed, *details, error=error)


def _out_of_bounds(index: int, axis: int, size: int) -> Exception:
    problem = f"fails because index {index} is out of bounds for axis {axis} with size {size}"
    return IndexError(explain(problem, f"Keep the index between {-size} and {size - 1}."))


def check_index(index: Array, axis: int, size: int) -> None:
    failed = index >= size if index.dtype.kind == "u" else (index < -size) | (index >= size)
    check(failed, index, np.int64(axis), np.int64(size), error=_out_of_bounds)
