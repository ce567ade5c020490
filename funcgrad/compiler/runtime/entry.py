"""The one Numba function, through which every compiled program is called without the GIL.

A program takes the address of a tuple of arrays, and reads their data pointers from the objects.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from funcgrad.compiler.llvm.builder import Function, Operand

BAD_LAYOUT = 1
"""The status with which a program refuses an argument that is not aligned and in C order."""

# From CPython's PyTupleObject and NumPy's PyArrayObject_fields, both of which are public.
_ITEMS, _DATA, _FLAGS = tuple.__basicsize__, object.__basicsize__, object.__basicsize__ + 48
_C_ORDER_AND_ALIGNED = 0x101


def _check_object_layout() -> None:
    probe = (np.zeros(3),)
    item = ctypes.c_size_t.from_address(id(probe) + _ITEMS).value
    data = ctypes.c_size_t.from_address(id(probe[0]) + _DATA).value
    flags = ctypes.c_int.from_address(id(probe[0]) + _FLAGS).value
    if (item, data, flags) != (id(probe[0]), probe[0].ctypes.data, probe[0].flags.num):
        raise ImportError("funcgrad.jit needs a 64-bit CPython, and NumPy 2's array layout")


def _field(f: Function, place: Operand, field: int) -> str:
    return f.offset(f.load("ptr", f.offset("%arrays", f.add(f.multiply(place, 8), _ITEMS))), field)


def data_pointer(f: Function, place: int) -> str:
    """Where the elements of one item of `%arrays` lie."""
    return f.load("ptr", _field(f, place, _DATA))


def refuse_bad_layouts(f: Function, inputs: int) -> None:
    """Emits the check of the first `inputs` items of `%arrays`, which come from the user."""
    with f.loop(0, inputs) as place:
        flags = f.let(f"and i32 {f.load('i32', _field(f, place, _FLAGS))}, {_C_ORDER_AND_ALIGNED}")
        with f.when(f.compare(flags, "ne", _C_ORDER_AND_ALIGNED, "i32"), rarely=True):
            f.leave(f"ret i64 {BAD_LAYOUT}")


@intrinsic
def _call_address(typing_context: Any, function: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        callee = builder.inttoptr(args[0], ir.FunctionType(word, [word]).as_pointer())
        return builder.call(callee, [args[1]])

    return numba.int64(numba.int64, numba.int64), generate


def _enter(function: int, arrays: int) -> int:
    return _call_address(function, arrays)  # type: ignore[call-arg]


def _compile_entry() -> Any:
    signature = numba.int64(numba.int64, numba.int64)
    try:
        dispatcher = numba.njit(signature, nogil=True, cache=True)(_enter)
    except (RuntimeError, OSError):  # A read-only install, with nowhere to keep the cache.
        dispatcher = numba.njit(signature, nogil=True)(_enter)
    return dispatcher, dispatcher.get_overload(signature)


_check_object_layout()
_dispatcher, enter = _compile_entry()
