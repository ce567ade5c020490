"""The public function, and what it adds at the edge: a warning of memos, and short tracebacks."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from types import TracebackType
from typing import Any

from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.core import trees
from funcgrad.core.call_types import Parameters, Result
from funcgrad.core.errors import explain
from funcgrad.core.ir import is_inexact
from funcgrad.core.tracer import Tracer
from funcgrad.transforms.boundary.values import named_after
from funcgrad.transforms.traceable.calls import callee, handed_over
from funcgrad.transforms.traceable.control import hooks  # noqa: F401
from funcgrad.transforms.traceable.control.output import realised
from funcgrad.transforms.traceable.journal import journal

_FOLDER = os.path.dirname(__file__) + os.sep


def traceable(fun: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """`fun`, and every Python function that it comes to call, made to work on traced values.

    The code needs no edit. It may use plain NumPy, SciPy and `math`, write to any array, keep
    state on objects, and call installed packages. What it stores into earlier objects is undone
    when the transform ends. Under `jit` and `vmap`, its loops and branches are compiled as such.
    Outside a transform this just calls `fun`. It is also a decorator.

    Args:
        fun: A function, a method, or any other callable whose source can be found.

    Examples:
        >>> import math
        >>> def height(angle):
        ...     path = np.zeros(3)
        ...     for step in range(3):
        ...         path[step] = step * math.sin(angle)
        ...     return float(path.sum())
        >>> float(fg.grad(fg.traceable(height))(0.0))
        3.0
    """

    @named_after(fun, "traceable")
    def call(*args: Any, **kwargs: Any) -> Any:
        if (book := journal()) is None:
            return fun(*args, **kwargs)
        book.found_equal = None
        try:
            result = realised(handed_over(callee(fun)(*args, **kwargs)), book)
        except Exception as error:
            error.__traceback__ = _without_hooks(error.__traceback__)
            raise
        if book.found_equal is not None and _is_varied((args, kwargs)) and not _is_varied(result):
            problem = (
                "finds a traced value equal to another, and the function then returns a result "
                "that does not depend on its arguments. If that is a remembered value, its "
                "derivative is lost"
            )
            fix = "Clear the function's cache first, or turn it off."
            warnings.warn(explain(problem, fix, book.found_equal), stacklevel=2)
        return result

    return call


def _is_varied(tree: Any) -> bool:
    arrays = [contents(x) for x in trees.flatten(tree)[0] if type(x) is TracedArray]
    return any(isinstance(x, Tracer) and is_inexact(x) for x in arrays)


def _without_hooks(traceback: TracebackType | None) -> TracebackType | None:
    """Drops the hooks' frames, and those of a function that only ran one of its own blocks."""
    kept: list[TracebackType] = []
    runs_block = False
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if not code.co_filename.startswith(_FOLDER):
            if runs_block and kept and kept[-1].tb_frame.f_code.co_filename == code.co_filename:
                kept.pop()
            kept.append(traceback)
            runs_block = False
        elif code.co_filename.endswith(("branches.py", "loops.py", "conversion.py")):
            runs_block = True
        traceback = traceback.tb_next
    for each, following in zip(kept, [*kept[1:], None], strict=False):
        each.tb_next = following
    return kept[0] if kept else None
