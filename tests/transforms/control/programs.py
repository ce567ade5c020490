"""Functions of a vector of three, each written once for funcgrad's constructs and for Python's."""

import types

import numpy as np

import funcgrad as fg
import funcgrad.numpy as fnp


def _scan(f, init, xs=None, length=None, reverse=False):
    length = len(fg.tree.leaves(xs)[0]) if length is None else length
    carry, ys = init, [None] * length
    for n in reversed(range(length)) if reverse else range(length):
        carry, ys[n] = f(carry, fg.tree.map(lambda x, n=n: x[n], xs))
    return carry, fg.tree.map(lambda *rows: fnp.stack(rows), *ys)


def _while_loop(test, body, state):
    while test(state):
        state = body(state)
    return state


def _fori_loop(lower, upper, body, state):
    for i in range(lower, upper):
        state = body(i, state)
    return state


PYTHON = types.SimpleNamespace(
    scan=_scan,
    while_loop=_while_loop,
    fori_loop=_fori_loop,
    cond=lambda pred, yes, no, *operands: yes(*operands) if pred else no(*operands),
    switch=lambda n, branches, *xs: branches[min(max(int(n), 0), len(branches) - 1)](*xs),
)

POINTS = np.array([[0.3, 0.7, -0.4], [1.3, -0.2, 0.5], [-0.6, 0.45, 1.1]])
"""They take different branches and different numbers of steps."""

_MATRIX = np.array([[0.5, -0.3, 0.1], [0.2, 0.4, -0.6], [-0.1, 0.7, 0.3]])


def scan_over_pytrees(ops, x):
    def step(state, row):
        hidden = np.tanh(_MATRIX @ state["hidden"] * np.exp(x[0]) + row[0] * row[1])
        new = {"hidden": hidden, "count": state["count"] + 1, "same": state["same"]}
        return new, (hidden * state["same"], state["count"])

    start = {"hidden": np.zeros(3), "count": 0, "same": x[1]}
    last, (ys, counts) = ops.scan(step, start, (np.sin(x), np.arange(1, 4)))
    return last["hidden"] * last["same"] + counts @ ys


def scan_in_reverse_passing_values_along(ops, x):
    """The derivative reaches the last carry only after several steps."""

    def step(state, row):
        a, b, c = state
        return (a * x[2] + row, np.sin(a), b * c + 1.0), None

    return fnp.stack(ops.scan(step, (1.0, 2.0, 0.5), np.arange(4.0), reverse=True)[0])


def fori_loop_filling_an_array(ops, x):
    def step(i, filled):
        filled[i] = np.cos(filled[i - 1]) * fnp.asarray(x)[i % 3]
        return filled

    return ops.fori_loop(1, 5, step, fnp.ones(5) * x[0])[2:]


def fori_loop_with_a_traced_bound(ops, x):
    upper = (np.abs(x[0]) * 4).astype(int)
    return ops.fori_loop(1, upper, lambda i, y: np.sin(y * i) + fnp.asarray(x)[i % 3], x)


def while_loop_to_a_threshold(ops, x):
    def step(state):
        steps, y = state
        return steps + 1, y * (1.2 + 0.1 * np.cos(x)) + 0.1 * fnp.asarray(x)[steps % 3]

    steps, y = ops.while_loop(lambda state: np.sum(state[1] ** 2) < 1.9, step, (0, x))
    return y * (1 + steps)


def cond_with_closures(ops, x):
    y = np.exp(x)
    out = ops.cond(
        x[0] > 0,
        lambda a, b: {"u": np.sqrt(x[0]) * a, "v": 2.0},
        lambda a, b: {"u": np.log(-x[0]) * y, "v": np.tanh(b @ a)},
        np.sin(x),
        _MATRIX[0],
    )
    return out["u"] * out["v"]


def switch_among_three(ops, x):
    branches = [lambda y: np.exp(y) * x[1], lambda y: np.ones(3), lambda y: np.tanh(y @ _MATRIX)]
    return ops.switch(np.floor(x[0] * 4).astype(int), branches, x) * x[2]


def cond_inside_scan(ops, x):
    def step(total, item):
        total = ops.cond(item > 0, lambda: total * np.sqrt(item), lambda: total + x[0])
        return total, total

    return ops.scan(step, 1.0, x)[1]


def while_inside_scan_inside_cond(ops, x):
    def step(total, item):
        halved = ops.while_loop(lambda y: np.abs(y) > 0.25, lambda y: np.sin(y) / 2, item + total)
        return total + halved * x[1], halved

    return ops.cond(x[1] > 0, lambda: ops.scan(step, 0.0, x)[1], lambda: x * x)


def scan_inside_while(ops, x):
    def step(y):
        return ops.scan(lambda c, item: (c * 0.5 + item, item + c * c), x[0], y)[1]

    return ops.while_loop(lambda y: np.sum(y) < 1.5, step, x)


PROGRAMS = [
    scan_over_pytrees,
    scan_in_reverse_passing_values_along,
    fori_loop_filling_an_array,
    fori_loop_with_a_traced_bound,
    while_loop_to_a_threshold,
    cond_with_closures,
    switch_among_three,
    cond_inside_scan,
    while_inside_scan_inside_cond,
    scan_inside_while,
]
