"""Loops that numerical codes have, and corners of Python, as functions of 12 floats."""

import collections
import contextlib
import math
import types

import numpy as np
from scipy import stats

from tests.transforms.traceable.control_programs import TABLE, converted, falls_back

NOISE = np.random.default_rng(1).normal(size=(30, 2))
CHANCES = np.random.default_rng(2).random(30)


@converted
def history_by_np_append(x):
    ys, rows = np.array([]), np.empty((0, 2))
    y = x[0]
    for v in x:
        y = 0.5 * y + v * v
        ys = np.append(ys, y)
        rows = np.vstack([rows, [y, v]])
    return ys @ TABLE + np.sum(rows[:, 0] * rows[:, 1])


@converted
def adaptive_steps(x):
    def slope(t, y):
        return np.array([y[1], -(1 + x[2] ** 2) * np.sin(y[0])])

    t, h, y = 0.0, 0.5, np.array([x[0], x[1]])
    ts, ys = [t], [y.copy()]
    while t < 1.0:
        h = min(h, 1.0 - t)
        first = slope(t, y)
        second = slope(t + h, y + h * first)
        error = np.linalg.norm(second - first) * h
        if error < 0.05:
            t += h
            y = y + h * (first + second) / 2
            ts.append(t)
            ys.append(y.copy())
            h *= 1.25
        else:
            h /= 2
    ts, ys = np.array(ts), np.array(ys)
    return np.sum(np.diff(ts) * ys[1:, 0] ** 2) + ys[-1, 1]


@converted
def metropolis(x):
    def energy(q):
        return np.sum((q - x[:2]) ** 2)

    q, accepted, chain = np.zeros(2), 0, np.empty((30, 2))
    now = energy(q)
    for step, (kick, chance) in enumerate(zip(NOISE, CHANCES, strict=True)):
        proposal = q + x[2] * kick
        then = energy(proposal)
        if math.log(chance) < now - then:
            q, now = proposal, then
            accepted += 1
        chain[step] = q
    return chain[10:].mean() + accepted / len(chain)


@converted
def viterbi(x):
    moves, seen = np.outer(x[:3], x[3:6]), x[6:]
    score, back = np.zeros((6, 3)), np.zeros((6, 3), dtype=int)
    for t in range(1, 6):
        for s in range(3):
            options = score[t - 1] + moves[:, s]
            back[t, s] = np.argmax(options)
            score[t, s] = options[back[t, s]] - (seen[t] - s) ** 2
    path = [int(np.argmax(score[-1]))]
    for t in range(5, 0, -1):
        path.append(back[t, path[-1]])
    path.reverse()
    return score[-1].max() + sum(s * v for s, v in zip(path, seen, strict=True))


@converted
def elimination_with_pivoting(x):
    a, b = np.sin(np.outer(x[:6], x[6:])) + np.eye(6), x[:6].copy()
    for k in range(6):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            b[k], b[p] = b[p], b[k]
        for i in range(k + 1, 6):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    for i in reversed(range(6)):
        b[i] = (b[i] - np.dot(a[i, i + 1 :], b[i + 1 :])) / a[i, i]
    return np.tanh(b).sum()


@converted
def householder(x):
    a = np.sin(np.outer(x[:6], x[6:])) + 2 * np.eye(6)
    for k in range(5):
        v = a[k:, k].copy()
        v[0] += np.sign(v[0]) * np.linalg.norm(v)
        v /= np.sqrt(v @ v)
        a[k:, k:] -= 2 * np.outer(v, v @ a[k:, k:])
    return np.trace(a)


@converted
def insertion_sort(x):
    a = list(x)
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return np.dot(a, TABLE)


@converted
def particles_with_a_cutoff(x):
    places, speeds = x.reshape(6, 2).copy(), np.zeros((6, 2))
    for _ in range(5):
        forces = np.zeros_like(places)
        for i in range(5):
            gaps = places[i + 1 :] - places[i]
            squares = np.einsum("ij,ij->i", gaps, gaps)
            near = squares < 2.0
            pushes = gaps[near] * np.exp(-squares[near])[:, None]
            forces[i] -= pushes.sum(axis=0)
            forces[i + 1 :][near] += pushes
        speeds += 0.1 * forces
        places += 0.1 * speeds
    return np.sum(places**2)


@falls_back
def red_and_black(x):
    u = np.outer(x[:6], x[6:])
    for sweep in range(6):
        for i in range(1, 5):
            first = 1 + (i + sweep) % 2
            u[i, first:-1:2] = (u[i - 1, first:-1:2] + u[i, first + 1 :: 2]) / 2
    return np.sum(u**2)


@converted
def butterflies(x):
    z, size = x[:8] + 0j, 2
    while size <= 8:
        half = size // 2
        for start in range(0, 8, size):
            for k in range(half):
                turned = np.exp(-2j * np.pi * k / size) * z[start + k + half]
                z[start + k + half] = z[start + k] - turned
                z[start + k] += turned
        size *= 2
    return np.abs(z) @ TABLE[:8]


@converted
def lagged_by_a_list(x):
    ys = [0.0, 0.0]
    for v in x:
        ys.append(v + 0.3 * np.mean(ys[-2:]))
    return sum(y * y for y in ys[2:])


@converted
def peaks_then_sliced(x):
    kept = [v for v in x if v > -1]
    return sum(kept[1:]) + kept[::-1][0] + sum(a * b for a, b in zip(kept, kept[1:], strict=False))


