"""Stores are undone, caches keep no traced value, memos are noticed, and nothing is patched."""

import builtins
import collections
import copy
import decimal
import functools
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import funcgrad as fg

CALLS, SCRATCH = 0, np.zeros(3)

each_transform = pytest.mark.parametrize(
    "transform",
    [
        fg.grad,
        lambda f: fg.jit(fg.grad(f)),
        lambda f: lambda x: fg.jvp(f, (x,), (1.0,))[1],
        lambda f: lambda x: fg.vmap(fg.grad(f))(np.array([x, 1.0]))[0],
    ],
    ids=["grad", "jit", "jvp", "vmap"],
)


class Slot:
    __slots__ = ("empty", "full")


class Model:
    made = 0

    def __init__(self):
        self.is_cached, self.doomed, self.slot = False, "here", Slot()
        self.array, self.counts, self.items = np.ones(4), np.arange(3), [1.0, 2.0]
        self.table, self.seen = {"a": 1, "b": 2}, {1}
        self.queue, self.groups = collections.deque([1], 2), collections.defaultdict(list)
        self.slot.full = 1

    def state(self):
        own = {name: repr(value) for name, value in vars(self).items() if name != "slot"}
        slots = self.slot.full, hasattr(self.slot, "empty")
        return list(own.items()), slots, Model.made, CALLS, SCRATCH.tolist(), "NEW" in globals()

    def run(self, x, fails=False):
        global CALLS, NEW
        CALLS, NEW = CALLS + 1, x
        if not self.is_cached:
            self.is_cached, self.value = True, math.sin(x)
        del self.doomed, self.table["a"]
        Model.made += 1
        self.slot.full = self.slot.empty = SCRATCH[1] = self.array[1:3] = x
        self.counts += 1
        self.items.append(x)
        self.items.reverse()
        self.table.update(a=x, c=x)
        self.seen |= {2}
        self.queue.extend([x, x])
        self.groups["g"].append(x)
        vars(self)["direct"] = x
        if fails:
            raise KeyError
        return self.value + self.array.sum() + SCRATCH.sum()


@each_transform
def test_stores_are_undone(transform):
    before = (model := Model()).state()
    for x in (0.3, 0.8):
        np.testing.assert_allclose(transform(fg.traceable(model.run))(x), math.cos(x) + 3)
        assert model.state() == before


@each_transform
def test_stores_are_undone_after_an_error(transform):
    before = (model := Model()).state()
    with pytest.raises(KeyError):
        transform(fg.traceable(lambda x: model.run(x, fails=True)))(0.3)
    assert model.state() == before


@each_transform
def test_variable_of_an_enclosing_function_is_restored(transform):
    total = 1.0

    def f(x):
        nonlocal total
        total *= x
        return total * x

    assert transform(fg.traceable(f))(3.0) == 6 and total == 1


def test_stores_last_until_the_transform_ends():
    model = Model()
    store, read = fg.traceable(model.run), fg.traceable(lambda: model.array[1] * model.value)
    found = fg.grad(lambda x: 0 * store(x) + read())(0.3)
    np.testing.assert_allclose(found, math.sin(0.3) + 0.3 * math.cos(0.3))


def test_result_may_hold_arrays_that_were_written():
    def f(x):
        SCRATCH[:] = x
        return SCRATCH.sum(), {"kept": SCRATCH}

    slope, extra = fg.grad(fg.traceable(f), has_aux=True)(2.0)
    assert slope == 3 and extra["kept"].tolist() == [2, 2, 2] and not SCRATCH.any()


@each_transform
def test_caches_keep_no_traced_value(transform):
    class Shape:
        size = 1.0

        @functools.cached_property
        def area(self):
            return self.size**2

        @functools.cache  # noqa: B019
        def volume(self):
            return self.size**3

    shape, table, sine = Shape(), {}, functools.lru_cache(lambda x: math.sin(x))

    def f(x):
        shape.size = x
        if x not in table:
            table[x] = math.exp(x)
        return sine(x) + shape.area + shape.volume() + table[x]

    sine(0.5)
    for _ in range(2):
        expected = math.cos(0.5) + 1 + 0.75 + math.exp(0.5)
        np.testing.assert_allclose(transform(fg.traceable(f))(0.5), expected)
    assert (shape.area, shape.volume(), table, sine.cache_info().currsize) == (1, 1, {}, 1)


def test_cache_does_not_confuse_equal_numbers():
    def f(x):
        table = {}
        for v in x:
            if v not in table:
                table[v] = v**2
            yield table[v]

    assert fg.grad(fg.traceable(lambda x: sum(f(x))))(np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    "is_same",
    [np.array_equal, np.allclose, lambda a, b: (a == b).all(), lambda a, b: tuple(a) in {tuple(b)}],
)
def test_remembered_value_is_warned_of(is_same):
    last = {}

    def f(x):
        if not last or not is_same(x, last["x"]):
            last.update(x=x.copy(), value=np.sum(x**2))
        return last["value"]

    assert fg.grad(fg.traceable(f))(np.ones(2)).tolist() == [2, 2]
    f(np.ones(2))
    with pytest.warns(UserWarning, match=r"(?s)test_purity.py:\d+ .* remembered value"):
        fg.grad(fg.traceable(f))(np.ones(2))
    assert fg.grad(fg.traceable(f))(np.full(2, 2.0)).tolist() == [4, 4]


def test_nothing_is_patched():
    modules = np, math, builtins, copy, sys.modules[__name__]
    seen = []

    def look():
        seen.append([dict(vars(module)) for module in modules] + [{"code": f.__code__}])
        assert type(np.zeros(2)) is np.ndarray

    def f(x):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        return math.sin(copy.copy(np.array([x]))[0])

    fg.grad(fg.traceable(f))(0.0)  # NumPy loads some of its modules when they are first used.
    look()
    assert fg.grad(fg.traceable(f))(0.0) == 1
    for before, during in zip(*seen[1:], strict=True):
        assert before.keys() == during.keys() and all(during[x] is before[x] for x in before)


def test_threads():
    barrier = threading.Barrier(4, timeout=60)

    def f(x):
        out = np.zeros(20)
        barrier.wait()
        for n in range(20):
            out[n] = math.sin(n * x)
        barrier.wait()
        return float(out.sum())

    points, n = [0.1, 0.2, 0.3, 0.4], np.arange(20)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(fg.grad(fg.traceable(f)), points))
    np.testing.assert_allclose(found, [n @ np.cos(n * x) for x in points])


@pytest.mark.parametrize("transform", [fg.grad, lambda f: fg.jit(fg.grad(f))], ids=["grad", "jit"])
@pytest.mark.parametrize(
    "through_text",
    [lambda x: float(f"{x}"), lambda x: float(decimal.Decimal(str(x))), lambda x: eval(f"2*{x}")],
)
def test_number_read_back_from_a_text_is_warned_of(through_text, transform):
    with pytest.warns(UserWarning, match=r"test_purity.py:\d+ reads from a text"):
        transform(fg.traceable(lambda x: x * through_text(x)))(0.25)
    assert transform(fg.traceable(lambda x: x * float(f"{x:.1f}")))(0.26) == 0.3
