"""Negative log likelihood of a damped-velocity tracking model with missing observations."""

import numpy as np

rng = np.random.default_rng(9)
DT = 0.5
obs = np.cumsum(0.4 + 0.3 * rng.standard_normal((5, 2)), axis=0)
obs[[1, 3]] = np.nan
H = np.eye(2, 4)


def objective(x):
    damping, q, r1, r2 = np.exp(x)
    F = np.eye(4)
    F[0, 2] = F[1, 3] = DT
    F[2:, 2:] *= np.exp(-damping * DT)
    Q = q * np.kron(np.array([[DT**3 / 3, DT**2 / 2], [DT**2 / 2, DT]]), np.eye(2))
    R = np.diag([r1, r2])
    m, P = np.zeros(4), np.eye(4)
    nll = 0.0
    for z in obs:
        m = F @ m
        P = F @ P @ F.T + Q
        if np.isnan(z).any():
            continue
        innovation = z - H @ m
        S = H @ P @ H.T + R
        S_inv = np.linalg.inv(S)
        K = P @ H.T @ S_inv
        m += K @ innovation
        P -= K @ S @ K.T
        nll += 0.5 * (innovation @ S_inv @ innovation + np.log(np.linalg.det(2 * np.pi * S)))
    return nll


x0 = np.array([-1.5, -1.0, -2.0, -1.7])
STATIC = True
