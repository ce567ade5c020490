"""An error shows the user's frames and few of ours, and names their line inside any package."""

import json
import os
import traceback

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.errors import TracerConversionError
from tests.errors import raises_here

X = np.ones((2, 3))


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.delenv("FUNCGRAD_FULL_TRACEBACKS", raising=False)


def mismatched(x):
    return np.sum(x @ np.ones(7))


def outer(x):
    return mismatched(x)


@fg.custom_vjp
def bad_rule(x):
    return np.sum(x)


bad_rule.defvjp(lambda x: (np.sum(x), x), lambda x, g: (outer(x),))


def frames(f):
    with pytest.raises(ValueError) as caught:
        f(X)
    entries = traceback.extract_tb(caught.value.__traceback__)
    ours = [x for x in entries if x.filename.startswith(fg.__path__[0] + os.sep)]
    return len(ours), [x.name for x in entries if x.filename == __file__]


@pytest.mark.parametrize(
    "f",
    [
        fg.jit(fg.vmap(fg.grad(outer))),
        fg.grad(fg.jit(outer)),
        fg.vmap(outer, chunk_size=1),
        fg.hessian(outer),
        fg.jacobian(fg.traceable(outer)),
        fg.jit(fg.grad(fg.traceable(outer))),
        fg.grad(bad_rule),
        lambda x: fg.scan(lambda c, row: (c, outer(row)), 0.0, x),
        lambda x: fg.fori_loop(0, 2, lambda i, c: outer(x * c), 0.0),
        lambda x: fg.make_graph(outer)(x),
    ],
)
def test_few_of_our_frames_are_shown(f):
    count, names = frames(f)
    assert count <= 4 and names[-2:] == ["outer", "mismatched"]


def test_contributors_can_see_them_all(monkeypatch):
    monkeypatch.setenv("FUNCGRAD_FULL_TRACEBACKS", "1")
    assert frames(fg.jit(fg.vmap(fg.grad(outer))))[0] > 10


@pytest.mark.parametrize("transform", [fg.grad, fg.jit])
@pytest.mark.parametrize(
    ("f", "words"),
    [(lambda x: x.at[0].set(1.0), r"y\[i\] = v"), (lambda x: x.detach(), "stop_gradient")],
)
def test_another_librarys_attribute_gets_a_hint(transform, f, words):
    with raises_here(AttributeError, words):
        transform(f)(X)


def test_plotting_is_told_how_to_take_the_value():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    with raises_here(TracerConversionError, "(?s)calls matplotlib.*axes.plot.*stop_gradient"):
        fg.grad(lambda x: axes.plot(x))(X)
    fg.grad(lambda x: axes.plot(np.asarray(fg.stop_gradient(x))) and x.sum())(X)
    assert axes.lines[-1].get_ydata().tolist() == [1, 1]


def test_logging_is_told_so_too():
    with raises_here(TracerConversionError, "(?s)calls json.*To plot or log"):
        fg.grad(lambda x: json.dumps(x, default=float))(np.float32(1))


def test_a_package_is_blamed_only_if_it_is_what_is_transformed():
    package = {"__name__": "fitting.core", "np": np}
    exec(compile("def fit(x): return np.array(x)", "/site-packages/core.py", "exec"), package)
    with raises_here(TracerConversionError, "(?s)calls fitting, where core.py:1.*traceable"):
        fg.grad(lambda x: package["fit"](x))(X)
    with pytest.raises(TracerConversionError, match="^core.py:1"):
        fg.grad(package["fit"])(X)
