"""After an exception, nothing is left open, locked or held, and the function works as before."""

import gc
import weakref

import numpy
import pytest

import funcgrad as fg
import funcgrad.numpy as np
from funcgrad.core.constants import COPY_LIMIT
from funcgrad.core.trace import current_trace
from tests.transforms.callers import CALLERS


def _cube(x):
    return x[:, None, None] * x[:, None] * x


_IMPOSSIBLE = {
    "result": _cube,
    "intermediate": lambda x: np.sort(_cube(x))[1, 1, 1],
    "stacked by a loop": lambda x: fg.scan(lambda c, a: (c, a * np.outer(x, x)), 0.0, x)[1],
}


@pytest.mark.parametrize("f", _IMPOSSIBLE.values(), ids=_IMPOSSIBLE)
@pytest.mark.parametrize("size", [200_000, 2**21], ids=["petabytes", "over 2**64 bytes"])
def test_impossible_allocation(f, size):
    compiled, small = fg.jit(f), numpy.arange(3.0)
    for _ in range(2):
        # NumPy raises ValueError for a size that does not even fit an address.
        with pytest.raises(MemoryError if size < 2**20 else (MemoryError, ValueError)):
            compiled(numpy.ones(size))
    numpy.testing.assert_array_equal(compiled(small), f(small))


def _solved_in_a_loop(a):
    return fg.fori_loop(0, 2, lambda _, x: np.linalg.solve(a, x), np.ones(len(a)))


_NEEDING_FULL_RANK = {
    "solve": lambda a: np.linalg.solve(a, a[0]),
    "inv": np.linalg.inv,
    "cholesky": np.linalg.cholesky,
    "stacked": lambda a: np.linalg.inv(np.stack([np.eye(len(a)), a])),
    "gradient": fg.grad(lambda a: np.linalg.solve(a, np.ones(len(a))).sum()),
    "looped": _solved_in_a_loop,
}


@pytest.mark.parametrize("size", [2, 9, 80])
@pytest.mark.parametrize("f", _NEEDING_FULL_RANK.values(), ids=_NEEDING_FULL_RANK)
def test_singular_matrix(f, size):
    compiled, singular = fg.jit(f), numpy.ones((size, size))
    with pytest.raises(numpy.linalg.LinAlgError):
        compiled(singular)
    regular = singular + numpy.eye(size)
    numpy.testing.assert_allclose(compiled(regular), f(regular), atol=1e-12)


def test_failed_call_holds_no_argument():
    solve, singular = fg.jit(np.linalg.inv), numpy.ones((9, 9))
    with pytest.raises(numpy.linalg.LinAlgError):
        solve(singular)
    reference = weakref.ref(singular)
    del singular
    gc.collect()
    assert reference() is None


def _custom(rule):
    def call(f, x):
        identity = rule(lambda x: x)
        if rule is fg.custom_jvp:
            identity.defjvp(lambda xs, tangents: (xs[0], tangents[0] * f(xs[0])))
        else:
            identity.defvjp(lambda x: (x, x), lambda x, cotangent: (cotangent * f(x),))
        return fg.grad(lambda x: identity(x).sum())(x)

    return call


def _without_gradient(f, x):
    with fg.no_grad():
        return fg.grad(f)(x)


_CALLERS = CALLERS | {
    "hvp": lambda f, x: fg.hvp(f)(x, x),
    "cond": lambda f, x: fg.cond(np.array(True), f, f, x),
    "while_loop": lambda f, x: fg.while_loop(lambda y: y[0] < 0, lambda y: y * f(y), x),
    "checkpoint": lambda f, x: fg.grad(fg.checkpoint(f))(x),
    "custom_jvp": _custom(fg.custom_jvp),
    "custom_vjp": _custom(fg.custom_vjp),
    "no_grad": _without_gradient,
    "make_ir": lambda f, x: len(fg.make_ir(f)(x)) > 0,
    "sparse_hessian": lambda f, x: fg.sparse_hessian(f)(x).toarray(),
    "find_nan": lambda f, x: bool(fg.find_nan(f)(x)),
    "nested": lambda f, x: fg.vmap(fg.jit(fg.jacfwd(fg.grad(f))))(x[None]),
}


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("call", _CALLERS.values(), ids=_CALLERS)
def test_exception_leaves_no_trace_open_and_no_array_locked(call, kind):
    large, x, errors = numpy.ones(COPY_LIMIT // 8 + 1), numpy.array([1.0, 2.0]), [kind("mine")]

    def f(x):
        y = np.mean(x[0] * large) * x[1]
        if errors:
            raise errors.pop()
        return y

    with pytest.raises(kind, match="mine"):
        call(f, x)
    assert current_trace.get() is None and fg.is_grad_enabled()
    assert large.flags.writeable and x.flags.writeable
    assert type(np.zeros(2)) is numpy.ndarray
    numpy.testing.assert_allclose(call(f, x), call(lambda x: x[0] * x[1], x))


def test_exception_caught_inside_an_outer_transform():
    large = numpy.ones(COPY_LIMIT // 8 + 1)

    def failing(y):
        return np.sum(y * large)[0]

    def f(x):
        for inner in (fg.grad, fg.jit):
            with pytest.raises(IndexError):
                inner(failing)(x)
        return x**3

    assert fg.grad(f)(2.0) == fg.jit(fg.grad(f))(2.0) == 12
    assert large.flags.writeable


def test_exception_in_a_callback_of_a_compiled_loop():
    def checked(x):
        if x > 3:
            raise ZeroDivisionError("mine")
        return x + 1

    f = fg.jit(lambda x: fg.fori_loop(0, 3, lambda _, y: fg.callback(checked, y, y), x))
    with pytest.raises(ZeroDivisionError, match="mine"):
        f(2.0)
    assert f(0.0) == 3