@converted
def records_in_a_dict(x):
    log, level = {"level": [], "flow": []}, 0.0
    for v in x:
        flow = max(0.0, level - 0.3) * 0.5
        level += v * v - flow
        log["level"].append(level)
        log["flow"].append(flow)
    return np.dot(log["level"], log["flow"])


@converted
def steps_from_data(x):
    count, y = int(10 + 3 * abs(x[0])), x[1]
    h = 1 / count
    for _ in range(count):
        y += h * np.cos(y)
    return y


@converted
def bisection(x):
    low, high = -9.0, 9.0
    for _ in range(50):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if middle**3 + middle < 2 else (low, middle)
    return x[0] ** 2 * high


@converted
def later_values_replaced(x):
    levels, total = dict(zip("abcdef", x, strict=False)), 0.0
    for level in levels.values():
        levels["f"] += level**2
        total += level
    line = collections.deque(x[:6])
    for level in line:
        line[5] += level
        total += level
    return total


@falls_back
def popped_under_the_loop(x):
    items, total = [], 0.0
    for v in x:
        items.append(v * v)
    for v in items:
        total += v * items.pop()
    return total


@falls_back
def error_swallowed_by_with(x):
    y = 0.0
    if x[0] > 0:
        y = x[1] ** 2
    with contextlib.suppress(ValueError):
        y = math.sqrt(-1 - x[2] ** 2)
    return y + x[3]


@falls_back
def digits_of_the_counter(x):
    total = 0.0
    for i in range(5, 12):
        total += x[i] * len(str(i))
    for i in range(5, 12):
        total += x[i] * ("1" in f"{i}")
    for i in range(5, 12):
        total += x[i] * str(i).count("1") + (str(i)[0] == "1")
    return total


@falls_back
def modulus_of_64_bits(x):
    state, total = int(x[0] > 0), 0.0
    for v in x:
        state = (state % 2**64 * 6364136223846793005 + 1) & (2**64 - 1)
        total += v * state / 2**64
    return total


@falls_back
def failed_factorisation_is_caught(x):
    try:
        return np.linalg.cholesky(np.diag([1.0, x[0]])).sum()
    except np.linalg.LinAlgError:
        return x[1] ** 2


@falls_back
def error_caught_in_a_generator(x):
    def roots():
        for v in x[:3]:
            try:
                yield math.sqrt(v)
            except ValueError:
                yield v * v

    return sum(roots())


@converted
def empty_view_is_updated(x):
    u = np.zeros(12)
    u[0] = x[0]
    u[3:3] -= x[3:3]
    return u @ x


@converted
def appends_to_a_list_of_unknown_length(x):
    kept = [v for v in x if v > 0]
    for n in range(4):
        kept.extend([x[n], x[n] ** 2, 1.0, 2.0] * 3)
    return sum(kept)


@converted
def windows_of_a_plain_array(x):
    total = 0.0
    for i in range(19):
        total += CHANCES[i : i + 12] @ np.sin(x + i)
    return total


@converted
def history_against_a_kernel(x):
    y = np.ones(12)
    for i in range(1, 12):
        y[i] = np.tanh(x[:i] @ y[i - 1 :: -1]) + np.sum(x[12 - i :] * y[:i])
        y[:i] += 0.1 * np.flip(y[:i])
    return y @ x


@converted
def deep_nest_of_short_loops(x):
    table, total = np.zeros((2, 3)), 0.0
    for a in range(2):
        for b in range(3):
            for c in range(2):
                for d in range(6):
                    for e in range(5):
                        for f in range(4):
                            table[a, b] += np.sin(x[d + e] * x[c + f]) * x[b]
                            total += 0.01 * table[c, b] * x[a + f]
    return total


@converted
def window_outside_a_loop(x):
    start, u = int(abs(x[0]) * 4) % 8, x.copy()
    u[start + 1 : start + 4] = x[start : start + 3] ** 2
    return u @ TABLE


@falls_back
def row_chosen_before_the_loop_that_writes_it(x):
    table = [[0.0] * 6 for _ in range(3)]
    row = table[int(abs(x[0]) * 2) % 3]
    for n, v in enumerate(x):
        row[n % 6] += v * v
    return np.sum(np.array(table) ** 2 * np.arange(3)[:, None])


Motion = collections.namedtuple("Motion", "place speed")


@converted
def records_made_anew(x):
    motion, tally = Motion(1.0, 0.0), types.SimpleNamespace(total=0.0, last=x[:2])
    for force in x:
        motion = motion._replace(speed=motion.speed + force * motion.place)
        tally = types.SimpleNamespace(total=tally.total + motion.speed, last=tally.last * 0.9)
    return tally.total + tally.last.sum()


@converted
def densities_of_scipy(x):
    total = 0.0
    for value in x:
        total += stats.t.logpdf(value, 4, total / 50, 1 + x[0] ** 2) + stats.norm.cdf(value)
    return total


@falls_back
def identity_of_a_carried_array(x):
    first, second = np.cos(x), np.sin(x)
    chosen, total = x, 0.0
    for v in x:
        total += v * (chosen is first)
        chosen = first if v > 0 else second
    return total


@converted
def second_name_for_an_array_that_the_loop_writes(x):
    u, latest = 2 * x, None
    for v in x:
        u[2] += v * u[3]
        latest = u
    latest[0] *= 3
    return u @ TABLE


@converted
def long_list_replaced_by_a_short_one(x):
    kept = [0.0, 1.0]
    for _ in range(int(abs(x[0]) * 3)):
        kept.extend([v * v for v in x])
    for i in range(5):
        for _ in x:
            kept = [v * i for v in x]
    return sum(kept)
