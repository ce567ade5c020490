"""Entropic optimal-transport cost between two point clouds by log-domain Sinkhorn."""

import numpy as np
from scipy.special import logsumexp

rng = np.random.default_rng(2)
target = rng.standard_normal((9, 2)) + np.array([1.0, -0.5])
b = rng.dirichlet(5.0 * np.ones(9))
EPS = 0.5


def objective(x):
    n = x.shape[0]
    a = np.full(n, 1.0 / n)
    C = ((x[:, np.newaxis, :] - target[np.newaxis, :, :]) ** 2).sum(axis=2)
    f = np.zeros(n)
    g = np.zeros(len(b))
    for _ in range(4):
        f = EPS * (np.log(a) - logsumexp((g[None, :] - C) / EPS, axis=1))
        g = EPS * (np.log(b) - logsumexp((f[:, None] - C) / EPS, axis=0))
    plan = np.exp((f[:, None] + g[None, :] - C) / EPS)
    return np.sum(plan * C)


x0 = rng.standard_normal((7, 2))
STATIC = True
