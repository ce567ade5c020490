"""Substitution and Cholesky factors: by LAPACK if large or complex, and otherwise by our kernel.

A matrix in C order is its transpose in LAPACK's, so sides and triangles are exchanged.
"""

from __future__ import annotations

import math

from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES, MAX_CHUNKS
from funcgrad.compiler.routines import triangular_kernel
from funcgrad.compiler.routines.lapack import Flag, Lapack, cubic_cycles, fits, for_each_matrix
from funcgrad.compiler.routines.table import ROUTINES, Routine, Site
from funcgrad.compiler.runtime.threads import THREADS, in_parallel, new_task, share
from funcgrad.core.ir import Array, Equation


def _suits_panels(a: Array) -> bool:
    return a.dtype.kind == "f" and a.shape[-1] <= triangular_kernel.LARGEST


def _is_native(equation: Equation) -> bool:
    return _suits_panels(equation.inputs[0]) or fits(equation)


def _cholesky(lapack: Lapack, a: str, factor: str, has_failed: str) -> None:
    f, size, item = lapack.f, lapack.a.shape[-1], lapack.dtype.itemsize
    if _suits_panels(lapack.a):
        failed = f.call(
            "i1", triangular_kernel.CHOLESKY, f"ptr {a}", f"ptr {factor}", f"i64 {size}"
        )
    else:
        lapack.call("potrf", Flag("U"), size, lapack.copy_operand(a, factor), size, lapack.info)
        failed = lapack.has_failed()
    f.store("i8", f.let(f"zext i1 {failed} to i8"), has_failed)
    with f.loop(1, size) as row:
        beyond_diagonal = f.offset(factor, f.add(f.multiply(row, (size + 1) * item), -size * item))
        lapack.clear(beyond_diagonal, f.multiply(f.subtract(size, row), item))


def _substitute_by_blas(
    site: Site, lower: bool, transposed: bool, unit: bool, by_rows: bool
) -> None:
    size, b = site.equation.inputs[0].shape[-1], site.equation.inputs[1]
    (rows, columns), triangle, diagonal = b.shape[-2:], Flag("LU"[lower]), Flag("NU"[unit])

    def solve(lapack: Lapack, a: str, source: str, x: str) -> None:
        lapack.f.copy(x, source, lapack.matrix_bytes(b))
        if rows * columns == size:
            lapack.call("trsv", triangle, Flag("TN"[transposed]), diagonal, size, a, size, x, 1)
        else:
            flags = Flag("RL"[by_rows]), triangle, Flag("NT"[transposed != by_rows]), diagonal
            one = lapack.dtype.type(1).item()
            lapack.call("trsm", *flags, columns, rows, one, a, size, x, columns)

    for_each_matrix(site, solve)


def _substitute_by_panels(
    site: Site, lower: bool, transposed: bool, unit: bool, by_rows: bool
) -> None:
    """Each panel of right-hand sides of each matrix is a task. Going up an upper triangle is going
    down a lower one from the far corner, with every stride reversed."""
    a, b = site.equation.inputs
    size, width = a.shape[-1], triangular_kernel.width()
    count = math.prod(b.shape[-2:]) // size
    across = -(-count // width)
    tasks = math.prod(a.shape[:-2]) * across
    chunks = max(
        1, min(tasks * size * (size + 40) // 2 // CHUNK_CYCLES, tasks, MAX_CHUNKS, 2 * THREADS)
    )
    sign = 1 if lower != transposed else -1
    a_strides = (sign, sign * size) if transposed else (sign * size, sign)
    down, along = (1, size) if by_rows else (count, 1)
    f, (matrices, sources, targets) = new_task(site.f.module, 3)
    with f.loop(*share(f, tasks, chunks)) as task:
        number, first = f.divide(task, across), f.multiply(f.modulo(task, across), width)
        corner = f.add(f.multiply(number, size * size), (size * size - 1) * (sign < 0))
        start = f.add(f.multiply(number, size * count), f.multiply(first, along))
        start = f.add(start, (size - 1) * down * (sign < 0))
        pointers = (matrices, corner), (sources, start), (targets, start)
        sizes = *a_strides, sign * down, along, size, f.smaller(width, f.subtract(count, first))
        arguments = [f"ptr {f.offset(*pointer, 'double')}" for pointer in pointers]
        arguments += [*(f"i64 {each}" for each in sizes), f"i1 {int(unit)}"]
        f.call("void", triangular_kernel.SUBSTITUTE, *arguments)
    f.do("ret void")
    in_parallel(site.f, f.module.define(f), site.inputs + site.outputs, chunks)


def _emit_substitution(site: Site) -> None:
    by_panels = _suits_panels(site.equation.inputs[0])
    (_substitute_by_panels if by_panels else _substitute_by_blas)(site, **site.equation.params)


ROUTINES["cholesky"] = Routine(
    lambda site: for_each_matrix(site, _cholesky), _is_native, cubic_cycles
)
ROUTINES["substitute"] = Routine(_emit_substitution, _is_native, cubic_cycles)
