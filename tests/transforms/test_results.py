"""Results are real, writable arrays that share memory with nothing."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from tests.transforms.callers import each_caller

CONSTANT = np.ones((2, 2))


def _aliases(x):
    y = np.exp(x)
    return x, x.T, x[:], y, y, y.T, y.reshape(2, 2), CONSTANT, np.broadcast_to(x[0, 0], (2, 2))


def _twice(make, use):
    def run(x):
        out, linear = make(x)
        return out, use(linear, out, x), use(linear, out, x)

    return run


RUNS = {
    "jit": fg.jit(_aliases),
    "vmap": lambda x: fg.vmap(_aliases)(x[None]),
    "vmap with shared results": lambda x: fg.vmap(lambda _: _aliases(x), out_axes=None)(x),
    "jvp": lambda x: fg.jvp(_aliases, (x,), (x,)),
    "vjp": _twice(lambda x: fg.vjp(_aliases, x), lambda pull, out, x: pull(out)),
    "vjp of the identity": _twice(lambda x: fg.vjp(lambda y: y, x), lambda pull, out, x: pull(x)),
    "linearize": _twice(lambda x: fg.linearize(_aliases, x), lambda push, out, x: push(x)),
    "aux": lambda x: fg.grad(lambda y: (np.sum(y), (_aliases(y), x)), has_aux=True)(x),
    "grad": lambda x: fg.grad(lambda a, b: np.sum((a + b) * CONSTANT), (0, 1))(x, x),
    "grad of jit": lambda x: fg.grad(fg.jit(lambda a, b: np.sum(np.sin(a + b))), (0, 1))(x, x),
    "jacfwd": fg.jacfwd(_aliases),
    "jacrev": fg.jacrev(_aliases),
    "jacobian": fg.jacobian(_aliases),
    "cond": lambda x: fg.cond(True, _aliases, _aliases, x),
}


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_results_share_no_memory(run):
    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    results = fg.tree.leaves([run(x), run(x)])
    for result in results:
        assert type(result) is np.ndarray and result.flags.writeable and 0 not in result.strides
    for a, b in itertools.combinations([x, CONSTANT, *results], 2):
        assert not np.shares_memory(a, b)


@pytest.mark.parametrize("transform", [fg.grad, fg.jacfwd, fg.jacobian, fg.hessian, fg.jit])
@pytest.mark.parametrize("x", [2.0, np.float64(2), np.array(2.0)])
def test_rank_zero_gives_a_numpy_scalar(transform, x):
    assert type(transform(lambda x: x)(x)) is np.float64


@pytest.mark.parametrize("transform", [fg.vjp, fg.linearize])
def test_changing_the_result_or_the_input_does_not_change_the_derivative(transform):
    x = np.zeros(200_000)
    out, linear = transform(lambda x: np.exp(x) + x * x, x)
    out[:], x[:] = 7, 7
    assert_allclose(np.squeeze(linear(np.ones_like(x))), 1)


@each_caller
def test_nothing_keeps_an_argument_alive(call):
    x = np.ones(3)
    reference = weakref.ref(x)
    result = call(lambda x: np.sum(np.sin(x)), x)
    del x
    if reference() is not None:  # Collecting takes a while, and only a cycle needs it.
        gc.collect()
    assert reference() is None and np.isfinite(result).all()
