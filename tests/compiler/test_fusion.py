"""What shares a kernel, what is stored, and what is updated in place."""

import tracemalloc

import numpy as np
import pytest

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.compiler.loops.steps import Unfused, nodes_of
from tests.compiler.stages import draws, lengths, nests, program_of, scratch, steps


def calls(nest):
    return [x.data.__name__ for x in nodes_of(nest.stores) if x.op == "call"]


def test_views_and_elementwise_work_make_one_kernel():
    def f(x):
        return np.pad(np.sqrt(x.T[::-1, 1:]) * x[1:].T + 1, 1).reshape(-1)

    assert len(nests(f, *draws((30, 40)))) == 1


def test_results_and_totals_share_a_pass():
    def f(x):
        y = np.exp(x)
        return y, y.sum(), (y * x).max()

    (nest,) = nests(f, *draws(100))
    assert (len(nest.stores), calls(nest)) == (3, ["exp"])


def test_differences_of_all_pairs_are_never_stored():
    def cost(a, b):
        return np.sum(np.min(np.sum((a[:, None] - b[None]) ** 2, axis=2), axis=1))

    a, b = draws((60, 24), (400, 24))
    assert scratch(fg.grad(cost), a, b) < 60 * 400 * 24 * 8 / 4


@pytest.mark.parametrize("transform", [fg.grad, lambda f: lambda x: fg.hvp(f)(x, np.ones(x.shape))])
def test_nor_are_the_constants_in_their_derivatives(transform):
    def cost(x):
        return np.sum(-0.5 * np.cos(x[:, None] - x[None]) / 3 + (x[:, None] - 2 * x[None]) ** 2)

    (x,) = draws((400, 10))
    fg.jit(transform(cost))(x[:20])
    tracemalloc.start()
    try:
        found = fg.jit(transform(cost))(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found, transform(cost)(x), rtol=1e-9)
    assert peak < 400 * x.nbytes / 4


def test_nor_are_those_of_a_hessian():
    def energy(x):
        return np.sum(np.exp(-np.sum((x[:, None] - x[None]) ** 2, axis=2)))

    (x,) = draws((20, 3))
    operands = [y for each in program_of(fg.hessian(energy), x).equations for y in each.inputs]
    assert max(y.size for y in operands if isinstance(y, np.ndarray)) <= x.size**2


def test_a_costly_value_that_is_broadcast_is_computed_once():
    found = nests(lambda v, m: np.tanh(v) @ m.T, *draws(50, (70, 50)))
    assert [lengths(nest) for nest in found if calls(nest)] == [[50]]


def test_an_array_read_twice_is_fetched_once():
    def f(a):
        gap = a * (a - a.T)
        return gap - gap.T

    assert len(nests(f, *draws((600, 600)))) == 1


def test_a_short_axis_is_written_out():
    (nest,) = nests(lambda p: np.cross(p, p[::-1]) / np.sum(p * p, 1)[:, None], *draws((500, 3)))
    assert (lengths(nest), len(nest.stores)) == ([500], 3)


def test_a_product_reads_a_transposed_window_where_it_lies():
    (step,) = steps(lambda a, b: a[2:, ::2].T @ b, *draws((32, 40), (30, 20)))
    assert type(step) is Unfused
    assert step.operands[0][1:] == (80, (2, 40))


def test_updates_need_no_second_buffer():
    def f(x):
        x = fnp.array(x)
        for row in range(1, 20):
            x[row] += x[row - 1]
        return x

    (x,) = draws((20, 100))
    assert scratch(f, x) < x.nbytes / 4


def test_a_carry_is_updated_in_place_through_a_branch():
    def f(x):
        def double(x, i):
            x = fnp.array(x)
            x[i] *= 2
            return x

        def step(i, x):
            return fg.cond(i % 3 == 0, double, lambda x, i: x, x, i)

        return fg.fori_loop(0, 1000, step, x)

    (x,) = draws(1000)
    assert scratch(f, x) < x.nbytes / 4


def test_patterned_constants_are_not_stored():
    mask = np.tril(np.ones((60, 60))) + np.eye(60)
    (nest,) = nests(lambda x: x * mask + np.arange(60) + np.ones((60, 60)), *draws((60, 60)))
    assert sorted(var.size for var in nest.reads)[-2] < 120


def test_equal_kernels_are_emitted_once():
    def functions(count):
        def f(x):
            for _ in range(count):
                x = x / np.sqrt(np.sum(x * x))
            return x

        return fg.jit(f).lower(*draws(100)).llvm.count("define ")

    assert functions(30) == functions(5)
