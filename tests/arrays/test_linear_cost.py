"""Filling or reading n rows in a Python loop allocates memory, and so takes time, linear in n."""

import itertools
import tracemalloc

import numpy
import pytest

import funcgrad as fg
import funcgrad.numpy as np
from funcgrad.core.primitive import PRIMITIVES

WIDTH = 2000


def assigned(x):
    out = np.zeros(x.shape)
    for n in range(1, len(x)):
        out[n] = 0.5 * out[n - 1] + x[n]
    return out.sum()


def added(x):
    out = np.zeros(x.shape)
    for n, row in enumerate(x):
        out[n] += row
        np.add.at(out, [n, 0], row)
    return out.sum()


def read(x):
    return sum(x[n] @ x[[n - 1]][0] for n in range(len(x)))


def through_a_transpose(x):
    out = np.zeros(x.shape)
    for n in range(len(x)):
        out.T[0, n] = 0.5 * out.T[0, n - 1] + x[n, 0]
        out.T[:, n] = x[n]
    return out.sum()


def through_kept_views(x):
    out = np.zeros(x.shape)
    line, rest = out.reshape(-1), out[1:]
    for n in range(len(x) - 1):
        line[n] += x[n, 0]
        rest[n] = x[n] * line[n]
    return out.sum()


def rows_of_data(x):
    data = numpy.ones(x.shape)
    return sum(np.asarray(data)[n] @ x[n] for n in range(len(x)))


def allocated(monkeypatch, transform, program, rows):
    """The growth of memory summed over every operation, so that passing copies count too."""
    rises = []

    def step():
        rises.append(tracemalloc.get_traced_memory())
        tracemalloc.reset_peak()

    def stepping(evaluate):
        return lambda *args, **params: step() or evaluate(*args, **params)

    with monkeypatch.context() as patch:
        for name in ("update", "scatter", "slice", "gather", "add"):
            primitive = PRIMITIVES[name]
            patch.setattr(primitive, "evaluate", stepping(primitive.evaluate))
        x = np.ones((rows, WIDTH))
        tracemalloc.start()
        try:
            transform(program, x)
            step()
        finally:
            tracemalloc.stop()
    return sum(peak - start for (start, _), (_, peak) in itertools.pairwise(rises))


@pytest.mark.parametrize("program", [assigned, added, read, through_kept_views, rows_of_data])
@pytest.mark.parametrize(
    "transform",
    [lambda f, x: fg.grad(f)(x), lambda f, x: fg.jvp(f, (x,), (x,))],
    ids=["grad", "jvp"],
)
def test_four_times_the_rows_allocate_four_times_the_bytes(monkeypatch, transform, program):
    few, many = (allocated(monkeypatch, transform, program, rows) for rows in (20, 80))
    assert 3 * few < many < 5 * few


def test_writes_through_a_transpose_copy_nothing(monkeypatch):
    """Counted apart, since `tracemalloc` also sees the untouched blanks that views are tried on."""
    made = []

    def counting(evaluate):
        def counted(x, *args, **params):
            out = evaluate(x, *args, **params)
            made.append(0 if numpy.may_share_memory(out, x) else out.size)
            return out

        return counted

    for name in ("update", "scatter", "slice", "gather", "reshape", "transpose"):
        monkeypatch.setattr(PRIMITIVES[name], "evaluate", counting(PRIMITIVES[name].evaluate))
    x = numpy.ones((80, WIDTH))
    numpy.testing.assert_array_equal(fg.grad(through_a_transpose)(x), x)
    assert sum(made) < 10 * x.size
