"""Stacks of transforms, and the same in plain Python.

A layer takes a function and its arguments to a new function and new arguments. Each function takes
arrays and returns a tuple of them. With `plain`, only the derivatives are left to funcgrad.
"""

import functools
from random import Random

import numpy

import funcgrad as fg
import funcgrad.numpy as np
from tests.fuzz.values import is_float, sample

DERIVATIVES = ("jvp", "vjp")


def directions(arrays, seed):
    return tuple(sample(seed + n, x.shape, x.dtype) for n, x in enumerate(arrays))


def floats_of(arrays):
    return tuple(x for x in arrays if is_float(x))


def of_floats(f, arguments):
    """`f` as a function of its float arguments, which gives its float results and the others."""

    def restricted(*floats):
        rest = iter(floats)
        results = f(*[next(rest) if is_float(x) else _cell(x) for x in arguments])
        return floats_of(results), tuple(x for x in results if not is_float(x))

    return restricted


def _cell(x):
    """A plain array cannot be indexed by a traced one."""
    return np.asarray(x) if x.ndim else x


def _jvp(f, arguments, random, plain):
    seed = random.randrange(1000)

    def pushed(*xs):
        restricted, floats = of_floats(f, xs), floats_of(xs)
        if not floats:
            return f(*xs)
        if plain or seed % 4:
            pair = fg.jvp(lambda *ys: restricted(*ys)[0], floats, directions(floats, seed))
            return (*pair[0], *pair[1])
        results, linear = fg.linearize(lambda *ys: restricted(*ys)[0], *floats)
        return (*results, *linear(*directions(floats, seed)))

    return pushed, arguments


def _vjp(f, arguments, random, plain):
    seed, keeps_results = random.randrange(1000), random.random() < 0.5

    def pulled(*xs):
        if not floats_of(xs):
            return f(*xs)
        results, pullback, others = fg.vjp(of_floats(f, xs), *floats_of(xs), has_aux=True)
        return (*pullback(directions(results, seed)), *(results + others) * keeps_results)

    return pulled, arguments


def _examples(arguments, random, any_axis):
    """Some of the arguments stacked with others like them; their axes; how many there are."""
    largest = max(x.size for x in arguments)
    count = random.choice([1, 2, 2, 3, 3, 5] + [6, 17] * (largest < 20))
    axes = [random.randint(0, x.ndim * any_axis) for x in arguments]
    sure = random.randrange(len(axes))
    axes = [axis if n == sure or random.random() < 0.6 else None for n, axis in enumerate(axes)]
    stacked = list(arguments)
    for n, (x, axis) in enumerate(zip(arguments, axes, strict=True)):
        if axis is not None:
            others = [sample(random.randrange(1000), x.shape, x.dtype) for _ in range(count - 1)]
            stacked[n] = numpy.stack([x, *others], axis)
    return stacked, axes, count


def _looped(f, axes, count):
    def looped(*xs):
        def example(n):
            pairs = zip(xs, axes, strict=True)
            return [x if axis is None else x[(slice(None),) * axis + (n,)] for x, axis in pairs]

        return tuple(map(np.stack, zip(*[f(*example(n)) for n in range(count)], strict=True)))

    return looped


def _vmap(f, arguments, random, plain):
    stacked, axes, count = _examples(arguments, random, any_axis=True)
    mapped = fg.vmap(lambda *xs: f(*map(_cell, xs)), tuple(axes))
    return _looped(f, axes, count) if plain else mapped, stacked


def _scan(f, arguments, random, plain):
    stacked, axes, count = _examples(arguments, random, any_axis=False)

    def scanned(*xs):
        def step(_, rows):
            return None, f(*[_cell(x) if r is None else r for x, r in zip(xs, rows, strict=True)])

        pairs = zip(xs, axes, strict=True)
        return fg.scan(step, None, [None if axis is None else x for x, axis in pairs])[1]

    return _looped(f, axes, count) if plain else scanned, stacked


def _unchanged_by(transform):
    def layer(f, arguments, random, plain):
        return f if plain else transform(lambda *xs: f(*map(_cell, xs))), arguments

    return layer


LAYERS = {
    "jit": _unchanged_by(fg.jit),
    "checkpoint": _unchanged_by(fg.checkpoint),
    "jvp": _jvp,
    "vjp": _vjp,
    "vmap": _vmap,
    "scan": _scan,
}


def transformed(f, arguments, layers, plain=False):
    """`layers` are (name, seed) pairs, innermost first."""
    return functools.reduce(
        lambda pair, layer: LAYERS[layer[0]](*pair, Random(layer[1]), plain), layers, (f, arguments)
    )
