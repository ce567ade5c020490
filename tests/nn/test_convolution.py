"""Convolution against SciPy's correlation, its transpose against the adjoint, and pooling."""

import functools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

import funcgrad as fg
from funcgrad import nn
from funcgrad.nn import paired_rows
from tests.nn.references import KEY, assert_close, check, floats


def every(steps):
    return tuple(slice(None, None, step) for step in steps)


def correlate(x, w, stride=1, padding=0, dilation=1, groups=1):
    rank = w.ndim - 2
    if x.ndim > rank + 1:
        return np.stack([correlate(one, w, stride, padding, dilation, groups) for one in x])
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    pads = padding if isinstance(padding, tuple) else [padding] * rank
    # With mixed dtypes, SciPy casts its uninitialised result, which can warn of a NaN.
    x = np.pad(x.astype(float), [(0, 0), *(np.broadcast_to(pad, 2) for pad in pads)])
    spread = np.zeros((*w.shape[:2], *((np.array(w.shape[2:]) - 1) * dilation + 1)))
    spread[..., *every(dilation)] = w
    outputs = [
        signal.correlate(part, kernel, "valid", "direct")[0]
        for part, kernels in zip(np.split(x, groups), np.split(spread, groups), strict=True)
        for kernel in kernels
    ]
    return np.stack(outputs)[:, *every(stride)]


GEOMETRIES = [
    ((2, 3, 9), (4, 3, 3), {}),
    ((4, 11), (6, 2, 3), {"stride": 2, "padding": 2, "dilation": 2, "groups": 2}),
    ((2, 2, 6, 7), (3, 2, 3, 2), {"stride": (2, 1), "padding": (1, (0, 2))}),
    ((2, 1, 3, 5, 7), (3, 1, 2, 3), {"stride": (2, 3), "groups": 3}),
    ((1, 2, 5, 5), (3, 2, 1, 1), {"stride": (3, 1)}),
    ((2, 2, 4, 5, 4), (2, 2, 2, 2, 3), {"padding": 1, "dilation": (1, 2, 1), "stride": 2}),
]
LONG_ROWS = ((20, 4, 4, 9), (6, 2, 2, 3), {"groups": 2})


@pytest.mark.parametrize("shape, kernel, options", [*GEOMETRIES, LONG_ROWS])
def test_conv(shape, kernel, options):
    x, w = floats(*shape), floats(*kernel)
    check(functools.partial(nn.conv, **options), correlate(x, w, **options), x, w)


@pytest.mark.parametrize("shape, kernel, options", GEOMETRIES)
def test_conv_transpose_is_the_adjoint(shape, kernel, options):
    w, rank = floats(*kernel), len(kernel) - 2
    y = floats(*correlate(floats(*shape), w, **options).shape)
    units = np.eye(np.prod(shape[-rank - 1 :])).reshape(-1, *shape[-rank - 1 :])
    matrix = correlate(units, w, **options).reshape(len(units), -1)
    expected = (y.reshape(-1, matrix.shape[1]) @ matrix.T).reshape(shape)
    extra = np.subtract(shape, nn.conv_transpose(y, w, **options).shape)[-rank:].tolist()
    transposed = functools.partial(nn.conv_transpose, output_padding=extra, **options)
    check(transposed, expected, y, w, compiled=rank == 2)


WIDE = [
    ((2, 48, 5, 4), (50, 48, 3, 2), {"padding": (1, (0, 1)), "dilation": (1, 2)}),
    ((2, 16, 3, 2, 9), (18, 8, 2, 1, 2), {"padding": (1, 0, 0), "groups": 2}),
    ((3, 4, 23), (96, 2, 3), {"stride": 2, "padding": 4, "groups": 2}),
]


@pytest.mark.parametrize("shape, kernel, options", WIDE)
def test_wide_convolutions_are_compiled_without_an_array_of_windows(shape, kernel, options):
    x, w = floats(*shape), floats(*kernel)
    y, units = correlate(x, w, **options), (floats(*shape, seed=1), floats(*kernel, seed=1))

    @fg.jit
    def with_cotangents(x, w, y):
        found, pullback = fg.vjp(functools.partial(nn.conv, **options), x, w)
        return found, pullback(y)

    slopes = [np.vdot(correlate(*xs, **options), y) for xs in ((units[0], w), (x, units[1]))]
    for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 1e-3)):
        found, cotangents = with_cotangents(*[each.astype(dtype) for each in (x, w, y)])
        assert_close(found, y.astype(dtype), tolerance)
        assert_close(list(map(np.vdot, cotangents, units)), slopes, tolerance)
    lowered = with_cotangents.lower(x, w, y)
    assert "concatenate" not in str(lowered.program) and not lowered.callbacks


PAIRED = [
    ((3, 64, 9, 10), (66, 64, 3, 3), {"padding": 1}),
    ((2, 128, 10, 37), (128, 64, 3, 2), {"padding": ((0, 2), 0), "stride": (1, 2), "groups": 2}),
]


