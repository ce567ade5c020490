"""Modules as immutable pytrees."""

import copy
import dataclasses
import functools
import inspect
import pickle
import types

import numpy as np
import pytest

import funcgrad as fg
from funcgrad import nn, random
from tests.nn.references import KEY, assert_close, floats


class Scale(nn.Module):
    factor: np.ndarray
    power: int = 1

    def __call__(self, x):
        return self.factor * x**self.power


class Chain(nn.Module):
    steps: list
    extras: dict

    def __init__(self, *factors):
        self.steps = [step for factor in factors for step in (Scale(np.float64(factor)), np.sin)]
        self.extras = {"sizes": [1, 2], "offset": np.zeros(()), "name": "chain"}
        self.undeclared = 0.5

    def __call__(self, x):
        for step in self.steps:
            x = step(x)
        return x + self.extras["offset"]


def test_only_arrays_are_leaves():
    assert fg.tree.leaves(Chain(2, 3)) == [2, 3, 0]
    gradient = fg.jit(fg.grad(lambda model: model(1.0)))(Chain(2, 3))
    outer = np.cos(3 * np.sin(2))
    assert_close(fg.tree.leaves(gradient), [outer * 3 * np.cos(2), outer * np.sin(2), 1.0])
    assert type(gradient) is Chain and gradient.steps[1] is np.sin
    assert gradient.extras["sizes"] == [1, 2] and gradient.undeclared == 0.5


def test_map_keeps_the_structure_whatever_the_leaves():
    model = Chain(2, 3)
    labels = fg.tree.map(str, model)
    assert fg.tree.leaves(labels) == ["2.0", "3.0", "0.0"]
    assert fg.tree.flatten(labels)[1] == fg.tree.flatten(Chain(4, 5))[1]


def test_static_fields_are_part_of_jits_signature():
    traced = []

    @fg.jit
    def run(model):
        traced.append(model.power)
        return model(2)

    assert [run(Scale(np.int64(n), power)) for n, power in [(1, 1), (3, 1), (3, 2)]] == [2, 6, 12]
    assert run(Scale(np.int64(3), 2.0)).dtype == np.float64
    assert len(traced) == 3


def test_an_ensemble_is_built_and_run_by_vmap():
    keys, x = random.split(KEY, 3), floats(2)
    ensemble = fg.vmap(lambda key: nn.MLP([2, 4, 1], key=key))(keys)
    expected = np.stack([nn.MLP([2, 4, 1], key=key)(x) for key in keys])
    assert_close(fg.vmap(lambda model: model(x))(ensemble), expected)


def test_modules_are_frozen_dataclasses():
    model = Scale(np.ones(2))
    assert [field.name for field in dataclasses.fields(model)] == ["factor", "power"]
    with pytest.raises(dataclasses.FrozenInstanceError, match=r"replace\(power="):
        model.power = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        del model.factor
    assert (model.replace(power=2).power, model.power) == (2, 1)
    assert fg.tree.leaves(model.replace(factor=None)) == []
    assert dataclasses.replace(model, power=3).power == 3


def test_the_signature_is_that_of_init():
    assert list(inspect.signature(Scale).parameters) == ["factor", "power"]
    assert str(inspect.signature(Chain)) == "(*factors)"
    assert list(inspect.signature(Chain()).parameters) == ["x"]


