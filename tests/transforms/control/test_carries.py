"""The types, privacy and errors of a loop's state and sequences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.errors import (
    ConcretizationError,
    EscapedTracerError,
    FrozenRandomWarning,
    MutationError,
    StructureError,
)
from tests.errors import raises_here

LOOPS = {
    "scan": lambda step, x: fg.scan(lambda c, _: (step(c), None), x, length=3)[0],
    "fori_loop": lambda step, x: fg.fori_loop(0, 3, lambda _, c: step(c), x),
    "while_loop": lambda step, x: fg.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, step(c[1])), (0, x)
    )[1],
}
each_loop = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)


@each_loop
@pytest.mark.parametrize(
    "start, term",
    [
        (0.0, np.float32(0.1)),
        (0, np.float32(0.1)),
        (0, 0.5),
        (1, np.int8(7)),
        (0.5, 1j),
        (np.float32(1), 0.1),
        (0.1, np.float64(0.2)),
    ],
)
def test_python_number_takes_the_dtype_of_the_body(loop, start, term):
    assert_array_equal(loop(lambda c: c + term, start), start + term + term + term, strict=True)


@each_loop
def test_dtype_reaches_a_number_through_another(loop):
    a, b, c = loop(lambda c: (c[0] + np.float32(1), c[0] + c[1], c[1] * 2), (0, 0, 0))
    assert (a, b, c) == (3, 3, 2)
    assert a.dtype == b.dtype == c.dtype == np.float32


@each_loop
def test_returned_number_takes_the_dtype_of_the_carry(loop):
    assert_array_equal(loop(lambda c: 2, np.float32(1)), np.float32(2), strict=True)


def test_counter_of_fori_loop_is_weak_like_that_of_range():
    out = fg.fori_loop(np.int32(1), np.uint8(4), lambda i, x: x * i, np.ones(2, np.float32))
    assert_array_equal(out, np.full(2, 6, np.float32), strict=True)


@each_loop
def test_carry_is_a_private_copy(loop):
    def step(x):
        x[0] += x[1]
        x[1:] *= 2
        return x

    start = np.array([1.0, 2.0])
    assert_array_equal(loop(step, start), [15.0, 16.0])
    assert_array_equal(start, [1.0, 2.0])
    assert_array_equal(fg.grad(lambda x: loop(step, x)[0] + x[0])(start), [2.0, 7.0])


@each_loop
def test_results_share_no_memory(loop):
    start = np.ones(3)
    a, b, c = loop(lambda c: (c[0], *[c[1] + 1] * 2), (start, start, start))
    assert not np.shares_memory(a, start) and not np.shares_memory(b, c)
    assert all(type(x) is np.ndarray and x.flags.writeable for x in (a, b, c))


def test_loops_that_take_no_step():
    last, ys = fg.scan(lambda c, x: (c + x, c * x), np.ones(2), np.zeros((0, 2)))
    assert_array_equal(last, [1.0, 1.0])
    assert ys.shape == (0, 2)
    assert fg.fori_loop(5, 2, lambda i, x: x + 1, 7) == 7
    assert fg.grad(lambda x: fg.while_loop(lambda y: y < 0, np.sin, x))(1.0) == 1.0
    assert fg.grad(lambda x: fg.scan(lambda c, _: (c * x, c), x, length=0)[0])(3.0) == 1.0


def test_scan_with_no_carry_and_a_loop_with_no_results():
    carry, ys = fg.scan(lambda _, x: (None, {"twice": 2 * x}), None, np.arange(3))
    assert carry is None
    assert_array_equal(ys["twice"], [0, 2, 4])
    assert fg.fori_loop(0, 3, lambda i, nothing: nothing, ()) == ()


def test_no_grad_covers_a_loop_and_works_inside_one():
    def f(x):
        def step(_, y):
            with fg.no_grad():
                frozen = y * 1
            return y * frozen

        with fg.no_grad():
            constant = fg.fori_loop(0, 2, lambda _, y: y * x, x)
        return constant + fg.fori_loop(0, 2, step, x)

    assert_allclose([fg.grad(f)(2.0), fg.jit(fg.grad(f))(2.0)], 2.0 * 4.0)


@each_loop
@pytest.mark.parametrize(
    "change, words",
    [
        (lambda c: {"w": [c["w"][0][:1]]}, r"shape of carry.*\['w'\]\[0\].*f32\[2\].*f32\[1\]"),
        (lambda c: {"w": [c["w"][0] * np.ones(2)]}, r"dtype of.*\['w'\]\[0\].*f32\[2\].*f64\[2\]"),
        (lambda c: {"w": tuple(c["w"])}, r"\{'w': \(\*,\)\}.*\{'w': \[\*\]\}"),
        (lambda c: None, "None"),
    ],
)
def test_carry_that_changes_shows_both_sides(loop, change, words):
    with raises_here(StructureError, words):
        loop(change, {"w": [np.ones(2, np.float32)]})


def test_fraction_is_not_cut_to_the_integer_that_the_body_returns():
    with raises_here(StructureError, r"f64\[\].*i64\[\]"):
        fg.fori_loop(0, 2, lambda i, c: np.int64(1) * i, 0.5)


def _same(carry, row):
    return carry, row


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: fg.scan(_same, 0.0), "neither xs nor length"),
        (lambda: fg.scan(_same, 0.0, length=-1), "negative"),
        (lambda: fg.scan(_same, 0.0, length=2.0), "integer"),
        (lambda: fg.scan(_same, 0.0, np.ones(2), length=3), "2 for xs, 3 for length"),
        (lambda: fg.scan(_same, 0.0, {"a": np.ones(2), "b": np.ones(3)}), r"3 for xs\['b'\]"),
        (lambda: fg.scan(_same, 0.0, [1.0, 2.0]), r"(?s)xs\[0\].*np.array"),
        (lambda: fg.scan(lambda c, x: c, np.ones(2), np.ones(2)), "not a pair"),
        (lambda: fg.while_loop(lambda x: x < 1, np.sin, np.ones(2)), r"(?s)bool\[2\].*np.any"),
        (lambda: fg.fori_loop(0, 2.5, lambda i, x: x, 0.0), "upper bound"),
        (lambda: fg.fori_loop(np.arange(2), 3, lambda i, x: x, 0.0), "lower bound"),
    ],
)
def test_bad_arguments(call, words):
    with raises_here(StructureError, words):
        call()


def test_other_misuse():
    with raises_here(TypeError, "needs a function"):
        fg.while_loop(True, np.sin, 0.0)
    with raises_here(TypeError, r"str as carry\[1\]"):
        fg.scan(_same, (0.0, "label"), np.ones(2))
    with raises_here(ConcretizationError, "fori_loop"):
        fg.jit(lambda n: fg.scan(_same, 0.0, length=n))(3)
    with raises_here(ConcretizationError, "funcgrad.cond"):
        fg.fori_loop(0, 3, lambda i, x: x if i > 1 else -x, 1.0)


def test_only_the_carry_may_be_written():
    def writes_a_captured_array(x):
        log = fnp.zeros(3)
        fg.fori_loop(0, 3, lambda i, c: log.fill(c) or c, x)
        return log.sum()

    with raises_here(MutationError):
        fg.grad(writes_a_captured_array)(1.0)
    with raises_here(MutationError):
        fg.scan(lambda c, row: (row.fill(0) or c, None), 0.0, np.ones((2, 2)))


def test_value_collected_in_a_list_has_escaped():
    seen = []
    fg.fori_loop(0, 3, lambda i, x: seen.append(x) or x + 1, np.ones(2))
    with raises_here(EscapedTracerError, "fori_loop"):
        seen[0] + 1


@each_loop
def test_random_draw_in_a_body_warns(loop):
    with pytest.warns(FrozenRandomWarning):
        loop(lambda x: x + np.random.normal(), np.zeros(2))
