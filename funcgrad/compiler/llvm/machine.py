"""Turns LLVM IR into machine code for this processor, through Numba's llvmlite."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from funcgrad.compiler.llvm.builder import Module
from funcgrad.compiler.llvm.links import Link, found
from funcgrad.compiler.llvm.parts import Part, split
from funcgrad.compiler.runtime.fork import fork_safe
from funcgrad.compiler.runtime.signals import uninterrupted
from funcgrad.core.sharing import count_threads, shared_map

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# Any thread may be inside LLVM, if only to free a function, when another forks.
fork_safe(llvm.ffi.lib._lock._lock, waits=True)

_LONGEST_FOR_ALL_PASSES = 400_000
"""Characters of IR. LLVM's usual passes take about half a second on so much."""


@functools.cache
@uninterrupted()
def _host() -> tuple[str, str]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_host_cpu_name(), features


@functools.cache
@uninterrupted()
def _triple() -> str:
    return llvm.get_process_triple()


def processor() -> tuple[str, str, str]:
    """The triple, the name and the features that code is made for."""
    triple = _triple()
    # LLVM's loader is complete only for ELF. The calling convention stays that of Windows.
    return triple + "-elf" * ("windows" in triple), *_host()


def is_x86() -> bool:
    return _triple().startswith("x86_64")


@functools.cache
def vector_bytes() -> int:
    features = _host()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def target_machine(effort: int = 2) -> Any:
    triple, cpu, features = processor()
    target = llvm.Target.from_triple(triple)
    # The small code model reaches constants without spending a register on their address. On x86
    # it needs code and data close together, which llvmlite's own memory manager sees to.
    model = {"reloc": "pic", "codemodel": "small"} if is_x86() else {}
    return target.create_target_machine(cpu, features, effort, jit=True, **model)


@functools.cache
def _passes() -> Any:
    """Kernels arrive vectorised, hoisted and free of repeats, so few of LLVM's passes would pay."""
    passes = llvm.create_new_module_pass_manager()  # Made once, as llvmlite never frees one.
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_dead_code_elimination_pass()
    passes.add_simplify_cfg_pass()
    return passes


def optimised(text: str, machine: Any, context: Any, is_thorough: bool = False) -> Any:
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    with (
        llvm.create_pipeline_tuning_options(speed_level=2) as options,
        llvm.create_pass_builder(machine, options) as builder,
    ):
        _passes().run(module, builder)
        if is_thorough:
            builder.getModulePassManager().run(module, builder)
    return module


class ObjectCode(NamedTuple):
    """A module after LLVM, and before it has a place in memory."""

    parts: list[Part]
    binaries: list[bytes]
    links: list[Link]
    is_thorough: bool

    @uninterrupted()
    def text(self) -> str:
        """The optimised IR."""
        texts = []
        for part in self.parts:
            with _compiled(part.text, is_thorough=self.is_thorough) as (_, module):
                texts.append(str(module))
        return "\n".join(texts)


_idle_machines: defaultdict[Hashable, list[Any]] = defaultdict(list)
"""A machine serves one thread at a time, and a new one takes 2 ms to learn its processor."""


@contextlib.contextmanager
def _compiled(text: str, effort: int = 2, is_thorough: bool = False) -> Iterator[tuple[Any, Any]]:
    idle = _idle_machines[processor(), effort]
    try:
        machine = idle.pop()
    except IndexError:
        machine = target_machine(effort)
    # A context of its own, since LLVM frees constants and types only with their context.
    with llvm.create_context() as context, optimised(text, machine, context, is_thorough) as module:
        yield machine, module
    idle.append(machine)


@uninterrupted()
def _binary(effort: int, is_thorough: bool, part: Part) -> bytes:
    """`machine.emit_object`, without llvmlite's lock. LLVM itself needs none between threads
    that each have their own context and machine."""
    lib = llvm.ffi.lib
    with _compiled(part.text, effort, is_thorough) as made, llvm.ffi.OutputString() as error:
        if not (buffer := lib.LLVMPY_TargetMachineEmitToMemory._cfn(*made, 1, error)):
            raise RuntimeError(str(error))
    binary = ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return binary


def assembled(module: Module, effort: int = 2) -> ObjectCode:
    length = sum(map(len, module.definitions.values()))
    is_thorough = module.walks_arrays and length <= _LONGEST_FOR_ALL_PASSES
    parts = split(module, threads := count_threads())
    binaries = shared_map(functools.partial(_binary, effort, is_thorough), parts, threads)
    return ObjectCode(parts, binaries, [link for _, link in module.links.values()], is_thorough)


keeper: ContextVar[Callable[..., ObjectCode] | None] = ContextVar("keeper", default=None)
"""`caching.remembered`, while a program from the cache loads the routines that it calls."""


def permanent(module: Module, effort: int = 2) -> dict[str, int]:
    """The addresses of functions that a thread may be running while the interpreter shuts down."""
    make, keep = functools.partial(assembled, module, effort), keeper.get()
    code = MachineCode(keep(module.text(module.definitions, (), 0), make) if keep else make())
    code.keep_forever()
    return code.addresses


class MachineCode:
    """Object code in memory, freed with this object."""

    @uninterrupted()
    def __init__(self, code: ObjectCode) -> None:
        self._engines: list[Any] = []
        table = found(code.links)
        self._links, self._context = code.links, llvm.create_context()
        self.addresses: dict[str, int] = {}
        """Of the functions, by name."""
        for part, binary in zip(code.parts, code.binaries, strict=True):
            empty, machine = llvm.parse_assembly("", self._context), target_machine()
            empty.triple = machine.triple
            self._engines.append(engine := llvm.create_mcjit_compiler(empty, machine, use_lmm=True))
            engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
            engine.finalize_object()
            self.addresses |= {name: engine.get_function_address(name) for name in part.exports}
        table += self.addresses.values()
        for engine in self._engines:
            place = engine.get_global_value_address("links")
            (ctypes.c_size_t * len(table)).from_address(place)[:] = [*table]

    def keep_forever(self) -> None:
        for each in (*self._engines, self._context):
            each.detach()

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing() and hasattr(self, "_context"):
            with uninterrupted():  # The context comes last, whatever the collector would pick.
                for each in (*self._engines, self._context):
                    each.close()
