"""Calls a compiled program from Numba's compiled code, without Python and without the GIL.

A program reads its data pointers from a Python tuple of NumPy arrays. Numba has neither, so the few
fields that a program reads are laid out on the stack.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from funcgrad.compiler.runtime.callbacks import take_exception
from funcgrad.compiler.runtime.entry import _C_ORDER_AND_ALIGNED, _DATA, _FLAGS, _ITEMS

if TYPE_CHECKING:
    from funcgrad.compiler.executable import Executable

_WORD = ir.IntType(64)

_kept: list[Executable] = []
"""Numba never frees a caller's code, so the code that it calls must stay too."""

_take_once = functools.lru_cache(256)(take_exception)
"""Numba may make one exception twice. While it is kept here, no other can have its address."""


class _Status(Exception):
    """Numba raises what calling the class returns, and that is the program's own exception."""

    def __new__(cls, status: int) -> Any:
        return _take_once(status)


def _stack_object(builder: Any, fields: dict[int, Any]) -> Any:
    """The address of memory that has these words at these offsets."""
    start = cgutils.alloca_once(builder, _WORD, size=max(fields, default=0) // 8 + 1)
    for offset, word in fields.items():
        builder.store(word, builder.gep(start, [_WORD(offset // 8)]))
    return builder.ptrtoint(start, _WORD)


def numba_runner(executable: Executable) -> Any:
    """A Numba function of one tuple: the inputs and then the outputs, aligned and in C order."""
    _kept.append(executable)
    address, scratch = executable._address, executable._scratch

    @intrinsic
    def enter(typing_context: Any, arrays: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            items = {}
            for n, array in enumerate(cgutils.unpack_tuple(builder, args[0])):
                data = context.make_array(arrays[n])(context, builder, array).data
                header = {_DATA: builder.ptrtoint(data, _WORD), _FLAGS: _WORD(_C_ORDER_AND_ALIGNED)}
                items[_ITEMS + 8 * n] = _stack_object(builder, header)
            # This marks the caller, so that `cache=True` never writes the address to disk.
            code = context.add_dynamic_addr(builder, address, "funcgrad")
            callee = builder.bitcast(code, ir.FunctionType(_WORD, [_WORD]).as_pointer())
            return builder.call(callee, [_stack_object(builder, items)])

        return numba.int64(arrays), generate

    def run(arrays: Any) -> None:
        status: int = enter(arrays + (np.empty(scratch, np.uint8),))  # type: ignore[call-arg]
        if status:
            raise _Status(status)

    return numba.njit(run)
