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
from funcgrad.compiler.llvm.links import Link, python_api
from funcgrad.compiler.llvm.machine import permanent
from funcgrad.core.ir import Equation, Var
from funcgrad.core.sources import attributed_to
from funcgrad.core.trace import untraced


def _define(
    module: Module, name: str, parameters: list[str], work: Callable[[Function], str]
) -> None:
    """A function that does `work` with the GIL held, and returns the exception if that failed."""
    f = Function(module, parameters, "i64")
    kind, error, traceback = (f.slot("ptr", "null") for _ in range(3))
    lock = f.call("i32", python_api("PyGILState_Ensure"))
    with f.when(work(f)):
        parts = [f"ptr {slot}" for slot in (kind, error, traceback)]
        f.call("void", python_api("PyErr_Fetch"), *parts)
        f.call("void", python_api("PyErr_NormalizeException"), *parts)
        held = [f.load("ptr", slot) for slot in (kind, error, traceback)]
        with f.when(f.compare(held[2], "ne", "null", "ptr")):
            f.call(
                "i32", python_api("PyException_SetTraceback"), f"ptr {held[1]}", f"ptr {held[2]}"
            )
        for each in held[::2]:
            f.call("void", python_api("Py_DecRef"), f"ptr {each}")
    f.call("void", python_api("PyGILState_Release"), f"i32 {lock}")
    f.do(f"ret i64 {f.load('i64', error)}")
    module.define(f, name)


def _call(f: Function) -> str:
    table = f.call("ptr", python_api("PyLong_FromVoidPtr"), "ptr %pointers")
    result = f.call("ptr", python_api("PyObject_CallOneArg"), "ptr %function", f"ptr {table}")
    for each in (table, result):
        f.call("void", python_api("Py_DecRef"), f"ptr {each}")
    return f.compare(result, "eq", "null", "ptr")


def _poll(f: Function) -> str:
    return f.compare(f.call("i32", python_api("PyErr_CheckSignals")), "ne", 0, "i32")


@functools.cache
def _bridge() -> dict[str, int]:
    """The addresses of `call(function, table of pointers)` and of `poll()`, for Ctrl-C."""
    module = Module()
    _define(module, "call", ["ptr %function", "ptr %pointers"], _call)
    _define(module, "poll", [], _poll)
    return permanent(module, effort=0)


def _bridge_address(name: str) -> int:
    return _bridge()[name]


CALL, POLL = Link(_bridge_address, ("call",)), Link(_bridge_address, ("poll",))


def take_exception(status: int) -> BaseException:
    error = ctypes.cast(status, ctypes.py_object).value
    ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(status))
    return error


def _array_at(location: int, like: Var) -> np.ndarray:
    memory = (ctypes.c_char * (like.size * like.dtype.itemsize)).from_address(location)
    return np.ndarray(like.shape, like.dtype, memoryview(memory))


class Evaluator:
    """Evaluates `equation` on a table of pointers to its operands and then its results."""

    def __init__(self, equation: Equation) -> None:
        self._equation, self._count = equation._replace(inputs=()), len(equation.inputs)
        self._types = [Var.like(x) for x in (*equation.inputs, *equation.outputs)]

    def __call__(self, table: int) -> None:
        (primitive, _, _, params, source), count = self._equation, self._count
        pointers = (ctypes.c_size_t * len(self._types)).from_address(table)
        arrays = list(map(_array_at, pointers, self._types))
        # Copies, since the user's code, or an exception's traceback, may keep what it is given.
        operands = [x.copy() if x.shape else x[()] for x in arrays[:count]]
        quiet: Any = {} if primitive.effect or "callback" in primitive.name else {"all": "ignore"}
        with untraced(), attributed_to(source), np.errstate(**quiet):
            result = primitive.evaluate(*operands, **params)
        for target, value in zip(
            arrays[count:], result if primitive.multiple else [result], strict=True
        ):
            target[...] = value
