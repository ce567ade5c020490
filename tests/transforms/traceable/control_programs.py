"""Functions of a vector of 12 floats, in plain Python, by how `jit` is expected to take them."""

import bisect
import collections
import contextlib
import dataclasses
import functools
import itertools
import math
import random
import types

import numba
import numpy as np
from scipy import ndimage, stats
from scipy.integrate import RK23
from tqdm import tqdm, trange

CONVERTED, CONVERTED_BY_JIT, FALLING_BACK = [], [], []


def converted(function):
    CONVERTED.append(function)
    return function


def converted_by_jit(function):
    """`vmap` alone runs Python's loops, and so refuses a size or an order that varies."""
    CONVERTED_BY_JIT.append(function)
    return function


def falls_back(function):
    FALLING_BACK.append(function)
    return function


TABLE = np.linspace(1, 2, 12)
KERNELS = stats.gaussian_kde(TABLE)
EDGES = [-1.0, -0.3, 0.0, 0.2, 0.9, 1.5]


@converted
def branches(x):
    total = 0
    for v in x:
        if v > 1:
            total += v * v
        elif v > 0:
            total -= math.sqrt(v)
        else:
            total *= 0.5
    return total


@converted
def logic(x):
    total = 0.0
    for i in range(len(x)):
        is_inside = -0.5 < x[i] <= 0.8 and not x[i - 1] > 1 or i in (3, 7)
        total += x[i] ** 2 if is_inside else (x[i] > 0 and x[i] or 0.1)
    return total


@converted
def early_return(x):
    for i, v in enumerate(x):
        if v > 1.2:
            return v * i
        if v < -1.2:
            return -v
    return x.sum()


@converted
def nested_exits(x):
    total = 0.0
    for i in range(12):
        for j in range(i, 12):
            if x[j] < -1:
                break
            if x[j] < 0:
                continue
            if total > 9:
                return total * x[0]
            total += x[i] * x[j]
        else:
            total += 1
    return total


@converted
def search_with_else(x):
    for v in x:
        if v > -0.2:
            found = v
            break
    else:
        raise ValueError("none")
    return found * x[0]


@converted
def newton(x):
    a = x @ x + 1
    root = a
    while True:
        better = (root + a / root) / 2
        if abs(better - root) < 1e-14:
            break
        root = better
    return better


@converted
def while_with_else(x):
    n, y = 0, x[0]
    while (size := abs(y)) < 5:
        y = 1.5 * y + x[n % 12]
        n += 1
        if n > 20:
            break
    else:
        y = y / size + x[1]
    return y


@converted
def first_step_differs(x):
    previous, total = None, 0
    for v in x:
        if previous is not None:
            total += (v - previous) ** 2
        previous = v
    return total


@converted
def assigned_on_some_paths(x):
    total = 0.0
    for i in range(12):
        if x[i] > 0:
            root = math.sqrt(x[i])
        total += x[i]
        if x[i] > 0:
            total *= root
    return total


@converted
def read_after_the_loop(x):
    for i in range(3, 11, 2):  # noqa: B007
        last = x[i] * 2
    for k in range(9, 1, -1):
        other = x[k] ** 2
    return last * i + other * k


@converted
def history(x):
    ys, ts = [x[0]], [0]
    for v in x:
        ys.append(0.9 * ys[-1] + math.sin(v))
        ts.append(ts[-1] + 0.1)
    return np.sum(np.array(ys) * ts) + len(ys) + max(ys) + sum(ys[2:5])


@converted
def history_of_arrays(x):
    state, states = x[:2], []
    for step in range(20):
        state = state + 0.1 * np.array([state[1], -np.sin(state[0])])
        states.append((step * x[2], state))
    return sum(t * s[0] for t, s in states)


@converted
def stacked_history(x):
    rows, u = [], x.copy()
    for _ in range(9):
        u[1:] += 0.1 * u[:-1] ** 2
        rows.append(u.copy())
    return np.sum(np.stack(rows)[:, 3] * np.vstack(rows)[:, 4]) + np.concatenate(rows)[17]


@converted
def some_are_kept(x):
    kept = []
    for v in x:
        if v > -0.5:
            kept.append(v * v)
    return np.mean(kept) + len(kept) + kept[-1] + sum(kept)


