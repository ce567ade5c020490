"""Lowers the compiler's thresholds, so that small programs take the paths meant for large ones."""

import contextlib
from random import Random
from unittest import mock

_LOWERED = {
    "compiler.executable._STACK_ARENA": [0],
    "compiler.loops.carrying._WORTH_SHARING": [0],
    "compiler.loops.fusion.KERNEL_OPERATIONS": [3, 10, 40],
    "compiler.loops.fusion._KERNEL_STORES": [2],
    "compiler.loops.fusion._SMALL_CONSTANT": [4],
    "compiler.loops.scheduling.CHUNK_CYCLES": [1, 10],
    "compiler.codegen.blocks._INLINED_STEPS": [0],
    "compiler.codegen.blocks._REGISTER_BYTES": [0, 8],
    "compiler.codegen.nests.LONG_KERNEL": [100],
    "compiler.loops.survey._LONG_PROGRAM": [0],
    "compiler.loops.fusion._WORTH_MERGING": [0],
    "compiler.passes.distributing._FEWEST_PRODUCTS": [1],
    "compiler.passes.lowering._TINY": [0],
    "compiler.runtime.stack.BUDGET": [64],
    "transforms.control.running.SHORT": [0],
    "transforms.control.scan_rules.BUDGET": [0, 64],
    "transforms.control.while_checkpoints.SLOTS": [2],
}


@contextlib.contextmanager
def lowered(seed):
    """Each of them, or not, as `seed` decides. None leaves them all."""
    random = Random(seed)
    with contextlib.ExitStack() as patches:
        for name, values in _LOWERED.items():
            if seed is not None and random.random() < 0.6:
                patches.enter_context(mock.patch(f"funcgrad.{name}", random.choice(values)))
        yield
