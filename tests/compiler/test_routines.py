"""Matrix products, sorting, and code for other processors than this one."""

import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import funcgrad as fg
from funcgrad.compiler.routines import gemm
from tests.compiler.stages import draws, program_of
from tests.harness import assert_same


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_with_every_kind_of_edge(dtype):
    sides = [5, 6, 7, 8, 9, 12, 16, 17, 31, 40]

    def f(a, b):
        return [(a[:m] @ b[:, :n], b.T[:m] @ a.T[:, :n]) for m in sides for n in sides]

    program_of(f, *draws((40, 50), (50, 40), dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_as_wide_as_several_panels(dtype):
    def f(a, b, c):
        sizes = [(m, n) for m in (10, 11, 13, 18) for n in (32, 48, 63, 64, 65, 96, 112, 129, 200)]
        return [(a[:m] @ b[:, :n], a[:m] @ c[:n].T, a[:m, :20] @ b[:20, :n]) for m, n in sizes]

    program_of(f, *draws((18, 290), (290, 200), (200, 290), dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [20, 27, 40, 44, 52, 75, 100])
def test_products_that_read_one_panel_in_place_and_copy_the_next(dtype, width):
    factors = draws((18, 33), (33, width), dtype=dtype)
    program_of(lambda a, b: [a[:m] @ b for m in range(12, 19)], *factors)


@pytest.mark.parametrize(
    "shapes",
    [
        ((700, 9), (9, 50)),
        ((30, 900), (900, 70)),
        ((5, 1, 40, 30), (3, 30, 40)),
        ((1301, 20), (20, 450)),
        ((1301, 260), (260, 40)),
    ],
)
def test_products_across_blocks_and_threads(shapes):
    program_of(lambda a, b: (a @ b, a[..., ::-1] @ b), *draws(*shapes))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_whose_rows_are_a_power_of_two_apart(dtype):
    def f(a, b):
        return a[:259] @ b, a.T[3:] @ b, a[:7, :5] @ b[:5], a[::-1, :300] @ b[:300], a.T[::2] @ b

    program_of(f, *draws((512, 512), (512, 1100), dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_with_a_transposed_left_factor_whose_columns_are_far_apart(dtype):
    def f(a, b):
        heights = [a.T[:m] @ b for m in (*range(6, 13), 601)]
        return heights, a.T[:, ::-1] @ b, a.T[:50, :7] @ b[:7], a.T[:400] @ b[:, :300]

    program_of(f, *draws((301, 601), (301, 1300), dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_products_go_to_blas(dtype, monkeypatch):
    monkeypatch.setattr(gemm, "_BLAS_PRODUCTS", dict.fromkeys("fd", 1))
    monkeypatch.setattr(gemm, "_emit_own", None)

    def f(a, b):
        return a[:20] @ b[:, :25], a.T[:20] @ b, a[3:, 1:] @ b.T[1:], a.T @ b.T[:, :9]

    program_of(f, *draws((30, 30), (30, 30), dtype=dtype))


def test_a_blas_with_wide_integers_is_not_called(monkeypatch):
    monkeypatch.setattr(gemm, "_BLAS_PRODUCTS", dict.fromkeys("fd", 1))
    monkeypatch.setattr(gemm, "has_narrow_integers", lambda: False)
    monkeypatch.setattr(gemm, "get_cython_function_address", None)
    program_of(lambda a, b: a @ b, *draws((30, 30), (30, 30)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.uint64, bool])
def test_sorting_is_stable(dtype):
    x = np.random.default_rng(0).integers(-4, 5, (37, 301)).astype(dtype)
    if x.dtype.kind == "f":
        x[:, 5:10] = [np.nan, -0.0, np.inf, -np.nan, -np.inf]
    for axis in (0, 1):
        found = fg.jit(lambda x, axis=axis: np.argsort(x, axis=axis))(x)
        assert_same(found, np.argsort(x, axis=axis, kind="stable"))


OTHER_PROCESSOR = """
import collections, os, sys
import llvmlite.binding as llvm
import numpy as np
import funcgrad as fg
from funcgrad.compiler.llvm import machine
from funcgrad.compiler.llvm.parts import split
from funcgrad.compiler.runtime import entry  # Numba compiles this, for the real processor.

triple, cpu, features, instruction = sys.argv[1:]
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine._triple, machine._host = lambda: triple, lambda: (cpu, features)
emitted = []

def assembled(module, effort=2):
    emitted.append("")
    for part in split(module, 2):
        with machine._compiled(part.text, effort) as (target, parsed):
            emitted[-1] += target.emit_assembly(parsed)

class Unloaded:
    __init__ = keep_forever = lambda self, code=None: None
    addresses = collections.defaultdict(lambda: 64)

machine.assembled, machine.MachineCode = assembled, Unloaded
from funcgrad.compiler.runtime import threads
threads.THREADS, os.environ["NUMBA_NUM_THREADS"] = 1, "1"

def f(w, x, i):
    step = lambda h, row: (np.tanh(h @ w) + np.sin(row), np.sort(np.log(np.exp(h[i]) + 1)))
    return np.sum(fg.scan(step, x[0], x)[1] ** 2) + np.linalg.slogdet(w)[1]

fg.jit(fg.grad(f)).lower(np.ones((37, 37)), np.ones((5, 999, 37)), np.arange(9)).callbacks
assert instruction in emitted[-1], emitted[-1]
"""


@pytest.mark.parametrize(
    "processor",
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", ".2d"),
        ("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f", "zmm"),
        ("x86_64-unknown-linux-gnu", "x86-64", "+sse2", "mulpd"),
        ("x86_64-pc-windows-msvc", "x86-64-v3", "+avx", "ymm"),
        ("arm64-apple-darwin", "apple-m1", "+neon", ".2d"),
    ],
    ids=lambda processor: processor[1],
)
def test_vector_code_is_generated_for(processor):
    llvm.initialize_all_targets()
    try:
        llvm.Target.from_triple(processor[0])
    except RuntimeError:
        pytest.skip("this build of llvmlite lacks the target")
    subprocess.run([sys.executable, "-c", OTHER_PROCESSOR, *processor], check=True)


@pytest.mark.parametrize(("shape", "axis"), [((300,), 0), ((37, 50), 1), ((9, 40), 0), ((1, 1), 1)])
@pytest.mark.parametrize("run", [lambda f: f, fg.jit], ids=["eager", "jit"])
def test_the_gradient_of_a_running_product_with_a_zero(run, shape, axis):
    x = np.random.default_rng(0).uniform(0.9, 1.1, shape)
    x.flat[x.size // 2] = 0

    def total(x):
        return np.sum(np.cumprod(x, axis))

    # It is affine in each element.
    units = np.eye(x.size).reshape(-1, *shape)
    expected = np.reshape([total(x + unit) - total(x) for unit in units], shape)
    np.testing.assert_allclose(run(fg.grad(total))(x), expected, atol=1e-10)
