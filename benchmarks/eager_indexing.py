"""More workloads for `grad(f)(x)` with no `jit`: small arrays, with indexing, axes and powers.

python compare.py funcgrad-eager torch --suite eager_indexing.py
"""

import numpy as np


def stencil(lib, rng):
    def f(u):
        for _ in range(40):
            middle = u[1:-1]
            u = middle + 0.1 * (u[2:] - 2 * middle + u[:-2]) * lib.xp.exp(-(middle**2))
        return lib.xp.sum(u**2)

    return lib.grad(f), (rng.normal(size=300),)


def elements(lib, rng):
    def f(x):
        y = lib.xp.sin(x)
        return sum((y[i + 1] - y[i]) ** 2 / (1 + y[i] * y[i]) for i in range(99))

    return lib.grad(f), (rng.normal(size=100),)


def gates(lib, rng):
    """A gated recurrent layer, whose gates are slices of one product."""
    xp = lib.xp

    def f(weights, inputs):
        (w, u, b), hidden = weights, inputs[0]
        for step in range(1, 40):
            both = inputs[step] @ w + hidden @ u + b
            keep = 1 / (1 + xp.exp(-both[:, :16]))
            hidden = keep * hidden + (1 - keep) * xp.tanh(both[:, 16:])
        return xp.mean(hidden * hidden)

    weights = [rng.normal(size=shape) / 4 for shape in ((16, 32), (16, 32), (32,))]
    return lib.grad(f), (weights, rng.normal(size=(40, 8, 16)))


def softmax(lib, rng):
    xp = lib.xp

    def f(w, x, y):
        z = x @ w
        z = z - xp.max(z, axis=1, keepdims=True)
        return -xp.mean(xp.sum(y * z, axis=1) - xp.log(xp.sum(xp.exp(z), axis=1)))

    return lib.grad(f), (rng.normal(size=(20, 5)), rng.normal(size=(100, 20)), rng.random((100, 5)))


def pairs(lib, rng):
    def f(x, diagonal):
        apart = x[:, None, :] - x[None, :, :]
        squares = lib.xp.sum(apart * apart, axis=-1) + diagonal
        return lib.xp.sum(1 / squares**6 - 1 / squares**3)

    return lib.grad(f), (5 * rng.normal(size=(40, 3)), np.eye(40))


def sinkhorn(lib, rng):
    def f(cost, mass):
        kernel, v = lib.xp.exp(-cost), mass
        for _ in range(30):
            u = mass / (kernel @ v)
            v = mass / (kernel.T @ u)
        return lib.xp.sum(u[:, None] * kernel * v * cost)

    return lib.grad(f), (rng.random((30, 30)), np.ones(30))


def perimeter(lib, rng):
    def f(x):
        x = 2 * x
        return sum(lib.xp.sum((x[i] - x[i - 1]) ** 2) ** 0.5 for i in range(50))

    return lib.grad(f), (rng.normal(size=(50, 3)),)


def springs(lib, rng):
    def f(x, starts, ends):
        apart = x[starts] - x[ends]
        return lib.xp.sum((lib.xp.sum(apart * apart, axis=1) ** 0.5 - 1) ** 2)

    starts = rng.integers(100, size=300)
    return lib.grad(f), (rng.normal(size=(100, 2)), starts, (starts + 1) % 100)


WORKLOADS = [stencil, elements, gates, softmax, pairs, sinkhorn, perimeter, springs]
