"""Checks that costs grow in step with the program, and that repeated use leaves memory flat.

    python growth.py [name ...]

Each program runs at one size and at ten times that, from its first trace to its answer. The time is
processor time, and the memory is the rise of the process's peak. Each is the median of three
rounds, and may grow 15 times.
"""

import ctypes
import gc
import multiprocessing
import sys
import time
from pathlib import Path

import numpy

import funcgrad as fg
import funcgrad.numpy as np

MOST_GROWTH, FLAT_MEGABYTES = 15, 2
NOISE_MEGABYTES = 1
"""The allocator takes memory in steps of about this much, so a smaller rise counts as this."""


def long_chain(size):
    def f(x):
        for _ in range(size):
            x = np.sin(x) + 0.01
        return np.sum(x)

    return f, numpy.linspace(0, 1, 8)


def row_reads(size):
    return lambda x: sum(x[row] @ x[row - 1] for row in range(size)), _table(size)


def row_fills(size):
    def f(x):
        out = np.zeros_like(x)
        for row in range(size):
            out[row] = 0.5 * out[row - 1] + x[row]
        return np.sum(out * out)

    return f, _table(size)


def view_writes(size):
    def f(x):
        out = np.zeros_like(x)
        for row in range(size):
            out.T[0, row] = 0.5 * out.T[0, row - 1] + x[row, 0]
        return np.sum(out * out)

    return f, _table(size)


def rows_of_data(size):
    data = _table(size)
    return lambda x: sum(np.asarray(data)[row] @ x**2 for row in range(size)), data[0] + 1


def stacked_list(size):
    return lambda x: np.sum(np.stack([row * row for row in x]) ** 2), _table(size)


def large_pytree(size):
    tree = {f"layer{n}": {"weight": row, "bias": row[:4]} for n, row in enumerate(_table(size))}
    return lambda tree: sum(np.sum(leaf * leaf) for leaf in fg.tree.leaves(tree)), tree


def unrolled_layers(size):
    def f(x):
        state = x[0]
        for step in range(size):
            state = np.tanh(x @ state / 8 + 1e-4 * step)
            state = state - np.mean(state)
        return np.sum(state**3)

    return f, _table(32)


def _table(rows):
    return numpy.random.default_rng(0).normal(size=(rows, 32))


PROGRAMS = {
    long_chain: 200,
    row_reads: 60,
    row_fills: 60,
    view_writes: 60,
    rows_of_data: 60,
    stacked_list: 80,
    large_pytree: 50,
    unrolled_layers: 20,
}
TRANSFORMS = {
    "jit": (lambda f: fg.jit(lambda x: (f(x), None)), 1),
    "grad": (fg.value_and_grad, 25),
    "jit(grad)": (lambda f: fg.jit(fg.value_and_grad(f)), 1),
}
"""With how much larger a program each gets. Uncompiled, a short one would end before Python's first
full garbage collection, which takes a steady third of the time of any long one."""


def megabytes(field):
    line = next(x for x in Path("/proc/self/status").read_text().splitlines() if field in x)
    return int(line.split()[1]) / 1024


def settled_memory():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return megabytes("VmRSS")


def check_answer(f, x, value, gradient):
    numpy.testing.assert_allclose(value, f(x), 1e-9)
    if gradient is not None:
        ahead, behind = (f(fg.tree.map(lambda a, s=s: a * s, x)) for s in (1 + 1e-6, 1 - 1e-6))
        slope = fg.tree.ravel(gradient)[0] @ fg.tree.ravel(x)[0]
        numpy.testing.assert_allclose(slope, (ahead - behind) / 2e-6, 1e-5, 1e-7)


def cost(program, size, transform):
    """Seconds and megabytes."""
    f, x = program(size)
    before = settled_memory()
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    start = time.process_time()
    answer = TRANSFORMS[transform][0](f)(x)
    spent = time.process_time() - start, max(megabytes("VmHWM") - before, NOISE_MEGABYTES)
    check_answer(f, x, *answer)
    return spent


def warmed_cost(program, size, transform):
    cost(program, 5, transform)
    return cost(program, size, transform)


def repeated_calls():
    f, x = long_chain(3)
    compiled, plain = fg.jit(fg.grad(f)), fg.grad(f)
    return 100_000, lambda _: numpy.testing.assert_(abs(compiled(x) - plain(x)).max() < 1e-12)


def failing_calls():
    lookup, x = fg.jit(lambda x, index: x[index]), numpy.ones(100)
    return 20_000, lambda n: numpy.testing.assert_raises(IndexError, lookup, x + n, 100)


def dropped_functions():
    def once(number):
        table = numpy.arange(1000.0) + number
        found = fg.jit(fg.grad(lambda x: np.sum(table * x) * (number + 2)))(table)
        numpy.testing.assert_array_equal(found, table * (number + 2))

    return 1000, once


def rise(repetition):
    """The number of runs, and the megabytes that they add to those of a first tenth as many."""
    count, once = repetition()
    for number in range(count + count // 10):
        if number == count // 10:
            before = settled_memory()
        once(number)
    return count, settled_memory() - before


def in_new_process(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def report_growth(program, transform):
    size = PROGRAMS[program] * TRANSFORMS[transform][1]
    rounds = [
        [in_new_process(warmed_cost, program, n, transform) for n in (size, 10 * size)]
        for _ in range(3)
    ]
    small, large = numpy.median(rounds, axis=0).tolist()
    ratios = [after / before for before, after in zip(small, large, strict=True)]
    print(
        f"{program.__name__:16} {transform:10} {size:5}"
        f" {small[0]:8.3f} {large[0]:7.2f} {ratios[0]:6.1f}"
        f" {small[1]:8.1f} {large[1]:7.1f} {ratios[1]:6.1f}",
        "too much" * (max(ratios) > MOST_GROWTH),
    )
    return max(ratios) <= MOST_GROWTH


def report_rise(repetition):
    count, added = in_new_process(rise, repetition)
    remark = "too much" * (added > FLAT_MEGABYTES)
    print(f"{repetition.__name__:18} {count:7,} times add {added:5.1f} MB", remark)
    return added <= FLAT_MEGABYTES


def main(names):
    def chosen(functions):
        return [each for each in functions if not names or each.__name__ in names]

    cost(long_chain, 5, "jit(grad)")  # Every child then starts with the compiler loaded.
    gc.freeze()  # Or a child's first full collection would copy every page that it inherited.
    print(f"{'size':>33}  seconds    x 10  ratio       MB    x 10  ratio")
    results = [report_growth(each, name) for each in chosen(PROGRAMS) for name in TRANSFORMS]
    results += map(report_rise, chosen([repeated_calls, failing_calls, dropped_functions]))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
