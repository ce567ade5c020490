"""The compiler from end to end, and the object that runs what it makes."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from funcgrad.compiler.caching import remembered
from funcgrad.compiler.codegen.blocks import Writer
from funcgrad.compiler.llvm.builder import AS_IT_IS, Function, Module
from funcgrad.compiler.llvm.links import found
from funcgrad.compiler.llvm.machine import MachineCode, ObjectCode, assembled, keeper, vector_bytes
from funcgrad.compiler.loops.expressions import forget_nodes
from funcgrad.compiler.loops.fusion import fuse
from funcgrad.compiler.loops.literals import Literals
from funcgrad.compiler.loops.scheduling import schedule
from funcgrad.compiler.loops.steps import Block
from funcgrad.compiler.loops.storage import ALIGNMENT, byte_size, plan_memory
from funcgrad.compiler.passes.pipeline import simplified
from funcgrad.compiler.passes.taping import expand_loop_vjps, has_loop_vjp
from funcgrad.compiler.routines import (  # noqa: F401
    fft,
    gemm,
    lapack_factors,
    lapack_triangles,
    recurrence,
    sorting,
    sparse,
)
from funcgrad.compiler.routines.table import kernels_of
from funcgrad.compiler.runtime import stack
from funcgrad.compiler.runtime.callbacks import take_exception
from funcgrad.compiler.runtime.entry import BAD_LAYOUT, data_pointer, enter, refuse_bad_layouts
from funcgrad.compiler.runtime.fork import fork_safe
from funcgrad.core.heap import LARGEST_HEAP_BLOCK, keep_on_heap
from funcgrad.core.ir import Array, Program
from funcgrad.core.programs import is_observable
from funcgrad.core.sharing import count_threads, meanwhile
from funcgrad.core.trace import untraced
from funcgrad.primitives.tapes import TapeFull

_STACK_ARENA = 32 << 10
_LARGEST_KEPT_BLOCK = 512 << 20

_kept_scratch: WeakKeyDictionary[Executable, np.ndarray] = WeakKeyDictionary()
"""The latest block that was too large for the heap, and would have to be faulted in again. A call
takes it out while it runs."""

compiling = fork_safe(threading.RLock(), waits=True)


def planned(program: Program, literals: Literals) -> Block:
    block = fuse(program, literals)
    schedule(block, vector_bytes())
    plan_memory(block, literals.arrays)
    block.buffers.lodge_in_results(literals.arrays)
    return block


def _written(block: Block, literals: Literals, stack_limit: int) -> Writer:
    """A module whose `main` takes a tuple of the inputs, the outputs and perhaps the scratch."""
    module, count = Module(), len(block.inputs)
    total = count + len(block.outputs)
    body = Function(module, ["ptr %arrays", "ptr %arena", "ptr %stack"], "i64")
    pointers = [data_pointer(body, place) for place in range(total)]
    writer = Writer(body, literals.arrays, pointers, stack.Stack(body, "%stack", stack_limit))
    writer.block(block, pointers[:count], pointers[count:])
    body.do("ret i64 0")
    main = Function(module, ["ptr %arrays"], "i64")
    refuse_bad_layouts(main, count)
    if writer.arena.size <= _STACK_ARENA:
        arena = main.slot(f"[{writer.arena.size} x i8]", align=ALIGNMENT)
    else:
        start = main.offset(data_pointer(main, total), ALIGNMENT - 1)
        arena = main.call("ptr", "llvm.ptrmask.p0.i64", f"ptr {start}", f"i64 {-ALIGNMENT}")
    holder = stack.borrow(main) if stack_limit else "null"
    name = module.define(body, attributes="" if body.has_loops else AS_IT_IS)
    status = main.call("i64", name, "ptr %arrays", f"ptr {arena}", f"ptr {holder}")
    if stack_limit:
        stack.give_back(main, holder)
    main.do(f"ret i64 {status}")
    module.define(main, "main", "" if module.walks_arrays else AS_IT_IS)
    return writer


class _Built(NamedTuple):
    code: ObjectCode
    callbacks: list[str]
    scratch_bytes: int


def _built(program: Program, is_frugal: bool) -> _Built:
    limit = has_loop_vjp(program) and (1 << 60 if is_frugal else stack.BUDGET)
    program, literals = simplified(expand_loop_vjps(program, is_frugal)), Literals()
    kernels = dict.fromkeys(kernels_of(program))
    with meanwhile(functools.partial(found, kernels), bool(kernels) and count_threads() > 1):
        try:
            writer = _written(planned(program, literals), literals, limit)
        finally:
            forget_nodes()
        return _Built(assembled(writer.f.module), writer.callbacks, writer.arena.size)


class Executable:
    """Call it with one array for each input; it returns new arrays."""

    def __init__(self, program: Program, cache: bool = False, is_frugal: bool = False) -> None:
        """`is_frugal`: reverse mode of long loops recomputes them, to keep its stack small."""
        self._program = None if is_frugal else program
        with compiling:
            # A program that has filled its stack starts again, and must not repeat its output.
            build = functools.partial(_built, program, is_frugal or is_observable(program))
            is_kept = cache and not is_frugal
            token = keeper.set(remembered if is_kept else None)
            try:
                built = remembered(program, build) if is_kept else build()
                self._object, self.callbacks, self.scratch_bytes = built
                self.code = MachineCode(self._object)
            finally:
                keeper.reset(token)
            self._address = self.code.addresses["main"]
        self._results = [(x.shape, x.dtype) for x in program.outputs]
        self._scalars = [n for n, x in enumerate(program.outputs) if not x.shape]
        self._scratch = self.scratch_bytes + ALIGNMENT if self.scratch_bytes > _STACK_ARENA else 0
        self._keeps_scratch = LARGEST_HEAP_BLOCK < self._scratch <= _LARGEST_KEPT_BLOCK
        keep_on_heap(self._scratch + sum(map(byte_size, program.outputs)))

    @property
    def llvm(self) -> str:
        return self._object.text()

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        return self.run(tuple(map(np.asarray, arguments)))

    def run(self, arguments: tuple[np.ndarray, ...]) -> list[Array]:
        """The same for a tuple of true ndarrays."""
        results = [np.empty(shape, dtype) for shape, dtype in self._results]
        if not self._scratch:
            arrays = (*arguments, *results)
        elif not self._keeps_scratch or (scratch := _kept_scratch.pop(self, None)) is None:
            arrays = (*arguments, *results, self._new_scratch())
        else:
            arrays = (*arguments, *results, scratch)
        if status := enter(self._address, id(arrays)):
            results = arrays = scratch = None  # type: ignore[assignment]
            if status != BAD_LAYOUT:
                return self._after(take_exception(status), arguments)
            return self.run(tuple(np.require(x, requirements=["C", "A"]) for x in arguments))
        if self._keeps_scratch:
            _kept_scratch[self] = arrays[-1]
        for place in self._scalars:
            results[place] = results[place][()]
        return results

    def _new_scratch(self) -> np.ndarray:
        if self._scratch > LARGEST_HEAP_BLOCK:
            _kept_scratch.clear()
        return np.empty(self._scratch, np.uint8)

    def _after(self, error: BaseException, arguments: tuple[np.ndarray, ...]) -> list[Array]:
        if type(error) is not TapeFull or self._program is None:
            raise error
        with untraced():
            frugal = Executable(self._program, is_frugal=True)
        self.run = frugal.run  # type: ignore[method-assign]
        return frugal.run(arguments)
