"""Custom rules: faults that users of other libraries have met."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp


def test_nesting_higher_order_keeps_custom_rule():
    """A custom rule applies at second order, also inside checkpoint and jit."""

    @fg.custom_jvp
    def f(t):
        return fnp.exp(fg.stop_gradient(t))

    @f.defjvp
    def f_rule(primals, tangents):
        y = f(primals[0])
        return y, 3 * y * tangents[0]

    # By the rule f' = 3 f, so f'' = 9 f; without the rule it would be 0.
    for wrapped in (f, fg.checkpoint(f), fg.jit(f)):
        assert_allclose(fg.grad(fg.grad(wrapped))(0.5), 9 * np.exp(0.5))


def test_custom_vjp_wrong_cotangent_shape():
    """A backward rule that returns the wrong shape is rejected, not broadcast."""

    @fg.custom_vjp
    def triple(v):
        return 3 * v

    triple.defvjp(lambda v: (3 * v, None), lambda _, ct: (3 * ct[:1],))
    with pytest.raises((TypeError, ValueError), match=r"(?i)shape|type"):
        fg.vjp(triple, np.ones(4))[1](np.ones(4))
