"""A traced value answers questions, and obeys options, as the plain one does."""

import copy
import enum
import numbers
from collections import abc

import numpy as np
import pytest

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.errors import ConcretizationError, MutationError
from tests.errors import raises_here

KINDS = [
    abc.Iterable, abc.Sized, abc.Container, abc.Collection, abc.Sequence, numbers.Integral,
    numbers.Real, bool, int, float, complex, np.generic, np.integer, np.floating, np.ndarray,
]  # fmt: skip


def answers(x):
    found = [hasattr(x, name) for name in ("__len__", "__iter__")]
    found += [getattr(x, "__len__", None) is None, np.isscalar(x), np.iterable(x)]
    return found + [isinstance(x, kind) for kind in KINDS]


@pytest.mark.parametrize("x", [2, 2.0, 2j, np.int32(2), np.float64(2), np.ones(2)], ids=repr)
@pytest.mark.parametrize("derive", [lambda x: x, lambda x: 2 * x, lambda x: x == 2, fnp.array])
def test_type_tests(x, derive):
    seen = []
    fg.make_ir(lambda x: seen.append(answers(derive(x))))(x)
    assert seen == [answers(derive(x))]


@pytest.mark.parametrize("use", [len, iter, list, sum])
def test_a_scalar_is_no_empty_sequence(use):
    with pytest.raises(TypeError):
        fg.grad(lambda x: hasattr(x, "__iter__") or use(x))(1.0)


FORTRAN = {
    "product": lambda x: 2 * x.T,
    "copy.copy": lambda x: copy.copy(x.T),
    "deepcopy": lambda x: copy.deepcopy(x.T),
    "np.copy": lambda x: np.copy(x, "F"),
    "ones_like": lambda x: np.ones_like(x, order="F"),
    "full": lambda x: fnp.full((2, 3), x[0, 0], order="F"),
    "ufunc": lambda x: np.add(x, x, order="F"),
    "astype": lambda x: (2 * x).astype(float, "F", copy=False),
}


def _write_to_ravel(y):
    y.ravel()[1] = 0.0
    return np.sum(y)


@pytest.mark.parametrize("make", FORTRAN.values(), ids=FORTRAN)
def test_a_write_to_the_ravel_of_a_fortran_array_never_reaches_it(make):
    x = np.ones((2, 3))
    try:
        value = fg.vjp(lambda x: _write_to_ravel(make(x)), x)[0]
    except MutationError:
        return
    assert value == _write_to_ravel(make(x))


def test_the_layout_of_a_differentiated_argument():
    f = fg.value_and_grad(lambda x: _write_to_ravel(2 * x))
    for outer, x in [(f, np.ones((3, 2)).T), (fg.jit(lambda x: f(x.T)), np.ones((3, 2)))]:
        with raises_here(MutationError, "layout"):
            outer(x)
    assert f(np.ones((2, 6))[:, ::2])[0] == fg.jit(f)(np.ones((2, 3)))[0] == 10


@pytest.mark.parametrize(
    "transform",
    [
        fg.jit,
        lambda f: fg.jit(fg.grad(f)),
        lambda f: fg.jit(lambda x: fg.scan(lambda c, _: (c, f(c)), x, length=2)[1]),
        lambda f: lambda x: fg.scan(lambda c, _: (c, f(c)), x, length=2)[1],
    ],
)
def test_a_fortran_argument_is_not_served_by_the_code_for_c_order(transform):
    f = transform(lambda x: _write_to_ravel(2 * x))
    for _ in range(2):
        assert np.sum(f(np.ones((2, 3)))) in (10, 20)
    with raises_here(MutationError, "layout"):
        f(np.ones((3, 2)).T)


def _write_to_contiguous(x):
    y = 2 * x
    np.ascontiguousarray(y)[0] = 0.0
    return y.sum()


@pytest.mark.filterwarnings("ignore::funcgrad.errors.RetraceWarning")
@pytest.mark.parametrize("f", [_write_to_contiguous, lambda x: x.sum() + x.flags.c_contiguous])
def test_jit_asks_again_about_another_layout(f):
    compiled, x = fg.jit(fg.traceable(f)), np.ones((2, 3))
    assert compiled.lower(x).report == ""
    for given in (x, x, np.asfortranarray(x), x):
        assert compiled(given) == f(given)


