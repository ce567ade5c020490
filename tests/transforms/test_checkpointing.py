import tracemalloc

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from tests.compositions import PAIRS, POINT, assert_transforms_alike


def smooth(x):
    return np.sin(x) * np.exp(x[::-1])


@pytest.mark.parametrize("names", [p for p in PAIRS if {"grad", "jvp"} & set(p)], ids="-".join)
def test_each_pair_with_a_derivative(names):
    assert_transforms_alike(names, fg.checkpoint(smooth), smooth)


def test_closures_pytrees_and_arguments_that_are_not_traced():
    def f(x, wrap):
        def inner(state, count, mode):
            assert type(count) is int
            return {"y": state["a"] ** count * x, "mode": mode, "zeros": np.zeros(2)}

        out = wrap(inner)({"a": np.sin(x)}, 3, mode="fast")
        assert out["mode"] == "fast" and not out["zeros"].any()
        return np.sum(out["y"])

    expected = 3 * np.sin(POINT) ** 2 * np.cos(POINT) * POINT + np.sin(POINT) ** 3
    assert_allclose(fg.grad(f)(POINT, fg.checkpoint), expected)
    assert_allclose(fg.grad(f)(POINT, lambda g: fg.checkpoint(g, static_argnums=1)), expected)


def test_python_may_branch_on_values_under_grad():
    @fg.checkpoint
    def f(x):
        while np.sum(x) < 10:
            x = 2 * x
        return np.sum(x[x > 4] ** 2)

    assert_allclose(fg.grad(f)(POINT), 128 * POINT * [1, 1, 0])
    assert_allclose(fg.hessian(fg.checkpoint(f))(POINT), np.diag([128, 128, 0]))
    with pytest.raises(fg.errors.ConcretizationError):
        fg.jit(f)(POINT)


def test_masks_cross_it_both_ways():
    x = np.array([4.0, -1.0])
    with np.errstate(all="ignore"):
        inside = fg.grad(lambda x: np.sum(np.where(x > 0, fg.checkpoint(np.sqrt)(x), 0)))(x)
        choose = fg.checkpoint(lambda x, y: np.where(x > 0, y, 0))
        outside = fg.grad(lambda x: np.sum(choose(x, np.sqrt(x))))(x)
    assert_allclose([inside, outside], [[0.25, 0]] * 2)


@pytest.mark.parametrize("outer, inner", [(None, None), (fg.jit, None), (None, fg.jit)])
def test_prints_are_not_repeated(capsys, outer, inner):
    def noisy(x):
        fg.debug_print("x = {}", x)
        return np.sin(x)

    slope = fg.grad(fg.checkpoint(fg.checkpoint(inner(noisy) if inner else noisy)))
    assert_allclose((outer(slope) if outer else slope)(1.0), np.cos(1.0))
    assert capsys.readouterr().out == "x = 1.0\n"


def peak_memory(f, *args):
    f(*args)
    tracemalloc.start()
    try:
        return f(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compiled", [False, True])
def test_it_lowers_peak_memory(compiled):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(1024, 32)), rng.normal(size=(32, 32)) / 5

    def block(h):
        for _ in range(6):
            h = np.tanh(h @ weights)
        return h

    def slope(step):
        def loss(h):
            for _ in range(6):
                h = step(h)
            return np.sum(h * h)

        return fg.jit(fg.grad(loss)) if compiled else fg.grad(loss)

    expected, keeping = peak_memory(slope(block), x)
    found, recomputing = peak_memory(slope(fg.checkpoint(block)), x)
    assert_allclose(found, expected, atol=1e-12)
    assert keeping > 30 * x.nbytes and recomputing < 0.55 * keeping


def test_it_lowers_what_a_scan_saves():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(128, 32)), rng.normal(size=(32, 32)) / 5

    def step(h, _):
        for _ in range(4):
            h = np.tanh(h @ weights)
        return h, None

    def slope(body):
        return fg.jit(fg.grad(lambda h: np.sum(fg.scan(body, h, None, length=50)[0])))

    expected, keeping = peak_memory(slope(step), x)
    found, recomputing = peak_memory(slope(fg.checkpoint(step)), x)
    assert_allclose(found, expected, atol=1e-12)
    assert recomputing < 0.55 * keeping


def test_it_can_be_sent_to_a_worker():
    sent = cloudpickle.loads(cloudpickle.dumps(fg.checkpoint(lambda x: x**3)))
    assert fg.grad(sent)(2.0) == 12
