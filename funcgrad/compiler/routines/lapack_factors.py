"""The routine that each factorisation calls. They are those that NumPy and SciPy call, on the same
layout, so that pivots, signs and phases come out the same."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.loops.storage import byte_size
from funcgrad.compiler.routines.lapack import (
    INTEGER,
    Argument,
    Flag,
    Lapack,
    Workspace,
    cubic_cycles,
    fits,
    for_each_matrix,
)
from funcgrad.compiler.routines.table import ROUTINES, Routine, Site

_REAL = np.dtype(np.float64)


def _sides(lapack: Lapack) -> tuple[int, int]:
    """The rows and columns of the matrix, which is stored transposed."""
    return lapack.a.shape[-1], lapack.a.shape[-2]


def _lu(lapack: Lapack, a: str, packed: str, pivots: str, is_singular: str) -> None:
    f, (rows, columns) = lapack.f, _sides(lapack)
    swaps = lapack.scratch(steps := min(rows, columns), INTEGER)
    lapack.call("getrf", rows, columns, lapack.copy_operand(a, packed), rows, swaps, lapack.info)
    f.store("i8", f.let(f"zext i1 {lapack.has_failed()} to i8"), is_singular)
    with f.loop(0, steps) as step:
        counted_from_one = f.let(f"sext i32 {f.load('i32', f.offset(swaps, step, 'i32'))} to i64")
        f.store("i64", f.subtract(counted_from_one, 1), f.offset(pivots, step, "i64"))


def _qr(lapack: Lapack, a: str, q: str, r: str, full: bool) -> None:
    rows, columns = _sides(lapack)
    steps, work = min(rows, columns), Workspace(lapack.dtype)
    kept, packed, scales = rows if full else steps, lapack.copy_operand(a), lapack.scratch(steps)
    lapack.call("geqrf", rows, columns, packed, rows, scales, work, lapack.info)
    lapack.clear(r, kept * columns * lapack.dtype.itemsize)
    lapack.call("lacpy", Flag("U"), steps, columns, packed, rows, r, kept)
    lapack.f.copy(q, packed, rows * steps * lapack.dtype.itemsize)
    lapack.call("orgqr", rows, kept, steps, q, rows, scales, work, lapack.info)


def _eigh(
    lapack: Lapack, a: str, values: str, vectors: str = "", *, lower: bool, driver: str = "evd"
) -> None:
    size, job, side = lapack.a.shape[-1], Flag("V" if vectors else "N"), Flag("UL"[lower])
    dtypes = [lapack.dtype, *[_REAL] * (lapack.dtype.kind == "c"), INTEGER]
    last: tuple[Argument, ...] = (*map(Workspace, dtypes), lapack.info)
    if driver == "evd":
        return lapack.call(
            "syevd", job, side, size, lapack.copy_operand(a, vectors), size, values, *last
        )
    problem: tuple[Argument, ...] = job, Flag("A"), side, size, lapack.copy_operand(a), size
    no_subset, found, support = (0.0, 0.0, 1, size, 0.0), lapack.f.slot("i32"), 2 * size
    results = found, values, vectors, size, lapack.scratch(support, INTEGER)
    lapack.call("syevr", *problem, *no_subset, *results, *last)


def _gesdd(lapack: Lapack, job: str, a: str, u: str, s: str, vh: str) -> None:
    rows, columns = _sides(lapack)
    short, long = sorted((rows, columns))
    reals = 7 * short if job == "N" else short * max(5 * short + 7, 2 * (long + short) + 1)
    extra = [lapack.scratch(reals, _REAL)] if lapack.dtype.kind == "c" else []
    problem = Flag(job), rows, columns, lapack.copy_operand(a), rows
    results = s, u, rows, vh, columns if job == "A" else short
    work: tuple[Argument, ...] = Workspace(lapack.dtype), *extra, lapack.scratch(8 * short, INTEGER)
    lapack.call("gesdd", *problem, *results, *work, lapack.info)


_DIRECT: dict[str, Callable[..., None]] = {"lu": _lu, "qr": _qr}
_ITERATIVE: dict[str, Callable[..., None]] = {
    "eigh": _eigh,
    "eigvalsh": _eigh,
    "svd": lambda lapack, a, u, s, vh, full: _gesdd(lapack, "A" if full else "S", a, u, s, vh),
    "svdvals": lambda lapack, a, s: _gesdd(lapack, "N", a, "null", s, "null"),
}


def _is_finite(f: Function, pointer: str, count: int) -> str:
    all_finite = f.slot("i1", "true")
    with f.loop(0, count) as place:
        x = f.load("double", f.offset(pointer, place, "double"))
        is_finite = f.let(f"fcmp oeq double {f.let(f'fsub double {x}, {x}')}, 0.0")
        f.store("i1", f.let(f"and i1 {is_finite}, {f.load('i1', all_finite)}"), all_finite)
    return f.load("i1", all_finite)


def _emit_factorisation(site: Site) -> None:
    params = dict(site.equation.params)
    name = params.pop("of").name

    def iterate(lapack: Lapack, a: str, *results: str) -> None:
        """An iteration may never end on infinities, so it is not given them."""
        f = lapack.f
        is_finite = _is_finite(f, a, lapack.matrix_bytes(lapack.a) // _REAL.itemsize)
        with f.when(f.compare(is_finite, "eq", "false", "i1"), rarely=True):
            lapack.give_up()
        _ITERATIVE[name](lapack, a, *results, **params)
        with f.when(lapack.has_failed(), rarely=True):
            lapack.give_up()

    for_each_matrix(
        site, functools.partial(_DIRECT[name], **params) if name in _DIRECT else iterate
    )


def _solve_banded(
    lapack: Lapack, band: str, b: str, x: str, is_singular: str, *, upper: int, count: int
) -> None:
    """Row exchanges widen the band, so LAPACK wants room above each of its columns."""
    f, (size, width) = lapack.f, lapack.a.shape[-2:]
    lower, item = width - upper - 1, lapack.dtype.itemsize
    room, height = lapack.scratch(size * (width + lower)), width + lower
    lapack.call("lacpy", Flag("A"), width, size, band, width, f.offset(room, lower * item), height)
    f.copy(x, b, count * size * item)
    swaps = lapack.scratch(size, INTEGER)
    lapack.call("gbsv", size, lower, upper, count, room, height, swaps, x, size, lapack.info)
    f.store("i8", f.let(f"zext i1 {lapack.has_failed()} to i8"), is_singular)


def _emit_banded(site: Site) -> None:
    count = site.equation.inputs[1].shape[-2]
    for_each_matrix(site, functools.partial(_solve_banded, count=count, **site.equation.params))


def _emit_row_order(site: Site) -> None:
    f, params, (*stack, steps) = site.f, site.equation.params, site.equation.inputs[0].shape

    def at(start: str, place: Operand) -> str:
        return f.offset(start, place, "i64")

    with f.loop(0, math.prod(stack)) as number:
        pivots = at(site.inputs[0], f.multiply(number, steps))
        order = at(site.outputs[0], f.multiply(number, params["rows"]))
        with f.loop(0, params["rows"]) as row:
            f.store("i64", row, at(order, row))
        with f.loop(0, steps) as count:
            step = f.subtract(steps - 1, count) if params.get("inverse") else count
            here, there = at(order, step), at(order, f.load("i64", at(pivots, step)))
            mine, theirs = f.load("i64", here), f.load("i64", there)
            f.store("i64", theirs, here)
            f.store("i64", mine, there)


def _emit_unless_rare(site: Site) -> None:
    f = site.f
    f.copy(site.outputs[0], site.inputs[1], byte_size(site.equation.outputs[0]))
    with f.when(f.compare(f.load("i8", site.inputs[0]), "ne", 0, "i8"), rarely=True):
        site.evaluate_in_python()


ROUTINES["column_major"] = Routine(_emit_factorisation, fits, cubic_cycles)
ROUTINES["banded_solve"] = Routine(_emit_banded, fits, cubic_cycles)
ROUTINES["row_order"] = Routine(_emit_row_order)
ROUTINES["unless_rare"] = Routine(_emit_unless_rare)
