"""How loops are emitted: their counts, their carries' buffers, and slices at computed places."""

import itertools

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.compiler.loops.supports import support
from tests.compiler.stages import draws, nests
from tests.harness import assert_same

RAMP = np.arange(203)


@pytest.mark.parametrize("steps", [5, 6])
@pytest.mark.parametrize("sources", list(itertools.product(range(4), repeat=3))[::3], ids=str)
def test_large_carries_change_places(sources, steps):
    def step(i, state):
        a, b, c = state
        b = b.copy()
        b[i] += a[i + 1]
        choices = a, b, c, a + 2 * c[::-1]
        return tuple(choices[n] for n in sources)

    state = expected = tuple(draws(40, 40, 40))
    for i in range(steps):
        expected = step(i, expected)
    assert_same(fg.jit(lambda state: fg.fori_loop(0, steps, step, state))(state), expected)


@pytest.mark.parametrize(
    ("start", "stop"),
    [(0, 0), (5, 2), (-3, 4), (0, 300_001), (2**63 - 3, 2**63 - 1), (2**62, -(2**63))],
)
def test_a_counted_while_takes_its_steps(start, stop):
    @fg.jit
    def counts(a, b):
        up = fg.while_loop(lambda s: s[0] < b, lambda s: (s[0] + 1, s[1] + 1), (a, 0))
        down = fg.while_loop(lambda s: s[0] > a, lambda s: (s[0] - 1, s[1] + 1), (b, 0))
        return up, down

    steps = max(stop - start, 0)
    assert counts(np.int64(start), np.int64(stop)) == (
        (start + steps, steps),
        (stop - steps, steps),
    )


MASKED = {
    "below": lambda x, a, b: np.where(b > RAMP, x, 0).sum(),
    "between": lambda x, a, b: np.where((a <= RAMP) & (b >= RAMP), x, 0).sum(),
    "shifted": lambda x, a, b: np.where((a < RAMP - 7) & (b > RAMP + 2), x, -np.inf).max(),
    "product": lambda x, a, b: np.where(b > RAMP, x, 0) @ np.where(b > RAMP, x[::-1], 0),
    "two": lambda x, a, b: (np.where(a > RAMP, x, 0).sum(), np.where(b <= RAMP, x, 0).sum()),
}
ENDS = [(0, 0), (3, 9), (17, 160), (160, 17), (-5, 500), (199, 202), (-(2**63), 2**63 - 1)]


@pytest.mark.parametrize("name", MASKED)
def test_a_masked_total_runs_over_its_stretch(name):
    f, (x,) = MASKED[name], draws(203)
    compiled = fg.jit(f)
    for a, b in np.array(ENDS):
        assert_same(compiled(x, a, b), f(x, a, b))
    (nest,) = [each for each in nests(f, x, *np.array(ENDS[2])) if each.loops]
    assert support(nest.stores, nest.loops[-1])


def test_a_nan_beside_a_masked_factor_still_counts():
    (x,) = draws(203)
    x[150] = np.nan
    assert np.isnan(fg.jit(lambda x, n: (np.where(n > RAMP, x, 0) * x).sum())(x, np.int64(9)))


def test_a_window_at_a_traced_place_is_moved_in_vectors():
    def f(x, i):
        x = x.copy()
        x[i + 1 : i + 65] = 2 * x[i : i + 64]
        return x

    (x,) = draws(1000)
    for i in np.array([0, 500, 935, -1000, -66]):
        assert_same(fg.jit(f)(x, i), f(x, i))
    assert all(nest.width > 1 for nest in nests(f, x, np.int64(3)) if nest.loops)


@pytest.mark.parametrize(
    "step",
    [
        lambda a, b: (a + np.sin(b), b),
        lambda a, b: (a + b, a * b / 9),
        lambda a, b: (a + a[::-1], b - a),
        lambda a, b: (np.concatenate([b[:100], a[100:]]), 2 * a),
        lambda a, b: (a / a.sum(), a),
    ],
)
def test_large_totals_in_place(step):
    state = expected = tuple(draws(900, 900))
    for _ in range(5):
        expected = step(*expected)
    assert_same(fg.jit(lambda s: fg.fori_loop(0, 5, lambda _, s: step(*s), s))(state), expected)
