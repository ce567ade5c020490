import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.core.programs import fingerprint
from funcgrad.errors import StructureError, UnsupportedError
from tests.compositions import PAIRS, POINT, assert_transforms_alike


def python_sine(x, phase):
    assert type(x) is np.ndarray
    return np.array([math.sin(each + phase) for each in x])


@fg.custom_jvp
def sine(x, phase):
    return fg.callback(python_sine, x, x, phase=phase)


@sine.defjvp
def _(primals, tangents):
    x, phase = primals
    return sine(x, phase), sine(x, phase + math.pi / 2) * tangents[0]


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_each_pair_of_transforms(names):
    assert_transforms_alike(names, lambda x: sine(x, 0.0), np.sin)


def test_pytrees_and_nested_maps():
    def f(x, y):
        like = {"sum": 0.0, "both": np.zeros(2, np.float32)}
        return fg.callback(lambda p: {"sum": p[0] + p[1], "both": np.array(p)}, like, [x, y])

    found = fg.jit(fg.vmap(fg.vmap(f, (None, 0)), (0, None)))(np.arange(2.0), POINT)
    assert_allclose(found["sum"], np.arange(2.0)[:, None] + POINT)
    assert found["both"].shape == (2, 3, 2) and found["both"].dtype == np.float32
    assert fg.vmap(f)(np.zeros(0), np.zeros(0))["both"].shape == (0, 2)


def test_it_runs_at_every_call_and_may_keep_or_change_its_arguments():
    kept = []

    def keep(x):
        kept.append(x)
        x += 1

    @fg.jit
    def f(x):
        fg.callback(keep, None, 2 * x)
        fg.callback(kept.append, None, "constant")
        return 2 * x

    assert_allclose([f(POINT), f(2 * POINT)], [2 * POINT, 4 * POINT])
    assert_allclose(kept[::2], [2 * POINT + 1, 4 * POINT + 1])
    assert kept[1::2] == ["constant"] * 2


def test_its_exception_reaches_the_caller_unchanged():
    error = KeyError("mine")

    def fail(x):
        raise error

    def f(x):
        return fg.fori_loop(0, 1000, lambda _, y: fg.callback(fail, y, y), x)

    for run in (f, fg.jit(f), fg.vmap(f)):
        with pytest.raises(KeyError) as caught:
            run(POINT)
        assert caught.value is error


@pytest.mark.parametrize("result", [np.zeros(2), np.zeros(3, complex), (POINT,), None])
def test_a_wrong_result_is_an_error(result):
    with pytest.raises(StructureError, match=r"test_callbacks.py(?s:.*)result_like"):
        fg.jit(lambda x: fg.callback(lambda _: result, x, x))(POINT)


def test_an_integer_result_may_narrow_but_not_wrap_around():
    narrowed = fg.jit(lambda n: fg.callback(np.copy, np.zeros(1, np.int8), n))
    assert narrowed(np.array([-100])) == -100
    with pytest.raises(StructureError, match="result_like promises i8"):
        narrowed(np.array([300]))


def test_it_has_no_derivative_of_its_own():
    def f(x):
        return fg.callback(math.sin, 0.0, x)

    for run in (fg.grad(f), fg.jacfwd(f)):
        with pytest.raises(UnsupportedError, match="callback to sin(?s:.*)custom_jvp"):
            run(1.0)
    assert fg.grad(lambda x: x * f(fg.stop_gradient(x)))(1.0) == math.sin(1.0)
    assert fg.grad(lambda x: x * fg.callback(round, 0, x))(2.2) == 2


def test_programs_are_equal_only_if_their_callbacks_are():
    def key(make):
        return fingerprint(fg.make_ir(lambda x: fg.callback(make(), x, x))(POINT))

    def fresh():
        return lambda x: x

    def closing():
        offset = [1.0]
        return lambda x: x + offset[0]

    assert key(fresh) == key(fresh)
    assert key(closing) != key(closing)


def test_debug_print(capsys):
    def f(x):
        def step(total, row):
            fg.debug_print("{name} {:.1f}", row, name="row")
            return total + np.sin(row), None

        return fg.scan(step, 0.0, x)[0]

    lines = "row 0.7\nrow 1.3\nrow 0.4\n"
    for run in (f, fg.jit(f), fg.grad(f), fg.jit(fg.grad(f)), fg.jacfwd(f)):
        run(POINT), run(POINT)
        assert capsys.readouterr().out == lines * 2
    fg.vmap(lambda x: fg.debug_print("row {}", x))(POINT)
    assert capsys.readouterr().out == lines
    with pytest.raises(TypeError, match="format"):
        fg.debug_print(POINT)


def test_a_backward_rule_can_print_a_constant_cotangent(capsys):
    f = fg.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, g: (fg.debug_print("g = {}", g) or g,))
    slope = fg.jit(fg.grad(f))
    slope(2.0), slope(3.0)
    assert capsys.readouterr().out == "g = 1.0\n" * 2


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_each_pair_of_transforms_where_it_is_recomputed(names):
    assert_transforms_alike(names, fg.checkpoint(lambda x: sine(x, 0.0)), np.sin)