@converted
def grows_while(x):
    t, path = 0.0, [x[0]]
    while t < 2 + abs(x[1]):
        path.append(path[-1] * 0.9 + x[2])
        t += 0.1
    return np.sum(np.array(path) ** 2)


@converted
def appended_in_a_nest(x):
    pairs = []
    for i in range(12):
        for j in range(i):
            pairs.append(x[i] * x[j])
    return np.std(pairs)


@converted
def list_as_array(x):
    u = [0] * 12
    for i in range(1, 12):
        u[i] = 0.5 * u[i - 1] + x[i] ** 2
    return u[-1] + sum(u)


@converted
def list_of_lists(x):
    cost = [[0.0] * 7 for _ in range(7)]
    for i in range(1, 7):
        for j in range(1, 7):
            cost[i][j] = min(cost[i - 1][j], cost[i][j - 1]) + abs(x[i - 1] - x[j + 5])
    return cost[6][6]


@converted
def rows_that_change_places(x):
    before, now = [0.0] * 7, [0.0] * 7
    for i in range(12):
        for j in range(1, 7):
            now[j] = 0.5 * before[j] + now[j - 1] * x[i] + x[j]
        before, now = now, before
    return before[6]


@converted
def comprehensions(x):
    squares = [v * v for v in x]
    mixed = [a * b for a, b in zip(x, squares, strict=True) if a > 0]
    grid = [x[i] * x[j] for i in range(6) for j in range(6, 12)]
    return sum(mixed) + max(grid) + sum(v for v in x if v < 0) + min(abs(v) for v in x)


@converted
def headers(x):
    total = 0.0
    for k, (a, b) in enumerate(zip(reversed(x), EDGES, strict=False), 1):
        total += k * a * b
    for i, j in itertools.product(range(3), range(4)):
        total += x[4 * i + j] * (i - j)
    for (i, j), v in np.ndenumerate(x.reshape(3, 4)):
        total += v**2 * i * j
    for n in itertools.count(1):
        total += x[0] / n**4
        if n > 30:
            break
    return total


@converted
def progress_bars(x):
    total = 0.0
    for v in tqdm(x, disable=True):
        total += v * v
    for i in trange(12, disable=True):
        total += x[i] ** 3
    with tqdm(total=12, disable=True) as bar:
        for v in x:
            total *= 1 + v / 10
            bar.update()
            bar.set_description(f"{total:.2f}")
    return total


class Tank:
    def __init__(self):
        self.level, self.spills, self.log = 0.0, 0, np.zeros(12)

    @property
    def is_full(self):
        return self.level > 1

    def fill(self, day, amount):
        self.level += amount**2
        if self.is_full:
            self.level -= 1
            self.spills += 1
        self.log[day] = self.level


TANK = Tank()


@converted
def state_on_an_object(x):
    for day, v in enumerate(x):
        TANK.fill(day, v)
    result = TANK.log.sum() * TANK.spills
    TANK.__init__()
    return result


@converted
def state_in_a_dict_and_a_closure(x):
    state, calls = {"a": 1.0, "b": np.ones(2)}, 0

    def advance(v):
        nonlocal calls
        calls += 1
        state["a"] *= 1 + v / 5
        state["b"] = state["b"][::-1] + v

    for v in x:
        advance(v)
    return state["a"] * state["b"][0] + np.zeros(calls).size


@dataclasses.dataclass
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)


@converted
def objects_as_carries(x):
    place = Vector(0.0, 1.0)
    for v in x:
        place = place + v * Vector(place.y, -place.x) if v > 0 else 0.5 * place
    return math.hypot(place.x, place.y)


@converted
def delay_line(x):
    line, total = collections.deque([0.0] * 3, maxlen=3), 0.0
    for v in x:
        total += line[0] * v
        line.append(v)
    return total


@converted
def swapped_buffers(x):
    old, new = x.copy(), np.zeros(12)
    for _ in range(7):
        new[1:-1] = (old[2:] + old[:-2]) / 2 + np.sin(old[1:-1])
        old, new = new, old
    new[0] = 3.0
    return old @ new


@converted
def view_made_before_the_loop(x):
    u = np.ones(12)
    inner = u[1:-1]
    for v in x:
        inner += v * u[2:]
        u[0] = inner[3]
    return u.sum() + inner[0]


