"""Power engineering: losses of a five-bus AC network, solved by Gauss-Seidel to a tolerance."""

import numpy as np

FROM, TO = np.array([0, 0, 1, 1, 2, 3]), np.array([1, 2, 2, 3, 4, 4])
RESISTANCE = np.array([0.02, 0.08, 0.06, 0.06, 0.01, 0.08])
demand = np.array([0, 0.2 + 0.1j, 0.45 + 0.15j, 0.4 + 0.05j, 0.6 + 0.1j])


def admittance(reactance, shunt):
    y = 1 / (RESISTANCE + 1j * reactance)
    Y = np.zeros((5, 5), dtype=complex)
    np.subtract.at(Y, (FROM, TO), y)
    Y += Y.T
    np.fill_diagonal(Y, -Y.sum(axis=1))
    Y.imag.flat[::6] += shunt
    return Y, y


def objective(x):
    Y, y = admittance(*x)
    V = np.ones(5, complex)
    V[0] = 1.06
    for sweep in range(100):
        before = V.copy()
        for k in range(1, 5):
            others = np.delete(np.arange(5), k)
            V[k] = (np.conj(-demand[k] / V[k]) - Y[k, others].dot(V[others])) / Y[k, k]
        if np.allclose(V, before, rtol=0, atol=1e-3):
            break
    losses = RESISTANCE * abs((V[FROM] - V[TO]) * y) ** 2
    by_bus = np.bincount(FROM, weights=losses, minlength=5)
    sagging = np.abs(V)[np.abs(V) < 1.02]
    return np.linalg.norm(by_bus) + np.sum(1.02 - sagging) + np.ptp(np.angle(V, deg=True)) / 100


x0 = (np.array([0.06, 0.24, 0.18, 0.18, 0.03, 0.24]), np.array([0.02, 0.03, 0.01, 0.02, 0.04]))
STATIC = False
