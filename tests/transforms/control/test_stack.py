"""Reverse mode of loops whose work depends on the data: its values, its memory, and its cost.

Expected values are differences of the same loops in plain Python.
"""

import tracemalloc

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.compiler.passes.pipeline import simplified
from funcgrad.compiler.passes.taping import expand_loop_vjps
from funcgrad.compiler.runtime import stack
from funcgrad.core.ir import inner_programs
from funcgrad.primitives import control
from funcgrad.transforms.control import scan_rules

X = np.random.default_rng(0).uniform(0.5, 1.5, 20)


def triangle(x):
    u = x.copy()
    for i in range(len(x)):
        for j in range(i):
            if u[j] > x[i]:
                u[i] += 0.1 * np.sin(u[j]) * x[j]
    return u @ u


def until_small(x):
    z, total = x + 0.3j * x[::-1], 0.0
    while abs(z[0]) > 0.01:
        z = 0.8 * z + 0.01 * z * z[::-1]
        total += (z**2).sum().real
    return total


def rare_work(x):
    u = np.outer(x, x)
    for step in range(11):
        if x[step] > 1.2:
            for _ in range(5):
                u = np.tanh(u) + x
    return u.sum()


def under_a_branch(x):
    total = x[0]
    if x[1] > 0:
        while total < 30:
            total += x[int(total) % 20] ** 2
    return total


def derivative_in_the_loop(x):
    for _ in range(5):
        x = x - 0.01 * fg.grad(under_a_branch)(x)
    return x @ x


PROGRAMS = pytest.mark.parametrize("f", [triangle, until_small, rare_work, under_a_branch])


def differences(f, x):
    return np.array([f(x + step) - f(x - step) for step in 1e-6 * np.eye(len(x))]) / 2e-6


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-6 * (1 + np.abs(expected).max()))


def names(program):
    inner = [x for each in program.equations for x in inner_programs(each.params)]
    return [each.primitive.name for each in program.equations] + [
        x for p in inner for x in names(p)
    ]


@PROGRAMS
def test_gradient_in_every_order_of_transforms(f):
    g, expected = fg.traceable(f), differences(f, X)
    assert "loop_vjp" in names(fg.make_ir(fg.grad(g))(X))
    assert_close(fg.jit(fg.grad(g))(X), expected)
    assert_close(fg.grad(fg.jit(g))(X), expected)
    assert_close(fg.jit(fg.vmap(fg.grad(g)))(np.stack([X, 1.1 * X]))[1], differences(f, 1.1 * X))


@PROGRAMS
def test_second_derivatives(f):
    gradient, v = fg.grad(fg.traceable(f)), np.cos(np.arange(20))
    expected = (gradient(X + 1e-6 * v) - gradient(X - 1e-6 * v)) / 2e-6
    assert_close(fg.jvp(fg.jit(gradient), (X,), (v,))[1], expected)
    assert_close(fg.jit(fg.grad(lambda x: gradient(x) @ v))(X), expected)


def test_second_derivative_through_the_cotangent():
    def f(x):
        return np.sin(fg.traceable(under_a_branch)(x) / 9)

    assert_close(fg.jit(fg.hessian(f))(X), differences(fg.grad(f), X))
    assert_close(fg.jit(fg.jacrev(fg.grad(f)))(X), differences(fg.grad(f), X))


def test_derivative_of_a_loop_that_takes_derivatives():
    f = fg.traceable(derivative_in_the_loop)
    assert_close(fg.jit(fg.grad(f))(X), differences(derivative_in_the_loop, X))


def test_the_loop_runs_once_for_value_and_gradient():
    program = fg.make_ir(fg.value_and_grad(fg.traceable(until_small)))(X)
    assert names(simplified(expand_loop_vjps(program, False))).count("while") == 2


@PROGRAMS
def test_same_derivative_on_static_shapes(f):
    program = fg.make_ir(fg.grad(fg.traceable(f)))(X)
    params = next(x.params for x in program.equations if x.primitive is control.loop_vjp)
    assert not {"push", "loop_vjp"} & {*names(control.loop_vjp.on_static_shapes(**params))}
    sparse = fg.sparse_hessian(fg.traceable(f))(X) if f is under_a_branch else None
    if sparse is not None:
        assert_close(sparse.toarray(), differences(fg.grad(fg.traceable(f)), X))


@PROGRAMS
def test_a_full_stack_leads_to_checkpoints(f, monkeypatch):
    monkeypatch.setattr(stack, "BUDGET", 100)
    gradient = fg.jit(fg.grad(fg.traceable(f)))
    for x in (X, 1.1 * X):
        assert_close(gradient(x), differences(f, x))


def relax(x, steps):
    for _ in range(steps):
        x = x - 1e-3 * np.sin(x)
    return x.sum()


def slope_of_relax(x, steps):
    slope = np.ones_like(x)
    for _ in range(steps):
        x, slope = x - 1e-3 * np.sin(x), slope * (1 - 1e-3 * np.cos(x))
    return slope


