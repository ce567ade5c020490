"""`cond` and `switch`: what is taken, what the branches must agree on, and what is left alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from funcgrad.errors import StructureError
from tests.errors import raises_here


def test_known_predicate_calls_only_its_branch():
    def factorial(n):
        return fg.cond(n > 0, lambda: n * factorial(n - 1), lambda: 1)

    assert factorial(5) == 120


def test_numbers_as_predicates_and_indices_past_the_ends():
    def f(n):
        picked = fg.switch(n, [lambda: 10, lambda: 20, lambda: 30])
        return picked + fg.cond(n, lambda: 1, lambda: 0)

    indices, expected = np.array([-4, 0, 1, 2, 9]), [11, 10, 21, 31, 31]
    for run in (f, fg.jit(f)):
        assert [run(n) for n in indices] == expected
    assert_array_equal(fg.vmap(f)(indices), expected)
    assert f(np.uint64(2**63)) == 31


def test_python_numbers_stay_weak():
    def f(x):
        mixed = fg.cond(x > 0, lambda: 0, lambda: x)
        return mixed + fg.cond(x > 0, lambda k: k, lambda k: 0.5, 2) * x

    for x, expected in np.float32([(3, 6), (-2, -3)]):
        assert_array_equal(fg.jit(f)(x), expected, strict=True)


def test_operands_that_are_not_arrays_pass_through():
    def branch(x, options):
        return options["f"](x) if options["mode"] == "on" else x

    f = fg.vmap(lambda x: fg.cond(x > 0, branch, lambda x, _: x, x, {"f": np.log, "mode": "on"}))
    assert_allclose(f(np.array([2.0, -1.0])), [np.log(2.0), -1.0])


def test_branch_that_is_not_taken_does_not_raise():
    table = np.arange(3.0)
    f = fg.jit(fg.grad(lambda t, i: fg.cond(i < 3, lambda: t[i], lambda: t[0])))
    assert_array_equal(f(table, 7), [1, 0, 0])
    with raises_here(IndexError, "-7"):
        f(table, -7)
    with_constant = fg.jit(lambda p: fg.cond(p > 0, lambda t, i: t[i], lambda t, i: 0.0, table, 7))
    assert with_constant(-1) == 0


@pytest.mark.parametrize(
    "other, words",
    [
        ({"a": np.ones(3)}, r"result\['a'\].*false_fun returns f64\[3\].*true_fun.*f64\[2\]"),
        ({"a": np.ones(2, np.int32)}, r"result\['a'\].*i32\[2\].*f64\[2\]"),
        ({"a": 0.0}, r"f64\[2\].*f64\[\]"),
        ({"b": np.ones(2)}, r"true_fun.*\{'a': \*\}.*false_fun.*\{'b': \*\}"),
    ],
)
def test_branches_that_disagree_show_both_sides(other, words):
    with raises_here(StructureError, words):
        fg.jit(lambda x: fg.cond(x[0] > 0, lambda: {"a": x}, lambda: other))(np.ones(2))


def test_bad_arguments():
    with raises_here(StructureError, r"branches\[0\].*branches\[2\]"):
        fg.vmap(lambda n: fg.switch(n, [lambda: n, lambda: 1, lambda: 0.5]))(np.arange(2))
    with raises_here(StructureError, "np.where"):
        fg.cond(np.ones(2) > 0, lambda: 1, lambda: 2)
    with raises_here(StructureError, "integer"):
        fg.switch(1.0, [lambda: 1, lambda: 2])
    with raises_here(StructureError, "branches"):
        fg.switch(0, [])
    with raises_here(TypeError, "needs a function"):
        fg.cond(True, lambda: 1, 2.0)


def test_a_branch_that_changes_a_container_changes_a_copy_whether_or_not_it_is_traced():
    def doubled(state):
        state["a"] = 2 * state["a"]
        return state

    def f(x):
        state = {"a": x}
        return fg.cond(x > 0, doubled, dict, state)["a"] + state["a"]

    assert f(1.0) == fg.grad(f)(1.0) == fg.jit(f)(1.0) == 3
