"""`vmap`'s axes, pytrees and errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from funcgrad.errors import StructureError
from tests.errors import raises_here

A = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize("source", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("destination", [0, 1, -1, -2])
def test_any_axis_in_and_out(source, destination):
    expected = np.stack([x.sum(axis=0) for x in np.moveaxis(A, source, 0)], destination)
    assert_array_equal(fg.vmap(lambda x: x.sum(axis=0), source, destination)(A), expected)


def test_axes_as_pytrees():
    def f(p, pair, label):
        assert label == "shared" and type(p["fixed"]) is np.ndarray
        return {"varies": (p["x"] @ p["fixed"], pair[0] + pair[1]), "same": p["fixed"]}

    axes = ({"x": 1, "fixed": None}, 0, None), {"varies": -1, "same": None}
    found = fg.vmap(f, *axes)({"x": A, "fixed": np.ones(4)}, (A[0], A[1]), "shared")
    assert_array_equal(found["varies"][0], A.sum(axis=2))
    assert_array_equal(found["varies"][1], (A[0] + A[1]).T)
    assert_array_equal(found["same"], np.ones(4))


def test_keyword_arguments_are_mapped_and_in_axes_may_be_a_list():
    found = fg.vmap(lambda x, *, by: x * by, [None])(2.0, by=np.arange(3))
    assert_array_equal(found, [0.0, 2.0, 4.0], strict=True)


def test_result_that_ignores_the_examples_is_repeated_into_its_own_memory():
    ones, nothing = fg.vmap(lambda x: (1, None))(np.zeros(3))
    ones[0] = 5
    assert ones.tolist() == [5, 1, 1] and nothing is None


def test_nested_maps_make_an_outer_product():
    x, y = np.arange(2.0), np.arange(3.0)
    assert_array_equal(fg.vmap(fg.vmap(np.multiply, (None, 0)), (0, None))(x, y), np.outer(x, y))
    assert_array_equal(fg.vmap(lambda a: fg.vmap(lambda b: a)(y))(x), np.outer(x, np.ones(3)))


def test_no_examples():
    assert fg.vmap(fg.grad(lambda x: np.sum(x**2)))(np.zeros((0, 2))).shape == (0, 2)


def test_gradient_of_a_shared_argument_adds_over_examples():
    f = fg.vmap(lambda w, x: np.sin(w @ x), (None, 0))
    w = np.linspace(0, 0.1, 4)
    assert_allclose(fg.grad(lambda w: np.sum(f(w, A[0])))(w), np.cos(A[0] @ w) @ A[0])


@pytest.mark.parametrize(
    "axes, args, words",
    [
        ({}, (np.ones(3), {"k": np.ones(2)}), r"3 for args\[0\], 2 for args\[1\]\['k'\]"),
        ({"in_axes": 2}, (np.ones((3, 3)),), r"in_axes=2 for args\[0\]"),
        ({"in_axes": 0.5}, (np.ones(3),), "in_axes=0.5"),
        ({"in_axes": (0, 0)}, (np.ones(3),), r"does not fit the structure \(\*,\)"),
        ({"in_axes": ({"j": 0},)}, ({"k": np.ones(3)},), "does not fit"),
        ({"in_axes": None}, (np.ones(3),), "no argument"),
        ({}, ([1.0, 2.0],), "np.array"),
        ({"out_axes": 2}, (np.ones(3),), r"out_axes=2 for result\[0\]"),
        ({"out_axes": None}, (np.ones(3),), "varies by example"),
        ({"out_axes": (0, 0)}, (np.ones(3),), "out_axes"),
    ],
)
def test_mismatched_axes(axes, args, words):
    with raises_here(StructureError, words):
        fg.vmap(lambda *xs: xs, **axes)(*args)
