"""funcgrad.numpy is NumPy outside a transform, and says what to do about what it cannot trace."""

import collections
import importlib
import pickle

import numpy
import pytest

import funcgrad as fg
import funcgrad.numpy as np
from tests.errors import raises_here
from tests.harness import assert_same


@pytest.mark.parametrize("name", ["", ".linalg", ".fft", ".random", ".polynomial.legendre", ".ma"])
def test_every_name_is_there(name):
    ours, theirs = (importlib.import_module(root + name) for root in ("funcgrad.numpy", "numpy"))
    assert [name for name in theirs.__all__ if not hasattr(ours, name)] == []


def test_types_and_constants_are_numpys_own():
    for name in ("ndarray", "float64", "dtype", "pi", "newaxis", "errstate", "s_"):
        assert getattr(np, name) is getattr(numpy, name)
    assert isinstance(np.add, numpy.ufunc) and np.add == numpy.add


@pytest.mark.parametrize(
    "make",
    [
        lambda np: np.zeros(2),
        lambda np: np.add.outer([1, 2], [3.0]),
        lambda np: np.r_[1:3, 0],
        lambda np: np.mgrid[:2, :3],
        lambda np: np.vectorize(otypes=[float])(abs)([-1, 2]),
        lambda np: np.poly1d([0, 1, 2]).deriv().coeffs,
        lambda np: np.polynomial.Legendre.fit([0, 1, 2], [1, 0, 4], 2).convert().roots(),
        lambda np: np.polynomial.Polynomial.fromroots([1, 2]).coef,
        lambda np: np.random.default_rng(3).normal(size=2),
    ],
)
def test_plain_input_gives_plain_results(make):
    assert type(make(np)) is numpy.ndarray
    numpy.testing.assert_array_equal(make(np), make(numpy), strict=True)


def test_stand_ins_pass_for_numpys_classes_and_pickle():
    for make in (
        lambda np: np.poly1d([1, 2]),
        lambda np: np.polynomial.Chebyshev([1, 2]),
        lambda np: np.vectorize(abs),
        lambda np: np.random.default_rng(0),
    ):
        ours, theirs = make(np), make(numpy)
        assert isinstance(ours, type(theirs)) and isinstance(theirs, type(ours))
        assert isinstance(pickle.loads(pickle.dumps(ours)), type(theirs))
    assert not isinstance(numpy.polynomial.Legendre([1]), np.polynomial.Chebyshev)
    assert pickle.loads(pickle.dumps(np.sum)) is np.sum


def test_sequences_of_traced_values_are_arrays(like_numpy):
    def program(np, x):
        a, b = x[0, :2]
        recent = collections.deque(x, maxlen=2)
        return [
            np.exp([a, 1]), np.dot([[a, 1], (2, b)], [b, 0]), np.mean(recent, 0), x[:, :2] * [a, 2],
            np.add.reduce([a, b]), np.interp(0.5, [0, 1], [a, b]), np.hstack([a, x[1], 1]),
        ]  # fmt: skip

    like_numpy(program)


def test_scalar_types_convert_traced_values_and_stay_types(like_numpy):
    def program(np, x):
        facts = x.dtype.type is np.float64, isinstance(np.float64(x[0, 0]), np.float64)
        assert all(facts)
        assert np.float32.__name__ == "float32" and np.dtype(np.int32) == np.int32(1).dtype
        whole = np.int32(x * 3).astype(np.float64)
        return np.double([x[0, 0], 1]), np.complex128(x[1, 1]) ** 2, whole * np.bool_(x > 0)

    like_numpy(program)
    assert_same(fg.jvp(lambda x: np.float32(x), (2.0,), (3.0,)), tuple(numpy.float32([2, 3])))


def test_what_scipy_computes_from_constants_can_be_written_to():
    from funcgrad.scipy import linalg

    def f(x):
        matrix = linalg.toeplitz([2.0, 1.0])
        matrix[0] *= x
        return matrix.sum()

    assert fg.grad(f)(1.0) == 3


def test_constants_made_in_a_trace_go_to_other_libraries(like_numpy):
    from scipy import interpolate, sparse

    def program(np, x):
        knots, rng = np.sqrt(np.arange(4)), np.random.default_rng(0)
        rng.shuffle(table := np.outer(knots, knots + 1))
        spline = interpolate.CubicSpline(knots, np.sin(knots))
        return x @ table * spline(np.cos(knots)) + sparse.diags(knots) @ rng.permuted(knots)

    like_numpy(program, static=False)


def test_constants_of_other_dtypes_stay_plain():
    def f(x):
        assert type(np.argsort([2.0, 1.0])) is type(np.array(["a"])) is numpy.ndarray
        return x

    assert_same(fg.grad(f)(1.0), numpy.float64(1))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: np.savetxt("unwritten", x), "has_aux"),
        (lambda x: np.lib.stride_tricks.as_strided(x, (2,), (8,)), "sliding_window_view"),
        (lambda x: np.asmatrix(x), "np.block"),
        (lambda x: np.zeros(np.argmax(x)), "static"),
        (lambda x: np.random.gamma(x), "funcgrad.random"),
        (lambda x: np.random.default_rng(0).gamma(x), "funcgrad.random"),
        (lambda x: np.nditer(x, ["multi_index"]), "np.ndindex"),
        (lambda x: np.ravel(np.outer(x, x), "K"), "order='C'"),
        (lambda x: np.pad(x, 1, lambda *_: None), "mode="),
        (lambda x: np.sort(x, order="age"), "order="),
        (lambda x: np.nan_to_num(x, copy=False), "copy=False"),
        (lambda x: x.strides, "sliding_window_view"),
        (lambda x: x.view(complex), "astype"),
    ],
)
def test_refusals_give_the_line_and_advice(call, words):
    with raises_here(fg.errors.UnsupportedError, words):
        fg.make_ir(call)(numpy.ones(4))
