"""Compiled complex arithmetic against NumPy's, with no call back to Python."""

import itertools
import sys

import numpy as np
import pytest
import scipy.fft

import funcgrad as fg
import funcgrad.numpy as fnp
import funcgrad.scipy.fft
from tests.harness import assert_same

UNARY = (
    "square reciprocal sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh "
    "arcsin arccos arctan arcsinh arccosh arctanh absolute angle conjugate negative rint"
)
WITH_CUTS = "sqrt log arcsin arccos arctan arcsinh arccosh arctanh angle"
DTYPES = [np.complex64, np.complex128]
_OVERFLOWING_ON_WINDOWS = ["sqrt", "exp", "exp2", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
"""There NumPy's own are wrong near overflow, or beside inf and NaN: sqrt(1.8e308j) is off."""


def drawn(*shape, seed=0):
    draw = np.random.default_rng(seed).normal(size=(2, *shape))
    return draw[0] + 1j * draw[1]


def grid(sizes, dtype=complex):
    line = [*sizes, *(-size for size in sizes), np.nan]
    return np.array(list(itertools.starmap(complex, itertools.product(line, line))), dtype)


def compiled(function, *args):
    jitted = fg.jit(function)
    assert not jitted.lower(*args).callbacks
    return jitted(*args)


def check_native(function, *args, slack=1):
    assert_same(compiled(function, *args), function(*args), slack)


def assert_close(found, expected, name, ulps=8):
    """Each element to a few roundings of its own size; infinities and NaN part by part."""
    assert found.dtype == expected.dtype
    limits = np.finfo(expected.dtype)
    sizes = [np.where(np.isfinite(x), np.abs(x), 0) for x in (expected.real, expected.imag)]
    tolerance = ulps * limits.eps * np.maximum(*sizes) + limits.tiny
    for ours, theirs in ((found.real, expected.real), (found.imag, expected.imag)):
        is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        is_wrong = ~(is_same | (np.abs(ours - theirs) <= tolerance))
        assert not is_wrong.any(), (name, np.flatnonzero(is_wrong), found[is_wrong])


@pytest.mark.parametrize("dtype", DTYPES)
@np.errstate(all="ignore")
def test_functions_over_the_whole_plane(dtype):
    limits = np.finfo(dtype)
    edge, tiny, huge = float(np.log(limits.max)) + 0.3, float(limits.tiny), float(limits.max)
    sizes = [0.0, tiny / 8, 1e-25, 1e-5, 0.3, 1.0, 1.001, 2.5, 30.0, edge, 1e25, huge, np.inf]
    z = np.concatenate([grid(sizes, dtype), drawn(200).astype(dtype)])
    is_huge = np.any([np.isfinite(x) & (np.abs(x) > 1e10) for x in (z.real, z.imag)], 0)
    results = compiled(lambda z: [getattr(np, name)(z) for name in UNARY.split()], z)
    for name, found in zip(UNARY.split(), results, strict=True):
        expected = getattr(np, name)(z)
        # NumPy's own formulas for these overflow early, or round 1 + z, or fuse a product.
        is_sound = ~is_huge | (name not in ("square", "log1p"))
        is_sound &= (np.abs(z) > 0.1) | (name != "log1p")
        if sys.platform == "win32" and name in _OVERFLOWING_ON_WINDOWS:
            is_sound &= (np.abs(z.real) < edge - 1) & (np.abs(z.imag) < edge - 1)
        # C99 has NaN for the angle of arccosh(0 + NaN j), and later standards have pi / 2.
        is_sound &= ~((z.real == 0) & np.isnan(z.imag)) | (name != "arccosh")
        if name in ("arcsin", "arcsinh"):  # C leaves the sign of an infinity beside NaN open.
            for x in (found, expected):
                x.real[np.isneginf(x.real) & np.isnan(z.real)] = np.inf
                x.imag[np.isneginf(x.imag) & np.isnan(z.imag)] = np.inf
        assert_close(found[is_sound], expected[is_sound], name)


def test_the_sign_of_a_zero_picks_the_side_of_a_cut():
    z = grid([0.0, 0.5, 3.0])
    z = z[~np.isnan(z)]
    results = compiled(lambda z: [getattr(np, name)(z) for name in WITH_CUTS.split()], z)
    for name, found in zip(WITH_CUTS.split(), results, strict=True):
        with np.errstate(divide="ignore"):
            expected = getattr(np, name)(z)
        assert (np.signbit(found.view(float)) == np.signbit(expected.view(float))).all(), name


@np.errstate(all="ignore")
def test_quotients_and_comparisons_at_the_extremes():
    z = grid([0.0, 1e-300, 1.5, 1e300, np.inf])
    z, w = (x.ravel() for x in np.meshgrid(z, z))

    def orders(z, w):
        tests = z < w, z <= w, z > w, z >= w, z == w, z != w
        return tests, np.isnan(z), np.isinf(z), np.isfinite(z), z.astype(bool)

    check_native(orders, z, w)
    for function in (np.divide, np.maximum, np.minimum):
        assert_close(compiled(function, z, w), function(z, w), function.__name__)


@np.errstate(all="ignore")
def test_powers():
    z, w = np.append(drawn(30), [0, 0, 0, 0, 2]), np.append(drawn(30, seed=1), [0, 2, -1, 1j, 0])
    assert_close(compiled(np.power, z, w), z**w, "power", ulps=30)
    check_native(lambda z: [z**0, z**0.5, z**3, z**-2, z**37, z**1.5, 2**z, z**1j], z[:30])
    assert compiled(lambda z: z**20, np.complex128(1 + 1j)) == -1024


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions_products_and_moves(dtype):
    def results(z, w, places):
        filled = fnp.zeros((5, 20), z.dtype)
        filled[1:, ::2] = z[:4, :10]
        np.add.at(filled, places, z[:3])
        return [
            [z.sum(0), z.mean(), z.var(1), z.cumsum(1), z.prod(0), z.prod(1), z.cumprod(1)],
            [z @ w, z[0] @ w, np.vdot(z, z), z.real @ w, z[:2, :2] @ w[:2, :2]],
            [filled, z[places], z.T.reshape(-1)[::-3], np.concatenate([z, w.T.real])],
            [np.where(z.real > 0, z, 1j), z.astype(complex), z.astype(np.complex64), z[0, 0]],
            [z[:0].sum(0), z[:0].prod(0), np.exp(z[:0]), z[:, :0] @ w[:0], z],
        ]

    z, w = drawn(9, 20).astype(dtype), drawn(20, 7, seed=1).astype(dtype)
    check_native(results, z, w, np.array([0, 3, 3]))


def test_order_is_by_the_real_part_first_and_nan_is_last():
    def results(z):
        return z.max(1), z.min(), z.argmax(1), z.argmin(1), np.argsort(z, kind="stable")

    z = np.round(drawn(4, 30))
    z[3, [4, 9, 11, 20]] = complex(1, np.nan), complex(np.nan, 2), np.nan, complex(0, np.nan)
    check_native(results, z)


def test_loops_branches_and_their_gradients():
    def energy(z, kicks):
        def step(state, kick):
            count, z = state
            z = fg.cond(kick.real > 0, lambda: z * np.exp(1j * np.abs(z)), lambda: z + kick * scale)
            return (count + 1, z), (z[0], np.abs(z[1]))

        scale = z[2]
        (_, z), (firsts, sizes) = fg.scan(step, (0, z), kicks)
        z = fg.while_loop(lambda z: np.linalg.norm(z) > 0.5, lambda z: z / (1 + 1j), z)
        return np.sum(z.real) + np.sum(firsts.imag * sizes)

    check_native(fg.value_and_grad(energy, (0, 1)), drawn(40), drawn(6, seed=1), slack=10)


@pytest.mark.parametrize(
    ("shape", "dtype", "norm"),
    [((1,), complex, None), ((3, 105), np.complex64, "ortho"), ((4800,), complex, "forward")],
)
def test_small_fourier_transforms(shape, dtype, norm):
    def results(z):
        spectrum = np.fft.rfft(z.real, norm=norm)
        return np.fft.ifftn(z, norm=norm), spectrum, np.fft.irfft(z, shape[-1], norm=norm)

    check_native(results, drawn(*shape).astype(dtype), slack=0.01)


@pytest.mark.parametrize(
    ("shape", "dtype", "norm"),
    [
        ((130, 96), complex, None),
        ((35, 17, 18), np.complex64, "ortho"),
        ((1463, 3, 2), complex, "forward"),
        ((2, 16_384), complex, None),
        ((20, 1, 625), np.complex64, None),
        ((67, 12, 202), complex, "ortho"),
        ((101, 3), np.complex64, "forward"),
        ((46, 23 * 31), complex, None),
        ((10_007,), complex, None),
    ],
)
def test_large_fourier_transforms(shape, dtype, norm):
    def results(z):
        real = [np.fft.rfft(z.real, axis=axis, norm=norm) for axis in (0, -1)]
        signals = [np.fft.irfft(z, shape[axis], axis, norm) for axis in (0, -1)]
        return np.fft.fft(z, norm=norm), np.fft.ifftn(z, norm=norm), real, signals

    check_native(results, drawn(*shape).astype(dtype), slack=0.02)


def test_a_nan_stays_in_its_own_signal():
    x = drawn(100, 128).real.copy()
    x[7, 5] = np.nan
    assert np.flatnonzero(np.isnan(compiled(np.fft.rfft, x)).any(1)).tolist() == [7]


@pytest.mark.parametrize("shape", [(256,), (50, 256), (10_000,), (202,), (50, 202)])
def test_the_ends_of_a_real_spectrum_are_real(shape):
    spectrum = compiled(np.fft.rfft, drawn(*shape).real)
    assert not spectrum[..., [0, -1]].imag.any()


def test_the_first_term_of_a_real_signal_of_prime_length_is_real():
    for transform in (np.fft.rfft, np.fft.fft):
        assert not compiled(transform, drawn(9, 101).real)[:, 0].imag.any()


@pytest.mark.parametrize("length", [101, 10_100])
def test_a_length_with_a_large_prime_factor(length):
    def step(z, k):
        return np.fft.ifft(np.exp(-1j * k**2) * np.fft.fft(z * np.abs(z)))

    check_native(step, drawn(length), np.linspace(0, 3, length))


@pytest.mark.parametrize("name", ["dct", "dst"])
@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((5, 8), 0, complex), ((130, 3), 0, np.float32), ((2, 135), -1, float)],
)
def test_cosine_and_sine_transforms(name, shape, axis, dtype):
    def every_type(module, x):
        return [getattr(module, name)(x, kind, axis=axis) for kind in (1, 2, 3, 4)]

    x = drawn(*shape) if dtype is complex else drawn(*shape).real.astype(dtype)
    found = compiled(lambda x: every_type(funcgrad.scipy.fft, x), x)
    assert_same(found, every_type(scipy.fft, x), 0.02)
