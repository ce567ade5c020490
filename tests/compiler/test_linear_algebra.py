"""Compiled linear algebra against NumPy and SciPy, on both sides of each method's limit."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy import linalg

import funcgrad as fg
from funcgrad.compiler.routines import lapack, triangular_kernel
from funcgrad.scipy import linalg as scipy_linalg
from tests.harness import assert_same


def drawn(shape, dtype=float, seed=0):
    draw = np.random.default_rng(seed).normal(size=(2, *shape))
    return draw[0] + 1j * draw[1] if dtype is complex else draw[0]


def dominant(shape, dtype=float):
    return drawn(shape, dtype, seed=1) + 3 * shape[-1] * np.eye(shape[-1])


def check_native(function, *args, slack=10):
    compiled = fg.jit(function)
    assert_same(compiled(*args), function(*args), slack)
    assert not compiled.lower(*args).callbacks


def substitutions(a, b):
    solve = scipy_linalg.solve_triangular
    return [
        linalg.cholesky(a),
        linalg.cholesky(a, upper=True),
        [solve(a, b, trans, lower) for trans in (0, 1) for lower in (False, True)],
        [solve(a.mT, b.mT.copy().mT, lower=lower) for lower in (False, True)],
        solve(a / a.shape[-1], b[..., :1], 2, unit_diagonal=True),
    ]


@pytest.mark.parametrize(
    ("stack", "size", "count", "dtype"),
    [
        ((), 1, 1, float),
        ((8,), 4, 2, float),
        ((2, 3), 5, 16, float),
        ((), 53, 37, float),
        ((), 200, 200, float),
        ((), triangular_kernel.LARGEST + 1, 3, float),
        ((2,), 7, 3, complex),
    ],
)
def test_substitution_and_cholesky(stack, size, count, dtype):
    check_native(
        substitutions, dominant((*stack, size, size), dtype), drawn((*stack, size, count), dtype)
    )


@pytest.mark.parametrize("size", [3, 9, triangular_kernel.LARGEST + 1])
def test_right_hand_sides_stored_by_rows(size):
    def solve(a, b):
        return [scipy_linalg.solve_triangular(a, b.T, trans).T for trans in (0, 1)]

    check_native(solve, dominant((size, size)), drawn((11, size)))


def eliminations(a, b):
    factors = scipy_linalg.lu_factor(a)
    return [
        factors,
        scipy_linalg.lu_factor(a[..., 1:]),
        scipy_linalg.lu_factor(a[..., 1:, :]),
        scipy_linalg.lu_solve(factors, b, 1),
        fg.grad(lambda a: np.sum(linalg.solve(a, b).real + linalg.det(a).real[:, None, None]))(a),
        linalg.inv(a),
        linalg.det(a),
        linalg.slogdet(a),
    ]


@pytest.mark.parametrize(("size", "dtype"), [(2, float), (4, float), (9, float), (5, complex)])
def test_elimination_picks_the_pivots_of_lapack(size, dtype):
    check_native(
        eliminations, drawn((21, size, size), dtype), drawn((21, size, 2), dtype), slack=1e3
    )


def decompositions(a):
    square = a[..., :3, :3]
    return [
        [linalg.qr(x, mode) for x in (a, a.mT) for mode in ("reduced", "complete")],
        [linalg.svd(x, full) for x in (a, a.mT) for full in (False, True)],
        linalg.svdvals(a),
        [(linalg.eigh(square, side), linalg.eigvalsh(square, side)) for side in "LU"],
        [np.abs(x) for x in scipy_linalg.eigh(square)],
        linalg.pinv(a),
        scipy_linalg.expm(3 * square),
    ]


@pytest.mark.parametrize(("shape", "dtype"), [((2, 7, 5), float), ((40, 3), complex)])
def test_decompositions_have_the_signs_and_phases_of_numpy(shape, dtype):
    check_native(decompositions, drawn(shape, dtype), slack=100)


@pytest.mark.parametrize(("size", "dtype"), [(3, float), (11, float), (3, complex)])
@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky])
def test_one_bad_matrix_in_a_stack_raises_even_if_unused(function, size, dtype):
    stack, compiled = dominant((5, size, size), dtype), fg.jit(lambda a: function(a)[0])
    assert_same(compiled(stack), function(stack[0]))
    stack[3, -1] = 0
    with pytest.raises(linalg.LinAlgError, match=r"test_linear_algebra.py:\d+"):
        compiled(stack)


def test_rounding_does_not_hide_the_textbook_singular_matrix():
    counting = np.arange(1.0, 10.0).reshape(3, 3)
    for function in (fg.jit(linalg.inv), lambda a: fg.vmap(linalg.inv)(np.stack([a] * 50))):
        with pytest.raises(linalg.LinAlgError):
            function(counting)
        found = function(counting + np.eye(3)).reshape(-1, 3, 3)[0]
        assert_same(found, linalg.inv(counting + np.eye(3)))


@pytest.mark.parametrize("size", [3, 6])
def test_nan_passes_through_as_in_numpy(size):
    """How far a NaN spreads in an inverse depends on the pivots, which BLAS does not define."""

    def results(a):
        inverse = linalg.inv(a)
        return inverse[0], inverse.sum((1, 2)), linalg.cholesky(a)[..., -1, -1], linalg.det(a)

    stack = dominant((2, size, size))
    stack[1, 0, 0] = np.nan
    with np.errstate(all="ignore"):
        check_native(results, stack)
    values = fg.jit(linalg.eigvalsh)(stack)
    assert_same(values[0], linalg.eigvalsh(stack[0]))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_svd_of_what_is_not_finite_raises(bad):
    with pytest.raises(linalg.LinAlgError, match="did not converge"):
        fg.jit(linalg.svd)(np.where(np.eye(5, 4), bad, 1.0))


@pytest.mark.parametrize("size", [3, 4, 6])
def test_determinants_neither_overflow_on_the_way_nor_lose_a_zero(size):
    extreme = np.diag([1e200, 1e200, 1e-300, 1.0, -1.0, 1.0][:size])
    stack = np.stack([extreme, extreme[::-1, ::-1], np.ones((size, size))])
    check_native(lambda a: (linalg.det(a), linalg.slogdet(a)), stack)


def test_a_filter_in_a_loop_calls_no_python():
    def misfit(noise, readings):
        def step(covariance, reading):
            innovation = covariance[:2, :2] + noise
            gain = linalg.solve(innovation, covariance[:2]).T
            cost = reading @ linalg.inv(innovation) @ reading + np.log(linalg.det(innovation))
            return covariance - gain @ covariance[:2] + 0.1 * np.eye(4), cost

        return np.sum(fg.scan(step, np.eye(4) + 0.2, readings)[1])

    check_native(fg.value_and_grad(misfit), dominant((2, 2)), drawn((6, 2)))


def test_concurrent_callers_leave_openblas_its_threads():
    if not (controls := lapack._thread_controls()):
        pytest.skip("SciPy is built on another BLAS")
    count, compiled = ctypes.CFUNCTYPE(ctypes.c_int)(controls[0]), fg.jit(linalg.eigvalsh)
    before, stack = count(), dominant((12, 20, 20))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, [stack] * 40))
    assert_same(results, [linalg.eigvalsh(stack)] * 40)
    assert count() == before


def test_a_subnormal_pivot_divides():
    a = np.array([[2.0**-1040, 1], [2.0**-1042, 1]])
    assert fg.jit(scipy_linalg.lu_factor)(a)[0][1].tolist() == [0.25, 0.75]


def test_empty_matrices():
    def results(a, b):
        return linalg.inv(a), linalg.cholesky(a), linalg.slogdet(a), linalg.eigh(a), linalg.qr(b)

    assert_same(fg.jit(results)(a := np.ones((2, 0, 0)), b := np.ones((3, 0))), results(a, b))