def test_an_argument_of_rank_zero_is_an_array():
    seen = []
    f = fg.jit(lambda x: seen.append(answers(x)))
    f(np.float64(2)), f(np.array(2.0))
    fg.grad(lambda x: seen.append(answers(x)) or x)(np.array(2.0))
    assert seen == list(map(answers, [np.float64(2), np.array(2.0), np.array(2.0)]))

    def bumped(x):
        x += 1
        return x

    assert fg.jit(bumped)(np.array(2.0)) == 3


def test_arrays_of_rank_zero(like_numpy):
    def program(np, x):
        x[np.array(0)][0] = 7.0
        x[1:, np.array(1)][0] = 8.0
        box = np.array(x[0, 1]).copy()
        alias = box
        box += x[0, 2]
        table = np.ndarray((2,), dtype=float)
        table[:] = alias
        return x, table

    like_numpy(program)


def test_keys_that_cannot_be_sorted_may_come_in_any_order():
    a, b = enum.Enum("Part", "a b")
    state = {a: 1.0, b: 2.0}
    assert fg.jvp(lambda d: d[a] + 10 * d[b], (state,), ({b: 0.0, a: 1.0},))[1] == 1
    assert fg.fori_loop(0, 2, lambda _, d: {b: 3 * d[b], a: d[a]}, state) == {a: 1, b: 18}
    choose = fg.jit(lambda x: fg.cond(x > 0, lambda: state, lambda: {b: 3.0, a: 4.0}))
    assert [choose(1.0), choose(-1.0)] == [state, {a: 4, b: 3}]


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda z: np.abs(z, dtype=float), np.array([3 + 4j])),
        (lambda x: np.isnan(x, dtype=bool), np.array([np.nan, 1.0])),
        (lambda x: np.signbit(x, dtype=bool), np.array([-1.0, 1.0])),
        (lambda x: np.less(x, 0.5, dtype=bool), np.array([0.2, 0.7])),
        (lambda x: np.add(x, 0.7, dtype=int, casting="unsafe"), np.array([1.7])),
        (lambda x: np.add(x, x, dtype=np.int16), np.array([100], np.int8)),
        (lambda x: np.multiply(x, 3, signature="ff->f"), np.array([0.1])),
        (lambda x: np.ldexp(x, np.array([2], np.int32), dtype=float), np.array([1.5])),
        (lambda x: np.frexp(x, casting="no")[1], np.array([9.0])),
        (lambda x: np.divide(x, x + 1, dtype=np.float32), np.array([1])),
        (lambda x: np.matmul(x, x, dtype=float), np.array([100, 100], np.int8)),
        (lambda x: x.astype(np.float32, "K", "same_kind"), np.array([0.1])),
    ],
)
def test_dtype_and_casting_choose_numpys_loop(f, x):
    np.testing.assert_array_equal(fg.jit(f)(x), f(x), strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.add(x, 0.7, dtype=int),
        lambda x: np.add(x, np.float32(1), casting="no"),
        lambda x: np.sqrt(x, dtype=np.float32, casting="safe"),
        lambda x: x.astype(int, "K", "safe"),
        lambda x: x.astype(int, casting="same_value"),
    ],
)
def test_a_cast_that_numpy_refuses_is_refused(f):
    for caller in (f, fg.jit(f)):
        with pytest.raises((TypeError, ValueError)):
            caller(np.array([1.7]))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="New in NumPy 2.4")
def test_same_value_casting_goes_by_the_values():
    f = fg.jit(lambda x: x.astype(np.float32, casting="same_value"))
    np.testing.assert_array_equal(f(np.array([0.5, np.nan])), [0.5, np.nan])
    with raises_here(ValueError, "0.1"):
        f(np.array([0.5, 0.1]))


def test_advice_for_add_at_of_floats_into_integers():
    with raises_here(ConcretizationError, "astype"):
        fg.jit(lambda i, x: np.add.at(fnp.zeros(3, int), i, x))(np.array([0, 0]), np.ones(2))
