"""Activations, normalisation, dropout and attention against their definitions."""

import numpy as np
import pytest
from scipy import special, stats

import funcgrad as fg
from funcgrad import nn
from tests.nn.references import KEY, assert_close, check, floats

ELEMENTWISE = {
    nn.relu: lambda x: np.maximum(x, 0),
    nn.leaky_relu: lambda x: np.maximum(x, 0.01 * x),
    nn.gelu: lambda x: x * stats.norm.cdf(x),
    nn.silu: lambda x: x / (1 + np.exp(-x)),
    nn.hardswish: lambda x: x * np.clip(x + 3, 0, 6) / 6,
    nn.softplus: lambda x: np.log1p(np.exp(x)),
    nn.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    nn.tanh: np.tanh,
}


def test_elementwise_functions():
    x = 3 * floats(20)
    expected = [definition(x) for definition in ELEMENTWISE.values()]
    check(lambda x: [function(x) for function in ELEMENTWISE], expected, x)
    assert_close(nn.gelu(x, approximate="tanh"), nn.gelu(x), 5e-4)


@pytest.mark.parametrize("function", ELEMENTWISE)
def test_elementwise_edges(function):
    assert function(np.ones(2, np.float16)).dtype == np.float16
    assert function(1.5) == pytest.approx(ELEMENTWISE[function](1.5))
    assert np.isscalar(function(1.5))
    with np.errstate(invalid="ignore"):
        assert np.isnan(function(np.nan))
    value, slope = fg.vmap(fg.value_and_grad(function))(np.float32([-1e15, 1e15]))
    assert np.isfinite(value).all() and np.isfinite(slope).all()


def test_slopes_at_zero():
    assert fg.grad(nn.relu)(0.0) == 0
    assert fg.grad(nn.softplus)(0.0) == 0.5
    assert fg.grad(fg.grad(nn.softplus))(0.0) == 0.25


def test_softmax_family():
    def family(library, x):
        return [library.softmax(x, 0), library.log_softmax(x, -1), library.logsumexp(x, 1)]

    check(lambda x: family(nn, x), family(special, floats(3, 4)), floats(3, 4))
    extreme = np.array([1e4, 0, -np.inf])
    assert nn.softmax(extreme).tolist() == [1, 0, 0]
    assert nn.log_softmax(extreme).tolist() == [0, -1e4, -np.inf]
    assert fg.grad(lambda x: nn.log_softmax(x)[1])(extreme).tolist() == [-1, 1, 0]


def test_one_hot():
    labels = np.array([[2, 0]], np.uint8)
    assert_close(nn.one_hot(labels, 300), np.eye(300, dtype=np.float32)[labels])
    for stray in (-1, 3):
        with pytest.raises(IndexError, match=f"test_functions.py.*label {stray}"):
            fg.jit(lambda labels: nn.one_hot(labels, 3))(np.array([0, stray]))


def test_layer_norm():
    x, weight, bias = floats(2, 3, 4), floats(3, 4), floats(3, 4, seed=1)
    standard = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    check(
        lambda x, *rest: nn.layer_norm(x, (3, 4), *rest), standard * weight + bias, x, weight, bias
    )
    assert_close(nn.LayerNorm((3, 4))(x), standard)
    assert_close(nn.layer_norm(x, eps=0), stats.zscore(x, -1))
    assert_close(nn.layer_norm(np.float16([-1000, 1000])), np.float16([-1, 1]))


def test_dropout():
    x = np.ones(20_000, np.float32)
    y = nn.dropout(x, 0.75, key=KEY)
    assert y.dtype == np.float32 and set(y) == {0, 4} and abs(y.mean() - 1) < 0.05
    assert_close(fg.jit(fg.grad(lambda x, key: nn.Dropout(0.75)(x, key=key).sum()))(x, KEY), y)
    assert_close(fg.jit(nn.dropout)(x, 0.75, key=KEY), y)
    assert_close(nn.dropout(x, 0.75, training=False), x)
    assert_close(nn.dropout(x, 1, key=KEY), 0 * x)


