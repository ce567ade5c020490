"""`parallel_map` against Python's loop and against `vmap`, alone and under every transform."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad import nn
from funcgrad.errors import (
    ConcretizationError,
    FrozenRandomWarning,
    MutationError,
    StructureError,
)

RNG = np.random.default_rng(0)
W, XS = RNG.normal(size=(3, 3)), RNG.normal(size=(7, 3))


@pytest.fixture(scope="module")
def three():
    """Seven examples make chunks of 3, 2 and 2."""
    with ThreadPoolExecutor(3) as executor:
        yield lambda f, *axes: fg.parallel_map(f, *axes, executor=executor)


def assert_same(found, expected):
    (ours, structure), (theirs, expected_structure) = map(fg.tree.flatten, (found, expected))
    assert structure == expected_structure
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is type(b)
        assert_allclose(a, b, rtol=1e-10, atol=1e-12, strict=True)


def layer(w, x):
    return np.tanh(w @ x)


@pytest.mark.parametrize("size", [0, 1, 2, 6, 7])
def test_any_chunking_gives_the_loop_and_its_gradient(three, size):
    xs, mapped = XS[:size], three(layer, (None, 0))
    expected = np.tanh(xs @ W.T)
    assert_same(mapped(W, xs), expected)
    slopes = 1 - expected**2
    found = fg.grad(lambda w, xs: mapped(w, xs).sum(), (0, 1))(W, xs)
    assert_same(found, (slopes.T @ xs, slopes @ W))


def test_pytrees_axes_keywords_and_shared_results(three):
    def f(pair, options, *, shift):
        a = pair["a"] * options["scale"] if options["name"] == "scaled" else pair["a"]
        return {"y": np.outer(a, pair["b"]) + shift, "n": (a > 0).sum()}, options["scale"] * 2, 1.0

    axes = ({"a": 0, "b": -1}, None), ({"y": 1, "n": 0}, None, 0)
    args = {"a": np.float32(XS), "b": np.float32(XS.T)}, {"scale": np.float32(3), "name": "scaled"}
    shift = np.arange(7, dtype=np.float32)
    found, expected = three(f, *axes)(*args, shift=shift), fg.vmap(f, *axes)(*args, shift=shift)
    assert_same(found, expected)


def closing_loss(mapper):
    """The example reads a traced value from its closure, and another as a shared argument."""

    def loss(w, xs):
        bias = np.cos(w[0])
        ys = mapper(lambda v, x: layer(v, x + bias), (None, 0))(w, xs)
        return np.mean(ys**2 * np.arange(len(xs))[:, None])

    return loss


TRANSFORMS = {
    "grad": lambda f: fg.value_and_grad(f, (0, 1))(W, XS),
    "jvp": lambda f: fg.jvp(f, (W, XS), (W.T, XS[::-1])),
    "linearize": lambda f: fg.linearize(f, W, XS)[1](W.T, XS[::-1]),
    "jit of grad": lambda f: fg.jit(fg.grad(f))(W, XS),
    "grad of jit": lambda f: fg.grad(fg.jit(f))(W, XS),
    "vmap of shared": lambda f: fg.vmap(f, (0, None))(np.stack([W, W.T]), XS),
    "vmap of grad": lambda f: fg.vmap(fg.grad(f), (None, 1))(W, np.stack([XS, -XS / 2], 1)),
    "hessian": lambda f: fg.hessian(f)(W, XS),
    "reverse twice": lambda f: fg.grad(lambda w: np.sum(fg.grad(f)(w, XS) ** 2))(W),
    "checkpoint": lambda f: fg.grad(fg.checkpoint(f))(W, XS),
    "scan": lambda f: fg.grad(
        lambda w: fg.scan(lambda v, _: (v * f(v, XS), None), w, None, length=2)[0].sum()
    )(W),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_from_outside(three, name):
    assert_same(TRANSFORMS[name](closing_loss(three)), TRANSFORMS[name](closing_loss(fg.vmap)))


@fg.custom_vjp
def doubled_slope(x):
    return x


doubled_slope.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))


def written(w, x):
    y = fnp.zeros(3)
    y[1:] = (w @ x)[np.argsort(x)[:2]]
    return y


def halved(w, x):
    return fg.while_loop(lambda y: y @ y > 0.5, lambda y: y / 2, w @ x)


def scaled_by_rule(w, x):
    """The rule closes over the example."""
    f = fg.custom_jvp(lambda v: v)
    scale = fg.stop_gradient(x)
    f.defjvp(lambda p, t: (p[0], t[0] * scale))
    return f(w @ x)


BODIES = {
    "rule with a closure": scaled_by_rule,
    "grad": lambda w, x: fg.grad(lambda v: layer(v, x).sum())(w),
    "jit and rules": lambda w, x: fg.jit(doubled_slope)(fg.checkpoint(layer)(w, x)),
    "cond": lambda w, x: fg.cond(x[0] > 0, lambda: np.sqrt(x[0]) * w, lambda: w**2),
    "while": halved,
    "writes": written,
    "scipy": lambda w, x: scipy.special.erf(w @ x),
    "python on shared values": lambda w, x: x * w[0] if w.sum() > 0 else x * w[1],
    "shared and mapped as they are": lambda w, x: w + 0 * fg.stop_gradient(x),
    "another map": lambda w, x: fg.parallel_map(lambda row: np.sin(row @ x))(w),
}


@pytest.mark.parametrize("name", BODIES)
def test_transforms_inside(three, name):
    def found(mapper):
        mapped = mapper(BODIES[name], (None, 0))
        return fg.value_and_grad(lambda w, xs: np.sum(np.sin(mapped(w, xs))), (0, 1))(W, XS[:6])

    assert_same(found(three), found(fg.vmap))


def test_what_where_did_not_select_contributes_nothing(three):
    xs = np.array([4.0, -1, 9, -2, 16])

    def f(scale, xs):
        roots = three(lambda x: np.sqrt(scale * x))(xs)
        return np.sum(np.where(xs > 0, roots, 0))

    assert_same(
        fg.grad(f, (0, 1))(1.0, xs), (np.float64(4.5), np.array([1 / 4, 0, 1 / 6, 0, 1 / 8]))
    )


def test_a_loop_counter_is_the_same_for_every_example(three):
    def f(x):
        return fg.scan(lambda s, v: ((s[0] + 1, s[1] + v), None), (0, 0.0), x)[0]

    assert_same(three(f, 0, (None, 0))(XS), (np.int64(3), XS.sum(1)))


def test_no_grad_and_complex_numbers(three):
    def f(x):
        with fg.no_grad():
            fixed = three(np.exp)(x)
        return np.sum(fixed * three(lambda v: np.exp(1j * v))(x).imag)

    assert_same(fg.grad(f)(XS), np.exp(XS) * np.cos(XS))


def test_results_are_private_and_changed_data_is_noticed():
    table, xs = np.ones(3), XS.copy()
    mapped = fg.parallel_map(lambda x: (x, x, x * table))
    first, second, _ = mapped(xs)
    assert not np.shares_memory(first, xs) and not np.shares_memory(first, second)
    table[:] = 2
    assert_array_equal(mapped(xs)[2], 2 * XS)


def test_effects_happen_once_for_each_example(three, capsys):
    def f(x):
        fg.debug_print("<{}>", x)
        return x**2

    fg.grad(lambda xs: three(f)(xs).sum())(np.arange(5.0))
    printed = capsys.readouterr().out
    assert [printed.count(f"<{n}.0>") for n in range(5)] == [1] * 5


def test_a_callback_may_map_on_the_same_threads():
    inner = fg.parallel_map(np.sin)
    assert_same(fg.parallel_map(lambda x: fg.callback(inner, x, x))(XS), np.sin(XS))


def test_data_parallel_training(three):
    model = nn.MLP([3, 4, 1], key=fg.random.key(0), dtype=np.float64)

    def gradient(mapper):
        errors = mapper(lambda model, x: (model(x)[0] - x[0]) ** 2, (None, 0))
        return fg.jit(fg.grad(lambda model, xs: errors(model, xs).mean()))(model, XS)

    assert_same(gradient(three), gradient(fg.vmap))


def test_misuse():
    def overwrite(x):
        x[0] = 1

    with pytest.raises(TypeError, match="test_meaning.py.*executor=4(?s:.*)ProcessPoolExecutor"):
        fg.parallel_map(np.sin, executor=4)
    with pytest.raises(TypeError, match="not a function"):
        fg.parallel_map(XS)
    with pytest.raises(StructureError, match="different sizes"):
        fg.parallel_map(np.add)(XS, W)
    with pytest.raises(StructureError, match="varies by example"):
        fg.parallel_map(np.sin, out_axes=None)(XS)
    with pytest.raises(ConcretizationError, match="under parallel_map"):
        fg.parallel_map(lambda x: x if x[0] > 0 else -x)(XS)
    with pytest.raises(MutationError):
        fg.parallel_map(overwrite)(XS)
    with pytest.warns(FrozenRandomWarning):
        fg.parallel_map(lambda x: x + RNG.normal())(XS)
