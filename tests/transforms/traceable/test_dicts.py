"""Loops that add integers to a dict or a set are compiled, and leave an ordinary one."""

import collections
import math

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.transforms.traceable.control import dicts
from tests.transforms.traceable.test_plain_code import X, assert_right


def by_year(x):
    stock = {1999: 1, 2000: x[0]}
    for year in range(2001, 2060):
        stock[year] = 0.9 * stock[year - 1] + math.sin(x[1]) * stock.get(year - 5, 0.0) / 9
    assert list(stock) == list(range(1999, 2060)) and type(stock[1999]) is int
    return stock[2059] * stock[2010]


def lattice(x):
    value = {(9, j): x[0] * j for j in range(10)}
    for i in range(8, -1, -1):
        for j in range(i + 1):
            value[i, j] = math.hypot(value[i + 1, j], x[1] * value[i + 1, j + 1]) / 2
    return value[0, 0]


def bins_that_collide(x):
    totals = collections.defaultdict(float)
    for n in np.arange(60):
        totals[(n % 7 - 3) * 16381] += np.sin(n * x[0]) * len(totals)
    assert all(type(key) is np.int64 for key in totals)
    return sum(place * total**2 for place, total in enumerate(totals.values()))


def first_visits(x):
    seen, total = set(), 0.0
    for n in range(60):
        if n * n % 23 not in seen:
            seen.add(n * n % 23)
            total += math.cos(x[0] * n)
    return total + sum(seen)


def keyed_by_its_own_count(x):
    history, count, level = {}, 0, np.ones(2)
    for _ in range(60):
        level *= 0.9 * x[:2]
        history[count] = level.copy()
        count += 2
    history[4] += 1
    return history[4] @ history[10]


@pytest.mark.parametrize(
    "f", [by_year, lattice, bins_that_collide, first_visits, keyed_by_its_own_count]
)
def test_converted(f):
    both = fg.jit(fg.value_and_grad(fg.traceable(f)))
    assert_right(both, f, X)
    assert "unrolled" not in both.lower(X).report


@pytest.mark.parametrize(
    "use", [dict, list, dict.copy, lambda x: {**x}, lambda x: {} | x, lambda x: [0 for _ in x]]
)
def test_a_step_that_uses_the_whole_dict(use):
    def f(x):
        table, total = {}, 0
        for n in range(52):
            table[n] = x
            total += len(use(table))
        return total * table[3]

    assert fg.jit(fg.traceable(f))(2.0) == 52 * 53


def test_a_short_loop_that_is_met_often_gets_one_table(monkeypatch):
    def f(x):
        total = 0.0
        for row in iter(range(1, 5)):
            table = {}
            for n in range(52):
                table[n * row % 11] = x * n
            total += table[0]
        return total

    spilled, spill = [], dicts.Keyed.spill
    monkeypatch.setattr(dicts.Keyed, "spill", lambda *args: spilled.append(spill(*args)))
    assert fg.jit(fg.traceable(f))(2.0) == f(2.0)
    assert len(spilled) == 1


def test_an_earlier_view_sees_new_keys():
    def f(x):
        names, total = (table := {}).keys(), 0
        for n in range(52):
            table[n] = x
            total += len(names)
        return total * table[3]

    assert fg.jit(fg.traceable(f))(2.0) == 52 * 53


def test_keys_that_depend_on_the_argument_and_an_earlier_dict():
    table = {5: 1.0}

    def f(x):
        for n in range(60):
            table[int(n * x)] = table.get(int(n * x), 0.0) + n
        return sum(key * value for key, value in table.items())

    compiled = fg.jit(fg.traceable(f))
    for x in (0.11, 0.23):
        assert compiled(x) == 5 + sum(int(n * x) * n for n in range(60))
        assert table == {5: 1.0}


def test_a_missing_key_raises():
    def f(x):
        table = {0: x}
        for n in range(1, 60):
            table[n] = table[n - 1 if x > 0 else n + 1] + x
        return table[59]

    compiled = fg.jit(fg.traceable(f))
    assert compiled(1.0) == 60
    with pytest.raises(KeyError, match="2"):
        compiled(-1.0)