def attend(q, k, v, bias=0.0):
    scores = np.einsum("...qd,...kd->...qk", q, k) / np.sqrt(q.shape[-1]) + bias
    return special.softmax(scores, -1) @ v


def test_attention():
    q, k, v, bias = floats(2, 3, 4), floats(2, 5, 4), floats(5, 6), floats(3, 5)
    keys = np.array([True, False, True, True, False])

    def variants(q, k, v, bias):
        options = [{}, {"mask": bias}, {"causal": True}, {"mask": keys, "causal": True}]
        return [nn.attention(q, k, v, **option) for option in options]

    future = np.triu(np.full((3, 5), -np.inf), 1)
    biases = [0, bias, future, np.where(keys, future, -np.inf)]
    check(variants, [attend(q, k, v, added) for added in biases], q, k, v, bias)


@pytest.mark.parametrize("mask", [[[True], [False]], [[0], [-np.inf]]])
def test_a_query_that_sees_nothing_gives_zeros(mask):
    x = floats(2, 3)
    assert_close(nn.attention(x, x, x, mask=mask), attend(x, x, x) * [[1], [0]])
    assert_close(
        fg.grad(lambda x: nn.attention(x, x, x, mask=mask).sum())(x),
        fg.grad(lambda x: nn.attention(x[:1], x, x).sum())(x),
    )


def test_multihead_attention():
    layer = nn.MultiheadAttention(6, 2, key=KEY, dtype=float).replace(in_proj_bias=floats(18))
    x, context = floats(2, 1, 3, 6), floats(2, 1, 4, 6)
    q, k, v = (
        source @ weight.T + bias
        for source, weight, bias in zip(
            [x, context, context],
            np.split(layer.in_proj_weight, 3),
            np.split(layer.in_proj_bias, 3),
            strict=True,
        )
    )
    heads = [attend(q[..., head], k[..., head], v[..., head]) for head in np.s_[:3, 3:]]
    expected = np.concatenate(heads, -1) @ layer.out_proj.weight.T
    check(lambda layer, *args: layer(*args), expected, layer, x, context)
    assert_close(layer(x, causal=True)[..., :2, :], layer(x[..., :2, :], causal=True))
    noisy = layer.replace(dropout=0.5)
    assert_close(noisy(x, training=False), layer(x))
    assert not np.allclose(noisy(x, key=KEY), layer(x))


X = floats(2, 3, 4)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: nn.one_hot(np.ones(2), 3), TypeError, "integers"),
        (lambda: nn.gelu(X, approximate="fast"), ValueError, "'tanh'"),
        (lambda: nn.softmax(X * 1j), TypeError, "real"),
        (lambda: nn.dropout(X, 0.5), TypeError, "without a key"),
        (lambda: nn.Dropout(1.5), ValueError, "p=1.5"),
        (lambda: nn.LayerNorm(1)(X), ValueError, r"needs \(\.\.\., 1\)"),
        (lambda: nn.layer_norm(X, np.ones(4)), TypeError, "weight="),
        (lambda: nn.layer_norm(X, 4, np.ones(1)), ValueError, "weight of shape"),
        (lambda: nn.attention(X, X, X[:, :2]), ValueError, "keys, value size"),
        (lambda: nn.attention(X, X, X, mask=np.ones((3, 3), int)), TypeError, "booleans"),
        (lambda: nn.attention(X, X, X, mask=np.ones((5, 1, 3, 3))), ValueError, "broadcast"),
        (lambda: nn.MultiheadAttention(5, 2, key=KEY), ValueError, "multiple"),
        (
            lambda: nn.MultiheadAttention(4, 2, key=KEY)(X, mask=np.ones((2, 3, 3), bool)),
            ValueError,
            "per example or per head",
        ),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
