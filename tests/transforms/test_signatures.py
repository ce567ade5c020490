"""When `jit` traces again, what it takes as static, and when it warns."""

import dataclasses
import enum
import functools
import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import funcgrad as fg
from funcgrad.errors import RetraceWarning
from tests.errors import raises_here

X = np.array([1.0, 2.0])
Mode = enum.IntEnum("Mode", "FAST EXACT")


def _traces(*calls, **options):
    """How often a function is traced for these lists of arguments."""
    seen = []
    f = fg.jit(lambda *args: seen.append(args), **options)
    for args in calls:
        f.lower(*args)
    return len(seen)


@pytest.mark.parametrize(
    "first, second",
    [(X, X + 1), (X, X[::-1]), (1.0, 2.5), (1, 2), ("a", "a"), ({"a": X}, {"a": -X})],
)
def test_other_values_do_not_trace_again(first, second):
    assert _traces([first], [second]) == 1


@pytest.mark.parametrize(
    "first, second",
    [
        (X, np.ones(3)),
        (X, np.float32(X)),
        (1.0, np.float64(1)),
        (1, 1.0),
        (True, False),
        ("a", "b"),
        (None, X),
        (np.sin, np.cos),
        (Mode.FAST, Mode.EXACT),
        ((X,), [X]),
        ({"a": X, "b": X}, {"b": X, "a": X}),
    ],
)
def test_other_types_and_static_values_do(first, second):
    assert _traces([first], [second], [first]) == 2


@pytest.mark.parametrize("values", [(1, 1.0, True), (0.0, -0.0), ((1,), (1.0,))])
def test_static_values_are_told_apart_by_type(values):
    assert _traces(*[[value] for value in values * 2], static_argnums=0) == len(values)


def test_static_field_of_a_dataclass():
    @fg.tree.register_dataclass
    @dataclasses.dataclass
    class Layer:
        weights: np.ndarray
        power: float = dataclasses.field(metadata={"static": True})

    assert _traces([Layer(X, 2)], [Layer(-X, 2)], [Layer(X, 2.0)], [Layer(X, 3)]) == 3


@pytest.mark.parametrize("options", [{"static_argnums": -1}, {"static_argnames": "count"}])
def test_static_parameter_by_position_or_by_name(options):
    f = fg.jit(**options)(lambda x, count=1: x[:count])
    assert [len(f(X, 2)), len(f(X, count=2)), len(f(X))] == [2, 2, 1]


def test_static_misuse():
    with raises_here(TypeError, "hashable"):
        fg.jit(lambda x, sizes: x, static_argnums=1)(X, [1, 2])
    with raises_here(TypeError, "hashable"):
        fg.grad(fg.jit(lambda x: x, static_argnums=0))(1.0)
    with raises_here(ValueError, "no such parameter"):
        fg.jit(lambda x: x, static_argnames="y")


GAIN = 1.0


def _amplified(x):
    return GAIN * x


class Amplifier:
    def run(self, x):
        return self.gain * x

    @property
    def gain(self):
        return GAIN


AMPLIFIER = Amplifier()
STAGES, BY_NAME = [_amplified], {"gain": fg.jit(_amplified)}
SETTINGS = types.SimpleNamespace(stage=_amplified)


@pytest.mark.parametrize(
    "f",
    [
        _amplified,
        lambda x: _amplified(x),
        fg.vmap(_amplified),
        fg.jit(_amplified),
        fg.grad(lambda x: np.sum(_amplified(x) * x) / 2),
        functools.partial(lambda g, x: g(x), _amplified),
        lambda x: fg.fori_loop(0, 1, lambda _, y: GAIN * y, x),
        AMPLIFIER.run,
        lambda x: AMPLIFIER.run(x),
        lambda x: Amplifier().run(x),
        lambda x: STAGES[0](x),
        lambda x: BY_NAME["gain"](x),
        lambda x: SETTINGS.stage(x),
        lambda x, stage=_amplified: stage(x),
    ],
)
def test_rebinding_a_global_traces_again(f, monkeypatch):
    compiled = fg.jit(f)
    assert_array_equal(compiled(X), X)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert_array_equal(compiled(X), 3 * X)


def test_rebinding_or_changing_a_closure_variable_traces_again():
    table = np.ones(2)
    f = fg.jit(lambda x: x * table)
    f(X)
    table[:] = 5
    assert_array_equal(f(X), 5 * X)
    table = np.full(2, 2.0)
    assert_array_equal(f(X), 2 * X)


def test_counter_that_the_function_itself_rebinds_is_no_change():
    count = 0

    def f(x):
        nonlocal count
        count += 1
        return x

    compiled = fg.jit(f)
    for _ in range(3):
        compiled.lower(X)
    assert count == 1


def test_repeated_retracing_warns_and_names_the_cause():
    f = fg.jit(lambda x, option=None: x * rate)
    with pytest.warns(RetraceWarning, match="`rate`"):
        for rate in range(12):  # noqa: B007
            f.lower(X)
    with pytest.warns(RetraceWarning, match=r"args\[1\] changed from '\d+' to '\d+'"):
        for n in range(25):
            f.lower(X, str(n))
    with pytest.warns(RetraceWarning, match=r"args\[0\] changed from f64\[\d+\]"):
        for n in range(110):
            f.lower(np.ones(n))


def test_jitted_function_can_be_pickled():
    assert_array_equal(pickle.loads(pickle.dumps(fg.jit(_amplified)))(X), X)


class AmplifyingLayer(fg.nn.Module):
    def __call__(self, x):
        return self.gain() * x

    def gain(self):
        return GAIN


@pytest.mark.parametrize(
    "model",
    [AmplifyingLayer(), fg.nn.Sequential(_amplified), fg.nn.Sequential(AmplifyingLayer())],
    ids=repr,
)
def test_a_global_that_a_model_reads_is_noticed(model, monkeypatch):
    passed, captured = fg.jit(lambda model, x: model(x)), fg.jit(lambda x: model(x))
    assert passed(model, 1.0) == captured(1.0) == 1
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    assert passed(model, 1.0) == captured(1.0) == 2


def test_a_global_that_only_an_unused_method_reads_is_not_watched(monkeypatch):
    traces = []
    compiled = fg.jit(lambda model, x: traces.append(None) or x)
    model = type("Built", (fg.nn.Module,), {"report": lambda self: GAIN})()
    compiled(model, 1.0)
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    compiled(model, 1.0)
    assert len(traces) == 1


def test_results_that_are_not_arrays():
    assert fg.jit(lambda x: (x.dtype, "done"))(X) == (X.dtype, "done")