def test_subclasses_inherit_init():
    class Doubled(nn.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    @dataclasses.dataclass
    class Shifted(Scale):
        shift: float = 0.0

    assert_close(Doubled(2, 3, key=KEY)(floats(2)), 2 * nn.Linear(2, 3, key=KEY)(floats(2)))
    assert fg.tree.map(np.negative, Shifted(np.ones(()), 2, 0.5))(3) == -9


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(duplicate):
    model = nn.freeze(Chain(2, 3), "extras")
    assert fg.tree.flatten(duplicate(model)) == fg.tree.flatten(model)


def test_frozen_fields_have_no_gradient():
    def slopes(model):
        return [bool(x.any()) for x in fg.tree.leaves(fg.grad(lambda m: m(floats(2)).sum())(model))]

    model = nn.MLP([2, 3, 1], key=KEY, activation=nn.tanh)
    first, second = model.layers
    frozen = model.replace(layers=[nn.freeze(first), nn.freeze(second, "bias")])
    assert slopes(frozen) == [False, False, True, False]
    assert slopes(nn.freeze(model)) == [False] * 4
    assert slopes(nn.unfreeze(nn.freeze(frozen))) == [True] * 4
    assert fg.grad(lambda x: frozen(x).sum())(floats(2)).all()


def test_repr():
    model = nn.Sequential(
        nn.Linear(784, 64, key=KEY), nn.relu, nn.freeze(nn.Linear(64, 2, key=KEY))
    )
    assert repr(model).splitlines() == [
        "Sequential(",
        "  layers=[",
        "    Linear(weight=float32[64, 784], bias=float32[64]),",
        "    relu,",
        "    Linear(frozen weight=float32[2, 64], frozen bias=float32[2]),",
        "  ],",
        ")  # 50,370 parameters, 130 frozen",
    ]


def test_mistakes():
    class Forgetful(nn.Module):
        weight: np.ndarray

        def __init__(self):
            pass

    with pytest.raises(TypeError, match="does not set `weight`"):
        Forgetful()
    layer = nn.Linear(2, 2, key=KEY)
    with pytest.raises(TypeError, match="Choose among: weight, bias"):
        layer.replace(weights=0)
    with pytest.raises(TypeError, match="name its field"):
        nn.freeze(layer.weight)
    for hidden in (fg.vmap(layer), layer.__call__, functools.partial(fg.jit(layer))):
        with pytest.raises(TypeError, match="hiding its parameters"):
            nn.Sequential(hidden)
    model = nn.Sequential(layer, nn.relu)
    model.layers[1] = nn.tanh
    with pytest.raises(fg.errors.MutationError, match="changed after"):
        fg.tree.leaves(model)


class Lookup(nn.Module):
    weight: np.ndarray
    places: np.ndarray
    mask: np.ndarray

    def __call__(self):
        return np.sum(np.where(self.mask, self.weight[self.places] ** 2, 0))


LOOKUP = Lookup(np.array([1.0, 2.0]), np.array([1, 1, 0]), np.array([True, True, False]))


@pytest.mark.parametrize("derivative", [fg.grad, fg.jacfwd, fg.jacrev, fg.jacobian])
@pytest.mark.parametrize("outer", [lambda f: f, fg.jit])
def test_frozen_fields_may_hold_integers_and_booleans(derivative, outer):
    grads = outer(derivative(lambda model: model()))(nn.freeze(LOOKUP, "places", "mask"))
    assert grads.weight.tolist() == [0, 8] and not grads.places.any() and not grads.mask.any()


def test_training_leaves_frozen_integers_as_they_are():
    model, optimiser = nn.freeze(LOOKUP, "places", "mask"), nn.SGD(0.5, momentum=0.9)

    def step(model):
        grads = nn.clip_by_global_norm(fg.grad(lambda model: model())(model), 2.0)
        return optimiser.step(model, grads, optimiser.init(model))[0]

    for stepped in (step(model), fg.jit(step)(model)):
        assert stepped.weight.tolist() == [1, 1] and stepped.places.tolist() == [1, 1, 0]
        assert stepped.mask.dtype == bool and stepped.mask.tolist() == [True, True, False]


def test_integers_that_are_not_frozen_are_refused():
    with pytest.raises(TypeError, match=r"args\[0\].mask(?s:.*)nn.freeze"):
        fg.grad(lambda model: model())(nn.freeze(LOOKUP, "places"))


def test_gradcheck_holds_frozen_fields_fixed():
    layer = nn.freeze(nn.Linear(3, 2, key=KEY), "bias")
    assert fg.gradcheck(lambda layer: np.sin(layer(np.ones(3))), (layer,))


@pytest.mark.parametrize("record", [types.SimpleNamespace, dataclasses.make_dataclass("Pair", "w")])
def test_parameters_in_a_class_that_is_no_pytree_are_refused(record):
    with pytest.raises(TypeError, match="field `factor`, hiding them"):
        Scale(record(w=np.ones(2)))
    assert Scale(record(w=2.0)).factor.w == 2


def test_the_dataclass_decorator_is_harmless():
    @dataclasses.dataclass(frozen=True)
    class Shift(nn.Module):
        offset: np.ndarray

    slopes = fg.jit(fg.grad(lambda shift: np.sum(3 * shift.offset)))(Shift(np.ones(2)))
    assert slopes.offset.tolist() == [3, 3]
    with pytest.raises(dataclasses.FrozenInstanceError):
        slopes.offset = None


def test_static_zeros_are_told_apart_by_sign():
    signed = fg.jit(lambda scale: np.copysign(scale.factor, scale.power))
    assert [signed(Scale(np.float64(2), zero)) for zero in (0.0, -0.0)] == [2, -2]


def test_a_layer_given_a_recurrent_layers_pair_says_so():
    net = nn.Sequential(nn.LSTM(3, 2, key=KEY), nn.Linear(2, 1, key=KEY))
    with pytest.raises(TypeError, match=r"\(outputs, state\)"):
        net(np.ones((4, 3)))
