"""Recover a conductivity map from sensor traces of an explicit 2-D heat-equation solver."""

import numpy as np

rng = np.random.default_rng(13)
N, STEPS, DT = 7, 6, 0.1
sensors = (np.array([1, 3, 5, 2]), np.array([2, 4, 3, 5]))


def simulate(kappa):
    u = np.zeros((N, N))
    u[0, :] = 1.0
    u[3, 3] = 2.0
    traces = np.empty((STEPS, 4))
    for step in range(STEPS):
        lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += DT * kappa * lap
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
        traces[step] = u[sensors]
    return traces


observed = simulate(rng.uniform(0.5, 1.5, (N - 2, N - 2)))


def objective(x):
    gy, gx = np.gradient(x)
    misfit = np.sum((simulate(np.exp(x)) - observed) ** 2)
    return misfit + 1e-3 * np.sum(np.sqrt(gx**2 + gy**2 + 1e-2))


x0 = 0.2 * rng.standard_normal((N - 2, N - 2))
STATIC = True