@converted
def rows_written_through(x):
    a = np.ones((6, 2))
    for row, pair in zip(a, x.reshape(6, 2), strict=True):
        row *= pair
        row[0] += row[1] ** 2
    return np.sum(a**2)


@converted
def chosen_then_written(x):
    v = x[:3].copy()
    for i in range(12):
        if x[i] < 0:
            v = -v
        v += x[i] * v[::-1]
    return v.sum()


@converted
def triangle(x):
    a = np.outer(x[:6], x[6:]) + 5 * np.eye(6)
    for k in range(5):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    y = np.zeros(6)
    for i in range(5, -1, -1):
        y[i] = (1 - a[i, i + 1 :] @ y[i + 1 :]) / a[i, i]
    return y @ y


@converted
def windows(x):
    total = 0.0
    for i in range(12):
        total += x[max(i - 2, 0) : i + 1].mean() ** 2 + x[i : i + 3].max() + x[i:].var()
        total += np.dot(x[:i], x[:i][::-1]) + x[i::-1][0] + len(x[-i:]) + np.linalg.norm(x[: i + 1])
    return total


@converted
def shrinking(x):
    for _ in range(9):
        x = np.maximum(x[1:], x[:-1]) + 0.1 * np.diff(x) ** 2
    return x.sum() + x[0] + x[-1]


STARTS = np.array([0, 2, 2, 7, 8, 11, 12])


@converted
def ragged_rows(x):
    total = 0.0
    for row in range(6):
        columns = np.arange(12)[::-1][STARTS[row] : STARTS[row + 1]]
        total += (TABLE[STARTS[row] : STARTS[row + 1]] @ x[columns]) ** 2
    return total


@converted
def masks(x):
    y, positive = np.zeros(12), x > 0
    y[positive] = np.sqrt(x[positive])
    y[~positive] += np.exp(x[x <= 0]) * TABLE[~positive]
    grid = x.reshape(3, 4)
    return y @ TABLE + x[x > -1].mean() + grid[grid < 1].max() + grid[grid[:, 0] > -9].sum(0)[1]


@converted
def masks_in_a_loop(x):
    u = x.copy()
    for _ in range(6):
        low = u < 0
        u[low] = u[low] ** 2 - 0.3
        u[~low] *= 0.9
    return u @ u


@converted
def table_lookup(x):
    total = 0.0
    for v in x:
        total += EDGES[min(bisect.bisect(EDGES, v), 5)] * v + TABLE[int(abs(v) * 2) % 12] * round(v)
    return total


@converted
def builtins(x):
    flags = any(v > 1.5 for v in x) + all(x > -2)
    largest = max(x, key=abs) + min(x[0], x[1], 0.3) + math.prod(x[:5]) + math.fsum(x)
    return flags + largest + functools.reduce(lambda a, b: a * 0.5 + b, x)


@converted
def guards_that_raise(x):
    total = 0.0
    for v in x:
        assert abs(v) < 50, f"{v} is too large"
        if not math.isfinite(v):
            raise ArithmeticError("not finite")
        total += v**3
    return total


def _step(v):
    return v * v if v > 0 else math.sin(v)


@converted
def vectorized(x):
    return np.vectorize(_step)(x).sum() + _ufunc(x).sum() + _kernel(x)


_ufunc = numba.vectorize(_step)


@numba.njit
def _kernel(x):
    total = 0.0
    for i in numba.prange(len(x)):
        total += max(x[i], 0.0) ** 2
    return total


@converted
def complex_total(x):
    total = 0
    for k in range(12):
        total += x[k] * np.exp(1j * k * x[0])
    return abs(total)


@converted
def pure_setup(x):
    order = np.zeros(12, int)
    for i in range(12):
        order[i] = (5 * i) % 12
    names = {}
    for i in range(12):
        names[order[i]] = i
    return x[order] @ TABLE * names[5]


@converted
def generator_inside(x):
    def halves(v):
        for _ in range(3):
            v = v / 2 if v > 0 else v
            yield v

    total = 0.0
    for v in x:
        total += sum(halves(v)) ** 2
    return total


@falls_back
def iterator_in_the_body(x):
    weights, total = iter(range(100)), 0.0
    for v in x:
        total += v * next(weights)
    return total


@falls_back
def unbounded_integers(x):
    factorial, total = 1, 0.0
    for n in range(1, 30):
        factorial *= n
        total += x[0] ** n * 10.0**n / factorial
    return total


