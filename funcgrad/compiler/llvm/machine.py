"""Turns LLVM IR into machine code for this processor, through Numba's llvmlite."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from funcgrad.compiler.llvm.builder import Module
from funcgrad.compiler.llvm.links import Link
from funcgrad.compiler.runtime.fork import fork_safe

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# Any thread may be inside LLVM, if only to free a function, when another forks.
fork_safe(llvm.ffi.lib._lock._lock, waits=True)

_LONGEST_FOR_ALL_PASSES = 400_000
"""Characters of IR. LLVM's usual passes take about half a second on so much."""


@functools.cache
def _host() -> tuple[str, str]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_host_cpu_name(), features


def processor() -> tuple[str, str, str]:
    """The triple, the name and the features that code is made for."""
    triple = llvm.get_process_triple()
    # LLVM's loader is complete only for ELF. The calling convention stays that of Windows.
    return triple + "-elf" * ("windows" in triple), *_host()


def is_x86() -> bool:
    return llvm.get_process_triple().startswith("x86_64")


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

    binary: bytes
    links: list[Link]
    source: str
    is_thorough: bool

    def is_portable(self) -> bool:
        return "inttoptr (" not in self.source

    def text(self) -> str:
        """The optimised IR."""
        with _compiled(self.source, is_thorough=self.is_thorough) as (_, module):
            return str(module)


@contextlib.contextmanager
def _compiled(text: str, effort: int = 2, is_thorough: bool = False) -> Iterator[tuple[Any, Any]]:
    # A context of its own, since LLVM frees constants and types only with their context.
    with (
        llvm.create_context() as context,
        target_machine(effort) as machine,
        optimised(text, machine, context, is_thorough) as module,
    ):
        yield machine, module


def assembled(module: Module, effort: int = 2) -> ObjectCode:
    links = [link for _, link in module.links.values()]
    text = module.text()
    is_thorough = module.walks_arrays and len(text) <= _LONGEST_FOR_ALL_PASSES
    with _compiled(text, effort, is_thorough) as (machine, parsed):
        return ObjectCode(machine.emit_object(parsed), links, text, is_thorough)


keeper: ContextVar[Callable[..., ObjectCode] | None] = ContextVar("keeper", default=None)
"""`caching.remembered`, while a program from the cache loads the routines that it calls."""


def permanent(module: Module, *names: str, effort: int = 2) -> dict[str, int]:
    """The addresses of functions that a thread may be running while the interpreter shuts down."""
    make, keep = functools.partial(assembled, module, effort), keeper.get()
    code = MachineCode(keep(module.text(), make, ObjectCode.is_portable) if keep else make())
    addresses = {name: code.address(name) for name in names}
    code.keep_forever()
    return addresses


class MachineCode:
    """Object code in memory, freed with this object."""

    def __init__(self, code: ObjectCode) -> None:
        addresses = [find(*arguments) for find, arguments in code.links]
        self._links, self._context, machine = code.links, llvm.create_context(), target_machine()
        empty = llvm.parse_assembly("", self._context)
        empty.triple = machine.triple
        self._engine = llvm.create_mcjit_compiler(empty, machine, use_lmm=True)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.binary))
        self._engine.finalize_object()
        table = self._engine.get_global_value_address("links")
        (ctypes.c_size_t * len(addresses)).from_address(table)[:] = [*addresses]

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)

    def keep_forever(self) -> None:
        self._engine.detach()
        self._context.detach()

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if hasattr(self, "_engine") and not is_finalizing():
            self._engine.close()  # Before the context, whichever order the collector would pick.
