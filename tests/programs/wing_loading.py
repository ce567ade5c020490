"""Aerodynamics: induced drag and root bending of a twisted wing by Prandtl's lifting line."""

import numpy as np
from numpy.polynomial.legendre import leggauss

N, SPAN = 6, 10.0


class Wing:
    def __init__(self, root, taper, twist):
        self.chord = np.poly1d([root * (taper - 1), root])
        self.twist = list(twist)

    def coefficients(self, alpha):
        theta = np.linspace(np.pi / 2, 0, N, endpoint=False)
        eta, n = np.cos(theta), np.r_[1 : 2 * N : 2]
        mu = np.pi * self.chord(eta) / (2 * SPAN)
        A = np.sin(np.multiply.outer(theta, n))
        for (i, j), entry in np.ndenumerate(A):
            A[i, j] = entry * (np.sin(theta[i]) + n[j] * mu[i])
        local = np.radians(alpha + np.polynomial.chebyshev.chebval(eta, self.twist))
        return n, np.linalg.solve(A, mu * local * np.sin(theta))


def objective(x):
    root, taper, *twist = x.tolist()
    wing = Wing(root, taper, twist)
    n, a = wing.coefficients(alpha=4)
    aspect = SPAN / wing.chord.integ()(1.0)
    lift, drag = np.pi * aspect * np.array([a[0], np.inner(n, a**2)])
    nodes, weights = leggauss(5)
    eta = (nodes + 1) / 2
    load = sum(an * np.sin(k * np.arccos(eta)) for k, an in zip(n, a))
    return 100 * drag + (lift - 0.5) ** 2 + np.average(load * eta, weights=weights)


x0 = np.array([1.4, 0.5, 0.0, -1.5, 0.0])
STATIC = True