@falls_back
def original_read_after_a_swap(x):
    first = old = x.copy()
    new = np.zeros(12)
    for _ in range(6):
        new[:] = 0.5 * old + 1
        old[0] += 1
        old, new = new, old
    return first @ TABLE + old.sum()


@falls_back
def chosen_alias_is_written(x):
    a, b = x.copy(), x**2
    chosen = a if x[0] > 0 else b
    chosen[1] = 7.0
    return a @ TABLE + b.sum()


@falls_back
def appended_alias_is_written(x):
    u, kept = x.copy(), []
    for _ in range(6):
        u *= 0.9
        kept.append(u)
    return np.array(kept).sum()


@falls_back
def shared_rows(x):
    rows = [[0.0] * 6] * 6
    for i in range(6):
        for j in range(6):
            rows[i][j] += x[i] * x[j]
    return rows[0][1] + rows[5][2]


@falls_back
def objects_in_a_list(x):
    bodies = [types.SimpleNamespace(v=v) for v in x]
    for a in bodies:
        for b in bodies[:5]:
            if a is not b:
                a.v = a.v + 0.1 * b.v
    return sum(a.v**2 for a in bodies)


@falls_back
def string_chosen(x):
    kind = "up" if x[0] > 0 else "down"
    return {"up": np.sin, "down": np.cos}[kind](x).sum()


@falls_back
def selected_and_sorted(x):
    return np.sort(x[x > -0.5])[0] + np.median(x[x < 0.8])


@falls_back
def caught_errors(x):
    total = 0.0
    for v in x[:5]:
        try:
            total += math.log(v)
        except ValueError:
            total += v * v
    return total


@falls_back
def error_on_the_side_not_taken(x):
    if x[0] > 50:
        return [][3] + 1 / 0
    return x[0] ** 2


def _halve(v):
    return v if abs(v) < 0.1 else 0.3 * v + _halve(v / 2)


@falls_back
def recursion(x):
    return _halve(x[0])


@falls_back
def list_grows_under_the_loop(x):
    items = list(x[:6])
    for v in items:
        if len(items) < 9:
            items.append(v * v)
    return sum(items)


@falls_back
def slice_cut_short(x):
    start = int(abs(x[0]) * 8)
    return x[start : start + 4].sum()


@falls_back
def power_turns_complex(x):
    return abs(float(x[0]) ** 0.5)


@falls_back
def none_or_a_number(x):
    best = None
    for v in x:
        if v > 1:
            best = v
    return x[0] if best is None else best


@falls_back
def zero_dimensional_array_turns_scalar(x):
    first = total = np.array(x[0])
    for v in x:
        total += v
        total = total * 0.5
    return total + first


@falls_back
def result_of_where_has_two_names(x):
    level, total = 0.0, 0.0
    for v in x[:6]:
        before = level
        level += v
        total += before
        level = np.where(level > 1, 0.0, level)
    return total


@converted
def result_of_where_is_carried(x):
    level = 0.0
    for v in x:
        level += v
        level = np.where(level > 1, 0.1 * level, level)
    return level * x[0]


@converted
def generator_reads_a_later_value(x):
    scale = 1.0
    terms = (scale * v for v in x)
    if x[0] > 0:
        scale = x[1]
    return sum(terms)


@converted_by_jit
def list_that_is_emptied(x):
    batch, total = [], 0.0
    for v in x:
        batch.append(v * v)
        if v > 0.3:
            total += sum(batch) ** 2
            batch = []
    return total + len(batch)


@converted
def list_filled_by_two_loops(x):
    kept = []
    for v in x:
        if v > 0:
            kept.append(v * v)
    for v in x[:6]:
        kept.extend([v * w for w in x if w < 0])
    return sum(kept) + len(kept)


@converted
def windows_that_fill_first(x):
    window, path, total = collections.deque(maxlen=3), [0.0], 0.0
    for n in range(60):
        window.append(x[n % 12])
        path = path + [0.5 * path[-1] + sum(window)]
        total += path[-1] ** 2
    return total + path[30]


@falls_back
def emptied_list_has_another_name(x):
    first = batch = [x[0]]
    for v in x[:6]:
        batch.append(v * v)
        if v > 0.3:
            batch = []
    return sum(first) + len(batch)