@pytest.mark.parametrize("static", [(), 1], ids=["traced count", "known count"])
def test_memory_grows_with_the_root_of_the_steps(static, monkeypatch):
    monkeypatch.setattr(stack, "BUDGET", 1 << 20)
    monkeypatch.setattr(stack, "_spare", np.zeros(1, np.intp))
    monkeypatch.setattr(stack, "_KEPT", 0)
    monkeypatch.setattr(scan_rules, "BUDGET", 1 << 20)
    x, steps = np.linspace(0, 1, 1000), 5003
    gradient = fg.jit(fg.grad(fg.traceable(relax)), static_argnums=static)
    np.testing.assert_allclose(gradient(x, steps), slope_of_relax(x, steps), rtol=1e-9)
    tracemalloc.start()
    gradient(x, steps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7 * steps**0.5 * x.nbytes


@pytest.mark.parametrize("reverse", [False, True])
def test_segments_keep_rows_in_order(reverse, monkeypatch):
    monkeypatch.setattr(scan_rules, "BUDGET", 100)
    weights = np.arange(53.0)

    def plain(rows):
        state, total = 1.0, 0.0
        for n in range(53)[:: -1 if reverse else 1]:
            state = np.sin(state + rows[n])
            total += weights[n] * state * rows[n]
        return total

    def scanned(rows):
        def step(state, row):
            return (state := np.sin(state + row)), state * row

        return weights @ fg.scan(step, 1.0, rows, reverse=reverse)[1]

    rows = np.cos(weights)
    assert "barrier" in names(fg.make_ir(fg.grad(scanned))(rows))
    assert_close(fg.jit(fg.grad(scanned))(rows), differences(plain, rows))


def _reads_in_a_cond(x):
    def step(i, total):
        return fg.cond(x[i] > 1, lambda: total + x[i - 1] ** 2, lambda: total)

    return fg.fori_loop(0, len(x), step, 0.0)


def _fills_in_a_cond(x):
    def step(i, table):
        def filled(table):
            table = table.copy()
            table[i] = table[i - 1] * x[i]
            return table

        return fg.cond(x[i] > 1, filled, lambda table: table, table)

    return fg.fori_loop(0, len(x), step, np.ones(len(x))).sum()


def _inner_loop_reads_a_table(x):
    def step(i, table):
        table = table.copy()
        table[i] = fg.fori_loop(np.maximum(i - 3, 0), i, lambda j, s: s + table[j] * x[j] / 9, 1.0)
        return table

    return fg.fori_loop(0, len(x), step, np.ones(len(x))).sum()


@pytest.mark.parametrize("f", [_reads_in_a_cond, _fills_in_a_cond, _inner_loop_reads_a_table])
def test_a_step_pays_only_for_the_elements_that_it_touches(f):
    assert_close(fg.jit(fg.grad(f))(X), differences(fg.jit(f), X))
    program = simplified(expand_loop_vjps(fg.make_ir(fg.grad(f))(np.ones(5000)), False))
    bodies = [x for each in program.equations for x in inner_programs(each.params)]
    for body in bodies:
        for each in body.equations:
            bodies += inner_programs(each.params)
            if each.primitive not in control.FLOW and not each.primitive.overwrites:
                assert all(x.size < 100 for x in (*each.outputs, *each.inputs[1:]))
        assert all(type(x).__name__ == "Var" or x.size < 100 for x in body.outputs)
    assert all(x.size <= 5000 for each in program.equations for x in each.outputs)


def _writes_windows(x):
    u = x.copy()
    for i in range(len(x) - 8):
        u[i + 1 : i + 9] = np.sin(u[i : i + 8])
    return u @ x


def _eliminates(x):
    a = np.outer(x, np.cos(x)) + 9 * np.eye(len(x))
    for k in range(len(x)):
        for i in range(k + 1, len(x)):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]
    return np.sum(a * a)


def _factors(x):
    a = np.outer(x, x) + 9 * np.eye(len(x))
    for i in range(len(x)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
            a[j, i] = np.sum(np.log(a[i, j + 1 : i]) * np.sqrt(a[j, j : i - 1] ** 2)) / 99
    return np.sum(a * a)


@pytest.mark.parametrize("f", [_writes_windows, _eliminates, _factors])
def test_moving_slices_cost_what_they_hold(f):
    x, v = np.random.default_rng(1).uniform(0.5, 1, (2, 40))
    gradient = fg.jit(fg.grad(fg.traceable(f)))
    assert_close(gradient(x) @ v, (f(x + 1e-6 * v) - f(x - 1e-6 * v)) / 2e-6)
    text = str(simplified(expand_loop_vjps(gradient.lower(x).program, False)))
    assert "<i64[40,40]>" not in text
    assert ": i64[40] = scatter" not in text
    assert ("stretch=True" in text) == (f is not _writes_windows)


def test_a_masked_cotangent_enters_a_nest_whose_inner_loop_may_be_idle():
    def f(x):
        total = x[0]
        for i in range(6):
            for _ in range(i):
                total += 0.7
        if x[2] < 0:
            return 0.1
        return x[0] + total

    for x in (X, -X):
        assert_close(fg.grad(fg.jit(fg.traceable(f)))(x), differences(f, x))


@pytest.mark.parametrize("budget", [stack.BUDGET, 1 << 17])
def test_large_arrays_live_in_their_records(budget, monkeypatch):
    def f(x, steps):
        before, now = np.zeros_like(x), x.copy()
        for _ in range(steps):
            bend = np.tanh(np.roll(now, 1) - now)
            before, now = now, 0.9 * now - 0.1 * before + x * bend
            now[0] = bend.sum() / 999
        return now @ now

    monkeypatch.setattr(stack, "BUDGET", budget)
    x, v = np.random.default_rng(2).uniform(0.1, 0.4, (2, 700))
    slope = fg.jit(fg.grad(fg.traceable(f)))(x, 30) @ v
    assert_close(slope, (f(x + 1e-6 * v, 30) - f(x - 1e-6 * v, 30)) / 2e-6)
