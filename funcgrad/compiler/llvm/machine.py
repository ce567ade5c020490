"""Turns LLVM IR into machine code for this processor, through Numba's llvmlite."""

from __future__ import annotations

import functools
import sys
from typing import Any

import llvmlite.binding as llvm

from funcgrad.compiler.runtime.fork import fork_safe

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# Any thread may be inside LLVM, if only to free a function, when another forks.
fork_safe(llvm.ffi.lib._lock._lock, waits=True)

# The memory manager reserves whole pages up front, by sizes that leave out the table through which
# C functions are called. One writable word earns a page, and the table fits in the rest of it.
_WRITABLE_PAGE = "@writable = global i64 1\n"


@functools.cache
def _host() -> tuple[str, str]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_host_cpu_name(), features


def is_x86() -> bool:
    return llvm.get_process_triple().startswith("x86_64")


@functools.cache
def vector_bytes() -> int:
    features = _host()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def target_machine(effort: int = 2) -> Any:
    cpu, features = _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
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


def optimised(text: str, machine: Any, context: Any) -> Any:
    module = llvm.parse_assembly(_WRITABLE_PAGE + text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    with (
        llvm.create_pipeline_tuning_options() as options,
        llvm.create_pass_builder(machine, options) as builder,
    ):
        _passes().run(module, builder)
    return module


class MachineCode:
    """The code of one module, freed with this object."""

    def __init__(self, text: str, effort: int = 2) -> None:
        # A context of its own, since LLVM frees constants and types only with their context.
        self._context = llvm.create_context()
        machine = target_machine(effort)
        self._module = optimised(text, machine, self._context)
        self._engine = llvm.create_mcjit_compiler(self._module, machine, use_lmm=True)
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)

    def text(self) -> str:
        return str(self._module)

    def keep_forever(self) -> None:
        """For code that a thread may be running while the interpreter shuts down."""
        self._engine.detach()
        self._context.detach()

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if hasattr(self, "_engine") and not is_finalizing():
            self._engine.close()  # Before the context, whichever order the collector would pick.
