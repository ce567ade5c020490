"""What makes jit trace again: faults that users of other libraries have met."""

import numpy as np
from numpy.testing import assert_array_equal

import funcgrad as fg


def test_jit_rebound_global():
    """Rebinding a global scalar read by a jitted function changes the next result."""
    global _gain
    _gain = 2.0
    f = fg.jit(lambda v: v * _gain)
    assert_array_equal(f(np.ones(2)), [2.0, 2.0])
    _gain = -7.0
    assert_array_equal(f(np.ones(2)), [-7.0, -7.0])


def test_jit_static_args_equal_but_different_type():
    """Static arguments True, 1 and 1.0 each get their own compiled code."""
    f = fg.jit(lambda flags, k: flags + k, static_argnums=1)
    flags = np.array([True, False])
    for k in (True, 1, 1.0, True):
        assert_array_equal(f(flags, k), flags + k, strict=True)


def test_jit_weak_scalar_argument():
    """A Python float argument keeps float32, while a NumPy float64 one promotes it."""
    f = fg.jit(lambda v, s: v + s)
    x = np.array([0.5, 8.0], dtype=np.float32)
    for s in (0.25, np.float64(0.25), 0.25):
        assert_array_equal(f(x, s), x + s, strict=True)
