"""Matrix products: large ones by SciPy's BLAS, the rest by a register-tiled kernel of our own.

Our kernel takes any strides, so transposes and attention heads cost no copy; it has no call
overhead to speak of in a stack of small products; and it runs on the same threads as the kernels
around it, with which BLAS's spinning threads would compete.
"""

from __future__ import annotations

import math

import numpy as np
from numba.extending import get_cython_function_address

from funcgrad.compiler.llvm.builder import Function
from funcgrad.compiler.llvm.links import Link, array_data
from funcgrad.compiler.llvm.machine import vector_bytes
from funcgrad.compiler.llvm.vectors import llvm_type
from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES, MAX_CHUNKS
from funcgrad.compiler.passes.operations import Axes
from funcgrad.compiler.routines.gemm_kernel import TILE_ROWS, tiled_product
from funcgrad.compiler.routines.gemm_panels import group_bytes, pack_by_tables, panel_bytes
from funcgrad.compiler.routines.lapack import has_narrow_integers
from funcgrad.compiler.routines.table import ROUTINES, Routine, Site
from funcgrad.compiler.runtime.threads import (
    RUN,
    THREADS,
    define_calling_task,
    in_parallel,
    new_task,
    share,
)
from funcgrad.core.ir import Equation

_BLAS_PRODUCTS = {"f": 1 << 31, "d": 1 << 29}
"""Where BLAS starts to gain, by a few percent, between kernels that run on our own threads."""


def _cycles(equation: Equation) -> int:
    a, out = equation.inputs[0], equation.outputs[0]
    return out.size * a.shape[-1] * a.dtype.itemsize // (2 * vector_bytes())


