"""The linear recurrence along rows. Each step waits for the last, so several rows go together."""

from __future__ import annotations

from funcgrad.compiler.llvm.vectors import llvm_type
from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES, MAX_CHUNKS
from funcgrad.compiler.routines.table import ROUTINES, Routine, Site
from funcgrad.compiler.runtime.threads import THREADS, in_parallel, new_task, share

_TOGETHER = 4


def _emit(site: Site) -> None:
    out = site.equation.outputs[0]
    length, item = out.shape[-1], llvm_type(out.dtype)
    rows = out.size // length
    height = min(rows, _TOGETHER)
    groups = -(-rows // height)
    chunks = max(1, min(2 * out.size // CHUNK_CYCLES, groups, 2 * THREADS, MAX_CHUNKS))
    f, arrays = new_task(site.f.module, 3)
    with f.loop(*share(f, groups, chunks)) as group:
        # The last group may overlap the one before, and then writes the same numbers again.
        first = f.smaller(f.multiply(group, height), rows - height)
        starts = [f.multiply(f.add(first, row), length) for row in range(height)]
        lines = [[f.offset(array, start, item) for array in arrays] for start in starts]
        totals = [f.slot(item, f.load(item, b)) for _, b, _ in lines]
        for (_, _, y), total in zip(lines, totals, strict=True):
            f.store(item, f.load(item, total), y)
        with f.loop(1, length) as place:
            for line, total in zip(lines, totals, strict=True):
                a, b, y = (f.offset(pointer, place, item) for pointer in line)
                product = f.let(f"fmul {item} {f.load(item, a)}, {f.load(item, total)}")
                f.store(item, value := f.let(f"fadd {item} {product}, {f.load(item, b)}"), total)
                f.store(item, value, y)
    f.do("ret void")
    in_parallel(site.f, f.module.define(f), [*site.inputs, *site.outputs], chunks)


ROUTINES["recurrence"] = Routine(_emit, lambda equation: equation.outputs[0].dtype.char in "fd")
