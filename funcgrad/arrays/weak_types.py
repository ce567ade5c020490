"""Where operators on Python's numbers differ from NumPy's: `True + True` is 2, `2 ** -1` is 0.5."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import is_weak
from funcgrad.arrays.traced_array import TracedArray, contents, new_traced_array, wrap
from funcgrad.core.ir import Value
from funcgrad.core.trace import current_trace
from funcgrad.primitives.casts import cast

_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)


def python_bool(value: Value) -> TracedArray:
    """The result of comparing Python numbers. It is NumPy's boolean until it meets another."""
    array = new_traced_array(value, current_trace.get())
    array._counts = True
    return array


def _is_python_number(x: Any) -> bool:
    return is_weak(x) or type(x) is bool or (type(x) is TracedArray and hasattr(x, "_counts"))


def are_python_numbers(operands: Sequence[Any]) -> bool:
    """Whether Python's operator would give the result. Its complex takes a float64 for a float."""
    if type(operands[0]) is complex and isinstance(operands[-1], np.float64):
        return True
    return all(map(_is_python_number, operands))


def as_in_python(ufunc: np.ufunc, operands: Sequence[Any]) -> list[Any]:
    """Python numbers in the types in which Python's operator would work on them."""
    if ufunc is np.power and type(operands[1]) is int and operands[1] < 0:
        operands = [operands[0], float(operands[1])]
    if ufunc in _LOGICAL or type(operands[0]) is complex:
        return list(operands)
    return [x if is_weak(x) else int(x) if type(x) is bool else _as_int(x) for x in operands]


def _as_int(truth: TracedArray) -> Any:
    return wrap(cast(contents(truth), np.int64), weak=True)
