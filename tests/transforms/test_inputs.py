"""Inputs as people have them give the clean array's result, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.errors import UnsupportedError
from tests.errors import raises_here

X = np.array([[0.5, 1.0, 2.0], [1.5, 0.25, 3.0]])


def _mapped_file(path):
    np.save(path / "x.npy", X)
    return np.load(path / "x.npy", mmap_mode="r")


FORMS = {
    "frame": lambda _: pd.DataFrame(X, index=[7, 3], columns=list("cab")),
    "memory map": _mapped_file,
    "other byte order": lambda _: X.astype(X.dtype.newbyteorder()),
    "fortran": lambda _: np.asfortranarray(X),
    "reversed": lambda _: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda _: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
_squares = fg.jit(lambda x: x * x)


@each_form
def test_as_an_argument(form, tmp_path):
    x = form(tmp_path)
    for found, expected in [
        (fg.grad(lambda x: np.sum(x * x))(x), 2 * X),
        (fg.jvp(np.square, (x,), (x,))[1], 2 * X * X),
        (fg.vjp(np.square, x)[1](x)[0], 2 * X * X),
        (fg.vmap(np.square)(x), X * X),
        (_squares(x), X * X),
        (fg.scan(lambda total, row: (total + row, None), np.zeros(3), x)[0], X.sum(axis=0)),
    ]:
        assert type(found) is np.ndarray
        assert_array_equal(found, expected, strict=True)


@each_form
def test_as_a_constant_on_either_side(form, tmp_path):
    data = form(tmp_path)
    found = fg.grad(lambda w: np.sum(w * data) + np.sum(data * w) + np.sum(np.dot(data, w)))(
        np.ones(3)
    )
    assert_allclose(found, 3 * X.sum(axis=0))


def test_series_counts_by_position():
    series = pd.Series([1.0, 2.0], index=[1, 0])
    assert_array_equal(fg.grad(lambda x: x[0] ** 2)(series), [2, 0])
    assert_array_equal(fg.grad(lambda x: np.sum(series * x))(np.ones(2)), [1, 2])
    with raises_here(TypeError, "dtype"):
        fg.grad(np.sum)(pd.DataFrame({"name": ["a"], "mass": [1.0]}))


def test_list_of_numbers_is_a_tree_of_scalars():
    assert fg.grad(lambda x: fnp.sum(fnp.asarray(x) ** 2))([1, 2.5]) == [2, 5]
    assert fg.jit(lambda x: fnp.dot(x, x))([1, 2.5]) == 7.25
    assert_array_equal(fg.grad(lambda x: np.sum(x * [1, 2]))(np.ones(2)), [1, 2])
    with raises_here(TypeError, "funcgrad.numpy"):
        fg.grad(lambda x: np.sum(x))([1.0, 2.0])


def test_zero_dimensional_array_is_not_weak_and_is_not_changed():
    def f(x):
        x += 1
        return x * np.float32(2)

    x = np.array(1.0)
    value, slope = fg.value_and_grad(f)(x)
    assert (value, slope, x) == (4, 2, 1) and value.dtype == np.float64


def test_half_precision():
    x, g = np.float16(X), fg.grad(lambda x: np.sum(np.sin(x) * 2))
    for found in (g(x), fg.jit(g)(x), fg.vmap(g)(x)):
        assert_allclose(found, np.float16(2 * np.cos(X)), rtol=2e-3, strict=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda: np.ma.masked_less(X, 1), lambda: np.matrix(X)])
def test_subclass_whose_meaning_would_be_lost(make):
    for transform in (fg.grad, fg.vmap, fg.jit):
        with raises_here(UnsupportedError, type(make()).__name__):
            transform(np.sum)(make())


def test_masked_operand_whose_meaning_would_be_lost():
    with raises_here(UnsupportedError, "MaskedArray"):
        fg.grad(lambda x: np.sum(x * np.ma.masked_less(X, 1)))(X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_matrix_operand_keeps_its_meaning():
    gradient = fg.grad(lambda x: np.sum(x * np.matrix(X.T)))(X)
    np.testing.assert_allclose(gradient, np.ones((2, 2)) @ X)
