"""The compiled transcendental functions, against references that carry more digits."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.scipy.special
from funcgrad.compiler.llvm import machine
from funcgrad.compiler.loops.maths.scipy_calls import NAMES

EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, 2]
LIMITS = [87.5, 88.7, 89.2, 103.5, 708.5, 709.7, 710.3, 744.9, 1023.5, 1074.2, 26.9, 38.2, 9.9]
NUMPY = "exp exp2 expm1 sinh cosh tanh log log2 log1p arctanh sin cos arctan arctan2 hypot power"
WIDENED = [getattr(np, name) for name in NUMPY.split()]
WIDENED += [scipy.special.expit, scipy.special.log_expit, scipy.special.logit]
GAUSSIAN = {scipy.special.erf: mp.erf, scipy.special.erfc: mp.erfc, scipy.special.ndtr: mp.ncdf}


@pytest.fixture(params=["host", "unfused"])
def processor(request, monkeypatch):
    if request.param == "unfused":
        if not machine.is_x86():
            pytest.skip("only x86 has processors without a fused multiply-add")
        cpu, features = machine._host()
        monkeypatch.setattr(machine, "_host", lambda: (cpu, features + ",-fma,-fma4"))
    with np.errstate(all="ignore"):
        yield


def samples(dtype, count, rng):
    """Random bits, which reach every exponent, then everyday ranges and the hard places."""
    raw = rng.integers(0, 256, count * np.dtype(dtype).itemsize, dtype=np.uint8).view(dtype)
    ranges = [rng.uniform(-limit, limit, count) for limit in (1, 4, 40, 800, 2e6)]
    roots = rng.integers(0, 2 ** rng.integers(1, 20, count)) * (np.pi / 2)
    info = np.finfo(dtype)
    ends = np.array([*LIMITS, info.max, info.tiny, info.smallest_subnormal])
    return np.concatenate([raw, *ranges, roots, ends, -ends]).astype(dtype)


def assert_within_4_ulp(found, exact, name):
    rounded = exact.astype(found.dtype)
    is_finite = np.isfinite(rounded)
    assert_array_equal(found[~is_finite], rounded[~is_finite], name)
    spacing = np.spacing(np.minimum(np.abs(rounded), np.nextafter(np.finfo(found.dtype).max, 0)))
    assert (np.abs(found - exact) / spacing)[is_finite].max() <= 4, name


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="needs a wider long double")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_within_4_ulp(dtype, processor):
    rng = np.random.default_rng(0)
    x, y = samples(dtype, 20000, rng), samples(dtype, 20000, rng)
    found = fg.jit(lambda *xs: [f(*xs[: f.nin]) for f in WIDENED])(x, y)
    for f, ours in zip(WIDENED, found, strict=True):
        exact = f(*[z.astype(np.longdouble) for z in (x, y)[: f.nin]])
        assert_within_4_ulp(ours, exact, f.__name__)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_functions_within_4_ulp(dtype, processor):
    x = samples(dtype, 300, np.random.default_rng(0))
    x = x[np.abs(x) < 40]
    found = fg.jit(lambda x: [f(x) for f in GAUSSIAN])(x)
    for (f, reference), ours in zip(GAUSSIAN.items(), found, strict=True):
        with mp.workdps(25):
            exact = np.array([reference(float(z)) for z in x])
            spacing = np.spacing(np.abs(exact.astype(dtype))).astype(float)
            assert max(np.abs(ours.astype(float) - exact) / spacing) <= 4, f.__name__


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_infinities_and_nan(dtype):
    special = [getattr(scipy.special, name) for name in ("xlogy", "xlog1py", "entr")]
    functions = [*WIDENED, *GAUSSIAN, *special, np.logaddexp, np.logaddexp2]
    x, y = (np.ravel(z).astype(dtype) for z in np.meshgrid(EDGES, EDGES))
    found = fg.jit(lambda *xs: [f(*xs[: f.nin]) for f in functions])(x, y)
    for f, ours in zip(functions, found, strict=True):
        with np.errstate(all="ignore"):
            expected = f(*(x, y)[: f.nin])
        assert_allclose(ours, expected, rtol=6 * np.finfo(dtype).eps, err_msg=f.__name__)
        is_zero = expected == 0
        assert_array_equal(np.signbit(ours[is_zero]), np.signbit(expected[is_zero]), f.__name__)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="needs a wider long double")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_up_to_overflow(dtype, processor):
    rng, power = np.random.default_rng(0), fg.jit(np.power)
    x = np.exp(rng.normal(size=100000) * 10.0 ** rng.uniform(-6, 1, 100000)).astype(dtype)
    y = (rng.uniform(-1.1, 1.1, len(x)) * np.log(np.finfo(dtype).max) / np.log(x)).astype(dtype)
    assert_within_4_ulp(power(x, y), x.astype(np.longdouble) ** y, "power")
    x, y = (np.resize(z, len(x)) for z in np.meshgrid(np.arange(1, 999), np.arange(24)))
    is_float = y * np.log2(x) < np.finfo(dtype).nmant
    assert_array_equal(power(x.astype(dtype), y.astype(dtype))[is_float], (x**y)[is_float])


def test_zeta_is_native():
    def zetas(x, q):
        return [funcgrad.scipy.special.zeta(order, q) for order in (x, 2, 3, 8)]

    x, q = np.meshgrid([0.5, 1, 1.01, 2, 7.5, 29, 40], [*EDGES, -2.5, 1e-9, 7, 30, 1e8, 1e12])
    assert not fg.jit(zetas).lower(x, q).callbacks
    assert_allclose(fg.jit(zetas)(x, q), zetas(x, q), rtol=1e-14)


def test_exact_values():
    def exact(x):
        return np.exp(0 * x), np.cos(0 * x), np.log2(x), np.exp2(x), np.tanh(20 * x), np.hypot(x, 3)

    assert fg.jit(exact)(4.0) == (1, 1, 2, 16, 1, 5)


def test_scipys_functions_are_called_natively():
    functions = [getattr(scipy.special, name) for name in NAMES]
    compiled = fg.jit(lambda *xs: [f(*xs[: f.nin]) for f in functions])
    xs = np.random.default_rng(0).uniform(0.1, 0.9, (3, 5))
    assert not compiled.lower(*xs).callbacks
    for f, ours in zip(functions, compiled(*xs), strict=True):
        assert_allclose(ours, f(*xs[: f.nin]), rtol=1e-14, err_msg=f.__name__)
