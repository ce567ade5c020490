"""Operands from other libraries: each works, or gets an error that names the way out."""

import contextlib
import struct
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import StructureError, TracerConversionError, UnsupportedError

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [3, 4, 0, 0]])


@pytest.mark.parametrize("form", ["csr_array", "csc_matrix", "coo_array", "dia_array"])
@pytest.mark.parametrize("shape", [(3,), (5, 3), (2, 5, 3)])
def test_product_with_a_sparse_matrix(form, shape):
    sparse, x = getattr(scipy.sparse, form)(DENSE), np.random.default_rng(0).normal(size=shape)
    assert_allclose(fg.jit(lambda x: x @ sparse)(x), x @ DENSE)
    slope = fg.grad(lambda x: np.sum((x @ sparse) ** 2))
    for f in (slope, fg.jit(slope)):
        assert_allclose(f(x), 2 * x @ DENSE @ DENSE.T)


@pytest.mark.parametrize(
    ("f", "error", "advice"),
    [
        (lambda x: scipy.sparse.csr_array(DENSE) @ x, TracerConversionError, "x @ A.T"),
        (lambda x: x @ scipy.sparse.csr_array(DENSE), StructureError, "a row of A"),
        (lambda x: pd.DataFrame(DENSE) @ x, TracerConversionError, "to_numpy"),
        (lambda x: DENSE[0][np.argmax(x)], TracerConversionError, r"asarray\(a\)\[i\]"),
        (lambda x: x * Fraction(1, 2), UnsupportedError, "Fraction"),
    ],
)
def test_refusals(f, error, advice):
    with pytest.raises(error, match=f"(?s)test_foreign_operands.py:.*{advice}"):
        fg.jit(f)(np.ones(4))


def test_integer_argument_beyond_64_bits():
    with pytest.raises(OverflowError, match="static"):
        fg.jit(lambda x: x + 1)(2**70)


@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (lambda a: scipy.optimize.brentq(lambda x: x * x - a, 0, 3), "funcgrad.scipy"),
        (lambda a: scipy.interpolate.CubicSpline([0, 1], [1, 2])(a), "funcgrad.scipy"),
    ],
)
def test_advice_suits_the_part_of_scipy(f, advice):
    with pytest.raises(TracerConversionError, match=advice):
        fg.grad(f)(2.0)


def clearing(residual):
    """Drops the error that SciPy's C has left pending, as warm bytecode can do by chance."""

    def cleared(x):
        try:
            int("no number")
        except Exception:
            return residual(x)

    return cleared


@pytest.mark.parametrize("transform", [fg.grad, lambda f: lambda a: fg.jvp(f, (a,), (a,))])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: scipy.optimize.brentq(clearing(lambda x: x * x - a), 0, 3),
        lambda a: scipy.optimize.fsolve(lambda x: x * x - a, 1.0)[0],
        lambda a: scipy.integrate.ode(lambda t, y: -a * y).set_initial_value([1.0]).integrate(1)[0],
        lambda a: struct.unpack("d", struct.pack("d", a))[0],
    ],
)
def test_error_that_compiled_code_replaces_is_restored(f, transform):
    with pytest.raises(TracerConversionError, match="(?s)test_foreign_operands.py:.*traceable"):
        transform(f)(2.0)


def test_going_on_after_a_lost_error_warns():
    def f(a):
        try:
            return scipy.optimize.brentq(clearing(lambda x: x * x - a), 0, 3)
        except (ValueError, SystemError):
            return 0 * a

    with pytest.warns(RuntimeWarning, match="(?s)may be wrong.*test_foreign_operands.py:"):
        fg.grad(f)(2.0)
    assert_allclose(fg.grad(fg.traceable(f))(2.0), 0.5 / np.sqrt(2))


def test_handled_refusal_leaves_later_errors_and_results_alone():
    def f(a, last):
        for item in (a, last):
            with contextlib.suppress(TypeError):
                float(item)
        with contextlib.suppress(ValueError, TypeError):
            np.zeros(1)[0] = a
        return a * a

    assert fg.grad(f)(3.0, "1") == 6
    with pytest.raises(ValueError, match="could not convert string"):
        fg.grad(f)(3.0, "no number")


def test_percent_formatting_shows_the_value():
    lines, template = [], "%.2f and %g"
    assert fg.grad(lambda x: lines.append(template % (x, 2 * x)) or 7.0 % x)(2.0) == -3
    assert lines == ["2.00 and 4"]
