"""Loops whose steps draw different random numbers are compiled, and take NumPy's own numbers."""

import copy
import math
import pickle
import random

import numpy as np
import pytest
from scipy import stats

import funcgrad as fg
from tests.transforms.traceable.test_plain_code import X, assert_right

pytestmark = pytest.mark.filterwarnings("ignore::funcgrad.errors.FrozenRandomWarning")


def chain(x, normal, uniform, steps=30):
    place = total = 0.0
    for _ in range(steps):
        proposal = place + x[0] * normal()
        gain = (place**2 - proposal**2) / x[1]
        if gain > 0 or uniform() < math.exp(gain):
            place = proposal
        total += place**2
    return total


def metropolis(x):
    rng = np.random.default_rng(0)
    return chain(x, rng.normal, rng.random)


def legacy_generator_seeded_again(x):
    rng = np.random.RandomState(0)
    total = chain(x, rng.randn, rng.rand, 12)
    rng.seed(1)
    return total * rng.rand()


def two_generators(x):
    first, second = random.Random(0), np.random.default_rng(1)
    return chain(x, lambda: first.gauss(0, 1), second.random)


def rejection(x):
    rng, total = np.random.default_rng(0), 0.0
    for _ in range(20):
        while (value := x[0] * rng.normal()) < x[1] - 0.5:
            pass
        total += value
    return total


def claims(x):
    rng, reserve = np.random.default_rng(0), 5.0
    for _ in range(20):
        for _ in range(rng.poisson(2.0)):
            reserve -= rng.exponential(x[0]) * np.cos(reserve * x[1])
    return reserve


def first_passage(x):
    rng, level = np.random.default_rng(0), 0.0
    while level < 30:
        level += 0.1 * x[0] * rng.random()
    return level


def shuffles(x):
    rng, other = np.random.default_rng(0), random.Random(0)
    rows, order, level = np.outer(np.arange(5.0), x), list(range(4)), 0.0
    for _ in range(8):
        rng.shuffle(rows)
        other.shuffle(order)
        for n in rng.permutation(5):
            level = 0.9 * level + rows[n, order[0]]
    return level


@pytest.mark.parametrize(
    "f",
    [metropolis, legacy_generator_seeded_again, two_generators, rejection, claims, first_passage,
     shuffles],
)  # fmt: skip
def test_one_program_serves_every_path(f):
    both = fg.jit(fg.value_and_grad(fg.traceable(f)))
    assert_right(both, f, X)
    assert_right(both, f, 0.7 * X[::-1])
    assert both.lower(X).report == ""


@pytest.mark.parametrize(
    "later",
    [
        lambda rng: rng.normal(),
        lambda rng: copy.deepcopy(rng).normal(),
        lambda rng: pickle.loads(pickle.dumps({"checkpoint": rng}))["checkpoint"].normal(),
        lambda rng: stats.norm.rvs(random_state=rng),
        lambda rng: rng.bit_generator.state["state"]["state"] % 1000,
    ],
)
def test_the_generator_is_left_as_python_leaves_it(later):
    def f(x):
        rng = np.random.default_rng(0)
        return chain(x, rng.normal, rng.random) + later(rng)

    compiled = fg.jit(fg.traceable(f))
    for x in (X, 3 * X[::-1]):
        assert compiled(x) == pytest.approx(f(x), rel=1e-12)


def test_a_rare_draw_that_needs_too_many_states():
    def f(x):
        rng, level = np.random.default_rng(0), np.zeros(50)
        for _ in range(60):
            level = x[0] * level + rng.normal(size=50)
            if level[0] > 1e3:
                level[0] = rng.normal()
        return level.sum()

    compiled = fg.jit(fg.traceable(f))
    assert compiled(X) == pytest.approx(f(X), rel=1e-12)
    assert compiled.lower(X).report == ""


@pytest.mark.parametrize(
    "transform", [fg.vmap, lambda f: fg.vmap(fg.jit(f)), lambda f: fg.jit(fg.vmap(f))]
)
def test_a_batch(transform):
    def jumps(x):
        rng, price = np.random.default_rng(0), 1.0
        for _ in range(20):
            if rng.random() < 0.3:
                price *= 1 + x[0] * rng.normal()
        return price

    points = np.array([X, 0.7 * X[::-1]])
    found = transform(fg.traceable(jumps))(points)
    np.testing.assert_allclose(found, list(map(jumps, points)), rtol=1e-12)
