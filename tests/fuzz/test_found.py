"""The faults that generated programs and the measurements of growth have shown, each in small."""

import numpy
import pytest

import funcgrad as fg
import funcgrad.numpy as np


def assert_compiles_to_numpy(f, *arguments):
    numpy.testing.assert_array_equal(fg.jit(f)(*arguments), f(*arguments), strict=True)


@pytest.mark.parametrize("x", [numpy.array([True, False]), numpy.True_], ids=["array", "scalar"])
def test_square_of_booleans_has_numpys_dtype(x):
    assert_compiles_to_numpy(lambda x: x**2, x)


@pytest.mark.parametrize("dtype", [bool, numpy.uint16, float])
def test_triangle_of_any_dtype_takes_traced_indices(dtype):
    def f(index):
        triangle = np.tri(4, dtype=dtype)
        triangle[index] = triangle[index + 2]
        return triangle

    assert_compiles_to_numpy(f, 1)


@pytest.mark.parametrize("dtype", [bool, numpy.int8, float])
def test_add_at_takes_traced_repeated_indices(dtype):
    def f(index, values):
        totals = np.zeros(4, dtype)
        np.add.at(totals, index, values)
        return totals

    assert_compiles_to_numpy(f, numpy.array([0, 0, 2, 0]), numpy.array([1, 0, 1, 1], dtype))


def test_add_at_counts_into_an_unsigned_array():
    def f(index):
        counts = np.zeros(4, numpy.uint8)
        np.add.at(counts, index, 1)
        return counts

    assert_compiles_to_numpy(f, numpy.arange(900) % 3)


def test_view_that_is_first_read_in_a_loop_after_a_write_outlives_the_loop():
    def f(x):
        whole = np.array(x)
        view = whole[::-2]
        whole[1:] = 9
        return fg.fori_loop(0, 2, lambda _, total: total + view, np.zeros(2)) + view

    numpy.testing.assert_array_equal(fg.jit(f)(numpy.ones(3)), [27, 3])


def test_rows_of_a_fill_share_their_code():
    def fill(x):
        out = np.zeros_like(x)
        for row in range(len(x)):
            out[row] = 0.5 * out[row - 1] + x[row]
        return out

    compiled, table = fg.jit(fill), numpy.arange(120.0 * 32).reshape(120, 32)
    assert compiled.lower(table).llvm.count("define ") < 20
    numpy.testing.assert_array_equal(compiled(table), fill(table))


def test_stack_of_many_rows_is_cut_into_short_kernels():
    """LLVM's time grows with the cube of the number of stores in one."""

    def stack(x):
        return np.stack([row * row for row in x])

    compiled, table = fg.jit(stack), numpy.arange(300.0 * 32).reshape(300, 32)
    functions = compiled.lower(table).llvm.split("define ")
    assert max(function.count("store <") for function in functions) <= 100
    numpy.testing.assert_array_equal(compiled(table), table * table)


def test_square_of_booleans_that_were_written_to():
    def f(x):
        flags = x > 0
        flags[0] = True
        return flags**2

    assert_compiles_to_numpy(f, numpy.array([-1.0, -1.0, 1.0]))
