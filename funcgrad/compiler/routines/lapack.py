"""Calls of SciPy's LAPACK and BLAS from compiled code.

They take everything by reference, their integers have 32 bits, and their matrices are column-major.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.llvm.links import Link, address_of
from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES
from funcgrad.compiler.loops.storage import ALIGNMENT
from funcgrad.compiler.routines.table import Site
from funcgrad.compiler.runtime.threads import THREADS, in_parallel, new_task, share
from funcgrad.core.ir import Array, Equation

INTEGER = np.dtype(np.int32)
_BLAS, _LAPACK = "scipy.linalg.cython_blas", "scipy.linalg.cython_lapack"
_IN_BLAS = ("trsm", "trsv")
_COMPLEX_NAMES = {"syevd": "heevd", "syevr": "heevr", "orgqr": "ungqr"}
_LARGEST_MATRIX = (1 << 31) // 8
"""Elements. Workspaces are a few times as large as their matrix, and are counted in 32 bits."""

_CALL_CYCLES, _WORTH_BLAS_THREADS = 500, 1 << 28


class Flag(NamedTuple):
    letter: str


class Workspace(NamedTuple):
    """Two arguments: a buffer, and the length that the routine asked for when compiling."""

    dtype: np.dtype[Any]


Argument = str | int | float | complex | Flag | Workspace
"""A string is a pointer."""


@functools.cache
def has_narrow_integers() -> bool:
    """SciPy can be built with 64-bit ones. Reporting its version, it would then fill both words."""
    words, ilaver = np.full((3, 2), -1, INTEGER), get_cython_function_address(_LAPACK, "ilaver")
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(ilaver)(*[pair.ctypes.data for pair in words])
    return bool(words[0, 1] == -1)


def fits(equation: Equation) -> bool:
    arrays = (*equation.inputs, *equation.outputs)
    is_countable = all(x.size and math.prod(x.shape[-2:]) < _LARGEST_MATRIX for x in arrays)
    return is_countable and has_narrow_integers()


def cubic_cycles(equation: Equation) -> int:
    *stack, rows, columns = equation.inputs[0].shape
    work = max(x.size for x in equation.inputs) * min(rows, columns)
    return work + _CALL_CYCLES * math.prod(stack)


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
    """Emits the work on one matrix of a stack, which is the equation's first operand."""

    def __init__(self, f: Function, equation: Equation, scratch: str, failure: str) -> None:
        self.f, self.a = f, equation.inputs[0]
        self.dtype: np.dtype[Any] = self.a.dtype
        self.info = f.slot("i32", 0)
        self.scratch_bytes = 0
        self.calls_library = self.may_give_up = False
        self._scratch, self._failure = scratch, failure

    def scratch(self, count: int, dtype: np.dtype[Any] | None = None) -> str:
        start, size = self.scratch_bytes, count * (self.dtype if dtype is None else dtype).itemsize
        self.scratch_bytes += -(-size // ALIGNMENT) * ALIGNMENT
        return self.f.offset(self._scratch, start)

    def matrix_bytes(self, x: Array) -> int:
        """The bytes of `x` that belong to one matrix of the stack."""
        return math.prod(x.shape[self.a.ndim - 2 :]) * x.dtype.itemsize

    def copy_operand(self, source: str, target: str | None = None) -> str:
        target = target or self.scratch(math.prod(self.a.shape[-2:]))
        self.f.copy(target, source, self.matrix_bytes(self.a))
        return target

    def give_up(self) -> None:
        """Leaves the whole equation to its evaluation in Python."""
        self.f.do(f"store atomic i8 1, ptr {self._failure} unordered, align 1")
        self.f.leave("ret void")
        self.may_give_up = True

    def clear(self, pointer: str, size: Operand) -> None:
        arguments = f"ptr {pointer}", "i8 0", f"i64 {size}", "i1 false"
        self.f.call("void", "llvm.memset.p0.i64", *arguments)

    def has_failed(self) -> str:
        return self.f.compare(self.f.load("i32", self.info), "ne", 0, "i32")

    def call(self, name: str, *arguments: Argument) -> None:
        """`name` is the real routine's, without the letter of its dtype."""
        library = _BLAS if name in _IN_BLAS else _LAPACK
        full_name = "z" + _COMPLEX_NAMES.get(name, name) if self.dtype.kind == "c" else "d" + name
        routine = get_cython_function_address(library, full_name)
        self.calls_library = True
        lengths, pointers = iter(_workspace_lengths(routine, arguments)), []
        for argument in arguments:
            if isinstance(argument, Workspace):
                length = next(lengths)
                pointers += [self.scratch(length, argument.dtype), self._reference(length)]
            else:
                pointers.append(
                    argument if isinstance(argument, str) else self._reference(argument)
                )
        self.f.call(
            "void",
            Link(get_cython_function_address, (library, full_name)),
            *[f"ptr {pointer}" for pointer in pointers],
        )

    def _reference(self, argument: Argument) -> str:
        content = _constant(argument).tobytes()
        return self.f.slot(
            f"i{8 * len(content)}", int.from_bytes(content, sys.byteorder, signed=True)
        )


@functools.cache
def _thread_controls() -> tuple[int, ...]:
    """The addresses of the functions that get and set OpenBLAS's threads, if SciPy uses it."""
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # It serves only for speed.
        return ()
    importlib.import_module(_BLAS)
    libraries = ThreadpoolController().select(internal_api="openblas").lib_controllers
    # NumPy's own copy has 64-bit integers, and so a suffix on each name.
    for library, prefix in itertools.product(libraries, ("scipy_openblas", "openblas")):
        with contextlib.suppress(AttributeError):
            pair = [library.dynlib[f"{prefix}_{verb}_num_threads"] for verb in ("get", "set")]
            return tuple(map(address_of, pair))
    return ()


def _thread_control(which: int) -> int:
    return _thread_controls()[which]


@contextlib.contextmanager
def _on_one_thread(f: Function) -> Iterator[None]:
    """Once woken, OpenBLAS's threads spin for a long while, on the cores that our kernels need.

    A caller that finds the count at 1 leaves it alone, so concurrent ones always restore it.
    """
    get, put = Link(_thread_control, (0,)), Link(_thread_control, (1,))
    has_more = f.compare(count := f.call("i32", get), "sgt", 1, "i32")
    with f.when(has_more):
        f.call("void", put, "i32 1")
    yield
    with f.when(has_more):
        f.call("void", put, f"i32 {count}")


def for_each_matrix(site: Site, work: Callable[..., None]) -> None:
    """Emits `work(lapack, *pointers to one matrix's operands and results)` for the stack."""
    equation, arrays = site.equation, site.inputs + site.outputs
    count, cycles = math.prod(equation.inputs[0].shape[:-2]), cubic_cycles(equation)
    is_large = cycles // count >= _WORTH_BLAS_THREADS
    chunks = 1 if is_large else max(1, min(count, cycles // CHUNK_CYCLES, THREADS))
    f, (*starts, failure) = new_task(site.f.module, len(arrays) + 1)
    scratch = f.load("ptr", f.offset("%buffers", f.add("%chunk", len(arrays) + 1), "ptr"))
    lapack, types = Lapack(f, equation, scratch, failure), (*equation.inputs, *equation.outputs)
    with f.loop(*share(f, count, chunks)) as number:
        offsets = [f.multiply(number, lapack.matrix_bytes(x)) for x in types]
        work(lapack, *map(f.offset, starts, offsets))
    f.do("ret void")
    task, f, size = f.module.define(f), site.f, lapack.scratch_bytes
    f.store("i8", 0, failure := f.slot("i8"))
    scratches = [site.scratch(size) if size else "null" for _ in range(chunks)]
    is_held = lapack.calls_library and not is_large and _thread_controls()
    with _on_one_thread(f) if is_held else contextlib.nullcontext():
        in_parallel(f, task, [*arrays, failure, *scratches], chunks)
    if lapack.may_give_up:
        with f.when(f.compare(f.load("i8", failure), "ne", 0, "i8"), rarely=True):
            site.evaluate_in_python()
