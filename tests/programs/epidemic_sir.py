"""Poisson fit of an SIR model with a lockdown to daily case counts, integrated by RK4."""

import numpy as np
from scipy.special import xlogy

rng = np.random.default_rng(11)
POP, DAYS, LOCKDOWN = 1000.0, 4, 2
cases = rng.poisson(40 * np.exp(-0.5 * ((np.arange(DAYS) - 10) / 4.0) ** 2) + 1)


def rhs(state, beta, gamma):
    S, infected, _ = state
    new = beta * S * infected / POP
    return np.array([-new, new - gamma * infected, gamma * infected])


def objective(x):
    beta0, gamma, seed, reduction = np.exp(np.asarray(x, dtype=float))
    state = np.array([POP - seed, seed, 0.0])
    history = [state.copy()]
    for day in range(DAYS):
        beta = beta0 * reduction if day >= LOCKDOWN else beta0
        k1 = rhs(state, beta, gamma)
        k2 = rhs(state + 0.5 * k1, beta, gamma)
        k3 = rhs(state + 0.5 * k2, beta, gamma)
        k4 = rhs(state + k3, beta, gamma)
        state += (k1 + 2 * k2 + 2 * k3 + k4) / 6
        history.append(state.copy())
    incidence = -np.diff(np.array(history)[:, 0])
    return np.sum(incidence - xlogy(cases, incidence))


x0 = np.log([0.55, 0.2, 4.0, 0.5])
STATIC = True
