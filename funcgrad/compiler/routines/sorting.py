"""A stable argsort of rows of integer keys, by merging."""

from __future__ import annotations

from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES, MAX_CHUNKS
from funcgrad.compiler.routines.table import ROUTINES, Routine, Site
from funcgrad.compiler.runtime.threads import THREADS, in_parallel, new_task, share
from funcgrad.core.ir import Equation

_PAIR, _PAIR_BYTES = "<2 x i64>", 16
"""A key and the place that it came from."""


def _merge(f: Function, source: str, target: str, start: Operand, middle: str, stop: str) -> None:
    """Without a branch on the keys, which would be mispredicted half of the time."""
    left, right = f.slot("i64", start), f.slot("i64", middle)
    with f.forever() as done:
        i, j = f.load("i64", left), f.load("i64", right)
        with f.when(f.let(f"or i1 {f.compare(i, 'eq', middle)}, {f.compare(j, 'eq', stop)}")):
            f.leave(f"br label %{done}")
        first, second = (f.offset(source, place, _PAIR) for place in (i, j))
        is_second = f.compare(f.load("i64", second), "slt", f.load("i64", first))
        taken = f.let(f"zext i1 {is_second} to i64")
        chosen = f.offset(source, f.add(i, f.multiply(taken, f.subtract(j, i))), _PAIR)
        place = f.offset(target, f.subtract(f.add(i, j), middle), _PAIR)
        f.store(_PAIR, f.load(_PAIR, chosen, 8), place, 8)
        f.store("i64", f.subtract(f.add(i, 1), taken), left)
        f.store("i64", f.add(j, taken), right)
    i, j = f.load("i64", left), f.load("i64", right)
    rest = f.select(f.compare(i, "eq", middle), j, i)
    written = f.subtract(f.add(i, j), middle)
    with f.loop(0, f.subtract(stop, written)) as step:
        pair = f.load(_PAIR, f.offset(source, f.add(rest, step), _PAIR), 8)
        f.store(_PAIR, pair, f.offset(target, f.add(written, step), _PAIR), 8)


def _define_sort(module: Module) -> str:
    f = Function(module, ["ptr %keys", "ptr %order", "ptr %work", "i64 %length"])
    with f.loop(0, "%length") as place:
        pair = f.offset("%work", place, _PAIR)
        f.store("i64", f.load("i64", f.offset("%keys", place, "i64")), pair)
        f.store("i64", place, f.offset(pair, 8))
    buffers = f.slot("ptr", "%work"), f.slot("ptr", f.offset("%work", "%length", _PAIR))
    sorted_length = f.slot("i64", 1)
    with f.forever() as done:
        run, (source, target) = f.load("i64", sorted_length), [f.load("ptr", x) for x in buffers]
        with f.when(f.compare(run, "sge", "%length")):
            f.leave(f"br label %{done}")
        with f.loop(0, "%length", doubled := f.multiply(run, 2)) as start:
            middle, stop = (f.smaller(f.add(start, n), "%length") for n in (run, doubled))
            _merge(f, source, target, start, middle, stop)
        f.store("i64", doubled, sorted_length)
        f.store("ptr", target, buffers[0])
        f.store("ptr", source, buffers[1])
    with f.loop(0, "%length") as place:
        origin = f.load("i64", f.offset(f.offset(f.load("ptr", buffers[0]), place, _PAIR), 8))
        f.store("i64", origin, f.offset("%order", place, "i64"))
    f.do("ret void")
    return module.define(f)


def _cycles(equation: Equation) -> int:
    keys = equation.inputs[0]
    return 10 * keys.size * keys.shape[-1].bit_length()


def _emit(site: Site) -> None:
    keys, module = site.equation.inputs[0], site.f.module
    length, rows = keys.shape[-1], keys.size // keys.shape[-1]
    chunks = max(1, min(_cycles(site.equation) // CHUNK_CYCLES, rows, 2 * THREADS, MAX_CHUNKS))
    f, (source, target, work) = new_task(module, 3)
    work = f.offset(work, f.multiply("%chunk", 2 * length), _PAIR)
    with f.loop(*share(f, rows, chunks)) as row:
        pointers = [f.offset(base, f.multiply(row, length), "i64") for base in (source, target)]
        f.call(
            "void", _define_sort(module), *[f"ptr {p}" for p in (*pointers, work)], f"i64 {length}"
        )
    f.do("ret void")
    scratch = site.scratch(2 * length * _PAIR_BYTES * chunks)
    in_parallel(site.f, module.define(f), [*site.inputs, *site.outputs, scratch], chunks)


ROUTINES["order_rows"] = Routine(_emit, cycles=_cycles)
