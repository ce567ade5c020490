"""Integer, single-precision and complex inputs: faults that users of other libraries have met."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp


def test_dtype_integer_input():
    """grad rejects integer arrays and takes a plain Python int as a float."""
    g = fg.grad(lambda v: fnp.sum(v**3 / 8))
    with pytest.raises(TypeError):
        g(np.array([1, 3]))
    assert_allclose(g(3), 3.375)


def test_dtype_float32_gradient():
    """A float32 input gets a float32 gradient, even beside float64 constants."""
    x = np.array([1.0, 4.0, 4.0], dtype=np.float32)
    g = fg.grad(lambda v: fnp.max(v) + 3 * fnp.mean(v) + fnp.sum(v * np.ones(3)))
    want = np.array([2.0, 2.5, 2.5], dtype=np.float32)
    for run in (g, fg.jit(g)):
        assert_allclose(run(x), want, rtol=1e-6, strict=True)


def test_dtype_complex_convention():
    """Every spelling of |z|**2 has gradient 2 conj(z), and a real input gets a real one."""
    for f in (
        lambda z: fnp.abs(z) ** 2,
        lambda z: fnp.real(z * fnp.conj(z)),
        lambda z: fnp.real(z) ** 2 + fnp.imag(z) ** 2,
    ):
        assert_allclose(fg.grad(f)(-1.5 + 2j), -3 - 4j)
    g = fg.grad(lambda t: fnp.imag(fnp.exp(2j * t)))(0.3)  # sin(2 t)
    assert_allclose(g, np.float64(2 * np.cos(0.6)), strict=True)