@pytest.mark.parametrize("shape, kernel, options", PAIRED)
def test_rows_in_pairs_are_exact_for_whole_numbers(shape, kernel, options, monkeypatch):
    rng, used, pays = np.random.default_rng(0), [], paired_rows.pays
    monkeypatch.setattr(paired_rows, "pays", lambda *given: used.append(pays(*given)) or used[-1])
    x, dx, w, dw = (rng.integers(-3, 4, s).astype("f") for s in (shape, shape, kernel, kernel))

    @fg.jit
    def with_cotangents(x, w, y):
        found, pullback = fg.vjp(functools.partial(nn.conv, **options), x, w)
        return found, pullback(y)

    expected = correlate(x, w, **options)
    y = rng.integers(-3, 4, expected.shape).astype("f")
    found, cotangents = with_cotangents(x, w, y)
    np.testing.assert_array_equal(found, expected)
    for cotangent, unit, moved in zip(cotangents, (dx, dw), ((dx, w), (x, dw)), strict=True):
        slope = np.vdot(correlate(*moved, **options), y.astype("d"))
        assert np.vdot(cotangent, unit.astype("d")) == slope
    assert sum(used) >= 2
    for row in (3, 4):  # A NaN stays in the windows that hold it.
        spoiled = x.copy()
        spoiled[1, 5, row, 4] = np.nan
        found = with_cotangents(spoiled, w, y)[0]
        np.testing.assert_array_equal(found, correlate(spoiled, w, **options))


def test_wide_convolutions_under_other_transforms():
    xs, w = floats(3, 2, 6), floats(48, 2, 2)
    each = fg.vmap(fg.grad(lambda w, x: np.sum(nn.conv(x, w) ** 2)), in_axes=(None, 0))
    windows = sliding_window_view(xs, 2, -1)
    assert_close(fg.jit(each)(w, xs), 2 * np.einsum("nop,nipk->noik", correlate(xs, w), windows))
    assert_close(fg.jit(lambda w: nn.conv(xs, w))(w), correlate(xs, w))
    matrix = fg.sparse_jacobian(lambda x: nn.conv(x, w))(xs[0])
    assert matrix.nnz == 5 * w.size
    assert_close(matrix @ xs[1].ravel(), correlate(xs[1], w).ravel())


def test_named_padding_and_empty_batches():
    x, w = floats(2, 6, 6), floats(3, 2, 4, 3)
    assert_close(nn.conv(x, w, padding="same"), correlate(x, w, padding=((1, 2), 1)))
    assert_close(nn.conv(x, w, padding="valid"), correlate(x, w))
    assert nn.conv(np.zeros((0, 2, 6, 6)), w).shape == (0, 3, 3, 4)


def test_layers():
    x = floats(2, 4, 5, 5)
    layer = nn.Conv(4, 6, 3, key=KEY, padding=1, groups=2, dtype=float)
    assert layer.weight.shape == (6, 2, 3, 3) and 0.9 < abs(layer.weight).max() * 18**0.5 <= 1
    expected = correlate(x, layer.weight, padding=1, groups=2) + layer.bias[:, None, None]
    assert_close(layer(x), expected)
    assert_close(fg.vmap(layer)(x), expected)
    up = nn.ConvTranspose(5, 3, (2,), key=KEY, stride=2, dtype=float)
    blocks = np.einsum("abil,iok->abolk", x, up.weight).reshape(2, 4, 3, 10)
    assert_close(up(x), blocks + up.bias[:, None])


@pytest.mark.parametrize(
    "shape, size, stride, padding",
    [
        ((2, 2, 5, 6), (2, 2), None, 0),
        ((3, 9), (3,), (2,), 1),
        ((4, 4, 5), (2, 1, 3), (1, 2, 1), 0),
    ],
)
def test_pooling(shape, size, stride, padding):
    x, axes = floats(*shape), tuple(range(-len(size), 0))

    def windows(fill):
        widths = [(0, 0)] * (x.ndim - len(size)) + [(padding, padding)] * len(size)
        all_windows = sliding_window_view(np.pad(x, widths, constant_values=fill), size, axes)
        return all_windows[..., *every(stride or size), *[slice(None)] * len(size)]

    def pooled(x):
        return [
            pool(x, size, stride=stride, padding=padding) for pool in (nn.max_pool, nn.avg_pool)
        ]

    check(pooled, [windows(-np.inf).max(axes), windows(0).mean(axes)], x)


def test_max_pool_of_ties_and_integers():
    gradient = fg.grad(lambda x: nn.max_pool(x, 2).sum())(np.ones((1, 1, 2, 2)))
    assert (gradient == 0.25).all()
    assert_close(nn.max_pool(np.int8([-3, -1, -2]), (2,), padding=1), np.int8([-3, -1]))


X, W = floats(2, 3, 5, 5), floats(4, 3, 3, 3)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: nn.conv(X.transpose(0, 2, 3, 1), W), "Channels come first"),
        (lambda: nn.conv(X, W[0, 0]), "two axes of channels"),
        (lambda: nn.conv(X, W, groups=3), "multiple of groups"),
        (lambda: nn.conv(X, W, dilation=3), r"spans \(7, 7\)"),
        (lambda: nn.conv(X, W, stride=0), "stride=0"),
        (lambda: nn.conv(X, W, stride=(1, 1, 1)), "2 spatial axes"),
        (lambda: nn.conv(X, W, padding=-1), "padding=-1"),
        (lambda: nn.conv(X, W, padding="full"), "'same'"),
        (lambda: nn.Conv(3, 4, 3, key=KEY, stride=2, padding="same"), "with a stride"),
        (lambda: nn.Conv(3, 4, 3, key=KEY, groups=2), "multiple of groups"),
        (lambda: nn.conv_transpose(X, W), r"\(in, out"),
        (lambda: nn.conv_transpose(X, W[:3], output_padding=1), "below the stride"),
        (lambda: nn.conv_transpose(X, W[:3], padding=4), "less padding"),
        (lambda: nn.max_pool(X[0], 2), r"\(2, 2\) for the last two"),
        (lambda: nn.avg_pool(X, 6), "smaller window"),
        (lambda: nn.max_pool(X, 2, padding=2), "half"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()
