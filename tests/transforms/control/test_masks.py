"""What `where` or `cond` did not select contributes 0, on whichever side of a construct it is."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from tests.transforms.control.programs import PYTHON

X = np.array([4.0, -1.0, 0.25])


def rows_that_the_body_rejects(ops, x):
    return ops.scan(lambda c, y: (c + np.where(y > 0, y, 0), None), 0.0, np.sqrt(x))[0]


def results_that_the_caller_rejects(ops, x):
    return np.sum(np.where(x > 0, ops.scan(lambda c, y: (c, c * np.log(y)), x[0], x)[1], 0))


def carry_that_the_caller_rejects(ops, x):
    return np.sum(np.where(x > 0, ops.fori_loop(0, 2, lambda _, y: np.sqrt(y), x), 0))


def invariant_that_the_body_rejects(ops, x):
    return np.sum(ops.fori_loop(0, 2, lambda _, y: y * np.where(x > 0, np.sqrt(x), 2), x))


def invariant_that_a_while_loop_rejects(ops, x):
    return np.sum(
        ops.while_loop(lambda y: y[0] < 20, lambda y: y * np.where(x > 0, np.sqrt(x), 2), x)
    )


def invariant_of_a_loop_that_takes_no_step(ops, x):
    return ops.while_loop(lambda y: y < 0, lambda y: y * np.sqrt(x[1]), x[0])


def operand_of_the_other_branch(ops, x):
    root = np.sqrt(x[1])
    return ops.cond(x[1] > 0, lambda: root, lambda: x[0] ** 2)


def where_inside_a_branch(ops, x):
    roots = np.sqrt(x)
    return ops.cond(x[0] > 0, lambda: np.sum(np.where(x > 0, roots, 0)), lambda: np.sum(roots))


def where_after_a_branch(ops, x):
    return np.sum(np.where(x > 0, ops.cond(x[0] > 0, np.sqrt, np.exp, x), 0))


def branch_inside_a_loop(ops, x):
    def step(total, pair):
        return ops.cond(pair[0] > 0, lambda: total * pair[1], lambda: total), None

    return ops.scan(step, x[0], (x, np.log(x)))[0]


@pytest.mark.parametrize(
    "program",
    [
        rows_that_the_body_rejects,
        results_that_the_caller_rejects,
        carry_that_the_caller_rejects,
        invariant_that_the_body_rejects,
        invariant_that_a_while_loop_rejects,
        invariant_of_a_loop_that_takes_no_step,
        operand_of_the_other_branch,
        where_inside_a_branch,
        where_after_a_branch,
        branch_inside_a_loop,
    ],
)
def test_gradient_is_that_of_the_unrolled_form(program, interpreted):
    f, rows = functools.partial(program, fg), np.stack([X, 1.5 * X])
    with np.errstate(all="ignore"):
        expected = np.stack([fg.grad(functools.partial(program, PYTHON))(x) for x in rows])
        assert np.isfinite(expected).all()
        assert_allclose(fg.grad(f)(X), expected[0])
        assert_allclose(interpreted(fg.grad(f))(X), expected[0])
        assert_allclose(interpreted(fg.vmap(fg.grad(f)))(rows), expected)
        assert_allclose(interpreted(fg.grad(lambda m: np.sum(fg.vmap(f)(m))))(rows), expected)
