"""What the tests of funcgrad.nn share: seeded inputs, and one check of a function's transforms."""

import numpy as np

import funcgrad as fg

KEY = fg.random.key(0)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def assert_close(found, expected, tolerance=1e-9):
    for ours, theirs in zip(fg.tree.leaves(found), fg.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


def check(function, expected, *args, compiled=True):
    """The value against `expected`, the gradient against differences, float32, and jit."""
    assert_close(function(*args), expected)
    narrow = function(*fg.tree.map(lambda x: x.astype(np.float32), args))
    assert_close(narrow, fg.tree.map(np.float32, expected), 1e-4)
    point, unravel = fg.tree.ravel(args)
    weights = floats(fg.tree.ravel(expected)[0].size, seed=1)

    def score(point):
        return fg.tree.ravel(function(*unravel(point)))[0] @ weights

    value, gradient = fg.value_and_grad(score)(point)
    for direction in floats(2, point.size, seed=2):
        slope = (score(point + 1e-6 * direction) - score(point - 1e-6 * direction)) / 2e-6
        assert_close(gradient @ direction, slope, 1e-6)
    if compiled:
        assert_close(fg.jit(fg.value_and_grad(score))(point), (value, gradient))
