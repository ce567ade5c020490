"""`to_numba`'s functions, called from Numba's compiled code."""

import collections
import gc
import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import funcgrad as fg
from funcgrad.errors import StructureError, UnsupportedError
from funcgrad.interop import to_numba
from tests.errors import raises_here
from tests.harness import assert_same

X = np.array([0.5, -1.0, 2.0])
Pair = collections.namedtuple("Pair", "value gradient")


@pytest.fixture(scope="module")
def picked():
    return to_numba(lambda x, i: x[i] ** 2, X, 0)


def test_a_loop_calls_a_gradient_with_no_return_to_python():
    both = fg.value_and_grad(lambda x, rest: rest[0] * np.sum((x - rest[1]) ** 2))
    f = to_numba(lambda x, rest: Pair(*both(x, rest)), X, (1.0, X))
    gc.collect()

    @numba.njit
    def descend(x, target, steps):
        for _ in range(steps):
            found = f(x, (0.5, target))
            x = x - 0.5 * found.gradient
        return x, found.value

    assert_same(descend(np.zeros(3), X, 2), (0.75 * X, np.sum(X**2) / 8))
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    descend(np.zeros(3), X, 1000)
    sys.setprofile(None)
    assert len(events) < 20
    assert descend.overloads[descend.signatures[0]].library.has_dynamic_globals  # Never cached.


def test_scratch_memory_and_layouts():
    a = np.random.default_rng(0).normal(size=(3, 90, 90))
    f = to_numba(lambda a: np.sum(np.sin(a @ a) @ a, 0), a[0])
    assert_same(np.stack([f(x) for x in a.mT]), np.sum(np.sin(a.mT @ a.mT) @ a.mT, 1))


def test_our_errors_pass_through_numba(picked):
    caller = numba.njit(lambda x, i: picked(x, i) + 1)
    assert caller(X, -1) == 5
    with raises_here(IndexError, "index 3 is out of bounds"):
        caller(X, 3)
    with raises_here(StructureError, r"args\[0\] is f64\[3\]"):
        caller(np.ones(2), 0)


def test_numba_can_catch_them(picked):
    @numba.njit
    def guarded(x, i):
        try:
            return picked(x, i)
        except Exception:
            return -1.0

    assert [guarded(X, 7), guarded(X, 2)] == [-1, 4]


def test_arguments_are_widened_and_never_narrowed(picked):
    assert picked(np.arange(3), 2) == 4
    for arguments in (X, 1.5), (X + 1j, 0), (np.ones((3, 1)), 0):
        with raises_here(TypingError, "shapes and dtypes of the examples"):
            picked(*arguments)


def test_what_numba_cannot_pass_is_refused():
    with raises_here(UnsupportedError, "dict among its results"):
        to_numba(lambda x: {"x": x}, X)
    with raises_here(UnsupportedError, "float16"):
        to_numba(np.sin, X.astype(np.float16))
    with raises_here(TypeError, "str as args"):
        to_numba(lambda x, mode: x, X, "fast")
