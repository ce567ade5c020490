"""`chunk_size` changes the memory that mapping takes, and no result."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from tests.errors import raises_here

X = np.linspace(0.1, 1, 7)
either_way = pytest.mark.parametrize("wrap", [lambda f: f, fg.jit], ids=["eager", "jit"])


@either_way
@pytest.mark.parametrize("chunk_size", [1, 3, 4, 7])
def test_vmap(wrap, chunk_size):
    def f(column, shared, *, scale):
        return {"each": np.sin(column) * scale, "same": 2 * shared}

    mapped = fg.vmap(f, (1, None), {"each": 1, "same": None}, chunk_size=chunk_size)
    table = np.outer([1, 2], X)
    found = wrap(mapped)(table, X, scale=X)
    assert_allclose(found["each"], np.sin(table) * X)
    assert_allclose(found["same"], 2 * X)


@either_way
def test_chunks_under_other_transforms(wrap):
    def total(w):
        return fg.vmap(lambda x: np.sin(w * x), chunk_size=2)(X).sum()

    expected = [np.sum(X * np.cos(w * X)) for w in X]
    assert_allclose(wrap(fg.vmap(fg.grad(total), chunk_size=3))(X), expected)


@either_way
@pytest.mark.parametrize("transform", [fg.jacfwd, fg.jacrev, fg.jacobian])
def test_jacobians(wrap, transform):
    def f(x, a):
        return a * np.cumsum(x**2), x[0] * a

    (by_x, by_a), aux = wrap(transform(f, (0, 1), has_aux=True, chunk_size=3))(X, 3.0)
    assert_allclose(by_x, 6 * np.tri(7) * X)
    assert_allclose([*by_a, aux], [*np.cumsum(X**2), 0.3])


@either_way
def test_hessian(wrap):
    found = wrap(fg.hessian(lambda x: np.sum(x**3) + np.sum(x) ** 2, chunk_size=2))(X)
    assert_allclose(found, np.diag(6 * X) + 2)


@either_way
@pytest.mark.parametrize(
    "transform", [fg.vmap, fg.jacfwd, fg.jacrev, fg.jacobian, fg.value_and_jacobian]
)
def test_memory_is_that_of_one_chunk(wrap, transform):
    x, wide = np.linspace(0, 1, 100), np.linspace(0, 1, 400)

    def peak(chunk_size):
        def f(x):
            return np.sort(np.sin(x[..., None] * wide)).sum(-1)

        def g(x):
            return f(x + wide[:50]).sum()

        call = wrap(transform(g if transform is fg.vmap else f, chunk_size=chunk_size))
        if wrap is fg.jit:
            return max(map(_largest, call.lower(x).program.equations))
        tracemalloc.start()
        try:
            call(x)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(5) < peak(None) / 5


def _largest(equation):
    inner = equation.params["body"].equations if "body" in equation.params else []
    return max([var.size for var in equation.outputs] + list(map(_largest, inner)), default=0)


def test_a_program_does_not_grow_with_the_number_of_chunks():
    trace = fg.make_ir(fg.hessian(lambda x: np.sum(np.sin(x) ** 2), chunk_size=2))
    assert len(trace(np.ones(10))) == len(trace(np.ones(100)))


@pytest.mark.parametrize(("size", "kind"), [(0, ValueError), (2.0, TypeError), (True, TypeError)])
def test_a_bad_size(size, kind):
    for transform in (fg.vmap, fg.hessian):
        with raises_here(kind, "chunk_size"):
            transform(np.sin, chunk_size=size)
