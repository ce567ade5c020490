"""Calls from compiled code back into Python, and the way their exceptions get out.

Nothing is raised through compiled code. It returns a status: 0, or an exception's address.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Module
from funcgrad.compiler.llvm.machine import MachineCode
from funcgrad.core.ir import Equation, Var
from funcgrad.core.sources import attributed_to
from funcgrad.core.trace import untraced


def c_api(name: str) -> int:
    """The address of a function of Python's C API."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def _define(
    module: Module, name: str, parameters: list[str], work: Callable[[Function], str]
) -> None:
    """A function that does `work` with the GIL held, and returns the exception if that failed."""
    f = Function(module, parameters, "i64")
    kind, error, traceback = (f.slot("ptr", "null") for _ in range(3))
    lock = f.call("i32", c_api("PyGILState_Ensure"))
    with f.when(work(f)):
        parts = [f"ptr {slot}" for slot in (kind, error, traceback)]
        f.call("void", c_api("PyErr_Fetch"), *parts)
        f.call("void", c_api("PyErr_NormalizeException"), *parts)
        held = [f.load("ptr", slot) for slot in (kind, error, traceback)]
        with f.when(f.compare(held[2], "ne", "null", "ptr")):
            f.call("i32", c_api("PyException_SetTraceback"), f"ptr {held[1]}", f"ptr {held[2]}")
        for each in held[::2]:
            f.call("void", c_api("Py_DecRef"), f"ptr {each}")
    f.call("void", c_api("PyGILState_Release"), f"i32 {lock}")
    f.do(f"ret i64 {f.load('i64', error)}")
    module.define(f, name)


def _call(f: Function) -> str:
    table = f.call("ptr", c_api("PyLong_FromVoidPtr"), "ptr %pointers")
    result = f.call("ptr", c_api("PyObject_CallOneArg"), "ptr %function", f"ptr {table}")
    for each in (table, result):
        f.call("void", c_api("Py_DecRef"), f"ptr {each}")
    return f.compare(result, "eq", "null", "ptr")


def _poll(f: Function) -> str:
    return f.compare(f.call("i32", c_api("PyErr_CheckSignals")), "ne", 0, "i32")


@functools.cache
def bridge() -> dict[str, int]:
    """The addresses of `call(function, table of pointers)` and of `poll()`, for Ctrl-C."""
    module = Module()
    _define(module, "call", ["ptr %function", "ptr %pointers"], _call)
    _define(module, "poll", [], _poll)
    code = MachineCode(module.text(), effort=0)
    addresses = {name: code.address(name) for name in ("call", "poll")}
    code.keep_forever()
    return addresses


def take_exception(status: int) -> BaseException:
    error = ctypes.cast(status, ctypes.py_object).value
    ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(status))
    return error


def _array_at(location: int, like: Var) -> np.ndarray:
    memory = (ctypes.c_char * (like.size * like.dtype.itemsize)).from_address(location)
    return np.ndarray(like.shape, like.dtype, memoryview(memory))


def evaluator(equation: Equation) -> Callable[[int], None]:
    """Evaluates `equation` on a table of pointers to its operands and then its results."""
    primitive, inputs, outputs, params, source = equation
    types = [Var.like(x) for x in (*inputs, *outputs)]
    count, table_type = len(inputs), ctypes.c_size_t * len(types)

    def run(table: int) -> None:
        arrays = list(map(_array_at, table_type.from_address(table), types))
        # Copies, since the user's code, or an exception's traceback, may keep what it is given.
        operands = [x.copy() if x.shape else x[()] for x in arrays[:count]]
        quiet: Any = {} if primitive.effect or "callback" in primitive.name else {"all": "ignore"}
        with untraced(), attributed_to(source), np.errstate(**quiet):
            result = primitive.evaluate(*operands, **params)
        for target, value in zip(
            arrays[count:], result if primitive.multiple else [result], strict=True
        ):
            target[...] = value

    return run
