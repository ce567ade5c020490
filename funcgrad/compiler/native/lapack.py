"""Calls of SciPy's LAPACK and BLAS from compiled code.

They take everything by reference, their integers have 32 bits, and their matrices are column-major.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from funcgrad.compiler.native.routines import Site
from funcgrad.compiler.native.text import Operand
from funcgrad.core.ir import Array, Equation

INTEGER = np.dtype(np.int32)
_BLAS = ("trsm", "trsv")
_COMPLEX_NAMES = {"syevd": "heevd", "syevr": "heevr", "orgqr": "ungqr"}
_LARGEST_MATRIX = (1 << 31) // 8
"""Elements. Workspaces are a few times as large as their matrix, and are counted in 32 bits."""


class Flag(NamedTuple):
    letter: str


class Workspace(NamedTuple):
    """Two arguments, a buffer and its length. The routine is asked, when compiling, what it needs."""

    dtype: np.dtype[Any]


Argument = str | int | float | complex | Flag | Workspace
"""A string is a pointer."""


def fits(equation: Equation) -> bool:
    matrices = (*equation.inputs, *equation.outputs)
    return all(math.prod(x.shape[-2:]) < _LARGEST_MATRIX for x in matrices)


def cubic_cycles(equation: Equation) -> int:
    return max(x.size for x in equation.inputs) * min(equation.inputs[0].shape[-2:])


def _constant(argument: Argument) -> np.ndarray:
    if isinstance(argument, Flag):
        return np.array([ord(argument.letter)], np.int8)
    return np.array([argument], INTEGER if isinstance(argument, int) else None)


def _workspace_lengths(routine: int, arguments: Sequence[Argument]) -> list[int]:
    """Given lengths of -1, a routine reads no matrix and only reports those that it wants."""
    answers, buffers = [], []
    for argument in arguments:
        if isinstance(argument, Workspace):
            answers.append(np.zeros(1, argument.dtype))
            buffers += [answers[-1], _constant(-1)]
        else:
            buffers.append(np.zeros(2) if isinstance(argument, str) else _constant(argument))
    if answers:
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers))
        signature(routine)(*[buffer.ctypes.data for buffer in buffers])
    return [max(int(answer[0].real), 1) for answer in answers]


class Lapack:
    """Emits the calls of one equation, whose first operand is a stack of matrices."""

    def __init__(self, site: Site) -> None:
        self.site, self.f, self.a = site, site.f, site.equation.inputs[0]
        self.dtype: np.dtype[Any] = self.a.dtype
        self.info = self.f.slot("i32")

    def scratch(self, count: int, dtype: np.dtype[Any] | None = None) -> str:
        return self.site.scratch(count * (self.dtype if dtype is None else dtype).itemsize)

    def matrix_bytes(self, x: Array) -> int:
        """The bytes of `x` that belong to one matrix of the stack."""
        return math.prod(x.shape[self.a.ndim - 2 :]) * x.dtype.itemsize

    def copy_operand(self, source: str, target: str | None = None) -> str:
        target = target or self.site.scratch(self.matrix_bytes(self.a))
        self.f.copy(target, source, self.matrix_bytes(self.a))
        return target

    def clear(self, pointer: str, size: Operand) -> None:
        arguments = f"ptr {pointer}", "i8 0", f"i64 {size}", "i1 false"
        self.f.call("void", "llvm.memset.p0.i64", *arguments)

    @contextlib.contextmanager
    def each_matrix(self) -> Iterator[list[str]]:
        """Loops over the stack, giving pointers to the operands and then the results."""
        site, f = self.site, self.f
        types = (*site.equation.inputs, *site.equation.outputs)
        with f.loop(0, math.prod(self.a.shape[:-2])) as number:
            yield [
                f.offset(start, f.multiply(number, self.matrix_bytes(x)))
                for start, x in zip(site.inputs + site.outputs, types, strict=True)
            ]

    def has_failed(self) -> str:
        return self.f.compare(self.f.load("i32", self.info), "ne", 0, "i32")

    def call(self, name: str, *arguments: Argument) -> None:
        """`name` is the real routine's, without the letter of its dtype."""
        library = "scipy.linalg.cython_" + ("blas" if name in _BLAS else "lapack")
        full_name = "z" + _COMPLEX_NAMES.get(name, name) if self.dtype.kind == "c" else "d" + name
        routine = get_cython_function_address(library, full_name)
        lengths, pointers = iter(_workspace_lengths(routine, arguments)), []
        for argument in arguments:
            if isinstance(argument, Workspace):
                length = next(lengths)
                pointers += [self.scratch(length, argument.dtype), self._reference(length)]
            else:
                pointers.append(
                    argument if isinstance(argument, str) else self._reference(argument)
                )
        self.f.call("void", routine, *[f"ptr {pointer}" for pointer in pointers])

    def _reference(self, argument: Argument) -> str:
        content = _constant(argument).tobytes()
        return self.f.slot(
            f"i{8 * len(content)}", int.from_bytes(content, sys.byteorder, signed=True)
        )
