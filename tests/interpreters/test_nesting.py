"""Transforms nest in any order, to any depth."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg

DERIVATIVES = {
    "grad": fg.grad,
    "jvp": lambda f: lambda x: fg.jvp(f, (x,), (1.0,))[1],
    "vjp": lambda f: lambda x: fg.vjp(f, x)[1](1.0)[0],
    "linearize": lambda f: lambda x: fg.linearize(f, x)[1](1.0),
    "jacfwd": fg.jacfwd,
    "jacrev": fg.jacrev,
    "jacobian": fg.jacobian,
}
IDENTITIES = {"vmap": lambda f: lambda x: fg.vmap(f)(x * np.array([2.0, 1.0]))[1], "jit": fg.jit}
TRANSFORMS = DERIVATIVES | IDENTITIES


def _function(x):
    """x exp(2x), by way of indexing, a write, a product and a choice."""
    parts = x * np.array([1.0, 2.0, 5.0])
    parts[1] = np.exp(parts[1])
    return np.where(x > 0, parts[:1] @ parts[np.array([1])], parts[2])


def _check(stack):
    f, x = _function, 0.3
    for name in stack:
        f = TRANSFORMS[name](f)
    order = sum(name in DERIVATIVES for name in stack)
    assert_allclose(f(x), 2**order * (x + order / 2) * math.exp(2 * x), err_msg=str(stack))


@pytest.mark.parametrize("outer", TRANSFORMS)
def test_every_pair(outer):
    for inner in TRANSFORMS:
        _check([inner, outer])


def test_every_triple_without_compiling():
    for stack in itertools.product([*DERIVATIVES, "vmap"], repeat=3):
        _check(stack)


def test_every_order_of_the_four_kinds():
    for stack in itertools.permutations(["grad", "jvp", "vmap", "jit"]):
        _check(stack)


def test_sixth_derivative():
    _check(["grad", "jvp", "jacobian", "grad", "vmap", "linearize", "vjp"])


@pytest.mark.parametrize("outer", DERIVATIVES.values(), ids=DERIVATIVES)
@pytest.mark.parametrize("inner", DERIVATIVES.values(), ids=DERIVATIVES)
def test_inner_derivative_keeps_a_captured_value_apart(outer, inner):
    assert_allclose(outer(lambda a: a * inner(lambda b: a * b**3)(a))(2.0), 96)
    assert outer(lambda a: a * inner(lambda b: a)(a))(2.0) == 0
    assert outer(lambda a: inner(lambda b: a * b)(1.0))(2.0) == 1


def test_jit_and_vmap_capture_traced_values():
    def f(a):
        return np.sum(fg.vmap(lambda b: fg.jit(lambda c: a * b * c)(a))(np.arange(3.0)))

    assert [fg.grad(f)(a) for a in (1.0, 2.0)] == [6, 12]
    assert_allclose(fg.vmap(f)(np.arange(3.0)), [0, 3, 12])
