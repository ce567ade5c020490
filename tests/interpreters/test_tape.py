"""The short cuts of reverse mode on plain arrays, which must change no answer."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg

RNG = np.random.default_rng(0)


def test_elementwise_steps_leave_nothing_for_the_garbage_collector():
    def chain(x):
        for _ in range(2000):
            x = np.sin(x) * x - x / 2
        return x

    before = len(gc.get_objects())
    kept = fg.vjp(chain, np.ones(3))
    gc.collect(), gc.collect()
    assert len(gc.get_objects()) - before < 1000, kept


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_matrix_that_is_used_at_every_step(dtype):
    def f(w, h):
        for _ in range(3):
            h = np.sin(w @ h) @ w + h @ w.T[:, :3] @ w[:3, :3].T @ w[:3]
        return np.sum(h * w[0]).real

    w, h = (RNG.normal(size=shape).astype(dtype) / 2 for shape in ((3, 3), 3))
    found, expected = fg.grad(f)(w, h), fg.jit(fg.grad(f))(w, h)
    assert found.dtype == dtype
    assert_allclose(found, expected, rtol=1e-4)


def test_large_cotangents_are_masked_and_added_in_place():
    def f(x):
        return np.sum(x**2) + np.max(x) + np.sum(np.where(x > 0, np.sqrt(x), 0) - x[0])

    x = RNG.normal(size=5000)
    expected = 2 * x + (x == x.max()) + (x > 0) / (2 * np.sqrt(abs(x))) - 5000 * (x == x[0])
    with np.errstate(invalid="ignore"):
        assert_allclose(fg.grad(f)(x), expected)


def test_a_computed_matrix_that_meets_many_vectors():
    rng = np.random.default_rng(0)
    c, vs, ws = rng.normal(size=(3, 4)), rng.normal(size=(5, 4)), rng.normal(size=(5, 3))

    def f(c):
        k = np.exp(c)
        return np.sum(k) + sum(w @ (k @ v) + (w @ k) @ v for v, w in zip(vs, ws, strict=True))

    np.testing.assert_allclose(fg.grad(f)(c), np.exp(c) * (1 + 2 * ws.T @ vs))


def test_a_broadcast_over_short_rows_is_undone():
    x, weights = np.ones((40, 3)), np.random.default_rng(0).normal(size=(40, 40, 3))
    slopes = fg.grad(lambda x: np.sum(weights * (x[:, None] - x[None, :, :])))(x)
    np.testing.assert_allclose(slopes, weights.sum(1) - weights.sum(0), atol=1e-13)


def test_a_slice_does_not_add_to_a_cotangent_that_is_shared():
    given = np.arange(4.0)
    pullback = fg.vjp(lambda x, y: (x + y, x[1:]), np.ones(4), np.ones(4))[1]
    first, second = pullback((given, np.ones(3)))
    assert first.tolist() == [0, 2, 3, 4] and second.tolist() == given.tolist() == [0, 1, 2, 3]
