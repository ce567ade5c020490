"""Infinite, huge and tiny values: faults that users of other libraries have met."""

import numpy as np
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp
import funcgrad.scipy.special as fsp


def test_logsumexp_with_minus_inf():
    """Terms of zero probability get zero gradient, even when a whole row has none."""
    mask = np.array([[0.0, -np.inf, 0.0], [-np.inf, -np.inf, -np.inf]])

    def f(m):
        return fsp.logsumexp(fsp.logsumexp(m + mask, axis=1))

    # f is log(exp(m00) + exp(m02)) = log(1 + 3).
    with np.errstate(all="ignore"):
        value, g = fg.value_and_grad(f)(np.log([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))
    assert_allclose(value, np.log(4.0))
    assert_allclose(g, [[0.25, 0.0, 0.75], [0.0, 0.0, 0.0]])


def test_softmax_extreme_logits():
    """Huge, tiny and -inf logits give finite softmax and log_softmax gradients."""
    z = np.array([2000.0, -2000.0, 2000.0, -np.inf])  # p = [1/2, 0, 1/2, 0]
    with np.errstate(all="ignore"):
        g = fg.grad(lambda v: fsp.log_softmax(v)[1])(z)
        assert_allclose(g, [-0.5, 1.0, -0.5, 0.0])  # e1 - p
        g = fg.grad(lambda v: fsp.softmax(v)[0])(z)
        assert_allclose(g, [0.25, 0.0, -0.25, 0.0])


def test_sigmoid_tail_accuracy():
    """The slope of expit is symmetric and keeps its relative accuracy in both tails."""
    x = np.array([-900.0, -45.0, 0.0, 45.0, 900.0])
    e = np.exp(-np.abs(x))
    assert_allclose(fg.vmap(fg.grad(fsp.expit))(x), e / (1 + e) ** 2)


def test_hypot_at_zero_and_extremes():
    """The gradient of hypot is the unit direction at any scale, and 0 at the origin."""
    g = fg.grad(lambda p: fnp.hypot(p[0], p[1]))
    for scale in (1.0, 1e200, 1e-200):
        assert_allclose(g(scale * np.array([8.0, -15.0])), [8 / 17, -15 / 17])
    assert_allclose(g(np.zeros(2)), [0.0, 0.0])


def test_arctan2_near_origin():
    """arctan2 keeps a finite gradient where x**2 + y**2 would underflow."""
    g = fg.grad(lambda p: fnp.arctan2(p[0], p[1]))
    # At (y, x) = s * (1, 2) the gradient is (x, -y) / r**2 = (2, -1) / (5 s).
    for s in (1.0, 1e-180):
        assert_allclose(g(s * np.array([1.0, 2.0])), np.array([0.4, -0.2]) / s)
