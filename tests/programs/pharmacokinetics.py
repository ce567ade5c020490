"""Oral-dose model with saturable clearance, solved adaptively and fitted to plasma levels."""

import numpy as np
from scipy.integrate import solve_ivp, trapezoid

rng = np.random.default_rng(24)
DOSE, TARGET_AUC = 100.0, 30.0
hours = np.array([0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0])
levels = 9 * (np.exp(-0.25 * hours) - np.exp(-1.2 * hours)) * rng.lognormal(0, 0.05, hours.size)


def rhs(t, y, ka, vmax, km, volume):
    dydt = np.zeros_like(y)
    conc = y[1] / volume
    dydt[0] = -ka * y[0]
    dydt[1] = ka * y[0] - vmax * conc / (km + conc)
    return dydt


def objective(x):
    params = np.exp(x)
    sol = solve_ivp(
        rhs,
        (0, hours[-1]),
        [DOSE, 0.0],
        method="DOP853",
        t_eval=hours,
        args=tuple(params),
        rtol=1e-9,
        atol=1e-9,
    )
    conc = sol.y[1] / params[3]
    auc = trapezoid(conc, hours)
    return np.sum(np.log(conc / levels) ** 2) + 1e-3 * (auc - TARGET_AUC) ** 2


x0 = np.log([1.0, 25.0, 5.0, 12.0])
STATIC = False
