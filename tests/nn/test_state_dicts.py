"""Weights from PyTorch and JAX: as a module's fields, in state dicts and in files."""

import numpy as np
import pytest

import funcgrad as fg
from funcgrad import nn
from funcgrad.errors import StructureError
from tests.errors import raises_here
from tests.nn.references import KEY, floats

X = floats(5, 4).astype(np.float32)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def _net():
    inner = nn.Sequential(nn.WeightNorm(nn.Linear(3, 2, key=KEY)), nn.BatchNorm(2))
    return nn.Sequential(nn.Linear(4, 3, key=KEY), nn.BatchNorm(3), nn.relu, inner)


def test_names_are_pytorchs_and_paths_load_too():
    model = _net()
    arrays = nn.state_dict((model, model.init_state()))
    assert {"0.weight", "3.0.bias", "3.1.running_var"} < arrays.keys()
    assert list(nn.state_dict(nn.GRU(1, 1, key=KEY, bias=False))) == [
        "weight_ih_l0",
        "weight_hh_l0",
    ]
    loaded = nn.load_state_dict(model, {"layers.0.bias": np.float32([1, 2, 3])}, strict=False)
    assert loaded[0].bias.tolist() == [1, 2, 3] and loaded[0].weight is model[0].weight
    assert list(nn.state_dict({"a": [1, 2], "b": X})) == ["a.0", "a.1", "b"]


def test_a_sequential_both_ways(torch):
    layers = torch.nn
    normed = layers.utils.parametrizations.weight_norm(layers.Linear(3, 2))
    inner = layers.Sequential(normed, layers.BatchNorm1d(2))
    theirs = layers.Sequential(layers.Linear(4, 3), layers.BatchNorm1d(3), layers.ReLU(), inner)
    theirs(torch.tensor(3 * X + 1))
    model, state = nn.load_state_dict((_net(), _net().init_state()), theirs.state_dict())
    expected = theirs.eval()(torch.tensor(X)).detach()
    np.testing.assert_allclose(model(X, state, training=False)[0], expected, atol=1e-5)
    assert not np.shares_memory(model[0].weight, theirs[0].weight.detach())
    theirs.load_state_dict(fg.tree.map(torch.tensor, nn.state_dict((_net(), state))))
    np.testing.assert_array_equal(theirs[0].weight.detach(), _net()[0].weight)
    with raises_here(StructureError, r"(?s)1.running_mean.*init_state"):
        nn.load_state_dict(model, theirs.state_dict())


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_recurrent_layers(torch, name):
    theirs = getattr(torch.nn, name)(4, 3)
    ours = nn.load_state_dict(getattr(nn, name)(4, 3, key=KEY), dict(theirs.named_parameters()))
    np.testing.assert_allclose(ours(X)[0], theirs(torch.tensor(X))[0].detach(), atol=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_narrow_floats_need_cast(torch, dtype, tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file
    tensors = torch.nn.Sequential(torch.nn.Linear(4, 3)).to(getattr(torch, dtype)).state_dict()
    save_file(tensors, path := tmp_path / "model.safetensors")
    like = nn.Sequential(nn.Linear(4, 3, key=KEY))
    for load in (
        lambda **how: nn.load(path, like, **how),
        lambda **how: nn.load_state_dict(like, tensors, **how),
    ):
        with raises_here(StructureError, f"(?s)is {dtype}.*cast=True"):
            load()
        expected = tensors["0.weight"].float().numpy()
        np.testing.assert_array_equal(load(cast=True)[0].weight, expected, strict=True)


def test_what_does_not_fit():
    like = nn.Linear(4, 5, key=KEY, dtype=np.float16)
    for arrays, kind, words in [
        ({"weight": X, "scale": X}, StructureError, r"bias \(missing\).* scale \(extra\)"),
        ({"weight": X.T, "bias": X[:, 0]}, StructureError, "Transpose"),
        ({"weight": 1j * X, "bias": X[:, 0]}, StructureError, "complex64"),
        ({"weight": 1e9 * X, "bias": X[:, 0]}, OverflowError, "float16"),
        ("model.safetensors", TypeError, "nn.load"),
    ]:
        with raises_here(kind, words):
            nn.load_state_dict(like, arrays, cast=True)
    with pytest.warns(UserWarning, match="model.weight"):
        nn.load_state_dict(like, {"model.weight": X}, strict=False)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_a_foreign_array_as_a_weight_is_trained(library):
    weight = pytest.importorskip(library).ones((2, 4))
    layer = nn.Linear(4, 2, key=KEY).replace(weight=weight)
    grads = fg.grad(lambda layer: layer(X).sum())(layer)
    optimiser = nn.SGD(1.0)
    trained = optimiser.step(layer, grads, optimiser.init(layer))[0]
    np.testing.assert_allclose(trained.weight, [1 - X.sum(0)] * 2, 1e-5)
    assert repr(layer).endswith("10 parameters")
