"""A view and its base see each other's writes, wherever the view is first read."""

import numpy as np
import pytest

import funcgrad as fg

READERS = {
    "fori_loop": lambda v: fg.fori_loop(0, 2, lambda i, c: c + v[0], 0.0),
    "cond": lambda v: fg.cond(True, lambda: 2 * v[0], lambda: v[0]),
    "jit": lambda v: fg.jit(lambda y: y * v[0])(2.0),
    "grad": lambda v: fg.grad(lambda y: y * y * v[0])(1.0),
    "vmap": lambda v: fg.vmap(lambda y: y * v[0])(np.ones(2)).sum(),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("outer", [lambda f: f, fg.jit])
def test_the_view_outlives_the_inner_transform(reader, outer):
    def f(p):
        base = p * 1
        view = base[:1]
        base[0] = 2 * p[0]
        return READERS[reader](view) + view[0]

    np.testing.assert_array_equal(outer(fg.grad(f))(np.ones(2)), [6, 0])


@pytest.mark.parametrize("outer", [lambda f: f, fg.jit])
def test_a_view_of_a_0d_array_writes_through(outer):
    def f(x):
        box = fg.numpy.array(x)
        box.reshape(1)[0] = 3 * x
        return box * x

    assert outer(fg.grad(f))(2.0) == 12