def _pieces(length: int, unit: int, count: int) -> tuple[int, int]:
    """A length for each of at most `count` pieces that is a multiple of `unit`, and how many."""
    piece = -(-length // (count * unit)) * unit
    return piece, -(-length // piece)


def _offsets(f: Function, axes: Axes) -> str:
    """A table of the offsets along `axes`, in C order."""
    table = sum(np.ix_(*[stride * np.arange(size) for size, stride in axes]), np.int64(0))
    return f.linked(Link(array_data, (table,)), ("offsets", axes))


def _emit_own(site: Site) -> None:
    named, (_, inputs, _, params, _) = site.f.module.named, site.equation
    layouts = [(x.shape, x.dtype, on.strides) for x, on in zip(inputs, site.operands, strict=True)]
    if (key := ("gemm", *layouts, *params.values())) not in named:
        named[key] = _define_task(site)
    task, chunks = named[key]
    in_parallel(site.f, task, site.inputs + site.outputs, chunks)


def _define_task(site: Site) -> tuple[str, int]:
    """An element is summed in one order however the work is cut, so threads change no bit."""
    (a, b), params = (operand.strides for operand in site.operands), site.equation.params
    b = (b[0], 0, 0) if params else b
    out, k = site.equation.outputs[0], site.equation.inputs[0].shape[-1]
    *stack, m, n = out.shape
    item, panel = llvm_type(out.dtype), panel_bytes() // out.dtype.itemsize
    group = group_bytes() // out.dtype.itemsize
    wanted = max(1, min(_cycles(site.equation) // CHUNK_CYCLES, MAX_CHUNKS, 2 * THREADS))
    wanted -= wanted % 2 * (wanted > 1)
    cuts = -(-wanted // math.prod(stack))
    # Cutting the rows repeats the packing of B, so they are cut only when there are many, and B is
    # neither much the larger factor nor costly to pack.
    is_wide = (n >= 2 * m or params) and n >= 8 * panel * cuts
    by_rows = (m >= 96 * cuts and not is_wide) or n < panel * cuts
    height, down = _pieces(m, TILE_ROWS[0], cuts if by_rows else 1)
    width, across = _pieces(n, group if n >= 2 * group * cuts else panel, 1 if by_rows else cuts)
    tasks = math.prod(stack) * down * across
    chunks = min(tasks, wanted)
    f, pointers = new_task(site.f.module, 3)
    steps = [(across, 0, b[-1] * width, width), (down, a[-2] * height, 0, n * height)]
    for axis in reversed(range(len(stack))):
        steps.append((stack[axis], a[axis], b[axis], math.prod(out.shape[axis + 1 :])))
    with f.loop(*share(f, tasks, chunks)) as task:
        places = []
        for count, *strides in steps:
            places.append(f.modulo(task, count))
            task = f.divide(task, count)
            pairs = zip(pointers, strides, strict=True)
            pointers = [f.offset(p, f.multiply(places[-1], stride), item) for p, stride in pairs]
        rows = f.smaller(height, f.subtract(m, f.multiply(places[1], height)))
        columns = f.smaller(width, f.subtract(n, f.multiply(places[0], width)))
        pack = "null"
        if params:
            first = f.offset(_offsets(f, params["columns"]), f.multiply(places[0], width), "i64")
            pointers[1] = f.table([pointers[1], _offsets(f, params["rows"]), first])
            pack = f.linked(Link(pack_by_tables, (out.dtype,)))
        values = pointers[0], *a[-2:], pointers[2], n, pointers[1], *b[-2:], rows, columns, k, pack
        kinds = ["ptr", "i64", "i64", "ptr", "i64", "ptr", *["i64"] * 5, "ptr"]
        f.call("void", Link(tiled_product, (out.dtype,)), *map("{} {}".format, kinds, values))
    return define_calling_task(f, _cycles(site.equation) // tasks), chunks


def _blas_layout(strides: tuple[int, ...], shape: tuple[int, ...]) -> tuple[str, int] | None:
    """The flag and leading dimension with which column-major BLAS sees a matrix's transpose."""
    if strides[1] == 1 and shape[1] <= strides[0] < 2**31:
        return "N", strides[0]
    return ("T", strides[1]) if strides[0] == 1 and shape[0] <= strides[1] < 2**31 else None


def _is_large(equation: Equation) -> bool:
    a, out = equation.inputs[0], equation.outputs[0]
    is_plain = out.ndim == 2 and not equation.params
    return is_plain and out.size * a.shape[-1] >= _BLAS_PRODUCTS[out.dtype.char]


def _kernels(equation: Equation) -> list[Link]:
    makers = [tiled_product, *[pack_by_tables] * bool(equation.params)]
    own = [Link(make, (equation.outputs[0].dtype,)) for make in makers]
    return [] if _is_large(equation) else own + [RUN] * (_cycles(equation) >= 2 * CHUNK_CYCLES)


def _emit(site: Site) -> None:
    f, (a, b), out = site.f, site.equation.inputs, site.equation.outputs[0]
    is_large = _is_large(site.equation)
    left = is_large and _blas_layout(site.operands[0].strides, a.shape)
    right = is_large and _blas_layout(site.operands[1].strides, b.shape)
    if not left or not right or max(*a.shape, *b.shape) >= 2**31 or not has_narrow_integers():
        return _emit_own(site)
    item = llvm_type(out.dtype)
    (m, k), n = a.shape, b.shape[1]
    flags = [f.slot("i8", ord(flag)) for flag in (right[0], left[0])]
    sizes = [f.slot("i32", size) for size in (n, m, k, right[1], left[1], n)]
    one, zero = f.slot(item, "1.0"), f.slot(item, "0.0")
    arguments = [*flags, *sizes[:3], one, site.inputs[1], sizes[3], site.inputs[0], sizes[4]]
    arguments += [zero, site.outputs[0], sizes[5]]
    name = "sgemm" if out.dtype.itemsize == 4 else "dgemm"
    routine = Link(get_cython_function_address, ("scipy.linalg.cython_blas", name))
    f.call("void", routine, *[f"ptr {argument}" for argument in arguments])


ROUTINES["gemm"] = Routine(_emit, cycles=_cycles, kernels=_kernels)
ROUTINES["windowed_gemm"] = Routine(_emit_own, cycles=_cycles, kernels=_kernels)
