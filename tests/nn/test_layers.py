"""Dense, recurrent and stateful layers against their equations."""

import numpy as np
import pytest
from scipy.special import expit

import funcgrad as fg
from funcgrad import nn
from tests.nn.references import KEY, assert_close, check, floats


def apply(layer, *args):
    return layer(*args)


@pytest.mark.parametrize("batch", [(), (5,), (2, 5), (0, 2)])
def test_mlp_takes_any_batch(batch):
    model, x = nn.MLP([3, 4, 2], key=KEY, activation=nn.tanh, dtype=float), floats(*batch, 3)
    first, second = model.layers
    expected = np.tanh(x @ first.weight.T + first.bias) @ second.weight.T + second.bias
    check(apply, expected, model, x, compiled=batch == (2, 5))


def test_initial_values():
    layer = nn.Linear(100, 50, key=KEY)
    assert layer.weight.dtype == layer(np.arange(100)).dtype == np.float32
    assert 0.099 < abs(layer.weight).max() <= 0.1 and 0.09 < abs(layer.bias).max() <= 0.1
    assert abs(nn.Embedding(100, 50, key=KEY).weight.std() - 1) < 0.05
    assert nn.Linear(2, 3, key=KEY, bias=False).bias is None
    first, second = nn.MLP([3, 3, 3], key=KEY).layers
    assert not np.allclose(first.weight, second.weight)


def test_embedding():
    layer, indices = nn.Embedding(4, 3, key=KEY, dtype=float), np.array([[1, 3], [1, 1]])
    check(lambda layer: layer(indices), layer.weight[indices], layer)
    assert_close(fg.vmap(layer)(indices), layer.weight[indices])
    for stray in (-1, 4):
        with pytest.raises(IndexError, match=f"index {stray}.*4 rows"):
            fg.jit(apply)(layer, np.array([0, stray]))


def test_batch_norm():
    layer = nn.BatchNorm(3, dtype=float).replace(weight=floats(3), bias=floats(3, seed=1))
    x, start = floats(4, 3, 2), layer.init_state()

    def normalised(mean, variance):
        standard = (x.swapaxes(1, 2) - mean) / np.sqrt(variance + 1e-5)
        return (standard * layer.weight + layer.bias).swapaxes(1, 2)

    expected = normalised(x.mean((0, 2)), x.var((0, 2)))
    check(lambda layer, x: layer(x, start)[0], expected, layer, x)
    _, state = layer(x, start)
    assert_close(state, (0.1 * x.mean((0, 2)), 0.9 + 0.1 * x.var((0, 2), ddof=1)))
    assert_close(layer(x, state, training=False), (normalised(*state), state))
    assert_close(layer.replace(axis=-1)(x.swapaxes(1, 2), start)[0], expected.swapaxes(1, 2))
    assert not fg.grad(lambda x: layer(x, start)[1].running_var.sum())(x).any()


def test_weight_norm():
    plain, x = nn.Linear(3, 2, key=KEY, dtype=float), floats(4, 3)
    assert_close(nn.WeightNorm(plain)(x), plain(x))
    layer = nn.WeightNorm(plain).replace(magnitude=np.array([[2.0], [3.0]]))
    weight = layer.magnitude * plain.weight / np.linalg.norm(plain.weight, axis=1, keepdims=True)
    check(apply, x @ weight.T + plain.bias, layer, x)
    assert_close(nn.WeightNorm(plain, axis=None).magnitude[0, 0], np.linalg.norm(plain.weight))


def test_sequential_hands_out_keys_state_and_mode():
    linear, norm, x = nn.Linear(3, 50, key=KEY), nn.BatchNorm(50), floats(4, 3)
    model = nn.Sequential(linear, nn.Sequential([norm, nn.tanh]), nn.Dropout(), nn.Dropout())
    hidden, norm_state = norm(linear(x), norm.init_state())
    y, state = fg.jit(lambda model, *args: model(*args, key=KEY))(model, x, model.init_state())
    assert_close(state, norm_state, 1e-6)
    assert 0.15 < np.mean(y != 0) < 0.35
    assert_close(y, np.where(y != 0, 4 * np.tanh(hidden), 0), 1e-6)
    expected = np.tanh(norm(linear(x), norm_state, training=False)[0])
    assert_close(model(x, state, training=False)[0], expected, 1e-6)
    assert len(model) == 4 and model[0] is linear
    assert_close(model[:1](x), linear(x))


def lstm_step(new, old, state):
    i, f, g, o = np.split(new + old, 4, -1)
    c = expit(f) * state[1] + expit(i) * np.tanh(g)
    return expit(o) * np.tanh(c), c


def gru_step(new, old, state):
    r, z, _ = np.split(expit(new + old), 3, -1)
    n = np.tanh(np.split(new, 3, -1)[2] + r * np.split(old, 3, -1)[2])
    return ((1 - z) * n + z * state[0],)


@pytest.mark.parametrize("kind, step", [(nn.LSTM, lstm_step), (nn.GRU, gru_step)])
@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_recurrent_layers(kind, step, batch):
    layer, x = kind(3, 4, key=KEY, dtype=float), floats(*batch, 5, 3)
    state, outputs = np.zeros((2, *batch, 4)), []
    for time in range(5):
        new = x[..., time, :] @ layer.weight_ih.T + layer.bias_ih
        state = step(new, state[0] @ layer.weight_hh.T + layer.bias_hh, state)
        outputs.append(state[0])
    outputs = np.stack(outputs, -2)
    check(apply, (outputs, state), layer, x, compiled=bool(batch))
    assert_close(layer(x[..., 2:, :], layer(x[..., :2, :])[1]), (outputs[..., 2:, :], state))
    assert_close(layer(np.flip(x, -2), reverse=True), (np.flip(outputs, -2), state))


X, NORM = floats(2, 3), nn.BatchNorm(3)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (
            lambda: nn.Linear(4, 2, key=KEY)(X),
            ValueError,
            r"\(2, 3\), where it needs \(\.\.\., 4\)",
        ),
        (lambda: nn.Linear(4, 0, key=KEY), ValueError, "out_features=0"),
        (lambda: nn.Linear(4.0, 2, key=KEY), TypeError, "in_features=4.0"),
        (lambda: nn.Linear(4, 2, key=0), TypeError, "random.key"),
        (lambda: nn.MLP([3], key=KEY), ValueError, "input to output"),
        (lambda: nn.MLP([3, 2], key=KEY, activation="relu"), TypeError, "function"),
        (lambda: nn.Embedding(3, 2, key=KEY)(X), TypeError, "integers"),
        (lambda: nn.Sequential(nn.Dropout), TypeError, "built modules"),
        (lambda: nn.Sequential(NORM)(X), ValueError, "init_state"),
        (lambda: NORM(X.T, NORM.init_state()), ValueError, "axis="),
        (lambda: NORM(X, None), ValueError, "init_state"),
        (lambda: NORM(X[:1], NORM.init_state()), ValueError, "larger batch"),
        (lambda: nn.WeightNorm(nn.Dropout()), TypeError, "no such array"),
        (lambda: nn.LSTM(3, 4, key=KEY)(X, np.zeros(4)), ValueError, r"pair \(h, c\)"),
        (lambda: nn.GRU(3, 4, key=KEY)(X[0]), ValueError, "not a sequence"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert "test_layers.py:" in str(caught.value)