@converted
def draws_at_every_step(x):
    rng, other, level = np.random.default_rng(0), random.Random(1), 0.0
    for v in x:
        level = 0.5 * level + v * rng.uniform(-1, 1) + other.gauss(0, v * v)
        for _ in range(5):
            level += 0.1 * rng.normal(level, 1 + v * v) + x[rng.integers(12, size=2)].sum()
    return level * rng.random() + other.random()


@falls_back
def draws_of_several_types(x):
    rng = random.Random(0)
    return sum(v * rng.choice([1, 0.5]) for v in x) * rng.random()


def _swings(state, rate):
    while True:
        state += rate * np.array([state[1], -state[0]])
        yield state


@converted
def loops_over_generators(x):
    total = sum(map(math.sin, x))
    for n, state in enumerate(_swings(x[:2].copy(), 0.1 * x[2])):
        total += state[0] * n
        if total > 3 or n > 20:
            break
    for a, b in itertools.pairwise(x):
        total += a * b
    return total + state[1]


@converted
def modes_and_tables(x):
    mode, best, scores = "off", None, {"off": 0.0, "on": 1.0}
    for n, v in enumerate(x):
        if mode == "off" and v > 0:
            mode = "on"
        elif v < -0.5:
            mode = "off"
        scores[mode] += v * {0: 2.0, 5: -1.0}.get(n, 0.5) + v**n / math.factorial(2 * n)
        if "abcabcabcabc"[n] in "ab" and v > -1 and (best is None or v > best):
            best = v
    return scores["on"] * scores["off"] + len(mode) * (0.0 if best is None else best)


@converted
def missing_observations(x):
    level, levels = 0.0, [None] * 6
    for n, seen in enumerate([None, 0.3, -1.0, None, 2.0, 0.5]):
        if seen is not None:
            level += x[n] * (seen - level)
        levels[n] = level
    return np.var(levels)


@falls_back
def snapshots_by_step(x):
    level, kept = 0.0, {}
    for n, v in enumerate(x):
        level = 0.5 * level + v
        if n in (3, 7):
            kept[n] = level
    return kept[3] * kept[7]


@converted_by_jit
def indices_of_a_mask(x):
    u, total = x.copy(), 0.0
    for _ in range(6):
        (high,) = np.nonzero(u > 0.37)
        u[high] = np.sqrt(u[high]) - 1
        u += 0.21
        for place in high:
            total += u[place] * high.size
    return total


@converted_by_jit
def statistics_so_far(x):
    total = 0.0
    for n in range(2, 12):
        seen, times = x[:n], TABLE[:n]
        total += np.median(seen) * np.trapezoid(seen, times) + np.interp(1.3, times, seen)
        total += np.average(seen, weights=times) * np.delete(x, n)[5] + sorted(x[n - 2 : n])[0]
    return total


@converted
def one_slice_of_two_arrays(x):
    u, sums = x.copy(), np.zeros(12)
    for n in range(1, 12):
        part = slice(n)
        sums[part] = u[part]
        u += 0.1 * sums
    return u @ TABLE


@falls_back
def selection_written_through_views(x):
    chosen = x[x > -0.5]
    rest = chosen[1:]
    chosen.sort()
    rest *= 2
    return chosen @ TABLE[: len(chosen)]


@falls_back
def keys_take_turns(x):
    queue, total = {"a": x[0], "b": x[1], "c": x[2]}, 0.0
    for n in range(7):
        name = next(iter(queue))
        queue[name] = queue.pop(name)
        total += n * queue[name]
    return total


@falls_back
def libraries_change_their_objects(x):
    solver, field, total = RK23(lambda t, y: -y, 0, [1.0], 99), TABLE**3, 0.0
    for v in x[:6]:
        solver.step()
        total += v * solver.y[0]
    for v in x[:6]:
        ndimage.uniform_filter1d(field, 3, output=field)
        total += v * field[0]
    return total


@falls_back
def carried_object_is_looked_up(x):
    tank = Tank()
    weights, total = {tank: 2.0}, 0.0
    for v in x[:6]:
        total += weights.get(tank, 1.0) * v
        tank = Tank()
        tank.level = v
    return total


@falls_back
def masked_view_of_what_a_step_writes(x):
    data, total = np.ones(3), 0.0
    masked = np.ma.array(data, mask=[0, 1, 0])
    for v in x[:6]:
        total += masked.sum() * v
        data += 1
    return total


