"""Python's loops, branches and guards inside `traceable`, compiled by XLA."""

import re

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.errors import RetraceWarning
from funcgrad.interop import to_jax, to_numba
from tests.harness import assert_same

jax = pytest.importorskip("jax")

from tests.xla.sweeps import on_device  # noqa: E402


def placed(x):
    with jax.enable_x64(True):
        return jax.device_put(x)


def halvings(x):
    """A loop of unknown length and a branch, inside a loop."""
    total = 0.0
    for i in range(len(x)):
        y = x[i]
        while y > 1:
            y = y / 2
        if y < 0:
            raise ValueError("negative")
        total += y * y
    return total


X = np.linspace(0.3, 40, 100)
SLOPES = 2 * X / 4.0 ** np.maximum(np.ceil(np.log2(X)), 0)


def test_converted_loops_and_their_gradient_run_on_the_device():
    f = on_device(fg.value_and_grad(fg.traceable(halvings)))
    assert_same(f(placed(X)), (np.float64(halvings(X)), SLOPES))
    lowered = f.lower(X)
    assert lowered.callbacks == [] and len(lowered.program) < len(X)
    with pytest.raises(ValueError, match="negative"):
        f(placed(-X))


def test_they_run_inside_jax_and_numba():
    with jax.enable_x64(True):
        assert_same(jax.jit(jax.grad(to_jax(fg.traceable(halvings))))(X), SLOPES)
    assert_same(to_numba(fg.grad(fg.traceable(halvings)), X)(X), SLOPES)


def test_no_step_copies_a_table():
    def cheapest(costs):
        table = np.zeros((41, 41))
        for i in range(1, 41):
            for j in range(1, 41):
                table[i, j] = costs[i - 1] + min(table[i - 1, j], table[i - 1, j - 1])
        return table[-1, -1]

    f = on_device(fg.grad(fg.traceable(cheapest)))
    assert f(X[:40])[-1] == 1
    parts = [part for part in f.lower(X[:40]).llvm.split("\n\n") if "ENTRY" not in part]
    innermost = [part for part in parts if " while(" not in part and " call(" not in part]
    assert not [part for part in innermost if re.search(r"f64\[41,41\]\S* copy\(", part)]


def test_guards_and_uncompiled_calls_see_float64():
    def picked(x):
        return x + str(int(x * 1e11)).count("0")

    f = on_device(fg.traceable(picked))
    with pytest.warns(RetraceWarning):
        for x in np.arange(1, 12) + 1e-11:
            assert np.asarray(f(placed(x))) == picked(x)
