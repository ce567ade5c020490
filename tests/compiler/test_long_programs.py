"""Unrolled programs: their steps share code, so that compiling stays in step with their length."""

import functools
import gc

import numpy as np

import funcgrad as fg
from funcgrad.compiler import executable
from funcgrad.compiler.loops.survey import Survey
from tests.compiler.stages import draws, lengths, nests, scratch
from tests.harness import assert_same


def count_functions(f, *args):
    compiled = fg.jit(f)
    assert_same(compiled(*args), f(*args))
    return compiled.lower(*args).llvm.count("\ndefine ")


def test_one_formula_on_arrays_of_many_lengths_shares_kernels():
    def f(*xs):
        return [np.exp(x[::-1]) / np.sum(x * x) for x in xs]

    assert count_functions(f, *draws(*range(3, 400, 8), 7, 40, 333, 256)) < 40


def test_equal_steps_are_scheduled_once_and_keep_their_own_temporaries():
    def f(x, *weights):
        for w in weights:
            x = np.tanh(np.sum(x[:, None] * w.T, 0) / 300)[:, None] * np.sum(w * x.T, 0)
            x = x[:, 0] / np.sum(x * x)
        return x

    found = nests(f, *draws(300, *[(300, 300)] * 8))
    assert len({id(nest.stores) for nest in found}) < len(found) / 3


def test_large_results_hold_temporaries_until_they_are_written():
    def f(x):
        first = np.cumsum(x, 0)
        total = np.sum(np.cumsum(first[::-1], 1) * first)
        return x / total, total - x

    (x,) = draws((1100, 1000))
    assert scratch(f, x) < x.nbytes / 10


def test_small_complex_products_share_kernels():
    def f(turns, real, imag):
        matrix = step = (real + 1j * imag) / 8
        for turn in turns:
            matrix = (np.eye(4) + 0.1j * turn * step) @ matrix
        return matrix

    assert count_functions(f, *draws(50, (4, 4), (4, 4))) < 15


def test_elementwise_work_on_short_last_axes_is_one_long_loop():
    def f(weight, velocity, gradient):
        velocity = 0.9 * velocity + gradient.reshape(weight.shape)
        return weight - 0.1 * velocity, velocity

    (nest,) = nests(f, *draws((20, 20, 3, 3), (20, 20, 3, 3), (20, 180)))
    assert lengths(nest) == [3600]


def test_a_large_scratch_block_is_kept_until_its_function_is_dropped():
    def f(x):
        return np.cumsum(np.cumsum(x[:, None] * x, 0)[::-1], 1)[::1000, ::1000]

    (x,), compiled = draws(2100), fg.jit(f)
    for scale in 1, 2:
        assert_same(compiled(scale * x), f(scale * x))
    assert len(executable._kept_scratch) == 1
    del compiled
    gc.collect()
    assert not executable._kept_scratch


def test_what_is_known_of_a_value_does_not_grow_along_a_chain():
    def f(*xs):
        return functools.reduce(lambda total, x: x + total, xs)

    program = fg.make_ir(f)(*[np.zeros(10_000)] * 100)
    assert len(Survey(program).facts(program.outputs[0]).fetched) < 40