@falls_back
def index_error_ends_the_loop(x):
    u = x.copy()
    with contextlib.suppress(IndexError):
        for n in range(14):
            u[n] *= n
    return u @ TABLE


@falls_back
def draws_until_it_arrives(x):
    rng, level = np.random.RandomState(0), x[0]
    while level < 16:
        level += 0.1 + 0.01 * x[1] * rng.randn()
    return level * rng.rand()


@converted
def built_from_the_end(x):
    smoothed = [x[:2]]
    for v in reversed(x):
        smoothed.insert(0, 0.5 * smoothed[0] + v)
    return np.array(smoothed)[1:, 0] @ TABLE


@falls_back
def items_are_told_apart(x):
    pairs, tanks, total = [(v, 1.0) for v in x[:5]], [Vector(v, v) for v in x[:5]], 0.0
    for a in pairs:
        total += sum(a[0] * b[0] for b in pairs if b is not a)
    for a in tanks:
        total += sum(a.x * b.y for b in tanks if b is not a)
    return total


@converted
def numbers_are_told_apart(x):
    total = 0.0
    for i, seen in enumerate([1.0, np.nan, 2.0, 3.0, np.nan, 1.5]):
        for j in range(6):
            if i is not j and seen is not np.nan:
                total += seen * x[i] * x[j]
    return total


@falls_back
def scipy_draws_in_the_body(x):
    rng = np.random.default_rng(0)
    return sum(v * KERNELS.resample(1, rng)[0, 0] for v in x)


@falls_back
def a_generator_is_set_back(x):
    rng, level = np.random.default_rng(0), 0.0
    state = rng.bit_generator.state
    for v in x:
        rng.bit_generator.state = state
        level = 0.9 * level + v * rng.normal()
    return level


@falls_back
def a_draw_fills_an_array(x):
    rng, noise, level = np.random.default_rng(0), np.zeros(12), 0.0
    for _ in range(9):
        level = 0.9 * level + noise @ x
        rng.random(None, np.float64, noise)
    return level


@falls_back
def a_nan_is_sorted(x):
    return sum(sorted([v, v * np.nan, 2 * v])[0] + sorted([v, np.nan * v, v * v])[2] for v in x)


@falls_back
def a_generator_runs_dry(x):
    def doubled(values):
        while True:
            yield 2 * next(values)

    total = 0.0
    try:
        for v in doubled(iter(list(x))):
            total += v * v
    except RuntimeError:
        total = -total
    except StopIteration:
        pass
    return total


@converted_by_jit
def items_are_deleted_afterwards(x):
    levels = []
    for v in x:
        levels.append(v * v)
    del levels[0], levels[-3:]
    return sum(levels)


@converted_by_jit
def match_on_a_mode_and_a_count(x):
    mode, level = "low", 0.0
    for n, v in enumerate(x):
        match mode:
            case "low" | None if v > 0:
                mode, level = "high", level + v
            case "high":
                mode = None if v < 0 else mode
            case _:
                level *= v
        match n % 3:
            case 0:
                continue
            case 1:
                level += v * v
        level *= 0.9
    return level


@converted_by_jit
def counter_of_names(x):
    totals = collections.Counter(a=0.0, b=0.0)
    for name, v in zip("abbabaabbbab", x, strict=True):
        totals[name] += v * v
    return totals["a"] * totals["b"]


@converted_by_jit
def series_with_factorials(x):
    total, n = 0.0, 0
    while abs(term := (-(x[0] ** 2)) ** n / math.factorial(2 * n)) > 1e-17:
        total += term
        n += 1
    return total * x[1]


@falls_back
def table_outgrown(x):
    total, n = 0.0, 290
    while n < 300 + 2 * (x[0] > 0):
        total += x[1] * math.isqrt(n)
        n += 1
    return total


class Dotted(dict):
    __getattr__, __setattr__ = dict.get, dict.__setitem__


@converted
def attributes_that_are_items(x):
    state = Dotted(level=1.0)
    for v in x:
        state.level = 0.5 * state.level + v * v
    return state["level"] + (state.missing is None)


@falls_back
def fields_of_a_record_array(x):
    records, total = np.rec.fromarrays([np.ones(3)], names="mass"), 0.0
    for v in x:
        records.mass = 0.9 * records.mass
        total += v * records.mass[0]
    return total
