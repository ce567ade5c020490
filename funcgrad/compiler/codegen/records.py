"""Finds the large arrays that can live in their record on the stack, and so are never copied."""

from __future__ import annotations

from collections.abc import Iterator

from funcgrad.compiler.loops.steps import Block, Unfused
from funcgrad.compiler.loops.storage import LARGE_BYTES, byte_size
from funcgrad.core.ir import Var
from funcgrad.primitives import tapes


def _pushes(block: Block) -> Iterator[Unfused]:
    for step in block.steps:
        if type(step) is Unfused:
            yield from [step] * (step.equation.primitive is tapes.push)
            for inner in step.blocks:
                yield from _pushes(inner)


def housed(block: Block, position: int) -> dict[Var, int]:
    """For a push or a pop: such buffers, each with its offset in the record."""
    step, buffers = block.steps[position], block.buffers
    primitive, _, outputs, params, _ = step.equation
    if primitive not in (tapes.push, tapes.pop) or params.get("stretch"):
        return {}
    is_push = primitive is tapes.push
    values = [x.buffer for x in step.operands[1:]] if is_push else outputs
    pairs = zip(values, tapes.offsets(values), strict=False)
    found = {buffers.of(var): start for var, start in pairs if byte_size(var) >= LARGE_BYTES}
    if not found or any(other is not step for other in _pushes(block)):
        return {}  # That one may move the stack.
    ending = buffers.freed_after.get(position, ())
    return {buffer: start for buffer, start in found.items() if not is_push or buffer in ending}
