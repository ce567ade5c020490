"""Each transform as a map between functions of a vector, so that any of them nest."""

import functools
import itertools

import numpy as np

import funcgrad as fg

POINT = np.array([0.7, 1.3, 0.4])
DIRECTION = np.array([0.5, -1.0, 2.0])


def relaxed(f, y):
    return 0.5 * y + 0.1 * np.tanh(f(y)) + 0.5


def repeated(f):
    def step(state):
        return state[0] + 1.0, relaxed(f, state[1])

    return lambda x: fg.while_loop(lambda state: state[0] < 1.5, step, (0.0, x))[1]


TRANSFORMS = {
    "jvp": lambda f: lambda x: fg.jvp(f, (x,), (DIRECTION,))[1],
    "grad": lambda f: fg.grad(lambda x: np.sum(np.sin(f(x)) * DIRECTION)),
    "jacobian": lambda f: lambda x: fg.jacobian(f)(x) @ DIRECTION,
    "vmap": lambda f: lambda x: np.sum(fg.vmap(f)(np.stack([x, 1.1 * x])), axis=0),
    "jit": fg.jit,
    "checkpoint": fg.checkpoint,
    "scan": lambda f: lambda x: fg.scan(lambda y, _: (relaxed(f, y), None), x, None, length=2)[0],
    "while": repeated,
    "cond": lambda f: lambda x: fg.cond(x[0] > 0, f, np.cos, x),
}

SPELT_OUT = TRANSFORMS | {
    "vmap": lambda f: lambda x: f(x) + f(1.1 * x),
    "scan": lambda f: lambda x: relaxed(f, relaxed(f, x)),
    "while": lambda f: lambda x: relaxed(f, relaxed(f, x)),
    **dict.fromkeys(["jit", "checkpoint", "cond"], lambda f: f),
}
"""The same in plain Python, but for the derivatives, which tests/test_operations.py vouches for."""

PAIRS = list(itertools.product(TRANSFORMS, repeat=2))


def assert_transforms_alike(names, f, plain):
    """`f` under the named transforms, outermost first, against `plain` under their plain forms."""
    found, expected = (
        functools.reduce(lambda g, name, table=table: table[name](g), names[::-1], function)(POINT)
        for table, function in [(TRANSFORMS, f), (SPELT_OUT, plain)]
    )
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
